"""What a job does about a server that misbehaves."""

import asyncio
import itertools
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillrc import InputError
from skillrc.engine.retries import Attempts, Throttle
from skillrc.executors import ExecutorError
from skillrc.store.records import Call, Fault, Probe, Transcript
from tests.support.chaos import FAULTS, TIMEOUT, TOLD_BY_USAGE, Chaos
from tests.support.server import completion, failure, is_probe
from tests.support.studies import ARMS, GPT

ONE = (*GPT, "content=none", "tasks=1", "demo_pair=01")
SMALL = (*GPT, ARMS, "tasks=9", "demo_pair=01", "concurrency=4")


def kinds(analysis):
    return {warning["kind"] for warning in analysis.results["warnings"]}


def on_the_second_turn(response):
    return lambda body: response() if body["messages"][1]["content"].count("\n> ") == 1 else None


@pytest.mark.slow
def test_every_kind_of_passing_fault_changes_no_outcome(studies, server):
    arguments = (*GPT, ARMS, "tasks=8", "concurrency=72", f"executor.timeout={TIMEOUT}")
    clean = studies.play(*arguments, "study=clean").outcomes.table.drop(TOLD_BY_USAGE)
    needed = sorted(server.calls)
    server.calls.clear()
    server.intercept = chaos = Chaos()
    assert studies.play(*arguments).outcomes.table.drop(TOLD_BY_USAGE).equals(clean)
    assert (set(chaos.dealt), sorted(server.calls)) == ({None, *FAULTS}, needed)


def test_two_rate_limits_are_waited_out_as_asked(studies, server):
    times = []

    def limit_twice(body):
        if is_probe(body):
            return None
        times.append(time.monotonic())
        return failure(429, "Slow down", headers={"Retry-After": "0.2"}) if len(times) < 3 else None

    server.intercept = limit_twice
    assert studies.play(*ONE).results["complete"]
    assert min(times[1] - times[0], times[2] - times[1]) >= 0.2
    assert [(it.kind, it.cost) for it in studies.folder.reader(Fault)] == [("rate_limit", 0)] * 2


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        ("server_error", 7, "answered 500"),
        ("hang_up", 3, "closed the connection"),
        ("broken_json", 3, "other than a chat completion"),
        ("null", 3, "no content"),
        ("reasoning", 3, "reasoning parser"),
    ],
)
def test_a_lasting_fault_is_unfinished_after_a_bounded_number_of_attempts(
    studies, server, fault, attempts, message
):
    server.intercept = on_the_second_turn(FAULTS[fault])
    (row,) = studies.play(*ONE).outcomes.table.to_dicts()
    assert (row["end"], row["score"]) == ("unfinished", None)
    assert message in row["error"]
    assert len(server.requests) == 1 + 1 + attempts


@pytest.mark.parametrize(
    ("response", "attempts", "lapse"),
    [
        (FAULTS["refusal"], 5, "refusal"),
        (FAULTS["think_cut"], 5, "no_answer"),
        (lambda: completion("<think>look", finish_reason="length", written=256), 1, "no_answer"),
    ],
)
def test_a_lasting_lapse_is_the_agents_and_is_recorded(studies, server, response, attempts, lapse):
    server.intercept = on_the_second_turn(response)
    analysis = studies.play(*ONE)
    (transcript,) = studies.folder.reader(Transcript)
    assert (transcript.turns[1].command, transcript.turns[1].lapse) == ("", lapse)
    assert len(list(studies.folder.reader(Fault))) == attempts - 1
    assert analysis.outcomes.table["unanswered_turns"].to_list() == [1]
    # The game was won all the same.
    assert analysis.outcomes.table.select("score", "doubt").rows() == [(1, None)]


def test_an_overflow_is_scored_only_once_it_is_confirmed(studies, server):
    server.intercept = on_the_second_turn(FAULTS["overflow"])
    assert studies.play(*ONE, "study=a").outcomes.table["end"].to_list() == ["out_of_context"]
    mixed = itertools.cycle([FAULTS["overflow"], FAULTS["server_error"]])
    server.intercept = on_the_second_turn(lambda: next(mixed)())
    assert studies.play(*ONE, "study=b").outcomes.table["end"].to_list() == ["unfinished"]


