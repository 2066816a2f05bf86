import json
import os
import sys

import pytest

from skillrc.base.errors import InputError
from skillrc.graders import Grade, GraderError
from tests.support.grading import grade, identity, problem

PYTHON = f"{sys.executable} -S"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_the_exit_code_decides():
    assert grade("command", "a b", "a b", command="grep -qx {answer}").score == 1
    assert grade("command", "a b", "a", command="grep -qx {answer} {reply_file}").score == 0
    with pytest.raises(GraderError, match=r"exit code 2.*fail_codes=\[1,2\]"):
        grade("command", "a", "", command="sh -c 'exit 2'")
    with pytest.raises(GraderError, match="exit code -9"):
        grade("command", "a", "", command="sh -c 'kill -9 $$'")
    assert grade("command", "a", "", command="sh -c 'exit 2'", fail_codes=[2]).score == 0


def test_it_may_print_a_verdict():
    half, full = json.dumps({"score": 0.5, "feedback": "Half."}), json.dumps({"score": 1})
    assert grade("command", "a", f"noise\n{half}\n", command="cat") == Grade(0.5, "Half.")
    assert grade("command", "a", full, command="sh -c 'cat; exit 1'").score == 0
    with pytest.raises(GraderError, match="from 0 to 1"):
        grade("command", "a", '{"score": 80}', command="cat")


def test_a_check_that_runs_out_of_time_fails_the_task():
    result = grade("command", "a", "", command="sleep 60", timeout=0.05)
    assert (result.score, "did not end within 0.05 s" in result.feedback) == (0, True)


def test_a_column_is_one_argument_and_no_shell_reads_it():
    text = "a b; $(echo c) '{id}' *"
    task = problem(row={"check": "printf [%s] '{the text}' {{id}}", "the text": text})
    assert grade("command", task, "").feedback.endswith(f"[{text}][{{id}}]")


def test_keys_stay_out_of_its_environment():
    os.environ.update(OPENAI_API_KEY="k1", AWS_SECRET_ACCESS_KEY="k2", HF_TOKEN="k3", PLAIN="kept")
    os.environ.update(SKILLRC_SECRET_0="k4", DATABASE_URL="postgres://me:k5@127.0.0.1/db")
    names = "OPENAI_API_KEY AWS_SECRET_ACCESS_KEY HF_TOKEN SKILLRC_SECRET_0 DATABASE_URL PLAIN"
    assert grade("command", "a", "", command=f"printenv {names}").feedback.endswith("ends:\nkept")


def test_without_an_agent_it_runs_in_a_copy_of_the_folder(tmp_path):
    task = problem(folder=write(tmp_path, {"data.txt": "1"}))
    assert grade("command", task, "", command="rm data.txt").score == 1
    assert (tmp_path / "data.txt").exists()


def test_hidden_files_replace_the_agents_but_not_through_links(tmp_path):
    write(tmp_path, {"hidden/t7/tests/check.sh": "exit 1", "outside/check.sh": "exit 0"})
    workspace = write(tmp_path / "workspace", {"other": ""})
    (workspace / "tests").symlink_to(tmp_path / "outside")
    options = {"command": "sh tests/check.sh", "hidden": "hidden/{id}", "workspace": workspace}
    assert grade("command", problem(home=tmp_path), "", **options).score == 0
    assert (tmp_path / "outside/check.sh").read_text() == "exit 0"


def test_files_beside_the_tasks_are_never_taken_for_the_agents(tmp_path):
    task = problem(home=write(tmp_path, {"check.sh": "exit 1", "README.md": ""}))
    workspace = write(tmp_path / "workspace", {"check.sh": "exit 0", "README.md": ""})
    assert grade("command", task, "", workspace=workspace, command="sh check.sh").score == 0
    with pytest.raises(GraderError, match=r"\{workspace\}/README.md"):
        grade("command", task, "", workspace=workspace, command="test -f README.md")


def test_its_files_are_its_identity_wherever_they_lie(tmp_path):
    files = {"check.sh": "", "expected.txt": "", "hidden/a": "", "task/b": ""}

    def of(name, **edits):
        home = write(tmp_path / name, files | edits)
        task = problem(home=home, folder=home / "task")
        return identity("command", task, command="sh check.sh {home}/expected.txt", hidden="hidden")

    assert of("here") == of("moved", unrelated="edited")
    for number, file in enumerate(files):
        assert of(str(number), **{file: "edited"}) != of("here")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "solution", "crashed"),
    [
        ("assert solution.f() == 2", "def f(): return 1", False),
        ("solution.f()", "def f(): return 1 / 0", False),
        ("", "def f(:", False),
        ("from solution import f", "", False),
        ("exec(input())", "", False),
        ("raise SystemExit('No.')", "", False),
        ("solutoin.f()", "", True),
        ("import not_installed", "", True),
        ("def f(:", "", True),
    ],
)
def test_a_traceback_is_blamed_on_the_code_that_raised_it(tmp_path, check, solution, crashed):
    task = problem(home=write(tmp_path, {"run.py": f"import solution\n{check}"}))
    workspace = write(tmp_path / "workspace", {"solution.py": solution})
    options = {"command": f"{PYTHON} run.py", "hidden": "run.py", "workspace": workspace}
    if crashed:
        with pytest.raises(GraderError, match="t7 crashed"):
            grade("command", task, "1 / 0", **options)
    else:
        assert grade("command", task, "1 / 0", **options).score == 0


@pytest.mark.slow
def test_other_pythons_that_exit_with_1(tmp_path):
    for command in (f"{PYTHON} -m not_installed", f"{PYTHON} -c oops"):
        with pytest.raises(GraderError, match="t7 crashed"):
            grade("command", "a", "", command=command)
    for command in (f"{PYTHON} {{reply_file}}", f"{PYTHON} -"):
        assert grade("command", "a", "oops", command=command).score == 0
    unwritten = f"{PYTHON} {{workspace}}/solution.py"
    assert grade("command", "a", "", command=unwritten, workspace=tmp_path).score == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "t7 has no check"),
        ({"command": "no-such-program"}, "t7 cannot run: there is no program"),
        ({"command": "sh absent.sh"}, "absent.sh is not beside the task file"),
        ({"command": "./check.sh"}, "not executable"),
        ({"command": "echo {anser}"}, "Did you mean answer"),
        ({"command": "echo 'open"}, "No closing quotation"),
        ({"command": "true && false"}, "no shell reads it"),
        ({"command": "bash -ec 'echo {answer}'"}, "would run a column's text as code"),
        ({"command": "true", "hidden": "absent"}, "does not exist"),
        ({"command": "true", "hidden": "task/tests"}, "which the agent sees"),
        ({"command": "true", "column": "absent"}, "no column absent"),
        ({"command": "echo --api-key=abcdefgh"}, "holds a secret"),
    ],
)
def test_a_check_that_cannot_run_is_refused(tmp_path, options, message):
    write(tmp_path, {"check.sh": "", "task/tests/a": ""})
    with pytest.raises(InputError, match=message):
        grade("command", problem("a", home=tmp_path, folder=tmp_path / "task"), "", **options)
