"""The window, slots and tool flags with which a server is started."""

import json
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.serving.server import note_name
from skillrc.serving.settings import longest_window
from skillrc.study.servers import as_started
from tests.support.served import StandIn
from tests.support.studies import design_of

QWEN = ("executor=qwen", "executor.tokenizer=words", "server.fetch=false")


def started(*arguments):
    """The command and the environment of the study's one server."""
    os.environ["SKILLRC_SERVER_API_KEY"] = "generated"
    design = design_of(*arguments)
    (name,) = {note_name(it.server) for it in design.called.values()}
    return as_started(design, name).filled_in("127.0.0.1", 123)


def value(command, flag):
    return command[command.index(flag) + 1]


def gguf(window, padding=""):
    """A header, as ggml's docs/gguf.md lays it out. Type 8 is a string, and 4 a uint32."""

    def text(it):
        return struct.pack("<Q", len(it.encode())) + it.encode()

    pairs = text("general.name") + struct.pack("<I", 8) + text(padding)
    pairs += text("llama.rope.scaling.original_context_length") + struct.pack("<II", 4, 7)
    pairs += text("llama.context_length") + struct.pack("<II", 4, window)
    return b"GGUF" + struct.pack("<IQQ", 3, 0, 3) + pairs


@pytest.mark.parametrize(
    ("arguments", "window"),
    [
        ([], 16384 + 256),
        (["executor.max_tokens=16384"], 32768),
        (["executor.max_tokens=16384", "server.context_window=20000"], 20000),
    ],
)
def test_every_server_gets_a_window_for_a_prompt_and_its_reply(arguments, window):
    vllm, sglang, llama, ollama = (
        started(*QWEN, f"server={it}", *arguments)
        for it in ("vllm", "sglang", "llama_cpp", "ollama")
    )
    assert value(vllm[0], "--max-model-len") == value(sglang[0], "--context-length") == str(window)
    assert ollama[1]["OLLAMA_CONTEXT_LENGTH"] == str(window)
    assert (value(llama[0], "--parallel"), value(llama[0], "--ctx-size")) == ("4", str(4 * window))


def test_a_command_that_refers_to_the_window_gets_a_number():
    own = "server.command='serve --port {port} --ctx-size ${server.context_window}'"
    for more, window in (([], "16384"), (["server.context_window=999"], "999")):
        command, _ = started(*QWEN, "server=llama_cpp", own, *more)
        assert value(command, "--ctx-size") == window


def test_llama_cpp_gets_no_slot_that_would_stay_idle():
    command, _ = started(*QWEN, "server=llama_cpp", "concurrency=2", "server.context_window=1024")
    assert (value(command, "--parallel"), value(command, "--ctx-size")) == ("2", "2048")


def test_a_benchmark_with_long_replies_launches(studies, tmp_path):
    rows = [{"problem": f"What is {n} + 1?", "answer": n + 1} for n in range(4)]
    (path := tmp_path / "aime.jsonl").write_text("\n".join(map(json.dumps, rows)))
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    arguments = (*QWEN, "server=vllm", "env=aime", f"env.path={path}", "content=none")
    with pytest.raises(InputError, match="window of 16,384 tokens cannot hold"):
        studies.plan(*arguments, "server.context_window=16384", "executor.max_tokens=16384")
    assert studies.plan(*arguments).executors["qwen"].identity["server_window"] == 32768


def test_those_who_share_a_server_get_the_largest_window_that_one_needs():
    command, _ = started(*QWEN, "server=vllm", "executor.max_tokens=256,5000,1000")
    assert value(command, "--max-model-len") == str(16384 + 5000)


@pytest.mark.slow
def test_a_study_keeps_its_window_when_the_model_no_longer_tells(studies, tmp_path):
    (config := tmp_path / "config.json").write_text('{"max_position_embeddings": 9000}')
    server = StandIn(tmp_path / "server")
    arguments = (*server.arguments(), "server.env.WINDOW='{context_window}'", "content=none")
    arguments += (f"executor.model={tmp_path}", "tasks=2", "demo_pair=01")
    done = studies.launch(*arguments)
    assert done.returncode == 0, done.stderr
    config.unlink()
    assert studies.plan(*arguments).executors["qwen"].identity["server_window"] == 9000


@given(st.integers(1, 2**32 - 1), st.text("abc \n"))
def test_a_gguf_file_tells_its_window(tmp_path_factory, window, name):
    (path := tmp_path_factory.getbasetemp() / "model.gguf").write_bytes(gguf(window, name))
    assert longest_window(str(path), None, on_the_hub=False, env={}) == window


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"max_position_embeddings": null}'])
def test_a_model_that_does_not_tell_gets_the_usual_window(tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    command, _ = started(*QWEN, "server=vllm", f"executor.model={tmp_path}")
    assert value(command, "--max-model-len") == "16640"


# The pairs are from vLLM's docs/features/tool_calling.md, and Qwen3's from its model card.
@pytest.mark.parametrize(
    ("model", "parser"),
    [
        ("Qwen/Qwen3-8B", "hermes"),
        ("Qwen/Qwen2.5-7B-Instruct", "hermes"),
        ("Qwen/Qwen3-Coder-30B-A3B-Instruct", "qwen3_xml"),
        ("meta-llama/Llama-3.1-8B-Instruct", "llama3_json"),
        ("openai/gpt-oss-20b", "openai"),
        ("zai-org/GLM-4.5-Air", "glm45"),
        ("zai-org/GLM-4.7-Flash", "glm47"),
        ("ibm-granite/granite-4.0-h-small", "granite4"),
        ("allenai/Olmo-3-7B-Instruct", "olmo3"),
    ],
)
def test_vllm_gets_the_models_tool_parser(model, parser):
    command, _ = started(*QWEN, "server=vllm", f"executor.model={model}")
    assert (value(command, "--tool-call-parser"), "--enable-auto-tool-choice" in command) == (
        parser,
        True,
    )


def test_an_unknown_model_gets_no_parser_until_one_is_named():
    unknown = (*QWEN, "server=vllm", "executor.model=lab/own")
    assert not [word for word in started(*unknown)[0] if "tool" in word]
    with pytest.raises(InputError, match=r"Set server\.tool_parser"):
        design_of(*unknown).servers[0].confirm_takes_tools()
    for named in ("server.tool_parser=xlam", "server.args=--tool-call-parser xlam"):
        design_of(*unknown, named).servers[0].confirm_takes_tools()
        assert value(started(*unknown, named)[0], "--tool-call-parser") == "xlam"
    assert value(started(*unknown, "server=sglang")[0], "--tool-call-parser") == "auto"


def test_a_variable_that_overrides_the_server_is_named_once(capsys):
    os.environ["VLLM_BASE_URL"] = "http://me:hunter2hunter2@127.0.0.1:1/stale"
    assert not design_of(*QWEN, "server=vllm", "content=none,true").servers
    said = " ".join("".join(capsys.readouterr()).split())
    assert said.count("VLLM_BASE_URL is set") == 1
    assert ("http://127.0.0.1:1/stale" in said, "hunter2" in said) == (True, False)


@pytest.mark.slow
def test_tasks_with_tools_are_refused_before_a_server_without_a_parser_is_queued(studies):
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    arguments = (*QWEN, "server=vllm", "env=inspect", "content=none")
    arguments += ("env.task=tests/support/inspect_tasks.py@with_a_tool",)
    with pytest.raises(InputError, match=r"Set server\.tool_parser"):
        studies.plan(*arguments, "executor.model=lab/own")
    assert (
        "--tool-call-parser hermes" in studies.plan(*arguments).executors["qwen"].identity["server"]
    )
