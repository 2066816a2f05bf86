"""No artefact decides an evolution's verdicts, and real effects keep theirs."""

import json

import pytest

from skillrc import analyze
from skillrc.evolve.report import evolution_report
from skillrc.report.page import render_page
from skillrc.store.plan import AnalysisPlan
from tests.evolve.report.test_results import printed
from tests.support.rounds import TASKS, written

CUT = "cut_reply"


def scores(wins, doubts=0, cause=CUT):
    return [*[1] * wins, *[cause] * doubts, *[0] * (TASKS - wins - doubts)]


def held_out(results):
    gains = (it["checkpoint"]["gains"]["held_out"] for it in results["methods"])
    return [it["withheld"]["cause"] if "withheld" in it else it["verdict"] for it in gains]


def headline(results):
    return evolution_report(results).verdict


def test_a_skill_whose_replies_are_cut_is_not_below_no_skill(tmp_path):
    folder = written(tmp_path / "s", {"m": [(14, 14, scores(2, 17))]}, no_skill=(12, 12, 12))
    results = analyze(folder.path)
    (method,) = results["methods"]
    assert held_out(results) == [CUT]
    assert method["checkpoint"]["gains"]["held_out"]["bounds"] == [-10 / 20, 7 / 20]
    assert method["checkpoint"]["in_doubt"] == {CUT: {"held_out": 17}}
    assert method["checkpoint"]["retention"]["class"] == "undecided"
    assert results["below_no_skill"] == {"count": 0, "clearly": 0, "of": 1}
    assert not method["rounds"][1]["overfit"]
    assert "is undecided, at -0.500" in headline(results)
    for text in (printed(results), render_page(evolution_report(results))):
        assert "Episodes in doubt: quiz, gpt" in text
        assert "add --trust cut_reply to skillrc analyze" in " ".join(text.split())

    trusting = analyze(folder.path, trust=[CUT])
    assert held_out(trusting) == ["hurts"]
    assert [it["kind"] for it in trusting["warnings"]] == ["plan_changed"]


def test_real_harm_beside_a_cut_reply_is_named_first(tmp_path):
    methods = {"good": [(20, 20, scores(19, 1))], "bad": [(20, 9, scores(0, 1))]}
    results = analyze(written(tmp_path / "s", methods, no_skill=(10, 10, 10)).path)
    assert held_out(results) == ["helps", "hurts"]
    assert results["below_no_skill"] == {"count": 1, "clearly": 1, "of": 2}
    assert "clearly below No Skill (bad), and 1 clearly above it." in headline(results)
    bad = results["methods"][1]
    assert bad["rounds"][1]["overfit"]
    assert (
        bad["checkpoint"]["retention"]["class"],
        bad["checkpoint"]["retention"]["uncertain"],
    ) == ("none", False)


@pytest.mark.parametrize(("trust", "expected"), [((), CUT), ((CUT,), "helps")])
def test_a_skill_that_only_makes_replies_terse_does_not_help(tmp_path, trust, expected):
    plan, no_skill = AnalysisPlan(trust=trust), [scores(2, 16)] * 3
    results = analyze(
        written(tmp_path / "s", {"m": [(18, 18, 18)]}, no_skill=no_skill, analysis=plan).path
    )
    assert held_out(results) == [expected]
    assert results["methods"][0]["checkpoint"]["retention"]["class"] == (
        "full" if trust else "undecided"
    )


def test_episodes_that_two_skills_share_put_nothing_in_doubt(tmp_path):
    no_skill = [scores(2, 16)] * 3
    keys = written(tmp_path / "a", {"m": [(0, 0, 0)]}).plan().cells[0].keys
    folder = written(tmp_path / "s", {"m": [(*no_skill, {"episodes": keys})]}, no_skill=no_skill)
    assert "bounds" not in json.dumps(analyze(folder.path)["methods"][0]["checkpoint"])


def test_tasks_that_a_skill_has_no_score_on_are_missing(tmp_path):
    # No Skill wins the last ten, which the server rejects with the skill.
    no_skill = (4, 4, [0] * 10 + [1] * 10)
    methods = {
        "rejected": [(9, 9, scores(10, 10, None))],
        "other": [(9, 9, 10)],
        "good": [(9, 9, 20)],
    }
    folder = written(tmp_path / "s", methods, no_skill=no_skill)
    assert held_out(analyze(folder.path)) == ["missing", "missing", "helps"]
    assert held_out(analyze(folder.path, trust=["missing"])) == ["helps"] * 3
    no_skill = (4, 4, [0] * 10 + [None] * 10)
    anyway = written(tmp_path / "t", {"m": methods["rejected"]}, no_skill=no_skill)
    assert held_out(analyze(anyway.path)) == ["helps"]


def test_the_headline_allows_for_the_number_of_methods(tmp_path):
    lucky, clear, idle = [(4, 4, 10)], [(4, 4, 18)], {name: [(4, 4, 4)] for name in "abcde"}
    assert held_out(analyze(written(tmp_path / "a", {"m": lucky}).path)) == ["helps"]
    results = analyze(written(tmp_path / "b", {"m": lucky, "n": clear, **idle}).path)
    assert held_out(results)[:2] == ["multiplicity", "helps"]
    assert "1 of 7 results is clearly above No Skill" in headline(results)
    assert results["methods"][0]["last"] == results["methods"][0]["checkpoint"]


@pytest.mark.parametrize("cluster", [10, 20])
def test_few_clusters_do_not_speak_of_others(tmp_path, cluster):
    folder = written(tmp_path / "s", {"m": [(20, 20, 10)]}, no_skill=(0, 0, 0), cluster=cluster)
    results, by_task = analyze(folder.path), analyze(folder.path, resample="task")
    assert held_out(results) + held_out(by_task) == ["few_clusters", "helps"]
    kept = (it["methods"][0]["checkpoint"]["retention"] for it in (results, by_task))
    assert [it["uncertain"] for it in kept] == [True, False]
