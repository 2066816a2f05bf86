"""Which player suits an environment and an executor."""

from pathlib import Path

from skillrc.agent.answerer import Answerer
from skillrc.agent.coder import Coder
from skillrc.agent.inspect import InspectPlayer
from skillrc.agent.player import Player
from skillrc.agent.program import Delegate
from skillrc.agent.react import ReAct
from skillrc.base.errors import InputError
from skillrc.envs.inspect.environment import InspectTask
from skillrc.envs.protocol import Environment, Suite
from skillrc.envs.spreadsheet.environment import Spreadsheets
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.executors.programs.program import Program
from skillrc.executors.protocol import Executor, is_simulated


def player_for(
    env: Suite,
    executor: Executor,
    demonstrations: tuple[int, ...],
    skill: Path | None,
    lenient: bool,
) -> Player:
    """`skill` is the user's own file or folder, if the cell sends it or a control of it."""
    if isinstance(executor, Program):
        if not isinstance(env, OwnTasks):
            raise InputError(
                "An agent program works in a folder, and cannot play these tasks. Give it your "
                "own, with env=tasks env.path=FILE, or name a model, as with executor=gpt."
            )
        return Delegate(env, executor, skill)
    if isinstance(env, OwnTasks):
        return Answerer(env, simulated=is_simulated(executor))
    if isinstance(env, InspectTask):
        return InspectPlayer(env, simulated=is_simulated(executor))
    if isinstance(env, Spreadsheets):
        return Coder(env)
    if isinstance(env, Environment):
        return ReAct(env, demonstrations, lenient)
    raise InputError(f"{type(env).__name__} is no environment. Subclass skillrc.envs.Environment.")
