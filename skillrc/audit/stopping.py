"""Early stopping: plans the looks, takes a job through them, and says what may change later."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain

from skillrc.audit.schema import CONTRASTS
from skillrc.audit.top_ups import has_grown
from skillrc.base.errors import InputError, suggest
from skillrc.engine.recorder import interruption
from skillrc.envs.protocol import Task
from skillrc.stats.sample import TooFewError
from skillrc.store.duels import Settled
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import is_held, job_lock, lock
from skillrc.store.plan import Look, Notice, Plan, Stopping
from skillrc.store.records import Ending, Episode, ServerNote
from skillrc.store.stops import as_stopped, last_looks
from skillrc.study.design import Design, StopDesign
from skillrc.study.planning import sample_of
from skillrc.study.servers import jobs_by_server

_FEWEST_STEPS_A_LOOK = 10
_USUAL_LOOKS = 5
# With several runs a task, most verdicts come within the first two rounds.
_LOOKS_A_ROUND, _MOST_USUAL_LOOKS = 4, 12
TakeLook = Callable[[StudyFolder, Plan, int], Look]
Play = Callable[[int, int], bool]
"""Plays a job's share of the first so many steps. False if something ended that early."""
_POLL_SECONDS = 0.1
_TRIES = 2
# A look that lacks a larger share of its tasks cannot stop the study.
_MOST_LEFT_OUT = 0.05


def check_stop(design: Design) -> None:
    """Refuses `stop` settings that wait for no verdict, or for one whose arms are not played."""
    if design.stop == StopDesign():
        return
    if not design.stop.verdicts:
        raise InputError("stop needs the verdicts to wait for. Add stop.verdicts=gain.")
    for effect in design.stop.verdicts:
        if effect not in CONTRASTS:
            raise InputError(f"stop.verdicts has no effect {effect}. {suggest(effect, CONTRASTS)}")
        if not {cell.content for cell in design.cells}.issuperset(CONTRASTS[effect]):
            raise InputError(
                f"stop.verdicts={effect} needs the arms {' and '.join(CONTRASTS[effect])}. Add "
                "them to content=, or wait for another effect."
            )


def plan_stopping(design: Design, tasks: Sequence[Task], frozen: Plan | None) -> Stopping | None:
    """The looks of a study that may stop early, or None for one that plays all its tasks."""
    stop = design.stop
    if not stop.verdicts:
        return None
    # Every job imports this module, and few need SciPy.
    from skillrc.stats.sequential import even_looks

    rule = Stopping(verdicts=stop.verdicts, looks=(), early=stop.early)
    pairs = tuple(dict.fromkeys(cell.levels["demo_pair"] for cell in design.cells))
    count = stop.looks
    if frozen and (old := frozen.stopping):
        count = count or len(old.looks)
        if count == len(old.looks) and {*pairs} <= {*(old.pairs or pairs)}:
            return old.model_copy(update={"verdicts": stop.verdicts, "early": stop.early})
    if len(pairs) * design.repeats > 1:
        rule = rule.model_copy(update={"pairs": pairs, "repeats": design.repeats})
    if len(tasks) < 2 * _FEWEST_STEPS_A_LOOK:
        raise InputError(
            f"Stopping early needs {2 * _FEWEST_STEPS_A_LOOK} tasks, and this study has "
            f"{len(tasks)}. Play more tasks, or set stop.verdicts=null."
        )
    steps = len(tasks) * rule.runs
    most = steps // _FEWEST_STEPS_A_LOOK
    if most < (count := count or usual_looks(len(tasks), rule.runs)):
        needed = math.ceil(count * _FEWEST_STEPS_A_LOOK / rule.runs)
        raise InputError(
            f"stop.looks={count} needs {needed} tasks, and this study has {len(tasks)}. Play more "
            f"tasks, or set stop.looks={most}."
        )
    looks = even_looks(steps, count)
    try:
        for size in looks:
            sample_of(design.analysis, tasks[:size])
    except TooFewError as error:
        raise InputError(
            f"The look after {size} tasks could not be analysed: {error}. Lower stop.looks, or "
            "set analysis.resample=task analysis.weights=task."
        ) from None
    return rule.model_copy(update={"looks": looks})


