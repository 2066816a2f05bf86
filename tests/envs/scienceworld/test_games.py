"""ScienceWorld on the real simulator."""

import asyncio
import json
import os
import signal
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from skillrc import analyze
from skillrc.base.errors import InputError
from skillrc.envs.scienceworld import jvm as _jvm
from skillrc.envs.scienceworld.environment import DEMONSTRATIONS, ScienceWorld
from skillrc.envs.scienceworld.jvm import EngineError, shared_pool, stop_pools
from skillrc.skills.read import read_skill
from tests.support.evolution import evolve, simulate_both
from tests.support.science import gold_actions, play, seek_things
from tests.support.studies import ARMS, GPT, start

pytestmark = pytest.mark.slow

PAINT = "chemistry-mix-paint-secondary-color/0"
TEN_TYPES = [
    "chemistry-mix",
    "chemistry-mix-paint-secondary-color",
    "find-animal",
    "find-non-living-thing",
    "find-plant",
    "identify-life-stages-2",
    "lifespan-longest-lived",
    "power-component",
    "test-conductivity",
    "use-thermometer",
]


@pytest.fixture(scope="module", autouse=True)
def no_jvm_is_left():
    yield
    stop_pools()


def training(task_id, **settings):
    env = ScienceWorld(split="train", jvms=1, types=task_id.partition("/")[0], **settings)
    return env, next(task for task in env.tasks() if task.id == task_id)


def played(task_id, lines, **settings):
    return asyncio.run(play(*training(task_id, **settings), lines))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_gold_actions_win_ten_types_and_another_jvm_shows_the_same():
    env = ScienceWorld(jvms=1, types=TEN_TYPES)
    gold = {
        task: gold_actions(env, task) for task in {it.family: it for it in env.tasks()}.values()
    }
    first = {task: asyncio.run(play(env, task, actions)) for task, actions in gold.items()}
    assert [(it.end, it.score) for it in first.values()] == [("won", 1)] * 10
    assert all(it.opening.startswith(env.opening(task)) for task, it in first.items())
    stop_pools()
    for task in [*gold][::-3]:
        assert asyncio.run(play(env, task, gold[task])) == first[task]


def test_splits_and_identity():
    splits = {split: ScienceWorld(split=split).tasks() for split in ("train", "dev", "test")}
    # The package lists 30 variations of boil, and splits them in quarters of seven.
    boiling = [[it.id for it in tasks if it.family == "boil"] for tasks in splits.values()]
    assert [it for ids in boiling for it in ids] == [f"boil/{number}" for number in range(30)]
    assert [len(ids) for ids in boiling] == [14, 7, 9]
    assert all(len({it.family for it in tasks}) == 30 for tasks in splits.values())
    env, training_ids = ScienceWorld(), {it.id for it in splits["train"]}
    assert {*read_skill(env.default_skill("insights")).provenance["tasks"]} <= training_ids
    assert not any(map(env.is_for_training, splits["dev"] + splits["test"]))
    spelled_out = "teleportAction,openDoors,selfWateringFlowerPots,noElectricalAction"
    assert ScienceWorld(simplifications=spelled_out).tasks() == splits["test"]
    assert not {*ScienceWorld(simplifications="none").tasks()} & {*splits["test"]}
    with pytest.raises(InputError, match="Did you mean boil"):
        ScienceWorld(types="boill").tasks()
    with pytest.raises(InputError, match="Did you mean openDoors"):
        ScienceWorld(simplifications="opendoor").tasks()


@pytest.mark.parametrize(("kind", "simplified"), [("teleporting", "easy"), ("walking", "none")])
def test_demonstrations_replay_and_win(kind, simplified):
    for demonstration in yaml.safe_load(DEMONSTRATIONS.read_text()):
        lines = [it[2:] for it in demonstration[kind].splitlines() if it.startswith("> ")]
        game = played(demonstration["task"], lines, simplifications=simplified)
        text = game.opening + "".join(f"\n> {it.reply}\n{it.observation}" for it in game.turns)
        assert (game.end, text.split()) == ("won", demonstration[kind].split())


def test_menus_nonsense_waiting_and_a_wrong_focus():
    menu = "look at cup"
    lines = ["teleport to art studio", menu, "1", menu, "inventory", "fly é\\", *["wait"] * 10]
    game = played(PAINT, [*lines, "focus on air"])
    assert game.turns[1].observation.startswith("Ambiguous request")
    assert "paint" in game.turns[2].observation
    assert game.turns[4].observation.startswith("In your inventory")
    assert [it.valid for it in game.turns[:6]] == [True] * 5 + [False]
    # Ten waits are past the package's 100 ticks.
    assert (len(game.turns), game.end, game.score) == (17, "lost", 0)
    before = played(PAINT, lines[:1]).score
    assert played(PAINT, [lines[0], "focus on air"], wrong_focus="keep").score == before > 0


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_jvm_that_dies_or_hangs_raises_and_is_replaced(blow, monkeypatch):
    env, task = training(PAINT)
    with closing(env.open(task)) as game:
        opening = game.reset()
        (jvm,) = shared_pool(1)._idle
        os.kill(jvm.process.pid, blow)
        with monkeypatch.context() as patch:
            patch.setattr(_jvm, "SECONDS_TO_ANSWER", 0.5)
            with pytest.raises(EngineError, match="JVM failed"):
                game.step("look around")
    assert not jvm.alive
    with closing(env.open(task)) as game:
        assert game.reset() == opening


def test_a_jvm_leaves_no_file_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    jvm = _jvm.Jvm()
    with jvm.simulator() as simulator:
        simulator.load("boil", 0, "", False)
    jvm.stop()
    assert [*tmp_path.iterdir()] == []


def test_a_jvm_listens_on_loopback_and_ends_with_its_killed_owner():
    script = (
        "from skillrc.envs.scienceworld.jvm import Jvm; import time; jvm = Jvm(); "
        "print(jvm.process.pid, flush=True); time.sleep(600)"
    )
    with start("-c", script) as owner:
        try:
            pid = int(owner.stdout.readline())
            own = {str(it.readlink()) for it in Path(f"/proc/{pid}/fd").iterdir()}
            tables = "".join(it.read_text() for it in Path(f"/proc/{pid}/net").glob("tcp*"))
        finally:
            owner.kill()
    rows = [it for it in map(str.split, tables.splitlines()) if f"socket:[{it[9]}]" in own]
    listening = [bytes.fromhex(it[1].partition(":")[0])[::-1] for it in rows if it[3] == "0A"]
    assert listening == [socket.inet_aton("127.0.0.1")]
    deadline = time.monotonic() + 60
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)


def test_a_sweep_and_two_rounds_of_evolution(studies, server, tmp_path):
    seek_things(simulate_both(server))
    shared = ("env=scienceworld", "env.types=find-non-living-thing", "env.jvms=1", *GPT)
    shared += ("env.max_steps=5", "demo_pair=01", "tasks=2")
    studies.arguments = [*shared, *studies.arguments[2:]]
    means = {it["content"]: it["mean"] for it in studies.play(*GPT, ARMS).results["means"]}
    assert means["none"] == means["placebo"] < means["true"] == 1

    evolve(tmp_path, *shared, "method=skillopt", "rounds=2")
    analyze(tmp_path / "test", out=tmp_path / "report")
    (method,) = json.loads((tmp_path / "report" / "evolution.json").read_text())["methods"]
    assert [it["round"] for it in method["rounds"]] == [0, 1, 2]
    assert (tmp_path / "report" / "report.html").is_file()
