"""Conditions that a table tells apart must never be averaged in silence."""

import math

import polars as pl
import pytest

from benchmarks.outcomes import simulated_outcomes
from skillrc import InputError, analyze
from tests.support.outcomes import numbers, rows, tagged, warning

NONE, BETTER, WORSE = rows(none=[0, 1] * 5), rows(true=[1] * 10), rows(true=[0] * 10)


def gains(results):
    found = (row for row in results["effects"] if row["effect"] == "gain")
    return {(row["executor"], *row.get("where", {}).values()): row["estimate"] for row in found}


@pytest.mark.parametrize("empty", ["none", "-", None, math.nan])
def test_versions_of_a_skill_share_one_baseline(empty):
    table = tagged(NONE, v=empty) + tagged(BETTER, v="1") + tagged(WORSE, v="2")
    results = analyze(table)
    assert (gains(results), results["complete"]) == ({("a", "1"): 0.5, ("a", "2"): -0.5}, True)


def test_a_setting_with_seeds_of_its_own_or_on_one_executor_only():
    runs = [(0, 1, BETTER), (0, 2, BETTER), (1, 3, WORSE), (1, 4, WORSE)]
    table = [row for heat, seed, arm in runs for row in tagged(NONE + arm, heat=heat, seed=seed)]
    table += tagged(NONE + BETTER, executor="b", heat=0, seed=1)
    assert gains(analyze(table)) == {("a", "0"): 0.5, ("b", "0"): 0.5, ("a", "1"): -0.5}


def test_a_setting_that_could_be_a_name_for_the_repeat_is_pointed_out():
    table = tagged(NONE + BETTER, heat=0, seed=1) + tagged(NONE + WORSE, heat=1, seed=2)
    assert "--factor heat" in warning(analyze(table), "pooled_columns")
    assert gains(analyze(table, factors=["heat"])) == {("a", "0"): 0.5, ("a", "1"): -0.5}


def test_a_file_for_each_setting(tmp_path):
    for heat, arm in enumerate((BETTER, WORSE)):
        pl.DataFrame(tagged(NONE + arm, heat=heat)).write_csv(tmp_path / f"{heat}.csv")
    assert gains(analyze(sorted(tmp_path.iterdir()))) == {("a", "0"): 0.5, ("a", "1"): -0.5}
    with pytest.raises(InputError, match="labelled none, but its content column"):
        analyze(f"none={tmp_path / '0.csv'}")
    with pytest.raises(InputError, match="only once"):
        analyze([tmp_path / "0.csv"] * 2)


def test_data_sets_whose_ids_overlap():
    table = tagged(NONE + BETTER, suite="x") + tagged(rows(none=[1, 1], true=[0, 0]), suite="y")
    assert gains(analyze(table)) == {("a", "x"): 0.5, ("a", "y"): -1}


@pytest.mark.parametrize("name", ["category", "status"])
@pytest.mark.parametrize("repeats", [1, 2, 8])
def test_an_outcome_is_neither_factor_nor_family(name, repeats):
    table = simulated_outcomes(40, repeats=repeats).drop("family", "repeat")
    labelled = table.with_columns(pl.format("class {}", "score").alias(name))
    assert analyze(labelled)["effects"] == analyze(table)["effects"]


def test_a_placebo_and_a_baseline_can_serve_several_skills_and_pairs():
    table = NONE + rows(placebo=[0] * 10)
    for pair in ("01", "02"):
        table += tagged(BETTER, skill="x", demo_pair=pair) + tagged(
            WORSE, skill="y", demo_pair=pair
        )
    results = analyze(table)
    assert (gains(results), len(results["effects"])) == ({("a", "x"): 0.5, ("a", "y"): -0.5}, 6)


def test_each_task_may_have_a_skill_of_its_own():
    results = analyze(NONE + tagged(BETTER[:4], skill="x") + tagged(WORSE[4:], skill="y"))
    assert (gains(results), results["complete"]) == ({("a", "x"): 0.5, ("a", "y"): -0.5}, True)


def test_nan_is_an_empty_cell():
    blank, nan = (tagged(NONE, family=it) + tagged(BETTER, family="f") for it in (None, math.nan))
    assert numbers(analyze(nan)) == numbers(analyze(blank))


def test_a_zero_beside_an_outage_is_not_a_failure():
    def with_error(error):
        return analyze(tagged(NONE[:1], error=error) + NONE[1:] + BETTER)

    assert (with_error("RateLimitError")["tasks"], with_error("None")["tasks"]) == (9, 10)


@pytest.mark.parametrize(
    "table", [None, [], [(1, 2)], {"task": 1}, [pl.DataFrame(NONE)], pl.Series([1])]
)
def test_what_is_no_table_is_bad_input(table):
    with pytest.raises(InputError):
        analyze(table)


def test_our_own_columns_cannot_be_factors():
    with pytest.raises(InputError, match="--column executor=model"):
        analyze(tagged(NONE, model="m"), factors=["model"])
