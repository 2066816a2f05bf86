"""The presets: their readers on the shapes that the programs print, and the real mini-swe-agent."""

import json
import os
from pathlib import Path

import pytest

from skillrc import analyze
from skillrc.executors import ExecutorError
from skillrc.executors.programs.output import reply_of
from skillrc.executors.protocol import Assignment, Installed, Request
from skillrc.sandbox.processes import ProcessResult
from skillrc.store.records import Transcript
from tests.support.agents import RULE, Project
from tests.support.server import completion, failure
from tests.support.studies import ARMS, design_of

TASKS = 2
BASH = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
CLAUDE_STEP = {"type": "assistant", "message": {"id": "m", "model": "m", "content": [BASH]}}
USAGE = {"inputTokens": 15, "cacheReadInputTokens": 80, "cacheCreationInputTokens": 5}
CLAUDE_END = {"type": "result", "modelUsage": {"m": {**USAGE, "outputTokens": 20}}}
TOKENS = {"input_tokens": 100, "output_tokens": 20}
RETRIES = {
    "claude_code": {"type": "system", "subtype": "api_retry"},
    "codex": {"type": "error", "message": "Reconnecting"},
    "gemini_cli": "Attempt 1 failed with status 503",
}
RUNS = {
    "claude_code": [CLAUDE_STEP, {**CLAUDE_END, "subtype": "success", "result": "42"}],
    "codex": [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "42"}},
        {"type": "turn.completed", "usage": {**TOKENS, "cached_input_tokens": 80}},
    ],
    "gemini_cli": [
        {"type": "message", "role": "assistant", "content": "42"},
        {
            "type": "result",
            "status": "success",
            "stats": {**TOKENS, "cached": 80, "total_tokens": 120},
        },
    ],
}


def read(preset, events, code=0, timed_out=False, request=None):
    (design,) = design_of(f"executor={preset}", "executor.model=m").executors.values()
    program = design.build()
    lines = (json.dumps(it, separators=(",", ":")).strip('"') for it in events)
    finished = ProcessResult(code, timed_out, "\n".join(lines), "")
    return reply_of(preset, finished, "", program.output, program.outage, (), request)


@pytest.mark.parametrize("preset", RUNS)
def test_a_retry_is_an_outage_only_if_the_run_never_recovers(preset):
    step, end = RUNS[preset]
    reply = read(preset, [step, RETRIES[preset], end])
    assert (reply.text, reply.prompt_tokens, reply.cached_tokens) == ("42", 100, 80)
    assert (reply.output_tokens, reply.run.limit) == (20, None)
    with pytest.raises(ExecutorError, match="outage"):
        read(preset, [step, RETRIES[preset]], -15, timed_out=True)


def test_only_an_agents_own_limits_are_scored():
    end = {**CLAUDE_END, "subtype": "error_max_turns", "is_error": True, "total_cost_usd": 0.5}
    reply = read("claude_code", [CLAUDE_STEP, end], 1)
    assert (reply.run.limit, reply.cost) == ("out_of_steps", 0.5)
    assert read("claude_code", [CLAUDE_STEP], -15, timed_out=True).run.limit == "out_of_time"
    with pytest.raises(ExecutorError, match="before its first step"):
        read("claude_code", [], -15, timed_out=True)


FILE = "skills/finish/SKILL.md"
HEAD = "---\nname: ending\ndescription: Use it: always.\n---\n"
BODY = f"# Finishing\n\n{RULE}\nKeep every other file as it is.\nThen say that you are done.\n"


def loaded(preset, *events, prompt="Go.", names=("other-one", "finish"), timed_out=False):
    task = Assignment(None, Path(), (Installed(FILE, (HEAD + BODY).encode()),), skill_names=names)
    events = [*events, *RUNS[preset][: 1 if timed_out else 2]]
    return read(preset, events, 0, timed_out, Request("", prompt, assignment=task)).run.loaded


def used(preset, tool, arguments, output="", ok=True):
    """The events of one tool call."""
    if preset == "gemini_cli":
        return [
            {"type": "tool_use", "tool_id": "7", "tool_name": tool, "parameters": arguments},
            {"type": "tool_result", "tool_id": "7", "status": "success" if ok else "error"}
            | {"output": output},
        ]
    if preset == "codex":
        item = {"type": tool, **arguments, "aggregated_output": output, "exit_code": int(not ok)}
        return [{"type": "item.completed", "item": item}]
    call = {"type": "tool_use", "id": "7", "name": tool, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "7", "content": output, "is_error": not ok}
    return [
        {"type": "assistant", "message": {"id": "n", "content": [call]}},
        {"type": "user", "message": {"content": [result]}},
    ]


