from typing import Literal

Verdict = Literal["equivalent", "helps", "hurts", "undecided"]


def verdict(low: float, high: float, margin: float) -> Verdict:
    """The first that fits."""
    if -margin <= low and high <= margin:
        return "equivalent"
    if low > 0:
        return "helps"
    return "hurts" if high < 0 else "undecided"
