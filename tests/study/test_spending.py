"""The cap, the dry run and reuse. The stand-in bills every reply alike."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillrc import InputError, analyze
from skillrc.kinds import status_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call
from tests.support.chaos import FAULTS, omit_usage
from tests.support.server import A_CALL, completion, failure, is_probe
from tests.support.studies import ARMS, GPT, design_of, preview, write_skill
from tests.support.tokenizers import SKILL

pytestmark = pytest.mark.slow

STUDY = (*GPT, ARMS, "demo_pair=01", "concurrency=6")
BOTH = ("executor=gpt,qwen", "executors.qwen.price={input:0.10,cached:0.01,output:0.50}")


def finished(folder):
    rows = status_of(folder)["executors"]
    return [[arm["finished"] for arm in row["arms"].values()] for row in rows]


@pytest.mark.parametrize(("jobs", "together"), [(1, False), (2, True), (4, True), (4, False)])
def test_the_cap_holds_across_jobs_and_leaves_the_arms_level(studies, server, vllm, jobs, together):
    server.delay, cap = 0.004, 650 * A_CALL
    analysis = studies.play(*STUDY, *BOTH, f"jobs={jobs}", f"max_cost={cap}", together=together)
    bought = len(server.requests) + len(vllm.requests)
    assert 0.6 * 650 < bought <= 650
    assert status_of(studies.folder)["spent"] == pytest.approx(bought * A_CALL)
    gpt, qwen = finished(studies.folder)
    assert len(set(gpt)) == len(set(qwen)) == 1
    assert abs(gpt[0] - qwen[0]) <= 2
    assert analysis.results["tasks"] >= 3
    assert len(analysis.results["gaps"]) == 3
    assert "capped" in {warning["kind"] for warning in analysis.results["warnings"]}
    assert status_of(studies.folder)["state"] == "capped"

    whole = studies.play(*STUDY, *BOTH, f"jobs={jobs}", "max_cost=1", together=together)
    assert whole.results["complete"]
    assert len(server.calls) + len(vllm.calls) == whole.outcomes.table["calls"].sum()


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.integers(2, 120), st.integers(1, 4), st.integers(1, 8), st.booleans())
def test_only_calls_in_flight_pass_the_cap(studies, server, replies, jobs, concurrency, together):
    server.requests.clear()
    name = f"study=s{len(list(studies.output_dir.glob('*')))}"
    settings = (name, f"jobs={jobs}", f"concurrency={concurrency}", f"max_cost={replies * A_CALL}")
    for _ in range(2):
        studies.play(*STUDY, *settings, together=together)
        assert len(server.requests) <= replies + concurrency


def test_a_sudden_rise_in_cost_does_not_break_the_cap(studies, server):
    async def dear(request, buy):
        return completion(buy(), written=100_000)

    server.intercept = lambda body: dear if len(server.calls) >= 60 else None
    studies.play(*STUDY, "jobs=2", "max_cost=0.5", together=True)
    assert 0.5 - 0.05 < status_of(studies.folder)["spent"] <= 0.5 + 6 * 0.0501


@pytest.mark.parametrize("fault", [lambda: omit_usage, FAULTS["broken_json"], FAULTS["null"]])
def test_replies_without_usage_or_use_count_too(studies, server, fault):
    server.intercept = lambda body: None if is_probe(body) else fault()
    studies.play(*STUDY, "concurrency=1", f"max_cost={10 * A_CALL}")
    assert 2 < len(server.requests) <= 11


def test_a_cap_needs_a_price(studies, server, vllm, capsys):
    for executor in ("executor.model=other", "executor=qwen"):
        with pytest.raises(InputError, match="has no price"):
            studies.plan(*STUDY, executor, "max_cost=1")
    assert server.requests == vllm.requests == []
    studies.plan(*STUDY, "executor=gpt,qwen", "max_cost=1")
    assert "max_cost leaves out qwen" in capsys.readouterr().out


def test_the_forecast_brackets_the_real_run_and_narrows(studies):
    arguments = (ARMS, "executor.price.input=1", "executor.price.output=4")

    def forecast():
        (only,) = preview(design_of(*studies.command(*arguments)), print)[1]
        return only

    blind = forecast()
    assert not studies.output_dir.exists()
    (whole,) = studies.play(*arguments, "study=whole").results["executors"]
    assert (blind.planned, blind.done) == (108, 0)
    (part,) = studies.play(*arguments, f"max_cost={0.7 * whole['cost']}").results["executors"]
    informed = forecast()
    assert informed.done == part["episodes"]
    for measure, total in (("calls", "calls"), ("tokens", "tokens"), ("dollars", "cost")):
        assert getattr(blind, measure).low < whole[total] < getattr(blind, measure).high
        _, low, high = getattr(informed, measure)
        assert low < whole[total] - part[total] < high < 2.5 * (whole[total] - part[total])


def test_an_edited_skill_gets_a_choice_and_keeps_the_baseline(studies, server, tmp_path):
    skill = write_skill(tmp_path / "skill.jsonl", SKILL)
    arguments = (*STUDY, "tasks=3", f"skill={skill}")
    first = studies.play(*arguments)
    write_skill(skill, SKILL[1:])
    server.calls.clear()
    with pytest.raises(InputError, match=r"another skill.*study=test-2 reuse=test .*3 episode"):
        studies.play(*arguments)

    for _ in range(2):
        second = studies.play(*arguments, "study=test-2", "reuse=test")
        assert second.results["complete"]
    baseline = first.outcomes.table.filter(content="none")["calls"]
    assert sum("## Retrieved" not in system for system, _ in server.calls) == baseline[:2].sum()
    (note,) = (it["message"] for it in second.results["warnings"] if it["kind"] == "reused")
    assert "1 episode(s) of none come from the study test, played up to" in note
    folder = StudyFolder(studies.output_dir / "test-2")
    assert len(list(folder.reader(Call))) == len(server.calls)

    (both,) = analyze([studies.folder.path, folder.path])["executors"]
    assert both["calls"] == first.results["executors"][0]["calls"] + len(server.calls)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("reuse=nothing", "is not a study"),
        ("study=test", "is this study itself"),
        ("executor.temperature=1", "no finished episode that this study would play"),
    ],
)
def test_reuse_that_cannot_work_is_refused(studies, server, change, message):
    studies.play(*STUDY, "tasks=1")
    with pytest.raises(InputError, match=message):
        studies.plan(*STUDY, "tasks=1", "study=new", "reuse=test", change)


def test_a_small_cap_over_many_jobs_buys_whole_tasks(studies, server):
    server.delay = 0.01
    analysis = studies.play(*STUDY, "jobs=4", f"max_cost={180 * A_CALL}", together=True)
    (arms,) = finished(studies.folder)
    assert (len(set(arms)), analysis.results["tasks"] >= 1) == (1, True)


def test_a_cap_a_little_above_the_whole_cost_does_not_stop_the_study(studies, server):
    studies.play(*STUDY, "study=whole")
    cap = 1.08 * len(server.requests) * A_CALL
    assert studies.play(*STUDY, f"max_cost={cap}").results["complete"]


def test_calls_from_before_a_price_was_given_count(studies, server):
    unpriced = (*STUDY, "executor.model=other")
    studies.play(*unpriced, "tasks=3")
    spent = len(server.calls) * 1010 / 1e6
    server.requests.clear()
    studies.play(*unpriced, "executor.price.input=1", "executor.price.output=1", "max_cost=0.05")
    assert server.requests == []
    assert status_of(studies.folder)["spent"] == pytest.approx(spent)


def test_a_free_executor_catches_up_once_the_cap_is_spent(studies, server, vllm):
    studies.play(*STUDY, "tasks=3")
    studies.play(*STUDY, "executor=gpt,qwen", f"max_cost={A_CALL}")
    assert finished(studies.folder) == [[3, 3, 3], [3, 3, 3]]


def test_reuse_goes_on_with_begun_episodes_and_marks_a_second_look(studies, server):
    server.intercept = lambda body: failure(401, "No") if len(server.calls) >= 100 else None
    studies.play(*STUDY)
    server.intercept = lambda body: None
    second = studies.play(*STUDY, "study=second", "reuse=test", "analysis.margin=0.1")
    assert len(server.calls) == second.outcomes.table["calls"].sum()
    assert "enlarged" in {warning["kind"] for warning in second.results["warnings"]}
    paid = status_of(StudyFolder(studies.output_dir / "second"))["spent"]
    assert paid == pytest.approx((len(server.calls) - 100 + 1) * A_CALL)
