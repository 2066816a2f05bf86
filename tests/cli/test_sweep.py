"""Real launches, through Hydra and submitit."""

import csv
import json
import os
import signal
import time

import pytest

from skillrc.store.locks import lock
from tests.support.server import failure
from tests.support.studies import ARMS, GPT, skillrc, start, write_skill
from tests.support.tokenizers import SKILL

BOTH = ("-m", "executor=gpt,qwen", "executor.tokenizer=words")


def test_the_headline_sweep(studies, server, vllm):
    server.delay = vllm.delay = 0.005
    done = studies.launch(*BOTH, ARMS, "tasks=4", "jobs=4", "concurrency=5", "wandb.mode=null")
    assert done.returncode == 0, done.stderr
    results, folder = studies.results(), studies.folder.path
    assert (results["format"], results["tasks"], results["complete"]) == (1, 4, True)
    assert [len(results[part]) for part in ("means", "effects", "gaps")] == [6, 6, 3]
    assert all(f"{row['estimate']:+.3f}" in done.stdout for row in results["effects"])
    assert "gpt 36/36 episodes, $0.0" in done.stderr
    assert 1 < server.most_in_flight <= 5
    assert len(list(folder.glob("episodes/*"))) == 4
    assert len(list(folder.glob("wandb/offline-run-*"))) == 18 + 1
    assert (folder / "figures/forest.pdf").exists()
    assert list(folder.rglob("*.pkl")) == []
    assert len(list(studies.output_dir.glob(".jobs/test/.submitit/*/*_result.pkl"))) == 4

    assert json.loads(skillrc("analyze", folder, "--json").stdout) == results
    with (folder / "outcomes.csv").open() as file:
        row = next(csv.DictReader(file))
    shown = json.loads(skillrc("episode", folder, row["episode"]).stdout)
    assert len(shown["prompts"]) == len(shown["turns"]) == int(row["calls"])
    assert {(it["system"], it["user"]) for it in shown["prompts"]} <= set(server.calls)


@pytest.mark.slow
def test_a_run_without_multirun_is_one_cell(studies):
    done = skillrc("run", *studies.command("content=true", "demo_pair=12", "tasks=2"))
    assert done.returncode == 0, done.stderr
    (cell,) = studies.folder.plan().cells
    assert (cell.levels["content"], cell.levels["demo_pair"]) == ("true", "12")
    assert [row["episodes"] for row in studies.results()["means"]] == [2]


@pytest.mark.slow
def test_one_job_at_a_time_and_the_analysis_runs_after_a_failure(studies, server, vllm):
    order = []

    def note(name, response):
        def intercept(body):
            if "Your task" in body["messages"][1]["content"]:
                order.append(name)
                return response()
            return None

        return intercept

    server.intercept = note("gpt", lambda: failure(500, "Out of order"))
    vllm.intercept = note("qwen", lambda: None)
    done = studies.launch(*BOTH, ARMS, "tasks=3", "demo_pair=01", "jobs=1", "executor.backoff=0")
    assert done.returncode == 1
    assert order == sorted(order)
    assert "Out of order" in done.stdout
    assert "same command again resumes" in done.stderr
    results = studies.results()
    assert not results["complete"]
    assert {row["executor"] for row in results["means"] + results["effects"]} == {"qwen"}


@pytest.mark.parametrize(
    ("kill", "number", "calls_lost"),
    [
        (os.killpg, signal.SIGINT, 0),
        pytest.param(os.kill, signal.SIGTERM, 0, marks=pytest.mark.slow),
        pytest.param(os.killpg, signal.SIGHUP, 0, marks=pytest.mark.slow),
        pytest.param(os.kill, signal.SIGKILL, 0, marks=pytest.mark.slow),
        (os.killpg, signal.SIGKILL, 2),
    ],
)
@pytest.mark.slow
def test_the_same_command_resumes_after_a_signal(studies, server, kill, number, calls_lost):
    arguments = (*GPT, ARMS, "tasks=4", "demo_pair=01", "concurrency=2")
    clean = studies.play(*arguments, "study=clean")
    server.calls.clear()
    server.delay = 0.25
    launcher = start("launch.py", *studies.command(*arguments), start_new_session=True)
    while len(server.calls) < 6:
        assert launcher.poll() is None, launcher.stderr.read()
        time.sleep(0.01)
    kill(launcher.pid, number)
    launcher.wait(60)
    if number != signal.SIGKILL:
        assert launcher.returncode == 1
        said = launcher.stderr.read()
        assert "same command again resumes" in said
        assert "Traceback" not in said
        with lock(studies.folder, "jobs", wait=False) as no_job_is_left:
            assert no_job_is_left
    resumed = studies.plan(*arguments)
    assert len(studies.folder.finished_keys()) < len(list(resumed.slots()))
    server.delay = 0
    after = studies.play(*arguments).outcomes.table
    assert after.drop("seconds").equals(clean.outcomes.table.drop("seconds"))
    assert 0 <= len(server.calls) - clean.outcomes.table["calls"].sum() <= calls_lost


@pytest.mark.slow
def test_no_key_reaches_a_file_or_a_message(studies, server, vllm, tmp_path):
    secrets = ["sk-test-0123456789", "key-in-an-override", "password-in-a-url", "key-in-a-query"]
    secrets += ["key-in-a-file", "key-in-a-body"]
    (tmp_path / "experiment").mkdir()
    own = f"# @package _global_\nexecutor:\n  api_key: {secrets[4]}\n"
    (tmp_path / "experiment/own.yaml").write_text(own)
    studies.arguments[:0] = [f"--config-dir={tmp_path}", "experiment=own"]
    os.environ["VLLM_BASE_URL"] = vllm.url.replace("//", f"//me:{secrets[2]}@")
    server.intercept = lambda body: failure(401, " ".join(secrets)) if server.calls else None
    done = studies.launch(
        *BOTH,
        "tasks=1",
        "jobs=1",
        "executor=qwen,gpt",
        "wandb.mode=offline",
        "executors.gpt.model=m",
        f"executor.extra_body.api_key={secrets[5]}",
        f"executors.gpt.api_key={secrets[1]}",
        f"executors.gpt.base_url={server.url}?key={secrets[3]}",
    )
    assert server.headers[-1]["Authorization"] == f"Bearer {secrets[1]}"
    assert vllm.headers[-1]["Authorization"].startswith("Basic ")
    assert "answered 401" in done.stdout
    written = [path.read_bytes() for path in studies.output_dir.rglob("*") if path.is_file()]
    for content in [*written, done.stdout.encode(), done.stderr.encode()]:
        assert [secret for secret in secrets if secret.encode() in content] == []


def test_local_jobs_are_not_restarted_after_an_hour():
    for launcher in ([], ["hydra/launcher=submitit_local"]):
        shown = skillrc("run", "--cfg", "hydra", "-p", "hydra.launcher", "content=true", *launcher)
        assert "LocalLauncher" in shown.stdout
        assert "timeout_min: 525600" in shown.stdout


def test_skill_commands(tmp_path):
    pool = write_skill(tmp_path / "pool.jsonl", SKILL)
    shown = json.loads(skillrc("skill", "show", pool, "--tokenizer", "words", "--json").stdout)
    control = json.loads(skillrc("skill", "control", pool, "--tokenizer", "words", "--json").stdout)
    assert shown["items"] == list(SKILL) != control["items"]
    assert shown["tokens"] == control["tokens"]
