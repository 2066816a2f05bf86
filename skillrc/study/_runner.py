"""Plays one job: one executor on one shard of the tasks, all arms together."""

import asyncio
import contextlib
import logging
import threading
import traceback
from collections import deque
from typing import Any

from skillrc._base.secrets import redact
from skillrc.executors._protocol import ExecutorError, StoppedError
from skillrc.executors._rejections import PromptRejectedError
from skillrc.graders._protocol import GraderError
from skillrc.serving._served import Served
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import job_lock, lock
from skillrc.store._log import Writer
from skillrc.store._plan import Slot
from skillrc.store._records import JUDGE, Call, Episode, Fault, Transcript, now
from skillrc.study._backlog import Backlog
from skillrc.study._caller import Caller
from skillrc.study._design import Design
from skillrc.study._journal import Conversation, journal_of
from skillrc.study._planning import episode_key

_WATCH_SECONDS = 0.5
# So many unfinished episodes in a row, if not all of one task, mean an outage.
_OUTAGE = 8

log = logging.getLogger(__name__)
interruption = threading.Event()
"""Set by a signal. It ends the jobs of this process, and leaves the rest of the launch alone."""


def run_job(folder: StudyFolder, launch: int, job: int) -> None:
    with lock(folder, "jobs", shared=True), lock(folder, job_lock(job)):
        # A job may start late, after its launch was stopped or taken over.
        if folder.newest_launch() == launch and not folder.stop_requested(launch):
            asyncio.run(_Runner(folder, launch, job).run())


