"""A suite with a content effect: each object has one right place, and only the skill says which."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillrc.base.hashing import digest, uniform
from skillrc.envs.protocol import Environment, Game, Step, Task

_RULES = Path(__file__).with_name("insights.jsonl")
_BRIEFING = "You are tidying a house. Say where the object belongs."


@dataclass(frozen=True)
class _Question:
    thing: str
    home: str
    places: list[str]

    def reset(self) -> Step:
        answers = [self.answer(place) for place in self.places]
        return Step(f"Where does the {self.thing} belong?", answers, done=False, score=0.0)

    def step(self, command: str) -> Step:
        right = command == self.answer(self.home)
        return Step("Right." if right else "Wrong.", [], done=True, score=float(right))

    def close(self) -> None:
        pass

    def answer(self, place: str) -> str:
        return f"The {self.thing} belongs in the {place}."


class House(Environment):
    # Shown a list of answers, very small models copy from it and ignore the skill.
    lists_admissible = False
    single_step = True
    caveat = "This suite is built to have a content effect: only the skill holds the answers."

    def tasks(self) -> list[Task]:
        # With the place as family, every sample is balanced over the answers.
        return [
            Task(thing, digest(question.reset().admissible, question.home), question.home, thing)
            for thing, question in self._questions.items()
        ]

    def default_skill(self, representation: str) -> Path:
        return _RULES.with_stem(representation)

    def briefing(self, task: Task, demonstrations: Sequence[int]) -> str:
        return _BRIEFING

    def command(self, task: Task, line: str) -> str:
        question = self._questions[task.id]
        named = set(re.findall(r"\w+", line.lower())).intersection(question.places)
        return question.answer(named.pop()) if len(named) == 1 else line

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
