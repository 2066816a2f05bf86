import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from skillrc.evolve import Case, Draft
from skillrc.evolve.methods.skillgen import SkillGen, clusters, nearest_pairs
from tests.support.evolution import ScriptedLab, evolve


def skill_of(text):
    return {"abstract": text, "context": "Here.", "successes": "Do.", "failure_lessons": "Avoid."}


ANSWERS = {
    "SkillGenOverview": {"overview": "Chores."},
    "SkillGenSummary": {"summary": "Tried."},
    "SkillGenFailurePattern": {"cause": "Haste.", "correct_behaviour": "Wait."},
    "SkillGenSuccessPattern": {"technique": "Care.", "procedure": "Look."},
    "SkillGenContrast": {"same_type": True, "analysis": "It looked."},
    "SkillGenOutline": {"outline": ["Waiting."]},
    "SkillGenSkill": lambda it: skill_of("v" + it.get("latest_skill", [""])[0].split("\n")[0]),
    "SkillGenReview": {"reason": "Unsure.", "effect": "unclear", "suggestion": "Be brief."},
    "SkillGenAdvice": {"soften": [{"advice": "Less.", "cases": [1]}]},
}


def number(case):
    return int(case.text.split()[1])


def moving(repairs, regressions):
    """Without a skill, the even tasks are won."""

    def score(sent, case):
        half, is_odd = divmod(number(case), 2)
        return (half < repairs if is_odd else half >= regressions) if sent else not is_odd

    return score


def lab_of(score, answers=None, method=None, **others):
    return ScriptedLab(method or SkillGen(), score, ANSWERS | (answers or {}), **others)


@pytest.mark.parametrize(
    ("tasks", "repairs", "regressions", "passes"),
    [(40, 5, 3, False), (40, 5, 2, True), (60, 3, 0, True), (61, 3, 0, False), (61, 4, 0, True)],
)
def test_a_pass_needs_a_net_gain_of_three_or_a_twentieth(tasks, repairs, regressions, passes):
    lab = lab_of(moving(repairs, regressions), validation=tasks)
    assert bool(lab.rounds(1)[0]) == passes
    [it] = lab.decisions
    assert (it.accepted, it.repairs, it.regressions) == (passes, repairs, regressions)


@pytest.mark.parametrize(("step", "passes"), [(0.01, False), (0.3, True)])
def test_graded_gains_count_by_their_size(step, passes):
    lab = lab_of(lambda sent, case: 0.4 + step * bool(sent), validation=10)
    assert bool(lab.rounds(1)[0]) == passes


def test_it_stops_at_the_first_pass():
    lab = lab_of(lambda sent, case: sent.startswith("vv"))
    first, second = lab.rounds(9)
    assert first == Draft()
    headings = [line for line in second.body.splitlines() if line.startswith("## ")]
    assert headings == ["## Context", "## What works", "## Lessons from failures"]


def test_with_no_pass_it_refines_the_latest_on_one_baseline_and_deploys_no_skill():
    def first_is_best(sent, case):
        return moving(2 if sent.startswith("v\n") else 0, 0)(sent, case)

    lab = lab_of(first_is_best, method=SkillGen(sample=12), validation=16, start="Mine.")
    assert lab.rounds(20) == [Draft()] * 8
    first, *later = lab.requests("SkillGenSkill")
    assert (first["starting_skill"], first["outline"]) == (["Mine."], ["- Waiting."])
    assert [it["latest_skill"][0].split()[0] for it in later] == ["v" * n for n in range(1, 8)]
    assert all("Less." in it["advice"][0] for it in later)
    baseline = [case for sent, case, _ in lab.played if not sent]
    assert len(baseline) == len(set(baseline)) == 8 + 12
    assert {case for sent, case, _ in lab.played if sent} == set(baseline) - set(lab.lab.train)
    assert len(lab.requests("SkillGenSummary")) == 8
    assert len(lab.requests("SkillGenOutline")) == 1


def test_only_repaired_regressed_and_still_failing_cases_are_reviewed():
    lab = lab_of(moving(1, 2), validation=10)
    lab.rounds(2)
    outcomes = sorted(it["outcome"][0] for it in lab.requests("SkillGenReview"))
    assert outcomes == ["regressed"] * 2 + ["repaired"] + ["still failing"] * 4
    assert len(lab.requests("SkillGenAdvice")[0]["review"]) == 7


