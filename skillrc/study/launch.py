"""Checks a design, freezes its plan and divides the work, or previews that in a dry run."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from skillrc.base.console import Say
from skillrc.base.errors import CappedError, InputError
from skillrc.store.duels import Settled
from skillrc.store.folder import StudyFolder
from skillrc.store.history import attempts_of
from skillrc.store.locks import lock, queued
from skillrc.store.marks import marks_of
from skillrc.store.plan import Job, Launch, Plan, PlannedExecutor, described
from skillrc.store.records import HELPERS, JUDGE, Call, Episode, Probe, attempt_of
from skillrc.store.replays import Replay
from skillrc.store.stops import as_stopped
from skillrc.study import drift, judge_probes, offers, reuse
from skillrc.study.checks import ExecutorChecks, confirm_distinct
from skillrc.study.design import Design
from skillrc.study.duels import check_preferences
from skillrc.study.forecast import Forecast, check_context_windows, forecaster_after
from skillrc.study.kind import StudyKind
from skillrc.study.planning import Planner
from skillrc.study.private import edited_files
from skillrc.study.selection import Preparer


def _check_cap(design: Design, say: Callable[[str], None]) -> None:
    """Refuses a `max_cost` that cannot hold, since a model has no price."""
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
    """Dollars spent in all, and the part of them from before an executor had a price."""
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


def _free_jobs(
    design: Design, plan: Plan, jobs: Sequence[Job], done: set[str]
) -> tuple[tuple[Job, ...], int | None]:
    """With the cap spent: the jobs that can catch up at no cost, and the step to stop at."""
    # What a method will buy is not known beforehand.
    if any(job.method for job in jobs):
        return (), 0
    next_steps = {
        job: next(
            slot.step
            for slot in plan.slots(job.executor)
            if slot.key not in done and slot.task % job.shards == job.shard
        )
        for job in jobs
    }
    paid = [job for job in jobs if design.relative_price(job.executor)]
    if not paid:
        return tuple(jobs), None
    stop = min(next_steps[job] for job in paid)
    return tuple(job for job in jobs if next_steps[job] < stop), stop


@contextmanager
def prepare_launch(
    kind: StudyKind, design: Design, say: Say, preparer: Preparer | None = None
) -> Iterator[int]:
    """Yields the launch's number. Until the block ends, nobody else can launch the study."""
    folder, source = design.folder, reuse.source_of(design)
    with ExitStack() as held:
        # A new study gets no folder until its input has passed.
        if known := bool(folder.newest_launch()):
            # Whatever a newer format has added here, its launch came first, and is refused.
            folder.launch(folder.newest_launch())
            held.enter_context(_only_launcher(design))
        frozen = folder.binding_plan()
        earlier, checks, planner = _begin_planning(kind, design, frozen, source, say, preparer)
        # A new executor is checked before its tokenizer is fetched, an old one if work is left.
        checks.check(checks.newcomers)
        executors = {name: checks.planned(name) for name in design.called}
        confirm_distinct(executors)
        if preparer:
            _rehearse(kind, design, earlier, checks, executors, preparer)
        if preparer and preparer.has_work:
            checks.check(design.called)
            if not known:
                held.enter_context(_only_launcher(design))
                known = True
            _stop_leftover_jobs(folder, say)
            wait_for_jobs(folder)
            preparer.unbooked = sum(probe.dollars for probe in checks.probes)
        plan = planner.plan(executors)
        if closest := _closest_relative(design, earlier, plan):
            plan = kind.planner(design, closest, checks.token_counter, preparer).plan(executors)
        if not known:
            held.enter_context(_only_launcher(design))
        _stop_leftover_jobs(folder, say)
        with lock(folder, "jobs"):
            try:
                number = _add_launch(kind, design, plan, checks, source, say)
            except OSError as error:
                raise InputError(
                    f"{folder.path} cannot be written ({error.strerror}). Make room there, or "
                    "move the study and change output_dir."
                ) from None
        yield number


def _begin_planning(
    kind: StudyKind,
    design: Design,
    frozen: Plan | None,
    source: StudyFolder | None,
    say: Say,
    preparer: Preparer | None,
) -> tuple[Plan | None, ExecutorChecks, Planner]:
    """Checks all that needs no call. Also returns the plan whose selections are kept."""
    check_preferences(design)
    if design.kept and not design.test_of:
        say(_what_is_kept(design, resumes=bool(frozen)))
    if design.reader_is_off and not design.test_of:
        say(
            "Note: this study began before a judge could read replies, so yours is not asked. "
            f"To use it, keep judge= and add study=NAME reuse={design.study}"
        )
    checks = ExecutorChecks(design, frozen)
    earlier = frozen or (source.plan() if source else None)
    planner = kind.planner(design, earlier, checks.token_counter, preparer)
    _check_cap(design, say)
    return earlier, checks, planner


def _closest_relative(design: Design, earlier: Plan | None, plan: Plan) -> Plan | None:
    """The plan whose controls a new study keeps, so that it can take over that study's tasks."""
    if earlier or not reuse.reuses_unasked(design):
        return None
    return next((it for _, it in reuse.relatives(design, plan)), None)


