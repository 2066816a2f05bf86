"""An attribution's skill blocks: half of the passages true, and the rest as their placebo."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from skillrc.base.errors import InputError
from skillrc.envs.protocol import Task
from skillrc.skills.checkpoint import Checkpoint, read_checkpoint
from skillrc.skills.placebo import Placebo, TokenMeter
from skillrc.skills.skill import Block, Skill, join
from skillrc.skills.split import sections
from skillrc.skills.tokenizers import CountTokens
from skillrc.stats.attribution import balanced_halves
from skillrc.store.attribution import DRAW, AttributionPlan, Passage
from skillrc.store.evolution import SPLITS, own_id, split_of
from skillrc.store.plan import Notice, Plan, PlannedExecutor
from skillrc.study.controls import OLD_PLACEBO
from skillrc.study.design import CellDesign, Design
from skillrc.study.planning import Planner
from skillrc.study.selection import Selection

_MOST_PASSAGES = 256


def group_items(skill: Skill, by: str) -> list[tuple[int, ...]]:
    """The places of the items in each passage, which is an item or a section."""
    singles: list[tuple[int, ...]] = [(n,) for n in range(len(skill.items))]
    groups = sections(skill) if by == "section" else singles
    if len(groups) < 2:
        other = "Set attribute.by=item" if len(skill.items) > 1 else "Audit it as a whole"
        raise InputError(
            f"The skill has a single {by}, so there is nothing to tell apart. {other}."
        )
    if len(groups) > _MOST_PASSAGES:
        other = "Set attribute.by=section" if by == "item" else "Attribute a part of it"
        raise InputError(
            f"The skill has {len(groups):,} {by}s, over the limit of {_MOST_PASSAGES}. {other}."
        )
    return groups


class MixedPlanner(Planner):
    """Plans an attribution's stages, whose cells are draws of mixed blocks."""

    def _choose_tasks(self) -> list[Task]:
        # The test's tasks are checked too, but played only once there is a pruned skill.
        return [it for it in super()._choose_tasks() if split_of(it) != "held_out"]

    def _own_fields(self, called: dict[str, PlannedExecutor]) -> dict[str, Any]:
        return {"attribution": self._mixer.plan}

    def _blocks_to_send(self, cell: CellDesign, selection: Selection) -> list[Block]:
        return self._mixer.blocks(cell.levels["executor"], int(cell.levels[DRAW]))

    def _control_notices(self) -> Iterator[Notice]:
        checkpoint = read_checkpoint(self._design.cells[0].skill)
        for note in _notes_on_memorised_tasks(self._skill, checkpoint, self._tasks):
            yield Notice(kind="skill", message=note)
        yield from self._mixer.notices()

    @property
    def _skill(self) -> Skill:
        skill = self._selector.skill(self._design.cells[0])
        assert isinstance(skill, Skill)
        return skill

    @cached_property
    def _mixer(self) -> "Mixer":
        return Mixer(self._design, self._skill, self._tasks, self._counts, self._frozen)


