"""The README's commands, on real games, tokenizers, models and servers."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from skillrc.simulation.executor import Simulated
from tests.support.server import Server
from tests.support.studies import ARMS, run

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def launch(tmp_path, *arguments):
    done = run("launch.py", *arguments, f"output_dir={tmp_path}", "study=real")
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    folder = tmp_path / "real"
    return json.loads((folder / "results.json").read_text()), pl.read_csv(folder / "outcomes.csv")


@pytest.mark.long
@pytest.mark.parametrize("pool", [None, "study/pools/alfworld_insights.jsonl"])
def test_the_headline_command_recovers_planted_effects(
    real_data, real_games, real_tokenizers, tmp_path, pool
):
    # Where all arms share a task's luck, one pair of demonstrations is as precise as three.
    noise, pairs = (0, 1) if pool else (0.5, 3)
    gpt = Simulated(base_rate=0.45, context_effect=0.1, content_effect=0.2, noise=noise)
    qwen = Simulated(base_rate=0.7, context_effect=-0.2, content_effect=0.05, noise=noise, seed=1)
    planted = {
        "gpt": {"gain": 0.3, "context": 0.1, "content": 0.2},
        "qwen": {"gain": -0.15, "context": -0.2, "content": 0.05},
    }
    with Server(gpt, remember=False) as openai, Server(qwen, remember=False) as vllm:
        os.environ.update(
            OPENAI_BASE_URL=openai.url,
            OPENAI_API_KEY="sk-test-0123456789",
            VLLM_BASE_URL=vllm.url,
            ALFWORLD_DATA=str(real_games),
        )
        results, outcomes = launch(
            tmp_path,
            *("-m", "executor=gpt,qwen", ARMS),
            f"executors.qwen.tokenizer={real_tokenizers['qwen']}",
            *([f"skill={real_data / pool}", "demo_pair=01"] if pool else []),
        )
    assert (results["tasks"], results["complete"], len(outcomes)) == (134, True, 804 * pairs)
    assert {warning["kind"] for warning in results["warnings"]} == {"simulated"}
    assert len(results["effects"] + results["gaps"]) == 9
    for row in results["effects"] + results["gaps"]:
        truth = planted[row["executor"]][row["effect"]]
        truth -= planted[row["reference"]][row["effect"]] if "reference" in row else 0
        print(row["executor"], row["effect"], f"z={(row['estimate'] - truth) / row['se']:+.2f}")
        assert abs(row["estimate"] - truth) <= 3.5 * row["se"] < 0.2
    if pool:
        assert set(outcomes.filter(pl.col("content") != "none")["skill_tokens"]) == {645}


def test_the_quick_start(tmp_path):
    results, outcomes = launch(tmp_path, "experiment=quickstart")
    assert (results["tasks"], results["complete"]) == (40, True)
    assert not outcomes["simulated"].any()
    assert outcomes["invalid_actions"].sum() == 0
    assert outcomes["cached_tokens"].sum() > 0.9 * outcomes["prompt_tokens"].sum()
    verdicts = {(row["executor"], row["effect"]): row["verdict"] for row in results["effects"]}
    assert verdicts["smol360", "content"] == "helps"


@pytest.fixture
def served_model(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
    with (log := tmp_path / "serve.log").open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_real_games_against_a_served_model(real_games, served_model, tmp_path):
    os.environ.update(OPENAI_BASE_URL=served_model, OPENAI_API_KEY="unused")
    results, outcomes = launch(
        tmp_path,
        *("-m", "executor=gpt", ARMS, "tasks=2", "demo_pair=none", "concurrency=1"),
        *(f"executor.model={MODEL}", f"executor.tokenizer={MODEL}", "executor.max_tokens=16"),
        *(f"env.data={real_games}", "env.max_calls=1"),
    )
    assert results["complete"]
    assert not outcomes["simulated"].any()
    # The server's own count confirms that the placebo has the skill's length.
    sent = outcomes.pivot("content", index="task", values="prompt_tokens")
    assert (sent["true"] == sent["placebo"]).all()
    assert (sent["true"] > sent["none"] + 700).all()
