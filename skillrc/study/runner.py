"""Plays one job: one executor on one shard of the tasks, all arms together."""

import asyncio
from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby, takewhile
from operator import attrgetter

from skillrc.engine.budget import CostCap, Experience, Share, SharedCap
from skillrc.engine.open_files import calls_that_fit
from skillrc.engine.recorder import (
    Journal,
    Recorder,
    RejectedTasks,
    chief_reason,
    is_worth_another_try,
    journal_of,
    refusal_of_any_prompt,
)
from skillrc.executors.protocol import ExecutorError, StoppedError
from skillrc.executors.service import PromptRejectedError
from skillrc.store.duels import Settled
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Launch, Slot
from skillrc.store.records import Call, Episode, Fault, SetAside, attempt_of
from skillrc.store.stops import as_stopped
from skillrc.study import drift
from skillrc.study.design import Design
from skillrc.study.duels import Referee
from skillrc.study.planning import episode_key

# So many unfinished episodes in a row, if not all of one task, mean an outage.
_OUTAGE = 8


class _Backlog:
    """What a job finds in the study folder as it starts: the work left, and the money."""

    def __init__(
        self, folder: StudyFolder, number: int, launch: Launch, job: int, steps: int
    ) -> None:
        """The job is to play its share of the first `steps`."""
        self._steps = steps
        self._folder, self._number, self._launch, self._job = folder, number, launch, job
        self._executor = launch.jobs[job].executor
        self._done = set(folder.episodes_set_aside())
        self._held = folder.replays().waiting
        self.failed_before: set[str] = set()
        for episode in Settled(launch.plan, folder.reader(Episode)):
            (self._done if episode.finished else self.failed_before).add(episode.key)

    def steps(self) -> Iterator[tuple[int, list[Slot]]]:
        for step, slots in groupby(self._own(), attrgetter("step")):
            yield step, list(slots)

    @property
    def size(self) -> int:
        return sum(1 for _ in self._own())

    def journal(self) -> Journal:
        waiting = {attempt_of(slot.key) for slot in self._own()}
        calls = [it for it in self._folder.replies() if attempt_of(it.episode) in waiting]
        episodes = self._folder.reader(Episode) if calls else ()
        played = {it.key: it for it in episodes if attempt_of(it.key) in waiting}
        return journal_of(calls, played.values())

    def cap(self, design: Design, stopping: asyncio.Event) -> CostCap:
        if design.max_cost is None:
            return CostCap()
        folder, launch, plan = self._folder, self._launch, self._launch.plan
        shares = []
        for index, job in enumerate(launch.jobs):
            episodes = [0] * plan.steps
            for slot in self._waiting(index):
                episodes[slot.step] += 1
            shares.append(Share(job.executor, episodes, design.relative_price(job.executor)))
        own = (folder.reader(kind, self._number, self._job) for kind in (Call, Fault))
        keys = {slot.key for slot in plan.slots(self._executor)}
        played = (it for it in folder.reader(Episode) if it.finished and it.key in keys)
        has_duels = plan.judge_role == "preference"
        experience = Experience(
            most_calls=max(design.player(cell).calls[1] for cell in design.cells),
            episodes=[
                it.cost + (it.judge_cost or 0)
                for it in played
                if it.cost is not None and not has_duels
            ],
            fewest=len({cell.content for cell in design.cells}) * has_duels,
        )
        return SharedCap(
            folder,
            self._number,
            self._job,
            shares,
            dollars=design.max_cost - launch.spent_before,
            spent=sum(record.dollars for record in chain(*own)),
            experience=experience,
            stopping=stopping,
        )

    def _own(self) -> Iterator[Slot]:
        return takewhile(lambda slot: slot.step < self._steps, self._waiting(self._job))

    def _waiting(self, index: int) -> Iterator[Slot]:
        job = self._launch.jobs[index]
        for slot in self._launch.plan.slots(job.executor):
            is_left = slot.key not in self._done and attempt_of(slot.key) not in self._held
            if slot.task % job.shards == job.shard and is_left:
                yield slot


def play_share(folder: StudyFolder, launch: int, job: int, steps: int | None = None) -> bool:
    """Plays the job's share of the first `steps`, by default of all.

    Returns False if an outage, the cap or a signal ended that early.
    """
    record = folder.launch(launch)
    record = record.model_copy(update={"plan": as_stopped(folder, record.plan)})
    steps = record.plan.steps if steps is None else steps

    def play_first(steps: int, may_skip: bool) -> bool:
        backlog = _Backlog(folder, launch, record, job, steps)
        if may_skip and not backlog.size:
            return True
        return asyncio.run(_Runner(folder, launch, job, record, backlog).run(steps))

    for needed, replay in drift.due(folder, record.plan, record.jobs[job].executor):
        if needed <= steps and not (play_first(needed, True) and drift.decide(folder, replay)):
            return False
    return play_first(steps, bool(record.plan.stopping))


