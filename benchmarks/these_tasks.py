"""False verdicts, coverage and power of the answer on these tasks.

    python -m benchmarks.these_tasks [--simulations 100] [--models independent ...]
    python -m benchmarks.these_tasks --parts level six_tasks clusters margin speed

Every study draws its own tasks, whose base rates are uniform over the range that leaves room for
the effect. A binary score is a success at that rate. A graded one is the rate plus uniform noise
of up to 0.2, within 0 and 1. The truth is the mean difference of the rates. The models are:

    independent    every run is a new draw, and its length is unknown
    with_lengths   the same, and every run has a length of its own
    shared_luck    the two arms of a repeat have the same luck half of the time
    deterministic  each arm's outcome on a task is drawn once
    rare_flips     the same at temperature 0, where one run in ten is a new draw
    noisy_grader   deterministic at temperature 0, but a tenth of each run's luck is the grader's
    noisy_at_zero  independent, although the temperature is 0
    mixed          half of the tasks are deterministic, and the rest independent
    unmarked       as rare_flips, in a table that does not give the temperature
"""

import argparse
import time
from itertools import product

import numpy as np

from skillrc.stats.randomisation import find_draws, within_tasks
from skillrc.stats.sample import ALPHA, Codes, Floats, Intervals

MARGIN, GAIN, NOISE, FLIPS = 0.05, 0.3, 0.2, 0.1
TASKS, REPEATS = (3, 6, 10, 20), (1, 2, 3, 10)
MODELS = (
    *("independent", "with_lengths", "shared_luck", "deterministic"),
    *("rare_flips", "noisy_grader", "noisy_at_zero", "mixed", "unmarked"),
)
KINDS = ("binary", "graded")


def simulate(
    model: str, kind: str, effects: Floats, repeats: int, rng: np.random.Generator
) -> Floats:
    """Scores of shape (studies, arms, tasks, 1, repeats), for `effects` of (studies, tasks)."""
    base = np.maximum(-effects, 0) + rng.random(effects.shape) * (1 - np.abs(effects))
    rates = np.stack([base + effects, base], axis=1)[..., None, None]
    luck = rng.random((*rates.shape[:-1], repeats))
    if model == "shared_luck":
        luck = np.where(rng.random(luck[:, :1].shape) < 0.5, luck[:, :1], luck)
    if model == "mixed":
        luck[:, :, ::2] = luck[:, :, ::2, :, :1]
    if model in ("deterministic", "rare_flips", "unmarked"):
        is_new = rng.random(luck.shape) < FLIPS * (model != "deterministic")
        luck = np.where(is_new, luck, rng.random(rates.shape))
    if model == "noisy_grader":
        luck = 0.9 * rng.random(rates.shape) + 0.1 * luck
    if kind == "binary":
        return np.asarray(luck < rates, dtype=float)
    return np.asarray(rates + (2 * luck - 1) * np.minimum(NOISE, np.minimum(rates, 1 - rates)))


def analyse(model: str, scores: Floats, clusters: Codes | None = None) -> Intervals:
    lengths = np.full(scores.shape, np.nan)
    if model == "with_lengths":
        lengths = np.arange(scores.size, dtype=float).reshape(scores.shape)
    greedy = True if model in ("rare_flips", "noisy_grader", "noisy_at_zero") else None
    no_doubt = np.zeros(scores.shape, bool)
    draws = find_draws(scores, lengths, no_doubt, greedy=greedy, clusters=clusters)
    return within_tasks(scores, np.full(scores.shape[1], 1 / scores.shape[1]), draws, MARGIN)


def rates(
    model: str, kind: str, effects: Floats, repeats: int, rng: np.random.Generator
) -> dict[str, float]:
    """How often the studies read `helps`, cover the truth, and lie within the margin."""
    found = [analyse(model, it) for it in simulate(model, kind, effects, repeats, rng)]
    low, high, p_margin = np.array([(it.low, it.high, it.p_margin) for it in found])[..., 0].T
    truth = effects.mean(axis=1)
    return {
        "helps": (low > 0).mean(),
        "covers": ((low <= truth + 1e-9) & (truth - 1e-9 <= high)).mean(),
        "small": ((p_margin <= ALPHA) & (low >= -MARGIN) & (high <= MARGIN)).mean(),
    }


def effects_of(tasks: int, simulations: int, rng: np.random.Generator) -> dict[str, Floats]:
    none = np.zeros((simulations, tasks))
    return {
        "small": none + 0.1,
        "large": none + GAIN,
        "uneven": rng.uniform(-0.4, 0.8, none.shape),
        "in a third": none + 0.9 * (np.arange(tasks) % 3 == 0),
    }


