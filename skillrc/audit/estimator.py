"""Turns paired differences into an interval and a verdict, and withholds a verdict that is unsafe.

Every verdict of an audit, its gate, its early stop and an evolution comes from here.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skillrc.audit.advice import Advice
from skillrc.audit.bounded import Bounded
from skillrc.audit.panel import Part, tidy
from skillrc.audit.schema import CONTRASTS, INDECISION, Withheld
from skillrc.report.labels import Row
from skillrc.stats.intervals import adjusted_t, allowing_for_seeds, bootstrap
from skillrc.stats.sample import (
    ALPHA,
    FEWEST_CLUSTERS,
    Floats,
    Intervals,
    Sample,
    TooFewError,
    Verdict,
    hochberg,
    task_weights,
    verdict,
)
from skillrc.stats.sequential import Level, TopUp
from skillrc.store.plan import AnalysisPlan

FEW_FOR_A_BOOTSTRAP = 9
# A gap, or a change in cost, is neither good nor bad in itself.
_READINGS = {"helps": "higher", "hurts": "lower"}
AnyLevel = Level | TopUp | None
"""None is 95%, for a study with one analysis."""


@dataclass(frozen=True)
class Contrast:
    """Paired differences to estimate the mean of."""

    names: Row
    """The keys that identify its row of results."""
    differences: Bounded
    reach: float = 1
    """The largest possible difference. Infinite for a measure such as cost, which has no margin."""
    one_family: bool = False
    """Whether its tasks are all of one family, which then needs no strata or weights."""


@dataclass(frozen=True)
class Estimate:
    """The mean of a contrast, with its interval and its one verdict."""

    names: Row
    estimate: float
    low: float
    high: float
    se: float
    p: float
    tasks: int
    verdict: Verdict
    small: bool
    """Whether the effect is shown to lie within the margin, whatever its direction."""
    no_large_loss: bool
    """Whether a loss as large as the margin is ruled out."""
    p_verdict: float
    """The p-value behind the verdict, at the worst that the episodes in doubt allow."""
    bounds: tuple[float, float] | None = None
    withheld: Withheld | None = None

    @property
    def no_worse(self) -> bool:
        return self.no_large_loss and self.high >= 0

    def withhold(self, cause: str, message: str) -> "Estimate":
        return replace(self, verdict="undecided", withheld={"cause": cause, "message": message})

    def row(self) -> Row:
        """As `results.json` has it."""
        row = {**self.names, "estimate": self.estimate, "low": self.low, "high": self.high}
        row |= {"se": self.se, "p": self.p, "tasks": self.tasks}
        if row.keys() & {"reference", "measure", "versus"}:
            row["reading"] = _READINGS.get(self.verdict, self.verdict)
        else:
            row["verdict"] = self.verdict
        if self.small and self.verdict in _READINGS:
            row["small"] = True
        if "versus" in row:
            row["no_worse"] = self.no_worse
        if self.bounds:
            row["bounds"] = list(self.bounds)
        return row | ({"withheld": self.withheld} if self.withheld else {})


@dataclass
class Estimator:
    """Applies an analysis plan to contrasts."""

    plan: AnalysisPlan
    seed: int
    level: AnyLevel = None
    """The strictest of the study's. It is for any row that has none of its own."""
    advice: Advice = field(default_factory=Advice)
    share: float = 1
    """The share of the error rate that this analysis may spend."""
    too_few: dict[str, str] = field(default_factory=dict)
    """Why an executor lacks some of its estimates."""
    looks: Mapping[str, Level] = field(default_factory=dict)
    """By `place_of` an effect, the last look that both of its arms reached."""
    kept: Mapping[str, tuple[AnyLevel, str]] = field(default_factory=dict)
    """By `name_of` a row, a verdict that was in before a top-up, after the level that it had."""

    @property
    def alpha(self) -> float:
        return self.share * (self.level.alpha if self.level else ALPHA)

    def judged(
        self, names: Row, judge: Callable[["Estimator"], Estimate | None]
    ) -> Estimate | None:
        """What `judge` finds with an estimator at the level that is due to the row of `names`."""
        for level, needed in self._levels(names):
            found = judge(self.at(level))
            if needed is None or (found and found.verdict == needed):
                break
        return found

    def at(self, level: AnyLevel) -> "Estimator":
        """One that judges every row at this level."""
        return replace(self, level=level, looks={}, kept={})

    def level_for(self, names: Row, verdict: str | None = None) -> AnyLevel:
        """The level at which the row of `names` got this verdict."""
        return next(level for level, needed in self._levels(names) if needed in (None, verdict))

    def _levels(self, names: Row) -> list[tuple[AnyLevel, str | None]]:
        """The levels to try in turn. An earlier one holds only for the verdict that it gave."""
        kept = self.kept.get(name_of(names))
        own = self.level if "reference" in names else self.looks.get(place_of(names), self.level)
        return [kept, (own, None)] if kept else [(own, None)]

    def mean(self, part: Part, values: Floats) -> float:
        """The mean over the tasks that have a value, weighted as the plan says."""
        known = ~np.isnan(values)
        weights = task_weights(part.families[known], equal_strata=self.plan.weights == "family")
        return tidy(float(weights @ values[known]))

    def estimate(self, part: Part, contrasts: Sequence[Contrast]) -> list[Estimate]:
        """An estimate for each contrast that can bear an interval, in the order given.

        A verdict stands only if it is the same with the episodes in doubt at their worst and best.
        """
        levels = [self._levels(it.names | part.where) for it in contrasts]
        found: dict[int, Estimate] = {}
        while waiting := [n for n, left in enumerate(levels) if left and n not in found]:
            level = levels[waiting[0]][0][0]
            needed = {n: levels[n].pop(0)[1] for n in waiting if levels[n][0][0] == level}
            estimates = self.at(level)._estimate(part, {n: contrasts[n] for n in needed})
            found |= {n: it for n, it in estimates.items() if needed[n] in (None, it.verdict)}
        return [found[n] for n in sorted(found)]

    def _estimate(self, part: Part, contrasts: dict[int, Contrast]) -> dict[int, Estimate]:
        seen = self._unguarded(part, {n: (it, it.differences.seen) for n, it in contrasts.items()})
        in_doubt = {n: contrasts[n] for n in seen if contrasts[n].differences.counts}
        worst = self._unguarded(part, {n: (it, it.differences.least) for n, it in in_doubt.items()})
        best = self._unguarded(part, {n: (it, it.differences.most) for n, it in in_doubt.items()})
        for n, contrast in in_doubt.items():
            seen[n] = self.guarded(contrast, seen[n], worst.get(n), best.get(n))
        return seen

    def guarded(
        self, contrast: Contrast, seen: Estimate, worst: Estimate | None, best: Estimate | None
    ) -> Estimate:
        cases = [seen, *filter(None, (worst, best))]
        low, high = (worst.estimate, best.estimate) if worst and best else (-1, 1)
        found = replace(
            seen,
            small=all(it.small for it in cases),
            no_large_loss=len(cases) == 3 and all(it.no_large_loss for it in cases),
            p_verdict=max(it.p_verdict for it in cases),
            bounds=(low, high),
        )
        if len(cases) == 3 and all(it.verdict == seen.verdict for it in cases):
            return found
        return found.withhold(**self.advice.withheld(contrast.differences.counts, low, high))

    def _unguarded(
        self, part: Part, contrasts: dict[int, tuple[Contrast, Floats]]
    ) -> dict[int, Estimate]:
        # Contrasts over the same tasks share one set of resamples, which are the slow part.
        groups = defaultdict(list)
        for n, (contrast, values) in contrasts.items():
            groups[np.isnan(values).tobytes(), contrast.one_family].append(n)
        found: dict[int, Estimate] = {}
        for members in groups.values():
            group, columns = zip(*(contrasts[n] for n in members), strict=True)
            try:
                estimates = self._together(part, group, np.column_stack(columns))
                found.update(zip(members, estimates, strict=False))
            except TooFewError as error:
                self.too_few.update((it.names["executor"], str(error)) for it in group)
        return found

    def _together(
        self, part: Part, contrasts: Sequence[Contrast], differences: Floats
    ) -> Iterator[Estimate]:
        plan, alpha, used = self.plan, self.alpha, ~np.isnan(differences[:, 0])
        if not used.any():
            return
        matrix, families, clusters = (
            differences[used].round(12),
            part.families[used],
            part.clusters[used],
        )
        resample, weights = plan.resample, plan.weights
        if contrasts[0].one_family:
            resample, weights = "task" if resample == "family" else resample, "task"
        sample = Sample.for_method(families, clusters, resample, weights)
        pseudo = np.where([it.reach < np.inf for it in contrasts], 1, np.abs(matrix).max(axis=0))
        by_tasks = cautious = adjusted_t(matrix, sample, plan.margin, pseudo, alpha=alpha)
        if plan.interval == "bootstrap":
            rng = np.random.default_rng(self.seed)
            by_tasks = bootstrap(matrix, sample, plan.margin, plan.resamples, rng, alpha=alpha)
        with_seeds, apart = by_tasks, None
        if part.placebo_seeds is not None:
            seeds = part.placebo_seeds[used]
            with_seeds = allowing_for_seeds(
                by_tasks, matrix, sample.weights, seeds, plan.margin, alpha=alpha
            )
        if sample.clustered and sample.effective_units < FEWEST_CLUSTERS:
            unclustered = Sample.for_method(families, clusters, "task", weights)
            apart = adjusted_t(matrix, unclustered, plan.margin, pseudo, alpha=alpha)
        for n, contrast in enumerate(contrasts):
            has_placebo = "placebo" in CONTRASTS.get(contrast.names["effect"], ())
            found = self.read(with_seeds if has_placebo else by_tasks, n, contrast, len(matrix))
            if plan.interval == "bootstrap":
                found = self._if_believed(found, self.read(cautious, n, contrast, 0), sample)
            if apart and found.verdict == "undecided":
                found = _with_few_clusters(found, self.read(apart, n, contrast, 0), sample)
            yield replace(found, names=found.names | part.where)

    def read(self, found: Intervals, n: int, contrast: Contrast, tasks: int) -> Estimate:
        low = tidy(max(found.low[n], -contrast.reach))
        high = tidy(min(found.high[n], contrast.reach))
        margin = self.plan.margin if contrast.reach < np.inf else -np.inf
        is_within = bool(found.p_margin[n] <= self.alpha)
        seems_small = is_within and -margin <= low and high <= margin
        # A judge that cannot decide makes ties, which are no sign that the works are as good.
        leeway = contrast.differences.leeway
        small = seems_small and -margin <= low - leeway and high + leeway <= margin
        reading = verdict(low, high, margin if small else None)
        p_values = np.array([found.p_zero[n], found.p_margin[n]])
        p_zero, p_margin = self.level.repeated(p_values) if self.level else p_values
        return Estimate(
            contrast.names,
            estimate=tidy(found.estimate[n]),
            low=low,
            high=high,
            se=tidy(found.se[n]),
            p=float(f"{p_zero:.6g}"),
            tasks=tasks,
            verdict=reading,
            small=small,
            no_large_loss=low > -margin and bool(found.p_loss[n] <= self.alpha),
            p_verdict=min(float(p_margin if reading == "equivalent" else p_zero), ALPHA),
            withheld=INDECISION if seems_small and reading == "undecided" else None,
        )

    def _if_believed(self, found: Estimate, cautious: Estimate, sample: Sample) -> Estimate:
        """A bootstrap is too narrow where few tasks differ or are drawn, and in the far tails."""
        found = replace(found, small=cautious.small, no_large_loss=cautious.no_large_loss)
        is_narrow = found.verdict == "equivalent" or found.low == found.high
        is_narrow |= self.alpha < ALPHA or 1 / sample.leverage.max() < FEW_FOR_A_BOOTSTRAP - 0.5
        if not is_narrow or found.verdict in ("undecided", cautious.verdict):
            return found
        return found.withhold(
            "narrow_bootstrap",
            "The bootstrap rests on too few differing tasks to be believed. Add --interval "
            f"adjusted_t to skillrc analyze, which gives {_interval(cautious)}.",
        )


