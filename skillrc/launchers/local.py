"""Runs a launch's jobs and servers on this machine, through Hydra's launcher."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from importlib import import_module

from hydra.plugins.launcher import Launcher
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import LocalLauncher

from skillrc.engine.recorder import interruption, stopping_gently
from skillrc.launchers.analysis import ANALYSIS
from skillrc.launchers.job import job_logs, job_overrides, play_role
from skillrc.sandbox.processes import core_count
from skillrc.store.plan import Launch
from skillrc.store.records import Ending
from skillrc.study.design import Design
from skillrc.study.launch import wait_for_jobs
from skillrc.study.servers import jobs_by_server, run_server

_LOOKS_A_WAIT = 5
# Slow to import, so that is done while the jobs start.
_FOR_THE_ANALYSIS = ("polars", "scipy.special", "matplotlib.backends.backend_pdf")


class LocalJobs:
    """One launch on this machine: its servers, its episode jobs and then its analysis."""

    def __init__(self, design: Design, launcher: Launcher, number: int, launch: Launch) -> None:
        self._design, self._launcher, self._number, self._launch = design, launcher, number, launch
        self._batches: deque[Sequence[int]] = deque()
        self.problems: list[str] = []

    def run(
        self, follow: Callable[[Callable[[float], bool]], None], say: Callable[[str], None]
    ) -> bool:
        """Returns whether the results were written."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, signal.default_int_handler)
        lanes_ended = None
        with self._servers():
            try:
                if self._launch.jobs:
                    lanes_ended = self._start()
                    for name in _FOR_THE_ANALYSIS:
                        # A broken library must fail the analysis, and not stop the jobs.
                        with suppress(Exception):
                            import_module(name)
                    follow(partial(self._wait, lanes_ended))
            except BaseException:
                self._design.folder.request_stop(self._number)
                self._batches.clear()
                say("Stopping. Waiting for the calls in flight.")
                wait_for_jobs(self._design.folder)
                raise
        # A job that failed has told us through the launcher.
        endings = self._design.folder.notes(self._number, "ended-", Ending)
        self.problems += [it.problem for it in endings if it.paused and it.problem]
        # A first signal waits, or new results could be left beside an old page.
        with stopping_gently():
            analysed = self._analyse()
            if interruption.is_set():
                raise KeyboardInterrupt
        if lanes_ended:
            lanes_ended.wait()
        return analysed

    def _wait(self, lanes_ended: threading.Event, seconds: float) -> bool:
        """Whether all jobs have ended. Their notes say so up to a second before submitit."""
        for _ in range(_LOOKS_A_WAIT):
            if lanes_ended.wait(seconds / _LOOKS_A_WAIT):
                return True
            jobs = range(len(self._launch.jobs))
            if all(self._design.folder.read_note(self._number, f"ended-{n}", Ending) for n in jobs):
                return True
        return False

    @contextmanager
    def _servers(self) -> Iterator[None]:
        """Runs the servers in threads of ours, since submitit hides the GPUs from local jobs."""
        over, threads = threading.Event(), []
        try:
            for name in filter(None, jobs_by_server(self._launch)):
                announced = threading.Event()
                serve = partial(self._serve, name, over, announced)
                threads.append(threading.Thread(target=serve, daemon=True))
                threads[-1].start()
                announced.wait()
            yield
        finally:
            over.set()
            for thread in threads:
                thread.join()

    def _serve(self, name: str, over: threading.Event, announced: threading.Event) -> None:
        try:
            run_server(
                self._design.folder,
                self._number,
                name,
                on_a_cluster=False,
                interrupted=over.is_set,
                announce=announced.set,
            )
        except Exception as error:
            self._record("A server", error)
        finally:
            announced.set()

    def _start(self) -> threading.Event:
        """Submits the jobs from a thread. The event is set when they have all ended."""
        count = len(self._launch.jobs)
        limit, lanes = min(self._design.jobs or count, count), 1
        self._batches.append(range(count))
        if isinstance(self._launcher, LocalLauncher):
            # It starts a whole batch at once, so jobs go one by one down a few lanes.
            self._batches, lanes = deque([job] for job in range(count)), limit
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, core_count() // limit)))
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

    def _analyse(self) -> bool:
        """Analyses in this process, since a job would have to import everything again."""
        folder, logs = self._design.folder, job_logs(self._design)
        try:
            logs.mkdir(parents=True, exist_ok=True)
            with (logs / "analysis.log").open("a") as log, redirect_stderr(log):
                play_role(folder, self._number, ANALYSIS, None)
        except Exception as error:
            ending = folder.read_note(self._number, f"ended-{ANALYSIS}", Ending)
            if not (ending and ending.results_written and ending.problem):
                self._record("The analysis", error)
                return False
            self.problems.append(ending.problem)
        return True

    def _lane(self) -> None:
        _shield_from_ctrl_c()
        while True:
            try:
                batch = self._batches.popleft()
            except IndexError:
                return
            try:
                self._submit([*map(str, batch)], batch[0])
            except Exception as error:
                self._record("A job", error)

    def _submit(self, roles: Sequence[str], place: int) -> None:
        overrides = [job_overrides(self._design, self._number, role) for role in roles]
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
