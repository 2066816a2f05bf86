from os import PathLike
from pathlib import Path

from skillrc._base.errors import InputError, suggest
from skillrc.envs._protocol import Game
from skillrc.envs.alfworld._game_file import GameFile, read_game_file
from skillrc.envs.alfworld._native import NativeGame
from skillrc.envs.alfworld._official import OfficialGame

_ENGINES = ("native", "official")


def open_game(path: str | PathLike[str], engine: str = "native") -> Game:
    """The game in a `game.tw-pddl` file, or in the folder that holds one.

    Raises `InputError` if the native engine does not know the game's domain, grammar or goal.
    """
    return start_game(read_game_file(Path(path)), engine)


def start_game(file: GameFile, engine: str) -> Game:
    if engine not in _ENGINES:
        raise InputError(f"There is no engine {engine}. {suggest(engine, _ENGINES)}")
    return NativeGame(file) if engine == "native" else OfficialGame(file)
