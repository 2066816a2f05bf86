"""Whole studies of a skill of facts, with a server that reads the line which holds the key."""

import re

import pytest

from tests.support.attribution import Attributions
from tests.support.server import completion
from tests.support.studies import GPT

pytestmark = pytest.mark.slow

CODES = {f"part{n}": f"ZK{7091 + 137 * n}" for n in range(4)}


def look_up(body):
    system, user = (body["messages"][n]["content"] for n in (0, -1))
    if not (key := re.search(r"part\d", user)):
        return None
    lines = "".join(line for line in system.splitlines() if key[0] in line)
    return completion("".join(re.findall(r"[A-Z]+\d+", lines)) or "unknown")


def test_attribution_finds_the_facts_that_the_tasks_ask_for(server, tmp_path):
    server.intercept = look_up
    study = Attributions(tmp_path)
    study.skill.write_text("".join(f"- {key}: {code}\n" for key, code in CODES.items()))
    rows = (
        f"Order {n} needs which code for part{n % 2}?,{CODES[f'part{n % 2}']}\n" for n in range(300)
    )
    study.tasks.write_text("question,answer\n" + "".join(rows))
    study.arguments = [it for it in study.arguments if not it.startswith("executor")]
    results = study.play(*GPT, test=False).results
    assert [row["item"] for row in results["effects"] if row["verdict"] == "helps"] == [1, 2]
    assert "hurts" not in {row["verdict"] for row in results["effects"]}
