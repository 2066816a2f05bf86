"""Our client's requests, at vLLM's real front end, under the flags of `server=vllm`."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageTool,
    ChatMessageUser,
    GenerateConfig,
    ResponseSchema,
)
from inspect_ai.tool import ToolCall, ToolFunction, ToolInfo, ToolParams
from inspect_ai.util import JSONSchema
from tokenizers import Tokenizer

from skillrc import InputError
from skillrc.agent.inspect import request_of, with_skill
from skillrc.engine.standalone import probe
from skillrc.envs.inspect.worker.provider import chat_of
from skillrc.executors.protocol import ContextOverflowError, Request
from skillrc.serving.server import ServerProcess, _free_port, _is_healthy
from skillrc.serving.settings import KEY_VARIABLE, TOOL_PARSERS
from skillrc.store.records import Call
from tests.support.served import until
from tests.support.studies import design_of

pytestmark = pytest.mark.slow
KEY = "generated-0123456789"
PLAIN = Request("Be brief.", "Say hello.")
THINKING_OFF = "<think>\n\n</think>\n\n"
CALL = '<tool_call>\n{"name": "bash", "arguments": {"cmd": "ls"}}\n</tool_call>'
BASH = ToolInfo(
    name="bash",
    description="Runs a command.",
    parameters=ToolParams(properties={"cmd": JSONSchema(type="string")}, required=["cmd"]),
)


class FrontEnd:
    def __init__(self, model, url):
        self.model, self.url = model, url
        self.arguments = ["executor=qwen", f"executor.model={model}"]

    def says(self, text):
        (self.model / "reply.txt").write_text(text)

    def ask(self, request, *arguments):
        async def once(executor):
            try:
                return await executor.complete(request)
            finally:
                await executor.close()

        return asyncio.run(once(self.design(*arguments).build()))

    def design(self, *arguments):
        return design_of(*self.arguments, *arguments).executors["qwen"]

    @property
    def seen(self):
        return [json.loads(it) for it in (self.model / "seen.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def started(installed, smol, tmp_path_factory):
    """SmolLM2's tokenizer and window, and the variant of Qwen3's template that vLLM ships."""
    model = tmp_path_factory.mktemp("vllm") / "Qwen3-scripted"
    model.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(smol / name, model / name)
    templates = installed / "vllm/vllm/transformers_utils/chat_templates"
    shutil.copyfile(templates / "template_minicpmv45.jinja", model / "chat_template.jinja")
    port = _free_port("127.0.0.1")
    with patch.dict(os.environ, {KEY_VARIABLE: KEY, "VLLM_BASE_URL": ""}):
        (server,) = design_of("executor=qwen", f"executor.model={model}", "server=vllm").servers
        (_, *flags), env = server.filled_in("127.0.0.1", port)
        env |= {"PYTHONPATH": str(installed / "vllm"), "PYTHONDONTWRITEBYTECODE": ""}
        env |= {"HF_HUB_OFFLINE": "1", "VLLM_CACHE_ROOT": str(model.parent)}
        command = [sys.executable, "-P", str(Path(__file__).with_name("front_end.py")), *flags]
        process = ServerProcess(command, env, model.parent / "log")
        with closing(process):
            until(
                lambda: process.exit_code is not None or _is_healthy("127.0.0.1", port, "/health")
            )
            assert process.exit_code is None, "\n".join(process.tail)
            yield FrontEnd(model, f"http://127.0.0.1:{port}/v1")


@pytest.fixture
def vllm(started):
    os.environ.update(VLLM_BASE_URL=started.url, VLLM_API_KEY=KEY)
    (started.model / "seen.jsonl").write_text("")
    started.says("Hello.")
    return started


def chat(messages, tools=(), choice="auto", **config):
    """As an Inspect task's messages reach the client."""
    body = chat_of(messages, tools, choice, GenerateConfig(**config))
    return request_of(with_skill(body, ["Look before you leap."]))


def test_the_probe_passes_with_tools_and_finds_the_window(vllm):
    design = vllm.design()
    for tools in (False, True):
        found = probe(design.build(), design, tools)
        assert (found.context_window, list(found.notes)) == (8192, [])
    assert ["<tools>" in it["prompt"] for it in vllm.seen] == [False, True]
    os.environ["VLLM_API_KEY"] = "another-0123456789"
    with pytest.raises(InputError, match="Check the key"):
        probe(design.build(), design)


