"""The parts of the Inspect bridge that need no Inspect."""

import asyncio
import copy
import importlib.util
import json
import os
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.agent.inspect import _Relay, request_of, with_skill
from skillrc.envs.inspect.environment import InspectTask, read_score
from skillrc.envs.inspect.wire import ModelCall
from skillrc.envs.protocol import Task
from skillrc.executors.openai import OpenAIChat
from skillrc.executors.protocol import Reply, split_tagged_calls
from skillrc.graders.protocol import GraderError
from skillrc.simulation.executor import Simulated
from tests.support.server import completion
from tests.support.studies import design_of

MESSAGES = st.lists(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["system", "user", "assistant"]), "content": st.text("a \n")}
    ),
    max_size=4,
)
CHAT = {
    "messages": [{"role": "user", "content": "Go."}],
    "tools": [{"type": "function", "function": {"name": "submit"}}],
}


@pytest.mark.parametrize(
    ("value", "metric", "score"),
    [
        ("C", None, 1),
        ("P", None, 0.5),
        ("I", None, 0),
        (True, None, 1),
        ("0.25", None, 0.25),
        ({"only": "C"}, None, 1),
        ({"score": "I", "confidence": 90}, "score", 0),
        ([0, 1], "1", 1),
        (float("nan"), "score", None),
        ({"score": None}, "score", None),
    ],
)
def test_scores(value, metric, score):
    assert read_score(value, metric) == score


@pytest.mark.parametrize(
    ("value", "metric", "message"),
    [
        (7, None, "gives 7, but"),
        (-0.1, None, "from 0 to 1"),
        ("B", None, "gives 'B', but"),
        ({"a": 1, "b": 0}, None, "several values"),
        ({"score": 1, "b": 0}, "scor", "Did you mean score"),
        (1, "score", "Leave env.metric out"),
    ],
)
def test_what_is_no_score_is_refused(value, metric, message):
    with pytest.raises(InputError, match=message):
        read_score(value, metric)


@settings(max_examples=40)
@given(MESSAGES)
def test_arms_differ_only_in_the_block(messages):
    chat = {"messages": copy.deepcopy(messages)}
    plain, skilled = (json.dumps(with_skill(chat, skill)) for skill in ((), ("Be brief.",)))
    before, block, after = skilled.partition(r"\n\n## Retrieved experience\n\nBe brief.")
    assert (before + after, bool(block), chat["messages"]) == (plain, True, messages)
    assert request_of(json.loads(skilled)).system.endswith("Be brief.")


def test_a_key_that_a_tool_prints_stays_out_of_the_record():
    os.environ["OPENAI_API_KEY"] = "sk-test-0123456789"
    chat = {"messages": [{"role": "tool", "content": "KEY=sk-test-0123456789"}]}
    assert request_of(chat).user == "[tool]\nKEY=***"


def test_a_server_gets_the_chat_and_its_tool_calls_are_read(server):
    sent = [{"function": {"name": "submit", "arguments": {"answer": 4}}}]
    server.intercept = lambda body: completion(None, tool_calls=sent)

    async def ask():
        executor = OpenAIChat(model="any", base_url=server.url, api_key="none")
        try:
            return await executor.complete(request_of(CHAT))
        finally:
            await executor.close()

    [call] = asyncio.run(ask()).tool_calls
    assert call["function"] == {"name": "submit", "arguments": '{"answer": 4}'}
    assert server.requests[0].items() >= CHAT.items()


def test_a_local_models_calls_are_taken_from_its_text():
    garbled = "<tool_call>{oops</tool_call>"
    text, [call] = split_tagged_calls(
        f'{garbled}\n<tool_call>\n{{"name": "ls", "arguments": {{"path": "."}}}}\n</tool_call>'
    )
    assert (text, call["function"]) == (garbled, {"name": "ls", "arguments": '{"path": "."}'})


def test_the_simulated_executor_submits_its_answer():
    executor = Simulated(base_rate=1, context_effect=0, content_effect=0)
    [call] = asyncio.run(executor.complete(request_of(CHAT, solution="4"))).tool_calls
    assert call["function"] == {"name": "submit", "arguments": '{"answer": "4"}'}


def test_a_judge_is_taken_up_without_loading_the_task():
    arguments = ("env=inspect", "env.task=absent.py@task", "content=none")
    assert design_of(*arguments).judge is None
    assert design_of(*arguments, "judge=gpt").judge.config["model"] == "gpt-6-luna"


def test_a_missing_task_or_extra_is_named(monkeypatch):
    with pytest.raises(InputError, match=r"Add env\.task="):
        InspectTask().tasks()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*\[inspect\]"):
        InspectTask(task="task.py").tasks()


@pytest.mark.parametrize(
    ("asked", "cut", "score", "doubt"),
    [(2, False, 0, None), (3, False, 0, "call_cap"), (3, True, 1, None), (1, True, 1, "cut_reply")],
)
def test_our_limits_raise_a_doubt_and_the_tasks_own_do_not(asked, cut, score, doubt):
    async def ask(request):
        return Reply("So.", truncated=cut)

    relay = _Relay(Task("a", "hash", "all", "a"), (), SimpleNamespace(ask=ask), 2, None)
    question = ModelCall(for_judge=False, chat={"messages": [{"role": "user", "content": "So?"}]})
    for _ in range(asked):
        asyncio.run(relay.answer(question))
    assert relay.doubt(score, "out_of_calls") == doubt


def test_a_judge_that_is_cut_off_gives_no_verdict():
    async def judge(request):
        return Reply("The answer seems", truncated=True)

    relay = _Relay(Task("a", "hash", "all", "a"), (), SimpleNamespace(judge=judge), 1, None)
    question = ModelCall(for_judge=True, chat={"messages": [{"role": "user", "content": "Right?"}]})
    with pytest.raises(GraderError, match=r"Raise judge\.max_tokens"):
        asyncio.run(relay.answer(question))
