import re

from pydantic import JsonValue

from skillrc.evolve._simulated._reading import Answer, Reading, bullets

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


ANSWERS: dict[str, Answer] = {
    "EvoSkillProposal": _proposal,
    "EvoSkillFolder": lambda it: {
        "description": "What failed tasks taught. Use it for every task.",
        "text": bullets(it.lessons("text", "proposal")) or _PLAIN,
    },
}
