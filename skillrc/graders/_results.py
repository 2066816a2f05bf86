"""Turns what a user's function returns, or their command prints, into a grade."""

import reprlib
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real

from skillrc._base.secrets import redact
from skillrc.graders._protocol import Grade, GraderError


def grade_from(result: object, who: str, usual_feedback: str) -> Grade:
    score: object = result
    feedback: object = None
    if isinstance(result, Grade):
        score, feedback = result.score, result.feedback
    elif isinstance(result, Mapping):
        score, feedback = result.get("score"), result.get("feedback")
    elif isinstance(result, tuple | list) and len(result) == 2:
        score, feedback = result
    if getattr(score, "shape", None) == () and hasattr(score, "item"):
        score = score.item()  # NumPy's booleans are no numbers
    score = float(score) if isinstance(score, Decimal) else score
    if not isinstance(score, Real) or not (score <= 1 and -score <= 0):
        raise GraderError(
            f"{who} gave {redact(reprlib.repr(result))}. It should give true, false or a score "
            "from 0 to 1, with or without feedback."
        )
    said = f"Scored {float(score):.3g}. {usual_feedback}".strip() if not feedback else str(feedback)
    return Grade(float(score), redact(said))
