"""A house whose objects each have one right place. Only the skill says which."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillrc._base.hashing import digest, uniform
from skillrc._base.settings import Settings
from skillrc.envs._protocol import Game, Step, Task

_RULES = Path(__file__).with_name("insights.jsonl")
_BRIEFING = "You are tidying a house. Say where the object belongs, in one sentence."


@dataclass(frozen=True)
class _Question:
    thing: str
    home: str
    places: list[str]

    def reset(self) -> Step:
        answers = [self._answer(place) for place in self.places]
        return Step(f"Where does the {self.thing} belong?", answers, done=False, score=0.0)

    def step(self, command: str) -> Step:
        right = command.rstrip(".").lower() == self._answer(self.home).rstrip(".").lower()
        return Step("Right." if right else "Wrong.", [], done=True, score=float(right))

    def close(self) -> None:
        pass

    def _answer(self, place: str) -> str:
        return f"The {self.thing} belongs in the {place}."


class House(Settings):
    @property
    def max_steps(self) -> int:
        return 1

    @property
    def max_calls(self) -> int:
        return 2

    @property
    def has_demonstrations(self) -> bool:
        return False

    @property
    def blocks(self) -> bool:
        return False

    def tasks(self) -> list[Task]:
        # With the place as family, every sample is balanced over the answers.
        return [
            Task(thing, digest(question.reset().admissible, question.home), question.home, thing)
            for thing, question in self._questions.items()
        ]

    def check(self, tasks: Sequence[Task]) -> None:
        pass

    def default_skill(self, representation: str) -> Path:
        return _RULES.with_stem(representation)

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        return _BRIEFING

    def command(self, task: Task, line: str) -> str:
        return line

    def open(self, task: Task) -> Game:
        return self._questions[task.id]

    @cached_property
    def _questions(self) -> dict[str, _Question]:
        rules = [json.loads(line)["text"] for line in _RULES.read_text("utf-8").splitlines()]
        homes = dict(re.findall(r"The (\w+) belongs in the (\w+)", " ".join(rules)))
        return {
            thing: _Question(
                thing, home, sorted({*homes.values()}, key=lambda p: uniform(thing, p))
            )
            for thing, home in homes.items()
        }
