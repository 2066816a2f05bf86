"""Mirrors a report to Weights & Biases. The study folder stays the truth."""

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from skillrc.report.labels import Row
from skillrc.report.model import Report
from skillrc.store.folder import StudyFolder
from skillrc.tracking.process import Uploader
from skillrc.tracking.records import Address, Table

if TYPE_CHECKING:
    import polars as pl


def mirror(report: Report, folder: StudyFolder, address: Address, uploader: Uploader) -> Address:
    """Logs the runs that have changed. Returns where they are, with entity and id filled in."""
    if not (runs := report.wandb_runs(folder)):
        return address
    *parts, analysis = runs
    figures = {
        name: base64.b64encode(picture.png).decode()
        for name, figure in report.figures.items()
        if (picture := (figure.public or figure).picture)
    }
    address = address.model_copy(update={"study_id": analysis.heading.config["study_id"]})
    return uploader.upload(address, [*parts, analysis.model_copy(update={"figures": figures})])


def as_table(rows: "pl.DataFrame | Sequence[Row]") -> Table:
    """A table for a run, from a data frame or from rows."""
    import polars as pl

    frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
    columns: dict[str, Literal["text", "number", "flag"]] = {
        name: "number" if kind.is_numeric() else "flag" if kind == pl.Boolean else "text"
        for name, kind in frame.schema.items()
    }
    return Table(columns=columns, rows=frame.fill_nan(None).rows())
