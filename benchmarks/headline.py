"""How often a headline claims what is not there, and what allowing for that costs in power.

    python -m benchmarks.headline [--simulations 10000]

Tasks are drawn as in `benchmarks.calibration`, with noisy arms and a base rate of 0.5. Executors
share the tasks' difficulty, and an executor's skills share its arm with no skill. A headline claims
an effect if any gain reads `helps` or `hurts`. "Alone" judges each row by its own interval.
"""

import argparse

import numpy as np
from scipy import special

from benchmarks.calibration import MARGIN, NOISY
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import ALPHA, Floats, Mask, Sample, hochberg

TASKS, PAPERS_EFFECT = 134, 0.127
DESIGNS = ((1, 1), (2, 1), (4, 1), (8, 1), (1, 6), (2, 7))
"""Numbers of executors and skills."""


def p_values(executors: int, skills: int, runs: int, effect: float, simulations: int) -> Floats:
    """Of each gain, with shape (simulations, rows). Only the first row has the effect."""
    rng = np.random.default_rng(0)
    difficulty = NOISY**0.5 * rng.standard_normal((TASKS, simulations))

    def arm(rate: float) -> Floats:
        chance = special.ndtr((special.ndtri(rate) - difficulty) / (1 - NOISY) ** 0.5)
        return np.asarray(rng.binomial(runs, chance) / runs)

    found: list[Floats] = []
    for _ in range(executors):
        none = arm(0.5)
        for _ in range(skills):
            gains = arm(0.5 + effect * (not found)) - none
            found.append(adjusted_t(gains, Sample.of(TASKS), MARGIN).p_zero)
    return np.column_stack(found)


def claims(found: Floats) -> tuple[Mask, Mask]:
    """Which rows get a verdict: each alone, and allowing for the others."""
    return found <= ALPHA, np.array([hochberg(list(it)) for it in found]) <= ALPHA


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10_000)
    simulations = parser.parse_args().simulations
    print("| executors | skills | false claim | power, 3 runs a task | power, 1 run |")
    print("|--:" * 5 + "|")
    for design in DESIGNS:
        rates = [[it.any(axis=1) for it in claims(p_values(*design, 3, 0, simulations))]]
        for runs in (3, 1):
            found = claims(p_values(*design, runs, PAPERS_EFFECT, simulations))
            rates.append([it[:, 0] for it in found])
        cells = [f"{together.mean():.1%} ({alone.mean():.1%})" for alone, together in rates]
        print(f"| {' | '.join([*map(str, design), *cells])} |")


if __name__ == "__main__":
    main()
