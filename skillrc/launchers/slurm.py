"""Queues a whole launch on Slurm, so that it needs nothing more of the launching process."""

import io
import os
import re
import shlex
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from dataclasses import fields
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from submitit.core.utils import FailedJobError, FailedSubmissionError, JobPaths

from skillrc.base.console import Say
from skillrc.base.errors import InputError, suggest
from skillrc.base.secrets import confirm_no_secret_in
from skillrc.config.arguments import launch_command
from skillrc.launchers.analysis import ANALYSIS
from skillrc.launchers.job import job_logs, job_overrides
from skillrc.serving.server import note_name
from skillrc.store.locks import QueueError, cancel, queued
from skillrc.store.plan import Launch
from skillrc.store.records import Ending, Submission
from skillrc.study.design import Design
from skillrc.study.servers import jobs_by_server
from skillrc.study.status import cancel_launch, lost_jobs, wait_for_endings

Params = dict[str, Any]
_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "cpus_per_gpu", "mem_per_gpu")
_USERS_OWN = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")
_GPU_FLAG = re.compile(r"gpu|^gres$")
_SHARDS = 4
_QUEUE_SECONDS = 15
_UNNAMED = "skillrc"


def _gpu_settings(params: Params) -> list[str]:
    """The keys of these settings that ask for a GPU."""
    asked = [key for key in _GPU_KEYS if params.get(key)]
    asked += ["gres"] * ("gpu" in (params.get("gres") or ""))
    return asked + [key for key in params["additional_parameters"] if _GPU_FLAG.search(key)]


def _for_cpus_only(params: Params) -> Params:
    asked = _gpu_settings(params)
    extra = {k: v for k, v in params["additional_parameters"].items() if k not in asked}
    return {k: None if k in asked else v for k, v in params.items()} | {
        "additional_parameters": extra
    }


def for_a_server(params: Params, own: Mapping[str, Any]) -> Params:
    """The launcher's settings, with those of `server.slurm` on top."""
    for key in own.keys() - params.keys():
        raise InputError(f"There is no setting server.slurm.{key}. {suggest(key, params)}")
    merged = {**params, **own}
    # The preset's GPU, CPUs and memory give way to a request in other terms.
    asked = {*_gpu_settings({**merged, "gpus_per_node": params["gpus_per_node"]})}
    if own.get("gpus_per_node") == 1 and asked - {"cpus_per_gpu", "mem_per_gpu"}:
        merged["gpus_per_node"] = params["gpus_per_node"]
    if merged["cpus_per_gpu"]:
        merged["cpus_per_task"] = None
    if merged["mem_per_gpu"] or merged["mem_per_cpu"]:
        merged["mem_gb"] = None
    return merged | {"gpus_per_node": merged["gpus_per_node"] or None}


def _notice_seconds(params: Params) -> int:
    """Seconds from Slurm's warning to the time limit. Too long a warning would requeue at once."""
    return int(min(params["signal_delay_s"], params["timeout_min"] * 60 // 3))


def sbatch(
    launcher: SlurmLauncher,
    params: Params,
    overrides: Sequence[Sequence[str]],
    first: int,
    dependency: str | None = None,
) -> list[str]:
    """Queues jobs as Hydra's launcher would, but without waiting. Returns their ids."""
    params = {**params, "signal_delay_s": _notice_seconds(params)}
    extra = {"requeue": True, "export": "ALL", **params["additional_parameters"]}
    if dependency:
        extra["dependency"] = ",".join(filter(None, [extra.get("dependency"), dependency]))
    params["additional_parameters"] = extra
    # One process a job: a second would only wait for the first one's lock.
    params |= {"nodes": 1, "tasks_per_node": 1}
    folder, requeues = params.pop("submitit_folder"), params.pop("max_num_timeout")
    executor = submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=requeues)
    common = {field.name for field in fields(BaseQueueConf)}
    executor.update_parameters(
        **{k if k in common else f"slurm_{k}": v for k, v in params.items() if v is not None}
    )
    notice = f"+job.notice={params['signal_delay_s']}"
    calls = [
        ([*job, notice], "hydra.sweep.dir", place, f"job_id_for_{place}", Singleton.get_state())
        for place, job in enumerate(overrides, first)
    ]
    try:
        with _environment_for_jobs(), redirect_stderr(io.StringIO()):
            return [job.job_id for job in executor.map_array(launcher, *zip(*calls, strict=True))]
    except (FailedJobError, FailedSubmissionError) as error:
        said = " ".join(str(error).replace("sbatch: error:", "").split())[:400].rstrip(".")
        raise InputError(
            f"Slurm refused a job: {said}. Check the partition, account, timeout_min and mem_gb "
            "of hydra.launcher, and for a server those of server.slurm."
        ) from None


@contextmanager
def _environment_for_jobs() -> Iterator[None]:
    # Keys travel in the environment, which some sites hold back by default.
    os.environ.pop("SBATCH_EXPORT", None)
    users = {k: v for k, v in os.environ.items() if k.startswith(_USERS_OWN)}
    # Launched from inside another job, these must not inherit its allocation.
    with submitit.helpers.clean_env() if "SLURM_JOB_ID" in os.environ else nullcontext():
        os.environ.update(users)
        yield


class DetachedError(Exception):
    """The launching process is leaving, and the jobs go on."""


def fitted_to_slurm(design: Design, launcher: SlurmLauncher, say: Say) -> Design:
    """Checks the Slurm settings, and returns the design with its number of jobs set."""
    params = launcher.params
    if not design.dry_run and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "sbatch is not on PATH. Launch from a login node, or leave hydra/launcher out."
        )
    for name in ("timeout_min", "array_parallelism"):
        if params[name] < 1:
            raise InputError(f"hydra.launcher.{name}={params[name]} is not valid. Give 1 or more.")
    for server in design.servers:
        server.confirm_guarded()
        confirm_no_secret_in([str(server.slurm.get("setup"))], "server.slurm.setup")
        # A set-up line may load the program only on the node.
        if not for_a_server(params, server.slurm)["setup"] and not design.dry_run:
            server.confirm_installed()
    confirm_no_secret_in(params["setup"] or (), "hydra.launcher.setup")
    if (asked := _gpu_settings(params)) and not design.servers:
        say(f"Note: no job needs a GPU, so {' and '.join(asked)} will not be asked for.")
    usual = min(params["array_parallelism"], _SHARDS * len(design.executors))
    return design.model_copy(update={"jobs": design.jobs or usual})