def test_a_contrast_gets_the_nearest_success_and_counts_only_for_one_type():
    def contrast(sections):
        [failure] = sections["failed_attempt"]
        return {"same_type": "oven" in failure, "analysis": failure.splitlines()[0]}

    texts = ("won oven bread", "won river canoe", "lost river raft", "lost oven cake")
    train = tuple(Case(f"t{n}", "", text) for n, text in enumerate(texts))
    lab = lab_of(lambda sent, case: "won" in case.text, {"SkillGenContrast": contrast}, train=train)
    lab.rounds(1)
    pairs = {
        (it["failed_attempt"][0].split()[3], it["successful_attempt"][0].split()[3])
        for it in lab.requests("SkillGenContrast")
    }
    assert pairs == {("raft", "canoe"), ("cake", "bread")}
    assert lab.requests("SkillGenOutline")[0]["contrast"] == ["Task: lost oven cake"]


def test_the_closest_pair_is_first():
    failures, successes = np.array([[0.6, 0.8], [1, 0]]), np.eye(2)
    assert nearest_pairs(failures, successes) == [(1, 0), (0, 1)]


@pytest.mark.parametrize(("rows", "expected"), [(1, 1), (10, 2), (45, 3), (200, 8)])
def test_there_are_two_to_eight_clusters_of_about_fifteen(rows, expected):
    vectors = np.random.default_rng(0).normal(size=(rows, 3))
    assert len(clusters(vectors, 15, random.Random(0))) == expected


def test_clusters_are_the_planted_groups():
    vectors = np.eye(3)[np.arange(45) % 3] + np.random.default_rng(0).normal(0, 0.05, (45, 3))
    found = clusters(vectors, 15, random.Random(0))
    assert [sorted(it) for it in found] == [[*range(n, 45, 3)] for n in range(3)]


@hypothesis_settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), max_size=20), st.integers(1, 5))
def test_each_trajectory_is_in_one_cluster(rows, size):
    found = clusters(np.array(rows, dtype=float), size, random.Random(0))
    assert sorted(row for it in found for row in it) == [*range(len(rows))]


def test_with_no_failure_it_asks_nothing_and_deploys_no_skill():
    lab = lab_of(lambda sent, case: True, start="Mine.")
    assert lab.rounds(3) == [Draft()]
    assert not lab.asked


def test_it_does_not_refine_where_no_skill_could_pass():
    lab = lab_of(lambda sent, case: bool(sent), train=2, validation=2)
    assert lab.rounds(9) == [Draft()]
    assert "No skill can pass" in lab.decisions[0].reason


def test_a_pass_that_the_gate_stops_is_refined_further():
    async def gate(lab, before, after):
        return None if after.body.startswith("vv") else "Noise."

    lab = lab_of(lambda sent, case: bool(sent), gate=gate)
    assert [bool(it) for it in lab.rounds(9)] == [False, True]


@pytest.mark.parametrize("form", sorted(ANSWERS.keys() - {"SkillGenSkill"}))
def test_it_goes_on_without_any_one_kind_of_reply(form):
    lab = lab_of(lambda sent, case: sent.startswith("vv") or not number(case), {form: "No."})
    assert [bool(it) for it in lab.rounds(9)] == [False, True]
    assert lab.requests(form)


@pytest.mark.parametrize("reply", ["No.", skill_of("word " * 4100)], ids=["no form", "too long"])
def test_a_skill_that_cannot_be_used_is_rejected_and_never_played(reply):
    lab = lab_of(lambda sent, case: bool(sent), {"SkillGenSkill": reply})
    assert lab.rounds(2) == [Draft()] * 2
    assert [it.accepted for it in lab.decisions] == [False] * 2
    assert not any(sent for sent, _, _ in lab.played)


@pytest.mark.slow
def test_it_learns_the_depot_and_an_enlarged_study_has_the_same_checkpoints(tmp_path):
    [rounds] = evolve(tmp_path / "rules", "method=skillgen", "tasks=40", "rounds=1").values()
    assert sum(rounds[1].scores) > 2 * sum(rounds[0].scores)
    arguments = ("method=skillgen", "tasks=40", "refiner.learns=cases")
    whole = evolve(tmp_path / "whole", *arguments, "rounds=4")["skillgen"]
    evolve(tmp_path / "parts", *arguments, "rounds=1")
    parts = evolve(tmp_path / "parts", *arguments, "rounds=4")["skillgen"]
    assert [(it.skill, it.effort) for it in parts] == [(it.skill, it.effort) for it in whole]
