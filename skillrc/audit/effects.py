"""Estimates every contrast: for each executor, as gaps, by pair and family, and between skills."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from skillrc.audit.panel import SUCCESS, Panel, Part, tidy
from skillrc.audit.pilot import fresh_study
from skillrc.audit.schema import CONTRASTS
from skillrc.report.labels import Row
from skillrc.sources.outcomes import MEASURES
from skillrc.stats.intervals import adjusted_t, allowing_for_seeds, bootstrap, over_pools
from skillrc.stats.sample import (
    ALPHA,
    Floats,
    Sample,
    TooFewError,
    adjusted_verdict,
    holm,
    task_weights,
    verdict,
)
from skillrc.stats.sequential import Level
from skillrc.store.plan import AnalysisPlan

FEW_FOR_A_BOOTSTRAP = 9
# A gap, or a change in cost, is neither good nor bad in itself.
_DIRECTIONS = {"helps": "higher", "hurts": "lower"}
_MOST_LEVELS = 40
_MOST_FOR_ALL_PAIRS = 4
_SKILL = "representation"


@dataclass(frozen=True)
class Contrast:
    """Paired differences to estimate the mean of."""

    names: Row
    """The keys that identify its row of results."""
    differences: Floats
    """One a task; NaN for those that are left out."""
    reach: float
    """The largest possible difference. Infinite for a measure such as cost, which has no margin."""
    by_task: bool
    """Whether tasks count as independent, whatever the plan says."""


@dataclass
class Estimator:
    """Applies the analysis plan to contrasts, and keeps count of what calls for a warning."""

    plan: AnalysisPlan
    seed: int
    withheld: int = 0
    """How often the bootstrap's `equivalent` was not believed."""
    fewest_units: float = np.inf
    """The fewest tasks or clusters in any stratum of the main tables."""
    too_few: dict[str, str] = field(default_factory=dict)
    """Why an executor lacks some of its estimates."""
    level: Level | None = None
    """The look, in a study that has several."""

    @property
    def alpha(self) -> float:
        return self.level.alpha if self.level else ALPHA

    def mean(self, part: Part, values: Floats) -> float:
        """The mean over the tasks that have a value, weighted as the plan says."""
        known = ~np.isnan(values)
        weights = task_weights(part.families[known], equal_strata=self.plan.weights == "family")
        return tidy(float(weights @ values[known]))

    def estimate(self, part: Part, contrasts: list[Contrast]) -> list[Row]:
        """A row for each contrast that can bear an interval, in the order given."""
        # Contrasts over the same tasks share one set of resamples, which are the slow part.
        groups = defaultdict(list)
        for n, contrast in enumerate(contrasts):
            groups[np.isnan(contrast.differences).tobytes(), contrast.by_task].append(n)
        rows: dict[int, Row] = {}
        for members in groups.values():
            try:
                found = self._together(part, [contrasts[n] for n in members])
                rows.update(zip(members, found, strict=False))
            except TooFewError as error:
                self.too_few.update((contrasts[n].names["executor"], str(error)) for n in members)
        return [rows[n] for n in sorted(rows)]

    def _together(self, part: Part, contrasts: list[Contrast]) -> Iterator[Row]:
        plan, used = self.plan, ~np.isnan(contrasts[0].differences)
        if not used.any():
            return
        matrix = np.column_stack([it.differences[used] for it in contrasts]).round(12)
        design = ("task", "task") if contrasts[0].by_task else (plan.resample, plan.weights)
        sample = Sample.for_method(part.families[used], part.clusters[used], *design)
        if not contrasts[0].by_task:
            self.fewest_units = min(self.fewest_units, round(1 / sample.leverage.max()))
        pseudo = np.where([it.reach < np.inf for it in contrasts], 1, np.abs(matrix).max(axis=0))
        found = cautious = adjusted_t(matrix, sample, plan.margin, pseudo, alpha=self.alpha)
        if plan.interval == "bootstrap":
            rng = np.random.default_rng(self.seed)
            found = bootstrap(matrix, sample, plan.margin, plan.resamples, rng, alpha=self.alpha)
        by_tasks = with_seeds = found
        if part.placebo_seeds is not None:
            seeds = part.placebo_seeds[used]
            with_seeds = allowing_for_seeds(
                found, matrix, sample.weights, seeds, plan.margin, alpha=self.alpha
            )
        for n, contrast in enumerate(contrasts):
            has_placebo = "placebo" in CONTRASTS.get(contrast.names["effect"], ())
            found = with_seeds if has_placebo else by_tasks
            margin = plan.margin if contrast.reach < np.inf else None
            low = tidy(max(found.low[n], -contrast.reach))
            high = tidy(min(found.high[n], contrast.reach))
            reading = verdict(low, high, margin)
            # A bootstrap is too narrow when few tasks differ, and has no width when none does.
            # Nor can it reach as far into the tails as an early look asks.
            doubtful = reading == "equivalent" or low == high
            doubtful |= self.level is not None and reading != "undecided"
            doubtful &= plan.interval == "bootstrap"
            if doubtful and reading != verdict(cautious.low[n], cautious.high[n], margin):
                reading = "undecided"
                self.withheld += 1
            p_values = np.array([found.p_zero[n], found.p_margin[n]])
            p_zero, p_margin = self.level.repeated(p_values) if self.level else p_values
            yield {
                **contrast.names,
                "estimate": tidy(found.estimate[n]),
                "low": low,
                "high": high,
                "se": tidy(found.se[n]),
                "p": float(f"{p_zero:.6g}"),
                "p_margin": float(p_margin),
                "tasks": len(matrix),
                "verdict": reading,
                **part.where,
            }


