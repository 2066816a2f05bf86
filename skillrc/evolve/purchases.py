"""Buys each episode and each of the refiner's replies once, and knows them on a resume."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, TypeVar

from skillrc.agent.player import Player
from skillrc.base.errors import UnfinishedError
from skillrc.engine.caller import Caller
from skillrc.engine.recorder import (
    Conversation,
    Recorder,
    RejectedTasks,
    is_worth_another_try,
    journal_of,
    prompt_hash,
    refusal_of_any_prompt,
)
from skillrc.envs.protocol import Task
from skillrc.executors.protocol import PROBE, ContextOverflowError, ExecutorError, Reply, Request
from skillrc.executors.service import PromptRejectedError
from skillrc.store.folder import StudyFolder
from skillrc.store.records import REFINER, Call, Episode, SetAside, Transcript, is_graded, now

DECLINED = Reply("", 0, 0, 0, refused=True)
"""Stored for a request that the refiner cannot take, so that a resume does not ask again."""
_CHECK = "_check"
T = TypeVar("T")
DIVERGED = (
    "Run again, the stored rounds come out differently, so nothing more was bought. Restore any "
    "damaged log, resume with the versions of skillrc and of the method that began the study, or "
    "add study=NAME."
)


async def buy_reply(
    caller: Caller, key: str, request: Request, stop: Callable[[str], None] | None = None
) -> Call:
    """Buys a reply of the refiner. `stop` is told of an error that every call would meet."""
    try:
        return await _reply_or_decline(caller, key, request)
    except ExecutorError as error:
        message = re.sub(r"\bexecutor\.(?=\w)", f"{REFINER}.", str(error))
        if error.fatal and stop:
            stop(message)
        raise UnfinishedError(f"The refiner gave no reply: {message}") from None


def standing_replies(calls: Iterable[Call]) -> dict[str, Call]:
    """The stored replies by key, without the blank ones of an outage, which are asked again."""
    replies = {call.episode: call for call in calls if call.executor == REFINER}
    spoken = {key for key, call in replies.items() if not _is_blank(call.reply)}
    return {key: it for key, it in replies.items() if key in spoken or key + _CHECK in spoken}


async def _reply_or_decline(caller: Caller, key: str, request: Request) -> Call:
    for is_last_try in (False, True):
        try:
            call = await caller.buy(key, 0, prompt_hash(request), request)
        except ContextOverflowError:
            break
        except PromptRejectedError:
            # A gateway that is out of credit, or broken, answers as a content filter does.
            if not is_last_try:
                await _confirm_it_answers(caller, key)
        else:
            if _is_blank(call.reply):
                await _confirm_it_answers(caller, key)
            return call
    return await caller.record(key, 0, prompt_hash(request), request, DECLINED)


async def _confirm_it_answers(caller: Caller, key: str) -> None:
    call = await caller.buy(key + _CHECK, 0, prompt_hash(PROBE), PROBE)
    if _is_blank(call.reply):
        raise ExecutorError("Its replies are empty, whatever it is asked. See the server's log.")


def _is_blank(reply: Reply) -> bool:
    return not (reply.text.strip() or reply.truncated or reply.refused)


@dataclass(frozen=True)
class Played:
    episode: Episode
    """Without a score if it was set aside."""
    trace: str
    feedback: str


def played_of(episode: Episode, transcript: Transcript, characters: int) -> Played:
    lines = []
    for turn in transcript.turns:
        lines.append(f"> {turn.reply.strip()}")
        if turn.observation != transcript.feedback:
            lines.append(turn.observation)
    ending = f"The episode ended: {episode.end.replace('_', ' ')}."
    return Played(episode, clipped("\n".join(lines), characters), transcript.feedback or ending)


def clipped(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    return f"{text[: characters // 2]}\n[...]\n{text[-(characters // 2) :]}"


class Purchases:
    def __init__(self, recorder: Recorder, executor: str, characters: int, lanes: int) -> None:
        self.replaying = False
        """While rounds that are stored already run again. Nothing may be bought then."""
        self._recorder, self._executor, self._characters = recorder, executor, characters
        self.learning = False
        """Once the planned episodes are in."""
        self._harmless = PROBE
        """A real prompt that the server took."""
        self.rejected: list[SetAside] = []
        """Since the last call of `set_aside`."""
        self._failed_before: set[str] = set()
        self._rejected_tasks = RejectedTasks(self._failed_before)
        self._played: dict[str, Played] = {}
        self._paid_for: set[str] = set()
        """The episodes that have stored calls, from which one that a log lost comes back."""
        self._replies: dict[str, Call] = {}
        self._pending: dict[str, asyncio.Task[Any]] = {}
        self.use_lanes(lanes)

    def use_lanes(self, lanes: int) -> None:
        self._lanes = asyncio.Semaphore(lanes)

    def load(self, folder: StudyFolder, is_ours: Callable[[str], bool]) -> None:
        tried = folder.episodes()
        episodes = {key: it for key, it in tried.items() if it.finished}
        for it in folder.reader(Transcript):
            if is_ours(it.episode) and it.episode in episodes:
                self._add(episodes[it.episode], it)
        self._failed_before.update(tried.keys() - episodes.keys())
        for key in folder.episodes_set_aside().keys() - episodes.keys():
            episode = tried.get(key) or Episode(key=key, ended=now(), end="unfinished")
            self._played[key] = Played(episode, "", "")
        calls = [call for call in folder.reader(Call) if is_ours(call.episode)]
        self._replies = standing_replies(calls)
        self._paid_for = {call.episode for call in calls if call.executor != REFINER}
        # A finished episode that a mended grader must see again has another key.
        needed = (
            call
            for call in calls
            if call.executor != REFINER
            and (call.episode not in self._played or is_graded(call.episode))
        )
        self._recorder.journal = journal_of(needed, tried.values())

    def set_aside(self, folder: StudyFolder) -> None:
        """Stores the rejected episodes once a round is through, so a resume retries an outage's."""
        folder.set_aside(self.rejected)
        self.rejected = []

    async def episode(
        self, key: str, repeat: int, player: Player, task: Task, skill: Sequence[str]
    ) -> Played:
        async def play() -> None:
            self._rejected_tasks.start(task.id)
            failures: Counter[bool] = Counter()
            while True:
                conversation = self._recorder.conversation(key, repeat, content="true")
                ended = await self._recorder.play(conversation, player, task, skill)
                if not isinstance(ended, Exception):
                    return self._add(*ended)
                failures[is_rejected := isinstance(ended, PromptRejectedError)] += 1
                is_last_try = failures[is_rejected] > 1
                if is_rejected and is_last_try:
                    return await self._give_up(conversation, task, ended)
                if is_rejected:
                    self._recorder.journal.update(journal_of(conversation.all_calls))
                elif is_last_try or not is_worth_another_try(ended):
                    raise UnfinishedError(f"{task.id} is unfinished: {ended}")

        if key not in self._played:
            await self._buy(key, play)
        return self._played[key]

    def known(self, key: str) -> Played:
        if key not in self._played:
            raise UnfinishedError(
                f"The episode {key} is gone from the logs. Restore them from a copy."
            )
        return self._played[key]

    def _add(self, episode: Episode, transcript: Transcript) -> None:
        self._played[episode.key] = played_of(episode, transcript, self._characters)
        if self._harmless is PROBE and episode.calls and episode.end in ("won", "lost"):
            self._harmless = next(starmap(Request, transcript.messages()), PROBE)

    async def _give_up(self, conversation: Conversation, task: Task, error: Exception) -> None:
        key = conversation.episode
        # A proposal that is rejected on every task is its own fault, and must not end the study.
        problem = None if self.learning else self._rejected_tasks.add(task.id, key, error)
        if problem := problem or await refusal_of_any_prompt(self._recorder, self._harmless):
            self._recorder.stop_study(problem)
            raise UnfinishedError(problem)
        self.rejected.append(
            SetAside(key=key, task=task.id, executor=self._executor, reason=str(error))
        )
        episode = Episode(key=key, ended=now(), end="unfinished", **conversation.totals())
        self._played[key] = Played(episode, "", "")

    async def reply(self, key: str, request: Request) -> Call:
        async def ask() -> None:
            recorder = self._recorder
            caller = recorder.callers[REFINER]
            self._replies[key] = await buy_reply(caller, key, request, recorder.stop_study)

        if key not in self._replies:
            await self._buy(key, ask)
        return self._replies[key]

    async def protect(self, key: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Runs `work` once, to its end, whatever becomes of those who wait for it."""
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(work())
        result: T = await asyncio.shield(self._pending[key])
        self._pending.pop(key, None)
        return result

    async def settle(self) -> None:
        """Waits for the calls in flight, whose replies would otherwise be paid for and lost."""
        while pending := [task for task in self._pending.values() if not task.done()]:
            await asyncio.wait(pending)
        await asyncio.gather(*self._pending.values(), return_exceptions=True)

    async def _buy(self, key: str, work: Callable[[], Awaitable[None]]) -> None:
        if self.replaying and key not in self._paid_for:
            raise UnfinishedError(DIVERGED)

        async def in_a_lane() -> None:
            async with self._lanes:
                await work()

        await self.protect(key, in_a_lane)
