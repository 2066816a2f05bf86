"""Simulated studies, in which each episode has a length and a cost and nothing else."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from skillrc.study.forecast import Estimate, RunningTotal


class Kind(NamedTuple):
    draw: Callable[[random.Random, float], tuple[float, float]]
    """From a generator and a task's hardness to an episode's seconds and cost."""
    factor: float
    """Of the guess's range."""
    pays_as_it_goes: bool


def _game(rng: random.Random, hardness: float) -> tuple[float, float]:
    """It is won early, or lost at the limit. Later calls read more."""
    calls = rng.randint(31, 45) if hardness + rng.gauss(0, 0.7) > 0.4 else rng.randint(7, 26)
    return calls, calls * (1500 + 18 * calls)


def _question(rng: random.Random, hardness: float) -> tuple[float, float]:
    """One reply, of a length with a long tail."""
    tokens = min(16_384, 1500 * math.exp(0.7 * hardness + rng.gauss(0, 0.5)))
    return tokens, 200 + 4 * tokens


def _reading(rng: random.Random, hardness: float) -> tuple[float, float]:
    """A long prompt and a short reply, so that time says little of cost."""
    return rng.uniform(0.5, 2), 1500 * math.exp(0.25 * hardness)


KINDS = {
    "games": Kind(_game, 1.75, pays_as_it_goes=True),
    "maths": Kind(_question, 3, pays_as_it_goes=False),
    "reading": Kind(_reading, 1.8, pays_as_it_goes=False),
}


def watch(
    kind: Kind,
    seed: int,
    stops: Collection[int],
    wrong_by: float | None = None,
    tasks: int = 134,
    cells: int = 3,
    lanes: int = 16,
) -> tuple[float, dict[int, Estimate]]:
    """The final cost, and its estimate once each number of episodes in `stops` has finished.

    The guess is off by `wrong_by`, or else by as much as its range says. Arms differ unannounced.
    """
    rng = random.Random(seed)
    arms = [math.exp(rng.gauss(0, 0.2)) for _ in range(cells)]
    episodes = []
    for task in range(tasks):
        hardness = rng.gauss(0, 1)
        for cell, arm in enumerate(arms):
            seconds, cost = kind.draw(rng, hardness)
            episodes.append((cell, task, seconds * arm, cost * arm))
    usual = sum(kind.draw(rng, rng.gauss(0, 1))[1] for _ in range(500)) / 500
    guess = usual * (wrong_by or kind.factor ** rng.gauss(0, 0.5))
    total = RunningTotal(dict.fromkeys(range(cells), Estimate.around(guess, kind.factor)))
    left, tasks_left = Counter(it[0] for it in episodes), Counter(it[1] for it in episodes)
    running: list[tuple[float, int, int, float, float]] = []
    queue, now, paid, estimates = iter(episodes), 0.0, 0.0, {}
    for finished in range(max(stops) + 1):
        if finished in stops:
            begun = running if kind.pays_as_it_goes else []
            spent = paid + sum(cost * (1 - (end - now) / took) for end, _, _, took, cost in begun)
            rest = total.rest(left, len(+tasks_left), len(begun), len(running))
            estimates[finished] = Estimate(*(spent + it for it in rest))
        while len(running) < lanes and (episode := next(queue, None)):
            heapq.heappush(running, (now + episode[2], *episode))
        now, cell, task, _, cost = heapq.heappop(running)
        total.add(cell, task, cost)
        paid += cost
        left[cell] -= 1
        tasks_left[task] -= 1
    return sum(it[3] for it in episodes), estimates
