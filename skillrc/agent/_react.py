"""The ReAct loop (Yao et al., 2023): on each call the executor thinks or acts."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import JsonValue

from skillrc.agent._parser import first_line, is_thought
from skillrc.agent._player import Ask, Playthrough
from skillrc.agent._prompt import history_entry, system_message, user_message
from skillrc.envs._protocol import Environment, Game, Task
from skillrc.executors._protocol import ContextOverflowError, ExecutorError
from skillrc.store._records import End, Turn

T = TypeVar("T")

# Part of every episode key. Raise it when the prompt, the parser or the loop changes a result.
_VERSION = 1


@dataclass(frozen=True)
class ReAct:
    env: Environment
    demonstrations: tuple[int, ...]

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {
            "player": f"react/{_VERSION}",
            "briefing": self.env.briefing(task, self.demonstrations),
            "max_steps": self.env.max_steps,
            "max_calls": self.env.max_calls,
        }

    async def play(self, task: Task, skill: Sequence[str], ask: Ask) -> Playthrough:
        system = system_message(self.env.briefing(task, self.demonstrations), skill)
        game = await self._engine(self.env.open, task)
        try:
            return await self._loop(game, task, system, ask)
        finally:
            game.close()

    async def _loop(self, game: Game, task: Task, system: str, ask: Ask) -> Playthrough:
        step = await self._engine(game.reset)
        opening = history = step.observation
        turns: list[Turn] = []
        steps = empty_replies = 0

        def ending(end: End) -> Playthrough:
            return Playthrough(end, step.score, opening, turns, empty_replies)

        while not step.done:
            if steps >= self.env.max_steps:
                return ending("out_of_steps")
            if len(turns) >= self.env.max_calls:
                return ending("out_of_calls")
            user = user_message(history, step.admissible if self.env.lists_admissible else ())
            try:
                reply = await ask(system, user, step.admissible)
            except ContextOverflowError as error:
                # The agent has not acted yet, so this is the set-up's failure and not its own.
                if not turns:
                    raise ExecutorError(
                        "Even the first prompt is too long. Give the model a larger window, "
                        f"or start a study with a lower budget. {error}",
                        fatal=True,
                    ) from None
                return ending("out_of_context")
            line = first_line(reply.text)
            if not line:
                line = "look"
                empty_replies += 1
            if is_thought(line):
                turn = Turn(reply=reply.text, command=None, observation="OK.")
            else:
                command = self.env.command(task, line)
                valid = command in step.admissible
                step = await self._engine(game.step, command)
                steps += 1
                turn = Turn(
                    reply=reply.text, command=command, observation=step.observation, valid=valid
                )
            turns.append(turn)
            history += history_entry(line, turn.observation)
        return ending("won" if step.score >= 1 else "lost")

    async def _engine(self, action: Callable[..., T], *arguments: object) -> T:
        return (
            await asyncio.to_thread(action, *arguments) if self.env.blocks else action(*arguments)
        )
