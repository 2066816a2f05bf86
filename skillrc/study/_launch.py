"""Checks a design, freezes its plan and divides the work, all before the first episode."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc.executors._protocol import Executor
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import lock
from skillrc.store._plan import Job, Launch, Plan, PlannedExecutor
from skillrc.store._records import Call
from skillrc.study._design import Design
from skillrc.study._planning import Planner
from skillrc.study._revision import covers, revise


@contextmanager
def prepare_launch(design: Design, say: Callable[[str], None]) -> Iterator[int]:
    """Yields the launch's number. Until the block ends, nobody else can launch the study."""
    folder = design.folder
    executors = {name: executor.build() for name, executor in design.executors.items()}
    frozen = _binding_plan(folder)
    planner = Planner(design, frozen)
    # A new study is checked before its tokenizers are fetched, an old one only if work is left.
    if frozen is None:
        _check(executors.values())
    plan = planner.plan(_identify(design, executors))
    with lock(folder, "launcher", wait=False) as alone:
        if not alone:
            raise InputError(
                f"The study {design.study} is already running. Wait for it to end, or stop it."
            )
        _stop_leftover_jobs(folder, say)
        with lock(folder, "jobs"):
            binding = _binding_plan(folder)
            revised = revise(binding, plan) if binding else plan
            if binding is None:
                _point_to_twins(folder, plan, say)
            elif not revised and [*binding.executors][:1] != [*plan.executors][:1]:
                say(f"Note: the study's reference for gaps stays {next(iter(binding.executors))}.")
            jobs = tuple(_divide(design, plan, folder))
            if frozen is not None:
                _check(executors[name] for name in {job.executor for job in jobs})
            if revised:
                folder.add_plan(revised)
            launch = Launch(plan=plan, design=design.model_dump(mode="json"), jobs=jobs)
            number = folder.add_launch(launch)
        yield number


def wait_for_jobs(folder: StudyFolder) -> None:
    with lock(folder, "jobs"):
        pass


def _check(executors: Iterable[Executor]) -> None:
    async def check(executor: Executor) -> None:
        try:
            await executor.check()
        finally:
            await executor.close()

    for executor in executors:
        asyncio.run(check(executor))


def _identify(design: Design, executors: dict[str, Executor]) -> dict[str, PlannedExecutor]:
    planned = {}
    names: dict[str, str] = {}
    for name, executor in executors.items():
        identity = dict(executor.identity())
        if (twin := names.setdefault(digest(identity), name)) != name:
            raise InputError(
                f"The executors {twin} and {name} are the same model with the same settings. "
                "Drop one; to play every episode twice, use repeats=2."
            )
        planned[name] = PlannedExecutor(
            identity=identity, tokenizer=design.executors[name].tokenizer
        )
    return planned


def _stop_leftover_jobs(folder: StudyFolder, say: Callable[[str], None]) -> None:
    """Jobs outlive a launcher that was killed."""
    with lock(folder, "jobs", wait=False) as idle:
        if not idle:
            say("Jobs of an earlier launch are still running. Taking over once their calls end.")
            folder.request_stop(folder.newest_launch())


def _binding_plan(folder: StudyFolder) -> Plan | None:
    """Until something was bought, a plan has nothing to protect."""
    return folder.plan() if any(folder.reader(Call)) or folder.finished_keys() else None


def _point_to_twins(folder: StudyFolder, plan: Plan, say: Callable[[str], None]) -> None:
    """Studies share no episodes, which surprises someone who only added an arm."""
    keys = {slot.key for slot in plan.slots()}
    for path in sorted(folder.path.parent.glob("*/plans")):
        other = StudyFolder(path.parent)
        with suppress(InputError, OSError):
            earlier = _binding_plan(other) if other != folder else None
            if earlier and covers(plan, earlier) and (done := len(keys & other.finished_keys())):
                say(
                    f"Note: {done} of these episodes were already played in {other.path}. To go "
                    f"on from there instead, stop now and add study={other.path.name}"
                )


def _divide(design: Design, plan: Plan, folder: StudyFolder) -> Iterator[Job]:
    done = folder.finished_keys()
    waiting: dict[str, set[int]] = {name: set() for name in plan.executors}
    for slot in plan.slots():
        if slot.key not in done:
            waiting[plan.cells[slot.cell].levels["executor"]].add(slot.task)
    busy = {name: tasks for name, tasks in waiting.items() if tasks}
    for name, tasks in busy.items():
        shards = max(1, min((design.jobs or 0) // len(busy), design.concurrency, len(tasks)))
        used = sorted({task % shards for task in tasks})
        for place, shard in enumerate(used):
            share = len(range(place, design.concurrency, len(used)))
            share = min(share, design.executors[name].job_concurrency or share)
            yield Job(executor=name, shard=shard, shards=shards, concurrency=share)
