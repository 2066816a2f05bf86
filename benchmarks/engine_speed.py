"""CPU of each engine for a 30-step episode, loading included, measured in one run.

python -m benchmarks.engine_speed DATA
"""

import argparse
import random
import resource
from pathlib import Path

from benchmarks.games import random_walk, solvable_games
from skillrc.envs.alfworld import open_game
from skillrc.envs.alfworld.grammar import read_grammar
from skillrc.envs.alfworld.official import stop_workers
from skillrc.envs.alfworld.pddl import read_problem


def cpu_seconds(engine: str, episodes: list[tuple[Path, list[str]]]) -> float:
    def clock() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    started = clock()
    for path, commands in episodes:
        # Drawing the walks has parsed every game already.
        read_problem.cache_clear()
        read_grammar.cache_clear()
        game = open_game(path, engine)
        game.reset()
        for command in commands:
            game.step(command)
        game.close()
    # A worker's CPU time is counted once it has ended.
    stop_workers()
    return clock() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds json_2.1.1")
    parser.add_argument("--games", type=int, default=20)
    options = parser.parse_args()
    games = random.Random(0).sample(solvable_games(options.data, "valid_unseen"), options.games)
    episodes = [(path, random_walk(path, seed="speed", tries=1)) for path in games]
    native = cpu_seconds("native", episodes) / len(episodes)
    # The first episode is run once more alone, to take the worker's start-up out of the figure.
    official = cpu_seconds("official", [episodes[0], *episodes])
    official = (official - cpu_seconds("official", episodes[:1])) / len(episodes)
    print(f"native {native * 1000:.2f} ms, official {official * 1000:.0f} ms an episode")
    print(f"ratio 1/{official / native:.0f}")


if __name__ == "__main__":
    main()
