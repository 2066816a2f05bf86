"""Keeps one offline run for each cell. Such a run cannot be resumed, so it is replaced."""

import shutil
from pathlib import Path

from skillrc._base.hashing import digest
from skillrc._wandb.records import Mirroring, Upload


def outdated(job: Mirroring) -> list[Upload]:
    *cells, analysis = job.uploads
    logged = {path.name for path in job.home.glob("offline-run-*/skillrc-*")}
    changed = [cell for cell in cells if _mark(job, cell) not in logged]
    return [*changed, analysis] if changed or _mark(job, analysis) not in logged else []


def mark_logged(job: Mirroring, upload: Upload, folder: Path) -> None:
    (log,) = folder.glob("*.wandb")
    # W&B's own sync would send the old run and the new in any order.
    for twin in folder.parent.glob(f"offline-run-*/{log.name}"):
        if twin != log:
            shutil.rmtree(twin.parent, ignore_errors=True)
    (folder / _mark(job, upload)).touch()


def _mark(job: Mirroring, upload: Upload) -> str:
    return f"skillrc-{digest(job.address.model_dump(), upload.version())}"
