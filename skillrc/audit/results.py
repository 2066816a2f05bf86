"""Analyses an audit: from its outcomes to what `results.json` holds."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from skillrc.audit.advice import Advice
from skillrc.audit.conclusion import conclude
from skillrc.audit.duels import preference_results, preference_warnings
from skillrc.audit.effects import comparisons, decompose, pool_effects
from skillrc.audit.estimator import Estimator
from skillrc.audit.levels import (
    earlier_sizes,
    level_of,
    looks_of,
    name_the_levels,
    stopping_results,
    stopping_warnings,
    top_up_warnings,
    top_ups_of,
    verdicts_in,
)
from skillrc.audit.loading import loading_rows, loading_warnings
from skillrc.audit.next_step import add_next_step
from skillrc.audit.panel import Part, split, tidy
from skillrc.audit.paper import answer_questions, paper_webshop
from skillrc.audit.schema import (
    ExecutorTotals,
    Results,
)
from skillrc.audit.transport import task_level_results
from skillrc.audit.warnings import (
    INCOMPLETE,
    executor_warnings,
    footprint,
    forced_warnings,
    part_warnings,
    reported_difference,
    reported_models,
    token_warnings,
)
from skillrc.base.errors import InputError, suggest
from skillrc.base.settings import validate
from skillrc.base.version import RESULTS_FORMAT
from skillrc.sources.judging import judges_of
from skillrc.sources.outcomes import NOT_RUN, TOP_UP, Outcomes, Reading, SharedPlan
from skillrc.sources.repair import repair
from skillrc.sources.studies import Study, join_studies
from skillrc.stats.sample import has_clusters
from skillrc.store.plan import AnalysisPlan, Notice, Plan

_MOST_EXECUTORS = 100
_MOST_PARTS = 200


@dataclass(frozen=True)
class Analysis:
    """An audit's results, with the outcomes that they come from."""

    outcomes: Outcomes
    parts: list[Part]
    method: AnalysisPlan
    results: Results
    estimator: Estimator
    """It knows the level at which each row was judged."""
    study: Study | None = None
    """The study, if one was analysed by its frozen plan."""


def analyze_source(source: Any, **options: Any) -> Analysis:
    """Analyses studies, tables or logs. An option of None is left to the plan or the default."""
    # A study's own analysis needs none of the readers that this imports.
    from skillrc.sources.load import load

    given = {name: value for name, value in options.items() if value is not None}
    reading = validate(Reading, {k: given.pop(k) for k in Reading.model_fields if k in given})
    reference = given.pop("reference", None)
    # Bad options are refused before a large file is read.
    _method(AnalysisPlan(), given)
    return _analyze(load(source, reading), reference, given)


def analyze_study(study: Study) -> Analysis:
    """Analyses one study by its frozen plan."""
    return replace(_analyze(repair(join_studies([study])), None, {}), study=study)


def with_clusters(analysis: Analysis) -> Analysis:
    """The analysis by clusters, if its study ignores them only since it began in format 1.

    `resample=task` was the default then, and no launch recorded whether the user had typed it.
    """
    outcomes, method = analysis.outcomes, analysis.method
    folder, plan = outcomes.studies[0] if outcomes.studies else (None, None)
    if not (folder and plan and any(has_clusters(part.clusters) for part in analysis.parts)):
        return analysis
    if (method.resample, method.rule) != ("task", "default") or folder.launch(1).format > 1:
        return analysis
    auto = {"resample": "auto"}
    as_today = [
        (place, it.model_copy(update={"analysis": it.analysis.model_copy(update=auto)}))
        for place, it in outcomes.studies
    ]
    found = _analyze(replace(outcomes, studies=as_today), None, dict(method) | auto)
    message = (
        "The tasks have clusters, so these intervals draw whole clusters, and the report's do not. "
        "If more tasks of these same clusters are your question, add --resample task."
    )
    found.results["warnings"].append({"kind": "clusters", "message": message})
    return replace(found, outcomes=outcomes)


def _method(frozen: AnalysisPlan, changes: Mapping[str, Any]) -> AnalysisPlan:
    if not isinstance(seed := changes.get("seed", 0), int) or seed < 0:
        raise InputError(f"seed={seed} is not valid. Give a whole number from 0.")
    return validate(
        AnalysisPlan, {k: v for k, v in {**dict(frozen), **changes}.items() if k != "seed"}
    )


