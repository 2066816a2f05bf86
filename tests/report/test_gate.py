import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from skillrc.audit.gate.decision import judge
from skillrc.audit.gate.request import Request
from skillrc.audit.gate.summary import summary
from skillrc.audit.results import analyze_source
from skillrc.base.errors import InputError
from skillrc.report.files import comment_text
from skillrc.report.labels import judgement
from tests.support.gating import gate
from tests.support.outcomes import find, rows, tagged, warning


def wins(count, tasks=100):
    return [1] * count + [0] * (tasks - count)


GOOD = rows(none=wins(30), placebo=wins(35), true=wins(70))
PROMPT_EFFECT = rows("b", none=wins(30), placebo=wins(68), true=wins(70))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(table, name="t.csv"):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
    return name


def decide(table, earlier=None, **asked):
    before = earlier and analyze_source(saved(earlier, "before.csv"))
    return judge(analyze_source(table), Request.of(**asked), lambda _: before)


def versions(**scores):
    return [
        row
        for skill, true in scores.items()
        for row in tagged(rows(none=wins(30, len(true)), true=true), skill=skill)
    ]


def test_each_outcome_has_its_exit_code():
    code, text = gate(saved(GOOD))
    assert (code, text.splitlines()[0]) == (0, "### Skill gate: passed")
    assert "| a | beats no skill | yes | +0.400 |" in text
    code, text = gate(saved(PROMPT_EFFECT), "--json")
    assert code == 3
    assert [(it["bar"], it["outcome"]) for it in json.loads(text)["bars"]] == [
        ("gain", "passed"),
        ("content", "not_passed"),
    ]
    assert gate("t.csv", "--bar", "gain")[0] == 0
    assert gate(saved(rows(none=wins(70), true=[*wins(10, 99), None])))[0] == 1


def test_every_control_that_ran_must_be_beaten():
    decision = decide(GOOD + rows(irrelevant=wins(70)))
    assert [it["outcome"] for it in decision["bars"]] == ["passed", "not_passed", "not_passed"]


def test_a_sure_gain_within_the_margin_does_not_pass():
    decision = decide(rows(none=wins(300, 1000), true=wins(320, 1000)))
    (bar,) = decision["bars"]
    assert bar["low"] > 0
    assert (bar["verdict"], bar["small"], decision["outcome"]) == ("helps", True, "not_passed")


@pytest.mark.parametrize(("won", "outcome"), [(320, "not_passed"), (400, "passed")])
def test_episodes_in_doubt_do_not_lift_a_gain_out_of_the_margin(won, outcome):
    table = tagged(rows(none=wins(300, 1000), true=wins(won, 1000)), doubt=None)
    for row in [it for it in table if it["content"] == "true"][-40:]:
        row["doubt"] = "cut_reply"
    assert decide(table)["outcome"] == outcome


def test_a_gain_that_is_in_doubt_does_not_pass():
    table = tagged(rows(none=wins(0)), doubt="reading") + tagged(rows(true=wins(80)), doubt=None)
    code, text = gate(saved(table))
    assert (code, "undecided (withheld)" in text) == (3, True)
    assert "a strict and a lenient reading" in text
    assert gate("t.csv", "--trust", "reading")[0] == 0


def test_a_version_is_not_compared_with_a_study_whose_baseline_has_moved():
    def against(none):
        earlier = rows(none=wins(none), true=wins(70))
        decision = decide(rows(none=wins(50), true=wins(90)), earlier, previous="before")
        return find(decision["bars"], bar="previous")

    assert against(50)["verdict"] == "no_worse"
    assert (against(20)["outcome"], against(20)["withheld"]["cause"]) == ("not_passed", "drift")


@pytest.mark.slow
def test_every_executor_must_pass_unless_some_are_named():
    assert decide(GOOD + PROMPT_EFFECT)["outcome"] == "not_passed"
    down = rows("b", none=[None] * 100, placebo=[None] * 100, true=[None] * 100)
    assert decide(GOOD + down, allowed=["missing"])["outcome"] == "unfinished"
    decision = decide(GOOD + down, executors=["a"])
    assert decision["outcome"] == "passed"
    assert "Executors not judged: b." in summary(decision)


@pytest.mark.parametrize(
    ("table", "asked", "message"),
    [
        (rows(true=wins(9)), {}, "a has no episodes of content=none"),
        (rows(none=wins(9), placebo=wins(90)), {}, "content=true"),
        (GOOD + rows("b", none=wins(1), true=wins(90)), {}, "b has no episodes of content=placebo"),
        (GOOD, {"bars": ["relevance"]}, "content=irrelevant"),
        (GOOD, {"bars": [""]}, "There is no --bar ''"),
        (GOOD, {"bars": ["previous"]}, "Name the previous version"),
        (GOOD, {"previous": ""}, "Name the previous version"),
        (GOOD, {"previous": "old.md"}, "no skill of this study"),
        (GOOD, {"executors": ["a,gpt"]}, "There is no --executor gpt"),
        (GOOD, {"allowed": ["enlargd"]}, "Did you mean enlarged"),
        (GOOD, {"where": ["skill=x"]}, "no factor skill"),
        (tagged(GOOD, skill="y"), {"where": ["skill=x"]}, "no skill=x"),
        (versions(x=wins(9), y=wins(9)), {"where": ["skill=x"], "previous": "x"}, "No skill to"),
    ],
)
def test_what_cannot_be_judged_is_refused(table, asked, message):
    with pytest.raises(InputError, match=message):
        decide(table, **asked)


