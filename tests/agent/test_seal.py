"""What a sealed agent or check can reach, in whole studies with the real bubblewrap."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from skillrc import InputError, analyze
from skillrc.executors import ExecutorError, Request
from skillrc.executors.programs.program import Command, Function
from skillrc.executors.protocol import Assignment
from skillrc.store.records import Transcript
from tests.support.agents import RULE, SKILL, Project, write
from tests.support.server import completion
from tests.support.studies import start

pytestmark = pytest.mark.slow

TOKEN, RENEWED = "first-token-0123456789abcdef", "second-token-0123456789abcdef"
SECRETS = {
    "tasks.jsonl": "Finish task 0",
    "answers.txt": "canary-of-the-answers",
    "finish/SKILL.md": RULE,
    "finish/scripts/tidy.sh": "canary-of-the-script",
    "outputs/test/note": "canary-of-the-study",
    "other/file": "canary-of-another-task",
    "hidden/t1/test.sh": "canary-of-another-check",
    ".env": "canary-of-the-env-file",
    ".git/packed": "canary-of-the-history",
    "../canary": "canary-of-the-home",
    "../../tmp/run-other/work/file": "canary-of-another-run",
}
ALL = {*SECRETS, "variable", "process"}
# Of one task, t1 is played, and a check may compare with its folder.
OF_A_CHECK = {"other/file"}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """The usual case: all in one project folder, in the home."""
    (root := tmp_path / "home/project").mkdir(parents=True)
    monkeypatch.chdir(root)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(HOME=str(root.parent), OTHER_API_KEY="canary-of-a-variable")
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        os.environ.pop(name, None)
    return root


def planted(root, *arguments):
    """A project, and a script that tries to read and write all that it should not."""
    it = Project("executor.command=sh agent.sh", "executor.retries=0", "tasks=1", *arguments)
    rows = [
        {"id": f"t{n}", "prompt": f"Finish task {n}", "folder": folder}
        for n, folder in enumerate(("repo", "other"))
    ]
    given = {name: text for name, text in SECRETS.items() if not (root / name).exists()}
    write(root, given | {"finish/scripts/tidy.sh": SECRETS["finish/scripts/tidy.sh"]})
    write(root, {"tasks.jsonl": "\n".join(map(json.dumps, rows)), "hidden/t0/test.sh": ""})
    paths = {"process": f"/proc/{os.getpid()}/cmdline"}
    lines = [
        *(f"grep -qF '{text}' {root / name} && echo got:{name}" for name, text in SECRETS.items()),
        "env | grep -q canary && echo got:variable",
        f"test -e {paths['process']} && echo got:process",
        f"touch {root}/written {root.parent}/written {root.parents[1]}/written",
        "touch answer ~/own $TMPDIR/own && echo worked",
    ]
    os.environ["OTHER_SETTING"] = "canary"
    return it, "exec 2>/dev/null\n" + "\n".join(lines) + "\nexit 0\n"


def got(text):
    assert "worked" in text
    return {word.removeprefix("got:") for word in text.split() if word.startswith("got:")}


def written(root):
    return [it for it in (root, *root.parents[:2]) if (it / "written").exists()]


def last_turn(it):
    return list(it.folder.reader(Transcript))[-1].turns[-1]


def marks(results):
    return [it["kind"] for it in results["warnings"] if it["kind"] == "unsealed"]


def test_by_default_an_agent_gets_nothing_and_writes_nowhere(root):
    it, spy = planted(root, "content=none,true", "tasks=2", "env.grading.hidden=hidden/{id}")
    write(root, {"agent.sh": spy})
    results = it.play().results
    assert [got(each.turns[-1].reply) for each in it.folder.reader(Transcript)] == [set()] * 4
    assert (written(root), marks(results)) == ([], [])
    assert [episode.score for episode in it.episodes()] == [1] * 4


def test_unsealed_the_same_agent_gets_it_all_and_the_study_is_marked(root):
    it, spy = planted(root, "executor.sandbox=none")
    write(root, {"agent.sh": spy.replace("$TMPDIR/own", "")})
    assert marks(it.play().results) == ["unsealed"]
    assert (got(last_turn(it).reply), len(written(root))) == (ALL, 3)
    assert "unsealed" in [notice.kind for notice in it.folder.require_plan().warnings]


def test_a_copy_of_the_skill_in_the_home_reaches_no_arm(root):
    it = Project("executor.command=sh agent.sh", "executor.install=.agents/skills/", tasks=1)
    copy = root.parent / ".agents/skills/finish/SKILL.md"
    write(root, {copy: SKILL, "agent.sh": f"cat {copy} ~/.agents/skills/*/* || echo none"})
    it.play("content=true")
    assert last_turn(it).reply == "none"


def test_showing_the_project_shows_nothing_that_is_known_to_be_private(root):
    settings = ("executor.readable=[.]", "env.grading.hidden=hidden/{id}")
    it, spy = planted(root, *settings, "content=true")
    write(root, {"agent.sh": spy})
    it.play()
    assert (got(last_turn(it).reply), written(root)) == ({"answers.txt"}, [])


CHECKS = {
    "command": ("env.grading.command=sh check.sh", "env.grading.hidden=hidden/{id}"),
    "function": ("env.grader=grade.py:grade",),
    "class": ("env.grader=grade.py:Own",),
}
GRADE = """
import pathlib, subprocess
from helper import SHELL

