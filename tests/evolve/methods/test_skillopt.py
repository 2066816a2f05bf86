import json
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.base.settings import validate
from skillrc.evolve.methods.skillopt import Document, SkillOpt, StepEdit
from tests.support.evolution import ScriptedLab

BAD = "I would rather not."


def appending(*contents, **more):
    return {"edits": [{"op": "append", "content": it} for it in contents], **more}


def fresh_tips():
    numbers = count(1)
    return lambda sections: appending(f"tip{next(numbers)}")


def joined(sections):
    return {"edits": [it for patch in sections["patch"] for it in json.loads(patch)["edits"]]}


def by_tips(skill, case):
    return min(0.9, skill.count("tip") / 20)


def lab_of(score=by_tips, method=None, answers=(), **options):
    usual = {
        "SkillOptAnalysis": fresh_tips(),
        "SkillOptPatch": joined,
        "SkillOptRanking": {"numbers": [1, 2, 3, 4]},
        "SkillOptGuidance": {"guidance": "Go slowly."},
        "SkillOptMemory": {"memory": "Short edits work."},
    }
    return ScriptedLab(method or SkillOpt(), score, usual | dict(answers), **options)


@pytest.mark.parametrize(
    ("ranking", "kept"),
    [
        ({"numbers": [10, 10, 3, 7, 1, 2, 4]}, [9, 2, 6, 0]),
        ({"numbers": [0, 11]}, [0, 1, 2, 3]),
        (BAD, [0, 1, 2, 3]),
    ],
)
def test_ten_edits_are_cut_to_the_budget(ranking, kept):
    ten = appending(*(f"tip{n}" for n in range(10)))
    (skill,) = lab_of(answers={"SkillOptAnalysis": ten, "SkillOptRanking": ranking}).rounds(1)
    assert skill.body.split() == [f"tip{n}" for n in kept]


def test_the_budget_falls_by_a_cosine_and_then_stays():
    lab = lab_of(method=SkillOpt(tasks_per_step=5))
    lab.rounds(5)
    budgets = [int(it["edit_budget"][0]) for it in lab.requests("SkillOptAnalysis")]
    # 3 + cos(step * 22.5 degrees) is 3.92, 3.71, 3.38, 3, 2.62, 2.29, 2.08 and 2.
    assert budgets == [4, 4, 3, 3, 3, 2, 2, 2, 2, 2]
    with pytest.raises(InputError, match="last_edits"):
        validate(SkillOpt, {"last_edits": 5})


def test_a_tie_is_rejected_and_reaches_the_next_analyst_of_its_epoch():
    analysis = {"SkillOptAnalysis": appending("Hum.", patterns=["It guesses."])}
    lab = lab_of(lambda skill, case: 0.5, SkillOpt(tasks_per_step=4), analysis)
    assert not any(lab.rounds(2))
    assert (lab.decisions[0].accepted, lab.decisions[0].compared) == (False, 8)
    first, second, third, _ = lab.requests("SkillOptAnalysis")
    assert re.search(r"It guesses\..*rejected.*Hum\.", second["earlier_step"][0], re.DOTALL)
    assert "earlier_step" not in first | third


def test_failures_and_successes_are_analysed_apart_and_failures_come_first():
    def analysis(sections):
        (score,) = {re.search(r"Score: (\d)", it)[1] for it in sections["attempt"]}
        return appending(f"after {score}")

    def score(skill, case):
        return case.id in {f"train{n}" for n in range(10)}

    lab = lab_of(score, answers={"SkillOptAnalysis": analysis}, train=40)
    lab.rounds(1)
    sizes = [len(it["attempt"]) for it in lab.requests("SkillOptAnalysis")]
    assert sorted(sizes) == [2, 6, 8, 8, 8, 8]
    *of_one_kind, of_both = lab.requests("SkillOptPatch")
    assert sorted(len(it["patch"]) for it in of_one_kind) == [2, 4]
    assert [it["origin"] for it in joined(of_both)["edits"]] == ["failure"] * 4 + ["success"] * 2
    rollouts, asked = lab.method.effort(40, 8)
    assert len(lab.played) <= rollouts
    assert len(lab.asked) <= asked


