"""Sweeps on a real Slurm."""

import json
import os
import signal
from collections import Counter

import polars as pl
import pytest

from skillrc.store.records import Call, Submission
from tests.support.evolution import DEPOT, evolve, simulate_both
from tests.support.served import StandIn, until
from tests.support.server import Server
from tests.support.slurm import ask, job_fields, preempt, running_slurm, wait_for
from tests.support.studies import ARMS, GPT, skillrc, start

pytestmark = pytest.mark.slow
CLUSTER = "hydra/launcher=cluster"


@pytest.fixture
def slurm():
    with running_slurm(), Server() as openai, Server() as vllm:
        os.environ.update(OPENAI_BASE_URL=openai.url, OPENAI_API_KEY="sk-test-0123456789")
        yield openai, vllm


def ids(studies):
    folder = studies.folder
    return wait_for(lambda: folder.read_note(folder.newest_launch(), "slurm", Submission)).ids


def status(studies):
    return json.loads(skillrc("status", studies.folder.path, "--json").stdout)


def queue_is_empty():
    return not ask("squeue", "--noheader")


def start_again_now(job, restarts):
    """Slurm would hold a requeued job for two minutes."""

    def is_back():
        fields = job_fields(job)
        return (fields["JobState"], fields["Restarts"]) == ("PENDING", str(restarts))

    wait_for(is_back)
    ask("scontrol", "update", f"JobId={job}", "StartTime=now")


@pytest.mark.long
def test_the_headline_sweep_survives_requeues_and_a_logout(
    slurm, studies, real_games, real_tokenizers
):
    openai, vllm = slurm
    os.environ["VLLM_BASE_URL"] = vllm.url
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    headline = ["executor=gpt,qwen", ARMS, f"env.data={real_games}", "demo_pair=01"]
    headline += [f"executors.qwen.tokenizer={real_tokenizers['qwen']}", "env.max_steps=6"]
    assert studies.launch("-m", *headline, "study=local").returncode == 0
    needed = Counter(openai.calls + vllm.calls)
    for server in slurm:
        server.calls.clear()
        server.requests.clear()
        server.delay = 0.3

    settings = ["hydra/launcher=submitit_slurm", "hydra.launcher.gpus_per_node=1", "jobs=4"]
    launcher = start("launch.py", "-m", *studies.command(*headline, *settings))
    until(lambda: len(openai.calls) > 100 and len(vllm.calls) > 100, launcher)
    openai.delay = vllm.delay = 2  # so that no job is done before it is requeued
    launcher.kill()
    assert "gpus_per_node will not be asked for" in launcher.communicate()[1]
    jobs = ids(studies)
    assert [job.partition("_")[2] for job in jobs.values()] == ["0", "1", "2", "3", ""]
    assert "gpu" not in str(job_fields(jobs["0"]).values())
    assert job_fields(jobs["analysis"])["Dependency"].startswith("afterany:")
    assert status(studies)["state"] == "running"
    assert "already running on Slurm" in studies.launch(*headline, *settings).stderr

    ask("scontrol", "requeue", jobs["0"])  # as a preemption does
    ask("scancel", "--signal=USR2", jobs["3"])  # as a time limit does
    for job in ("0", "3"):
        start_again_now(jobs[job], restarts=1)
    openai.delay = vllm.delay = 0
    wait_for(queue_is_empty, 400)

    local = studies.output_dir / "local"
    here, there = (
        pl.read_csv(it / "outcomes.csv", infer_schema=False).drop("seconds")
        for it in (studies.folder.path, local)
    )
    assert here.equals(there)
    ours, theirs = studies.results(), json.loads((local / "results.json").read_text())
    assert ours | {"sources": None} == theirs | {"sources": None}
    assert (ours["tasks"], ours["complete"]) == (134, True)
    assert Counter(openai.calls + vllm.calls) == needed
    assert len(list(studies.folder.path.glob("calls/*"))) == 4 + 2
    assert status(studies)["state"] == "finished"
    for path in studies.output_dir.rglob("*"):
        assert not path.is_file() or b"sk-test" not in path.read_bytes()


