import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc.base.errors import InputError
from skillrc.lint.lines import lines_of
from skillrc.lint.rules import apply
from skillrc.skills.skill import Origin, Skill

FLAWED = {
    "hard_coded": [
        "Load /home/maria/ledgers/march and sum it.",
        "Read the figures from sales_2023.xlsx.",
        "Sum the column 'Net Revenue'.",
        "Write the total into cell F12.",
        "The answer is 204.",
        'Always answer "yes".',
        "The mug is in cabinet 3.",
        "Send the receipt to maria.ortiz@gmail.com.",
        "Play the list with playlist_id=417.",
        "这道题的答案是204。",
    ],
    "unconditioned": [
        "Check for merged cells.",
        "- [ ] Remove duplicates before saving.",
        "Convert every time to UTC.",
    ],
    "global_rule": [
        "Always create a summary file.",
        "Write summary.txt for every task.",
        "You MUST call `refresh_totals()`.",
        "Always add a totals row, even if not requested.",
    ],
}
SOUND = [
    "Always read the task before you act.",
    "Never guess: look at the data.",
    "Never commit `.env`.",
    "Verify your answer before you finish.",
    "Keep functions short, and name them well.",
    "If the task asks for a summary, always create a summary file.",
    "Check for merged cells when a header spans columns.",
    "For invoices, always round to two decimals.",
    "Save the result as output.xlsx.",
    "Use the command's own words, e.g. `go to drawer 1`.",
    "Do not assume that the total is in cell F12.",
    "Write to someone@example.com.",
    "The answer should be 50 words or fewer.",
    "Solve $10x = 20$ first.",
    "The dates are always in ISO format.",
    "先找到根本原因再修复。永远不要只修症状。",
    "如果表格有合并单元格就始终调用 `unmerge_cells()`。",
    "When a sheet is exported:\n\n- Check for merged cells.",
    "- If the sheet is exported:\n  - Check for merged cells.",
    "If the sheet came from an export,\nalways call `refresh_totals()`.",
    "## Dates\n\nConvert dates to ISO format.",
    "```python\ndf = pd.read_excel('<input>.xlsx')\ndf['Column A'] = ws['B2']\n```",
    "```sh\n# Always create summary.txt\ntool --in /home/user/notes --out scan.pdf\n```",
    "For example:\n\n```python\ndf = pd.read_excel('sales_2023.xlsx')\n```",
]


@pytest.mark.parametrize(("kind", "text"), [(k, it) for k, all_ in FLAWED.items() for it in all_])
def test_a_flawed_line_is_found(found, kind, text):
    assert found(f"# Advice\n\nWork calmly.\n\n{text}\n") == [(5, kind)]


@pytest.mark.parametrize("text", SOUND)
def test_sound_advice_is_left_alone(found, text):
    assert found(text) == []


def test_lines_count_front_matter_and_fences(found):
    text = "---\nname: a\n---\n\n```python\n# Load\n\ndf['Net Revenue']\n```\nThe answer is 204.\n"
    assert found(text) == [(8, "hard_coded"), (10, "hard_coded")]


def test_a_records_lines_are_its_line_in_the_file(found):
    records = [{"text": "Look.\nThen act."}, {"text": "Look.\n\nThe answer is 204."}]
    assert found("\n".join(map(json.dumps, records)), name="a.jsonl") == [(2, "hard_coded")]


def test_only_a_side_file_is_named(invoke, tmp_path):
    (tmp_path / "more.md").write_text("# More\n\nThe answer is 204.\n")
    result = invoke("Check for merged cells.\n\nSee [more](more.md).", "--json", name="SKILL.md")
    first, second = json.loads(result.stdout)["findings"]
    assert first.keys() == {"kind", "line", "message"}
    assert (second["file"], second["line"]) == ("more.md", 3)
    assert "204" in second["message"]


def test_a_projects_conventions_may_be_absolute(found):
    assert found("Always format with `ruff format`.", name="AGENTS.md") == []


def test_quoted_text_brings_no_control_code(invoke):
    shown = invoke("Always call `clear\x1b[2J[bold]`.").stdout
    assert "skill.md:1: global_rule:" in shown
    assert "[bold]" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["other.md"], "one skill"),
        (["executor.model=x"], "--judge"),
        (["--split", "train"], "--env"),
        (["--column", "id=x"], "--tasks"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(invoke, arguments, fix):
    with pytest.raises(InputError, match=fix):
        invoke("Look.", *arguments)


@settings(max_examples=60)
@given(st.lists(st.text("`~#-|:'\" \nAa1检") | st.sampled_from(FLAWED["hard_coded"]), min_size=1))
def test_a_finding_points_at_a_line_with_text(parts):
    rows = "\n".join(parts).split("\n")
    skill = Skill(("\n".join(rows),), (Origin(Path("a.md"), 1),), gaps=("\n",))
    assert all(rows[finding.line - 1].strip() for finding in apply(lines_of(skill)))
