import random
import re
import sys

import pytest

from benchmarks.engine_agreement import play
from benchmarks.games import open_natively, random_walk, winning_plan
from skillrc import InputError
from skillrc.envs.alfworld import open_game
from skillrc.envs.alfworld.environment import Alfworld
from tests.support.studies import GPT, design_of
from tests.support.toy_games import ACTIONS, domain, game, write_game, write_games


@pytest.fixture(autouse=True)
def without_the_official_engine(monkeypatch):
    monkeypatch.setitem(sys.modules, "alfworld", None)


def changed(field, old, new):
    fields = game()
    assert old in fields[field]
    return {**fields, field: fields[field].replace(old, new)}


def test_a_whole_game(tmp_path):
    played = open_game(write_game(tmp_path, "g", game("heat", "move")))
    opening = played.reset()
    assert opening.observation.endswith("\n\nYour task is to: heat some mug and put it in desk.")
    script = [
        ("take mug 1 from drawer 1", "Nothing happens."),
        ("go to drawer 1", "You arrive at drawer 1. The drawer 1 is closed."),
        ("go to drawer 1", "Nothing happens."),
        ("open drawer 1", "You open the drawer 1. The drawer 1 is open. In it, you see a mug 1."),
        ("take mug 1 from drawer 1", "You pick up the mug 1 from the drawer 1."),
        ("go to desk 1", "You arrive at desk 1. On the desk 1, you see nothing."),
        ("move mug 1 to desk 1", "You move the mug 1 to the desk 1."),
        ("take mug 1 from desk 1", "You pick up the mug 1 from the desk 1."),
        ("go to microwave 1", "You arrive at microwave 1. The microwave 1 is closed."),
        ("heat mug 1 with microwave 1", "You heat the mug 1 using the microwave 1."),
        ("examine mug 1", "This is a hot mug 1."),
        ("go to desk 1", "You arrive at desk 1. On the desk 1, you see nothing."),
        ("put mug 1 in/on desk 1", "Nothing happens."),
    ]
    for command, answer in script:
        step = played.step(command)
        assert (step.observation, step.done, step.score) == (answer, False, 0)
    step = played.step("move mug 1 to desk 1")
    assert (step.done, step.score) == (True, 1)
    assert played.reset() == opening


