import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.evolve import Draft
from skillrc.evolve.drafts import DraftReader
from skillrc.evolve.methods.trace2skill import FileEdit, Trace2Skill, apply
from tests.support.evolution import ScriptedLab

BAD = "I would rather not."
CREATE = {"op": "create_file", "file": "references/rare.md", "content": "Rare advice."}
LINK = {"op": "append", "content": "If stuck, read [this](references/rare.md)."}
TIP = {"op": "append", "content": "A tip."}


def report(sections):
    return {"lessons": [f"Mind {re.search(r'train[0-9]+', sections['attempt'][0])[0]}."]}


def patch(sections):
    (lesson,) = json.loads(sections["report"][0])["lessons"]
    return {"edits": [{"op": "append", "content": lesson}]}


def joined(sections):
    return {"edits": [it for patch in sections["patch"] for it in json.loads(patch)["edits"]]}


def lab_of(answers=(), score=0, method=None, **options):
    usual = {
        "TraceSuccess": report,
        "TraceDiagnosis": report,
        "TracePatch": patch,
        "TraceMerge": joined,
        "TraceAnchor": {"found": False},
    }
    answers, options = usual | dict(answers), {"train": 2, **options}
    return ScriptedLab(method or Trace2Skill(), lambda skill, case: score, answers, **options)


def merging_to(*edits, answers=(), **options):
    return lab_of({"TraceMerge": {"edits": edits}, **dict(answers)}, **{"start": "Look."} | options)


def test_25_patches_of_one_frozen_skill_take_six_merges_and_one_update():
    lab = lab_of(train=25, start="Look.")
    (skill,) = lab.rounds(1)
    patchers = lab.requests("TracePatch")
    assert [it["skill"] for it in patchers] == [["Look."]] * 25
    assert [re.findall(r"train\d+", str(it)) for it in patchers] == [
        [f"train{n}"] for n in range(25)
    ]
    assert [len(it["patch"]) for it in lab.requests("TraceMerge")] == [5] * 6
    assert [it.accepted for it in lab.decisions] == [True]
    assert skill.body.split("\n\n") == ["Look.", *(f"Mind train{n}." for n in range(25))]
    assert {case for _, case, _ in lab.played} == set(lab.lab.train)
    assert Trace2Skill(analyst_turns=0, format_fixes=0).effort(25, 8) == (25, len(lab.asked))


def test_the_next_round_starts_from_the_last_and_a_success_takes_one_call():
    lab = lab_of(score=1)
    lab.try_score = lambda case, replies: 0
    first, _ = lab.rounds(2)
    assert [it["skill"] for it in lab.requests("TraceSuccess")] == [[""]] * 2 + [[first.body]] * 2


def repairing(sections):
    turn = len(sections.get("repair", ()))
    return {"causes": [f"Cause {turn}."], "replies": [f"try {turn}"], **report(sections)}


@pytest.mark.parametrize(("before", "after"), [(0, 1), (0.4, 0.6)])
def test_a_failures_report_counts_only_once_its_repair_scores_higher(before, after):
    lab = lab_of({"TraceRepair": repairing}, before, Trace2Skill(analyst_turns=3))
    lab.try_score = lambda case, said: after if (case.id, *said) == ("train0", "try 1") else before
    assert lab.rounds(1) == [Draft(body="Mind train0.")]
    turns = lab.requests("TraceRepair")
    assert len(turns) == 2 + 3
    assert f"try 0\nScore: {before}" in turns[1]["repair"][0]
    (patcher,) = lab.requests("TracePatch")
    assert json.loads(patcher["report"][0]) == {"causes": ["Cause 1."], "lessons": ["Mind train0."]}


@pytest.mark.parametrize(("replies", "calls"), [([], 1), (["the same"], 2), (None, 3)])
def test_an_analyst_that_gives_up_or_repeats_itself_is_not_asked_on(replies, calls):
    lab = lab_of({"TraceRepair": {"lessons": ["Unproven."], "replies": replies}})
    lab.try_score = lambda case, replies: 0
    assert lab.rounds(1) == [Draft()]
    assert [form for form, _ in lab.asked] == ["TraceRepair"] * 2 * calls


@pytest.mark.parametrize(("turns", "tried"), [(0, 0), (20, None)])
def test_the_single_call_analyst_by_its_key_or_where_nothing_can_be_replayed(turns, tried):
    lab = lab_of(method=Trace2Skill(analyst_turns=turns))
    lab.try_score = lambda case, replies: tried
    assert lab.rounds(1) == [Draft(body="Mind train0.\n\nMind train1.")]
    assert len(lab.requests("TraceDiagnosis")) == 2


def test_a_new_file_and_its_link_survive_together():
    (skill,) = merging_to(LINK, CREATE).rounds(1)
    assert skill == Draft(
        body=f"Look.\n\n{LINK['content']}", files={"references/rare.md": "Rare advice."}
    )


@pytest.mark.parametrize(
    "edits", [[CREATE], [LINK], [CREATE, LINK | {"op": "insert_after", "anchor": "Nowhere."}]]
)
def test_a_new_file_and_its_link_vanish_together(edits):
    assert merging_to(*edits, TIP).rounds(1) == [Draft(body="Look.\n\nA tip.")]


