import json

import pytest
from typer.testing import CliRunner

from skillrc.cli.app import app


@pytest.fixture
def invoke(tmp_path):
    """Lints a text, or a path, through the command."""

    def run(skill, *arguments, name="skill.md"):
        if isinstance(skill, str):
            (tmp_path / name).write_text(skill, encoding="utf-8")
            skill = tmp_path / name
        words = ["skill", "lint", *map(str, (skill, *arguments))]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return run


@pytest.fixture
def found(invoke):
    """The line and kind of each finding."""

    def run(skill, *arguments, **options):
        result = invoke(skill, *arguments, "--json", **options)
        assert result.exit_code == 0
        return [(it["line"], it["kind"]) for it in json.loads(result.stdout)["findings"]]

    return run
