"""A check scores sealed as it does unsealed, or fails loudly. With the real bubblewrap."""

import asyncio
import os
import socket
import sys

import pytest

from skillrc import InputError
from skillrc.graders.protocol import Attempt, GraderError, Problem
from skillrc.graders.registry import load_grader
from skillrc.sandbox.seal import Seal
from tests.support.agents import Project, write


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (root := tmp_path / "home/project").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.environ.update(HOME=str(root.parent), LEAST="2")
    return write(root, {"../gold/a.txt": "42", "../work/out": "42"})


def graded(root, grader, seal, folder=None, **options):
    problem = Problem("a", "Add", home=root, folder=folder, seal=seal)
    attempt = Attempt("42", root.parent / "work")
    return asyncio.run(load_grader(grader, options, root).grade(problem, attempt, None))


IMPORTS = "import glob, os, pathlib, sys\nGOLD = pathlib.Path(__file__).parents[1] / 'gold'\n"


@pytest.mark.parametrize(
    ("test", "key"),
    [
        ("any(GOLD.glob('*.txt'))", "readable"),
        ("os.path.exists(os.path.expanduser('~/gold/a.txt'))", "readable"),
        ("len(glob.glob(f'{GOLD.parent}/g*')) == 1", "readable"),
        ("int(os.getenv('LEAST', 100)) == 2", "variables"),
    ],
)
def test_a_function_that_misses_something_gives_no_score_until_it_is_named(root, test, key):
    write(root, {"grade.py": f"{IMPORTS}def grade(reply):\n    return {test}"})
    with pytest.raises(GraderError, match=f"withholds.*env.checks.{key}"):
        graded(root, "grade.py:grade", Seal("auto"))
    names = [root.parent / it for it in ("gold", "work")]
    assert graded(root, "grade.py:grade", Seal("auto", (), (*names,), ("LEAST",))).score == 1


def test_a_python_command_is_watched_but_not_the_agents_code_that_it_runs(root):
    spy = f"import os\nX = os.getenv('LEAST') or os.path.exists('{root.parent}/gold')"
    check = f"{IMPORTS}sys.path.append('.')\nimport answer\nassert not answer.X\n"
    write(root, {"../work/answer.py": spy, "check.py": check})
    assert graded(root, "command", Seal("auto"), command="python check.py").score == 1
    write(root, {"check.py": f"{check}sys.exit(not GOLD.exists())"})
    with pytest.raises(GraderError, match=r"looks for \S+/gold, "):
        graded(root, "command", Seal("auto"), command="python check.py")


def test_another_program_that_misses_a_file_is_in_doubt(root):
    write(root, {"check.sh": f"cat {root.parent}/$1/a.txt | grep 42"})
    grades = [
        graded(root, "command", Seal("auto"), command=f"sh check.sh {it}") for it in ("gold", "x")
    ]
    assert [(it.score, it.doubt) for it in grades] == [(0, "unsure_grader"), (0, None)]


def test_a_check_gets_its_helpers_data_and_the_original_folder(root):
    files = {
        "grade.py": "from kit_of_a import same\ndef grade(workspace): return same(workspace)",
        "kit_of_a.py": "from os import listdir as ls\nsame = lambda _: ls('cases/a') == ls('more')",
        "cases/a/out": "",
        "more/out": "",
    }
    folder = write(root, files) / "cases/a"
    assert graded(root, "grade.py:grade", Seal("auto", (folder,)), folder).score == 1