def _add_holm(rows: list[Row]) -> None:
    """Adds verdicts that allow for all the rows being tested together."""
    against_zero = holm([row["p"] for row in rows])
    against_margin = holm([row.pop("p_margin") for row in rows])
    for row, p_zero, p_margin in zip(rows, against_zero, against_margin, strict=True):
        adjusted = adjusted_verdict(row["verdict"], row["low"], row["high"], p_zero, p_margin)
        row["verdict_holm"] = adjusted if len(rows) > 1 else row["verdict"]
        if row.keys() & {"reference", "measure", "versus"}:
            for suffix in ("", "_holm"):
                found = row.pop(f"verdict{suffix}")
                row[f"reading{suffix}"] = _DIRECTIONS.get(found, found)


def decompose(parts: list[Part], reference: str, estimator: Estimator) -> Row:
    """The means, effects, gaps and breakdowns of the results, by their keys."""
    tables: dict[str, list[Row]] = {
        name: [] for name in ("effects", "gaps", SUCCESS, "measures", "demo_pair", "family")
    }
    graded = any(panel.is_graded for part in parts for panel in part.panels)
    for part in parts:
        for row in estimator.estimate(part, list(_contrasts(part, reference, graded))):
            if row.keys() & {"by", "measure", "outcome"}:
                tables[row.get("by") or row.get("outcome", "measures")].append(row)
            elif "reference" in row:
                tables["gaps"].append(row | _bounds(part, row, estimator))
            else:
                fresh = fresh_study(part, row, estimator.plan)
                tables["effects"].append(row | _bounds(part, row, estimator) | fresh)
    for rows in tables.values():
        _add_holm(rows)
    breakdowns = tables.pop("demo_pair") + tables.pop("family")
    means = [row for part in parts for row in _means(part, estimator, graded)]
    subset = [row for part in parts for row in _on_the_subset(part, reference, estimator)]
    _add_holm(subset)
    return {"means": means, **tables, "breakdowns": breakdowns, "subset": subset}