def test_a_plain_request_is_greedy_and_does_not_think(vllm):
    reply = vllm.ask(PLAIN)
    (seen,) = vllm.seen
    assert seen["prompt"] == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nSay hello.<|im_end|>\n"
        f"<|im_start|>assistant\n{THINKING_OFF}"
    )
    assert (seen["temperature"], seen["max_tokens"]) == (0, 256)
    assert (reply.text, reply.output_tokens, reply.truncated) == ("Hello.", 2, False)


def test_sampling_settings_reach_the_model(vllm):
    settings = ("executor.stop=[END]", "executor.temperature=0.7", "executor.max_tokens=9")
    vllm.ask(PLAIN, *settings, "executor.extra_body.seed=5")
    (seen,) = vllm.seen
    assert [seen[it] for it in ("stop", "temperature", "max_tokens", "seed")] == [
        ["END"],
        0.7,
        9,
        5,
    ]


@pytest.mark.parametrize("effort", ["none", "minimal", "low", "medium", "high", "xhigh", "max"])
def test_an_effort_turns_thinking_on(vllm, effort):
    vllm.ask(PLAIN, f"executor.reasoning_effort={effort}")
    assert vllm.seen[0]["prompt"].endswith(THINKING_OFF if effort == "none" else "<think>\n")


def test_a_tool_is_called_and_its_result_goes_back(vllm):
    vllm.says(CALL)
    messages = [ChatMessageUser(content="What is here?")]
    (call,) = vllm.ask(chat(messages, [BASH])).tool_calls
    arguments = json.loads(call["function"]["arguments"])
    assert (call["function"]["name"], arguments) == ("bash", {"cmd": "ls"})

    vllm.says("A safe.")
    made = ToolCall(call["id"], "bash", arguments)
    messages.append(ChatMessageAssistant(content="", tool_calls=[made]))
    messages.append(ChatMessageTool(content="safe.txt", tool_call_id=call["id"]))
    assert vllm.ask(chat(messages, [BASH], parallel_tool_calls=False)).text == "A safe."
    for part in ("Look before you leap.", "Runs a command.", CALL, "<tool_response>\nsafe.txt"):
        assert part in vllm.seen[-1]["prompt"]


@pytest.mark.parametrize(("choice", "calls"), [("any", 1), (ToolFunction("bash"), 1), ("none", 0)])
def test_a_task_may_choose_the_tool(vllm, choice, calls):
    vllm.says(CALL)
    reply = vllm.ask(chat([ChatMessageUser(content="Look.")], [BASH], choice))
    assert [it["function"]["name"] for it in reply.tool_calls] == ["bash"] * calls


def test_a_task_may_ask_for_a_schema(vllm):
    wanted = ResponseSchema(name="answer", json_schema=JSONSchema(type="integer"))
    vllm.ask(chat([ChatMessageUser(content="Count.")], response_schema=wanted))
    assert vllm.seen[0]["structured_outputs"]["json"] == {"type": "integer"}


def test_the_server_counts_tokens_as_the_tokenizer_does(vllm):
    text = "Put 2 apples in/on the café's shelf.\n\n" * 1000
    count = vllm.design("executor.tokenizer=server").token_counter()
    assert count(text) == len(Tokenizer.from_file(str(vllm.model / "tokenizer.json")).encode(text))


@pytest.mark.parametrize("words", [9000, 400_000])
def test_a_prompt_past_the_window_is_an_overflow(vllm, words):
    with pytest.raises(ContextOverflowError):
        vllm.ask(Request("Be brief.", " the" * words))


def test_a_cut_reply_gets_more_room_up_to_the_window(vllm, studies, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"question": "2 + 2?", "answer": "4"}\n')
    vllm.says(" the" * 3000 + "\n4")
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    studies.play(*vllm.arguments, "env=tasks", f"env.path={tasks}", "content=none")
    replies = [call.reply for call in studies.folder.reader(Call)]
    assert [it["max_tokens"] for it in vllm.seen[-2:]] == [2048, 8192 - replies[0].prompt_tokens]
    assert (replies[-1].truncated, replies[-1].text[-2:]) == (False, "\n4")


def test_vllm_has_every_parser_that_we_name(installed):
    registry = (installed / "vllm/vllm/tool_parsers/__init__.py").read_text()
    assert [it for it in TOOL_PARSERS.values() if f'    "{it}": (' not in registry] == []
