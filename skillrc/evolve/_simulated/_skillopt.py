import json

from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading, bullets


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


ANSWERS: dict[str, Answer] = {
    "SkillOptAnalysis": _analysis,
    "SkillOptPatch": _patch,
    "SkillOptRanking": _ranking,
    "SkillOptGuidance": _guidance,
    "SkillOptMemory": lambda it: {"memory": "Add what the feedback on failures says."},
}