def _analyze(outcomes: Outcomes, reference: str | None, changes: Mapping[str, Any]) -> Analysis:
    table, plans = outcomes.table, [plan for _, plan in outcomes.studies]
    method = _method(plans[0].analysis if plans else AnalysisPlan(), changes)
    if method.rule != "default" and not plans and "resample" not in changes:
        # The paper drew tasks, whatever their clusters.
        method = _method(method, {"resample": "task"})
    seed = changes.get("seed", plans[0].seed if plans else 0)
    executors = table["executor"].unique(maintain_order=True).to_list()
    _check(outcomes, method, executors, reference)
    changed = list(
        _departures_from_the_plan(plans, method, seed, reference not in (None, executors[0]))
    )
    executors.sort(key=lambda name: name != reference)

    parts = list(split(outcomes, executors, method.trust))
    if method.resample == "auto":
        unit = "cluster" if any(has_clusters(part.clusters) for part in parts) else "task"
        method = method.model_copy(update={"resample": unit})
    # What spans several effects, executors or skills gets the strictest level among them.
    overall = Estimator(method, seed, level_of(outcomes), advice_for(outcomes))
    earlier = _before_the_top_up(outcomes, reference, changes)
    kept = verdicts_in(earlier.results, earlier.estimator) if earlier else {}
    estimator = replace(overall, looks=looks_of(outcomes, parts), kept=kept)
    stopping, top_ups = stopping_results(outcomes, parts), earlier_sizes(table)
    loading = loading_rows(parts, overall)
    effects = decompose(parts, executors[0], estimator, loading)
    name_the_levels(effects["effects"], estimator)
    episodes = table.filter(pl.col("episode").is_null() | pl.col("episode").is_first_distinct())
    by_executor = episodes.partition_by("executor", as_dict=True)
    effects |= {
        "comparisons": comparisons(parts, overall),
        "pools": pool_effects(parts, overall, loading),
    }
    # A plan may give some of its parts fewer arms on purpose, and has a row for all it asks for.
    arms = table["content"].unique().to_list() if table["position"].null_count() else None
    audits = [row | reported_difference(row, parts) for plan in plans for row in footprint(plan)]
    notices = [*loading_warnings(loading, parts, plans, estimator.advice)]
    notices += [
        *stopping_warnings(stopping),
        *top_up_warnings(top_ups),
        *outcomes.notices,
        *changed,
    ]
    notices += [notice for part in parts for notice in part_warnings(part, arms, executors)]
    notices += [notice for part in parts for notice in forced_warnings(part)]
    notices += [notice for name in executors for notice in executor_warnings(by_executor[name,])]
    notices += [*token_warnings(audits), *preference_warnings(parts)]
    complete = not any(notice.kind in INCOMPLETE for notice in notices)
    unfinished_study = bool(plans) and not complete and not changed
    if estimator.too_few and not effects["effects"] and not unfinished_study:
        raise InputError(
            f"No interval can be given: {next(iter(estimator.too_few.values()))}. "
            "Use --resample task --weights task, or add tasks."
        )
    notices += interval_warnings(estimator)

    used = [part.tasks.filter(panel.usable) for part in parts for panel in part.panels]
    found = {
        "format": RESULTS_FORMAT,
        "tasks": pl.concat(used).n_unique() if used else 0,
        "complete": complete,
        "conclusions": [],
        **effects,
        **preference_results(parts),
        "loading": loading,
        **task_level_results(parts, executors[0]),
        "footprint": audits,
        "executors": [executor_summary(by_executor[name,]) for name in executors],
        **({"judges": judges} if (judges := judges_of(outcomes.studies)) else {}),
        "analysis": {
            **method.model_dump(mode="json"),
            "seed": seed,
            "frozen": len(plans) == len(outcomes.sources) == 1 and not changed,
        },
        "stopping": stopping,
        **({"top_ups": top_ups} if top_ups else {}),
        "sources": outcomes.sources,
        "warnings": [notice.model_dump() for notice in notices],
    }
    results = cast(Results, found)
    results["conclusions"] = [
        conclude(results, it.where.get("where"), executors[0]) for it in parts
    ]
    add_next_step(results, parts, plans, method)
    if method.rule == "paper":
        results["questions"] = answer_questions(results)
    if method.rule == "paper_webshop":
        results["feasibility"], results["support"] = paper_webshop(
            outcomes, parts, results["effects"]
        )
    return Analysis(outcomes, parts, method, results, estimator)