class Mixer:
    """All executors get the same halves, each matched under its own tokenizer.

    So an executor's episodes are the same, whichever others join it.
    """

    def __init__(
        self,
        design: Design,
        skill: Skill,
        tasks: Sequence[Task],
        counts: Mapping[str, CountTokens],
        frozen: Plan | None,
    ) -> None:
        assert design.attribution
        self._true, self._seeds = skill.as_written, design.placebo_seeds
        self._counts = counts
        self._meters = {count: TokenMeter([count]) for count in counts.values()}
        self._placebos = {count: Placebo(it, design.seed) for count, it in self._meters.items()}
        self._pairs = len({cell.levels[DRAW] for cell in design.cells}) // 2
        self._tasks, self._misses = tasks, [0]
        has_old_placebo = not skill.is_only_shuffled and self._left_facts(frozen)
        if has_old_placebo and not design.folder.binding_plan():
            # The plan is of a study that this one reuses.
            frozen, has_old_placebo = None, False
        self._has_old_placebo = has_old_placebo
        self._only_shuffle = skill.is_only_shuffled or has_old_placebo
        settings = design.attribution.settings
        passages = tuple(self._passages(skill, group_items(skill, settings.by)))
        self._tested = [passage for passage in passages if passage.tested]
        if not self._tested:
            raise InputError(
                "This skill has no word besides tags and markup, so it has no placebo."
            )
        self.plan = AttributionPlan(
            settings=settings, passages=passages, halves=self._halves(design.seed)
        )
        self._drawn = cache(self._draw)
        # A study keeps its blocks, whatever a later release would draw.
        self._frozen = frozen if frozen and self._continues(frozen, design) else None
        if self._frozen and self._frozen.attribution:
            self.plan = self._frozen.attribution.model_copy(update={"settings": settings})
        self._tested = [passage for passage in self.plan.passages if passage.tested]
        self._keeping = {
            name
            for name, it in (self._frozen.executors.items() if self._frozen else ())
            if name in counts and it.tokenizer == design.executors[name].tokenizer
        }

    def blocks(self, executor: str, draw: int) -> list[Block]:
        """The block that each task gets in this draw."""
        if self._frozen and executor in self._keeping:
            wanted = {"executor": executor, DRAW: str(draw)}.items()
            cell = next(it for it in self._frozen.cells if wanted <= it.levels.items())
            return list(map(self._frozen.block, cell.sent))
        return self._drawn(self._counts[executor], draw)

    def notices(self) -> Iterator[Notice]:
        if self._has_old_placebo:
            yield OLD_PLACEBO
        if self._frozen and self._keeping:
            yield from (it for it in self._frozen.warnings if it.kind == "footprint")
        if len(self._meters) > 1:
            yield Notice(
                kind="own_tokenizers",
                message="The executors have the same halves true, but each one's placebos are "
                "matched under its own tokenizer, so their word order may differ.",
            )
        if worst := max(self._misses):
            yield Notice(
                kind="footprint",
                message=f"{np.count_nonzero(self._misses):,} mixed block(s) differ in length from "
                f"the skill, by up to {worst} token(s).",
            )

    def _left_facts(self, frozen: Plan | None) -> bool:
        """Whether the plan is an attribution of this skill, whose placebos only shuffle facts."""
        if not (frozen and frozen.attribution):
            return False
        blocks = (frozen.block(sent) for cell in frozen.cells for sent in cell.sent[:1])
        pairs = (it for block in blocks for it in zip(self._true, block, strict=False))
        stored = {true: sent for true, sent in pairs if true != sent}
        is_of_this_skill = frozen.block(frozen.cells[0].selected[0]) == self._true
        placebo = next(iter(self._placebos.values()))
        return is_of_this_skill and placebo.left_facts(self._true, stored)

    def _continues(self, frozen: Plan, design: Design) -> bool:
        return bool(
            frozen.attribution
            and (frozen.seed, frozen.placebo_seeds) == (design.seed, self._seeds)
            and frozen.tasks == tuple(self._tasks)
            and frozen.block(frozen.cells[0].selected[0]) == self._true
            and frozen.attribution.settings.by == self.plan.settings.by
            and len(frozen.attribution.halves[0]) == self._pairs
        )

    def _passages(self, skill: Skill, groups: list[tuple[int, ...]]) -> Iterator[Passage]:
        root = os.path.commonpath({it.file.absolute().parent for it in skill.origins})
        first = next(iter(self._meters))
        for items in groups:
            texts, origin = [self._true[n] for n in items], skill.origins[items[0]]
            yield Passage(
                items=items,
                file=origin.file.absolute().relative_to(root).as_posix(),
                line=origin.line,
                tokens=self._meters[first].text(join(texts))[0],
                tested=any(self._placebos[first].changes(it, self._true) for it in texts),
            )

    def _halves(self, seed: int) -> tuple[tuple[str, ...], ...]:
        """Which passages are true in each task's draws. Each stage is balanced by itself."""
        halves: dict[Task, list[str]] = {}
        for number, split in enumerate(SPLITS):
            if own := [task for task in self._tasks if split_of(task) == split]:
                rng = np.random.default_rng([seed, number])
                rows = balanced_halves(len(own) * self._pairs, len(self._tested), rng)
                digits = np.array(["".join(map(str, row)) for row in rows.astype(int)])
                halves |= dict(zip(own, digits.reshape(len(own), -1).tolist(), strict=True))
        return tuple(tuple(halves[task]) for task in self._tasks)

    def _draw(self, count: CountTokens, draw: int) -> list[Block]:
        meter = self._meters[count]
        placebo = partial(self._placebos[count].of, only_shuffle=self._only_shuffle)
        pair, second = divmod(draw, 2)
        blocks = []
        for position, halves in enumerate(self.plan.halves):
            states = zip(self._tested, halves[pair], strict=True)
            intact = {n for passage, digit in states if int(digit) != second for n in passage.items}
            shuffle = (position * self._pairs + pair) % self._seeds
            block = placebo(self._true, shuffle, filler=False, intact=intact)
            if not meter.is_close(self._true, block):
                block = placebo(self._true, shuffle, intact=intact)
            self._misses.append(max(map(abs, meter.miss(self._true, block))))
            blocks.append(block)
        return blocks


def _notes_on_memorised_tasks(
    skill: Skill, checkpoint: Checkpoint | None, tasks: Sequence[Task]
) -> Iterator[str]:
    taught = skill.provenance.get("tasks")
    ids = taught if isinstance(taught, list) else ()
    confirming = [task for task in tasks if split_of(task) == "validation"]
    hashes = checkpoint.tasks if checkpoint else ()
    if seen := sum(own_id(it) in ids or it.content_hash in hashes for it in confirming):
        yield (
            f"The skill learned from {seen} of the {len(confirming)} tasks that confirm its items, "
            "so an item that memorised them may seem to help."
        )
