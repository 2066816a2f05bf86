import numpy as np
import polars as pl
import pytest

from skillrc.report._decompose import decompose
from skillrc.store._plan import Rule


def table(rows):
    """Rows of executor, content, pair, task and score, or the way an episode failed to end."""
    return pl.DataFrame(
        [
            (*row[:4], *((None, row[4]) if isinstance(row[4], str) else (row[4], "won")))
            for row in rows
        ],
        schema={
            **dict.fromkeys(("executor", "content", "demo_pair", "task"), pl.String),
            "score": pl.Float64,
            "end": pl.String,
        },
        orient="row",
    )


def estimates(results, kind="effects"):
    return {(row["executor"], row["effect"]): row["estimate"] for row in results[kind]}


def test_pairs_weigh_the_same_however_often_they_were_repeated():
    rows = [("a", "true", "01", "t", 1)] * 3 + [("a", "true", "02", "t", 0)]
    rows += [("a", "none", "01", "t", 0), ("a", "none", "02", "t", 0)]
    results = decompose(table(rows), [], Rule(), 0)
    assert estimates(results) == {("a", "gain"): 0.5}
    assert [(row["mean"], row["episodes"]) for row in results["means"]] == [(0, 2), (0.5, 4)]


def test_effects_and_gaps_are_paired_by_task():
    difficulty = np.random.default_rng(0).uniform(0.1, 0.7, 60)
    lifts = {
        "z": {"none": 0, "placebo": 0.1, "true": 0.25},
        "a": {"none": 0, "placebo": -0.05, "true": 0},
    }
    noise = np.random.default_rng(1)
    rows = [
        (executor, content, "01", f"t{task}", base + lift + noise.normal(0, 0.002))
        for executor, arms in lifts.items()
        for content, lift in arms.items()
        for task, base in noise.permutation(list(enumerate(difficulty)))
    ]
    results = decompose(table(rows), [], Rule(), 0)
    assert list(estimates(results).values()) == pytest.approx(
        [0.25, 0.1, 0.15, 0, -0.05, 0.05], abs=0.002
    )
    assert list(estimates(results, "gaps").values()) == pytest.approx(
        [-0.25, -0.15, -0.1], abs=0.002
    )
    assert {(row["executor"], row["reference"]) for row in results["gaps"]} == {("a", "z")}
    assert all(row["high"] - row["low"] < 0.004 for row in results["effects"] + results["gaps"])
    assert [row["verdict"] for row in results["effects"][:4]] == ["helps"] * 3 + ["equivalent"]


def two_arms(true_scores):
    return table(
        ("a", content, "01", f"t{task}", score)
        for task, true in enumerate(true_scores)
        for content, score in (("none", 0), ("true", true))
    )


def test_a_study_that_was_cut_off_is_analysed_on_its_complete_prefix():
    results = decompose(two_arms([0, 1, "not_run", 1, 1]), [], Rule(), 0)
    assert (results["tasks"], estimates(results)) == (2, {("a", "gain"): 0.5})


def test_an_unfinished_episode_takes_out_its_task_in_every_arm():
    results = decompose(two_arms([0, 1, "unfinished", 1, 1]), [], Rule(), 0)
    assert estimates(results) == {("a", "gain"): 0.75}
    assert [row["episodes"] for row in results["means"]] == [4, 4]


def test_an_arm_that_never_worked_has_no_mean():
    results = decompose(two_arms(["unfinished"] * 3), [], Rule(), 0)
    assert ([row["content"] for row in results["means"]], results["effects"]) == (["none"], [])