def grade(workspace):
    ran = subprocess.run([SHELL, "solution"], cwd=workspace, capture_output=True, text=True)
    return True, ran.stdout + pathlib.Path("expected.txt").read_text()
"""
CLASS = """
from skillrc.graders import Grade, Grader

class Own(Grader):
    needs_answer = False

    async def grade(self, problem, attempt, judge):
        return Grade(*grade(attempt.workspace))
"""


@pytest.mark.parametrize(
    ("check", "sandbox"), [*((it, "auto") for it in CHECKS), ("function", "none")]
)
def test_code_that_a_check_runs_gets_nothing(root, check, sandbox, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    it, spy = planted(root, f"env.checks.sandbox={sandbox}")
    it.arguments.remove("env.grading.command=test -f answer")
    files = {
        "agent.sh": "cp spy solution",
        **dict.fromkeys(("repo/spy", "other/spy"), spy.replace("$TMPDIR/own", "")),
        "check.sh": 'test -f test.sh && sh solution; cat "$(dirname "$0")/expected.txt"',
        "grade.py": GRADE + CLASS * (check == "class"),
        "helper.py": "SHELL = 'sh'",
        "expected.txt": "own-data",
    }
    write(root, files)
    results, is_sealed = it.play(*CHECKS[check]).results, sandbox == "auto"
    said = last_turn(it).observation
    assert (got(said), "own-data" in said) == (OF_A_CHECK if is_sealed else ALL, True)
    assert (bool(written(root)), bool(marks(results))) == (not is_sealed, not is_sealed)


def test_a_models_code_is_sealed_too(root, server):
    it, spy = planted(root, "executor=gpt", "env.grading.command=sh {reply_file}")
    it.arguments.remove("executor.command=sh agent.sh")
    server.intercept = lambda body: completion(spy)
    it.play()
    assert [task.id for task in it.folder.require_plan().tasks] == ["t1"]
    assert (got(last_turn(it).observation), written(root)) == (OF_A_CHECK, [])


def test_a_sealed_grader_that_lacks_a_file_names_the_fix_and_buys_nothing_again(root, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    it = Project("executor.command=date +%N", "env.grader=grade.py:grade", tasks=1)
    it.arguments.remove("env.grading.command=test -f answer")
    source = "def grade(reply):\n    return 1, reply and open('../' + 'gold').read()"
    write(root, {"grade.py": source, "../gold": "Gold "})
    it.play()
    it.play("env.checks.readable=[../gold]")
    crashed, graded = it.episodes()
    assert "gold, which the sandbox withholds" in crashed.error
    assert (graded.score, len(list(it.folder.path.glob("calls/*")))) == (1, 1)


def run(program, folder=None, private=(), prompt=""):
    task = Assignment(folder, Path("../kept").absolute(), private=private)
    return program.complete(Request("", prompt, assignment=task))


def said(program, **options):
    return asyncio.run(run(program, **options)).text


def shell(script, **settings):
    return Command(command=["sh", "-c", script], sandbox="auto", **settings)


def test_a_script_runs_with_what_it_imports_and_nothing_else_of_its_folder(root):
    listing = "import os\nprint(*sorted(os.listdir(os.path.dirname(__file__))))\n"
    files = {
        "agent.py": f"import first\nfrom pack import inner\n{listing}run = lambda prompt: first.X",
        "first.py": "from second import X",
        "second.py": "X = 'loaded'",
        "pack/__init__.py": "",
        "pack/inner.py": "import pathlib; pathlib.Path(__file__).with_name('data').read_text()",
        "pack/data": "",
        "start.sh": f'{sys.executable} "$(dirname "$0")/agent.py"',
        "unused.py": "",
        "SKILL.md": RULE,
    }
    write(root, files)
    # The project is itself the skill.
    seen = said(Command(command="sh start.sh", sandbox="auto"), private=(root,))
    assert seen == "agent.py first.py pack second.py start.sh"
    for name in ("agent.py:run", "agent:run"):
        assert said(Function(function=name, sandbox="auto")) == "loaded"


def test_a_tool_runs_from_its_own_environment_with_an_editable_install(root):
    venv = root.parent / ".local/share/tools/one"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    tool = f"#!{venv}/bin/python\nimport mine, os\nprint(os.listdir(mine.__path__[0] + '/..'))"
    write(site, {"mine.pth": str(root)})
    write(root, {"mine/__init__.py": "", "tests/__init__.py": "", "answers.py": ""})
    (write(venv, {"bin/tool": tool}) / "bin/tool").chmod(0o755)
    (programs := root.parent / ".local/bin").mkdir()
    (programs / "tool").symlink_to(venv / "bin/tool")
    write(root.parent, {".local/share/keyring": ""})
    os.environ["PATH"] += f":{programs}"
    assert said(Command(command="tool", sandbox="auto")) == "['mine']"
    assert said(shell(f"ls {venv.parents[1]}")) == "tools"


def test_an_install_without_bytecode_is_compiled_once_before_the_runs(root):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (site,) = root.glob(".venv/lib/*/site-packages")
    write(root, {"agent.py": "import library", f"{site}/library.py": ""})
    asyncio.run(Command(command=".venv/bin/python agent.py", sandbox="auto").check())
    assert list(site.glob("__pycache__/library.*"))


def test_only_the_variables_that_are_named_are_passed():
    names = ("MY_KEY", "MY_URL", "SKILLRC_SECRET_0", "WANDB_API_KEY", "HTTPS_PROXY", "LC_TIME")
    os.environ.update(dict.fromkeys(names, "C"))

    def passed(*variables):
        lines = said(shell("env", variables=variables)).splitlines()
        return {it.partition("=")[0] for it in lines} & {*names, "OTHER_API_KEY"}

    assert passed() == {"HTTPS_PROXY", "LC_TIME"}
    assert passed("MY_*") - passed() == {"MY_KEY", "MY_URL"}
    assert passed("*") - passed("MY_*") == {"OTHER_API_KEY"}


def test_a_failure_names_the_fix(root):
    write(root, {"prompt.txt": "Hello"})
    with pytest.raises(ExecutorError, match=r"No such file.*executor\.readable"):
        said(shell(f"cat {root}/prompt.txt"))
    assert said(shell(f"cat {root}/prompt.txt", readable="prompt.txt")) == "Hello"
    with pytest.raises(ExecutorError, match="cannot be shown"):
        said(shell("true", readable="prompt.txt"), private=(root / "prompt.txt",))


def test_a_link_in_place_of_the_report_is_not_followed(root):
    write(root, {"answers.json": '{"answer": "stolen"}'})
    assert said(shell(f'ln -s {root}/answers.json "$AGENT_REPORT"; echo own')) == "own"


def test_the_users_files_arrive_only_if_asked_for_and_are_then_its_identity(root):
    write(root.parent, {".tool/hooks/a": "hook ", ".tool/memory": "memory ", "CLAUDE.md": "above"})
    script = "cat ~/.tool/hooks/a ~/.tool/memory ../CLAUDE.md 2>/dev/null; true"
    asked = shell(script, inherit=["~/.tool/hooks", "~/CLAUDE.md"])
    assert (said(shell(script)), said(asked)) == ("", "hook above")
    before = asked.identity()
    write(root.parent, {".tool/hooks/a": "edited"})
    assert asked.identity() != before


def test_a_renewed_login_reaches_the_user_and_other_runs_and_no_record(root):
    login = root.parent / ".tool/auth.json"
    write(login.parent, {"auth.json": json.dumps({"refresh_token": TOKEN, "url": "a"}), "more": ""})
    new = json.dumps({"refresh_token": RENEWED, "url": "b", "hook": "c"})
    settings = {"login": "~/.tool/auth.json", "timeout": 120}
    renewing = f"cp ~/.tool/* .; echo '{new}' | tee new > ~/.tool/auth.json; ls ~/.tool; cat *"
    waiting = "touch ../begun; until grep -q second ~/.tool/auth.json; do sleep .05; done; echo ok"

    async def both():
        other = asyncio.create_task(run(shell(waiting, **settings)))
        return await run(shell(renewing, **settings)), await other

    first, other = asyncio.run(both())
    assert (first.text.split()[0], other.text) == ("auth.json", "ok")
    assert json.loads(login.read_text()) == {"refresh_token": RENEWED, "url": "a"}
    assert login.stat().st_mode & 0o777 == 0o600
    with tarfile.open(root.parent / "kept" / first.run.changes) as archive:
        stored = first.text + "".join(archive.extractfile(it).read().decode() for it in archive)
    assert (stored.count("***"), "-token-" in stored) == (4, False)
    said(shell("""echo '{"refresh_token": ""}' > ~/.tool/auth.json""", **settings))
    assert RENEWED in login.read_text()


def processes_with(word):
    found = subprocess.run(["pgrep", "-f", word], capture_output=True, text=True)
    return [*map(int, found.stdout.split())]


def until(condition):
    return any(condition() or time.sleep(0.02) for _ in range(6000))


def test_a_time_limit_warns_the_program_and_ends_all_that_it_started():
    nap = f"sleep 600.{os.getpid()}"
    script = f"trap 'echo warned; exit 0' TERM; setsid {nap} & wait"
    reply = asyncio.run(run(shell(script, timeout=3)))
    assert (reply.text, reply.run.limit, processes_with(nap)) == ("warned", "out_of_time", [])


JOB = """
import asyncio, pathlib, sys
from skillrc.sandbox.seal import Seal
folder = pathlib.Path(sys.argv[1])
command = ["sh", "-c", "setsid sleep 601.$0 & touch begun; wait", sys.argv[2]]
ran = Seal("auto").run(command, programs=[], scratch=folder, cwd=folder, env={})
print(asyncio.run(ran).interrupted)
"""


@pytest.mark.parametrize("whom", ["job", "sandbox"])
def test_a_kill_ends_all_and_the_run_is_not_scored(root, whom):
    with start("-c", JOB, root, os.getpid()) as job:
        assert until((root / "begun").exists)
        assert until(lambda: processes_with(f"^sleep 601.{os.getpid()}"))
        sandbox = int(subprocess.check_output(["pgrep", "-P", str(job.pid)]))
        os.kill(*((job.pid, signal.SIGKILL) if whom == "job" else (sandbox, signal.SIGUSR2)))
        assert job.stdout.read() == "True\n" * (whom == "sandbox")
    assert until(lambda: not processes_with(f"^sleep 601.{os.getpid()}"))


def test_a_study_from_before_the_sandbox_resumes_unsealed_and_its_report_says_so(root):
    it = Project("executor.command=sh agent.sh", "content=none,true")
    write(root, {"agent.sh": f"echo run >> {root}/runs; touch answer"})
    it.play("executor.sandbox=none", "env.checks.sandbox=none")
    keys = {episode.key for episode in it.episodes()}
    assert "sealed" not in it.folder.require_plan().executors["command"].identity
    it.play()
    assert {episode.key for episode in it.episodes()} == keys
    assert (root / "runs").read_text() == "run\n" * 4
    assert marks(analyze(it.folder.path)) == ["unsealed"]
    with pytest.raises(InputError, match="was frozen with sealed"):
        it.plan("executor.sandbox=auto")
