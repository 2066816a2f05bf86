"""The evolution report's files, its page in headless Chromium, and the script in analysis/."""

import csv
import json

import pytest

from benchmarks.browser import opened
from skillrc import analyze
from skillrc.evolve.figures import by_benchmark, curves, retention
from skillrc.store.evolution import Decision, Draft
from tests.support.evolution import DEPOT
from tests.support.rounds import written
from tests.support.studies import run

pytestmark = pytest.mark.slow
NASTY = "</pre><img src=x onerror=alert(1)><!-- {{ 1 }} $x^$ 🙂"


def test_the_figures_show_the_rounds(tmp_path):
    folder = written(tmp_path / "s", {"m": [(8, 6, 10), (16, 12, 3), (18, 9, 2)]}, rounds=5)
    results = analyze(folder.path)
    (axes,) = curves(results, results["studies"][0])[0].axes
    lines = {it.get_label(): it.get_xydata().tolist() for it in axes.lines}
    assert lines["training"] == [[1, 0.4], [2, 0.8], [3, 0.9]]
    assert lines["held-out"] == [[1, 0.5], [2, 0.15], [3, 0.1]]
    assert lines["reported"] == [[2, 0.8], [2, 0.15]]
    assert [it.get_text() for it in axes.texts] == ["training +0.50", "held-out -0.40"]
    assert axes.get_title() == "m (3 of 5 rounds)"
    (axes,) = by_benchmark(results)[0].axes
    assert axes.get_title() == "quiz, gpt\n(incomplete)\n1 of 1 below No Skill"
    assert [axes.lines[n].get_xdata()[0] for n in (0, -1)] == [0.2, 0.15]
    (axes,) = retention(results)[0].axes
    assert [[0.6, -0.05]] in [it.get_xydata().tolist() for it in axes.lines]


def test_the_page_leads_to_each_edit_and_a_models_text_stays_text(tmp_path):
    decisions = (
        Decision(accepted=False, reason=NASTY, diff=f"+{NASTY}" * 999, gate="stopped"),
        Decision(accepted=True, reason="Better.", compared=9, repairs=3, regressions=1),
    )
    skill = Draft(body=f"{NASTY}\n\nOpen /data/q3_sales_2024.xlsx.", files={"demos.json": "[]"})
    rounds = [(8, 6, 10), (16, 12, 7, {"skill": skill, "decisions": decisions})]
    folder = written(tmp_path / "s", {"m": rounds}, benchmark=f"={NASTY}")
    results = analyze(folder.path, out=tmp_path)
    assert json.loads((tmp_path / "evolution.json").read_text()) == results
    *_, row = csv.DictReader((tmp_path / "rounds.csv").read_text().splitlines())
    assert (row["benchmark"], row["held_out"], row["reported"]) == (f"'={NASTY}", "0.35", "true")
    assert (row["train_repairs"], row["held_out_regressions"], row["accepted"]) == ("8", "3", "1")
    with opened(tmp_path / "report.html") as (page, events):
        assert page.evaluate("[...document.images].map(it => it.naturalWidth > 0)") == [True] * 3
        last = page.locator(".round").last
        assert last.locator("summary.row .tag").all_inner_texts() == ["reported", "overfit"]
        last.locator("summary.row").click()
        change = last.locator(".diff").first
        assert change.locator(".removed").all_inner_texts() == ["-Version 1."]
        assert change.locator(".added").first.inner_text() == f"+{NASTY}"
        for part in (
            f"Rejected. {NASTY}",
            "gate: stopped",
            "3 repaired and 1",
            "hard_coded",
            "demos.json",
        ):
            assert part in last.inner_text()
        assert "more characters are left out" in last.text_content()
        assert events == []


def test_the_script_rebuilds_the_figures_from_a_launch_and_another_study(tmp_path):
    sizes = ("method=one_shot", "rounds=2", "tasks=12", f"output_dir={tmp_path}", "study=own")
    launch = run("launch.py", "-m", *DEPOT, *sizes)
    assert launch.returncode == 0, launch.stderr
    stored = json.loads((tmp_path / "own/evolution.json").read_text())
    assert stored == analyze(tmp_path / "own")
    other = written(tmp_path / "other", {"m": [(16, 9, 2)]})
    out = tmp_path / "post"
    script = run("analysis/skill_evolution.py", tmp_path / "own", other.path, "--out", out)
    assert script.returncode == 0, script.stderr
    figures = {it.stem for it in out.glob("*/*.pdf")}
    assert figures == {"curves_1", "curves_2", "methods", "retention"}
    assert "Below No Skill (simulated): 1 of 2" in script.stdout
    table = (out / "who_falls_below_no_skill/benchmarks.md").read_text()
    assert "| below No Skill | 0 of 1 | 1 of 1 |" in table
