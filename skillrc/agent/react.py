"""The ReAct loop (Yao et al., 2023): on each call the executor thinks or acts."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

from pydantic import JsonValue

from skillrc.agent.actions import (
    FENCE_LINE,
    IsAdmissible,
    action_or_thought,
    starts_with_an_action,
    without_markup,
)
from skillrc.agent.player import (
    MAX_SILENCES,
    SILENCES,
    Ask,
    Calls,
    Player,
    Playthrough,
    answer_of,
    ask_until_answered,
    doubt_of_a_loss,
    first_line,
    first_prompt_error,
    history_entry,
    lapse_of,
    system_message,
)
from skillrc.envs.protocol import Environment, Game, Step, Task
from skillrc.executors.protocol import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.store.records import DOUBT_OF_AN_END, Doubt, End, Turn

# Chat models like to set the label in bold or in a list, and the action as code or in quotes.
_ACTION_LINE = re.compile(r"[\s>#*_`\d.)-]*action[*_ ]*:(.*)", re.IGNORECASE)

_T = TypeVar("_T")

# Part of every episode key. Raise it when the prompt, the parser or the loop changes a result.
_VERSION = 3
_SILENCE_ADVICE = (
    "empty, or cut off in their reasoning. Check the server, or start a study with a higher "
    "executor.max_tokens."
)


@dataclass(frozen=True, eq=False)
class ReAct(Player):
    env: Environment
    demonstrations: tuple[int, ...]
    lenient: bool = True
    """Whether an action is looked for in the whole reply, and its markup stripped."""

    takes_any_replies = True

    @property
    def calls(self) -> tuple[int, int]:
        most = 1 if self.env.single_step else self.env.max_calls
        if not style_of(self.env).thinks_for_free:
            most = min(most, self.env.max_steps)
        return min(self.env.fewest_steps, self.env.max_steps, most), most

    def first_prompt(self, task: Task) -> tuple[str, str]:
        with closing(self.env.open(task)) as game:
            step = game.reset()
        return self.env.briefing(task, self.demonstrations), self._user(step.observation, step)

    def identity(self, task: Task) -> Mapping[str, JsonValue]:
        return {
            "player": f"react/{_VERSION}",
            "briefing": self.env.briefing(task, self.demonstrations),
            "max_steps": self.env.max_steps,
            "max_calls": self.env.max_calls,
            "lists_admissible": self.env.lists_admissible,
            **({"style": name} if (name := style_of(self.env).name) else {}),
            **({"actions": "lenient/1"} if self.lenient else {}),
        }

    async def play(self, task: Task, skill: Sequence[str], calls: Calls) -> Playthrough:
        system = system_message(self.env.briefing(task, self.demonstrations), skill)
        ask = partial(ask_until_answered, calls.ask) if self.env.single_step else calls.ask
        async with self.env.seat():
            with closing(await self._call_game(self.env.open, task)) as game:
                return await self._loop(game, task, system, ask)

    def grading(self, task: Task) -> JsonValue:
        return self.env.grading()

    async def _loop(self, game: Game, task: Task, system: str, ask: Ask) -> Playthrough:
        step = await self._call_game(game.reset)
        opening = history = step.observation
        turns: list[Turn] = []
        doubts: list[Doubt | None] = []
        steps = silent = 0
        style = style_of(self.env)

        def ending(end: End) -> Playthrough:
            if turns and all(it.lapse in SILENCES and not answer_of(it.reply) for it in turns):
                raise ExecutorError(f"All replies were {_SILENCE_ADVICE}")
            doubt = doubt_of_a_loss(step.score, [*doubts, DOUBT_OF_AN_END.get(end)])
            return Playthrough(end, step.score, opening, turns, doubt=doubt)

        while not step.done:
            if steps >= self.env.max_steps:
                return ending("out_of_steps")
            if len(turns) >= self.env.max_calls:
                return ending("out_of_calls")
            # An executor that picks among the commands could neither think nor search.
            options = step.admissible if style.thinks_for_free else ()
            is_admissible = partial(self._is_admissible, task, step)
            is_enough = partial(_holds_an_action, is_admissible) if options else None
            user = self._user(history, step)
            try:
                reply = await ask(Request(system, user, options, is_enough=is_enough))
            except ContextOverflowError as error:
                if not turns:
                    raise first_prompt_error(error) from None
                return ending("out_of_context")
            line = style.lenient_line(reply.text, is_admissible) if self.lenient else ""
            line = line or style.line(reply.text)
            if (lapse := lapse_of(reply, line)) == "empty":
                line = "look"
            if style.thinks_for_free and line.lower().startswith("think:"):
                turn = Turn(reply=reply.text, command=None, observation="OK.")
            else:
                command = "" if lapse == "refusal" else self.env.command(task, line)
                valid = command in step.admissible
                step = await self._call_game(game.step, command)
                steps += 1
                turn = Turn(
                    reply=reply.text,
                    command=command,
                    observation=step.observation,
                    valid=valid if step.understood is None else step.understood,
                    lapse=lapse,
                )
            turns.append(turn)
            doubts.append(self._doubt_of(reply, line, turn, is_admissible, step))
            silent = silent + 1 if lapse in SILENCES else 0
            if silent == MAX_SILENCES:
                raise ExecutorError(f"{MAX_SILENCES} replies in a row were {_SILENCE_ADVICE}")
            history += style.entry(line, turn.observation)
        return ending("won" if step.score >= 1 else "lost")

    def _doubt_of(
        self, reply: Reply, line: str, turn: Turn, is_admissible: IsAdmissible, after: Step
    ) -> Doubt | None:
        """What, other than the agent, may have cost it this turn's move."""
        if turn.lapse == "empty":
            return "empty_reply"
        style, has_moved = style_of(self.env), turn.valid and turn.command is not None
        if reply.truncated:
            is_whole = line and line.lower() in answer_of(reply.text).rpartition("\n")[0].lower()
            reads_one_line = style.thinks_for_free and not self.lenient
            if not (is_whole and (has_moved or reads_one_line)):
                return "cut_reply"
        if self.lenient or has_moved or turn.lapse:
            return None
        other = style.lenient_line(reply.text, is_admissible)
        # A game that says whether it understood takes more commands than it lists.
        may_move = is_admissible(other) or (not turn.valid and after.understood is not None)
        return "reading" if other not in ("", line) and may_move else None

    def _is_admissible(self, task: Task, step: Step, line: str) -> bool:
        return self.env.command(task, line) in step.admissible

    def _user(self, history: str, step: Step) -> str:
        shown = step.admissible if self.env.lists_admissible else ()
        return style_of(self.env).user(history, shown)

    async def _call_game(self, action: Callable[..., _T], *arguments: object) -> _T:
        return (
            await asyncio.to_thread(action, *arguments) if self.env.blocks else action(*arguments)
        )