def test_the_slow_update_enters_ungated_but_must_validate_to_be_the_checkpoint():
    def score(skill, case):
        return 0 if "Go slowly." in skill else by_tips(skill, case)

    lab = lab_of(score, train=30, method=SkillOpt(tasks_per_analyst=30))
    assert [it.body.split() for it in lab.rounds(3)] == [["tip1"], *[["tip1", "tip2"]] * 2]
    assert [it.accepted for it in lab.decisions[:3]] == [True] * 3
    assert lab.decisions[2].regressions == 8
    compared = lab.requests("SkillOptGuidance")[0]
    assert (compared["previous_skill"], compared["skill"]) == (["tip1"], ["tip1\n\ntip2"])
    assert [it.split()[0] for it in compared["comparison"]] == ["Improved."] * 20
    last = lab.requests("SkillOptAnalysis")[-1]
    assert last["protected_guidance"] == ["Go slowly."]
    assert last["optimizer_memory"] == ["Short edits work."]
    assert not any("Short edits" in sent for sent, *_ in lab.played)


def test_guidance_that_helps_is_in_the_checkpoint_unless_the_extra_gate_stops_it():
    async def gate(lab, before, after):
        return "Noise."

    def score(skill, case):
        return "Go slowly." in skill

    assert lab_of(score).rounds(2)[1].body.endswith("Go slowly.")
    lab = lab_of(score, gate=gate)
    assert not lab.rounds(2)[1]
    assert lab.decisions[-1].gate == "stopped"


def test_step_edits_cannot_alter_the_protected_block():
    edits = [
        {"op": "delete", "target": "Go slowly.", "content": None},
        {"op": "replace", "target": "## Standing guidance", "content": "Gone."},
        {"op": "insert_after", "target": "Go slowly.", "content": "Or not."},
        {"op": "append", "content": "tip"},
    ]
    start = "Look.\n\n## Standing guidance\n\nGo slowly."
    (skill,) = lab_of(answers={"SkillOptAnalysis": {"edits": edits}}, start=start).rounds(1)
    assert skill.body == "Look.\n\ntip\n\n## Standing guidance\n\nGo slowly."


PIECES = st.lists(st.sampled_from(["a", "keep", "\n", "## Standing guidance", " "])).map("".join)
OPS = st.sampled_from(["append", "insert_after", "replace", "delete"])


@settings(max_examples=40)
@given(st.lists(st.builds(StepEdit, op=OPS, target=PIECES, content=PIECES), max_size=4))
def test_any_edits_leave_the_guidance_at_the_end(edits):
    body = Document("a keep\na", "keep a").edited(edits).draft.body
    assert body.endswith("## Standing guidance\n\nkeep a")


@pytest.mark.parametrize(
    ("op", "target", "expected"),
    [
        ("insert_after", "two", "one\ntwo words\nnew\nthree"),
        ("insert_after", "four", "one\ntwo words\nthree\n\nnew"),
        ("replace", "two", "one\nnew words\nthree"),
        ("replace", "", "one\ntwo words\nthree"),
        ("delete", "two words", "one\nthree"),
        ("delete", "rds", "one\ntwo wo\nthree"),
    ],
)
def test_operations(op, target, expected):
    edit = StepEdit(op=op, target=target, content="new")
    assert Document("one\ntwo words\nthree").edited([edit]).text == expected


@pytest.mark.parametrize(
    ("form", "tips", "accepted"),
    [
        ("SkillOptAnalysis", 0, [False, False, True]),
        ("SkillOptPatch", 4, [True, True, True]),
        ("SkillOptGuidance", 4, [True, True, False]),
        ("SkillOptMemory", 4, [True, True, True]),
    ],
)
def test_an_unusable_reply_ends_in_a_rejection_or_a_fallback(form, tips, accepted):
    lab = lab_of(answers={form: BAD}, train=16)
    assert lab.rounds(2)[1].body.count("tip") == tips
    assert [it.accepted for it in lab.decisions] == accepted


@pytest.mark.parametrize("score", [0, 1])
def test_two_tasks_that_are_all_won_or_all_lost(score):
    lab = lab_of(lambda skill, case: score, train=2)
    assert not any(lab.rounds(2))
    assert [it.accepted for it in lab.decisions] == [False, False, True]


def test_at_the_token_limit_nothing_longer_is_run_and_the_analysts_are_told():
    lab = lab_of(start="word " * 4096)
    assert lab.rounds(2) == [lab.lab.start] * 2
    assert {sent for sent, *_ in lab.played} == {lab.lab.start.body}
    assert "over the limit" in lab.requests("SkillOptAnalysis")[1]["format_warning"][0]
