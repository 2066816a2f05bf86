"""Studies with looks and several runs a task, whose arms and executors stop one by one."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import analyze
from skillrc.audit.results import analyze_study
from skillrc.kinds import status_of
from skillrc.report.files import outcomes_csv
from skillrc.store.plan import Stopping
from tests.support.mirroring import but_for_the_address
from tests.support.outcomes import warning
from tests.support.server import completion
from tests.support.stopping import BOTH, ITEMS, answering, ask_questions, asked, item_of
from tests.support.studies import ARMS, design_of, preview
from tests.wandb.test_contents import listed, read_back, runs_of

slow = pytest.mark.slow


@pytest.fixture
def study(studies):
    return ask_questions(studies)


def arm_of(body):
    system = body["messages"][0]["content"]
    return "true" if ITEMS[0] in system else "placebo" if "twice" in system else "none"


def by_arm(is_right):
    def intercept(body):
        item = item_of(body)
        return completion("yes" if item is not None and is_right(item, arm_of(body)) else "no")

    return intercept


def calls(server):
    return Counter(arm_of(it) for it in server.requests if item_of(it) is not None)


def effects(results, executor="gpt"):
    return {it["effect"]: it for it in results["effects"] if it["executor"] == executor}


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(1, 3), st.integers(1, 3))
def test_each_round_has_every_task_once_and_the_pairs_evenly(tasks, pairs, repeats):
    names = tuple("abc"[:pairs])
    rule = Stopping(verdicts=(), looks=(tasks * pairs * repeats,), pairs=names, repeats=repeats)
    runs = [(task, pair, n) for task in range(tasks) for pair in names for n in range(repeats)]
    order = sorted(runs, key=lambda it: rule.step(*it))
    assert [rule.step(*it) for it in order] == [*range(len(runs))]
    for start in range(0, len(order), tasks):
        one_round = order[start : start + tasks]
        assert [it[0] for it in one_round] == [*range(tasks)]
        counts = [sum(it[1] == pair for it in one_round) for pair in names]
        assert max(counts) - min(counts) <= 1


def test_no_task_is_played_twice_before_all_are_played_once(study, server):
    server.intercept = answering(lambda item, with_skill: with_skill and item % 3 == 0)
    results = study.play("repeats=3").results
    gain, played = effects(results)["gain"], asked(server)
    assert (gain["verdict"], results["complete"]) == ("helps", True)
    assert len(set(played)) == min(len(played), 100)
    assert results["stopping"]["episodes_saved"] == 300 - len(played) >= 200
    assert "of 150 episodes an arm" in warning(results, "stopped")


@slow
def test_an_arm_stops_when_its_own_verdict_is_in(study, server, tmp_path):
    order = [int(it.id[1:]) for it in study.plan(ARMS).tasks]
    only_the_skill = {*order[2::3]}
    server.intercept = by_arm(
        lambda item, arm: arm == "true" or (arm == "placebo" and item not in only_the_skill)
    )
    command = (ARMS, "stop.verdicts=gain,content")
    analysis = study.play(*command)
    results, found = analysis.results, effects(analysis.results)
    assert calls(server) == {"none": 10, "true": 30, "placebo": 30}
    assert {name: (it["look"], it["tasks"], it["verdict"]) for name, it in found.items()} == {
        "gain": (1, 10, "helps"),
        "context": (1, 10, "undecided"),
        "content": (3, 30, "helps"),
    }
    assert found["content"]["estimate"] == pytest.approx(10 / 30)
    assert (results["complete"], results["stopping"]["episodes_saved"]) == (True, 80)
    assert "none (gpt) at look 1" in warning(results, "stopped")
    assert status_of(study.folder)["planned"] == 70

    assert study.play(*command).results == results
    assert preview(design_of(*study.command(*command)), print)[1][0].planned == 70
    assert calls(server).total() == 70
    (table := tmp_path / "outcomes.csv").write_text(outcomes_csv(analysis.outcomes.table))
    assert analyze(table)["effects"] == results["effects"]
    runs = map(listed, runs_of(study.folder))
    assert but_for_the_address(analyze_study(read_back([*runs])).results) == results


@slow
def test_a_control_that_stops_first_keeps_its_mean_and_its_effects(study, server):
    order = [int(it.id[1:]) for it in study.plan(ARMS).tasks]
    hard = {*order[2::3]}
    server.intercept = by_arm(
        lambda item, arm: arm == "true" or (arm == "none" and item not in hard)
    )
    results = study.play(ARMS, "stop.verdicts=gain,content").results
    assert calls(server) == {"none": 30, "true": 30, "placebo": 10}
    means = {it["content"]: (it["tasks"], it["mean"]) for it in results["means"]}
    assert means == {"none": (30, pytest.approx(2 / 3)), "placebo": (10, 0), "true": (30, 1)}
    assert results["complete"]


@slow
@pytest.mark.parametrize("together", [False, True], ids=["one job at a time", "together"])
def test_an_executor_stops_while_another_plays_to_the_end(study, server, vllm, together):
    order = [int(it.id[1:]) for it in study.plan().tasks]
    server.intercept = answering(lambda item, with_skill: with_skill)
    vllm.intercept = answering(lambda item, with_skill: with_skill and item in order[3::7])
    results = study.play(*BOTH, "jobs=4", "max_cost=5", together=together).results
    assert (len(asked(server)), len(asked(vllm)), results["complete"]) == (20, 100, True)
    assert [it["look"] for it in results["effects"]] == [1, 5]
    assert (results["stopping"]["reason"], results["stopping"]["episodes_saved"]) == (None, 80)
    assert status_of(study.folder)["state"] == "finished"


@slow
def test_a_study_that_is_capped_in_its_second_round_buys_nothing_twice(study, server):
    server.intercept = answering(lambda item, with_skill: with_skill and item % 7 == 0)
    capped = study.play("repeats=2", "stop.early=false", "max_cost=0.009").results
    assert 100 < len(asked(server)) < 200
    assert (capped["tasks"], capped["complete"]) == (50, False)
    assert study.play("repeats=2", "stop.early=false").results["complete"]
    assert {*Counter(asked(server)).values()} == {2}


def none_stops_first(study, server):
    """Gain is in at the first look, and content at the third."""
    hard = {int(it.id[1:]) for it in study.plan(ARMS).tasks[2::3]}
    server.intercept = by_arm(
        lambda item, arm: arm == "true" or (arm != "none" and item not in hard)
    )
    return ARMS, "stop.verdicts=gain,content"


@slow
def test_an_arm_that_goes_on_later_meets_a_server_that_is_checked_for_drift(study, server):
    command = none_stops_first(study, server)
    study.play(*command)
    server.intercept = by_arm(lambda item, arm: False)
    results = study.play(*command, "stop.early=false").results
    assert warning(results, "replayed")
    # Only the first ten tasks had all their arms on the old server.
    assert effects(results)["gain"]["estimate"] == pytest.approx(10 / 50)


@slow
def test_an_arm_plays_on_until_its_replay_is_settled(study, server):
    command = none_stops_first(study, server)
    study.play("study=base", "stop.verdicts=null")
    results = study.play(*command, "reuse=base").results
    assert (results["complete"], effects(results)["content"]["verdict"]) == (True, "helps")
    bought = calls(server)
    assert study.play(*command, "reuse=base").results == results
    assert calls(server) == bought


@slow
def test_a_part_that_names_its_executor_otherwise_is_played(study, server):
    server.intercept = answering(lambda item, with_skill: with_skill)
    study.play("executor.temperature=0.5,0.7", "max_cost=0.0005")
    before = len(asked(server))
    study.play("executor.temperature=0.5")
    assert len(asked(server)) > before + 10


@slow
def test_a_regrade_or_another_executor_leaves_a_stopped_arm_as_it_is(study, server, vllm):
    command = none_stops_first(study, server)
    before = effects(study.play(*command).results)
    last, file = study.folder.plan().tasks[-1].id[1:], study.output_dir.parent / "tasks.csv"
    file.write_text(file.read_text().replace(f"item {last}?,yes", f"item {last}?,no"))
    assert effects(study.play(*command).results) == before
    vllm.intercept = server.intercept
    results = study.play(*command, *BOTH).results
    assert (results["complete"], calls(server).total(), calls(vllm).total()) == (True, 70, 70)
    assert study.play(*command, *BOTH, "stop.early=false").results["effects"][0]["tasks"] == 50
