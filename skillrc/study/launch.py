"""Checks a design, freezes its plan and divides the work, or previews that in a dry run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from skillrc.audit.stopping import plays_on, up_to_the_stop
from skillrc.base.errors import InputError
from skillrc.evolve.planning import method_jobs, revise_any
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import lock, queued
from skillrc.store.plan import Job, Launch, Plan, PlannedExecutor
from skillrc.store.records import HELPERS, JUDGE, Call, Episode, Probe, attempt_of, is_graded
from skillrc.study import reuse
from skillrc.study.checks import Lineup, confirm_distinct
from skillrc.study.design import Design
from skillrc.study.forecast import Forecast, check_context_windows, forecaster_after
from skillrc.study.planning import Planner
from skillrc.study.selection import Preparer

# What `max_cost` means for a launch, before its jobs start.


def check_cap(design: Design, say: Callable[[str], None]) -> None:
    unpriced = {name: it for name, it in design.called.items() if not it.has_a_cost}
    for name, executor in unpriced.items() if design.max_cost else ():
        if not executor.self_hosted or len(unpriced) == len(design.called):
            key = name if name in HELPERS else "executor"
            raise InputError(
                f"max_cost cannot hold, since {name} has no price. Give its dollars for a million "
                f"tokens, as in {key}.price.input=0.15 {key}.price.output=0.6"
            )
        say(f"Note: max_cost leaves out {name}, which is self-hosted and has no price.")


def spent_so_far(design: Design) -> tuple[float, float]:
    """In all, and on the calls that were made before their executor had a price."""
    spent = repriced = 0.0
    whole = design.whole_folder
    folders = (whole, whole.test, *whole.tests_set_aside()) if design.max_cost else ()
    for charge in (charge for folder in folders for charge in folder.charges()):
        spent += charge.dollars
        unpriced = charge.cost is None and charge.estimate is None
        if unpriced and isinstance(charge, Call) and not charge.reused:
            executor = design.called.get(charge.executor)
            repriced += (executor.price.of(charge.reply) or 0) if executor and executor.price else 0
    return spent + repriced, repriced


def free_jobs(
    design: Design, plan: Plan, jobs: Sequence[Job], done: set[str]
) -> tuple[tuple[Job, ...], int | None]:
    """With the cap spent: the jobs that can catch up at no cost, and the task to stop at."""
    if design.evolution:
        return (), 0 if jobs else None
    next_tasks = {
        job: next(
            slot.task
            for slot in plan.slots(job.executor)
            if slot.key not in done and slot.task % job.shards == job.shard
        )
        for job in jobs
    }
    paid = [job for job in jobs if design.dearness(job.executor)]
    if not paid:
        return tuple(jobs), None
    stop = min(next_tasks[job] for job in paid)
    return tuple(job for job in jobs if next_tasks[job] < stop), stop


# Checks a design, freezes its plan and divides the work, all before the first episode.

Say = Callable[[str], None]


@contextmanager
def prepare_launch(design: Design, say: Say, preparer: Preparer | None = None) -> Iterator[int]:
    """Yields the launch's number. Until the block ends, nobody else can launch the study."""
    folder, source = design.folder, reuse.source_of(design)
    with ExitStack() as held:
        # A new study gets no folder until its input has passed.
        if known := bool(folder.newest_launch()):
            # Whatever a newer format has added here, its launch came first, and is refused.
            folder.launch(folder.newest_launch())
            held.enter_context(_only_launcher(design))
        frozen = folder.binding_plan()
        earlier, lineup, planner = begin_planning(design, frozen, source, say, preparer)
        # A new executor is checked before its tokenizer is fetched, an old one if work is left.
        lineup.check(lineup.newcomers)
        executors = {name: lineup.planned(name) for name in design.called}
        confirm_distinct(executors)
        if preparer:
            _rehearse(design, earlier, lineup, executors, preparer)
        if preparer and preparer.has_work:
            lineup.check(design.called)
            if not known:
                held.enter_context(_only_launcher(design))
                known = True
            _stop_leftover_jobs(folder, say)
            wait_for_jobs(folder)
            preparer.unbooked = sum(probe.dollars for probe in lineup.probes)
        plan = planner.plan(executors)
        if not known:
            held.enter_context(_only_launcher(design))
        _stop_leftover_jobs(folder, say)
        with lock(folder, "jobs"):
            try:
                number = _add_launch(design, plan, lineup, source, say)
            except OSError as error:
                raise InputError(
                    f"{folder.path} cannot be written ({error.strerror}). Make room there, or "
                    "move the study and change output_dir."
                ) from None
        yield number


