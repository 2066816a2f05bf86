"""What a control has in place of a skill's scripts, data and assets.

A stand-in fails at once, changes nothing and says so. One that seemed to work, or that looked
worth mending, would leave the agent worse off than no skill does, and that would pass for content.
"""

import re
from pathlib import PurePosixPath

from skillrc.skills.contents import LICENCE

# These texts are part of the keys of stored episodes.
_MESSAGE = "This file is not available. Carry on without it."
_PADDING = "The tide comes in twice a day, and the shore birds follow it up the sand."

_SHELL = ("#", f"echo '{_MESSAGE}' >&2\nreturn 1 2>/dev/null || exit 1")
# By suffix or interpreter: the comment mark, and code that fails whether it is run or imported.
_LANGUAGES = {
    "py|python": ("#", f'raise RuntimeError("{_MESSAGE}")'),
    "sh|bash|zsh|dash": _SHELL,
    "js|mjs|cjs|ts|mts|node|deno|bun": ("//", f'throw new Error("{_MESSAGE}");'),
    "rb|ruby": ("#", f'raise "{_MESSAGE}"'),
    "pl|pm|perl": ("#", f'die "{_MESSAGE}\\n";'),
    "R|r|Rscript": ("#", f'stop("{_MESSAGE}")'),
}
_SHEBANG = re.compile(rb"#![ -~]{1,200}(?=\r?\n)")
# Claude Code runs !`this` and a fence that opens with !, and reads the file of an @path.
_IMPORT, _COMMAND = re.compile(r"(?<![\w@])@+(?=\S)"), re.compile(r"!++(?=`)|(?<=`)!+")
_HOOKS = re.compile(r"^[\"']?hooks[\"']?[ \t]*:.*\n(?:(?:[ \t#].*|- .*)?\n)*", re.MULTILINE)


def inert(text: str) -> str:
    """A control's text without the marks that make an agent run or read something as it loads."""
    return _COMMAND.sub("", _IMPORT.sub("", text))


def without_hooks(front_matter: str) -> str:
    return _HOOKS.sub("", front_matter)


def is_kept(name: str, content: bytes) -> bool:
    """Whether a control has the file as it is, since it holds none of the skill's content."""
    # Codex reads from agents/openai.yaml when to load the skill, as others do from front matter.
    is_licence = LICENCE.fullmatch(name) and not content.startswith(b"#!")
    return bool(is_licence or name == "agents/openai.yaml" or not content.strip())


def stand_in(name: str, content: bytes, executable: bool) -> bytes:
    """A file of the same size, or just large enough to hold the message."""
    shebang = found[0].decode() if (found := _SHEBANG.match(content)) else ""
    words = (PurePosixPath(name).suffix[1:], *re.findall("[A-Za-z]+", shebang))
    known = (it for word in words for key, it in _LANGUAGES.items() if word in key.split("|"))
    if language := next(known, None):
        mark, code = language
    elif shebang or (executable and not PurePosixPath(name).suffix):
        shebang, (mark, code) = "#!/bin/sh", _SHELL
    else:
        mark, code = "", _MESSAGE
    start = f"{shebang}\n{code}\n".lstrip()
    line = f"{mark} {_PADDING}\n".lstrip()
    lines, rest = divmod(max(len(content) - len(start), 0), len(line))
    return (start + line * lines + " " * rest).encode()
