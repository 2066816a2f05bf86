"""ALFWorld's own pools: where they come from, and that the games accept what they teach."""

import json
import re
from collections import Counter

import pytest

from benchmarks.games import open_natively
from skillrc.envs.alfworld.environment import Alfworld
from skillrc.skills.read import read_skill
from tests.support.studies import ARMS, Studies
from tests.support.toy_games import write_games

REPRESENTATIONS = ("insights", "trajectories", "procedures")


def pool(name):
    return Alfworld(download_url="").default_skill(name)


@pytest.mark.parametrize(("verb", "refused"), [("put", r"\bmove \w+"), ("move", "in/on|loc \\d")])
def test_no_pool_teaches_the_other_grammar(tmp_path, verb, refused):
    env = Alfworld(data=write_games(tmp_path, 1, verb), download_url="")
    (task,) = env.tasks()
    for name in REPRESENTATIONS:
        items = read_skill(pool(name)).items
        reworded = tuple(env.reword_default(task, item) for item in items)
        assert not re.search(refused, "\n".join(reworded))
        assert (reworded == items) == (verb == "put" or name == "insights")


def test_procedures_are_short_and_from_the_trajectories():
    procedures, trajectories = read_skill(pool("procedures")), read_skill(pool("trajectories"))
    assert procedures.provenance["tasks"] == trajectories.provenance["tasks"]
    assert all(task.startswith("json_2.1.1/train/") for task in procedures.provenance["tasks"])
    assert [*Counter(item.split()[0] for item in trajectories.items).values()] == [4] * 6
    for item in procedures.items:
        assert re.fullmatch(r"### .+\nApplies when .+(\n\d\. \D+){2,}", item)
        assert len(item.split()) < 110


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["put", "move"])
def test_every_trajectory_replays_and_wins(real_games, older_games, tmp_path, verb):
    env = Alfworld(data=write_games(tmp_path, 1, verb), download_url="")
    (task,) = env.tasks()
    _, *records = map(json.loads, pool("trajectories").read_text().splitlines())
    assert [it["task"] for it in records] == read_skill(pool("trajectories")).provenance["tasks"]
    for record in records:
        game = open_natively((real_games if verb == "move" else older_games) / record["task"])
        opening, *turns = env.reword_default(task, record["text"]).split("\n> ")
        step = game.reset()
        assert opening.split()[1:] == step.observation.split()
        for command, observation in (turn.split("\n", 1) for turn in turns):
            assert command in step.admissible
            step = game.step(command)
            assert step.observation == observation
        assert (step.done, step.score) == (True, 1)


@pytest.mark.slow
def test_the_simulated_executor_tells_each_pool_from_its_placebo(real_games, tmp_path):
    planted = ["executor.base_rate=0", "executor.context_effect=0", "executor.content_effect=1"]
    results = (
        Studies(real_games, tmp_path)
        .play(ARMS, f"representation={','.join(REPRESENTATIONS)}", "tasks=6", *planted)
        .results
    )
    assert len(results["means"]) == 9
    assert all(row["mean"] == (row["content"] == "true") for row in results["means"])
