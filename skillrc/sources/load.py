"""Loads the studies, tables and logs that the user names as one table of outcomes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from skillrc.base.errors import InputError, suggest
from skillrc.sources.logs import log_kind, read_log, sample_files
from skillrc.sources.outcomes import CONTENTS, Outcomes, Reading, conform
from skillrc.sources.repair import repair
from skillrc.sources.studies import join_studies, read_study
from skillrc.sources.tables import Sheet, from_frame, from_records, read_sheet, table_outcomes
from skillrc.sources.wandb import pull_study
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Notice
from skillrc.tracking.records import Address

_Label = dict[str, str]
_LABEL = re.compile(r"(?:(?P<executor>[^=]+):)?(?P<content>\w*)=(?P<path>.+)", re.DOTALL)


def load(source: Any, reading: Reading) -> Outcomes:
    if reading.score_range and reading.score_range[0] >= reading.score_range[1]:
        raise InputError("--score-range needs the lowest score first, as in --score-range 0 100.")
    names = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(names, list | tuple) or not all(
        isinstance(it, str | os.PathLike) for it in names
    ):
        return repair(table_outcomes(_in_memory(source), reading, {}))
    named = [_split_label(os.fspath(name)) for name in names]
    paths = [path.resolve() for _, path in named if isinstance(path, Path) and path.is_file()]
    if not named or len(set(paths)) < len(paths):
        raise InputError("Name at least one source, and each file only once.")
    try:
        return _from_files(named, reading)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from None


def _in_memory(table: Any) -> Sheet:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return from_frame("the table", table.lazy().collect())
    try:
        if isinstance(table, Mapping):
            table = [
                dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)
            ]
        elif hasattr(table, "to_dict"):
            table = table.to_dict("records")
        records = enumerate(table, start=1)
    except (TypeError, ValueError):
        raise InputError(
            "That is not a table. Give a path, a data frame, a list of rows, or a dict of columns "
            "of equal length."
        ) from None
    return from_records("the table", records)


def _split_label(text: str) -> tuple[_Label, Path | Address]:
    """Splits `[EXECUTOR:]CONTENT=PATH`, unless the whole text names a file or a W&B study."""
    if text.startswith("wandb:"):
        return {}, Address.parse(text)
    label, path = {}, Path(text).expanduser()
    if not path.exists() and (match := _LABEL.fullmatch(text)):
        path, content = Path(match["path"]).expanduser(), match["content"].lower()
        if content and content not in CONTENTS:
            raise InputError(f"There is no arm {content}. {suggest(content, CONTENTS)}")
        label = {k: v for k, v in (("executor", match["executor"]), ("content", content)) if v}
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a study folder, a table or a log.")
    return label, path


def _from_files(named: Sequence[tuple[_Label, Path | Address]], reading: Reading) -> Outcomes:
    studies, logs, parts = [], [], []
    for label, path in named:
        if isinstance(path, Address):
            studies.append(pull_study(path))
        elif path.is_dir() and not label:
            studies.append(read_study(StudyFolder(path)))
        elif path.is_dir() or log_kind(path):
            logs += [(label, file) for file in _log_files(path)]
        else:
            parts.append(table_outcomes(read_sheet(path, reading), reading, label))
    if logs:
        parts.append(_from_logs(logs, reading))
    if studies:
        parts.insert(0, join_studies(studies))
    if len(parts) == 1:
        return repair(parts[0])
    return repair(
        Outcomes(
            conform(pl.concat([part.table for part in parts], how="diagonal")),
            [source for part in parts for source in part.sources],
            [notice for part in parts for notice in part.notices],
            parts[0].studies,
        )
    )


def _log_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield from sample_files(path) if log_kind(path) == "lm_eval_results" else [path]
        return
    files = sorted(it for it in path.rglob("*") if it.suffix in (".eval", ".json", ".jsonl"))
    logs = [file for file in files if file.is_file() and log_kind(file) in ("inspect", "lm_eval")]
    if not logs:
        raise InputError(f"{path} holds no log of Inspect or lm_eval. A study needs no label.")
    yield from logs


def _from_logs(logs: list[tuple[_Label, Path]], reading: Reading) -> Outcomes:
    outcomes, tables = Outcomes(pl.DataFrame(), []), []
    low, high = reading.score_range or (0, 1)
    for label, path in logs:
        if "content" not in label:
            raise InputError(f"{path} is a log, so say which arm it is, as in: none={path}")
        kind = str(log_kind(path))
        table, absent = read_log(path, kind, reading.metric)
        table = table.with_columns(
            (pl.col("score") - low) / (high - low),
            *(pl.lit(level).alias(name) for name, level in label.items()),
        )
        if not table["score"].is_between(0, 1).all():
            raise InputError(
                f"{path} has scores outside {low:g} to {high:g}. Give their scale, as in "
                "--score-range 0 100, or choose another --metric."
            )
        if table["executor"].null_count():
            raise InputError(
                f"{path} has no results file beside it to name the model. Name it yourself, as in: "
                f"MODEL:{label['content']}={path}"
            )
        if absent:
            message = f"{path.name} holds {len(table)} samples; its run had {absent} more."
            outcomes.notices.append(Notice(kind="missing_tasks", message=message))
        tables.append(table)
        outcomes.sources.append({"kind": kind, "name": str(path), **label})
    table = pl.concat(tables)
    # An arm is often a task of its own in these tools, so a task's name counts only among several.
    if table.select((pl.col("family").n_unique().over("executor", "content") > 1).any()).item():
        table = table.with_columns(task=pl.format("{}/{}", "family", "task"))
    else:
        table = table.with_columns(family=None)
    clashes = table.filter(pl.col("target").drop_nulls().n_unique().over("task") > 1)
    if len(clashes):
        raise InputError(
            f"Sample {clashes['task'][0]} has different answers in different logs, so these are "
            "not the same tasks. Run every arm on one data set, with fixed sample ids."
        )
    doubt = pl.coalesce("doubt", pl.when(pl.col("score") < 1).then("doubt_if_lost"))
    outcomes.table = conform(table.with_columns(doubt).drop("target", "doubt_if_lost"))
    return outcomes
