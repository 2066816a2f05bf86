"""What stopping early saves and costs, by simulation.

    python -m benchmarks.stopping [--simulations 20000] [--looks 5]

The generator: a task's difference is the effect plus normal noise, or it is the mean over three
demonstration pairs of differences that are -1, 0 or 1, or it is one such difference. Each has the
stated mean and a standard deviation of 0.33, or the least that it can have (0.333, for one run at
+0.127).
Clustered differences are normal, and share half their variance with two other tasks that lie
anywhere in the order. The fixed study plays the same tasks to the end.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from benchmarks import calibration
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Codes, Floats, Sample
from skillrc.stats.sequential import Level, chance_of_a_verdict, even_looks, is_settled

MARGIN, DEVIATION = 0.05, 0.33
POINTS = ((134, 0.127), (134, 0.08), (134, 0.05), (134, 0), (500, 0.05), (500, 0))
RUNS_A_TASK = {"normal": 0, "three pairs": 3, "one run": 1, "clustered": 0}


@dataclass(frozen=True)
class Rates:
    saved: float
    helps: float
    helps_if_fixed: float
    equivalent: float
    equivalent_if_fixed: float
    coverage: float
    bias: float


def draw(kind: str, effect: float, tasks: int, simulations: int, seed: int = 0) -> Floats:
    rng, runs = np.random.default_rng(seed), RUNS_A_TASK[kind]
    if kind == "clustered":
        own, shared = rng.normal(0, DEVIATION / 2**0.5, (2, tasks, simulations))
        return np.asarray(effect + own + shared[_clusters(tasks)])
    if not runs:
        return rng.normal(effect, DEVIATION, (tasks, simulations))
    discordant = max(effect, runs * DEVIATION**2 + effect**2)
    luck = rng.random((runs, tasks, simulations))
    wins, losses = luck < (discordant + effect) / 2, luck > 1 - (discordant - effect) / 2
    return np.asarray(wins.mean(axis=0) - losses.mean(axis=0))


def simulate(differences: Floats, effect: float, looks: int = 5, clustered: bool = False) -> Rates:
    tasks, simulations = differences.shape
    sizes = even_looks(tasks, looks)

    def sample(size: int) -> Sample:
        return Sample.of(size, clusters=_clusters(tasks)[:size] if clustered else None)

    played, estimates = np.zeros(simulations), np.zeros(simulations)
    covered, verdicts = np.zeros(simulations, bool), np.full(simulations, "undecided", object)
    for look, size in enumerate(sizes, 1):
        level = Level(sizes, look)
        found = adjusted_t(differences[:size], sample(size), MARGIN, alpha=level.alpha)
        now, stops = calibration.verdicts(found, MARGIN, level.alpha), played == 0
        if size < tasks:
            chances = chance_of_a_verdict(found.estimate, found.se, level, MARGIN)
            stops &= np.array([*map(is_settled, now, chances)])
        played[stops], estimates[stops], verdicts[stops] = size, found.estimate[stops], now[stops]
        covered[stops] = ((found.low <= effect) & (effect <= found.high))[stops]
    fixed = calibration.verdicts(adjusted_t(differences, sample(tasks), MARGIN))
    return Rates(
        saved=1 - played.mean() / tasks,
        helps=(verdicts == "helps").mean(),
        helps_if_fixed=(fixed == "helps").mean(),
        equivalent=(verdicts == "equivalent").mean(),
        equivalent_if_fixed=(fixed == "equivalent").mean(),
        coverage=covered.mean(),
        bias=estimates.mean() - effect,
    )


def _clusters(tasks: int) -> Codes:
    return np.random.default_rng(0).permutation(tasks) // 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=20_000)
    parser.add_argument("--looks", type=int, default=5)
    options = parser.parse_args()
    print(
        "| differences | tasks | effect | saved | `helps` (fixed) | `equivalent` (fixed) |", end=""
    )
    print(" coverage | bias |\n|" + "---|" * 8)
    for kind in RUNS_A_TASK:
        for tasks, effect in POINTS:
            differences = draw(kind, effect, tasks, options.simulations)
            it = simulate(differences, effect, options.looks, kind == "clustered")
            print(
                f"| {kind} | {tasks} | {effect:+.3f} | {it.saved:.1%} "
                f"| {it.helps:.1%} ({it.helps_if_fixed:.1%}) "
                f"| {it.equivalent:.1%} ({it.equivalent_if_fixed:.1%}) "
                f"| {it.coverage:.1%} | {it.bias:+.3f} |"
            )


if __name__ == "__main__":
    main()
