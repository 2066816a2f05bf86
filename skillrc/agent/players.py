"""Chooses the player for an environment and an executor."""

from skillrc.agent.player import Arm, Player
from skillrc.agent.react import ReAct
from skillrc.base.errors import InputError
from skillrc.envs.protocol import Environment, Suite
from skillrc.executors.programs.program import Program
from skillrc.executors.protocol import Executor, is_simulated


def player_for(
    env: Suite,
    executor: Executor,
    demonstrations: tuple[int, ...],
    arm: Arm,
    lenient: bool,
    has_judge: bool = False,
) -> Player:
    """The player of a cell."""
    if isinstance(env, Environment) and not isinstance(executor, Program):
        return ReAct(env, demonstrations, lenient)
    # Imported in turn, so that a study loads only the environments that it may need.
    from skillrc.agent.answerer import Answerer
    from skillrc.envs.tasks.environment import OwnTasks

    if isinstance(executor, Program):
        from skillrc.agent.program import AgentProgramPlayer

        if not isinstance(env, OwnTasks):
            raise InputError(
                "An agent program works in a folder, and cannot play these tasks. Give it your "
                "own, with env=tasks env.path=FILE, or name a model, as with executor=gpt."
            )
        return AgentProgramPlayer(env, executor, arm, has_judge)
    if isinstance(env, OwnTasks):
        return Answerer(env, simulated=is_simulated(executor), has_judge=has_judge)
    from skillrc.agent.coder import Coder
    from skillrc.agent.inspect import InspectPlayer
    from skillrc.envs.inspect.environment import InspectTask
    from skillrc.envs.spreadsheet.environment import Spreadsheets

    if isinstance(env, InspectTask):
        return InspectPlayer(env, simulated=is_simulated(executor))
    if isinstance(env, Spreadsheets):
        return Coder(env)
    raise InputError(f"{type(env).__name__} is no environment. Subclass skillrc.envs.Environment.")
