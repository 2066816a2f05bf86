"""What stopping early saves and costs, by simulation.

    python -m benchmarks.stopping [--simulations 10000]

The generator: an episode wins if its luck, a standard normal, is below the quantile of its arm's
rate. A part of that luck is the task's, a part the task's in that arm, and the rest its own. So
the skill suits some tasks more than others, by a share of the variance that the SkillRC paper does
not give. Each of `MIXES` has about the paper's SD for a task's mean over three pairs: 0.33 on
GPT and 0.24 on Qwen. The rates are the paper's too. Tasks are played, and arms stopped, as a study
does it. The fixed study plays the same episodes to the end.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from benchmarks import calibration
from skillrc.audit.stopping import usual_looks
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import ALPHA, Codes, Floats, Intervals, Mask, Sample
from skillrc.stats.sequential import Level, chance_of_a_verdict, even_looks, is_settled, run_noise

MARGIN = 0.05
MIXES = {"none": (0.62, 0.0), "a third": (0.28, 0.09), "two thirds": (0.06, 0.12)}
"""By the share of a difference's variance that is its task's: an episode's and an arm's luck."""
QUIETER = 0.3
"""What is left of both on Qwen."""
BASE_RATE = 0.62
GPT, QWEN = (0.127, 0.047), (-0.021, 0.064)
"""The gain and the content."""
POINTS = (
    (134, 3, 0.127),
    (134, 3, 0.08),
    (134, 3, 0),
    (134, 1, 0.127),
    (134, 1, 0),
    (40, 5, 0),
    (500, 3, 0.05),
    (500, 1, 0),
)
"""Tasks, runs and the effect."""


@dataclass(frozen=True)
class Stopped:
    """Each array has a row for each executor, and a column for each simulation."""

    played: Floats
    """The share of the episodes."""
    verdicts: Floats
    fixed_verdicts: Floats
    covered: Mask
    errors: Floats


def draw(
    effects: Sequence[float],
    mix: tuple[float, float],
    shape: tuple[int, int, int],
    rng: np.random.Generator,
) -> list[Floats]:
    """For each effect, one skill's differences from an arm, of shape (runs, tasks, simulations)."""
    own, of_the_arm = mix
    task = rng.standard_normal(shape[1:], np.float32) * (1 - own - of_the_arm) ** 0.5

    def arm(rate: float) -> Floats:
        luck = task + rng.standard_normal(shape[1:], np.float32) * of_the_arm**0.5
        luck = luck + rng.standard_normal(shape, np.float32) * own**0.5
        return np.asarray(luck < ndtri(rate), np.int8)

    true = arm(rate := BASE_RATE + effects[0])
    return [true - arm(rate - effect) for effect in effects]


def simulate(
    differences: Sequence[Floats], effects: Sequence[float], clusters: Codes | None = None
) -> Stopped:
    """One effect, on each executor. Their verdicts allow for each other."""
    runs, tasks, simulations = differences[0].shape
    sizes = even_looks(runs * tasks, usual_looks(tasks, runs))
    shape, truth = (len(effects), simulations), np.array(effects)[:, None]
    played, estimates, p_values = np.zeros(shape), np.zeros(shape), np.ones(shape)
    covered, verdicts = np.zeros(shape, bool), np.full(shape, "undecided", object)
    chances = np.ones(shape)
    for look, size in enumerate(sizes, 1):
        level, is_open = Level(sizes, look, runs), played == 0
        for n, own in enumerate(differences):
            found = _analysed(own, size, clusters, level.alpha)
            for kept, now in (
                (verdicts, calibration.verdicts(found, MARGIN, level.alpha)),
                (p_values, level.repeated(found.p_zero)),
                (estimates, found.estimate),
                (covered, (found.low <= truth[n]) & (truth[n] <= found.high)),
            ):
                kept[n, is_open[n]] = now[is_open[n]]
            if look < len(sizes):
                noise = run_noise(_so_far(own, size))
                chances[n] = chance_of_a_verdict(found.estimate, found.se, level, MARGIN, noise)
        settled = np.vectorize(is_settled)(_together(verdicts, p_values), chances)
        played[is_open & (settled | (look == len(sizes)))] = size / sizes[-1]
    fixed = [_analysed(own, sizes[-1], clusters, ALPHA) for own in differences]
    fixed_verdicts = _together(
        np.array([calibration.verdicts(it) for it in fixed]), np.array([it.p_zero for it in fixed])
    )
    return Stopped(
        played, _together(verdicts, p_values), fixed_verdicts, covered, estimates - truth
    )


