"""Brings a study's runs up to date, online or in its folder. Runs in the worker."""

import base64
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import wandb

from skillrc.base.hashing import digest
from skillrc.tracking.process import patience, report_progress
from skillrc.tracking.records import (
    FORMAT,
    Address,
    Listed,
    Mirroring,
    Table,
    Upload,
    WandbError,
    data_file,
    mark_logged,
)
from skillrc.tracking.runs import AT_ONCE, Opener, Server, log_point, refuse_older_copy

_TYPES = {"text": str, "number": float, "flag": bool}


def upload(job: Mirroring) -> Address:
    if not job.online:
        folders = _log_all(Opener(job, {}), job.uploads, at_once=1)
        # Only then are the files whole.
        wandb.teardown()
        for run, folder in zip(job.uploads, folders, strict=True):
            mark_logged(job, run, folder)
        return job.address
    server = Server(job.address)
    job = job.model_copy(update={"address": server.address})
    known = server.own_runs()
    refuse_older_copy(job, known)
    *cells, analysis = job.uploads
    opener = Opener(job, known)
    outdated = _lacking(server, cells, known)
    _log_and_confirm(server, opener, outdated)
    # The analysis run vouches for the cells, so it comes last, and is never behind one of them.
    if (
        outdated
        or _lacking(server, [analysis], known)
        or any(run.launch > known[analysis.heading.part].launch for run in known.values())
    ):
        _log_and_confirm(server, opener, [analysis])
    wandb.teardown()
    # All of it has arrived. After a failure, the client's logs stay.
    shutil.rmtree(job.home, ignore_errors=True)
    return job.address


def _lacking(server: Server, uploads: list[Upload], known: dict[str, Listed]) -> list[Upload]:
    current = [
        run
        for it in uploads
        if (run := known.get(it.heading.part))
        and run.summary.get("version") == it.version()
        and run.state == ("failed" if it.failed else "finished")
    ]
    held = {run.part: run.data for run in server.with_data(current)}
    return [it for it in uploads if held.get(it.heading.part) != it.data]


def _log_and_confirm(server: Server, opener: Opener, uploads: list[Upload]) -> None:
    """Logs the runs and reads each back, since the client hides a refused upload."""
    _log_all(opener, uploads, AT_ONCE)
    waited, pause = 0.0, 0.5
    while uploads and (uploads := _lacking(server, uploads, server.own_runs())):
        if waited >= patience() / 2:
            raise WandbError(
                f'{len(uploads)} run(s) did not arrive whole, such as "{uploads[0].heading.name}"'
            )
        time.sleep(pause)
        waited, pause = waited + pause, min(2 * pause, patience() / 8)


def _log_all(opener: Opener, uploads: list[Upload], at_once: int) -> list[Path]:
    one_at_a_time = threading.Lock()

    def log(upload: Upload) -> Path:
        with one_at_a_time:
            run = opener.open(upload.heading)
            _fill(run, upload)
        folder = Path(run.dir).parent
        # Finishing waits for the network, so several runs do it together.
        run.finish(exit_code=int(upload.failed))
        report_progress()
        return folder

    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(log, uploads))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _fill(run: wandb.Run, upload: Upload) -> None:
    for point in upload.history:
        log_point(run, point)
    folder, data = Path(run.dir), digest(upload.data)
    artifact = wandb.Artifact(f"outcomes-{run.id}", "outcomes", metadata={"format": FORMAT})
    for name, text in {data_file(data): upload.data, **upload.files}.items():
        (folder / name).write_bytes(text.encode())
        shown = name if name in upload.files else "data.json"
        artifact.add_file(str(folder / name), shown, skip_cache=True, policy="immutable")
    run.save(folder / data_file(data), base_path=folder, policy="now")
    run.log_artifact(artifact)
    figures = {f"figures/{name}": _image(png) for name, png in upload.figures.items()}
    if figures:
        run.log(figures)
    # A number from an earlier analysis would pass for one of this.
    for key in run.summary.keys() - upload.summary.keys() - figures.keys():
        if key.startswith(("effects/", "gaps/", "figures/", "mean_", "cost")):
            del run.summary[key]
    tables = {name: _table(table) for name, table in upload.tables.items()}
    run.summary.update({**upload.summary, **tables, "data": data, "version": upload.version()})


def _image(png: str) -> wandb.Image:
    path = Path(mkdtemp(), "figure.png")
    path.write_bytes(base64.b64decode(png))
    return wandb.Image(str(path))


def _table(table: Table) -> wandb.Table:
    made = wandb.Table(
        columns=[*table.columns], dtype=[_TYPES[it] for it in table.columns.values()]
    )
    # Row by row, the client would work the types out again, which takes most of an upload's time.
    made.data = table.rows
    return made
