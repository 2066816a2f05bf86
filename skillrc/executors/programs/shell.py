"""Reads the commands in an agent's action, and tells whether one of them runs a given program."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

Words = tuple[str, ...]

CUT = "[...]"
"""What stands in an action where our limit has shortened it."""
VIEWERS = frozenset(
    "cat bat less more nl sed head tail wc ls tree stat file grep rg cd pwd test [".split()  # noqa: SIM905
)
# These run none of their arguments.
_INERT = VIEWERS | set(
    "echo printf which type man diff cp mv rm mkdir touch chmod tee git pip apply_patch".split()  # noqa: SIM905
)
# These run the first argument that is no option.
_WRAPPER = re.compile(
    r"sudo|env|time|timeout|nohup|exec|xargs|(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl"
    r"|uvx?|npx|poetry|pipx|run|if|then|elif|else|while|until|do|!|\{"
)
_SETTING = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?", re.DOTALL)
_SHELL = re.compile(r"(.*/)?(ba|z|da)?sh")
_SHELL_TOOLS = ("Bash", "run_shell_command")
_TOOL = re.compile(r'([\w.-]+) (?=\{["}])|\{(?:"id": "[^"]*", )?"type": "(\w+)"')
_HERE_DOCUMENT = re.compile(
    r"""<<-?[ ]*(['"]?)(\w+)\1([^\n]*)\n(.*?)(?:^\t*\2$|\Z)""", re.DOTALL | re.MULTILINE
)
_PIECE = re.compile(
    r"""(?:(?<=\s)|^)\#[^\n]*|((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[<>]&|&>|[^;&|()`\n\#]|(?<=\S)\#)+)""",
    re.DOTALL,
)
_SUBSTITUTION = re.compile(r"'[^']*'|\$\(([^()]*)\)|`([^`]*)`")


def tool_of(action: str) -> str | None:
    """The tool that an action calls. None for a line of shell, however it was sent."""
    found = _TOOL.match(action)
    return found[1] or found[2] if found and found[1] not in _SHELL_TOOLS else None


def script_of(action: str) -> str:
    """The line of shell in an action, without the tool call or the `bash -lc` around it."""
    if found := _TOOL.match(action):
        with suppress(ValueError, LookupError):
            action = str(json.loads(action[found.end() :])["command"])
    words = words_of(action)
    return words[2] if len(words) == 3 and _inner_script(words) else action


def pieces_of(script: str) -> Iterator[str]:
    """Each simple command as it is written. A here-document becomes its last argument."""
    script = _HERE_DOCUMENT.sub(lambda it: f" {shlex.quote(it[4])}{it[3]}", script)
    pieces = (it.strip() for it in _PIECE.findall(script.replace("\\\n", " ")))
    return filter(None, pieces)


def words_of(piece: str) -> Words:
    try:
        return tuple(shlex.split(piece))
    except ValueError:
        return tuple(piece.split())


def commands_of(action: str) -> Iterator[Words]:
    """Each command of an action. Another tool's call is a command with just the tool's name."""
    if tool := tool_of(action):
        yield (tool,)
        return
    scripts = [script_of(action)]
    while scripts:
        for piece in pieces_of(scripts.pop()):
            scripts += filter(None, map("".join, _SUBSTITUTION.findall(piece)))
            if inner := _inner_script(words := words_of(piece)):
                scripts.append(inner)
            elif words:
                yield words


def _inner_script(words: Words) -> str | None:
    is_shell = words[2:] and _SHELL.fullmatch(words[0]) and re.fullmatch(r"-[a-z]*c", words[1])
    return words[2] if is_shell else None


def runs(command: Words, wanted: Sequence[str]) -> bool | None:
    """Whether the command runs `wanted[0]` with the other words, in order, among its arguments.

    None if it hands them to a program that may run them, as `python -c` or `find -exec` may.
    """
    program = ""
    for place, word in enumerate(command):
        if _holds(command[place:], wanted) and _is(word, wanted[0]):
            return True
        program = PurePosixPath(word).name
        if not (_WRAPPER.fullmatch(program) or _SETTING.fullmatch(word)):
            break
    inner = re.findall(r"""[^\s'"(),;\[\]]+""", " ".join(command))
    # A script may also be named by a variable, or run as a module.
    is_named = _holds(inner, wanted) or program.startswith("$") or program == _module(wanted[0])
    return None if is_named and program not in _INERT else False


def _module(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".") if path.endswith(".py") else ""


def _holds(words: Sequence[str], wanted: Sequence[str]) -> bool:
    rest = iter(words)
    return all(any(_is(word, it) for word in rest) for it in wanted)


def _is(word: str, wanted: str) -> bool:
    wanted = wanted.removeprefix("./")
    if wanted == "python":
        word = word.rstrip("0123456789.")
    is_path = not any(map(str.isspace, word))
    return fnmatchcase(word, wanted) or (is_path and fnmatchcase(word, f"*/{wanted}"))
