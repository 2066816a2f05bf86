"""An attribution's design: how many tasks and draws it takes, and the test that follows it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillrc.attribution.mixing import group_items
from skillrc.attribution.pruning import confirm_prunable
from skillrc.base.errors import InputError
from skillrc.skills.checkpoint import read_checkpoint
from skillrc.skills.read import read_skill
from skillrc.skills.retrievers import names_an_object
from skillrc.stats.attribution import PAIRS_AN_ITEM, detectable_item_effect
from skillrc.store.attribution import DRAW, FULL, PRUNED, AttributeSettings
from skillrc.store.evolution import SPLITS, split_of
from skillrc.store.plan import Plan
from skillrc.study.design import AttributionDesign, Design
from skillrc.study.resume import covers
from skillrc.study.splits import Splits

_CONFIRMING = 0.4
_FEWEST_TASKS, _PLENTY_OF_TASKS, _HELD_OUT = 5, 100, 200
# Past this, what limits an interval is the number of tasks.
_MOST_DRAWS = 32


class StageSizes(NamedTuple):
    train: int
    validation: int
    draws: int
    """Episodes of each task."""


def stage_sizes(episodes: int, *, train: int, validation: int, items: int) -> StageSizes:
    """As many of these tasks as the episodes reach, about three to screen for two to confirm."""
    pairs, ratio = episodes // 2, (1 - _CONFIRMING) / _CONFIRMING
    confirming = int(min(validation, pairs * _CONFIRMING, max(train / ratio, _PLENTY_OF_TASKS)))
    screening = int(min(train, pairs - confirming, max(confirming * ratio, _PLENTY_OF_TASKS)))
    needed = -(-PAIRS_AN_ITEM * items // min(confirming, screening))
    each = min(pairs // (screening + confirming), max(_MOST_DRAWS // 2, needed))
    if each < needed:
        enough = max(2 * needed * (screening + confirming), 10 * items)
        raise InputError(
            f"attribute.episodes={episodes} cannot tell {items} items apart. Raise it to about "
            f"{enough:,}, or set attribute.by=section."
        )
    return StageSizes(min(train, pairs // each - confirming), confirming, 2 * each)


def as_an_attribution(design: Design, settings: AttributeSettings) -> Design:
    """The design with its stages sized and a cell for each draw. Demonstration pairs take turns."""
    path = _skill_path(design)
    design = design.changed(cells=[it.model_copy(update={"skill": path}) for it in design.cells])
    first = design.cells[0]
    skill, most = read_skill(path), design.tasks or settings.episodes
    confirm_prunable(path, skill, study=design.study_files(first))
    sizes = {"train": most, "validation": most, "held_out": design.tasks or _HELD_OUT}
    sizes["validation"] = min(most, int(settings.episodes // 2 * _CONFIRMING))
    widest = design.model_copy(update={"splits": sizes, "tasks": None})
    there = Counter(map(split_of, widest.environment(first).tasks()))
    if (fewest := min(there.values())) < _FEWEST_TASKS:
        raise InputError(
            f"Attribution needs {_FEWEST_TASKS} tasks each to screen, confirm and test on, and one "
            f"of those splits has {fewest}. Give more tasks."
        )
    train, validation, draws = stage_sizes(
        settings.episodes,
        train=there["train"],
        validation=there["validation"],
        items=len(group_items(skill, settings.by)),
    )
    cells = []
    for name in design.executors:
        own = [cell for cell in design.cells if cell.levels["executor"] == name]
        for draw in range(draws):
            cell = own[draw // 2 % len(own)]
            cells.append(cell.model_copy(update={"levels": {**cell.levels, DRAW: str(draw)}}))
    sized = design.changed(
        tasks=None,
        repeats=1,
        splits={"train": train, "validation": validation, "held_out": there["held_out"]},
        attribution=AttributionDesign(
            settings=settings, test_cells=design.cells, test_repeats=design.repeats
        ),
        cells=cells,
    )
    read, unread = widest.environment(first), sized.environment(first)
    assert isinstance(read, Splits)
    assert isinstance(unread, Splits)
    unread.draw_from(read)
    return sized


def design_of_the_test(design: Design) -> Design | None:
    """An audit of the pruned skill against the full one, once there is a pruned skill."""
    folder, attribution = design.folder, design.attribution
    if not (attribution and design.splits and (pruning := folder.pruning())):
        return None
    skills = {FULL: design.cells[0].skill, PRUNED: (folder.path / pruning.path).absolute()}
    cells = [
        cell.model_copy(
            update={
                "content": "true",
                "skill": path,
                "levels": {**cell.levels, "content": "true", "representation": name},
            }
        )
        for name, path in skills.items()
        for cell in attribution.test_cells
    ]
    return design.changed(
        study=f"{design.study}-test",
        test_of=design.study,
        named=True,
        repeats=attribution.test_repeats,
        splits={"held_out": design.splits["held_out"]},
        attribution=None,
        cells=cells,
    )


def confirm_unchanged(frozen: Plan, asked: Plan, ways_on: Callable[[], str]) -> None:
    """Refuses a change to an attribution's stages, which cannot be enlarged."""
    old, new = frozen.attribution, asked.attribution
    assert old
    assert new
    changes = [f"attribute.{k}={it}" for k, it in old.settings if it != getattr(new.settings, k)]
    if frozen.block(frozen.cells[0].selected[0]) != asked.block(asked.cells[0].selected[0]):
        changes.append("another text of the skill")
    if frozen.seed == asked.seed and frozen.tasks != asked.tasks:
        changes.append("other tasks")
    if frozen.executors.keys() != asked.executors.keys():
        changes.append(f"executor={','.join(frozen.executors)}")
    if not changes and covers(frozen, asked) != covers(asked, frozen):
        changes.append("other cells")
    for change in changes:
        raise InputError(
            f"The study {frozen.study} was frozen with {change}. Change it back to resume. "
            f"{ways_on()}"
        )


def _skill_path(design: Design) -> Path:
    """The path even of a default skill, since the pruned one is made from its files."""
    cell = design.cells[0]
    path = cell.skill or design.environment(cell).default_skill(cell.representation)
    checkpoint = None if names_an_object(path) else read_checkpoint(path)
    if names_an_object(path) or (checkpoint and checkpoint.recipe):
        raise InputError(
            f"skill={cell.skill} gives each task a text of its own, and an attribution needs one "
            "text. Name a file or a folder that is sent as it stands."
        )
    return path


def detectable_effect_lines(design: Design, plan: Plan) -> Iterator[str]:
    """What a dry run says of the smallest effect that the stages can find."""
    assert design.attribution
    assert design.splits
    assert plan.attribution
    settings, pairs = plan.attribution.settings, len(plan.attribution.halves[0])
    train, validation, held_out = (design.splits[it] for it in SPLITS)
    tested = sum(passage.tested for passage in plan.attribution.passages)

    def error(tasks: int, pseudo: float) -> float:
        """Where each episode is the toss of a coin."""
        return math.sqrt(0.5 / (tasks * pairs) + 2 * (pseudo / tasks) ** 2)

    errors = error(train, 1 / pairs), error(validation, 1 / pairs), error(train + validation, 1)
    yield (
        f"{tested} {settings.by}s are screened on {train:,} tasks and confirmed on {validation:,}. "
        f"One that adds {detectable_item_effect(errors, tested, settings.fdr):.2f} to every task "
        "is found with 80% power or more."
    )
    yield f"If the skill is pruned, its test plays {held_out:,} held-out tasks."
