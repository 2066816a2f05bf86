"""Each item's effect and verdict, under the guard that an audit's verdicts have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded, Doubted
from skillrc.audit.estimator import Contrast, Estimate, Estimator, allowing_for_many
from skillrc.audit.panel import Part
from skillrc.audit.schema import DOUBTS
from skillrc.envs.protocol import Task
from skillrc.sources.outcomes import MISSING, NOT_RUN, SET_ASIDE, WAS_CUT
from skillrc.stats.attribution import Attribution, Stage, attribute, confirmed_together
from skillrc.stats.sample import FEWEST_CLUSTERS, Floats, Mask, TooFewError
from skillrc.store.attribution import DRAW, AttributionPlan
from skillrc.store.evolution import split_of
from skillrc.store.plan import AnalysisPlan
from skillrc.study.planning import sample_of

STAGES = {"screen": "train", "confirmation": "validation"}
"""The split of tasks that each stage plays."""
_DIRECTIONS = {"helps": 1, "hurts": -1}


@dataclass(frozen=True)
class Scoring:
    """The pairs' differences under one way of scoring the episodes in doubt."""

    tasks: Sequence[Task]
    differences: Floats
    halves: Mask
    usable: Mask

    @cached_property
    def used(self) -> dict[str, Mask]:
        """The tasks of each stage."""
        splits = np.array([split_of(task) for task in self.tasks])
        return {stage: self.usable & (splits == split) for stage, split in STAGES.items()}

    def stages(self, analysis: AnalysisPlan) -> tuple[Stage, Stage, Stage]:
        """The screen, the confirmation, and both together."""

        def stage(used: Mask) -> Stage:
            if not (tasks := list(compress(self.tasks, used))):
                raise TooFewError("a stage has no finished task")
            return Stage(self.differences[used], self.halves[used], sample_of(analysis, tasks))

        screen, confirmation = self.used.values()
        return stage(screen), stage(confirmation), stage(screen | confirmation)


class Pairs:
    """One executor's pairs of episodes. Its arrays begin with the axes task, pair and episode."""

    def __init__(
        self, tasks: Sequence[Task], plan: AttributionPlan, rows: pl.DataFrame, trust: Sequence[str]
    ) -> None:
        self.executor: str = rows["executor"][0]
        halves = np.array([[[*digits] for digits in it] for it in plan.halves]) == "1"
        self._is_true = np.stack([halves, ~halves], axis=2)
        places = (rows["position"].to_numpy(), *divmod(rows[DRAW].cast(pl.Int64).to_numpy(), 2))

        def array(column: pl.Expr) -> Floats:
            values = np.full(self._is_true.shape[:3], np.nan)
            values[places] = rows.select(column.cast(pl.Float64)).to_series().to_numpy()
            return values

        scores = array(pl.col("score"))
        usable = np.asarray(~np.isnan(scores).any(axis=(1, 2)))
        if (rows["end"] == NOT_RUN).any():
            # Past the first gap, the tasks that did finish are the short, winning ones.
            usable[rows.filter(WAS_CUT)["position"].to_numpy().min() :] = False
        self.mean = float(scores[usable].mean()) if usable.any() else None
        self.seen = Scoring(tasks, scores[:, :, 0] - scores[:, :, 1], halves, usable)

        # A task that the server rejects whatever is true favours no item.
        tried = array(pl.col("end").ne_missing(SET_ASIDE)).any(axis=(1, 2))
        counted = usable if MISSING in trust else np.asarray(tried)
        cause = pl.when(pl.col("score").is_null()).then(pl.lit(MISSING)).otherwise("doubt")
        causes = sorted({*rows.select(cause).to_series().drop_nulls()} - {*trust})
        doubts = {it: (array(cause == it) == 1) & counted[:, None, None] for it in causes}
        # Draws with the same halves share their episodes.
        is_first = array(pl.col("episode").is_first_distinct()) == 1
        self._doubts = {name: it & is_first for name, it in doubts.items() if it.any()}
        self.scorings = [self.seen]
        """As seen, and if any episode is in doubt, at the worst and the best for each item."""
        in_doubt = np.any([*doubts.values()], axis=0)
        for wins in (~self._is_true, self._is_true) if self._doubts else ():
            own = np.where(in_doubt[..., None], wins, scores[..., None])
            self.scorings.append(Scoring(tasks, own[:, :, 0] - own[:, :, 1], halves, counted))

    @property
    def in_doubt(self) -> dict[str, int]:
        return {cause: int(it.sum()) for cause, it in self._doubts.items()}

    def doubts(self, item: int) -> list[tuple[Doubted, Floats]]:
        """Each task's episodes in doubt, by their cause and the item's state in them."""
        states = {"true": self._is_true[..., item], "placebo": ~self._is_true[..., item]}
        return [
            (Doubted(self.executor, state, cause), (it & where).sum(axis=(1, 2), dtype=float))
            for cause, it in self._doubts.items()
            for state, where in states.items()
        ]


