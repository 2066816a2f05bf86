"""The simulator's own solutions, and a way to play them through the ReAct loop."""

import re

from skillrc.agent.react import ReAct
from skillrc.envs.scienceworld.jvm import Claim, shared_pool
from skillrc.evolve.forms import FORM_LINE
from skillrc.executors import ContextOverflowError, Reply
from tests.support.server import completion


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


def seek_things(server):
    """A model for the find-non-living-thing tasks, which idles without the default skill."""
    others = server.intercept

    def answer(body):
        system, user = (message["content"] for message in body["messages"])
        if FORM_LINE in system or not (goal := re.search(r"to the (\w+ box) in the (.+?)\.", user)):
            return others(body)
        if "Focusing is an answer" not in system:
            return completion("inventory")
        box, room = goal.groups()
        lines = ["teleport to kitchen", "focus on lighter", "pick up lighter"]
        lines += [f"teleport to {room}", f"move lighter to {box}"]
        return completion(lines[user.count("\n> ") % len(lines)])

    server.intercept = answer
    return server
