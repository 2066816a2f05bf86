"""The paper's whole design, and a sweep of every factor."""

import json
import os
from collections import Counter

import polars as pl
import pytest

from skillrc.executors._simulated import Simulated
from skillrc.store._folder import StudyFolder
from skillrc.store._records import Episode
from tests.support.server import Server
from tests.support.studies import ARMS, run

pytestmark = pytest.mark.slow


def test_one_report_answers_the_five_questions(real_data, real_games, real_tokenizers, tmp_path):
    pools = real_data / "study" / "pools"
    gpt = Simulated(base_rate=0.4, context_effect=0.1, content_effect=0.3)
    qwen = Simulated(base_rate=0.7, context_effect=0, content_effect=0, seed=1)
    with Server(gpt, remember=False) as openai, Server(qwen, remember=False) as vllm:
        os.environ.update(OPENAI_BASE_URL=openai.url, OPENAI_API_KEY="x", VLLM_BASE_URL=vllm.url)
        done = run(
            *("launch.py", "experiment=paper", f"output_dir={tmp_path}", f"env.data={real_games}"),
            "demo_pair=01",
            f"executors.qwen.tokenizer={real_tokenizers['qwen']}",
            f"skill={pools / 'alfworld_insights.jsonl'}",
            f"irrelevant={pools / 'alfworld_irrelevant_control.jsonl'}",
            f"env.demos={real_data / 'alfworld' / 'react_demonstrations.json'}",
            f"subset={real_data / 'study' / 'tasks' / 'frozen_60.csv'}",
        )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    results = json.loads((tmp_path / "paper" / "results.json").read_text())
    assert (results["tasks"], results["complete"], len(results["conclusions"])) == (134, True, 6)
    assert {row["tasks"] for row in results["subset"]} == {60}
    first = results["conclusions"][0]
    assert first["where"] == {"representation": "alfworld_insights", "presentation": "bm25"}
    assert (first["gate"], first["moderation"]) == ("executor_dependent", True)
    assert {row["tokens"] for row in results["footprint"]} == {645}
    page = (tmp_path / "paper" / "report.html").read_text()
    assert [it["question"][:3] for it in results["questions"]] == [f"RQ{n}" for n in range(1, 6)]
    assert all(
        it["question"] in page and "no data" not in it["answer"] for it in results["questions"]
    )


def test_a_sweep_of_162_cells_plays_each_distinct_episode_once(real_games, tmp_path):
    done = run(
        *("launch.py", "executor=simulated", "executor.seed=0,1", ARMS, "tasks=6"),
        *("representation=insights,trajectories,procedures", "presentation=bm25,dense,as_written"),
        *(f"env.data={real_games}", f"output_dir={tmp_path}", "study=wide", "wandb.mode=disabled"),
    )
    assert done.returncode == 0, done.stderr
    folder = StudyFolder(tmp_path / "wide")
    outcomes = pl.read_csv(folder.path / "outcomes.csv")
    assert (len(folder.plan().cells), len(outcomes)) == (162, 162 * 6)
    assert outcomes.filter(content="none")["episode"].n_unique() == 2 * 3 * 6
    played = Counter(episode.key for episode in folder.reader(Episode))
    assert played == Counter(outcomes["episode"].unique())