class _Runner:
    """Plays a job's episodes with a fixed number of workers, and retries those that failed."""

    def __init__(
        self, folder: StudyFolder, launch: int, job: int, record: Launch, backlog: _Backlog
    ) -> None:
        design = Design.model_validate(record.design)
        self._folder, self._plan, asked = folder, record.plan, record.jobs[job]
        called = design.called_by(asked.executor)
        concurrency = calls_that_fit(called.values(), asked.concurrency)
        self._job = asked.model_copy(update={"concurrency": concurrency})
        self._players = [design.player(cell) for cell in design.cells]
        self._stopping = asyncio.Event()
        self._steps, self._cap = backlog.steps(), backlog.cap(design, self._stopping)
        self._recorder = Recorder(folder, launch, job, self._job, called, self._cap, self._stopping)
        self._recorder.journal = backlog.journal()
        self._referee = Referee.of(folder, design, self._plan, self._recorder, self._cap)
        self._queue: deque[Slot] = deque()
        self._taking, self._nearly_done = asyncio.Lock(), asyncio.Event()
        self._not_started, self._extra_workers = backlog.size, 2 * (self._job.concurrency - 1)
        self._failed_in_a_row: list[Slot] = []
        self._failed_before = backlog.failed_before
        self._worth_another_try: list[Slot] = []
        self._rejected_tasks = RejectedTasks(backlog.failed_before)
        self._rejected: set[Slot] = set()
        self._rejected_twice: list[SetAside] = []
        self._any_finished = self._capped = False

    async def run(self, steps: int) -> bool:
        async with self._recorder.running():
            await self._play_all()
            if self._any_finished:
                self._queue.extend(self._worth_another_try)
                await self._play_all()
            if self._rejected:
                self._queue.extend(sorted(self._rejected, key=attrgetter("step", "repeat", "cell")))
                await self._play_all()
            if self._rejected_twice and not self._stopping.is_set():
                await self._set_aside(self._rejected_twice)
            if is_through := not (self._capped or self._stopping.is_set()):
                self._cap.reach(min(steps, self._plan.steps))
        return is_through

    async def _set_aside(self, notes: list[SetAside]) -> None:
        if problem := await refusal_of_any_prompt(self._recorder):
            self._recorder.stop_study(problem)
            return
        # First, so that the last job to end sees those of all the others.
        self._folder.set_aside(notes)
        known = self._folder.episodes_set_aside()
        own = [known[it.key] for it in self._plan.slots(self._job.executor) if it.key in known]
        if len({note.task for note in own}) == len(self._plan.tasks):
            self._folder.take_back(note.key for note in own)
            self._recorder.stop_study(f"The server rejected every task. {chief_reason(own)}")

    async def _play_all(self) -> None:
        workers = [self._work() for _ in range(self._job.concurrency)]
        workers += [self._work_on_the_last() for _ in range(self._extra_workers)]
        for error in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
            raise error

    async def _work_on_the_last(self) -> None:
        """The last episodes start early and take turns, or a few long ones would end alone."""
        await self._nearly_done.wait()
        await self._work()

    async def _work(self) -> None:
        try:
            while slot := await self._take():
                self._not_started -= 1
                if self._not_started <= self._extra_workers:
                    self._nearly_done.set()
                await self._play(slot)
        except StoppedError:
            pass
        except BaseException as error:
            self._stopping.set()
            if isinstance(error, OSError):
                problem = f"{self._folder.path} cannot be written ({error.strerror})."
                self._recorder.stop_study(problem)
            raise
        finally:
            self._nearly_done.set()

    async def _take(self) -> Slot | None:
        async with self._taking:
            if not self._queue and (waiting := next(self._steps, None)):
                step, slots = waiting
                if await self._cap.admits(step):
                    self._queue.extend(slots)
                else:
                    self._steps, self._capped = iter(()), True
            return self._queue.popleft() if self._queue and not self._stopping.is_set() else None

    async def _play(self, slot: Slot) -> None:
        cell, task = self._plan.cells[slot.cell], self._plan.tasks[slot.task]
        player, skill = self._players[slot.cell], self._plan.block(cell.sent[slot.task])
        recorder, content = self._recorder, cell.levels["content"]
        conversation = recorder.conversation(slot.key, slot.repeat, content=content)
        self._rejected_tasks.start(task.id)
        try:
            former_id = self._plan.former_ids.get(task.id)
            key = episode_key(recorder.identity, player, task, skill, self._plan.judge, former_id)
            if key != cell.keys[slot.task]:
                raise ExecutorError(
                    "The executor, the grader or a file that they read changed after the launch.",
                    fatal=True,
                )
        except Exception as error:
            self._note_failure(slot, recorder.leave_unfinished(conversation, error))
            return
        ended = await (self._referee or recorder).play(conversation, player, task, skill)
        if isinstance(ended, PromptRejectedError):
            # The second try goes on from the replies that the first one bought.
            recorder.journal.update(journal_of(conversation.all_calls))
            self._note_rejection(slot, ended)
        elif isinstance(ended, Exception):
            self._note_failure(slot, ended)
        else:
            self._failed_in_a_row, self._any_finished = [], True

    def _note_rejection(self, slot: Slot, error: PromptRejectedError) -> None:
        task = self._plan.tasks[slot.task].id
        if slot in self._rejected:
            note = SetAside(key=slot.key, task=task, executor=self._job.executor, reason=str(error))
            self._rejected_twice.append(note)
        self._rejected.add(slot)
        if problem := self._rejected_tasks.add(task, slot.key, error):
            self._recorder.stop_study(problem)

    def _note_failure(self, slot: Slot, error: Exception) -> None:
        self._worth_another_try += [slot] * is_worth_another_try(error)
        failed = self._failed_in_a_row
        # Or a few tasks that always fail would end every resume before it reached the rest.
        failed += [slot] * (slot.key not in self._failed_before)
        if len(failed) >= max(_OUTAGE, self._job.concurrency) and failed[0].task != slot.task:
            self._stopping.set()
