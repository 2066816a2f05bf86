"""One number from 0 to 1 out of what an Inspect scorer gives."""

from skillrc._base.errors import InputError, suggest
from skillrc._base.scores import score_number


def read_score(value: object, metric: str | None) -> float | None:
    """None if the scorer left the sample unscored."""
    if value is None or value != value:
        return None
    if isinstance(value, list):
        value = {str(position): part for position, part in enumerate(value)}
    if isinstance(value, dict):
        if metric is None and len(value) == 1:
            [metric] = value
        if metric not in value:
            problem = "several values" if metric is None else f"no {metric}"
            raise InputError(
                f"The scorer gives {problem}. Name one with env.metric. "
                + suggest(metric or "", map(str, value))
            )
        value = value[metric]
    elif metric is not None:
        raise InputError(f"The scorer gives one value, and no {metric}. Leave env.metric out.")
    try:
        score = score_number(value)
        if score is None or 0 <= score <= 1:
            return score
    except ValueError:
        pass
    raise InputError(
        f"The scorer gives {ascii(value)[:40]}, but a score is C, P, I, a boolean or a number from "
        "0 to 1. Choose another env.scorer or env.metric, or rescale it in the task."
    )
