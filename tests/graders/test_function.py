import sys

import pytest

from skillrc.base.errors import InputError
from skillrc.graders import Grade, GraderError
from skillrc.graders.registry import load_grader
from tests.support.grading import grade, identity, problem

CLASS = """
from skillrc.graders import Grade, Grader

class grade(Grader):
    least: int = 1
    needs_answer = False
    needs_workspace = True

    async def grade(self, problem, attempt, judge):
        return Grade(self.least / len(attempt.reply), "Shorter is better.")
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(source):
        (tmp_path / "grade.py").write_text(source)
        return f"{tmp_path}/grade.py:grade"

    return write


def test_arguments_go_by_name(write, tmp_path):
    name = write("def grade(row, reply, other=3, **rest): return 1, repr([row, reply, rest])")
    result = grade(name, problem("a", "b", row={"n": "1"}), "r", workspace=tmp_path)
    rest = {"answer": "a", "answers": ["a", "b"], "workspace": tmp_path, "prompt": "The question?"}
    assert result == Grade(1, repr([{"n": "1"}, "r", rest]))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_what_it_may_return(write, kind):
    results = {
        "reply == answer": Grade(0, 'Scored 0. Expected "a". Read "b" from the reply.'),
        "0.5, 'Half.'": Grade(0.5, "Half."),
        "{'score': numpy.float32(1) > 0, 'feedback': 'Yes.'}": Grade(1, "Yes."),
    }
    for result, expected in results.items():
        name = write(f"import numpy\n{kind} grade(reply, answer): return {result}")
        assert grade(name, "a", "b") == expected


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_crash_is_no_grade(write, kind):
    bodies = {
        "1 / 0": r"t7 \(ZeroDivisionError.*line 2 of grade.py",
        "sys.exit(0)": "SystemExit",
        "next(iter(()))": "StopIteration",
        "pass": "gave None",
        "return '1'": "gave '1'",
        "return 7": "gave 7",
        "return float('nan')": "gave nan",
        "return {'points': 1}": "points",
    }
    for body, message in bodies.items():
        with pytest.raises(GraderError, match=message):
            grade(write(f"import sys\n{kind} grade(reply): {body}"), "a", "b")


def test_a_function_that_hangs_holds_up_no_other(write):
    for source in ("def grade(reply): time.sleep(9)", "async def grade(reply): await sleep(9)"):
        with pytest.raises(GraderError, match="did not return"):
            grade(write(f"import time\nfrom asyncio import sleep\n{source}"), "a", "", timeout=0.01)
    assert grade(write("def grade(reply): return True"), "a", "").score == 1


def test_the_file_and_the_row_are_its_identity(write):
    def of(score, cell):
        return identity(write(f"def grade(reply): return {score}"), problem(row={"n": cell}))

    assert of(1, "x") == of(1, "x")
    assert of(1, "x") != of(0, "x") != of(0, "y")


def test_a_class_has_settings_and_is_guarded_too(write):
    name = write(CLASS)
    grader = load_grader(name, {})
    assert (grader.needs_answer, grader.needs_workspace) == (False, True)
    assert grade(name, problem(), "four", least=2) == Grade(0.5, "Shorter is better.")
    assert identity(name, problem(), least=2) != identity(name, problem())
    with pytest.raises(GraderError, match="ZeroDivisionError"):
        grade(name, problem(), "")


def test_a_module_is_found_in_the_current_folder(write, tmp_path, monkeypatch):
    (tmp_path / "my_own_grading.py").write_text("def grade(reply): return 0.25")
    monkeypatch.chdir(tmp_path)
    assert grade("my_own_grading:grade", problem(), "").score == 0.25


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def grade(replay): ...", "Did you mean reply"),
        ("def grade(reply, answer): ...", "t7 has an empty reference"),
        ("def other(reply): ...", "no attribute 'grade'"),
        ("raise SystemExit", "cannot be loaded"),
        ("grade = 3", "neither a Grader class nor a function"),
    ],
)
def test_what_cannot_be_called_is_refused(write, source, message):
    with pytest.raises(InputError, match=message):
        grade(write(source), problem(), "")
