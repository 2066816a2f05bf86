"""Runs a design's jobs through Hydra's launcher, and then its analysis."""

import json
import os
import signal
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hydra.plugins.launcher import Launcher
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import LocalLauncher, SlurmLauncher
from rich.console import Console

from skillrc._base.secrets import redact
from skillrc.cli._arguments import quote
from skillrc.cli._display import follow
from skillrc.cli._exits import UNFINISHED
from skillrc.cli._jobs import MirrorError, check_wandb
from skillrc.cli._summaries import print_forecast
from skillrc.report._labels import dollars
from skillrc.report._terminal import print_results
from skillrc.study._design import Design
from skillrc.study._launch import prepare_launch, preview, wait_for_jobs
from skillrc.study._progress import Progress


def job_logs(design: Design) -> Path:
    """Beside the study folder, which must hold none of submitit's pickles."""
    return (design.output_dir.expanduser() / ".jobs" / design.study).absolute()


def run_study(design: Design, launcher: Launcher) -> int:
    """Returns the exit code."""
    console, folder = Console(stderr=True), design.folder

    def say(text: str) -> None:
        console.print(redact(text), markup=False, highlight=False, emoji=False, soft_wrap=True)

    if design.dry_run:
        print_forecast(design, *preview(design, say))
        return 0
    check_wandb(design)
    with prepare_launch(design, say) as number:
        launch = folder.launch(number)
        progress = Progress(folder, launch.plan)
        say(
            f"{folder.path}: {len(launch.plan.cells)} cell(s), {len(launch.plan.tasks)} task(s), "
            f"{progress.remaining} episode(s) to play in {len(launch.jobs)} job(s)"
        )
        for notice in launch.plan.warnings:
            say(f"Note: {notice.message}")
        submitter = _Submitter(design, launcher, number)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        try:
            if launch.jobs:
                follow(progress, submitter.start(len(launch.jobs)).wait, console)
        except BaseException:
            folder.request_stop(number)
            submitter.cancel()
            say("Stopping. Waiting for the calls in flight.")
            wait_for_jobs(folder)
            raise
        analysed = submitter.analyse(len(launch.jobs))
    if analysed:
        print_results(json.loads((folder.path / "results.json").read_text()), Console())
        say(f"\nThe report is {folder.path / 'report.html'}")
    for problem in submitter.problems:
        say(problem)
    if progress.remaining:
        if reason := folder.stop_reason(number):
            say(f"Stopped: {reason}")
        way_on = "The same command again resumes."
        if folder.capped_at(number) is not None:
            way_on = (
                f"{dollars(progress.spent)} is spent, and max_cost={design.max_cost:g} does not "
                "reach further. The same command with a higher max_cost resumes."
            )
        say(f"{progress.remaining} episode(s) are left. {way_on}")
    return UNFINISHED if progress.remaining or not analysed else 0


class _Submitter:
    def __init__(self, design: Design, launcher: Launcher, launch: int) -> None:
        self._design, self._launcher, self._launch = design, launcher, launch
        self._batches: deque[Sequence[int]] = deque()
        self.problems: list[str] = []

    def start(self, count: int) -> threading.Event:
        """Submits the jobs from a thread. The event is set when they have all ended."""
        limit, lanes = min(self._design.jobs or count, count), 1
        self._batches.append(range(count))
        if isinstance(self._launcher, LocalLauncher):
            # It starts a whole batch at once, so jobs go one by one down a few lanes.
            self._batches, lanes = deque([job] for job in range(count)), limit
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, _cores() // limit)))
        elif isinstance(self._launcher, SlurmLauncher):
            params = self._launcher.params
            params["array_parallelism"] = min(params["array_parallelism"], limit)
        ended = threading.Event()

        def run_lanes() -> None:
            threads = [threading.Thread(target=self._lane, daemon=True) for _ in range(lanes)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            # A launcher gives up on a batch at its first failure, while other jobs still run.
            wait_for_jobs(self._design.folder)
            ended.set()

        threading.Thread(target=run_lanes, daemon=True).start()
        return ended

    def cancel(self) -> None:
        self._batches.clear()

    def analyse(self, place: int) -> bool:
        try:
            with ThreadPoolExecutor(1, initializer=_shield_from_ctrl_c) as thread:
                thread.submit(self._submit, ["analysis"], place).result()
        except MirrorError as error:
            self.problems.append(f"Logging to W&B failed ({error}). The same command tries again.")
        except Exception as error:
            self._record("The analysis", error)
            return False
        return True

    def _lane(self) -> None:
        _shield_from_ctrl_c()
        while True:
            try:
                batch = self._batches.popleft()
            except IndexError:
                return
            try:
                self._submit(batch, batch[0])
            except Exception as error:
                self._record("A job", error)

    def _submit(self, jobs: Sequence[int | str], place: int) -> None:
        shared = [
            f"hydra.sweep.dir={quote(str(job_logs(self._design)))}",
            f"+job.folder={quote(str(self._design.folder.path.absolute()))}",
            f"+job.launch={self._launch}",
        ]
        overrides = [[*shared, f"+job.number={job}"] for job in jobs]
        for ended in self._launcher.launch(overrides, initial_job_idx=place):
            if isinstance(ended._return_value, Exception):
                raise ended._return_value

    def _record(self, what: str, error: Exception) -> None:
        cause = str(error).strip().partition("\n")[0]
        logs = job_logs(self._design)
        self.problems.append(f"{what} failed: {type(error).__name__}: {cause} (logs in {logs})")


def _shield_from_ctrl_c() -> None:
    """Jobs inherit this thread's mask. Interrupted, submitit would kill their calls in flight."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