class _Runner:
    def __init__(self, folder: StudyFolder, launch: int, job: int) -> None:
        record = folder.launch(launch)
        design = Design.model_validate(record.design)
        self._folder, self._launch = folder, launch
        self._plan, self._job = record.plan, record.jobs[job]
        self._players = [design.player(cell) for cell in design.cells]
        self._stopping = asyncio.Event()
        backlog = Backlog(folder, launch, record, job)
        self._tasks, self._journal = backlog.tasks(), backlog.journal()
        self._cap = backlog.cap(design, self._stopping)
        self._episodes = folder.writer(Episode, launch, job)
        self._transcripts = folder.writer(Transcript, launch, job)
        paid = (folder.writer(Call, launch, job), folder.writer(Fault, launch, job))
        self._writers: list[Writer[Any]] = [*paid, self._transcripts, self._episodes]
        own = design.executors[self._job.executor]
        executor = (
            Served(own.server, own.config, folder, launch, self._stopping.is_set)
            if own.server
            else own.build()
        )
        self._caller = Caller(self._job, executor, own, folder, paid, self._cap, self._stopping)
        self._judge = None
        if design.judge:
            judging = self._job.model_copy(update={"executor": JUDGE})
            self._judge = Caller(
                judging, design.judge.build(), design.judge, folder, paid, self._cap, self._stopping
            )
        self._identity = self._caller.executor.identity()
        self._queue: deque[Slot] = deque()
        self._taking, self._nearly_done = asyncio.Lock(), asyncio.Event()
        self._not_started, self._extra_workers = backlog.size, 2 * (self._job.concurrency - 1)
        self._failed_in_a_row: list[Slot] = []
        self._failed_before = backlog.failed_before
        self._worth_another_try: list[Slot] = []
        self._any_finished = False

    async def run(self) -> None:
        watcher = asyncio.create_task(self._watch())
        try:
            if isinstance(self._caller.executor, Served):
                # So that its start is not taken for latency. A failure will end the first episodes.
                with contextlib.suppress(ExecutorError, StoppedError):
                    await self._caller.executor.check()
            await self._play_all()
            if self._any_finished:
                self._queue.extend(self._worth_another_try)
                await self._play_all()
        finally:
            self._stopping.set()
            for opened in filter(None, (*dict.fromkeys(self._players), self._caller, self._judge)):
                await opened.close()
            await watcher
            for writer in self._writers:
                writer.close()
            self._cap.close()

    async def _play_all(self) -> None:
        workers = [self._work() for _ in range(self._job.concurrency)]
        workers += [self._work_on_the_last() for _ in range(self._extra_workers)]
        for error in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
            raise error

    async def _watch(self) -> None:
        try:
            while not (self._stopping.is_set() or interruption.is_set()):
                if self._folder.stop_requested(self._launch):
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), _WATCH_SECONDS)
                await asyncio.to_thread(self._sync)
        finally:
            self._stopping.set()

    def _sync(self) -> None:
        for writer in self._writers:
            writer.sync()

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
                self._stop_study(f"{self._folder.path} cannot be written ({error.strerror}).")
            raise
        finally:
            self._nearly_done.set()

    async def _take(self) -> Slot | None:
        async with self._taking:
            if not self._queue and (waiting := next(self._tasks, None)):
                task, slots = waiting
                if await self._cap.admits(task):
                    self._queue.extend(slots)
                else:
                    self._tasks = iter(())
            return self._queue.popleft() if self._queue and not self._stopping.is_set() else None

    async def _play(self, slot: Slot) -> None:
        cell, task = self._plan.cells[slot.cell], self._plan.tasks[slot.task]
        player, skill = self._players[slot.cell], self._plan.block(cell.sent[slot.task])
        conversation = Conversation(
            self._caller,
            self._journal,
            slot.key,
            slot.repeat,
            self._judge,
            cell.levels["content"] == "true",
        )
        try:
            key = episode_key(self._identity, player, task, skill, self._plan.judge)
            if key != cell.keys[slot.task]:
                raise ExecutorError(
                    "The executor, the grader or a file that they read changed after the launch.",
                    fatal=True,
                )
            played = await player.play(task, skill, conversation)
        except StoppedError:
            raise
        except Exception as error:
            self._cap.end_episode(None)
            self._leave_unfinished(slot, conversation, error)
            return
        self._cap.end_episode(sum(call.dollars for call in conversation.all_calls))
        self._failed_in_a_row, self._any_finished = [], True
        self._transcripts.append(
            Transcript(
                episode=slot.key,
                opening=played.opening,
                turns=tuple(played.turns),
                prompts=tuple(conversation.prompts),
                feedback=played.feedback,
            )
        )
        lapses = [turn.lapse for turn in played.turns]
        self._episodes.append(
            Episode(
                key=slot.key,
                ended=now(),
                end=played.end,
                score=played.score,
                steps=played.steps or sum(turn.command is not None for turn in played.turns),
                invalid_actions=sum(not turn.valid for turn in played.turns),
                empty_replies=lapses.count("empty"),
                unanswered_turns=lapses.count("no_answer") + lapses.count("refusal"),
                **conversation.totals(),
            )
        )

    def _leave_unfinished(self, slot: Slot, conversation: Conversation, error: Exception) -> None:
        message = redact(str(error))
        if isinstance(error, ExecutorError):
            if error.fatal:
                self._stop_study(message)
            elif error.fault:
                self._worth_another_try.append(slot)
                self._journal.update(journal_of(conversation.all_calls))
        elif not isinstance(error, GraderError):
            message = f"{type(error).__name__}: {message}"
            log.error(redact("".join(traceback.format_exception(error))))
            # After a failed write, further replies would be paid for and lost.
            if isinstance(error, OSError):
                self._stop_study(message)
        failed = self._failed_in_a_row
        # Or a few tasks that always fail would end every resume before it reached the rest.
        failed += [slot] * (slot.key not in self._failed_before)
        if len(failed) >= max(_OUTAGE, self._job.concurrency) and failed[0].task != slot.task:
            self._stopping.set()
        self._episodes.append(
            Episode(
                key=slot.key,
                ended=now(),
                end="unfinished",
                error=message,
                rejected=isinstance(error, PromptRejectedError),
                **conversation.totals(),
            )
        )

    def _stop_study(self, reason: str) -> None:
        self._stopping.set()
        with contextlib.suppress(OSError):
            self._folder.request_stop(self._launch, reason)
