"""What each format has stored opens and resumes for good. If this fails, mend the code."""

import csv
import hashlib
import importlib
import json
import os
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from skillrc import InputError, analyze
from skillrc.base.stored_names import IMPORT_PATHS, stored_name
from skillrc.config.conf import CONF
from skillrc.config.project import with_project
from skillrc.evolve import methods
from skillrc.evolve.forms import _schema
from skillrc.store.folder import StudyFolder
from skillrc.study.design import Design
from tests.fixtures.write import COMMANDS, identities, printed
from tests.support.stored import (
    FIXTURES,
    STORED,
    as_recorded,
    enter,
    files,
    leave_unfinished,
    make_newer,
    records,
    skillrc,
)
from tests.support.studies import ROOT, design_of

RESULTS = {
    "audit": "results.json",
    "evolution": "evolution.json",
    "stopped": "results.json",
    "attribution": "attribution.json",
    "gpt_games": "results.json",
    "gpt_judged": "results.json",
    "gpt_evolution": "evolution.json",
    # Ranked with an endpoint's embeddings, which a resume must not buy again.
    "dense": "results.json",
    # An audit of GSO's and ExpeL's checkpoints, which prepare a skill for each task.
    "prepared": "results.json",
}
FORMATS = sorted(FIXTURES.glob("format-*"))
every_study = pytest.mark.parametrize(
    ("stored", "name"),
    [
        pytest.param(it, name, id=f"{it.name}-{name}")
        for it in FORMATS
        for name in RESULTS
        if it == STORED or (it / name).exists()
    ],
)
# The size of a study yet to be run follows today's rule for a verdict.
FREE_TO_CHANGE = ("format", "message", "sentence", "fresh_study")
REMOVED = ("verdict_holm", "reading_holm", "near_miss")
"""`CHANGELOG.md` says what takes their place."""


def assert_holds(now, stored, where="results"):
    """A release may add fields and reword sentences, and libraries differ in the last digits."""
    if isinstance(stored, dict):
        for key in stored.keys() - {*FREE_TO_CHANGE, *REMOVED}:
            assert_holds(now[key], stored[key], f"{where}.{key}")
    elif isinstance(stored, list):
        assert len(now) == len(stored), where
        for n, pair in enumerate(zip(now, stored, strict=True)):
            assert_holds(*pair, f"{where}[{n}]")
    else:
        assert now == (pytest.approx(stored, 1e-5) if isinstance(stored, float) else stored), where


def stored_results(name, stored=STORED):
    (path,) = stored.glob(f"{name}/outputs/*/{RESULTS[name]}")
    return json.loads(path.read_bytes())


def replies(study):
    calls = records(study, "calls")
    return Counter((it["episode"], it["prompt_hash"], it["reply"]["text"]) for it in calls)


@every_study
def test_it_opens_with_the_stored_results_and_is_left_as_it_was(
    stored, name, tmp_path, monkeypatch
):
    study = enter(name, tmp_path, monkeypatch, stored)
    before = files(study)
    assert_holds(analyze(study), stored_results(name, stored))

    status = json.loads(skillrc("status", study, "--json"))
    assert (status["state"], bool(status["early_stop"])) == ("finished", name == "stopped")
    last, transcript = records(study, "episodes")[-1], records(study, "transcripts")[-1]
    last.pop("line", None)  # the log's own stamp
    shown = json.loads(skillrc("episode", study, last["key"]))
    assert_holds(shown, last | {"turns": transcript["turns"]}, "episode")
    assert shown["prompts"][0]["user"] == transcript["prompts"][0]["added"]
    # `verify` and `skill distill` go by the settings of old launches.
    assert Design.model_validate(StudyFolder(study).launch(1).design).study == study.name
    assert files(study) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_what_a_command_prints_for_programs_keeps_its_fields(command, tmp_path, monkeypatch):
    enter("audit", tmp_path, monkeypatch)
    stored = json.loads((STORED / "commands.json").read_bytes())
    for row in stored[command]["effects"] if command.startswith("power") else ():
        for goal in row["goals"]:
            if goal["goal"] in ("equivalent", "no_worse") and not row["sd"]:
                # Ties must now rule out rare changes too: 0.95 ** 63 is the first under 4%.
                goal |= {"tasks": 63, "tasks_low": 63, "episodes": 126}
    assert_holds(printed(command), stored[command], command)


