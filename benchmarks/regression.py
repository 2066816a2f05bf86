"""How often `skillrc gate --these-tasks --previous` passes a version, on a suite of six tasks.

    python -m benchmarks.regression [--simulations 20000]

A run of a task is won with that task's chance. `passes` is the gate's rule without its
randomisation test, which only ever fails a version. `tests/report/test_gate_these_tasks.py` holds
the gate to it.
"""

import argparse

import numpy as np

from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import ALPHA, Floats, Mask, Sample

TASKS = 6
DESIGNS = ((0.05, 3), (0.05, 12), (0.05, 50), (0.1, 6), (0.1, 25), (0.2, 3), (0.2, 12))
"""Margins and repeats."""
SUITES = {
    "sure": np.ones(TASKS),
    "one flaky": np.array([0.7, 1, 1, 1, 1, 1]),
    "noisy": np.full(TASKS, 0.8),
    "mixed": np.linspace(0.3, 0.95, TASKS),
}
"""The previous version's chance on each task."""


def passes(new: Floats, old: Floats, margin: float) -> Mask:
    """For scores of shape (simulations, repeats, tasks)."""
    pairs = (new - old).reshape(len(new), -1).T
    found = adjusted_t(pairs, Sample.of(len(pairs)), margin)
    return (found.low > -margin) & (found.p_loss <= ALPHA) & (found.high >= 0)


def losses(old: Floats, margin: float) -> list[Floats]:
    """Versions that are worse by the margin: on all tasks, on the fewest, and with a gain too."""

    def on_the_fewest(chances: Floats, total: float) -> Floats:
        return np.asarray(chances - np.clip(total - (chances.cumsum() - chances), 0, chances))

    traded = np.append(1, on_the_fewest(old[1:], TASKS * margin + 1 - old[0]))
    return [old - margin, on_the_fewest(old, TASKS * margin), traded]


def rate(new: Floats, old: Floats, margin: float, repeats: int, simulations: int) -> float:
    rng = np.random.default_rng(0)
    shape = (simulations, repeats, TASKS)
    ours, theirs = ((rng.random(shape) < it).astype(np.float64) for it in (new, old))
    return float(passes(ours, theirs, margin).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=20_000)
    simulations: int = parser.parse_args().simulations
    print(f"| margin | repeats | worse, at most | {' | '.join(SUITES)} |")
    print("|--:" * (len(SUITES) + 3) + "|")
    for margin, repeats in DESIGNS:
        design = (margin, repeats, simulations)
        worse = [(new, old) for old in SUITES.values() for new in losses(old, margin)]
        worst = max(rate(new, old, *design) for new, old in worse)
        rates = [worst, *(rate(it, it, *design) for it in SUITES.values())]
        print(f"| {margin} | {repeats} | {' | '.join(f'{it:.1%}' for it in rates)} |")


if __name__ == "__main__":
    main()
