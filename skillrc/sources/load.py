"""Loads the studies, tables and logs that the user names as one table of outcomes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from skillrc.base.errors import InputError, suggest
from skillrc.base.text import listing
from skillrc.sources.logs import Log, log_kind, read_log, sample_files
from skillrc.sources.outcomes import CONTENTS, Outcomes, Reading, conform
from skillrc.sources.pairing import paired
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
    reducers: dict[str, Path] = {}
    low, high = reading.score_range or (0, 1)
    for label, path in logs:
        if "content" not in label:
            raise InputError(f"{path} is a log, so say which arm it is, as in: none={path}")
        kind = str(log_kind(path))
        log = read_log(path, kind, reading.metric)
        reducers.setdefault(log.reducer, path)
        table = log.samples.with_columns(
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
        outcomes.notices.extend(_remarks(path, log))
        tables.append(table)
        outcomes.sources.append({"kind": kind, "name": str(path), **label})
    if len(reducers) > 1:
        ways = listing([f"{name} in {path}" for name, path in reducers.items()])
        raise InputError(
            f"The logs reduce their epochs in different ways: {ways}. Score them alike, or average "
            "the epochs with --metric SCORER,mean"
        )
    table, notices = paired(tables)
    outcomes.notices += notices
    doubt = pl.coalesce("doubt", pl.when(pl.col("score") < 1).then("doubt_if_lost"))
    outcomes.table = conform(table.with_columns(doubt).drop("doubt_if_lost"))
    return outcomes


def _remarks(path: Path, log: Log) -> Iterator[Notice]:
    by_task = log.samples.group_by("task").agg(pl.col("score").mean())
    mean = by_task.select(pl.col("score").mean()).item()
    if log.absent:
        message = f"{path.name} holds {len(log.samples)} samples; its run had {log.absent} more."
        yield Notice(kind="missing_tasks", message=message)
    elif log.reported is not None and mean is not None and abs(mean - log.reported) > 1e-6:
        message = (
            f"{path.name} reports {log.reported:.4g}, but the mean of its samples' scores is "
            f"{mean:.4g}. It is those scores that are compared."
        )
        yield Notice(kind="other_mean", message=message)
