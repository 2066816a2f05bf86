import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.evolve import Case, Draft, Rollout
from skillrc.evolve.methods.expel import (
    FILE,
    MOST_CHARACTERS,
    Expel,
    Operation,
    Rule,
    files_of,
    voted,
)
from skillrc.evolve.purchases import clipped
from tests.support.evolution import ScriptedLab, evolve

REFLECTION = {"reflection": "Look first."}
TOPICS = ("heat the egg", "cool the wine", "clean the knife", "heat the soup", "cool the beer")


def add(text):
    return {"op": "add", "text": text}


def vote(rules, *operations):
    return voted([Rule(*it) for it in rules], [Operation(**it) for it in operations], 20)


def lab_of(score, critique=None, reflection=REFLECTION, method=None, **others):
    critique = {"operations": [add("Be careful.")]} if critique is None else critique
    answers = {"ExpelReflection": reflection, "ExpelCritique": critique}
    return ScriptedLab(method or Expel(), score, answers, **others)


def needs_a_note(sent, case):
    return "Look first." in sent


def always(sent, case):
    return True


def prepared(task, solved, body="Rules.", count=2):
    files = files_of(Rollout(Case(it, "", it), 1, solved[it], "", Draft()) for it in solved)
    method, desk = Expel(demonstrations=count), lab_of(always).desk
    return asyncio.run(method.prepare(Draft(body=body, files=files), task, desk))


def test_a_new_rule_survives_one_removal_and_not_two():
    removal = {"op": "remove", "rule": 1}
    once = vote(vote([], add("Look.")), removal)
    assert once == [("Look.", 1)]
    assert vote(once, removal) == []


def test_agreeing_and_editing_add_a_vote_and_rules_sort_by_votes():
    edit = {"op": "EDIT", "rule": 3, "text": "C,\nif so."}
    rules = vote([("A.", 2), ("B.", 2), ("C.", 3)], {"op": "agree", "rule": 2}, edit)
    assert rules == [("C, if so.", 4), ("B.", 3), ("A.", 2)]


@pytest.mark.parametrize(("count", "left"), [(24, 4), (25, 2)])
def test_a_removal_takes_three_votes_from_25_rules(count, left):
    rules = vote([(f"Rule {n}.", 5) for n in range(count)], {"op": "remove", "rule": 1})
    assert rules[-1] == ("Rule 0.", left)


def test_duplicates_unknown_numbers_and_a_fifth_operation_are_ignored():
    operations = [add("look"), add("B."), add("B."), {"op": "remove", "rule": 2}, add("C.")]
    assert vote([("Look.", 2)], *operations) == [("Look.", 2), ("B.", 2)]


@hypothesis_settings(max_examples=25)
@given(
    st.lists(
        st.lists(
            st.fixed_dictionaries(
                {
                    "op": st.sampled_from(["add", "agree", "edit", "remove"]),
                    "rule": st.integers(-1, 4),
                    "text": st.sampled_from("ABCD."),
                }
            ),
            max_size=5,
        ),
        max_size=6,
    )
)
def test_rules_stay_distinct_sorted_and_above_zero(critiques):
    rules = []
    for operations in critiques:
        rules = vote(rules, *operations)
    votes = [it.votes for it in rules]
    assert votes == sorted(votes, reverse=True)
    assert all(it > 0 for it in votes)
    assert len({it.text for it in rules}) == len(rules)


def test_a_task_that_is_never_solved_gets_three_retries_and_no_critique():
    lab = lab_of(lambda sent, case: case.id == "train0", train=2)
    lab.rounds(1)
    tries = [(n, sent.count("Look first.")) for sent, case, n in lab.played if case.id == "train1"]
    assert tries == [(0, 0), (1, 1), (2, 2), (3, 3)]
    [critique] = lab.requests("ExpelCritique")
    assert "train 0" in str(critique)
    assert "train 1" not in str(critique)


def test_with_all_tasks_lost_it_proposes_nothing_and_stops():
    lab = lab_of(lambda sent, case: 0.9, train=2)
    assert lab.rounds(3) == []
    assert not lab.requests("ExpelCritique")
    assert [it.accepted for it in lab.decisions] == [False]


def test_pass_score_makes_a_graded_score_a_success():
    lab = lab_of(lambda sent, case: 0.9, train=2, method=Expel(pass_score=0.8))
    assert "Be careful." in lab.rounds(1)[0].body
    assert not lab.requests("ExpelReflection")


