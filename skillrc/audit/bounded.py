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

    @classmethod
    def sure(cls, values: Floats) -> "Bounded":
        return cls(values, values, values)

    @classmethod
    def mean(cls, of: Sequence["Bounded"]) -> "Bounded":
        seen, least, most = np.mean([(it.seen, it.least, it.most) for it in of], axis=0)
        return cls(seen, least, most, [doubt for it in of for doubt in it.doubts])

    def __sub__(self, other: "Bounded") -> "Bounded":
        least, most = self.least - other.most, self.most - other.least
        return Bounded(self.seen - other.seen, least, most, [*self.doubts, *other.doubts])

    def mapped(self, change: Callable[[Floats], Floats]) -> "Bounded":
        """With its tasks reordered, or some of them made NaN."""
        doubts = [(who, change(counts)) for who, counts in self.doubts]
        return Bounded(change(self.seen), change(self.least), change(self.most), doubts)

    def only(self, tasks: Mask) -> "Bounded":
        return self.mapped(lambda values: np.where(tasks, values, np.nan))

    @cached_property
    def counts(self) -> Mapping[Doubted, int]:
        """The episodes in doubt, over the tasks that count."""
        found: Counter[Doubted] = Counter()
        for who, counts in self.doubts:
            found[who] += int(np.nansum(counts[~np.isnan(self.least)]))
        return +found
