import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from skillrc import InputError, analyze
from skillrc.audit.dry_run import power_lines
from skillrc.audit.report import audit_report
from skillrc.cli.app import app
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Sample, verdict
from tests.support.outcomes import find, rows, tagged, warning
from tests.support.studies import ARMS, design_of, preview

NONE, TRUE = [0] * 10 + [1] * 30, [1] * 6 + [0] * 8 + [1] * 26


def power(*arguments):
    return CliRunner().invoke(app, ["power", *map(str, arguments)], catch_exceptions=False).stdout


def answer(*arguments):
    return json.loads(power(*arguments, "--json"))


@pytest.fixture
def saved(tmp_path):
    def save(table):
        with (tmp_path / "pilot.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, table[0])
            writer.writeheader()
            writer.writerows(table)
        return tmp_path / "pilot.csv"

    return save


def test_the_papers_spread_needs_about_200_tasks():
    found = answer("--sd", 0.36, "--half-width", 0.05, "--cost", 0.01)
    assert found["tasks"] == pytest.approx((1.96 * 0.36 / 0.05) ** 2, rel=0.08)
    assert found["cost"] == pytest.approx(found["tasks"] * 2 * 0.01)
    assert [it["goal"] for it in found["effects"][0]["goals"]] == [
        *("half_width", "helps", "equivalent", "no_worse")
    ]


def test_repeats_remove_only_the_run_to_run_share():
    found = answer("--sd", 0.5, "--noise", 0.64, "--repeats", 4, "--goal", "half_width")
    assert found["effects"][0]["sd"] == pytest.approx((0.09 + 0.16 / 4) ** 0.5)
    assert (found["episodes"], found["cost"]) == (8 * found["tasks"], None)


def test_a_pilot_of_single_runs_cannot_tell_whether_repeats_help(saved):
    pilot = saved(tagged(rows("simulated", none=NONE, true=TRUE), cost=0.02))
    found = answer(pilot, "--goal", "helps", "--repeats", 3)
    (row,) = found["effects"]
    assert row["sd_low"] < row["sd"] < row["sd_high"]
    assert row["sd"] == pytest.approx(np.subtract(TRUE, NONE).std(ddof=1))
    assert set(row["variance"].values()) == {None}
    assert found["tasks_low"] < found["tasks"] < found["tasks_high"]
    assert found["cost"] == pytest.approx(found["tasks"] * 2 * 3 * 0.02)
    text = " ".join(power(pilot, "--goal", "helps").split())
    assert "cannot tell whether repeats would help" in text
    assert "It rests on simulated episodes" in text
    assert "unknown" not in text
    assert "With 40 tasks" not in power(pilot, "--goal", "half_width")


@pytest.mark.slow
def test_repeats_that_agree_do_not_help(saved):
    once = rows(none=NONE, true=TRUE)
    pilot = saved(tagged(once, repeat=0) + tagged(once, repeat=1))
    assert "Only more tasks help" in " ".join(power(pilot, "--goal", "half_width").split())


@pytest.mark.slow
def test_a_noisy_pilot_says_how_many_repeats_make_up_for_tasks(saved):
    rng = np.random.default_rng(0)
    draws = ({arm: rng.integers(2, size=300) for arm in ("none", "true")} for _ in range(2))
    pilot = saved([row for n, arms in enumerate(draws) for row in tagged(rows(**arms), repeat=n)])
    (row,) = answer(pilot, "--goal", "half_width", "--half-width", 0.06, "--tasks", 150)["effects"]
    assert row["variance"]["repeats"] > 0.85
    # Coin flips differ with a variance of 0.5: 1.96 * sqrt(0.5 / 150 / 4) is 0.057.
    within = row["goals"][0]["available"]
    assert within["repeats"] in (4, 5)
    assert within["episodes"] == 150 * 2 * within["repeats"]


@pytest.mark.slow
def test_clusters_that_move_together_need_more_tasks(saved):
    table = rows(none=np.repeat(NONE, 4), true=np.repeat(TRUE, 4))
    pilot = saved([{**row, "cluster": int(row["task"][1:]) // 4} for row in table])
    plain, clustered = (
        answer(pilot, "--goal", "half_width", "--resample", unit) for unit in ("task", "cluster")
    )
    assert clustered["tasks"] == pytest.approx(4 * plain["tasks"], rel=0.05)


@pytest.mark.slow
def test_a_pilot_of_ties_is_not_believed(saved):
    found = answer(saved(rows(none=[1] * 8, true=[1] * 8)), "--goal", "equivalent")
    assert "says little of the spread" in warning(found, "few_differences")
    assert found["tasks_high"] > 10 * found["tasks"]


def test_an_executor_with_too_few_tasks_is_not_dropped_silently(saved):
    pilot = saved(rows(none=NONE, true=TRUE) + rows("b", none=[0] * 3, true=[1] * 3))
    assert "1 effect(s)" in warning(answer(pilot, "--goal", "half_width"), "too_few")


def test_an_effect_within_the_margin_is_explained():
    assert "its direction" in power("--sd", 0.36, "--effect", 0.03, "--goal", "equivalent")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a pilot"),
        ("--sd 36", "5 points is 0.05"),
        ("--sd nan", "--sd nan is not valid"),
        ("--sd 0.3 --power 80", "as in 0.8"),
        ("--sd 0.3 --effect 0", "--goal equivalent"),
        ("--sd 0.3 --goal equivalence", "equivalent"),
        ("pilot.csv --sd 0.3", "stand in for a pilot"),
    ],
)
def test_bad_input_names_the_fix(arguments, message):
    with pytest.raises(InputError, match=message):
        power(*arguments.split())


def test_a_fresh_study_of_the_size_given_reaches_a_verdict():
    results = analyze(rows(none=NONE, true=TRUE, placebo=[0] * 40))
    assert "fresh_study" not in find(results["effects"], effect="content")
    tasks = find(results["effects"], effect="gain")["fresh_study"]["tasks_at_estimate"]
    assert [row[3] for row in audit_report(results).tables["fresh_study"].rows] == [f"{tasks:,}"]
    studies = np.random.default_rng(0).choice(np.subtract(TRUE, NONE), (tasks, 1000))
    found = adjusted_t(studies.astype(float), Sample.of(tasks), 0.05)
    verdicts = [verdict(*ends, 0.05) for ends in zip(found.low, found.high, strict=True)]
    assert verdicts.count("undecided") / 1000 == pytest.approx(0.2, abs=0.04)


def dry_run(studies, *arguments):
    design = design_of(*studies.command(*arguments, "demo_pair=01", "dry_run=true"))
    return " ".join(power_lines(design, preview(design, print)[0]))


@pytest.mark.slow
def test_a_dry_run_warns_of_what_is_out_of_reach(studies):
    text = dry_run(studies, ARMS, "tasks=10")
    assert "assumed to have an SD of 0.3 to 0.6" in text
    assert "smallest detectable effect" in text
    assert "`equivalent` at ±0.05 is out of reach with 10 task(s)" in text
    assert "there are 12" in text
    assert "`equivalent`" not in dry_run(studies, ARMS, "analysis.margin=0.9")
    assert dry_run(studies, "content=true") == ""


@pytest.mark.slow
def test_a_study_is_a_pilot_for_the_command_and_for_its_own_dry_run(studies, tmp_path, monkeypatch):
    monkeypatch.setattr("skillrc.audit.dry_run._ENOUGH_TASKS", 6)
    arguments = ("content=none,true", "analysis.margin=0.08", "presentation=bm25,as_written")
    table = studies.play(*arguments, "tasks=6", "demo_pair=01").outcomes.table
    assert "in the 6 tasks so far" in dry_run(studies, *arguments)
    found = answer(studies.folder.path, "--out", tmp_path / "plan")
    assert (found["margin"], len(found["effects"])) == (0.08, 2)
    assert found["episodes"] == round(found["tasks"] * table["episode"].n_unique() / 6)
    assert json.loads((tmp_path / "plan/power.json").read_text()) == found
    assert (tmp_path / "plan/power.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "plan/power.pdf").read_bytes().startswith(b"%PDF")
    power("--sd", 0.36, "--goal", "half_width", "--out", tmp_path / "width")
    assert (tmp_path / "width/power.png").read_bytes().startswith(b"\x89PNG")