def _holds_an_action(is_admissible: IsAdmissible, start: str) -> bool:
    """Whether the first line is whole and an action, so that the rest would not be read."""
    line, is_whole, _ = answer_of(start).partition("\n")
    return bool(is_whole) and starts_with_an_action(line, is_admissible)


# The formats of prompts and replies


class _OneLine:
    """The usual format: a reply is a command or a thought, and the history keeps both."""

    name: str | None = None
    """Part of every episode key. Raise its number when a change here changes a result."""
    thinks_for_free = True
    """Whether a reply that starts with "think:" is a thought, which costs no step."""

    def line(self, reply: str) -> str:
        """The command or thought as it was written. Empty if there is none."""
        return first_line(reply)

    def lenient_line(self, reply: str, is_admissible: IsAdmissible) -> str:
        """The same without markup, and from anywhere in the reply."""
        return action_or_thought(reply, is_admissible)

    def entry(self, line: str, observation: str) -> str:
        """What a turn adds to the history."""
        return history_entry(line, observation)

    def user(self, history: str, admissible: Sequence[str]) -> str:
        """The user message. What changes comes last, which suits prefix caches."""
        if not admissible:
            return history
        return f"{history}\nAdmissible commands: {'; '.join(admissible)}\n\n>"


class ThoughtAndAction(_OneLine):
    """A reply reasons and then acts. Every call is a step, and the history drops the thoughts."""

    name = "thought_and_action/2"
    thinks_for_free = False

    def line(self, reply: str) -> str:
        lines = [line for line in answer_of(reply).split("\n") if line.strip()]
        lines = [line for line in lines if not FENCE_LINE.fullmatch(line)]
        # A label that stands alone is for the line below it.
        labelled = (
            _bare(found[1]) or _bare(below)
            for line, below in pairwise([*lines, ""])
            if (found := _ACTION_LINE.match(line))
        )
        actions = [action for action in labelled if action]
        if actions:
            return actions[-1]
        # Both parts may stand on one line.
        ends = (_bare(line.rpartition("Action:")[2]) for line in reversed(lines))
        return next(filter(None, ends), first_line(reply))

    def lenient_line(self, reply: str, is_admissible: IsAdmissible) -> str:
        line = without_markup(self.line(reply), is_admissible)
        return without_markup(_bare(line), is_admissible)

    def entry(self, line: str, observation: str) -> str:
        return f"\nAction: {line}\nObservation: {observation}"

    def user(self, history: str, admissible: Sequence[str]) -> str:
        # The current page comes last, next to its actions, so that no earlier one passes for it.
        listing = f"\nValid actions now: {'; '.join(admissible)}" if admissible else ""
        return f"{history}{listing}\n\nGive your next Thought and Action."


def style_of(env: Environment) -> _OneLine:
    return ThoughtAndAction() if env.thinks_before_acting else _OneLine()


def _bare(text: str) -> str:
    return text.strip().removeprefix(">").strip(" \t*`\"'\u201c\u201d")