def place_of(names: Row) -> str:
    """Tells an effect on one executor and skill from the others, whatever it is measured in."""
    return str([names.get("effect"), names.get("executor"), names.get("where") or None])


def name_of(names: Row) -> str:
    """Tells a row from all the others."""
    return place_of(names) + str([*map(names.get, ("of", "outcome", "measure", "by", "reference"))])


def _with_few_clusters(found: Estimate, apart: Estimate, sample: Sample) -> Estimate:
    """Says what holds for these very clusters, where they are too few to speak of others."""
    if apart.verdict == "undecided":
        return found
    return found.withhold(
        "few_clusters",
        f"The tasks fall into {sample.units.max() + 1} clusters, which are too few or too uneven "
        f"to speak of other clusters. For more tasks of these same ones, the interval is "
        f"{_interval(apart)}. If that is your question, add --resample task to skillrc analyze.",
    )


def _interval(found: Estimate) -> str:
    return f"[{found.low:+.3f}, {found.high:+.3f}]"


def allowing_for_many(
    estimates: Sequence[Estimate],
    question: Callable[[Row], Hashable],
    each: str = "executor and skill",
) -> list[Estimate]:
    """Withholds the verdicts that luck could give where one question is asked many times.

    By Hochberg's rule, so verdicts that all agree all stand. Claims of a direction and claims of
    equivalence are tested apart.
    """
    groups = defaultdict(list)
    for n, estimate in enumerate(estimates):
        groups[question(estimate.names)].append(n)
    found = list(estimates)
    for members in groups.values():
        for claims in (("helps", "hurts"), ("equivalent",)):
            p_values = [found[n].p_verdict if found[n].verdict in claims else 1 for n in members]
            for n, adjusted in zip(members, hochberg(p_values), strict=True):
                if adjusted > ALPHA and found[n].verdict in claims:
                    fresh = "with new runs" if "of" in found[n].names else "on new tasks"
                    found[n] = found[n].withhold(
                        "multiplicity",
                        f"It is one of {len(members)} rows that ask this, and among so many, luck "
                        f"gives an interval like it too often (adjusted p = {adjusted:.2g}). To "
                        f"settle it, run a study of this {each} alone, {fresh}.",
                    )
    return found
