"""Reuse follows the task, and old episodes meet new ones only after a replay."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.drift import simulate
from skillrc.base.errors import InputError
from skillrc.engine import recorder
from skillrc.kinds import status_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Transcript
from skillrc.study import drift
from skillrc.study.planning import Planner
from tests.support.server import A_CALL, completion, failure
from tests.support.studies import GPT, design_of, preview

pytestmark = pytest.mark.slow

SKILL = "Add the two numbers with care, and check the sum.\n\nReply with the whole number alone.\n"
BOTH, ALL = "content=none,true", "content=none,true,placebo,irrelevant"
TASKS, SAMPLE = 20, 7


class Adder:
    """Ignores any skill, and gets right the sums whose first number ends below `level`."""

    def __init__(self):
        self.level, self.model, self.bought = 5, "adder-1", []
        self.before = lambda: None

    def __call__(self, body):
        system, user = (message["content"] for message in body["messages"])
        if "+" not in user:
            return completion("ready")
        if instead := self.before():
            return instead
        number = int(user.split()[0])
        self.bought.append((number, system))
        return completion(str(number + (number % 10 < self.level)), model=self.model)

    def take(self):
        """The requests since the last look. None may have been sent twice."""
        bought, self.bought = self.bought, []
        assert len(set(bought)) == len(bought)
        return bought


@pytest.fixture
def adder(server):
    server.intercept = Adder()
    return server.intercept


@pytest.fixture
def sums(studies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("SKILL.md").write_text(SKILL)
    write(range(TASKS))
    studies.arguments[:2] = ["env=tasks", "env.path=sums.csv"]
    studies.arguments += ["skill=SKILL.md", *GPT]
    return studies


def write(numbers, ids=None, path="sums.csv"):
    name = {"names": lambda place, n: [f"sum-{n}"], "rows": lambda place, n: [place]}.get(ids)
    # Words of the built-in corpus, so that a new row changes what the irrelevant control may use.
    words = " Think of the moon, a river, whales, ice, birds and stars."
    rows = [
        [*(name(place, n) if name else ()), f"{n} + 1" + words * (n >= 100), n + 1]
        for place, n in enumerate(numbers)
    ]
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([["id"] * bool(ids) + ["question", "answer"], *rows])


def gain(results):
    return next(it["estimate"] for it in results["effects"] if it["effect"] == "gain")


def notices(results):
    return {it["kind"]: it["message"] for it in results["warnings"]}


@pytest.mark.parametrize("ids", [None, "names", "rows"])
def test_changed_rows_buy_only_the_new_tasks(sums, adder, ids):
    def play(numbers, path="sums.csv"):
        write(numbers, ids, path)
        results = sums.play(ALL, "study=null", f"env.path={path}").results
        assert (results["complete"], results["tasks"]) == (True, len(numbers))
        return sorted(number for number, _ in adder.take())

    assert len(play([0, 1, 2, 3, 4, 5])) == 24
    assert play([0, 2, 3, 4, 5]) == []
    assert play([5, 4, 100, 3, 2, 0]) == [100] * 4
    assert play([5, 4, 100, 3, 2, 0]) == []
    assert play([101, 5, 4, 100, 2, 0], "other.csv") == [101] * 4


def test_a_named_study_refuses_with_a_command_that_buys_only_the_new_task(sums, adder):
    sums.play(ALL)
    adder.take()
    write([*range(1, TASKS), 100])
    with pytest.raises(InputError, match=r"study=test-2 reuse=test .*76 episode"):
        sums.play(ALL)
    sums.play(ALL, "study=test-2", "reuse=test")
    assert [number for number, _ in adder.take()] == [100] * 4


def test_shuffles_that_went_by_position_are_kept(sums, adder, monkeypatch):
    with monkeypatch.context() as as_in_format_1:
        as_in_format_1.setattr(Planner, "_draws", property(lambda it: range(len(it._tasks))))
        as_in_format_1.setattr(
            StudyFolder,
            "add_plan",
            lambda folder, plan, add=StudyFolder.add_plan: add(
                folder, plan.model_copy(update={"placebo_draws": ()})
            ),
        )
        sums.play(ALL, "study=null")
    adder.take()
    for numbers, new in (([*range(TASKS), 100], [100] * 4), ([*range(1, TASKS), 100], [])):
        write(numbers)
        sums.play(ALL, "study=null")
        assert [number for number, _ in adder.take()] == new


def test_unasked_a_baseline_is_not_reused_alone(sums, adder):
    sums.play("content=none", "study=null")
    adder.take()
    adder.level = 8
    results = sums.play(BOTH, "study=null").results
    assert (gain(results), len(adder.take())) == (0, 2 * TASKS)
    assert "reused" not in notices(results)


@pytest.mark.parametrize("how", [(), ("study=second", "reuse=test")], ids=["enlarged", "reused"])
@pytest.mark.parametrize(
    ("level", "model", "replayed", "finding"),
    [
        (5, "adder-1", SAMPLE, "none changed. The other 13 are kept"),
        (9, "adder-1", TASKS, "came out differently. The other 13 are played again"),
        (5, "adder-2", TASKS, "another model"),
    ],
)
def test_a_baseline_is_bought_again_if_it_has_moved(
    sums, adder, how, level, model, replayed, finding
):
    sums.play("content=none")
    adder.take()
    adder.level, adder.model = level, model
    arguments, said = (BOTH, "jobs=3", *how), []
    design = design_of(*sums.command(*arguments))
    _, (forecast,) = preview(design, said.append)
    assert (forecast.done, any("13 more are kept" in it for it in said)) == (0, True)

    results = sums.play(*arguments).results
    assert (results["complete"], gain(results)) == (True, 0)
    assert len(adder.take()) == TASKS + replayed
    assert finding in notices(results)["replayed"]
    transcripts = [it.episode for it in design.folder.reader(Transcript)]
    assert len(transcripts) == len(set(transcripts)) == 2 * TASKS
    # With the probe of each launch.
    paid = TASKS + replayed + 1 + (0 if how else TASKS + 1)
    assert status_of(design.folder)["spent"] == pytest.approx(paid * A_CALL)

    adder.level = 0
    assert (gain(sums.play(*arguments).results), adder.take()) == (0, [])


@pytest.mark.parametrize("how", [(), ("study=second", "reuse=test")], ids=["enlarged", "reused"])
@pytest.mark.parametrize(("level", "replayed"), [(5, SAMPLE), (9, TASKS)])
def test_a_cap_or_an_outage_buys_no_replay_twice(sums, adder, how, level, replayed):
    sums.play("content=none")
    adder.take()
    adder.level, arguments = level, (BOTH, *how, "concurrency=1")
    cap = (8 if how else 8 + TASKS + 1) * A_CALL
    assert "has not ended" in notices(sums.play(*arguments, f"max_cost={cap}").results)["replayed"]
    assert 0 < len(adder.bought) < 8
    adder.before = lambda: failure(401, "No") if len(adder.bought) >= 18 else None
    assert not sums.play(*arguments).results["complete"]
    adder.before = lambda: None
    results = sums.play(*arguments).results
    assert (results["complete"], gain(results), len(adder.take())) == (True, 0, TASKS + replayed)


@pytest.mark.parametrize(("calls", "moved"), [(2 * SAMPLE - 1, [True]), (16, [False, True])])
def test_a_replay_does_not_outlast_a_long_pause(sums, adder, monkeypatch, calls, moved):
    with monkeypatch.context() as long_ago:
        for module in (drift, recorder):
            long_ago.setattr(module, "now", lambda: "2020-01-01T00:00:00+00:00")
        sums.play("content=none")
        adder.before = lambda: failure(401, "No") if len(adder.bought) >= TASKS + calls else None
        sums.play(BOTH, "concurrency=1")
    adder.before, adder.level = lambda: None, 10
    results = sums.play(BOTH).results
    # The task that was in flight is the only one that may be split.
    assert (results["complete"], gain(results) <= 1 / TASKS) == (True, True)
    assert [it.moved for it in sums.folder.replays().findings.values()] == moved


def fail_half_with_the_skill(sums, adder, server, status=500):
    """Plays a study whose skill arm fails on the ten sums that the adder gets wrong."""

    def failing(body):
        system, user = (message["content"] for message in body["messages"])
        fails = "with care" in system and "+" in user and int(user.split()[0]) % 10 >= 5
        return failure(status, "No") if fails else adder(body)

    server.intercept = failing
    (row,) = sums.play(BOTH, "executor.retries=0").results["effects"]
    server.intercept = adder
    shutil.rmtree(sums.folder.path / "set_aside", ignore_errors=True)
    adder.take()
    return row["withheld"]["message"]


@pytest.mark.parametrize(("status", "level", "replayed"), [(400, 10, 10), (500, 5, 4)])
def test_the_command_that_plays_a_failed_arm_checks_its_baseline(
    sums, adder, server, status, level, replayed
):
    assert fail_half_with_the_skill(sums, adder, server, status).endswith("replay=true")
    adder.level = level
    for bought in (10 + replayed, 0):
        results = sums.play(BOTH, "replay=true").results
        assert (results["complete"], gain(results), len(adder.take())) == (True, 0, bought)
        assert not any("in_doubt" in row for row in results["means"])


@pytest.mark.parametrize("how", [("replay=true",), ("study=second", "reuse=test")])
def test_a_plain_resume_buys_nothing_twice_and_its_late_episodes_decide_nothing(
    sums, adder, server, how
):
    fail_half_with_the_skill(sums, adder, server)
    adder.level = 10
    (row,) = sums.play(BOTH).results["effects"]
    assert (row["estimate"], row["verdict"], len(adder.take())) == (0.5, "undecided", 10)
    assert row["withheld"]["cause"] == "drift"
    assert row["withheld"]["message"].endswith("replay=true")
    (row,) = sums.play(BOTH, *how).results["effects"]
    assert (row["estimate"], "bounds" in row, len(adder.take())) == (0, False, 20)


@pytest.mark.parametrize("how", [("replay=true",), ("study=second", "reuse=test")])
def test_a_failed_grading_buys_no_reply_again(sums, adder, server, how):
    def with_a_stop(body):
        system, user = (message["content"] for message in body["messages"])
        if "with care" in system and "+" in user and (number := int(user.split()[0])) % 10 < 5:
            return completion(f"{number + 1}.", model=adder.model)
        return adder(body)

    server.intercept, command = with_a_stop, (BOTH, "env.grader=grade.py:grade")
    source = "def grade(reply, answer):\n    return {}(reply) == int(answer)\n"
    Path("grade.py").write_text(source.format("int"))
    (row,) = sums.play(*command).results["effects"]
    assert (row["withheld"]["cause"], "replay" in row["withheld"]["message"]) == ("missing", False)
    Path("grade.py").write_text(source.format("float"))
    server.intercept, adder.level, adder.bought = adder, 0, []
    (row,) = sums.play(*command, *how).results["effects"]
    assert (row["estimate"], "bounds" in row, adder.take()) == (0, False, [])


def test_a_study_that_reuses_one_with_a_failed_arm_checks_its_baseline(sums, adder, server):
    fail_half_with_the_skill(sums, adder, server)
    adder.level = 10
    assert gain(sums.play(BOTH, "study=second", "reuse=test").results) == 0


@pytest.mark.parametrize(("model", "in_doubt"), [("adder-1", []), ("adder-2", [{"drift": 1}])])
def test_a_task_in_flight_is_in_doubt_only_under_another_model(sums, adder, model, in_doubt):
    sums.play(BOTH, "concurrency=1")
    # As if the launch had been killed before its last reply.
    for kind in ("episodes", "calls", "transcripts"):
        (log,) = (sums.folder.path / kind).iterdir()
        log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))
    adder.take()
    adder.model = model
    means = sums.play(BOTH).results["means"]
    assert ([it["in_doubt"] for it in means if "in_doubt" in it], len(adder.take())) == (
        in_doubt,
        1,
    )


def test_a_study_that_is_played_again_for_its_cut_replies_is_not_offered(sums, adder, capsys):
    adder.before = lambda: completion("Let me", finish_reason="length")
    sums.play(BOTH, "executor.max_tokens=2")
    sums.plan(BOTH, "executor.max_tokens=2", "study=test-2")
    assert {it.doubt for it in sums.folder.episodes().values()} == {"cut_reply"}
    assert "reuse=" not in capsys.readouterr().out


def test_arms_that_were_asked_for_one_by_one_are_checked_too(sums, adder):
    sums.play(BOTH, f"max_cost={4 * A_CALL}")
    sums.play("content=none")
    adder.level = 9
    with pytest.raises(InputError, match="Ask for all of its cells"):
        sums.play("content=true")
    assert gain(sums.play(BOTH).results) == 0


def test_more_tasks_or_repeats_need_no_replay(sums, adder):
    sums.play(BOTH, "tasks=10")
    sums.play(BOTH, "repeats=2")
    assert len(adder.bought) == 4 * TASKS


@pytest.mark.parametrize(("level", "replayed"), [(5, SAMPLE), (9, TASKS)])
def test_under_another_grader_the_replies_are_compared(sums, adder, level, replayed):
    sums.play("content=none", "study=first")
    adder.take()
    adder.level = level
    results = sums.play(BOTH, "reuse=first", "env.grader=numeric").results
    assert (gain(results), len(adder.take())) == (0, TASKS + replayed)


def test_a_study_that_may_stop_early_replays_on_its_way(sums, adder):
    write(range(60))
    sums.play("content=none", "study=first")
    adder.level = 9
    results = sums.play(BOTH, "reuse=first", "stop.verdicts=gain", "analysis.margin=0.1").results
    assert (results["complete"], gain(results)) == (True, 0)


def test_a_simulated_model_is_not_replayed(studies):
    studies.play("content=none", "tasks=3")
    assert studies.play(BOTH, "tasks=3").results["complete"]
    assert studies.folder.replays().all == {}


def test_the_sample_reaches_into_a_large_family():
    families = dict(enumerate([*"abcdefghij" * 10, *"a" * 90]))
    assert drift.last_of_the_sample(families) == 114


@pytest.mark.parametrize(("tasks", "moved"), [(40, 0.15), (134, 0.05), (400, 0.02)])
def test_the_drift_that_is_hardest_to_see_seldom_passes_for_a_gain(tasks, moved):
    rates = simulate("deterministic", tasks, moved, simulations=2000)
    assert rates.helps < 0.04 < 0.4 < rates.helps_without_a_replay


def test_on_the_command_line_a_killed_replay_goes_on(sums, adder):
    def start(*arguments):
        command = [Path(sys.executable).with_name("skillrc"), *arguments]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)

    def run(*arguments):
        return start("run", "executor.tokenizer=words", "wandb.mode=disabled", *arguments)

    assert start("init").wait() == 0
    assert run("content=none", "study=first").wait() == 0
    adder.take()
    adder.level, arguments = 9, (BOTH, "study=second", "reuse=first", "concurrency=1")

    def kill():
        if len(adder.bought) >= 5:
            killed.send_signal(signal.SIGKILL)
            return failure(401, "No")
        return None

    adder.before, killed = kill, run(*arguments)
    assert killed.wait() == -signal.SIGKILL
    adder.before = lambda: None
    assert run(*arguments).wait() == 0
    results = json.loads(Path("outputs/second/results.json").read_text())
    assert (gain(results), len(adder.take())) == (0, 2 * TASKS)
