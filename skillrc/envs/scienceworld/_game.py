import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from skillrc.envs._protocol import Step
from skillrc.envs.scienceworld._jvm import EngineError
from skillrc.envs.scienceworld._pool import Claim, Pool

_MENU = "Ambiguous request"
_CHOICE = re.compile(r"^(\d+):\t", re.MULTILINE)
_NOT_UNDERSTOOD = ("No known action matches", "Unknown action.")


@dataclass(frozen=True)
class World:
    type: str
    variation: int
    simplifications: str


class ScienceGame:
    def __init__(self, pool: Pool, world: World, *, keeps_score: bool = False) -> None:
        self._pool, self._world, self._keeps_score = pool, world, keeps_score
        self._claim = Claim()
        self._moves: list[tuple[str, Step]] = []

    def reset(self) -> Step:
        with self._pool.lend(self._claim) as (jvm, _), jvm.simulator() as simulator:
            self._moves = [("", self._load(simulator))]
        return self._moves[0][1]

    def step(self, command: str) -> Step:
        with self._simulator() as simulator:
            step = self._play(simulator, command, self._moves[-1][1])
        self._moves.append((command, step))
        return step

    def close(self) -> None:
        self._claim.active = False

    @contextmanager
    def _simulator(self) -> Iterator[Any]:
        """With our world in it, which is played again if another game has taken its JVM."""
        with self._pool.lend(self._claim) as (jvm, is_own):
            step = None
            for command, before in [] if is_own else self._moves:
                with jvm.simulator() as simulator:
                    step = self._play(simulator, command, step) if step else self._load(simulator)
                if step != before:
                    raise EngineError("ScienceWorld gave another world for the same actions.")
            with jvm.simulator() as simulator:
                yield simulator

    def _load(self, simulator: Any) -> Step:
        world = self._world
        if error := simulator.load(world.type, world.variation, world.simplifications, False):
            raise EngineError(f"ScienceWorld cannot load {world}: {error}")
        # The package's reset makes this move too.
        room = self._play(simulator, "look around", Step("", [], done=False, score=0.0))
        goal = simulator.getTaskDescription().strip()
        return Step(f"{goal}\n\n{room.observation}", [], room.done, room.score)

    def _play(self, simulator: Any, command: str, last: Step) -> Step:
        if last.admissible and command not in last.admissible:
            # An open menu would swallow the command. Closing it takes no time.
            simulator.step("")
        observation = simulator.step(command.encode(errors="replace").decode()).strip()
        # The simulator catches its own crashes, and would then score them like a wrong focus.
        if not (state := simulator.freeActionTaskDesc()).startswith("Task Description"):
            raise EngineError(f"ScienceWorld broke on {command[:100]!r}: {state}")
        points = round(100 * simulator.getScore())
        failed = points < 0
        return Step(
            observation,
            _CHOICE.findall(observation) if observation.startswith(_MENU) else [],
            done=failed or simulator.getCompleted(),
            score=(last.score if self._keeps_score else 0.0) if failed else points / 100,
            understood=not observation.startswith(_NOT_UNDERSTOOD),
        )
