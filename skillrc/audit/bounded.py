"""A value for each task, with how low and how high it would be if its doubtful episodes turned."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skillrc.stats.sample import Floats, Mask


class Doubted(NamedTuple):
    """Whose episodes are in doubt, and why."""

    executor: str
    arm: str
    cause: str


@dataclass(frozen=True)
class Bounded:
    """Each array has an entry for each task, which is NaN where the task is left out."""

    seen: Floats
    least: Floats
    most: Floats
    """Like `least`, it also covers the tasks that `seen` leaves out for a missing episode."""
    doubts: Sequence[tuple[Doubted, Floats]] = field(default=())
    """How many of each task's episodes are in doubt."""
    indecision: Floats | None = None
    """Of a preference: how far it could move either way, since the judge's two orders disagree."""

    @classmethod
    def sure(cls, values: Floats) -> "Bounded":
        return cls(values, values, values)

    @classmethod
    def mean(cls, of: Sequence["Bounded"]) -> "Bounded":
        seen, least, most = np.mean([(it.seen, it.least, it.most) for it in of], axis=0)
        doubts = [doubt for it in of for doubt in it.doubts]
        return cls(seen, least, most, doubts, _indecision_of(of, 1 / len(of)))

    def __sub__(self, other: "Bounded") -> "Bounded":
        least, most = self.least - other.most, self.most - other.least
        doubts = [*self.doubts, *other.doubts]
        return Bounded(self.seen - other.seen, least, most, doubts, _indecision_of((self, other)))

    def mapped(self, change: Callable[[Floats], Floats]) -> "Bounded":
        """With its tasks reordered, or some of them made NaN."""
        doubts = [(who, change(counts)) for who, counts in self.doubts]
        indecision = None if self.indecision is None else change(self.indecision)
        return Bounded(change(self.seen), change(self.least), change(self.most), doubts, indecision)

    def only(self, tasks: Mask) -> "Bounded":
        return self.mapped(lambda values: np.where(tasks, values, np.nan))

    @cached_property
    def counts(self) -> Mapping[Doubted, int]:
        """The episodes in doubt, over the tasks that count."""
        found: Counter[Doubted] = Counter()
        for who, counts in self.doubts:
            found[who] += int(np.nansum(counts[~np.isnan(self.least)]))
        return +found

    @cached_property
    def leeway(self) -> float:
        """How far a judge's indecision could move the mean, with two standard errors to spare."""
        if self.indecision is None or not len(known := self.indecision[~np.isnan(self.indecision)]):
            return 0
        return float(known.mean() + 2 * known.std() / np.sqrt(len(known)))


def _indecision_of(terms: Sequence[Bounded], weight: float = 1) -> Floats | None:
    known = [it.indecision for it in terms if it.indecision is not None]
    return weight * np.sum(known, axis=0) if known else None
