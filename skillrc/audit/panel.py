"""Outcomes as arrays, and which tasks can be compared across arms without bias."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from skillrc.audit.bounded import Bounded, Doubted
from skillrc.audit.schema import CONTRASTS
from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.report.labels import Row
from skillrc.sources.outcomes import (
    CONTENTS,
    FORCED,
    FROM_LOOK,
    MISSING,
    NOT_RUN,
    ORDERS,
    SET_ASIDE,
    WAS_CUT,
    Outcomes,
)
from skillrc.stats.sample import Codes, Floats, Mask

SUCCESS = "success"
"""The name of a derived column: 1 where the score is 1, and 0 where it is less."""
_MOST_CELLS = 30_000_000


class Panel:
    """One executor's episodes, indexed by arm, run and task. A run is a pair and a repeat.

    Two arms that cannot be compared on these episodes lie in an `inner` panel. So does the forced
    arm: whatever it lacks, it then leaves no task out of another effect, and puts none in doubt.
    And so do two arms that stopped at another look than the gain's.
    """

    inner: Sequence["Panel"] = ()
    effects: Collection[str] = CONTRASTS.keys()
    """Those that are taken from this panel, if it has their arms."""
    has_scores = True
    """False where an arm's score means nothing by itself, as under a judge of preferences."""
    is_duel = False
    """Whether the two arms' scores in a run come from one comparison, and add up to 1."""

    @classmethod
    def of(
        cls,
        executor: str,
        rows: pl.DataFrame,
        tasks: pl.Series,
        should_trigger: Mask,
        trust: Collection[str],
    ) -> "Panel":
        last = pl.col(FROM_LOOK).max().fill_null(np.inf)
        looks = dict(rows.group_by("content").agg(last).iter_rows())
        places = {
            effect: (FORCED in arms, min(map(looks.__getitem__, arms)))
            for effect, arms in CONTRASTS.items()
            if looks.keys() >= {*arms}
        }

        def at(forced: bool, look: float) -> "Panel":
            among = ("none", "true", FORCED) if forced else looks.keys() - {FORCED} or [FORCED]
            arms = [arm for arm in among if looks.get(arm, -np.inf) >= look]
            is_in = pl.col("content").is_in(arms) & (pl.col(FROM_LOOK).fill_null(0) <= look)
            panel = cls(executor, rows.filter(is_in), tasks, trust)
            panel.effects = [effect for effect in places if places[effect] == (forced, look)]
            panel._should_trigger = should_trigger if forced else panel._should_trigger
            return panel

        own = places.get("gain", (False, min(looks.values())))
        others = {*places.values(), *((True, looks[it]) for it in looks if it == FORCED)} - {own}
        panel = at(*own)
        if looks.keys() != {FORCED}:
            panel.inner = [at(*it) for it in sorted(others)]
            panel.all_rows = rows.filter(pl.col("content") != FORCED)
        return panel

    def __init__(
        self, executor: str, rows: pl.DataFrame, tasks: pl.Series, trust: Collection[str] = ()
    ) -> None:
        """`trust` has the causes of doubt that count as part of the task."""
        self._should_trigger: Mask = np.ones(len(tasks), dtype=bool)
        self.executor, self.all_rows, self._trust = executor, rows, trust
        self._own_arms: set[str] = {*rows["content"].unique()}
        scored = rows.filter(pl.col("score").is_not_null())
        # An arm that never worked must not take the others with it.
        self.arms = [arm for arm in CONTENTS if (scored["content"] == arm).any()]
        rows = rows.filter(pl.col("content").is_in(self.arms))
        shared = rows.group_by("demo_pair").agg(pl.col("content").n_unique() == len(self.arms))
        self.pairs: list[str] = sorted(shared.filter("content")["demo_pair"])
        self.lone_pairs: list[str] = sorted(shared.filter(~pl.col("content"))["demo_pair"])
        self.rows = rows = rows.filter(pl.col("demo_pair").is_in(self.pairs))
        pair, repeat = _codes(rows["demo_pair"], self.pairs), rows["repeat"].to_numpy()
        stride = int(repeat.max(initial=0)) + 1
        runs, run = np.unique(pair * stride + repeat, return_inverse=True)
        self.run_pair, self.run_repeat = np.divmod(runs, stride)
        self._index = (_codes(rows["content"], self.arms), run, _codes(rows["task"], tasks))
        self._shape = (len(self.arms), len(runs), len(tasks))
        if np.prod(self._shape) > _MOST_CELLS:
            raise InputError(
                f"{executor} has {len(runs):,} runs of one task and {len(tasks):,} tasks, which is "
                "too uneven to analyse. Check the task and demo_pair columns."
            )
        self.scores = self.cube("score")
        self._by_pair: dict[str, Floats] = {}

    def cube(self, column: str) -> Floats:
        """Shape (arms, runs, tasks), with NaN where a value is missing."""
        if column == SUCCESS:
            return np.where(np.isnan(self.scores), np.nan, self.scores >= 1)
        cube = np.full(self._shape, np.nan)
        cube[self._index] = self.rows[column].to_numpy()
        return cube

    @cached_property
    def is_graded(self) -> bool:
        return bool(((self.scores > 0) & (self.scores < 1)).any())

    def arm(self, name: str) -> int:
        return self.arms.index(name)

    def holding(self, *arms: str) -> "Panel":
        """The panel in which these arms lie together."""
        every = (self, *self.inner)
        effect = next((name for name, own in CONTRASTS.items() if {*own} == {*arms}), None)
        if effect:
            return next((it for it in self.inner if effect in it.effects), self)
        return next((it for it in every if it._own_arms.issuperset(arms)), self)

    @property
    def forced(self) -> "Panel | None":
        return next((it for it in self.inner if FORCED in it._own_arms), None)

    @cached_property
    def played_rows(self) -> pl.DataFrame:
        """`rows`, and those of the arms that lie only in an inner panel."""
        others = (it for it in CONTENTS if self.holding(it) is not self)
        return pl.concat([self.rows, *(self.holding(it).rows.filter(content=it) for it in others)])

    @cached_property
    def named_arms(self) -> set[str]:
        """The arms that have rows, with or without a score."""
        return self._own_arms.union(*(it._own_arms for it in self.inner))

    @cached_property
    def scored_arms(self) -> list[str]:
        """`arms`, and those of the inner panels."""
        return [arm for arm in CONTENTS if arm in self.holding(arm).arms]

    def arm_means(self, column: str = "score", pair: str | None = None) -> dict[str, Floats]:
        """`task_means` by arm, with those of the inner panels that have any."""
        panels = {arm: self.holding(arm) for arm in self.scored_arms}
        return {
            arm: it.task_means(column, pair)[it.arm(arm)]
            for arm, it in panels.items()
            if it is self or it._has_means(pair)
        }

    def _has_means(self, pair: str | None) -> bool:
        return bool(self.usable.any()) and pair in (None, *self.pairs)

    @cached_property
    def expected(self) -> Mask:
        """Shape (runs, tasks). By a look, a task may have had only some of its runs, or none."""
        if self.rows[FROM_LOOK].count():
            return np.asarray(self.present.any(axis=0))
        return np.ones(self._shape[1:], dtype=bool)

    @cached_property
    def _expected_pairs(self) -> Mask:
        starts = np.searchsorted(self.run_pair, range(len(self.pairs)))
        return np.logical_or.reduceat(self.expected, starts)

    @cached_property
    def present(self) -> Mask:
        present = np.zeros(self._shape, dtype=bool)
        present[self._index] = True
        return present

    @cached_property
    def missing(self) -> Mask:
        """Episodes without a score, and those that most tasks have and this one lacks."""
        if self.rows[FROM_LOOK].count():
            return np.asarray(self.expected & np.isnan(self.scores))
        counts = self.present.sum(axis=2)
        first_of_pair = np.searchsorted(self.run_pair, self.run_pair)
        expected = 2 * counts >= counts[:, first_of_pair]
        return np.asarray((expected[:, :, None] | self.present) & np.isnan(self.scores))

    @cached_property
    def usable(self) -> Mask:
        """Tasks with a score in every arm and pair, and no unfinished episode."""
        if not self.pairs:
            return np.zeros(self._shape[2], dtype=bool)
        unfinished = (self.present & np.isnan(self.scores)).any(axis=(0, 1))
        whole = ~np.isnan(self._over_pairs(self.pair_means(self.scores))).any(axis=0) & ~unfinished
        if self.was_cut_off:
            # Past the first gap, the tasks that did finish are the short, winning ones.
            position = np.zeros(self._shape[2], dtype=np.int64)
            np.maximum.at(position, self._index[2], self.rows["position"].to_numpy())
            whole &= position < self.rows.filter(WAS_CUT)["position"].to_numpy().min()
        return np.asarray(whole)

    @cached_property
    def was_cut_off(self) -> bool:
        return bool((self.rows["end"] == NOT_RUN).any()) and not self.rows["position"].null_count()

    def pair_means(self, cube: Floats) -> Floats:
        """Shape (arms, pairs, tasks): the mean over repeats."""
        starts, known = np.searchsorted(self.run_pair, range(len(self.pairs))), ~np.isnan(cube)
        totals = np.add.reduceat(np.where(known, cube, 0), starts, axis=1)
        with np.errstate(invalid="ignore"):
            return np.asarray(totals / np.add.reduceat(known, starts, axis=1, dtype=int))

    def _over_pairs(self, by_pair: Floats) -> Floats:
        """The mean over the pairs, on the last axis but one, that each task is to have had."""
        expected = self._expected_pairs
        with np.errstate(invalid="ignore"):
            return np.asarray(np.where(expected, by_pair, 0).sum(axis=-2) / expected.sum(axis=0))

    def task_means(self, column: str = "score", pair: str | None = None) -> Floats:
        """Shape (arms, tasks): pairs weigh the same. NaN for a task that cannot be used."""
        if column not in self._by_pair:
            self._by_pair[column] = self.pair_means(self.cube(column))
        by_pair = self._by_pair[column]
        means = self._over_pairs(by_pair) if pair is None else by_pair[:, self.pairs.index(pair)]
        return np.where(self.usable & ~np.isnan(means).any(axis=0), means, np.nan)

    def differences(self, column: str = "score", pair: str | None = None) -> dict[str, Floats]:
        """For each effect, the difference between its two arms on each task."""
        return {effect: it.seen for effect, it in self.bounded(column, pair).items()}

    def bounded(self, column: str = "score", pair: str | None = None) -> dict[str, Bounded]:
        """The same differences, with how far the episodes in doubt could move them."""
        arms = self.bounded_means(column, pair)
        found = {}
        for effect, (a, b) in self._contrasts.items():
            difference = arms[a] - arms[b]
            # A task that lacks a third arm is left out of the estimate, and not of its bounds.
            others = (it for n, arm in enumerate(arms) if n not in (a, b) for it in arm.doubts)
            lacking = [it for it in others if it[0].cause == MISSING and not self.usable.all()]
            difference = replace(difference, doubts=[*difference.doubts, *lacking])
            # A task that neither arm was given, or could be given, favours neither.
            # And one that should not trigger the skill would dilute the forced arm's gain.
            tried = self._tried[a] | self._tried[b]
            found[effect] = difference.only(tried & self._should_trigger)
        for panel in self.inner:
            found |= panel.bounded(column, pair) if panel._has_means(pair) else {}
        return {effect: found[effect] for effect in CONTRASTS if effect in found}

    def bounded_arm(self, name: str) -> Bounded:
        return self.bounded_means()[self.arm(name)].only(np.asarray(self._tried.any(axis=0)))

    def bounded_means(self, column: str = "score", pair: str | None = None) -> list[Bounded]:
        """Each arm's task means, and the same with its episodes in doubt scored 0 and 1."""
        seen = self.task_means(column, pair)
        if not self.doubts or column not in ("score", SUCCESS):
            return [Bounded.sure(it) for it in seen]
        cube, in_doubt = self.cube(column), np.any([*self.doubts.values()], axis=0)
        by_pair = np.array([self.pair_means(np.where(in_doubt, fill, cube)) for fill in (0, 1)])
        ends = self._over_pairs(by_pair) if pair is None else by_pair[:, :, self.pairs.index(pair)]
        if MISSING in self._trust:
            ends = np.where(self.usable, ends, np.nan)
        runs = np.array([pair in (None, self.pairs[it]) for it in self.run_pair])
        counts = {cause: it[:, runs].sum(axis=1, dtype=float) for cause, it in self.doubts.items()}
        found = []
        for n, arm in enumerate(self.arms):
            doubts = [(Doubted(self.executor, arm, cause), it[n]) for cause, it in counts.items()]
            found.append(Bounded(seen[n], ends[0, n], ends[1, n], doubts))
        return found

    @cached_property
    def doubts(self) -> dict[str, Mask]:
        """For each cause that occurs and is not trusted, the episodes that it puts in doubt."""
        scored = self.rows["score"].is_not_null()
        found = {MISSING: self.missing}
        for cause in self.rows["doubt"].filter(scored).drop_nulls().unique().sort():
            episodes = found.get(cause, np.zeros(self._shape, dtype=bool)).copy()
            episodes[self._index] |= (scored & self.rows["doubt"].eq_missing(cause)).to_numpy()
            found[cause] = episodes
        return {cause: it for cause, it in found.items() if it.any() and cause not in self._trust}

    @cached_property
    def _tried(self) -> Mask:
        """Shape (arms, tasks): whether there is an episode that the server does not reject."""
        tried = np.zeros(self._shape, dtype=bool)
        tried[self._index] = self.rows["end"].ne_missing(SET_ASIDE).to_numpy()
        return np.asarray(tried.any(axis=1))

    @cached_property
    def _contrasts(self) -> dict[str, tuple[int, int]]:
        return {
            effect: (self.arm(arm), self.arm(baseline))
            for effect, (arm, baseline) in CONTRASTS.items()
            if effect in self.effects and {arm, baseline} <= {*self.arms}
        }


