"""Loading, from an agent program's report to the page, the table, W&B and a later study."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from benchmarks.browser import opened
from skillrc import analyze
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode
from tests.support.agents import Project, write
from tests.support.mirroring import ADDRESS, but_for_the_address, upload
from tests.support.outcomes import find, warning
from tests.support.studies import ROOT
from tests.support.wandb_server import WandbServer

pytestmark = pytest.mark.slow
# It opens the skill if the task says so or names it, and succeeds only then.
AGENT = """
prompt=$(cat)
test -d .agents/skills/finish || exit 0
case "$prompt" in
  *finish*|*open*) touch answer; echo '{"loaded": true}' ;;
  *slow*) echo '{"loaded": false, "limit": "out_of_time"}' ;;
  *) echo '{"loaded": false}' ;;
esac > "$AGENT_REPORT"
"""
PROMPTS = ["open", "slow", *["plain"] * 8, "open", "plain"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("project", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    agent = ("executor.command=sh agent.sh", "executor.install=.agents/skills")
    it = Project(*agent, "content=none,true")
    (it.root / "agent.sh").write_text(AGENT)
    write_tasks(it, unwanted=(10, 11))
    return it


def write_tasks(project, unwanted, prompts=PROMPTS):
    rows = [
        {"id": f"t{n:02}", "prompt": f"{it} {n}", "folder": "repo"}
        | {"should_trigger": n not in unwanted}
        for n, it in enumerate(prompts)
    ]
    (project.root / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))


def launch(*arguments):
    command = [sys.executable, ROOT / "launch.py", *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_skill_that_seldom_loads_is_traced_to_its_description(project):
    printed = launch(*project.command())
    results = project.results()
    (row,) = results["loading"]
    assert (row["loaded"], row["episodes"], row["unknown"]) == (1, 9, 1)
    assert (row["false_triggers"]["rate"], row["false_triggers"]["tasks"]) == (0.5, 2)
    assert "\nThe skill was seldom loaded: by command in 1 of 9 episodes" in printed
    assert analyze(project.folder.path / "outcomes.csv")["loading"] == [row]

    with WandbServer().serving() as wandb:
        upload(project.folder)
        pulled = but_for_the_address(analyze(ADDRESS))
        assert (pulled["loading"], pulled["conclusions"]) == ([row], results["conclusions"])
        assert wandb.analysis().table("loading")[0]["rate"] == row["rate"]
        assert b"agent.sh" not in b"".join(wandb.received)

    command = warning(results, "seldom_loaded").partition("skillrc run ")[2]
    launch(*shlex.split(command))
    later = StudyFolder(project.output_dir / "test-2")
    assert any(it.reused_from and it.loaded is not None for it in later.reader(Episode))
    after = json.loads((later.path / "results.json").read_text())
    assert find(after["loading"], content="true") == row
    assert after["conclusions"][0]["diagnosis"] == {"command": "description"}
    forced = find(after["effects"], effect="forced_gain")
    assert (forced["estimate"], forced["tasks"], forced["verdict"]) == (1, 10, "helps")
    assert after["footprint"] == []

    with opened(later.path / "report.html") as (page, events):
        page.select_option("#filter", "unloaded")
        assert page.locator("#task-rows tr").count() == 8
        page.select_option("#filter", "all")
        for task, true in (("t00", "loaded"), ("t01", "loading unknown"), ("t02", "not loaded")):
            page.click(f"#task-rows button:text('{task}')")
            page.wait_for_selector(".arm")
            headings = [it.split(", ")[-1] for it in page.locator(".arm h4").all_inner_texts()]
            assert headings == ["1 step(s)", true, "loaded"]
        assert events == []


def test_the_forced_arm_comes_back_from_wandb(project):
    local = project.play("content=none,true,forced", "tasks=2").results
    with WandbServer().serving() as wandb:
        upload(project.folder)
        assert analyze(ADDRESS)["means"] == local["means"]
        cell = next(it for it in wandb.cells() if it.config["content"] == "forced")
        assert cell.summary["mean_score"] == 1
        assert [it["forced"] for it in wandb.analysis().table("tasks")] == [1, 1]


def test_a_study_can_stop_on_the_forced_gain(project):
    write_tasks(project, (), ["plain"] * 20)
    results = project.play("content=none,forced", "stop.verdicts=forced_gain").results
    assert (results["stopping"]["reason"], results["tasks"]) == ("decided", 10)


def test_a_control_that_is_not_loaded_stops_a_study_without_a_verdict(project):
    write_tasks(project, (), ["open"] * 20)
    (project.root / "agent.sh").write_text(
        "grep -qs kumquat .agents/skills/finish/scripts/a.sh && touch answer && loaded=true\n"
        'echo "{\\"loaded\\": ${loaded:-false}}" > "$AGENT_REPORT"\n'
    )
    write(project.root, {"finish/scripts/a.sh": "echo kumquat"})
    results = project.play("content=true,placebo", "stop.verdicts=content").results
    (row,) = results["effects"]
    assert (row["estimate"], row["withheld"]["cause"]) == (1, "unloaded_control")
    assert (results["stopping"]["reason"], results["tasks"]) == ("out_of_reach", 10)


def test_a_library_that_seldom_loads_gets_advice_that_a_launch_takes(project):
    for name in "ab":
        front = f"---\nname: {name}\ndescription: Use it.\n---\n\n"
        write(project.root, {f"library/{name}/SKILL.md": f"{front}Do {name} first.\n"})
    write(project.root, {"agent.sh": """echo '{"loaded": false}' > "$AGENT_REPORT"\n"""})
    results = project.play("skill=library", "tasks=2").results
    assert "audit it alone: name its folder as skill=" in warning(results, "seldom_loaded")
    assert "forced" not in results["conclusions"][0]["sentence"]
    project.plan("study=alone", "skill=library/a", "content=none,true,forced")


def test_other_marks_change_the_rates_and_buy_nothing_even_after_an_early_stop(project):
    prompts, stop = ["open"] * 30, ("stop.verdicts=gain", "stop.looks=2")
    write_tasks(project, (), prompts)
    before = project.play(*stop).results
    bought = project.episodes()
    assert (before["stopping"]["reason"], before["loading"][0]["tasks"]) == ("decided", 15)
    write_tasks(project, range(30), prompts)
    after = project.play(*stop).results
    assert project.episodes() == bought
    assert (after["effects"], after["stopping"]) == (before["effects"], before["stopping"])
    assert after["loading"][0]["false_triggers"]["tasks"] == 15
    assert "changed for 30 task(s)" in warning(after, "triggers_changed")
