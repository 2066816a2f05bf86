from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading, bullets


def _reflection(reading: Reading) -> JsonValue:
    known = reading.lessons("skill")
    new = [lesson for lesson in reading.lessons("attempt") if lesson not in known]
    text = bullets([*reading.lessons("text"), *new])
    return {"text": text or reading.text("text") or "Read the task with care."}


ANSWERS: dict[str, Answer] = {"GepaReflection": _reflection}
