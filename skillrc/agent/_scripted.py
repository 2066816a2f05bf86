"""Plays a task with given replies in place of the executor's, to see whether they solve it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from skillrc.agent._parser import answer_of
from skillrc.agent._player import Calls, Player, Playthrough
from skillrc.envs._protocol import Task
from skillrc.executors._protocol import ContextOverflowError, Reply, Request


@dataclass(frozen=True, eq=False)
class Scripted(Player):
    player: Player
    replies: Sequence[str]

    @property
    def calls(self) -> tuple[int, int]:
        return 0, 0

    def first_prompt(self, task: Task) -> tuple[str, str]:
        return self.player.first_prompt(task)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {**self.player.identity(task), "replies": [*self.replies]}

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        spoken = [reply for reply in self.replies if answer_of(reply)] or ["(nothing)"]
        return await self.player.play(task, skill, _Script(iter(spoken), calls))


@dataclass(frozen=True)
class _Script:
    replies: Iterator[str]
    real: Calls

    @property
    def files(self) -> Path:
        return self.real.files

    async def ask(self, request: Request) -> Reply:
        for reply in self.replies:
            return Reply(reply)
        # On this, a player ends the game as it stands.
        raise ContextOverflowError

    async def judge(self, request: Request) -> Reply:
        return await self.real.judge(request)
