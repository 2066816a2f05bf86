"""The messages between skillrc and the process that runs Inspect, one line of JSON each."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

Json = dict[str, Any]
GRACE_SECONDS = 60
"""The time that a cancelled sample has to remove its sandbox."""
USERS_PYTHONPATH = "SKILLRC_USERS_PYTHONPATH"
"""The worker starts with our import path, which commands in a local sandbox must not get."""


class _Message(BaseModel):
    def line(self) -> bytes:
        # A tool's output can hold half a surrogate pair, which cannot be stored or sent on.
        return json.dumps(self.model_dump(), ensure_ascii=False).encode(errors="replace") + b"\n"


class LoadRequest(_Message):
    task: str
    args: Json
    scorer: str | None
    family: str | None
    cluster: str | None


class SampleInfo(_Message):
    id: str
    content: str
    """A hash of what the model is given."""
    grading: str
    family: str
    cluster: str
    opening: str
    solution: str | None
    in_container: bool


class Catalogue(_Message):
    kind: Literal["catalogue"] = "catalogue"
    samples: dict[str, SampleInfo]
    solver: str
    scorer: str
    """`solver` and `scorer` are hashes."""
    message_limit: int | None
    calls_a_judge: bool
    """Whether the loaded task shows that it does. A rehearsal may find more."""
    notes: list[str]


class PlayRequest(_Message):
    sample: str


class ModelCall(_Message):
    kind: Literal["question"] = "question"
    for_judge: bool
    chat: Json


class ModelReply(_Message):
    text: str = ""
    tool_calls: list[Json] = []
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    stop: Literal["stop", "max_tokens", "model_length", "out_of_calls"] = "stop"


class SampleResult(_Message):
    kind: Literal["ending"] = "ending"
    error: str | None = None
    value: Any = None
    """The score as the scorer gave it."""
    explanation: str = ""
    limit: str | None = None
    last_results: list[Json] = []
    """The results of the last tool calls, which no later prompt shows."""
    log_name: str | None = None
    log: str = ""


_Report = Annotated[Catalogue | ModelCall | SampleResult, Field(discriminator="kind")]
read_report = TypeAdapter[_Report](_Report).validate_json
