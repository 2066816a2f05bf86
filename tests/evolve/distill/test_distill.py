"""`skillrc skill distill`, against a loopback server that both plays and writes."""

import json
import os
import shutil
import signal
import zlib
from functools import cache
from itertools import combinations

import hydra
import pytest
from typer.testing import CliRunner

from skillrc import InputError
from skillrc.cli.app import app
from skillrc.simulation.executor import Simulated
from skillrc.skills.read import read_skill
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call
from tests.support.server import A_CALL, completion, failure
from tests.support.studies import GPT, Studies
from tests.support.toy_games import write_games

pytestmark = pytest.mark.slow

WINNER = ("executor.base_rate=1", "executor.context_effect=0", "executor.content_effect=0")


def asked(server):
    prompts = (body["messages"][1]["content"] for body in server.requests)
    return [prompt for prompt in prompts if prompt.startswith("Record")]


def write(body):
    prompt = body["messages"][1]["content"]
    if not prompt.startswith("Record"):
        return None
    mark = zlib.crc32(prompt.encode())
    if "procedure" in prompt:
        return completion(f"### Way {mark}\nApplies when a mug moves.\n1. Take it.\n2. Move it.")
    return completion(f"<think>- no</think>- Look first.\n- Take it.\n- Mind {mark}.")


def distill(*arguments):
    words = ["skill", "distill", *map(str, arguments)]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def pools_of(*arguments):
    result = distill(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["pools"]


@pytest.fixture(scope="module", autouse=True)
def composed_once():
    """Hydra takes most of a command's time, and these commands repeat their arguments."""
    real = hydra.compose
    once = cache(lambda name, overrides, whole: real(name, [*overrides], whole))

    def compose(name, overrides, return_hydra_config=False):
        return once(name, tuple(overrides), return_hydra_config)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hydra, "compose", compose)
        yield


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    return write_games(write_games(tmp_path_factory.mktemp("games"), 8, split="train"), 4)


@pytest.fixture
def studies(games, tmp_path):
    return Studies(games, tmp_path / "outputs")


@pytest.fixture
def collecting(studies):
    return lambda *arguments: [it for it in studies.command(*arguments) if "wandb" not in it]


@pytest.fixture(scope="module")
def played(games, tmp_path_factory):
    studies = Studies(games, tmp_path_factory.mktemp("played"))
    studies.play("content=none", "env.split=train", "demo_pair=01", *WINNER)
    return studies.folder.path


@pytest.fixture
def reading(played, tmp_path):
    study = shutil.copytree(played, tmp_path / "study")
    return ["--from", study, "--out", tmp_path / "pools", "distiller=gpt", "distiller.backoff=0"]


@pytest.fixture
def server(server):
    server.executor = Simulated(base_rate=1, context_effect=0, content_effect=0)
    server.intercept = write
    return server


def test_collects_distils_and_then_buys_nothing_again(server, studies, collecting):
    command = [*collecting(*GPT, "executor.stop=END"), "--pools", 2]
    pools = pools_of(*command)
    assert [(it["representation"], it["pool"], it["items"]) for it in pools] == [
        (name, pool, items)
        for name, items in [("insights", 12), ("procedures", 4), ("trajectories", 4)]
        for pool in (1, 2)
    ]
    for one, other in combinations(pools, 2):
        replicates = one["representation"] == other["representation"]
        assert (one["method"] == other["method"]) == replicates
        assert set(one["tasks"]).isdisjoint(other["tasks"]) == (one["pool"] != other["pool"])
    assert all("/train/" in task for pool in pools for task in pool["tasks"])
    assert [it["cost"] for it in pools] == pytest.approx([4 * A_CALL] * 4 + [0] * 2)
    assert pools[0]["collection_cost"] == pytest.approx(len(server.calls) * A_CALL)
    last = server.requests[-1]
    assert (last["max_completion_tokens"], last.get("stop")) == (512, None)

    folder = studies.folder.path / "pools"
    insights = read_skill(folder / "insights-1.jsonl")
    assert insights.items[:2] == ("[clean] Look first.", "[clean] Take it.")
    assert insights.provenance["method"].startswith("insights by gpt-6-luna from 4 wins")
    for item in read_skill(folder / "trajectories-2.jsonl").items:
        assert item.endswith("> put mug 1 in/on desk 1\nYou put the mug 1 in/on the desk 1.")
        assert sum(item.partition("] ")[2] in prompt for prompt in asked(server)) == 2

    before = len(server.requests), {it: it.read_bytes() for it in folder.iterdir()}
    assert pools_of(*command) == pools
    assert pools_of("--from", studies.folder.path, "--pools", 2) == pools
    assert (len(server.requests), {it: it.read_bytes() for it in folder.iterdir()}) == before


def test_a_malformed_reply_and_a_fault_are_tried_again(server, reading):
    replies = iter([completion("I cannot list rules."), failure(500, "oops")])
    server.intercept = lambda body: next(replies, write(body)) if asked(server) else None
    (pool,) = pools_of(*reading, "representation=insights", "concurrency=1")
    first, second, third, *_ = asked(server)
    assert second == third
    assert second.removeprefix(first).startswith("\n\nAn earlier reply listed 0 different")
    assert (pool["items"], pool["cost"]) == (12, pytest.approx(5 * A_CALL))


