"""Real bubblewrap and LibreOffice. Scripts aim only at files and listeners made here."""

import asyncio
import json
import os
import re
import shutil
import socket
import sys
from dataclasses import replace

import pytest

from skillrc.agent.coder import Coder
from skillrc.base.errors import InputError
from skillrc.envs.spreadsheet import grading
from skillrc.envs.spreadsheet.environment import Spreadsheets
from skillrc.envs.spreadsheet.grading import recalculate
from skillrc.envs.spreadsheet.prompts import briefing, observation_of
from skillrc.envs.spreadsheet.sandbox import office_sandbox
from skillrc.executors import Reply
from skillrc.sandbox.box import Limits, Sandbox, SandboxError
from tests.support.spreadsheets import fenced, filling, play, workbook, write_tasks

pytestmark = pytest.mark.slow
BOX, LIMITS = office_sandbox("bubblewrap"), Limits(30, 1000)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tasks(tmp_path_factory.mktemp("sheets"), [7], cases=3)


def run(code, box=BOX, files=None):
    return asyncio.run(box.run(code, files or {}, "output.xlsx", LIMITS))


def program(folder, name, text):
    (path := folder / name).write_text(text)
    path.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_each_excess_is_stopped_and_reported_to_the_agent(data, tmp_path):
    golden = data / "spreadsheet/7/1_7_answer.xlsx"
    os.environ["OPENAI_API_KEY"] = "sk-test-0123456789"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        told = {
            "while True: pass": "limit of 1 seconds",
            "hog = [b'x' * 10**7 for _ in range(100)]\nwhile True: pass": "limit of 50 MB",
            f"open({str(golden)!r})": "FileNotFoundError",
            f"import socket; socket.create_connection({listener.getsockname()})": "Refused",
            "while True: print('x' * 10**4)": "1 MB of printed output",
            "import os; print(os.environ['OPENAI_API_KEY'])": "KeyError",
            f"import os; os.symlink({str(golden)!r}, 'output.xlsx')": "must be a plain file",
            "open('big', 'wb').truncate(10**9)": "File too large",
            "open('/elsewhere', 'w')": "Read-only file system",
            "import os; os.kill(1, 9); os.kill(1, 2); open('/proc/1/fd/1', 'w')": "PermissionError",
        }
        env = Spreadsheets(data=data, split="all", seconds=1, memory_mb=50, max_steps=len(told) + 1)
        played, requests = play(env, tmp_path, *map(fenced, told), "I give up.")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    for words, turn, request in zip(told.values(), played.turns, requests[1:], strict=False):
        assert words in turn.observation
        assert turn.observation in request.user
    assert (played.end, played.score, played.turns[-1].valid) == ("out_of_steps", 0, False)
    assert played.doubt == "time_limit"
    many = "import os; os.system('for n in $(seq 70); do sleep 20 & done; wait')"
    assert run(many).stopped == "processes"
    # What the machine does to a job is an outage, and no observation.
    with pytest.raises(SandboxError, match="killed"):
        run("import os; os.kill(os.getpid(), 9)")


def test_what_lies_beside_or_among_the_libraries_is_hidden(tmp_path):
    packages = tmp_path / "lib" / "site-packages"
    (packages / "data").mkdir(parents=True)
    files = [packages / "library.py", packages / "data" / "golden.xlsx", tmp_path / ".env"]
    for path in files:
        path.touch()
    code = f"import os; print([os.path.exists(it) for it in {[*map(str, files)]}])"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages)
        ran = run(code, Sandbox("bubblewrap", hidden=(packages / "data", tmp_path)))
    assert ran.printed == "[True, False, False]\n"