def test_pairs_come_before_groups_and_each_critique_sees_the_rules_so_far():
    def another(sections):
        return {"operations": [add(f"Rule {len(sections.get('rule', []))}.")]}

    lab = lab_of(needs_a_note, another, train=22)
    [skill] = lab.rounds(1)
    asked = lab.requests("ExpelCritique")
    assert [len(it.get("rule", [])) for it in asked] == [*range(25)]
    for it in asked[:22]:
        [failure], [success] = it["failed_attempt"], it["successful_attempt"]
        assert failure.splitlines()[0] == success.splitlines()[0]
    assert [len(it["successful_attempt"]) for it in asked[22:]] == [8, 7, 7]
    assert "Look first." not in skill.body


def test_a_trajectory_is_paid_for_once():
    lab = lab_of(lambda sent, case: case.id == "train0" and needs_a_note(sent, case), train=2)
    assert len(lab.rounds(5)) == 1
    assert len(lab.requests("ExpelCritique")) == 2
    assert len(lab.requests("ExpelReflection")) == 1 + 3


def test_votes_go_back_when_the_gate_stops_the_edit():
    verdicts = iter(["Noise.", None])

    async def gate(lab, before, after):
        return next(verdicts)

    lab = lab_of(always, train=2, gate=gate)
    first, second = lab.rounds(5)
    assert first == Draft()
    assert "Be careful." in second.body
    assert [it.get("rule") for it in lab.requests("ExpelCritique")] == [None, None]


@pytest.mark.parametrize("reply", ["No.", {"operations": [add("See [it](../secret.md).")]}])
def test_unusable_replies_leave_the_skill_and_are_not_asked_for_ever(reply):
    lab = lab_of(lambda sent, case: case.id == "train0", reply, "No.", train=2, start="Mine.")
    assert lab.rounds(9) == [Draft(body="Mine.")] * 2
    assert not any(it.accepted for it in lab.decisions)


def test_at_the_token_limit_the_last_rules_go_and_retries_keep_their_notes():
    start, critique = "word " * 4085, {"operations": [add("First rule."), add("long " * 20)]}
    note = {"reflection": "Look first. " * 9}
    lab = lab_of(needs_a_note, critique, note, train=2, start=start)
    [skill] = lab.rounds(1)
    assert skill.body.startswith(start.strip())
    assert skill.body.endswith("- First rule.")
    assert not any(lab.lab.fault(Draft(body=sent)) for sent, _, _ in lab.played)


def test_different_tasks_get_different_demonstrations():
    solved = {it: f"> solved {n}" for n, it in enumerate(TOPICS)}
    for task, expected in [("heat the rice", {0, 3}), ("cool the milk", {1, 4})]:
        skill = prepared(task, solved)
        assert {n for n in range(5) if f"> solved {n}" in skill.body} == expected
        assert not skill.files


@pytest.mark.parametrize("task", ["heat the egg", "heat the egg " * 100])
def test_a_task_never_gets_its_own_trajectory(task):
    skill = prepared(task, {clipped(task, 200): "> own", "cool the wine": "> other"})
    assert "> other" in skill.body
    assert "> own" not in skill.body


def test_a_demonstration_that_does_not_fit_gives_way_to_the_next():
    solved = {"heat the egg": "> long " * 3000, "cool the wine": "```\n[a](../b.md)"}
    skill = prepared("heat the soup", solved)
    assert skill.body.endswith("````\nTask: cool the wine\n```\n[a](../b.md)\n````")
    assert prepared("heat the soup", solved, body="word " * 4090).body == ("word " * 4090).strip()


def test_the_side_file_is_bounded_and_has_a_version():
    many = (Rollout(Case(f"{n}", "", f"{n}"), 1, "\n" * 4000, "", Draft()) for n in range(99))
    text = files_of(many)[FILE]
    assert MOST_CHARACTERS - 9000 < len(text) <= MOST_CHARACTERS
    newer = Draft(body="Rules.", files={FILE: json.dumps(json.loads(text) | {"format": 2})})
    with pytest.raises(InputError, match="newer format"):
        asyncio.run(Expel().prepare(newer, "task", lab_of(always).desk))


@pytest.mark.slow
def test_it_learns_the_depot_and_an_enlarged_study_has_the_same_checkpoints(tmp_path):
    arguments = ("method=expel", "tasks=40")
    whole = evolve(tmp_path / "whole", *arguments, "rounds=4")["expel"]
    evolve(tmp_path / "parts", *arguments, "rounds=2")
    parts = evolve(tmp_path / "parts", *arguments, "rounds=4")["expel"]
    assert [(it.skill, it.effort) for it in parts] == [(it.skill, it.effort) for it in whole]
    assert sum(whole[-1].scores) > 2 * sum(whole[0].scores)
