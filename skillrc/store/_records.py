"""What is stored about an episode. `docs/study-folder.md` describes each field."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from skillrc.executors._protocol import Reply

FORMAT = 1
End = Literal["won", "lost", "out_of_steps", "out_of_calls", "out_of_context", "unfinished"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Record(Frozen):
    format: int = FORMAT


class Call(Record):
    """One paid reply, written down before anything is done with it."""

    episode: str
    number: int
    prompt_hash: str
    executor: str
    reply: Reply
    cost: float | None


class Episode(Record):
    key: str
    ended: str
    end: End
    score: float | None = None
    error: str | None = None
    steps: int | None = None
    calls: int = 0
    invalid_actions: int | None = None
    empty_replies: int | None = None
    truncated_replies: int = 0
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    models: tuple[str, ...] = ()

    @property
    def finished(self) -> bool:
        return self.end != "unfinished"


class Turn(Frozen):
    reply: str
    command: str | None
    """None for a thought."""
    observation: str
    valid: bool = True


class Prompt(Frozen):
    """A call's messages, as a change to those of the call before."""

    system: str | None
    kept: int
    added: str

    @classmethod
    def after(cls, before: tuple[str, str] | None, system: str, user: str) -> "Prompt":
        if before is None:
            return cls(system=system, kept=0, added=user)
        lengths = range(1, len(before[1]) + 1)
        kept = bisect_left(lengths, True, key=lambda n: not user.startswith(before[1][:n]))
        return cls(system=None if system == before[0] else system, kept=kept, added=user[kept:])


class Transcript(Record):
    episode: str
    opening: str
    turns: tuple[Turn, ...]
    prompts: tuple[Prompt, ...]

    def messages(self) -> Iterator[tuple[str, str]]:
        """The system and user message of each call, exactly as sent."""
        system = user = ""
        for prompt in self.prompts:
            system = system if prompt.system is None else prompt.system
            user = user[: prompt.kept] + prompt.added
            yield system, user
