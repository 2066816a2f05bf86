import asyncio
import os

import pytest
from aiohttp import web

from skillrc import InputError
from skillrc.executors import ContextOverflowError, ExecutorError, Reply, Request
from skillrc.executors._openai import OpenAIChat
from tests.support.server import completion, failure
from tests.support.studies import design_of


def call(executor=None, method="complete"):
    executor = executor or OpenAIChat(model="m", retries=1)

    async def once():
        try:
            return await getattr(executor, method)(*[Request("s", "u")][: method == "complete"])
        finally:
            await executor.close()

    return asyncio.run(once())


def test_gpt_and_qwen_send_the_protocols_requests_each_with_its_own_key(server):
    os.environ["VLLM_BASE_URL"] = server.url
    gpt, qwen = design_of("executor=gpt,qwen").executors.values()
    assert (
        call(gpt.build()) == call(qwen.build()) == Reply("ready", 1000, 400, 10, False, "simulated")
    )
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]
    shared = {"messages": messages, "temperature": 0, "max_tokens": 256}
    assert server.requests == [
        {**shared, "model": "gpt-4o-mini"},
        {**shared, "model": "Qwen/Qwen3-8B", "chat_template_kwargs": {"enable_thinking": False}},
    ]
    keys = [headers["Authorization"] for headers in server.headers]
    assert keys == ["Bearer sk-test-0123456789", "Bearer EMPTY"]


def test_a_passing_fault_is_retried(server):
    faults = iter([failure(429, "slow down"), failure(503, "busy")])
    server.intercept = lambda body: next(faults, None)
    assert call(OpenAIChat(model="m")).text == "ready"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("response", "message", "fatal"),
    [
        (lambda: failure(401, "Bad key sk-test-0123456789"), r"key \*\*\*.*OPENAI_API_KEY", True),
        (lambda: failure(404, "No such model"), r"executor\.model", True),
        (lambda: failure(429, "No money", "insufficient_quota"), "Add credit", True),
        (lambda: failure(500, "Oops"), "answered 500", False),
        (lambda: failure(400, "No temperature"), "temperature=null", False),
        (lambda: web.Response(text="<html>", content_type="text/html"), "other than", False),
        (lambda: web.Response(text="{", content_type="application/json"), "other than", False),
        (lambda: web.json_response({"choices": []}), "other than", False),
        (lambda: completion("go to", finish_reason="abort"), "broke off", False),
        (lambda: completion(None), "no content", False),
        (lambda: completion(None, reasoning_content="look"), "reasoning parser", False),
    ],
)
def test_a_fault_is_never_a_reply(server, response, message, fatal):
    server.intercept = lambda body: response()
    with pytest.raises(ExecutorError, match=message) as raised:
        call()
    assert raised.value.fatal == fatal
    with pytest.raises(InputError, match=message):
        call(method="check")


def test_a_model_that_reasons_its_tokens_away_is_refused_up_front(server):
    server.intercept = lambda body: completion("<think>Let me", finish_reason="length")
    with pytest.raises(InputError, match=r"Raise executor\.max_tokens"):
        call(method="check")


def test_context_overflow_is_told_apart(server):
    server.intercept = lambda body: failure(400, "Too long", "context_length_exceeded")
    with pytest.raises(ContextOverflowError):
        call()


def test_missing_usage_is_unknown_and_a_cut_reply_is_marked(server):
    server.intercept = lambda body: completion("go \ud83d", finish_reason="length", usage=False)
    assert call() == Reply("go ?", None, None, None, True, "simulated")


def test_identity_is_what_can_change_a_reply():
    plain = OpenAIChat(model="m", base_url="http://127.0.0.1:1/v1")

    def identity(**changes):
        return OpenAIChat(**{**plain.model_dump(), **changes}).identity()

    same = identity(
        base_url="http://me:pw@127.0.0.1:1/v1/?key=k", api_key="k", timeout=1, retries=0
    )
    assert same == plain.identity()
    for change in ({"model": "n"}, {"temperature": 1}, {"base_url": "http://127.0.0.1:2/v1"}):
        assert identity(**change) != plain.identity()
