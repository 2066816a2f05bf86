import json

import pytest

from skillrc import InputError
from skillrc.skills._read import read_skill
from skillrc.skills._tokenizers import load_tokenizer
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
        ('{"text": "先打开抽屉"}'.encode("gbk"), "Save it as UTF-8"),
        (b"[" * 100_000, "not JSON"),
        (b" " * 5_000_001, "limit of 5 MB"),
    ],
    ids=range(9),
)
def test_a_bad_pool_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "pool.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_skill(tmp_path / "pool.jsonl").items


def test_a_tokenizer_folder_counts_past_its_own_truncation_limit(tmp_path):
    saved = json.loads(trained("gpt2").to_str())
    saved["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    assert load_tokenizer(str(tmp_path))(" the" * 50) == 50


def test_a_missing_tokenizer_is_never_estimated(tmp_path):
    with pytest.raises(InputError, match=r"executor\.tokenizer"):
        load_tokenizer(str(tmp_path))
