"""Finds the columns that tell conditions apart, so that two are never averaged as one."""

import polars as pl

from skillrc.sources._outcomes import UNKNOWN, Outcomes
from skillrc.store._plan import Notice

_NEARLY_ALL = 0.9


def resolve_unknown_columns(outcomes: Outcomes, cell: list[str]) -> None:
    """Each becomes a factor or is dropped. Rows that agree in `cell` are pooled."""
    table, pooled = outcomes.table, []
    for column in (name for name in table.columns if name.startswith(UNKNOWN)):
        name, varies = column.removeprefix(UNKNOWN), pl.col(column).n_unique().over(cell) > 1
        separates = table[column].n_unique() > 1 and table.select(varies.any()).item()
        # One value for each repeat is just another name for it, such as a date.
        names_repeats = (
            separates
            and table["repeat"].count()
            and (table.n_unique([*cell, column]) == table.n_unique([*cell, "repeat"]) == len(table))
        )
        if separates and not names_repeats and is_planned(table, cell, column):
            table, cell = table.rename({column: name}), [*cell, name]
            message = (
                f"The column {name} tells rows apart, so each of its levels is analysed alone. "
                f"If it only counts repeats, add --column repeat={name}"
            )
            outcomes.notices.append(Notice(kind="factor", message=message))
        else:
            pooled += [column] * separates
    differing = [c for c in pooled if table.n_unique([*cell, c]) > table.n_unique(cell)]
    if differing:
        names = [column.removeprefix(UNKNOWN) for column in differing]
        message = (
            f"Rows that differ in {', '.join(names)} are averaged. If they are different "
            f"conditions or tasks, add --factor {names[0]}"
        )
        outcomes.notices.append(Notice(kind="pooled_columns", message=message))
    outcomes.table = table.drop(name for name in table.columns if name.startswith(UNKNOWN))


def is_planned(table: pl.DataFrame, cell: list[str], column: str) -> bool:
    """Whether a column that varies within cells is part of the design, and not an outcome.

    A design gives a level equally often to every task of an arm, or to every arm of a task.
    """
    varies = pl.col(column).n_unique().over(cell) > 1
    counts = table.group_by(*cell, column).len("rows").with_columns(varies=varies)

    def is_even_over(axis: str) -> bool:
        others = [name for name in cell if name != axis]
        affected = counts.filter(pl.col("varies").any().over(others))
        levels = affected.with_columns(size=pl.col(axis).n_unique().over(others))
        found = levels.group_by(*others, column).agg(
            usual=(pl.col("rows") == pl.col("rows").median()).sum(), size=pl.col("size").first()
        )
        total = int(found["size"].sum())
        return total > len(found) and int(found["usual"].sum()) >= _NEARLY_ALL * total

    return is_even_over("task") or is_even_over("content")
