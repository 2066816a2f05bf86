"""W&B is down, hangs or refuses."""

import os

import pytest

from skillrc import InputError, analyze
from skillrc.launchers.analysis import MirrorError, run_analysis
from skillrc.tracking.records import WandbError
from tests.support.mirroring import ADDRESS, SMALL, client_processes, upload, wait_until
from tests.support.studies import skillrc
from tests.support.wandb_server import KEY, RefusalError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def impatient():
    os.environ["SKILLRC_WANDB_TIMEOUT"] = "8"


def test_a_server_that_is_down_costs_no_episode(studies):
    os.environ["WANDB_API_KEY"] = KEY
    done = studies.launch(*SMALL, "wandb.mode=online", "analysis.source=wandb")
    assert done.returncode == 0, done.stderr
    assert "Logging to W&B failed" in done.stderr
    assert studies.results()["complete"]
    pulled = skillrc("analyze", ADDRESS)
    assert (pulled.returncode, pulled.stdout, pulled.stderr.count("\n")) == (2, "", 1)
    assert "cannot be read from W&B" in pulled.stderr


def test_a_hang_at_exit_is_bounded_and_finds_the_results_on_disk(studies, wandb):
    on_disk = []

    def hang_when_finishing(operation):
        on_disk.append((studies.folder.path / "report.html").exists())
        if operation == "post_files":
            wandb.hang()

    wandb.intercept = hang_when_finishing
    studies.play(*SMALL, "wandb.mode=online")
    with pytest.raises(MirrorError, match="no progress in 8 s"):
        run_analysis(studies.folder, 1)
    assert set(on_disk) == {True}
    wait_until(lambda: not client_processes(studies.folder))
    written = b"".join(it.read_bytes() for it in studies.output_dir.rglob("*") if it.is_file())
    assert KEY.encode() not in written
    with pytest.raises(InputError, match="has no analysis"):
        analyze(ADDRESS)


def test_a_refused_upload_is_not_taken_for_success(studies, wandb):
    def refuse_files(operation):
        if operation == "put_run":
            raise RefusalError(403, "Over quota")

    wandb.intercept = refuse_files
    studies.play(*SMALL)
    with pytest.raises(WandbError, match="did not arrive whole"):
        upload(studies.folder)
    assert len(wandb.runs) == len(wandb.cells())


def test_a_wrong_key_gets_one_message_without_the_key(studies, wandb):
    os.environ["WANDB_API_KEY"] = wrong = KEY[::-1]
    studies.play(*SMALL)
    synced = skillrc("wandb", "sync", studies.folder.path)
    assert (synced.returncode, synced.stderr.count("\n")) == (1, 1)
    assert "credentials" in synced.stderr
    assert wrong not in synced.stderr
