"""Replays stored transcripts on the benchmark's own engine."""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from skillrc.agent.react import style_of
from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, uniform
from skillrc.envs.protocol import Environment, Task
from skillrc.store.evolution import split_of
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Episode, Transcript
from skillrc.study.design import Design
from skillrc.study.splits import Splits, own_task

_BATCH = 256


@dataclass(frozen=True)
class Difference:
    episode: str
    task: str
    turn: int
    """0 is the opening."""
    part: str
    stored: str
    replayed: str


@dataclass(frozen=True)
class _Case:
    env: Environment
    task: Task
    episode: Episode


class Verification:
    """Replays each episode, and yields its first difference or None."""

    def __init__(self, folder: StudyFolder, sample: int | None, data: Path | None) -> None:
        self._folder = folder
        cases = _cases(folder, data)
        self.finished = len(cases)
        if not cases:
            raise InputError(f"{folder.path} has no finished episode to replay. Run it first.")
        self._cases = {key: cases[key] for key in sorted(cases, key=uniform)[:sample]}
        for env, task in {id(it.env): (it.env, it.task) for it in self._cases.values()}.values():
            env.check([task])

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Difference | None]:
        waiting = dict(self._cases)
        stored = (
            (waiting.pop(it.episode), it)
            for it in self._folder.reader(Transcript)
            if it.episode in waiting
        )
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
        try:
            while batch := list(islice(stored, _BATCH)):
                # Arms often play a task alike, and the engine is slow.
                alike = defaultdict(list)
                for case, transcript in batch:
                    commands = [turn.command for turn in transcript.turns]
                    alike[id(case.env), digest(case.task.id, commands)].append((case, transcript))
                for differences in pool.map(_replay, alike.values()):
                    yield from differences
        finally:
            pool.shutdown(cancel_futures=True)
        for key, case in waiting.items():
            yield Difference(key, case.task.id, 0, "transcript", "missing", "")


def _cases(folder: StudyFolder, data: Path | None) -> dict[str, _Case]:
    if folder.require_plan().rounds:
        raise InputError(f"{folder.path} is an evolution study. Verify an audit of its skill.")
    waiting = {key: it for key, it in folder.episodes().items() if it.finished}
    cases = {}
    for number in range(folder.newest_launch(), 0, -1):
        if not waiting:
            break
        launch = folder.launch(number)
        design = Design.model_validate(launch.design)
        envs: dict[str, Environment] = {}
        for slot in launch.plan.slots():
            if episode := waiting.pop(slot.key, None):
                cell, task = design.cells[slot.cell], launch.plan.tasks[slot.task]
                split = split_of(task) if design.splits else None
                if (name := digest(cell.env, split)) not in envs:
                    moved = {"data": str(data)} if data else {}
                    cell = cell.model_copy(update={"env": {**cell.env, **moved}})
                    env = design.environment(cell)
                    env = env.suites[split] if split and isinstance(env, Splits) else env
                    if not isinstance(env, Environment):
                        raise InputError(f"{folder.path} has no games, so nothing to replay.")
                    envs[name] = env.official()
                cases[slot.key] = _Case(envs[name], own_task(task) if split else task, episode)
    return cases


def _replay(alike: list[tuple[_Case, Transcript]]) -> list[Difference | None]:
    case, transcript = alike[0]
    with closing(case.env.open(case.task)) as game:
        steps = [game.reset()]
        for turn in transcript.turns:
            steps.append(steps[-1] if turn.command is None else game.step(turn.command))

    def compare(case: _Case, transcript: Transcript) -> Iterator[tuple[int, str, str, str]]:
        yield 0, "observation", transcript.opening, steps[0].observation
        prompts = zip(transcript.turns, transcript.messages(), strict=False)
        for number, (turn, (_, user)) in enumerate(prompts):
            if case.env.lists_admissible:
                listing = style_of(case.env).user("", steps[number].admissible)
                shown = user[user.rfind(listing[:20]) :]
                yield number, "admissible commands", shown.strip("\n>"), listing.strip("\n>")
            yield number, "game over", "False", str(steps[number].done)
            if turn.command is not None:
                yield number + 1, "observation", turn.observation, steps[number + 1].observation
        last, over = len(transcript.turns), case.episode.end in ("won", "lost")
        yield last, "score", str(case.episode.score), str(float(steps[-1].score))
        yield last, "game over", str(over), str(steps[-1].done)

    return [
        next(
            (
                Difference(case.episode.key, case.task.id, *found)
                for found in compare(case, transcript)
                if found[2] != found[3]
            ),
            None,
        )
        for case, transcript in alike
    ]
