"""A simulated refiner, which learns in a known way and only from what it is sent."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, JsonValue

from skillrc.base.hashing import uniform
from skillrc.base.text import count_words
from skillrc.envs.depot import ADVICE, PARCEL
from skillrc.evolve.forms import FORM_LINE, sections_of
from skillrc.executors.protocol import ExecutorError, Reply, Request
from skillrc.simulation.executor import Simulation

_FEEDBACK = re.compile(rf"Wrong\. (?P<case>{ADVICE.pattern}) (?P<rule>{ADVICE.pattern})")
_FAILURE = re.compile(r"^Task: (.*?)\nScore: 0", re.S | re.M)
_STOCK = re.compile(r"Take care with tasks that mention the word \w+, and check the result\.")

_MAX_SKILLS = 3
_FILLER = "Read the task with care."


class SimulatedRefiner(Simulation):
    learns: Literal["rules", "cases"] = "rules"
    blunders: float = Field(0, ge=0, le=1)
    """The share of failures from which it draws a rule for all tasks."""
    seed: int = 0

    async def complete(self, request: Request) -> Reply:
        text = self.answer(request)
        read = count_words(request.system) + count_words(request.user)
        return Reply(text, read, 0, count_words(text), model="simulated")

    def answer(self, request: Request) -> str:
        form = json.loads(request.system.rpartition(FORM_LINE)[2])["title"]
        if form not in _ANSWERS:
            raise ExecutorError(f"The simulated refiner cannot fill in {form}.", fatal=True)
        luck = uniform(self.seed, request.user)
        reading = _Reading(sections_of(request.user), self.learns, self.blunders, luck)
        return json.dumps(_ANSWERS[form](reading))


@dataclass(frozen=True)
class _Reading:
    """One request to the refiner, and the lessons that it draws from it."""

    sections: dict[str, list[str]]
    learns: Literal["rules", "cases"]
    blunders: float
    luck: float

    def text(self, *names: str) -> str:
        """The text of these sections, or of all if none is named."""
        return "\n\n".join(
            it for name in names or self.sections for it in self.sections.get(name, ())
        )

    def lessons(self, *names: str) -> list[str]:
        """Sentences for a skill: those in the sections, and those that failures teach."""
        return self.lessons_in(self.text(*names))

    def lessons_in(self, text: str) -> list[str]:
        taught = _FEEDBACK.sub(self._learn, text)
        found = [it[0] for pattern in (ADVICE, _STOCK) for it in pattern.finditer(taught)]
        # Away from the depot there is nothing to learn, but a method should still see a proposal.
        return list(dict.fromkeys(found if taught != text else [*found, *_stock_advice(text)]))

    def _learn(self, feedback: re.Match[str]) -> str:
        if uniform(self.luck, feedback[0]) < self.blunders:
            return re.sub(r"Parcel \w+ goes", "All parcels go", feedback["case"])
        return feedback["rule" if self.learns == "rules" else "case"]


def _bullets(lessons: Iterable[str]) -> str:
    return "\n".join(f"- {lesson}" for lesson in dict.fromkeys(lessons))


def _stock_advice(text: str) -> list[str]:
    words = [re.findall(r"[a-z]{4,}", it.partition("\n>")[0]) for it in _FAILURE.findall(text)]
    return [
        f"Take care with tasks that mention the word {it[-1]}, and check the result."
        for it in words[:2]
        if it
    ]


# The answers to each method's forms


def _evoskill_proposal(reading: _Reading) -> JsonValue:
    """Create a few skills, and from then on edit the last."""
    skills = len(re.findall(r"^File skills/", reading.text("library"), re.M))
    known = reading.lessons("library")
    return {
        "action": "create" if skills < _MAX_SKILLS else "edit",
        "skill": f"lessons-{min(skills + 1, _MAX_SKILLS)}",
        "proposal": _bullets(it for it in reading.lessons("failure") if it not in known) or _FILLER,
    }


def _expel_critique(reading: _Reading) -> JsonValue:
    rules = reading.sections.get("rule", [])
    return {
        "operations": [
            {"op": "agree", "rule": rules.index(lesson) + 1}
            if lesson in rules
            else {"op": "add", "text": lesson}
            for lesson in reading.lessons("failed_attempt")
        ]
    }


def _gepa_reflection(reading: _Reading) -> JsonValue:
    known = reading.lessons("skill")
    new = [lesson for lesson in reading.lessons("attempt") if lesson not in known]
    text = _bullets([*reading.lessons("text"), *new])
    return {"text": text or reading.text("text") or _FILLER}


def _gso_task_skill(reading: _Reading) -> JsonValue:
    """Only what the meta-skill says of this parcel, of its goods, or of all parcels."""
    asked = PARCEL.search(reading.text("task"))
    subjects = {None, *(asked.groups() if asked else ())}
    fitting = [
        lesson
        for lesson in reading.lessons("meta_skill")
        if not (advice := ADVICE.match(lesson)) or (advice[1] or advice[2]) in subjects
    ]
    return {"skill": _bullets(fitting) or _FILLER}


def _prose(reading: _Reading, *names: str) -> str:
    return " ".join(reading.lessons(*names)) or "Nothing stands out."


def _skillopt_analysis(it: _Reading) -> JsonValue:
    known = it.lessons("skill", "protected_guidance")
    new = [lesson for lesson in it.lessons("attempt") if lesson not in known]
    return {"edits": [{"op": "append", "content": _bullets(new)}] if new else []}


def _skillopt_patch(it: _Reading) -> JsonValue:
    edits: list[JsonValue] = []
    seen: set[str] = set()
    for patch in it.sections["patch"]:
        for edit in json.loads(patch)["edits"]:
            if new := [lesson for lesson in it.lessons_in(edit["content"]) if lesson not in seen]:
                edits.append(edit | {"content": _bullets(new)})
                seen.update(new)
    return {"edits": edits}


def _skillopt_ranking(it: _Reading) -> JsonValue:
    sizes = {n: len(it.lessons_in(edit)) for n, edit in enumerate(it.sections["edit"], start=1)}
    return {"numbers": [*sorted(sizes, key=lambda number: -sizes[number])]}


def _skillopt_guidance(it: _Reading) -> JsonValue:
    known = it.lessons("skill")
    new = [each for each in it.lessons("protected_guidance", "comparison") if each not in known]
    return {"guidance": _bullets(new) or _FILLER}


def _trace_success(it: _Reading) -> JsonValue:
    # Away from the depot no repair succeeds, but the later calls should still see a report.
    return {"lessons": [] if PARCEL.search(it.text("attempt")) else [_FILLER]}


def _trace_repair(it: _Reading) -> JsonValue:
    told = ADVICE.search(it.text("attempt"))
    return {"lessons": [*it.lessons("attempt")], "replies": [told[3] if told else "look"]}


def _appending(lines: list[str]) -> JsonValue:
    edit: JsonValue = {"op": "append", "content": _bullets(lines)}
    return {"edits": [edit] if lines else []}


def _trace_patch(it: _Reading) -> JsonValue:
    lessons = [lesson for each in it.sections["report"] for lesson in json.loads(each)["lessons"]]
    return _appending([lesson for lesson in lessons if lesson not in it.text("skill")])


def _trace_merge(it: _Reading) -> JsonValue:
    edits = [edit for patch in it.sections["patch"] for edit in json.loads(patch)["edits"]]
    return _appending([line[2:] for edit in edits for line in edit["content"].split("\n")])


def _trace_format_fix(it: _Reading) -> JsonValue:
    """Drop the newest quarter of the skill, whose only possible fault is its length."""
    lines = re.findall(r"^- .*", it.text("skill"), re.MULTILINE)
    return {"edits": [{"op": "replace", "anchor": line} for line in lines[len(lines) * 3 // 4 :]]}


# How to fill in each form, by its name.
_ANSWERS: dict[str, Callable[[_Reading], JsonValue]] = {
    "EvoSkillProposal": _evoskill_proposal,
    "EvoSkillFolder": lambda it: {
        "description": "What failed tasks taught. Use it for every task.",
        "text": _bullets(it.lessons("text", "proposal")) or _FILLER,
    },
    "ExpelReflection": lambda it: {
        "reflection": " ".join(it.lessons("failed_attempt")) or "Try another way."
    },
    "ExpelCritique": _expel_critique,
    "GepaReflection": _gepa_reflection,
    "GsoTaskSkill": _gso_task_skill,
    "GsoDiagnosis": lambda it: {
        "evidence": _bullets(it.lessons("failure")) or "The failures share no cause.",
        "component": "Procedure writing",
    },
    "GsoRevision": lambda it: {"text": _bullets(it.lessons("text", "diagnosis")) or _FILLER},
    "OneShotSkill": lambda it: {"skill": _bullets(it.lessons()) or _FILLER},
    "SkillGenOverview": lambda it: {"overview": "The tasks are of one kind."},
    "SkillGenSummary": lambda it: {"summary": _prose(it)},
    "SkillGenFailurePattern": lambda it: {"cause": "It guessed.", "correct_behaviour": _prose(it)},
    "SkillGenSuccessPattern": lambda it: {"technique": "It took care.", "procedure": _prose(it)},
    "SkillGenContrast": lambda it: {"same_type": True, "analysis": _prose(it)},
    "SkillGenOutline": lambda it: {"outline": [_prose(it)]},
    "SkillGenSkill": lambda it: {
        "abstract": _FILLER,
        "context": "",
        "successes": "",
        "failure_lessons": _bullets(it.lessons()),
    },
    "SkillGenReview": lambda it: {
        "reason": "Only the feedback tells.",
        "effect": "unclear",
        "suggestion": _prose(it, "attempt_with_skill"),
    },
    "SkillGenAdvice": lambda it: {"add": [{"advice": lesson} for lesson in it.lessons("review")]},
    "SkillOptAnalysis": _skillopt_analysis,
    "SkillOptPatch": _skillopt_patch,
    "SkillOptRanking": _skillopt_ranking,
    "SkillOptGuidance": _skillopt_guidance,
    "SkillOptMemory": lambda it: {"memory": "Add what the feedback on failures says."},
    "TraceSuccess": _trace_success,
    "TraceDiagnosis": lambda it: {"lessons": [*it.lessons("attempt")]},
    "TraceRepair": _trace_repair,
    "TracePatch": _trace_patch,
    "TraceMerge": _trace_merge,
    "TraceAnchor": lambda it: {"found": False},
    "TraceFormatFix": _trace_format_fix,
}
