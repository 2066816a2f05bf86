import json

import polars as pl
import pytest

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks

PNG = b"\x89PNG\r\n\x1a\n"
BASE = {"question": "Q", "answer": "A"}


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def suite(home):
    def make(*rows, **keys):
        (home / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return OwnTasks(path=str(home / "t.jsonl"), **keys)

    return make


def first(env):
    return env.problem(env.tasks()[0])


def test_columns_are_mapped_by_alternatives_and_dotted_paths(suite):
    row = {"prompt": [{"content": "Q"}], "reward_model": {"ground_truth": ["a", "b"]}, "nr": 3}
    columns = {"question": "prompt.0.content", "answer": ["gold", "reward_model.ground_truth"]}
    problem = first(suite(row, columns={**columns, "id": "[uid, nr]", "cluster": ["absent"]}))
    assert (problem.id, problem.prompt, problem.answers, problem.row) == ("3", "Q", ("a", "b"), row)


def test_an_unknown_column_is_refused_with_those_there_are(home):
    (home / "t.csv").write_text("Title\nquestion,answer\nQ,A")
    for keys in ({"columns": {"cluster": "tema"}}, {"prompt": "{{ tema }}"}):
        with pytest.raises(InputError, match=r"tema.* row 2.*question, answer"):
            OwnTasks(path=str(home / "t.csv"), **keys).tasks()


def test_what_was_not_obvious_is_noted(suite):
    notes = suite({**BASE, "problem": "Q", "solution": "Long", "context": "C"}).notes()
    assert len(notes) == 2
    assert "from the column answer, not solution" in notes[0]
    assert "leaves out the column context" in notes[1]


@pytest.mark.parametrize(
    ("heading", "answers"), [("answers", ("a", "b")), ("answer", ("['a', 'b']",))]
)
def test_a_list_in_csv_is_of_alternatives_only_under_a_plural(home, heading, answers):
    (home / "t.csv").write_text(f"question,{heading}\nQ,\"['a', 'b']\"")
    env = OwnTasks(path=str(home / "t.csv"))
    assert first(env).answers == answers


@pytest.mark.parametrize(
    "cells",
    [
        {"choices": ["red", "green"]},
        {"options": "red | green"},
        {"options": {"B": "green", "A": "red"}},
        {"choices": {"label": ["A", "B"], "text": ["red", "green"]}},
        {"Option A": "red", "Option B": "green", "Option C": ""},
    ],
)
def test_choices_are_lettered(suite, cells):
    problem = first(suite({**BASE, **cells}))
    assert (problem.prompt, problem.choices) == ("Q\n\nA. red\nB. green", ("red", "green"))


def test_a_template_sees_columns_and_files_and_never_evaluates_them(suite, home):
    (home / "n.txt").write_text("{{ 6 * 7 }}")
    row = {"Input": "{{ answer }}", "answer": "A", "a b": 1, "Notes": "n.txt", "hint": None}
    prompt = '{{ question }}|{{ row["a b"] }}|{{ file(notes) }}|{{ hint }}|{{ x is defined }}'
    assert first(suite(row, prompt=prompt)).prompt == "{{ answer }}|1|{{ 6 * 7 }}||False"
    attached = first(suite({**BASE, "files": "n.txt"})).prompt
    assert attached == '<file name="n.txt">\n{{ 6 * 7 }}\n</file>\n\nQ'


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("{{ question }} {{ answer }}", "would show the column answer"),
        ("{{ answer | int }}", "would show the column answer"),
        ("{{ row | tojson }}", "would show the column answer"),
        ("{{ question.__class__.__mro__ }}", "Line 1 .* unsafe"),
        ("{{ row['nothing'] }}", "Line 1 .*nothing"),
        ("{{ question", "not valid Jinja"),
        ("{question}", "shows no column"),
    ],
)
def test_a_bad_template_is_refused(suite, prompt, message):
    with pytest.raises(InputError, match=message):
        suite(BASE, prompt=prompt).tasks()


def test_a_nested_answer_is_hidden_and_its_neighbours_are_not(suite):
    row, columns = {"m": {"q": "Q", "a": "A"}}, {"answer": "m.a"}
    assert first(suite(row, columns=columns, prompt="{{ m.q }}")).prompt == "Q"
    with pytest.raises(InputError, match="would show"):
        suite(row, columns=columns, prompt="{{ m }}").tasks()


def test_paths_stay_in_the_tree_unless_it_is_widened(suite, home):
    (home.parent / "n.txt").write_text("outer")
    (home / "link.txt").symlink_to(home.parent / "n.txt")
    for name in ("../n.txt", "link.txt", str(home.parent / "n.txt")):
        with pytest.raises(InputError, match=r"Line 1 .* outside .*env.root"):
            suite({**BASE, "files": name}).tasks()
    for name in ("../n.txt", "n.txt"):
        assert "outer" in first(suite({**BASE, "files": name}, root=str(home.parent))).prompt
    with pytest.raises(InputError, match="link that leaves"):
        suite({**BASE, "folder": "."}).tasks()


def test_the_hash_covers_what_is_seen_and_not_the_answer(suite, home):
    (home / "work").mkdir()
    (home / "a.png").write_bytes(PNG)
    row = {**BASE, "image": "a.png", "folder": "work"}
    before = suite(row).tasks()
    assert suite({**row, "answer": "B"}).tasks() == before
    seen = {before[0].content_hash}
    for name, content in [("a.png", PNG + b"1"), ("work/x", b"1"), ("work/x", b"22")]:
        (home / name).write_bytes(content)
        (task,) = suite(row).tasks()
        assert task.id == before[0].id
        seen.add(task.content_hash)
    assert len(seen) == 4


def test_images_may_be_bytes(home):
    rows = [{**BASE, "image": {"bytes": PNG + it, "path": "x"}} for it in (b"1", b"2")]
    pl.DataFrame(rows).write_parquet(home / "t.parquet")
    env = OwnTasks(path=str(home / "t.parquet"))
    images = [env.problem(task).images[0] for task in env.tasks()]
    assert [(it.suffix, it.read_bytes()[-1:]) for it in images] == [(".png", b"1"), (".png", b"2")]


def test_a_file_is_read_once_until_it_changes(suite):
    row = first(suite(BASE)).row
    assert first(suite(BASE, split="all", system="Other")).row is row
    assert first(suite({**BASE, "answer": "B"})).answers == ("B",)
