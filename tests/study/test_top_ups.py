"""More tasks or repeats for a study that has results."""

import numpy as np
import pytest
from scipy import stats

from skillrc import InputError, analyze
from skillrc.report.files import outcomes_csv
from tests.support.outcomes import warning
from tests.support.stopping import answering, ask_questions, asked

slow = pytest.mark.slow


@pytest.fixture
def study(studies):
    study = ask_questions(studies)
    study.arguments.remove("stop.verdicts=gain")
    return study


def repairing(study, server, places):
    """Lets the skill repair the tasks at these places in the playing order."""
    order = [int(it.id[1:]) for it in study.plan().tasks]
    repaired = {order[place] for place in places}
    server.intercept = answering(lambda item, with_skill: with_skill and item in repaired)


def by_hand(repaired, tasks, confidence):
    differences = np.array([1] * repaired + [0] * (tasks - repaired) + [1, -1], float)
    return pytest.approx(tuple(stats.ttest_1samp(differences, 0).confidence_interval(confidence)))


def gain(results):
    row = results["effects"][0]
    return row["verdict"], (row["low"], row["high"])


def kinds(results):
    return {it["kind"] for it in results["warnings"]}


def test_each_top_up_is_stricter_and_buys_only_what_is_new(study, server, tmp_path):
    repairing(study, server, [0, 1, *range(16, 40)])
    assert gain(study.play("tasks=10").results) == ("undecided", by_hand(2, 10, 0.95))
    assert gain(study.play("tasks=20").results) == ("undecided", by_hand(6, 20, 0.996))
    analysis = study.play("tasks=40")
    results = analysis.results
    assert gain(results) == ("helps", by_hand(26, 40, 0.999))
    assert results["top_ups"] == [{"tasks": 10, "repeats": 1}, {"tasks": 20, "repeats": 1}]
    assert "99.90%" in warning(results, "topped_up")
    assert "enlarged" not in kinds(results)
    assert study.play("tasks=20").results == results
    assert len(asked(server)) == len(set(asked(server))) == 80
    (table := tmp_path / "outcomes.csv").write_text(outcomes_csv(analysis.outcomes.table))
    assert analyze(table)["effects"] == results["effects"]


@slow
def test_a_verdict_that_was_in_keeps_its_level_only_while_it_stands(study, server):
    repairing(study, server, range(7))
    assert gain(study.play("tasks=20").results)[0] == "helps"
    results = study.play("tasks=30").results
    assert (gain(results), results["effects"][0]["top_up"]) == (("helps", by_hand(7, 30, 0.95)), 0)
    server.intercept = answering(lambda item, with_skill: not with_skill)
    verdict, (low, high) = gain(study.play("tasks=36").results)
    assert (verdict, high - low > 0.6) == ("undecided", True)


@slow
def test_a_trial_too_small_for_a_verdict_costs_nothing(study, server):
    repairing(study, server, range(7))
    study.play("tasks=3")
    results = study.play("tasks=30").results
    assert gain(results) == ("helps", by_hand(7, 30, 0.95))
    assert not kinds(results) & {"enlarged", "topped_up"}


@slow
def test_more_repeats_are_a_top_up_and_more_arms_are_marked(study, server):
    repairing(study, server, range(2))
    study.play("tasks=10")
    results = study.play("tasks=10", "repeats=2").results
    assert (gain(results), len(asked(server))) == (("undecided", by_hand(2, 10, 0.996)), 40)
    results = study.play("tasks=12", "repeats=2", "content=none,true,placebo").results
    assert kinds(results) >= {"enlarged", "topped_up"}


@slow
def test_a_study_with_looks_is_topped_up_too(study, server):
    server.intercept = answering(lambda item, with_skill: item % 2 == with_skill)
    first = study.play("tasks=40", "stop.verdicts=gain").results
    assert first["stopping"]["reason"] == "out_of_reach"
    results = study.play("stop.verdicts=gain").results
    assert (results["tasks"], results["complete"], results["stopping"]) == (50, True, None)
    assert study.play("stop.verdicts=gain").results == results
    assert len(asked(server)) == len(set(asked(server))) == 100


@slow
def test_under_the_papers_rule_a_study_that_grows_is_marked(study, server):
    repairing(study, server, range(2))
    study.play("tasks=10", "analysis.rule=paper")
    assert "enlarged" in kinds(study.play("tasks=20", "analysis.rule=paper").results)
    looks = ("study=looks", "analysis.rule=paper", "stop.verdicts=gain")
    study.play(*looks, "tasks=20")
    with pytest.raises(InputError, match="cannot grow"):
        study.plan(*looks)


@slow
def test_a_top_up_beside_a_stopped_study_does_not_loosen_it(study, server):
    server.intercept = answering(lambda item, with_skill: with_skill)
    stopped = study.play("stop.verdicts=gain", "repeats=3").results
    for tasks in (10, 12):
        study.play("study=other", "executor.temperature=0.5", f"tasks={tasks}")
    joined = analyze([study.folder.path, study.output_dir / "other"])
    assert gain(joined) == gain(stopped)
    assert kinds(joined) >= {"stopped", "topped_up"}
