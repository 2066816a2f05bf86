"""Real ALFWorld games for benchmarks and tests: the three releases, walks and winning plans."""

import importlib.util
import json
import random
import re
import tarfile
from pathlib import Path
from typing import Any

from skillrc.envs.alfworld.games import FILE_NAME, read_game_file
from skillrc.envs.alfworld.native import NativeGame
from skillrc.simulation.players import next_command

_GOAL = re.compile(r'Your task is to: [^"]*')
_RARE_VERBS = {"take": 4, "slice": 12, "heat": 8, "cool": 8, "clean": 8, "use": 4, "go": 3}


def solvable_games(data: Path, split: str) -> list[Path]:
    paths = sorted((data / "json_2.1.1" / split).glob(f"*/*/{FILE_NAME}"))
    return [path for path in paths if read_game_file(path).solvable]


def open_natively(path: Path) -> NativeGame:
    """Unlike `open_game`, it never passes a game on to the official engine."""
    return NativeGame(read_game_file(path))


def unpack_as_downloaded(test_data: Path, target: Path) -> Path:
    """All splits as in the 2.1.2 archive, from the two archives of the test data.

    Only the unseen games are there in that form. The rest get the domain and grammar of those.
    """
    with tarfile.open(test_data / "alfworld" / "games_2.1.2_unseen.tar.xz") as archive:
        archive.extractall(target, filter="data")
    model = json.loads(solvable_games(target, "valid_unseen")[0].read_text())
    with tarfile.open(test_data / "alfworld" / "games.tar.xz") as archive:
        for member in archive:
            if member.name.endswith(FILE_NAME) and "/valid_unseen/" not in member.name:
                file = archive.extractfile(member)
                assert file
                _write(
                    json.load(file), model["pddl_domain"], model["grammar"], target / member.name
                )
    return target


def as_generated(path: Path, target: Path) -> Path:
    """Write the game as `alfworld-generate` would, from the installed package's templates."""
    spec = importlib.util.find_spec("alfworld")
    assert spec, "install the alfworld extra"
    assert spec.origin
    logic = Path(spec.origin).parent / "data"
    game = {**json.loads(path.read_text()), "walkthrough": winning_plan(path)}
    domain, grammar = ((logic / name).read_text() for name in ("alfred.pddl", "alfred.twl2"))
    return _write(game, domain, grammar, target)


def _write(game: dict[str, Any], domain: str, grammar: str, target: Path) -> Path:
    goal = _GOAL.findall(game["grammar"])[0]
    grammar = _GOAL.sub(lambda _: goal, grammar)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps({**game, "pddl_domain": domain, "grammar": grammar}))
    return target


def winning_plan(path: Path) -> list[str]:
    game = open_natively(path)
    step = game.reset()
    opening = step.observation
    turns: list[tuple[str, str]] = []
    while not step.done:
        assert len(turns) < 200, f"the scripted player cannot win {path}"
        command = next_command(opening, turns, step.admissible)
        step = game.step(command)
        turns.append((command, step.observation))
    return [command for command, _ in turns]


def random_walk(path: Path, seed: str, steps: int = 30, tries: int = 60) -> list[str]:
    """Of `tries` seeded walks, the one that meets the most kinds of answer.

    A step of the official engine is slow, so each should show something new.
    """
    game, rng = open_natively(path), random.Random(seed)
    walks = []
    for _ in range(tries):
        step = game.reset()
        offered = list(step.admissible)
        commands, answers = [], set()
        for _ in range(steps):
            commands.append(_draw(step.admissible, offered, rng))
            step = game.step(commands[-1])
            offered += [command for command in step.admissible if not command.startswith("go ")]
            answers.add(re.sub(r"(,? (and )?(a )?[a-z]+ \d+)+", " _", step.observation))
        walks.append((len(answers), commands))
    return max(walks)[1]


def _draw(admissible: list[str], offered: list[str], rng: random.Random) -> str:
    if rng.random() < 0.12:
        earlier = rng.choice(offered)
        other_verb = earlier.replace("put", "move").replace("in/on", "to")
        return rng.choice([earlier, earlier.upper(), f" {earlier} ", other_verb, "help", "", "fly"])
    by_verb: dict[str, list[str]] = {}
    for command in admissible:
        by_verb.setdefault(command.split()[0], []).append(command)
    verb = rng.choices(list(by_verb), [_RARE_VERBS.get(verb, 1) for verb in by_verb])[0]
    busy = ("microwave", "fridge", "sinkbasin", "countertop", "table", "desk")
    weights = [4 if any(place in command for place in busy) else 1 for command in by_verb[verb]]
    return rng.choices(by_verb[verb], weights)[0]
