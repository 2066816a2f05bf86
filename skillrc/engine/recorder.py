"""Plays single episodes and stores them, so that no reply is bought twice."""

import asyncio
import contextlib
import logging
import signal
import threading
import traceback
from collections import Counter
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from skillrc.agent.player import MAX_SILENCES, SILENCES, Player, Playthrough, answer_of, lapse_of
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest
from skillrc.base.secrets import redact
from skillrc.engine.budget import CostCap
from skillrc.engine.caller import Caller, PaidLogs
from skillrc.engine.retries import is_too_long
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Task
from skillrc.executors.protocol import (
    PROBE,
    ContextOverflowError,
    ExecutorError,
    Reply,
    Request,
    StoppedError,
    is_simulated,
)
from skillrc.executors.service import PromptRejectedError
from skillrc.graders.preference import entry_hash, length_of
from skillrc.graders.protocol import GraderError
from skillrc.serving.server import Served
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import lock, queued
from skillrc.store.log import Writer
from skillrc.store.plan import Job
from skillrc.store.records import (
    JUDGE,
    REFINER,
    Call,
    Episode,
    Prompt,
    SetAside,
    Transcript,
    attempt_of,
    is_graded,
    now,
)

Journal = dict[tuple[str, int, str], Call]
"""The calls that an episode may need again, by attempt, number and prompt."""
_MORE_ROOM = "more room"
"""Hashed into the key of a call that repeats one which was cut."""
_WATCH_SECONDS = 0.5
log = logging.getLogger(__name__)
interruption = threading.Event()
"""Set by a signal. It ends the jobs of this process, and leaves the rest of the launch alone."""
# Tasks come in a random order, so this many in a row are not each at fault.
_TOO_MANY_IN_A_ROW = 8
_MOST_NAMED = 3


def prompt_hash(request: Request, judge: str | None = None) -> str:
    """A hash of a request. `judge` tells apart the judges that were asked about one reply."""
    return digest(
        request.system, request.user, *filter(None, (request.images, request.chat, judge))
    )


def journal_of(calls: Iterable[Call], episodes: Iterable[Episode] = ()) -> Journal:
    """The stored calls to replay, without the empty replies that an episode stopped on.

    Those are asked again, since the server may have been mended. `episodes` has the last record of
    each key that was played.
    """
    ended = list(episodes)
    misjudged = {it.key for it in ended if it.misjudged}
    scored = {attempt_of(it.key) for it in ended if it.finished}
    kept: list[Call] = []
    silences: dict[str, list[Call]] = {}
    for call in calls:
        if call.executor == JUDGE and call.episode in misjudged:
            continue
        if call.next_limit:
            kept.append(call)
            continue
        attempt = attempt_of(call.episode)
        # Those from this number on were asked again by a later launch.
        held = [it for it in silences.pop(attempt, ()) if it.number < call.number]
        if lapse_of(call.reply, answer_of(call.reply.text).strip("> \n")) in SILENCES:
            silences[attempt] = [*held, call]
        else:
            kept += (*held, call)
    for attempt, held in silences.items():
        if attempt in scored or (len(held) < MAX_SILENCES and all(map(_may_be_graded, held))):
            kept += held
    return {(attempt_of(it.episode), it.number, it.prompt_hash): it for it in kept}


def stored_reply(journal: Journal, attempt: str, number: int, request: Request) -> Reply | None:
    """The last reply to this request, after any that were cut. None if a call is still needed."""
    hashed = prompt_hash(request)
    while (call := journal.get((attempt, number, hashed))) and call.next_limit:
        hashed = digest(hashed, _MORE_ROOM)
    return call.reply if call else None


def _may_be_graded(call: Call) -> bool:
    """Where there is a grader, a reply that ran out of tokens is scored as it stands."""
    return call.reply.truncated and is_graded(call.episode) and call.executor != JUDGE


