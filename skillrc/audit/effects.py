"""Estimates every contrast: for each executor, as gaps, by pair and family, and between skills."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import (
    FEW_FOR_A_BOOTSTRAP,
    Contrast,
    Estimate,
    Estimator,
    allowing_for_many,
)
from skillrc.audit.leave_out import against_the_whole, whole_libraries
from skillrc.audit.loading import unloaded_control
from skillrc.audit.panel import SUCCESS, Panel, Part, tidy
from skillrc.audit.pilot import fresh_study
from skillrc.audit.schema import OTHER_CONTROL, Loading, Withheld
from skillrc.audit.these_tasks import effects_on_these_tasks, summary
from skillrc.report.labels import Row
from skillrc.sources.outcomes import MEASURES
from skillrc.stats.intervals import over_pools
from skillrc.stats.sample import (
    task_weights,
    verdict,
)
from skillrc.store.plan import AnalysisPlan

_MOST_LEVELS = 40
_MOST_FOR_ALL_PAIRS = 4
_SKILL = "representation"
_BEATS_ONE_CONTROL: Withheld = {
    "cause": OTHER_CONTROL,
    "message": "The skill beats its shuffled words, which may only confuse the model, and is not "
    "shown to beat irrelevant text. The row of relevance settles it.",
}
_ONE_CONTROL_GAINS: Withheld = {
    "cause": OTHER_CONTROL,
    "message": "The placebo gains and irrelevant text is not shown to, so the shuffle may have "
    "left the skill's facts readable. Put backticks around each fact's value, as in `amber`, so "
    "that the placebo replaces it, and run the study again.",
}


def decompose(
    parts: list[Part], reference: str, estimator: Estimator, loading: list[Loading]
) -> Row:
    """The means, effects, gaps and breakdowns of the results, by their keys."""
    tables: dict[str, list[Row]] = {
        name: [] for name in ("effects", "gaps", SUCCESS, "measures", "demo_pair", "family")
    }
    graded = any(panel.is_graded for part in parts for panel in part.panels)
    found = [
        estimate
        for part in parts
        for estimate in estimator.estimate(part, list(_contrasts(part, reference, graded)))
    ]
    within = [it for part in parts for it in effects_on_these_tasks(part, estimator)]
    these_tasks = {_key(row): summary(row) for row in _rows(within, estimator.plan, loading)}
    for row in _rows(found, estimator.plan, loading):
        if row.keys() & {"by", "measure", "outcome"}:
            tables[row.get("by") or row.get("outcome", "measures")].append(row)
        elif "reference" in row:
            tables["gaps"].append(row)
        else:
            part = next(it for it in parts if it.where.get("where") == row.get("where"))
            row |= fresh_study(part, row, estimator.plan)
            tables["effects"].append(row | {"these_tasks": these_tasks[_key(row)]})
    breakdowns = tables.pop("demo_pair") + tables.pop("family")
    means = [row for part in parts for row in _means(part, estimator, graded)]
    subset = [it for part in parts for it in _on_the_subset(part, reference, estimator)]
    subset_rows = _rows(subset, estimator.plan, loading)
    return {"means": means, **tables, "breakdowns": breakdowns, "subset": subset_rows}


def _key(row: Row) -> tuple[str, ...]:
    return row["effect"], row["executor"], str(row.get("where"))


def _rows(estimates: list[Estimate], plan: AnalysisPlan, loading: list[Loading]) -> list[Row]:
    """The rows, whose verdicts allow for each other. The paper's rule judges each by itself."""

    def question(names: Row) -> tuple[object, ...]:
        return "reference" in names, *map(names.get, ("effect", "measure", "outcome", "by"))

    estimates = [
        it.withhold(**why) if (why := unloaded_control(it.names, loading)) else it
        for it in estimates
    ]
    if plan.rule != "paper":
        estimates = _held_to_both_controls(allowing_for_many(estimates, question))
    return [it.row() for it in estimates]


def _held_to_both_controls(estimates: list[Estimate]) -> list[Estimate]:
    verdicts: dict[str, dict[str, str]] = defaultdict(dict)
    places = [str(it.names | {"effect": None}) for it in estimates]
    for it, place in zip(estimates, places, strict=True):
        if not it.names.keys() & {"reference", "measure"}:
            verdicts[place][it.names["effect"]] = it.verdict
    found = []
    for it, place in zip(estimates, places, strict=True):
        why = None if it.withheld else _other_control(it.names["effect"], verdicts[place])
        found.append(it.withhold(**why) if why else it)
    return found


