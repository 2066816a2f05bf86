"""The real client, against a stand-in for its server."""

import json
import os
import shutil

import pytest

from skillrc import InputError, analyze
from skillrc.store.folder import StudyFolder
from skillrc.tracking.records import WandbError
from tests.support.mirroring import (
    ADDRESS,
    SMALL,
    but_for_the_address,
    invent_episodes,
    upload,
    without_advice,
)
from tests.support.outcomes import find, warning
from tests.support.studies import ARMS, GPT, skillrc
from tests.support.tokenizers import SKILL
from tests.support.wandb_server import KEY, Run


def test_a_study_comes_back_as_it_went(studies, wandb):
    local = studies.play(*SMALL, ARMS).results
    address = upload(studies.folder)
    shutil.rmtree(studies.output_dir)
    pulled = analyze(ADDRESS)
    assert but_for_the_address(pulled) == local
    assert pulled["sources"][0]["from"] == str(address)
    assert {(it.state, it.fields["groupName"]) for it in wandb.runs.values()} == {
        ("finished", "test")
    }
    for cell in wandb.cells():
        mean = find(local["means"], content=cell.config["content"])["mean"]
        assert sum(row["score"] for row in cell.table("outcomes")) / 3 == pytest.approx(mean)
        artifact = find(wandb.artifacts.values(), artifactCollectionName=f"outcomes-{cell.id}")
        assert artifact["state"] == "COMMITTED"
        assert json.loads(artifact["files"]["data.json"])["format"] == cell.config["format"] == 1
    shown = [row["estimate"] for row in wandb.analysis().table("effects")]
    assert shown == [row["estimate"] for row in local["effects"]]


@pytest.mark.slow
def test_a_launch_analyses_from_wandb_and_shares_nothing_private(studies, server, vllm, wandb):
    secrets = [os.environ["OPENAI_API_KEY"], KEY, "key-in-an-override", "key-in-a-remote"]
    os.environ["WANDB_GIT_REMOTE_URL"] = f"{wandb.url}/{secrets[3]}.git"
    done = studies.launch(
        *GPT,
        *SMALL,
        "executor=gpt,qwen",
        f"executors.qwen.api_key={secrets[2]}",
        "wandb.mode=null",
        "analysis.source=wandb",
    )
    assert (done.returncode, "W&B" in done.stderr) == (0, False), done.stderr
    results, analysis = studies.results(), wandb.analysis()
    assert results["sources"][0]["from"].startswith(f"{ADDRESS}@")
    assert but_for_the_address(results) == analyze(studies.folder.path)
    (gap,) = analysis.table("gaps")
    assert (gap["executor"], gap["low"]) == ("qwen (simulated)", results["gaps"][0]["low"])
    forest = analysis.files[analysis.summary["figures/forest"]["path"]]
    assert forest == (studies.folder.path / "figures/forest.png").read_bytes()

    sent = b"".join(wandb.received)
    written = b"".join(it.read_bytes() for it in studies.output_dir.rglob("*") if it.is_file())
    assert [it for it in secrets if it.encode() in sent + written] == []
    private = [SKILL[0][:30], "Your task is to", "launch.py", "tokenizer=words"]
    assert [it for it in private if it.encode() in sent] == []

    report = studies.output_dir / "pulled"
    shown = skillrc("analyze", ADDRESS, "--json", "--out", report)
    assert without_advice(json.loads(shown.stdout)) == without_advice(results)
    folders = (report, studies.folder.path)
    assert len({(it / "outcomes.csv").read_bytes() for it in folders}) == 1
    # Only the folder knows the benchmark's limits and how the skill was sent.
    pulled, own = ((it / "methods.md").read_text().split("Effects are means") for it in folders)
    assert (pulled[1], "in 12 scored episodes" in pulled[0]) == (own[1], True)


@pytest.mark.slow
@pytest.mark.long
def test_a_sweep_of_many_pages_with_a_retried_cell(studies, wandb):
    sweep = (ARMS, "executor.seed=0,1,2,3,4,5,6", "presentation=bm25,as_written", "repeats=7")
    plan = studies.plan(*sweep)
    keys = [slot.key for slot in plan.slots()]
    broken = [f"{plan.cells[-1].keys[4]}-{repeat}" for repeat in range(2)]
    invent_episodes(studies.folder, keys, broken=broken)
    upload(studies.folder)
    failed = [it for it in wandb.cells() if it.state == "failed"]
    assert [it.summary["episodes"] for it in failed] == [82]
    unfinished = analyze(ADDRESS)
    assert but_for_the_address(unfinished) == analyze(studies.folder.path)
    assert "The server went away" in warning(unfinished, "unfinished")

    invent_episodes(studies.folder, broken)
    upload(studies.folder)
    assert len(wandb.cells()) == 126
    assert sum(it.summary["episodes"] for it in wandb.cells()) == 10_584
    assert {it.state for it in wandb.runs.values()} == {"finished"}
    steps = [row["_step"] for row in failed[0].history]
    assert (steps, steps[-1]) == (sorted(set(steps)), 84)
    wandb.operations.clear()
    assert but_for_the_address(analyze(ADDRESS)) == analyze(studies.folder.path)
    assert wandb.operations.count("runs") == 2


