import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from skillrc.audit.gate.decision import judge
from skillrc.audit.gate.request import Request
from skillrc.audit.gate.summary import summary
from skillrc.audit.results import analyze_source
from skillrc.base.errors import InputError
from tests.support.gating import gate
from tests.support.outcomes import tagged


def table(measure="tokens", **arms):
    """The skill wins every task. Each arm is a list of what its episodes took."""
    return [
        {
            "executor": "a",
            "content": arm,
            "task": f"t{task}",
            "score": int(arm == "true"),
            measure: took,
        }
        for arm, amounts in arms.items()
        for task, took in enumerate(amounts)
    ]


def decide(episodes, earlier=None, **asked):
    return judge(analyze_source(episodes), Request.of(**asked), lambda _: earlier)


def verdicts(episodes, **asked):
    return [row["verdict"] for row in decide(episodes, **asked)["limits"]]


def test_limits_set_the_exit_code_and_are_shown(tmp_path):
    episodes = tagged(table(none=[1000] * 20, true=[2500] * 20), cost=0.00002, seconds=4)
    pl.DataFrame(episodes).write_csv(path := tmp_path / "t.csv")
    code, text = gate(path, "--max-tokens", "2.5x", "--max-cost", "0.01", "--max-seconds", "4")
    assert code == 0
    assert "1 of 1 bars hold, and 3 of 3 limits" in text
    assert "| tokens at most 2.5x no skill's | yes | 2.5x (2,500 against 1,000) |" in text
    assert "| cost at most 0.01 USD | yes | 0.00002 USD |" in text
    code, text = gate(path, "--max-tokens", "3000", "--max-tokens", "2x", "--json")
    found = [(it["limit"], it["baseline"], it["verdict"]) for it in json.loads(text)["limits"]]
    assert (code, found) == (3, [(3000, None, "within"), (2, "none", "over")])


def test_the_interval_is_paired_and_of_the_logarithm():
    rng = np.random.default_rng(0)
    none = rng.lognormal(7, 1, 30)
    true = none * rng.uniform(1.4, 1.6, 30)
    (row,) = decide(table(none=none, true=true), tokens=["1.4x"])["limits"]
    residuals = true / true.mean() - none / none.mean()
    largest = np.abs(residuals).max()
    half = stats.t.ppf(0.975, 31) * stats.sem([*residuals, largest, -largest])
    ratio = true.sum() / none.sum()
    expected = [ratio * math.exp(it) for it in (-half, 0, half)]
    assert [row["low"], row["estimate"], row["high"]] == pytest.approx(expected)
    assert row["verdict"] == "over"


def test_noise_holds_and_a_few_runaway_episodes_do_not():
    decision = decide(table(none=[100] * 20, true=[60, 150] * 10), tokens=["1x"])
    assert (decision["limits"][0]["verdict"], decision["outcome"]) == ("near", "passed")
    assert "*Near*" in summary(decision)
    runaway = [100] * 17 + [3000] * 3
    assert stats.ttest_1samp(runaway, 150).pvalue > 0.05
    assert verdicts(table(none=[100] * 20, true=runaway), tokens=["1.5x", "150"]) == ["over"] * 2


def test_one_runaway_episode_does_not_hide_behind_its_own_interval():
    (row,) = decide(table(none=[100] * 20, true=[100] * 19 + [38100]), tokens=["200"])["limits"]
    assert (row["estimate"], row["low"] < 200) == (2000, True)
    assert (row["verdict"], row["outcome"]) == ("over", "not_passed")


def test_time_is_compared_on_all_of_a_few_tasks():
    episodes = table("seconds", none=[10] * 3, true=[11] * 3)
    assert verdicts(episodes, seconds=["2x"]) == ["within"]


@pytest.mark.parametrize(
    "gap", [{"tokens": None}, {"tokens": 0}, {"end": "out_of_time"}, {"calls": 0}], ids=str
)
def test_unknown_usage_does_not_pass(gap):
    episodes = tagged(table(none=[10] * 20, true=[10] * 20), end="won", calls=1)
    episodes[-1] |= gap
    decision = decide(episodes, tokens=["99", "9x"], cost=["1"], seconds=["1"])
    assert [row["verdict"] for row in decision["limits"]] == ["unknown"] * 4
    assert decision["outcome"] == "not_passed"
    assert "1 episode(s) have no known tokens" in summary(decision)
    assert "20 episode(s) have no known cost" in summary(decision)


def test_a_free_executor_is_within_an_amount_and_has_no_multiple():
    episodes = table("cost", none=[0] * 20, true=[0] * 20)
    assert verdicts(episodes, cost=["0.01", "2x"]) == ["within", "unknown"]


def test_missing_episodes_leave_a_limit_unfinished():
    episodes = table(none=[10] * 40, true=[10] * 40)
    episodes[-1]["score"] = None
    decision = decide(episodes, tokens=["99"], allowed=["missing"])
    assert (decision["bars"][0]["outcome"], decision["outcome"]) == ("passed", "unfinished")
    assert "| tokens at most 99 | **unfinished** |" in summary(decision)


def test_a_multiple_of_the_previous_version(tmp_path):
    old, new = (tagged(table(none=[1] * 70, true=[it] * 70), seconds=it) for it in (10, 13))
    asked = {"tokens": ["1.2x-previous", "1.3x-previous"], "seconds": ["2x-previous"]}
    both = tagged(old, skill="old") + tagged(new, skill="new")
    assert verdicts(both, previous="old", **asked) == ["over", "within", "within"]
    pl.DataFrame(old).write_csv(tmp_path / "old.csv")
    earlier = analyze_source(tmp_path / "old.csv")
    assert verdicts(new, earlier=earlier, previous="old", **asked) == ["over", "within", "unknown"]


@pytest.mark.parametrize("typed", ["", "0", "-1", "nan", "inf", "20%", "1,5x", "x", "9" * 400])
def test_a_bad_limit_is_refused(typed):
    with pytest.raises(InputError, match=r"--max-cost .* is not valid"):
        Request.of(cost=[typed])


def test_a_limit_needs_its_baseline():
    with pytest.raises(InputError, match="Name the previous version"):
        Request.of(tokens=["2x-previous"])
    with pytest.raises(InputError, match="no episodes of content=none"):
        decide(table(placebo=[1] * 9, true=[1] * 9), bars=["content"], tokens=["2x"])
