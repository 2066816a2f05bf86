"""The native engine, our demonstrations and the task list, held to the real thing."""

import csv
import json
import random
import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from benchmarks.engine_agreement import compare, play
from benchmarks.games import as_generated, open_natively, random_walk, solvable_games, winning_plan
from skillrc import InputError
from skillrc.envs.alfworld import open_game
from skillrc.envs.alfworld.environment import BUNDLED, Alfworld
from skillrc.envs.alfworld.games import read_game_file
from skillrc.envs.alfworld.grammar import read_wording
from skillrc.envs.alfworld.pddl import read_problem
from tests.support.studies import Studies
from tests.support.toy_games import game, write_game

pytestmark = pytest.mark.slow


@pytest.fixture(params=["real_games", "older_games"])
def either_release(request):
    return request.getfixturevalue(request.param)


def test_the_tasks_are_the_studys_134(real_data, either_release):
    tasks = Alfworld(data=either_release, download_url="").tasks()
    with (real_data / "study/tasks/alfworld_unseen_134.csv").open() as file:
        published = {(row["gamefile"], row["family"]) for row in csv.DictReader(file)}
    assert {(task.id, task.family) for task in tasks} == published
    assert (len(tasks), len({task.cluster for task in tasks})) == (134, 47)


def test_the_scripted_player_wins_every_unseen_game_within_30_steps(either_release):
    assert max(len(winning_plan(p)) for p in solvable_games(either_release, "valid_unseen")) <= 30


def test_the_native_engine_knows_every_game(older_games):
    """The problems are the same in each release, and this one has two domains."""
    games = [it for split in ("train", "valid_seen") for it in solvable_games(older_games, split)]
    assert sum(bool(open_natively(path).reset().admissible) for path in games) == 3554 + 140


@pytest.mark.long
def test_engines_agree_on_a_sample(real_games, older_games, tmp_path):
    rng, games = random.Random(0), []
    for data, split in ((real_games, "valid_unseen"), (older_games, "train")):
        solvable = solvable_games(data, split)
        for family in ("and_place_simple", "look_at", "clean", "heat", "cool", "two_obj"):
            games.append(rng.choice([path for path in solvable if family in path.parts[-3]]))
    games[6::2] = [as_generated(path, tmp_path / str(n)) for n, path in enumerate(games[6::2])]
    with ThreadPoolExecutor(2) as pool:
        compared = list(pool.map(compare, games))
    assert [difference for _, found in compared for difference in found] == []
    counts = sum((counts for counts, _ in compared), Counter())
    assert counts["wins"] == 12
    verbs = "go open close take put move examine use heat cool clean look inventory help"
    assert [verb for verb in [*verbs.split(), "invalid"] if not counts[verb]] == []


def test_engines_agree_on_a_game_in_other_words(real_games, tmp_path):
    path = next(it for it in solvable_games(real_games, "valid_unseen") if "heat" in it.parts[-3])
    text = path.read_text()
    for old, new in {
        "PutObject": "SetDown",
        "move {o} to {r}": "leave {o.definite} {o} at {r}",
        "take {o} from {r}": "from {r} grab {o}",
        "You arrive at {r.name}.": "Here is {r.definite} {r.name}, at {lend}!",
        "Available commands:": "Try these:",
        ", and ": " & ",
        "?ko": "?blade",
        "{ko": "{blade",
    }.items():
        assert old in text
        text = text.replace(old, new)
    (reworded := tmp_path / "game.tw-pddl").write_text(text)
    wording = read_wording(read_game_file(reworded))
    plan = [wording.command(it) for it in winning_plan(path)]
    episodes = [["help", *random_walk(reworded, "0", steps=12)], plan]
    official = play(reworded, "official", episodes)
    assert official[-1]["done"]
    assert play(reworded, "native", episodes) == official


def test_engines_agree_on_a_toy_game(tmp_path):
    path = write_game(tmp_path, "toy", game("heat", "move"))
    counts, differences = compare(path)
    assert (counts["wins"], differences) == (1, [])


def test_a_game_with_another_rule_goes_to_the_official_engine(real_games, tmp_path):
    """In the second game here, one can take a thing while holding another."""
    for number, path in enumerate(solvable_games(real_games, "valid_unseen")[:2]):
        (copy := tmp_path / "games" / path.relative_to(real_games)).parent.mkdir(parents=True)
        fields = json.loads(path.read_text())
        fields["pddl_domain"] = fields["pddl_domain"].replace("(not (holdsAny ?a))", "", number)
        copy.write_text(json.dumps(fields))
    studies = Studies(tmp_path / "games", tmp_path / "outputs")
    results = studies.play("content=none,true", "demo_pair=01", "env.max_steps=4").results
    assert results["complete"]
    (note,) = [it["message"] for it in results["warnings"] if it["kind"] == "suite"]
    assert re.search(f"plays 1 game.* action pickupobject of .*{copy.parent.name}", note)


