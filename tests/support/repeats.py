"""Tables of a few tasks that are played several times."""

from tests.support.outcomes import rows, tagged

LOW, HIGH, HALF = [1, 0, 0, 0, 0], [0, 1, 1, 1, 1], [0, 1, 0, 1, 0]


def repeated(tasks=6, executor="a", **arms):
    """Every task gets these scores, one in each repeat."""
    return [
        row
        for n, scores in enumerate(zip(*arms.values(), strict=True))
        for row in tagged(
            rows(executor, **{arm: [it] * tasks for arm, it in zip(arms, scores, strict=True)}),
            repeat=n,
        )
    ]