def _other_control(effect: str, verdicts: Mapping[str, str]) -> Withheld | None:
    """Why the placebo cannot decide this effect, if irrelevant text ran and does not bear it out.

    Shuffled words can confuse a model, which looks like content, or still inform it, which looks
    like context.
    """
    if effect == "content" and verdicts.get(effect) == "helps":
        return None if verdicts.get("relevance", "helps") == "helps" else _BEATS_ONE_CONTROL
    if effect in ("content", "context") and verdicts.get("context") == "helps":
        return None if verdicts.get("coherent_context", "helps") == "helps" else _ONE_CONTROL_GAINS
    return None


def _on_the_subset(part: Part, reference: str, estimator: Estimator) -> list[Estimate]:
    plan, sizes = estimator.plan, np.unique(part.families[part.in_subset], return_counts=True)[1]
    # The paper drew its 60 tasks by family, and resampled them so.
    by_family = (plan.rule, plan.resample) == ("paper", "task") and sizes.size > 1
    by_family = by_family and sizes.min() >= FEW_FOR_A_BOOTSTRAP
    if not part.in_subset.any() or (part.in_subset.all() and not by_family):
        return []
    contrasts = [
        replace(it, differences=it.differences.only(part.in_subset))
        for it in _contrasts(part, reference, graded=False)
        if not it.names.keys() & {"by", "measure"}
    ]
    if by_family:
        estimator = replace(estimator, plan=plan.model_copy(update={"resample": "family"}))
    return estimator.estimate(part, contrasts)


def _contrasts(part: Part, reference: str, graded: bool) -> Iterator[Contrast]:
    def with_gaps(
        differences: dict[str, dict[str, Bounded]], **names: object
    ) -> Iterator[Contrast]:
        reach, one_family = np.inf if "measure" in names else 1, names.get("by") == "family"
        for executor, effects in differences.items():
            for effect, vector in effects.items():
                own = {"effect": effect, "executor": executor, **names}
                yield Contrast(own, vector, reach, one_family)
        baseline = differences.get(reference, {})
        for executor, effects in differences.items():
            for effect, vector in effects.items():
                if executor != reference and effect in baseline:
                    gap = {"effect": effect, "executor": executor, "reference": reference, **names}
                    yield Contrast(gap, vector - baseline[effect], 2 * reach, one_family)

    whole = {panel.executor: panel.bounded() for panel in part.panels}
    yield from with_gaps(whole)
    if graded:
        exact = {panel.executor: panel.bounded(SUCCESS) for panel in part.panels}
        yield from with_gaps(exact, outcome=SUCCESS)
    for measure in MEASURES:
        panels = [panel for panel in part.panels if panel.rows[measure].drop_nulls().n_unique() > 1]
        yield from with_gaps({it.executor: it.bounded(measure) for it in panels}, measure=measure)
    pairs = sorted({pair for panel in part.panels for pair in panel.pairs})
    for pair in pairs if 1 < len(pairs) <= _MOST_LEVELS else ():
        panels = [panel for panel in part.panels if pair in panel.pairs]
        differences = {panel.executor: panel.bounded(pair=pair) for panel in panels}
        yield from with_gaps(differences, by="demo_pair", level=pair, exploratory=True)
    families = part.family_names
    for code, family in enumerate(families) if 1 < len(families) <= _MOST_LEVELS else ():
        differences = {
            name: {effect: it.only(part.families == code) for effect, it in effects.items()}
            for name, effects in whole.items()
        }
        yield from with_gaps(differences, by="family", level=family, exploratory=True)


def _means(part: Part, estimator: Estimator, graded: bool) -> Iterator[Row]:
    others = (*[SUCCESS] * graded, *MEASURES, "skill_tokens")
    for panel in part.panels:
        columns = {"mean": "score"} | {name: name for name in others}
        means = {key: panel.arm_means(column) for key, column in columns.items()}
        for arm in means["mean"]:
            own = panel.holding(arm)
            n = own.arm(arm)
            known = {key: it[arm] for key, it in means.items() if not np.isnan(it[arm]).all()}
            doubts = {cause: int(it[n].sum()) for cause, it in own.doubts.items() if it[n].any()}
            yield {
                "executor": panel.executor,
                "content": arm,
                **{key: estimator.mean(part, values) for key, values in known.items()},
                "episodes": int((~np.isnan(own.scores[n][:, own.usable])).sum()),
                "tasks": int(own.usable.sum()),
                **({"in_doubt": doubts} if doubts else {}),
                **part.where,
            }


