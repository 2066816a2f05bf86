import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from scipy import stats
from typer.testing import CliRunner

from skillrc import analyze
from skillrc.base.errors import InputError
from skillrc.cli.app import app
from skillrc.config.project import with_project
from skillrc.store.folder import StudyFolder
from tests.support.attribution import Attributions
from tests.support.gating import gate
from tests.support.outcomes import find, warning
from tests.support.rounds import written
from tests.support.server import completion, failure
from tests.support.studies import ROOT, Studies

pytestmark = pytest.mark.slow

SKILL = "ticket-routing"
RULE = "Always give the code with its zeros in front."
PROJECT = f"""
skill: {SKILL}/SKILL.md
content: none,true,placebo
env: tasks
env.path: tasks.csv
env.grader: exact
executor: gpt
executor.tokenizer: words
executor.backoff: 0.001
analysis.margin: 0.2
wandb.mode: disabled
"""


def answer(body):
    """The rule wins every task, or every other one if the skill also says to be quick."""
    system, user = (message["content"] for message in body["messages"])
    number = "".join(filter(str.isdigit, user)) or "0"
    follows = RULE in system and not ("Be quick" in system and int(number) % 2)
    return completion(number.zfill(3) if follows else number, model="stand-in")


def write_skill(folder, text, description="Routes tickets."):
    Path(folder).mkdir(parents=True, exist_ok=True)
    front = f"---\nname: {SKILL}\ndescription: {description}\n---\n\n"
    Path(folder, "SKILL.md").write_text(f"{front}{text}\n")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, server):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    server.intercept = answer
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(20))
    Path("tasks.csv").write_text("question,answer\n" + rows)
    Path("skillrc.yaml").write_text(PROJECT)
    write_skill(SKILL, RULE)


def play(*arguments):
    studies = Studies(None, Path("outputs"))
    studies.arguments = with_project(arguments)
    studies.play()


def decide(*arguments):
    code, text = gate(*arguments, "--json")
    decision = json.loads(text)
    return code, {mark["kind"] for mark in decision["marks"]}, decision


def test_two_skills_of_one_folder_name_in_a_project():
    Path("skillrc.yaml").write_text(f"{PROJECT}output_dir: my studies\n")
    write_skill(f"base/{SKILL}", f"{RULE} Be quick.")
    play("study=both", f"skill=base/{SKILL},{SKILL}")
    code, marks, decision = decide("both", "--previous", f"base/{SKILL}")
    assert (code, marks) == (0, set())
    assert find(decision["bars"], bar="previous")["estimate"] == 0.5
    code, _, decision = decide("both", "--previous", SKILL)
    assert (code, find(decision["bars"], outcome="not_passed")["verdict"]) == (3, "worse")
    assert decide("both", "--where", f"skill={SKILL}")[:2] == (3, {"chosen"})
    with pytest.raises(InputError, match="Name one of these, newest first: my studies/both"):
        gate(".")
    with pytest.raises(InputError, match=r"No study is named.*my studies/both"):
        gate()


def test_choices_after_a_look_need_their_flags():
    play("study=a", "tasks=16")
    assert decide("a")[:2] == (0, set())
    assert decide("a", "--margin", "0.1")[:2] == (3, {"plan_changed"})
    play("study=copied", "reuse=a")
    assert decide("copied")[:2] == (3, {"enlarged"})
    play("study=lenient", "reuse=a", "tasks=16", "env.grader=contains")
    assert decide("lenient")[:2] == (3, {"enlarged"})
    play("study=again", "tasks=16")
    assert decide("a", "again")[:2] == (3, {"several_studies"})
    Path("outputs/a/results.json").write_text(json.dumps({"format": 1, "warnings": []}))
    play("study=a")
    for source in ("a", "outputs/a/results.json", "outputs/a/outcomes.csv"):
        assert decide(source)[:2] == (3, {"enlarged"})
    assert decide("a", "--allow", "enlarged")[0] == 0
    play("study=a", "env.grader=contains")
    assert decide("a", "--allow", "enlarged")[:2] == (3, {"enlarged", "regraded"})


def test_a_try_that_stopped_early_is_counted():
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(100))
    Path("tasks.csv").write_text("question,answer\n" + rows)
    write_skill(SKILL, "Think it over before you reply.")
    for name in "ab":
        play(f"study={name}", "content=none,true", "stop.verdicts=gain")
    # macOS puts such a file beside each one that it copies.
    Path("outputs/a/plans/._0001.json").write_bytes(b"\0\5\26\7")
    (bar,) = decide("b")[2]["bars"]
    assert (bar["tasks"] < 50, bar["tries"]) == (True, 1)


