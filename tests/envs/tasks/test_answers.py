"""The field's usual files: what is read as right, and which grader is chosen."""

import asyncio
import json
import random

import pytest

from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.graders import Attempt

COLOURS = ["red", "green", "blue", "grey"]


@pytest.fixture
def suite(tmp_path):
    def make(rows, **keys):
        rows = [it if isinstance(it, dict) else {"answer": it} for it in rows]
        lines = (json.dumps({"question": f"Q{n}?", **it}) for n, it in enumerate(rows))
        (tmp_path / "t.jsonl").write_text("\n".join(lines))
        keys = {"grader": "auto", "answers": "auto", "layout": "auto", **keys}
        return OwnTasks(path=str(tmp_path / "t.jsonl"), **keys)

    return make


def answers(env):
    return [env.problem(task).answers for task in env.tasks()]


def scores(env, *replies):
    env.check(env.tasks())
    problem = env.problem(env.tasks()[0])
    return [asyncio.run(env.the_grader.grade(problem, Attempt(it), None)).score for it in replies]


def choosing(*keys, choices=COLOURS):
    return [{"choices": choices, "answer": it} for it in keys]


def test_a_worked_solution_is_graded_by_its_result(suite):
    env = suite(["6*200 = <<6*200=1200>>1200\n#### 1,200", "It falls by 3. #### -3"])
    assert (answers(env), env.grader_name) == ([("1,200",), ("-3",)], "numeric")
    assert scores(env, "So she has 1200.", "200") == [1, 0]


def test_the_last_box_of_a_solution_is_its_result(suite):
    solutions = [
        r"Not $\boxed{1}$ but $\boxed{\frac{1}{2}}$.",
        r"So $\boxed{\{1\}}$",
        r"$\boxed 7$",
    ]
    env = suite([{"solution": it} for it in solutions])
    assert answers(env) == [(r"\frac{1}{2}",), (r"\{1\}",), ("7",)]
    assert env.grader_name == "math"


def test_a_solution_without_a_result_is_refused_and_a_heading_is_none(suite):
    with pytest.raises(InputError, match=r"Line 3 .* no result"):
        suite(["a\n#### 1", "b\n#### 2", "Some working.\nAnd more."]).tasks()
    assert answers(suite(["#### Title", "a", "b"]))[0] == ("#### Title",)


@pytest.mark.parametrize("keys", [{"grader": "regex"}, {"answers": "as_written"}])
def test_answers_can_be_left_as_they_stand(suite, keys):
    assert answers(suite(["a|b\n#### 1"], **keys)) == [("a|b\n#### 1",)]


@pytest.mark.parametrize(
    ("rows", "letters"),
    [
        (choosing(1, 0), ["B", "A"]),
        (choosing("4", "1"), ["D", "A"]),
        (choosing([0, 2], "1, 3"), ["AC", "BD"]),
        (choosing([0, 1, 0, 0], [1, 0, 0, 1]), ["B", "AD"]),
        (choosing('["A", "C"]', "B"), ["AC", "B"]),
        ([*choosing(1, choices=["1", "2"]), *choosing(0)], ["B", "A"]),
        ([{"A": "x", "B": "y", "answer": n} for n in (2, 1)], ["B", "A"]),
        ([{"endings": COLOURS, "label": it} for it in "30"], ["D", "A"]),
        (
            [
                {"choices": {"label": [*labels], "text": ["2", "1"]}, "answerKey": labels[1]}
                for labels in ("12", "AB")
            ],
            ["B", "B"],
        ),
    ],
)
def test_an_index_becomes_a_letter(suite, rows, letters):
    env = suite(rows)
    assert (["".join(it) for it in answers(env)], env.grader_name) == (letters, "choice")


def test_numbers_that_are_the_options_own_texts_stay(suite):
    assert scores(suite(choosing(30, 10, choices=[10, 20, 30])), "C", "A") == [1, 0]


@pytest.mark.parametrize(
    ("rows", "readings"),
    [
        (choosing(1, 2), {"from_0": "B", "from_1": "A"}),
        (choosing(0, 2, choices=[2, 0, 1]), {"from_0": "A", "as_written": "0"}),
    ],
)
def test_two_readings_that_fit_are_left_to_the_user(suite, rows, readings):
    with pytest.raises(InputError, match=".*".join(f"env.answers={it}" for it in readings)):
        suite(rows).tasks()
    assert {it: answers(suite(rows, answers=it))[0][0] for it in readings} == readings


