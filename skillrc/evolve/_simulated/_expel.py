from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading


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


ANSWERS: dict[str, Answer] = {
    "ExpelReflection": lambda it: {
        "reflection": " ".join(it.lessons("failed_attempt")) or "Try another way."
    },
    "ExpelCritique": _critique,
}
