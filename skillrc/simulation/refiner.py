"""A refiner whose way of learning is known, and which knows only what it is sent."""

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

# What the simulated refiner takes from one request.

_FEEDBACK = re.compile(rf"Wrong\. (?P<case>{ADVICE.pattern}) (?P<rule>{ADVICE.pattern})")
_FAILURE = re.compile(r"^Task: (.*?)\nScore: 0", re.S | re.M)
_STOCK = re.compile(r"Take care with tasks that mention the word \w+, and check the result\.")


@dataclass(frozen=True)
class Reading:
    sections: dict[str, list[str]]
    learns: Literal["rules", "cases"]
    blunders: float
    luck: float

    def text(self, *names: str) -> str:
        """Of these sections, or of all."""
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


Answer = Callable[[Reading], JsonValue]
"""Fills in one form."""


def bullets(lessons: Iterable[str]) -> str:
    return "\n".join(f"- {lesson}" for lesson in dict.fromkeys(lessons))


def _stock_advice(text: str) -> list[str]:
    words = [re.findall(r"[a-z]{4,}", it.partition("\n>")[0]) for it in _FAILURE.findall(text)]
    return [
        f"Take care with tasks that mention the word {it[-1]}, and check the result."
        for it in words[:2]
        if it
    ]


_MOST_SKILLS = 3
_PLAIN = "Read the task with care."


def _proposal(reading: Reading) -> JsonValue:
    """It creates a few skills, and from then on edits the last."""
    skills = len(re.findall(r"^File skills/", reading.text("library"), re.M))
    known = reading.lessons("library")
    return {
        "action": "create" if skills < _MOST_SKILLS else "edit",
        "skill": f"lessons-{min(skills + 1, _MOST_SKILLS)}",
        "proposal": bullets(it for it in reading.lessons("failure") if it not in known) or _PLAIN,
    }


_EVOSKILL: dict[str, Answer] = {
    "EvoSkillProposal": _proposal,
    "EvoSkillFolder": lambda it: {
        "description": "What failed tasks taught. Use it for every task.",
        "text": bullets(it.lessons("text", "proposal")) or _PLAIN,
    },
}


def _critique(reading: Reading) -> JsonValue:
    rules = reading.sections.get("rule", [])
    return {
        "operations": [
            {"op": "agree", "rule": rules.index(lesson) + 1}
            if lesson in rules
            else {"op": "add", "text": lesson}
            for lesson in reading.lessons("failed_attempt")
        ]
    }


_EXPEL: dict[str, Answer] = {
    "ExpelReflection": lambda it: {
        "reflection": " ".join(it.lessons("failed_attempt")) or "Try another way."
    },
    "ExpelCritique": _critique,
}


def _reflection(reading: Reading) -> JsonValue:
    known = reading.lessons("skill")
    new = [lesson for lesson in reading.lessons("attempt") if lesson not in known]
    text = bullets([*reading.lessons("text"), *new])
    return {"text": text or reading.text("text") or "Read the task with care."}


_GEPA: dict[str, Answer] = {"GepaReflection": _reflection}


def _task_skill(reading: Reading) -> JsonValue:
    """Only what the meta-skill says of this parcel, of its goods, or of all parcels."""
    asked = PARCEL.search(reading.text("task"))
    subjects = {None, *(asked.groups() if asked else ())}
    fitting = [
        lesson
        for lesson in reading.lessons("meta_skill")
        if not (advice := ADVICE.match(lesson)) or (advice[1] or advice[2]) in subjects
    ]
    return {"skill": bullets(fitting) or _PLAIN}


_GSO: dict[str, Answer] = {
    "GsoTaskSkill": _task_skill,
    "GsoDiagnosis": lambda it: {
        "evidence": bullets(it.lessons("failure")) or "The failures share no cause.",
        "component": "Procedure writing",
    },
    "GsoRevision": lambda it: {"text": bullets(it.lessons("text", "diagnosis")) or _PLAIN},
}


_ONE_SHOT: dict[str, Answer] = {
    "OneShotSkill": lambda it: {"skill": bullets(it.lessons()) or "Read the task with care."}
}


def _prose(reading: Reading, *names: str) -> str:
    return " ".join(reading.lessons(*names)) or "Nothing stands out."


