"""Means, gains and retention on each split, under the guard that an audit's verdicts have."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import replace
from itertools import product
from operator import itemgetter
from typing import NotRequired, TypedDict, cast

import numpy as np

from skillrc.audit.advice import ONE_CLUSTER, Advice
from skillrc.audit.bounded import Bounded, Doubted
from skillrc.audit.estimator import Contrast, Estimate, Estimator, allowing_for_many
from skillrc.audit.panel import Part
from skillrc.audit.schema import Withheld
from skillrc.base.errors import InputError
from skillrc.evolve.scores import Scores
from skillrc.sources.outcomes import MISSING
from skillrc.stats import retention
from skillrc.stats.sample import Floats
from skillrc.store.evolution import SPLITS, split_of
from skillrc.store.plan import AnalysisPlan, Plan


class Gain(TypedDict):
    """A paired difference, whose 95% interval is None with too few tasks."""

    estimate: float
    low: float | None
    high: float | None
    verdict: str
    small: NotRequired[bool]
    bounds: NotRequired[list[float]]
    withheld: NotRequired[Withheld]


Retention = TypedDict(
    "Retention",
    {
        "estimate": float,
        "low": float | None,
        "high": float | None,
        "class": str,
        "uncertain": bool,
        "withheld": NotRequired[Withheld],
    },
)


class Means(TypedDict):
    train: float
    validation: float
    held_out: float
    in_doubt: NotRequired[dict[str, dict[str, int]]]
    """The number of episodes in doubt, by cause and split."""


class Standing(Means):
    """A skill's mean scores, and its gains over No Skill by split."""

    gains: dict[str, Gain]
    retention: Retention | None


class Verdicts:
    """The gains of one report, whose verdicts wait until it is known how many ask each question."""

    def __init__(self) -> None:
        self._estimates: list[Estimate] = []
        self._gains: list[Gain] = []

    def add(self, estimate: Estimate, question: Hashable) -> Gain:
        self._estimates.append(replace(estimate, names={"question": question}))
        self._gains.append(_as_gain(estimate))
        return self._gains[-1]

    def settle(self) -> None:
        """Withholds, in the gains that `add` returned, what luck could give among so many."""
        settled = allowing_for_many(self._estimates, lambda names: names["question"], "method")
        for gain, estimate in zip(self._gains, settled, strict=True):
            gain.pop("small", None)
            gain.update(_as_gain(estimate))


def _as_gain(estimate: Estimate) -> Gain:
    return cast(
        Gain, {key: it for key, it in estimate.row().items() if key in Gain.__annotations__}
    )


