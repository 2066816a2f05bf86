"""Mirrors a report to Weights & Biases. The study folder stays the truth."""

import base64
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from skillrc.report.labels import Row
from skillrc.report.model import Report
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import locked_file
from skillrc.tracking.process import LOCK, ask, patience
from skillrc.tracking.records import Address, Mirroring, Table, WandbError, outdated

if TYPE_CHECKING:
    import polars as pl

_LOCK_SECONDS = 0.2


def mirror(report: Report, folder: StudyFolder, address: Address, online: bool) -> Address:
    """Logs the runs that have changed. Returns where they are, with entity and id filled in."""
    *runs, analysis = report.wandb_runs(folder)
    figures = {
        name: base64.b64encode(picture.png).decode()
        for name, figure in report.figures.items()
        if (picture := (figure.public or figure).picture)
    }
    job = Mirroring(
        folder=folder.path.absolute(),
        launch=folder.newest_launch(),
        address=address.model_copy(update={"study_id": analysis.heading.config["study_id"]}),
        online=online,
        uploads=[*runs, analysis.model_copy(update={"figures": figures})],
    )
    with _locked(folder) as lock:
        if not online:
            job = job.model_copy(update={"uploads": outdated(job)})
        if not job.uploads:
            return job.address
        return Address.model_validate(ask("upload", job, job.home, holding=(lock,)))


def as_table(rows: "pl.DataFrame | Sequence[Row]") -> Table:
    """A table for a run, from a data frame or from rows."""
    import polars as pl

    frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
    columns: dict[str, Literal["text", "number", "flag"]] = {
        name: "number" if kind.is_numeric() else "flag" if kind == pl.Boolean else "text"
        for name, kind in frame.schema.items()
    }
    return Table(columns=columns, rows=frame.fill_nan(None).rows())


@contextmanager
def _locked(folder: StudyFolder) -> Iterator[int]:
    """Waits until no other process mirrors this study. Yields the lock's file descriptor."""
    deadline = time.monotonic() + patience()
    while time.monotonic() < deadline:
        with locked_file(folder, LOCK, wait=False) as file:
            if file:
                yield file.fileno()
                return
        time.sleep(_LOCK_SECONDS)
    raise WandbError("another process is mirroring this study")
