import csv
import datetime
import gzip
import json
import sys

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks

ROWS = [
    ("001", "Which agent likes café?", "007"),
    ("002", 'Which version says "done",\n    and why?', "1.10"),
    ("003", "Namibia; two letters?", "NA"),
    ("004", "Python's nothing?", "None"),
    ("005", "JSON's nothing?", "null"),
]
HEADER = ("id", "question", "answer")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
PNG = b"\x89PNG\r\n\x1a\n"


def read(path, content=None, **keys):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    env = OwnTasks(path=str(path), **keys)
    return [(it.id, it.prompt, *it.answers) for it in map(env.problem, env.tasks())]


def delimited(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def workbook(path, rows, code=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if code:
        book.active["B2"].number_format = code
    book.save(path)
    return book


LINES = "".join(json.dumps(it) + "\n" for it in RECORDS)
KEYED = {key: {"QUESTION": question, "Final Answer": answer} for key, question, answer in ROWS}
SAVERS = {
    "a.csv": lambda it: delimited(it, [HEADER, *ROWS]),
    "a.tsv": lambda it: delimited(it, [HEADER, *ROWS], "utf-16", delimiter="\t"),
    "excel.csv": lambda it: delimited(it, [HEADER, *ROWS, [""] * 3], "cp1252", delimiter=";"),
    "titled.csv": lambda it: delimited(it, [["Questions"], [], ["ID", "Input", "Target"], *ROWS]),
    "a.json": lambda it: it.write_text(json.dumps(RECORDS, indent=1)),
    "keyed.json": lambda it: it.write_text(json.dumps(KEYED)),
    "held.json": lambda it: it.write_text(json.dumps({"version": "1", "data": RECORDS})),
    "a.jsonl": lambda it: it.write_text(LINES, "utf-8-sig"),
    "pasted.jsonl": lambda it: it.write_text(f"```json\n{LINES}```\n"),
    "a.jsonl.gz": lambda it: it.write_bytes(gzip.compress(LINES.encode())),
    "a.parquet": lambda it: pl.DataFrame(RECORDS).write_parquet(it),
    "a.xlsx": lambda it: workbook(it, [["Saved", datetime.time(9)], HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_tasks(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert read(tmp_path / name) == ROWS


CELL = st.text('ab ,;|\t\n"é', max_size=8).map(lambda it: f"x{it}y")


@settings(max_examples=60)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, cells, separator):
    rows = [(str(n), *pair) for n, pair in enumerate(cells)]
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    delimited(path, [HEADER, *rows], delimiter=separator)
    assert read(path) == rows


def test_json_numbers_keep_their_spelling_and_stay_numbers_in_the_row(tmp_path):
    line = '{"id": 7, "question": "Q", "answer": [1.10, 2.0, 1e3, true], "more": {"n": 0.50}}'
    assert read(tmp_path / "a.jsonl", line) == [("7", "Q", "1.10", "2.0", "1e3", "true")]
    env = OwnTasks(path=str(tmp_path / "a.jsonl"))
    assert env.problem(env.tasks()[0]).row["more"] == {"n": 0.5}


def test_bare_quotes_in_tsv_are_text(tmp_path):
    rows = [("1", '"Open', "a"), ("2", "Shut", '12"'), ("3", "Which song?", '"Help"')]
    assert read(tmp_path / "a.tsv", "\n".join(map("\t".join, [HEADER, *rows]))) == rows


@pytest.mark.parametrize(
    "content",
    [
        'id,question,answer,notes\n1,Where?, "Paris, France"',
        "| id | question | answer |\n|:--|---|---|\n| 1 | Where? | Paris, France |",
        'sep=;\nid;question;answer\n="1";Where?;Paris, France',
    ],
)
def test_tables_are_read_as_people_type_them(tmp_path, content):
    assert read(tmp_path / "a.csv", content) == [("1", "Where?", "Paris, France")]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (2.665, "0.00", "2.67"),
        (0.1 + 0.2, None, "0.3"),
        (12, None, "12"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (datetime.date(2024, 3, 4), "dd/mm/yyyy", "04/03/2024"),
        (datetime.date(2024, 3, 4), "d-mmm-yy", "4-Mar-24"),
        (True, None, "TRUE"),
    ],
)
def test_a_workbook_is_read_as_displayed(tmp_path, value, code, text):
    workbook(tmp_path / "a.xlsx", [("question", "answer"), ("Q", value)], code)
    assert read(tmp_path / "a.xlsx")[0][2] == text


@pytest.mark.parametrize(
    ("value", "code"), [(0.5, "# ?/?"), (datetime.date(2024, 3, 4), "mm-dd-yy"), (10**17, None)]
)
def test_an_unsure_display_is_refused_only_where_it_is_used(tmp_path, value, code):
    workbook(tmp_path / "a.xlsx", [("question", "answer", "other"), ("Q", value, "A")], code)
    with pytest.raises(InputError, match=r"Row 2 .* as Text"):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", columns={"answer": "other"})[0][2] == "A"


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    book = workbook(tmp_path / "a.xlsx", [HEADER, ROWS[0]])
    other = book.create_sheet("2024")
    for row in (HEADER, ROWS[1]):
        other.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"Sheet, 2024.*env.sheet"):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet=2024) == [ROWS[1]]


TOP = 'id,question,answer\n1,"Two\nlines",a\n\n'
ONE = '{"id": 1, "question": "Q", "answer": "A"}'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TOP + "1,Q,b", r"Row 4 \(line 5\) .* duplicate id 1, which row 2 has"),
        (TOP + "2,Q, ", r"Row 4 \(line 5\) .* empty answer"),
        (TOP + "2,,b", r"Row 4 \(line 5\) .* empty question"),
        (TOP + ",Q,b", r"Row 4 \(line 5\) .* no id"),
        (TOP + "2,One, two,b", "Line 5 .* more fields"),
        (TOP + '2,"Open,b\n3,Q,c', "Line 5 .* opens a quote"),
        (f"{ONE}\n\n{ONE}", "Line 3 .* duplicate id 1, which line 1 has"),
        (f"[\n\n{ONE},\n{ONE}]", r"Record 2 \(line 4\) .* duplicate id"),
        (f'{{"a": {ONE},\n"a": {ONE}}}', "Line 2 .* key a is there twice"),
        (f'{ONE}\n{{"answer": 007}}', "Line 2 .* JSON"),
        ('{"question": "Q", "answer": NaN}', "Line 1 .* empty answer"),
        ('{"question": "Q", "answer": {"a": 1}}', "neither text nor a list"),
        ('{"question": "\\ud83d", "answer": "A"}', "half of a character"),
        ('{"question": ["Q"], "answer": ["A"]}', 'orient="records"'),
        (f'{{"train": [{ONE}], "test": [{ONE}]}}', "several lists of tasks: train, test"),
        ("q,a\nWhat?,input\nWho?,b", "no column of questions; it has: q, a"),
        ("instruction,input,answer\nDo,this,a", "any of the columns instruction, input"),
        ("question,answer,answer\nQ,a,b", "two columns named answer"),
        ("question,answer\n", "no tasks"),
        (b"\x1f\x8b cut short", "damaged"),
    ],
)
def test_a_bad_file_gets_its_cause_and_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.txt", content)