def _what_is_kept(design: Design, *, resumes: bool) -> str:
    whose, fix = "the reused study", "leave reuse out"
    if resumes or not design.reuse:
        whose, fix = (
            "the study",
            "start another with study=NAME" + " and no reuse" * bool(design.reuse),
        )
    kept = ", ".join(design.kept)
    return f"Note: {whose} keeps {kept}, unlike today's defaults. For today's, {fix}."


def wait_for_jobs(folder: StudyFolder) -> None:
    """Returns once no job of the study is running."""
    with lock(folder, "jobs"):
        pass


def _rehearse(
    kind: StudyKind,
    design: Design,
    earlier: Plan | None,
    checks: ExecutorChecks,
    executors: dict[str, PlannedExecutor],
    preparer: Preparer,
) -> None:
    """Plans with stand-ins for the skills still to be bought, so that refusals come first."""
    dry = checks.settle(design).model_copy(update={"dry_run": True})
    plan = kind.planner(dry, earlier, checks.token_counter, preparer).plan(executors)
    if preparer.has_work:
        if frozen := design.folder.binding_plan():
            _revise(kind, design, frozen, plan)
        if source := reuse.source_of(design):
            reuse.reusable(source, plan, set())
        list(check_context_windows(dry, plan, checks.token_counter))


def _add_launch(
    kind: StudyKind,
    design: Design,
    plan: Plan,
    checks: ExecutorChecks,
    source: StudyFolder | None,
    say: Say,
) -> int:
    folder = design.folder
    binding = folder.binding_plan()
    revised = _revise(kind, design, binding, plan) if binding else plan
    if binding and not revised and [*binding.executors][:1] != [*plan.executors][:1]:
        say(f"Note: the study's reference for gaps stays {next(iter(binding.executors))}.")
    _announce_top_up(binding, revised, say)
    plan = plan if revised else _up_to_the_stop(folder, plan, say)
    whole = revised or as_stopped(folder, binding or plan)
    taken, replays, played = _take_over(design, whole, plan, source, say)
    done = {it.key for it in Settled(plan, played.values())} | folder.episodes_set_aside().keys()
    jobs = _one_job_for_a_replay(design, plan, kind.jobs(design, plan, done), replays)
    spent, repriced = spent_so_far(design)
    capped_at = None
    if design.max_cost and spent >= design.max_cost:
        jobs, capped_at = _free_jobs(design, plan, jobs, done)
    checks.check(job.executor for job in jobs)
    checks.check(design.helpers if jobs else ())
    for name in dict.fromkeys(job.executor for job in jobs):
        offers.confirm_offers(design, plan, name, done, say)
    design = checks.settle(design)
    for note in check_context_windows(design, plan, checks.token_counter) if jobs else ():
        say(f"Note: {note}")
    if binding and not revised:
        design, plan = judge_probes.as_begun(design, plan, binding)
    judge_probes.take_over(design, plan, [design.whole_folder, *(it.source for it in taken)])
    if jobs and judge_probes.are_due(design, plan):
        left = (design.max_cost or math.inf) - spent - sum(it.dollars for it in checks.probes)
        try:
            judge_probes.confirm_judge(design, plan, left, say)
        except CappedError:
            jobs, capped_at = (), 0
        spent, repriced = spent_so_far(design)
    if revised:
        folder.add_plan(revised)
    for replay in replays:
        folder.replays().add(replay)
    spent += sum(probe.dollars for probe in checks.probes)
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
        for probe in checks.probes:
            writer.append(probe)
    for it in taken:
        reuse.copy(it, folder, number)
    if capped_at is not None:
        folder.mark_capped(number, capped_at)
    return number


def _revise(kind: StudyKind, design: Design, frozen: Plan, asked: Plan) -> Plan | None:
    if frozen.kind != asked.kind:
        raise InputError(
            f"The study {frozen.study} is {described(frozen.kind)}, and is not "
            f"{described(asked.kind)}. Add study=NAME to start anew."
        )
    return kind.revise(
        frozen, asked, lambda: edited_files(design, frozen, asked) + reuse.ways_on(design, asked)
    )


def _take_over(
    design: Design, whole: Plan, plan: Plan, source: StudyFolder | None, say: Say
) -> tuple[list[reuse.Taken], list[Replay], dict[str, Episode]]:
    """What to copy from other studies, what to replay, and the episodes that then count as done."""
    folder, taken = design.folder, []
    played = {key: it for key, it in folder.episodes().items() if it.finished}
    stored = folder.replays()
    had = folder.ever_finished() if stored.all else set(played)
    had |= folder.episodes_set_aside().keys()
    sources = [source] if source else reuse.earlier_tests(design, plan)
    for study in sources:
        taken.append(reuse.reusable(study, plan, had))
        had |= taken[-1].episodes.keys()
    if not (source or design.test_of):
        taken = reuse.twins(design, plan, had, say)
    for it in taken:
        if it.episodes:
            say(f"Reusing from {it.source.path}: {reuse.describe(it.episodes)}.")
    replays = drift.plan_replays(design, whole, plan, {it.source: it.attempts for it in taken})
    for line in drift.announcements([*stored.open.values(), *replays]):
        say(f"Note: {line}")
    # Copies that a killed launch left undone are subject to the replay that it had stored.
    unusable, afresh = stored.attempts - stored.kept, _held_by(replays)
    copies = {key: episode for it in taken for key, episode in it.episodes.items()}
    played |= {key: it for key, it in copies.items() if attempt_of(key) not in unusable}
    return taken, replays, {key: it for key, it in played.items() if attempt_of(key) not in afresh}