def usual_looks(tasks: int, runs: int) -> int:
    usual = min(_LOOKS_A_ROUND * runs, _MOST_USUAL_LOOKS) if runs > 1 else _USUAL_LOOKS
    return min(usual, tasks * runs // _FEWEST_STEPS_A_LOOK)


def refusal(frozen: Plan, asked: Plan) -> str | None:
    """Why the frozen stopping rule forbids this command, as the rest of a sentence."""
    old, new = frozen.stopping, asked.stopping
    if old is None:
        return "was frozen with no rule for stopping. Leave stop.verdicts out." if new else None
    if new and has_grown(frozen, len(asked.tasks), asked.repeats) and not asked.top_ups:
        return (
            f"has its looks planned for tasks={len(frozen.tasks)} repeats={frozen.repeats}, and "
            "cannot grow. To play all those tasks, keep that size and add stop.early=false."
        )
    if new is None or (old.verdicts, len(old.looks)) != (new.verdicts, len(new.looks)):
        return (
            f"was frozen with stop.verdicts={','.join(old.verdicts)} stop.looks={len(old.looks)}. "
            "Change it back to resume, and to play all its tasks add stop.early=false too."
        )
    if new.early and not old.early:
        return "was set to play all its tasks. Add stop.early=false to resume."
    return None


def played_on(frozen: Plan, asked: Plan) -> Plan:
    """The frozen plan, set to play all its tasks and marked so."""
    assert frozen.stopping
    message = (
        f"On {asked.created[:10]}, after results were in, the study was set to play all its tasks. "
        "Its intervals allow for that."
    )
    stopping = frozen.stopping.model_copy(update={"early": False})
    warnings = (*frozen.warnings, Notice(kind="played_on", message=message))
    cells = tuple(it.model_copy(update={"stopped_at": None}) for it in frozen.cells)
    return frozen.model_copy(update={"stopping": stopping, "warnings": warnings, "cells": cells})


def plays_on(frozen: Plan, asked: Plan) -> bool:
    """Whether the command turns early stopping off."""
    old, new = frozen.stopping, asked.stopping
    return bool(old and new and old.early > new.early and not asked.top_ups)


class Looks:
    """Takes one job through the looks.

    No job starts a step past a look that is open. Nor does it wait for a job that is not playing,
    which may be queued behind it, preempted or dead: it plays that job's share of the look itself.
    Where that takes a server which is still queued, it leaves its own share to that server's jobs.
    """

    def __init__(
        self, folder: StudyFolder, launch: int, job: int, play: Play, take_look: TakeLook
    ) -> None:
        self._folder, self._launch, self._job = folder, launch, job
        self._play, self._take_look = play, take_look
        # The study's, of which the launch may ask for a part.
        self._plan, record = folder.require_plan(), folder.launch(launch)
        self._unfinished = {slot.key: slot for slot in self._plan.slots()}
        self._asked, self._executor = record.plan, record.jobs[job].executor
        self._owners = {
            slot.key: number
            for number, job in enumerate(record.jobs)
            for slot in record.plan.slots(job.executor)
            if slot.task % job.shards == job.shard
        }
        self._servers = {job: name for name, jobs in jobs_by_server(record).items() for job in jobs}
        self._episodes = Settled(self._plan, folder.reader(Episode))
        self._attempts = [folder.reader(Episode, launch, job) for job in range(len(record.jobs))]
        self._failures = Counter(dict.fromkeys(folder.episodes_set_aside(), _TRIES))

    def run(self) -> None:
        assert self._plan.stopping
        looks = self._plan.stopping.looks
        taken = (
            self._folder.look(self._plan, n) for n in last_looks(self._folder, self._plan).values()
        )
        if last := max((it.number for it in taken if it), default=0):
            # All that can be left is what an earlier launch gave up on.
            self._play_share(self._job, looks[last - 1])
        for number, steps in enumerate(looks[:-1], 1):
            if self._is_through() or not self._may_pass(number, steps):
                return
        self._play_share(self._job, looks[-1])
        for job in self._servers:
            if job != self._job and self._has_note("left", job):
                self._play_share(job, looks[-1])

    def _is_through(self) -> bool:
        """Whether all its executor's arms have stopped, so that it can give its server back."""
        cells = as_stopped(self._folder, self._asked).cells
        ends = [it.stopped_at for it in cells if it.levels["executor"] == self._executor]
        was_left_more = any(self._has_note("left", job) for job in self._servers)
        return all(it and it < self._plan.steps for it in ends) and not was_left_more

    def _may_pass(self, number: int, steps: int) -> bool:
        tries: Counter[int] = Counter()
        wanted = {slot.key for slot in as_stopped(self._folder, self._plan).slots()}
        self._unfinished = {key: it for key, it in self._unfinished.items() if key in wanted}
        while not self._is_over():
            if self._folder.early_stop(self._plan):
                return False
            if self._folder.look(self._plan, number):
                return True
            if not (open_keys := self._open(steps)):
                self._folder.add_look(self._plan, self._look(number, steps))
                continue
            owners = {self._owners.get(key) for key in open_keys}
            able = [job for job in owners if job is not None and self._can_be_played(job)]
            willing = [job for job in able if tries[job] < _TRIES and not self._has_halted(job)]
            if not willing:
                # After an outage or at the cap, a resume goes on. The rest may need us gone first.
                return not (able or self._leave_to(owners))
            for job in sorted(willing, key=lambda job: (job != self._job, job)):
                if self._play_if_free(job, steps):
                    tries[job] += 1
                    break
            else:
                time.sleep(_POLL_SECONDS)
        return False

    def _leave_to(self, owners: set[int | None]) -> bool:
        """False if no job of this launch is to come, or if ours needs a server that they lack."""
        if owners == {None} or self._servers[self._job] is not None:
            return False
        self._folder.write_note(self._launch, f"left-{self._job}", Ending())
        return True

    def _look(self, number: int, steps: int) -> Look:
        left_out = {it.task for it in self._unfinished.values() if it.step < steps}
        tasks = min(steps, len(self._plan.tasks))
        if len(left_out) > max(1, _MOST_LEFT_OUT * tasks):
            return Look(number=number, tasks=tasks)
        return self._take_look(self._folder, self._plan, number)

    def _open(self, steps: int) -> list[str]:
        """The episodes that a look still waits for. A launch gives up on one that fails twice."""
        for episode in self._episodes:
            if episode.finished:
                self._unfinished.pop(episode.key, None)
        for episode in chain(*self._attempts):
            if not episode.finished:
                self._failures[episode.key] += 1
        waiting = (key for key, it in self._unfinished.items() if it.step < steps)
        return [key for key in waiting if self._failures[key] < _TRIES]

    def _play_share(self, job: int, steps: int) -> None:
        while not (self._is_over() or self._play_if_free(job, steps)):
            time.sleep(_POLL_SECONDS)

    def _play_if_free(self, job: int, steps: int) -> bool:
        with lock(self._folder, job_lock(job), wait=False) as free:
            if not free or self._has_halted(job):
                return free
            if not self._play(job, steps) and not interruption.is_set():
                self._folder.write_note(self._launch, f"halted-{job}", Ending())
        return True

    def _has_halted(self, job: int) -> bool:
        return self._has_note("halted", job)

    def _has_note(self, kind: str, job: int) -> bool:
        return self._folder.read_note(self._launch, f"{kind}-{job}", Ending) is not None

    def _can_be_played(self, job: int) -> bool:
        """False while the job's server is queued, since it may be waiting for what we hold."""
        name = self._servers[job]
        if name is None or name == self._servers[self._job] or is_held(self._folder, name):
            return True
        note = self._folder.read_note(self._launch, name, ServerNote)
        return bool(note and (note.problem or self._has_note("ended", job)))

    def _is_over(self) -> bool:
        return interruption.is_set() or self._folder.stop_requested(self._launch)
