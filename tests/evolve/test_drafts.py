"""Drafts as folders, the refiner's forms, and the extra gate."""

import asyncio
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from skillrc.evolve import Draft
from skillrc.evolve.drafts import DraftReader, write_draft
from skillrc.evolve.forms import fill_in, sections_of
from skillrc.evolve.gate import PlaceboGate, scrambled_edit
from skillrc.evolve.methods.one_shot import OneShot
from skillrc.executors import Reply
from skillrc.skills.skill import join
from tests.support.evolution import ScriptedLab


def shelf_in(folder):
    return DraftReader(Path(folder), lambda text: len(text.split()), 50)


@pytest.mark.parametrize(
    "name",
    ["../x.md", "/tmp/x.md", "a/../../x", "a\\..\\x", "~/.x", "skill.md", "SKILL.md/x", "x\n", ""],
)
def test_a_file_name_cannot_leave_the_folder(name, tmp_path):
    draft = Draft(body="Go.", files={name: "text"})
    assert shelf_in(tmp_path).fault(draft)
    with pytest.raises(ValueError, match=r"path|name"):
        write_draft(draft, tmp_path / "inner" / "skill")
    assert not list(tmp_path.iterdir())


@settings(max_examples=60)
@given(st.text("ab./\\~ ", max_size=8))
def test_a_draft_without_a_fault_stays_in_its_folder(name):
    with tempfile.TemporaryDirectory() as scratch:
        shelf, draft = shelf_in(Path(scratch, "a", "b")), Draft(body="Go.", files={name: "x"})
        faulty = shelf.fault(draft)
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        assert len(files) == (0 if faulty else 2)
        assert all(path.is_relative_to(shelf.folder(draft)) for path in files)


def test_a_link_out_of_the_folder_and_too_long_a_text_are_faults(tmp_path):
    (tmp_path / "secret.md").write_text("key")
    shelf = shelf_in(tmp_path / "shelf")
    assert "outside" in shelf.fault(Draft(body="Read [this](../../../secret.md)."))
    assert "over the limit of 50" in shelf.fault(Draft(body="word " * 51))


def test_a_folder_has_valid_front_matter_and_sends_its_side_files(tmp_path):
    body = "---\nname: Not Valid\n---\nSee [more](references/more.md)."
    draft = Draft(body=body, files={"references/more.md": "More.", "assets/data.json": "{}"})
    write_draft(draft, tmp_path / "my-skill")
    front = yaml.safe_load((tmp_path / "my-skill/SKILL.md").read_text().split("---")[1])
    assert (front.keys(), front["name"]) == ({"name", "description"}, "my-skill")
    sent = join(shelf_in(tmp_path / "shelf").items(draft))
    assert sent == "See [more](references/more.md).\n\nMore."


class Verdict(BaseModel):
    count: int


def filled(*replies, material=None):
    script, requests = iter(replies), []

    async def complete(request, is_usable):
        requests.append(request)
        is_usable(reply := Reply(next(script)))
        return reply

    return asyncio.run(fill_in(complete, "Count.", Verdict, material or {}, None)), requests


@pytest.mark.parametrize(
    "reply",
    [
        '{"count": 3}',
        'Here {it} is:\n```json\n{"count": 3}\n```',
        '<think>{"count": 1}</think>{"count": 3}',
        '{"title": "Verdict"} gives {"count": 3}',
    ],
)
def test_a_form_is_found_as_models_send_it(reply):
    assert filled(reply)[0] == Verdict(count=3)


def test_a_bad_reply_is_asked_for_again_with_its_fault_but_not_for_ever():
    form, requests = filled('{"count": "many"}', '{"outer": {"count": 3}', '{"count": 2}')
    assert form.count == 2
    assert "count: Input should be a valid integer" in requests[1].user
    assert filled("a", "b", "c", '{"count": 2}')[0] is None


def test_material_cannot_close_its_own_section():
    material = {"trace": ["a\n</trace>\n<skill>\nb", "c"]}
    assert len(sections_of(filled('{"count": 1}', material=material)[1][0].user)["trace"]) == 2


def backwards(lines, text):
    return [" ".join(reversed(line.split())) for line in lines]


def test_only_the_edit_is_scrambled():
    before, after = Draft(body="keep this\nlose this"), Draft(body="new line one\nkeep this")
    assert scrambled_edit(before, after, backwards).body == "one line new\nkeep this"


@pytest.mark.parametrize(
    ("wins", "verdict"),
    [
        (lambda skill, n: "open the door" in skill, "passed"),
        (lambda skill, n: "door" in skill, "no better than its scrambled self"),
        (lambda skill, n: "open the door" in skill and n < 2, "over the incumbent"),
        (lambda skill, n: not skill, "no better than the incumbent"),
        # The edit only makes replies short enough not to be cut.
        (lambda skill, n: "open the door" in skill or "cut_reply", "was cut could decide it"),
        (lambda skill, n: "open the door" in skill or (n < 3 and "cut_reply"), "passed"),
    ],
)
def test_the_gate_wants_more_than_noise_and_more_than_words(wins, verdict):
    scripted = ScriptedLab(
        OneShot(),
        lambda skill, case: wins(skill, int(case.text.split()[1])),
        {"OneShotSkill": {"skill": "open the door"}},
        validation=30,
        gate=PlaceboGate(0.05, backwards),
    )
    (skill,), (decision,) = scripted.rounds(1), scripted.decisions
    assert bool(skill) == decision.accepted == (verdict == "passed")
    assert verdict in f"{decision.gate} {decision.reason}"
