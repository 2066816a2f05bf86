"""Takes chance and our own waiting out of a task, so that arms differ only in their skill."""

import itertools
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from skillrc._base.hashing import digest

_seed_as_usual = random.Random.seed


@contextmanager
def seeded(name: str) -> Iterator[None]:
    """Also where a task makes its own `Random()`, as Inspect does to shuffle choices."""
    made = itertools.count()

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        _seed_as_usual(generator, digest(name, next(made)) if a is None else a, version)

    random.seed(name)
    np.random.seed(int(digest(name)[:8], 16))
    with patch.object(random.Random, "seed", seed):
        yield


class Clock:
    """Stands in for `time.monotonic`, which the event loop and all of Inspect's limits read."""

    def __init__(self) -> None:
        self._real, self._waited = time.monotonic, 0.0
        time.monotonic = lambda: self._real() - self._waited

    @contextmanager
    def stopped(self) -> Iterator[None]:
        since = self._real()
        try:
            yield
        finally:
            self._waited += self._real() - since
