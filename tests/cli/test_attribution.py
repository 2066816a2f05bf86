"""`experiment=attribute`, through the real command line."""

import json

import pytest

from skillrc.envs.alfworld.environment import Alfworld
from skillrc.kinds import analyze_any, status_of
from skillrc.skills.read import read_skill
from skillrc.store.folder import StudyFolder
from tests.support.attribution import Attributions, planted
from tests.support.studies import run, skillrc, write_skill

pytestmark = pytest.mark.slow


def test_four_planted_rules_of_33_are_found_on_real_games(older_games, tmp_path):
    rules = [*read_skill(Alfworld(download_url="").default_skill("insights")).items]
    rules += [
        f"[put] Count the {it} in the room before you start." for it in ("chairs", "lamps", "doors")
    ]
    effects = {2: 0.1, 11: 0.1, 25: 0.1, 19: -0.1}
    done = run(
        *("launch.py", "experiment=attribute", "executor=simulated", f"env.data={older_games}"),
        *("executor.content_effect=0", planted({rules[n]: it for n, it in effects.items()})),
        *(f"skill={write_skill(tmp_path / 'rules.jsonl', rules)}", "jobs=2", "executor.seed=1"),
        *(f"output_dir={tmp_path}", "study=rules"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    results = json.loads((tmp_path / "rules" / "attribution.json").read_text())
    (executor,), (test,) = results["executors"], results["test"]
    assert executor["episodes"] + 2 * test["tasks"] <= 2500
    claims = {
        row["item"] - 1: 0.1 if row["verdict"] == "helps" else -0.1
        for row in results["effects"]
        if row["verdict"] in ("helps", "hurts")
    }
    assert claims == effects
    kept = read_skill(tmp_path / "rules" / results["pruned"]["path"]).items
    assert [n for n in effects if rules[n] in kept] == [2, 11, 25]
    assert (test["tasks"], test["no_worse"]) == (134, True)
    assert test["low"] < 0.1 < test["high"]
    assert "simulated" in results["sentence"]


def test_the_cap_covers_the_test_and_the_same_command_goes_on(tmp_path):
    sums = Attributions(tmp_path)
    # A million words cost $1,000, so an episode costs about five cents.
    command = sums.command("executor.price.input=1000", "attribute.episodes=200")
    assert not sums.play(*command, "max_cost=5").results["complete"]
    assert not (sums.path / "pruned").exists()
    # Jobs run in the launcher, which spares six processes their imports.
    command.append("hydra/launcher=basic")

    capped = run("launch.py", *command, "max_cost=16")
    found = status_of(StudyFolder(sums.path))
    assert (capped.returncode, found["state"], found["test"]["state"]) == (1, "capped", "capped")
    assert found["finished"] == found["planned"]
    assert 15 < found["spent"] <= 16
    assert analyze_any(sums.path, {}).unfinished

    assert run("launch.py", *command, "max_cost=100").returncode == 0
    moved = sums.path.rename(tmp_path / "moved")
    sums.skill.unlink()
    analysed = skillrc("analyze", moved, "--json")
    assert json.loads(analysed.stdout) == json.loads((moved / "attribution.json").read_text())
    assert json.loads(analysed.stdout)["test"][0]["no_worse"]
    assert not list(moved.rglob("*.pkl"))
