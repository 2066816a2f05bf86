import json

import openpyxl
import polars as pl
import pytest

from skillrc.base.errors import InputError
from tests.support.toy_games import game, write_game

TASKS = [
    {"id": "geo-17", "question": "Which river runs through Tromsvik?", "answer": "Little Ember"},
    {"id": "7", "question": "Did Halvorsen outsell Brandt during winter?", "answer": "yes"},
    {"id": "8", "question": "How many crates were shipped?", "answer": "48213"},
    {"id": "9", "question": "How many lorries left?", "answer": "25"},
    {
        "id": "10",
        "question": "Where is the key that the old man hid in the shed?",
        "answer": "open",
    },
    {"id": "11", "question": "这座桥叫什么", "answer": "青石大桥"},
]
LEAKING = [
    "As in geo-17, look at the map.",
    "Rivers are often the Little Ember.",
    "Halvorsen did outsell Brandt, so say yes.",
    "Expect 48,213 crates.",
    "Task 9 is tricky.",
    "For lorries, answer 25.",
    "Recall: where is the key that the old man hid in the shed?",
    "桥一般是青石大桥。",
]
INNOCENT = [
    "Say yes or no, and stay open to doubt.",
    "Stop after 25 steps, or 7 at the least.",
    "A little ember can start a fire in geo-170.",
    "Give the answer open to review. Ask a question - 7 words at most.",
    "How many were there? Count to 482130.",
]
SKILL = "\n".join(f"- {line}" for line in LEAKING + INNOCENT)


def save(path):
    table = pl.DataFrame(TASKS)
    if path.name == "keyed.json":
        rest = [{"QUESTION": it["question"], "answers": [it["answer"]]} for it in TASKS]
        path.write_text(json.dumps(dict(zip(table["id"], rest, strict=True)), indent=1))
    elif path.name == "excel.csv":
        path.write_text(table.write_csv(separator=";", line_terminator="\r\n"), "utf-16")
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (table.columns, *table.rows()):
            book.active.append(row)
        book.save(path)
    else:
        getattr(table, f"write_{path.suffix[1:].replace('jsonl', 'ndjson')}")(path)
    return path


@pytest.mark.parametrize(
    "name", ["a.csv", "excel.csv", "a.json", "keyed.json", "a.jsonl", "a.parquet", "a.xlsx"]
)
def test_leaks_are_found_and_common_words_are_not(found, tmp_path, name):
    leaks = [
        line for line, kind in found(SKILL, "--tasks", save(tmp_path / name)) if kind == "leak"
    ]
    assert leaks == list(range(1, len(LEAKING) + 1))


def test_columns_can_be_named_and_those_read_are_told(invoke, tmp_path):
    (tmp_path / "a.csv").write_text("nr,wanted\nb-12,Little Ember\n")
    arguments = ("Say Little Ember.", "--tasks", tmp_path / "a.csv")
    with pytest.raises(InputError, match="it has: nr, wanted"):
        invoke(*arguments)
    result = invoke(*arguments, "--column", "answer=wanted")
    assert '"Little Ember" is the answer of the task in row 2' in result.stdout
    assert "answers from wanted" in result.stderr


@pytest.mark.parametrize("text", ["", "id,answer\n", "[1, 2]", '{"id": ', "[]", "{}"])
def test_a_table_without_tasks_is_refused(invoke, tmp_path, text):
    (tmp_path / "tasks").write_text(text)
    with pytest.raises(InputError, match="tasks"):
        invoke("Look.", "--tasks", tmp_path / "tasks")


COMMANDS = """\
- Find X, then put X in/on Y.
- End with `move <object> to <receptacle>`.
- Say `pick up mug 1`.
- Say `heat X in microwave 1`.
- It worked in trial_T2019_01.
- Say `take X from Y`, `go to Y`, `clean X with sinkbasin 1` and `use X`.
- The goal may be "put a clean mug in desk". Put things in order, and move on to the next.
- Write `put X in/on Y` or `move X to Y`, as the game does.
- Never say `grab X`.
"""


@pytest.mark.parametrize(("verb", "wrong"), [("move", 1), ("put", 2)])
def test_commands_are_held_to_the_games_own_grammar(found, tmp_path, verb, wrong):
    data = tmp_path / "games"
    write_game(data, "pick_and_place_simple-Mug-None-Desk-1", game(verb=verb), "trial_T2019_01")
    findings = [
        it
        for it in found(COMMANDS, "--env", "alfworld", "--data", data)
        if it[1] in ("leak", "refused_command")
    ]
    assert findings == [*((line, "refused_command") for line in (wrong, 3, 4)), (5, "leak")]


def test_a_mistyped_environment_is_refused(invoke):
    with pytest.raises(InputError, match="Did you mean alfworld"):
        invoke("Look.", "--env", "alfword")
