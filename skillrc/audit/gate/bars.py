"""The gate's bars: what the skill must beat, and whether it does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Estimate, Estimator
from skillrc.audit.gate.arms import Arms, compared, row_estimator
from skillrc.audit.gate.marks import MISSING
from skillrc.audit.gate.previous import against
from skillrc.audit.gate.request import PREVIOUS, Request
from skillrc.audit.gate.tries import share_of_alpha
from skillrc.audit.gate.versions import UNTESTED
from skillrc.audit.results import advice_for
from skillrc.audit.schema import BARS, CONTRASTS
from skillrc.base.errors import InputError
from skillrc.report.labels import AnyRow, Row
from skillrc.stats.sequential import TopUp

_OF_A_BAR = ("estimate", "low", "high", "tasks", "verdict")
_PASSING = ("helps", "no_worse", "unchanged")
_IF_IT_HAS_THEM = ("small", "bounds", "withheld", "counted_once", "fell", "to_settle")


def effects_asked_for(request: Request, judged: Sequence[Arms]) -> list[str]:
    ran = {"none"}.union(*(arms.named for arms in judged))
    usual = [effect for effect, arm in BARS.items() if arm in ran]
    effects = [bar for bar in request.bars if bar != PREVIOUS] if request.bars else usual
    for arms in judged:
        baselines = ["none"] * any(it.baseline == "none" for it in request.limits)
        for arm in ("true", *(BARS[effect] for effect in effects), *baselines):
            if arm not in arms.named:
                raise InputError(
                    f"{arms.label} has no episodes of content={arm}, so it cannot be judged. Play "
                    "them, or say what must hold with --bar, --executor or --where."
                )
    return effects


def bar_rows(
    new: Arms, old: Arms | None, effects: Sequence[str], allowed: Sequence[str]
) -> Iterator[Row]:
    bound = MISSING in allowed
    for bar in (*effects, *[PREVIOUS] * bool(old)):
        other = old if old and bar == PREVIOUS else new
        whole = not (new.gaps or other.gaps)
        worst_case = not whole and bound and new.can_be_bounded and other.can_be_bounded
        row: Row = {"bar": bar, "executor": new.executor, **new.part.where}
        row |= dict.fromkeys(_OF_A_BAR)
        if whole or worst_case:
            found = against(new, other) if bar == PREVIOUS else _effect(new, bar)
            if whole and not found:
                raise _too_few(new, bar)
            row |= {key: found[key] for key in (*_OF_A_BAR, *_IF_IT_HAS_THEM) if key in found}
        # What fails only for episodes that were lost is an outage, not a bad skill.
        failure = "not_passed" if whole else "unfinished"
        # Neither a gain nor a loss counts while it is within the margin.
        passed = row["verdict"] in (("worse",) if "small" in row else _PASSING)
        passed |= row["verdict"] == UNTESTED and UNTESTED in allowed
        outcome = "passed" if passed else failure
        yield row | {"worst_case": worst_case, "tries": len(new.tries), "outcome": outcome}


def _effect(arms: Arms, effect: str) -> AnyRow:
    """The report's own row, held to a stricter level after tries that failed. Empty if none."""
    place = (effect, arms.executor, arms.part.where.get("where"))
    rows = arms.analysis.results["effects"]
    row: AnyRow | None = next(
        (it for it in rows if (it["effect"], it["executor"], it.get("where")) == place), None
    )
    if row and arms.these_tasks:
        shared = {key: it for key, it in row.items() if key in ("estimate", "tasks", "bounds")}
        row = shared | row["these_tasks"]
    if row is None or row["verdict"] != "helps" or "small" in row:
        return row or {}
    differences = arms.panel.bounded()[effect]
    if "bounds" in row and _may_be_small(arms, row, effect, differences):
        advice = advice_for(arms.analysis.outcomes)
        withheld = advice.explained(differences.counts, "could leave this gain within the margin")
        return {**row, "verdict": "undecided", "withheld": withheld}
    if (share := share_of_alpha(arms.tries)) == 1:
        return row
    if _holds_at(arms, effect, share):
        return row
    message = "With the other tries that failed, luck would give this result too often. " + (
        "To settle it, run the same command with more repeats."
        if arms.these_tasks
        else "To settle it, run one study on new tasks, of the size that skillrc power gives."
    )
    withheld = {"cause": "earlier_tries", "message": message}
    return {**row, "verdict": "undecided", "withheld": withheld}


def _holds_at(arms: Arms, effect: str, share: float) -> bool:
    """Whether the effect still reads `helps` with that share of its error rate."""

    def helps(it: Arms, estimator: Estimator) -> bool:
        found = _estimate(it, effect, it.panel.bounded()[effect], estimator)
        return bool(found and found.verdict == "helps")

    estimator = row_estimator(arms, share)
    if helps(arms, replace(estimator, kept={})):
        return True
    if not isinstance(estimator.level, TopUp):
        return False
    # A verdict keeps its earlier level only if it met this share then. Otherwise each top-up
    # would be a further chance at that level.
    names = {"effect": effect, "executor": arms.executor, **arms.part.where}
    level = estimator.level_for(
        names | {"of": "these_tasks"} if arms.these_tasks else names, "helps"
    )
    then = arms.as_of(level.number if isinstance(level, TopUp) else 0)
    return all(helps(it, estimator.at(level)) for it in (then, arms))


def _estimate(
    arms: Arms, effect: str, differences: Bounded, estimator: Estimator
) -> Estimate | None:
    return compared(arms, arms, effect, CONTRASTS[effect], differences, estimator)


def _may_be_small(arms: Arms, row: AnyRow, effect: str, differences: Bounded) -> bool:
    """Whether a gain is small as it was scored, or with the episodes in doubt at their worst."""
    if arms.these_tasks:
        return bool(row["high"] + row["bounds"][0] - row["estimate"] <= arms.analysis.method.margin)
    estimator = row_estimator(arms)
    cases = map(Bounded.sure, (differences.seen, differences.least))
    return any(found.small for it in cases if (found := _estimate(arms, effect, it, estimator)))


def _too_few(arms: Arms, bar: str) -> InputError:
    return InputError(f"{arms.label} has too few tasks for an interval of {bar}. Add tasks.")
