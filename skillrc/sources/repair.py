"""Makes every row one run of one task in one cell, and says what that took."""

import polars as pl

from skillrc.sources.outcomes import FORCED, MISSING, SCHEMA, UNKNOWN, Outcomes, examples
from skillrc.sources.tables import one_spelling
from skillrc.store.plan import Notice
from skillrc.store.records import DOUBT_OF_AN_END, OUR_LIMITS

_NEARLY_ALL = 0.9


def repair(outcomes: Outcomes) -> Outcomes:
    _forget_early_noes(outcomes)
    if len(outcomes.sources) > len(outcomes.studies):
        _unify_names(outcomes)
        _one_family_a_task(outcomes)
        _resolve_unknown_columns(outcomes, _cell(outcomes))
        _number_repeats(outcomes)
    _share_baseline(outcomes)
    table, cell = outcomes.table, _cell(outcomes)
    outcomes.table = table.with_columns(repeat=pl.col("repeat").rank("ordinal").over(cell) - 1)
    return outcomes


def _forget_early_noes(outcomes: Outcomes) -> None:
    """An episode that failed or met a limit might yet have loaded the skill, so that is unknown."""
    was_cut_short = pl.any_horizontal(
        pl.col("score").is_null(),
        pl.col("end").is_in(list(DOUBT_OF_AN_END)),
        pl.col("doubt").is_in([*OUR_LIMITS, MISSING]),
    ).fill_null(False)
    loaded = pl.when(pl.col("loaded") | ~was_cut_short).then("loaded")
    outcomes.table = outcomes.table.with_columns(loaded)


def _cell(outcomes: Outcomes) -> list[str]:
    return ["executor", "content", "demo_pair", *outcomes.factor_columns, "task"]


def _unify_names(outcomes: Outcomes) -> None:
    table = outcomes.table
    names = ("executor", "demo_pair", "family", "cluster", *outcomes.factor_columns)
    table = table.with_columns(one_spelling(table[name]) for name in names)
    # Some ids do differ in case alone. Those would then meet in one cell.
    tasks = one_spelling(table["task"])
    if not tasks.equals(table["task"]):
        unified, cell = table.with_columns(tasks), _cell(outcomes)
        table = unified if unified.n_unique(cell) == table.n_unique(cell) else table
    outcomes.table = table


def _one_family_a_task(outcomes: Outcomes) -> None:
    table, cell = outcomes.table, _cell(outcomes)
    shared = pl.col("family").drop_nulls().n_unique().over("task") > 1
    if table["family"].n_unique() > 1 and len(clashes := table.filter(shared)):
        ids = examples(clashes["task"])
        # Ids that start anew in each family meet in every arm. A slip of the pen does not.
        if _is_planned(clashes, cell, "family"):
            named = pl.format("{}/{}", pl.col("family").fill_null(""), "task")
            table = table.with_columns(task=pl.when(shared).then(named).otherwise("task"))
            message = f"An id that occurs in several families is a task in each: {ids}."
        else:
            commonest = pl.col("family").drop_nulls().mode().min().over("task")
            table = table.with_columns(commonest)
            message = f"A task that is given several families gets its commonest: {ids}."
        outcomes.notices.append(Notice(kind="several_families", message=message))
    for name in ("family", "cluster"):
        if 0 < table[name].null_count() < len(table):
            table = table.with_columns(pl.col(name).drop_nulls().first().over("task"))
    outcomes.table = table


def _number_repeats(outcomes: Outcomes) -> None:
    table, cell = outcomes.table, _cell(outcomes)
    key = [*cell, "repeat"]
    if table.n_unique(key) < len(table):
        copies = pl.len().over(key)
        even = (copies == copies.max().over(cell[:-1])).all() & (copies > 1).mean().ge(0.25)
        if table["repeat"].is_null().all() and table.select(even).item():
            message = "Rows of one task and arm are read as repeats, and averaged."
            outcomes.notices.append(Notice(kind="repeats", message=message))
        else:
            table = _merge_duplicates(table, key, outcomes)
    outcomes.table = table.with_columns(pl.col("repeat").fill_null(0))


def _merge_duplicates(table: pl.DataFrame, key: list[str], outcomes: Outcomes) -> pl.DataFrame:
    doubled = table.filter(pl.len().over(key) > 1)
    scores = doubled.group_by(key).agg(pl.col("score").drop_nulls().n_unique())["score"]
    message = (
        f"{len(doubled) - len(scores)} row(s) repeat another's episode, and each episode counts "
        f"once (tasks: {examples(doubled['task'])})."
    )
    if conflicts := (scores > 1).sum():
        message += f" {conflicts} have scores that disagree, and get their mean."
    outcomes.notices.append(Notice(kind="duplicates", message=message))
    # A row with a score outranks a failed attempt at the same episode.
    table = table.filter(pl.col("score").is_not_null() | pl.col("score").is_null().all().over(key))
    numbers = [name for name, kind in SCHEMA.items() if kind == pl.Float64]
    merged = pl.col(numbers).mean().over(key), pl.col("doubt").drop_nulls().first().over(key)
    loads = pl.col("loaded").drop_nulls()
    loaded = pl.when(loads.n_unique() == 1).then(loads.first()).over(key)
    return table.with_columns(*merged, loaded).unique(key, keep="first", maintain_order=True)


def _share_baseline(outcomes: Outcomes) -> None:
    """Copies to every level the controls with none, and baselines with one that no skill has."""
    table, no_skill = outcomes.table, pl.col("content") == "none"
    for factor in ("demo_pair", *outcomes.factors):
        level = pl.col(factor)
        skilled = table.filter(~no_skill & level.is_not_null()).select("task", factor)
        skilled = skilled.unique(maintain_order=True)
        levels = skilled.select(factor).unique(maintain_order=True)
        loose = ~pl.col("content").is_in(["true", FORCED]) & level.is_null()
        if table.filter((pl.col("content") == "true") & level.is_null()).height:
            # The skill has an empty level too, so that is a level like any other.
            loose = pl.lit(False)
        if factor != "demo_pair":
            loose |= no_skill & ~level.is_in(levels[factor].implode()).fill_null(True)
        if len(levels) and len(shared := table.filter(loose)):
            # A key of their own, so that their cost still counts once.
            keys = pl.col("episode").fill_null(pl.format(f"{factor}-{{}}", pl.int_range(pl.len())))
            shared = shared.with_columns(keys).drop(factor)
            # Where each task has a skill of its own, its baseline serves that one alone.
            nested = len(levels) > 1 and skilled["task"].is_unique().all()
            copies = shared.join(skilled, on="task") if nested else shared.join(levels, how="cross")
            table = pl.concat([table.filter(~loose), copies.select(table.columns)])
    outcomes.table = table.with_columns(pl.col(outcomes.factor_columns).fill_null(""))


def _resolve_unknown_columns(outcomes: Outcomes, cell: list[str]) -> None:
    """Makes a factor of each unknown column that tells conditions apart, and drops the rest."""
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
        if separates and not names_repeats and _is_planned(table, cell, column):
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


def _is_planned(table: pl.DataFrame, cell: list[str], column: str) -> bool:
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
