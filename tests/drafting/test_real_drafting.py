"""From a published skill to a report, with a real model drafting and a scripted judge."""

import csv
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.duels import sound, verdict
from tests.support.server import completion

pytestmark = pytest.mark.slow
LENGTHS = itertools.count(5)


def plays_and_judges(body):
    """As a model it does better with the skill, and samples. As a judge it sees which is better."""
    system, user = (it["content"] for it in body["messages"])
    if "REPLY_A" in user:
        return completion(verdict(sound, user))
    follows = "Identify the communication type" in system
    # Replies of one score and one length would count as one.
    length = next(LENGTHS)
    return completion(f"{'So ' * length}it is worth {1 + follows}", written=length)


@pytest.mark.long
def test_three_commands_take_a_published_skill_to_a_report(
    real_data, server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(real_data / "skills/anthropic/internal-comms/SKILL.md", "SKILL.md")
    server.intercept = plays_and_judges
    for command in (
        "tasks draft . executor=smol360 executor.max_tokens=48 --count 4",
        "init",
        "run executor.tokenizer=words wandb.mode=disabled content=none,true",
    ):
        program = Path(sys.executable).with_name("skillrc")
        done = subprocess.run([program, *command.split()], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    rows = csv.DictReader(Path("evals/drafted.csv").read_text("utf-8-sig").splitlines())
    assert [it["should_trigger"] for it in rows] == ["true", "true", "true", "false"]
    (report,) = Path("outputs").glob("*/report.html")
    assert "4 of the 4 tasks are model-written, by HuggingFaceTB/SmolLM2" in report.read_text()
    (gain,) = json.loads(report.with_name("results.json").read_text())["effects"]
    assert gain["estimate"] > 0
    assert gain["these_tasks"]["verdict"] == "helps"
