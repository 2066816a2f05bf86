"""ScienceWorld, on the first test variation of each type: do the gold actions win, and do the
same actions give the same world?

    python benchmarks/science_engine.py [TYPE ...]
"""

import asyncio
import os
import sys
from contextlib import closing
from typing import cast
from unittest.mock import patch

from scienceworld import ScienceWorldEnv

from skillrc.agent.player import Calls, Playthrough, Scripted
from skillrc.agent.react import ReAct
from skillrc.envs.protocol import Task
from skillrc.envs.scienceworld.environment import ScienceWorld
from skillrc.envs.scienceworld.jvm import _OPTIONS, Jvm, stop_pools

# The package's wrapper is slow.
WRAPPER_STEPS = 10
ENV = ScienceWorld(types=tuple(sys.argv[1:]), max_steps=1000, max_calls=1000)


def gold_actions(tasks: list[Task]) -> dict[Task, list[str]]:
    jvm, found = Jvm(), {}
    for task in tasks:
        world = ENV._world(task.id)
        with jvm.simulator() as simulator:
            simulator.load(world.type, world.variation, world.simplifications, True)
            found[task] = list(simulator.getGoldActionSequence())
    jvm.stop()
    return found


def play(task: Task, actions: list[str]) -> Playthrough:
    return asyncio.run(Scripted(ReAct(ENV, ()), actions).play(task, (), cast(Calls, None)))


def wrapped(gold: dict[Task, list[str]], options: list[str]) -> dict[Task, list[object]]:
    with patch.dict(os.environ, JAVA_TOOL_OPTIONS=" ".join(options)):
        wrapper = ScienceWorldEnv(envStepLimit=10_000)
    seen: dict[Task, list[object]] = {}
    for task, actions in gold.items():
        wrapper.load(task.family, ENV._world(task.id).variation, "easy")
        room, facts = wrapper.reset()
        seen[task] = [f"{wrapper.get_task_description().strip()}\n\n{room.strip()}"]
        for action in actions[:WRAPPER_STEPS]:
            observation, _, done, facts = wrapper.step(action)
            seen[task].append((observation.strip(), max(facts["score"], 0) / 100, done))
            if done:
                break
    return seen


def ours(task: Task, actions: list[str]) -> list[object]:
    with closing(ENV.open(task)) as game:
        seen: list[object] = [game.reset().observation]
        for action in actions[:WRAPPER_STEPS]:
            step = game.step(action)
            seen.append((step.observation, step.score, step.done))
            if step.done:
                break
    return seen


def main() -> None:
    gold = gold_actions([*{task.family: task for task in reversed(ENV.tasks())}.values()])
    played = {}
    for task, actions in gold.items():
        first = played[task] = play(task, actions)
        print(f"{task.id:55} {len(first.turns):4} steps  {first.end:15} {first.score}", flush=True)

    def report(what: str, differing: list[str]) -> None:
        print(f"{what}: {len(gold) - len(differing)} of {len(gold)} alike", *differing, flush=True)

    stop_pools()
    backwards = dict(reversed(gold.items()))
    again = {task: play(task, actions) for task, actions in backwards.items()}
    report("another JVM, in reverse order", [t.id for t in gold if again[t] != played[t]])
    steady = wrapped(gold, [*_OPTIONS])
    report("the wrapper, with our options", [t.id for t in gold if steady[t] != ours(t, gold[t])])
    plain = [option for option in _OPTIONS if "hashCode" not in option]
    one, other = wrapped(gold, plain), wrapped(backwards, plain)
    report("the wrapper twice, without hashCode", [t.id for t in gold if one[t] != other[t]])


if __name__ == "__main__":
    main()
