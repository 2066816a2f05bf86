"""What a report advises after `undecided`, and that following it works."""

import re
import shlex

import numpy as np
import pytest

from skillrc import analyze
from skillrc.audit.methods import methods_paragraph
from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_study
from skillrc.audit.wandb import audit_runs
from skillrc.sources.studies import read_study
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.sample import Sample, verdict
from tests.support.outcomes import find, rows
from tests.support.repeats import HALF, HIGH, LOW, repeated
from tests.support.server import completion
from tests.support.stopping import answering, ask_questions


def test_repeats_are_advised_only_where_they_vary():
    varying = analyze(repeated(3, none=LOW, true=HALF))["next_step"]["message"]
    assert re.fullmatch(r"To settle the gain on these tasks, a fresh study with \d+ rep.*", varying)
    steady = analyze(repeated(4, none=[0] * 3, true=[1] * 3))["next_step"]["message"]
    assert steady == (
        "On 4 of 4 tasks, the repeats of a only repeated themselves, and added nothing. A steady "
        "model needs 6 tasks that differ, all one way, and here 4 differ. Add tasks, or repeat at "
        "a temperature above 0."
    )


def test_where_clusters_are_short_they_are_counted():
    table = repeated(8, none=[0] * 3, true=[1] * 3)
    results = analyze([it | {"cluster": f"c{int(it['task'][1:]) // 4}"} for it in table])
    assert "6 clusters that differ, all one way, and here 2" in results["next_step"]["message"]


def test_episodes_in_doubt_that_no_size_gets_past_come_first():
    table = repeated(2, none=[1], true=[0])
    results = analyze([it | {"doubt": None if it["score"] else "time_limit"} for it in table])
    message = results["next_step"]["message"]
    assert message.startswith("More such episodes would not settle the gain. Episodes in doubt")
    assert "--trust time_limit" in message


def test_once_the_gain_is_in_the_advice_is_for_its_content():
    results = analyze(repeated(none=LOW, placebo=[1, 1, 1, 0, 0], true=HIGH))
    assert results["next_step"]["message"].startswith("To settle content on these tasks")


def test_a_top_up_of_the_size_given_reaches_a_verdict_at_its_level():
    none, true = [0] * 10 + [1] * 30, [1] * 6 + [0] * 8 + [1] * 26
    (row,) = analyze(rows(none=none, true=true))["effects"]
    tasks = row["top_up_size"]["tasks_at_estimate"]
    assert tasks > row["fresh_study"]["tasks_at_estimate"]
    studies = np.random.default_rng(0).choice(np.subtract(true, none), (tasks, 1000))
    found = adjusted_t(studies.astype(float), Sample.of(tasks), 0.05, alpha=0.004)
    verdicts = [verdict(*ends, 0.05) for ends in zip(found.low, found.high, strict=True)]
    assert verdicts.count("undecided") / 1000 == pytest.approx(0.2, abs=0.04)


@pytest.fixture
def study(studies):
    ask_questions(studies).arguments.remove("stop.verdicts=gain")
    return studies


def follow(study, results):
    """Plays the overrides that the next step names."""
    return study.play(*shlex.split(results["next_step"]["message"].rpartition(", with ")[2]))


@pytest.mark.slow
def test_the_advice_leads_from_temperature_0_to_a_verdict(study, server):
    rng = np.random.default_rng(0)

    def intercept(body):
        luck = rng.random() if body["temperature"] else 0.5
        is_right = answering(lambda item, with_skill: luck < (0.9 if with_skill else 0.1))
        return is_right(body)

    server.intercept = intercept
    results = study.play("tasks=4", "repeats=2").results
    assert "added nothing" in results["next_step"]["message"]
    assert "(9 in a top-up)" in results["next_step"]["message"]
    assert results["next_step"]["message"].endswith(
        "with repeats=5 executor.temperature=0.7 study=NAME"
    )
    study.arguments.append("tasks=4")
    hotter = follow(study, results).results
    assert find(hotter["effects"], effect="gain")["these_tasks"]["verdict"] == "helps"

    summary = audit_runs(analyze_study(read_study(study.folder)), study.folder)[-1]
    assert summary.summary["these_tasks/gpt (simulated)/gain/verdict"] == "undecided"


@pytest.mark.slow
def test_a_study_that_varies_is_told_the_top_up_beside_a_fresh_study(study, server):
    rng = np.random.default_rng(0)
    server.intercept = answering(lambda item, with_skill: rng.random() < 0.5)
    results = study.play("tasks=6", "repeats=2", "executor.temperature=1", "concurrency=1").results
    sizes = r"a top-up to (\d+) repeats, .* \(a fresh study needs (\d+)\): .* repeats=\1$"
    top_up, fresh = map(int, re.search(sizes, results["next_step"]["message"]).groups())
    assert top_up > fresh > 2
    assert "top-up, any effect" in audit_report(results).tables["fresh_study"].headings
    study.arguments += ["tasks=6", "executor.temperature=1"]
    grown = follow(study, results)
    assert grown.results["top_ups"] == [{"tasks": 6, "repeats": 2}]
    assert "topped up after it had results" in methods_paragraph(grown)


@pytest.mark.slow
def test_a_study_that_stops_after_a_few_of_many_tasks_keeps_its_question(studies, server):
    # The placebo has this word too, so the gain is in at once and its content is not.
    server.intercept = lambda body: completion("yes" if "twice" in str(body).lower() else "no")
    analysis = ask_questions(studies).play("content=none,true,placebo", "repeats=2")
    assert analysis.results["tasks"] < 20
    assert audit_report(analysis.results).verdict.startswith("The skill helps")
    assert analysis.results["next_step"]["message"].endswith("with stop.early=false")