def test_an_index_beyond_the_choices_is_refused(suite):
    with pytest.raises(InputError, match=r"Line 2 .* 4 choices"):
        suite(choosing(0, 4)).tasks()


def test_an_index_is_read_rightly_or_asked_about(suite):
    draw, read = random.Random(0), 0
    for _ in range(150):
        first, rows, right = draw.randrange(2), [], []
        for _ in range(draw.randint(1, 6)):
            options = draw.sample([*"01234", *COLOURS], draw.randint(2, 4))
            right.append(draw.choice(options))
            rows += choosing(options.index(right[-1]) + first, choices=options)
        try:
            env = suite(rows)
            problems = list(map(env.problem, env.tasks()))
        except InputError as error:
            assert f"env.answers=from_{first}" in str(error)  # noqa: PT017
            continue
        read += 1
        named = [dict(zip("ABCD", it.choices, strict=False)) for it in problems]
        assert [
            n.get(it.answers[0], it.answers[0]) for n, it in zip(named, problems, strict=True)
        ] == right
    assert read > 100


def test_choices_that_a_template_numbers_keep_their_numbers(suite):
    prompt = "{{ question }}{% for it in choices %}\n{{ loop.index0 }}. {{ it }}{% endfor %}"
    assert scores(suite(choosing(1, 0), prompt=prompt), "1", "0") == [1, 0]


@pytest.mark.parametrize("cell", ["Oslo; In Oslo", "Oslo|In Oslo", "['Oslo', 'In Oslo']"])
def test_a_cell_of_several_answers_is_split_or_asked_about(suite, cell):
    assert scores(suite([{"Correct Answers": cell}]), "Oslo", "In Oslo", "Bern") == [1, 1, 0]
    with pytest.raises(InputError, match=r"env\.answers=split"):
        suite([cell]).tasks()
    assert answers(suite([cell], answers="split")) == [("Oslo", "In Oslo")]


@pytest.mark.parametrize(
    "cell", ["|x|", "a = 1; b = 2", "return;", "(1; 2)", "[1, 2]", "A &amp; B"]
)
def test_code_and_formulas_are_no_lists(suite, cell):
    assert answers(suite([cell])) == [(cell,)]


@pytest.mark.parametrize(
    ("references", "grader"),
    [
        (["12", "-0.5", "1,000", "3/4"], "numeric"),
        (["007", "12"], "exact"),
        ([{"question": "Find $n$.", "answer": "025"}], "numeric"),
        (["12", r"2\sqrt{3}", "x^2+1"], "math"),
        (["2x+1", "3y - 2", "7"], "math"),
        (["2024-001", "2024-4a-1"], "exact"),
        (["01/02/2020", "03/04/2021", "05/06/2022", "12/12/2020", "7a-9"], "exact"),
        (["3.1", "3.9", "3.10"], "exact"),
        ([{"question": f"Which version, {it}?", "answer": it} for it in ("1.5", "1.50")], "exact"),
        (["2.5", "2.50", "13.75"], "numeric"),
        (["1.1", "1.10", "4.05"], "numeric"),
        (["2", "2.0", "2.1"], "numeric"),
        (choosing("A, C", "B and D", "B"), "choice"),
        (choosing("A, B, C, D", "A, B, C, D"), "exact"),
        (choosing("B, A", "A, B", choices=["B, A", "A, B"]), "choice"),
        (["2024-03-04", "2024-04-03"], "exact"),
        (["Oslo", "Bern", "12"], "exact"),
        (["yes", "No", "maybe"], "choice"),
        (["spam", "ham"] * 3, "choice"),
        ([{"question": "Which?\nA) red\nB) green", "answer": "B"}], "choice"),
    ],
)
def test_the_grader_suits_the_data(suite, references, grader):
    env = suite(references)
    assert env.grader_name == grader
    assert f"grader {grader}." in env.scoring


def test_a_column_of_lists_is_split_in_every_cell(suite):
    env = suite([{"answers": "a; b"}, {"answers": "E = 2; two"}, {"answers": "c"}])
    assert answers(env) == [("a", "b", "a; b"), ("E = 2", "two", "E = 2; two"), ("c",)]


