"""Plays the same commands on both engines and compares every answer.

    python -m benchmarks.engine_agreement DATA [--keep DIR]

All unseen games are played as they are, each under a random walk and a winning plan. Exits 1 on
any difference, and fails on a game that the native engine does not know.
"""

import argparse
import dataclasses
import json
import os
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.games import as_generated, open_natively, random_walk, solvable_games, winning_plan
from skillrc.base.hashing import digest
from skillrc.envs.alfworld import open_game
from skillrc.envs.alfworld.games import read_game_file


def play(path: Path, engine: str, episodes: list[list[str]]) -> list[dict[str, Any]]:
    trace = []
    with closing(open_natively(path) if engine == "native" else open_game(path, engine)) as game:
        for commands in episodes:
            trace.append({"command": None, **dataclasses.asdict(game.reset())})
            trace += [{"command": c, **dataclasses.asdict(game.step(c))} for c in commands]
    return trace


def compare(path: Path, keep: Path | None = None) -> tuple[Counter[str], list[str]]:
    """Counts of what was played, and the first difference if there is one."""
    content = read_game_file(path).content_hash
    episodes = [random_walk(path, seed=content), winning_plan(path)]
    kept = keep / f"{digest(content, episodes)}.json" if keep else None
    if kept and kept.exists():
        official = json.loads(kept.read_text())
    else:
        official = play(path, "official", episodes)
        if kept:
            kept.write_text(json.dumps(official))
    counts = Counter(games=1, steps=len(official), wins=int(official[-1]["done"]))
    for step in official:
        if step["command"] is not None:
            refused = step["observation"] == "Nothing happens."
            counts["invalid" if refused else step["command"].split()[0]] += 1
    pairs = zip(official, play(path, "native", episodes), strict=True)
    return counts, [f"{path}\n  official {a}\n  native   {b}" for a, b in pairs if a != b][:1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds json_2.1.1")
    parser.add_argument("--training-games", type=int, default=0, help="add a seeded sample")
    parser.add_argument("--generated", action="store_true", help="use the package's templates")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="keep the official engine's answers for reruns")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    games = solvable_games(options.data, "valid_unseen")
    games += random.Random(0).sample(solvable_games(options.data, "train"), options.training_games)
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.workers) as pool:
        if options.generated:
            games = [as_generated(path, Path(scratch, str(n))) for n, path in enumerate(games)]
        random.Random(0).shuffle(games)
        for counts, differences in pool.map(lambda path: compare(path, options.keep), games):
            totals.update(counts, differences=len(differences))
            for difference in differences:
                print(difference, flush=True)
    print(json.dumps(dict(totals), indent=2))
    raise SystemExit(bool(totals["differences"]))


if __name__ == "__main__":
    main()
