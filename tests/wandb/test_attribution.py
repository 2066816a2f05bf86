import pytest

from skillrc import InputError, analyze
from skillrc.attribution.report import attribution_report
from skillrc.launchers.analysis import run_analysis
from skillrc.store.folder import StudyFolder
from skillrc.tracking.records import Address
from tests.support.attribution import RULES, Attributions
from tests.support.mirroring import mirror
from tests.support.studies import skillrc
from tests.support.wandb_files import read_run

pytestmark = pytest.mark.slow


def test_offline_an_attribution_is_one_run_even_before_its_first_episode(tmp_path):
    sums = Attributions(tmp_path)
    sums.plan("wandb.mode=offline")
    run_analysis(sums.design().folder, 1)
    run_analysis(sums.design().folder, 1)
    (run,) = map(read_run, sums.path.glob("wandb/offline-*/*.wandb"))
    assert (run["summary"]["complete"], run["exit_code"], run["tags"]) == (False, 1, ["simulated"])


def test_online_it_is_sent_once_with_its_test_and_without_the_skills_words(tmp_path, wandb):
    sums = Attributions(tmp_path)
    results, _ = sums.play()
    synced = skillrc("wandb", "sync", sums.path)
    address, of_the_test = synced.stdout.split()
    assert "/sums-test" in of_the_test
    (run,) = (it for it in wandb.runs.values() if it.config.get("attribution"))
    assert run.state == "finished"
    assert run.summary["test/simulated/low"] == results["test"][0]["low"]
    assert len(run.table("effects")) == len(RULES)
    assert run.summary["verdicts/simulated/hurts"] == 1
    assert "figures/forest" in run.summary
    for text in (*(rule[:20] for rule in RULES), "SKILL.md"):
        assert not any(text.encode() in body for body in wandb.received)
    wandb.operations.clear()
    mirror(attribution_report(results), StudyFolder(sums.path), Address.parse(address), online=True)
    assert "upsert_bucket" not in wandb.operations
    with pytest.raises(InputError, match="is an attribution"):
        analyze(address)
    assert skillrc("wandb", "workspace", address).returncode == 0
    assert "figures/forest" in wandb.views[0]["spec"]
