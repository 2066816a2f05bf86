"""Turns trajectories into pools on disk.

For graded tasks it follows the SkillRC study: one list of rules, from the best runs of all.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from skillrc.base.errors import CappedError, InputError
from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest, uniform
from skillrc.base.settings import Count, Settings
from skillrc.base.version import __version__
from skillrc.evolve.distill import distiller as questions
from skillrc.evolve.distill.distiller import (
    Answer,
    Distiller,
    MalformedError,
    Question,
    listed_rules,
)
from skillrc.evolve.distill.trajectories import Sample, Source, Trajectory, draw_samples
from skillrc.skills.pools import FORMAT
from skillrc.store.locks import lock

# Costs are left out, since they grow with a study whose pools stay the same.
_DEFINING = ("method", "pool", "tasks")

_BEST_RUNS = 12
_RULES = (
    "Each record gives a goal, the reward from 0 to 1 that the agent earned, and its actions. What "
    "would help it to earn full reward on a new goal? Write 6 to 10 rules as a list, each on one "
    'line that starts with "- ". Phrase each as an instruction. A rule must hold beyond these '
    "records, so leave out their names, ids and prices."
)
_FEWEST_RUNS = 4
_FEWEST_RULES, _MOST_RULES, _FEWEST_WORDS = 6, 10, 4

Representation = Literal["insights", "procedures", "trajectories"]
_PROMPTS = {"insights": questions.INSIGHTS, "procedures": questions.PROCEDURE}
_EXAMPLES = 6


class Recipe(Settings):
    representations: tuple[Representation, ...]
    pools: Count
    examples: Count | None
    seed: int = Field(ge=0)
    concurrency: Count = Field(le=1000)
    max_cost: Annotated[float, Field(strict=True, gt=0)] | None
    dry_run: bool

    @property
    def needs_a_distiller(self) -> bool:
        return any(name in _PROMPTS for name in self.representations)


@dataclass(frozen=True)
class Pool:
    """A pool's file: a line of provenance, then a line for each item."""

    path: Path
    provenance: Mapping[str, Any]
    items: Sequence[str] | None = None
    """None until the items are bought."""

    def is_on_disk(self) -> bool:
        try:
            lines = self.path.read_text(encoding="utf-8-sig").split("\n")
            header, *records = (json.loads(line) for line in lines if line.strip())
            return all(header["provenance"][key] == self.provenance[key] for key in _DEFINING) and (
                self.items is None or [it["text"] for it in records] == list(self.items)
            )
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return False

    def confirm_free(self) -> None:
        """Refuses to overwrite a file that holds another pool."""
        if self.path.exists() and not self.is_on_disk():
            raise InputError(
                f"{self.path} exists, and is not the pool that this command makes. Name another "
                "folder with --out, or replace it with --force."
            )

    def write(self) -> None:
        assert self.items
        header = {"format": FORMAT, "provenance": self.provenance}
        records = [header, *({"text": item} for item in self.items)]
        write_atomically(self.path, "".join(json.dumps(record) + "\n" for record in records))


@dataclass(frozen=True)
class _PlannedPool:
    representation: Representation
    number: int
    sample: Sample
    of_best_runs: bool

    @property
    def prompt(self) -> str | None:
        if self.of_best_runs and self.representation == "insights":
            return _RULES
        return _PROMPTS.get(self.representation)

    @property
    def questions(self) -> list[tuple[str, Question]]:
        """The questions to ask, each with the tag that its items get."""
        families = self.sample.items()
        if self.representation == "insights":
            ask = _rules_question if self.of_best_runs else questions.insights_question
            return [(f"[{it}] ", ask(it, wins)) for it, wins in families]
        if self.representation == "procedures":
            return [("", questions.procedure_question(it)) for _, wins in families for it in wins]
        return []

    def items(self, answers: Mapping[Question, Answer]) -> list[str]:
        if self.representation == "trajectories":
            return [f"[{name}] {it.text}" for name, wins in self.sample.items() for it in wins]
        written = (tag + item for tag, asked in self.questions for item in answers[asked].items)
        return list(dict.fromkeys(written))


