"""Collects trajectories: an ordinary study without a skill, played in this process."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from skillrc.audit.kind import Audit
from skillrc.base.console import Say
from skillrc.base.errors import CappedError, InputError, UnfinishedError
from skillrc.engine.recorder import interruption
from skillrc.evolve.distill.distiller import Distiller
from skillrc.evolve.distill.trajectories import Source, confirm_training, read_source
from skillrc.study.design import Design
from skillrc.study.launch import prepare_launch
from skillrc.study.progress import Progress
from skillrc.study.splits import playing_order

Follow = Callable[[Progress, Callable[[float], bool]], None]
"""Shows progress until the function, given a time limit, says that the jobs are done."""


def on_training_tasks(design: Design, default_size: int | None) -> Design:
    """The design with its number of tasks settled. Refuses a task that is not for training."""
    if len(design.executors) > 1 or any(it.env != design.cells[0].env for it in design.cells):
        raise InputError("Trajectories come from one executor and one environment. Sweep neither.")
    env = design.environment(design.cells[0])
    tasks = playing_order(env.tasks(), design.seed)[: design.tasks or default_size]
    confirm_training(env, tasks)
    return design.model_copy(update={"tasks": design.tasks or len(tasks)})


def collect(design: Design, distiller: Distiller | None, say: Say, follow: Follow) -> Source:
    """Plays the study, and returns its trajectories. Raises unless every episode is finished."""
    folder, audit = design.folder, Audit()
    with prepare_launch(audit, design, say) as number:
        launch = folder.launch(number)
        progress = Progress(folder, launch.plan, launch.repriced)
        say(f"{folder.path}: {len(launch.plan.tasks)} task(s), {progress.remaining} to play")
        for notice in launch.plan.warnings:
            if notice.kind == "parameter_refused":
                say(f"Note: {notice.message}")
        if launch.jobs:
            if distiller:
                distiller.check()
            with ThreadPoolExecutor(len(launch.jobs)) as threads:
                jobs = [
                    threads.submit(audit.run_job, folder, number, n)
                    for n in range(len(launch.jobs))
                ]
                try:
                    follow(progress, lambda seconds: not wait(jobs, seconds).not_done)
                except BaseException:
                    folder.request_stop(number)
                    raise
            for job in jobs:
                job.result()
    progress.update()
    if not progress.remaining:
        return read_source(folder, None, launch.plan)
    # Pools from a part of the tasks would be replaced by others once the rest were played.
    if interruption.is_set():
        raise KeyboardInterrupt
    if folder.capped_at(number) is not None:
        raise CappedError
    errors = (error for tally in progress.tallies.values() for error in tally.errors.values())
    cause = folder.stop_reason(number) or next(errors, "The jobs were stopped.")
    raise UnfinishedError(
        f"{progress.remaining} episode(s) are left. {cause} The same command again resumes."
    )