class SlurmJobs:
    """One launch on Slurm: servers, episode jobs and the analysis, each waiting for the last."""

    def __init__(
        self, design: Design, launcher: SlurmLauncher, number: int, launch: Launch
    ) -> None:
        self._design, self._launcher, self._number, self._launch = design, launcher, number, launch
        self._folder = design.folder
        self._ids: dict[str, str] = {}
        self._ask_queue_at = 0.0
        self.problems: list[str] = []

    def run(self, follow: Callable[[Callable[[float], bool]], None], say: Say) -> bool:
        """Returns whether the results were written."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            self._submit_all()
        except BaseException:
            self._folder.request_stop(self._number, "Not all its jobs could be queued.")
            with suppress(QueueError):
                cancel(self._ids.values())
            raise
        arrays = ", ".join(dict.fromkeys(it.partition("_")[0] for it in self._ids.values()))
        say(f"Queued as Slurm job(s) {arrays}, with logs in {job_logs(self._design)}.")
        study = shlex.quote(str(self._design.whole_folder.path))
        say("You can log out.")
        say(f"  To look: skillrc status {study}\n  To stop: skillrc cancel {study}")
        if self._design.detach:
            raise DetachedError
        # Logging out sends one of these.
        for number in (signal.SIGHUP, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _detach)
        try:
            follow(self._wait)
        except KeyboardInterrupt:
            cancel_launch(self._folder, self._number, say)
            raise
        wait_for_endings(self._folder, self._number)
        endings = {role: self._ending(role) for role in self._ids}
        self.problems += [it.problem for it in endings.values() if it and it.problem]
        self.problems += lost_jobs(self._folder, self._number, waiting={})
        return bool((analysis := endings[ANALYSIS]) and analysis.results_written)

    def _submit_all(self) -> None:
        params, groups = self._launcher.params, jobs_by_server(self._launch)
        executors = Design.model_validate(self._launch.design).executors.values()
        servers = {note_name(it.server): it.server for it in executors if it.server}
        at_a_time = min(params["array_parallelism"], self._design.jobs or 1)
        cpus = _for_cpus_only(params)
        cpus["array_parallelism"] = max(1, at_a_time // max(1, len(groups)))
        arrays = []
        for name, jobs in groups.items():
            # Episode jobs do not hold CPUs while their server waits for a GPU.
            after = name and self._submit([name], for_a_server(params, servers[name].slurm), None)
            arrays.append(self._submit([*map(str, jobs)], cpus, after and f"after:{after}"))
        self._submit([ANALYSIS], cpus, f"afterany:{':'.join(arrays)}" if arrays else None)

    def _submit(self, roles: list[str], params: Params, dependency: str | None) -> str:
        overrides = [job_overrides(self._design, self._number, role) for role in roles]
        if params["name"] == _UNNAMED:
            kind = "" if roles[0].isdecimal() else f"-{roles[0]}"
            params = {**params, "name": self._design.whole_folder.path.name + kind}
        ids = sbatch(self._launcher, params, overrides, len(self._ids), dependency)
        self._ids |= dict(zip(roles, ids, strict=True))
        logs = JobPaths.get_first_id_independent_folder(params["submitit_folder"])
        submission = Submission(
            user=os.getuid(), logs=str(logs), command=launch_command(), ids=self._ids
        )
        self._folder.write_note(self._number, "slurm", submission)
        return ids[0].partition("_")[0]

    def _wait(self, seconds: float) -> bool:
        time.sleep(seconds)
        # The queue is asked seldom, to spare the controller, until the end is in sight.
        ending = self._ending(ANALYSIS) or self._folder.stop_requested(self._number)
        if time.monotonic() < self._ask_queue_at - (_QUEUE_SECONDS - 2) * bool(ending):
            return False
        self._ask_queue_at = time.monotonic() + _QUEUE_SECONDS
        try:
            return not queued(self._folder, self._number)
        except QueueError:
            return False

    def _ending(self, role: str) -> Ending | None:
        return self._folder.read_note(self._number, f"ended-{role}", Ending)


def _detach(*_: object) -> None:
    raise DetachedError