def _so_far(differences: Floats, steps: int) -> Floats:
    runs, tasks, _ = differences.shape
    had = np.arange(runs * tasks).reshape(runs, tasks, 1) < steps
    return np.where(had, differences, np.float32(np.nan))[:, :steps]


def _analysed(differences: Floats, steps: int, clusters: Codes | None, alpha: float) -> Intervals:
    means = np.nanmean(_so_far(differences, steps), axis=0, dtype=float)
    sample = Sample.of(len(means), clusters=None if clusters is None else clusters[:steps])
    return adjusted_t(means, sample, MARGIN, alpha=alpha)


def _together(verdicts: Floats, p_values: Floats) -> Floats:
    """Hochberg's rule for the directions, on one executor or two."""
    claims = np.isin(verdicts, ("helps", "hurts"))
    stands = claims.all(axis=0) | (p_values * len(verdicts) <= ALPHA)
    return np.where(claims & ~stands, "undecided", verdicts)


def on_the_card(mix: tuple[float, float], simulations: int) -> tuple[float, list[Stopped]]:
    """The saving on two executors with three arms, and their gain and content."""
    rng, shape = np.random.default_rng(0), (3, 134, simulations)
    quieter = mix[0] * QUIETER, mix[1] * QUIETER
    gains, contents = zip(draw(GPT, mix, shape, rng), draw(QWEN, quieter, shape, rng), strict=True)
    gain, content = simulate(gains, (GPT[0], QWEN[0])), simulate(contents, (GPT[1], QWEN[1]))
    arms = gain.played, content.played, np.maximum(gain.played, content.played)
    return 1 - float(np.mean(arms)), [gain, content]


def _share(it: Stopped, verdicts: Sequence[str], n: int = 0) -> str:
    stopped, fixed = (
        np.isin(each[n], verdicts).mean() for each in (it.verdicts, it.fixed_verdicts)
    )
    return f"{stopped:.1%} ({fixed:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=10_000)
    simulations = parser.parse_args().simulations
    print("| task's share | tasks | runs | effect | SD | saved | `helps` (fixed) |", end="")
    print(" `equivalent` (fixed) | coverage | bias |\n|" + "---|" * 10)
    for name, mix in MIXES.items():
        for tasks, runs, effect in POINTS:
            (own,) = draw([effect], mix, (runs, tasks, simulations), np.random.default_rng(0))
            it = simulate([own], [effect])
            print(
                f"| {name} | {tasks} | {runs} | {effect:+.3f} | {own.mean(axis=0).std():.2f} "
                f"| {1 - it.played.mean():.1%} | {_share(it, ['helps'])} "
                f"| {_share(it, ['equivalent'])} | {it.covered.mean():.1%} "
                f"| {it.errors.mean():+.3f} |"
            )
    clusters = np.random.default_rng(0).permutation(134) // 3
    (own,) = draw([0], MIXES["a third"], (3, 134, simulations), np.random.default_rng(0))
    it = simulate([own[:, clusters]], [0], clusters)
    print(f"\nCoverage in clusters of three that move as one: {it.covered.mean():.1%}")
    print("\n| task's share | saved | gain, GPT | gain, Qwen | content, GPT |", end="")
    print(" content, Qwen | least coverage |\n|" + "---|" * 7)
    for name, mix in MIXES.items():
        saved, found = on_the_card(mix, simulations)
        powers = (_share(it, ("helps", "hurts"), n) for it in found for n in (0, 1))
        least = min(it.covered.mean(axis=1).min() for it in found)
        print(f"| {name} | {saved:.1%} | {' | '.join(powers)} | {least:.1%} |")


if __name__ == "__main__":
    main()
