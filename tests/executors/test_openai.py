import asyncio
import contextlib
import json
import os
import ssl
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace

import pytest
import trustme
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from skillrc import InputError
from skillrc.engine.standalone import probe
from skillrc.executors import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.executors.openai import OpenAIChat, read_completion
from tests.support.chaos import FAULTS
from tests.support.server import Server, completion, failure
from tests.support.studies import design_of

FIELDS = ["content", "refusal", "finish_reason", "usage", "prompt_tokens", "model", "error"]
FIELDS += ["completion_tokens", "total_tokens", "prompt_tokens_details", "cached_tokens"]


def call(executor=None, method="complete"):
    executor = executor or OpenAIChat(model="m")

    async def once():
        try:
            return await getattr(executor, method)(*[Request("s", "u")][: method == "complete"])
        finally:
            await executor.close()

    return asyncio.run(once())


def test_gpt_and_qwen_are_each_sent_their_own_key(server):
    os.environ.update(VLLM_BASE_URL=server.url, OPENAI_PROJECT_ID="ours")
    gpt, qwen = design_of("executor=gpt,qwen").executors.values()
    assert (
        call(gpt.build()) == call(qwen.build()) == Reply("ready", 1000, 400, 10, False, "simulated")
    )
    assert server.bodies[1] == {
        "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}],
        "temperature": 0,
        "max_tokens": 256,
        "model": "Qwen/Qwen3-8B",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    keys = [(it.get("Authorization"), it.get("OpenAI-Project")) for it in server.headers]
    assert keys == [("Bearer sk-test-0123456789", "ours"), (None, None)]


def test_tls_is_verified(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Server(tls=context) as secure:
        with pytest.raises(ExecutorError, match="SSL_CERT_FILE"):
            call(OpenAIChat(model="m", base_url=secure.url))
        os.environ["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
        assert call(OpenAIChat(model="m", base_url=secure.url)).text == "ready"


def test_a_proxy_is_used_unless_the_host_is_exempt(server, dead_url):
    os.environ.update(http_proxy=server.url.removesuffix("/v1"), no_proxy="elsewhere")
    assert call(OpenAIChat(model="m", base_url=f"{dead_url}/v1?version=2")).text == "ready"
    assert server.targets == [f"{dead_url}/v1/chat/completions?version=2"]
    os.environ["no_proxy"] = "127.0.0.1"
    with pytest.raises(ExecutorError, match="did not answer"):
        call(OpenAIChat(model="m", base_url=f"{dead_url}/v1"))


def answering(server, status, body, **headers):
    server.intercept = lambda request: web.json_response(body, status=status, headers=headers)


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "message", "outcome"),
    [
        (401, error("Bad key sk-test-0123456789"), r"key \*\*\*.*OPENAI_API_KEY", "fatal"),
        (401, {"error": "Unauthorized"}, "m: Unauthorized", "fatal"),
        (404, {"detail": "Not Found"}, r"m: Not Found.*executor\.model", "fatal"),
        (404, error("The model `a-4.1` has been deprecated"), "model is retired. Name", "fatal"),
        (400, error("Gone", code="model_decommissioned"), "The model is retired", "fatal"),
        (410, error("Gone"), "The model is retired", "fatal"),
        (404, error("No such", code="model_not_found"), "name is wrong, or", "fatal"),
        (400, error("temperature is deprecated for this model"), "refuses temperature", "fatal"),
        (429, error("No money", type="insufficient_quota"), "Add credit", "fatal"),
        (429, error("", code="project_spend_limit_exceeded"), "Add credit", "fatal"),
        (400, error("", code="billing_hard_limit_reached"), "Add credit", "fatal"),
        # From the reports of Anthropic's, Gemini's and OpenRouter's users.
        (400, error("Your credit balance is too low to access the API"), "Add credit", "fatal"),
        (402, error("Insufficient credits"), "Add credit", "fatal"),
        (429, [error("Quota", details=[{"quotaId": "RequestsPerDayPerModel"}])], "daily", "fatal"),
        (429, error("Rate limit reached on requests per day (RPD)"), "daily quota", "fatal"),
        (400, error("You have reached your daily token limit"), "daily quota", "fatal"),
        (400, error("Bad call", failed_generation="Hens lay 16 eggs per day"), "call.$", None),
        (429, [error("Quota", details=[{"quotaId": "RequestsPerMinute"}])], "Quota", "rate_limit"),
        (400, [error("Not valid", details=[{"reason": "API_KEY_INVALID"}])], "the key", "fatal"),
        (403, error("m requires moderation. Your input was flagged for key"), "key.$", None),
        (403, error("Project does not have access to model m"), "Check the key", "fatal"),
        (400, error("Unsupported value: 'temperature'"), "refuses temperature", "fatal"),
        (429, [error("You exceeded your current quota")], "m: You exceeded", "rate_limit"),
        (429, error("Request too large for m"), "below one prompt", None),
        (503, error("Loading model"), "answered 503", "overloaded"),
        (500, error("Context size has been exceeded."), "answered 500", "server_error"),
        (200, error("Upstream failed", code=502), "answered 502", "server_error"),
        (400, error("max_tokens is too large: 256"), "set it to null", None),
        (400, error("Filtered", code="content_filter"), "Filtered.$", None),
        (200, {"choices": []}, "other than", "malformed"),
        (200, {"choices": [{"message": {"content": 7}}]}, "other than", "malformed"),
        (200, None, "other than", "malformed"),
    ],
)
def test_each_error_is_told_from_the_others(server, status, body, message, outcome):
    answering(server, status, body)
    with pytest.raises(ExecutorError, match=message) as raised:
        call()
    assert ("fatal" if raised.value.fatal else raised.value.fault) == outcome


@pytest.mark.parametrize(
    "body",
    [
        error("Too long", code="context_length_exceeded"),
        error("'max_tokens' is too large: 256. This model's maximum context length is 900 tokens"),
        error("The decoder prompt (length 950) is longer than the maximum model length of 900."),
        error("", type="exceed_context_size_error"),
        {"message": "Requested token count exceeds the model's maximum context length."},
        {"detail": "The prompt has 950 tokens, but the model takes at most 900"},
        error("prompt is too long: 950 tokens > 900 maximum"),
    ],
)
def test_context_overflow_is_known_in_each_servers_words(server, body):
    answering(server, 400, body)
    with pytest.raises(ContextOverflowError):
        call()


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after-ms": "1500", "Retry-After": "2"}, "", 1.5),
        ({"Retry-After": "7"}, "", 7),
        ({"Retry-After": "Thu, 01 Jan 1970 00:01:40 GMT"}, "", 60),
        ({"Retry-After": "soon"}, "Please try again in 250ms.", 0.25),
        ({}, "", None),
    ],
)
def test_a_wait_is_read_in_each_form(server, monkeypatch, headers, message, seconds):
    monkeypatch.setattr("skillrc.executors.service.time", SimpleNamespace(time=lambda: 40))
    answering(server, 429, error(message), **headers)
    with pytest.raises(ExecutorError) as raised:
        call()
    assert raised.value.retry_after == seconds


