import json

import pytest

from skillrc import InputError
from skillrc.skills.read import read_skill
from skillrc.skills.tokenizers import load_tokenizer
from tests.support.tokenizers import trained

ITEMS = ("[heat] Réchauffer le café, s\u2019il le faut.", "Second item\nof two lines.")
CLEAN = "".join(json.dumps({"text": item, "id": 1}, ensure_ascii=False) + "\n" for item in ITEMS)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        ("\n \n" + CLEAN.replace("\n", " \n\n")).encode(),
        CLEAN.strip().encode(),
        CLEAN.replace('"text"', '"Text"').encode(),
        json.dumps([{"text": item} for item in ITEMS], indent=2).encode(),
        "\n".join(map(json.dumps, ITEMS)).encode(),
        CLEAN.encode("utf-16-be"),
        f"```jsonl\n// mine\n{CLEAN.replace('}', ',}')}```".encode(),
        CLEAN.replace("é", "e\\u0301").encode(),
        CLEAN.replace('"text"', '"content"').encode(),
        json.dumps({"name": "My pool", "tags": ["two words"], "rules": ITEMS}).encode(),
        json.dumps({"bullets": {str(n): {"content": it} for n, it in enumerate(ITEMS)}}).encode(),
        json.dumps(dict(enumerate(ITEMS))).encode(),
    ],
)
def test_a_pool_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "pool.jsonl").write_bytes(saved)
    assert read_skill(tmp_path / "pool.jsonl").items == ITEMS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'{"text": " "}\n', "is empty"),
        (b'{"text": "a"}\n{"text": "b"\n', "Line 2 .* is not JSON"),
        (b'{"text": "a"}\n\n{"rule": "b"}\n', 'Line 3 .* no "text"'),
        (b'{"text": 7}', 'no "text"'),
        (b"\x89PNG\0\0", "not text"),
        (b'{"text": "a", "text": "b"}', "key text is there twice"),
        (b"[" * 100_000, "limit of 100 levels"),
        (b" " * 5_000_001, "limit of 5 MB"),
        (b"# Rules\n", "name the file .md"),
        (b'[\n{"text": "a"},\n{"rule": "b"}\n]', 'Line 3 .* no "text"'),
        (b'{"format": 2, "provenance": {}}\n{"text": "a"}', "has format 2, .* reads format 1"),
        (b'{"format": 1, "provenance": {}}\n', "is empty"),
        (b'{"format": 1, "provenance": {}}\n"a"\n' * 2, "Line 3 .* second pool"),
        (b'{"format": null, "provenance": {}}\n"a"', '"format" .* is not a number'),
    ],
    ids=range(15),
)
def test_a_bad_pool_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "pool.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_skill(tmp_path / "pool.jsonl")


@pytest.mark.parametrize("name", ["pool.txt", "pool.md", "pool", "pool.JSON"])
def test_a_pool_is_known_by_its_content(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    skill = read_skill(tmp_path / name)
    assert (skill.items, skill.is_document) == (ITEMS, False)


def test_a_distilled_pool_keeps_its_provenance(tmp_path):
    provenance = {"method": "insights", "pool": 2, "tasks": ["a", "b"]}
    header = json.dumps({"format": 1, "provenance": provenance})
    (tmp_path / "pool.jsonl").write_text(f"{header}\n\n{CLEAN}", encoding="utf-8")
    skill = read_skill(tmp_path / "pool.jsonl")
    assert (skill.items, skill.provenance) == (ITEMS, provenance)
    assert [origin.line for origin in skill.origins] == [3, 4]


def test_a_skill_bank_gives_a_tagged_item_for_each_record(tmp_path):
    (tmp_path / "bank.json").write_text(
        """{"general": [
          {"whenToApply": "Always.", "principle": "Look first.", "title": "Look", "skill_id": "g"}],
        "by_task": {"heat": [
          {"name": "Heat", "steps": ["Take it.", "Heat it."]},
          {"pitfall": "The stove is cold.", "id": "h 2"}]},
        "metadata": {"description": "Made by a model."}}"""
    )
    skill = read_skill(tmp_path / "bank.json")
    assert skill.items == (
        "[general] Look: Look first.\nWhen to apply: Always.",
        "[heat] Heat\nSteps:\n- Take it.\n- Heat it.",
        "[heat] The stove is cold.",
    )
    assert [origin.line for origin in skill.origins] == [2, 4, 5]
    assert "These fields are not sent: id, metadata, skill_id." in skill.notes


def test_a_tokenizer_folder_counts_past_its_own_truncation_limit(tmp_path):
    saved = json.loads(trained("gpt2").to_str())
    saved["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    assert load_tokenizer(str(tmp_path))(" the" * 50) == 50


def test_a_missing_tokenizer_is_never_estimated(tmp_path):
    with pytest.raises(InputError, match=r"executor\.tokenizer"):
        load_tokenizer(str(tmp_path))
