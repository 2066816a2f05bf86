"""Jobs that run with no launching process, as on a cluster."""

import asyncio
from contextlib import ExitStack

import pytest

from skillrc import InputError, analyze
from skillrc.store.records import Episode
from tests.support.mirroring import (
    ADDRESS,
    SMALL,
    but_for_the_address,
    client_processes,
    upload,
    wait_until,
)
from tests.support.server import completion, is_probe
from tests.support.studies import GPT, start

pytestmark = pytest.mark.slow
JOB = """
import pathlib, sys
from skillrc.launchers.job import run_episodes
from skillrc.store.folder import StudyFolder
folder = StudyFolder(pathlib.Path(sys.argv[1]))
run_episodes(folder, folder.newest_launch(), int(sys.argv[2]))
"""


@pytest.fixture
def start_job(studies):
    with ExitStack() as jobs:

        def start_job(number):
            job = jobs.enter_context(start("-c", JOB, studies.folder.path, number))
            jobs.callback(job.kill)
            return job

        yield start_job


class Gate:
    """Holds the executor's replies back once so many episodes have ended."""

    def __init__(self, server, folder, episodes):
        self.episodes, self._folder = episodes, folder
        server.intercept = lambda body: None if is_probe(body) else self._reply

    def ended(self):
        return len([*self._folder.reader(Episode)])

    async def _reply(self, _, answer):
        while self.ended() >= self.episodes:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return completion(answer())


def mirrored(wandb):
    return sum(cell.summary.get("episodes", 0) for cell in wandb.cells())


def test_metrics_arrive_live_and_another_job_takes_over(studies, server, wandb, start_job):
    sweep = (*GPT, *SMALL, "wandb.mode=online", "tasks=12", "jobs=2", "concurrency=2")
    studies.plan(*sweep)
    gate = Gate(server, studies.folder, episodes=3)
    jobs = {job.pid: job for job in map(start_job, range(2))}
    wait_until(lambda: mirrored(wandb) == gate.ended() >= 3)
    assert {(it.state, *it.fields["tags"]) for it in wandb.cells()} == {("running", "simulated")}
    first = client_processes(studies.folder)
    (holder,) = jobs.keys() & first.values()

    jobs.pop(holder).kill()
    wait_until(lambda: not first.keys() & client_processes(studies.folder).keys())
    gate.episodes = 8
    wait_until(lambda: mirrored(wandb) == gate.ended() >= 8)
    gate.episodes = 99
    (survivor,) = jobs.values()
    assert survivor.wait(120) == 0
    wait_until(lambda: not client_processes(studies.folder))

    local = studies.play(*sweep).results
    upload(studies.folder)
    assert [cell.state for cell in wandb.cells()] == ["finished", "finished"]
    for cell in wandb.cells():
        steps = [row["_step"] for row in cell.history]
        assert steps == sorted({row["episodes"] for row in cell.history})
        assert cell.history[-1]["running/score"] == pytest.approx(cell.summary["mean_score"])
    assert but_for_the_address(analyze(ADDRESS)) == local


def test_a_study_that_runs_again_is_not_pulled_as_it_was(studies, server, wandb, start_job):
    studies.play(*GPT, *SMALL)
    upload(studies.folder)
    studies.plan(*GPT, *SMALL, "wandb.mode=online", "tasks=6", "concurrency=1")
    Gate(server, studies.folder, episodes=7)
    start_job(0)
    wait_until(lambda: any(cell.state == "running" for cell in wandb.cells()))
    with pytest.raises(InputError, match="If the study is running, wait"):
        analyze(ADDRESS)


def test_a_hanging_server_holds_up_no_episode_and_no_job(studies, server, wandb, start_job):
    wandb.intercept = lambda operation: wandb.hang() if operation == "post_files" else None
    studies.plan(*GPT, *SMALL, "wandb.mode=online", "concurrency=1")
    gate = Gate(server, studies.folder, episodes=1)
    job = start_job(0)
    wait_until(lambda: "post_files" in wandb.operations)
    gate.episodes = 99
    assert job.communicate(timeout=120) == ("", "")
    assert (job.returncode, len(studies.folder.finished_keys())) == (0, 6)
    wait_until(lambda: not client_processes(studies.folder))