def comparisons(parts: list[Part], estimator: Estimator) -> list[Row]:
    """Compares skills or levels: each pair of a few, or each of many with the first."""
    whole = whole_libraries(parts)
    pairs = combinations(whole, 2) if len(whole) <= _MOST_FOR_ALL_PAIRS else _against_first(whole)
    found = []
    for base, part in (*pairs, *against_the_whole(parts)):
        others = {panel.executor: panel for panel in part.panels}
        contrasts = []
        for panel in (it for it in base.panels if it.has_scores):
            if (other := others.get(panel.executor)) and {"true"} <= {*panel.arms} & {*other.arms}:
                # Where a factor changes the baseline too, only the gains are comparable.
                effect = "gain" if "none" in panel.arms and "none" in other.arms else "score"
                # A baseline that they share cancels, and its doubts with it.
                by_gain = effect == "gain" and not _share_the_baseline(panel, other)
                first, second = (
                    it.bounded()["gain"] if by_gain else it.bounded_arm("true")
                    for it in (other, panel)
                )
                names = {"effect": effect, "executor": panel.executor}
                difference = aligned(first, part, base) - second
                contrasts.append(Contrast(names, difference, 2 if by_gain else 1))
        for it in estimator.estimate(base, contrasts):
            found.append(replace(it, names=it.names | part.where | {"versus": base.where["where"]}))
    return _rows(found, estimator.plan, [])


def _share_the_baseline(first: Panel, second: Panel) -> bool:
    ours, theirs = ({*it.rows.filter(content="none")["episode"]} for it in (first, second))
    return ours == theirs and None not in ours


def pool_effects(parts: list[Part], estimator: Estimator, loading: list[Loading]) -> list[Row]:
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
        for row in _pools_held_to_both([*_over_pools(pools, estimator, loading)], estimator.plan)
    ]


def _pools_held_to_both(rows: list[Row], plan: AnalysisPlan) -> Iterator[Row]:
    """A method's effects are held to both controls, as those of each of its pools are."""
    for row in rows:
        verdicts = {it["effect"]: it["verdict"] for it in rows if it["executor"] == row["executor"]}
        why = _other_control(row["effect"], verdicts)
        stands = not why or plan.rule == "paper" or "withheld" in row
        yield row if stands else row | {"verdict": "undecided", "withheld": why}


def _other_levels(part: Part) -> Row:
    levels = {k: v for k, v in part.where.get("where", {}).items() if k != _SKILL}
    return {"where": levels} if levels else {}


def _over_pools(pools: list[Part], estimator: Estimator, loading: list[Loading]) -> Iterator[Row]:
    base, plan = pools[0], estimator.plan
    vectors: dict[tuple[str, str], list[Bounded]] = defaultdict(list)
    for part in pools:
        for panel in part.panels:
            for effect, vector in panel.bounded().items():
                vectors[panel.executor, effect].append(aligned(vector, part, base))
    for (executor, effect), columns in vectors.items():
        mean = Contrast({"effect": effect, "executor": executor}, Bounded.mean(columns))
        unloaded = (unloaded_control(mean.names | part.where, loading) for part in pools)
        why = next(filter(None, unloaded), None)
        for estimate in estimator.estimate(base, [mean]) if len(columns) > 1 else ():
            it = estimate.withhold(**why) if why else estimate
            used = ~np.isnan(mean.differences.seen)
            matrix = np.column_stack([column.seen[used] for column in columns])
            weights = task_weights(base.families[used], equal_strata=plan.weights == "family")
            found = over_pools(matrix, weights, it.low, it.high, estimator.alpha)
            low, high = tidy(max(found.low, -1)), tidy(min(found.high, 1))
            down, up = (bound - it.estimate for bound in it.bounds or (it.estimate,) * 2)
            reading = verdict(
                low + min(down, 0), high + max(up, 0), plan.margin if it.small else None
            )
            yield {
                **mean.names,
                "method": base.pool_method,
                "pools": [tidy(gain) for gain in weights @ matrix],
                "estimate": it.estimate,
                "low": low,
                "high": high,
                "spread": tidy(found.spread),
                "spread_beyond_noise": tidy(found.beyond_noise),
                "tasks": it.tasks,
                "verdict": "undecided" if it.verdict == "undecided" else reading,
                **({"withheld": it.withheld} if it.withheld else {}),
            }


def _against_first(parts: list[Part]) -> Iterator[tuple[Part, Part]]:
    return ((parts[0], part) for part in parts[1:])


def aligned(values: Bounded, part: Part, base: Part) -> Bounded:
    """Reorders a value for each of `part`'s tasks into the order of `base`'s."""
    if part.tasks.equals(base.tasks):
        return values
    places = {task: n for n, task in enumerate(part.tasks)}
    order = [places.get(task, -1) for task in base.tasks]
    return values.mapped(lambda it: np.append(it, np.nan)[order])
