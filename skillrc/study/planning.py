"""Turns a design into a plan: every task, skill block and episode key, before the first call."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from skillrc.agent.player import Player
from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.base.hashing import digest, uniform
from skillrc.base.version import __version__
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.environment import OwnTasks
from skillrc.skills.read import read_skill
from skillrc.skills.skill import Block, Skill, block_tokens
from skillrc.skills.tokenizers import CountTokens, load_tokenizer
from skillrc.skills.unsent import unsent_parts
from skillrc.stats.sample import Sample, TooFewError
from skillrc.store.evolution import SPLITS, split_of
from skillrc.store.plan import AnalysisPlan, Cell, Notice, Plan, PlannedExecutor
from skillrc.store.records import JUDGE, attempt_of, now
from skillrc.study.controls import Controls
from skillrc.study.design import CellDesign, Design
from skillrc.study.judge_probes import judge_role
from skillrc.study.selection import Preparer, Selection, Selector, unseen
from skillrc.study.splits import playing_order

_FIELD = re.compile(r'[^,;\t"]+')


def _choose_subset(design: Design, tasks: Sequence[Task]) -> tuple[tuple[str, ...], int]:
    """The ids of the subset's tasks, and how many more its file names that are not played."""
    if not isinstance(design.subset, Path):
        # Families take turns in the playing order, so its start is balanced.
        return tuple(task.id for task in tasks[: design.subset or 0]), 0
    known = {task.id for task in design.environment(design.cells[0]).tasks()}
    text = read_text(design.subset.expanduser(), "subset", limit_mb=10)
    named: set[str] = set()
    for number, line in enumerate(text.split("\n"), 1):
        fields = {field.strip().replace("\\", "/") for field in [line, *_FIELD.findall(line)]}
        # The first line may be a heading.
        if not fields & known and line.strip(" ,;\t") and number > 1:
            raise InputError(
                f"Line {number} of {design.subset} names no task of this environment. Give an id "
                f"on each line, alone or in a column, such as {tasks[0].id}"
            )
        named |= fields & known
    if not (chosen := tuple(task.id for task in tasks if task.id in named)):
        raise InputError(
            f"{design.subset} names no task that is played. Give ids such as {tasks[0].id}"
        )
    return chosen, len(named) - len(chosen)


def episode_key(
    executor: Mapping[str, object],
    player: Player,
    task: Task,
    skill: Block,
    judge: PlannedExecutor | None = None,
    former_id: str | None = None,
) -> str:
    """A hash of all that can change an episode's result. The repeat's number is appended later."""
    block = player.skill_identity(skill)
    attempt = digest(
        executor, player.identity(task), block, former_id or task.id, task.content_hash
    )
    if (grading := player.grading(task)) is None:
        return attempt
    # A part of its own, so that a mended grader buys no reply again.
    return f"{attempt}.{digest(grading, judge and judge.identity)[:12]}"


def _earlier_places(design: Design, tasks: Sequence[Task], earlier: Plan | None) -> dict[str, int]:
    """By id, where each task stood in the earlier plan. A table's row is known by its content."""
    if earlier is None:
        return {}
    exact = {(it.id, it.content_hash): place for place, it in enumerate(earlier.tasks)}
    places = {it.id: exact[key] for it in tasks if (key := (it.id, it.content_hash)) in exact}
    if isinstance(design.environment(design.cells[0]), OwnTasks):
        new = [it for it in tasks if it.id not in places]
        gone = {earlier.tasks[n].content_hash: n for n in {*exact.values()} - {*places.values()}}
        counts = [Counter(it.content_hash for it in each) for each in (tasks, earlier.tasks)]
        for task in new:
            if all(it[task.content_hash] == 1 for it in counts):
                places[task.id] = gone[task.content_hash]
    return places


