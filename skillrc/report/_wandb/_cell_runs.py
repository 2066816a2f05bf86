"""What each cell's run holds."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from skillrc._wandb.cells import METRICS, Naming, Running
from skillrc._wandb.records import Upload
from skillrc.report._estimator import Estimator
from skillrc.report._labels import Row
from skillrc.report._panel import tidy
from skillrc.report._results import Analysis
from skillrc.report._wandb._frames import as_table
from skillrc.sources._outcomes import NOT_RUN
from skillrc.sources._shared import pack_rows
from skillrc.sources._studies import Study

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
