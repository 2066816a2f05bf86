"""Queues jobs as Hydra's Slurm launcher would, but without waiting for them."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import fields
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from submitit.core.utils import FailedJobError, FailedSubmissionError

from skillrc._base.errors import InputError, suggest

Params = dict[str, Any]
_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "cpus_per_gpu", "mem_per_gpu")
_USERS_OWN = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")
_GPU_FLAG = re.compile(r"gpu|^gres$")


def gpu_settings(params: Params) -> list[str]:
    asked = [key for key in _GPU_KEYS if params.get(key)]
    asked += ["gres"] * ("gpu" in (params.get("gres") or ""))
    return asked + [key for key in params["additional_parameters"] if _GPU_FLAG.search(key)]


def for_cpus_only(params: Params) -> Params:
    asked = gpu_settings(params)
    extra = {k: v for k, v in params["additional_parameters"].items() if k not in asked}
    return {k: None if k in asked else v for k, v in params.items()} | {
        "additional_parameters": extra
    }


def for_a_server(params: Params, own: Mapping[str, Any]) -> Params:
    for key in own.keys() - params.keys():
        raise InputError(f"There is no setting server.slurm.{key}. {suggest(key, params)}")
    merged = {**params, **own}
    # The preset's GPU, CPUs and memory give way to a request in other terms.
    asked = {*gpu_settings({**merged, "gpus_per_node": params["gpus_per_node"]})}
    if own.get("gpus_per_node") == 1 and asked - {"cpus_per_gpu", "mem_per_gpu"}:
        merged["gpus_per_node"] = params["gpus_per_node"]
    if merged["cpus_per_gpu"]:
        merged["cpus_per_task"] = None
    if merged["mem_per_gpu"] or merged["mem_per_cpu"]:
        merged["mem_gb"] = None
    return merged | {"gpus_per_node": merged["gpus_per_node"] or None}


def notice_seconds(params: Params) -> int:
    """A warning as long as the time limit would requeue the job as soon as it starts."""
    return int(min(params["signal_delay_s"], params["timeout_min"] * 60 // 3))


def sbatch(
    launcher: SlurmLauncher,
    params: Params,
    overrides: Sequence[Sequence[str]],
    first: int,
    dependency: str | None = None,
) -> list[str]:
    """Returns the ids. Several jobs form an array."""
    params = {**params, "signal_delay_s": notice_seconds(params)}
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
