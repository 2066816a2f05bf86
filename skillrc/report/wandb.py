"""Mirrors a study to Weights & Biases. The study folder stays the truth."""

import base64
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from skillrc.audit.effects import Estimator
from skillrc.audit.panel import tidy
from skillrc.audit.results import Analysis, analyze_study
from skillrc.base.hashing import digest
from skillrc.report.figures import Picture, render
from skillrc.report.files import outcomes_csv, results_json
from skillrc.report.labels import Row, executor_label, row_label
from skillrc.sources.outcomes import NOT_RUN, SharedPlan
from skillrc.sources.studies import Study
from skillrc.sources.wandb import Manifest, pack_rows, shareable
from skillrc.store.evolution import SPLITS, unscored
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import locked_file
from skillrc.store.plan import Plan
from skillrc.tracking.cells import METRICS, Naming, Running, history
from skillrc.tracking.process import LOCK, ask, patience
from skillrc.tracking.records import (
    ATTRIBUTION,
    FORMAT,
    Address,
    Mirroring,
    Table,
    Upload,
    WandbError,
    outdated,
)

# Data frames as W&B's tables.


def as_table(frame: pl.DataFrame) -> Table:
    columns = {name: _kind(kind) for name, kind in frame.schema.items()}
    return Table(columns=columns, rows=frame.fill_nan(None).rows())


def _kind(kind: pl.DataType) -> Literal["text", "number", "flag"]:
    return "number" if kind.is_numeric() else "flag" if kind == pl.Boolean else "text"


# What the analysis run holds.

_INTERVAL = ("estimate", "low", "high")
_COLUMNS = {
    "means": ("executor", "content", "mean", "tasks", "episodes"),
    "effects": ("executor", "effect", *_INTERVAL, "verdict", "verdict_holm", "tasks"),
    "gaps": ("executor", "reference", "effect", *_INTERVAL, "reading", "tasks"),
    "warnings": ("kind", "message"),
}


def analysis_upload(
    study: Study,
    analysis: Analysis,
    pictures: Sequence[Picture],
    naming: Naming,
    cells: Sequence[Upload],
) -> Upload:
    results = analysis.results
    assert isinstance(study.plan, SharedPlan)
    manifest = Manifest(
        plan=study.plan,
        notices=study.notices,
        standing=study.standing,
        cells={cell.heading.part: digest(cell.data) for cell in cells},
    )
    summary = {
        "complete": results["complete"],
        "analysed_tasks": results["tasks"],
        "conclusion": " ".join(it["sentence"] for it in results["conclusions"]),
    }
    if stopping := results["stopping"]:
        summary |= {f"stopping/{it}": stopping[it] for it in ("look", "reason", "episodes_saved")}
    for kind in ("effects", "gaps"):
        for row in results[kind]:
            label = row_label(results, row).replace(".", "_")
            summary |= {f"{kind}/{label}/{row['effect']}/{it}": row[it] for it in _INTERVAL}
    tables = {name: _table(results, name, columns) for name, columns in _COLUMNS.items()}
    return Upload(
        heading=naming.analysis(any(it["simulated"] for it in results["executors"])),
        data=manifest.model_dump_json(),
        failed=not results["complete"],
        summary=summary,
        tables={**tables, "tasks": _tasks(analysis)},
        figures={it.name: base64.b64encode(it.png).decode() for it in pictures},
        files={
            "results.json": results_json(results),
            "outcomes.csv": outcomes_csv(analysis.outcomes.table),
        },
    )


def _table(results: Row, name: str, columns: Sequence[str]) -> Table:
    rows = [
        {column: row[column] for column in columns} | row.get("where", {}) for row in results[name]
    ]
    for row in rows:
        for column in row.keys() & {"executor", "reference"}:
            row[column] = executor_label(results, row[column])
    return as_table(pl.DataFrame(rows, infer_schema_length=None) if rows else _empty(columns))


def _tasks(analysis: Analysis) -> Table:
    """Each arm's mean score on each task that the analysis uses."""
    frames = []
    for part in analysis.parts:
        families = pl.Series(part.family_names).gather(part.families)
        for panel in part.panels:
            scores = dict(zip(panel.arms, panel.task_means(), strict=True))
            if {"true", "none"} <= scores.keys():
                scores["gain"] = scores["true"] - scores["none"]
            label = executor_label(analysis.results, panel.executor)
            levels = {"executor": label, **part.where.get("where", {})}
            frame = pl.DataFrame({"task": part.tasks, "family": families, **scores})
            named = (pl.lit(level).alias(factor) for factor, level in levels.items())
            frames.append(frame.filter(panel.usable).select(*named, pl.all()))
    return as_table(pl.concat(frames, how="diagonal") if frames else _empty(["executor", "task"]))


