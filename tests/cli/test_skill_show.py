import json

import pytest
from typer.testing import CliRunner

from skillrc import InputError
from skillrc.cli.app import app

ITEMS = ["- one two", "- three \x1b[31m [bold]", "- four"]


@pytest.fixture
def show(tmp_path):
    (tmp_path / "a.md").write_text("---\nname: a\n---\n" + "\n".join(ITEMS))
    command = ["skill", "show", str(tmp_path / "a.md"), "--tokenizer", "words"]
    return lambda *flags: CliRunner().invoke(app, [*command, *flags], catch_exceptions=False)


@pytest.mark.parametrize(("budget", "sent"), [(13, 3), (12, 2), (3, 1), (2, 0)])
def test_json_has_every_item_whatever_the_budget(show, budget, sent):
    shown = json.loads(show("--json", "--budget", str(budget)).stdout)
    assert (shown["items"], shown["tokens"], shown["item_tokens"]) == (ITEMS, 13, [3, 8, 2])
    assert shown["sent"]["text"] == "\n".join(ITEMS[:sent])
    assert shown["dropped"] == [0, 1, 2][sent:]


def test_the_user_is_told_what_is_dropped_and_sees_no_control_codes(show):
    output = show("--budget", "12").output
    assert "- one two\n- three \\x1b[31m [bold]\n\n" in output
    assert "\x1b" not in output
    assert "item 3 is dropped, from line 6 of a.md" in output
    assert "A budget of 13 sends them all" in output
    assert "front matter is not sent" in output


def test_a_tokenizer_error_names_the_flag(show, tmp_path):
    with pytest.raises(InputError, match="--tokenizer") as refusal:
        show("--tokenizer", str(tmp_path))
    assert "executor" not in str(refusal.value)


@pytest.mark.parametrize("command", ["show", "control", "lint"])
@pytest.mark.parametrize("skill", ["memory.py", "memory.py:Memory", "package.module:memory"])
def test_a_python_object_is_not_taken_for_a_file(command, skill):
    with pytest.raises(InputError, match=f"is Python.*executor=simulated.*skill={skill}"):
        CliRunner().invoke(app, ["skill", command, skill], catch_exceptions=False)
