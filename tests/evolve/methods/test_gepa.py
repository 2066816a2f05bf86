import asyncio
import os
import subprocess
import sys
import threading
from itertools import count

import pytest

from skillrc.base.errors import UnfinishedError
from skillrc.evolve import Draft
from skillrc.evolve.bench import BudgetSpentError
from skillrc.evolve.methods.gepa import Gepa
from skillrc.executors.protocol import StoppedError
from tests.support.evolution import ScriptedLab


@pytest.fixture(autouse=True)
def no_thread_is_left_and_nothing_is_printed(capsys, caplog):
    yield
    assert "lockstep" not in [it.name for it in threading.enumerate()]
    assert tuple(capsys.readouterr()) == ("", "")
    assert not caplog.get_records("call")


def lab_with(score, **options):
    """Each reflection adds one word to its section: tip0, tip1 and so on."""
    numbers = count()
    answers = {"GepaReflection": lambda it: {"text": f"{it['text'][0]} tip{next(numbers)}"}}
    return ScriptedLab(Gepa(), score, answers, **{"train": 3, "validation": 4} | options)


def more_is_better(skill, case):
    return skill.count("tip") / 100


def validated(lab):
    return {sent for sent, case, _ in lab.played if case in lab.lab.validation}


def test_a_low_mean_candidate_that_alone_solves_a_task_is_a_parent_but_no_checkpoint():
    def score(skill, case):
        if case.id.startswith("train"):
            return 0.5 * ("tip0" in skill)
        return ("tip0" in skill) == (case.id == "validation0")

    lab = lab_with(score)
    assert set(lab.rounds(30)) == {Draft()}
    parents = {it["skill"][0] for it in lab.requests("GepaReflection")}
    assert parents == {"", "## Approach\n\ntip0"}


def test_a_tie_on_the_minibatch_is_rejected_without_validation():
    lab = lab_with(lambda skill, case: 0.5)
    assert lab.rounds(2) == [Draft(), Draft()]
    assert [(it.accepted, it.compared) for it in lab.decisions] == [(False, 3)] * 2
    assert validated(lab) == {""}


def test_one_component_changes_at_a_time_in_rotation():
    lab = lab_with(more_is_better, start="Mine.")
    assert [it.body for it in lab.rounds(5)] == [
        "Mine. tip0",
        "Mine. tip0\n\n## Approach\n\ntip1",
        "Mine. tip0\n\n## Approach\n\ntip1\n\n## Knowledge\n\ntip2",
        "Mine. tip0\n\n## Approach\n\ntip1\n\n## Knowledge\n\ntip2\n\n## Checks\n\ntip3",
        "Mine. tip0 tip4\n\n## Approach\n\ntip1\n\n## Knowledge\n\ntip2\n\n## Checks\n\ntip3",
    ]


@pytest.mark.parametrize(("train", "iterations"), [(2, 1), (6, 2), (7, 3)])
def test_a_round_is_one_pass_and_reflects_on_training_tasks_only(train, iterations):
    lab = lab_with(more_is_better, train=train)
    lab.rounds(2)
    asked = lab.requests("GepaReflection")
    assert len(asked) == 2 * iterations
    for requests in (asked[:iterations], asked[iterations:]):
        seen = {attempt.split("\n")[0] for it in requests for attempt in it["attempt"]}
        assert seen == {f"Task: train {n}" for n in range(train)}


def test_a_perfect_minibatch_is_skipped():
    lab = lab_with(lambda skill, case: 1)
    assert lab.rounds(2) == [Draft(), Draft()]
    assert not lab.asked


def test_the_extra_gate_keeps_a_child_out_of_the_pool():
    async def gate(lab, before, after):
        return "Stopped."

    lab = lab_with(more_is_better, gate=gate)
    assert lab.rounds(3) == [Draft()] * 3
    assert [it.gate for it in lab.decisions] == ["stopped"] * 3
    assert validated(lab) == {""}


@pytest.mark.parametrize(
    ("reply", "why"),
    [("No.", "no usable"), ({"text": "tip " * 5000}, "limit"), ({"text": " "}, "changes nothing")],
)
def test_a_bad_reflection_is_rejected_and_never_run(reply, why):
    lab = lab_with(more_is_better)
    lab.answers["GepaReflection"] = reply
    assert lab.rounds(1) == [Draft()]
    assert why in lab.decisions[0].reason
    assert {sent for sent, _, _ in lab.played} == {""}


@pytest.mark.parametrize("kind", [StoppedError, BudgetSpentError, UnfinishedError])
@pytest.mark.parametrize("place", ["seed", "reflection", "child", "gate"])
def test_what_the_lab_raises_comes_out_unchanged(kind, place):
    error, raised = kind(), []

    def fail_at(here):
        if here == place:
            raised.append(here)
            raise error

    async def gate(lab, before, after):
        fail_at("gate")

    lab = lab_with(lambda skill, case: fail_at("child" if skill else "seed") or bool(skill))
    lab.lab._gate = gate
    lab.answers["GepaReflection"] = lambda it: fail_at("reflection") or {"text": "tip"}
    with pytest.raises(kind) as caught:
        lab.rounds(1)
    assert caught.value is error
    assert not lab.decisions
    assert place != "reflection" or len(raised) == 1


def test_the_thread_ends_when_the_job_is_cancelled():
    async def cancel_while_it_waits():
        waiting = asyncio.Event()

        async def gate(lab, before, after):
            waiting.set()
            await asyncio.Event().wait()

        lab = lab_with(more_is_better, gate=gate)
        job = asyncio.ensure_future(anext(lab.method.evolve(lab.lab)))
        await waiting.wait()
        job.cancel()
        await job

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_while_it_waits())


def test_a_failure_of_the_package_is_raised(monkeypatch):
    monkeypatch.setattr("skillrc.evolve.methods.gepa_adapter.optimize", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lab_with(more_is_better).rounds(1)


@pytest.mark.slow
def test_a_study_resumes_in_a_process_with_another_hash_seed(tmp_path):
    def checkpoints(folder, rounds, hash_seed):
        script = (
            "import sys; from tests.support.evolution import evolve;"
            "rounds = evolve(sys.argv[1], 'method=gepa', 'tasks=24', sys.argv[2])['gepa'];"
            "print([(it.skill, it.decisions, it.effort) for it in rounds])"
        )
        command = [sys.executable, "-c", script, tmp_path / folder, f"rounds={rounds}"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.splitlines()[-1]

    checkpoints("resumed", 2, "1")
    resumed = checkpoints("resumed", 4, "2")
    assert "Parcels of" in resumed
    assert resumed == checkpoints("unbroken", 4, "3")