def test_an_old_file_goes_only_with_its_link():
    skill = apply(Draft(body="Look."), [FileEdit(**CREATE), FileEdit(**LINK)]).skill
    delete = FileEdit(op="delete_file", file="references/rare.md")
    unlink = FileEdit(op="replace", anchor=LINK["content"])
    assert apply(skill, [delete]).skill == skill
    assert apply(skill, [delete, unlink]).skill == apply(skill, [unlink]).skill
    assert apply(skill, [unlink]).skill == Draft(body="Look.")


NAMES = st.sampled_from(["SKILL.md", "references/a.md", "references/b.md"])
EDITS = st.builds(
    FileEdit,
    file=NAMES,
    op=st.sampled_from(["append", "create_file", "delete_file", "replace"]),
    anchor=st.just("Look."),
    content=NAMES.map("Look. See [it]({}).".format),
)


@settings(max_examples=30)
@given(edits=st.lists(EDITS, max_size=6))
def test_after_any_patch_every_file_is_sent_and_every_link_leads_to_one(edits, tmp_path_factory):
    skill = apply(Draft(body="Look."), edits).skill
    sent = " ".join(DraftReader(tmp_path_factory.mktemp("shelf"), len, 10_000).items(skill))
    assert sorted(sent.split()) == sorted(" ".join([skill.body, *skill.files.values()]).split())
    assert set(re.findall(r"references/\w\.md", sent)) == set(skill.files)


ONE, TWO = "## One\nsame\n```\n# code\n```\n### Sub\ndeep", "## Two\nthe same here"


@pytest.mark.parametrize(
    ("op", "section", "anchor", "expected"),
    [
        ("insert_before", "two", "same", f"{ONE}\n\n## Two\nnew\nthe same here"),
        ("insert_after", "## Two", "same", f"{ONE}\n\n{TWO}\nnew"),
        ("replace", "Two", "same", f"{ONE}\n\n## Two\nthe new here"),
        ("replace", "Two", "deep", f"{ONE}\n\n{TWO}"),
        ("append", "One", "", f"{ONE}\n\nnew\n\n{TWO}"),
        ("add_section", "Three", "", f"{ONE}\n\n{TWO}\n\n## Three\n\nnew"),
        ("add_section", "One", "", f"{ONE}\n\nnew\n\n{TWO}"),
        ("delete_section", "One", "", TWO),
        ("delete_section", "", "", f"{ONE}\n\n{TWO}"),
        ("delete_file", "", "", f"{ONE}\n\n{TWO}"),
    ],
)
def test_operations(op, section, anchor, expected):
    edit = FileEdit(op=op, section=section, anchor=anchor, content="new")
    assert apply(Draft(body=f"{ONE}\n\n{TWO}"), [edit]).skill.body == expected


def test_a_nested_item_keeps_its_indent():
    edit = FileEdit(op="replace", anchor="  - b", content="  - c")
    assert apply(Draft(body="- a\n  - b"), [edit]).skill.body == "- a\n  - c"


@pytest.mark.parametrize(
    ("correction", "first"), [({"anchor": "Look."}, "See."), ({"anchor": "No."}, "Look.")]
)
def test_only_an_inexact_anchor_is_corrected(correction, first):
    inexact = {"op": "replace", "anchor": "look!", "content": "See."}
    lab = merging_to(inexact, TIP, answers={"TraceAnchor": correction})
    assert lab.rounds(1) == [Draft(body=f"{first}\n\nA tip.")]
    assert {json.loads(it["edit"][0])["anchor"] for it in lab.requests("TraceAnchor")} == {"look!"}


@pytest.mark.parametrize("name", ["../rare.md", "/rare.md", "rare.py"])
def test_the_format_fixer_mends_a_files_name(name):
    link = f"See [it]({name})."
    fix = {"edits": [CREATE, LINK | {"op": "replace", "anchor": link}]}
    edits = CREATE | {"file": name}, LINK | {"content": link}
    lab = merging_to(*edits, answers={"TraceFormatFix": fix})
    assert list(lab.rounds(1)[0].files) == ["references/rare.md"]
    (fixer,) = lab.requests("TraceFormatFix")
    assert name in fixer["problem"][0]


@pytest.mark.parametrize("start", ["word " * 4096, "line\n" * 500], ids=["tokens", "lines"])
@pytest.mark.parametrize("fix", [{"edits": []}, BAD])
def test_a_skill_that_three_fixes_leave_too_long_is_rejected(start, fix):
    lab = merging_to(TIP, start=start, answers={"TraceFormatFix": fix})
    assert lab.rounds(1) == [lab.lab.start]
    assert len(lab.requests("TraceFormatFix")) == 3
    assert "over the limit" in lab.decisions[0].reason


@pytest.mark.parametrize(
    ("form", "body"),
    [("TraceDiagnosis", ""), ("TracePatch", ""), ("TraceMerge", "Mind train0.\n\nMind train1.")],
)
def test_an_unusable_reply_ends_in_a_rejection_or_a_fallback(form, body):
    lab = lab_of({form: BAD})
    assert lab.rounds(1) == [Draft(body=body)]
    assert [it.accepted for it in lab.decisions] == [bool(body)]
