"""Puts a study's duels in its outcomes, each on the row of the arm that it measures."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import polars as pl

from skillrc.sources.outcomes import NOT_RUN, ORDERS, SCHEMA, SET_ASIDE
from skillrc.store.duels import Duel, Duels
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Plan
from skillrc.store.records import Episode


def with_duels(table: pl.DataFrame, folder: StudyFolder, plan: Plan) -> pl.DataFrame:
    """A row's `score` becomes its share of its duels' points, and is empty while one is owed."""
    if plan.judge_role != "preference":
        return table
    duels, aside = Duels(plan, folder.reader(Episode)), folder.episodes_set_aside()
    rows: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
    points: dict[str, list[float]] = defaultdict(list)
    for duel in duels.all:
        if duels.is_judged(duel):
            bouts = [duels.records[it] for it in duels.bouts(duel) or ()]
            first, second = [it.score or 0 for it in bouts] or (0.5, 0.5)
            row = rows[duel.cell, duel.own]
            row.update(zip(ORDERS[duel.rivals_arm], (first, 1 - second), strict=True))
            row["doubt"] = next(filter(None, (row.get("doubt"), *(it.doubt for it in bouts))), None)
            points[duel.own].append(share := (first + 1 - second) / 2)
            points[duel.rival].append(1 - share)
        elif duels.bouts(duel):
            rows[duel.cell, duel.own] |= _unjudged(
                duels, duel, aside.keys() & {duel.own, duel.rival}
            )
    factors = list(plan.cells[0].levels)
    keys, orders = [*factors, "episode"], [it for both in ORDERS.values() for it in both]
    own = {name: SCHEMA[name] for name in (*orders, "doubt", "end", "error", "rejected")}
    found = pl.DataFrame(
        [{**plan.cells[cell].levels, "episode": key, **it} for (cell, key), it in rows.items()],
        schema=dict.fromkeys(keys, pl.String) | own,
    )
    shares = {key: fmean(it) for key, it in points.items()}
    mean = pl.col("episode").replace_strict(shares, default=0.5, return_dtype=pl.Float64)
    is_scored = pl.col("work_length").is_not_null() & pl.col("end_").is_null()
    return (
        table.join(found, on=keys, how="left", suffix="_", maintain_order="left")
        .with_columns(
            *(pl.coalesce(f"{it}_", it).alias(it) for it in ("end", "error", "rejected")),
            doubt=pl.coalesce("doubt", "doubt_"),
            score=pl.when(is_scored).then(mean).otherwise("score"),
        )
        .drop("doubt_", "end_", "error_", "rejected_")
    )


def _unjudged(duels: Duels, duel: Duel, aside: set[str]) -> dict[str, Any]:
    tried = filter(None, map(duels.records.get, duels.bouts(duel) or ()))
    if failed := next((it for it in tried if not it.finished), None):
        end = SET_ASIDE if aside else "unfinished"
        return {"end": end, "error": failed.error, "rejected": failed.rejected or bool(aside)}
    return {"end": SET_ASIDE, "rejected": True} if aside else {"end": NOT_RUN}
