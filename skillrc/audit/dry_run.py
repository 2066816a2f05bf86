"""What a dry run says of the verdicts that an audit's plan can reach."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from skillrc.audit.panel import split
from skillrc.audit.pilot import Pilot, pilots
from skillrc.audit.power_report import size_text
from skillrc.audit.schema import CONTRASTS
from skillrc.base.text import listing
from skillrc.report.labels import spaced, where_label
from skillrc.sources.repair import repair
from skillrc.sources.studies import join_studies, read_study
from skillrc.stats import POWER
from skillrc.stats.power import (
    Spread,
    chances,
    half_width,
    smallest_effect,
    spread_over,
    tasks_for,
)
from skillrc.stats.sample import ALPHA
from skillrc.stats.sequential import Level
from skillrc.store.plan import Plan
from skillrc.study.design import Design
from skillrc.study.planning import sample_of
from skillrc.study.selection import unseen

T = TypeVar("T")
ASSUMED_SDS = (0.3, 0.6)
_ENOUGH_TASKS = 20
_OUT_OF_REACH = 0.5
# Past this, most tasks would have to change their outcome.
_IMPLAUSIBLE_EFFECT = 0.5


def power_lines(design: Design, plan: Plan) -> Iterator[str]:
    effects = {name: _effects(plan, name) for name in plan.executors}
    if not any(effects.values()):
        return
    looks = plan.stopping.looks if plan.stopping else ()
    alpha = Level(looks, len(looks)).alpha if looks else ALPHA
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
            f"SD of {ASSUMED_SDS[0]} to {ASSUMED_SDS[1]}{', more in clusters' * _clustered(plan)}."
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


def _assumed(plan: Plan) -> tuple[Spread, Spread]:
    """From tasks that vary little and apart, to those that vary much and by whole clusters."""
    sample = sample_of(plan.analysis, plan.tasks)
    low, high = (spread_over(sample, sd) for sd in ASSUMED_SDS)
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
