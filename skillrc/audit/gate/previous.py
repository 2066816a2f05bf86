"""The previous version: where it was played, and how the new one compares with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skillrc.audit.bounded import Bounded
from skillrc.audit.effects import aligned
from skillrc.audit.gate.arms import (
    Arms,
    all_levels,
    cell_levels,
    compared,
    factor_levels,
    level_named,
    levels_of,
    strictest_estimator,
)
from skillrc.audit.gate.regression import regression
from skillrc.audit.gate.request import PREVIOUS, confirm_audit
from skillrc.audit.gate.tries import share_of_alpha
from skillrc.audit.gate.versions import UNTESTED, is_unchanged, untested_marks
from skillrc.audit.panel import Part
from skillrc.audit.results import Analysis, advice_for
from skillrc.audit.warnings import reported_models
from skillrc.base.errors import InputError
from skillrc.report.labels import AnyRow, Row
from skillrc.sources.studies import identity_hashes

_REPLAY = "Play the previous version again, with the same settings."
ReadEarlier = Callable[[str], Analysis | None]


@dataclass(frozen=True)
class Previous:
    """The version to be no worse than: another level of the same study, or an earlier study."""

    name: str
    analysis: Analysis
    level: dict[str, str]
    """Empty for an earlier study."""

    @classmethod
    def find(cls, name: str, analysis: Analysis, read_earlier: ReadEarlier) -> Self:
        swept = {it: factor_levels(analysis)[it] for it in analysis.outcomes.factors}
        found = {k: level for k, levels in swept.items() if (level := level_named(name, levels))}
        if len(found) > 1:
            raise InputError(f"{name} is a level of {' and of '.join(found)}. Rename one of them.")
        if found:
            return cls(name, analysis, found)
        if (earlier := read_earlier(name)) is None:
            levels = ", ".join(level for levels in swept.values() for level in levels)
            fix = f"Choose from: {levels}." if levels else "Play both, with skill=OLD,NEW."
            raise InputError(
                f"--previous {name} is no skill of this study, and no study. {fix} Or name the "
                "folder of its own study."
            )
        if _origins(earlier) & _origins(analysis):
            raise InputError(f"--previous {name} is what is being judged. Name an earlier study.")
        for _, plan in earlier.outcomes.studies:
            confirm_audit(plan)
        return cls(name, earlier, {})

    def is_in(self, part: Part) -> bool:
        return bool(self.level) and self.level.items() <= levels_of(part).items()

    def of(self, new: Arms) -> Arms:
        """This version's arms for the same executor, at the same level of every other factor."""
        wanted = all_levels(new) | self.level
        parts = [
            part
            for part in self.analysis.parts
            if all(wanted.get(factor, level) == level for factor, level in levels_of(part).items())
        ]
        if len(parts) != 1:
            raise InputError(
                f"--previous {self.name} has {'several' if parts else 'no'} skills or levels that "
                f"match {new.label}. Play the previous version in a study of its own."
            )
        old = Arms(self.analysis, parts[0], new.executor)
        if "true" not in old.named:
            raise InputError(
                f"--previous {self.name} has no episodes of content=true on {new.executor}. Play "
                "them, or leave that executor out with --executor."
            )
        if not self.level:
            self._confirm_alike(new, old)
        return old

    def _confirm_alike(self, new: Arms, old: Arms) -> None:
        """Refuses an earlier study that differs in more than the skill."""
        if not {*new.part.tasks} & {*old.part.tasks}:
            raise InputError(f"--previous {self.name} played none of these tasks. {_REPLAY}")
        for what, of in _MUST_AGREE.items():
            ours, theirs = of(new), of(old)
            if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys()):
                raise InputError(
                    f"--previous {self.name} was played with {what} on {new.executor}, so more "
                    f"than the skill differs. {_REPLAY}"
                )


def against(new: Arms, old: Arms) -> AnyRow:
    """The new version less the old. Empty with too few tasks."""
    if is_unchanged(new, old) and not new.gaps:
        tasks = int(new.panel.usable.sum())
        verdict = UNTESTED if untested_marks(new, old) else "unchanged"
        return {"estimate": 0.0, "low": 0.0, "high": 0.0, "tasks": tasks, "verdict": verdict}
    difference = _difference(new, old, "true")
    compare = regression if new.these_tasks else _on_tasks_like_these
    row = compare(new, old, difference, share_of_alpha(new.tries))
    if row and old.analysis is not new.analysis and (drift := _drift(new, old)):
        row |= {"verdict": "undecided", "small": None, "to_settle": None}
        row["withheld"] = {"cause": "drift", "message": drift}
    return {key: it for key, it in row.items() if it is not None}


def _on_tasks_like_these(new: Arms, old: Arms, difference: Bounded, share: float) -> Row:
    estimator = strictest_estimator(new, old, share)
    if not (found := compared(new, old, PREVIOUS, ("true", "true"), difference, estimator)):
        return {}
    row = {key: it for key, it in found.row().items() if key != "small"}
    if found.no_large_loss:
        row |= {"verdict": "no_worse"} if found.no_worse else {"verdict": "worse", "small": True}
        row["withheld"] = None
    elif found.verdict == "hurts":
        row["verdict"] = "worse"
    else:
        row["verdict"] = "undecided"
        if found.bounds and not found.withheld and found.low > -new.analysis.method.margin:
            advice = advice_for(new.analysis.outcomes)
            row["withheld"] = advice.withheld(difference.counts, *found.bounds)
    return row


def _drift(new: Arms, old: Arms) -> str | None:
    """Why two studies cannot be compared, if their scores without a skill differ."""
    if not all("none" in it.panel.arms for it in (new, old)):
        return None
    difference = Bounded.sure(_difference(new, old, "none").seen)
    moved = compared(
        new, old, PREVIOUS, ("none", "none"), difference, strictest_estimator(new, old)
    )
    if not moved or moved.verdict not in ("helps", "hurts"):
        return None
    return (
        f"Without a skill, scores moved by {moved.estimate:+.3f} between the two studies, so the "
        "server has changed. Play both versions together: skillrc run skill=OLD,NEW"
    )


def _difference(new: Arms, old: Arms, arm: str) -> Bounded:
    return new.panel.bounded_arm(arm) - aligned(old.panel.bounded_arm(arm), old.part, new.part)


def _origins(analysis: Analysis) -> set[object]:
    return {it.get("hash") or Path(it["name"]).resolve() for it in analysis.outcomes.sources}


def _identity(arms: Arms) -> dict[object, object]:
    known = {identity_hashes(plan).get(arms.executor) for _, plan in arms.analysis.outcomes.studies}
    return {arms.executor: known - {None}} if known else {}


def _models(arms: Arms) -> dict[object, object]:
    models = reported_models(arms.skill_rows).to_list()
    return {arms.executor: models} if models else {}


def _pairs(arms: Arms) -> dict[object, object]:
    return {arms.executor: {*arms.skill_rows["demo_pair"]}}


def _setups(arms: Arms) -> dict[object, object]:
    own = cell_levels(arms)
    return {
        (task.id, cell.levels["demo_pair"]): setup
        for _, plan in arms.analysis.outcomes.studies
        for cell in plan.cells
        if cell.levels.items() >= own.items()
        for task, setup in zip(plan.tasks, cell.setups, strict=True)
    }


_MUST_AGREE = {
    "another model, server or decoding": _identity,
    "another version of the model": _models,
    "other demonstrations": _pairs,
    "other questions, prompts, limits or grading": _setups,
}