@pytest.mark.parametrize(
    ("response", "fault"),
    [
        (lambda: completion("go to", finish_reason="abort"), "no_content"),
        (lambda: completion("", reasoning="look"), "no_content"),
        (lambda: web.Response(text="<html>", content_type="text/html"), "malformed"),
        (FAULTS["hang_up"], "cut_connection"),
        (FAULTS["break_off"], "cut_connection"),
        (lambda: trickle, "timeout"),
    ],
)
def test_a_broken_reply_is_never_a_reply(server, response, fault):
    server.intercept = lambda body: response()
    with pytest.raises(ExecutorError) as raised:
        call(OpenAIChat(model="m", timeout=1 if fault == "timeout" else 60))
    assert raised.value.fault == fault


async def trickle(request, buy):
    response = web.StreamResponse()
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.05)
    return response


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "length"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3)
        ),
    ),
    st.sampled_from(FIELDS),
)
def test_any_json_gives_a_reply_that_can_be_stored_or_an_error(value, name):
    message, usage = {"content": "look"}, {"prompt_tokens": 9, "completion_tokens": 1}
    choice = {"message": message}
    body = {"choices": [choice], "usage": usage}
    for part in (message, usage, choice, body):
        part[name] = value
    with contextlib.suppress(ExecutorError):
        executor = OpenAIChat(model="m", base_url="http://127.0.0.1:1")
        reply = executor._read(json.dumps(body).encode(), 256, tools=True, responses=False)
        assert TypeAdapter(Reply).validate_python(asdict(reply)) == reply
        assert (reply.cached_tokens or 0) <= (reply.prompt_tokens or 0)