class Scoring:
    """Compares one study's skills. `left_out` has the places of the tasks that any lacks."""

    def __init__(
        self,
        plan: Plan,
        analysis: AnalysisPlan,
        left_out: Collection[int],
        advice: Advice,
        verdicts: Verdicts,
    ) -> None:
        self.estimator, self._verdicts = Estimator(analysis, plan.seed, advice=advice), verdicts
        # A bootstrap has no width where no task differs, which would make a class look certain.
        cautious = analysis.model_copy(update={"interval": "adjusted_t"})
        self._for_retention = Estimator(cautious, plan.seed)
        self._left_out = np.isin(range(len(plan.tasks)), [*left_out])
        by_id = sorted(range(len(plan.tasks)), key=lambda n: plan.tasks[n].id)
        self._places: dict[str, list[int]] = {
            it: [n for n in by_id if split_of(plan.tasks[n]) == it] for it in SPLITS
        }
        self._parts = {it: Part.of([plan.tasks[n] for n in at]) for it, at in self._places.items()}
        self.tasks: dict[str, int] = {
            split: int((~self._left_out[at]).sum()) for split, at in self._places.items()
        }
        for split in (it for it in SPLITS if not self.tasks[it]):
            raise InputError(f"In {plan.study}, the server rejected every task of {split}.")

    def means(self, scores: Scores) -> Means:
        by_split = self._by_split(scores.values)
        train, validation, held_out = (self._mean(it, by_split[it].seen) for it in SPLITS)
        means: Means = {"train": train, "validation": validation, "held_out": held_out}
        for split, values in by_split.items():
            for who, episodes in values.counts.items():
                means.setdefault("in_doubt", {}).setdefault(who.cause, {})[split] = episodes
        return means

    def changes(self, before: Scores, after: Scores) -> dict[str, dict[str, int]]:
        moves = {split: it.seen.round(12) for split, it in self._moves(before, after).items()}
        return {
            split: {"repairs": int((it > 0).sum()), "regressions": int((it < 0).sum())}
            for split, it in moves.items()
        }

    def overfits(self, before: Scores, after: Scores) -> bool:
        """Whether training rose and held-out fell, however the episodes in doubt are scored."""
        moves = self._moves(before, after)
        train, held_out = (
            [self._mean(split, it) for it in _scorings(moves[split])]
            for split in ("train", "held_out")
        )
        return min(train) > 0 > max(held_out)

    def gains(self, before: Scores, after: Scores, question: str) -> dict[str, Gain]:
        """Each verdict will allow for the others on its split that ask the same question."""
        gains: dict[str, Gain] = {}
        for split, moves in self._moves(before, after).items():
            if found := self._estimate(self.estimator, split, moves):
                gains[split] = self._verdicts.add(found, (question, split))
            else:
                mean = self._mean(split, moves.seen)
                gains[split] = {"estimate": mean, "low": None, "high": None, "verdict": "undecided"}
        return gains

    def standing(self, no_skill: Scores, scores: Scores, question: str) -> Standing:
        return {
            **self.means(scores),
            "gains": self.gains(no_skill, scores, question),
            "retention": self._retention(self._moves(no_skill, scores)),
        }

    def _by_split(self, values: Bounded) -> dict[str, Bounded]:
        values = replace(values, seen=np.where(self._left_out, np.nan, values.seen))
        if MISSING in self.estimator.plan.trust:
            values = values.only(~self._left_out)
        return {split: values.mapped(itemgetter(at)) for split, at in self._places.items()}

    def _moves(self, before: Scores, after: Scores) -> dict[str, Bounded]:
        moves = after - before
        # A task that a third skill lacks is left out of the estimate, and not of its bounds.
        lacking = self._left_out & ~np.isnan(moves.seen)
        doubts = [*moves.doubts, (Doubted("", "other skills", MISSING), lacking.astype(float))]
        return self._by_split(replace(moves, doubts=doubts))

    def _mean(self, split: str, values: Floats) -> float:
        return self.estimator.mean(self._parts[split], values)

    def _estimate(self, estimator: Estimator, split: str, moves: Bounded) -> Estimate | None:
        contrast = Contrast({"effect": "gain", "executor": split}, moves)
        for it in estimator.estimate(self._parts[split], [contrast]):
            is_narrow = it.verdict != "undecided" and self._is_one_cluster(split)
            return it.withhold(**ONE_CLUSTER) if is_narrow else it
        return None

    def _is_one_cluster(self, split: str) -> bool:
        by_cluster = self.estimator.plan.resample in ("auto", "cluster")
        return by_cluster and not self._parts[split].clusters.any()

    def _retention(self, moves: dict[str, Bounded]) -> Retention | None:
        """Its class must be the same with each gain's episodes in doubt at their worst and best."""
        splits = ("held_out", "train")
        held_out, train = (
            [self._interval(split, it) for it in _scorings(moves[split])] for split in splits
        )
        seen, *others = (retention.retention(*it) for it in product(held_out, train))
        if seen is None:
            return None
        low, high = seen.bounds or (None, None)
        found: Retention = {
            "estimate": seen.estimate,
            "low": low,
            "high": high,
            "class": retention.class_of(seen.estimate),
            "uncertain": any(not it or it.uncertain for it in (seen, *others))
            or any(map(self._is_one_cluster, splits)),
        }
        if all(it and retention.class_of(it.estimate) == found["class"] for it in others):
            return found
        doubts = Counter(moves["held_out"].counts) + Counter(moves["train"].counts)
        withheld = self.estimator.advice.explained(doubts, "could change its class")
        return {**found, "class": "undecided", "uncertain": True, "withheld": withheld}

    def _interval(self, split: str, values: Floats) -> retention.Gain:
        if found := self._estimate(self._for_retention, split, Bounded.sure(values)):
            return retention.Gain(found.estimate, found.low, found.high)
        return retention.Gain(self._mean(split, values), -1, 1)


def _scorings(values: Bounded) -> list[Floats]:
    """As seen, and then, if any episode is in doubt, at the worst and the best."""
    return [values.seen, values.least, values.most] if values.counts else [values.seen]
