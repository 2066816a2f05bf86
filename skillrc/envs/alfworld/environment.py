"""ALFWorld's tasks, its demonstrations and the choice of its engine."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Literal

import yaml

from skillrc.base.errors import InputError, install_command, suggest
from skillrc.base.files import read_text
from skillrc.envs.alfworld.games import (
    FILE_NAME,
    GAMES_FOLDER,
    GameFile,
    download_games,
    has_games,
    read_game_file,
)
from skillrc.envs.alfworld.grammar import Wording, read_placing, read_wording
from skillrc.envs.alfworld.native import NativeGame
from skillrc.envs.alfworld.official import EngineError, OfficialGame, is_installed
from skillrc.envs.alfworld.pddl import UnrecognisedError
from skillrc.envs.protocol import Environment, Game, Split, Task

BUNDLED = Path(__file__).with_name("demonstrations.yaml")
_ENGINES = ("native", "official")
_INSTRUCTION = (
    "You are doing a household task in a text game. On each turn, reply with exactly one line: "
    'either a command for the game, or your own reasoning after the word "think:".'
)
_ANNOUNCEMENT = "Your own task comes in the next message."
# The SkillRC paper distils from valid_seen, whose rooms are those of train.
_FOR_TRAINING = {"train": True, "valid_train": True, "valid_seen": True, "valid_unseen": False}
_FAMILIES = {
    "pick_and_place": "put",
    "pick_clean_then_place": "clean",
    "pick_heat_then_place": "heat",
    "pick_cool_then_place": "cool",
    "look_at_obj": "examine",
    "pick_two_obj": "puttwo",
}


class Alfworld(Environment):
    data: Path | None = None
    split: str = "valid_unseen"
    engine: Literal["native", "official"] = "native"
    demos: Path | None = None
    reword: Literal["all", "placing"] = "placing"
    download_url: str
    download_sha256: str | None = None

    has_demonstrations = True
    fewest_steps = 4

    @property
    def blocks(self) -> bool:
        return self.engine == "official" or bool(self._unknown)

    def tasks(self) -> list[Task]:
        games = self._root / GAMES_FOLDER
        if not has_games(self._root):
            download_games(self.download_url, self.download_sha256, self._root)
        if not (games / self.split).is_dir():
            splits = [path.name for path in games.iterdir() if path.is_dir()]
            raise InputError(f"{games} has no split {self.split}. {suggest(self.split, splits)}")
        tasks = []
        for path in sorted((games / self.split).glob(f"*/*/{FILE_NAME}")):
            goal = path.parent.parent.name
            # The official loader leaves out the same games.
            if "movable" in goal or "Sliced" in goal or not (file := read_game_file(path)).solvable:
                continue
            family = next((name for key, name in _FAMILIES.items() if key in goal), "put")
            task_id = path.relative_to(self._root).as_posix()
            tasks.append(Task(task_id, file.content_hash, family, cluster=goal))
        if not tasks:
            raise InputError(
                f"{games / self.split} holds no solvable {FILE_NAME} files. Set env.data to a "
                "complete copy, or to an empty folder to have one downloaded."
            )
        return tasks

    def check(self, tasks: Sequence[Task]) -> None:
        # The official engine takes seconds to open a game, so one stands for all that are alike.
        alike: dict[str | None, Task] = {}
        for task in tasks:
            alike.setdefault(self._recognise(task), task)
        for task in alike.values():
            with closing(self.open(task)) as game:
                try:
                    game.reset()
                except EngineError as error:
                    raise InputError(f"{task.id} does not start. {error} Check the file.") from None

    def notes(self) -> list[str]:
        notes = []
        if self._unknown:
            task_id, part = min(self._unknown.items())
            notes.append(
                f"The official engine, which is slower, plays {len(self._unknown):,} game(s) that "
                f"the native one does not know, such as the {part} of {task_id}."
            )
        unread = sorted(name for name, it in self._wordings.items() if not it.is_whole)
        if unread and self.reword == "all":
            notes.append(
                f"The demonstrations may show commands that {len(unread):,} game(s) do not take, "
                f"such as {unread[0]}. Give your own with env.demos."
            )
        return notes

    def official(self) -> "Alfworld":
        return self.model_copy(update={"engine": "official"})

    def default_skill(self, representation: str) -> Path:
        return Path(__file__).with_name(f"{representation}.jsonl")

    def reword_default(self, task: Task, item: str) -> str:
        return self._wording(task).item(item)

    def is_for_training(self, task: Task) -> bool | None:
        return _FOR_TRAINING.get(PurePosixPath(task.id).parents[2].name)

    def training_settings(self) -> Mapping[str, str]:
        return {} if _FOR_TRAINING.get(self.split) else {"split": "train"}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split in ("train", "valid_seen"):
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {"train": {"split": "train"}, "validation": {"split": "valid_seen"}, "held_out": {}}

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        # An episode starts here, so `blocks` is right by the time that its game is opened.
        self._recognise(task)
        key = (task.family, tuple(demonstrations), self._wording(task))
        if key not in self._briefings:
            examples = [
                f"Example {place}:\n{self._demonstration(task, number)}"
                for place, number in enumerate(demonstrations, start=1)
            ]
            self._briefings[key] = "\n\n".join([_INSTRUCTION, *examples, _ANNOUNCEMENT])
        return self._briefings[key]

    def command(self, task: Task, line: str) -> str:
        return self._wording(task).command(line)

    def open(self, task: Task) -> Game:
        return _start_game(self._read(task), self.engine)

    def _read(self, task: Task) -> GameFile:
        file = read_game_file(self._root / task.id)
        if file.content_hash != task.content_hash:
            raise InputError(f"{file.path} changed after the study was planned. Restore it.")
        return file

    def _recognise(self, task: Task) -> str | None:
        """The part of the game that makes the native engine pass it on, if there is one."""
        if self.engine == "native" and task.id not in self._recognised:
            try:
                NativeGame(self._read(task))
            except UnrecognisedError as part:
                self._unknown[task.id] = str(part)
            self._recognised.add(task.id)
        return self._unknown.get(task.id)

    def _wording(self, task: Task) -> Wording:
        if task.id not in self._wordings:
            read = read_wording if self.reword == "all" else read_placing
            self._wordings[task.id] = read(self._read(task))
        return self._wordings[task.id]

    def _demonstration(self, task: Task, number: int) -> str:
        transcript = self._demonstrations.get((task.family, number))
        if not transcript:
            raise InputError(
                f"env.demos={self.demos} has no react_{task.family}_{number}. "
                "Add it, or choose a demo_pair without it."
            )
        return self._wording(task).transcript(transcript)

    @cached_property
    def _demonstrations(self) -> dict[tuple[str, int], str]:
        """Transcripts by family and number."""
        if self.demos:
            return _read_react_file(self.demos.expanduser())
        families = yaml.safe_load(BUNDLED.read_text(encoding="utf-8"))
        return {
            (family, number): demonstration["transcript"]
            for family, demonstrations in families.items()
            for number, demonstration in enumerate(demonstrations)
        }

    @cached_property
    def _wordings(self) -> dict[str, Wording]:
        return {}

    @cached_property
    def _recognised(self) -> set[str]:
        return set()

    @cached_property
    def _unknown(self) -> dict[str, str]:
        """By task id, the part of its game that the native engine does not know."""
        return {}

    @cached_property
    def _briefings(self) -> dict[tuple[str, tuple[int, ...], Wording], str]:
        return {}

    @cached_property
    def _root(self) -> Path:
        """The folder that holds `json_2.1.1`, or that will once it is downloaded."""
        named = self.data or os.environ.get("ALFWORLD_DATA")
        if not named:
            return Path.home() / ".cache" / "alfworld"
        root = Path(named).expanduser().absolute()
        setting = f"{'env.data' if self.data else 'ALFWORLD_DATA'}={named}"
        if not root.is_dir():
            raise InputError(
                f"{setting} is not a folder. Name the folder that holds {GAMES_FOLDER}, or an "
                "empty one to have the games downloaded there."
            )
        if (root / GAMES_FOLDER).is_dir():
            return root
        if root.name == GAMES_FOLDER:
            return root.parent
        if any(not path.name.startswith(".") for path in root.iterdir()):
            raise InputError(
                f"{setting} holds no {GAMES_FOLDER}. Name the folder that does, or an empty one "
                "to have the games downloaded there."
            )
        return root


def open_game(path: str | PathLike[str], engine: str = "native") -> Game:
    """The game in a `game.tw-pddl` file, or in the folder that holds one.

    A game that the native engine does not know goes to the official one, with a warning.
    Raises `InputError` if that is not installed.
    """
    game = _start_game(read_game_file(Path(path)), engine)
    if engine == "native" and isinstance(game, OfficialGame):
        warnings.warn(
            "The official engine plays the games that the native one does not know.", stacklevel=2
        )
    return game


def _start_game(file: GameFile, engine: str) -> Game:
    if engine not in _ENGINES:
        raise InputError(f"There is no engine {engine}. {suggest(engine, _ENGINES)}")
    if engine == "official":
        return OfficialGame(file)
    try:
        return NativeGame(file)
    except UnrecognisedError as part:
        if is_installed():
            return OfficialGame(file)
        raise InputError(
            f"The native engine does not know the {part} of {file.path}. To have the official "
            f"engine play such games, run: {install_command('alfworld')}"
        ) from None


def _read_react_file(path: Path) -> dict[tuple[str, int], str]:
    """Transcripts by family and number, from a file like ReAct's `alfworld_3prompts.json`."""
    text = read_text(path, "demonstration file", limit_mb=10)
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"env.demos={path} is not JSON ({error}). Mend that line.") from None
    if not isinstance(entries, dict):
        raise InputError(
            f"env.demos={path} is not a JSON object. Give a file like ReAct's "
            "alfworld_3prompts.json, with keys such as react_put_0."
        )
    found = {}
    for key, transcript in entries.items():
        match key.split("_"):
            case ["react", family, "0" | "1" | "2" as number] if isinstance(transcript, str):
                found[family, int(number)] = transcript.replace("\r\n", "\n").strip()
    return found
