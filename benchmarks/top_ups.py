"""False verdicts and power when a study is topped up whenever it is undecided, by simulation.

    python -m benchmarks.top_ups [--simulations 40000]

Episodes come from the generator of `benchmarks.stopping`, with a third of the variance the task's.
A study is topped up five times at most. In brackets, every analysis is at 95%.
"""

import argparse
from collections.abc import Callable

import numpy as np

from benchmarks import calibration
from benchmarks.stopping import MARGIN, MIXES, draw
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import ALPHA, Floats, Sample
from skillrc.stats.sequential import top_up_alpha

WAYS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "a quarter more tasks": lambda tasks, n: (1, tasks + n * tasks // 4),
    "as many tasks again": lambda tasks, n: (1, tasks * (n + 1)),
    "twice the tasks": lambda tasks, n: (1, tasks * 2**n),
    "a repeat more": lambda tasks, n: (n + 1, tasks),
}
"""The runs and the tasks after the nth top-up."""
_TOP_UPS, _AT_ONCE = 5, 2000


def helped(way: str, tasks: int, effect: float, simulations: int) -> Floats:
    """The share that reads `helps`: at first, in the end, and in the end with no allowance."""
    sizes, rng = [WAYS[way](tasks, n) for n in range(_TOP_UPS + 1)], np.random.default_rng(0)
    found = []
    for _ in range(max(1, simulations // _AT_ONCE)):
        (episodes,) = draw([effect], MIXES["a third"], (*sizes[-1], _AT_ONCE), rng)
        means = [episodes[:runs, :size].mean(axis=0) for runs, size in sizes]
        ours = _in_turn(means, [ALPHA, *map(top_up_alpha, range(1, _TOP_UPS + 1))])
        ends = _in_turn(means[:1], [ALPHA]), ours, _in_turn(means, [ALPHA] * len(means))
        found.append([(it == "helps").mean() for it in ends])
    return np.asarray(np.mean(found, axis=0))


def _in_turn(means: list[Floats], alphas: list[float]) -> Floats:
    verdicts = np.full(_AT_ONCE, "undecided", object)
    for differences, alpha in zip(means, alphas, strict=True):
        found = adjusted_t(differences, Sample.of(len(differences)), MARGIN, alpha=alpha)
        now = calibration.verdicts(found, MARGIN, alpha)
        verdicts = np.where(verdicts == "undecided", now, verdicts)
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=40_000)
    simulations = parser.parse_args().simulations
    print("| each time | first tasks | false `helps` at first | in the end |", end="")
    print(" power at +0.127, at first | in the end |\n|" + "---|" * 6)
    for way in WAYS:
        for tasks in (20, 40, 134) + (500,) * (way != "twice the tasks"):
            null, real = helped(way, tasks, 0, simulations), helped(way, tasks, 0.127, _AT_ONCE)
            print(
                f"| {way} | {tasks} | {null[0]:.2%} | {null[1]:.2%} ({null[2]:.1%}) "
                f"| {real[0]:.0%} | {real[1]:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
