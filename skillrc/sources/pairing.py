"""Finds which samples of several logs are one task. An id may be only a place in a shuffle."""

from itertools import takewhile

import polars as pl

from skillrc.base.errors import InputError
from skillrc.base.text import one_line
from skillrc.store.plan import Notice

_FIX = "so these are not the same tasks. Run every arm on one data set, with fixed sample ids."


def paired(logs: list[pl.DataFrame]) -> tuple[pl.DataFrame, list[Notice]]:
    """The logs' samples as one table, in which `task` means the same in every row."""
    table = pl.concat(log.with_columns(log=pl.lit(n)) for n, log in enumerate(logs))
    # An arm is often a task of its own in these tools, so a task's name counts only among several.
    if table.select((pl.col("family").n_unique().over("executor", "content") > 1).any()).item():
        table = table.with_columns(task=pl.format("{}/{}", "family", "task"))
    else:
        table = table.with_columns(family=pl.lit(None, pl.String))
    notices: list[Notice] = []
    samples = _samples(table)
    if len(unlike := samples.filter(_differs("question") & _differs("core"))):
        key = min(("question", "core"), key=lambda it: samples[it].n_unique())
        if _has_moved(unlike, key):
            table, notices = _by_question(table, samples, key)
        else:
            _confirm_reworded(unlike, samples)
    if len(clashes := table.filter(_differs("target"))):
        task = one_line(clashes["task"][0], 60)
        raise InputError(f"Sample {task} has different answers in different logs, {_FIX}")
    return table.drop("log", "question", "target"), notices


def _differs(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().n_unique().over("task") > 1


def _samples(table: pl.DataFrame) -> pl.DataFrame:
    """Each log's samples. A `core` is a question less what opens and ends all in its log."""
    samples = table.drop_nulls("question").unique(["log", "task"], maintain_order=True)
    cores: list[str] = []
    for log in samples.partition_by("log"):
        questions = log["question"].to_list()
        start = _shared_start(questions)
        end = _shared_start([it[start:][::-1] for it in questions])
        cores += [it[start : len(it) - end] for it in questions]
    return samples.with_columns(core=pl.Series(cores, dtype=pl.String))


def _shared_start(texts: list[str]) -> int:
    pairs = zip(min(texts), max(texts), strict=False)
    return sum(1 for _ in takewhile(lambda it: it[0] == it[1], pairs)) * (len(set(texts)) > 1)


def _has_moved(unlike: pl.DataFrame, key: str) -> bool:
    """Whether a question stands under one id in one log, and under another in another."""
    spread = (pl.col(it).n_unique().over("family", key) > 1 for it in ("log", "task"))
    return len(unlike.filter(*spread)) > 0


def _by_question(
    table: pl.DataFrame, samples: pl.DataFrame, key: str
) -> tuple[pl.DataFrame, list[Notice]]:
    """Gives each question the id that it first has."""
    # Questions that read alike are told apart by their answers, and then by their order.
    turn = pl.col("target").fill_null("").rank("ordinal").over("log", "family", key)
    first = pl.col("task", "log").first().over("family", key, "turn").name.prefix("first_")
    later = pl.format("{} of log {}", "first_task", pl.col("first_log") + 1)
    name = pl.when(first_log=samples["log"][0]).then("first_task").otherwise(later)
    names = samples.with_columns(turn=turn).with_columns(first).select("log", "task", name=name)
    renamed = table.join(names, on=["log", "task"], maintain_order="left")
    message = "The logs give one question different ids, so samples are paired by question."
    notices = [Notice(kind="paired_by_question", message=message)]
    if unknown := len(table) - len(renamed):
        message = f"The logs end before {unknown} sample(s), whose questions are not known."
        notices.append(Notice(kind="missing_tasks", message=message))
    return renamed.with_columns(task="name").drop("name"), notices


def _confirm_reworded(unlike: pl.DataFrame, samples: pl.DataFrame) -> None:
    """An arm may word a question in its own way, if an id or an answer shows it is the same."""
    if samples["target"].n_unique() > 1:
        return
    shortest = pl.col("core").sort_by(pl.col("question").str.len_bytes()).first().over("task")
    is_other = ~pl.col("question").str.contains(shortest, literal=True)
    if len(others := unlike.filter(is_other & pl.col("task").str.contains(r"(^|/)\d+$"))):
        task = one_line(others["task"][0], 60)
        raise InputError(f"Sample {task} has different questions in different logs, {_FIX}")