def test_an_evolution_is_preempted_and_buys_nothing_twice(slurm, studies, tmp_path):
    openai, _ = slurm
    answer, bought = simulate_both(openai).intercept, Counter()

    def count(body):
        bought[str(body["messages"])] += 1
        return answer(body)

    openai.intercept = count
    study = (*GPT, "method=skillopt,gepa", "rounds=2", "tasks=9", "max_cost=5", "concurrency=2")
    unbroken = evolve(tmp_path / "unbroken", *study)
    needed = bought.copy()
    bought.clear()

    openai.delay, studies.arguments = (
        0.2,
        [*DEPOT, f"output_dir={studies.output_dir}", "study=test"],
    )
    assert studies.launch(*study, CLUSTER, "detach=true").returncode == 0
    jobs, folder = ids(studies), studies.folder
    wait_for(lambda: any(call.executor == "refiner" for call in folder.reader(Call)))
    owners = preempt()
    wait_for(lambda: job_fields(owners)["JobState"] == "RUNNING")
    assert 0 < bought.total() < needed.total()
    openai.delay = 0
    ask("scancel", owners)
    for job in ("0", "1"):
        start_again_now(jobs[job], restarts=1)
    wait_for(queue_is_empty)

    assert bought == needed
    for method, rounds in unbroken.items():
        ours = folder.rounds(folder.plan(), method)
        assert [it.model_dump(exclude={"ended"}) for it in ours] == [
            it.model_dump(exclude={"ended"}) for it in rounds
        ]
    found = status(studies)
    assert (found["state"], found["requeues"], found["problems"]) == ("finished", 2, [])
    assert "method=skillopt,gepa" in found["command"]

    # As if the analysis had been killed.
    (folder.path / "launches" / "0001.ended-analysis").unlink()
    found = status(studies)
    assert (found["state"], found["report"]) == ("stopped", None)
    assert f"{jobs['analysis']} (analysis) ended without a word" in found["problems"][0]


def test_cancel_and_ctrl_c_empty_the_queue_and_a_killed_job_is_still_analysed(slurm, studies):
    openai, _ = slurm
    openai.delay = 0.3
    os.environ.update(SBATCH_JOB_NAME="lab", SQUEUE_FORMAT="%j", SCANCEL_NAME="other")
    arguments = (*GPT, ARMS, CLUSTER, "hydra.launcher.array_parallelism=2", "jobs=3")
    refused = studies.launch(*arguments, "hydra.launcher.partition=nowhere")
    assert (refused.returncode, "Invalid partition" in refused.stderr) == (2, True), refused.stderr

    leaky = studies.launch(*arguments, "hydra.launcher.setup=['export HF_TOKEN=abcdefgh']")
    assert (leaky.returncode, "would be stored" in leaky.stderr) == (2, True)

    assert studies.launch(*arguments, "detach=true").returncode == 0
    until(lambda: len(openai.calls) > 10)
    assert job_fields(ids(studies)["0"])["ArrayTaskThrottle"] == "2"
    assert "Slurm jobs:" in skillrc("status", studies.folder.path).stdout
    assert "Stopped." in skillrc("cancel", studies.folder.path).stdout
    assert queue_is_empty()
    assert status(studies)["reason"] == "It was cancelled."

    before = len(openai.calls)
    launcher = start("launch.py", *studies.command(*arguments), start_new_session=True)
    until(lambda: len(openai.calls) > before, launcher)
    os.killpg(launcher.pid, signal.SIGINT)
    assert "same command again resumes" in launcher.communicate()[1]
    assert queue_is_empty()
    assert len(list(studies.folder.reader(Call))) == len(openai.calls)

    before = len(openai.calls)
    launcher = start("launch.py", *studies.command(*arguments))
    until(lambda: len(openai.calls) > before, launcher)
    del os.environ["SCANCEL_NAME"]
    ask("scancel", "--signal=KILL", "--full", ids(studies)["1"])
    openai.delay = 0
    said = launcher.communicate()[1]
    assert (launcher.returncode, "ended without a word" in said) == (1, True), said
    assert f"{ids(studies)['1']}_0_log.err: JOB " in said
    assert not studies.results()["complete"]


def test_a_server_is_a_gpu_job_that_may_be_requeued(slurm, studies, tmp_path):
    server = StandIn(tmp_path / "server")
    settings = [CLUSTER, "server.host=127.0.0.1", "server.slurm.partition=gpu", "jobs=2"]
    command = studies.command(*server.arguments(delay=0.15), ARMS, "demo_pair=01", *settings)
    launcher = start("launch.py", *command)
    until(lambda: server.calls > 20, launcher)
    jobs = ids(studies)
    (gpu_job,) = (job for role, job in jobs.items() if role.startswith("server"))
    ask("scontrol", "requeue", gpu_job)
    start_again_now(gpu_job, restarts=1)
    asked = [job_fields(job) for job in (gpu_job, jobs["0"])]
    assert [(it["Partition"], it.get("TresPerNode")) for it in asked] == [
        ("gpu", "gres:gpu:1"),
        ("cpu", None),
    ]
    out, err = launcher.communicate()
    assert launcher.returncode == 0, out + err
    assert (server.starts, server.read("gpus"), server.is_gone) == (2, "0", True)
    assert queue_is_empty()
    for path in studies.output_dir.rglob("*"):
        assert not path.is_file() or server.read("key").encode() not in path.read_bytes()
