import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.outcomes import simulated_outcomes
from skillrc import InputError, analyze
from tests.support.outcomes import find, numbers, rows, tagged, warning

ALL_ARMS = ("none", "placebo", "irrelevant", "true")
CONTRASTS = {
    "gain": "true none",
    "context": "placebo none",
    "content": "true placebo",
    "coherent_context": "irrelevant none",
    "relevance": "true irrelevant",
    "coherence": "irrelevant placebo",
}


def task_differences(table, row, column="score"):
    """The protocol's estimand, written out the slow way."""

    def means(executor, content):
        cells = {}
        for it in table.filter(executor=executor, content=content).iter_rows(named=True):
            cells.setdefault(it["task"], {}).setdefault(it["demo_pair"], []).append(it[column])
        return np.array([np.mean([*map(np.mean, cells[task].values())]) for task in sorted(cells)])

    def effect(executor):
        arm, baseline = CONTRASTS[row["effect"]].split()
        return means(executor, arm) - means(executor, baseline)

    return effect(row["executor"]) - (effect(row["reference"]) if "reference" in row else 0)


def test_every_contrast_gap_and_breakdown_is_the_protocols():
    table = simulated_outcomes(12, executors=3, repeats=2, contents=ALL_ARMS, pairs=("01", "12"))
    table = table.filter((pl.col("repeat") == 0) | (pl.col("demo_pair") == "12"))
    results = analyze(table, resample="task")
    assert (len(results["effects"]), len(results["gaps"]), results["complete"]) == (18, 12, True)
    assert len(results["breakdowns"]) == 30 * (2 + 4)
    for row in results["effects"] + results["gaps"] + results["breakdowns"][::7]:
        subset = table.filter(pl.col(row["by"]) == row["level"]) if "by" in row else table
        differences = task_differences(subset, row)
        low, high = stats.ttest_1samp([*differences, 1, -1], 0).confidence_interval()
        reach = 2 if "reference" in row else 1
        expected = (differences.mean(), max(low, -reach), min(high, reach))
        assert (row["estimate"], row["low"], row["high"]) == pytest.approx(expected)
        assert row.get("exploratory", False) == ("by" in row)
    for row in results["measures"][::5]:
        assert row["estimate"] == pytest.approx(task_differences(table, row, row["measure"]).mean())


def test_the_papers_interval_is_scipys_paired_bootstrap():
    table = simulated_outcomes()
    results = analyze(table, interval="bootstrap", rule="paper")
    for row in results["effects"][0], results["gaps"][0]:
        theirs = stats.bootstrap(
            (task_differences(table, row),), np.mean, method="percentile", random_state=0
        )
        assert (row["low"], row["high"]) == pytest.approx(theirs.confidence_interval, abs=0.006)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(["task", "family", "cluster"]))
def test_row_order_changes_nothing_and_the_parts_add_up(seed, resample):
    table = simulated_outcomes(36, repeats=2, seed=seed)
    options = {
        "reference": "simulated-1",
        "resample": resample,
        "interval": "bootstrap",
        "resamples": 1000,
    }
    results = analyze(table, **options)
    assert results == analyze(table.sample(fraction=1, shuffle=True, seed=seed), **options)
    gain, context, content = (row["estimate"] for row in results["gaps"])
    assert gain == pytest.approx(context + content)


def test_families_can_weigh_the_same():
    table = rows(none=[0] * 10, true=[1, 1] + [0] * 8)
    table = [{**row, "family": "small" if row["task"] < "t002" else "large"} for row in table]
    assert analyze(table)["effects"][0]["estimate"] == 0.2
    equal = analyze(table, weights="family")
    assert (equal["effects"][0]["estimate"], equal["means"][1]["mean"]) == (0.5, 0.5)


def test_clusters_that_are_asked_for_must_be_there():
    with pytest.raises(InputError, match="needs a cluster for every task"):
        analyze(simulated_outcomes().drop("cluster"), resample="cluster")


