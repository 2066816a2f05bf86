"""Dry runs, status and verify, as typed."""

import json
import os
import re
import shutil

import pytest

from skillrc.store.locks import lock
from tests.support.served import until
from tests.support.server import failure
from tests.support.studies import ARMS, GPT, run, skillrc, start


@pytest.mark.slow
def test_a_dry_run_needs_no_key_or_server_and_leaves_nothing(studies):
    done = studies.launch(*GPT, "executor=gpt,qwen", ARMS, "dry_run=true")
    assert done.returncode == 0, done.stderr
    assert (
        "18 cells, 12 tasks and 1 repeat(s) make 216 episodes, of which 0 are done" in done.stdout
    )
    price = r"likely to cost about \$\S+ \(\$\S+ to \$\S+\), not counting qwen"
    assert re.search(price, done.stdout)
    assert "Set VLLM_BASE_URL" in done.stderr
    assert not studies.output_dir.exists()


@pytest.mark.slow
def test_status_tells_where_a_study_stands(studies, server):
    def shown():
        return json.loads(skillrc("status", studies.folder.path, "--json").stdout)

    arguments = (*GPT, ARMS, "tasks=3", "demo_pair=01", "concurrency=1")
    quota = ("[bold]No money", "insufficient_quota")
    server.intercept = lambda body: failure(429, *quota) if len(server.calls) >= 45 else None
    stopped = studies.play(*arguments)
    text = skillrc("status", studies.folder.path).stdout
    assert f"stopped, {stopped.outcomes.table['score'].count()} of 9 episodes" in text
    assert "Why it stopped" in text
    assert "[bold]No money" in text
    with lock(studies.folder, "launcher"):
        assert shown()["state"] == "running"

    server.intercept = lambda body: None
    (summary,) = studies.play(*arguments).results["executors"]
    found = shown()
    (row,) = found["executors"]
    assert (found["state"], found["reason"], row["unfinished"]) == ("finished", None, 0)
    assert (row["calls"], row["cached_share"]) == (len(server.calls), 400 / 1000)
    assert summary["cached_share"] == 0.4
    assert "wrote no report" in skillrc("status", studies.folder.path).stdout
    assert "test (simulated)  finished" in skillrc("status", studies.output_dir).stdout
    assert skillrc("status", studies.output_dir / "nothing").returncode == 2


def run_and_list_imports(code, *arguments):
    done = run("-X", "importtime", "-c", code, *arguments)
    return done, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    done, loaded = run_and_list_imports("from skillrc.cli.app import main; main()", "--help")
    assert "verify" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"hydra", "numpy", "openai", "polars", "pydantic", "matplotlib", "wandb"}


def test_an_audits_job_loads_no_library_of_the_analysis():
    job = "import skillrc.launchers.job, skillrc.audit.kind"
    _, loaded = run_and_list_imports(job)
    assert "skillrc.study.planning" in loaded
    assert not loaded & {"matplotlib", "polars", "scipy", "torch", "wandb"}


def test_an_analysis_starts_without_the_slow_parts_of_scipy():
    _, loaded = run_and_list_imports("import skillrc.attribution.results, skillrc.evolve.results")
    assert "skillrc.stats.attribution" in loaded
    assert not loaded & {"scipy.optimize", "scipy.stats"}


def tamper(folder, log, old, new):
    (path,) = folder.glob(f"{log}/*.jsonl")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log", "old", "new", "part"),
    [
        ("transcripts", '"observation":"You arrive', '"observation":"You land', "observation"),
        ("transcripts", "; inventory;", ";", "admissible commands"),
        ("episodes", '"score":1.0', '"score":0.0', "score"),
        ("transcripts", '"episode":"', '"episode":"x', "transcript"),
    ],
)
def test_verify_finds_each_kind_of_difference(studies, log, old, new, part):
    studies.play(ARMS, "tasks=2", "demo_pair=01")
    tamper(studies.folder.path, log, old, new)
    done = skillrc("verify", studies.folder.path, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["replayed"]) == (1, 6)
    assert [it["part"] for it in found["differences"]] == [part]


@pytest.mark.slow
def test_verify_replays_real_games_on_the_official_engine(studies, real_games, tmp_path):
    games = shutil.copytree(real_games, tmp_path / "games", copy_function=os.link)
    studies.arguments = [it for it in studies.arguments if not it.startswith("env.")]
    studies.play(ARMS, "tasks=2", "demo_pair=01", f"env.data={games}")
    shutil.rmtree(games)
    assert "is not a folder" in skillrc("verify", studies.folder.path).stderr
    done = skillrc("verify", studies.folder.path, "--data", real_games)
    assert (done.returncode, done.stdout) == (0, "Replayed 6 of 6 episodes: no difference.\n")

    hidden = "import sys; sys.modules['alfworld'] = None; from skillrc.cli.app import main; main()"
    without = run("-c", hidden, "verify", studies.folder.path, "--data", real_games)
    assert "needs the alfworld package" in without.stderr


@pytest.mark.slow
def test_cancel_stops_a_launch_that_is_still_getting_ready(studies, server):
    studies.play(*GPT, ARMS, "tasks=1")
    server.delay, before = 4, len(server.calls)
    launcher = start("launch.py", *studies.command(*GPT, ARMS))
    until(lambda: server.in_flight, launcher)
    assert "Stopped." in skillrc("cancel", studies.folder.path).stdout
    assert "It was cancelled" in launcher.communicate()[1]
    assert len(server.calls) == before
    assert "is not running" in skillrc("cancel", studies.folder.path).stdout