_SKILLGEN: dict[str, Answer] = {
    "SkillGenOverview": lambda it: {"overview": "The tasks are of one kind."},
    "SkillGenSummary": lambda it: {"summary": _prose(it)},
    "SkillGenFailurePattern": lambda it: {"cause": "It guessed.", "correct_behaviour": _prose(it)},
    "SkillGenSuccessPattern": lambda it: {"technique": "It took care.", "procedure": _prose(it)},
    "SkillGenContrast": lambda it: {"same_type": True, "analysis": _prose(it)},
    "SkillGenOutline": lambda it: {"outline": [_prose(it)]},
    "SkillGenSkill": lambda it: {
        "abstract": "Read the task with care.",
        "context": "",
        "successes": "",
        "failure_lessons": bullets(it.lessons()),
    },
    "SkillGenReview": lambda it: {
        "reason": "Only the feedback tells.",
        "effect": "unclear",
        "suggestion": _prose(it, "attempt_with_skill"),
    },
    "SkillGenAdvice": lambda it: {"add": [{"advice": lesson} for lesson in it.lessons("review")]},
}


def _analysis(it: Reading) -> JsonValue:
    known = it.lessons("skill", "protected_guidance")
    new = [lesson for lesson in it.lessons("attempt") if lesson not in known]
    return {"edits": [{"op": "append", "content": bullets(new)}] if new else []}


def _patch(it: Reading) -> JsonValue:
    edits: list[JsonValue] = []
    seen: set[str] = set()
    for patch in it.sections["patch"]:
        for edit in json.loads(patch)["edits"]:
            if new := [lesson for lesson in it.lessons_in(edit["content"]) if lesson not in seen]:
                edits.append(edit | {"content": bullets(new)})
                seen.update(new)
    return {"edits": edits}


def _ranking(it: Reading) -> JsonValue:
    sizes = {n: len(it.lessons_in(edit)) for n, edit in enumerate(it.sections["edit"], start=1)}
    return {"numbers": [*sorted(sizes, key=lambda number: -sizes[number])]}


def _guidance(it: Reading) -> JsonValue:
    known = it.lessons("skill")
    new = [each for each in it.lessons("protected_guidance", "comparison") if each not in known]
    return {"guidance": bullets(new) or "Read the task with care."}


_SKILLOPT: dict[str, Answer] = {
    "SkillOptAnalysis": _analysis,
    "SkillOptPatch": _patch,
    "SkillOptRanking": _ranking,
    "SkillOptGuidance": _guidance,
    "SkillOptMemory": lambda it: {"memory": "Add what the feedback on failures says."},
}


def _success(it: Reading) -> JsonValue:
    # Away from the depot no repair succeeds, but the later calls should still see a report.
    return {"lessons": [] if PARCEL.search(it.text("attempt")) else ["Read the task with care."]}


def _repair(it: Reading) -> JsonValue:
    told = ADVICE.search(it.text("attempt"))
    return {"lessons": [*it.lessons("attempt")], "replies": [told[3] if told else "look"]}


def _appending(lines: list[str]) -> JsonValue:
    edit: JsonValue = {"op": "append", "content": bullets(lines)}
    return {"edits": [edit] if lines else []}


def _folder_patch(it: Reading) -> JsonValue:
    lessons = [lesson for each in it.sections["report"] for lesson in json.loads(each)["lessons"]]
    return _appending([lesson for lesson in lessons if lesson not in it.text("skill")])


def _merge(it: Reading) -> JsonValue:
    edits = [edit for patch in it.sections["patch"] for edit in json.loads(patch)["edits"]]
    return _appending([line[2:] for edit in edits for line in edit["content"].split("\n")])


def _format_fix(it: Reading) -> JsonValue:
    """Its skills can only be too long, so it forgets the newest quarter."""
    lines = re.findall(r"^- .*", it.text("skill"), re.MULTILINE)
    return {"edits": [{"op": "replace", "anchor": line} for line in lines[len(lines) * 3 // 4 :]]}


_TRACE2SKILL: dict[str, Answer] = {
    "TraceSuccess": _success,
    "TraceDiagnosis": lambda it: {"lessons": [*it.lessons("attempt")]},
    "TraceRepair": _repair,
    "TracePatch": _folder_patch,
    "TraceMerge": _merge,
    "TraceAnchor": lambda it: {"found": False},
    "TraceFormatFix": _format_fix,
}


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
        reading = Reading(sections_of(request.user), self.learns, self.blunders, luck)
        return json.dumps(_ANSWERS[form](reading))


_ANSWERS = _EVOSKILL | _EXPEL | _GEPA | _GSO | _ONE_SHOT | _SKILLGEN | _SKILLOPT | _TRACE2SKILL
"""By the name of the form that is asked for."""
