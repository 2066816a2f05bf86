import json
from pathlib import Path

import pytest

from skillrc.agent.answerer import Answerer
from skillrc.base.errors import InputError
from skillrc.envs.tasks.environment import OwnTasks
from tests.support.agents import write
from tests.support.authors import SKILL

OWN = {"SKILL.md": SKILL, "references/rates.md": "Rates.", "notes.md": "Notes."}


def suite(path, **keys):
    return OwnTasks(path=str(path), **{"grader": "auto", "layout": "auto"} | keys)


def evals(folder, *cases, files=(), **keys):
    listed = [{"id": n, "prompt": f"Task {n}"} | it for n, it in enumerate(cases)]
    text = json.dumps({"skill_name": "ledger", "description": "Tests.", "evals": listed})
    write(folder, OWN | dict(files) | {"evals/evals.json": text})
    return suite(folder / "evals/evals.json", **keys)


def criteria(env):
    problems = map(env.problem, env.tasks())
    return [[it.text for it in env.the_grader.read(problem)[1]] for problem in problems]


def folder_of(env):
    folder = env.problem(env.tasks()[0]).folder
    files = (it for it in (folder.rglob("*") if folder else ()) if it.is_file())
    return {str(it.relative_to(folder)): it.read_text() for it in files}


def test_every_way_to_write_an_expectation_is_read(tmp_path):
    env = evals(
        tmp_path,
        {"expected_output": "A sum.", "expectations": ["Adds up", "Awards (2 points)"]},
        {"assertions": [{"id": "a", "text": "Is short"}, {"name": "b", "description": "Is kind"}]},
        {"expected_output": "A table.", "assertions": [], "files": []},
        {"expectations": [{"ran": ["pytest", "ruff check"]}, "not_changed: .env", "Explains"]},
    )
    assert (env.grader_name, env.needs_judge) == ("expectations", True)
    assert [it.id for it in env.tasks()] == ["0", "1", "2", "3"]
    assert criteria(env) == [
        ["Adds up", "Awards (2 points)"],
        ["Is short", "Is kind"],
        ["Fits this description: A table."],
        ["ran: pytest", "ran: ruff check", "not_changed: .env", "Explains"],
    ]
    assert list(map(env.opening, env.tasks())) == [f"Task {n}" for n in range(4)]


def test_a_label_never_stands_for_its_check_and_unread_keys_are_named(tmp_path):
    checks = [{"name": "a1", "check": "Has a table"}, {"text": "Is short", "type": "style"}]
    checks += [{"description": "Totals", "check": "Each is right"}]
    behaves = {"ground_truth": "A sum.", "expected_behavior": ["Reads it"], "forbidden": ["Lies"]}
    env = evals(tmp_path, {"assertions": checks}, behaves)
    assert criteria(env) == [["Has a table", "Is short", "Totals: Each is right"], ["Reads it"]]
    (note,) = env.notes()
    assert "score nothing: forbidden." in note


@pytest.mark.parametrize("layout", ["plain", "auto"])
def test_a_table_of_answers_may_have_anything_under_should_trigger(tmp_path, layout):
    text = "question,answer,should_trigger\nOne?,1,maybe\nTwo?,2,no\n"
    env = suite(write(tmp_path, {"t.csv": text}) / "t.csv", layout=layout)
    assert list(map(env.should_trigger, env.tasks())) == [True, False]
    assert "has maybe under should_trigger" in env.notes()[0]


def test_rules_come_from_columns_and_for_all_tasks_and_need_no_judge(tmp_path):
    text = 'prompt,ran,Not changed,expectations\na,pytest,,\nb,,"a.txt\nb c.txt",changed: *.csv\n'
    env = suite(write(tmp_path, {"t.csv": text}) / "t.csv", grading={"rubric": "not_ran: git push"})
    assert criteria(env) == [
        ["not_ran: git push", "ran: pytest"],
        ["not_ran: git push", "changed: *.csv", "not_changed: a.txt", "not_changed: b c.txt"],
    ]
    assert not env.needs_judge
    with pytest.raises(InputError, match="Name an agent program"):
        Answerer(env, simulated=False).identity(env.tasks()[0])


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,expectations\nOne?,1,Be brief\n",
        "prompt,expected_output,should_trigger\nOne?,1,no\n",
        "question,answer,changed\nOne?,1,2024\n",
    ],
)
def test_a_table_of_answers_keeps_its_grader(text, tmp_path):
    assert suite(write(tmp_path, {"t.csv": text}) / "t.csv").grader_name == "numeric"


def test_cases_that_should_not_trigger_are_known_by_any_mark(tmp_path):
    marks = [{"category": "non-trigger"}, {"expected_skill": None}, {"should_trigger": False}]
    marks += [{"category": "trigger"}, {"expected_skill": "ledger"}, {}]
    env = evals(tmp_path, *(it | {"expected_output": "The skill declines."} for it in marks))
    assert list(map(env.should_trigger, env.tasks())) == [False] * 3 + [True] * 3
    guided = [bool(env.the_grader.read(env.problem(it))[0]) for it in env.tasks()]
    assert guided == [True] * 3 + [False] * 3


def test_a_trigger_set_is_scored_on_its_requests_and_not_on_loading(tmp_path):
    rows = [
        {"query": "Add these", "should_trigger": True},
        {"query": "Hi", "should_trigger": False},
    ]
    env = suite(write(tmp_path, {"set.json": json.dumps(rows)}) / "set.json")
    assert list(map(env.should_trigger, env.tasks())) == [True, False]
    (first,), (second,) = criteria(env)
    assert first == second
    assert first.startswith("Does what the task asks")


