"""What a program says of its run, and the plain way for any program to say it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, ValidationError

from skillrc._base.processes import Finished
from skillrc._base.settings import Settings
from skillrc.executors._assignment import Action, Limit

_NO_ACCESS = re.compile(
    r"(status|error|code|http)\W{1,12}401\b|401 unauthorized|authentication_?(error|failed)"
    r"|(invalid|incorrect|missing)[ _-](x-)?api[ _-]?key|api key not valid|not logged in"
    r"|insufficient_quota|credit balance is too low|missing environment variable",
    re.IGNORECASE,
)


@dataclass
class Account:
    answer: str = ""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    steps: int | None = None
    model: str | None = None
    limit: Limit | None = None
    actions: list[Action] = field(default_factory=list)
    error: str | None = None
    """A failure that is not the agent's own."""
    fatal: bool = False
    concluded: bool = False
    """Whether the program itself said that the run was over."""

    def count(self, read: int, cached: int, written: int) -> None:
        self.prompt_tokens = (self.prompt_tokens or 0) + read
        self.cached_tokens = (self.cached_tokens or 0) + cached
        self.output_tokens = (self.output_tokens or 0) + written


class _Report(Settings):
    answer: str | int | float | None = None
    prompt_tokens: NonNegativeInt | None = None
    cached_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cost: NonNegativeFloat | None = None
    steps: NonNegativeInt | None = None
    model: str | None = None
    limit: Limit | None = None
    actions: list[Action] = []  # noqa: RUF012 (pydantic copies it)
    error: str | None = None


def read_plain(finished: Finished, report: str) -> Account:
    try:
        told = dict(_Report.model_validate_json(report.strip() or "{}"))
    except ValidationError as error:
        # It may have been stopped in the middle of writing.
        if finished.timed_out or finished.exit_code:
            return Account(finished.stdout)
        first = error.errors()[0]
        problem = " ".join([*map(str, first["loc"]), first["msg"]])
        keys = ", ".join(_Report.model_fields)
        return Account(error=f"Its report is wrong ({problem}). The keys are {keys}.", fatal=True)
    answer = told.pop("answer")
    return Account(finished.stdout if answer is None else str(answer), **told)


def shows_no_access(text: str) -> bool:
    return bool(_NO_ACCESS.search(text))


def events(output: str) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects."""
    for line in output.split("\n"):
        if line.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
