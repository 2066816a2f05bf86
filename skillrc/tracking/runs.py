"""Opens a study's runs for writing, and reads them back. Runs in the worker."""

import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import wandb

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest
from skillrc.tracking.cells import STEP
from skillrc.tracking.process import patience, report_progress
from skillrc.tracking.records import (
    ANALYSIS,
    ATTRIBUTION,
    EVOLUTION,
    Address,
    Heading,
    Listed,
    Mirroring,
    Pulled,
    WandbError,
    check_format,
    data_file,
)

_SEND_SECONDS = 5
# W&B limits a project's requests, and each open run sends its own.
_MOST_SENDS_A_SECOND = 10
AT_ONCE = 8
_PAGE = 100


def refuse_older_copy(job: Mirroring, known: dict[str, Listed]) -> None:
    """Refuses to overwrite runs that a later launch of the study has logged."""
    if (newest := max((run.launch for run in known.values()), default=0)) > job.launch:
        raise WandbError(
            f"it has launch {newest} of this study, and this folder ends at launch {job.launch}; "
            "use the newer copy of the folder, or another project"
        )


class Opener:
    def __init__(self, job: Mirroring, known: dict[str, Listed], at_once: int = 1) -> None:
        self._job, self._known = job, known
        self._pause = max(_SEND_SECONDS, at_once / _MOST_SENDS_A_SECOND)
        self._suffix = ""

    def open(self, heading: Heading) -> wandb.Run:
        if known := self._known.get(heading.part):
            return _open(self._job, heading, known.id, self._pause)
        name = f"{self._job.address.study_id}-{heading.part}"
        try:
            return _open(self._job, heading, name + self._suffix, self._pause)
        except wandb.Error as error:
            if "deleted" not in str(error):
                raise
        # A deleted run's id can never be used again. Finding that out is slow, so it is done once.
        self._suffix = f"-{uuid.uuid4().hex[:6]}"
        return _open(self._job, heading, name + self._suffix, self._pause)


def log_point(run: wandb.Run, point: dict[str, Any]) -> None:
    """Steps count episodes or rounds, and the client drops a step that a resumed run has passed."""
    run.log(point, step=point[STEP if STEP in point else "episodes"], commit=True)


def _open(job: Mirroring, heading: Heading, name: str, pause: float) -> wandb.Run:
    report_progress()
    run = wandb.init(
        entity=job.address.entity,
        project=job.address.project,
        group=job.address.study,
        id=name,
        name=heading.name,
        job_type=heading.job_type,
        tags=["simulated"] if heading.config["simulated"] else None,
        config={**heading.config, "part": heading.part, "launch": job.launch},
        dir=job.home if job.online else job.folder,
        mode="online" if job.online else "offline",
        resume="allow" if job.online else None,
        reinit="create_new",
        # The command line, the console and the git remote can all hold keys.
        settings=wandb.Settings(
            program="skillrc",
            console="off",
            disable_git=True,
            save_code=False,
            label_disable=True,
            symlink=False,
            use_dot_wandb=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            x_file_stream_transmit_interval=pause,
            init_timeout=patience() / 2,
        ),
    )
    report_progress()
    return run


class Server:
    def __init__(self, address: Address) -> None:
        report_progress()
        self._api = wandb.Api(timeout=max(1, int(patience() / 3)))
        entity = address.entity or self._api.settings["entity"] or self._api.default_entity
        if not entity:
            raise InputError("This W&B account has no default entity. Name one.")
        self.address = address.model_copy(update={"entity": entity})
        self._handles: dict[str, Any] = {}

    def own_runs(self) -> dict[str, Listed]:
        """The runs of the study with this address's id, by part."""
        runs = self._list({"group": self.address.study}) or []
        mine = [run for run in runs if run.config["study_id"] == self.address.study_id]
        for run in mine:
            check_format(run.config.get("format"), self.address)
        return {run.part: run for run in sorted(mine, key=lambda run: run.launch)}

    def find(self) -> list[Listed]:
        """The runs of the one study that a user's address stands for."""
        address = self.address
        runs = self._list({"group": address.study})
        if runs is None:
            raise InputError(
                f"W&B has no project {address.entity}/{address.project} that you may read. "
                "Check both names, and who is logged in."
            )
        if not runs:
            names = {run.config["study"] for run in self._list({"jobType": ANALYSIS}) or ()}
            way_on = (
                suggest(address.study, names) if names else "Upload it with skillrc wandb sync."
            )
            raise InputError(
                f"{address.entity}/{address.project} has no study {address.study}. {way_on}"
            )
        chosen = [run for run in runs if address.study_id in (None, run.config["study_id"])]
        if len({run.config["study_id"] for run in chosen}) != 1:
            started = {run.config["study_id"]: run.config.get("started") for run in runs}
            choices = ", ".join(
                f"{address.model_copy(update={'study_id': study_id})} (started {time})"
                for study_id, time in started.items()
            )
            problem = "names several studies" if chosen else "names no study"
            raise InputError(f"{address} {problem}. Choose from: {choices}.")
        for run in chosen:
            check_format(run.config.get("format"), address)
        self.address = address.model_copy(update={"study_id": chosen[0].config["study_id"]})
        return chosen

    def pull(self) -> Pulled:
        runs = self.find()
        if any(run.config.get(EVOLUTION) for run in runs):
            raise InputError(
                f"{self.address} is an evolution study, and W&B has only its curves. Name its "
                "folder instead."
            )
        if any(run.config.get(ATTRIBUTION) for run in runs):
            raise InputError(
                f"{self.address} is an attribution, and W&B has only its effects. Name its folder "
                "instead."
            )
        return Pulled(address=self.address, runs=self.with_data(runs))

    def with_data(self, runs: Iterable[Listed]) -> list[Listed]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(lambda it: it.model_copy(update={"data": self._data(it)}), runs))

    def _list(self, filters: dict[str, str]) -> list[Listed] | None:
        """The runs that skillrc wrote, or None if there is no such project."""
        report_progress()
        self._api.flush()
        path = f"{self.address.entity}/{self.address.project}"
        found = {}
        try:
            # Lazily, each run's config and summary would take a request of their own.
            for run in self._api.runs(path, filters, per_page=_PAGE, lazy=False):
                report_progress()
                if {"study", "study_id", "part", "launch"} <= run.config.keys():
                    self._handles[run.id] = run
                    found[run.id] = Listed(
                        id=run.id, state=run.state, config=run.config, summary=run.summary_metrics
                    )
        except ValueError as error:
            if "Could not find project" not in str(error):
                raise
            return None
        return list(found.values())

    def _data(self, run: Listed) -> str | None:
        if not (expected := run.summary.get("data")):
            return None
        file = next(iter(self._handles[run.id].files([data_file(expected)])), None)
        report_progress()
        # The server describes a file that it lacks as an empty one.
        if file is None or not file.size:
            return None
        with TemporaryDirectory() as folder:
            try:
                file.download(folder).close()
            except wandb.Error as error:
                raise WandbError(f"a file of run {run.id} cannot be fetched: {error}") from None
            text = Path(folder, file.name).read_bytes().decode(errors="replace")
        report_progress()
        return text if digest(text) == expected else None
