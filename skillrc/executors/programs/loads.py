"""Decides from an agent's tool calls whether it opened a skill, and finds the skill's text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from skillrc.base.front_matter import fields_of, head_and_body
from skillrc.base.skill_files import MARKDOWN
from skillrc.executors.protocol import Assignment

_PRINTS = r"(?<![\w./-])(?:[\w/]*/bin/)?(?:cat|bat|less|more|nl|sed|awk|head|tail)\s[^|;&>\n]*"
_UNREADABLE = re.compile(r"SKILL\.md\W{0,3}( for reading: )?(No such file|Permission denied)")
# Shorter lines, such as headings and fences, are in many files.
_SHORTEST_LINE = 12
# An agent often reads only the start of a long skill. A search shows fewer lines of it.
_ENOUGH_LINES = 20
_LINE_NUMBER = re.compile(r"^\s*\d+([\t→:-]|$)")
SKILLS_TEXT = "[the skill's text]"
"""What stands in a long result where the skill's lines were taken out."""


class ListedSkill(NamedTuple):
    """A skill in a skills folder, as an arm has it."""

    folder: str
    name: str
    """The name in its front matter, which may differ from the folder's."""
    description: str
    head: str
    body: str

    def is_called_in(self, prompt: str, output: str) -> bool:
        """Whether the prompt has the program itself load it, which shows in no event."""
        if output == "claude_code":
            return re.split(r"\s", prompt, maxsplit=1)[0] in (f"/{self.folder}", f"/{self.name}")
        return output == "codex" and bool(re.search(rf"\${re.escape(self.name)}(?![\w:-])", prompt))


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
        head, body = head_and_body(text)
        fields = fields_of(head)
        name, description = fields.get("name") or folder, fields.get("description") or ""
        yield ListedSkill(folder, str(name), str(description), head, body)


def was_opened(skill: ListedSkill, uses: Sequence[ToolUse]) -> bool:
    # Its text counts however it was asked for: by a glob, after a cd, or by a script.
    outputs = "\n".join(it.output for it in uses)
    return any(_opens(it, skill) for it in uses) or shows(outputs, skill.body)


def _opens(use: ToolUse, skill: ListedSkill) -> bool:
    file = rf"(?<![\w.-]){re.escape(skill.folder)}/+SKILL\.md(?![\w.-])"
    if use.output.rstrip().endswith(f"{skill.head}---") and skill.head:
        # It stopped at the end of the front matter, which the agent had been told anyway.
        return False
    return use.succeeded and bool(
        use.skill.strip().removeprefix("/") in (skill.folder, skill.name)
        or re.search(file, use.path)
        # A pipe's exit code is that of its last command.
        or (re.search(_PRINTS + file, use.command) and not _UNREADABLE.search(use.output))
    )


def long_lines(text: str) -> set[str]:
    return {it for it in map(str.strip, text.splitlines()) if len(it) >= _SHORTEST_LINE}


def shows(seen: str, body: str) -> bool:
    """Whether a text holds most of a skill's body, or a good part of a long one."""
    lines = long_lines(body)
    shown = sum(line in seen for line in lines)
    return shown >= _ENOUGH_LINES or shown > len(lines) / 2


def documents_of(task: Assignment) -> list[str]:
    """The Markdown that an arm is given."""
    files = (it for it in task.files if it.path.lower().endswith(MARKDOWN))
    return [it for it in (*(it.content.decode(errors="replace") for it in files), task.skill) if it]


def without_lines_of(texts: Iterable[str], result: str) -> str:
    """The result with `SKILLS_TEXT` for each stretch of lines that is from these texts."""
    known, long = {""}, set()
    for text in texts:
        known |= {*map(str.strip, text.splitlines())}
        long |= long_lines(text)
        # The next file's first line follows a last line that has no end.
        before, _, last = text.rpartition("\n")
        if (
            last
            and len(end := before[-_SHORTEST_LINE:] + "\n" * bool(before) + last) >= _SHORTEST_LINE
        ):
            result = result.replace(end, f"{end}\n")

    def bare(line: str) -> str:
        return line.strip() if line.strip() in known else _LINE_NUMBER.sub("", line).strip()

    def is_known(line: str) -> bool:
        # A bare number is more likely data than the number of an empty line.
        return bare(line) in known and not (line.isdigit() and line not in known)

    stretches = ([*it] for _, it in groupby(result.split("\n"), is_known))
    return "\n".join(
        SKILLS_TEXT if any(bare(it) in long for it in lines) else "\n".join(lines)
        for lines in stretches
    )
