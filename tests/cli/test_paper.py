"""The paper's whole design, and a sweep of every factor."""

import json
import os
import re
from collections import Counter, defaultdict
from itertools import product

import polars as pl
import pytest
from omegaconf import OmegaConf

from skillrc import InputError
from skillrc.audit.methods import methods_paragraph
from skillrc.config.arguments import rewrite
from skillrc.config.compose import compose_design
from skillrc.config.conf import CONF
from skillrc.simulation.executor import Simulated
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode
from tests.support.server import Server
from tests.support.studies import ARMS, preview, run, write_skill
from tests.support.tokenizers import SKILL

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_one_report_answers_the_five_questions(real_data, real_games, real_tokenizers, tmp_path):
    pools = real_data / "study" / "pools"
    # Only the shorter games can be won in ten steps, which leaves a part of this effect.
    gpt = Simulated(base_rate=0.1, context_effect=0.1, content_effect=0.8)
    qwen = Simulated(base_rate=0.7, context_effect=0, content_effect=0, seed=1)
    with Server(gpt, remember=False) as openai, Server(qwen, remember=False) as vllm:
        os.environ.update(OPENAI_BASE_URL=openai.url, OPENAI_API_KEY="x", VLLM_BASE_URL=vllm.url)
        done = run(
            *("launch.py", "experiment=paper", f"output_dir={tmp_path}", f"env.data={real_games}"),
            *("demo_pair=01", "env.max_steps=10", "wandb.mode=disabled"),
            f"executors.qwen.tokenizer={real_tokenizers['qwen']}",
            f"skill={pools / 'alfworld_insights.jsonl'}",
            f"irrelevant={pools / 'alfworld_irrelevant_control.jsonl'}",
            f"env.demos={real_data / 'alfworld' / 'react_demonstrations.json'}",
            f"subset={real_data / 'study' / 'tasks' / 'frozen_60.csv'}",
        )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    results = json.loads((tmp_path / "paper" / "results.json").read_text())
    assert (results["tasks"], results["complete"], len(results["conclusions"])) == (134, True, 7)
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


def papers_design(studies, *arguments):
    sweeper = OmegaConf.load(CONF / "experiment/paper.yaml").hydra.sweeper
    own = studies.command("experiment=paper", "tasks=6", "demo_pair=01", *arguments)
    return compose_design([*map(rewrite, own)], sweeps=[sweeper.params, *sweeper.further])


def test_a_memory_keeps_its_own_order_and_meets_every_baseline(studies):
    arms = defaultdict(set)
    for cell in papers_design(studies, "skill=memory.py:Memory").cells:
        arms[cell.levels["representation"], cell.levels["presentation"]].add(cell.content)
    assert arms.pop(("Memory", "as_written")) == {"none", "true", "placebo", "irrelevant"}
    baselines = product(("insights", "procedures", "trajectories"), ("bm25", "dense"))
    assert arms == {key: {"none", "true"} for key in baselines}


def test_a_skill_cannot_pass_for_a_baseline(studies, tmp_path):
    (tmp_path / "insights.md").write_text("- Open the fridge before you look into it.\n")
    design = papers_design(studies, f"skill={tmp_path / 'insights.md'}")
    with pytest.raises(InputError, match="both called insights"):
        preview(design, print)


def test_the_methods_name_the_benchmark_and_each_skill(studies, tmp_path):
    source = "class M:\n def retrieve(self, task): return 'Go to the desk and look at it first.'"
    (tmp_path / "memory.py").write_text(source)
    small = ("content=none,true", "tasks=4", "demo_pair=01", "env.max_steps=20")
    pool = write_skill(tmp_path / "pool.jsonl", SKILL)
    skills = f"skill={pool},{tmp_path}/memory.py:M"
    studies.play(*small, skills)
    # The newest launch alone would not say how the true arms were played.
    methods = methods_paragraph(studies.play(*small, skills, "content=none"))
    assert "4 tasks of ToyAlfworld (split valid_unseen)" in methods
    assert "at most 20 steps and 60 calls" in methods
    assert re.search(r"pool\S* \(\d+ tokens on average\) was sent in BM25 order", methods)
    assert re.search(r"M \(\d+ tokens on average\) was sent as retrieved by its own", methods)
    assert "a budget of 2,048 tokens" in methods
