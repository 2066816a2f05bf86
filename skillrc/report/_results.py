"""From a study folder to `results.json`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from skillrc.report._decompose import Row, decompose
from skillrc.store._folder import StudyFolder
from skillrc.store._outcomes import NOT_RUN, outcomes_table
from skillrc.store._plan import Notice, Plan
from skillrc.store._records import FORMAT, Episode

_BUILT_IN_FACTORS = ("executor", "content", "demo_pair")


@dataclass(frozen=True)
class Analysis:
    plan: Plan
    outcomes: pl.DataFrame
    results: Row


def analyze_study(folder: StudyFolder) -> Analysis:
    plan, episodes = folder.require_plan(), folder.episodes()
    outcomes = outcomes_table(plan, episodes)
    factors = [
        factor
        for factor in plan.cells[0].levels
        if factor not in _BUILT_IN_FACTORS and outcomes[factor].n_unique() > 1
    ]
    effects = decompose(outcomes, factors, plan.rule, plan.seed)
    by_executor = outcomes.unique("episode", keep="first", maintain_order=True).partition_by(
        "executor", maintain_order=True
    )
    notices = [*plan.warnings]
    for rows in by_executor:
        notices += _notices(rows, episodes, effects["means"])
    results = {
        "format": FORMAT,
        "study": plan.study,
        "plan": plan.hash,
        "rule": plan.rule.model_dump(),
        "complete": outcomes["score"].null_count() == 0,
        **effects,
        "executors": [_summary(rows) for rows in by_executor],
        "warnings": [notice.model_dump() for notice in notices],
    }
    return Analysis(plan, outcomes, results)


def _summary(rows: pl.DataFrame) -> Row:
    played = rows.filter(pl.col("end") != NOT_RUN)
    totals = {
        name: None if played[name].null_count() else played[name].sum()
        for name in ("calls", "prompt_tokens", "output_tokens", "cost")
    }
    return {
        "executor": rows["executor"][0],
        "simulated": rows["simulated"][0],
        "models": sorted(rows["model"].drop_nulls().unique()),
        "episodes": rows["score"].count(),
        "ends": dict(sorted(Counter(rows["end"]).items())),
        **totals,
    }


def _notices(
    rows: pl.DataFrame, episodes: dict[str, Episode], means: list[Row]
) -> Iterator[Notice]:
    name, ends = rows["executor"][0], Counter(rows["end"])

    def notice(kind: str, message: str) -> Notice:
        return Notice(kind=kind, message=f"{name}: {message}")

    if rows["simulated"][0]:
        yield notice("simulated", "its effects are planted by a simulation, not found in a model.")
    if ends["unfinished"]:
        keys = rows.filter(pl.col("end") == "unfinished")["episode"]
        error = Counter(episodes[key].error for key in keys).most_common(1)[0][0]
        message = f"{len(keys)} unfinished episode(s), which are not scored. Chief cause: {error}"
        yield notice("unfinished", message)
    if missing := ends["unfinished"] + ends[NOT_RUN]:
        used = min((row["tasks"] for row in means if row["executor"] == name), default=0)
        yield notice(
            "incomplete",
            f"{missing} of {len(rows)} episodes have no score, so its numbers rest on {used} of "
            f"{rows['task'].n_unique()} tasks. Run the same command again to finish.",
        )
    if len(models := rows["model"].drop_nulls().unique().sort()) > 1:
        yield notice("model_changed", f"the server reported several models: {', '.join(models)}.")
    if ends["out_of_context"]:
        message = (
            f"{ends['out_of_context']} episode(s) outgrew the context window, and count as lost."
        )
        yield notice("out_of_context", message)
    if empty := rows["empty_replies"].sum():
        yield notice(
            "empty_replies", f'{empty} reply(s) held no answer, and were played as "look".'
        )
