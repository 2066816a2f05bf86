import asyncio

import pytest

from skillrc.evolve import Case, Draft
from skillrc.evolve.methods.gso import NEUTRAL, Gso
from tests.support.evolution import ScriptedLab

ANSWERS = {
    "GsoTaskSkill": lambda it: {"skill": f"For {it['task'][0]}: {it['meta_skill'][0].split()}"},
    "GsoDiagnosis": {"component": "result_checking", "evidence": "Nothing was checked."},
    "GsoRevision": {"text": "## Result checking\nREVISED"},
}


def lab_with(before, after, **options):
    """The scores on validation, without the revision and with it. Training always fails."""

    def score(skill, case):
        if case.id.startswith("train"):
            return 0
        return (after if "REVISED" in skill else before)[int(case.text.split()[1])]

    return ScriptedLab(Gso(), score, dict(ANSWERS), validation=len(before), **options)


@pytest.mark.parametrize(
    ("repairs", "regressions", "passes"), [(2, 1, False), (0, 0, False), (3, 1, True), (1, 0, True)]
)
def test_repairs_must_be_more_than_twice_the_regressions(repairs, regressions, passes):
    lab = lab_with([0] * repairs + [1] * regressions + [1], [1] * repairs + [0] * regressions + [1])
    (checkpoint,), (decision,) = lab.rounds(1), lab.decisions
    assert (decision.repairs, decision.regressions) == (repairs, regressions)
    assert decision.accepted == ("REVISED" in checkpoint.body) == passes


@pytest.mark.parametrize(
    ("after", "passes"),
    [([0.8, 0.2, 0.2], True), ([0.3, 0.3, 0.1], False), ([0.4, 0.2, 0.2], False)],
)
def test_graded_scores_count_by_their_size(after, passes):
    lab = lab_with([0.2, 0.2, 0.3], after)
    lab.rounds(1)
    assert lab.decisions[0].accepted == passes


def test_a_candidate_differs_in_one_component_and_keeps_the_starting_skill():
    lab = lab_with([0], [1], start="My own advice.")
    (checkpoint,) = lab.rounds(1)
    first = lab.requests("GsoTaskSkill")[0]["meta_skill"][0]
    assert first.startswith("My own advice.")
    assert first.count("\n## ") == 6
    assert checkpoint.body == first.replace(NEUTRAL["Result checking"], "REVISED")


def test_each_task_has_its_own_writer_call_and_no_generated_skill_is_kept():
    lab = lab_with([0, 0], [1, 1], train=3)
    (checkpoint,) = lab.rounds(1)
    calls = lab.requests("GsoTaskSkill")
    assert all(call.keys() == {"meta_skill", "task"} for call in calls)
    assert len({str(call) for call in calls}) == len(calls) == 3 + 2 * 2
    assert all(sent.startswith(f"For {case.text}:") for sent, case, _ in lab.played)
    assert "For " not in str(checkpoint) + str([call["meta_skill"] for call in calls])
    own = asyncio.run(lab.method.prepare(checkpoint, "unseen", lab.desk))
    assert own.body.startswith("For unseen:")


def test_the_diagnoser_sees_training_failures_with_their_skills_and_what_was_rejected():
    train = (Case("train0", "f", "easy"), Case("train1", "f", "hard"))
    lab = ScriptedLab(Gso(), lambda skill, case: case.text == "easy", ANSWERS, train=train)
    lab.rounds(2)
    first, second = lab.requests("GsoDiagnosis")
    (failure,) = first["failure"]
    assert "For hard:" in failure
    assert "Task: hard" in failure
    assert second["earlier_revision"][0].startswith("Rejected. Result checking")


@pytest.mark.parametrize("reply", ["No.", {"skill": "word " * 5000}, {"skill": "[a](../a.md)"}])
def test_an_unusable_or_faulty_skill_means_none_for_that_task(reply):
    lab = ScriptedLab(Gso(), None, {"GsoTaskSkill": reply})
    assert asyncio.run(lab.method.prepare(Draft(body="Guide."), "task", lab.desk)) == Draft()


@pytest.mark.parametrize("form", ANSWERS)
def test_an_unusable_reply_is_a_rejection(form):
    lab = lab_with([0], [1], train=2)
    lab.answers[form] = "No."
    first, second = lab.rounds(2)
    assert first == second
    assert [it.accepted for it in lab.decisions] == [False, False]


def test_it_stops_when_nothing_fails():
    lab = ScriptedLab(Gso(), lambda skill, case: 1, ANSWERS)
    assert len(lab.rounds(3)) == 1
    assert not lab.requests("GsoDiagnosis")


def test_a_starting_skill_at_the_token_limit_is_kept():
    lab = lab_with([0], [1], start=("word " * 4095).strip(), train=2)
    lab.answers["GsoTaskSkill"] = {"skill": "Short."}
    assert lab.rounds(1) == [lab.lab.start]
    assert "over the limit" in lab.decisions[0].reason
