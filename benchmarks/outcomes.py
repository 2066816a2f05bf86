"""Simulated outcome tables of any size, for benchmarks and tests."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

_LIFTS = {"none": 0.0, "placebo": 0.04, "irrelevant": 0.02, "true": 0.14}
_FAMILIES = ("clean", "cool", "examine", "heat", "put", "puttwo")


def simulated_outcomes(
    tasks: int = 134,
    executors: int = 2,
    repeats: int = 1,
    contents: Sequence[str] = ("none", "placebo", "true"),
    pairs: Sequence[str] = ("01", "02", "12"),
    seed: int = 0,
) -> pl.DataFrame:
    """By default the paper's design. The skill helps each executor less than the one before."""
    rng = np.random.default_rng(seed)
    ease, numbers = rng.beta(1.2, 1.2, tasks), np.arange(tasks)
    shared = pl.DataFrame(
        {
            "task": [f"task-{number:05d}" for number in numbers],
            "family": np.take(_FAMILIES, numbers // 3 % len(_FAMILIES)),
            "cluster": [f"goal-{number // 3}" for number in numbers],
        }
    )
    blocks = []
    for executor, content, pair, repeat in itertools.product(
        range(executors), contents, pairs, range(repeats)
    ):
        won = rng.random(tasks) < ease + _LIFTS[content] * (1 - 0.6 * executor)
        steps = np.where(won, rng.integers(5, 16 if content == "true" else 25, tasks), 30)
        tokens = steps * (2000 if content == "none" else 2645)
        blocks.append(
            shared.select(
                pl.lit(f"simulated-{executor + 1}").alias("executor"),
                pl.lit(content).alias("content"),
                pl.lit(pair).alias("demo_pair"),
                pl.all(),
                repeat=repeat,
                score=pl.Series(won, dtype=pl.Int64),
                steps=pl.Series(steps),
                tokens=pl.Series(tokens),
                cost=pl.Series((tokens * 1.5e-7).round(6)),
            )
        )
    return pl.concat(blocks)