@pytest.mark.parametrize("interval", ["adjusted_t", "bootstrap"])
def test_ten_tied_tasks_give_no_false_comfort(interval):
    few, many = (
        analyze(rows(none=[1, 0] * n, true=[1, 0] * n), interval=interval) for n in (5, 100)
    )
    assert (few["effects"][0]["verdict"], many["effects"][0]["verdict"]) == (
        "undecided",
        "equivalent",
    )
    assert (
        analyze(rows(none=[0], true=[1]), interval=interval)["effects"][0]["verdict"] == "undecided"
    )


def test_a_skill_that_saves_steps_at_equal_success_has_done_something():
    table = tagged(rows(none=[1] * 20), steps=19) + tagged(rows(true=[1] * 20), steps=6)
    results = analyze(table)
    row = find(results["measures"], measure="steps")
    assert (row["estimate"], row["reading"]) == (-13, "lower")
    assert warning(results, "ceiling")


def test_a_floor_is_warned_of():
    assert warning(analyze(rows(none=[0] * 20, true=[0] * 19 + [1])), "floor")
    table = tagged(rows(none=[0, 1] * 10), end="lost", truncated_replies=0)
    assert [it["kind"] for it in analyze(table + rows(true=[1] * 20))["warnings"]] == []


def test_the_transport_map_and_the_counts_of_changes():
    results = analyze(
        rows("a", none=[0, 0, 0, 1, 1], true=[1, 1, 0.5, 0, 1])
        + rows("b", none=[1, 0.5, 0, 1, 1], true=[0, 0, 1, 1, 1])
    )
    cell = find(results["transport"], reference_sign="help", sign="hurt")
    expected = {
        "tasks": 2,
        "reference_gain": 1,
        "gain": -0.75,
        "baseline": 0.75,
        "high_baseline": 1,
    }
    assert {key: cell[key] for key in expected} == expected
    assert [row["tasks"] for row in results["transport"]] == [1, 0, 2, 0, 1, 0, 0, 1, 0]
    changes = find(results["changes"], executor="a")
    assert (changes["repaired"], changes["broken"], changes["tied"]) == (3, 1, 1)
    assert results["noise"] == []


def test_repeats_give_a_noise_floor_and_a_cross_fitted_difficulty():
    results = analyze(
        tagged(rows(none=[0, 0, 1, 1], true=[1, 1, 1, 1]), repeat=0)
        + tagged(rows(none=[0, 1, 1, 1], true=[0, 1, 1, 1]), repeat=1)
    )
    same, skill = results["noise"]
    assert (same["repaired"], same["tied"], same["disagreement"]) == (1, 3, 0.25)
    assert (skill["repaired"], skill["disagreement"]) == (2, 0.5)
    hard = find(results["difficulty"], difficulty="hard")
    assert (hard["episodes"], hard["gain"]) == (3, pytest.approx(1 / 3))


def test_one_baseline_serves_every_level_of_a_factor():
    skills = tagged(rows(true=[1, 1]), representation="x") + tagged(
        rows(true=[0, 1]), representation="y"
    )
    results = analyze(tagged(rows(none=[0, 0]) + skills, cost=1))
    assert [(row["where"], row["estimate"]) for row in results["effects"]] == [
        ({"representation": "x"}, 1),
        ({"representation": "y"}, 0.5),
    ]
    assert (results["complete"], results["executors"][0]["cost"]) == (True, 6)


def test_a_study_is_analysed_by_its_frozen_plan_and_a_change_is_shown(studies, tmp_path):
    frozen = studies.play(
        "content=none,true", "tasks=4", "analysis.margin=0.2", "analysis.rule=paper"
    ).results
    assert (frozen["analysis"]["margin"], frozen["analysis"]["frozen"]) == (0.2, True)
    assert analyze(studies.folder.path, margin=0.2, out=tmp_path / "out") == frozen
    changed = analyze(studies.folder.path, margin=0.3)
    assert not changed["analysis"]["frozen"]
    assert "margin 0.2 -> 0.3" in warning(changed, "plan_changed")
    exported = analyze(tmp_path / "out/outcomes.csv", margin=0.2, rule="paper")
    assert {**numbers(exported), "analysis": None} == {**numbers(frozen), "analysis": None}
