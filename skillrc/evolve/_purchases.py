"""Buys each episode and each of the refiner's replies once, and knows them on a resume."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from skillrc.agent._player import Player
from skillrc.envs._protocol import Task
from skillrc.evolve._errors import UnfinishedError
from skillrc.evolve._replies import buy_reply, standing_replies
from skillrc.executors._protocol import Request
from skillrc.store._folder import StudyFolder
from skillrc.store._records import REFINER, Call, Episode, Transcript, is_graded
from skillrc.study._journal import journal_of
from skillrc.study._recorder import Recorder, is_worth_another_try

T = TypeVar("T")


@dataclass(frozen=True)
class Played:
    episode: Episode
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
    def __init__(self, recorder: Recorder, characters: int, lanes: int) -> None:
        self.replaying = False
        """While rounds that are stored already run again. Nothing may be bought then."""
        self._recorder, self._characters = recorder, characters
        self._played: dict[str, Played] = {}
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
                self._played[it.episode] = played_of(episodes[it.episode], it, self._characters)
        calls = [call for call in folder.reader(Call) if is_ours(call.episode)]
        self._replies = standing_replies(calls)
        # A finished episode that a mended grader must see again has another key.
        needed = (
            call
            for call in calls
            if call.executor != REFINER
            and (call.episode not in self._played or is_graded(call.episode))
        )
        self._recorder.journal = journal_of(needed, tried.values())

    async def episode(
        self, key: str, repeat: int, player: Player, task: Task, skill: Sequence[str]
    ) -> Played:
        async def play() -> None:
            for last_try in (False, True):
                conversation = self._recorder.conversation(key, repeat, is_true_skill=True)
                ended = await self._recorder.play(conversation, player, task, skill)
                if not isinstance(ended, Exception):
                    self._played[key] = played_of(*ended, self._characters)
                    return
                if last_try or not is_worth_another_try(ended):
                    raise UnfinishedError(f"{task.id} is unfinished: {ended}")

        if key not in self._played:
            await self._buy(key, play)
        return self._played[key]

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
        if self.replaying:
            raise UnfinishedError(DIVERGED)

        async def in_a_lane() -> None:
            async with self._lanes:
                await work()

        await self.protect(key, in_a_lane)


DIVERGED = (
    "Run again, the stored rounds come out differently, so nothing more was bought. Resume with "
    "the versions of skillrc and of the method that began the study, or add study=NAME."
)