def test_an_episode_that_ran_out_of_retries_is_taken_up_again_before_the_job_ends(studies, server):
    faults = iter([FAULTS["server_error"]() for _ in range(2)])
    server.intercept = lambda body: next(faults, None) if len(server.calls) == 3 else None
    analysis = studies.play(*SMALL, "tasks=2", "concurrency=1", "executor.retries=1")
    assert analysis.results["complete"]
    assert len(server.calls) == analysis.outcomes.table["calls"].sum()


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (lambda: failure(429, "No money", "insufficient_quota"), "Add credit"),
        (lambda: failure(401, "Revoked"), "Check the key"),
        (lambda: failure(400, "Your credit balance is too low"), "Add credit"),
        (lambda: failure(429, "Limit of requests per day. Retry in 3s"), "daily quota is spent"),
        (lambda: failure(429, "Over the limit", headers={"Retry-After": "3600"}), "wait 60 min"),
    ],
)
def test_what_no_retry_can_mend_stops_every_job(studies, server, vllm, response, message):
    server.intercept = lambda body: response() if len(server.calls) >= 5 else None
    analysis = studies.play(*SMALL, "executor=gpt,qwen")
    assert len(server.requests) <= 1 + 5 + 4
    assert vllm.calls == []
    assert message in studies.folder.stop_reason(1)
    assert analysis.outcomes.table["score"].count() == 0


def test_a_moderated_prompt_loses_one_task(studies, server):
    studies.play(*ONE, "study=first")
    task = server.calls[0][1].partition("\nAdmissible")[0]
    flagged = "This model requires moderation. Your input was flagged"
    server.intercept = lambda body: (
        failure(403, flagged) if body["messages"][1]["content"].startswith(task) else None
    )
    table = studies.play(*SMALL, "tasks=3").outcomes.table
    lost = table.filter(table["score"].is_null())
    assert (lost["task"].n_unique(), lost.height) == (1, 3)
    assert all("flagged" in error and "key" not in error for error in lost["error"])


def test_a_server_that_never_answers_is_given_up_after_a_few_time_outs(studies, server):
    async def never(request, buy):
        await asyncio.sleep(60)

    server.intercept = lambda body: never if len(server.requests) > 1 else None
    analysis = studies.play(*SMALL, "executor.timeout=1")
    assert "stopped answering" in studies.folder.stop_reason(1)
    assert analysis.outcomes.table["score"].count() == 0
    assert len(server.requests) <= 1 + 4 + 2


def test_one_prompt_that_always_times_out_does_not_stop_the_study(studies, server):
    server.intercept = on_the_second_turn(FAULTS["timeout"])
    (row,) = studies.play(*ONE, "executor.timeout=0.5").outcomes.table.to_dicts()
    assert "timed out" in row["error"]
    assert not studies.folder.stop_reason(1)


@pytest.mark.parametrize("asked", [None, 0, 1, 20])
def test_a_minute_of_rate_limits_is_waited_out_and_an_hour_is_not(asked):
    attempts, error = Attempts(6, 0.5), ExecutorError("", fault="rate_limit", retry_after=asked)
    waited = sum(iter(lambda: attempts.wait_after(error), None))
    assert 2 * 60 < waited < 4 * 60


def test_an_outage_ends_the_job_without_trying_every_episode(studies, server):
    server.intercept = lambda body: None if is_probe(body) else failure(502, "Bad gateway")
    ends = studies.play(*SMALL).outcomes.table["end"]
    assert 8 <= (ends == "unfinished").sum() <= 8 + 4
    assert len(server.requests) <= 1 + 4 * 7 + 8 * 2


@pytest.mark.slow
def test_concurrency_falls_to_what_the_server_takes_and_recovers(studies, server):
    server.delay, seen = 0.01, []

    def take_three_at_first(body):
        seen.append(server.in_flight + 1)
        crowded = len(server.calls) < 300 and server.in_flight >= 3
        return failure(429, "Too many") if crowded else None

    server.intercept = take_three_at_first
    assert studies.play(*GPT, ARMS, "concurrency=16").results["complete"]
    assert max(seen[100:300]) <= 7
    assert max(seen[-400:]) >= 10


@given(st.lists(st.sampled_from([None, None, None, "rate_limit", "malformed"]), max_size=80))
def test_the_throttle_stays_between_one_and_its_limit(faults):
    async def run():
        throttle, in_flight = Throttle(5), []

        async def call(fault):
            async with throttle.place() as place:
                in_flight.append(place)
                assert len(in_flight) <= 5
                await asyncio.sleep(0)
                place.fault = fault
                in_flight.remove(place)
            assert 1 <= throttle.limit <= 5

        await asyncio.wait_for(asyncio.gather(*map(call, [*faults, *[None] * 50])), 10)
        return throttle.limit

    assert asyncio.run(run()) == 5


