"""What tasks, outcomes and pools share: one reader, one way to text, and their limits."""

import csv
import gzip
import io
import json
import random

import openpyxl
import polars as pl
import pytest
import yaml

from skillrc import InputError
from skillrc.attribution.pruning import write_pruned
from skillrc.base.files import decode
from skillrc.envs.tasks.table import read_table, unfolded
from skillrc.skills.read import read_skill
from skillrc.skills.skill import join
from skillrc.sources.outcomes import Reading
from skillrc.sources.tables import read_sheet


def tasks(path):
    return read_table(path, {"id", "question", "answer", "category", "text"}).rows


def outcomes(path):
    return read_sheet(path, Reading()).cells.drop("line").rows()


READERS = {
    "tasks": lambda path: [row["text"] for row in tasks(path)],
    "outcomes": lambda path: [row[-1] for row in outcomes(path)],
    "pool": lambda path: list(read_skill(path).items),
}
every_reader = pytest.mark.parametrize("reader", READERS.values(), ids=READERS)


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def delimited(texts, separator=","):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    return file.getvalue()


def workbook(records):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (records[0].keys(), *map(dict.values, records)):
        book.active.append(list(row))
    book.save(file)
    return file.getvalue()


def parquet(records):
    pl.DataFrame(records).write_parquet(file := io.BytesIO())
    return file.getvalue()


TEXTS = ['Say "café", then; stop.', "Two\nlines, see http://a.b", "007"]
RECORDS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
LINES = "".join(f"{json.dumps(it)}\n" for it in RECORDS)
FILES = {
    "a.csv": lambda: delimited(TEXTS),
    "titled.csv": lambda: f"Mine\n\n{delimited(TEXTS, ';')}".encode("utf-8-sig"),
    "a.tsv": lambda: delimited(TEXTS, "\t").encode("utf-16"),
    "a.jsonl": lambda: LINES,
    "untidy.jsonl": lambda: f"```json\n// mine\n{LINES.replace('}', ',}')}```",
    "a.json": lambda: json.dumps({"rows": RECORDS}, indent=1),
    "a.jsonl.gz": lambda: gzip.compress(LINES.encode()),
    "a.yaml": lambda: yaml.safe_dump(RECORDS),
    "a.parquet": lambda: parquet(RECORDS),
    "a.xlsx": lambda: workbook(RECORDS),
}


@every_reader
@pytest.mark.parametrize("name", FILES)
def test_every_reader_reads_every_format(tmp_path, reader, name):
    assert reader(saved(tmp_path / name, FILES[name]())) == TEXTS


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_pool_in_a_table_is_pruned_to_jsonl(tmp_path, name):
    pruned = write_pruned(saved(tmp_path / name, FILES[name]()), [0, 2], tmp_path / "out")
    assert (pruned.name, read_skill(pruned).items) == ("a.jsonl", (TEXTS[0], TEXTS[2]))


def test_a_table_of_facts_is_sent_whole(tmp_path):
    skill = read_skill(saved(tmp_path / "a.csv", "text,label\nLost parcel,swift\n"))
    assert join(skill.as_written) == "text,label\nLost parcel,swift"
    assert skill.is_document


def test_yaml_values_stay_as_written(tmp_path):
    text = """
    - &first {question: Q, answer: [007, no, 1.10, 12:30, 2024-03-04, "5", 5, true, ~]}
    - <<: *first
      question: R
    """
    first, second = tasks(saved(tmp_path / "a.yaml", text))
    assert first["answer"] == ["007", "no", 1.1, "12:30", "2024-03-04", "5", 5, True, None]
    assert (str(first["answer"][2]), second) == ("1.10", first | {"question": "R"})


@every_reader
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Otwórz szufladę, zanim zaczniesz szukać łyżki."),
        ("cp1251", "Сначала откройте ящик, потом ищите ложку."),
        ("cp1252", "Where did Samuel Sánchez finish?"),
        ("cp1254", "Işığı açtıktan sonra kaşığı çekmeceye koy, değil mi?"),  # noqa: RUF001
        ("mac_roman", "Réchauffez le café, déjà prêt à être servi."),
        ("cp932", "探す前に引き出しを開けてください。"),
        ("gbk", "先打开抽屉再寻找里面的东西。"),
    ],
    ids=range(7),
)
def test_every_reader_reads_a_code_page(tmp_path, reader, encoding, text):
    assert reader(saved(tmp_path / "a.csv", delimited([text]).encode(encoding))) == [text]


