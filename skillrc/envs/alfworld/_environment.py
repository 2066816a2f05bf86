import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from skillrc._base.errors import InputError, suggest
from skillrc.envs._protocol import Environment, Game, Split, Task
from skillrc.envs.alfworld._demonstrations import bundled_demonstrations, read_react_file
from skillrc.envs.alfworld._download import GAMES_FOLDER, download_games
from skillrc.envs.alfworld._engines import start_game
from skillrc.envs.alfworld._game_file import FILE_NAME, GameFile, Verb, read_game_file
from skillrc.envs.alfworld._placing import reword_command, reword_item, reword_transcript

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
    download_url: str
    download_sha256: str | None = None

    has_demonstrations = True
    fewest_steps = 4

    @property
    def blocks(self) -> bool:
        return self.engine == "official"

    def tasks(self) -> list[Task]:
        games = self._root / GAMES_FOLDER
        if not games.is_dir():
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
            self._verbs[task_id] = file.verb
            tasks.append(Task(task_id, file.content_hash, family, cluster=goal))
        if not tasks:
            raise InputError(
                f"{games / self.split} holds no solvable {FILE_NAME} files. Set env.data to a "
                "complete copy, or to an empty folder to have one downloaded."
            )
        return tasks

    def check(self, tasks: Sequence[Task]) -> None:
        # The official engine takes seconds to open a game, so one stands for all.
        for task in tasks[:1] if self.blocks else tasks:
            self.open(task).close()

    def official(self) -> "Alfworld":
        return self.model_copy(update={"engine": "official"})

    def default_skill(self, representation: str) -> Path:
        return Path(__file__).with_name(f"{representation}.jsonl")

    def reword_default(self, task: Task, item: str) -> str:
        return reword_item(item, self._verb(task))

    def is_for_training(self, task: Task) -> bool | None:
        return _FOR_TRAINING.get(PurePosixPath(task.id).parents[2].name)

    def training_settings(self) -> Mapping[str, str]:
        return {} if _FOR_TRAINING.get(self.split) else {"split": "train"}

    def split_settings(self) -> Mapping[Split, Mapping[str, str]]:
        if self.split in ("train", "valid_seen"):
            raise InputError(f"env.split={self.split} is not held out in evolution. Leave it out.")
        return {"train": {"split": "train"}, "validation": {"split": "valid_seen"}, "held_out": {}}

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        key = (task.family, tuple(demonstrations), self._verb(task))
        if key not in self._briefings:
            examples = [
                f"Example {place}:\n{self._demonstration(task, number)}"
                for place, number in enumerate(demonstrations, start=1)
            ]
            self._briefings[key] = "\n\n".join([_INSTRUCTION, *examples, _ANNOUNCEMENT])
        return self._briefings[key]

    def command(self, task: Task, line: str) -> str:
        return reword_command(line, self._verb(task))

    def open(self, task: Task) -> Game:
        return start_game(self._read(task), self.engine)

    def _read(self, task: Task) -> GameFile:
        file = read_game_file(self._root / task.id)
        if file.content_hash != task.content_hash:
            raise InputError(f"{file.path} changed after the study was planned. Restore it.")
        return file

    def _verb(self, task: Task) -> Verb:
        if task.id not in self._verbs:
            self._verbs[task.id] = self._read(task).verb
        return self._verbs[task.id]

    def _demonstration(self, task: Task, number: int) -> str:
        transcript = self._demonstrations.get((task.family, number))
        if not transcript:
            raise InputError(
                f"env.demos={self.demos} has no react_{task.family}_{number}. "
                "Add it, or choose a demo_pair without it."
            )
        return reword_transcript(transcript, self._verb(task))

    @cached_property
    def _demonstrations(self) -> dict[tuple[str, int], str]:
        return read_react_file(self.demos.expanduser()) if self.demos else bundled_demonstrations()

    @cached_property
    def _verbs(self) -> dict[str, Verb]:
        return {}

    @cached_property
    def _briefings(self) -> dict[tuple[str, tuple[int, ...], Verb], str]:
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
