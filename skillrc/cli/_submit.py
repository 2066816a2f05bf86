"""Runs a design's jobs through Hydra's launcher, and tells the user how it went."""

import json
import os
import secrets
from collections import Counter
from contextlib import suppress
from functools import partial

from hydra.plugins.launcher import Launcher
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from rich.console import Console

from skillrc._base.errors import InputError
from skillrc._base.secrets import redact
from skillrc.cli._checkpoints import saying_why_it_stopped
from skillrc.cli._display import follow
from skillrc.cli._distill_run import _stopping_gently
from skillrc.cli._exits import UNFINISHED
from skillrc.cli._jobs import check_wandb
from skillrc.cli._local_jobs import LocalJobs
from skillrc.cli._slurm_jobs import DetachedError, SlurmJobs, fitted_to_slurm
from skillrc.cli._summaries import print_forecast
from skillrc.evolve._preparing import Preparation
from skillrc.evolve.report import print_evolution
from skillrc.report._labels import dollars, printable
from skillrc.report._terminal import print_results
from skillrc.serving._settings import KEY_VARIABLE
from skillrc.store._evolution import split_of
from skillrc.store._plan import Plan
from skillrc.study._design import Design
from skillrc.study._launch import prepare_launch, preview
from skillrc.study._progress import Progress
from skillrc.study._servers import jobs_by_server
from skillrc.study._status import server_problems


def run_study(design: Design, launcher: Launcher) -> int:
    """Returns the exit code."""
    console, folder = Console(stderr=True), design.folder

    def say(text: str) -> None:
        lines = "\n".join(map(printable, redact(text).split("\n")))
        console.print(lines, markup=False, highlight=False, emoji=False, soft_wrap=True)

    if on_slurm := isinstance(launcher, SlurmLauncher):
        design = fitted_to_slurm(design, launcher, say)
    elif design.detach:
        raise InputError("detach=true needs Slurm. Add hydra/launcher=cluster, or use nohup.")
    preparer = Preparation(design, say, _stopping_gently) if design.preparation else None
    if design.dry_run:
        print_forecast(design, *preview(design, say, preparer))
        return 0
    check_wandb(design)
    for server in () if on_slurm else design.servers:
        server.confirm_installed()
    if design.servers:
        os.environ[KEY_VARIABLE] = secrets.token_hex(24)
    with saying_why_it_stopped(design, say), prepare_launch(design, say, preparer) as number:
        launch = folder.launch(number)
        progress = Progress(folder, launch.plan, launch.repriced)
        say(
            f"{folder.path}: {_size(launch.plan)}, "
            f"{progress.remaining} {progress.unit} to play in {len(launch.jobs)} job(s)"
        )
        for notice in launch.plan.warnings:
            say(f"Note: {notice.message}")
        if any(jobs_by_server(launch)):
            say(f"Jobs wait for their server to start. Its log is in {folder.path / 'servers'}.")
        jobs = (SlurmJobs if on_slurm else LocalJobs)(design, launcher, number, launch)
        try:
            analysed = jobs.run(partial(follow, progress, console=console), say)
        except DetachedError:
            with suppress(OSError):
                say(f"The jobs go on. The report will be {folder.path / 'report.html'}")
            return 0 if design.detach else UNFINISHED
    if analysed:
        name, show = (
            ("evolution", print_evolution) if design.evolution else ("results", print_results)
        )
        show(json.loads((folder.path / f"{name}.json").read_text()), Console())
        say(f"\nThe report is {folder.path / 'report.html'}")
    for problem in dict.fromkeys([*jobs.problems, *server_problems(folder, number)]):
        say(problem)
    if progress.remaining:
        if reason := folder.stop_reason(number):
            say(f"Stopped: {reason}")
        say(f"{progress.remaining} {progress.unit} are left. {_way_on(design, number, progress)}")
    return UNFINISHED if progress.remaining or not analysed else 0


def _size(plan: Plan) -> str:
    if plan.evolution is None:
        return f"{len(plan.cells)} cell(s), {len(plan.tasks)} task(s)"
    counts = Counter(map(split_of, plan.tasks))
    return (
        f"{len(plan.evolution.methods)} method(s), {counts['train']} training, "
        f"{counts['validation']} validation and {counts['held_out']} held-out tasks"
    )


def _way_on(design: Design, launch: int, progress: Progress) -> str:
    if design.folder.capped_at(launch) is None:
        return "The same command again resumes."
    return (
        f"{dollars(progress.spent)} is spent, and max_cost={design.max_cost:g} does not reach "
        "further. The same command with a higher max_cost resumes."
    )