def test_valid_utf_8_is_always_read_as_utf_8():
    chance = random.Random(0)
    marks = [chr(chance.randrange(0x80, top)) for top in (0x100, 0x800, 0xD800) for _ in range(50)]
    texts = [f"id,question\n1,a{mark}b" for mark in marks]
    texts += ["a,b\n" * 300_000 + "é", "1 +AGE- 2 +ZeVnLIqe-", "~{<:Ky~}", '<meta charset="gbk">é']
    assert [decode(it.encode(), "It") for it in texts] == texts


HEADER = ["id", "question", "answer", "category", "notes"]


def test_a_row_that_lacks_any_cell_is_refused_with_its_line(tmp_path):
    chance = random.Random(0)
    for _ in range(100):
        header = HEADER[: chance.randint(3, 5)]
        rows = [[f"{it} {n}" for it in header] for n in range(chance.randint(2, 6))]
        for row in rows if len(header) == 5 else ():
            row[-1] = chance.choice([row[-1], ""])
        del rows[short := chance.randrange(len(rows))][chance.randrange(len(header))]
        text = "\n".join(map(chance.choice(",;\t").join, [header, *rows]))
        with pytest.raises(InputError, match=f"Line {short + 2} .* has only {len(header) - 1} of"):
            tasks(saved(tmp_path / "a.csv", text))


def test_empty_last_cells_may_be_left_off_by_habit(tmp_path):
    path = saved(tmp_path / "a.csv", "question,answer,notes\nQ,a\nR,b,hard\nS,c\n")
    table = read_table(path, {"question", "answer"})
    assert [row["notes"] for row in table.rows] == ["", "hard", ""]
    assert table.notes == [
        "2 row(s), from line 2 on, end early and were read as empty under notes."
    ]
    with pytest.raises(InputError, match=r"Line 2 .* has only 2 of"):
        tasks(saved(path, "id,question,answer\nQ,a\nR,b\n"))


def test_an_outcome_is_neither_shifted_nor_swallowed(tmp_path):
    top = "executor,content,task,score,error\nm,none,1,1\nm,none,2,0\n"
    assert len(outcomes(saved(tmp_path / "a.csv", f"{top}m,none,3,,timeout\nThe end"))) == 4
    with pytest.raises(InputError, match=r"Line 4 .* has only 3 of"):
        outcomes(saved(tmp_path / "a.csv", f"{top}m,true,1\nm,true,2,1"))
    with pytest.raises(InputError, match=r"Line 4 .* opens a quote"):
        outcomes(saved(tmp_path / "a.csv", f'{top}m,true,1,0,"cut\nm,true,2,1'))


SPACES = f"a{' ' * 1_000_000}b"
DEEP = "[" * 600 + "]" * 600
ALIASES = "".join(f"- &a{n + 1} {{text: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize("reader", [tasks, read_skill])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", delimited(["a", SPACES]), "Line 3 .* limit of 50,000 spaces"),
        ("a.jsonl", json.dumps({"text": SPACES.replace(" ", "\n")}), "limit of 50,000 spaces"),
        ("a.jsonl", f'{LINES}{{"text": "a", "b": {DEEP}}}', "Line 4 .* limit of 100 levels"),
        ("a.json", "[" * 100_000, "limit of 100 levels"),
        ("a.yaml.gz", gzip.compress(DEEP.encode()), "limit of 100 levels"),
        ("a.yaml.gz", gzip.compress(f"- &a0 {{text: a}}\n{ALIASES}".encode()), "aliases"),
        ("a.csv", "id,text" + "," * 20_000 + "\n1,a", "limit of 10,000 columns"),
        ("a.csv", delimited(["a"] * 50) + "\0", "NUL bytes"),
    ],
    ids=range(8),
)
def test_what_is_past_a_limit_is_refused(tmp_path, reader, name, content, message):
    with pytest.raises(InputError, match=message):
        reader(saved(tmp_path / name, content))


def test_odd_cells_that_are_never_sent_do_no_harm(tmp_path):
    assert unfolded(DEEP) == DEEP
    line = f'{{"id": 1, "reply": "{SPACES}", "trace": {DEEP}, "score": 1}}'
    assert outcomes(saved(tmp_path / "a.jsonl", line))[0][-1] == "1"
