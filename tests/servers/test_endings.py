"""Slurm jobs' endings, on a network file system that is slow to show them."""

import os
from pathlib import Path

import pytest

from skillrc.store.records import Ending, Submission
from skillrc.study.status import lost_jobs, wait_for_endings


class Nfs:
    """A simulated client. As nfs(5) says under lookupcache, it remembers that a name was absent
    until it sees a change in the folder. Otherwise that takes `stale_seconds`."""

    def __init__(self, monkeypatch, *, may_chmod, stale_seconds):
        self.absent, self.slept = set(), 0
        read_bytes = Path.read_bytes

        def read(path):
            if path in self.absent or not path.exists():
                self.absent.add(path)
                raise FileNotFoundError(path)
            return read_bytes(path)

        def chmod(folder, mode):
            if not may_chmod:
                raise PermissionError(folder)
            self.absent = {it for it in self.absent if it.parent != folder}

        def sleep(seconds):
            self.slept += seconds
            if self.slept >= stale_seconds:
                self.absent.clear()

        monkeypatch.setattr(Path, "read_bytes", read)
        monkeypatch.setattr(Path, "chmod", chmod)
        monkeypatch.setattr("time.sleep", sleep)


@pytest.fixture
def folder(studies, tmp_path):
    studies.plan("content=none")
    (squeue := tmp_path / "squeue").touch(mode=0o755)
    os.environ["PATH"] = f"{squeue.parent}:{os.environ['PATH']}"
    submission = Submission(user=0, logs=str(tmp_path), command="", ids={"analysis": "7"})
    studies.folder.write_note(1, "slurm", submission)
    return studies.folder


@pytest.mark.parametrize(("may_chmod", "waited"), [(True, 0), (False, 20)])
def test_a_job_whose_ending_was_looked_for_too_early_is_not_lost(
    folder, monkeypatch, may_chmod, waited
):
    nfs = Nfs(monkeypatch, may_chmod=may_chmod, stale_seconds=20)
    assert folder.read_note(1, "ended-analysis", Ending) is None
    folder.write_note(1, "ended-analysis", Ending())
    assert folder.read_note(1, "ended-analysis", Ending) is None
    wait_for_endings(folder, 1)
    assert (lost_jobs(folder, 1, {}), nfs.slept) == ([], waited)


def test_a_job_that_wrote_no_ending_is_lost_after_the_wait(folder, monkeypatch):
    nfs = Nfs(monkeypatch, may_chmod=True, stale_seconds=60)
    wait_for_endings(folder, 1)
    assert "ended without a word" in lost_jobs(folder, 1, {})[0]
    assert nfs.slept == 15