@pytest.mark.parametrize("seed", range(5))
def test_how_a_domain_is_written_plays_no_part(tmp_path, seed):
    rng = random.Random(seed)

    def shuffled(conjuncts, *more):
        parts = [*re.findall(r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", conjuncts), *more]
        return " ; (not this)\n\t".join(rng.sample(parts, len(parts)))

    cost = "(increase (total-cost) 3)"
    actions = {
        name: (
            parameters,
            f"(and {shuffled(needs)})",
            shuffled(does, cost, "(idled)" * (name != "walk")),
        )
        for name, (parameters, needs, does) in rng.sample([*ACTIONS.items()], len(ACTIONS))
    }
    plain = game("heat")
    rewritten = {
        **plain,
        "pddl_domain": domain(actions).replace("?thing", "?q").upper(),
        "grammar": "# A comment\n" + re.sub(r"\bthing\b", "q", plain["grammar"]),
        "walkthrough": ["look"],
    }
    paths = [write_game(tmp_path, str(n), it) for n, it in enumerate([plain, rewritten])]
    walk = [random_walk(paths[0], str(seed), steps=80, tries=3)]
    assert play(paths[1], "native", walk) == play(paths[0], "native", walk)


@pytest.mark.parametrize("name", ACTIONS)
def test_no_condition_or_effect_can_be_dropped_or_added_unnoticed(tmp_path, name):
    parameters, needs, does = ACTIONS[name]
    atom = re.compile(r"\(not \([^()]*\)\)|\([^()]*\)")
    others = [(needs + " (idled)", does), (needs, does + " (not (holdsAny ?who)) (holdsAny ?who)")]
    others += [(needs[: it.start()] + needs[it.end() :], does) for it in atom.finditer(needs)]
    others += [(needs, does[: it.start()] + does[it.end() :]) for it in atom.finditer(does)]
    for other in others:
        fields = {**game(), "pddl_domain": domain({**ACTIONS, name: (parameters, *other)})}
        with pytest.raises(InputError, match=f"not know the action {name.lower()} "):
            open_game(write_game(tmp_path, "g", fields))


def test_the_domain_says_where_one_washes(tmp_path):
    basin = "(receptacleType ?it sinkbasinType)"
    fields = changed("pddl_domain", basin, f"(or {basin} (receptacleType ?it deskType))")
    script = ["go to drawer 1", "open drawer 1", "take mug 1 from drawer 1", "go to desk 1"]
    for each, washes in ((fields, True), (game(), False)):
        last = play(write_game(tmp_path, "g", each), "native", [script])[-1]
        assert ("clean mug 1 with desk 1" in last["admissible"]) == washes


def test_the_grammar_gives_the_commands_and_the_phrases(tmp_path):
    fields = changed("grammar", "open {it}", "unlatch the {it.name}")
    fields["grammar"] = fields["grammar"].replace("You open the {it}.", "Click, says {it.id}!")
    played = open_natively(write_game(tmp_path, "g", fields))
    played.reset()
    assert "unlatch the fridge 1" in played.step("go to fridge 1").admissible
    assert played.step("open fridge 1").observation == "Nothing happens."
    assert played.step("unlatch the fridge 1").observation.startswith("Click, says fridge_bar_0! ")


def test_demonstrations_and_replies_follow_a_game_with_words_of_its_own(tmp_path):
    fields = changed("grammar", "put {thing} in/on", "put {thing} down on")
    fields["grammar"] = fields["grammar"].replace("go to {it}", "go {it}")
    fields["grammar"] = fields["grammar"].replace("take {thing} from {it}", "{it}: grab {thing}")
    for field in ("grammar", "pddl_domain"):
        fields[field] = fields[field].replace("PutObject", "leave")
    write_game(tmp_path, "g", fields)
    env = Alfworld(data=tmp_path, reword="all", download_url="")
    (task,) = env.tasks()
    for typed in ("put mug 1 down on desk 1", "put mug 1 in desk 1", "move mug 1 to desk 1"):
        assert env.command(task, typed) == "put mug 1 down on desk 1"
    commands = re.findall(r"^> (?!think)(.*)", env.briefing(task, (0,)), re.MULTILINE)
    assert commands[1:] == [
        "go shelf 1",
        "shelf 1: grab statue 2",
        "go dresser 1",
        "put statue 2 down on dresser 1",
    ]
    assert env.reword_default(task, "Say `go to PLACE`.") == "Say `go PLACE`."
    assert env.notes() == []


def test_a_study_of_format_1_keeps_its_demonstrations(studies, tmp_path):
    write_game(tmp_path, "g", changed("grammar", "go to {it}", "go {it}"))
    arguments = (f"env.data={tmp_path}", "content=none", "demo_pair=01")

    def briefing(*more):
        design = design_of(*studies.command(*arguments, *more))
        env = design.environment(design.cells[0])
        return env.briefing(env.tasks()[0], (0,))

    # Format 1 has no such key.
    studies.play(*arguments, "~env.reword")
    assert "> go to shelf 1" in briefing()
    assert "> go shelf 1" in briefing("study=new")
    assert studies.plan(*arguments).cells == studies.folder.plan().cells


def test_demonstrations_that_cannot_follow_a_game_are_reported(tmp_path):
    write_game(tmp_path, "g", changed("pddl_domain", "(cleanable ?thing)", ""))
    env = Alfworld(data=tmp_path, engine="official", reword="all", download_url="")
    env.briefing(env.tasks()[0], (0,))
    assert "may show commands that 1 game(s) do not take" in env.notes()[0]


@pytest.mark.parametrize("treatment", [None, "heat"])
def test_how_a_problem_is_written_plays_no_part(tmp_path, treatment):
    plain = game(treatment)
    start = plain["pddl_problem"].partition("(:goal")[0]
    start = re.sub(r" - object (?=\S+ - object)", " ", start).replace("(", " ; (why)\n( ")
    treated = "(isHot ?x) (and (heatable ?x))" if treatment else ""
    goal = "(objectType ?x mugType) (inReceptacle ?x ?y) (receptacleType ?y deskType)"
    problem = f"{start}(:goal (exists (?x - object ?y - receptacle) (and {treated} {goal}))))"
    rewritten = {**plain, "pddl_problem": problem}
    paths = [write_game(tmp_path, str(n), it) for n, it in enumerate([plain, rewritten])]
    episodes = [random_walk(paths[0], "0", tries=1), winning_plan(paths[0])]
    assert play(paths[1], "native", episodes) == play(paths[0], "native", episodes)


@pytest.mark.parametrize(
    ("field", "old", "new", "part"),
    [
        ("pddl_domain", "(:types", "(:constants x) (:types", "domain"),
        ("pddl_domain", "receptacle object", "receptacle - object", "domain"),
        ("pddl_domain", "(define", "((define", "domain"),
        ("pddl_domain", "(isClean ?thing)", "(when (idled) (isClean ?thing))", "action wash"),
        ("pddl_domain", "(isClean ?thing)", "(isClean thing)", "action wash"),
        ("pddl_domain", "(atLocation ?who ?end)", "(atLocation ?who ?end) (idled)", "action walk"),
        ("pddl_domain", "(heatable ?thing)", "(heatable ?thing) (receptacleType ?it x)", "action"),
        ("pddl_domain", "(toggleable ?thing)", "(forall (?x) (toggleable ?x))", "action switch"),
        ("grammar", "action cut", "cut", "grammar"),
        ("grammar", "action cut", "action chop", "grammar .it has no action cut"),
        ("grammar", "put a mug", "#task#", "grammar rule task"),
        ("grammar", "put a mug", "#intro#", "grammar rule intro"),
        ("grammar", "put a mug", "put; a mug", "phrase"),
        ("grammar", "lights up", "{nobody}", "phrase with nobody"),
        ("grammar", "lights up", "{thing.desc}", "expression"),
        ("grammar", "ishot(thing:object)", "idled()", "condition"),
        ("grammar", "ishot(thing:object)", "not_ishot(thing:object)", "condition"),
        ("grammar", "take {thing} from {it}", "take {thing}", "command"),
        ("grammar", "close {it}", "open {it}", "command"),
        ("pddl_problem", "(:domain toy)", "(:domain other)", "problem"),
        ("pddl_problem", "(pickupable mug_bar_0)", "(isHot mug_bar_0)", "fact .ishot"),
        ("pddl_problem", "(pickupable mug_bar_0)", "(pickupable desk_bar_0)", "fact"),
        ("pddl_problem", "(and (inReceptacle ?o", "(or (inReceptacle ?o", "goal"),
        ("pddl_problem", "(inReceptacle ?o ?r)", "(inReceptacle ?o ?r) (isHot ?o)", "goal"),
        ("pddl_problem", "(inReceptacle ?o ?r)", "(not (inReceptacle ?o ?r))", "goal"),
        ("pddl_problem", "(inReceptacle ?o ?r)", "(inReceptacle ?o place)", "goal"),
        ("pddl_problem", "(inReceptacle ?o ?r)", "(inReceptacle ?o ?r) (objectType ?o x)", "goal"),
        ("pddl_problem", "(:init", "(:init ; ", "problem"),
        ("pddl_problem", "(atLocation agent1 loc_bar_start)", "", "problem"),
    ],
)
def test_what_is_not_recognised_is_refused_by_name(tmp_path, field, old, new, part):
    with pytest.raises(InputError, match=f"not know the {part}.*odd-game.*pip install"):
        open_game(write_game(tmp_path, "odd-game", changed(field, old, new)))


def test_one_unknown_game_stops_a_study_before_any_call(studies, server, tmp_path):
    data = write_games(tmp_path / "games", 8)
    write_game(data, "odd-game", changed("pddl_domain", "(cleanable ?thing)", ""))
    with pytest.raises(InputError, match=r"not know the action wash of .*odd-game"):
        studies.play(*GPT, f"env.data={data}")
    assert server.requests == []