@dataclass(frozen=True)
class ItemEffects:
    """What one executor's stages show of the tested items."""

    cases: list[Attribution]
    """One for each of the pairs' scorings. With few clusters, the same again without clusters."""
    estimates: list[Estimate]
    few_clusters: bool


def item_effects(pairs: Pairs, estimator: Estimator, fdr: float) -> ItemEffects:
    """Raises `TooFewError` if a stage cannot tell the items apart."""
    # Effects are fitted to all the tasks at once, so a task's share in them cannot be resampled.
    plan = estimator.plan.model_copy(update={"interval": "adjusted_t"})
    found = _estimated(pairs, replace(estimator, plan=plan), fdr)
    if not found.few_clusters:
        return found
    by_task = replace(estimator, plan=plan.model_copy(update={"resample": "task"}))
    apart = _estimated(pairs, by_task, fdr)
    estimates = list(map(_with_few_clusters, found.estimates, apart.estimates))
    return replace(found, cases=found.cases + apart.cases, estimates=estimates)


def _estimated(pairs: Pairs, estimator: Estimator, fdr: float) -> ItemEffects:
    plan, (tasks, _, items) = estimator.plan, pairs.seen.halves.shape
    stages = [it.stages(plan) for it in pairs.scorings]
    cases = [attribute(*it, plan.margin, fdr) for it in stages]
    by_task = np.full((len(cases), items, tasks), np.nan)
    for values, scoring, (_, _, both) in zip(by_task, pairs.scorings, stages, strict=True):
        values[:, scoring.usable] = both.by_task.T
    seen, least, most = np.broadcast_to(by_task, (3, items, tasks))
    contrasts = [
        Contrast(
            {"effect": "item", "executor": pairs.executor, "place": n},
            Bounded(seen[n], least[n], most[n], pairs.doubts(n)),
        )
        for n in range(items)
    ]
    estimates = estimator.estimate(Part.of(pairs.seen.tasks), contrasts)
    confirmed = [
        _if_confirmed(it, contrast.differences, cases, estimator)
        for it, contrast in zip(estimates, contrasts, strict=True)
    ]
    samples = (it.sample for it in stages[0])
    few = any(it.clustered and it.effective_units < FEWEST_CLUSTERS for it in samples)
    return ItemEffects(cases, confirmed, few)


def _if_confirmed(
    found: Estimate, values: Bounded, cases: list[Attribution], estimator: Estimator
) -> Estimate:
    """A direction must also pass both stages, however the episodes in doubt are scored."""
    n, margin = found.names["place"], estimator.plan.margin
    directions = {int(it.directions[n]) for it in cases}
    if found.verdict == "equivalent" or directions == {_DIRECTIONS.get(found.verdict)}:
        return found
    if found.bounds and len(directions) > 1:
        return found.withhold(**estimator.advice.withheld(values.counts, *found.bounds))
    # Among many items some intervals exclude zero by chance, and that withholds nothing.
    may_be_idle = any(max(-it.both.low[n], it.both.high[n]) <= margin for it in cases)
    is_in_doubt = may_be_idle and found.withheld and found.withheld["cause"] in DOUBTS
    return found if is_in_doubt else replace(found, verdict="undecided", withheld=None)


def _with_few_clusters(found: Estimate, apart: Estimate) -> Estimate:
    if found.verdict != "undecided" or apart.verdict == "undecided":
        return found
    return found.withhold(
        "few_clusters",
        "A stage's tasks fall into clusters that are too few or too uneven to speak of others. For "
        f"more tasks of these same ones, the verdict is: {apart.verdict}. If that is your "
        "question, add --resample task to skillrc analyze.",
    )


def allowing_for_executors(found: Sequence[ItemEffects], fdr: float) -> list[Estimate]:
    """All the estimates. A direction must also pass stages that test every executor's at once."""
    estimates = [estimate for it in found for estimate in it.estimates]
    if len(found) < 2:
        return estimates
    message = (
        f"Among the items of {len(found)} executors, luck passes one like it too often. To settle "
        "it, run a new study of this executor alone."
    )
    stands = confirmed_together([it.cases[0] for it in found], fdr)
    estimates = [
        it.withhold("multiplicity", message) if it.verdict in _DIRECTIONS and not passed else it
        for it, passed in zip(estimates, stands, strict=True)
    ]
    return allowing_for_many(estimates, lambda names: names["place"], "executor")
