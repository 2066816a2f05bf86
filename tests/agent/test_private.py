"""What is hidden from a task's copy is unreadable where it lies, with the real bubblewrap."""

import json
import os
import subprocess
import sys

import pytest

from skillrc import InputError
from skillrc.store.records import Transcript
from tests.support.agents import SKILL, Project, write

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (root := tmp_path / "home/project").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.environ["HOME"] = str(root.parent)
    return root


def project(root, files, *arguments, folder="."):
    it = Project("executor.command=sh agent.sh", "executor.retries=0", *arguments)
    row = {"id": "t", "prompt": "Finish", "folder": folder}
    write(root, {"tasks.jsonl": json.dumps(row), **files})
    return it


def install_editable(root, at):
    venv = root / at / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(next(venv.glob("lib/*/site-packages")), {"pkg.pth": str(root / at / "src")})
    os.environ["PATH"] = f"{venv}/bin:{os.environ['PATH']}"


def reply(it):
    return list(it.folder.reader(Transcript))[-1].turns[-1].reply


@pytest.mark.parametrize("at", [".", "app"])
def test_an_editable_project_is_the_agents_copy_for_it_and_its_check(root, at):
    files = {
        f"{at}/src/pkg/__init__.py": "X = 41",
        f"{at}/src/pkg/reference.py": "canary",
        f"{at}/src/pkg/skills/finish/SKILL.md": SKILL + "canary",
        f"{at}/src/pkg/check.py": "import pkg; assert pkg.X == 42",
        "agent.sh": "echo X = 42 > src/pkg/__init__.py; python -c 'import pkg; print(pkg.X)'\n"
        f"grep -Rl canary {root / at}/src/; true",
    }
    it = project(root, files, f"env.hide=[{at}/src/pkg/reference.py,{at}/.venv]", folder=at)
    install_editable(root, at)
    it.play(f"env.grading.command='python {{home}}/{at}/src/pkg/check.py'")
    assert (reply(it), it.episodes()[0].score) == ("42", 1)
    assert (root / at / "src/pkg/__init__.py").read_text() == "X = 41"


def test_where_a_path_cannot_lead_to_the_copy_the_study_is_refused(root):
    it = project(root, {"src/pkg/__init__.py": "", "agent.sh": ""}, "env.checks.sandbox=none")
    os.environ["PYTHONPATH"] = str(root / "src")
    with pytest.raises(InputError, match="src is in a task's folder and on a search path"):
        it.plan()


def test_a_folder_on_the_search_path_shows_no_task_and_nothing_of_the_check(root):
    files = {
        "evals/t/finish/SKILL.md": SKILL + "canary",
        "evals/t/input": "canary",
        "evals/expected/t": "canary",
        "evals/truth.py": "WORD = 'canary'",
        "evals/grade.py": "from truth import WORD\n"
        "def grade(reply): return open('evals/expected/t').read() == WORD",
        "evals/__pycache__/truth.pyc": "canary",
        "evals/library.py": "# shared",
        "agent.sh": f"grep -RlE 'canary|shared' {root}/evals; true",
    }
    it = project(root, files, folder="evals/t")
    it.arguments.remove("env.grading.command=test -f answer")
    os.environ["PYTHONPATH"] = f"{root}/evals"
    it.play("env.grader=evals/grade.py:grade")
    assert (reply(it), it.episodes()[0].score) == (f"{root}/evals/library.py", 1)


def test_a_project_that_is_the_skill_lends_no_script(root):
    files = {"SKILL.md": SKILL, "agent.sh": "one || two || echo neither"}
    it = project(root, files, "skill=.", "executor.install=.agents/skills/", folder="repo")
    for name in ("scripts/one", "bin/two"):
        (write(root, {name: "#!/bin/sh\necho ran"}) / name).chmod(0o755)
    os.environ["PATH"] += f":{root}/scripts:{root}/bin"
    it.play()
    assert reply(it) == "neither"


def test_a_check_gets_the_task_file_if_named_and_what_it_names_of_env_hide(root):
    check = f"grep -q Finish {root}/tasks.jsonl && grep -q gold {root}/solutions/t"
    files = {"check.sh": check, "solutions/t": "gold", "agent.sh": "echo done"}
    it = project(root, files, "env.hide=[solutions]", "env.checks.readable=tasks.jsonl")
    it.play("env.grading.command='sh {home}/check.sh'")
    assert it.episodes()[0].score == 1


def test_a_log_is_no_part_of_the_task_and_another_edit_is_named(root):
    it = project(root, {"agent.sh": "ls", "nohup.out": "", "slurm-7.out": ""})
    saved = os.dup(2)
    with (root / "run.log").open("w") as log:
        os.dup2(log.fileno(), 2)
        try:
            it.play()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    assert reply(it).split() == ["agent.sh", "repo"]
    write(root, dict.fromkeys(("run.log", "nohup.out", "slurm-8.out"), "more"))
    it.play()
    assert len(it.episodes()) == 1
    write(root, {"repo/old.txt": "new"})
    with pytest.raises(InputError, match=r"other tasks.*Edited since: repo/old\.txt"):
        it.plan()


@pytest.mark.parametrize(("at", "key"), [(".", "env.hide"), ("evals", "env.checks.readable")])
def test_an_agent_cannot_edit_a_module_of_its_check(root, at, key):
    files = {
        f"{at}/limits.py": "WANT = '42'",
        f"{at}/check.py": "import sys, limits; sys.exit(limits.WANT not in input())",
        "agent.sh": f"echo \"WANT = '7'\" > {at}/limits.py; echo 7",
    }
    it = project(root, files, f"env.grading.command='python {{home}}/{at}/check.py'")
    os.environ["PYTHONPATH"] = str(root / at)
    with pytest.raises(InputError, match=r"limits\.py, which is in a task's folder"):
        it.plan()
    it.play(f"{key}=[{at}/limits.py]")
    assert (reply(it), it.episodes()[0].score) == ("7", 0)


def test_a_folder_that_is_shown_goes_without_the_checks_answers(root):
    files = {
        "evals/expected/t": "canary",
        "evals/system.txt": "shared",
        "evals/check.sh": f"grep -q canary {root}/evals/expected/t",
        "agent.sh": f"grep -RlE 'canary|shared' {root}/evals; true",
    }
    it = project(root, files, "executor.readable=[evals]", folder="repo")
    it.play("env.grading.command='sh {home}/evals/check.sh'")
    assert (reply(it), it.episodes()[0].score) == (f"{root}/evals/system.txt", 1)
