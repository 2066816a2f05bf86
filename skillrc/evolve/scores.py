"""A skill's score on each task, with how far the episodes in doubt could move it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skillrc.audit.bounded import Bounded, Doubted
from skillrc.stats.sample import Floats, Mask


class Outcome(NamedTuple):
    """Of one episode."""

    score: float | None
    doubt: str | None = None


@dataclass(frozen=True)
class Scores:
    keys: Sequence[str]
    """For each task, what names its episodes. Two skills that share those cannot differ on it."""
    values: Bounded
    played: Mask
    """Whether any of a task's episodes has a score."""

    @classmethod
    def of(
        cls,
        name: str,
        keys: Sequence[str],
        outcomes: Sequence[Sequence[Outcome]],
        trust: Collection[str],
    ) -> "Scores":
        """`outcomes` has each task's repeats, and `trust` the causes that are part of the task."""
        scores = np.array([[it.score for it in own] for own in outcomes], float)
        doubts: dict[str, Mask] = defaultdict(lambda: np.zeros(scores.shape, bool))
        for task, own in enumerate(outcomes):
            for repeat, (_, cause) in enumerate(own):
                if cause and cause not in trust:
                    doubts[cause][task, repeat] = True
        in_doubt = np.any([*doubts.values()], axis=0)
        least, most = (np.where(in_doubt, fill, scores).mean(axis=1) for fill in (0, 1))
        counts = [
            (Doubted("", name, cause), it.sum(axis=1, dtype=float)) for cause, it in doubts.items()
        ]
        played = np.asarray(~np.isnan(scores).all(axis=1))
        return cls(keys, Bounded(scores.mean(axis=1), least, most, counts), played)

    def __sub__(self, other: "Scores") -> Bounded:
        found, shared = self.values - other.values, np.equal(self.keys, other.keys)

        def cancelled(values: Floats) -> Floats:
            return np.where(shared & ~np.isnan(values), 0, values)

        # A task that neither skill could be given favours neither.
        found = found.only(self.played | other.played)
        return replace(found.mapped(cancelled), seen=found.seen)
