"""A suite whose tasks are dealt to train, validation and test."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

from pydantic import Field, NonNegativeFloat, field_validator

from skillrc._base.errors import InputError
from skillrc.envs._protocol import Split, Suite, Task
from skillrc.envs.tasks._loading import Name
from skillrc.envs.tasks._splits import TEST, TRAIN, VALIDATION, Splits, side_of


class SidedSuite(Suite):
    split: Name = None
    split_shares: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.4, 0.2, 0.4)
    """Of train, validation and test, where the source does not say."""
    split_seed: Annotated[int, Field(strict=True)] = 0

    @field_validator("split_shares")
    @classmethod
    def _not_all_zero(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if not any(shares):
            raise ValueError("at least one should be above 0")
        return shares

    def is_for_training(self, task: Task) -> bool | None:
        return self._splits.sides.get(task.id) == TRAIN

    def training_settings(self) -> Mapping[str, str]:
        return {"split": TRAIN}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split and side_of(self.split) != TEST:
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {
            "train": {"split": TRAIN},
            "validation": {"split": VALIDATION},
            "held_out": {"split": self.split or TEST},
        }

    @abstractmethod
    def _labelled(self) -> tuple[list[Task], Mapping[str, str]]:
        """All the tasks, and by id the split that the source gives any of them."""

    @cached_property
    def _splits(self) -> Splits:
        return Splits(*self._labelled(), self.split_shares, self.split_seed)
