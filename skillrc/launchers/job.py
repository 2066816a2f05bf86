"""What a submitted job is told, and what it then does: play episodes, serve, or analyse."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from submitit.slurm.slurm import SlurmJobEnvironment

from skillrc.base.errors import UnfinishedError
from skillrc.base.secrets import redact_error, redact_logs
from skillrc.config.arguments import quote
from skillrc.engine.recorder import interruption
from skillrc.kinds import kind_of
from skillrc.launchers.analysis import (
    ANALYSIS,
    MirrorError,
    run_analysis,
    wandb_address,
    wandb_mode,
)
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Ending, Start
from skillrc.study.design import Design
from skillrc.study.servers import run_server
from skillrc.tracking.process import live_mirror

# Twice Slurm's usual wait between its SIGTERM and its SIGKILL.
_SECONDS_TO_BE_KILLED = 60


def job_logs(design: Design) -> Path:
    """Where submitit keeps its logs: beside the study folder, which must hold no pickles."""
    return (design.output_dir.expanduser() / ".jobs" / design.whole_folder.path.name).absolute()


def job_overrides(design: Design, launch: int, role: str) -> list[str]:
    """A job's arguments. `role` is an episode job's number, `analysis`, or a server's name."""
    return [
        f"hydra.sweep.dir={quote(str(job_logs(design)))}",
        f"+job.folder={quote(str(design.folder.path.absolute()))}",
        f"+job.launch={launch}",
        f"+job.role={quote(role)}",
    ]


def play_role(folder: StudyFolder, launch: int, role: str, notice: int | None) -> None:
    """Does a job's work, and leaves a note of how it ended.

    `notice` is None off Slurm, and on it the seconds from its warning to the time limit.
    """

    def end(ending: Ending) -> None:
        with suppress(OSError):
            folder.write_note(launch, f"ended-{role}", ending)

    redact_logs()
    try:
        if notice is None:
            _work(folder, launch, role)
        else:
            requeues = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            folder.write_note(launch, f"started-{role}", Start(requeues=requeues))
            _run_through_preemption(partial(_work, folder, launch, role), notice)
    except UnfinishedError as error:
        method = folder.launch(launch).jobs[int(role)].method
        end(Ending(problem=f"{method}: {error}", paused=True))
        return
    except Exception as error:
        trace = traceback.format_exc()
        print(cleaned := redact_error(trace), file=sys.stderr)
        if isinstance(error, MirrorError):
            end(Ending(problem=error.explained(folder), results_written=True))
        else:
            end(Ending(problem=f"Job {role} failed: {type(error).__name__}: {error}"))
        if notice is None and cleaned == trace:
            raise
        if notice is None:
            # submitit logs and pickles whatever is raised.
            raise RuntimeError(redact_error(f"{type(error).__name__}: {error}")) from None
        # Hydra would swallow the error, and Slurm would call the job completed.
        raise SystemExit(1) from None
    end(Ending(results_written=role == ANALYSIS))


def _work(folder: StudyFolder, launch: int, role: str) -> None:
    if role.isdecimal():
        run_episodes(folder, launch, int(role))
    elif role != ANALYSIS:
        run_server(folder, launch, role, on_a_cluster=True, interrupted=interruption.is_set)
    # A later launch has its own analysis, and its jobs may be writing already.
    elif folder.newest_launch() == launch:
        run_analysis(folder, launch)


def run_episodes(folder: StudyFolder, launch: int, job: int) -> None:
    design = Design.model_validate(folder.launch(launch).design)
    kind = kind_of(design)
    is_live = kind.mirrors_live and wandb_mode(design) == "online"
    mirror = (
        live_mirror(folder, launch, wandb_address(design, folder)) if is_live else nullcontext()
    )
    with mirror:
        kind.run_job(folder, launch, job)


def _run_through_preemption(work: Callable[[], None], notice: int) -> None:
    """Lets a Slurm job finish its calls in flight before it is requeued.

    submitit would ignore the SIGTERM of a preemption, and leave at once on the warning of the time
    limit. Either way, paid replies would be lost. `work` must return soon after `interruption` is
    set, and resume if it is called again.
    """
    warning = signal.Signals[f"SIG{SlurmJobEnvironment.USR_SIG}"]
    submitits, warned = signal.getsignal(warning), False
    assert callable(submitits)

    def requeue(*_: object) -> None:
        signal.alarm(0)
        submitits(warning, None)

    def on_warning(*_: object) -> None:
        nonlocal warned
        warned = True
        interruption.set()
        # A slow call must not make the job miss its chance to requeue.
        signal.alarm(max(1, notice * 3 // 4))

    signal.signal(signal.SIGALRM, requeue)
    signal.signal(warning, on_warning)
    signal.signal(signal.SIGTERM, lambda *_: interruption.set())
    while True:
        try:
            work()
        except Exception:
            # Slurm signals our children too, such as W&B's client. Their death is no failure.
            if not interruption.is_set():
                raise
        if not interruption.is_set():
            return
        # A job that left now might count as completed, and not be requeued.
        deadline = time.monotonic() + _SECONDS_TO_BE_KILLED
        while not warned and time.monotonic() < deadline:
            time.sleep(0.1)
        if warned:
            requeue()
        interruption.clear()
