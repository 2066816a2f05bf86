from skillrc.evolve._simulated._reading import Answer, Reading, bullets


def _prose(reading: Reading, *names: str) -> str:
    return " ".join(reading.lessons(*names)) or "Nothing stands out."


ANSWERS: dict[str, Answer] = {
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
