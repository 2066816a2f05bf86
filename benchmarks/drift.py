"""How often a useless skill reads `helps` beside a reused baseline, by simulation.

    python -m benchmarks.drift [--simulations 4000] [--share 0.35]

The generator: the baseline solves half of the tasks, and the server then gains `drift` on the mean,
on tasks that it had failed. A deterministic server gives a prompt the same score each time, with
or without the skill. Under `prompt`, the skill's text also redraws a fifth of the scores, though
each prompt still repeats. A noisy server redraws a share of its scores at every call.
"""

import argparse
from typing import NamedTuple

import numpy as np

from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Floats, Sample
from skillrc.study import drift

SERVERS = {"deterministic": (0, 0), "prompt": (0, 0.2), "2% noise": (0.02, 0), "noisy": (0.4, 0)}
DRIFTS = (0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3)


class Rates(NamedTuple):
    helps: float
    helps_without_a_replay: float
    saved: float
    """The share of the baseline that is not bought again."""


def simulate(server: str, tasks: int, moved: float, simulations: int) -> Rates:
    rng, shape = np.random.default_rng(0), (tasks, simulations)
    noise, by_the_prompt = SERVERS[server]
    difficulty = rng.random(shape)

    def play(level: float, redrawn: float) -> Floats:
        drawn = np.where(rng.random(shape) < redrawn, rng.random(shape), difficulty)
        return (drawn < level).astype(float)

    old, new = play(0.5, noise), play(0.5 + moved, noise)
    skill = play(0.5 + moved, noise + by_the_prompt)
    replayed = np.arange(tasks) <= drift.last_of_the_sample(dict.fromkeys(range(tasks), ""))
    has_moved = (old != new)[replayed].any(axis=0)
    bought = replayed[:, None] | has_moved

    def helps(baseline: Floats) -> float:
        return float(np.mean(adjusted_t(skill - baseline, Sample.of(tasks), 0.05).low > 0))

    return Rates(helps(np.where(bought, new, old)), helps(old), 1 - float(bought.mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4000)
    parser.add_argument("--share", type=float, default=drift.SHARE)
    options = parser.parse_args()
    drift.SHARE = options.share
    print(
        "| server | tasks | false `helps`, at worst | at drift | with no replay | saved if steady |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for server in SERVERS:
        for tasks in (40, 134, 400):
            rates = {it: simulate(server, tasks, it, options.simulations) for it in DRIFTS}
            worst = max(DRIFTS, key=lambda it: rates[it].helps)
            unchecked = max(it.helps_without_a_replay for it in rates.values())
            print(
                f"| {server} | {tasks} | {rates[worst].helps:.1%} | {worst} | {unchecked:.0%} "
                f"| {rates[0].saved:.0%} |"
            )


if __name__ == "__main__":
    main()