@pytest.mark.slow
def test_a_cell_longer_than_a_table_comes_back_whole(studies, wandb):
    plan = studies.plan("content=none,true", "demo_pair=01", "repeats=850")
    invent_episodes(studies.folder, [slot.key for slot in plan.slots()])
    upload(studies.folder)
    assert len(wandb.cells()[0].table("outcomes")) == 10_000
    pulled = analyze(ADDRESS)
    assert [row["episodes"] for row in pulled["means"]] == [10_200, 10_200]
    assert but_for_the_address(pulled) == analyze(studies.folder.path)


@pytest.mark.slow
def test_an_enlarged_study_keeps_its_runs_and_an_old_copy_cannot_undo_it(studies, wandb, tmp_path):
    studies.play(*SMALL)
    upload(studies.folder)
    before, old = set(wandb.runs), shutil.copytree(studies.folder.path, tmp_path / "old")
    local = studies.play(*SMALL, "tasks=5", "env.max_steps=9,30").results
    upload(studies.folder)
    with pytest.raises(WandbError, match="it has launch 2 of this study"):
        upload(StudyFolder(old))
    assert (before < set(wandb.runs), len(wandb.cells())) == (True, 4)
    assert but_for_the_address(analyze(ADDRESS)) == local
    assert warning(local, "enlarged")
    assert "effects/simulated/gain/estimate" not in wandb.analysis().summary


@pytest.mark.slow
def test_two_studies_of_one_name_are_never_mixed(studies, wandb, tmp_path):
    first = studies.play(*SMALL).results
    second = studies.play(*SMALL, "executor.base_rate=0", f"output_dir={tmp_path}").results
    addresses = [str(upload(it)) for it in (studies.folder, StudyFolder(tmp_path / "test"))]
    foreign = Run("lab", "skillrc", "foreign", {"groupName": "test", "jobType": "train"})
    wandb.runs[foreign.path] = foreign
    with pytest.raises(InputError, match=f"several studies.*{addresses[0]}.*{addresses[1]}"):
        analyze(ADDRESS)
    assert [but_for_the_address(analyze(it)) for it in addresses] == [first, second]
    assert first["means"] != second["means"]
    for wrong, problem in [
        ("wandb://lab/skillrc/tset", r"has no study tset\. Did you mean test"),
        ("wandb://lab/other/test", "has no project lab/other"),
        (f"{ADDRESS}@0", "names no study"),
    ]:
        with pytest.raises(InputError, match=problem):
            analyze(wrong)


@pytest.mark.slow
def test_sync_mends_a_deleted_run_and_a_damaged_file(studies, wandb):
    local = studies.play(*SMALL, ARMS).results
    upload(studies.folder)
    deleted, damaged, _ = wandb.cells()
    wandb.delete(deleted)
    name = f"skillrc-{damaged.summary['data']}.json"
    damaged.files[name] = damaged.files[name].replace(b'"won",1.0', b'"won",0.0')
    with pytest.raises(InputError, match=r"lacks 2 of its 3 cells.*is missing.*wandb sync"):
        analyze(ADDRESS)
    os.environ["SKILLRC_WANDB_TIMEOUT"] = "10"
    upload(studies.folder)
    assert but_for_the_address(analyze(ADDRESS)) == local


@pytest.mark.slow
def test_the_workspace_shows_what_the_runs_hold(studies, wandb):
    studies.play(*SMALL)
    assert skillrc("wandb", "sync", studies.folder.path).returncode == 0
    for study in (studies.folder.path, ADDRESS):
        saved = skillrc("wandb", "workspace", study)
        assert saved.stdout.startswith(f"{wandb.url}/lab/skillrc?nw="), saved.stderr
    view, cell, analysis = wandb.views[-1], wandb.cells()[0], wandb.analysis()
    assert view["displayName"] == "test (simulated)"
    spec = json.loads(view["spec"])["section"]
    assert cell.config["study_id"] in json.dumps(spec["runSets"][0]["filters"])
    sections = {it["name"]: it["panels"] for it in spec["panelBankConfig"]["sections"]}
    assert list(sections) == ["Success", "Effects", "Cost", "Tasks"]
    assert sections["Success"][0]["config"]["groupBy"] == "arm.value"
    for config in (panel["config"] for panels in sections.values() for panel in panels):
        assert {*config.get("metrics", ())} <= cell.summary.keys()
        assert {*config.get("mediaKeys", ())} <= analysis.summary.keys()
        assert config.get("groupBy", "arm").removesuffix(".value") in cell.config
    for table in ("means", "effects", "gaps", "warnings", "tasks"):
        assert f'"val":"{table}"' in view["spec"]
        assert analysis.summary[table]["_type"] == "table-file"
    assert {"task", "none", "true", "gain"} < analysis.table("tasks")[0].keys()
    assert skillrc("wandb", "workspace", "wandb://lab/skillrc/other").returncode == 2
