"""Studies that may stop early, played in this process."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from skillrc import InputError, analyze
from skillrc.audit.methods import methods_paragraph
from skillrc.audit.report import audit_report
from skillrc.audit.results import analyze_study
from skillrc.envs.protocol import Task
from skillrc.kinds import status_of
from skillrc.report.files import outcomes_csv
from skillrc.serving.settings import KEY_VARIABLE
from skillrc.store.locks import lock
from skillrc.store.records import ServerNote
from skillrc.study.servers import jobs_by_server
from skillrc.study.splits import proportional_order
from tests.support.mirroring import but_for_the_address
from tests.support.outcomes import warning
from tests.support.server import failure
from tests.support.stopping import BOTH, answering, ask_questions, asked, item_of, repairs_most
from tests.support.studies import design_of, prepare_launch, preview, run_job
from tests.wandb.test_contents import listed, read_back, runs_of

slow = pytest.mark.slow


@pytest.fixture
def study(studies, server, vllm):
    server.intercept = vllm.intercept = answering(repairs_most)
    return ask_questions(studies)


def interval_by_hand(study, tasks, z):
    items = [int(task.id[1:]) for task in study.folder.plan().tasks[:tasks]]
    differences = [*(repairs_most(item, True) for item in items), 1, -1]
    found = stats.ttest_1samp(np.array(differences, float), 0)
    low, high = found.confidence_interval(1 - 2 * stats.norm.sf(z))
    return pytest.approx((low, min(high, 1)), abs=1e-4)


def gain(results):
    return results["effects"][0]["low"], results["effects"][0]["high"]


def test_a_stopped_study_is_finished_and_says_so_wherever_it_is_read(study, server, tmp_path):
    analysis = study.play("concurrency=64")
    results, stopping = analysis.results, analysis.results["stopping"]
    assert (results["tasks"], results["complete"], len(asked(server))) == (20, True, 40)
    assert (stopping["look"], stopping["reason"], stopping["episodes_saved"]) == (2, "decided", 60)
    assert gain(results) == interval_by_hand(study, 20, 2.7141)
    assert "look 2 of 5" in warning(results, "stopped")
    assert "It was stopped at look 2" in methods_paragraph(analysis)
    found = status_of(study.folder)
    assert (found["state"], found["planned"], found["finished"]) == ("finished", 40, 40)

    runs = runs_of(study.folder)
    assert not any(run.failed for run in runs)
    assert but_for_the_address(analyze_study(read_back([*map(listed, runs)])).results) == results

    table = tmp_path / "outcomes.csv"
    table.write_text(text := outcomes_csv(analysis.outcomes.table))
    assert analyze(table)["effects"] == results["effects"]
    assert warning(analyze(table), "stopped")
    table.write_text(text.replace("2 of 10/20", "2 of 20/20"))
    with pytest.raises(InputError, match="stopping_look"):
        analyze(table)


@settings(max_examples=20)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(0, 99))
def test_every_prefix_has_the_families_in_proportion(sizes, seed):
    tasks = [
        Task(id=f"{family}-{n}", family=str(family), cluster="", content_hash="")
        for family, size in enumerate(sizes)
        for n in range(size)
    ]
    order = proportional_order(tasks, seed)
    assert order == proportional_order(reversed(tasks), seed)
    for family, size in enumerate(sizes):
        seen = np.cumsum([task.family == str(family) for task in order])
        due = np.arange(1, len(order) + 1) * size / len(order)
        assert np.abs(seen - due).max() <= 1 + len(sizes) * size / len(order)


@slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stop.verdicts=gian"], "no effect gian.*gain"),
        (["stop.verdicts=gain,content"], "needs the arms true and placebo"),
        (["stop.verdicts=null", "stop.looks=3"], "Add stop.verdicts"),
        (["tasks=34", "stop.looks=5"], "needs 50 tasks.*stop.looks=3"),
        (["tasks=19"], "needs 20 tasks.*stop.verdicts=null"),
        (["experiment=evolve", "method=one_shot", "content=true"], "stop is for audits"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_before_any_call(study, server, arguments, message):
    with pytest.raises(InputError, match=message):
        study.plan(*arguments)
    assert not server.requests


@slow
def test_fewer_tasks_get_fewer_looks(study):
    assert study.plan("tasks=40").stopping.looks == (10, 20, 30, 40)


@slow
def test_what_later_commands_mean_for_a_stopped_study(study, server, vllm):
    first = study.play().results
    requests = len(server.requests)
    assert study.play("stop.verdicts=[gain]").results == first
    assert preview(design_of(*study.command()), print)[1][0].planned == 40
    with pytest.raises(InputError, match=r"frozen with stop.verdicts=gain stop.looks=5"):
        study.plan("stop.verdicts=null")
    assert len(server.requests) == requests

    # The new executor needs a look more, and plays it alone.
    later = {int(task.id[1:]) for task in study.folder.plan().tasks[14:]}
    vllm.intercept = answering(lambda item, with_skill: with_skill and item in later)
    both = study.play(*BOTH).results
    assert warning(both, "enlarged")
    assert (both["tasks"], len(asked(server)), len(asked(vllm))) == (30, 40, 60)

    whole = study.play(*BOTH, "stop.early=false").results
    assert (whole["tasks"], whole["complete"], whole["stopping"]["reason"]) == (50, True, None)
    assert warning(whole, "played_on")
    assert gain(whole) == interval_by_hand(study, 50, 2.1140)
    assert len(asked(server)) == len(set(asked(server))) == 100
    with pytest.raises(InputError, match="set to play all"):
        study.plan(*BOTH)


@slow
def test_a_stopped_study_passes_its_level_or_a_warning_on(study, server):
    study.play()
    fixed = study.play("study=fixed", "stop.verdicts=null", "reuse=test", "tasks=20").results
    assert warning(fixed, "enlarged")
    assert len(asked(server)) == 40
    joined = analyze([study.folder.path, study.output_dir / "fixed"])
    assert warning(joined, "stopped")
    assert gain(joined) == interval_by_hand(study, 20, 2.7141)


@slow
@pytest.mark.parametrize("together", [False, True], ids=["one at a time", "one is slow"])
def test_no_job_runs_ahead_or_waits_for_ever(study, server, vllm, together):
    vllm.delay = 0.05 * together
    results = study.play(*BOTH, "jobs=4", "max_cost=5", together=together).results
    assert (results["tasks"], len(asked(server)), len(asked(vllm))) == (20, 40, 40)


@slow
@pytest.mark.parametrize("requeued", [False, True], ids=["queued, stops", "requeued, never stops"])
def test_a_paid_job_does_not_run_ahead_of_a_queued_server(
    study, server, vllm, monkeypatch, requeued
):
    monkeypatch.delenv("VLLM_BASE_URL")
    monkeypatch.setenv(KEY_VARIABLE, "a-key-for-this-test")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    serving = ("server=vllm", "server.fetch=false", "server.command=true {port}")
    design = design_of(*study.command(*BOTH, *serving, "stop.looks=2"))
    folder = design.folder
    with prepare_launch(design, print) as number:
        jobs = jobs_by_server(folder.launch(number))
        paid, (name,) = jobs.pop(None), jobs
        if requeued:
            folder.write_note(number, name, ServerNote(state="stopped"))
            few = {int(task.id[1:]) for task in folder.plan().tasks[::8]}
            server.intercept = answering(lambda item, with_skill: with_skill and item in few)
        for job in paid:
            run_job(folder, number, job)
        assert len(asked(server)) == 50
        with lock(folder, name):
            folder.write_note(number, name, ServerNote(state="ready", url=vllm.url))
            for job in jobs[name]:
                run_job(folder, number, job)
    assert analyze(folder.path)["complete"]
    assert len(asked(server)) == len(set(asked(server))) == (100 if requeued else 50)
    assert len(asked(vllm)) == 50


@slow
def test_a_verdict_that_is_out_of_reach_stops_the_study(study, server):
    server.intercept = answering(lambda item, with_skill: item % 2 == with_skill)
    results = study.play().results
    assert (results["stopping"]["reason"], results["complete"]) == ("out_of_reach", True)
    assert results["effects"][0]["verdict"] == "undecided"
    assert "gain (gpt) was out of reach" in warning(results, "stopped")
    assert "stop.early=false" not in audit_report(results).tables["fresh_study"].note


@slow
def test_an_effect_that_was_not_waited_for_can_have_the_remaining_tasks(study):
    results = study.play("content=none,true,placebo").results
    assert results["stopping"]["reason"] == "decided"
    assert "stop.early=false" in audit_report(results).tables["fresh_study"].note


@slow
def test_a_capped_study_is_analysed_at_its_last_look_and_resumes(study, server):
    capped = study.play("max_cost=0.0022", "jobs=2", together=True).results
    assert 20 < len(asked(server)) < 40
    assert (capped["tasks"], capped["complete"], capped["stopping"]["look"]) == (10, False, 1)
    assert gain(capped) == interval_by_hand(study, 10, 3.0902)
    assert status_of(study.folder)["state"] == "capped"
    assert study.play().results["stopping"]["reason"] == "decided"
    assert len(asked(server)) == 40


@slow
def test_an_episode_that_stays_unfinished_does_not_hold_up_the_stop(study, server):
    cursed, answer = int(study.plan().tasks[3].id[1:]), server.intercept
    server.intercept = lambda it: failure(500, "No") if item_of(it) == cursed else answer(it)
    results = study.play("executor.retries=0", "jobs=2", together=True).results
    assert (results["tasks"], results["complete"]) == (19, False)
    assert warning(results, "stopped")
    assert len(set(asked(server))) == 40
    server.intercept = answer
    results = study.play().results
    assert (results["tasks"], results["complete"], len(set(asked(server)))) == (20, True, 40)


@slow
def test_an_outage_ends_all_jobs_at_the_open_look(study, server, vllm):
    answer = vllm.intercept
    vllm.intercept = lambda it: answer(it) if item_of(it) is None else failure(503, "Down")
    results = study.play(*BOTH, "executor.retries=0", "concurrency=2", together=True).results
    assert (results["complete"], len(asked(server))) == (False, 20)
    assert len(asked(vllm)) <= 10
    vllm.intercept = answer
    assert study.play(*BOTH).results["tasks"] == 20


@slow
def test_episodes_past_the_stop_are_kept_but_not_analysed(study, server):
    study.play(*BOTH, "max_cost=0.001")
    study.play()
    results = study.play(*BOTH).results
    assert (results["tasks"], results["stopping"]["episodes_unused"]) == (20, 60)
    assert results["stopping"]["episodes_saved"] == 60
    assert len(asked(server)) == 100
