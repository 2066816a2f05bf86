"""Reads an agent's first request, which costs nothing, to see whether it is offered the skill."""

import html
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.base.text import printable
from skillrc.executors.programs.loads import ListedSkill, listed_skills
from skillrc.executors.programs.program import Program
from skillrc.executors.protocol import Assignment, Request
from skillrc.sandbox.seal import confirm_works

_HOST = Path(__file__).with_name("capture_host.py")
_AGENTS = ("claude", "codex", "gemini")
_SECONDS = 120
_INSTRUCTIONS = (
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"),
    *(".claude/CLAUDE.md", ".claude/AGENTS.md"),
)
_SETTINGS = (".claude/settings*.json", ".codex/config.toml", ".gemini/settings.json")
_OWN_SKILLS = ".*/skills/*/SKILL.md"
# By program: the skill's file, and the line in it, that keeps it off the model's list.
_ONLY_ON_REQUEST = {
    "claude_code": ("SKILL.md", r"disable-model-invocation\W+true"),
    "codex": ("agents/openai.yaml", r"allow_implicit_invocation\W+false"),
}
# Agents drop comments, and put a file in the place of an @import.
_REWRITTEN = re.compile(r"<!--.*?-->|(?<!\S)@\S+", re.DOTALL)
# Agents cut a description at 1,024 characters or more.
_OF_A_DESCRIPTION = 900
# A shorter text may be part of the agent's own instructions.
_SHORTEST_RULES = 40
_OPT_OUT = "To run all the same, set executor.check_offer=false."


class Offer(NamedTuple):
    """A run that was started, and all the text of its first request. None if it sent none."""

    request: Request
    text: str | None

    @property
    def task(self) -> Assignment:
        assert self.request.assignment
        return self.request.assignment


async def offer_of(program: Program, request: Request) -> Offer:
    host = (sys.executable, "-I", "-c", _HOST.read_text("utf-8"), program.output)
    changed: dict[str, object] = {"timeout": min(program.timeout, _SECONDS)}
    try:
        # Sealed even if the study is not, since only that takes the network away for certain.
        confirm_works(program.sandbox if program.is_sealed else "auto", "executor.sandbox")
        changed |= {} if program.is_sealed else {"sandbox": "auto"}
    except InputError:
        if Path(program.line.name).name not in _AGENTS:
            # Such as ssh or docker, behind which lies a login that we cannot take away.
            return Offer(request, None)
    assert request.assignment
    rehearsing = program.model_copy(update=changed)
    finished = await rehearsing.rehearse(request.user, request.assignment, host)
    try:
        return Offer(request, "\n".join(_texts(json.loads(finished.stdout))))
    except ValueError:
        return Offer(request, None)


def instructions_in(folder: Path | None) -> str:
    """A hash of the files in a task's folder that decide what an agent is told at its start."""
    if folder is None:
        return digest([])
    found = (it for name in (*_INSTRUCTIONS, *_SETTINGS, _OWN_SKILLS) for it in folder.glob(name))
    return digest(
        [(str(it.relative_to(folder)), file_hash(it)) for it in sorted(found) if it.is_file()]
    )


def asks_for_a_skill(request: Request, output: str) -> bool:
    """Whether the prompt calls an installed skill, or names its file."""
    skills = listed_skills(request.assignment) if request.assignment else ()
    prompt = request.user
    return any(
        it.is_called_in(prompt, output) or f"{it.folder}/SKILL.md" in prompt for it in skills
    )


