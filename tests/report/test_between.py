"""Skills against each other, methods over their pools, and the plan's subset."""

import numpy as np
import polars as pl
import pytest

from skillrc import analyze
from skillrc.audit.report import audit_report
from skillrc.base.text import count_words
from skillrc.report.files import write_report
from tests.support.outcomes import find, rows, tagged
from tests.support.server import completion
from tests.support.studies import ARMS, GPT, write_skill
from tests.support.tokenizers import SKILL

WINS = {"a": 20, "b": 28, "c": 36}


def table(**extra):
    """Of 40 tasks, no skill wins the first 12, and each skill the first few more."""
    return [
        {"executor": "m", "representation": name, "content": arm, "task": f"t{task:02d}", **extra}
        | {"score": int(task < (wins if arm == "true" else 12))}
        for name, wins in WINS.items()
        for arm in ("none", "true")
        for task in range(40)
    ]


def test_each_skill_is_compared_with_each_other_as_if_that_were_the_baseline():
    rows = analyze(table())["comparisons"]
    found = {(it["where"]["representation"], it["versus"]["representation"]): it for it in rows}
    assert {pair: it["estimate"] for pair, it in found.items()} == {
        ("b", "a"): 0.2,
        ("c", "a"): 0.4,
        ("c", "b"): 0.2,
    }
    arms = {"a": "none", "b": "true"}
    direct = [
        {**row, "representation": "x", "content": arms[row["representation"]]}
        for row in table()
        if row["content"] == "true" and row["representation"] in arms
    ]
    (gain,) = analyze(direct)["effects"]
    assert (found["b", "a"]["low"], found["b", "a"]["high"]) == (gain["low"], gain["high"])
    assert found["b", "a"]["reading"] == "higher"


def test_pools_that_each_help_may_leave_their_method_undecided():
    assert analyze(table())["pools"] == []
    results = analyze(table(pool_method="ours"))
    assert {row["verdict"] for row in results["effects"]} == {"helps"}
    (method,) = results["pools"]
    assert (method["pools"], method["estimate"]) == ([0.2, 0.4, 0.6], 0.4)
    assert method["spread"] == pytest.approx(np.std([0.2, 0.4, 0.6], ddof=1))
    assert (method["low"] < 0, method["verdict"]) == (True, "undecided")


@pytest.mark.parametrize(("irrelevant", "verdict"), [(50, "undecided"), (10, "helps")])
def test_the_content_of_a_method_must_beat_both_controls(irrelevant, verdict):
    won = {"none": 10, "placebo": 10, "irrelevant": irrelevant, "true": 50}
    pool = rows(**{arm: [1] * n + [0] * (100 - n) for arm, n in won.items()})
    pools = [row for name in "ab" for row in tagged(pool, representation=name, pool_method="m")]
    assert find(analyze(pools)["pools"], effect="content")["verdict"] == verdict


@pytest.mark.slow
def test_a_study_gives_the_same_from_its_table(studies, tmp_path):
    pools = [write_skill(tmp_path / f"{n}.jsonl", SKILL[n:]) for n in range(2)]
    settings = ("demo_pair=01", "placebo_seeds=3", "subset=8", "pool_method=ours")
    analysis = studies.play(ARMS, f"skill={pools[0]},{pools[1]}", *settings)
    results, outcomes = analysis.results, analysis.outcomes.table
    assert {row["tasks"] for row in results["subset"]} == {8}
    means = dict(
        outcomes.filter(pl.col("position") < 8).group_by("content").agg(pl.mean("score")).rows()
    )
    gains = [row["estimate"] for row in results["subset"] if row["effect"] == "gain"]
    assert np.mean(gains) == pytest.approx(means["true"] - means["none"])
    assert len(results["pools"]) == 3

    write_report(audit_report(analysis.results, analysis), tmp_path / "report")
    again = analyze(tmp_path / "report/outcomes.csv")
    for part in ("effects", "subset", "comparisons", "pools"):
        assert again[part] == results[part]
    assert "were spread over 3 shuffles" in (tmp_path / "report/methods.md").read_text()


def test_a_server_that_counts_otherwise_is_noticed(studies, server):
    arguments = (*GPT, ARMS, "tasks=1", "demo_pair=01")
    assert studies.play(*arguments, "study=a").results["footprint"][0]["reported_off"] == 0

    def count_capitals_after_tags(body):
        async def answer(request, buy):
            system = body["messages"][0]["content"]
            lowered = sum(line.partition("] ")[2][:1].islower() for line in system.split("\n"))
            return completion(buy(), read=count_words(system) + 1000 + lowered)

        return answer

    server.intercept = count_capitals_after_tags
    results = studies.play(*arguments).results
    assert results["footprint"][0]["reported_off"] > 10
    assert "reported_tokens" in {warning["kind"] for warning in results["warnings"]}


def test_one_pool_under_two_names_or_budgets_is_no_replicate():
    def pools(**hashes):
        rows = [
            {**row, "pool_hash": hashes[row["representation"]]} for row in table(pool_method="m")
        ]
        return [row["pools"] for row in analyze(rows)["pools"]]

    assert pools(a="x/1", b="x/2", c="x/1") == pools(a="x/1", b="x/2", c="y/3") == [[0.2, 0.4]]
    assert pools(a="x/1", b="y/1", c="z/1") == []
