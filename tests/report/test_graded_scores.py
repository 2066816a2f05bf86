"""Exact success beside a graded score, and the paper's rules for WebShop on a table of outcomes."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from skillrc import analyze
from skillrc.audit.report import audit_report
from skillrc.report.terminal import print_report
from tests.support.outcomes import find, rows

SCORES = st.lists(st.sampled_from([0, 0.25, 0.999, 1]), min_size=6, max_size=6)


def printed(results):
    console = Console(file=io.StringIO(), width=200)
    print_report(audit_report(results), console)
    return [" ".join(line.split()) for line in console.file.getvalue().split("\n")]


@settings(max_examples=6)
@given(SCORES, SCORES, SCORES)
def test_exact_success_is_the_analysis_of_the_scores_rounded_down(none, true, other):
    table = rows(none=[*none, 0.5], true=[*true, 1]) + rows("b", none=[*other, 1], true=[*none, 0])
    graded = analyze(table)
    exact = analyze([{**row, "score": int(row["score"])} for row in table])
    keys = ("executor", "reference", "effect", "estimate", "low", "high", "p")
    assert [[row.get(key) for key in keys] for row in graded["success"]] == [
        [row.get(key) for key in keys] for row in exact["effects"] + exact["gaps"]
    ]
    assert [row["success"] for row in graded["means"]] == [row["mean"] for row in exact["means"]]
    assert (exact["success"], "success" in exact["means"][0]) == ([], False)


def test_a_skill_can_raise_the_score_and_lower_exact_success():
    results = analyze(rows(none=[0] * 6 + [1] * 3 + [0.5], true=[0.9] * 9 + [0.5]))
    assert find(results["effects"], effect="gain")["estimate"] == pytest.approx(0.51)
    assert find(results["success"], effect="gain")["estimate"] == pytest.approx(-0.3)
    lines = printed(results)
    assert lines[lines.index("Repairs and regressions") + 2] == "a 6 3 1"
    assert lines[lines.index("Effects on exact success") + 2].startswith("a gain -0.300 [")


def test_a_missing_score_is_no_failure():
    results = analyze(rows(none=[1, 1, 0.5, 1], true=[1, 1, 0.5, None]))
    assert find(results["success"], effect="gain")["estimate"] == 0


@pytest.mark.parametrize(
    ("up", "down", "supported"),
    [(10, 10, True), (5, 15, True), (10, 9, False), (4, 16, False), (0, 19, True)],
)
def test_the_papers_rule_wants_an_interval_off_zero_or_many_changes(up, down, supported):
    # Where tasks move both ways, the moves cancel out.
    moves = [*np.full(up, 0.5 / max(up, 1)), *np.full(down, -0.5 / down), *[0] * (100 - up - down)]
    table = rows(none=[0.5] * 100, true=[0.5 + move for move in moves])
    (row,) = analyze(table, rule="paper_webshop", interval="bootstrap", resamples=1000)["support"]
    assert (row["up"], row["down"], row["tied"]) == (up, down, 100 - up - down)
    assert row["supported"] == supported


@pytest.mark.parametrize(
    ("none", "failed"),
    [
        ([1] * 2 + [0] * 18, []),
        ([0.2] * 20, []),
        ([1] + [0.15] * 19, ["reward"]),
        ([1] * 19 + [None], ["complete"]),
    ],
)
def test_without_transcripts_the_gate_can_fail_but_not_pass(none, failed):
    (row,) = analyze(rows(none=none, true=[0.5] * 20), rule="paper_webshop")["feasibility"]
    assert (row["failed"], row["passed"]) == (failed, False if failed else None)
    assert row["valid_syntax"] is None
