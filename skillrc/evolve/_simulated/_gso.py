from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading, bullets
from skillrc.executors._depot import ADVICE, PARCEL

_PLAIN = "Read the task with care."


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


ANSWERS: dict[str, Answer] = {
    "GsoTaskSkill": _task_skill,
    "GsoDiagnosis": lambda it: {
        "evidence": bullets(it.lessons("failure")) or "The failures share no cause.",
        "component": "Procedure writing",
    },
    "GsoRevision": lambda it: {"text": bullets(it.lessons("text", "diagnosis")) or _PLAIN},
}
