"""The share of a training gain that carries over to held-out tasks."""

import math
from typing import Literal, NamedTuple

RetentionClass = Literal["none", "partial", "full"]


class Gain(NamedTuple):
    estimate: float
    low: float
    high: float


class Retention(NamedTuple):
    estimate: float
    bounds: tuple[float, float] | None
    """None where the training gain may be zero, so that no finite interval holds the ratio."""

    @property
    def uncertain(self) -> bool:
        return self.bounds is None or class_of(self.bounds[0]) != class_of(self.bounds[1])


def retention(held_out: Gain, train: Gain) -> Retention | None:
    """Fieller's interval for the ratio of two independent gains. None without a training gain.

    Each side takes its variances from the matching ends of the gains' own intervals (Donner and
    Zou's form), so it keeps their skew, and is bounded just when the training one is above zero.
    """
    if train.estimate <= 0:
        return None
    # Equal gains must give a class of `full`, whatever their rounding errors.
    ratio = round(held_out.estimate / train.estimate, 9) + 0.0
    if train.low <= 0:
        return Retention(ratio, None)
    mirrored = Gain(-held_out.estimate, -held_out.high, -held_out.low)
    low, high = _lower_bound(held_out, train), -_lower_bound(mirrored, train)
    return Retention(ratio, (round(low, 9) + 0.0, round(high, 9) + 0.0))


def class_of(ratio: float) -> RetentionClass:
    if ratio >= 1:
        return "full"
    return "partial" if ratio > 0 else "none"


def _lower_bound(top: Gain, bottom: Gain) -> float:
    """The ratio r at which the interval of top - r * bottom ends at zero: a r^2 - 2 b r + c = 0."""
    far_end = bottom.high if top.low > 0 else bottom.low
    a = far_end * (2 * bottom.estimate - far_end)
    b = top.estimate * bottom.estimate
    c = top.low * (2 * top.estimate - top.low)
    root = math.sqrt(max(b * b - a * c, 0))
    # Two forms of one root. Each has a positive divisor where it is used.
    return c / (b + root) if top.low > 0 else (b - root) / a
