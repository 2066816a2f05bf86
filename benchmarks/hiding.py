"""Times the copy of a repository without its skill, and checks that none of the skill is left.

python -m benchmarks.hiding [COMMITS] [FILES]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from skillrc.envs.tasks.environment import OwnTasks
from skillrc.envs.tasks.private import StudyPaths

SKILL = ".claude/skills/tidy"


def commits(count: int, files: int) -> Iterator[str]:
    """Input for git fast-import. The skill is there from the start, so every commit changes."""
    for n in range(count):
        texts = {
            f"src/{it % 50}/{it}.{'py' if it % 10 else 'md'}": f"line {it} of commit {n}\n" * 100
            for it in (range(files) if n == 0 else [n % files, n * 7 % files])
        }
        if n % 100 == 0:
            texts[f"{SKILL}/SKILL.md"] = f"---\nname: tidy\n---\nA CANARY sings {n} times.\n"
        yield f"commit refs/heads/main\ncommitter A <a@example.org> {n} +0000\ndata 4\nWork\n"
        yield from (f"M 644 inline {k}\ndata {len(it)}\n{it}" for k, it in texts.items())


def git(*arguments: str, stdin: str = "") -> bytes:
    return subprocess.check_output(["git", *arguments], input=stdin.encode())


def main(count: int = 20_000, files: int = 5000) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        git("init", "-q", "-b", "main", "repo")
        os.chdir("repo")
        git("fast-import", "--quiet", stdin="".join(commits(count, files)))
        git("reset", "-q", "--hard")
        private = StudyPaths(skills=((f"{SKILL}/SKILL.md", SKILL),))
        for what in ("first launch", "later launch"):
            row = {"question": "Tidy up.", "answer": what, "folder": "."}
            Path("tasks.jsonl").write_text(json.dumps(row))
            env, start = OwnTasks(path="tasks.jsonl", private=private), time.perf_counter()
            folder = str(env.problem(env.tasks()[0]).folder)
            print(f"{what}: {time.perf_counter() - start:.1f} s")
        with subprocess.Popen(
            ["git", "-C", folder, "cat-file", "--batch-all-objects", "--batch", "--unordered"],
            stdout=subprocess.PIPE,
        ) as objects:
            left = sum(b"CANARY" in line for line in objects.stdout or ())
        kept = int(git("-C", folder, "rev-list", "--count", "HEAD"))
        print(
            f"{files:,} files; {kept:,} of {count:,} commits kept; {left} lines of the skill left"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
