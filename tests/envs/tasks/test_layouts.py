"""Options, passages and numbers in the forms that published files and spreadsheets give them."""

import asyncio
import csv
import json
import random
from collections import Counter
from fractions import Fraction

import openpyxl
import pytest

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.graders import Attempt

TODAY = {"grader": "auto", "layout": "auto", "answers": "auto", "decimal": "auto"}
SHOWN = "Q?\n\nA. red\nB. green"


@pytest.fixture
def suite(tmp_path):
    def make(rows, **keys):
        is_text = isinstance(rows, str)
        path = tmp_path / ("t.csv" if is_text else "t.jsonl")
        path.write_text(rows if is_text else "\n".join(map(json.dumps, rows)))
        return OwnTasks(path=str(path), **TODAY | keys)

    return make


def read(env):
    return [(it.prompt, *it.answers) for it in map(env.problem, env.tasks())]


def column(*cells, mark=";"):
    return "\n".join([f"question{mark}answer", *(f"Q{n}{mark}{it}" for n, it in enumerate(cells))])


def answers(env):
    return [it[1] for it in read(env)]


def test_the_column_decides_the_decimal_mark(suite):
    env = suite(column("3,141", "1.250", "1,5", "-1.234,56 €", "7"))
    assert answers(env) == ["3.141", "1250", "1.5", "-1234.56 €", "7"]
    problem = env.problem(env.tasks()[0])
    grades = (env.the_grader.grade(problem, Attempt(it), None) for it in ("3.141", "3141"))
    assert [asyncio.run(it).score for it in grades] == [1, 0]


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        (column("3,141", "2.5"), {}),
        (column("3,141", "7", mark="\t"), {}),
        (column("3,141", "1,5"), {"grader": "exact"}),
        (column("3,141", "1,5"), {"answers": "as_written"}),
        (column("3,141", "1,5", r"\sqrt{2}"), {"grader": "math"}),
    ],
)
def test_other_numbers_stay_as_written(suite, rows, keys):
    assert answers(suite(rows, **keys))[0] == "3,141"


@pytest.mark.parametrize(
    "rows",
    [
        column("1.125", "7"),
        column("1.125", "1,5", "2.5"),
        column("1.125", "2,000", "3,000", "4,000", "12,34", mark="\t"),
        [{"question": "a", "answer": 1.125}, {"question": "b", "answer": "1,5"}],
    ],
)
def test_an_unclear_decimal_mark_is_asked_about(suite, rows):
    with pytest.raises(InputError, match=r"env\.decimal=comma .* env\.decimal=point"):
        suite(rows).tasks()
    assert [answers(suite(rows, decimal=it))[0] for it in ("comma", "point")] == ["1125", "1.125"]


def test_a_number_is_read_rightly_or_asked_about(suite):
    draw, taken = random.Random(0), 0
    for _ in range(100):
        marks = str.maketrans(",.", draw.choice([",.", ".,"]))
        cells = [f"{10 ** draw.uniform(-1, 7):,.{draw.randrange(4)}f}" for _ in range(3)]
        try:
            found = answers(suite(column(*(it.translate(marks) for it in cells))))
        except InputError:
            continue
        taken += 1
        assert [Fraction(it.replace(",", "")) for it in found] == [
            Fraction(it.replace(",", "")) for it in cells
        ]
    assert taken > 80


def test_a_currency_with_its_country_is_read_as_displayed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["Q?", 1234.5])
    book.active["B2"].number_format = r"#,##0.00\ [$€-407]"
    book.save(path := tmp_path / "t.xlsx")
    env = OwnTasks(path=str(path), **TODAY)
    assert (answers(env), env.grader_name) == (["1,234.50 €"], "numeric")


@pytest.mark.parametrize(
    "row",
    [
        {"Answer 1": "red", "Answer 2": "green", "Correct Answer": 2},
        {"answerA": "red", "answerB": "green", "label": "2"},
        {"opa": "red", "opb": "green", "cop": 2, "explanation_a": "x", "explanation_b": "y"},
        {"option0": "red", "option1": "green", "answer": "B"},
        {"options": ["A)red", "B) green"], "correct": "B", "rationale": "It is B."},
        {"question": {"stem": "Q?", "choices": [{"text": "red"}, {"text": "green"}]}, "gold": "B"},
    ],
)
def test_options_are_sent(suite, row):
    assert read(suite([{"question": "Q?"} | row])) == [(SHOWN, "B")]


@pytest.mark.parametrize(
    ("cells", "are_options"),
    [
        ([("a", "b", "a"), ("c", "d", "d")], True),
        ([("a", "b", "x"), ("c", "d", "y")], False),
        ([("a", "b", "a"), ("c", "d", "c")], False),
        ([("a", "a", "a"), ("c", "d", "d")], False),
    ],
)
def test_a_run_of_columns_that_would_give_the_answer_away_is_not_sent(suite, cells, are_options):
    rows = [{"question": a, "ans1": a, "ans2": b, "answer": key} for a, b, key in cells]
    rows = [{name: f"{it} word" for name, it in row.items()} for row in rows]
    assert ("B. " in read(suite(rows))[0][0]) == are_options


@pytest.mark.parametrize(
    "spare",
    [
        {"text1": "red", "text2": "green"},
        {"model_a": "red", "model_b": "green"},
        {"annotator_1": 1, "annotator_2": 1},
        {"source": "films", "difficulty": "easy"},
    ],
)
def test_spare_columns_are_left_alone(suite, spare):
    rows = [{"question": f"Is red green{end}", "label": n, **spare} for n, end in enumerate("?!")]
    assert read(suite(rows)) == [("Is red green?", "0"), ("Is red green!", "1")]


