"""What a dry run says of the verdicts that an audit's plan can reach."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

import numpy as np

from skillrc.audit.few_tasks import these
from skillrc.audit.panel import split
from skillrc.audit.pilot import Pilot, pilots
from skillrc.audit.power_report import size_text
from skillrc.audit.schema import CONTRASTS, FEW_TASKS
from skillrc.base.text import listing
from skillrc.report.labels import spaced, where_label
from skillrc.sources.repair import repair
from skillrc.sources.studies import join_studies, read_study
from skillrc.stats import POWER
from skillrc.stats.intervals import adjusted_t
from skillrc.stats.power import (
    Spread,
    chances,
    half_width,
    smallest_effect,
    spread_over,
    tasks_for,
)
from skillrc.stats.repeats import can_decide, detectable, fewest_steady_tasks
from skillrc.stats.sample import ALPHA
from skillrc.stats.sequential import Level, top_up_alpha
from skillrc.store.plan import Plan
from skillrc.study.design import Design
from skillrc.study.planning import sample_of
from skillrc.study.selection import unseen

T = TypeVar("T")
ASSUMED_SDS = (0.3, 0.6)
# A duel is mostly won or lost outright.
_OF_PREFERENCES = (0.5, 0.95)
_ENOUGH_TASKS = 20
_OUT_OF_REACH = 0.5
# Past this, most tasks would have to change their outcome.
_IMPLAUSIBLE_EFFECT = _LARGE_EFFECT = 0.5


def power_lines(design: Design, plan: Plan) -> Iterator[str]:
    effects = {name: _effects(plan, name) for name in plan.executors}
    if not any(effects.values()):
        return
    looks = plan.stopping.looks if plan.stopping else ()
    alpha = Level(looks, len(looks)).alpha if looks else ALPHA
    if plan.top_ups:
        alpha = top_up_alpha(len(plan.top_ups))
        yield f"In this top-up, what was undecided gets an interval of {1 - alpha:.2%}."
    compared = [name for name in effects if effects[name]]
    yield from _idle_repeats(plan, compared)
    if len(plan.tasks) < FEW_TASKS:
        yield from _on_these_tasks(plan, compared, alpha)
        yield "On other tasks like them:"
    measured = [
        it
        for it in _so_far(design, plan)
        if it.names["effect"] in effects.get(it.names["executor"], ())
    ]
    groups: dict[str, list[Pilot]] = {}
    for pilot in measured:
        groups.setdefault(pilot.names["executor"] + where_label(pilot.names), []).append(pilot)
    bases = []
    for name, group in groups.items():
        spreads = [it.at(plan.repeats, sd) for it in group for sd in it.sd_range or ()]
        spreads.sort(key=lambda it: it.sd)
        simulated = plan.executors[group[0].names["executor"]].identity.get("simulated")
        basis = (
            f"{name}{' (simulated)' * bool(simulated and 'simulated' not in name)}: in the "
            f"{group[0].tasks} tasks so far, a task's difference has an SD of "
            f"{_span(spreads, lambda it: f'{it.sd:.2f}')} "
            f"(over the 95% intervals of {listing([spaced(it.names['effect']) for it in group])})."
        )
        bases.append((basis, spreads[0], spreads[-1]))
    known = {(it.names["executor"], it.names["effect"]) for it in measured}
    if rest := [name for name in effects if any((name, it) not in known for it in effects[name])]:
        basis = (
            f"{listing(rest)}: {'for the other effects, ' * any(it[0] in rest for it in known)}"
            f"until {_ENOUGH_TASKS} tasks are played, a task's difference is assumed to have an "
            f"SD of {' to '.join(map(str, _assumed_sds(plan)))}"
            f"{', more in clusters' * _clustered(plan)}."
        )
        bases.append((basis, *_assumed(plan)))
    # The paper's rule judges its gates on the subset.
    gated = plan.analysis.rule == "paper" and 1 < len(plan.subset) < len(plan.tasks)
    sizes = {f"{len(plan.tasks):,} task(s)": len(plan.tasks)}
    sizes |= {f"the gates' subset of {len(plan.subset):,}": len(plan.subset)} if gated else {}
    available = _available(design, plan)
    for basis, *ends in bases:
        yield basis
        for name, tasks in sizes.items():
            yield _reach(name, ends, tasks, plan.analysis.margin, alpha)
        yield from _warnings(ends, sizes, plan.analysis.margin, available, alpha)
    yield "`skillrc power` sizes a study, from a pilot or from your own assumptions."


def _idle_repeats(plan: Plan, executors: list[str]) -> Iterator[str]:
    steady = [it for it in executors if plan.executors[it].is_greedy]
    if steady and plan.repeats > 1 and len(plan.tasks) < FEW_TASKS:
        keys = [
            f"{f'executors.{it}' if len(plan.executors) > 1 else 'executor'}.temperature=0.7"
            for it in steady
            if "temperature" in plan.executors[it].identity
        ]
        yield (
            f"Warning: at temperature 0, the {plan.repeats} repeats of {listing(steady)} are paid "
            "for, and count once where they only repeat themselves. "
            f"Set {' '.join(keys)}{', or ' * bool(keys)}repeats=1."
        )


def _on_these_tasks(plan: Plan, executors: list[str], alpha: float) -> Iterator[str]:
    groups: dict[tuple[bool, str], list[str]] = {}
    for name in executors:
        groups.setdefault(_own_reach(plan, name, alpha), []).append(name)
    for (is_possible, text), names in groups.items():
        start = "On" if is_possible else "Warning: on"
        yield f"{start} {these(len(plan.tasks))}, with {listing(names)}, {text}"


def _own_reach(plan: Plan, executor: str, alpha: float) -> tuple[bool, str]:
    """Whether the plan can give a verdict on its own tasks, and what that takes."""
    cells = (it.levels for it in plan.cells if it.levels["executor"] == executor)
    blocks, repeats = len(plan.tasks) * len({it["demo_pair"] for it in cells}), plan.repeats
    draws, needed = blocks, fewest_steady_tasks(alpha)
    if is_steady := bool(plan.executors[executor].is_greedy):
        # Such a model repeats itself on a cluster's near-duplicates too.
        clusters = {it.cluster for it in plan.tasks} if _clustered(plan) else plan.tasks
        draws, repeats = len(clusters), 1
    unit = "clusters" if is_steady and _clustered(plan) else "tasks"
    if not can_decide(draws, repeats, alpha):
        enough = next(n for n in count(2) if detectable(blocks * n, alpha) <= _LARGE_EFFECT)
        kind = " of either kind" * (not _can_decide_on_others(plan, alpha))
        when = "if it repeats itself" if plan.repeats > repeats else "whatever the scores"
        return False, (
            f"no verdict{kind} is possible, {when}. Play {needed} {unit} or more, or "
            f"set repeats={enough}{' at a temperature above 0' * is_steady}, which shows an effect "
            f"of {_LARGE_EFFECT}."
        )
    if is_steady or blocks * repeats == len(plan.tasks):
        more = " Repeats would show a smaller effect." * (not is_steady)
        return True, f"a verdict takes {needed} {unit} that differ, all one way.{more}"
    if (effect := detectable(blocks * repeats, alpha)) >= 1:
        return True, "a verdict takes a skill that wins in nearly every repeat."
    return True, (
        f"an effect of about {effect:.2f} shows at {POWER:.0%} power, or a smaller one if scores "
        "vary little."
    )


def _can_decide_on_others(plan: Plan, alpha: float) -> bool:
    """Whether there is a verdict on tasks like these if every task gains, or if all tie."""
    margin, best = plan.analysis.margin, np.tile([1.0, 0.0], (len(plan.tasks), 1))
    found = adjusted_t(best, sample_of(plan.analysis, plan.tasks), margin, alpha=alpha)
    return bool(found.low[0] > 0 or found.p_margin[1] <= alpha)


def _reach(name: str, ends: list[Spread], tasks: int, margin: float, alpha: float) -> str:
    widths = _span(ends, lambda it: f"±{min(half_width(it, tasks, alpha), 1):.3f}")
    least = [smallest_effect(it, tasks, margin, alpha=alpha) for it in ends]
    if least[0] is None:
        return f"  With {name}, no effect is detectable."
    effects = _span(least, lambda it: size_text(it) if it else "1")
    return (
        f"  With {name}: intervals of {widths}; the smallest detectable effect, at "
        f"{POWER:.0%} power, is {effects}."
    )


def _warnings(
    ends: list[Spread], sizes: dict[str, int], margin: float, available: int, alpha: float
) -> Iterator[str]:
    doubts = []
    for name, tasks in sizes.items():
        best, worst = (chances(it, tasks, 0, margin, alpha).equivalent for it in ends)
        if worst < POWER:
            state = "is out of reach" if best < _OUT_OF_REACH else "may be out of reach"
            doubts.append((state, f"{name} ({_span([worst, best], '{:.0%}'.format)} power)"))
    if doubts:
        needed = [tasks_for("equivalent", it, 0, margin, alpha=alpha) for it in ends]
        states = {state: [it for s, it in doubts if s == state] for state, _ in doubts}
        yield (
            f"  Warning: `equivalent` at ±{margin:g} "
            + ", and ".join(f"{state} with {listing(names)}" for state, names in states.items())
            + f". It takes {_span(needed, lambda it: f'{it:,}' if it else 'over a million')} "
            f"tasks, and there are {available:,}."
        )
    least = smallest_effect(ends[0], max(sizes.values()), margin, alpha=alpha)
    if (least or 1) > _IMPLAUSIBLE_EFFECT:
        yield f"  Warning: `helps` is out of reach for any effect up to {_IMPLAUSIBLE_EFFECT}."


def _effects(plan: Plan, executor: str) -> list[str]:
    arms = {cell.levels["content"] for cell in plan.cells if cell.levels["executor"] == executor}
    return [effect for effect, pair in CONTRASTS.items() if arms.issuperset(pair)]


def _so_far(design: Design, plan: Plan) -> list[Pilot]:
    if design.folder.binding_plan() is None:
        return []
    outcomes = repair(join_studies([read_study(design.folder)]))
    parts = split(outcomes, list(plan.executors))
    found = (pilot for part in parts for pilot in pilots(part, plan.analysis))
    return [pilot for pilot in found if (pilot.tasks or 0) >= _ENOUGH_TASKS]


def _clustered(plan: Plan) -> bool:
    return sample_of(plan.analysis, plan.tasks).clustered


def _assumed_sds(plan: Plan) -> tuple[float, float]:
    return _OF_PREFERENCES if plan.judge_role == "preference" else ASSUMED_SDS


def _assumed(plan: Plan) -> tuple[Spread, Spread]:
    """From tasks that vary little and apart, to those that vary much and by whole clusters."""
    sample = sample_of(plan.analysis, plan.tasks)
    low, high = (spread_over(sample, sd) for sd in _assumed_sds(plan))
    return (
        replace(low, sd=low.sd * low.task_weight**0.5),
        replace(high, sd=high.sd * high.unit_weight**0.5),
    )


def _available(design: Design, plan: Plan) -> int:
    if design.tasks is None:
        return len(plan.tasks)
    tasks = design.environment(design.cells[0]).tasks()
    return len(unseen(design, tasks) if design.unseen_only else tasks)


def _span(ends: Sequence[T], show: Callable[[T], str]) -> str:
    return " to ".join(dict.fromkeys(map(show, (ends[0], ends[-1]))))
