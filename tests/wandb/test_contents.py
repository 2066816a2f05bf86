"""What goes to W&B and what is made of it again, without the client in between."""

import json
import os

import pytest

from skillrc import InputError, analyze
from skillrc.audit.results import analyze_study
from skillrc.audit.wandb import audit_runs
from skillrc.base.hashing import digest
from skillrc.launchers.analysis import check_wandb
from skillrc.sources.studies import join_studies, read_study
from skillrc.sources.wandb import study_of
from skillrc.tracking.cells import Naming
from skillrc.tracking.process import default_mode
from skillrc.tracking.records import Address, Listed, Pulled
from tests.support.mirroring import (
    ADDRESS,
    SMALL,
    but_for_the_address,
    invent_episodes,
    without_advice,
)
from tests.support.outcomes import find, warning
from tests.support.server import failure
from tests.support.studies import ARMS, GPT, design_of, write_skill
from tests.support.tokenizers import SKILL


def runs_of(folder):
    return audit_runs(analyze_study(read_study(folder)), folder)


def listed(upload, launch=1, **changes):
    config = {**upload.heading.config, "part": upload.heading.part, "launch": launch}
    fields = {"config": config, "summary": {"data": digest(upload.data)}, "data": upload.data}
    return Listed(id=upload.heading.part, state="finished", **{**fields, **changes})


def read_back(runs):
    return study_of(Pulled(address=Address.parse(ADDRESS), runs=runs))


def test_a_capped_study_keeps_its_rule_seed_and_warnings(studies, server):
    rule = ("analysis.interval=bootstrap", "analysis.resamples=1000", "analysis.margin=0.2")
    local = studies.play(*GPT, ARMS, *rule, "seed=5", "demo_pair=01", "max_cost=0.015")
    pulled = analyze_study(read_back([*map(listed, reversed(runs_of(studies.folder)))]))
    assert warning(local.results, "capped")
    assert 1 < local.results["tasks"] < 12
    assert without_advice(but_for_the_address(pulled.results)) == without_advice(local.results)
    assert pulled.outcomes.table.equals(local.outcomes.table)


def test_the_runs_add_up_to_the_report_even_when_it_is_cut_off(studies):
    plan = studies.plan("content=none,true", "presentation=bm25,as_written", "tasks=6")
    keys = [slot.key for slot in plan.slots()]
    invent_episodes(studies.folder, keys[:-11])
    *cells, analysis = runs_of(studies.folder)
    results = analyze(studies.folder.path)
    assert len(results["means"]) == 4
    for row in results["means"]:
        arm = f"simulated, {row['content']}, presentation={row['where']['presentation']}"
        scores = [it.summary["mean_score"] for it in cells if it.heading.config["arm"] == arm]
        assert sum(scores) / 3 == pytest.approx(row["mean"])
    assert sum(it.summary["cost"] for it in cells) == pytest.approx(results["executors"][0]["cost"])
    assert all(run.failed for run in [*cells, analysis])
    assert len(analysis.tables["tasks"].rows) == sum(it["tasks"] for it in results["effects"])


def test_runs_that_do_not_fit_together_are_refused(studies):
    plan = studies.plan(*SMALL)
    keys = [slot.key for slot in plan.slots()]
    invent_episodes(studies.folder, keys[:4])
    _, early, early_analysis = runs_of(studies.folder)
    invent_episodes(studies.folder, keys[4:])
    none, true, analysis = runs_of(studies.folder)
    newer = analysis.model_copy(update={"data": json.dumps({"format": 2})})
    for others, problem in [
        ([listed(analysis)], "lacks 1 of its 2 cells: the run of simulated true .* is missing"),
        ([listed(early), listed(analysis)], "not the one that was analysed"),
        ([listed(true), listed(early_analysis)], "not the one that was analysed"),
        ([listed(true, data=None), listed(analysis)], "damaged"),
        ([listed(true, launch=2), listed(analysis)], "has gone on since its last analysis"),
        ([listed(true)], "has no analysis"),
        ([listed(true), listed(newer)], "format 2.*Upgrade"),
    ]:
        with pytest.raises(InputError, match=problem):
            read_back([listed(none), *others])