@pytest.mark.parametrize("preset", RUNS)
def test_a_command_loads_the_skill_only_if_it_prints_it(preset):
    tool = {"claude_code": "Bash", "codex": "command_execution"}.get(preset, "run_shell_command")
    for command, output, ok, expected in [
        (f"/bin/bash -lc 'cat .x/{FILE}'", "", True, True),
        (f"sed -n '1,200p' /tmp/work/.x/{FILE}", "", True, True),
        ("cd skills/finish && cat SKILL.md", BODY, True, True),
        ("cat skills/*/SKILL.md; false", BODY, False, True),
        (f"cat {FILE}", "", False, False),
        (f"cat {FILE} | head", f"cat: {FILE}: No such file or directory", True, False),
        ("cat skills/un-finish/SKILL.md", "", True, False),
        (f"cat {FILE}.bak", "", True, False),
        (f"cat a.txt; ls {FILE}", FILE, True, False),
        (f"cat a.txt > {FILE}", "", True, False),
        (f"head -4 {FILE}", HEAD, True, False),
        ("grep -r Always .", RULE, True, False),
        ("sh skills/finish/scripts/tidy.sh", "", True, False),
    ]:
        events = used(preset, tool, {"command": command}, output, ok)
        assert loaded(preset, *events) is expected, command


@pytest.mark.parametrize(
    ("preset", "tool", "key", "reader"),
    [
        ("claude_code", "Skill", "skill", "Read"),
        ("gemini_cli", "activate_skill", "name", "read_file"),
    ],
)
def test_a_tool_loads_the_skill_only_if_it_succeeds_on_that_skill(preset, tool, key, reader):
    for name, expected in {"finish": True, "ending": True, "theirs:finish": False}.items():
        assert loaded(preset, *used(preset, tool, {key: name})) is expected
    assert loaded(preset, *used(preset, tool, {key: "finish"}, ok=False)) is False
    assert loaded(preset, *used(preset, reader, {"file_path": FILE})) is True
    assert loaded(preset, *used(preset, reader, {"file_path": FILE}, ok=False)) is False
    # The time ran out before the skill came back, or after.
    call, result = used(preset, tool, {key: "finish"})
    assert loaded(preset, call, timed_out=True) is False
    assert loaded(preset, call, result, timed_out=True) is True


def test_a_prompt_loads_the_skill_as_each_agent_reads_it():
    for prompt, by_claude, by_codex in [
        ("/finish it", True, False),
        ("/ending it", True, False),
        ("/finish, now", False, False),
        ("Go.\n/finish it", False, False),
        ("Use $ending.", False, True),
        ("Use $finish now", False, False),
        ("Use $ending-two", False, False),
    ]:
        assert loaded("claude_code", prompt=prompt) is by_claude, prompt
        assert loaded("codex", prompt=prompt) is by_codex, prompt


def test_loading_is_unknown_with_nothing_to_load_or_an_unseen_subagent():
    assert [loaded(preset, names=()) for preset in RUNS] == [None] * 3
    assert loaded("codex", *used("codex", "collab_tool_call", {})) is None
    assert loaded("gemini_cli", *used("gemini_cli", "invoke_agent", {})) is None


def test_any_program_can_report_a_load():
    ended = ProcessResult(0, False, "42", "")
    for report, expected in {
        '{"loaded": true}': True,
        '{"loaded": false}': False,
        "": None,
    }.items():
        assert reply_of("agent", ended, report, "plain", None, ()).run.loaded is expected


@pytest.fixture
def mini(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Compiling LiteLLM anew would take most of each run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        MSWEA_GLOBAL_CONFIG_DIR=str(tmp_path / "mini"),
        MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT="1",
    )
    model = "executor.model=gpt-4o-mini"
    return Project("executor=mini_swe_agent", model, "concurrency=2", tasks=TASKS)


def obeys_what_it_reads(body):
    """A model that reads AGENTS.md, and writes the answer only if the rule is there."""
    seen = [it["content"] for it in body["messages"] if it["role"] == "tool"]
    command = "cat AGENTS.md"
    if seen:
        command = (
            "touch answer; " * (RULE in seen[0]) + "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
        )
    call = {"name": "bash", "arguments": json.dumps({"command": command})}
    calls = [{"id": f"call{len(seen)}", "type": "function", "function": call}]
    return completion("Next.", finish_reason="tool_calls", model="gpt-4o-mini", tool_calls=calls)


@pytest.mark.slow
def test_a_planted_effect_is_recovered_through_mini_swe_agent(mini, server):
    server.intercept = obeys_what_it_reads
    mini.play(ARMS, "executor.install=AGENTS.md")
    results = analyze(mini.folder.path)
    effects = {it["effect"]: it for it in results["effects"]}
    assert [effects[name]["estimate"] for name in ("gain", "context", "content")] == [1, 0, 1]
    assert len(server.requests) == 2 * 3 * TASKS
    for it in mini.episodes():
        assert (it.steps, it.prompt_tokens, it.cached_tokens, it.output_tokens) == (
            2,
            2000,
            800,
            20,
        )
        assert it.cost == pytest.approx((1200 * 0.15 + 800 * 0.075 + 20 * 0.6) / 1e6)
    first = next(iter(mini.folder.reader(Transcript))).turns[0]
    assert (first.command, first.observation[:9]) == ("cat AGENTS.md", "Be brief.")


@pytest.mark.slow
@pytest.mark.parametrize(("status", "error"), [(500, "InternalServer"), (401, "Authentication")])
def test_mini_swe_agent_scores_nothing_in_an_outage(mini, server, status, error):
    server.intercept = lambda body: failure(status, "No.")
    # A bad key must stop the study before its second task.
    tasks = 2 if status == 401 else 1
    mini.play(f"tasks={tasks}", "concurrency=1", "executor.retries=0")
    (episode,) = mini.episodes()
    assert (episode.end, episode.score) == ("unfinished", None)
    assert error in episode.error