def test_a_command_under_a_plural_heading_is_asked_about(suite):
    for cell in ("ls d1 | wc -l", "cd d1; make"):
        with pytest.raises(InputError, match=r"env\.answers=as_written"):
            suite([{"answers": cell}]).tasks()
    with pytest.raises(InputError, match=r"env\.answers=as_written"):
        suite([{"accepted_answer": "a | b"}], columns={"answer": "accepted_answer"}).tasks()
    assert scores(suite([{"answers": "0.5; 1/2"}]), "0.50") == [1]


@pytest.mark.parametrize("mark", [", ", " > ", ""])
@pytest.mark.parametrize("task", [{"choices": COLOURS}, {"question": "Sort:\nA) x\nB) y\nC) z"}])
def test_the_order_counts_in_an_ordering_task(suite, task, mark):
    orders = [mark.join(it) for it in ("BAC", "ABC", "CBA")]
    assert scores(suite([task | {"answer": it} for it in orders]), *orders) == [1, 0, 0]


@pytest.mark.parametrize("order", [["B", "A"], [2, 0, 1], ["green", "red"]])
def test_a_list_that_may_be_an_order_is_asked_about(suite, order):
    with pytest.raises(InputError, match=r"one text.*env\.grader=choice"):
        suite(choosing(order)).tasks()


def test_labels_are_choices_that_the_prompt_does_not_show(suite):
    env = suite(["yes", "no", "maybe"])
    assert env.opening(env.tasks()[0]) == "Q0?"
    assert scores(env, "Yes.", "No.") == [1, 0]
    assert scores(suite(["B", "C"]), "B", "A") == [1, 0]


def test_long_answers_need_a_grader_to_be_named(suite):
    with pytest.raises(InputError, match=r"env\.grader=judge"):
        suite(["word " * 40]).tasks()


def test_a_grader_that_cannot_tell_answers_apart_is_refused(suite):
    with pytest.raises(InputError, match="5 of 5 tasks accept another"):
        scores(suite([*"12345"], grading={"abs_tol": 10}))
    with pytest.raises(InputError, match=r"wrong option B\) New York"):
        scores(suite(choosing("York", choices=["York", "New York"]), grader="contains"))
    assert scores(suite([*"12345"], grading={"abs_tol": 0.5}), "1.2") == [1]


def test_an_answer_that_fails_against_itself_is_refused(suite, monkeypatch):
    env = suite(["Oslo"])
    monkeypatch.setattr(type(env.the_grader), "solution", lambda *_: "Bern")
    with pytest.raises(InputError, match=r"Line 1 .* scores 0"):
        env.check(env.tasks())


def test_a_long_question_is_taken_up_to_the_limit(suite):
    assert scores(suite([{"question": "word " * 400_000, "answer": "a"}]), "a") == [1]
    with pytest.raises(InputError, match=r"Line 1 .* limit is 20,000,000"):
        suite([{"question": "x" * 20_000_001, "answer": "a"}]).tasks()
    for run in " x":
        with pytest.raises(InputError, match=r"Line 1 .* limit of .* in a row"):
            suite([{"question": f"a{run * 2_000_000}b", "answer": "a"}]).tasks()


@pytest.mark.parametrize("name", ["{}.jsonl", "{}/items.json", "data/quiz_{}.jsonl"])
def test_a_folder_has_a_split_in_each_file(tmp_path, name):
    for split in ("train", "val", "test"):
        (path := tmp_path / name.format(split)).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"id": 1, "question": split, "answer": "007"}))

    def read(split):
        env = OwnTasks(path=str(tmp_path), split=split)
        return [(it.id, env.opening(it), *env.problem(it).answers) for it in env.tasks()]

    assert read(None) == [("test/1", "test", "007")]
    assert read("validation") == [("validation/1", "val", "007")]
    path.write_text('{"id": 1, "question": "", "answer": "a"}')
    with pytest.raises(InputError, match=f"Line 1 of {path} has an empty question"):
        read(None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "grader"),
    [
        ("aime24.jsonl", "numeric"),
        ("hotpotqa_dev_simplified.json", "exact"),
        ("pubmedqa_test500.json", "choice"),
    ],
)
def test_real_files_get_their_grader(real_data, name, grader):
    env = OwnTasks(path=str(real_data / "tasks" / name), grader="auto", answers="auto")
    env.check(env.tasks())
    assert env.grader_name == grader