@pytest.mark.slow
def test_named_tests_get_their_conftest(root):
    fixture = "import pytest\n@pytest.fixture\ndef out(): return open('out').read()"
    write(root, {"conftest.py": fixture, "checks/test_a.py": "def test(out): assert out == '42'"})
    command = "python -m pytest -q --rootdir={home} {home}/checks/test_a.py::test"
    assert graded(root, "command", Seal("auto"), command=command).score == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "fix"),
    [
        # It fails either way, and only says something else.
        ("cat GOLD/a.txt | cmp -s - answer", "readable=[../gold]"),
        ("test ! -d GOLD || test -f answer", "readable=[../gold]"),
        ('test -f answer && test "${LEAST:-100}" = 2', "variables=[LEAST]"),
    ],
)
def test_a_check_that_the_sandbox_changes_is_refused_before_any_run(root, check, fix):
    it = Project("executor.command=sh agent.sh", "env.grading.command=sh check.sh", tasks=1)
    check = check.replace("GOLD", f"{root.parent}/gold")
    write(root, {"agent.sh": "printf 42 > answer", "check.sh": check})
    with pytest.raises(InputError, match="env.checks." + fix.partition("=")[0]):
        it.plan()
    assert not it.folder.newest_launch()
    it.play(f"env.checks.{fix}")
    assert [(each.score, each.doubt) for each in it.episodes()] == [(1, None)]


def test_output_that_varies_is_no_refusal_and_an_agents_missing_variable_is_told(root):
    it = Project("executor.command=sh agent.sh", "env.grading.command=sh check.sh", tasks=1)
    write(root, {"agent.sh": "echo $LEAST $HOME $UNSET", "check.sh": "date +%N; pwd; id; exit 1"})
    told = [each.message for each in it.plan().warnings if each.kind == "withheld"]
    assert ["reads LEAST, which" in each for each in told] == [True]
    named = it.plan("executor.variables=[LEAST]", "study=named")
    assert "withheld" not in [each.kind for each in named.warnings]


def test_the_trial_writes_none_of_the_users_files_and_reaches_no_server(root, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("s") / "s")
    it = Project("executor.command=sh agent.sh", "env.grading.command=sh check.sh", tasks=1)
    with socket.create_server(("127.0.0.1", 0)) as web, socket.socket(socket.AF_UNIX) as local:
        local.bind(address)
        local.listen()
        call = f"import socket\nsocket.socket().connect_ex({web.getsockname()})\n"
        call += f"socket.socket(socket.AF_UNIX).connect_ex({address!r})"
        check = f"for f in ~/mine {root.parent}/mine; do (echo new > $f) 2>/dev/null; done\n"
        files = {"agent.sh": "", "../mine": "old", "call.py": call}
        write(root, {**files, "check.sh": f"{check}python {root}/call.py"})
        it.plan()
        for server in (web, local):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
    assert (root.parent / "mine").read_text() == "old"


def test_a_check_that_writes_in_the_project_is_refused(root):
    it = Project("executor.command=sh agent.sh", "env.grading.command=sh check.sh", tasks=1)
    write(root, {"agent.sh": "", "check.sh": f"touch {root}/log && test -f answer"})
    with pytest.raises(InputError, match="Read-only file system"):
        it.plan()
    assert not (root / "log").exists()


def test_a_check_may_make_a_folder_that_the_user_has_but_not_miss_its_files(root):
    make = "d = pathlib.Path.home() / 'gold'\nif not d.is_dir(): d.mkdir()\n"
    write(root, {"check.py": IMPORTS + make})
    assert graded(root, "command", Seal("auto"), command="python check.py").score == 1
    write(root, {"check.py": f"{IMPORTS}{make}(d / 'a.txt').exists()"})
    with pytest.raises(GraderError, match=r"looks for \S+/gold/a.txt, "):
        graded(root, "command", Seal("auto"), command="python check.py")


def test_a_function_may_remove_a_temporary_folder_whose_names_the_project_has(root):
    grade = (
        "import os, tempfile\ndef grade(reply):\n    with tempfile.TemporaryDirectory() as it:\n"
        "        os.mkdir(it + '/s' + 'rc')\n    return True"
    )
    write(root, {"grade.py": grade, "src/a.txt": ""})
    assert graded(root, "grade.py:grade", Seal("auto")).score == 1