def _empty(columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


# What each cell's run holds.

_SHOWN = ("task", "family", "repeat", "end", *METRICS, "error", "episode")
_MOST_POINTS = 20


def cell_uploads(study: Study, analysis: Analysis, naming: Naming) -> Iterator[Upload]:
    plan, factors = study.plan, list(study.plan.cells[0].levels)
    # Cells share episodes. Each is charged to one of them, so that the runs add up to the study.
    charged = pl.col("episode").is_first_distinct() & (pl.col("end") != NOT_RUN)
    by_cell = study.table.with_columns(charged=charged).partition_by(factors, as_dict=True)
    estimator = Estimator(plan.analysis, plan.seed)
    for index, cell in enumerate(plan.cells):
        rows = by_cell[tuple(cell.levels[factor] for factor in factors)]
        scored, costs = rows.drop_nulls("score"), rows.filter("charged")["cost"]
        summary: Row = {"episodes": len(scored), "planned": len(rows)}
        summary |= _means(analysis, estimator, cell.levels)
        if not costs.null_count():
            summary["cost"] = tidy(costs.to_numpy().sum())
        yield Upload(
            heading=naming.cell(index, bool(rows["simulated"].any())),
            data=pack_rows(rows.drop("charged")),
            failed=len(scored) < len(rows),
            summary=summary,
            history=list(_history(scored)),
            tables={"outcomes": as_table(rows.select("executor", "content", "demo_pair", *_SHOWN))},
        )


def _means(analysis: Analysis, estimator: Estimator, levels: dict[str, str]) -> Row:
    """Over the tasks that the analysis uses, so that a chart of the runs agrees with the report."""
    pair, arm = levels["demo_pair"], levels["content"]
    for part in analysis.parts:
        if part.where.get("where", {}).items() <= levels.items():
            for panel in part.panels:
                if (
                    panel.executor == levels["executor"]
                    and arm in panel.arms
                    and pair in panel.pairs
                ):
                    values = {it: panel.task_means(it, pair)[panel.arm(arm)] for it in METRICS}
                    return {
                        f"mean_{name}": estimator.mean(part, by_task)
                        for name, by_task in values.items()
                        if not np.isnan(by_task).all()
                    }
    return {}


def _history(scored: pl.DataFrame) -> Iterator[Row]:
    running, stride = Running(), -(-len(scored) // _MOST_POINTS)
    for values in scored.select(METRICS).iter_rows(named=True):
        running.add(values)
        if (len(scored) - running.episodes) % stride == 0:
            yield running.point()


# What an attribution's one run holds: numbers and a figure, and none of the skill's words.

_STAGES = ("screen", "confirmation")
_VERDICTS = ("helps", "hurts", "equivalent", "undecided")


def attribution_upload(results: Row, naming: Naming) -> Upload:
    from skillrc.attribution.figure import forest

    heading = naming.analysis(any(it["simulated"] for it in results["executors"]))
    settings = {f"attribute_{key}": results[key] for key in ("by", "fdr", "keep")}
    effects = _effects(results)
    # The report's own figure quotes the items.
    pictures = render({"forest": partial(forest, results, with_text=False)})
    return Upload(
        heading=heading.model_copy(
            update={"config": {**heading.config, **settings, ATTRIBUTION: True}}
        ),
        data=json.dumps({"format": FORMAT, "effects": effects}),
        failed=not results["complete"],
        summary=_summary(results),
        tables={"effects": as_table(pl.DataFrame(effects, infer_schema_length=None))}
        if effects
        else {},
        figures={it.name: base64.b64encode(it.png).decode() for it in pictures},
    )


def _effects(results: Row) -> list[Row]:
    """Neither an item's file, whose name is its author's text too."""
    items = {item["item"]: item for item in results["items"]}
    return [
        {
            "executor": executor_label(results, row["executor"]),
            **{key: items[row["item"]][key] for key in ("item", "line", "tokens", "kept")},
            **{key: row[key] for key in (*_INTERVAL, "verdict")},
            **{
                f"{stage}_{key}": row[stage][key]
                for stage in _STAGES
                for key in (*_INTERVAL, "p", "passed")
            },
        }
        for row in results["effects"]
    ]


def _summary(results: Row) -> dict[str, Any]:
    """With every key, so that a number from an earlier analysis never stays."""
    pruned, tests = results["pruned"] or {}, {row["executor"]: row for row in results["test"]}
    summary = {
        "complete": results["complete"],
        "conclusion": results["sentence"],
        **{f"pruned/{key}": pruned.get(key) for key in ("items", "tokens", "full_tokens")},
    }
    for it in results["executors"]:
        name = it["executor"]
        label, test = executor_label(results, name).replace(".", "_"), tests.get(name, {})
        counts = Counter(row["verdict"] for row in results["effects"] if row["executor"] == name)
        summary |= {f"verdicts/{label}/{verdict}": counts[verdict] for verdict in _VERDICTS}
        summary |= {f"executors/{label}/{k}": it[k] for k in ("episodes", "cost", "detectable")}
        summary |= {f"test/{label}/{key}": test.get(key) for key in (*_INTERVAL, "no_worse")}
    return summary


# What an evolution study's runs hold: numbers and figures, and none of a model's words.

_RETENTION = (*_INTERVAL, "class", "uncertain")


def evolution_uploads(
    folder: StudyFolder, plan: Plan, results: Row, figures: Iterable[Path], naming: Naming
) -> Iterator[Upload]:
    """A run for each method, and then the analysis."""
    simulated, rows = any(it["simulated"] for it in results["methods"]), []
    stored = (it for method in results["methods"] for it in folder.rounds(plan, method["method"]))
    left_out = unscored(it.scores for it in stored)
    for method in results["methods"]:
        name, summary = method["method"], _method_summary(method)
        points = history(plan, folder.rounds(plan, name)[: len(method["rounds"])], left_out)
        rows.append({"method": name + " (simulated)" * simulated, **summary})
        yield Upload(
            heading=naming.method(name, simulated),
            data=json.dumps({"format": FORMAT, "rounds": points}),
            failed=not method["complete"],
            # The client drops the rows that a run has, so they would not set its summary again.
            summary={**(points[-1] if points else {}), **summary},
            history=points,
        )
    below = {f"below_no_skill/{key}": it for key, it in results["below_no_skill"].items()}
    table = pl.DataFrame(rows, infer_schema_length=None)
    yield Upload(
        heading=naming.analysis(simulated),
        data=json.dumps({"format": FORMAT, "methods": rows, "rounds": _reached(results)}),
        failed=not results["complete"],
        summary={"complete": results["complete"], **below},
        tables={"methods": as_table(table)},
        figures={it.stem: base64.b64encode(it.read_bytes()).decode() for it in figures},
    )


def _reached(results: Row) -> dict[str, int]:
    """The figures change with every round, and the run must then be logged again."""
    return {method["method"]: len(method["rounds"]) - 1 for method in results["methods"]}


def _method_summary(method: Row) -> dict[str, Any]:
    """With every key, so that a number from an earlier analysis never stays."""
    reported = method["checkpoint"] or {}
    gains, retention = reported.get("gains", {}), reported.get("retention") or {}
    return {
        "complete": method["complete"],
        **{f"reported/{key}": reported.get(key) for key in ("round", *SPLITS)},
        **{
            f"reported/gain/{split}/{key}": gains.get(split, {}).get(key)
            for split in SPLITS
            for key in _INTERVAL
        },
        **{f"retention/{key}": retention.get(key) for key in _RETENTION},
    }


_LOCK_SECONDS = 0.2


def mirror(
    study: Study,
    analysis: Analysis,
    pictures: Sequence[Picture],
    address: Address,
    *,
    online: bool,
) -> Address:
    """Logs the runs that have changed. Returns where they are, with entity and id filled in."""
    folder = study.folder
    assert folder
    naming = Naming(folder, study.plan)
    return _send(folder, naming, uploads(study, analysis, pictures, naming), address, online)


def mirror_evolution(
    folder: StudyFolder, results: Row, report: Path, address: Address, *, online: bool
) -> Address:
    """Likewise. `report` is the folder that the report on these results was written to."""
    plan = folder.require_plan()
    naming = Naming(folder, plan)
    ours = ("curves*.png", "methods.png", "retention.png")
    figures = [path for name in ours for path in sorted((report / "figures").glob(name))]
    runs = list(evolution_uploads(folder, plan, results, figures, naming))
    return _send(folder, naming, runs, address, online)


def mirror_attribution(
    folder: StudyFolder, results: Row, address: Address, *, online: bool
) -> Address:
    """Likewise, as one run."""
    naming = Naming(folder, folder.require_plan())
    return _send(folder, naming, [attribution_upload(results, naming)], address, online)


def _send(
    folder: StudyFolder, naming: Naming, runs: list[Upload], address: Address, online: bool
) -> Address:
    job = Mirroring(
        folder=folder.path.absolute(),
        launch=folder.newest_launch(),
        address=address.model_copy(update={"study_id": naming.study_id}),
        online=online,
        uploads=runs,
    )
    with _turn(folder) as lock:
        if not online:
            job = job.model_copy(update={"uploads": outdated(job)})
        if not job.uploads:
            return job.address
        return Address.model_validate(ask("upload", job, job.home, holding=(lock,)))


def uploads(
    study: Study, analysis: Analysis, pictures: Sequence[Picture], naming: Naming
) -> list[Upload]:
    shared = shareable(study, analysis.results["footprint"])
    if not shared.table.equals(study.table) or shared.plan.warnings != study.plan.warnings:
        # The local warnings quote what must not be shared.
        analysis = analyze_study(shared)
    cells = list(cell_uploads(shared, analysis, naming))
    return [*cells, analysis_upload(shared, analysis, pictures, naming, cells)]


@contextmanager
def _turn(folder: StudyFolder) -> Iterator[int]:
    deadline = time.monotonic() + patience()
    while time.monotonic() < deadline:
        with locked_file(folder, LOCK, wait=False) as file:
            if file:
                yield file.fileno()
                return
        time.sleep(_LOCK_SECONDS)
    raise WandbError("another process is mirroring this study")