def _on_the_subset(part: Part, reference: str, estimator: Estimator) -> list[Row]:
    plan, sizes = estimator.plan, np.unique(part.families[part.in_subset], return_counts=True)[1]
    # The paper drew its 60 tasks by family, and resampled them so.
    by_family = (plan.rule, plan.resample) == ("paper", "task") and sizes.size > 1
    by_family = by_family and sizes.min() >= FEW_FOR_A_BOOTSTRAP
    if not part.in_subset.any() or (part.in_subset.all() and not by_family):
        return []
    contrasts = [
        replace(it, differences=np.where(part.in_subset, it.differences, np.nan))
        for it in _contrasts(part, reference, graded=False)
        if not it.names.keys() & {"by", "measure"}
    ]
    if by_family:
        estimator.plan = plan.model_copy(update={"resample": "family"})
    rows = estimator.estimate(part, contrasts)
    estimator.plan = plan
    return rows


def _contrasts(part: Part, reference: str, graded: bool) -> Iterator[Contrast]:
    def with_gaps(differences: dict[str, dict[str, Floats]], **names: object) -> Iterator[Contrast]:
        reach = np.inf if "measure" in names else 1
        # One family has too few clusters for an interval over them.
        by_task = names.get("by") == "family"
        for executor, effects in differences.items():
            for effect, vector in effects.items():
                own = {"effect": effect, "executor": executor, **names}
                yield Contrast(own, vector, reach, by_task)
        baseline = differences.get(reference, {})
        for executor, effects in differences.items():
            for effect, vector in effects.items():
                if executor != reference and effect in baseline:
                    gap = {"effect": effect, "executor": executor, "reference": reference, **names}
                    yield Contrast(gap, vector - baseline[effect], 2 * reach, by_task)

    whole = {panel.executor: panel.differences() for panel in part.panels}
    yield from with_gaps(whole)
    if graded:
        exact = {panel.executor: panel.differences(SUCCESS) for panel in part.panels}
        yield from with_gaps(exact, outcome=SUCCESS)
    for measure in MEASURES:
        panels = [panel for panel in part.panels if panel.rows[measure].drop_nulls().n_unique() > 1]
        yield from with_gaps(
            {it.executor: it.differences(measure) for it in panels}, measure=measure
        )
    pairs = sorted({pair for panel in part.panels for pair in panel.pairs})
    for pair in pairs if 1 < len(pairs) <= _MOST_LEVELS else ():
        panels = [panel for panel in part.panels if pair in panel.pairs]
        differences = {panel.executor: panel.differences(pair=pair) for panel in panels}
        yield from with_gaps(differences, by="demo_pair", level=pair, exploratory=True)
    families = part.family_names
    for code, family in enumerate(families) if 1 < len(families) <= _MOST_LEVELS else ():
        differences = {
            name: {k: np.where(part.families == code, v, np.nan) for k, v in effects.items()}
            for name, effects in whole.items()
        }
        yield from with_gaps(differences, by="family", level=family, exploratory=True)


def _means(part: Part, estimator: Estimator, graded: bool) -> Iterator[Row]:
    others = (*[SUCCESS] * graded, *MEASURES, "skill_tokens")
    for panel in part.panels:
        columns = {"mean": "score"} | {name: name for name in others}
        means = {key: panel.task_means(column) for key, column in columns.items()}
        episodes = (~np.isnan(panel.scores[:, :, panel.usable])).sum(axis=(1, 2))
        for n, arm in enumerate(panel.arms):
            known = {key: it[n] for key, it in means.items() if not np.isnan(it[n]).all()}
            yield {
                "executor": panel.executor,
                "content": arm,
                **{key: estimator.mean(part, values) for key, values in known.items()},
                "episodes": int(episodes[n]),
                "tasks": int(panel.usable.sum()),
                **part.where,
            }


def _bounds(part: Part, row: Row, estimator: Estimator) -> Row:
    """If episodes are missing, the least and the greatest estimate that they could give."""
    panels: dict[str, Panel] = {panel.executor: panel for panel in part.panels}
    involved = [panels[row[key]] for key in ("executor", "reference") if key in row]
    if not any(panel.missing.any() for panel in involved):
        return {}
    low, high = involved[0].bounds[row["effect"]]
    if "reference" in row:
        least, greatest = involved[1].bounds[row["effect"]]
        low, high = low - greatest, high - least
    return {"bounds": [estimator.mean(part, bound) for bound in (low, high)]}


