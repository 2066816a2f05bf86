"""What passes between skillrc and the process that runs Inspect, a line of JSON each."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

Json = dict[str, Any]
GRACE_SECONDS = 60
"""For a cancelled sample to remove its sandbox."""
USERS_PYTHONPATH = "SKILLRC_USERS_PYTHONPATH"
"""The worker starts with our import path, which commands in a local sandbox must not get."""


class Message(BaseModel):
    def line(self) -> bytes:
        # A tool's output can hold half a surrogate pair, which cannot be stored or sent on.
        return json.dumps(self.model_dump(), ensure_ascii=False).encode(errors="replace") + b"\n"


class Order(Message):
    """Which task to load."""

    task: str
    args: Json
    scorer: str | None
    family: str | None
    cluster: str | None


class Entry(Message):
    """A sample."""

    id: str
    content: str
    """A hash of what the model is given."""
    grading: str
    family: str
    cluster: str
    opening: str
    solution: str | None
    in_container: bool


class Catalogue(Message):
    kind: Literal["catalogue"] = "catalogue"
    samples: dict[str, Entry]
    solver: str
    scorer: str
    """Both are hashes."""
    message_limit: int | None
    calls_a_judge: bool
    """As far as loading it shows."""
    notes: list[str]


class Start(Message):
    sample: str


class Question(Message):
    kind: Literal["question"] = "question"
    for_judge: bool
    chat: Json


class Answer(Message):
    text: str = ""
    tool_calls: list[Json] = []
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    stop: Literal["stop", "max_tokens", "model_length", "out_of_calls"] = "stop"


class Ending(Message):
    kind: Literal["ending"] = "ending"
    error: str | None = None
    value: Any = None
    """The scorer's own."""
    explanation: str = ""
    limit: str | None = None
    last_results: list[Json] = []
    """Of the tool calls that no later call shows."""
    log_name: str | None = None
    log: str = ""


Report = Annotated[Catalogue | Question | Ending, Field(discriminator="kind")]
read_report = TypeAdapter[Report](Report).validate_json
