"""What a tiny study costs before any model answers, beside an earlier release and Inspect AI.

python -m benchmarks.start_up RELEASE [--runs 5]

RELEASE is a checkout of that release. The study is the starter project's: three tasks in three
arms, a simulated executor, and W&B offline. Inspect AI plays as many samples on its mock model.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path

_STUDY = ("run", "executor=simulated", "content=none,true,placebo", "tasks=3", "wandb.mode=offline")
_INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

@task
def tiny():
    samples = [Sample(f"What is {n} + {n}?", target=str(2 * n)) for n in range(9)]
    return Task(samples, scorer=match())
"""


def timed(command: list[str], folder: Path, checkout: Path) -> float:
    variables = os.environ | {"PYTHONPATH": str(checkout), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    return time.perf_counter() - started


def study_seconds(checkout: Path, folder: Path) -> tuple[float, float]:
    """Of a new study, and of the same command once it is finished."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    module, _, main = project["scripts"]["skillrc"].partition(":")
    skillrc = [sys.executable, "-c", f"from {module} import {main}; {main}()"]
    timed([*skillrc, "init"], folder, checkout)
    new, resumed = (timed([*skillrc, *_STUDY], folder, checkout) for _ in range(2))
    return new, resumed


def inspect_seconds(folder: Path) -> float:
    (folder / "tiny.py").write_text(_INSPECT_TASK)
    command = [str(Path(sys.executable).with_name("inspect")), "eval", "tiny.py"]
    return timed([*command, "--model", "mockllm/model"], folder, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    asked = parser.parse_args()
    checkouts = {"today": Path(__file__).parents[1], "release": asked.release.resolve()}
    seconds = defaultdict(list)
    for _ in range(1 + asked.runs):
        for name, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as folder:
                new, resumed = study_seconds(checkout, Path(folder))
            seconds[f"{name}, new"].append(new)
            seconds[f"{name}, finished"].append(resumed)
        with tempfile.TemporaryDirectory() as folder:
            seconds["Inspect AI"].append(inspect_seconds(Path(folder)))
    # The first run of each compiles bytecode and fills caches.
    medians = {name: statistics.median(it[1:]) for name, it in seconds.items()}
    for name, it in seconds.items():
        print(f"{name}: {medians[name]:.2f} s ({min(it[1:]):.2f} to {max(it[1:]):.2f})")
    for ours, theirs in (
        ("today, new", "release, new"),
        ("today, new", "Inspect AI"),
        ("today, finished", "release, finished"),
    ):
        print(f"{ours} / {theirs}: {medians[ours] / medians[theirs]:.2f}")


if __name__ == "__main__":
    main()
