import json
import re

from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading, bullets
from skillrc.executors._depot import ADVICE, PARCEL


def _success(it: Reading) -> JsonValue:
    # Away from the depot no repair succeeds, but the later calls should still see a report.
    return {"lessons": [] if PARCEL.search(it.text("attempt")) else ["Read the task with care."]}


def _repair(it: Reading) -> JsonValue:
    told = ADVICE.search(it.text("attempt"))
    return {"lessons": [*it.lessons("attempt")], "replies": [told[3] if told else "look"]}


def _appending(lines: list[str]) -> JsonValue:
    edit: JsonValue = {"op": "append", "content": bullets(lines)}
    return {"edits": [edit] if lines else []}


def _patch(it: Reading) -> JsonValue:
    lessons = [lesson for each in it.sections["report"] for lesson in json.loads(each)["lessons"]]
    return _appending([lesson for lesson in lessons if lesson not in it.text("skill")])


def _merge(it: Reading) -> JsonValue:
    edits = [edit for patch in it.sections["patch"] for edit in json.loads(patch)["edits"]]
    return _appending([line[2:] for edit in edits for line in edit["content"].split("\n")])


def _format_fix(it: Reading) -> JsonValue:
    """Its skills can only be too long, so it forgets the newest quarter."""
    lines = re.findall(r"^- .*", it.text("skill"), re.MULTILINE)
    return {"edits": [{"op": "replace", "anchor": line} for line in lines[len(lines) * 3 // 4 :]]}


ANSWERS: dict[str, Answer] = {
    "TraceSuccess": _success,
    "TraceDiagnosis": lambda it: {"lessons": [*it.lessons("attempt")]},
    "TraceRepair": _repair,
    "TracePatch": _patch,
    "TraceMerge": _merge,
    "TraceAnchor": lambda it: {"found": False},
    "TraceFormatFix": _format_fix,
}
