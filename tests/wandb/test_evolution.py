import json
import shutil

import pytest

from skillrc import InputError, analyze
from skillrc.evolve.report import evolution_report
from skillrc.evolve.results import analyze_evolution
from skillrc.launchers.analysis import run_analysis
from skillrc.store.folder import StudyFolder
from skillrc.tracking.cells import history
from skillrc.tracking.process import live_mirror
from skillrc.tracking.records import Address
from tests.support.evolution import DEPOT, evolve
from tests.support.mirroring import ADDRESS, mirror, wait_until, without_figures
from tests.support.studies import design_of, skillrc
from tests.support.wandb_files import read_run
from tests.support.wandb_server import KEY

SMALL = ("method=one_shot,gso", "tasks=30")
WHERE = Address(entity=None, project="skillrc", study="test")
SPLITS = ("train", "validation", "held_out")


def upload(folder, *, online=True):
    results = analyze_evolution([folder]).results
    mirror(without_figures(evolution_report(results)), folder, WHERE, online)
    return {it["method"]: it for it in results["methods"]}


def method_runs(wandb):
    return {it.config["method"]: it for it in [*wandb.runs.values()] if "method" in it.config}


def steps(wandb):
    return {name: [row["round"] for row in it.history] for name, it in method_runs(wandb).items()}


@pytest.mark.parametrize("weights", ["task", "family"])
def test_the_rows_have_the_reports_means(tmp_path, weights):
    rounds = evolve(
        tmp_path, "method=one_shot", "tasks=30", "rounds=1", f"analysis.weights={weights}"
    )
    folder = StudyFolder(tmp_path / "test")
    (method,) = analyze_evolution([folder]).results["methods"]
    _, row = history(folder.require_plan(), rounds["one-shot"])
    for split in SPLITS:
        assert row[split] == pytest.approx(method["rounds"][1][split])
        assert row[f"gain/{split}"] == pytest.approx(
            method["checkpoint"]["gains"][split]["estimate"]
        )


def test_an_evolution_study_is_not_analysed_from_wandb():
    with pytest.raises(InputError, match="is for audits"):
        design_of(*DEPOT, "method=one_shot", "analysis.source=wandb")


@pytest.mark.slow
def test_offline_each_method_has_one_run_however_often_it_is_resumed(tmp_path):
    folder = StudyFolder(tmp_path / "test")
    evolve(tmp_path, *SMALL, "rounds=1")
    upload(folder, online=False)
    evolve(tmp_path, *SMALL, "rounds=2", "wandb.mode=offline")
    shutil.rmtree(folder.path / "checkpoints")
    run_analysis(folder, 2)
    assert (folder.path / "checkpoints/02/gso/SKILL.md").is_file()
    paths = sorted(folder.path.glob("wandb/offline-*/*.wandb"))
    upload(folder, online=False)
    assert sorted(folder.path.glob("wandb/offline-*/*.wandb")) == paths
    runs = {it["config"].get("method"): it for it in map(read_run, paths)}
    assert len(paths) == len(runs) == 3
    for method in json.loads((folder.path / "evolution.json").read_text())["methods"]:
        run = runs[method["method"]]
        assert [row["round"] for row in run["history"]] == [0, 1, 2]
        assert run["summary"]["retention/estimate"] == method["retention"]
        assert (run["tags"], run["exit_code"]) == (["simulated"], 0)
    assert len([*folder.path.glob("wandb/offline-*/files/media/images/figures/*.png")]) == 3


@pytest.mark.slow
def test_online_each_round_is_sent_once_live_or_later_and_no_text_is(tmp_path, wandb):
    folder = StudyFolder(tmp_path / "test")
    evolve(tmp_path, *SMALL, "rounds=1")
    upload(folder)
    evolve(tmp_path, *SMALL, "rounds=2")
    with live_mirror(folder, 2, WHERE):
        wait_until(lambda: steps(wandb) == {"one-shot": [0, 1, 2], "gso": [0, 1, 2]})
        wait_until(lambda: method_runs(wandb)["gso"].state == "finished")
    assert method_runs(wandb)["gso"].summary.get("reported/round") is None
    evolve(tmp_path, *SMALL, "rounds=3")
    synced = skillrc("wandb", "sync", folder.path)
    assert synced.stdout.startswith(ADDRESS), synced.stderr
    wandb.operations.clear()
    methods = upload(folder)
    assert "upsert_bucket" not in wandb.operations
    assert steps(wandb) == {"one-shot": [0, 1, 2, 3], "gso": [0, 1, 2, 3]}
    assert (len(wandb.runs), wandb.cells()) == (3, [])
    for name, run in method_runs(wandb).items():
        reported = methods[name]["checkpoint"]
        assert (run.fields["displayName"], run.state) == (f"{name} (simulated)", "finished")
        assert run.summary["reported/round"] == reported["round"]
        assert run.summary["retention/low"] == reported["retention"]["low"]
        assert run.history[3]["rollouts"] == methods[name]["effort"]["rollouts"]
    assert len(wandb.analysis().table("methods")) == 2
    assert {"figures/curves", "figures/methods"} <= wandb.analysis().summary.keys()
    for text in (b" dock", b"Task interpretation", KEY.encode()):
        assert not any(text in body for body in wandb.received)
    with pytest.raises(InputError, match="is an evolution study"):
        analyze(ADDRESS)
    assert skillrc("wandb", "workspace", ADDRESS).returncode == 0
    assert "gain/held_out" in wandb.views[0]["spec"]
