import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import Any, TypeVar

from pydantic import BaseModel, create_model

Test = TypeVar("Test", bound=Callable[..., bool])

EDGES = string.punctuation + " "
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def unpunctuated(text: str) -> str:
    return text.translate(_NO_PUNCTUATION)


@dataclass(frozen=True)
class Constraint:
    demand: str
    holds: Callable[[str], bool]


@dataclass(frozen=True)
class Rule:
    demand: str
    test: Callable[..., bool]
    """Takes the text, then a task's `kwargs` by their names in the data."""

    def given(self, kwargs: Mapping[str, Any]) -> Constraint:
        """Raises `ValidationError`. The official code would draw a missing value at random."""
        values = dict(self._arguments.model_validate(kwargs))
        return Constraint(self.demand.format(**values), partial(self.test, **values))

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _, *parameters = signature(self.test).parameters.values()
        fields: dict[str, Any] = {it.name: (it.annotation, ...) for it in parameters}
        return create_model("kwargs", **fields)


class Rules(dict[str, Rule]):
    def add(self, name: str, demand: str) -> Callable[[Test], Test]:
        def register(test: Test) -> Test:
            self[name] = Rule(demand, test)
            return test

        return register
