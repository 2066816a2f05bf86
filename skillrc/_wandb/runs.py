"""Opens a study's runs for writing. Runs in the worker."""

import uuid
from typing import Any

import wandb

from skillrc._wandb.lifeline import report_progress
from skillrc._wandb.process import patience
from skillrc._wandb.records import Heading, Listed, Mirroring, WandbError
from skillrc._wandb.rounds import STEP

_SEND_SECONDS = 5
# W&B limits a project's requests, and each open run sends its own.
_MOST_SENDS_A_SECOND = 10


def refuse_older_copy(job: Mirroring, known: dict[str, Listed]) -> None:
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
