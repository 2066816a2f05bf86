"""Studies of real Inspect tasks, against a server on loopback."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from skillrc import InputError
from skillrc.envs.inspect import environment
from skillrc.envs.inspect.host import Host
from skillrc.executors.protocol import PROBE
from skillrc.store.records import Episode, Transcript
from tests.support.server import completion, failure
from tests.support.studies import GPT, ROOT, start

pytestmark = pytest.mark.slow
TASKS = ROOT / "tests/support/inspect_tasks.py"
SKILL = "Look in the file before you answer. Then report the code exactly as it is written."
JUDGE = ("judge=gpt", "judge.model=referee", "judge.tokenizer=words")


@pytest.fixture
def audit(studies, tmp_path):
    (skill := tmp_path / "SKILL.md").write_text(SKILL)
    studies.arguments[:2] = ["env=inspect", f"skill={skill}", "content=none", *GPT]
    studies.arguments.remove("executor=simulated")
    return studies


@pytest.fixture
def hosts(monkeypatch):
    """Launch and job share a loaded task, which saves seconds. Emptying this loads it again."""
    started, close = {}, Host.close
    monkeypatch.setattr(Host, "close", lambda host: None)
    monkeypatch.setattr(environment, "Host", lambda order: started.setdefault(0, Host(order)))
    yield started
    for host in started.values():
        close(host)


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": os.urandom(8).hex(), "type": "function", "function": function}
    return completion(None, finish_reason="tool_calls", tool_calls=[call])


def is_play(body):
    return "tools" in body and body["messages"][1]["content"] != PROBE.user


def locksmith(body):
    """Opens safe 0 unaided, safe 1 too with any block, and all four with the true skill."""
    system, user, *later = (message["content"] for message in body["messages"])
    if not is_play(body):
        return completion("ready")
    if later:
        return completion(f"It is {later[-1]}")
    able = 4 if SKILL in system else 2 if "## " in system else 1
    if int(re.search(r"\d+", user)[0]) < able:
        return calling("bash", command="cat safe.txt")
    return completion("It stays shut.")


def episodes(audit):
    return {it.key: it for it in audit.folder.reader(Episode)}


def test_a_planted_effect_is_recovered_through_a_tool_in_a_sandbox(audit, server, hosts):
    server.intercept = locksmith
    arguments = (f"env.task={TASKS}@with_a_tool", "env.args.count=4", "env.workers=2")
    results = audit.play(*arguments, "content=none,true,placebo").results
    effects = {row["effect"]: row["estimate"] for row in results["effects"]}
    assert effects == pytest.approx({"gain": 0.75, "context": 0.25, "content": 0.5})

    first = [it for it in server.requests if it["messages"][-1]["content"] == "Open safe 0."]
    without = {re.sub(r'\\n\\n## [^"]*', "", json.dumps(body)) for body in first}
    assert (len(first), len(without)) == (3, 1)
    longest = max(audit.folder.reader(Transcript), key=lambda it: len(it.turns))
    assert longest.turns[0].command == 'bash({"command": "cat safe.txt"})'
    assert re.fullmatch(r"code-\d!", longest.turns[0].observation)
    assert longest.prompts[1].kept == len(longest.prompts[0].added)
    logs = [json.loads(it.read_text()) for it in audit.folder.path.glob("files/*/*.json")]
    assert sum(log["samples"][0]["scores"]["includes"]["value"] == "C" for log in logs) == 7


def test_no_other_model_sees_the_skill(audit, server, hosts):
    def answer(body):
        if body["model"] == "referee":
            return completion("It is right. GRADE: C")
        return calling("submit", answer="1234") if "tools" in body else completion("ready")

    server.intercept = answer
    arguments = (f"env.task={TASKS}@with_other_models", "content=true")
    with pytest.raises(InputError, match="as with judge=gpt"):
        audit.play(*arguments)
    assert server.requests == []
    results = audit.play(*arguments, *JUDGE).results
    judged = [json.dumps(body) for body in server.requests if body["model"] == "referee"]
    played = [body for body in server.requests if is_play(body)]
    assert [it.score for it in episodes(audit).values()] == [1, 1]
    assert [(SKILL in it["messages"][0]["content"], it["temperature"]) for it in played] == [
        (True, 0)
    ] * 2
    assert not any(SKILL in body for body in judged)
    # The agent's own check of its attempt is graded too.
    for text, count in {"Play the customer": 2, "Play the expert": 2, "1234": 4}.items():
        assert sum(text in body for body in judged) == count
    told = " ".join(warning["message"] for warning in results["warnings"])
    assert "claude-opus-4-1" in told
    assert "temperature=0.9" in told


def test_an_outage_is_not_scored_and_nothing_is_bought_twice(audit, server, hosts):
    answered, refused = [], []

    def down_for_safe_0(body):
        if len(body["messages"]) > 2 and "safe 0" in body["messages"][1]["content"]:
            return failure(503, "Down")
        return up(body)

    def longer_than_the_time_limit(body):
        if is_play(body) and not refused:
            refused.append(body)
            return failure(429, "Slow down", headers={"Retry-After": "3.1"})
        return up(body)

    def up(body):
        answered.extend([json.dumps(body)] * is_play(body))
        return locksmith(body)

    arguments = (f"env.task={TASKS}@swallowing", "content=true", "executor.retries=1")
    server.intercept = down_for_safe_0
    audit.play(*arguments)
    assert sorted(it.end for it in episodes(audit).values()) == ["unfinished", "won"]
    server.intercept = longer_than_the_time_limit
    audit.play(*arguments)
    assert [it.end for it in episodes(audit).values()] == ["won", "won"]
    assert (len(refused), len(answered), len(set(answered))) == (1, 4, 4)


def test_only_the_agent_can_fail_a_sample(audit, server, hosts):
    server.intercept = lambda body: completion("ready")
    arguments = (f"env.task={TASKS}@mishaps", "env.scorer=halves", "env.max_calls=3")
    with pytest.raises(InputError, match=r"Name one with env\.metric.*half, stars"):
        audit.play(*arguments)
    assert server.requests == []
    audit.play(*arguments, "env.metric=half")
    plan, played = audit.folder.launch(1).plan, episodes(audit)
    ends = {plan.tasks[it.task].id: played[it.key] for it in plan.slots("gpt")}
    assert {name: (it.end, it.score, it.calls) for name, it in ends.items()} == {
        "fine": ("lost", 0.5, 1),
        "slow": ("out_of_time", 0.5, 1),
        "talkative": ("out_of_calls", 0.5, 3),
        **dict.fromkeys(("killed", "raises", "timeout", "unscored"), ("unfinished", None, 1)),
    }
    assert {name: it.doubt for name, it in ends.items() if it.doubt} == {"talkative": "call_cap"}
    assert "no such room" in ends["raises"].error
    assert {it.feedback for it in audit.folder.reader(Transcript)} == {"Half is right."}


def test_shuffled_samples_are_graded_anew_until_a_template_changes(audit, server, hosts, tmp_path):
    (briefing := tmp_path / "briefing.txt").write_text("Be brief.")
    arguments = (f"env.task={TASKS}@shuffled", f"env.args.briefing={briefing}")
    server.intercept = lambda body: completion("ANSWER: B")
    audit.play(*arguments)
    hosts.clear()
    os.environ["ANSWERS_VERSION"] = "2"
    audit.play(*arguments)
    asked = [it["messages"][1]["content"] for it in server.requests if "Which" in str(it)]
    right = sum(bool(re.search(r"B\) \d", prompt)) for prompt in asked)
    assert (len(asked), len(episodes(audit))) == (3, 6)
    assert sum(it.score for it in episodes(audit).values()) == 2 * right
    hosts.clear()
    briefing.write_text("Be thorough.")
    with pytest.raises(InputError, match="frozen with other instructions"):
        audit.plan(*arguments)


def test_nothing_outlives_a_job_that_is_killed(audit, server, tmp_path):
    server.intercept = lambda body: completion("go")
    report = tmp_path / "report"
    command = audit.command(
        f"env.task={TASKS}@hanging", f"env.args.report={report}", "env.workers=1"
    )
    script = (
        "import sys; from pathlib import Path; from tests.support.studies import Studies; "
        "it = Studies('', Path()); it.arguments = []; it.play(*sys.argv[1:])"
    )
    with start("-c", script, *command) as job:
        while not report.exists():
            assert job.poll() is None, job.communicate()
            time.sleep(0.05)
        tool, worker, sandbox = report.read_text().split()
        host = Path(f"/proc/{worker}/stat").read_text().split()[3]
        job.send_signal(signal.SIGKILL)

    def left():
        stats = (Path(f"/proc/{pid}/stat") for pid in (tool, worker, host))
        return [it for it in stats if it.exists() and it.read_text().split()[2] != "Z"]

    for _ in range(1000):
        if not left():
            break
        time.sleep(0.1)
    assert (left(), Path(sandbox).exists()) == ([], False)