@pytest.mark.parametrize("spare", [{"picks": "red|green"}, {"v1": "red", "v2": "green"}])
def test_spare_columns_that_could_hold_options_are_asked_about(suite, spare):
    with pytest.raises(InputError, match=f"leaves out {', '.join(spare)}\\."):
        suite([{"question": "Q?", "answer": "B", "source": "films", **spare}]).tasks()


def test_endings_are_no_choices_in_the_plain_layout(suite):
    rows = [{"question": "Q?", "endings": ["red", "green"], "answer": "green"}]
    assert read(suite(rows)) == [(SHOWN, "green")]
    assert read(suite(rows, layout="plain")) == [("Q?", "green")]


def test_a_passage_that_repeats_the_answers_is_not_sent(suite):
    env = suite("question,article,answer\nHund?,Der,der\nKatze?,die,die\nHaus?,,das")
    assert read(env) == [("Hund?", "der"), ("Katze?", "die"), ("Haus?", "das")]


def test_pairs_of_numbers_between_commas_are_asked_about(suite):
    rows = column('"2,10"', '"3,5"', mark=",")
    with pytest.raises(InputError, match=r"env\.decimal=comma .* env\.grader=exact"):
        suite(rows).tasks()
    assert answers(suite(rows, decimal="comma")) == ["2.10", "3.5"]
    assert answers(suite(rows, grader="exact")) == ["2,10", "3,5"]


def test_answers_that_point_to_unseen_options_are_asked_about(suite):
    rows = [{"question": "Q?", "first": "red", "second": "green", "answer": 1}]
    with pytest.raises(InputError, match=r"leaves out first, second.*env\.columns\.choices=\[\]"):
        suite(rows).tasks()
    assert read(suite(rows, columns={"choices": []})) == [("Q?", "1")]
    assert read(suite([rows[0] | {"question": SHOWN, "answer": "B"}])) == [(SHOWN, "B")]
    nested = [{"item": {"text": "Q?", "picks": ["red", "green"]}, "answer": "B"}]
    with pytest.raises(InputError, match=r"leaves out item\.picks"):
        suite(nested, columns={"question": "item.text"}).tasks()


@pytest.mark.parametrize(
    "scored",
    [
        {"target_scores": {"red": 1, "green": 0, "blue": 0}},
        {"mc1_targets": {"choices": ["red", "green", "blue"], "labels": [1, 0, 0]}},
    ],
)
def test_scored_options_are_shuffled(suite, scored):
    tasks = read(suite([{"input": f"Q{n}?", **scored} for n in range(60)]))
    assert all(f"{letter}. red" in prompt for prompt, letter in tasks)
    assert max(Counter(letter for _, letter in tasks).values()) < 30
    with pytest.raises(InputError, match=r"Line 1 .* one is best"):
        suite([{"input": "Q?", "target_scores": {"red": 1, "green": 1}}]).tasks()


def test_aliases_are_answers(suite):
    rows = [{"sentence": "Q?", "Answer": {"Value": "Oslo", "Aliases": ["Oslo", "Christiania"]}}]
    assert read(suite(rows)) == [("Q?", "Oslo", "Christiania")]


def test_a_passage_is_sent_and_working_is_not(suite):
    working = dict.fromkeys(["rationale", "explanation", "support", "long_answer"], "Oslo")
    rows = [{"question": "Q?", "Context": ["One.", "Two."], "answer": "Oslo", **working}]
    assert read(suite(rows)) == [("One.\n\nTwo.\n\nQ?", "Oslo")]
    for keys in ({"columns": {"passage": []}}, {"prompt": "{{ question }}"}):
        assert read(suite(rows, **keys)) == [("Q?", "Oslo")]
    rows[0]["Context"] = {"text": "One.", "verdict": "Oslo"}
    with pytest.raises(InputError, match=r"env\.columns\.passage=Context\.PART"):
        suite(rows).tasks()
    assert read(suite(rows, columns={"passage": "Context.text"})) == [("One.\n\nQ?", "Oslo")]


def test_the_example_shows_the_question_after_a_long_passage(suite):
    env = suite([{"question": "Where?", "passage": "Long ago. " * 500, "answer": "Oslo"}])
    assert env.example()[0].startswith("Task:  Long ago.")
    assert env.example()[0].endswith("Where?")


def test_a_study_that_was_stored_without_these_settings_is_read_as_before(suite):
    path = suite("question;context;opa;opb;answer\nQ?;C;x;y;3,141\nR?;C;x;y;1,5").path
    env = OwnTasks(path=path, grader="auto", answers="auto")
    assert read(env) == [("Q?", "3,141"), ("R?", "1,5")]


@pytest.mark.parametrize("is_folder", [False, True])
def test_rows_that_end_in_a_letter_need_no_header(tmp_path, is_folder):
    rows = [["Q?", "red", "green", "B"], ["a|b|c|d|e|f\nWhich?", "input", "output", "A"]]
    with (path := tmp_path / "colours_test.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    env = OwnTasks(path=str(tmp_path if is_folder else path), **TODAY)
    assert read(env) == [(SHOWN, "B"), ("a|b|c|d|e|f\nWhich?\n\nA. input\nB. output", "A")]


def test_a_file_without_questions_is_refused_with_the_cause(suite):
    with pytest.raises(InputError, match="header is missing"):
        suite("Capital of Peru?,Lima\nCapital of Norway?,Oslo").tasks()
    with pytest.raises(InputError, match="questions in lists under paragraphs"):
        suite([{"title": "T", "paragraphs": [{"qas": [{"question": "Q?"}]}]}] * 2).tasks()
