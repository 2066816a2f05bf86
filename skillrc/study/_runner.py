"""Plays one job: one executor on one shard of the tasks, all arms together."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Iterator

from skillrc._base.secrets import redact
from skillrc.executors._protocol import ExecutorError
from skillrc.store._folder import StudyFolder
from skillrc.store._locks import lock
from skillrc.store._plan import Slot
from skillrc.store._records import Call, Episode, Transcript, now
from skillrc.study._design import Design
from skillrc.study._journal import Conversation, Journal, StoppedError
from skillrc.study._planning import episode_key

_WATCH_SECONDS = 0.5
# So many unfinished episodes in a row mean an outage, and no use in going on.
_OUTAGE = 8

log = logging.getLogger(__name__)


def run_job(folder: StudyFolder, launch: int, job: int) -> None:
    with lock(folder, "jobs", shared=True):
        # A job may start late, after its launch was stopped or taken over.
        if folder.newest_launch() == launch and not folder.stop_requested(launch):
            asyncio.run(_Runner(folder, launch, job).run())


class _Runner:
    def __init__(self, folder: StudyFolder, launch: int, job: int) -> None:
        record = folder.launch(launch)
        self._folder, self._launch = folder, launch
        self._plan, self._job = record.plan, record.jobs[job]
        self._design = Design.model_validate(record.design)
        self._players = [self._design.player(cell) for cell in self._design.cells]
        self._done = folder.finished_keys()
        self._episodes = folder.writer(Episode, launch, job)
        self._transcripts = folder.writer(Transcript, launch, job)
        self._stopping = asyncio.Event()
        self._failures_in_a_row = 0
        executor = self._design.executors[self._job.executor]
        self._journal = Journal(
            name=self._job.executor,
            executor=executor.build(),
            price=executor.price,
            writer=folder.writer(Call, launch, job),
            earlier={
                (call.episode, call.number, call.prompt_hash): call
                for call in folder.reader(Call)
                if call.episode not in self._done
            },
            stopping=self._stopping,
        )
        self._identity = self._journal.executor.identity()
        self._writers = (self._journal.writer, self._transcripts, self._episodes)

    async def run(self) -> None:
        slots = self._waiting()
        watcher = asyncio.create_task(self._watch())
        workers = [self._work(slots) for _ in range(self._job.concurrency)]
        results = await asyncio.gather(*workers, return_exceptions=True)
        self._stopping.set()
        await self._journal.executor.close()
        await watcher
        for writer in self._writers:
            writer.close()
        for result in filter(None, results):
            raise result

    def _waiting(self) -> Iterator[Slot]:
        job = self._job
        for slot in self._plan.slots():
            mine = self._plan.cells[slot.cell].levels["executor"] == job.executor
            if mine and slot.task % job.shards == job.shard and slot.key not in self._done:
                self._done.add(slot.key)
                yield slot

    async def _watch(self) -> None:
        try:
            while not self._stopping.is_set() and not self._folder.stop_requested(self._launch):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), _WATCH_SECONDS)
                for writer in self._writers:
                    await asyncio.to_thread(writer.sync)
        finally:
            self._stopping.set()

    async def _work(self, slots: Iterator[Slot]) -> None:
        try:
            for slot in slots:
                if self._stopping.is_set():
                    return
                await self._play(slot)
        except StoppedError:
            pass
        except BaseException:
            self._stopping.set()
            raise

    async def _play(self, slot: Slot) -> None:
        cell, task = self._plan.cells[slot.cell], self._plan.tasks[slot.task]
        player, skill = self._players[slot.cell], self._plan.block(cell.sent[slot.task])
        conversation = Conversation(self._journal, slot.key, slot.repeat)
        try:
            if episode_key(self._identity, player, task, skill) != cell.keys[slot.task]:
                raise ExecutorError(
                    "The executor or the demonstrations changed after the launch.", fatal=True
                )
            played = await player.play(task, skill, conversation.ask)
        except StoppedError:
            raise
        except Exception as error:
            self._leave_unfinished(conversation, error)
            return
        self._failures_in_a_row = 0
        self._transcripts.append(
            Transcript(
                episode=slot.key,
                opening=played.opening,
                turns=tuple(played.turns),
                prompts=tuple(conversation.prompts),
            )
        )
        self._episodes.append(
            Episode(
                key=slot.key,
                ended=now(),
                end=played.end,
                score=played.score,
                steps=sum(turn.command is not None for turn in played.turns),
                invalid_actions=sum(not turn.valid for turn in played.turns),
                empty_replies=played.empty_replies,
                **conversation.totals(),
            )
        )

    def _leave_unfinished(self, conversation: Conversation, error: Exception) -> None:
        message = str(error)
        if not isinstance(error, ExecutorError):
            message = f"{type(error).__name__}: {message}"
            log.error(redact("".join(traceback.format_exception(error))))
        self._failures_in_a_row += 1
        # After a failed write, further replies would be paid for and lost.
        fatal = isinstance(error, OSError) or (isinstance(error, ExecutorError) and error.fatal)
        if fatal or self._failures_in_a_row >= max(_OUTAGE, self._job.concurrency):
            self._stopping.set()
        self._episodes.append(
            Episode(
                key=conversation.episode,
                ended=now(),
                end="unfinished",
                error=redact(message),
                **conversation.totals(),
            )
        )
