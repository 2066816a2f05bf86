"""Every method through the real command line, on real games, and with a real model."""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from skillrc.store.evolution import own_id, split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call
from tests.support.evolution import DEPOT, METHODS, evolve, refiner_requests, simulate_both
from tests.support.studies import GPT, run, start

pytestmark = pytest.mark.slow
ALL = f"method={','.join(METHODS)}"


def stored(folder):
    plan = folder.plan()
    return {
        method: [it.model_dump(exclude={"ended"}) for it in folder.rounds(plan, method)]
        for method in plan.evolution.methods
    }


def test_every_method_runs_two_rounds_on_real_games_over_http(real_games, server, tmp_path):
    simulate_both(server)
    games = ("experiment=evolve", f"env.data={real_games}", "tasks=6", "rounds=2", "jobs=2")
    where = (f"output_dir={tmp_path}", "study=games", "wandb.mode=disabled")
    launched = run("launch.py", "-m", ALL, *games, *GPT, *where)
    assert launched.returncode == 0, launched.stderr
    results = json.loads((tmp_path / "games/evolution.json").read_text())
    assert {len(it["rounds"]) for it in results["methods"]} == {3}
    assert len(results["methods"]) == len(METHODS) == 8
    assert all(it["effort"]["refiner_calls"] and it["simulated"] for it in results["methods"])
    tasks = StudyFolder(tmp_path / "games").plan().tasks
    assert {(split_of(it), own_id(it).split("/")[1]) for it in tasks} == {
        ("train", "train"),
        ("validation", "valid_seen"),
        ("held_out", "valid_unseen"),
    }
    assert any("Your task is to:" in str(body) for body in refiner_requests(server))


def test_a_small_real_refiners_bad_replies_end_in_rejections(tmp_path):
    small = ("refiner=smol135", "refiner.max_tokens=8", "tasks=2", "rounds=1")
    # In one process, the methods import torch once.
    for method, (_, first) in evolve(tmp_path, ALL, *small, "hydra/launcher=basic").items():
        assert first.effort.unusable_replies, method
        assert first.decisions, method
        assert not all(it.accepted for it in first.decisions), method


def descendants(marker):
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker.encode() in (entry / "environ").read_bytes():
                yield int(entry.name)


@pytest.mark.long
def test_runs_killed_in_any_round_resume_to_the_same_checkpoints(server, tmp_path):
    working = simulate_both(server).intercept
    design = (ALL, "tasks=9", "env.goods=6", "rounds=3", "concurrency=4", *GPT)
    evolve(tmp_path, *design, "study=unbroken")
    calls, unbroken = len(server.requests), stored(StudyFolder(tmp_path / "unbroken"))
    folder, rng, marker = StudyFolder(tmp_path / "killed"), random.Random(0), str(tmp_path)
    given = [*DEPOT, *design, f"output_dir={tmp_path}", "study=killed", "hydra/launcher=basic"]
    command = ("launch.py", *{it.partition("=")[0]: it for it in given}.values())
    kills, interrupted = 0, set()
    while True:
        limit = len(server.requests) + rng.randrange(calls // 20, calls // 8)

        def kill_at_the_limit(body, limit=limit):
            for pid in descendants(f"KILL={marker}") if len(server.requests) == limit else ():
                os.kill(pid, signal.SIGKILL)
            return working(body)

        server.intercept = kill_at_the_limit
        process = start(*command, env={**os.environ, "KILL": marker})
        _, errors = process.communicate(timeout=600)
        if process.returncode != -signal.SIGKILL:
            break
        kills += 1
        time.sleep(0.1)
        interrupted |= {it for it, rounds in stored(folder).items() if 0 < len(rounds) < 4}
    assert process.returncode == 0, errors
    assert kills >= 8
    assert "gepa" in interrupted
    assert stored(folder) == unbroken
    assert set(Counter((it.episode, it.number) for it in folder.reader(Call)).values()) == {1}
    # Each launch probes twice, and each kill can lose the four calls in flight.
    assert len(server.requests) - 2 * calls <= kills * (2 + 4)