def test_a_data_set_without_its_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InputError, match=r"pip install .*\[datasets\]"):
        OwnTasks(path="hf:owner/name").tasks()


@pytest.mark.slow
def test_data_sets_are_read_from_folders_with_their_images_and_labels(
    tmp_path, dead_url, monkeypatch
):
    import datasets
    from huggingface_hub import constants

    # Not by variables, which these libraries read once, for all the tests of this process.
    for module, endpoint in ((constants, "ENDPOINT"), (datasets.config, "HF_ENDPOINT")):
        monkeypatch.setattr(module, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(module, endpoint, dead_url)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    text, label = datasets.Value("string"), datasets.ClassLabel(names=["no", "yes"])
    features = datasets.Features(id=text, question=text, label=label, image=datasets.Image())
    parts = {
        name: datasets.Dataset.from_list(
            [{"id": name, "question": "Q", "label": n, "image": {"bytes": PNG + bytes([n])}}],
            features,
        )
        for n, name in enumerate(["train", "test"])
    }
    datasets.DatasetDict(parts).save_to_disk(tmp_path / "saved")
    for name, part in parts.items():
        part.to_parquet(tmp_path / "repository" / "data" / f"{name}-00000-of-00001.parquet")
    for path in (tmp_path / "saved", f"hf:{tmp_path / 'repository'}"):
        assert read(path) == [("test", "Q", "yes")]
        assert read(path, hf_split="train") == [("train", "Q", "no")]
        env = OwnTasks(path=str(path))
        assert [it.read_bytes() for it in env.problem(env.tasks()[0]).images] == [PNG + b"\1"]
        with pytest.raises(InputError, match="hf_split"):
            read(path, hf_split="tset")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "start", "answer"),
    [
        ("aime24.jsonl", 30, "Every morning Aya", "204"),
        ("hotpotqa_dev_simplified.json", 7405, "Were Scott Derrickson", "yes"),
        ("pubmedqa_test500.json", 500, "Is anorectal", "yes"),
        ("wtq/pristine-unseen-tables.first200.tsv", 200, "besides", '"Blue Train (Of the'),
        ("ifbench_test.jsonl", 300, "What should the world's", "count:keywords_multiple"),
    ],
)
def test_real_files_load_as_they_are(real_data, name, count, start, answer):
    columns = {"answer": "instruction_id_list"} if "ifbench" in name else {}
    rows = read(real_data / "tasks" / name, columns=columns)
    assert len(rows) == count
    assert any(row[1].startswith(start) and row[2].startswith(answer) for row in rows)


def test_a_column_marks_the_tasks_that_should_not_trigger_the_skill(tmp_path):
    plain, marked = tmp_path / "plain.csv", tmp_path / "marked.csv"
    plain.write_text("question,answer\na,1\nb,2\nc,3\nd,4\n")
    marked.write_text("question,answer,Should trigger\na,1,TRUE\nb,2,no\nc,3,\nd,4,0\n")
    before, env = OwnTasks(path=str(plain)), OwnTasks(path=str(marked))
    assert list(map(env.should_trigger, env.tasks())) == [True, False, True, False]
    assert all(map(before.should_trigger, before.tasks()))
    assert env.tasks() == before.tasks()
    assert list(map(env.opening, env.tasks())) == ["a", "b", "c", "d"]
