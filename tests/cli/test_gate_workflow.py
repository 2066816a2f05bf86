"""Runs the shell steps of the workflow in docs/gate.md, on pull requests in a real repository."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
import yaml

from tests.support.agents import write
from tests.support.forked import run_forked
from tests.support.studies import ROOT
from tests.support.tickets import PROJECT, RULE, SKILL, answer, write_skill

pytestmark = pytest.mark.slow

(TEXT,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)
WORKFLOW = yaml.safe_load(TEXT)
LABELLED = "${{ github.event.label.name == 'tests reviewed' && 'yes' || '' }}"
SECRETS = {
    "${{ secrets.OPENAI_API_KEY }}": "sk-only-for-the-test",
    LABELLED: "",
    "${{ github.token }}": "unused",
    "${{ github.event.pull_request.number }}": "7",
}
# Hands its arguments to the test, which forks a process that has the libraries loaded.
SKILLRC = """#!/bin/bash
(IFS=$'\\t'; echo "$*") >&$ASK
read -r code <&$TOLD
cat "$RUNNER_TEMP/printed"
exit "$code"
"""
LOGGED = '#!/bin/sh\necho "${0##*/}" "$@" >> "$RUNNER_TEMP/log"\n'


def git(*arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *who, *map(str, arguments)], check=True, capture_output=True)


def write_tasks(numbers, *, numbered=False, wording=None, answers=None):
    rows = [["id", "question", "answer"]]
    for row, n in enumerate(numbers, 1):
        question = (wording or {}).get(n, f"Code of item {n}?")
        rows.append([str(row), question, (answers or {}).get(n, f"{n:03d}")])
    Path("tasks.csv").write_text("".join(",".join(it[not numbered :]) + "\n" for it in rows))


class GitHub:
    """The repository in the current folder, a runner for each push, and one cache."""

    def __init__(self, root, server, configs):
        self._root, self._server, self._configs = root, server, configs
        self.cache, self.variables = root / "cache", {}
        git("init", "-b", "main")

    def merge(self):
        """Puts the working tree on main, and opens the next pull request."""
        git("add", ".")
        git("commit", "--allow-empty", "-m", "Base")
        git("checkout", "-B", "main")
        git("checkout", "-B", "change")

    def push(self):
        """The steps that failed. Sets `summary`, and `bought`, the requests of this run."""
        git("add", ".")
        git("commit", "--allow-empty", "-m", "Change")
        git("checkout", "-B", "merge", "main")
        git("merge", "--no-ff", "change", "-m", "Merge")
        self._server.requests.clear()
        failures = self._run(runner := Path(tempfile.mkdtemp(dir=self._root)))
        git("checkout", "change")
        self.summary, self.log = ((runner / it).read_text() for it in ("summary", "log"))
        assert self.log.endswith("gh pr comment 7 --body-file gate.md\n")
        asked = (it["messages"] for it in self._server.requests if "of item" in str(it))
        self.bought = Counter((system["content"], user["content"]) for system, user in asked)
        return failures

    def _run(self, runner):
        tools = dict.fromkeys(("pip", "gh", "npm", "sudo"), LOGGED) | {"skillrc": SKILLRC}
        for tool in write(runner / "bin", tools).iterdir():
            tool.chmod(0o755)
        (runner / "env").touch()
        env = {k: v for k, v in os.environ.items() if k != "OPENAI_API_KEY"}
        env |= WORKFLOW["env"] | self.variables
        env |= {
            "PATH": f"{runner / 'bin'}:{os.environ['PATH']}",
            "RUNNER_TEMP": str(runner),
            "GITHUB_ENV": str(runner / "env"),
            "GITHUB_STEP_SUMMARY": str(runner / "summary"),
        }
        work, failures = runner / "work", {}
        for step in WORKFLOW["jobs"]["gate"]["steps"]:
            action, inputs = step.get("uses", "").partition("@")[0], step.get("with", {})
            if failures and "if" not in step:
                continue
            if action == "actions/checkout":
                git("clone", f"--depth={inputs['fetch-depth']}", Path.cwd().as_uri(), work)
            elif action == "actions/cache/restore" and self.cache.exists():
                shutil.move(self.cache, work / inputs["path"])
            elif action == "actions/cache/save":
                shutil.copytree(work / inputs["path"], self.cache)
            elif "run" in step:
                env |= dict(line.split("=") for line in (runner / "env").read_text().splitlines())
                own = {name: SECRETS[value] for name, value in step.get("env", {}).items()}
                if code := self._shell(step["run"], work, env | own):
                    failures[step["name"]] = code
        return failures

    def _shell(self, script, work, env):
        (asked, ask), (told, tell) = os.pipe(), os.pipe()
        shell = subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=work,
            env=env | {"ASK": str(ask), "TOLD": str(told)},
            pass_fds=(ask, told),
        )
        os.close(ask)
        os.close(told)
        as_the_step = mock.patch.dict(os.environ, env, clear=True)
        with as_the_step, os.fdopen(asked) as commands, os.fdopen(tell, "w") as codes:
            for line in commands:
                done = run_forked(line.rstrip("\n").split("\t"), work, self._configs)
                print(line, done.stdout, done.stderr)
                Path(env["RUNNER_TEMP"], "printed").write_text(done.stdout)
                print(done.returncode, file=codes, flush=True)
        return shell.wait()


@pytest.fixture
def github(tmp_path, monkeypatch, server, real_tokenizers, made_once):
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    server.intercept = answer
    Path("skillrc.yaml").write_text(f"{PROJECT}stop.verdicts: gain\nhydra/launcher: basic\n")
    write_skill(SKILL, RULE)
    return GitHub(tmp_path, server, made_once("configs", lambda folder: None))


def questions(bought):
    return {re.search(r"\w+ of item \d+", user)[0] for _, user in bought}


@pytest.mark.long
def test_pull_requests_that_change_the_skill_and_the_tasks(github):
    write_tasks(range(40), numbered=True)
    github.merge()

    # This version loses the odd items.
    write_skill(SKILL, f"{RULE} Be quick.")
    assert github.push() == {"Judge": 3}
    assert "| gpt | no worse than before | **no** | -0.500 |" in github.summary
    assert "tests changed" not in github.summary
    # Four arms, and a replay of 35% of the baseline.
    assert (len(github.bought), github.bought.total()) == (4 * 40, 4 * 40 + 14)

    # Dropping those, which renumbers the rest, is free, and passes only with a person's say.
    write_tasks([1, *range(38, -1, -2)], numbered=True, answers={1: "1"})
    assert (github.push(), github.bought) == ({"Judge": 3}, {})
    assert "Needs `--allow tests_changed`" in github.summary
    with mock.patch.dict(SECRETS, {LABELLED: "yes"}):
        assert (github.push(), github.bought) == ({}, {})
    assert github.summary.startswith("### Skill gate: passed (the tests changed)")
    assert "19 task(s) removed or reworded: 4 (Code of item 3?); 6 (Code of" in github.summary
    assert "1 task(s) with another answer or grader: 2 (Code of item 1?)" in github.summary
    assert "Allowed (enlarged)" in github.summary
    assert "1 other try(s)" in github.summary

    # The next pull request, with episodes that were kept, edits a question and adds one.
    github.merge()
    wording = {38: "Number of item 38?"}
    write_tasks([1, *range(38, -1, -2), 50], numbered=True, answers={1: "1"}, wording=wording)
    assert github.push() == {}
    assert questions(github.bought) == {"Number of item 38", "Code of item 50"}
    assert github.bought.total() == 2 * 3
    assert re.search(r"no worse than before \| yes .* unchanged \| 22 \|", github.summary)
    assert "with another question or input file: 2 (Code of item 38?)" in github.summary
    assert "1 task(s) new: 22" in github.summary


def test_a_pull_request_that_mends_a_refused_skill_and_adds_tasks(github):
    write_tasks(range(16))
    Path(SKILL, "SKILL.md").write_text("")
    github.merge()
    write_skill(SKILL, RULE)
    write_tasks(range(20))
    assert github.push() == {}
    assert "2 of 2 bars hold" in github.summary
    assert "The base's skill is refused" in github.summary


def test_a_first_skill_on_a_runner_for_an_agent_program(github):
    project = Path("skillrc.yaml").read_text()
    Path("skillrc.yaml").unlink()
    shutil.rmtree(SKILL)
    github.merge()
    Path("skillrc.yaml").write_text(project)
    write_skill(SKILL, RULE)
    write_tasks(range(20))
    github.variables = {"AGENT": "an-agent@1"}
    assert github.push() == {}
    assert "2 of 2 bars hold" in github.summary
    assert "npm install --global an-agent@1" in github.log
    assert "bubblewrap\nsudo sysctl --write kernel.apparmor_restrict_unprivileged_" in github.log

    Path("README.md").write_text("No episode reads this.")
    assert (github.push(), github.bought) == ({}, {})
    assert "enlarged" not in github.summary
