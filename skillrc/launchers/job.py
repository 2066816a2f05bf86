"""What a submitted job is told, and what it then does."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from submitit.slurm.slurm import SlurmJobEnvironment

from skillrc.base.errors import InputError, UnfinishedError
from skillrc.base.secrets import redact_error, redact_logs
from skillrc.config.arguments import quote
from skillrc.engine.recorder import interruption
from skillrc.kinds import kind_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Ending, Start
from skillrc.study.design import Design
from skillrc.study.servers import run_server
from skillrc.tracking.process import default_mode, live_mirror, logged_in, patience
from skillrc.tracking.records import Address, WandbError, check_names

# Lets a Slurm job finish its calls in flight before it is requeued.  submitit would ignore the
# SIGTERM that announces a preemption, and leave at once on the signal that announces the time
# limit. Either way, paid replies would be lost.

# Twice Slurm's usual wait between its SIGTERM and its SIGKILL.
_SECONDS_TO_BE_KILLED = 60


def run_through_preemption(work: Callable[[], None], notice: int) -> None:
    """`work` should return soon after `interruption` is set, and must resume if called again."""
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


# What the jobs of a launch do.


def check_wandb(design: Design) -> None:
    """Before anything is spent."""
    mode = design.wandb.mode or default_mode()
    if mode == "online" and not logged_in():
        raise InputError("wandb.mode=online needs a login. Run wandb login, or leave the mode out.")
    if design.analysis_source == "wandb" and mode != "online":
        raise InputError(
            f"analysis.source=wandb needs the runs online, but W&B is {mode}. Run wandb login and "
            "set wandb.mode=online, or leave analysis.source out."
        )
    if mode != "disabled":
        check_names(design.wandb.entity, design.wandb.project)
        patience()


class MirrorError(Exception):
    """The results are on disk, but not in W&B."""


def run_episodes(folder: StudyFolder, launch: int, job: int) -> None:
    design = Design.model_validate(folder.launch(launch).design)
    kind = kind_of(design)
    is_live = kind.mirrors_live and (design.wandb.mode or default_mode()) == "online"
    mirror = live_mirror(folder, launch, _address(design, folder)) if is_live else nullcontext()
    with mirror:
        kind.run_job(folder, launch, job)


def run_analysis(folder: StudyFolder, launch: int, *, mirror: bool = True) -> None:
    """Writes the report, and that of the study which this one follows up, and mirrors them."""
    design = Design.model_validate(folder.launch(launch).design)
    mode = (design.wandb.mode or default_mode()) if mirror else "disabled"
    folders = dict.fromkeys([design.folder, design.whole_folder])
    senders = {it: kind_of(it.require_plan()).finish(design) for it in folders}
    with _failing_as_a_mirror():
        if design.analysis_source == "wandb" and mode != "online":
            raise WandbError(f"it is {mode} where the analysis ran")
        for study, send in reversed(senders.items()) if mode != "disabled" else ():
            send(_address(design, study), mode == "online")


@contextmanager
def _failing_as_a_mirror() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, WandbError | InputError) else f"{type(error).__name__}: "
        raise MirrorError(redact_error(f"{kind}{error}")) from None


def _address(design: Design, folder: StudyFolder) -> Address:
    study = design.test_of if design.test_of and folder == design.whole_folder else design.study
    return Address(entity=design.wandb.entity, project=design.wandb.project, study=study)


ANALYSIS = "analysis"


def job_logs(design: Design) -> Path:
    """Beside the study folder, which must hold none of submitit's pickles."""
    return (design.output_dir.expanduser() / ".jobs" / design.whole_folder.path.name).absolute()


def job_overrides(design: Design, launch: int, role: str) -> list[str]:
    """`role` is an episode job's number, `analysis`, or a server's name."""
    return [
        f"hydra.sweep.dir={quote(str(job_logs(design)))}",
        f"+job.folder={quote(str(design.folder.path.absolute()))}",
        f"+job.launch={launch}",
        f"+job.role={quote(role)}",
    ]


def play_role(folder: StudyFolder, launch: int, role: str, notice: int | None) -> None:
    """`notice` is None off Slurm, and on it the seconds from its warning to the time limit."""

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
            run_through_preemption(partial(_work, folder, launch, role), notice)
    except UnfinishedError as error:
        method = folder.launch(launch).jobs[int(role)].method
        end(Ending(problem=f"{method}: {error}", paused=True))
        return
    except Exception as error:
        trace = traceback.format_exc()
        print(cleaned := redact_error(trace), file=sys.stderr)
        if isinstance(error, MirrorError):
            end(Ending(problem=mirror_problem(error, folder), results_written=True))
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


def mirror_problem(error: MirrorError, folder: StudyFolder) -> str:
    return f"Logging to W&B failed ({error}). To try again: skillrc wandb sync {folder.path}"
