import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join
from skillrc.skills.split import LARGE_BYTES
from skillrc.skills.tokenizers import load_tokenizer

GUIDE = """\
# Kitchen

## Search
Look on the counter first, since most things are left out in the open and
are quick to take.

Then, in this order:
1. Drawers
   - the top one first

2. Cabinets

---

```sh
# not a heading

- not a list
```

| verb | needs |
|---|---|
| heat | microwave |
"""
GUIDE_ITEMS = (
    "# Kitchen\n\n## Search\nLook on the counter first, since most things are left out in the "
    "open and\nare quick to take.",
    "Then, in this order:\n1. Drawers\n   - the top one first",
    "2. Cabinets\n\n---",
    "```sh\n# not a heading\n\n- not a list\n```",
    "| verb | needs |\n|---|---|\n| heat | microwave |",
)
CHINESE = "# 规则\n\n先打开抽屉。如果里面没有东西、就去看桌子上面。\n\n- 每个地方只检查一次\n"
RUSSIAN = "Сначала откройте ящик, потом ищите ложку на столе.\n"
POLISH = "Otwórz szufladę, zanim zaczniesz szukać łyżki. Później weź jabłko i połóż je.\n"
FRENCH = "Réchauffer le café, s\u2019il le faut.\n"


@pytest.fixture
def read(tmp_path):
    def read(saved, name="skill.txt"):
        (tmp_path / name).write_bytes(saved.encode() if isinstance(saved, str) else saved)
        return read_skill(tmp_path / name)

    return read


@pytest.mark.parametrize("name", ["a.md", "a.MD", "a.txt", "a.mdc", ".cursorrules", "a.md.bak"])
def test_a_document_splits_by_structure_whatever_its_name(read, name):
    skill = read(GUIDE, name)
    assert skill.items == GUIDE_ITEMS
    assert [origin.line for origin in skill.origins] == [1, 7, 11, 15, 21]
    assert join(skill.as_written) == GUIDE.rstrip()


@pytest.mark.parametrize(
    "items",
    [
        ["Open drawers.", "Take one thing at a time.", "Never go back."],
        ["open drawers", "take the mug"],
        ["先打开抽屉。", "再拿杯子。"],
        ["• Open drawers, and\nlook inside", "• Take the mug"],
        ["[heat] Use the microwave", "[cool] Use the fridge"],
        ["## A\n[a-001] Run:\n```\n[b-002] x\n```\nThen stop.", "[a-002] Two\n- x", "[a-003] 3"],
        ["##\xa0Copied\n-\xa0From the web", "-\xa0Too"],
        ["<rules>\n- One", "- Two\n</rules>"],
        ['"Quoted" words open this list.', "It is not JSON."],
    ],
)
def test_lists_and_playbooks_give_an_item_an_entry(read, items):
    assert list(read("\n".join(items)).items) == items


@pytest.mark.parametrize(
    "text",
    [
        "- Parent\n" + "  - a child of some length\n" * 600,
        "| a | b |\n|---|---|\n" + "| some cell | another |\n" * 600,
        "this paragraph was wrapped by an editor and it simply runs on and\n" * 300,
        "```\n" + "a fence that nobody closed\n" * 600,
    ],
    ids=range(4),
)
def test_a_large_block_is_split_at_its_lines(read, text):
    skill = read(text)
    assert max(map(len, skill.items)) <= LARGE_BYTES
    assert join(skill.as_written) == text.rstrip()


def test_a_large_fence_stays_whole(read):
    fence = "```\n" + "print('one line')\n\n" * 600 + "```"
    assert read(f"Before.\n\n{fence}\nAfter.").items == ("Before.", fence, "After.")


STARTS = [
    "",
    " ",
    "    ",
    "\t",
    "# ",
    "- ",
    "  - ",
    "1. ",
    "> ",
    "```",
    "===",
    "***",
    "| ",
    "[a-1] ",
]
WORDS = st.text("ab :.|`*\xa0\x0c\u2028é先", max_size=6)
LINES = st.lists(st.tuples(st.sampled_from(STARTS), WORDS).map("".join), max_size=14)


@settings(max_examples=100)
@given(LINES, st.sampled_from(["\n", "\r\n", "\r"]))
def test_as_written_is_the_body_unchanged(tmp_path_factory, lines, line_end):
    lines = ["Title", *lines]
    path = tmp_path_factory.getbasetemp() / "drawn.md"
    path.write_bytes(line_end.join(["---", "name: x", "---", "", *lines]).encode())
    skill = read_skill(path)
    assert join(skill.as_written) == "\n".join(lines).rstrip()
    for item, origin in zip(skill.items, skill.origins, strict=True):
        assert item == item.rstrip() != ""
        assert "\n".join(lines[origin.line - 5 :]).startswith(item)


@pytest.mark.parametrize(
    "front",
    ["name: a\ndescription: Use when: x\nit runs on", "description:\nglobs: **/*", "x:\n  - y", ""],
)
def test_front_matter_is_not_sent(read, front):
    assert read(f"\n--- \n{front}\n---\nBody.").items == ("Body.",)


