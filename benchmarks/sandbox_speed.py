"""Measures the time that the sandbox adds to an episode: one run of an agent, and one check.

python -m benchmarks.sandbox_speed
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillrc.executors.programs.program import Command
from skillrc.executors.programs.workspace import fresh_copy
from skillrc.executors.protocol import Assignment, Reply, Request
from skillrc.graders import Attempt, Problem
from skillrc.graders.registry import load_grader
from skillrc.sandbox.seal import Seal, SealKind

FILES = {
    "agent.py": "import helper\nprint('Done.')",
    "helper.py": "",
    "check.sh": "test -f file",
    "grade.py": "def grade(workspace):\n    return (workspace / 'file').exists()",
}
GRADERS = {"command": {"command": "sh check.sh"}, "grade.py:grade": {}}


async def no_judge(request: Request) -> Reply:
    raise AssertionError


def clocks() -> NDArray[np.float64]:
    return np.array([time.perf_counter(), sum(os.times()[:4])])


async def episode(name: str, kind: SealKind, folders: tuple[Path, ...]) -> NDArray[np.float64]:
    """Its seconds on the clock, and of CPU."""
    program = Command(command=(sys.executable, "agent.py"), sandbox=kind)
    grader = load_grader(name, GRADERS[name])
    seal = None if kind == "none" else Seal(kind, folders)
    problem = Problem("0", "", folder=folders[0], home=Path.cwd(), seal=seal)
    task = Assignment(problem.folder, Path("kept"), private=folders)
    started = clocks()
    reply = await program.complete(Request("", "", assignment=task))
    async with fresh_copy(problem.folder) as workspace:
        grade = await grader.grade(problem, Attempt(reply.text, workspace), no_judge)
    assert (reply.text, grade.score) == ("Done.", 1)
    return clocks() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--tasks", type=int, default=200, help="each has a private folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as project, chdir(project):
        for name, text in FILES.items():
            Path(name).write_text(text)
        folders = tuple(Path(project, f"task-{number}") for number in range(options.tasks))
        for folder in folders:
            folder.mkdir()
            (folder / "file").touch()
        for name in GRADERS:
            # In turns, so that a busy machine slows both alike.
            pairs = [
                [asyncio.run(episode(name, kind, folders)) for kind in ("none", "auto")]
                for _ in range(options.episodes)
            ]
            bare, sealed = np.median(pairs, axis=0)[:, 0]
            added, cpu = np.median(np.diff(pairs, axis=1), axis=0)[0]
            print(
                f"env.grader={name}: {bare:.3f} s unsealed, {sealed:.3f} s sealed, "
                f"{added:.3f} s added, {cpu:.2f} s of it CPU"
            )


if __name__ == "__main__":
    main()
