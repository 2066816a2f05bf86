"""An executor as a command asks for it: its own settings, and those that all have."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, JsonValue, NonNegativeFloat

from skillrc.base.errors import InputError
from skillrc.base.settings import Count, Settings, build
from skillrc.engine.prices import Price
from skillrc.executors.protocol import Executor, Findings, Reply, Request
from skillrc.serving.server import served_identity
from skillrc.serving.settings import Server
from skillrc.skills.tokenizers import FROM_THE_SERVER, CountTokens, load_tokenizer

# Where a server reports no usage. English has about four bytes a token, so this errs high.
_BYTES_A_TOKEN = 3
_TOKENS_OF_A_LOST_REPLY = 256
_GROWTH = 8
_LEAST_ROOM = 256
_MOST_ROOM_WITHOUT_A_WINDOW = 65_536
_PICTURE = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]+")


class ExecutorDesign(Settings):
    tokenizer: str
    price: Price | None = None
    job_concurrency: Count | None = None
    self_hosted: bool = False
    reports_cost: bool = False
    context_window: Count | None = None
    more_room: bool = False
    """Whether `max_tokens` is our default, so that a reply which it cuts is asked for again."""
    probe_tokens: int | None = None
    """The server's count of the probe's prompt."""
    sends_schemas: bool = Field(True, exclude_if=bool)
    """Whether a request's schema is passed on."""
    retries: int = Field(6, strict=True, ge=0, le=100)
    backoff: NonNegativeFloat = 0.5
    server: Server | None = None
    """Only if the study is to start it."""
    config: dict[str, Any]

    @property
    def has_a_cost(self) -> bool:
        return self.price is not None or self.reports_cost

    @property
    def max_tokens(self) -> int | None:
        limit = self.config.get("max_tokens")
        return limit if isinstance(limit, int) else None

    @property
    def is_a_service(self) -> bool:
        """Whether it is reached over a network."""
        return "base_url" in self.config

    @property
    def larger_window(self) -> str:
        """How to give the model a larger context window, as a sentence."""
        if self.server:
            return "Raise server.context_window."
        if self.config.get("base_url_env") == "OLLAMA_BASE_URL":
            return "Restart Ollama with a larger window, as in OLLAMA_CONTEXT_LENGTH=32768."
        return "Give the model a larger context window (for Ollama, OLLAMA_CONTEXT_LENGTH)."

    def first_limit(self, request: Request) -> int | None:
        """A lower limit than our default, if that may not fit into the window beside the prompt."""
        if not (self.more_room and self.context_window and self.max_tokens):
            return None
        # This errs high. If the reply is then cut, the server's own count says what is left.
        text = json.dumps(request.chat) if request.chat else request.system + request.user
        size = len(_PICTURE.sub("", text).encode(errors="replace"))
        left = self.context_window - size // 2 - _LEAST_ROOM
        limit = max(left, _LEAST_ROOM)
        return limit if limit < self.max_tokens else None

    def least_limit(self, limit: int | None) -> int | None:
        """The limit to try after an overflow, if our default may have been what did not fit."""
        had = limit or self.max_tokens or 0
        return _LEAST_ROOM if self.more_room and had > _LEAST_ROOM else None

    def next_limit(self, request: Request, reply: Reply) -> int | None:
        """The limit with which to ask again, if our default cut this reply and there is room."""
        limit = request.max_tokens or self.max_tokens
        if not (self.more_room and limit and reply.truncated):
            return None
        # A reply that ended far below our limit was cut by something else.
        if (reply.output_tokens or limit) <= limit / 2:
            return None
        if request.is_enough and request.is_enough(reply.text):
            return None
        room = _MOST_ROOM_WITHOUT_A_WINDOW
        if self.context_window:
            room = self.context_window - (reply.prompt_tokens or 0)
        return min(_GROWTH * limit, room) if room > limit else None

    def playing_identity(self, identity: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
        """The executor's own identity, with what the study adds that can change a score."""
        return {**identity, "more_room": True} if self.more_room else dict(identity)

    def build(self) -> Executor:
        executor: Executor = build("executor", self.config)
        return executor

    def adjusted(self, adjustments: Mapping[str, JsonValue]) -> "ExecutorDesign":
        if self.server is None:
            return self.model_copy(update={"config": {**self.config, **adjustments}})
        revision = self.server.revision or adjustments.get("revision")
        return self.model_copy(
            update={"server": self.server.model_copy(update={"revision": revision})}
        )

    def after_probe(self, findings: Findings) -> "ExecutorDesign":
        """With the window that the server gave, and its count of the probe's prompt."""
        window = findings.context_window or self.context_window
        counted = findings.reply and findings.reply.prompt_tokens
        return self.model_copy(update={"context_window": window, "probe_tokens": counted})

    def identity(self) -> dict[str, JsonValue]:
        if self.server:
            return served_identity(self.server, self.config)
        return dict(self.build().identity())

    def token_counter(self) -> CountTokens:
        if self.tokenizer != FROM_THE_SERVER:
            own = self.server and self.server.model == self.tokenizer
            return load_tokenizer(
                self.tokenizer, self.server.revision if self.server and own else None
            )
        executor = self.build()
        if self.server or not hasattr(executor, "tokenizer"):
            raise InputError(
                "executor.tokenizer=server needs a server that is running already. Name a Hugging "
                "Face model or a folder instead."
            )
        counter: CountTokens = executor.tokenizer()
        return counter

    def charge(self, request: Request, reply: Reply | None) -> dict[str, Any]:
        """The fields of a `Charge`. A reply that was lost on its way may have been billed."""
        if reply and reply.cost is not None:
            return {"cost": reply.cost}
        cost = self.price.of_one_call(reply or Reply("")) if self.price else None
        if cost is not None or self.price is None:
            return {"cost": cost}
        prompt = len((request.system + request.user).encode(errors="replace")) // _BYTES_A_TOKEN
        output = request.max_tokens or self.max_tokens or _TOKENS_OF_A_LOST_REPLY
        return {"cost": None, "estimate": self.price.of(Reply("", prompt, 0, output))}