def confirm_offered(program: Program, arm: Offer, who: str, *, is_asked_for: bool) -> None:
    """Raise unless the skill reached the model. `is_asked_for` is whether any task asks for it."""
    prompt, skills = arm.request.user, list(listed_skills(arm.task))
    causes = {it: _kept_off_the_list(it, arm.task, program.output) for it in skills}
    # A library may well hold some skills that only a user calls.
    needs_no_list = is_asked_for or not all(causes.values())
    words = _words(arm.text or "")
    for skill, cause in causes.items():
        if skill.is_called_in(prompt, program.output):
            if arm.text and _share_missing(skill.body, words) > 0.5:
                raise InputError(
                    f"{who} does not load {skill.name}, though the prompt calls it. Look for "
                    f"user-invocable: false in its front matter. {_OPT_OUT}"
                )
        elif cause and not (needs_no_list or _is_listed(skill, words)):
            raise InputError(
                f"{who} is not offered {skill.name}, which has {cause}, so it would play as "
                "without it. Take that line out, call the skill in the tasks' prompts, or run "
                "content=none,forced."
            )
        elif arm.text and not (cause or _is_listed(skill, words) or _is_listed_later(skill)):
            raise InputError(
                f"{who} is not offered {skill.name} with its description. Check the skill's "
                "front matter, and that executor.install is this agent's skills folder and no "
                f"setting turns skills off. {_OPT_OUT}"
            )
    for place, text in _rules(program, arm.task) if arm.text else ():
        if place not in prompt and (line := next(_missing(text, words), None)):
            raise InputError(
                f"{who} does not get all of the skill from {place}. The first line that it lacks "
                f"is {_quoted(line)}. Set executor.install to a file that this agent reads whole, "
                f"or to prompt. {_OPT_OUT}"
            )


def confirm_differs_only_in_the_skill(program: Program, arm: Offer, none: Offer, who: str) -> None:
    """Raise if the arm without a skill is offered it, or gets instructions that `arm` does not."""
    if not (arm.text and none.text):
        return
    words, without = _words(arm.text), _words(none.text)
    unasked = without.replace(_words(none.request.user), " ")
    found = [it.name for it in listed_skills(arm.task) if _is_listed(it, unasked)]
    for _, text in _rules(program, arm.task):
        if len(_words(text)) > _SHORTEST_RULES and _share_missing(text, unasked) < 0.1:
            found.append("the skill")
    if found:
        raise InputError(
            f"{who} is offered {found[0]} with content=none too. Take it out of the task's "
            f"folder, executor.inherit and the agent's own plugins. {_OPT_OUT}"
        )
    for name in _INSTRUCTIONS:
        if arm.task.folder and (file := arm.task.folder / name).is_file():
            text = file.read_text("utf-8-sig", "replace")
            if lost := [it for it in _missing(text, words) if _words(it) in without]:
                raise InputError(
                    f"{who} does not get the line {_quoted(lost[0])} of the task's {name}, which "
                    "it does with content=none. The installed file hides it. Leave "
                    f"executor.install as the preset has it, or set it to {name}. {_OPT_OUT}"
                )


def _kept_off_the_list(skill: ListedSkill, task: Assignment, output: str) -> str | None:
    """The line by which a skill asks to be loaded only on request, and where it stands."""
    name, pattern = _ONLY_ON_REQUEST.get(output, ("", ""))
    for file in task.files:
        if name and file.path.endswith(f"/{skill.folder}/{name}"):
            text = skill.head if name == "SKILL.md" else file.content.decode(errors="replace")
            if found := re.search(f"^[^#\n]*?({pattern})", text, re.MULTILINE | re.IGNORECASE):
                return f"{found[1]} in {name}"
    return None


def _is_listed(skill: ListedSkill, words: str) -> bool:
    names = "|".join(_words(it) for it in (skill.folder, skill.name))
    description = _words(skill.description[:_OF_A_DESCRIPTION]).strip()
    return bool(re.search(rf"(?:{names})(?:\w+ ){{0,8}}?{description}", words))


def _is_listed_later(skill: ListedSkill) -> bool:
    """Claude Code lists a skill with `paths` once the agent has touched such a file."""
    return bool(re.search(r"^paths:", skill.head, re.MULTILINE))


def _rules(program: Program, task: Assignment) -> Iterator[tuple[str, str]]:
    """The places and texts that should stand whole in every request."""
    if task.skill:
        yield "its prompt", task.skill
    for file in task.files:
        if file.path in program.install:
            yield file.path, file.content.decode(errors="replace")


def _missing(text: str, words: str) -> Iterator[str]:
    lines = _REWRITTEN.sub("\n", text).splitlines()
    return (line for line in lines if _words(line).strip() not in words)


def _share_missing(text: str, words: str) -> float:
    return sum(map(len, _missing(text, words))) / max(1, sum(map(len, _missing(text, ""))))


def _words(text: str) -> str:
    """A text without its punctuation and layout, which agents change."""
    return " ".join(["", *re.findall(r"\w+", html.unescape(text)), ""])


def _quoted(line: str) -> str:
    return repr(printable(line.strip()[:60], "?"))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for it in value.values() if isinstance(value, dict) else value:
            yield from _texts(it)
