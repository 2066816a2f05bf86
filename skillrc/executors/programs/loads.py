"""Decides from an agent's tool calls whether it opened a skill that was installed for it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import yaml

from skillrc.executors.protocol import Assignment

_FRONT_MATTER = re.compile(r"\A\ufeff?---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_PRINTS = r"(?<![\w./-])(?:[\w/]*/bin/)?(?:cat|bat|less|more|nl|sed|awk|head|tail)\s[^|;&>\n]*"
_UNREADABLE = re.compile(r"SKILL\.md\W{0,3}( for reading: )?(No such file|Permission denied)")
# Shorter lines, such as headings and fences, are in many files.
_SHORTEST_LINE = 12
# An agent often reads only the start of a long skill. A search shows fewer lines of it.
_ENOUGH_LINES = 20


class ListedSkill(NamedTuple):
    """A skill in a skills folder, as an arm has it."""

    folder: str
    name: str
    """The name in its front matter, which may differ from the folder's."""
    description: str
    body: str

    def is_called_in(self, prompt: str, call: str | None) -> bool:
        """Whether the prompt has the program load it. `call` is a pattern with a {name}."""
        names = (re.escape(it) + r"(?![\w-])" for it in (self.folder, self.name))
        return any(call and re.search(call.format(name=it), prompt) for it in names)


class ToolUse(NamedTuple):
    """A tool call that has returned. At most one of `skill`, `path` and `command` is set."""

    succeeded: bool
    output: str = ""
    skill: str = ""
    path: str = ""
    command: str = ""


def listed_skills(task: Assignment) -> Iterator[ListedSkill]:
    for folder in task.skill_names:
        own = (it for it in task.files if f"/{it.path}".endswith(f"/{folder}/SKILL.md"))
        text = next((it.content.decode(errors="replace") for it in own), "")
        head, fields = _FRONT_MATTER.match(text), None
        with suppress(yaml.YAMLError):
            fields = head and yaml.load(head[1], yaml.BaseLoader)
        fields = fields if isinstance(fields, dict) else {}
        name, description = fields.get("name") or folder, fields.get("description") or ""
        yield ListedSkill(folder, str(name), str(description), text[head.end() if head else 0 :])


def was_opened(skill: ListedSkill, uses: Sequence[ToolUse]) -> bool:
    return any(_opens(it, skill) for it in uses) or _shows((it.output for it in uses), skill.body)


def _opens(use: ToolUse, skill: ListedSkill) -> bool:
    file = rf"(?<![\w.-]){re.escape(skill.folder)}/+SKILL\.md(?![\w.-])"
    return use.succeeded and bool(
        use.skill.strip().removeprefix("/") in (skill.folder, skill.name)
        or re.search(file, use.path)
        # A pipe's exit code is that of its last command.
        or (re.search(_PRINTS + file, use.command) and not _UNREADABLE.search(use.output))
    )


def _shows(outputs: Iterable[str], body: str) -> bool:
    """Whether the body came back, however it was asked for: by a glob, after a cd, by a script."""
    lines = {line for line in map(str.strip, body.splitlines()) if len(line) >= _SHORTEST_LINE}
    seen = "\n".join(outputs)
    shown = sum(line in seen for line in lines)
    return shown >= _ENOUGH_LINES or shown > len(lines) / 2
