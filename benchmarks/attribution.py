"""How often attribution finds planted rules: python -m benchmarks.attribution

Scores are 0 or 1. A task's luck is shared by its episodes, but for a share `noise` of them, as in
the simulated executor. Where `uneven`, each rule has twice its effect on half of the tasks and none
on the rest. Sizes are those that `experiment=attribute` chooses for ALFWorld.
"""

import argparse

import numpy as np

from skillrc.attribution.design import stage_sizes
from skillrc.stats.attribution import Stage, attribute, balanced_halves
from skillrc.stats.sample import Floats, Sample
from skillrc.store.attribution import AttributeSettings

RULES, MARGIN = 33, 0.05
PLANTED = np.array([0.1, 0.1, 0.1, -0.1, *[0.0] * (RULES - 4)])
SETTINGS = AttributeSettings()
SIZES = stage_sizes(SETTINGS.episodes, train=3553, validation=140, items=RULES)


def play(
    tasks: int, effects: Floats, noise: float, uneven: bool, rng: np.random.Generator
) -> Stage:
    pairs = SIZES.draws // 2
    halves = balanced_halves(tasks * pairs, RULES, rng).reshape(tasks, pairs, RULES)
    own = effects * (2 * rng.integers(2, size=(tasks, RULES)) if uneven else np.ones((tasks, 1)))
    swing = np.einsum("tpi,ti->tp", halves - 0.5, own)
    shape = (2, tasks, pairs)
    luck = np.where(rng.random(shape) < noise, rng.random(shape), rng.random((tasks, 1)))
    first, second = (luck < 0.5 + np.stack([swing, -swing])).astype(float)
    return Stage(first - second, halves, Sample.of(tasks))


def simulate(effects: Floats, noise: float, uneven: bool, runs: int) -> list[float]:
    rng, rows = np.random.default_rng(0), []
    for _ in range(runs):
        stages = [play(n, effects, noise, uneven, rng) for n in (SIZES.train, SIZES.validation)]
        both = Stage(
            np.concatenate([it.differences for it in stages]),
            np.concatenate([it.halves for it in stages]),
            Sample.of(SIZES.train + SIZES.validation),
        )
        found = attribute(stages[0], stages[1], both, MARGIN, SETTINGS.fdr)
        right = found.confirmed & (np.sign(found.both.estimate) == np.sign(effects))
        claims = found.confirmed.sum()
        rows.append(
            [
                right.sum() / max(np.count_nonzero(effects), 1),
                (claims - right.sum()) / max(claims, 1),
                np.mean((found.both.low <= effects) & (effects <= found.both.high)),
                np.mean(found.both.high[effects == 0] < MARGIN),
            ]
        )
    return list(np.mean(rows, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    print(f"{SIZES}: {(SIZES.train + SIZES.validation) * SIZES.draws} episodes")
    print("| rules | noise | found | false discoveries | coverage | useless rules pruned |")
    for name, effects, noise, uneven in (
        ("planted", PLANTED, 1.0, False),
        ("planted", PLANTED, 0.5, False),
        ("planted, uneven", PLANTED, 1.0, True),
        ("none matters", PLANTED * 0, 1.0, False),
    ):
        shares = " | ".join(f"{it:.1%}" for it in simulate(effects, noise, uneven, runs))
        print(f"| {name} | {noise:g} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
