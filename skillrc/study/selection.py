"""Chooses the true items for each task: once, for every executor and control."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Protocol

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, uniform
from skillrc.base.secrets import holds_a_handle
from skillrc.base.settings import build
from skillrc.envs.protocol import Suite, Task
from skillrc.skills.checkpoint import Checkpoint, read_checkpoint
from skillrc.skills.contents import version_of
from skillrc.skills.read import read_skill
from skillrc.skills.retrievers import (
    AsWritten,
    LoadedMemory,
    Query,
    Retriever,
    load_memory,
    names_an_object,
    refuse_source_code,
    retrieve,
)
from skillrc.skills.skill import Block, Skill, block_tokens, pack
from skillrc.skills.tokenizers import CountTokens
from skillrc.store.evolution import own_id, split_of
from skillrc.store.plan import Notice, Plan
from skillrc.study.design import CellDesign, Design

_LISTED_PLACES = 8
_OF_A_SERVICE = ("base_url", "base_url_env", "default_base_url", "api_key", "api_key_env")


class Preparer(Protocol):
    """Makes a skill for each task from a checkpoint, as the checkpoint's method does."""

    has_work: bool
    """Whether it has had to give a stand-in."""
    unbooked: float
    """Dollars that are spent, but not yet in the study's folder."""

    def identity(self, checkpoint: Path) -> str:
        """A hash of all that the checkpoint's skills are made from."""

    def skills(
        self, checkpoint: Path, tasks: Sequence[str], count: CountTokens, *, buy: bool
    ) -> list[tuple[str, ...]]:
        """Without `buy` it calls nothing, and gives a stand-in for each skill that it lacks."""


def _confirm_held_out(
    design: Design,
    cell: CellDesign,
    skill: Skill,
    checkpoint: Checkpoint | None,
    tasks: Sequence[Task],
) -> None:
    """Refuses to test a skill on tasks that it was learned from."""
    name, ids = cell.levels["representation"], {task.id for task in tasks}
    if design.splits:
        tasks = [it for it in design.environment(cell).tasks() if split_of(it) == "held_out"]
        ids = set(map(own_id, tasks))
    taught = skill.provenance.get("tasks")
    if seen := ids.intersection(taught if isinstance(taught, list) else ()):
        raise InputError(
            f"{name} was distilled from {len(seen)} of the tasks that would test it, such as "
            f"{min(seen)}. Choose another env.split."
        )
    # By content: rows get renumbered, and another file has other tasks under the same ids.
    if checkpoint and (seen := {it.id for it in tasks if it.content_hash in checkpoint.tasks}):
        way_on = (
            "Keep the seed and the splits of the study that evolved it."
            if design.splits
            else "Choose other tasks, or add unseen_only=true to leave those out."
        )
        raise InputError(
            f"{name} was trained or validated on {len(seen)} of the tasks that would test it, "
            f"such as {min(seen)}. {way_on}"
        )


def unseen(design: Design, tasks: Sequence[Task]) -> list[Task]:
    """The tasks that no checkpoint of the study learned from, nor from a near-duplicate of them."""
    found = filter(None, map(read_checkpoint, {cell.skill for cell in design.cells}))
    if not (taught := {content for checkpoint in found for content in checkpoint.tasks}):
        raise InputError("unseen_only is for a checkpoint, and skill= names none. Leave it out.")
    clusters = {task.cluster for task in tasks if task.content_hash in taught}
    if not (left := [task for task in tasks if task.cluster not in clusters]):
        raise InputError("The checkpoint has learned from all of these tasks. Choose others.")
    return left


def _notes_on(skill: Skill, checkpoint: Checkpoint | None, of_reading: Sequence[str]) -> list[str]:
    notes = list(of_reading)
    if checkpoint is None:
        return notes
    if checkpoint.recipe:
        # The notes on reading it are of files that are not sent as they stand.
        notes = [f"{checkpoint.name} prepares a skill for each task, and the controls are of that."]
    if digest(skill.as_written) != checkpoint.text:
        notes.append(f"{checkpoint.name} was edited, so it is not the skill that evolution scored.")
    return notes