def test_a_model_that_reasons_away_a_limit_of_the_users_is_refused_up_front(server):
    spent = "Could not finish the message because max_tokens or model output limit was reached."
    cut = partial(completion, "<think>Let me", finish_reason="length", written=256)
    (usual,) = design_of("executor=gpt").executors.values()
    (limited,) = design_of("executor=gpt", "executor.max_tokens=256").executors.values()
    for response in (cut, partial(failure, 400, spent)):
        server.intercept = lambda body, response=response: response()
        assert probe(usual.build(), usual).reply.truncated
        with pytest.raises(InputError, match=r"Raise executor\.max_tokens"):
            probe(limited.build(), limited)


def test_content_in_parts_and_a_stop_text_that_the_server_refuses(server):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "look END more"}]
    server.intercept = lambda body: completion(parts)
    assert call(OpenAIChat(model="m", stop=" END", refuses=["stop"])).text == "look"
    assert "stop" not in server.requests[0]


@pytest.mark.parametrize(
    ("listing", "window"),
    [
        ({"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 99}]}, 99),
        ({"data": [{"id": "m.gguf", "meta": {"n_ctx": 99, "n_ctx_train": 8192}}]}, 99),
        ({"data": [{"id": "m"}, {"id": "n"}]}, None),
        ([], None),
    ],
)
def test_the_context_window_is_asked_of_the_server(server, listing, window):
    server.models = listing
    assert call(method="check").context_window == window


def test_ollama_tells_the_window_of_a_loaded_model(server):
    loaded = [{"name": "other:latest", "context_length": 1}]
    server.running = {"models": [*loaded, {"name": "m:latest", "context_length": 4096}]}
    assert call(method="check").context_window == 4096


def test_missing_usage_is_unknown_and_a_cut_reply_is_marked(server):
    server.intercept = lambda body: completion("go \ud83d", finish_reason="length", usage=False)
    assert call() == Reply("go ?", None, None, None, True, "simulated")


def test_reasoning_that_only_the_total_shows_is_counted_as_output():
    usage = {"prompt_tokens": 100, "completion_tokens": 3, "total_tokens": 603}
    body = {"choices": [{"message": {"content": "look"}}], "usage": usage}
    assert read_completion(body, "m", None).output_tokens == 503


def test_identity_is_what_can_change_a_reply():
    plain = OpenAIChat(model="m", base_url="http://127.0.0.1:1/v1")

    def identity(**changes):
        return OpenAIChat(**{**plain.model_dump(), **changes}).identity()

    same = identity(base_url="http://me:pw@127.0.0.1:1/v1/?key=k", api_key="k", timeout=1)
    assert same == plain.identity()
    for change in ({"model": "n"}, {"temperature": 1}, {"base_url": "http://127.0.0.1:2/v1"}):
        assert identity(**change) != plain.identity()
