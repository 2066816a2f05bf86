from abc import abstractmethod
from collections.abc import AsyncGenerator
from typing import ClassVar

from skillrc._base.settings import Settings
from skillrc.evolve._lab import Desk, Lab
from skillrc.store._evolution import Draft


class Method(Settings):
    """A way to evolve a skill. A subclass's fields are the keys of its YAML file.

    A resume runs `evolve` again from its start, and answers it from the store. So all that it does
    must follow from what the lab gives it: no clock, no randomness but the lab's, and nothing that
    depends on which of several calls ends first.
    """

    version: ClassVar[int] = 1
    """Raise it when a prompt or a rule changes."""
    needs_embeddings: ClassVar[bool] = False

    @abstractmethod
    def evolve(self, lab: Lab) -> AsyncGenerator[Draft]:
        """Yields a checkpoint after each pass over the training tasks. To return is to stop."""

    async def prepare(self, skill: Draft, task: str, desk: Desk) -> Draft:
        """The skill for one task, which may be held out. Nothing of it may be kept."""
        return skill

    def effort(self, train: int, validation: int) -> tuple[int, int]:
        """About the most rollouts and refiner calls that a round takes, for a dry run."""
        return train + validation, train
