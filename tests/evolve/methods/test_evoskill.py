import re
from collections import Counter
from itertools import count

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.evolve import Draft
from skillrc.evolve.drafts import write_draft
from skillrc.evolve.gate import scrambled_edit
from skillrc.evolve.methods.evoskill import EvoSkill, Program, folder_name
from skillrc.skills.read import read_skill
from tests.support.evolution import ScriptedLab, cases


def lab_with(base, children, method=None, training=0, **options):
    """Proposal n creates the skill s<n>, and the child scores `children[n]` on validation."""
    numbers = count()

    def propose(sections):
        number = next(numbers)
        return {"action": "create", "skill": f"s{number}", "proposal": f"Idea {number}."}

    def score(skill, case):
        if case.id.startswith("train"):
            return training
        return children[max(held)] if (held := skills_in(skill)) else base

    answers = {"EvoSkillProposal": propose, "EvoSkillFolder": {"description": "D.", "text": "T."}}
    sizes = {"train": 2, "validation": 2}
    return ScriptedLab(method or EvoSkill(), score, answers, **sizes | options)


def skills_in(text):
    return [int(it) for it in re.findall(r"^# s(\d+)$", str(text), re.M)]


def parents(lab):
    return [skills_in(it["library"][0]) for it in lab.requests("EvoSkillProposal")]


def test_a_child_enters_while_there_is_room_and_then_must_beat_the_worst():
    lab = lab_with(0.8, [0.2, 0.4, 0.2, 0.3, 0.25, 0.9])
    assert [skills_in(it) for it in lab.rounds(6)] == [[], [], [], [], [], [5]]
    assert [it.accepted for it in lab.decisions] == [True, True, False, True, False, True]
    assert parents(lab) == [[]] * 6


@pytest.mark.parametrize("choice", ["round_robin", "random"])
def test_a_worse_member_is_a_parent_under_the_other_choices(choice):
    lab = lab_with(0.8, [0.5] + [0] * 11, EvoSkill(frontier=2, parent=choice, patience=None))
    lab.rounds(12)
    assert {tuple(it) for it in parents(lab)} == {(), (0,)}


def test_creation_adds_a_folder_and_leaves_the_parent_untouched():
    first, second = lab_with(0, [0.5, 1], start="Mine.").rounds(2)
    assert list(first.files) == ["skills/s0/SKILL.md"]
    assert list(second.files) == ["skills/s0/SKILL.md", "skills/s1/SKILL.md"]
    assert second.files.items() > first.files.items()
    assert second.body.startswith(first.body)
    assert first.body.startswith("Mine.")


def test_an_edit_replaces_one_skill_and_the_builder_sees_no_task():
    lab = lab_with(0, [])
    lab.score = lambda skill, case: 0.2 * ("Old." in skill) + 0.4 * ("New." in skill)
    actions, texts = iter(["edit", "create", "create", "edit"]), iter(["Old.", "New."])
    lab.answers = {
        "EvoSkillProposal": lambda it: {"action": next(actions), "skill": "A b", "proposal": "P."},
        "EvoSkillFolder": lambda it: {"description": "D.", "text": next(texts)},
    }
    (text,) = lab.rounds(2)[1].files.values()
    assert text.endswith("# a-b\n\nNew.\n")
    assert lab.requests("EvoSkillFolder")[1]["text"] == ["Old."]
    assert "train" not in str(lab.requests("EvoSkillFolder"))


def test_discarded_proposals_reach_the_next_proposer_until_patience_ends():
    lab = lab_with(0.5, [0.1, 0.6, *[0.1] * 9], EvoSkill(frontier=1))
    assert [skills_in(it) for it in lab.rounds(20)] == [[], *[[1]] * 6]
    discarded, kept = lab.requests("EvoSkillProposal")[2]["history"]
    assert re.search(r"Idea 0\..*Discarded", discarded, re.S)
    assert re.search(r"Idea 1\..*Kept", kept, re.S)