def grid(models: list[str], simulations: int) -> None:
    print(f"false helps, then coverage, at {REPEATS} repeats and over all, each over {TASKS} tasks")
    for model, kind in product(models, KINDS):
        rng, false, covers = np.random.default_rng(0), [], []
        for repeats, tasks in product(REPEATS, TASKS):
            false.append(rates(model, kind, np.zeros((simulations, tasks)), repeats, rng)["helps"])
            effects = np.concatenate([*effects_of(tasks, simulations // 4, rng).values()])
            covers.append(rates(model, kind, effects, repeats, rng)["covers"])
        by_repeats = np.reshape([false, covers], (2, -1, len(TASKS))).mean(axis=2)
        figures = np.column_stack([by_repeats, by_repeats.mean(axis=1)]).ravel()
        print(f"{model:14}{kind:7}", *(f"{it:7.1%}" for it in figures), flush=True)


def level(simulations: int) -> None:
    """Where false `helps` comes closest to its limit: graded runs, which never tie."""
    rng, studies, found = np.random.default_rng(0), 25 * simulations, []
    for repeats in REPEATS:
        nulls = (np.zeros((studies, it)) for it in TASKS)
        found.append(
            np.mean([rates("independent", "graded", it, repeats, rng)["helps"] for it in nulls])
        )
        print(
            f"false helps at {repeats:2} repeats, {studies * len(TASKS):,} studies{found[-1]:7.2%}",
            flush=True,
        )
    total = studies * len(TASKS) * len(REPEATS)
    error = np.sqrt(ALPHA / 2 * (1 - ALPHA / 2) / total)
    print(f"false helps over all {total:,}: {np.mean(found):.2%}, standard error {error:.2%}")


def tightest(simulations: int) -> None:
    """Where the interval has least to spare: the most binary runs, which all count."""
    rng = np.random.default_rng(0)
    for name, effects in effects_of(TASKS[-1], 10 * simulations, rng).items():
        found = rates("with_lengths", "binary", effects, REPEATS[-1], rng)["covers"]
        print(f"coverage at {TASKS[-1]} x {REPEATS[-1]}, {name:12}{found:7.1%}", flush=True)


def six_tasks(simulations: int) -> None:
    rng = np.random.default_rng(0)
    for model, wins in product(("independent", "with_lengths"), (0, 1, 2)):
        scores = np.array([np.arange(3) <= wins, np.arange(3) < wins], dtype=float)
        found = analyse(model, np.tile(scores[:, None, None], (1, 6, 1, 1)))
        print(f"{model:14}six tasks from {wins}/3 to {wins + 1}/3: p = {found.p_zero[0]:.3f}")
    designs = ((6, 1), (6, 3), (6, 5), (6, 10), (3, 10), (10, 3), (20, 3))
    print(f"power at +{GAIN}, by tasks and repeats:", *designs)
    for model, kind in product(("with_lengths", "noisy_at_zero", "deterministic"), KINDS):
        found_rates = (
            rates(model, kind, np.full((simulations, tasks), GAIN), repeats, rng)["helps"]
            for tasks, repeats in designs
        )
        print(f"{model:14}{kind:7}", *(f"{it:7.1%}" for it in found_rates), flush=True)


def clusters(simulations: int) -> None:
    """A deterministic model with no effect, on four tasks that each have five copies."""
    codes, rng = np.repeat(np.arange(4), 5), np.random.default_rng(0)
    drawn = simulate("deterministic", "binary", np.zeros((simulations, 4)), 3, rng)
    for name, given in (("ignored", None), ("swapped whole", codes)):
        false = np.mean([analyse("deterministic", it[:, codes], given).low > 0 for it in drawn])
        print(f"false helps with clusters {name}: {false:.1%}")


def margin(simulations: int) -> None:
    print("false equivalent at the margin, and true at no effect, by tasks and repeats")
    rng = np.random.default_rng(0)
    for model, kind, (tasks, repeats) in product(
        ("independent", "mixed"), KINDS, ((20, 10), (6, 200), (200, 10))
    ):
        false, true = (
            rates(model, kind, np.full((simulations, tasks), it), repeats, rng)["small"]
            for it in (MARGIN, 0.0)
        )
        print(f"{model:14}{kind:7}{tasks:4}{repeats:4}{false:7.1%}{true:7.1%}", flush=True)


def speed(simulations: int) -> None:
    rng = np.random.default_rng(0)
    for kind, (tasks, repeats) in product(
        KINDS, ((6, 3), (134, 3), (1_000, 3), (100_000, 1), (100_000, 3), (1, 140), (6, 1_000))
    ):
        (scores,) = simulate("independent", kind, np.zeros((1, tasks)), repeats, rng)
        started = time.process_time()
        analyse("independent", scores)
        print(f"{kind:7}{tasks:8,} x {repeats:5,}{1000 * (time.process_time() - started):7.1f} ms")


def main() -> None:
    parts = {it.__name__: it for it in (level, tightest, six_tasks, clusters, margin, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--parts", nargs="+", choices=["grid", *parts], default=["grid", *parts])
    given = parser.parse_args()
    for part in given.parts:
        if part == "grid":
            grid(given.models, given.simulations)
        else:
            parts[part](given.simulations)


if __name__ == "__main__":
    main()
