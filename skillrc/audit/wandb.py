"""An audit's runs in W&B: one for each cell, and one for the analysis."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from skillrc.audit.estimator import Estimator
from skillrc.audit.few_tasks import on_these_tasks
from skillrc.audit.loading_report import SELDOM_LOADED
from skillrc.audit.panel import tidy
from skillrc.audit.results import Analysis, analyze_study
from skillrc.base.hashing import digest
from skillrc.report.files import outcomes_csv, results_json
from skillrc.report.labels import AnyRow, Row, executor_label, row_label
from skillrc.report.wandb import as_table
from skillrc.sources.outcomes import NOT_RUN, SharedPlan
from skillrc.sources.studies import Study
from skillrc.sources.wandb import Manifest, pack_rows, shareable
from skillrc.store.folder import StudyFolder
from skillrc.tracking.cells import METRICS, Naming, Running
from skillrc.tracking.records import Table, Upload

_INTERVAL = ("estimate", "low", "high")
_COLUMNS = {
    "means": ("executor", "content", "mean", "tasks", "episodes"),
    "effects": ("executor", "effect", *_INTERVAL, "verdict", "tasks"),
    "gaps": ("executor", "reference", "effect", *_INTERVAL, "reading", "tasks"),
    "warnings": ("kind", "message"),
}
_LOADING = ("executor", "content", "rate", "low", "high", "episodes", "unknown", "tasks")
_SHOWN = ("task", "family", "repeat", "end", *METRICS, "loaded", "error", "episode")
_MOST_POINTS = 20


def audit_runs(analysis: Analysis, folder: StudyFolder) -> list[Upload]:
    """The cells' runs, and then the analysis run. They hold only what may be shared."""
    study = analysis.study
    assert study
    naming = Naming(folder, study.plan)
    shared = shareable(study, analysis.results["footprint"])
    in_doubt = any("in_doubt" in it for it in analysis.results["means"])
    if (
        in_doubt
        or "next_step" in analysis.results
        or any(it["kind"] == SELDOM_LOADED for it in analysis.results["warnings"])
        or not shared.table.equals(study.table)
        or shared.plan.warnings != study.plan.warnings
    ):
        # The local warnings and advice quote what must not be shared.
        analysis = analyze_study(shared)
    cells = list(_cell_runs(shared, analysis, naming))
    return [*cells, _analysis_run(shared, analysis, naming, cells)]


def _analysis_run(
    study: Study, analysis: Analysis, naming: Naming, cells: Sequence[Upload]
) -> Upload:
    results: AnyRow = analysis.results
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
    own = [on_these_tasks(it) for it in analysis.results["effects"]]
    for row in own:
        name = f"these_tasks/{row_label(results, row).replace('.', '_')}/{row['effect']}"
        summary |= {f"{name}/{it}": row[it] for it in ("verdict", "p", "low", "high")}
    tables["these_tasks"] = _table({**results, "effects": own}, "effects", _COLUMNS["effects"])
    for row in results["loading"]:
        label = row_label(results, row).replace(".", "_")
        known = (it for it in ("rate", "low", "high") if row[it] is not None)
        summary |= {f"loading/{label}/{row['content']}/{it}": row[it] for it in known}
    if results["loading"]:
        tables["loading"] = _table(results, "loading", _LOADING)
    return Upload(
        heading=naming.analysis(any(it["simulated"] for it in results["executors"])),
        data=manifest.model_dump_json(),
        failed=not results["complete"],
        summary=summary,
        tables={**tables, "tasks": _tasks(analysis)},
        files={
            "results.json": results_json(results),
            "outcomes.csv": outcomes_csv(analysis.outcomes.table),
        },
    )


def _table(results: AnyRow, name: str, columns: Sequence[str]) -> Table:
    rows = [
        {column: row.get(column) for column in columns} | row.get("where", {})
        for row in results[name]
    ]
    for row in rows:
        for column in row.keys() & {"executor", "reference"}:
            row[column] = executor_label(results, row[column])
    return as_table(rows or _empty(columns))


def _tasks(analysis: Analysis) -> Table:
    """Each arm's mean score on each task that the analysis uses."""
    frames = []
    for part in analysis.parts:
        families = pl.Series(part.family_names).gather(part.families)
        for panel in part.panels:
            scores = panel.arm_means()
            if (gain := panel.differences().get("gain")) is not None:
                scores["gain"] = gain
            label = executor_label(analysis.results, panel.executor)
            levels = {"executor": label, **part.where.get("where", {})}
            frame = pl.DataFrame({"task": part.tasks, "family": families, **scores}).fill_nan(None)
            named = (pl.lit(level).alias(factor) for factor, level in levels.items())
            frames.append(frame.filter(panel.usable).select(*named, pl.all()))
    return as_table(pl.concat(frames, how="diagonal") if frames else _empty(["executor", "task"]))


def _empty(columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


def _cell_runs(study: Study, analysis: Analysis, naming: Naming) -> Iterator[Upload]:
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
    """A cell's means over the analysed tasks, so that a chart in W&B agrees with the report."""
    pair, arm = levels["demo_pair"], levels["content"]
    for part in analysis.parts:
        if part.where.get("where", {}).items() <= levels.items():
            for panel in part.panels:
                own = panel.holding(arm)
                if own.executor == levels["executor"] and arm in own.arms and pair in own.pairs:
                    values = {it: own.task_means(it, pair)[own.arm(arm)] for it in METRICS}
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
