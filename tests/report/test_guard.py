"""No verdict rests on an episode in doubt, on ignored clusters, or on luck among many rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillrc import InputError, analyze
from skillrc.audit.figures import forest
from skillrc.audit.report import audit_report
from tests.support.outcomes import find, rows, tagged


def wins(count, tasks=100):
    return [1] * count + [0] * (tasks - count)


def doubted(table, cause, content, tasks):
    """Puts the episodes of one arm on these tasks in doubt."""
    names = {f"t{task:03d}" for task in tasks}
    chosen = [row["content"] == content and row["task"] in names for row in table]
    return [row | {"doubt": cause if it else None} for row, it in zip(table, chosen, strict=True)]


def test_harm_that_cut_replies_could_explain_is_withheld():
    table = doubted(rows(none=wins(50), true=wins(25)), "cut_reply", "true", range(25, 85))
    results = analyze(table)
    (row,) = results["effects"]
    assert (row["estimate"], row["bounds"], row["verdict"]) == (-0.25, [-0.25, 0.35], "undecided")
    assert row["withheld"]["cause"] == "cut_reply"
    assert "60 skill episode(s) with a reply that was cut" in row["withheld"]["message"]
    assert "fresh_study" not in row
    assert "with a reply that was cut could decide it" in results["conclusions"][0]["sentence"]
    report = audit_report(results)
    assert row["withheld"]["message"] in report.notes[0]
    assert report.tables["in_doubt"].rows == [["a", "cut reply", "60"]]

    (trusted,) = analyze(table, trust=["cut_reply"])["effects"]
    assert (trusted["verdict"], "withheld" in trusted) == ("hurts", False)
    with pytest.raises(InputError, match="trust"):
        analyze(table, trust=["cuts"])


def test_a_gain_that_survives_its_doubts_stands():
    table = doubted(rows(none=wins(30), true=wins(70)), "reading", "none", range(30, 40))
    (row,) = analyze(table)["effects"]
    assert (row["verdict"], row["bounds"], "withheld" in row) == ("helps", [0.3, 0.4], False)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"end": "out_of_context"}, "overflow"),
        ({"end": "out_of_calls"}, "call_cap"),
        ({"end": "out_of_time"}, "time_limit"),
        ({"truncated_replies": 2}, "cut_reply"),
        ({"end": "out_of_steps"}, None),
    ],
)
def test_our_limits_are_doubts_and_a_benchmarks_steps_are_not(columns, cause):
    table = tagged(rows(none=[1] * 20), end="won") + tagged(rows(true=[0] * 20), **columns)
    (row,) = analyze(table)["effects"]
    assert row["verdict"] == ("undecided" if cause else "hurts")
    assert row.get("withheld", {}).get("cause") == cause


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, -0.3]), st.sampled_from([0.02, 0.1]))
def test_a_verdict_holds_however_the_doubtful_and_missing_episodes_went(seed, effect, share):
    rng = np.random.default_rng(seed)
    truth = [
        row
        for executor in "ab"
        for row in rows(
            executor,
            none=(rng.random(80) < 0.5).astype(int).tolist(),
            true=(rng.random(80) < 0.5 + effect).astype(int).tolist(),
        )
    ]
    fates = [{"doubt": "reading", "score": 0}, {"doubt": "cut_reply", "score": 1}, {"score": None}]
    seen = [
        {"doubt": None, **row, **(fates[rng.integers(3)] if rng.random() < share else {})}
        for row in truth
    ]
    guarded, true = analyze(seen), analyze(truth)
    for key, judged in (("effects", "verdict"), ("gaps", "reading")):
        for ours, theirs in zip(guarded[key], true[key], strict=True):
            assert ours[judged] in ("undecided", theirs[judged])
            low, high = ours.get("bounds", [ours["estimate"]] * 2)
            assert low - 1e-9 <= theirs["estimate"] <= high + 1e-9


def test_a_baseline_that_two_skills_share_puts_no_doubt_on_their_comparison():
    none = doubted(rows(none=wins(30)), "reading", "none", range(30, 100))
    skills = tagged(rows(true=wins(30)), skill="x") + tagged(rows(true=wins(70)), skill="y")
    results = analyze(none + skills)
    assert {row["verdict"] for row in results["effects"]} == {"undecided"}
    assert results["comparisons"][0]["reading"] == "higher"


def test_errors_that_double_are_small_harm():
    results = analyze(rows(none=wins(3880, 4000), true=wins(3760, 4000)))
    (row,) = results["effects"]
    assert (row["verdict"], row["small"]) == ("hurts", True)
    assert results["conclusions"][0]["sentence"] == "The skill hurts a by less than 0.05."


def test_the_harmful_skill_of_several_is_named_first():
    table = rows(none=wins(50))
    table += tagged(rows(true=wins(90)), skill="good") + tagged(rows(true=wins(10)), skill="bad")
    assert audit_report(analyze(table)).verdict.startswith("skill=bad: The skill hurts a.")


def test_what_one_of_many_rows_finds_by_a_hair_is_withheld_and_what_all_find_stands():
    def gains(*repaired):
        tied = [0, 1] * 20
        table = []
        for name, count in zip("abcde", repaired, strict=False):
            table += rows(name, none=[0] * 7 + tied, true=wins(count, 7) + tied)
        return analyze(table)

    assert gains(7)["effects"][0]["verdict"] == "helps"
    lucky = gains(7, 0, 0, 0, 0)
    assert lucky["effects"][0]["withheld"]["cause"] == "multiplicity"
    assert lucky["conclusions"][0]["sentence"].startswith("Whether the skill helps")
    assert {row["verdict"] for row in gains(7, 7, 7, 7, 7)["effects"]} == {"helps"}


def test_beating_a_placebo_that_confuses_is_not_content():
    table = rows(none=wins(30), placebo=wins(5), irrelevant=wins(70), true=wins(70))
    results = analyze(table)
    assert find(results["effects"], effect="content")["withheld"]["cause"] == "other_control"
    assert results["conclusions"][0]["sentence"].endswith("the gain is context, not content.")
    named = analyze([row for row in table if row["content"] != "irrelevant"])
    assert named["conclusions"][0]["sentence"].endswith(
        "it beats its shuffled words, and was not tested against irrelevant text."
    )


def test_a_placebo_that_gains_alone_is_not_context():
    def audit(placebo, irrelevant):
        scores = {"placebo": wins(placebo), "irrelevant": wins(irrelevant)}
        results = analyze(rows(none=wins(0), true=wins(100), **scores))
        found = (find(results["effects"], effect=it) for it in ("context", "content"))
        return *found, results["conclusions"][0]["sentence"]

    context, content, sentence = audit(100, 0)
    assert context["withheld"] == content["withheld"]
    assert context["withheld"]["cause"] == "other_control"
    assert "backticks" in context["withheld"]["message"]
    assert "content or context is undecided, since only the placebo gains" in sentence
    context, content, sentence = audit(40, 0)
    assert (context["verdict"], content["verdict"]) == ("undecided", "helps")
    assert audit(100, 100)[2].endswith("the gain is context, not content.")


def test_a_few_tasks_are_not_called_too_hard():
    results = analyze(rows(none=[0] * 3, true=[0] * 3))
    assert "floor" not in {it["kind"] for it in results["warnings"]}


def test_the_forest_draws_the_bounds_of_a_withheld_row():
    table = doubted(rows(none=wins(50), true=wins(25)), "cut_reply", "true", range(25, 85))
    for trust, is_withheld in (([], True), (["cut_reply"], False)):
        figure, caption = forest(analyze(table, trust=trust))
        spans = [list(it.get_xdata()) for it in figure.axes[0].lines]
        assert ([-0.25, 0.35] in spans, "withheld" in caption) == (is_withheld, is_withheld)


def in_clusters(table, size):
    return [row | {"cluster": f"c{int(row['task'][1:]) // size}"} for row in table]


def test_clusters_are_used_by_default_and_not_by_the_papers_rule():
    # Three clusters of twenty gain, and one loses.
    table = in_clusters(rows(none=wins(0, 190) + wins(10, 10), true=wins(30, 200)), 10)
    default, paper = analyze(table), analyze(table, rule="paper")
    assert (default["analysis"]["resample"], paper["analysis"]["resample"]) == ("cluster", "task")
    assert [it["effects"][0]["verdict"] for it in (default, paper)] == ["undecided", "helps"]
    assert analyze(rows(none=wins(3), true=wins(9)))["analysis"]["resample"] == "task"


def test_with_too_few_clusters_it_says_what_holds_for_those():
    table = in_clusters(rows(none=[0] * 100, true=[1, 0] * 50), 25)
    (row,), (by_task,) = analyze(table)["effects"], analyze(table, resample="task")["effects"]
    assert (row["verdict"], row["withheld"]["cause"]) == ("undecided", "few_clusters")
    assert f"[{by_task['low']:+.3f}, {by_task['high']:+.3f}]" in row["withheld"]["message"]


def test_the_papers_gate_is_given_as_the_paper_computed_it_beside_our_verdict():
    table = rows("a", none=wins(20), placebo=wins(20), true=wins(70))
    table += rows("b", none=wins(20), placebo=wins(20), true=wins(20))
    results = analyze(doubted(table, "call_cap", "placebo", range(20, 80)), rule="paper")
    assert find(results["effects"], executor="a", effect="content")["verdict"] == "undecided"
    (conclusion,) = results["conclusions"]
    assert conclusion["gate"] == "executor_dependent"
    assert "which takes no account of the episodes in doubt" in conclusion["sentence"]
