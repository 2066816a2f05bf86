"""Splits each executor's gain into context and content."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from skillrc.report._usable import usable_rows
from skillrc.stats._intervals import paired_interval
from skillrc.stats._verdicts import verdict
from skillrc.store._plan import Rule

Row = dict[str, Any]

CONTENTS = ("none", "placebo", "true")
CONTRASTS = {
    "gain": ("true", "none"),
    "context": ("placebo", "none"),
    "content": ("true", "placebo"),
}


def decompose(outcomes: pl.DataFrame, factors: Sequence[str], rule: Rule, seed: int) -> Row:
    """`factors` are those swept besides executor, content and demonstration pair."""
    executors = outcomes["executor"].unique(maintain_order=True).to_list()
    results: Row = {"means": [], "effects": [], "gaps": []}
    analysed: set[str] = set()

    def estimate(differences: pl.Series, reach: float) -> Row:
        interval = paired_interval(differences.to_numpy(), reach, rule.resamples, seed)
        numbers = {key: _tidy(getattr(interval, key)) for key in ("estimate", "low", "high", "se")}
        return {**numbers, "tasks": len(differences), "interval": interval.method}

    for where, part in _parts(outcomes, factors):
        differences: dict[tuple[str, str], pl.DataFrame] = {}
        for executor in executors:
            rows = usable_rows(part.filter(pl.col("executor") == executor))
            if rows.is_empty():
                continue
            scores = _task_scores(rows)
            analysed.update(scores["task"])
            results["means"] += [
                {"executor": executor, **row, **where} for row in _means(rows, scores)
            ]
            for effect, (arm, baseline) in CONTRASTS.items():
                if {arm, baseline} <= set(scores.columns):
                    paired = scores.select("task", difference=pl.col(arm) - pl.col(baseline))
                    differences[executor, effect] = paired
                    row = estimate(paired["difference"], reach=1)
                    row["verdict"] = verdict(row["low"], row["high"], rule.margin)
                    results["effects"].append(
                        {"effect": effect, "executor": executor, **row, **where}
                    )
        reference = executors[0]
        for (executor, effect), paired in differences.items():
            if executor != reference and (reference, effect) in differences:
                both = paired.join(differences[reference, effect], on="task").sort("task")
                if not both.is_empty():
                    names = {"effect": effect, "executor": executor, "reference": reference}
                    row = estimate(both["difference"] - both["difference_right"], reach=2)
                    results["gaps"].append({**names, **row, **where})
    return {"tasks": len(analysed), **results}


def _parts(outcomes: pl.DataFrame, factors: Sequence[str]) -> Iterator[tuple[Row, pl.DataFrame]]:
    if not factors:
        yield {}, outcomes
        return
    for levels, part in outcomes.group_by(factors, maintain_order=True):
        yield {"where": dict(zip(factors, levels, strict=True))}, part


def _task_scores(rows: pl.DataFrame) -> pl.DataFrame:
    """A row a task and a column an arm: repeats are averaged first, then pairs, equally."""
    return (
        rows.group_by("task", "content", "demo_pair", maintain_order=True)
        .agg(pl.col("score").mean())
        .pivot("content", index="task", values="score", aggregate_function="mean")
        .sort("task")
    )


def _means(rows: pl.DataFrame, scores: pl.DataFrame) -> Iterator[Row]:
    for content in CONTENTS:
        if content in scores.columns:
            yield {
                "content": content,
                "mean": _tidy(scores[content].to_numpy().mean()),
                "episodes": (rows["content"] == content).sum(),
                "tasks": len(scores),
            }


def _tidy(value: float) -> float:
    """Rounding error must not carry a bound of exactly zero to either side."""
    return round(float(value), 12) + 0.0
