"""Takes a look: decides, by the analysis that will report it, which arms of a study go on."""

from collections.abc import Iterator, Sequence

import numpy as np

from skillrc.audit.results import Analysis, analyze_study
from skillrc.audit.schema import CONTRASTS, DOUBTS, OTHER_CONTROL, UNLOADED_CONTROL
from skillrc.report.labels import Row
from skillrc.sources.studies import study_at_look
from skillrc.stats.sequential import Level, chance_of_a_verdict, is_settled, run_noise
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Awaited, Cell, Look, Plan, Reason


def take_look(folder: StudyFolder, plan: Plan, number: int) -> Look:
    assert plan.stopping
    analysis = analyze_study(study_at_look(folder, plan, number))
    planned = _planned(analysis, plan.stopping.verdicts)
    awaited = tuple(_awaited(names, analysis, number) for names in planned)
    reason: Reason | None = None
    may_stop = [_may_stop(cell, awaited) for cell in plan.cells]
    # A replay takes all the arms of its sample, so until it is settled they stop together.
    replaying = {it.executor for it in folder.replays().open.values()}
    executors = [cell.levels["executor"] for cell in plan.cells]
    held = replaying & {name for name, stops in zip(executors, may_stop, strict=True) if not stops}
    stopped = tuple(n for n, name in enumerate(executors) if may_stop[n] and name not in held)
    if awaited and not any(map(_is_open, awaited)):
        reason = "out_of_reach" if any(it.verdict == "undecided" for it in awaited) else "decided"
    return Look(
        number=number,
        tasks=min(plan.stopping.looks[number - 1], len(plan.tasks)),
        reason=reason,
        awaited=awaited,
        stopped_cells=() if reason else stopped,
    )


def _is_open(it: Awaited) -> bool:
    return not is_settled(it.verdict, 1 if it.chance is None else it.chance)


def _may_stop(cell: Cell, awaited: Sequence[Awaited]) -> bool:
    """An arm stops once its verdicts are in. One with none goes on with its skill or executor."""
    executors = [it for it in awaited if it.executor == cell.levels["executor"]]
    skills = [it for it in executors if it.where.items() <= cell.levels.items()]
    own = [it for it in skills if cell.levels["content"] in CONTRASTS[it.effect]]
    return bool(awaited) and not any(map(_is_open, own or skills or executors or awaited))


def _planned(analysis: Analysis, effects: tuple[str, ...]) -> Iterator[Row]:
    """Names the effects to wait for. It goes by the arms, since an estimate may be missing."""
    for part in analysis.parts:
        for panel in part.all_panels:
            where = part.where.get("where", {})
            for effect in effects:
                if panel.named_arms.issuperset(CONTRASTS[effect]):
                    yield {"effect": effect, "executor": panel.executor, "where": where}


def _noise(names: Row, analysis: Analysis) -> float:
    part = next(it for it in analysis.parts if it.where.get("where", {}) == names["where"])
    arms = CONTRASTS[names["effect"]]
    panel = next(it for it in part.panels if it.executor == names["executor"]).holding(*arms)
    first, second = (panel.scores[panel.arm(arm)] for arm in arms)
    return float(run_noise(first - second))


def _awaited(names: Row, analysis: Analysis, number: int) -> Awaited:
    effects, level = analysis.results["effects"], analysis.estimator.level_for(names)
    assert isinstance(level, Level)
    row = next((it for it in effects if all(it.get(k, {}) == v for k, v in names.items())), None)
    if row and row["verdict"] != "undecided":
        return Awaited(**names, verdict=row["verdict"], chance=None)
    cause = row["withheld"]["cause"] if row and "withheld" in row else None
    # More tasks would only show an unloaded control more clearly.
    if cause == UNLOADED_CONTROL or level.look < number:
        return Awaited(**names, verdict="undecided", chance=0)
    # An estimate that is in doubt cannot say what is out of reach either.
    if row is None or cause in DOUBTS:
        return Awaited(**names, verdict="undecided", chance=None)
    ends = np.array([row["estimate"], *row.get("bounds", ())])
    chances = chance_of_a_verdict(
        ends, np.array(row["se"]), level, analysis.method.margin, _noise(names, analysis)
    )
    chance: float | None = round(float(chances.max()), 6)
    if cause == OTHER_CONTROL:
        is_ahead = row["effect"] == "content" and row["low"] > 0
        needed = "relevance" if is_ahead else "coherent_context"
        other = _awaited(names | {"effect": needed}, analysis, number)
        # Content that is not ahead yet may still get there, whatever the other control does.
        if is_ahead or row["effect"] != "content" or _is_open(other):
            chance = other.chance if other.verdict == "undecided" else 0
    return Awaited(**names, verdict="undecided", chance=chance)
