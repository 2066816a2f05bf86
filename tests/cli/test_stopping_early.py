"""Stopping early through the real command, with a kill, and on a real Slurm."""

import os
import signal

import pytest

from skillrc.store.locks import lock
from skillrc.store.records import Call
from tests.support.outcomes import warning
from tests.support.served import until
from tests.support.server import Server
from tests.support.slurm import running_slurm
from tests.support.stopping import BOTH, answering, ask_questions, asked, repairs_most
from tests.support.studies import start

pytestmark = pytest.mark.slow


def test_a_killed_study_resumes_to_the_same_stop(studies, server):
    server.intercept, server.delay = answering(repairs_most), 0.05
    command = ask_questions(studies).command("jobs=2", "concurrency=2")
    launcher = start("launch.py", *command, start_new_session=True)
    until(lambda: len(asked(server)) > 24, launcher)
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.communicate()
    with lock(studies.folder, "jobs"):
        assert studies.folder.early_stop(studies.folder.plan()) is None

    results = studies.play().results
    assert (results["tasks"], results["complete"]) == (20, True)
    assert len(set(asked(server))) == len([*studies.folder.reader(Call)]) == 40
    assert len(asked(server)) <= 42


def test_a_slurm_job_does_not_wait_for_one_that_is_queued_behind_it(studies):
    with running_slurm(), Server() as openai, Server() as vllm:
        os.environ.update(OPENAI_BASE_URL=openai.url, OPENAI_API_KEY="sk-test-0123456789")
        os.environ["VLLM_BASE_URL"] = vllm.url
        openai.intercept = vllm.intercept = answering(repairs_most)
        done = ask_questions(studies).launch(*BOTH, "hydra/launcher=cluster", "jobs=1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "20 tasks, stopped early" in done.stdout
    assert (len(asked(openai)), len(asked(vllm))) == (40, 40)
    assert (
        warning(studies.results(), "stopped") in (studies.folder.path / "report.html").read_text()
    )