@pytest.mark.parametrize("grader", ["auto", "judge"])
def test_inputs_reach_the_folder_and_the_skills_own_files_never_do(grader, tmp_path):
    files = {"evals/files/a.csv": "1,2", "evals/more/b.txt": "b", "evals/files/copy.md": SKILL}
    write(tmp_path, files)
    (tmp_path / "evals/more/link.md").symlink_to("../../references/rates.md")
    own = ["./SKILL.md", "references", "notes.md", "evals/../SKILL.md", "scripts/absent.py"]
    names = ["evals/files/a.csv", "more", "evals/files/copy.md", *own]
    env = evals(tmp_path, {"expected_output": "A sum.", "files": names}, grader=grader)
    assert folder_of(env) == {"evals/files/a.csv": "1,2", "more/b.txt": "b"}
    (note,) = env.notes()
    assert all(it in note for it in ("SKILL.md", "references", "notes.md", "copy.md", "link.md"))
    assert Answerer(env, simulated=False).first_prompt(env.tasks()[0])[1] == (
        '<file name="evals/files/a.csv">\n1,2\n</file>\n\n<file name="more/b.txt">\nb\n</file>\n\n'
        "Task 0\n\nInput files: evals/files/a.csv, more/b.txt"
    )


def test_a_repositorys_tests_may_name_its_code_but_not_its_skill(tmp_path):
    case = {"prompt": "Mend it", "files": ["scripts/build.sh", "skills/ledger/scripts/add.py"]}
    files = {"scripts/build.sh": "make", "skills/ledger/scripts/add.py": "1 + 1"}
    files |= {"skills/ledger/SKILL.md": SKILL, "evals/evals.json": json.dumps({"evals": [case]})}
    assert folder_of(suite(write(tmp_path, files) / "evals/evals.json")) == {
        "scripts/build.sh": "make"
    }


def test_a_task_is_known_by_its_inputs_wherever_it_lies_and_not_by_its_expectations(tmp_path):
    def task(place, content, expected):
        case = {"files": ["evals/a.txt"], "expectations": [expected]}
        env = evals(tmp_path / place, case, files={"evals/a.txt": content})
        assert folder_of(env) == {"evals/a.txt": content}
        return env.tasks()[0]

    assert task("a", "1", "Adds") == task("b", "1", "Counts") != task("b", "22", "Counts")


def test_a_model_is_refused_an_input_that_is_no_text(tmp_path):
    env = evals(tmp_path, {"files": ["evals/a.pdf"]}, files={"evals/a.pdf": "%PDF-1.7"})
    with pytest.raises(InputError, match=r"evals/a\.pdf, which is no text"):
        Answerer(env, simulated=False).identity(env.tasks()[0])
    assert Answerer(env, simulated=True).identity(env.tasks()[0])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"files": ["evals/absent.csv"]}, r"Record 1 .* names the file evals/absent\.csv"),
        ({"should_trigger": "maybe"}, "Record 1 .* Write true or false"),
        ({"files": ["evals"]}, "and so the expectations"),
        ({"files": ["../private.txt"]}, "leads outside"),
        ({"assertions": [{"type": "contains", "value": "x"}]}, "Record 1 .* cannot be read"),
        ({"assertions": [{"type": "not_contains", "text": "TO DO"}]}, "because of type"),
        ({"assertions": [{"type": "text", "text": "TODO"}]}, "because of type"),
        ({"assertions": [{"name": "Has a table", "check": "contains"}]}, "because of check"),
        ({"assertions": [{"name": "No to-do", "value": "TODO"}]}, "because of value"),
        ({"expectations": {"description": "Is fine", "must": ["A"]}}, "because of must"),
        ({"assertions": [{"ran": ""}]}, "an empty ran"),
        ({"assertions": ["not_ran: echo 'x"]}, "an open quote"),
    ],
)
def test_a_bad_case_gets_its_place(case, message, tmp_path):
    write(tmp_path, {"private.txt": "Mine."})
    with pytest.raises(InputError, match=message):
        evals(tmp_path / "skill", case).tasks()


@pytest.mark.parametrize(
    "written",
    [
        {"text": "Has a table", "check": "llm"},
        {"text": "Has a table", "type": "description", "severity": "high", "required": True},
        {"text": "回复中有表格", "type": "quality"},
    ],
)
def test_keys_that_only_sort_an_expectation_leave_it_as_it_is(written, tmp_path):
    assert criteria(evals(tmp_path, {"assertions": [written]}))[0] == [written["text"]]


@pytest.mark.slow
def test_the_published_files_are_read_whole(real_data):
    def read(name):
        env = suite(real_data / f"authors/evals-{name}/evals.json")
        return env, json.loads(Path(env.path).read_text())["evals"]

    env, cases = read("pencil-reader")
    assert criteria(env) == [[it["text"] for it in case["assertions"]] for case in cases]
    assert "8 task(s) come with no files" in env.notes()[0]
    env, cases = read("marketingskills-copywriting")
    assert criteria(env) == [case["assertions"] for case in cases]
    env, cases = read("diataxis")
    assert list(map(env.opening, env.tasks())) == [case["prompt"] for case in cases]
    assert [it.id for it in env.tasks() if not env.should_trigger(it)] == ["15", "16", "17", "18"]
    assert not any(env.problem(it).folder for it in env.tasks())
