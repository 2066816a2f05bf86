"""The simulator's own solutions, and a way to play them through the ReAct loop."""

from skillrc.agent._react import ReAct
from skillrc.executors import ContextOverflowError, Reply
from skillrc.envs.scienceworld._pool import Claim, shared_pool


def gold_actions(env, task):
    world, claim = env._world(task.id), Claim(active=False)
    with shared_pool(env.jvms).lend(claim) as (jvm, _), jvm.simulator() as simulator:
        simulator.load(world.type, world.variation, world.simplifications, True)
        return list(simulator.getGoldActionSequence())


class Script:
    def __init__(self, lines):
        self._lines = iter(lines)

    async def ask(self, request):
        for line in self._lines:
            return Reply(line)
        raise ContextOverflowError


async def play(env, task, lines):
    return await ReAct(env, ()).play(task, (), Script(lines))
