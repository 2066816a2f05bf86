"""ScienceWorld without Java: the pool, with stand-ins for JVMs, and what a new user is told."""

import asyncio
import sys
import time
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.envs import Environment, Task
from skillrc.envs.scienceworld.environment import ScienceGame, ScienceWorld, World
from skillrc.envs.scienceworld.jvm import EngineError, Pool
from tests.support.science import play
from tests.support.studies import GPT, design_of


class Echo:
    """A JVM whose observation is its world, and every command since that was loaded."""

    def __init__(self, started):
        self.alive, self.loads = True, 0
        started.append(self)

    @contextmanager
    def simulator(self):
        if not self.alive:
            raise EngineError("died")
        yield self

    def stop(self):
        self.alive = False

    def load(self, name, *_):
        self.loads += 1
        self.heard = [name]

    def step(self, command):
        time.sleep(0.0002)
        self.heard.append(command)
        return " ".join(self.heard)

    def __getattr__(self, name):
        answers = {"getScore": 0, "getCompleted": False}
        return lambda: answers.get(name, "Task Description")


def pool_of(size):
    started = []
    return Pool(size, lambda: Echo(started)), started


def begin(pool, name):
    game = ScienceGame(pool, World(name, 0, ""))
    game.reset()
    return game


@settings(max_examples=20)
@given(st.integers(1, 3), st.lists(st.sampled_from("abcd"), max_size=12))
def test_games_keep_their_worlds_with_too_few_jvms(size, turns):
    pool, started = pool_of(size)
    games = {name: begin(pool, name) for name in "abcd"}
    expected = {name: f"{name} look around" for name in games}
    for number, name in enumerate(turns):
        expected[name] += f" {number}"
        assert games[name].step(str(number)).observation == expected[name]
    assert len(started) == size


def test_a_crowd_of_episodes_queues_and_replays_nothing():
    pool, started = pool_of(2)

    class Crowded(Environment):
        blocks = property(lambda self: True)
        tasks = briefing = lambda *_: ""

        def open(self, task):
            return ScienceGame(pool, World(task.id, 0, ""))

        def seat(self):
            return pool.seats()

    async def crowd():
        tasks = [Task(str(number), "", "", "") for number in range(48)]
        return await asyncio.gather(*(play(Crowded(), task, ["x", "y"]) for task in tasks))

    last = [played.turns[-1].observation for played in asyncio.run(crowd())]
    assert last == [f"{number} look around x y" for number in range(48)]
    assert len(started) <= 2
    assert sum(jvm.loads for jvm in started) == 48


def test_a_jvm_that_dies_between_games_costs_no_episode():
    pool, started = pool_of(1)
    begin(pool, "a").close()
    started[0].stop()
    assert begin(pool, "b").step("x").observation == "b look around x"


def test_a_world_that_replays_differently_is_refused():
    pool, started = pool_of(1)
    first, _ = begin(pool, "a"), begin(pool, "b")
    started[0].load = lambda *_: None
    with pytest.raises(EngineError, match="another world"):
        first.step("x")


@pytest.mark.parametrize(
    ("missing", "advice"), [("package", r"\[scienceworld\]"), ("java", "default-jre-headless")]
)
def test_what_is_missing_is_named_before_any_call(
    studies, server, monkeypatch, tmp_path, missing, advice
):
    studies.arguments = ["env=scienceworld", *studies.arguments[2:]]
    if missing == "package":
        monkeypatch.setitem(sys.modules, "scienceworld", None)
    else:
        monkeypatch.setattr("skillrc.envs.scienceworld.environment.find_jar", lambda: tmp_path)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(InputError, match=advice):
        studies.plan(*GPT)
    assert not server.requests


@pytest.mark.parametrize(
    "line", ["`open door`", "**Action:** open door", '"open door".', "> open door.", "open door"]
)
def test_a_command_is_played_without_what_chat_models_put_around_it(line):
    assert ScienceWorld().command(None, line) == "open door"


def test_the_briefing_lists_only_commands_that_the_world_has():
    def briefing(task, simplifications):
        design = design_of("env=scienceworld", f"env.simplifications={simplifications}")
        return design.environment(design.cells[0]).briefing(Task(task, "", "", ""), (0, 1))

    assert "teleport" not in (plain := briefing("boil/0", "none"))
    assert "connect OBJ" in plain
    assert "connect" not in briefing("boil/0", "[easy,openContainers]")
    assert "connect OBJ" in ScienceWorld().briefing(Task("test-conductivity/0", "", "", ""), ())