def _before_the_top_up(
    outcomes: Outcomes, reference: str | None, changes: Mapping[str, Any]
) -> Analysis | None:
    if number := top_ups_of(outcomes.table):
        rows = outcomes.table.filter(pl.col(TOP_UP).fill_null(0) < number)
        # What could not be analysed gave no verdict.
        with suppress(InputError):
            return (
                _analyze(replace(outcomes, table=rows), reference, changes) if len(rows) else None
            )
    return None


def advice_for(outcomes: Outcomes) -> Advice:
    """Advice that quotes the user's own command, if the one source is a study of theirs."""
    if len(outcomes.sources) == len(outcomes.studies) == 1:
        folder, plan = outcomes.studies[0]
        return Advice(None if isinstance(plan, SharedPlan) else folder)
    return Advice()


def _check(
    outcomes: Outcomes, method: AnalysisPlan, executors: list[str], reference: str | None
) -> None:
    table = outcomes.table
    if reference is not None and reference not in executors:
        raise InputError(f"There is no executor {reference}. {suggest(reference, executors)}")
    if len(executors) > _MOST_EXECUTORS:
        raise InputError(
            f"There are {len(executors):,} executors, over the limit of {_MOST_EXECUTORS}. "
            "Check the executor column, or analyse them in groups."
        )
    if (factors := outcomes.factors) and table.n_unique(factors) > _MOST_PARTS:
        raise InputError(
            f"{' and '.join(factors)} have {table.n_unique(factors):,} levels, over the limit "
            f"of {_MOST_PARTS}. Analyse them in groups."
        )
    for column in {method.resample, method.weights} - {"auto", "task"}:
        if table[column].null_count():
            raise InputError(
                f"Analysis by {column} needs a {column} for every task. Fill in that column, or "
                f"name it with --column {column}=NAME."
            )


def _departures_from_the_plan(
    plans: Iterable[Plan], method: AnalysisPlan, seed: int, other_reference: bool
) -> Iterator[Notice]:
    for plan in plans:
        used = {**dict(method), "seed": seed if method.interval == "bootstrap" else plan.seed}
        frozen = {**dict(plan.analysis), "seed": plan.seed}
        changes = [
            f"{k} {_shown(frozen[k])} -> {_shown(used[k])}" for k in frozen if frozen[k] != used[k]
        ]
        if changes := changes + ["another reference executor"] * other_reference:
            message = f"This is not the analysis frozen for {plan.study}: {', '.join(changes)}."
            yield Notice(kind="plan_changed", message=message)


def reanalysed(plan: Plan, changes: Mapping[str, Any]) -> tuple[AnalysisPlan, list[Notice]]:
    """A study's analysis plan with these changes, and a warning if that is not the frozen one."""
    method = _method(plan.analysis, changes)
    return method, [*_departures_from_the_plan([plan], method, plan.seed, False)]


def _shown(setting: object) -> object:
    return ",".join(setting) or "nothing" if isinstance(setting, tuple) else setting


def interval_warnings(estimator: Estimator) -> Iterator[Notice]:
    for who, why in estimator.too_few.items():
        yield Notice(kind="too_few", message=f"{who}: estimates are left out, because {why}.")


def executor_summary(rows: pl.DataFrame) -> ExecutorTotals:
    """The totals of one executor. `rows` has each of its episodes once."""
    played = rows.filter(pl.col("end").ne_missing(NOT_RUN))

    def total(name: str) -> float | None:
        return None if played[name].null_count() else tidy(played[name].to_numpy().sum())

    def count(name: str) -> int | None:
        return None if (value := total(name)) is None else round(value)

    told = played.drop_nulls("prompt_tokens")
    read = told["prompt_tokens"].sum() if told["cached_tokens"].count() else 0
    return {
        "executor": rows["executor"][0],
        "simulated": bool(rows["simulated"].any()) or "simulated" in rows["executor"][0].lower(),
        "models": reported_models(rows).to_list(),
        "episodes": rows["score"].count(),
        "ends": dict(sorted(rows["end"].drop_nulls().value_counts().iter_rows())),
        "calls": count("calls"),
        "prompt_tokens": count("prompt_tokens"),
        "cached_tokens": count("cached_tokens"),
        "output_tokens": count("output_tokens"),
        "tokens": count("tokens"),
        "cost": total("cost"),
        "cached_share": tidy(float(told["cached_tokens"].sum()) / float(read)) if read else None,
    }
