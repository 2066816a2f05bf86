import json

import numpy as np
import pytest
from scipy import stats

from benchmarks import regression
from skillrc.audit.gate.decision import judge
from skillrc.audit.gate.request import Request
from skillrc.audit.gate.summary import summary
from skillrc.audit.results import analyze_source
from tests.support.gating import gate
from tests.support.outcomes import find, warning

WON, LOST = np.ones((3, 6)), np.zeros((3, 6))


def runs(skill="new", doubts=(), **arms):
    """Each arm's scores have the shape (repeats, tasks). No two replies are of one length."""
    return [
        {"executor": "a", "skill": skill, "content": content, "task": f"t{task}", "repeat": repeat}
        | {"score": None if np.isnan(score) else float(score), "output_tokens": 9 + repeat}
        | {"doubt": "cut_reply" if (content, repeat, task) in doubts else None}
        for content, scores in arms.items()
        for (repeat, task), score in np.ndenumerate(scores)
    ]


def decide(table, margin=None, earlier=None, these_tasks=True, **asked):
    request = Request.of(these_tasks=these_tasks, **asked)
    return judge(analyze_source(table, margin=margin), request, lambda _: earlier)


def against(new, old, margin=None, doubts=(), **asked):
    table = runs("new", doubts, true=new) + runs("old", true=old)
    return decide(table, margin, bars=["previous"], previous="old", **asked)


def saved(table, path):
    path.write_text("\n".join(map(json.dumps, table)))
    return path


def test_a_gate_that_fails_for_too_few_tasks_names_the_flag_that_passes_it(tmp_path):
    sometimes = np.eye(3).repeat(2, axis=1)
    table = saved(
        runs(none=sometimes, true=np.maximum(sometimes, [1, 1, 1, 1, 1, 0])), tmp_path / "t.jsonl"
    )
    code, text = gate(table)
    assert (code, "add `--these-tasks`" in text) == (3, True)
    code, text = gate(table, "--these-tasks")
    assert (code, text.splitlines()[0]) == (0, "### Skill gate: passed (on these tasks only)")
    assert text.count("A pass says nothing of other tasks.") == 1
    decision = json.loads(gate(table, "--these-tasks", "--json")[1])
    assert decision["question"] == "these_tasks"
    assert "nothing of other tasks" in warning(decision, "these_tasks")
    (row,), (bar,) = analyze_source(table).results["effects"], decision["bars"]
    assert (bar["low"], bar["estimate"]) == (row["these_tasks"]["low"], pytest.approx(5 / 9))


def test_a_skill_that_fails_both_questions_is_promised_no_pass():
    table = runs(none=LOST, placebo=WON, true=WON)
    decision = decide(table, these_tasks=False)
    assert (decision["question"], decision["holds_on_these_tasks"]) == ("tasks_like_these", False)
    assert "Every bar holds" not in summary(decision)
    assert [it["outcome"] for it in decide(table)["bars"]] == ["passed", "not_passed"]


@pytest.mark.parametrize("tasks", [1, 2])
def test_a_task_or_two_can_be_judged(tasks):
    table = runs(none=np.zeros((8, tasks)), true=np.ones((8, tasks)))
    assert decide(table, these_tasks=False)["outcome"] == "not_passed"
    assert decide(table)["outcome"] == "passed"
    assert against(*np.ones((2, 20, tasks)), margin=0.2)["outcome"] == "passed"


def test_doubt_and_missing_episodes_hold_the_bar_back():
    cut = {("none", *place) for place in np.ndindex(3, 6)}
    (bar,) = decide(runs(doubts=cut, none=LOST, true=WON))["bars"]
    assert (bar["outcome"], bar["withheld"]["cause"]) == ("not_passed", "cut_reply")
    lacking = WON.copy()
    lacking[2, 5] = np.nan
    table = runs(none=LOST, true=lacking)
    assert decide(table)["outcome"] == "unfinished"
    assert decide(table, allowed=["missing"])["outcome"] == "passed"


def test_a_gain_that_is_or_may_be_small_does_not_pass():
    def bar(margin, doubts=()):
        table = runs(doubts=doubts, none=np.full((20, 6), 0.6), true=np.full((20, 6), 0.9))
        return decide(table, margin)["bars"][0]

    assert (bar(0.3)["outcome"], bar(0.4)["outcome"]) == ("passed", "not_passed")
    assert bar(0.4)["small"]
    assert (
        "within the margin" in bar(0.3, {("true", 0, n) for n in range(6)})["withheld"]["message"]
    )