@dataclass(frozen=True)
class Part:
    """The outcomes at one level of each swept factor, with the tasks in sorted order."""

    where: Row
    """`{"where": levels}`, or empty if nothing is swept, to merge into a row of results."""
    tasks: pl.Series
    family_names: list[str]
    families: Codes
    clusters: Codes
    all_panels: list[Panel]
    placebo_seeds: Codes | None
    in_subset: Mask
    should_trigger: Mask
    pool_method: str | None
    pool_hash: str | None

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "Part":
        """Only the tasks, in the order given, for contrasts that come from no panel."""
        names, families = np.unique([task.family for task in tasks], return_inverse=True)
        return cls(
            where={},
            tasks=pl.Series([task.id for task in tasks]),
            family_names=names.tolist(),
            families=families,
            clusters=np.unique([task.cluster for task in tasks], return_inverse=True)[1],
            all_panels=[],
            placebo_seeds=None,
            in_subset=np.zeros(len(tasks), bool),
            should_trigger=np.ones(len(tasks), bool),
            pool_method=None,
            pool_hash=None,
        )

    @cached_property
    def panels(self) -> list[Panel]:
        """The panels that have a usable task."""
        return [panel for panel in self.all_panels if panel.usable.any()]


def split(outcomes: Outcomes, executors: list[str], trust: Collection[str] = ()) -> Iterator[Part]:
    """Divides the outcomes into a part for each combination of the swept factors' levels."""
    factors = outcomes.factors
    table = outcomes.table.with_columns(
        pl.col("demo_pair").fill_null(""),
        pl.col("family").fill_null("" if outcomes.table["family"].is_null().all() else "(none)"),
        pl.col("cluster").fill_null(pl.col("task")),
    )
    for rows in table.partition_by(factors, maintain_order=True) if factors else [table]:
        tasks = rows.select("task", "family", "cluster").unique("task", keep="first").sort("task")
        families = sorted(tasks["family"].unique())
        marks = rows.group_by("task").agg(
            pl.col("placebo_seed").max(), pl.col("in_subset").any(), pl.col("should_trigger").all()
        )
        seeds, in_subset, should_trigger = marks.sort("task").drop("task")
        by_executor = rows.partition_by("executor", as_dict=True)
        yield Part(
            where={"where": {factor: rows[factor][0] for factor in factors}} if factors else {},
            tasks=tasks["task"],
            family_names=families,
            families=_codes(tasks["family"], families),
            clusters=_codes(tasks["cluster"], tasks["cluster"].unique().sort()),
            all_panels=[
                _kind_of(by_executor[name,]).of(
                    name, by_executor[name,], tasks["task"], should_trigger.to_numpy(), trust
                )
                for name in executors
                if (name,) in by_executor
            ],
            placebo_seeds=None if seeds.null_count() else seeds.to_numpy().astype(np.intp),
            in_subset=in_subset.to_numpy(),
            should_trigger=should_trigger.to_numpy(),
            pool_method=next(iter(rows["pool_method"].drop_nulls()), None),
            pool_hash=next(iter(rows["pool_hash"].drop_nulls()), None),
        )


def _kind_of(rows: pl.DataFrame) -> type[Panel]:
    from skillrc.audit.duels import Preferences

    has_duels = any(rows[name].count() for name, _ in ORDERS.values())
    return Preferences if has_duels or (rows["end"] == "answered").any() else Panel


def tidy(value: float) -> float:
    """Rounds away floating-point error, which could move a bound of zero to either side."""
    return round(float(value), 12) + 0.0


def _codes(values: pl.Series, names: list[str] | pl.Series) -> Codes:
    return values.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.intp)
