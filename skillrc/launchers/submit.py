"""Runs a design's jobs through Hydra's launcher, and tells the user how it went."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from hydra.plugins.launcher import Launcher
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from rich.console import Console

from skillrc.base.console import UNFINISHED, say
from skillrc.base.errors import CappedError, InputError, UnfinishedError
from skillrc.base.text import dollars
from skillrc.config.arguments import launch_arguments
from skillrc.engine.open_files import calls_that_fit, files_needed
from skillrc.engine.recorder import set_aside_lines, stopping_gently
from skillrc.kinds import kind_of
from skillrc.launchers.analysis import ANALYSIS, check_wandb, is_current, run_analysis
from skillrc.launchers.display import Outlook, follow
from skillrc.launchers.local import LocalJobs
from skillrc.launchers.slurm import DetachedError, SlurmJobs, fitted_to_slurm
from skillrc.launchers.summaries import print_forecast
from skillrc.report.terminal import print_report
from skillrc.serving.settings import KEY_VARIABLE
from skillrc.store.plan import Launch
from skillrc.store.records import JUDGE, Ending, Typed
from skillrc.study import judge_probes
from skillrc.study.design import Design
from skillrc.study.launch import prepare_launch, preview, spent_so_far
from skillrc.study.progress import Progress
from skillrc.study.selection import Preparer
from skillrc.study.servers import jobs_by_server
from skillrc.study.status import server_problems


def run_study(design: Design, launcher: Launcher) -> int:
    """Launches a study and its follow-up, prints the results, and returns the exit code."""
    if on_slurm := isinstance(launcher, SlurmLauncher):
        design = fitted_to_slurm(design, launcher, say)
    elif design.detach:
        raise InputError("detach=true needs Slurm. Add hydra/launcher=cluster, or use nohup.")
    kind, preparer = kind_of(design), _preparer(design)
    follow_up = kind.follow_up
    if design.dry_run:
        plan, forecasts = preview(kind, design, say, preparer)
        if any(it.executor == JUDGE for it in forecasts) and judge_probes.are_due(design, plan):
            forecasts.append(judge_probes.forecast(design, plan))
        print_forecast(
            design, plan, forecasts + (follow_up.forecast(design, plan) if follow_up else [])
        )
        return 0
    check_wandb(design)
    for server in () if on_slurm else design.servers:
        server.confirm_installed()
    if design.servers:
        os.environ[KEY_VARIABLE] = secrets.token_hex(24)
    try:
        ended = [_launch(design, launcher, preparer)]
        if ended[0].can_go_on and follow_up and (test := follow_up.design(design)):
            say(follow_up.announcement)
            ended.append(_launch(test, launcher, None))
    except DetachedError:
        with suppress(OSError):
            say(f"The jobs go on. The report will be {design.folder.path / 'report.html'}")
            if follow_up and not follow_up.design(design):
                say(follow_up.reminder)
        return 0 if design.detach else UNFINISHED
    if ended[0].analysed:
        results = json.loads((design.folder.path / kind.results_file).read_text())
        print_report(kind.report(results), Console())
        say(f"\nThe report is {design.folder.path / 'report.html'}")
    for problem in dict.fromkeys(problem for it in ended for problem in it.problems):
        say(problem)
    return 0 if all(it.finished and it.analysed for it in ended) else UNFINISHED


class _Ended(NamedTuple):
    finished: bool
    analysed: bool
    can_go_on: bool
    problems: list[str]


def _launch(design: Design, launcher: Launcher, preparer: Preparer | None) -> _Ended:
    folder, kind = design.folder, kind_of(design)
    with (
        _saying_why_preparing_stopped(design),
        prepare_launch(kind, design, say, preparer) as number,
    ):
        launch = folder.launch(number)
        folder.write_note(number, "typed", Typed(arguments=tuple(launch_arguments())))
        outlook = Outlook.of(design, launch)
        progress = Progress(folder, launch.plan, launch.repriced, outlook.add if outlook else None)
        say(
            f"{folder.path}: {kind.size(launch.plan)}, "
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
        if not (launch.jobs or progress.remaining) and is_current(design, number):
            folder.write_note(number, f"ended-{ANALYSIS}", Ending(results_written=True))
            problems = [*set_aside_lines(progress.set_aside, folder.path)]
            return _Ended(finished=True, analysed=True, can_go_on=True, problems=problems)
        if design.detach and kind.follow_up and kind.follow_up.is_next(folder, progress.remaining):
            # Queueing the analysis would end this command before it reached the follow-up.
            run_analysis(folder, number, mirror=False)
            folder.write_note(number, f"ended-{ANALYSIS}", Ending(results_written=True))
            return _Ended(not progress.remaining, analysed=True, can_go_on=True, problems=[])
        where = SlurmJobs if isinstance(launcher, SlurmLauncher) else LocalJobs
        jobs = where(design, launcher, number, launch)
        show = partial(follow, progress, console=Console(stderr=True), outlook=outlook)
        analysed = jobs.run(show, say)
    problems = [*jobs.problems, *server_problems(folder, number)]
    problems += set_aside_lines(progress.set_aside, folder.path)
    if progress.remaining:
        if reason := folder.stop_reason(number):
            problems.append(f"Stopped: {reason}")
        problems.append(
            f"{progress.remaining} {progress.unit} are left. {_resume_hint(design, number)}"
        )
    can_go_on = analysed and not folder.stop_requested(number)
    return _Ended(not progress.remaining, analysed, can_go_on, problems)


def _file_limits(design: Design, launch: Launch) -> Iterator[str]:
    """Notes on jobs that the open-file limit slows. Raises it here, since servers inherit it."""
    for name in dict.fromkeys(job.executor for job in launch.jobs):
        wanted = max(job.concurrency for job in launch.jobs if job.executor == name)
        called = design.called_by(name).values()
        if (fitting := calls_that_fit(called, wanted)) < wanted:
            yield (
                f"this machine's limit on open files holds a job of {name} to {fitting} calls in "
                f"flight. For {wanted}, set jobs higher, or have the hard limit (ulimit -Hn) "
                f"raised to {files_needed(called, wanted)}."
            )


def _resume_hint(design: Design, launch: int) -> str:
    if design.folder.capped_at(launch) is None:
        return "The same command again resumes."
    return (
        f"{dollars(spent_so_far(design)[0])} is spent, and max_cost={design.max_cost:g} does not "
        "reach further. The same command with a higher max_cost resumes."
    )


def _preparer(design: Design) -> Preparer | None:
    if design.preparation is None:
        return None
    from skillrc.evolve.preparing import Preparation

    return Preparation(design, say, stopping_gently)


@contextmanager
def _saying_why_preparing_stopped(design: Design) -> Iterator[None]:
    try:
        yield
    except CappedError:
        say(
            f"Stopped while preparing skills: {dollars(spent_so_far(design)[0])} is spent, and "
            f"max_cost={design.max_cost:g} does not reach further. The same command with a higher "
            "max_cost resumes."
        )
        raise SystemExit(UNFINISHED) from None
    except UnfinishedError as error:
        say(f"Stopped while preparing skills. {error} The same command again resumes.")
        raise SystemExit(UNFINISHED) from None