def test_waits_double_with_jitter_up_to_a_bound():
    error = ExecutorError("", fault="server_error")
    runs = [Attempts(8, 0.5) for _ in range(50)]
    for longest in (0.5, 1, 2, 4, 8, 16, 30, 30):
        waits = {attempts.wait_after(error) for attempts in runs}
        assert len(waits) == 50
        assert all(longest / 2 <= wait <= longest for wait in waits)
    assert runs[0].wait_after(error) is None


def refuse(*names):
    def intercept(body):
        name = next((name for name in names if name in body), None)
        advice = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
        message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
        return failure(400, message, "unsupported_parameter") if name else None

    return intercept


def test_refused_parameters_are_settled_once_in_the_open(studies, server):
    server.intercept = refuse("stop", "max_tokens", "temperature")
    arguments = (*ONE, "executor.model=gpt-4o-mini", "executor.stop=Observation")
    analysis = studies.play(*arguments)
    assert sum(map(is_probe, server.requests)) == 3 + 1
    sent = {"model": "gpt-4o-mini", "max_completion_tokens": 256}
    assert {key: value for key, value in server.requests[-1].items() if key != "messages"} == sent
    identity = studies.folder.plan().executors["gpt"].identity
    assert identity == {
        "url": server.url,
        **sent,
        "stop_on_arrival": ["Observation"],
        "more_room": True,
    }
    notes = [it for it in analysis.results["warnings"] if it["kind"] == "parameter_refused"]
    assert len(notes) == 3
    assert "gaps include that difference" in notes[2]["message"]

    server.requests.clear()
    assert studies.play(*arguments).results == analysis.results
    assert server.requests == []


def test_a_parameter_that_is_refused_later_is_not_dropped(studies, server):
    server.intercept = lambda body: refuse("temperature")(body) if server.calls else None
    assert not studies.play(*ONE).results["complete"]
    with pytest.raises(InputError, match=r"refuses temperature.*did not when the study began"):
        studies.play(*ONE)
    assert len(list(studies.folder.reader(Call))) == 1


def test_the_context_window_is_checked_before_any_episode(studies, server, capsys):
    server.models = {"data": [{"id": "m", "max_model_len": 900}]}
    with pytest.raises(InputError, match="context window of 900 tokens cannot hold"):
        studies.play(*ONE, "executor.model=m")
    assert server.calls == []
    server.models = {"data": [{"id": "m", "max_model_len": 4096}]}
    studies.play(*ONE, "executor.model=m")
    assert "A long episode may need" in capsys.readouterr().out
    (probe,) = studies.folder.reader(Probe)
    assert (probe.context_window, probe.model) == (4096, "simulated")


def test_a_change_of_model_is_flagged(studies, server):
    async def newer(request, buy):
        return completion(buy(), model="simulated-2")

    server.intercept = lambda body: newer if len(server.calls) > 2 else None
    assert "model_changed" in kinds(studies.play(*ONE))


def test_arms_advance_together(studies, server):
    studies.play(*SMALL)
    place = {slot.key: slot.task for slot in studies.folder.plan().slots()}
    started = [place[call.episode] for call in studies.folder.reader(Call) if call.number == 0]
    assert all(abs(task - number // 3) <= 1 for number, task in enumerate(started))


@pytest.mark.slow
@pytest.mark.parametrize(
    "silence",
    [lambda: completion(""), lambda: completion("<think>", finish_reason="length", written=256)],
)
def test_a_server_that_falls_silent_scores_nothing_and_is_asked_again(studies, server, silence):
    clean = studies.play(*SMALL, "study=clean").outcomes.table
    server.calls.clear()
    server.intercept = lambda body: silence() if len(server.calls) >= 50 else None
    broken = studies.play(*SMALL).outcomes.table
    assert (broken["score"] == clean["score"]).all()
    assert broken["score"].count() < 9
    server.intercept = lambda body: None
    assert studies.play(*SMALL).outcomes.table["score", "end"].equals(clean["score", "end"])


@pytest.mark.slow
def test_tasks_that_are_always_rejected_hold_up_neither_the_rest_nor_the_analysis(studies, server):
    arguments = (*GPT, ARMS, "concurrency=1")
    studies.play(*arguments, "tasks=2", "study=first")
    banned = {call for call in server.calls if "\n> " not in call[1]}

    def filter_content(body):
        if tuple(message["content"] for message in body["messages"]) not in banned:
            return None
        return failure(400, "Filtered", "content_filter")

    server.intercept = filter_content
    analysis = studies.play(*arguments, "max_cost=0.05")
    table = analysis.outcomes.table
    assert "not_run" in table["end"]
    assert table.filter(rejected=True)["position"].min() == 0
    assert analysis.results["tasks"] == table.drop_nulls("score")["task"].n_unique() > 1