def test_a_pulled_study_joins_others_as_its_folder_would(studies):
    other = read_study(studies.play(*SMALL, "study=other").outcomes.studies[0][0])
    studies.play(*SMALL)
    pulled, local = read_back([*map(listed, runs_of(studies.folder))]), read_study(studies.folder)
    assert join_studies([pulled, other]).table.equals(join_studies([local, other]).table)
    with pytest.raises(InputError, match="the same study"):
        join_studies([pulled, local])


def test_neither_the_skill_nor_what_a_server_echoes_is_shared(studies, server, tmp_path):
    skill = write_skill(tmp_path / "own.jsonl", [*SKILL[:4], "Xylophone"])
    server.intercept = lambda body: (
        failure(400, f"Bad input {SKILL[0]}")
        if SKILL[0] in body["messages"][0]["content"]
        else None
    )
    local = studies.play(*GPT, *SMALL, ARMS, f"skill={skill}").results
    runs = runs_of(studies.folder)
    sent = "".join(run.model_dump_json() for run in runs)
    assert SKILL[0][:30] in json.dumps(local)
    assert SKILL[0][:30] not in sent
    assert "Xylophone" not in sent
    pulled = analyze_study(read_back([*map(listed, runs)])).results
    assert [it["kind"] for it in pulled["warnings"]] == [it["kind"] for it in local["warnings"]]
    assert "answered 400" in warning(pulled, "unfinished")
    assert find(pulled["effects"], effect="context") == find(local["effects"], effect="context")
    assert runs[0].heading.name == "gpt (simulated), none, pair 01"


def test_ids_survive_enlargement_and_a_newly_swept_setting(studies):
    studies.play(*SMALL)
    before = Naming(studies.folder, studies.folder.plan())
    studies.plan(*SMALL, ARMS, "tasks=4", "repeats=2", "env.max_steps=9,30")
    plan = studies.folder.plan()
    after = Naming(studies.folder, plan)
    ids = {
        (cell.levels["content"], cell.levels["env.max_steps"]): name
        for cell, name in zip(plan.cells, after.cell_ids, strict=True)
    }
    assert after.study_id == before.study_id
    assert [ids["none", "30"], ids["true", "30"]] == before.cell_ids
    assert len(set(after.cell_ids)) == 6
    assert after.cell(0, simulated=True).config["env_max_steps"] == "9"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["analysis.source=wandb", "wandb.mode=null"], "needs the runs online, but W&B is offline"),
        (["analysis.source=wandb", "wandb.mode=disabled"], "but W&B is disabled"),
        (["wandb.mode=offline", "wandb.project=a/b"], 'no project named "a/b"'),
    ],
)
def test_what_cannot_work_is_refused_before_the_launch(studies, arguments, problem):
    with pytest.raises(InputError, match=problem):
        check_wandb(design_of(*studies.command(*arguments)))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("wandb://lab/test", "Write wandb://ENTITY/PROJECT/STUDY"),
        ("wandb:/lab/skillrc/test", "Write wandb://ENTITY/PROJECT/STUDY"),
        (ADDRESS, "needs a login"),
    ],
)
def test_a_pull_needs_an_address_and_a_login(source, problem):
    with pytest.raises(InputError, match=problem):
        analyze(source)


def test_wandb_is_offline_unless_logged_in(tmp_path):
    def log_in(host):
        (tmp_path / "netrc").write_text(f"machine {host}\n  login user\n  password {'0' * 40}\n")

    assert default_mode() == "offline"
    os.environ.update(NETRC=str(tmp_path / "netrc"), WANDB_CONFIG_DIR=str(tmp_path))
    url = os.environ.pop("WANDB_BASE_URL")
    for hosted in ("api.wandb.ai", "api.forge.coreweave.com"):
        log_in(hosted)
        assert default_mode() == "online"
    (tmp_path / "settings").write_text(f"[default]\nbase_url = {url}\n")
    assert default_mode() == "offline"
    log_in(url.removeprefix("http://"))
    assert default_mode() == "online"
    os.environ["WANDB_MODE"] = "offline"
    assert default_mode() == "offline"