@pytest.mark.parametrize(
    "front",
    [
        "---\nversion: 1\nname: r\ndescription: Route tickets\nwhen one comes in.\n---",
        "---\ntitle: Routing\nsummary: Route tickets\nwhen one comes in.\n---",
        "---\nName: r\nDescription: Route\nwhen one comes in.\n---",
        "---\n# A comment\nwhen to use: always\nname: r\n...",
        "---\n  name: r\n  description: Route\n---",
        "---yaml\nname: r\n----  # the end",
        '---\n{"name": "r",\n "description": "Route"}\n---',
        '+++\nname = "r"\n[metadata]\nversion = 1\n+++',
        "<!-- Generated. -->\n---\nname: r\n---",
        "---\nname: r\ndescription: >\n  Never\n\n  closed",
    ],
)
def test_front_matter_is_not_sent_however_it_is_written(read, front):
    skill = read(f"{front}\n\n# Routing\n\nBody.")
    assert skill.items == ("# Routing\n\nBody.",)
    assert skill.origins[0].line == front.count("\n") + 3


@pytest.mark.parametrize(
    "text",
    [
        "---\n\nRule: be brief.\nAnd be kind.\n\n---\n\nMore.",
        "---\nRule: be brief.\n\nMore.",
        "---\n# Rules\n\nWrite records so:\n\n```\nname: a\n```\n\n---\n\nMore.",
        "<!-- Note -->\n---\nRule: be brief.\n---\nMore.",
    ],
)
def test_text_between_two_rules_is_not_front_matter(read, text):
    assert join(read(text).as_written) == text


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
def test_unicode_reads_the_same_with_or_without_a_mark(read, encoding):
    text = FRENCH + "\n" + CHINESE
    saved = unicodedata.normalize("NFD", text).replace("\n", "\r\n").encode(encoding)
    skill = read(saved)
    assert (join(skill.as_written), skill.notes) == (text.rstrip(), ())


@pytest.mark.parametrize("english", ["", GUIDE + "\n"], ids=["alone", "after English"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FRENCH, "cp1252"),
        (FRENCH, "mac_roman"),
        ("Don\u2019t open the “drawer” — ever…", "cp1252"),
        ("Il cassetto è chiuso, perciò non può più essere aperto.", "cp1252"),
        (POLISH, "cp1250"),
        (RUSSIAN, "cp1251"),
        (CHINESE, "gbk"),
        ("探す前に引き出しを開けてください。", "cp932"),
    ],
    ids=range(8),
)
def test_a_code_page_is_read(read, english, text, encoding):
    skill = read((english + text).encode(encoding))
    assert join(skill.as_written) == (english + text).rstrip()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b" \n\n", "is empty"),
        (b"---\nname: a\n---\n", "empty but for its front matter"),
        (b"%PDF-1.4\n1 0 obj\n", "binary file"),
        (b"PK\x03\x04\x14\0\0\0", "binary file"),
        (bytes(range(256)) * 8, "binary file"),
        (b"{\\rtf1\\ansi Open the drawer.}", "RTF"),
        (b"a\n" * 50_001, "limit of 50,000 lines"),
        (b"- - - - - - a\n" * 10_000, "limit of 50,000 lines"),
        (" ".join(f"{n}.md" for n in range(5001)), "limit of 5,000 links"),
        ("a" + " " * 50_001 + "b", "limit of 50,000 spaces"),
    ],
    ids=range(10),
)
def test_a_bad_document_is_refused_with_its_cause(read, saved, message):
    with pytest.raises(InputError, match=message):
        read(saved)


@pytest.mark.slow
def test_every_real_skill_reads_unchanged_and_fits(real_data, real_tokenizers):
    counts = list(map(load_tokenizer, real_tokenizers.values()))
    files = [file for file in (real_data / "skills").rglob("*") if file.is_file()]
    assert len(files) >= 12
    for file in files:
        skill = read_skill(file)
        assert max(count(item) for item in skill.items for count in counts) < 2048
        if file.suffix != ".json":
            body = re.sub(r"(?s)\A---\n.*?\n---\n", "", file.read_text("utf-8"))
            assert join(skill.as_written).startswith(body.lstrip("\n").rstrip())


@pytest.mark.slow
def test_real_playbooks_banks_and_folders_give_their_entries(real_data):
    playbook = next((real_data / "skills" / "ace").glob("*.txt"))
    ids = re.findall(r"(?m)^\[\w+-\d+\]", playbook.read_text("utf-8"))
    assert [re.findall(r"(?m)^\[\w+-\d+\]", it) for it in read_skill(playbook).items] == [
        [it] for it in ids
    ]
    bank = real_data / "skills" / "skillrl" / "alfworld_skills.json"
    assert len(read_skill(bank).items) == bank.read_text("utf-8").count('_id":')
    folder = real_data / "skills" / "anthropic" / "internal-comms"
    assert {it.file for it in read_skill(folder).origins} == set(folder.rglob("*.md"))