@pytest.mark.slow
def test_other_clusters_under_the_same_ids_are_refused(tmp_path, monkeypatch):
    study = enter("audit", tmp_path, monkeypatch)
    heading, *rows = Path("sums.csv").read_text().splitlines()
    Path("sums.csv").write_text("\n".join([f"{heading},cluster", *(f"{it},one" for it in rows)]))
    with pytest.raises(InputError, match=r"in the cluster 'sum.', which is now 'one'"):
        skillrc("run", f"study={study.name}")


@pytest.mark.slow
def test_a_new_study_grades_the_first_releases_replies_anew(tmp_path, monkeypatch):
    study = enter("audit", tmp_path, monkeypatch)
    for log in study.glob("episodes/*.jsonl"):
        log.write_text(log.read_text().replace('"score":1.0', '"score":0.0'))
    skillrc("run", "study=anew", f"reuse={study.name}")
    assert replies(study.parent / "anew") == replies(study)
    assert all(it["reused"] for it in records(study.parent / "anew", "calls"))
    assert_holds(analyze(study.parent / "anew")["means"], stored_results("audit")["means"])


def test_its_table_alone_gives_the_same_effects():
    (table,) = STORED.glob("audit/outputs/*/outcomes.csv")
    assert_holds(analyze(table)["effects"], stored_results("audit")["effects"])


@pytest.mark.slow
@every_study
def test_the_same_command_buys_nothing(stored, name, tmp_path, monkeypatch):
    study = enter(name, tmp_path, monkeypatch, stored)
    before = files(study)
    with as_recorded() as bought:
        skillrc("run")
    assert not bought
    assert [*study.parent.iterdir()] == [study]
    after = files(study)
    assert before.items() <= after.items()
    added = {path.relative_to(study).parts[0] for path in after.keys() - before.keys()}
    assert added == {"launches", "locks"}
    assert_holds(analyze(study), stored_results(name, stored))


@pytest.mark.slow
@every_study
def test_an_unfinished_copy_buys_only_the_rest(stored, name, tmp_path, monkeypatch):
    study = enter(name, tmp_path, monkeypatch, stored)
    whole, checkpoints = replies(study), files(study / "checkpoints")
    leave_unfinished(study)
    assert 0 < replies(study).total() < whole.total()
    assert json.loads(skillrc("status", study, "--json"))["state"] == "stopped"
    missing = whole.total() - replies(study).total()
    with as_recorded() as bought:
        skillrc("run")
    assert len(bought) == (missing if name.startswith("gpt") else 0)
    assert replies(study) == whole
    assert_holds(analyze(study), stored_results(name, stored))
    assert files(study / "checkpoints").keys() == checkpoints.keys()


def test_a_study_that_an_outage_stopped_half_way_buys_only_the_rest(tmp_path, monkeypatch):
    """`halfway` is `gpt_games`, with a server that failed in the middle of a game."""
    study = enter("halfway", tmp_path, monkeypatch)
    (whole,) = STORED.glob("gpt_games/outputs/*")
    assert_holds(analyze(study), json.loads((study / "results.json").read_bytes()))
    missing = replies(whole) - replies(study)
    with as_recorded() as bought:
        skillrc("run")
    assert len(bought) == missing.total() > 0
    assert replies(study) == replies(whole)
    expected = stored_results("gpt_games")
    del expected["sources"][0]["frozen_at"], expected["sources"][0]["hash"]
    assert_holds(analyze(study), expected)


def test_a_gpt_study_keeps_a_model_that_gpt_no_longer_names(tmp_path, monkeypatch, capsys):
    enter("gpt_games", tmp_path, monkeypatch)
    assert design_of(*with_project(["study=new"])).executors["gpt"].config["model"] != "gpt-4o-mini"
    with as_recorded() as bought:
        skillrc("run")
    assert not bought
    assert re.search(
        r"keeps actions=as_written, .*executor.model=gpt-4o-mini, .*executor.max_tokens=256",
        capsys.readouterr().out,
    )


@pytest.mark.slow
def test_an_evolution_replays_its_rounds_and_goes_on_from_them(tmp_path, monkeypatch):
    study = enter("evolution", tmp_path, monkeypatch)
    before = replies(study)
    skillrc("run", "rounds=3")
    assert {it: count for it, count in replies(study).items() if it in before} == before
    pairs = zip(analyze(study)["methods"], stored_results("evolution")["methods"], strict=True)
    for now, stored in pairs:
        assert len(now["rounds"]) == 4
        assert_holds(now["rounds"][:3], stored["rounds"])