def test_a_game_that_neither_engine_can_start_is_refused_by_name(tmp_path):
    fields = game()
    write_game(tmp_path, "odd", {**fields, "grammar": fields["grammar"].replace("a mug", "#gone#")})
    env = Alfworld(data=tmp_path, download_url="")
    with pytest.raises(InputError, match=r"odd/.* does not start"):
        env.check(env.tasks())


@pytest.mark.parametrize("starts_cool", [False, True])
def test_engines_agree_on_every_state_of_an_object(real_games, starts_cool):
    """Random walks seldom get as far as slicing a thing and then treating it."""
    for path in solvable_games(real_games, "train"):
        problem = read_problem(read_game_file(path).problem)
        flags = defaultdict(
            set, {key: {it[0] for it in rows} for key, rows in problem.facts.items()}
        )
        name = problem.names
        foods = flags["sliceable"] & flags["heatable"] & flags["coolable"] & flags["cleanable"]
        foods = foods & flags["iscool"] if starts_cool else foods - flags["iscool"]
        places = {
            name[item]: name[place]
            for item, place in sorted(problem.facts["inreceptacle"])
            if (item in foods or name[item] == "knife 1")
            and (item, problem.location[place]) in problem.facts["objectatlocation"]
        }
        if "knife 1" in places and len(places) > 1:
            break
    food = next(item for item in places if item != "knife 1")

    def fetch(item):
        return [f"go to {places[item]}", f"open {places[item]}", f"take {item} from {places[item]}"]

    def treat(*verbs):
        at = {"clean": "sinkbasin 1", "heat": "microwave 1", "cool": "fridge 1"}
        steps = [(f"go to {at[verb]}", f"{verb} {food} with {at[verb]}") for verb in verbs]
        return [command for pair in steps for command in (f"examine {food}", *pair)]

    slicing = [*fetch("knife 1"), *fetch(food)[:2], *[f"slice {food} with knife 1"] * 2]
    slicing += ["go to countertop 1", "move knife 1 to countertop 1"]
    treatments = treat("cool", "cool", "heat", "clean", "cool", "cool")
    episodes = [[*fetch(food), *treatments], [*slicing, *fetch(food), *treatments]]
    official = play(path, "official", episodes)
    assert f"This is a cool and clean sliced {food}." in [step["observation"] for step in official]
    assert play(path, "native", episodes) == official


@pytest.mark.parametrize("verb", ["put", "move"])
def test_our_demonstrations_replay_to_a_win(real_games, older_games, verb):
    families = yaml.safe_load(BUNDLED.read_text())
    assert [len(demonstrations) for demonstrations in families.values()] == [3] * 6
    for demonstrations in families.values():
        for number, demonstration in enumerate(demonstrations):
            assert demonstration["game"].startswith("json_2.1.1/train/")
            path = (real_games if verb == "move" else older_games) / demonstration["game"]
            wording = read_wording(read_game_file(path))
            opening, *turns = wording.transcript(demonstration["transcript"]).split("\n> ")
            with closing(open_natively(path) if number else open_game(path, "official")) as game:
                step = game.reset()
                assert step.observation.split("\n\n")[1:] == opening.split("\n")
                for command, answer in (turn.split("\n") for turn in turns):
                    if not command.startswith("think:"):
                        assert not step.done
                        step = game.step(command)
                        assert step.observation == answer
                assert step.score == 1


def test_reacts_file_is_reworded_for_the_move_grammar(real_data, real_games):
    react = real_data / "alfworld/react_demonstrations.json"
    env = Alfworld(data=real_games, demos=react, download_url="")
    tasks = env.tasks()
    assert len({task.family for task in tasks}) == 6
    for task in tasks:
        briefing = env.briefing(task, (0, 1, 2))
        assert json.loads(react.read_text())[f"react_{task.family}_2"][:150] in briefing
        assert not re.search(r"^(> ?put|You put) ", briefing, re.MULTILINE)
        assert ("\n> move " in briefing) == (task.family != "examine")


def test_a_study_is_the_same_on_either_engine(real_games, tmp_path):
    studies = Studies(real_games, tmp_path)
    native, official = (
        studies.play(
            "content=none,true", "demo_pair=01", "tasks=2", f"env.engine={e}", f"study={e}"
        )
        for e in ("native", "official")
    )
    assert native.results["complete"]
    assert native.outcomes.table.equals(official.outcomes.table)
