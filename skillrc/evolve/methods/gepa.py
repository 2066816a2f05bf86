"""GEPA: reflect on a few attempts, and breed from any candidate that leads on some task."""

from collections.abc import AsyncGenerator
from math import ceil

from skillrc.base.settings import Count
from skillrc.evolve.lab import Lab, Method
from skillrc.store.evolution import Draft


class Gepa(Method):
    minibatch: Count = 3

    def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        # The package is slow to import, and only a job needs it.
        from skillrc.evolve.methods.gepa_adapter import Adapter

        return Adapter(lab, min(self.minibatch, len(lab.train))).checkpoints()

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        iterations = ceil(train / self.minibatch)
        return validation + iterations * (2 * min(self.minibatch, train) + validation), iterations