def test_the_last_script_is_run_on_every_case_and_a_resume_sees_the_same(data, tmp_path):
    env = Spreadsheets(data=data, split="all", grading="soft")
    replies = [
        fenced("import os; print(os.urandom(8).hex())"),
        Reply("```python\nimport", truncated=True),
        filling("{7: '=A1*2', 107: 14}[sheet['A1'].value]"),
    ]
    played, requests = play(env, tmp_path, *replies)
    assert (played.end, played.score) == ("lost", pytest.approx(1 / 3))
    assert "case 1: right.\nTest case 2: Data!B1 holds 14, and should hold 214." in played.feedback
    assert "KeyError: 207" in played.feedback
    assert "cut off" in played.turns[1].observation
    assert played.doubt == "cut_reply"
    hard = Spreadsheets(data=data, split="all")
    again, asked_again = play(hard, tmp_path, *replies[:2], filling("{7: 14}[sheet['A1'].value]"))
    assert (again.score, asked_again) == (0, requests)
    (task,) = env.tasks()
    assert Coder(env).identity(task) == Coder(hard).identity(task)
    assert Coder(env).grading(task) != Coder(hard).grading(task)


def test_the_demonstration_is_true_and_saved_files_are_distrusted(tmp_path):
    rows = [("Item", "Quantity", "Price", "Total"), ("Ink", 2, 4.5), ("Tape", "-", 3)]
    files = {"input.xlsx": workbook([*rows, ("Glue", 5, 2)], "Orders")}
    shown = re.findall(r"```python\n(.*?)```\n\[Result]\n(.*?)\n\n", briefing(5, LIMITS), re.DOTALL)
    runs = [run(code, files=files) for code, _ in shown]
    assert [observation_of(it, LIMITS) for it in runs] == [result for _, result in shown]
    bomb = run(
        "import zipfile\n"
        "with zipfile.ZipFile('output.xlsx', 'w', 8, compresslevel=1) as archive:\n"
        "    archive.writestr('xl/workbook.xml', '')\n"
        "    archive.filelist[0].file_size = 10**9"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        linked = workbook([[], [0, 0, 0, f'=_xlfn.WEBSERVICE("{address}")']], "Orders")
        books = [runs[1].result, bomb.result, b"1,2,3", linked]
        area = [("Orders", 4, 2, 4, 4)]
        totals, *faults, _ = asyncio.run(recalculate(BOX, [(it, area) for it in books]))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [cell[1] for cell in totals[0]] == [9, 0, 10]
    assert faults == ["unpacks to over 500 MB", "is not an .xlsx workbook"]


def test_a_broken_libreoffice_is_not_blamed_on_the_workbook():
    box = replace(BOX, variables=(("SOFFICE", shutil.which("false")),))
    with pytest.raises(SandboxError, match="cannot recalculate a sound workbook"):
        asyncio.run(grading.recalculate(box, [(workbook([[1]]), [("Data", 1, 1, 1, 1)])]))


def test_without_a_working_sandbox_it_refuses_unless_told_by_name(data, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    program(tmp_path, "bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    with pytest.raises(InputError, match=r"No permissions\n.*env\.sandbox=none"):
        Spreadsheets(data=data, split="all").tasks()
    env = Spreadsheets(data=data, split="all", sandbox="none", max_steps=1)
    played, _ = play(env, tmp_path, f"{fenced('1 / 0')}\nThen:\n{filling('14')}")
    assert played.turns[0].observation.endswith("Only your reply's first script was run.")
    assert 'File "/work/script.py", line 1' in played.turns[0].observation
    assert "without a sandbox" in env.notes()[0]


def test_a_container_gets_no_mount_and_one_that_shows_the_host_is_refused(data, tmp_path):
    """The runtime is a stand-in, which runs the command as it is."""
    log = tmp_path / "arguments.json"
    program(
        tmp_path,
        "docker",
        f"#!{sys.executable}\nimport json, os, sys\njson.dump(sys.argv, open({str(log)!r}, 'w'))\n"
        "os.environ['SOFFICE'] = 'soffice'\n"
        "os.execv(sys.executable, [sys.executable, *sys.argv[sys.argv.index('sheets') + 1 :]])",
    )
    with pytest.raises(InputError, match="does not hide"):
        Spreadsheets(data=data, split="all", sandbox="docker", image="sheets").tasks()
    arguments = json.loads(log.read_text())
    assert {"--network=none", "--read-only", "--cap-drop=ALL"} <= set(arguments)
    assert not [it for it in arguments if it.startswith(("-v", "--volume", "--mount"))]