def begin_planning(
    design: Design,
    frozen: Plan | None,
    source: StudyFolder | None,
    say: Say,
    preparer: Preparer | None,
) -> tuple[Plan | None, Lineup, Planner]:
    """Checks what needs no call. Also gives the plan whose selections the new one keeps."""
    if design.kept and not design.test_of:
        say(_what_is_kept(design, resumes=bool(frozen)))
    lineup = Lineup(design, frozen)
    earlier = frozen or (source.plan() if source else None)
    planner = Planner(design, earlier, lineup.token_counter, preparer)
    check_cap(design, say)
    return earlier, lineup, planner


def _what_is_kept(design: Design, *, resumes: bool) -> str:
    whose, fix = "the reused study", "leave reuse out"
    if resumes:
        whose, fix = (
            "the study",
            "start another with study=NAME" + " and no reuse" * bool(design.reuse),
        )
    kept = ", ".join(design.kept)
    return f"Note: {whose} keeps {kept}, unlike today's defaults. For today's, {fix}."


def wait_for_jobs(folder: StudyFolder) -> None:
    with lock(folder, "jobs"):
        pass


def _rehearse(
    design: Design,
    earlier: Plan | None,
    lineup: Lineup,
    executors: dict[str, PlannedExecutor],
    preparer: Preparer,
) -> None:
    """Plans with stand-ins for the skills still to be bought, so that refusals come first."""
    dry = lineup.settle(design).model_copy(update={"dry_run": True})
    plan = Planner(dry, earlier, lineup.token_counter, preparer).plan(executors)
    if preparer.has_work:
        if frozen := design.folder.binding_plan():
            revise_any(frozen, plan, lambda: reuse.ways_on(design, plan))
        if source := reuse.source_of(design):
            reuse.reusable(source, plan, set())
        list(check_context_windows(dry, plan, lineup.token_counter))


def _add_launch(
    design: Design, plan: Plan, lineup: Lineup, source: StudyFolder | None, say: Say
) -> int:
    folder = design.folder
    binding = folder.binding_plan()
    revised = revise_any(binding, plan, lambda: reuse.ways_on(design, plan)) if binding else plan
    if binding is None and source is None and not (plan.evolution or design.test_of):
        source = reuse.find_twin(design, plan, say)
    elif binding and not revised and [*binding.executors][:1] != [*plan.executors][:1]:
        say(f"Note: the study's reference for gaps stays {next(iter(binding.executors))}.")
    plan = plan if revised else up_to_the_stop(folder, plan, say)
    done = folder.finished_keys() | folder.episodes_set_aside().keys()
    taken_over = []
    for study in [source] if source else reuse.earlier_tests(design, plan):
        reused = reusable_from(study, plan, done, say)
        taken_over.append((study, reused))
        done |= reused.keys()
    jobs = tuple(
        method_jobs(design, plan, folder) if plan.evolution else _divide(design, plan, done)
    )
    spent, repriced = spent_so_far(design)
    capped_at = None
    if design.max_cost and spent >= design.max_cost:
        jobs, capped_at = free_jobs(design, plan, jobs, done)
    lineup.check(job.executor for job in jobs)
    lineup.check(design.helpers if jobs else ())
    design = lineup.settle(design)
    for note in check_context_windows(design, plan, lineup.token_counter) if jobs else ():
        say(f"Note: {note}")
    if revised:
        folder.add_plan(revised)
    spent += sum(probe.dollars for probe in lineup.probes)
    if design.defaults:
        # By itself, so that a command can quickly look through many studies for its own.
        folder.write_note(folder.newest_launch() + 1, "defaults", design.defaults)
    number = folder.add_launch(
        Launch(
            plan=plan,
            design=design.model_dump(mode="json"),
            jobs=jobs,
            spent_before=spent,
            repriced=repriced,
        )
    )
    with closing(folder.writer(Probe, number)) as writer:
        for probe in lineup.probes:
            writer.append(probe)
    for study, reused in taken_over:
        graded = {key for key in reused if is_graded(key)}
        waiting = {slot.key for slot in plan.slots()} - done
        reuse.copy_replies(study, waiting | graded, folder, number)
        reuse.copy(study, reused, folder, number)
    if capped_at is not None:
        folder.mark_capped(number, capped_at)
    return number