def _held_by(replays: Iterable[Replay]) -> set[str]:
    return {attempt for it in replays for attempt in (*it.sample, *it.rest)}


def _one_job_for_a_replay(
    design: Design, plan: Plan, jobs: Iterable[Job], replays: Sequence[Replay]
) -> tuple[Job, ...]:
    """Joins the shards of an executor with a replay, so that none waits for one in a queue."""
    names = {it.executor for it in replays}
    names |= {name for name in plan.executors if drift.due(design.folder, plan, name)}

    def joined(name: str) -> Job:
        calls = min(
            design.concurrency, design.executors[name].job_concurrency or design.concurrency
        )
        return Job(executor=name, shard=0, shards=1, concurrency=calls)

    return tuple(dict.fromkeys(joined(it.executor) if it.executor in names else it for it in jobs))


@contextmanager
def _only_launcher(design: Design) -> Iterator[None]:
    folder = design.folder
    if folder.test.newest_launch():
        with _only_launcher(design.model_copy(update={"test_of": design.study})):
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
    """Asks the jobs of a launcher that was killed to stop."""
    with lock(folder, "jobs", wait=False) as idle:
        if not idle:
            say("Jobs of an earlier launch are still running. Taking over once their calls end.")
            folder.request_stop(folder.newest_launch())


def preview(
    kind: StudyKind, design: Design, say: Say, preparer: Preparer | None = None
) -> tuple[Plan, list[Forecast]]:
    """What a launch would do. Makes no call, needs no key and writes nothing."""
    folder, source = design.folder, reuse.source_of(design)
    frozen = folder.binding_plan()
    earlier, checks, planner = _begin_planning(kind, design, frozen, source, say, preparer)
    executors = {}
    for name, executor in design.called.items():
        try:
            checks.designs[name].identity()
        except InputError as error:
            say(f"Note: before a launch, {error}")
            unknown = PlannedExecutor(identity={"model": name}, tokenizer=executor.tokenizer)
            executors[name] = frozen.executors.get(name, unknown) if frozen else unknown
        else:
            executors[name] = checks.planned(name)
    confirm_distinct(executors)
    plan = planner.plan(executors)
    if closest := _closest_relative(design, earlier, plan):
        plan = kind.planner(design, closest, checks.token_counter, preparer).plan(executors)
    revised = _revise(kind, design, frozen, plan) if frozen else None
    if frozen and not revised:
        design, plan = judge_probes.as_begun(design, _up_to_the_stop(folder, plan, say), frozen)
    elif frozen and revised and marks_of(revised) != marks_of(frozen):
        say("Note: this would change the study after its results were in, and mark it so.")
    _announce_top_up(frozen, revised, say)
    whole = revised or (as_stopped(folder, frozen) if frozen else plan)
    taken, replays, played = _take_over(design, whole, plan, source, say)
    afresh = _held_by(replays)
    for note in check_context_windows(design, plan, checks.token_counter):
        say(f"Note: {note}")
    held = folder.replays().attempts
    offered = [
        (folder, attempts_of(plan)),
        *((it.source, it.attempts - held) for it in taken),
    ]
    stored = {
        attempt: episode
        for study, attempts in offered
        for key, episode in reuse.same_replies(study, plan).items()
        if (attempt := attempt_of(key)) in attempts and attempt not in afresh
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
    counter = checks.token_counter
    forecaster = forecaster_after(design, plan, counter, played.values(), afresh)
    forecaster.regrade(regraded)
    accounts = forecaster.accounts
    return plan, [it.forecast() for name, it in accounts.items() if name != JUDGE or it.left]


def _up_to_the_stop(folder: StudyFolder, asked: Plan, say: Say) -> Plan:
    """The plan without what the study's looks have spared."""
    if (left := as_stopped(folder, asked)) is not asked:
        stop = folder.early_stop(folder.require_plan())
        what = "the study" if stop else "a part of the study"
        when = f", after {stop.tasks:,} tasks" if stop else ""
        say(f"Note: {what} stopped early{when}. To play the rest after all, add stop.early=false.")
    return left


def _announce_top_up(frozen: Plan | None, revised: Plan | None, say: Say) -> None:
    if frozen and revised and revised.top_ups != frozen.top_ups:
        from skillrc.stats.sequential import top_up_alpha

        say(
            f"Note: this is top-up {len(revised.top_ups)}. Verdicts that are in keep their level, "
            f"and the others get {1 - top_up_alpha(len(revised.top_ups)):.2%} intervals. If the "
            "study so far was only a small trial, a new one with study=NAME has more power."
        )
