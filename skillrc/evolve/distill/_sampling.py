"""Divides trajectories among replicate pools."""

from collections import defaultdict
from collections.abc import Iterable

from skillrc._base.hashing import uniform
from skillrc.evolve.distill._trajectories import Trajectory

Sample = dict[str, list[Trajectory]]
"""By family, in alphabetical order."""


def draw_samples(
    trajectories: Iterable[Trajectory], pools: int, examples: int, seed: int
) -> list[Sample]:
    """Samples of one shape, with up to `examples` of each family.

    They share no task, since pools that did would understate how much a method varies.
    """
    families = defaultdict(list)
    # The order in which a study plays, so that collecting more leaves full samples as they were.
    for trajectory in sorted(trajectories, key=lambda it: uniform(seed, it.task.id)):
        families[trajectory.task.family].append(trajectory)
    sizes = {family: min(examples, len(wins) // pools) for family, wins in sorted(families.items())}
    return [
        {
            family: families[family][pool * size : (pool + 1) * size]
            for family, size in sizes.items()
            if size
        }
        for pool in range(pools)
    ]