def test_a_failed_try_counts_whenever_it_was_made_unless_our_limits_withheld_it(server):
    def tries():
        return decide("good")[2]["bars"][0]["tries"]

    server.intercept = lambda body: completion("Let me", finish_reason="length")
    play("study=cut", "content=none,true", "executor.max_tokens=2")
    Path("outputs/cut/results.json").write_text(json.dumps(analyze("outputs/cut")))
    server.intercept = answer
    play("study=good", "content=none,true")
    assert tries() == 0
    server.intercept = lambda body: completion("0")
    play("study=later", "content=none,true")
    assert tries() == 1


def test_a_task_that_was_set_aside_needs_a_retry(server):
    def rejecting(body):
        system, user = (message["content"] for message in body["messages"])
        return failure(400, "No") if RULE in system and "item 7?" in user else answer(body)

    server.intercept = rejecting
    play("study=a", "content=none,true")
    code, text = gate("a")
    assert (code, "`skillrc retry STUDY`" in text) == (1, True)


def test_a_study_of_format_1_is_judged_by_its_clusters():
    rows = "".join(f"Code of item {n}?,{n:03d},desk{n % 2}\n" for n in range(20))
    Path("tasks.csv").write_text("question,answer,cluster\n" + rows)
    play("study=a", "content=none,true", "analysis.resample=task")
    assert gate("a")[0] == 0
    launch = Path("outputs/a/launches/0001.json")
    launch.write_text(json.dumps(json.loads(launch.read_text()) | {"format": 1}))
    code, marks, decision = decide("a")
    assert (code, marks, decision["bars"][0]["tries"]) == (3, set(), 0)
    assert decision["bars"][0]["withheld"]["cause"] == "few_clusters"
    assert "--resample task" in warning(decision, "clusters")
    assert gate("a", "--resample", "task")[0] == 0


def test_an_earlier_study_may_differ_in_the_skill_alone():
    play("study=old", "content=none,true")
    write_skill(SKILL, RULE, "Says the same in other words.")
    play("study=same", "reuse=old")
    code, marks, decision = decide("same", "--previous", "old")
    assert (code, marks) == (0, set())
    assert find(decision["bars"], bar="previous")["verdict"] == "unchanged"
    for name, change, message in [
        ("hot", "executor.temperature=0.9", "another model, server or decoding"),
        ("terse", "env.system=Be terse.", "other questions, prompts"),
        ("lenient", "env.grader=contains", "or grading"),
    ]:
        play(f"study={name}", "content=true", "tasks=2", change)
        with pytest.raises(InputError, match=message):
            gate("same", "--previous", name)
    with pytest.raises(InputError, match="is what is being judged"):
        gate("same", "--previous", "outputs/same")


def test_an_outage_is_no_verdict(server):
    def failing(body):
        return failure(500, "down") if "item 7?" in body["messages"][1]["content"] else answer(body)

    write_skill(SKILL, "Think of the customer before all else.")
    server.intercept = failing
    play("study=a")
    assert gate("a")[0] == gate("a", "--allow", "missing")[0] == 1
    assert "have no score" in gate("a")[1]
    server.intercept = answer
    play("study=a")
    assert gate("a")[0] == 3


def test_a_stopped_study_is_judged_at_its_look_and_an_interrupted_one_is_not(server):
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(60))
    Path("tasks.csv").write_text("question,answer\n" + rows)
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\nstop.looks: 2\n")
    play("study=old", "content=true", "stop.verdicts=null")
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "content=none,true")
    code, marks, decision = decide("new", "--previous", "old")
    assert (code, marks) == (0, set())
    # Thirty ties and two pseudo-tasks, at the quarter of alpha that half the tasks may spend.
    low = stats.t.ppf(0.05 / 4 / 2, 31) * stats.sem([0] * 30 + [1, -1])
    assert find(decision["bars"], bar="previous")["low"] == pytest.approx(low, abs=0.005)
    assert "stopped early, at look 1 of 2" in gate("new")[1].partition("<details>")[0]

    last = StudyFolder(Path("outputs/new")).plan().cells[-1].keys[-1]
    play("study=cut", "content=none,true", "stop.early=false")
    for log in Path("outputs/cut/episodes").iterdir():
        kept = (it for it in log.read_text().splitlines(True) if last not in it)
        log.write_text("".join(kept))
    assert gate("cut")[0] == gate("cut", "--allow", "missing")[0] == 1


def test_a_stop_that_leaves_a_bar_undecided_can_be_played_on():
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\n")
    play("study=old", "content=true", "stop.verdicts=null")
    write_skill(SKILL, f"{RULE} Take your time.")
    play("study=new", "content=none,true")
    code, text = gate("new", "--previous", "old")
    assert code == 3
    assert "`stop.early=false`" in text
    assert "`analysis.margin`" in text

    pilot = json.loads(CliRunner().invoke(app, ["power", "new", "--json"]).stdout)
    (row,) = pilot["effects"]
    assert (row["pilot_tasks"], row["available"]["tasks"]) == (10, 20)
    assert "understate its spread" in warning(pilot, "stopped")
    assert "one look" in warning(pilot, "looks")

    play("study=new", "content=none,true", "stop.early=false")
    code, marks, decision = decide("new", "--previous", "old")
    assert (code, marks, find(decision["bars"], bar="previous")["tasks"]) == (0, set(), 20)
    assert "set to play all its tasks" in gate("new")[1].partition("<details>")[0]


