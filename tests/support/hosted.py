"""Anthropic, Gemini and Bedrock on loopback, with a simulated executor behind them.

Each validates requests and builds replies with its vendor's own package. A rule that the package
does not hold names its source.
"""

import json
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from pydantic import TypeAdapter

from skillrc.executors import Request
from skillrc.simulation.executor import Simulated

KEY = "key-of-the-tests-0123456789"
SIGNATURE = "+/8Ac2lnbmVk"
"""Base64, with the two signs that its URL-safe form spells otherwise."""
FRESH, READ, WRITTEN, SAID, THOUGHT = 100, 2000, 400, 10, 30
"""Tokens of a call, unless they are counted. To Gemini, what it writes to its cache is fresh."""


@dataclass
class Answer:
    """`ending` is in the vendor's words. `calls` are pairs of a name and arguments."""

    text: str = ""
    ending: str | None = None
    calls: tuple = ()
    thinks: bool = False


@dataclass
class Failure:
    """`kind` is the vendor's name for the error."""

    status: int
    kind: str
    message: str
    details: tuple = ()
    headers: tuple = ()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.respond(unquote(self.path), self.headers, body)
        if answer is None:
            self.close_connection = True
            return
        status, headers, content = answer
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("content-length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Service(ThreadingHTTPServer):
    """`answer(body)` gives an `Answer`, a `Failure`, a raw response, or None to hang up."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.paths, self.invalid = [], [], [], []
        self.answer = self._simulate
        self.counts = False
        """Whether usage follows the prompt, with a cache that never expires."""
        self.billed = []
        """Fresh, read and written tokens of each reply."""
        self._simulated, self._cache = Simulated(), set()

    def __enter__(self):
        os.environ.update({self.url_variable: self.url, self.key_variable: KEY})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.invalid == []

    def respond(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        self.paths.append(path)
        try:
            model = self.validate(path, headers, body)
        except Exception as error:
            self.invalid.append(repr(error)[:2000])
            return 400, (), {}
        answer = self._refusal(body) or self.answer(body)
        if isinstance(answer, Failure):
            headers, content = self.error(answer)
            return answer.status, (*headers, *answer.headers), content
        if not isinstance(answer, Answer):
            return answer
        self.billed.append(usage := self._count(body) if self.counts else (FRESH, READ, WRITTEN))
        return 200, (), self.reply(answer, model, *usage)

    def _refusal(self, body):
        if (limit := self.limit(body)) > self.largest_limit:
            text = self.too_large.format(
                limit=limit, most=self.largest_limit, over=self.largest_limit + 1
            )
            return Failure(400, self.bad_request, text)
        # pydantic-ai 2.84, models/anthropic/_request_params.py, lines 215 and 216.
        thinking = body.get("additionalModelRequestFields", body).get("thinking", {})
        if limit and thinking.get("budget_tokens", 0) >= limit:
            return Failure(400, self.bad_request, "max_tokens must exceed thinking.budget_tokens")
        return None

    def _count(self, body):
        system, user = self.prompt(body)
        shared, own = len(system) // 3, len(user) // 3
        if not self.caches(body):
            return shared + own, 0, 0
        known = system in self._cache
        self._cache.add(system)
        return (own, shared, 0) if known else (own, 0, shared)

    def _simulate(self, body):
        system, user = self.prompt(body)
        if "Your task is to:" not in user:
            return Answer("ready")
        return Answer(self._simulated.answer(Request(system, user)))


class Anthropic(_Service):
    preset, url_variable, key_variable = "anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    cut, bad_request, largest_limit = "max_tokens", "invalid_request_error", 128_000
    # As quoted in anthropics/claude-code#23923.
    too_large = "max_tokens: {limit} > {most}, which is the maximum allowed number of output tokens"

    def validate(self, path, headers, body):
        assert path.partition("?")[0] == "/v1/messages"
        assert headers["anthropic-version"]
        _exhaust(_anthropic_request().validate_python(body, extra="forbid"))
        return body["model"]

    def reply(self, answer, model, fresh=FRESH, read=READ, written=WRITTEN):
        from anthropic.types.beta import BetaMessage

        content = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}] * answer.thinks
        content += [{"type": "text", "text": answer.text}] * bool(answer.text)
        for n, (name, arguments) in enumerate(answer.calls):
            content.append({"type": "tool_use", "id": f"use_{n}", "name": name, "input": arguments})
        message = BetaMessage(
            id="msg_1",
            type="message",
            role="assistant",
            model=model,
            content=content,
            stop_reason=answer.ending or ("tool_use" if answer.calls else "end_turn"),
            # anthropic 2.25, `BetaMessage.usage`: the three kinds of input add up to the prompt.
            usage={
                "input_tokens": fresh,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "output_tokens": SAID + THOUGHT,
                "output_tokens_details": {"thinking_tokens": THOUGHT},
            },
        )
        return message.to_dict(mode="json")

    def error(self, failure):
        from anthropic.types import ErrorResponse

        error = {"type": failure.kind, "message": failure.message}
        return (), ErrorResponse(type="error", error=error).to_dict()

    def prompt(self, body):
        return _texts(body["system"]), _texts(body["messages"][0]["content"])

    def limit(self, body):
        return body["max_tokens"]

    def caches(self, body):
        return "cache_control" in body["system"][-1]


class Gemini(_Service):
    preset, url_variable, key_variable = "gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"
    cut, bad_request, largest_limit = "MAX_TOKENS", "INVALID_ARGUMENT", 65_536
    # As quoted in stackblitz-labs/bolt.diy#955.
    too_large = (
        "Unable to submit request because it has a maxOutputTokens value of {limit} but the "
        "supported range is from 1 (inclusive) to {over} (exclusive)."
    )

    def validate(self, path, headers, body):
        from google.genai import types

        # google-genai 3.12, models.py, `_GenerateContentConfig_to_mldev`, says where each goes.
        fields = {
            "contents": list[types.Content],
            "systemInstruction": types.Content,
            "generationConfig": types.GenerationConfig,
            "tools": list[types.Tool],
            "toolConfig": types.ToolConfig,
        }
        for name, value in body.items():
            TypeAdapter(fields[name]).validate_json(json.dumps(value))
        return re.fullmatch(r"/v1beta/models/(.+):generateContent", path)[1]

    def reply(self, answer, model, fresh=FRESH, read=READ, written=WRITTEN):
        from google.genai import types

        parts = [{"text": answer.text}] * bool(answer.text)
        for n, (name, arguments) in enumerate(answer.calls):
            # Only the first of parallel calls is signed: pydantic-ai 2.84, models/google.py,
            # `_content_model_response`.
            signed = {"thought_signature": SIGNATURE} if answer.thinks and not n else {}
            parts.append({"function_call": {"name": name, "args": arguments}, **signed})
        content = {"role": "model", "parts": parts or None}
        reply = {
            "candidates": [{"content": content, "finish_reason": answer.ending or "STOP"}],
            "model_version": model,
            # `GenerateContentResponseUsageMetadata`: the prompt includes what was cached, and
            # thoughts are counted apart.
            "usage_metadata": {
                "prompt_token_count": fresh + written + read,
                "cached_content_token_count": read,
                "candidates_token_count": SAID,
                "thoughts_token_count": THOUGHT,
            },
        }
        return _dumped(types.GenerateContentResponse.model_validate_json(json.dumps(reply)))

    def blocked(self):
        from google.genai import types

        feedback = {"block_reason": types.BlockedReason.PROHIBITED_CONTENT}
        return 200, (), _dumped(types.GenerateContentResponse(prompt_feedback=feedback))

    def error(self, failure):
        # As google-genai 3.12 reads it, in errors.py, `APIError`.
        error = {"code": failure.status, "status": failure.kind, "message": failure.message}
        return (), {"error": {**error, "details": failure.details}}

    def prompt(self, body):
        return _texts(body["systemInstruction"]["parts"]), _texts(body["contents"][0]["parts"])

    def limit(self, body):
        return body["generationConfig"].get("maxOutputTokens", 0)

    def caches(self, body):
        return True


class Bedrock(_Service):
    preset, url_variable = "bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
    key_variable, cut = "AWS_BEARER_TOKEN_BEDROCK", "max_tokens"
    bad_request, largest_limit = "ValidationException", 128_000
    # As quoted in sigoden/aichat#813.
    too_large = "The maximum tokens you requested exceeds the model limit of {most}."

    def validate(self, path, headers, body):
        from botocore.validate import validate_parameters

        route = _converse().http["requestUri"].replace("{modelId}", "(.+)")
        model = re.fullmatch(route, path)[1]
        validate_parameters({"modelId": model, **body}, _converse().input_shape)
        return model

    def reply(self, answer, model, fresh=FRESH, read=READ, written=WRITTEN):
        from botocore.validate import validate_parameters

        thought = {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}
        content = [{"reasoningContent": thought}] * answer.thinks
        content += [{"text": answer.text}] * bool(answer.text)
        for n, (name, arguments) in enumerate(answer.calls):
            content.append({"toolUse": {"toolUseId": f"use_{n}", "name": name, "input": arguments}})
        reply = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": answer.ending or ("tool_use" if answer.calls else "end_turn"),
            # `inputTokens` leaves out the cache: genai-prices 0.4.1, the extractor of `aws`.
            "usage": {
                "inputTokens": fresh,
                "cacheReadInputTokens": read,
                "cacheWriteInputTokens": written,
                "outputTokens": SAID + THOUGHT,
                "totalTokens": fresh + read + written + SAID + THOUGHT,
            },
            "metrics": {"latencyMs": 1},
        }
        validate_parameters(reply, _converse().output_shape)
        assert reply["stopReason"] in _converse().output_shape.members["stopReason"].enum
        return reply

    def error(self, failure):
        statuses = {it.name: it.metadata["error"] for it in _converse().error_shapes}
        # The model leaves out those that all of AWS shares, which are about credentials.
        assert failure.status == statuses.get(failure.kind, {}).get("httpStatusCode", 403)
        # As botocore reads it, in parsers.py, `RestJSONParser._inject_error_code`.
        return [("x-amzn-errortype", failure.kind)], {"message": failure.message}

    def prompt(self, body):
        return _texts(body["system"]), _texts(body["messages"][0]["content"])

    def limit(self, body):
        return body.get("inferenceConfig", {}).get("maxTokens", 0)

    def caches(self, body):
        return "cachePoint" in body["system"][-1]


@cache
def _anthropic_request():
    from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming

    return TypeAdapter(MessageCreateParamsNonStreaming)


@cache
def _converse():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model("Converse")


def _exhaust(value):
    """Pydantic validates an `Iterable` only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def _dumped(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _texts(blocks):
    return "".join(block.get("text", "") for block in blocks)