@pytest.mark.parametrize(("training", "proposals"), [(0.79, 1), (0.8, 0), (1, 0)])
def test_only_a_score_below_the_pass_mark_is_a_failure(training, proposals):
    lab = lab_with(0, [1], training=training)
    assert len(lab.rounds(1)) == 1
    assert len(lab.decisions) == proposals


def test_an_iteration_takes_two_tasks_from_each_of_three_rotating_families():
    lab = lab_with(0, [0] * 4, train=cases("train", 24, families=6))
    lab.rounds(1)
    batches = [
        [int(re.match(r"Task: train (\d+)", it)[1]) for it in request["failure"]]
        for request in lab.requests("EvoSkillProposal")
    ]
    families = [Counter(n % 6 for n in batch) for batch in batches]
    assert [list(it.values()) for it in families] == [[2, 2, 2]] * 4
    assert len(families[0] | families[1]) == 6
    assert sorted(n for batch in batches for n in batch) == list(range(24))


@pytest.mark.parametrize(
    ("form", "reply", "why"),
    [
        ("EvoSkillProposal", "No.", "proposer"),
        ("EvoSkillProposal", {"action": "create", "skill": "../..", "proposal": "P."}, "proposer"),
        ("EvoSkillFolder", "No.", "builder"),
        ("EvoSkillFolder", {"description": "D.", "text": "word " * 5000}, "over the limit"),
    ],
)
def test_a_bad_reply_is_a_rejection(form, reply, why):
    lab = lab_with(0, [1])
    lab.answers[form] = reply
    assert lab.rounds(1) == [Draft()]
    (decision,) = lab.decisions
    assert why in decision.reason


def test_a_proposer_that_cannot_take_all_failures_gets_one():
    lab = lab_with(0, [1])
    propose = lab.answers["EvoSkillProposal"]
    lab.answers["EvoSkillProposal"] = lambda it: propose(it) if len(it["failure"]) == 1 else "No."
    assert skills_in(lab.rounds(1)[0]) == [0]


def test_the_extra_gate_keeps_a_child_out_of_the_frontier():
    async def gate(lab, before, after):
        return "Stopped."

    lab = lab_with(0, [1, 1], gate=gate)
    assert lab.rounds(2) == [Draft(), Draft()]
    assert "Discarded" in lab.requests("EvoSkillProposal")[1]["history"][0]


def test_the_reader_sends_each_skill_after_the_body(tmp_path):
    program = Program("Mine.").with_skill("b", "D.", "First.").with_skill("a", "D.", "Second.")
    write_draft(program.draft, tmp_path / "skill")
    sent = "\n".join(read_skill(tmp_path / "skill").as_written)
    assert re.search(r"Mine\..*First\..*Second\.", sent, re.S)
    assert "description" not in sent


def test_a_scrambled_skill_keeps_its_link_and_its_front_matter_and_nothing_else(tmp_path):
    child = Program("").with_skill("a", "Use.", "Text.").draft
    control = scrambled_edit(Draft(), child, lambda lines, _: ["scrambled"] * len(lines))
    write_draft(control, tmp_path / "skill")
    sent = " ".join(read_skill(tmp_path / "skill").as_written).split()
    assert sent == ["scrambled", "-", "[a](skills/a/SKILL.md)", *["scrambled"] * 3]


TEXT = st.text(st.sampled_from("aZ9 -./\\:#'\"\n\0\x7f\x85é中😀"))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(TEXT | st.sampled_from(["../../x", "/etc/x", "null", "12", "a-" * 40]), TEXT)
def test_any_name_and_description_make_a_valid_skill_inside_the_folder(written, description):
    name = folder_name(written) or "plain"
    ((path, text),) = Program("").with_skill(name, f"D {description}", "T.").draft.files.items()
    assert re.fullmatch(r"skills/(?=[^/]{1,64}/)[a-z0-9]+(-[a-z0-9]+)*/SKILL\.md", path)
    front_matter = yaml.safe_load(text.split("\n---\n")[0])
    assert front_matter["name"] == path.split("/")[1]
    assert 1 <= len(front_matter["description"]) <= 1024
