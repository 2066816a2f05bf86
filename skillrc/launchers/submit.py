"""Runs a design's jobs through Hydra's launcher, and tells the user how it went."""

import json
import os
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from hydra.plugins.launcher import Launcher
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from rich.console import Console

from skillrc.attribution.design import design_of_the_test
from skillrc.attribution.kind import awaits_its_test, forecast_the_test
from skillrc.attribution.report import print_attribution
from skillrc.base.errors import InputError
from skillrc.cli.exits import UNFINISHED
from skillrc.config.checkpoints import saying_why_it_stopped
from skillrc.engine.recorder import set_aside_lines
from skillrc.evolve.preparing import Preparation
from skillrc.evolve.report import print_evolution
from skillrc.launchers.display import Outlook, follow, say
from skillrc.launchers.job import ANALYSIS, check_wandb, report_attribution
from skillrc.launchers.local import LocalJobs
from skillrc.launchers.signals import stopping_gently
from skillrc.launchers.slurm import DetachedError, SlurmJobs, fitted_to_slurm
from skillrc.launchers.summaries import print_forecast
from skillrc.report.labels import dollars
from skillrc.report.terminal import print_results
from skillrc.serving.settings import KEY_VARIABLE
from skillrc.store.evolution import split_of
from skillrc.store.plan import Launch, Plan
from skillrc.store.records import Ending
from skillrc.study.checks import calls_that_fit, files_needed
from skillrc.study.design import Design
from skillrc.study.launch import prepare_launch, preview, spent_so_far
from skillrc.study.progress import Progress
from skillrc.study.servers import jobs_by_server
from skillrc.study.status import server_problems


def run_study(design: Design, launcher: Launcher) -> int:
    """Returns the exit code."""
    if on_slurm := isinstance(launcher, SlurmLauncher):
        design = fitted_to_slurm(design, launcher, say)
    elif design.detach:
        raise InputError("detach=true needs Slurm. Add hydra/launcher=cluster, or use nohup.")
    preparer = Preparation(design, say, stopping_gently) if design.preparation else None
    if design.dry_run:
        plan, forecasts = preview(design, say, preparer)
        print_forecast(design, plan, [*forecasts, *forecast_the_test(design, plan)])
        return 0
    check_wandb(design)
    for server in () if on_slurm else design.servers:
        server.confirm_installed()
    if design.servers:
        os.environ[KEY_VARIABLE] = secrets.token_hex(24)
    try:
        ended = [_launch(design, launcher, preparer)]
        if ended[0].can_go_on and (test := design_of_the_test(design)):
            say("Testing the pruned skill against the full one.")
            ended.append(_launch(test, launcher, None))
    except DetachedError:
        with suppress(OSError):
            say(f"The jobs go on. The report will be {design.folder.path / 'report.html'}")
            if design.attribution and not design.folder.pruning():
                say("Once they end, the same command again tests the pruned skill.")
        return 0 if design.detach else UNFINISHED
    if ended[0].analysed:
        _print_results(design)
    for problem in dict.fromkeys(problem for it in ended for problem in it.problems):
        say(problem)
    return 0 if all(it.finished and it.analysed for it in ended) else UNFINISHED


class _Ended(NamedTuple):
    finished: bool
    analysed: bool
    can_go_on: bool
    problems: list[str]


def _launch(design: Design, launcher: Launcher, preparer: Preparation | None) -> _Ended:
    folder = design.folder
    with saying_why_it_stopped(design, say), prepare_launch(design, say, preparer) as number:
        launch = folder.launch(number)
        outlook = Outlook.of(design, launch)
        progress = Progress(folder, launch.plan, launch.repriced, outlook.add if outlook else None)
        say(
            f"{folder.path}: {_size(launch.plan)}, "
            f"{progress.remaining} {progress.unit} to play in {len(launch.jobs)} job(s)"
        )
        if outlook and (price := outlook.at_start(progress)):
            say(price)
        for notice in () if design.test_of else launch.plan.warnings:
            say(f"Note: {notice.message}")
        for note in (*(it.message for it in folder.log_problems()), *_file_limits(design, launch)):
            say(f"Note: {note}")
        if any(jobs_by_server(launch)):
            say(f"Jobs wait for their server to start. Its log is in {folder.path / 'servers'}.")
        if design.attribution and design.detach and awaits_its_test(folder, progress.remaining):
            # Queueing the analysis would end this command before it reached the test.
            report_attribution(design, "disabled")
            folder.write_note(number, f"ended-{ANALYSIS}", Ending(results_written=True))
            return _Ended(not progress.remaining, analysed=True, can_go_on=True, problems=[])
        kind = SlurmJobs if isinstance(launcher, SlurmLauncher) else LocalJobs
        jobs = kind(design, launcher, number, launch)
        show = partial(follow, progress, console=Console(stderr=True), outlook=outlook)
        analysed = jobs.run(show, say)
    problems = [*jobs.problems, *server_problems(folder, number)]
    problems += set_aside_lines(progress.set_aside, folder.path)
    if progress.remaining:
        if reason := folder.stop_reason(number):
            problems.append(f"Stopped: {reason}")
        problems.append(f"{progress.remaining} {progress.unit} are left. {_way_on(design, number)}")
    can_go_on = analysed and not folder.stop_requested(number)
    return _Ended(not progress.remaining, analysed, can_go_on, problems)


def _file_limits(design: Design, launch: Launch) -> Iterator[str]:
    """Raises the limit here too, since the servers that we start inherit it."""
    for name in dict.fromkeys(job.executor for job in launch.jobs):
        wanted = max(job.concurrency for job in launch.jobs if job.executor == name)
        if (fitting := calls_that_fit(design, name, wanted)) < wanted:
            yield (
                f"this machine's limit on open files holds a job of {name} to {fitting} calls in "
                f"flight. For {wanted}, set jobs higher, or have the hard limit (ulimit -Hn) "
                f"raised to {files_needed(design, name, wanted)}."
            )


def _print_results(design: Design) -> None:
    name, show = "results", print_results
    if design.evolution:
        name, show = "evolution", print_evolution
    elif design.attribution:
        name, show = "attribution", print_attribution
    show(json.loads((design.folder.path / f"{name}.json").read_text()), Console())
    say(f"\nThe report is {design.folder.path / 'report.html'}")


def _size(plan: Plan) -> str:
    if plan.evolution is None and plan.attribution is None:
        return f"{len(plan.cells)} cell(s), {len(plan.tasks)} task(s)"
    counts = Counter(map(split_of, plan.tasks))
    if plan.evolution is None:
        return f"{counts['train']} tasks to screen on and {counts['validation']} to confirm on"
    return (
        f"{len(plan.evolution.methods)} method(s), {counts['train']} training, "
        f"{counts['validation']} validation and {counts['held_out']} held-out tasks"
    )


def _way_on(design: Design, launch: int) -> str:
    if design.folder.capped_at(launch) is None:
        return "The same command again resumes."
    return (
        f"{dollars(spent_so_far(design)[0])} is spent, and max_cost={design.max_cost:g} does not "
        "reach further. The same command with a higher max_cost resumes."
    )