def comparisons(parts: list[Part], estimator: Estimator) -> list[Row]:
    """Compares skills or levels: each pair of a few, or each of many with the first."""
    pairs = combinations(parts, 2) if len(parts) <= _MOST_FOR_ALL_PAIRS else _against_first(parts)
    rows = []
    for base, part in pairs:
        others = {panel.executor: panel for panel in part.panels}
        contrasts = []
        for panel in base.panels:
            if (other := others.get(panel.executor)) and {"true"} <= {*panel.arms} & {*other.arms}:
                # Where a factor changes the baseline too, only the gains are comparable.
                effect = "gain" if "none" in panel.arms and "none" in other.arms else "score"
                difference = aligned(_gain_or_score(other, effect), part, base) - _gain_or_score(
                    panel, effect
                )
                names = {"effect": effect, "executor": panel.executor}
                reach = 1 if effect == "score" else 2
                contrasts.append(Contrast(names, difference, reach, by_task=False))
        for row in estimator.estimate(base, contrasts):
            rows.append(row | part.where | {"versus": base.where["where"]})
    _add_holm(rows)
    return rows


def pool_effects(parts: list[Part], estimator: Estimator) -> list[Row]:
    """For each method with several pools, its effects, with the pools as a random sample."""
    groups: dict[tuple[str, ...], dict[str, Part]] = defaultdict(dict)
    for part in parts:
        # One pool under two names, or at two budgets, is no replicate of itself.
        how, _, items = (part.pool_hash or f"/{part.where}").partition("/")
        if part.pool_method:
            groups[part.pool_method, how, str(_other_levels(part))].setdefault(items, part)
    return [
        row | _other_levels(pools[0])
        for pools in (list(group.values()) for group in groups.values())
        if len(pools) > 1
        for row in _over_pools(pools, estimator)
    ]


def _other_levels(part: Part) -> Row:
    levels = {k: v for k, v in part.where.get("where", {}).items() if k != _SKILL}
    return {"where": levels} if levels else {}


def _over_pools(pools: list[Part], estimator: Estimator) -> Iterator[Row]:
    base = pools[0]
    vectors: dict[tuple[str, str], list[Floats]] = defaultdict(list)
    for part in pools:
        for panel in part.panels:
            for effect, vector in panel.differences().items():
                vectors[panel.executor, effect].append(aligned(vector, part, base))
    for (executor, effect), columns in vectors.items():
        matrix = np.column_stack(columns)
        mean = Contrast({"effect": effect, "executor": executor}, matrix.mean(axis=1), 1, False)
        for row in estimator.estimate(base, [mean]) if len(columns) > 1 else ():
            used = ~np.isnan(mean.differences)
            by_family = estimator.plan.weights == "family"
            weights = task_weights(base.families[used], equal_strata=by_family)
            found = over_pools(matrix[used], weights, row["low"], row["high"], estimator.alpha)
            low, high = tidy(max(found.low, -1)), tidy(min(found.high, 1))
            undecided = row["verdict"] == "undecided"
            yield {
                **mean.names,
                "method": base.pool_method,
                "pools": [tidy(it) for it in weights @ matrix[used]],
                "estimate": row["estimate"],
                "low": low,
                "high": high,
                "spread": tidy(found.spread),
                "spread_beyond_noise": tidy(found.beyond_noise),
                "tasks": row["tasks"],
                "verdict": "undecided" if undecided else verdict(low, high, estimator.plan.margin),
            }


def _against_first(parts: list[Part]) -> Iterator[tuple[Part, Part]]:
    return ((parts[0], part) for part in parts[1:])


def _gain_or_score(panel: Panel, effect: str) -> Floats:
    if effect == "gain":
        return panel.differences()["gain"]
    return np.asarray(panel.task_means()[panel.arm("true")])


def aligned(values: Floats, part: Part, base: Part) -> Floats:
    """Reorders a value for each of `part`'s tasks into the order of `base`'s."""
    if part.tasks.equals(base.tasks):
        return values
    by_task = dict(zip(part.tasks, values, strict=True))
    return np.array([by_task.get(task, np.nan) for task in base.tasks])