def reusable_from(source: StudyFolder, plan: Plan, done: set[str], say: Say) -> dict[str, Episode]:
    if episodes := reuse.reusable(source, plan, done):
        say(f"Reusing from {source.path}: {reuse.describe(episodes)}.")
    return episodes


@contextmanager
def _only_launcher(design: Design) -> Iterator[None]:
    folder = design.folder
    if design.attribution and folder.test.newest_launch():
        with _only_launcher(
            design.model_copy(update={"attribution": None, "test_of": design.study})
        ):
            pass
    with lock(folder, "launcher", wait=False) as alone:
        # On Slurm, jobs without a launcher are no leftovers.
        if (on_slurm := queued(folder, folder.newest_launch())) or not alone:
            raise InputError(
                f"The study {design.study} is already running{' on Slurm' * bool(on_slurm)}. Wait "
                f"for it to end, or run: skillrc cancel {folder.path}"
            )
        yield


def _stop_leftover_jobs(folder: StudyFolder, say: Say) -> None:
    """Jobs outlive a launcher that was killed."""
    with lock(folder, "jobs", wait=False) as idle:
        if not idle:
            say("Jobs of an earlier launch are still running. Taking over once their calls end.")
            folder.request_stop(folder.newest_launch())


def _divide(design: Design, plan: Plan, done: set[str]) -> Iterator[Job]:
    waiting = {
        name: {slot.task for slot in plan.slots(name) if slot.key not in done}
        for name in plan.executors
    }
    busy = {name: tasks for name, tasks in waiting.items() if tasks}
    for name, tasks in busy.items():
        shards = max(1, min((design.jobs or 0) // len(busy), design.concurrency, len(tasks)))
        used = sorted({task % shards for task in tasks})
        for place, shard in enumerate(used):
            share = len(range(place, design.concurrency, len(used)))
            share = min(share, design.executors[name].job_concurrency or share)
            yield Job(executor=name, shard=shard, shards=shards, concurrency=share)


# A dry run.


def preview(
    design: Design, say: Say, preparer: Preparer | None = None
) -> tuple[Plan, list[Forecast]]:
    """What a launch would do. Makes no call, needs no key and writes nothing."""
    folder, source = design.folder, reuse.source_of(design)
    frozen = folder.binding_plan()
    _, lineup, planner = begin_planning(design, frozen, source, say, preparer)
    executors = {}
    for name, executor in design.called.items():
        try:
            lineup.designs[name].identity()
        except InputError as error:
            say(f"Note: before a launch, {error}")
            unknown = PlannedExecutor(identity={"model": name}, tokenizer=executor.tokenizer)
            executors[name] = frozen.executors.get(name, unknown) if frozen else unknown
        else:
            executors[name] = lineup.planned(name)
    confirm_distinct(executors)
    plan = planner.plan(executors)
    if frozen and not revise_any(frozen, plan, lambda: reuse.ways_on(design, plan)):
        plan = up_to_the_stop(folder, plan, say)
    elif frozen and not plays_on(frozen, plan):
        say("Note: this would change the study after its results were in, and mark it so.")
    played = {key: it for key, it in folder.episodes().items() if it.finished}
    if frozen is None and source is None and not (plan.evolution or design.test_of):
        source = reuse.find_twin(design, plan, say)
    sources = [source] if source else reuse.earlier_tests(design, plan)
    for study in sources:
        played |= reusable_from(study, plan, set(played), say)
    for note in check_context_windows(design, plan, lineup.token_counter):
        say(f"Note: {note}")
    stored = {
        attempt_of(key): episode
        for study in (folder, *sources)
        for key, episode in reuse.same_replies(study, plan).items()
    }
    regraded = {
        slot.key: stored[attempt_of(slot.key)]
        for slot in plan.slots()
        if slot.key not in played and attempt_of(slot.key) in stored
    }
    if regraded:
        say(f"Note: {len(regraded):,} stored replies would be graded anew, and count as done.")
    if aside := folder.episodes_set_aside().keys() & {slot.key for slot in plan.slots()}:
        say(
            f"Note: {len(aside):,} episode(s) are set aside until skillrc retry, and count as done."
        )
    accounts = forecaster_after(design, plan, lineup.token_counter, played.values()).accounts
    for key, episode in regraded.items():
        for name in design.executors:
            accounts[name].finish(episode.model_copy(update={"key": key}))
    return plan, [it.forecast() for name, it in accounts.items() if name != JUDGE or it.left]