def _tokenizing_executor(design: Design, checkpoint: Checkpoint) -> str:
    """The executor whose tokenizer limits a prepared skill: the one that evolved it, if present."""
    wanted = checkpoint.recipe and checkpoint.recipe.tokenizer
    return min(design.executors, key=lambda it: (design.executors[it].tokenizer != wanted, it))


@dataclass(frozen=True)
class Selection:
    """The true items that one skill and presentation give each task."""

    blocks: list[Block]
    """One a task."""
    pools: list[Block]
    """For each task, all that there was to choose from, in the skill's own order."""
    recipe: str
    """A hash of all that the blocks were made from. Empty where that cannot be known."""
    pool: str | None


class _Shuffled:
    """Stands in for a paid ranking in a dry run. Like that, it shares no episode with another."""

    def rank(self, items: Sequence[str], query: str) -> list[int]:
        return sorted(range(len(items)), key=lambda index: uniform(query, index))


class Selector:
    """Reads the skills at once. `select` then needs tokenizers, and perhaps embeddings."""

    def __init__(
        self,
        design: Design,
        frozen: Plan | None,
        tasks: Sequence[Task],
        preparer: Preparer | None,
        counter: Callable[[str], CountTokens],
    ) -> None:
        self._preparer, self._counter, self._checkpoint = preparer, counter, cache(read_checkpoint)
        self._design, self._frozen, self._tasks = design, frozen, tasks
        self._load = cache(_load)
        self._retrievers: dict[str, Retriever] = {}
        self._queries: dict[Task, Query] = {}
        self._retrieved: dict[Path, list[Block]] = {}
        self._selections: dict[str, Selection] = {}
        self._versions: dict[tuple[Path, str | None], str | None] = {}
        self._notices: dict[Notice, None] = {}
        self.only_shuffled: set[Block] = set()
        """The pools so far whose placebo replaces no fact."""
        _confirm_names(design.cells)
        for cell in design.cells:
            self._retriever(cell)
            if cell.content != "none" and isinstance(skill := self.skill(cell), Skill):
                checkpoint = self._checkpoint(cell.skill)
                _confirm_held_out(design, cell, skill, checkpoint, tasks)
                notes = _notes_on(skill, checkpoint, design.player(cell).skill_notes(skill))
                self._notices |= {Notice(kind="skill", message=it): None for it in notes}
                if self._is_prepared(cell):
                    self._source(cell, skill)

    def skill(self, cell: CellDesign) -> Skill | LoadedMemory:
        return self._load(self._path(cell), cell.leave_out)

    def version(self, cell: CellDesign) -> str | None:
        """A hash of all of the cell's skill. None unless that is a file or folder of the user's."""
        if cell.content == "none" or not cell.skill:
            return None
        if (key := (cell.skill, cell.leave_out)) not in self._versions:
            skill, study = self.skill(cell), self._design.study_files(cell)
            self._versions[key] = version_of(skill, study) if isinstance(skill, Skill) else None
        return self._versions[key]

    def notices(self) -> list[Notice]:
        return list(self._notices)

    def query(self, env: Suite, task: Task) -> Query:
        if task not in self._queries:
            self._queries[task] = Query._of(env.opening(task), task.id, task.family)
        return self._queries[task]

    def select(self, cell: CellDesign, counts: Sequence[CountTokens]) -> Selection:
        key = digest(str(self._path(cell)), cell.leave_out, cell.presentation, cell.budget)
        if key not in self._selections:
            self._selections[key] = selection = self._select(cell, counts)
            self._notices |= dict.fromkeys(self._over_budget(cell, selection))
        return self._selections[key]

    def _select(self, cell: CellDesign, counts: Sequence[CountTokens]) -> Selection:
        env, retriever, skill = (
            self._design.environment(cell),
            self._retriever(cell),
            self.skill(cell),
        )
        recipe, identity = "", None
        if isinstance(skill, Skill):
            how = digest(_without_addresses(cell.presentation), cell.budget)
            recipe, identity = (
                digest(self._source(cell, skill), how),
                f"{how[:8]}/{digest(skill.items)[:12]}",
            )
        # A study keeps its selections, whoever joins it. That also spares a resume the embeddings.
        kept = self._frozen_blocks(recipe)
        pools = self._prepared(cell, kept) if self._is_prepared(cell) else self._pools(cell)
        longest = max((block_tokens(it, n) for it in {*kept.values()} for n in counts), default=0)
        if longest > cell.budget:
            message = (
                f"{cell.levels['representation']} keeps the items that it began with, which take "
                f"up to {longest} tokens under a tokenizer that has joined."
            )
            self._notices[Notice(kind="over_budget", message=message)] = None
        if self._design.dry_run and getattr(retriever, "is_paid", False):
            retriever = _Shuffled()
        waiting = [
            (task, pool) for task, pool in zip(self._tasks, pools, strict=True) if task not in kept
        ]
        if waiting and (prepare := getattr(retriever, "prepare", None)):
            items = (item for pool in {pool for _, pool in waiting} for item in pool)
            prepare([*sorted(items), *(str(self.query(env, task)) for task, _ in waiting)])
        fit: Callable[[Block], Block] = cache(lambda ranked: pack(ranked, cell.budget, counts))
        for task, pool in waiting:
            if pool and not isinstance(retriever, AsWritten):
                pool = _ranked(retriever, pool, str(self.query(env, task)))
            kept[task] = fit(pool) if pool else ()
        if isinstance(skill, Skill) and skill.is_only_shuffled:
            self.only_shuffled.update(pools)
        return Selection([kept[task] for task in self._tasks], pools, recipe, identity)

    def _pools(self, cell: CellDesign) -> list[Block]:
        env, skill, path = self._design.environment(cell), self.skill(cell), self._path(cell)
        if isinstance(skill, Skill):
            # The author's line breaks make sense only in the author's order.
            items = (
                skill.as_written if isinstance(self._retriever(cell), AsWritten) else skill.items
            )
            if cell.skill:
                return [items] * len(self._tasks)
            return [tuple(env.reword_default(task, it) for it in items) for task in self._tasks]
        if path not in self._retrieved:
            self._retrieved[path] = [retrieve(skill, self.query(env, it)) for it in self._tasks]
            if not any(self._retrieved[path]):
                raise InputError(f"skill={path} retrieved nothing for any task. Fill it first.")
        return self._retrieved[path]

    def _is_prepared(self, cell: CellDesign) -> bool:
        checkpoint = self._checkpoint(cell.skill)
        return bool(checkpoint and checkpoint.recipe and self._design.preparation)

    def _source(self, cell: CellDesign, skill: Skill) -> object:
        if not self._is_prepared(cell):
            return skill.as_written
        if self._preparer is None:
            raise InputError(
                f"{cell.levels['representation']} prepares a skill for each task, which only an "
                "audit can do. Choose another checkpoint."
            )
        return self._preparer.identity(self._path(cell))

    def _prepared(self, cell: CellDesign, kept: dict[Task, Block]) -> list[Block]:
        design, checkpoint = self._design, self._checkpoint(cell.skill)
        assert self._preparer
        assert checkpoint
        new = [task for task in self._tasks if task not in kept]
        texts = [str(self.query(design.environment(cell), task)) for task in new]
        count = self._counter(_tokenizing_executor(design, checkpoint))
        made = self._preparer.skills(self._path(cell), texts, count, buy=not design.dry_run)
        pools = kept | dict(zip(new, made, strict=True))
        if not any(pools.values()):
            raise InputError(
                f"No task got a skill from {cell.levels['representation']}, since the refiner gave "
                "no usable reply. Name a stronger one, or raise refiner.max_tokens."
            )
        return [pools[task] for task in self._tasks]

    def _frozen_blocks(self, recipe: str) -> dict[Task, Block]:
        plan = self._frozen
        for cell in plan.cells if plan and recipe else ():
            if plan and cell.recipe == recipe:
                return dict(zip(plan.tasks, map(plan.block, cell.selected), strict=True))
        return {}

    def _over_budget(self, cell: CellDesign, selection: Selection) -> Iterator[Notice]:
        pairs = list(zip(selection.blocks, selection.pools, strict=True))
        name, how = cell.levels["representation"], cell.levels["presentation"]
        if empty := sum(not block for block, _ in pairs):
            message = f"{name} retrieved nothing for {empty} task(s), whose arms are then alike."
            yield Notice(kind="nothing_retrieved", message=message)
        if not (most := max(len(pool) - len(block) for block, pool in pairs)):
            return
        message = (
            f"{name} is over budget={cell.budget}, so under {how} a task goes without up to {most} "
            "of its items."
        )
        if isinstance(skill := self.skill(cell), Skill) and not self._is_prepared(cell):
            chosen = ((set(block), pool) for block, pool in set(pairs))
            sent = {n for block, pool in chosen for n, it in enumerate(pool) if it in block}
            if never := [n for n in range(len(skill.items)) if n not in sent]:
                message += f" Never sent: {_places(skill, never)}."
        yield Notice(kind="over_budget", message=f"{message} Raise budget to send them all.")
        if moved := sum(set(block) != set(pool[: len(block)]) for block, pool in pairs):
            yield Notice(
                kind="membership",
                message=f"On {moved} of {len(pairs)} tasks, {how} changed which items of {name} "
                "were sent, and not just their order.",
            )

    def _path(self, cell: CellDesign) -> Path:
        return cell.skill or self._design.environment(cell).default_skill(cell.representation)

    def _retriever(self, cell: CellDesign) -> Retriever:
        if (key := digest(cell.presentation)) not in self._retrievers:
            self._retrievers[key] = build("presentation", cell.presentation)
        return self._retrievers[key]