def test_a_cut_reply_gets_more_room_and_then_needs_no_call_again(server, reading):
    def write_at_length(body):
        if asked(server) and body["max_completion_tokens"] == 512:
            return completion("<think>", finish_reason="length", written=512)
        return write(body)

    server.intercept = write_at_length
    pools = pools_of(*reading, "representation=insights")
    server.requests.clear()
    assert (pools_of(*reading, "representation=insights"), server.requests) == (pools, [])


def test_replies_that_stay_malformed_end_in_an_error(server, reading, tmp_path):
    cut = "- a\n- b\n- c\x1b[2J"
    server.intercept = lambda body: (
        completion(cut, finish_reason="length", written=512) if asked(server) else None
    )
    for _ in range(2):
        result = distill(*reading, "concurrency=1")
        # Each of three attempts is given more room once, in vain.
        assert (result.exit_code, len(asked(server))) == (1, 6)
        assert "Raise distiller.max_tokens" in result.stderr
        assert "\x1b" not in result.stderr
    assert not (tmp_path / "pools").exists()


def test_an_interrupted_distillation_keeps_its_replies(server, reading):
    def interrupt(body):
        if len(asked(server)) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return write(body)

    server.intercept = interrupt
    result = distill(*reading, "concurrency=1")
    assert (result.exit_code, "Interrupted" in result.stderr) == (1, True)
    server.intercept = write
    assert len(asked(server)) < 12
    pools_of(*reading)
    assert len(asked(server)) == len(set(asked(server))) == 12


def test_one_cap_holds_for_collecting_and_distilling(server, collecting):
    command = collecting(*GPT, "env.split=train", "tasks=4", "concurrency=1")
    assert "max_cost=0.0005 does not" in distill(*command, "max_cost=0.0005").stderr
    assert not asked(server)
    pools_of(*command, "representation=trajectories")
    # Enough for the distiller's probe, and for the third question to start.
    result = distill(*command, f"max_cost={(len(server.requests) + 3.5) * A_CALL:.8f}")
    assert (result.exit_code, len(asked(server))) == (1, 3)
    pools_of(*command, "max_cost=1")
    assert len(asked(server)) == 8


def test_a_pool_is_replaced_only_by_force(server, reading, tmp_path):
    command, path = [*reading, "representation=insights"], tmp_path / "pools/insights-1.jsonl"
    (first,) = pools_of(*command)
    with pytest.raises(InputError, match="--force"):
        distill(*command, "distiller.temperature=1")
    assert len(asked(server)) == 4
    path.write_text(path.read_text().replace("Look first", "Look around"))
    with pytest.raises(InputError, match="--force"):
        distill(*command)
    (second,) = pools_of(*command, "distiller.temperature=1", "--force")
    assert read_skill(path).provenance["method"] == second["method"] != first["method"]


def test_a_dry_run_makes_no_call(server, reading, tmp_path):
    assert distill(*reading, "dry_run=true").stdout.startswith("12 call(s) to make, up to $")
    assert not server.requests
    assert not (tmp_path / "pools").exists()


def test_a_study_of_evaluation_tasks_is_refused(server, studies):
    studies.plan("content=none")
    with pytest.raises(InputError, match=r"evaluation task.*env\.split=train"):
        distill("--from", studies.folder.path, "distiller=gpt")
    assert not server.requests


def test_a_secret_is_not_taken_from_a_study(server, studies):
    studies.plan(*GPT, "content=none", "env.split=train", "executor.api_key=sk-secret-012345")
    with pytest.raises(InputError, match=r"Give distiller\.api_key again"):
        distill("--from", studies.folder.path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["env.split=valid_unseen"], "is an evaluation task"),
        (["env.split=train/../valid_unseen"], "is an evaluation task"),
        (["content=true"], "no setting content"),
        (["representation=insight"], "Did you mean insights"),
        (["distiller=simulated"], "cannot write"),
        (["distiller.model=other", "max_cost=1"], "distiller has no price"),
        (["distiller.temprature=1"], r"no setting distiller\.temprature"),
        (["--out", __file__], "No pool can be written"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, games, arguments, message):
    with pytest.raises(InputError, match=message):
        distill(f"env.data={games}", f"output_dir={games / 'outputs'}", *GPT, *arguments)
    assert not server.requests
    assert not (games / "outputs").exists()


def test_an_environment_that_cannot_say_is_refused(server):
    with pytest.raises(InputError, match="House cannot say"):
        distill("env=house")
    assert not server.requests


def test_too_few_wins_are_refused(reading):
    with pytest.raises(InputError, match="3 pools need as many wins in one family"):
        distill(*reading, "--pools", 3)


def test_a_real_small_model_is_asked_three_times_and_then_named(studies, collecting):
    small = ["distiller=local", "distiller.choose=false", "distiller.max_tokens=24"]
    command = [*collecting(*WINNER, "tasks=2"), *small, "representation=insights"]
    for _ in range(2):
        result = distill(*command)
        calls = list(StudyFolder(studies.folder.path / "distillation").reader(Call))
        assert (result.exit_code, [call.number for call in calls]) == (1, [0, 1, 2])
        assert "the distiller gave nothing usable" in result.stderr
        assert " ".join(calls[-1].reply.text.split()) in result.stderr
    assert {call.reply.model for call in calls} == {"HuggingFaceTB/SmolLM2-135M-Instruct"}
    assert not (studies.folder.path / "pools").exists()
