"""A file that a task lists in the skill's folder gives no arm an edge over another."""

import json
from pathlib import Path

import pytest

from tests.support.agents import FRONT_MATTER, Project, write
from tests.support.studies import design_of

ARMS = ("none", "true", "placebo")


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """By arm, the text of every file that the agent finds, in its folder or with the skill."""
    monkeypatch.chdir(write(tmp_path / "project", {"agent.sh": "cat\n"}))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project = Project("executor.command=sh agent.sh", "executor.install=skills/")

    def of(listed, files, body="Write the sum to total.txt.", prompt="Add it up."):
        case = {"prompt": prompt, "files": listed, "expectations": [{"changed": "total.txt"}]}
        tests = {"evals/evals.json": json.dumps({"evals": [case]})}
        write(Path("sums"), {"SKILL.md": f"{FRONT_MATTER}{body}\n", **tests, **files})
        keys = ("env=tasks", "env.path=sums/evals/evals.json", "skill=sums")
        own = [it for it in project.command() if not it.startswith(("env", "skill="))]
        design = design_of(*own, *keys, f"content={','.join(ARMS)}")
        found = {}
        for cell in design.cells:
            player, (task,) = design.player(cell), design.environment(cell).tasks()
            items = () if cell.content == "none" else ("Words.",)
            given = player.request(task, items, tmp_path).assignment
            folder = player.env.problem(task).folder
            inputs = [it.read_bytes() for it in folder.rglob("*") if it.is_file()] if folder else []
            found[cell.content] = b" ".join([*inputs, *(it.content for it in given.files)]).decode()
        return found

    return of


@pytest.mark.parametrize("place", ["examples/", "data/in/", "tests/", "assets/", ""])
def test_an_input_reaches_every_arm_once_and_what_lies_beside_it_none(seen, place):
    answer = "total.txt" if place not in ("assets/", "") else "expected.txt"
    files = {f"{place}a.csv": "INPUT", place + answer: "ANSWER", "scripts/add.py": "SCRIPT"}
    found = seen([f"{place}a.csv", "scripts/add.py"], files)
    for arm in ARMS:
        assert (found[arm].count("INPUT"), "ANSWER" in found[arm]) == (1, False)
        assert ("SCRIPT" in found[arm]) == (arm == "true")
    assert "not available" not in found["true"]
    assert found["placebo"].count("not available") == 1


def test_an_input_that_the_skill_needs_too_is_the_same_in_its_control(seen):
    found = seen(["assets/a.csv"], {"assets/a.csv": "INPUT"}, body="Start from assets/a.csv.")
    assert [found[it].count("INPUT") for it in ARMS] == [1, 2, 2]


@pytest.mark.parametrize(("prompt", "count"), [("Mend draft.md.", 1), ("Mend this page.", 0)])
def test_a_listed_example_that_the_skill_never_names_reaches_all_arms_or_none(seen, prompt, count):
    found = seen(["examples/draft.md"], {"examples/draft.md": "INPUT"}, prompt=prompt)
    assert [found[it].count("INPUT") for it in ARMS] == [count] * 3
