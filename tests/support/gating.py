import json
from pathlib import Path

from typer.testing import CliRunner

from skillrc.cli.app import app
from skillrc.config.project import with_project
from tests.support.studies import Studies
from tests.support.tickets import PROJECT, RULE, SKILL, answer, write_skill


def gate(*arguments):
    """The exit code and standard output of the command, run in this process."""
    result = CliRunner().invoke(app, ["gate", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.stdout


def play(*arguments):
    studies = Studies(None, Path("outputs"))
    studies.arguments = with_project(arguments)
    studies.play()


def decide(*arguments):
    code, text = gate(*arguments, "--json")
    decision = json.loads(text)
    return code, {mark["kind"] for mark in decision["marks"]}, decision


def write_tasks(count):
    rows = "".join(f"Code of item {n}?,{n:03d}\n" for n in range(count))
    Path("tasks.csv").write_text("question,answer\n" + rows)


def enter_project(tmp_path, monkeypatch, server):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    server.intercept = answer
    write_tasks(20)
    Path("skillrc.yaml").write_text(PROJECT)
    write_skill(SKILL, RULE)