def is_sent_as_written(skill: Path | None) -> bool:
    """Whether `presentation=auto` sends this skill whole, as it does a document."""
    if skill is None or names_an_object(skill):
        return skill is not None
    return is_document(skill)


def is_document(skill: Path) -> bool:
    # A pipe can be read only once, and a missing file is reported when the study is planned.
    path = skill.expanduser()
    return (path.is_file() or path.is_dir()) and read_skill(skill).is_document


def _confirm_names(cells: Sequence[CellDesign]) -> None:
    """Refuses two skills of one name, which would pass for one skill under two presentations."""
    paths: dict[str, Path | None] = {}
    for cell in cells:
        name = cell.levels["representation"]
        if paths.setdefault(name, cell.skill) != cell.skill:
            raise InputError(f"Two skills of this study are both called {name}. Rename your file.")


def _ranked(retriever: Retriever, pool: Block, query: str) -> Block:
    order = list(retriever.rank(pool, query))
    if len(set(order)) < len(order) or not set(order) <= set(range(len(pool))):
        raise InputError(
            f"{type(retriever).__name__}.rank must give distinct places from 0 to {len(pool) - 1}, "
            f"and gave {str(order)[:60]}. Mend it."
        )
    return tuple(pool[int(index)] for index in order)


def _load(path: Path, leave_out: str | None) -> Skill | LoadedMemory:
    refuse_source_code(path)
    return load_memory(path) if names_an_object(path) else read_skill(path, leave_out)


def _without_addresses(settings: object) -> object:
    """The settings without URLs and keys, which may differ from one launch to the next."""
    if not isinstance(settings, dict):
        return settings
    kept = (key for key, it in settings.items() if not _is_an_address(key, it))
    return {key: _without_addresses(settings[key]) for key in kept}


def _is_an_address(key: str, value: object) -> bool:
    return key in _OF_A_SERVICE or (isinstance(value, str) and holds_a_handle(value))


def _places(skill: Skill, items: list[int]) -> str:
    """Where these items stand, as `file:first-last` for each run of them."""
    places = []
    runs = groupby(enumerate(items), lambda it: (it[1] - it[0], skill.origins[it[1]].file))
    for (_, file), run in runs:
        first, *rest = (skill.origins[item].line for _, item in run)
        places.append(f"{file.name}:{first}" + (f"-{rest[-1]}" if rest else ""))
    more = len(places) - _LISTED_PLACES
    return ", ".join(places[:_LISTED_PLACES]) + (f" and {more} more" if more > 0 else "")