@pytest.mark.slow
def test_a_real_launch_finishes_it_and_writes_the_same_numbers(tmp_path, monkeypatch):
    def scores():
        with (study / "outcomes.csv").open(newline="") as file:
            return [(row["episode"], row["score"]) for row in csv.DictReader(file)]

    study = enter("stopped", tmp_path, monkeypatch)
    whole, before = replies(study), scores()
    leave_unfinished(study)
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, ROOT / "launch.py"], env=env, check=True)
    assert (replies(study), scores()) == (whole, before)
    assert_holds(json.loads((study / "results.json").read_bytes()), stored_results("stopped"))


@pytest.mark.slow
@pytest.mark.parametrize("folder", FORMATS, ids=lambda it: it.name)
def test_other_studies_keep_their_keys_and_names(folder):
    stored = json.loads((folder / "identities.json").read_bytes())
    assert {name: it for name, it in identities().items() if name in stored} == stored


def test_the_refiner_is_sent_the_same_schemas():
    """A reply model's name, fields and docstring are in the prompt, and so in each call's key."""
    found = {}
    for module in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        found |= vars(importlib.import_module(module.name))
    stored = json.loads((STORED / "schemas.json").read_bytes())
    hashes = {name: hashlib.sha256(_schema(found[name]).encode()).hexdigest() for name in stored}
    assert {name: it[:12] for name, it in hashes.items()} == stored


def test_every_stored_name_is_of_a_class_and_every_class_in_conf_has_one():
    for name, path in IMPORT_PATHS.items():
        assert pkgutil.resolve_name(path).__name__ == name.rpartition(".")[2]
    configs = "".join(it.read_text("utf-8") for it in CONF.rglob("*.yaml"))
    targets = set(re.findall(r"_target_: (skillrc\.[\w.]+)", configs))
    assert len(targets) >= 30
    assert {*map(stored_name, targets)} <= IMPORT_PATHS.keys()


@every_study
def test_every_record_carries_its_format(stored, name):
    formats = set()
    for path in stored.glob(f"{name}/outputs/**/*.json*"):
        text = path.read_bytes()
        for record in text.splitlines() if path.suffix == ".jsonl" else [text]:
            formats.add(json.loads(record)["format"])
    assert f"format-{max(formats)}" == stored.name


LOOKING = ["status {study}", "analyze {study}", "episode {study} {key}"]
JUDGING = ["gate {study}", "power {study}"]
COPYING = ["wandb sync {study}", "skill distill --from {study}", "verify {study}"]
READERS = [
    ("audit", "outputs/*/plans/*", [*LOOKING, *JUDGING, *COPYING, "cancel {study}"]),
    ("stopped", "outputs/*/plans/*", ["run", "run study=new reuse={study}"]),
    ("stopped", "outputs/*/launches/*.json", ["status {study}", *COPYING, "run"]),
    ("stopped", "outputs/*/episodes/*", [*LOOKING, *JUDGING, "verify {study}", "run"]),
    ("stopped", "outputs/*/calls/*", ["status {study}", "run"]),
    ("stopped", "outputs/*/transcripts/*", ["episode {study} {key}"]),
    ("stopped", "outputs/*/outcomes.csv", ["analyze {path}"]),
    ("stopped", "outputs/*/looks/*/*", ["status {study}", "analyze {study}", *JUDGING, "run"]),
    ("stopped", "skillrc.yaml", ["run", "gate {study.name}"]),
    ("stopped", "rules.jsonl", ["skill show {path}", "skill lint {path}", "run"]),
    ("stopped", "rules.jsonl", ["skill control {path} --kind placebo --tokenizer words"]),
    ("evolution", "outputs/*/rounds/gso-*/0002.json", ["analyze {study}"]),
    ("evolution", "outputs/*/checkpoints/01/gso/.*", ["run skill={path.parent} study=new"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pattern", "command"),
    [(name, pattern, command) for name, pattern, commands in READERS for command in commands],
)
def test_a_newer_format_is_refused_by_name(name, pattern, command, tmp_path, monkeypatch):
    study = enter(name, tmp_path, monkeypatch)
    path, key = min(Path().glob(pattern)), records(study, "episodes")[0]["key"]
    make_newer(path)
    bought = files(study / "calls")
    with pytest.raises(InputError, match=rf"{re.escape(path.name)} .*format.* Upgrade"):
        skillrc(*command.format(study=study, path=path, key=key).split())
    assert files(study / "calls") == bought