def test_a_rehearsal_is_labelled_and_is_not_the_executor_named():
    play("study=a", "executor=simulated", "executor.base_rate=0", "executor.content_effect=0.9")
    code, text = gate("a")
    assert (code, text.splitlines()[0]) == (0, "### Skill gate: passed (simulated)")
    with pytest.raises(InputError, match="There is no --executor gpt"):
        gate("a", "--executor", "gpt")


def test_other_kinds_of_study_are_refused_by_name(tmp_path):
    written(Path("evolved"), {"m": [(9, 9, 9)]})
    sums = Attributions(tmp_path)
    sums.plan()
    for study, kind in (("evolved", "an evolution study"), (str(sums.path), "an attribution")):
        for command in ("gate", "power"):
            with pytest.raises(InputError, match=f"is {kind}.* audit"):
                CliRunner().invoke(app, [command, study], catch_exceptions=False)


def git(*arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *who, *map(str, arguments)], check=True, capture_output=True)


def run_workflow(runner, cache):
    """Runs the page's shell steps on a shallow checkout. Returns failures and the summary."""
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)
    workflow, work = yaml.safe_load(text), runner / "work"
    (runner / "bin").mkdir(parents=True)
    for tool in ("pip", "gh"):
        (runner / "bin" / tool).write_text(f'#!/bin/sh\necho "$@" > "$RUNNER_TEMP/{tool}"\n')
        (runner / "bin" / tool).chmod(0o755)
    (runner / "env").touch()
    given = {
        "${{ secrets.OPENAI_API_KEY }}": os.environ["OPENAI_API_KEY"],
        "${{ github.token }}": "unused",
        "${{ github.event.pull_request.number }}": "7",
    }
    env = {k: v for k, v in os.environ.items() if k != "OPENAI_API_KEY"} | workflow["env"]
    env |= {
        "PATH": f"{runner / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(runner),
        "GITHUB_ENV": str(runner / "env"),
        "GITHUB_STEP_SUMMARY": str(runner / "summary"),
    }
    failures = {}
    for step in workflow["jobs"]["gate"]["steps"]:
        action, inputs = step.get("uses", "").partition("@")[0], step.get("with", {})
        if failures and "if" not in step:
            continue
        if action == "actions/checkout":
            git("clone", f"--depth={inputs['fetch-depth']}", Path.cwd().as_uri(), work)
        elif action == "actions/cache/save":
            shutil.copytree(work / inputs["path"], cache)
        elif "run" in step:
            env |= dict(line.split("=") for line in (runner / "env").read_text().splitlines())
            own = {name: given[value] for name, value in step.get("env", {}).items()}
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            if code := subprocess.run(shell, cwd=work, env=env | own, check=False).returncode:
                failures[step["name"]] = code
    assert (runner / "gh").read_text() == "pr comment 7 --body-file gate.md\n"
    return failures, (runner / "summary").read_text()


def test_the_documented_workflow(server, tmp_path):
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\n")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "Base")
    git("checkout", "-b", "change")
    write_skill(SKILL, f"{RULE} Be quick.")
    git("commit", "-am", "Revise")
    git("checkout", "-b", "merge", "main")
    git("merge", "--no-ff", "change", "-m", "Merge")

    def bought():
        return [str(it["messages"]) for it in server.requests if "Code of item" in str(it)]

    failures, text = run_workflow(tmp_path / "runner", tmp_path / "cache")
    assert failures == {"Judge": 3}
    assert "| gpt | no worse than before | **no** | -0.500 |" in text
    assert len(bought()) == 4 * 20 + 7  # with the replay of the baseline
    assert "Intervals are widened" not in text

    # What the steps do for a further revision, without two more launches.
    Path("skillrc.yaml").write_text(PROJECT)
    shutil.move(tmp_path / "cache", "outputs")
    old = (tmp_path / "runner/env").read_text().partition("OLD=")[2].strip()
    play(f"study={old}", f"skill={tmp_path}/runner/base/{SKILL}", "content=none,true")
    write_skill(SKILL, f"{RULE} Take your time over each of them.")
    play("study=revised", f"skill={SKILL}", f"reuse={old}")
    assert decide("revised", "--previous", old)[:2] == (0, set())
    assert (len(bought()), len(set(bought()))) == (6 * 20 + 2 * 7, 6 * 20)
