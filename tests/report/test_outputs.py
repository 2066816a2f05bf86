import csv
import io

import pytest
from rich.console import Console

from skillrc.audit.report import audit_report
from skillrc.report.files import write_report
from skillrc.report.terminal import print_report
from tests.support.studies import GPT, write_skill
from tests.support.tokenizers import SKILL


@pytest.mark.slow
def test_users_text_stays_text(studies, tmp_path, monkeypatch):
    names = ["=SUM(A1)", "[bold]$\\input$"]
    for name, items in zip(names, (SKILL[:10], SKILL[10:]), strict=True):
        write_skill(tmp_path / name, items)
    monkeypatch.chdir(tmp_path)
    analysis = studies.play("content=none,true", "tasks=2", f"skill={','.join(names)}")
    write_report(audit_report(analysis.results, analysis), tmp_path)
    with (tmp_path / "outcomes.csv").open() as file:
        assert {row["representation"] for row in csv.DictReader(file)} == {"'=SUM(A1)", names[1]}
    print_report(audit_report(analysis.results), Console(file=(screen := io.StringIO()), width=120))
    assert f"simulated, {names[1]}" in screen.getvalue()
    assert (tmp_path / "figures/forest.png").read_bytes().startswith(b"\x89PNG")


def test_a_stand_in_server_is_labelled_simulated(studies, server):
    analysis = studies.play(*GPT, "content=none,true", "tasks=1", "demo_pair=01")
    print_report(audit_report(analysis.results), Console(file=(screen := io.StringIO())))
    assert screen.getvalue().count("gpt (simulated)") >= 3
    assert "gpt (simulated)" in analysis.results["conclusions"][0]["sentence"]
    assert analysis.outcomes.table["simulated"].all()
