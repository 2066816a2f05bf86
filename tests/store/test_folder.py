import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.base.hashing import digest
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode, Prompt, Transcript


def episode(key, end="won"):
    return Episode(key=key, ended="", end=end)


@given(st.lists(st.tuples(st.text("ab", max_size=2), st.text("ab\n🙂", max_size=12)), max_size=6))
def test_prompts_come_back_exactly(messages):
    befores = [None, *messages]
    prompts = [Prompt.after(before, *pair) for before, pair in zip(befores, messages, strict=False)]
    stored = Transcript(episode="k", opening="", turns=(), prompts=prompts).model_dump_json()
    assert list(Transcript.model_validate_json(stored).messages()) == messages


def test_a_line_is_read_once_and_only_when_it_is_whole(tmp_path):
    folder = StudyFolder(tmp_path)
    folder.writer(Episode, 1, 0).append(episode("a"))
    (path,) = tmp_path.glob("episodes/*")
    reader, line = folder.reader(Episode), episode("b").model_dump_json() + "\n"
    for piece, expected in (
        (line[:20], ["a"]),
        (line[20:], ["b"]),
        ("\0\0\n" + line.replace('"b"', '"c"'), ["c"]),
    ):
        with path.open("a") as file:
            file.write(piece)
        assert [record.key for record in reader] == expected


def test_the_first_finished_attempt_stands(tmp_path):
    folder = StudyFolder(tmp_path)
    for launch, end in enumerate(["unfinished", "lost", "won", "unfinished"]):
        folder.writer(Episode, launch, 0).append(episode("a", end))
    assert folder.episodes()["a"].end == "lost"


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "episodes").mkdir()
    (tmp_path / "episodes/new.jsonl").write_text('{"format": 999, "other": true}\n')
    with pytest.raises(InputError, match=r"new\.jsonl is in format 999"):
        StudyFolder(tmp_path).episodes()


def test_an_edited_plan_is_noticed(studies):
    studies.plan("tasks=1")
    path = studies.folder.path / "plans/0001.json"
    plan = json.loads(path.read_text())
    path.write_text(json.dumps(plan, indent=2))
    assert studies.folder.plan().analysis.margin == 0.05
    plan["analysis"]["margin"] = 0.2
    path.write_text(json.dumps(plan))
    with pytest.raises(InputError, match="edited after it was frozen"):
        studies.folder.plan()


def test_a_field_that_a_later_release_added_is_not_taken_for_an_edit(studies):
    studies.plan("tasks=1")
    path = studies.folder.path / "plans/0001.json"
    plan = json.loads(path.read_text()) | {"skillrc": "10.0.1", "added": 1}
    del plan["hash"]
    path.write_text(json.dumps(plan | {"hash": digest(plan)}))
    with pytest.raises(InputError, match=r"written by skillrc 10\.0\.1, .* Upgrade it"):
        studies.folder.plan()


def test_the_hash_behind_every_key_is_fixed():
    # printf '["a",{"b":1,"c":2}]' | sha256sum
    assert digest("a", {"c": 2, "b": 1}) == "4bbe438a0396aa7cfe4648b2"
