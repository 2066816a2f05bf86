"""Marks a study's outcomes with their looks and top-ups, and leaves out what lies past a stop."""

import re
from bisect import bisect_right
from collections.abc import Iterator

import polars as pl

from skillrc.base.errors import InputError
from skillrc.sources.outcomes import FROM_LOOK, LOOK, NOT_RUN, TOP_UP, WAS_CUT
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import MOST_LOOKS, Notice, Plan, Standing, Stopping
from skillrc.store.stops import last_looks

CELL = "_cell"
"""The column that numbers each row's cell, which these functions need and then drop."""
_SIZES = rf"[0-9]{{1,9}}(?:/[0-9]{{1,9}}){{1,{MOST_LOOKS - 1}}}"
_MARK = re.compile(rf"([0-9]{{1,2}}) of ({_SIZES})(?: in ([1-9][0-9]{{0,5}}) runs)?")


def at_look(table: pl.DataFrame, folder: StudyFolder, plan: Plan, look: int) -> pl.DataFrame:
    """The rows up to a look, or to the one at which their cell stopped, marked with that look."""
    assert plan.stopping
    return _up_to(_with_first_looks(table, plan.stopping), plan, last_looks(folder, plan), look)


def at_latest_look(
    table: pl.DataFrame, folder: StudyFolder, plan: Plan
) -> tuple[pl.DataFrame, pl.DataFrame, Standing, list[Notice]]:
    """The study at its stop or last complete look, and all the rows that it is still to have.

    Later episodes would be an unplanned look.
    """
    assert plan.stopping
    table, stopped = _with_first_looks(table, plan.stopping), last_looks(folder, plan)
    stop, look = folder.early_stop(plan), len(plan.stopping.looks)
    wanted, notices = _up_to(table, plan, stopped, look), []
    if (waiting := wanted.filter(end=NOT_RUN)["episode"].n_unique()) and not stop:
        reached = int(wanted.filter(WAS_CUT)[FROM_LOOK].to_numpy().min()) - 1
        look = max(1, reached, *stopped.values())
        how = (
            f"It is analysed at look {look}, the last that is complete"
            if reached or stopped
            else "No look is complete, so its tasks so far get the first look's level"
        )
        message = f"{waiting:,} episode(s) are not yet run, and the study has not stopped. {how}."
        notices.append(Notice(kind="unfinished", message=message))
    rows, episodes = _up_to(table, plan, stopped, look), table.unique("episode")
    standing = Standing(
        stop=stop,
        episodes=len(episodes),
        episodes_saved=len(episodes.join(wanted, on="episode", how="anti").filter(end=NOT_RUN)),
        episodes_unused=episodes.join(rows, on="episode", how="anti")["score"].count(),
    )
    return rows, wanted, standing, notices


def _with_first_looks(table: pl.DataFrame, stopping: Stopping) -> pl.DataFrame:
    steps = (stopping.step(*it) for it in table["position", "demo_pair", "repeat"].iter_rows())
    looks = [bisect_right(stopping.looks, step) + 1 for step in steps]
    return table.with_columns(pl.Series(FROM_LOOK, looks, pl.Float64))


def _up_to(table: pl.DataFrame, plan: Plan, stopped: dict[int, int], look: int) -> pl.DataFrame:
    assert plan.stopping
    looks = pl.Series([min(stopped.get(cell, look), look) for cell in range(len(plan.cells))])
    last = looks.gather(table[CELL])
    rows = table.with_columns(_mark(plan.stopping, pl.lit(last))).filter(table[FROM_LOOK] <= last)
    return rows.drop(CELL)


def _mark(stopping: Stopping, look: pl.Expr) -> pl.Expr:
    runs = f" in {stopping.runs} runs" * bool(stopping.pairs)
    return pl.format(f"{{}} of {'/'.join(map(str, stopping.looks))}{runs}", look).alias(LOOK)


def with_top_ups(table: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Numbers the top-up that brought each row, from 0 for those that the study began with."""
    if not plan.top_ups:
        return table
    is_later = (
        (pl.col("position") >= it.tasks) | (pl.col("repeat") >= it.repeats) for it in plan.top_ups
    )
    table = table.with_columns(pl.sum_horizontal(is_later).cast(pl.Float64).alias(TOP_UP))
    if stopping := plan.stopping:
        return table.with_columns(_mark(stopping, pl.lit(len(stopping.looks))))
    return table


def marked_looks(table: pl.DataFrame) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """For each mark among the rows: its study's looks, the one that was read, and a task's runs."""
    for mark in table[LOOK].drop_nulls().unique().sort():
        found = _MARK.fullmatch(mark)
        looks = tuple(map(int, found[2].split("/"))) if found else ()
        is_rising = list(looks) == sorted(set(looks) - {0})
        if not (found and is_rising and 1 <= int(found[1]) <= len(looks)):
            raise InputError(
                f"The column {LOOK} has {mark[:40]!r}, which skillrc did not write. Restore it, or "
                "analyse the study's folder."
            )
        yield looks, int(found[1]), int(found[3] or 1)