@dataclass
class Conversation:
    """The calls of one episode. A stored reply is replayed, and any other is bought."""

    caller: Caller
    journal: Journal
    episode: str
    repeat: int
    judge_caller: Caller | None = None
    content: str | None = None
    calls: list[Call] = field(default_factory=list)
    judge_calls: list[Call] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    _last: tuple[str, str] | None = None
    _asked: int = 0

    @property
    def files(self) -> Path:
        return self.caller.folder.files_of(self.episode)

    @property
    def all_calls(self) -> list[Call]:
        return [*self.calls, *self.judge_calls]

    async def ask(self, request: Request) -> Reply:
        self.prompts.append(Prompt.after(self._last, request.system, request.user))
        self._last = (request.system, request.user)
        return await self._get(self.caller, request, prompt_hash(request), self.calls)

    async def judge(self, request: Request) -> Reply:
        if (caller := self.judge_caller) is None:
            raise ExecutorError("Grading needs a judge. Name one, as with judge=gpt.", fatal=True)
        hashed = prompt_hash(request, digest(caller.executor.identity()))
        try:
            return await self._get(caller, request, hashed, self.judge_calls)
        except ContextOverflowError as error:
            # A player would score this as the agent's own overflow.
            raise ExecutorError(f"The judge's context window is too small. {error}") from None

    async def _get(self, caller: Caller, request: Request, hashed: str, made: list[Call]) -> Reply:
        """The reply, asked for with more room for as long as our default limit cuts it."""
        number, self._asked = self._asked, self._asked + 1
        request = replace(request, repeat=self.repeat) if self.repeat else request
        if is_simulated(caller.executor):
            request = replace(request, content=self.content)

        async def call_with(limit: int | None, hashed: str) -> Call:
            if stored := self.journal.pop((attempt_of(self.episode), number, hashed), None):
                return stored
            asked = replace(request, max_tokens=limit) if limit else request
            return await caller.buy(self.episode, number, hashed, asked, may_ask_again=True)

        limit = caller.design.first_limit(request)
        try:
            call = await call_with(limit, hashed)
        except ContextOverflowError:
            if not (limit := caller.design.least_limit(limit)):
                raise
            call = await call_with(limit, hashed)
        made.append(call)
        while larger := call.next_limit:
            had = call.reply.output_tokens or limit or caller.design.max_tokens or 0
            # All these calls share a number, so that a resume finds those that follow them.
            hashed, limit = digest(hashed, _MORE_ROOM), larger
            while True:
                try:
                    made.append(call := await call_with(limit, hashed))
                    break
                except ExecutorError as error:
                    if not is_too_long(error):
                        raise
                # Few servers say how long a reply may be, so halve the limit until it is taken.
                if (limit := limit // 2) <= had:
                    return call.reply
        return call.reply

    def totals(self) -> dict[str, Any]:
        replies = [call.reply for call in self.calls]
        told = [call for call in self.calls if call.reply.output_tokens is not None]
        # Leaving the episode out instead would leave out the long ones most.
        counted = [
            min(told, key=lambda other: abs(other.number - call.number))
            if told and call.reply.output_tokens is None
            else call
            for call in self.calls
        ]
        last_of_each = {call.number: call for call in self.calls}
        # A rehearsal's time says nothing, and its outcomes should be the same each time.
        is_real = not is_simulated(self.caller.executor)
        seconds = _total(call.seconds for call in self.calls) if is_real else None
        cached = [call.reply.cached_tokens for call in counted]
        return {
            "calls": len(replies),
            "calls_without_usage": len(replies) - len(told),
            "truncated_replies": sum(it.reply.truncated for it in last_of_each.values()),
            "first_prompt_tokens": replies[0].prompt_tokens if replies else None,
            "prompt_tokens": _total(call.reply.prompt_tokens for call in counted),
            # Some servers name the cache only when it was hit.
            "cached_tokens": sum(filter(None, cached)) if any(cached) else _total(cached),
            "output_tokens": _total(call.reply.output_tokens for call in counted),
            "cost": _total(call.cost for call in counted),
            "seconds": seconds and round(seconds, 3),
            "judge_cost": _total(call.cost for call in self.judge_calls),
            "judge_calls": len(self.judge_calls),
            "models": sorted({reply.model for reply in replies if reply.model}),
        }


def _total(values: Iterable[float | None]) -> float | None:
    """The sum, or None if any part is unknown."""
    total: float = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total


class Recorder:
    """Plays single episodes for a job, and stores their calls, transcripts and results."""

    def __init__(
        self,
        folder: StudyFolder,
        launch: int,
        number: int,
        job: Job,
        called: Mapping[str, ExecutorDesign],
        cap: CostCap,
        stopping: asyncio.Event,
    ) -> None:
        self.journal: Journal = {}
        self._folder, self._launch, self._cap, self._stopping = folder, launch, cap, stopping
        self._episodes = folder.writer(Episode, launch, number)
        self._transcripts = folder.writer(Transcript, launch, number)
        paid = PaidLogs.of(folder, launch, number)
        self._writers: list[Writer[Any]] = [*paid, self._transcripts, self._episodes]
        self.callers: dict[str, Caller] = {}
        for name, own in called.items():
            executor = (
                Served(own.server, own.config, folder, launch, stopping.is_set)
                if own.server
                else own.build()
            )
            calling = job.model_copy(update={"executor": name})
            self.callers[name] = Caller(calling, executor, own, folder, paid, cap, stopping)
        self._caller = self.callers[job.executor]
        self.identity = self._caller.design.playing_identity(self._caller.executor.identity())
        self._players: set[Player] = set()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Watches for a stop, and closes everything at the end, when no call may be in flight."""
        watcher = asyncio.create_task(self._watch())
        try:
            if isinstance(self._caller.executor, Served):
                # So that its start is not taken for latency. A failure will end the first episodes.
                with contextlib.suppress(ExecutorError, StoppedError):
                    await self._caller.executor.check()
            yield
        finally:
            self._stopping.set()
            for player in self._players:
                await player.close()
            for caller in self.callers.values():
                await caller.close()
            await watcher
            for writer in self._writers:
                writer.close()
            self._cap.close()

    def conversation(self, key: str, repeat: int, *, content: str | None = None) -> Conversation:
        judge = self.callers.get(JUDGE)
        return Conversation(self._caller, self.journal, key, repeat, judge, content)

    async def play(
        self, conversation: Conversation, player: Player, task: Task, skill: Sequence[str]
    ) -> tuple[Episode, Transcript] | Exception:
        """Plays and stores an episode. Returns its records, or the error that stopped it."""
        ended = await self.record(conversation, self.using(player).play(task, skill, conversation))
        dollars = sum(call.dollars for call in conversation.all_calls)
        self._cap.end_episode(None if isinstance(ended, Exception) else dollars)
        return ended

    def using(self, player: Player) -> Player:
        """The player, which will be closed with the job."""
        self._players.add(player)
        return player

    async def record(
        self, conversation: Conversation, playing: Awaitable[Playthrough]
    ) -> tuple[Episode, Transcript] | Exception:
        """As `play`, for a caller that tells the cap itself when an episode ends."""
        try:
            played = await playing
        except StoppedError:
            raise
        except Exception as error:
            return self._record_failure(conversation, error)
        if interruption.is_set():
            # The signal may have killed a check or a tool. Its replies are stored, for a resume.
            raise StoppedError
        episode, transcript = _records(conversation, played)
        self._transcripts.append(transcript)
        self._episodes.append(episode)
        return episode, transcript

    def leave_unfinished(self, conversation: Conversation, error: Exception) -> Exception:
        self._cap.end_episode(None)
        return self._record_failure(conversation, error)

    def _record_failure(self, conversation: Conversation, error: Exception) -> Exception:
        message = redact(str(error))
        if isinstance(error, ExecutorError):
            if error.fatal:
                self.stop_study(message)
            elif error.fault:
                self.journal.update(journal_of(conversation.all_calls))
        elif not isinstance(error, GraderError):
            message = f"{type(error).__name__}: {message}"
            log.error(redact("".join(traceback.format_exception(error))))
            # After a failed write, further replies would be paid for and lost.
            if isinstance(error, OSError):
                self.stop_study(message)
        self._episodes.append(
            Episode(
                key=conversation.episode,
                ended=now(),
                end="unfinished",
                error=message,
                rejected=isinstance(error, PromptRejectedError),
                misjudged=isinstance(error, GraderError) and bool(conversation.judge_calls),
                **conversation.totals(),
            )
        )
        return error

    def stop_study(self, reason: str) -> None:
        self._stopping.set()
        with contextlib.suppress(OSError):
            self._folder.request_stop(self._launch, reason)

    async def _watch(self) -> None:
        try:
            while not (self._stopping.is_set() or interruption.is_set()):
                if self._folder.stop_requested(self._launch):
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), _WATCH_SECONDS)
                await asyncio.to_thread(self.sync)
        finally:
            self._stopping.set()

    def sync(self) -> None:
        for writer in self._writers:
            writer.sync()


def is_worth_another_try(error: Exception) -> bool:
    return isinstance(error, ExecutorError) and not error.fatal and error.fault is not None


def _records(conversation: Conversation, played: Playthrough) -> tuple[Episode, Transcript]:
    lapses = [turn.lapse for turn in played.turns]
    episode = Episode(
        key=conversation.episode,
        ended=now(),
        end=played.end,
        score=None if played.entry else played.score,
        entry=entry_hash(played.entry) if played.entry else None,
        work_length=length_of(played.entry) if played.entry else None,
        doubt=played.doubt,
        loaded=played.loaded,
        steps=played.steps or sum(turn.command is not None for turn in played.turns),
        invalid_actions=sum(not turn.valid for turn in played.turns),
        empty_replies=lapses.count("empty"),
        unanswered_turns=lapses.count("no_answer") + lapses.count("refusal"),
        **conversation.totals(),
    )
    return episode, Transcript(
        episode=conversation.episode,
        opening=played.opening,
        turns=tuple(played.turns),
        prompts=tuple(conversation.prompts),
        feedback=played.feedback,
        entry=dict(played.entry) if played.entry else None,
    )


class RejectedTasks:
    """Tells a task that the server rejects from a server that rejects every task.

    Rejections come back first, so tasks count in the order in which they started.
    """

    def __init__(self, failed_before: Collection[str]) -> None:
        """Episodes that failed in an earlier launch do not count, so a resume gets past them."""
        self._failed_before = failed_before
        self._places: dict[str, int] = {}
        self._rejected: set[int] = set()

    def start(self, task: str) -> None:
        self._places.setdefault(task, len(self._places))

    def add(self, task: str, key: str, error: Exception) -> str | None:
        """Why the study must stop, if it must."""
        if key in self._failed_before:
            return None
        self._rejected.add(place := self._places[task])
        around = (takewhile(self._rejected.__contains__, count(place + n, n)) for n in (-1, 1))
        if 1 + sum(len([*side]) for side in around) < _TOO_MANY_IN_A_ROW:
            return None
        return f"The server rejected {_TOO_MANY_IN_A_ROW} tasks in a row. {error}"


async def refusal_of_any_prompt(recorder: Recorder, harmless: Request = PROBE) -> str | None:
    """Why the study must stop, if even a harmless prompt fails. A broken gateway says 400 too."""
    for name, caller in recorder.callers.items():
        try:
            if name != REFINER and caller.design.is_a_service:
                await caller.ask_aside(PROBE if name == JUDGE else harmless)
        except ExecutorError as error:
            if error.reply is None:
                return f"The server rejects even a harmless prompt. {error}"
    return None


def chief_reason(notes: Iterable[SetAside]) -> str:
    return Counter(note.reason for note in notes).most_common(1)[0][0]


def set_aside_lines(notes: Sequence[SetAside], study: object) -> Iterator[str]:
    for name in dict.fromkeys(note.executor for note in notes):
        own = [note for note in notes if note.executor == name]
        tasks = sorted({note.task for note in own})
        named = ", ".join(tasks[:_MOST_NAMED]) + ", ..." * (len(tasks) > _MOST_NAMED)
        yield (
            f"{name}: {len(own):,} episode(s) of {len(tasks):,} task(s) are set aside, since the "
            f"server rejects them ({named}). Chief cause: {chief_reason(own)}"
        )
    if notes:
        yield f"To try them again: skillrc retry {study}"


def take_back(folder: StudyFolder) -> int:
    """Leaves to the next launch all that was set aside. Returns how many episodes that is."""
    folder.require_plan()
    with lock(folder, "launcher", wait=False) as alone, lock(folder, "jobs", wait=False) as idle:
        if not (alone and idle) or queued(folder, folder.newest_launch()):
            raise InputError(f"{folder.path} is running. Wait for it to end, or cancel it.")
        keys = folder.episodes_set_aside()
        if keys:
            # The methods learned without these episodes. They run again, on all that is stored.
            folder.set_rounds_aside()
        folder.take_back(keys)
    return len(keys)


@contextlib.contextmanager
def stopping_gently() -> Iterator[None]:
    """Within the block, a first signal lets the calls in flight end, so their replies are kept."""

    def stop(*_: object) -> None:
        if interruption.is_set():
            raise KeyboardInterrupt
        interruption.set()

    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [it for it in signals if signal.getsignal(it) != signal.SIG_IGN]  # as under nohup
    before = {it: signal.signal(it, stop) for it in heeded}
    try:
        yield
    finally:
        interruption.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