class Planner:
    """Reads and checks the user's files at once. `plan` then needs tokenizers and models.

    A kind of study may override `_own_fields`, `_blocks_to_send`, `_control_notices` and
    `_choose_tasks`.
    """

    def __init__(
        self,
        design: Design,
        frozen: Plan | None,
        counter: Callable[[str], CountTokens],
        preparer: Preparer | None = None,
    ) -> None:
        self._design, self._frozen, self._counter = design, frozen, counter
        self._tasks = self._choose_tasks()
        self._places = _earlier_places(design, self._tasks, frozen)
        self._selector = Selector(design, frozen, self._tasks, preparer, counter)
        players = dict.fromkeys(map(design.player, design.cells))
        self._of_the_players = dict.fromkeys(it for player in players for it in player.notices())
        self._subset, self._beyond_the_tasks = _choose_subset(design, self._tasks)
        self._block_tokens = cache(block_tokens)
        self._items: dict[str, int] = {}
        self._blocks: dict[Block, int] = {}

    def plan(self, called: dict[str, PlannedExecutor]) -> Plan:
        design, judge = self._design, called.get(JUDGE)
        executors = {name: called[name] for name in design.executors}
        cells = tuple(self._cell(index, called) for index in range(len(design.cells)))
        blocks = tuple(
            tuple(self._items.setdefault(item, len(self._items)) for item in block)
            for block in self._blocks
        )
        return Plan(
            study=design.study,
            created=now(),
            skillrc=__version__,
            seed=design.seed,
            repeats=design.repeats,
            placebo_seeds=design.placebo_seeds,
            placebo_draws=self._draws,
            former_ids=self._former_ids,
            subset=self._subset,
            irrelevant=self._corpus_hash(),
            analysis=design.analysis,
            tasks=tuple(self._tasks),
            executors=executors,
            scoring=design.environment(design.cells[0]).scoring,
            judge=judge,
            judge_role=judge_role(design),
            cells=cells,
            items=tuple(self._items),
            blocks=blocks,
            **self._own_fields(called),
            warnings=tuple(self._notices(called)),
        )

    def _own_fields(self, called: dict[str, PlannedExecutor]) -> dict[str, Any]:
        """The fields of the plan that belong to this kind of study."""
        return {"added_kind": self._design.added_kind}

    def _blocks_to_send(self, cell: CellDesign, selection: Selection) -> list[Block]:
        """For each task, what stands in the prompt: the selected items, or their control."""
        if cell.content not in ("placebo", "irrelevant"):
            return selection.blocks
        name = cell.levels["executor"]
        return [
            block and self._controls.of(cell.content, block, name, draw=self._draws[n], pool=pool)
            for n, (block, pool) in enumerate(zip(selection.blocks, selection.pools, strict=True))
        ]

    def _control_notices(self) -> Iterator[Notice]:
        if any(cell.content not in ("none", "true", "forced") for cell in self._design.cells):
            yield from self._controls.notices()

    def _choose_tasks(self) -> list[Task]:
        design = self._design
        first, *others = {id(env): env for env in map(design.environment, design.cells)}.values()
        available = playing_order(first.tasks(), design.seed)
        if any(playing_order(env.tasks(), design.seed) != available for env in others):
            raise InputError("The swept env settings give different tasks. Run a study for each.")
        if len({task.id for task in available}) < len(available):
            raise InputError("The environment has two tasks with one id. Give each its own.")
        available = unseen(design, available) if design.unseen_only else available
        if (design.tasks or 1) > len(available):
            raise InputError(
                f"tasks={design.tasks} is more than the {len(available)} there are. "
                "Ask for fewer, or leave tasks out to play them all."
            )
        # Rows that were added to a file come last, so that the study grows at its end.
        begun = self._frozen.tasks if self._frozen and self._frozen.seed == design.seed else ()
        if set(begun) <= set(available):
            available = list(dict.fromkeys([*begun, *available]))
        tasks = available[: design.tasks]
        by_split = ([it for it in tasks if split_of(it) == split] for split in SPLITS)
        for analysed in filter(None, by_split) if design.splits else [tasks]:
            _check_analysis(design.analysis, analysed)
        for env in (first, *others):
            env.check(tasks)
        for player in dict.fromkeys(map(design.player, design.cells)):
            for task in tasks:
                player.identity(task)
        return tasks

    def _cell(self, index: int, executors: dict[str, PlannedExecutor]) -> Cell:
        cell = self._design.cells[index]
        name, player = cell.levels["executor"], self._design.player(cell)
        identity, judge = executors[name].identity, executors.get(JUDGE)
        nothing: list[Block] = [()] * len(self._tasks)
        selection = Selection(nothing, nothing, "", None)
        if cell.content != "none":
            selection = self._selector.select(cell, self._budget_counts)
        selected, sent = selection.blocks, self._blocks_to_send(cell, selection)
        skill = None if cell.content == "none" else self._selector.skill(cell)
        distilled_by = skill.provenance.get("method") if isinstance(skill, Skill) else None
        named = self._design.pool_method if cell.skill and skill else None
        keys = tuple(
            episode_key(identity, player, task, block, judge, self._former_ids.get(task.id))
            for task, block in zip(self._tasks, sent, strict=True)
        )
        unsent = None
        if cell.content == "true" and cell.skill and isinstance(skill, Skill):
            files = self._design.study_files(cell)
            unsent = unsent_parts(skill, files) if player.sends_only_text else {}
        gradings = (key.removeprefix(attempt_of(key)) for key in keys)
        return Cell(
            levels=cell.levels,
            keys=keys,
            unsent=unsent,
            setups=tuple(
                digest(player.identity(task), task.content_hash)[:12] + grading
                for task, grading in zip(self._tasks, gradings, strict=True)
            ),
            selected=tuple(self._blocks.setdefault(block, len(self._blocks)) for block in selected),
            sent=tuple(self._blocks.setdefault(block, len(self._blocks)) for block in sent),
            skill_tokens=tuple(
                self._block_tokens(block, self._counts[name]) if block else 0 for block in sent
            ),
            recipe=selection.recipe,
            pool_method=named or (str(distilled_by) if distilled_by else None),
            pool=selection.pool,
            skill_version=self._selector.version(cell),
        )

    def _corpus_hash(self) -> str | None:
        if not any(cell.content == "irrelevant" for cell in self._design.cells):
            return None
        return digest(read_skill(self._design.irrelevant).items) if self._design.irrelevant else ""

    def _notices(self, executors: dict[str, PlannedExecutor]) -> Iterator[Notice]:
        for executor in executors.values():
            for note in executor.notes:
                yield Notice(kind="parameter_refused", message=note)
        for note in self._design.environment(self._design.cells[0]).notes():
            yield Notice(kind="suite", message=note)
        yield from self._of_the_players
        yield from self._selector.notices()
        if self._beyond_the_tasks:
            yield Notice(
                kind="subset",
                message=f"The subset has only {len(self._subset)} task(s), since its file names "
                f"{self._beyond_the_tasks} that are not played. Leave tasks out to play them all.",
            )
        yield from self._control_notices()

    @cached_property
    def _draws(self) -> tuple[int, ...]:
        """Each task's shuffle: the one that it has had, or else one that its content picks."""
        seed, seeds, earlier = self._design.seed, self._design.placebo_seeds, self._frozen
        had = {}
        if earlier and (earlier.seed, earlier.placebo_seeds) == (seed, seeds):
            had = {task: earlier.placebo_draw(place) for task, place in self._places.items()}
        # Tasks that an environment gives one hash should still get several shuffles.
        is_table = isinstance(self._design.environment(self._design.cells[0]), OwnTasks)
        return tuple(
            had.get(it.id, int(seeds * uniform(seed, it.content_hash, "" if is_table else it.id)))
            for it in self._tasks
        )

    @cached_property
    def _former_ids(self) -> dict[str, str]:
        if (earlier := self._frozen) is None:
            return {}
        then = {task: earlier.tasks[place].id for task, place in self._places.items()}
        keyed = {task: earlier.former_ids.get(it, it) for task, it in then.items()}
        # A new copy of a renumbered row may get its former id, and must not get its key.
        own = {(it.id, it.content_hash) for it in self._tasks if it.id not in keyed}
        return {
            it.id: keyed[it.id]
            for it in self._tasks
            if keyed.get(it.id, it.id) != it.id and (keyed[it.id], it.content_hash) not in own
        }

    @cached_property
    def _counts(self) -> dict[str, CountTokens]:
        return {name: self._counter(name) for name in self._design.executors}

    @cached_property
    def _budget_counts(self) -> list[CountTokens]:
        """The tokenizers of all the study's executors, so that a part selects as the whole did."""
        counts = list(self._counts.values())
        for name, executor in self._frozen.executors.items() if self._frozen else ():
            if name not in self._counts:
                with suppress(InputError):
                    counts.append(load_tokenizer(executor.tokenizer))
        return list(dict.fromkeys(counts))

    @cached_property
    def _controls(self) -> Controls:
        design, env = self._design, self._design.environment(self._design.cells[0])
        return Controls(
            self._counts,
            design.seed,
            self._frozen,
            vocabulary=lambda: (self._selector.query(env, task) for task in self._tasks),
            corpus=design.irrelevant,
            resumes=lambda: design.folder.binding_plan() is not None,
            only_shuffled=self._selector.only_shuffled,
        )


def sample_of(analysis: AnalysisPlan, tasks: Sequence[Task]) -> Sample:
    """How the analysis will draw and weigh these tasks."""
    return Sample.for_method(
        np.unique([task.family for task in tasks], return_inverse=True)[1],
        np.unique([task.cluster for task in tasks], return_inverse=True)[1],
        analysis.resample,
        analysis.weights,
    )


def _check_analysis(analysis: AnalysisPlan, tasks: list[Task]) -> None:
    try:
        sample_of(analysis, tasks)
    except TooFewError as error:
        raise InputError(
            f"This study could not be analysed: {error}. Play more tasks, or set "
            "analysis.resample=task analysis.weights=task."
        ) from None
