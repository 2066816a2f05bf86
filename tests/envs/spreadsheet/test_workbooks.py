"""What needs neither a sandbox nor LibreOffice."""

import datetime
import json
import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.agent.coder import code_of
from skillrc.base.errors import InputError
from skillrc.envs.spreadsheet.dataset import clusters_of, find_root, read_problems
from skillrc.envs.spreadsheet.environment import Spreadsheets
from skillrc.envs.spreadsheet.grading import Answer, UnscorableError
from skillrc.envs.spreadsheet.prompts import observation_of, opening
from skillrc.envs.spreadsheet.workbooks import cell_of
from skillrc.sandbox.box import Limits, ScriptResult
from tests.support.spreadsheets import fenced, workbook, write_tasks
from tests.support.studies import GPT, Studies


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (1.234, "1.23", True),
        (1.23, 1.24, False),
        (True, 1, True),
        (None, "", True),
        (None, 0, False),
        ("Red", "red", False),
        ("a ", "a", False),
        (datetime.datetime(2000, 1, 1, 9), 36526, True),
        (datetime.datetime(2000, 1, 1, 13), 36526, False),
        (datetime.datetime(2000, 1, 1), "2000-01-01", False),
        (datetime.time(8, 30, 59), "08:30", True),
        (datetime.timedelta(hours=30), 1.25, False),
    ],
)
def test_cells_are_the_same_by_the_official_rules(one, other, same):
    assert (cell_of(one)[:2] == cell_of(other)[:2]) == same


def test_positions_are_read_with_their_stray_quotes():
    golden = workbook([[1, 2], [3, 4]], "My data")
    answer = Answer.of(golden, "My data'!'A1:B2,B1")
    assert answer.areas == [("My data", 1, 1, 2, 2), ("My data", 2, 1, 2, 1)]
    assert answer.fault(answer.values) is None
    assert answer.fault([[*map(cell_of, (1, 2, "x", 4))], None]) == (
        "My data!A2 holds 'x', and should hold 3; There is no sheet 'My data'."
    )
    for position in ("A:B", "B2:A1", "Other!A1", "A1:XFD1048576"):
        with pytest.raises(UnscorableError):
            Answer.of(golden, position)


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["a = 1", "", "  b", "c('`')"])), st.sampled_from(["", "So: "]))
def test_the_first_python_block_is_the_script(lines, lead):
    code = "\n".join(["first", *lines, "last"])
    reply = f"```vba\nSub A()\n```\n{lead}{fenced(code)}\nOr:\n{fenced('other')}"
    assert code_of(reply) == code
    assert code_of(f"```\n{code}\n```") == code
    assert code_of(f"```python\n{code}") == code_of(code) == ""


def test_a_formula_before_a_script_that_was_cut_off_is_not_run():
    assert code_of("Use\n```\n=SUM(A1:A3)\n```\nIn Python:\n```python\nimport openp") == ""


def test_printed_text_keeps_its_spaces_and_loses_its_control_codes():
    ran = ScriptResult(0, "Ann\xa0Lee\u3000B\x1b\x07\n", None, None)
    assert observation_of(ran, Limits(1, 1)).startswith("Ann\xa0Lee\u3000B\n")


def test_both_layouts_are_read_as_they_were_published(tmp_path):
    original = read_problems(write_tasks(tmp_path / "original", [1], cases=3))
    assert [it.golden.path.name for it in original["1"].cases] == [
        f"{n}_1_answer.xlsx" for n in (1, 2, 3)
    ]
    root = write_tasks(tmp_path / "unpacked" / "verified", [1, 2, 3])
    folder = root / "spreadsheet"
    (folder / "1/1_1_init.xlsx").rename(folder / "1/initial.xlsx")
    (folder / "1/1_1_golden.xlsx").rename(folder / "1/1_99_golden.xlsx")
    (folder / "1/~$initial.xlsx").write_text("Excel's lock")
    (folder / "2/1_2_golden.xlsx").unlink()
    problems = read_problems(find_root(root.parent))
    assert [len(it.cases) for it in problems.values()] == [1, 0, 1]
    assert opening(problems["3"]).endswith("position: B1\n\nThe first rows of 'Data':\nA1: 3")


def test_near_duplicates_share_a_cluster(tmp_path):
    root = write_tasks(tmp_path, [1, 2, 3, 4])
    entries = json.loads((root / "dataset.json").read_text())
    request = "Sum the amounts of each region by month and put the totals in column"
    entries[0]["instruction"], entries[1]["instruction"] = f"{request} D", f"{request} F."
    entries[2]["spreadsheet_path"] = "spreadsheet/2"
    (root / "dataset.json").write_text(json.dumps(entries))
    clusters = clusters_of(list(read_problems(root).values()))
    assert clusters == {"1": "1", "2": "1", "3": "1", "4": "4"}


def test_what_is_missing_is_named_before_any_call(tmp_path, server, monkeypatch):
    studies = Studies(write_tasks(tmp_path / "data", [1, 2]), tmp_path)
    del studies.arguments[0]
    with pytest.raises(InputError, match=r"holds no dataset\.json\. Unpack spreadsheetbench"):
        studies.plan("env=spreadsheet", *GPT, f"env.data={tmp_path / 'nowhere'}")
    monkeypatch.setitem(sys.modules, "pandas", None)
    os.environ["PATH"] = str(tmp_path)
    wanted = r"\[spreadsheet\].*libreoffice-calc.*install bubblewrap.*env\.sandbox=none"
    with pytest.raises(InputError, match=wanted):
        studies.plan("env=spreadsheet", *GPT)
    assert not server.requests


def test_there_is_one_default_skill():
    assert Spreadsheets().default_skill("insights").is_file()
    with pytest.raises(InputError, match="no procedures of its own"):
        Spreadsheets().default_skill("procedures")