@pytest.mark.slow
def test_the_best_of_several_skills_needs_a_flag():
    table, best = versions(x=wins(31), y=wins(70)), {"where": ["skill=y"]}
    assert decide(table)["outcome"] == "not_passed"
    assert "Needs `--allow chosen`" in summary(decide(table, **best))
    assert decide(table, **best)["outcome"] == "not_passed"
    assert decide(table, **best, allowed=["chosen"])["outcome"] == "passed"


@pytest.mark.slow
def test_an_episode_that_stands_twice_needs_a_flag():
    assert decide(GOOD + GOOD[:1])["outcome"] == "not_passed"
    assert decide(GOOD + GOOD[:1], allowed=["duplicates"])["outcome"] == "passed"


def test_missing_episodes_may_be_counted_against_the_skill():
    table = rows(none=[*wins(30, 97), None, 0, 0], true=[*wins(70, 97), 1, None, ...])
    assert decide(table)["outcome"] == "unfinished"
    decision = decide(table, allowed=["missing"])
    assert decision["outcome"] == "passed"
    assert decision["bars"][0]["bounds"][0] == pytest.approx((71 - 31) / 100)
    mostly_lost = rows(none=wins(0), true=[1] * 3 + [None] * 97)
    assert decide(mostly_lost, allowed=["missing"])["outcome"] == "unfinished"


@pytest.mark.parametrize(
    ("lost", "won", "verdict"),
    [
        (3, 0, "no_worse"),
        (8, 0, "worse (small)"),
        (40, 35, "undecided"),
        (15, 0, "worse"),
        (0, 50, "no_worse"),
    ],
)
@pytest.mark.slow
def test_the_previous_version_is_a_paired_interval_either_way(lost, won, verdict):
    old, new = wins(300, 400), [0] * lost + wins(300 - lost + won, 400 - lost)
    # Bonett and Price's interval: the differences, with one pseudo-task for each side.
    padded = np.array([*np.subtract(new, old), 1, -1])
    low, high = stats.t.interval(0.95, len(padded) - 1, padded.mean(), stats.sem(padded))
    for decision in (
        decide(versions(new=new, old=old), previous="./old/"),
        decide(versions(new=new), earlier=rows(true=old)[::-1], previous="before.csv"),
    ):
        bar = find(decision["bars"], bar="previous")
        assert (bar["low"], bar["high"]) == pytest.approx((low, high), abs=2e-4)
        assert judgement(bar) == verdict
        assert (decision["outcome"] == "passed") == (low > -0.05)
    assert warning(decision, "earlier_study")


@pytest.mark.slow
def test_a_few_ties_do_not_show_a_version_to_be_no_worse():
    table = tagged(rows(true=wins(5, 10)), skill="x") + tagged(rows(true=wins(5, 10)), skill="y")
    table = [row | {"episode": row["task"]} for row in table]
    flags = ("--previous", "x", "--bar", "previous", "--interval", "bootstrap")
    assert gate(saved(table), *flags)[0] == 3


@pytest.mark.slow
def test_an_earlier_table_must_be_whole_and_alike():
    asked = {"table": tagged(GOOD, model="m1"), "previous": "before"}
    assert decide(**asked, earlier=rows(true=[*wins(9, 99), None]))["outcome"] == "unfinished"
    fewer = decide(**asked, earlier=rows(true=wins(9, 90)))
    assert "by the new version only, and are not compared: t090, t091" in summary(fewer)
    for earlier, message in [
        (tagged(GOOD, model="m2"), "another version of the model"),
        (PROMPT_EFFECT, "no episodes of content=true on a"),
        ([row | {"task": f"x{row['task']}"} for row in GOOD], "none of these tasks"),
        (versions(x=wins(9), y=wins(9)), "several skills"),
    ]:
        with pytest.raises(InputError, match=message):
            decide(**asked, earlier=earlier)


def test_results_without_their_study_are_refused():
    Path("results.json").write_text(json.dumps(analyze_source(GOOD).results))
    with pytest.raises(InputError, match="may be out of date"):
        gate("results.json")


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*"@#:|<>[]()\\`*_&!~\n .1a", "www", "http://"])).map("".join))
@example("@org/team #12 GH-3 :tada: https://a.example www.a.example a@b.example <img src=x> a\\|b")
def test_text_in_a_comment_stays_text(text):
    markdown = f"| h |\n|---|\n| a{comment_text(text)} |"
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    cell = [token for token in tokens if token.type == "inline"][1]
    assert {child.type for child in cell.children} == {"text"}
    shown = "".join(child.content for child in cell.children)
    assert shown.replace("\u2060", "") == "a" + " ".join(text.split())
    assert not re.search(r"@\w|#\d|GH-\d|:\w+:|://|www\.", shown)


@pytest.mark.slow
def test_the_longest_summary_fits_a_comment_and_keeps_what_matters():
    decision, long = decide(GOOD + PROMPT_EFFECT), "@" * 5000
    decision["bars"] = [it | {"executor": long} for it in decision["bars"][:1] * 99] + [
        decision["bars"][-1]
    ]
    decision["previous"], decision["sources"] = long, [{"name": long}]
    decision["marks"] = [{"kind": "enlarged", "message": long, "allowed": False}] * 99
    decision["warnings"] = [{"kind": it, "message": long} for it in ("unfinished", "floor") * 99]
    decision["warnings"].append({"kind": "stopped", "message": "It stopped at the second look."})
    text = summary(decision)
    assert "| b | beats its placebo | **no** |" in text
    assert "It stopped at the second look." in text.partition("<details>")[0]
    assert len(text) < 65_536