def test_the_previous_bar_has_the_interval_of_its_pairs_of_runs():
    new, old = 1.0 * (np.random.default_rng(1).random((2, 20, 6)) < 0.9)
    padded = [*(new - old).ravel(), 1, -1]
    interval = stats.t.interval(0.95, len(padded) - 1, np.mean(padded), stats.sem(padded))
    (bar,) = against(new, old)["bars"]
    assert (bar["low"], bar["high"]) == pytest.approx(interval, abs=2e-4)
    assert bar["fell"] == [f"t{n}" for n in range(6) if new[:, n].sum() < old[:, n].sum()]
    assert (bar["tasks"], bar["estimate"]) == (6, pytest.approx((new - old).mean()))


def test_ties_pass_once_a_loss_of_the_margin_would_have_shown():
    # A loss of 0.05 leaves 60 runs of 60 unharmed 4.6% of the time, and 66 of 66 3.4%.
    outcomes = [against(*np.ones((2, repeats, 6)))["outcome"] for repeats in (3, 10, 11)]
    assert outcomes == ["not_passed", "not_passed", "passed"]
    assert "`repeats=11` for both versions" in summary(against(WON, WON))
    assert against(WON, WON, margin=0.2)["outcome"] == "passed"


def test_the_version_with_fewer_runs_sets_the_evidence():
    (few,), (uneven,) = (against(np.ones((it, 6)), WON)["bars"] for it in (3, 30))
    assert (uneven["low"], uneven["verdict"]) == (few["low"], "undecided")


def test_a_version_that_is_shown_to_be_worse_fails_even_within_the_margin():
    new = np.ones((12, 6))
    new[:6, 0] = 0
    decision = against(new, np.ones((12, 6)), margin=0.3)
    (bar,) = decision["bars"]
    assert (bar["low"] > -0.3, bar["verdict"], bar["outcome"]) == (True, "worse", "not_passed")
    assert "1 task(s) scored lower than before: t0." in summary(decision)


def test_episodes_that_could_hide_a_loss_withhold_the_previous_bar():
    ties = np.ones((2, 12, 6))
    (bar,) = against(*ties, doubts={("true", n, 0) for n in range(6)})["bars"]
    assert (bar["outcome"], bar["withheld"]["cause"]) == ("not_passed", "cut_reply")
    assert bar["bounds"] == pytest.approx([-6 / 72, 0])
    ties[0, 0, 0] = np.nan
    assert against(*ties, margin=0.2)["outcome"] == "unfinished"
    assert against(*ties, margin=0.2, allowed=["missing"])["outcome"] == "passed"
    ties[0, :, 0] = np.nan
    assert against(*ties, margin=0.2, allowed=["missing"])["outcome"] == "unfinished"


def test_a_loss_that_lies_in_doubtful_episodes_is_advised_no_repeats():
    new = np.ones((20, 6))
    new[:10, 0] = 0
    (bar,) = against(new, np.ones((20, 6)), doubts={("true", n, 0) for n in range(10)})["bars"]
    assert (bar["withheld"]["cause"], "to_settle" in bar) == ("cut_reply", False)


def test_an_earlier_table_is_compared_on_the_shared_tasks_unless_its_baseline_moved(tmp_path):
    def bar(none):
        earlier = analyze_source(
            saved(runs(none=none, true=np.ones((4, 7)))[::-1], tmp_path / "t.jsonl")
        )
        decision = decide(runs(none=LOST, true=WON), 0.2, earlier, previous="before")
        return find(decision["bars"], bar="previous")

    assert (bar(np.zeros((4, 7)))["verdict"], bar(np.zeros((4, 7)))["tasks"]) == ("no_worse", 6)
    assert bar(np.indices((4, 7))[0] % 2)["withheld"]["cause"] == "drift"


@pytest.mark.slow
def test_the_gate_passes_no_version_that_the_simulated_rule_fails():
    rng = np.random.default_rng(0)
    new, old = 1.0 * (rng.random((2, 20, 6, 6)) < 0.9)
    simulated = regression.passes(new, old, 0.2)
    assert 0 < simulated.sum() < len(simulated)
    decided = [against(*it, margin=0.2)["outcome"] == "passed" for it in zip(new, old, strict=True)]
    assert decided == simulated.tolist()


@pytest.mark.parametrize(("margin", "repeats"), [(0.05, 12), (0.2, 3)])
def test_a_version_that_is_worse_by_the_margin_seldom_passes(margin, repeats):
    for old in regression.SUITES.values():
        for new in regression.losses(old, margin):
            assert (new - old).mean() == pytest.approx(-margin)
            assert regression.rate(new, old, margin, repeats, 2000) < 0.04
