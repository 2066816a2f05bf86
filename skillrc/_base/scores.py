import math

# As Inspect's own metrics read them.
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "true": 1, "no": 0, "false": 0}


def score_number(value: object) -> float | None:
    """A score as other tools write it. None if unscored, and `ValueError` if it is no number."""
    if value is None:
        return None
    if isinstance(value, str):
        value = _GRADES.get(value, _GRADES.get(value.lower(), value))
    if not isinstance(value, int | float | str) or math.isinf(number := float(value)):
        raise ValueError(value)
    return None if math.isnan(number) else number