class Distillation:
    """Plans the pools, buys their items and writes them. Some recipes need no distiller."""

    def __init__(
        self, source: Source, recipe: Recipe, distiller: Distiller | None, out: Path
    ) -> None:
        self._source, self._recipe, self._distiller, self._out = source, recipe, distiller, out
        tag = source.best_runs_tag
        self.examples = recipe.examples or (_BEST_RUNS if tag else _EXAMPLES)
        shape = (recipe.pools, self.examples, recipe.seed)
        if tag:
            self.samples = best_samples(source, tag, *shape)
        else:
            self.samples = draw_samples(source.trajectories, *shape)
        if not self.samples[0]:
            wins = source.summary
            if source.trajectories:
                wins += f", and {recipe.pools} pools need as many wins in one family"
            raise InputError(f"{wins}. Collect more tasks, or with a stronger executor.")
        self._drafts = [
            _PlannedPool(name, number, sample, bool(tag))
            for name in recipe.representations
            for number, sample in enumerate(self.samples, start=1)
        ]
        self.questions = list({it: None for draft in self._drafts for _, it in draft.questions})

    def confirm_free(self) -> None:
        for draft in self._drafts:
            Pool(self._path(draft), self._provenance(draft)).confirm_free()

    def run(self, spent_elsewhere: float, force: bool, say: Callable[[str], None]) -> list[Pool]:
        """Writes all pools or none. `spent_elsewhere` counts towards `max_cost`."""
        answers = self._buy(spent_elsewhere, say)
        pools = [
            Pool(self._path(it), self._provenance(it) | self._costs(it, answers), it.items(answers))
            for it in self._drafts
        ]
        for pool in () if force else pools:
            pool.confirm_free()
        for pool in pools:
            if not pool.is_on_disk():
                pool.write()
        return pools

    def _buy(self, spent_elsewhere: float, say: Callable[[str], None]) -> dict[Question, Answer]:
        if not (distiller := self._distiller):
            return {}

        def left() -> float:
            return (self._recipe.max_cost or math.inf) - spent_elsewhere - distiller.spent()

        with lock(distiller.folder, "launcher", wait=False) as alone:
            if not alone:
                raise InputError(f"{self._source.study} is being distilled already. Wait for it.")
            if waiting := distiller.unanswered(self.questions):
                if left() <= 0:
                    raise CappedError
                distiller.check()
                say(f"Asking {_name(distiller.identity)} {len(waiting)} question(s).")
            for note in distiller.settled.notes:
                say(f"Note: {note}")
            return distiller.answer(self.questions, self._recipe.concurrency, left())

    def _path(self, draft: _PlannedPool) -> Path:
        return self._out / f"{draft.representation}-{draft.number}.jsonl"

    def _provenance(self, draft: _PlannedPool) -> dict[str, object]:
        source, prompt = self._source, draft.prompt
        distiller = self._distiller.identity if self._distiller and prompt else None
        sizes = {family: len(wins) for family, wins in draft.sample.items()}
        recipe = digest(
            prompt and [questions.SYSTEM, prompt], distiller, source.identity, source.setup, sizes
        )
        writer = f" by {_name(distiller)}" if distiller else ""
        runs = "best runs" if draft.of_best_runs else "wins"
        return {
            "method": f"{draft.representation}{writer} from {sum(sizes.values())} {runs} of "
            f"{_name(source.identity)} ({recipe[:8]})",
            "representation": draft.representation,
            "pool": draft.number,
            "tasks": [it.task.id for wins in draft.sample.values() for it in wins],
            "distiller": distiller,
            "player": source.identity,
            "study": source.study,
            "setup": source.setup,
            "seed": self._recipe.seed,
            "skillrc": __version__,
        }

    def _costs(self, draft: _PlannedPool, answers: Mapping[Question, Answer]) -> dict[str, object]:
        asked = dict.fromkeys(question for _, question in draft.questions)
        calls = [call for question in asked for call in answers[question].calls]
        return {
            "models": sorted({call.reply.model for call in calls if call.reply.model}),
            "calls": len(calls),
            "cost": _rounded([call.cost for call in calls]),
            "collection_cost": _rounded([self._source.cost]),
        }


def best_samples(source: Source, tag: str, pools: int, examples: int, seed: int) -> list[Sample]:
    """Samples of one size that share no task, each with its best run first."""
    size, needed = min(examples, len(source.trajectories) // pools), min(_FEWEST_RUNS, examples)
    if size < needed:
        raise InputError(
            f"{source.summary}, and {pools} pool(s) need {needed * pools}. Collect more tasks, or "
            "with a stronger executor."
        )
    best = _best_first(source.trajectories, seed)[: size * pools]
    # Dealt like cards, so that no pool gets all the good runs.
    return [{tag: best[pool::pools]} for pool in range(pools)]


def _best_first(runs: Iterable[Trajectory], seed: int) -> list[Trajectory]:
    return sorted(runs, key=lambda it: (-it.score, uniform(seed, it.task.id)))


def _rules_question(tag: str, runs: Sequence[Trajectory]) -> Question:
    records = (f"Record {n}:\n{it.text}" for n, it in enumerate(runs, start=1))
    return Question(f"insights on {tag}", "\n\n".join([*records, _RULES]), read_rules)


def read_rules(reply: str) -> list[str]:
    rules = [rule for rule in listed_rules(reply) if len(rule.split()) >= _FEWEST_WORDS]
    if len(rules) < _FEWEST_RULES:
        raise MalformedError(
            f"listed {len(rules)} different rule(s) of four or more words, not 6 to 10"
        )
    return rules[:_MOST_RULES]


def _rounded(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else round(math.fsum(filter(None, costs)), 9)


def _name(identity: Mapping[str, JsonValue]) -> str:
    return str(identity.get("model", "an executor"))
