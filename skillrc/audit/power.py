"""`skillrc power`: how large a study must be, and what it would cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, cast, get_args

import polars as pl

from skillrc.audit.panel import tidy
from skillrc.audit.pilot import FEWEST_PILOT_TASKS, Pilot, mean_cost, pilots
from skillrc.audit.results import Analysis
from skillrc.audit.schema import Results
from skillrc.base.errors import InputError, suggest
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.labels import Row, row_label
from skillrc.stats import MOST_TASKS, POWER
from skillrc.stats.power import (
    Noise,
    Spread,
    chances,
    half_width,
    smallest_effect,
    smallest_margin,
    tasks_for,
    tasks_for_half_width,
)
from skillrc.store.plan import AnalysisPlan, Notice

_Aim = Literal["half_width", "helps", "hurts", "equivalent", "no_worse"]
MOST_REPEATS = 20
_FEW_DIFFERING = 10
_OF_ITS_VERDICTS = ("plan_changed", "stopped", "looks", "played_on", "topped_up")
_TINY = 1e-6
_SCALE = "Scores run from 0 to 1, so 5 points is 0.05."
_LIMITS = {
    "half_width": (_TINY, 1, f"above 0, and at most 1. {_SCALE}"),
    "effect": (-1, 1, f"from -1 to 1. {_SCALE}"),
    "margin": (_TINY, 1 - _TINY, f"between 0 and 1. {_SCALE}"),
    "power": (0.1, 0.999, "from 0.1 to 0.999, as in 0.8."),
    "tasks": (2, MOST_TASKS, f"from 2 to {MOST_TASKS:,}."),
    "repeats": (1, 1000, "from 1 to 1,000."),
    "cost": (0, 1e6, "in dollars, from 0 to 1,000,000."),
    "sd": (_TINY, 1, f"above 0, and at most 1. {_SCALE}"),
    "noise": (0, 1, "a share, from 0 to 1."),
}


@dataclass(frozen=True)
class Goal:
    """What a study should achieve: an interval of some half-width, or a verdict."""

    name: _Aim
    value: float
    """The wanted half-width, or else the true effect."""
    margin: float
    power: float = POWER

    def tasks(self, spread: Spread) -> int | None:
        if self.name == "half_width":
            return tasks_for_half_width(spread, self.value)
        return tasks_for(self.name, spread, self.value, self.margin, self.power)

    def chance(self, spread: Spread, tasks: int) -> float | None:
        if self.name == "half_width":
            return None
        found = chances(spread, tasks, self.value, self.margin)
        return float(getattr(found, self.name))

    def is_met(self, spread: Spread, tasks: int) -> bool:
        if (chance := self.chance(spread, tasks)) is not None:
            return chance >= self.power
        return half_width(spread, tasks) <= self.value


@dataclass(frozen=True)
class Question:
    """What is to be sized: the flags, with what they leave open taken from the pilot."""

    goals: list[Goal]
    """The first sets the size of the study."""
    repeats: int
    available: int | None
    cost: float | None
    """The cost of an episode, in place of the pilot's."""


def measured_pilots(analysis: Analysis) -> list[Pilot]:
    if found := [pilot for part in analysis.parts for pilot in pilots(part, analysis.method)]:
        return found
    raise InputError(
        f"A pilot needs {FEWEST_PILOT_TASKS} tasks with a score in two arms, such as none and "
        "true, and enough for an interval by its method. Play more, or assume a spread with --sd."
    )


def power_results(found: list[Pilot], question: Question, analysis: Analysis | None) -> Row:
    """What `skillrc power --json` prints. Without an analysis, the spread is assumed."""
    goal, rows = question.goals[0], [_row(pilot, question) for pilot in found]
    sizes: Row = {}
    for key in ("tasks", "tasks_low", "tasks_high"):
        needed = [row["goals"][0][key] for row in rows]
        sizes[key] = None if None in needed else max(needed)
    a_task = list(_episodes_a_task(analysis)) if analysis else [(2.0, None)]
    a_task = [(n, cost if question.cost is None else question.cost) for n, cost in a_task]
    executors = analysis.results["executors"] if analysis else []
    return {
        "format": RESULTS_FORMAT,
        **sizes,
        "repeats": question.repeats,
        **_price(sizes["tasks"], question.repeats, a_task),
        "goal": goal.name,
        "power": goal.power,
        "margin": goal.margin,
        "effects": rows,
        "executors": [
            {"executor": it["executor"], "simulated": it["simulated"]} for it in executors
        ],
        "sources": analysis.results["sources"] if analysis else [],
        "warnings": [it.model_dump() for it in _warnings(found, question, analysis)],
    }


def _row(pilot: Pilot, question: Question) -> Row:
    first, spread = question.goals[0], pilot.at(question.repeats)
    low, high = pilot.sd_range or (None, None)
    row = {
        **pilot.names,
        "pilot_tasks": pilot.tasks,
        "sd": tidy(spread.sd),
        "sd_low": low and tidy(pilot.at(question.repeats, low).sd),
        "sd_high": high and tidy(pilot.at(question.repeats, high).sd),
        "variance": {part: share and tidy(share) for part, share in pilot.shares.items()},
        "goals": [_goal(pilot, goal, question) for goal in question.goals],
    }
    if tasks := question.available:
        row["available"] = {
            "tasks": tasks,
            "half_width": tidy(min(half_width(spread, tasks), 1)),
            "effect": smallest_effect(spread, tasks, first.margin, first.power),
            "margin": smallest_margin(spread, tasks, first.power),
        }
    return row


def _goal(pilot: Pilot, goal: Goal, question: Question) -> Row:
    spread, available = pilot.at(question.repeats), question.available
    tasks = goal.tasks(spread)
    ends = [goal.tasks(pilot.at(question.repeats, sd)) for sd in pilot.sd_range or ()]
    cost = pilot.cost if question.cost is None else question.cost
    row = {
        "goal": goal.name,
        "half_width" if goal.name == "half_width" else "effect": goal.value,
        "tasks": tasks,
        "tasks_low": ends[0] if ends else None,
        "tasks_high": ends[1] if ends else None,
        **_price(tasks, question.repeats, [(2 * pilot.pairs, cost)]),
    }
    if available:
        repeats = _repeats(pilot, goal, available, None)
        chance = goal.chance(spread, available)
        row["available"] = {
            "power": chance and round(chance, 4),
            "repeats": repeats,
            "repeats_high": pilot.sd_range and _repeats(pilot, goal, available, pilot.sd_range[1]),
            **_price(repeats and available, repeats or 1, [(2 * pilot.pairs, cost)]),
        }
    return row


def _repeats(pilot: Pilot, goal: Goal, tasks: int, sd: float | None) -> int | None:
    counts = range(1, MOST_REPEATS + 1)
    return next((n for n in counts if goal.is_met(pilot.at(n, sd), tasks)), None)


def _price(tasks: int | None, repeats: int, a_task: list[tuple[float, float | None]]) -> Row:
    """Episodes and cost, from each executor's episodes for one task and the cost of one."""
    if tasks is None:
        return {"episodes": None, "cost": None}
    runs, known = tasks * repeats, [count * cost for count, cost in a_task if cost is not None]
    return {
        "episodes": round(runs * sum(count for count, _ in a_task)),
        "cost": tidy(runs * sum(known)) if len(known) == len(a_task) else None,
    }


def _episodes_a_task(analysis: Analysis) -> Iterator[tuple[float, float | None]]:
    """Each executor's distinct episodes for one task and repeat, and the mean cost of one."""
    usable = [
        panel.played_rows.filter(pl.col("task").is_in(part.tasks.filter(panel.usable).implode()))
        for part in analysis.parts
        for panel in part.panels
    ]
    once = pl.col("episode").is_null() | pl.col("episode").is_first_distinct()
    for rows in pl.concat(usable).partition_by("executor"):
        episodes = rows.filter(once)
        first = episodes.filter(pl.col("repeat") == 0)
        count = len(first) / first["task"].n_unique()
        if analysis.results["stopping"]:
            # A look leaves some tasks without some arms or pairs, which a whole study would play.
            by_task = first.group_by("content", "demo_pair", "task").len()
            count = float(by_task.group_by("content", "demo_pair").max()["len"].sum())
        yield count, mean_cost(episodes)


def _lacks_runs(results: Results) -> bool:
    return any("episodes" in it for it in (results["stopping"] or {}).get("looks", ()))


def _warnings(
    found: list[Pilot], question: Question, analysis: Analysis | None
) -> Iterator[Notice]:
    if analysis is None:
        return
    results = analysis.results
    yield from (Notice(**it) for it in results["warnings"] if it["kind"] not in _OF_ITS_VERDICTS)
    if any(it["kind"] == "stopped" for it in results["warnings"]):
        yield Notice(
            kind="stopped",
            message="The pilot was stopped early, for what it showed. It may overstate its effect "
            "and understate its spread, so take no --effect from it, and plan by the top of the "
            "range."
            + " Its tasks lack some of their runs, which widens the spread."
            * _lacks_runs(results),
        )
    if results["stopping"]:
        yield Notice(
            kind="looks",
            message="These sizes are for a study with one look. One with stop.verdicts needs a few "
            "more tasks to be as sure, and its dry run allows for that.",
        )
    effects = sum(len(panel.differences()) for part in analysis.parts for panel in part.panels)
    if left_out := effects - len(found):
        message = f"{left_out} effect(s) have too few tasks to be sized, and are left out."
        yield Notice(kind="too_few", message=message)
    tied = [it for it in found if (it.differing or 0) < _FEW_DIFFERING]
    if names := dict.fromkeys(row_label(results, it.names) for it in tied):
        yield Notice(
            kind="few_differences",
            message=f"Under {_FEW_DIFFERING} tasks differ between some arms of {'; '.join(names)}, "
            "which says little of the spread. Plan by the top of the range, or play more tasks.",
        )
    if results["analysis"]["interval"] == "bootstrap":
        yield Notice(
            kind="bootstrap",
            message="These sizes are for the adjusted_t interval. The bootstrap's is a little "
            "narrower, but its `equivalent` stands only if adjusted_t agrees.",
        )
    if question.cost is None and any(plan.judge for _, plan in analysis.outcomes.studies):
        yield Notice(kind="judge_cost", message="The costs leave out the judge's calls.")


@dataclass(frozen=True)
class Request:
    """The command's flags. None means that one was left out."""

    half_width: float | None = None
    effect: float | None = None
    margin: float | None = None
    power: float | None = None
    goal: str | None = None
    tasks: int | None = None
    repeats: int | None = None
    cost: float | None = None
    sd: float | None = None
    noise: float | None = None
    binary: bool = False

    def check(self, *, piloted: bool) -> None:
        for name, (low, high, rule) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} {value} is not valid. It must be {rule}")
        if piloted and (self.binary or (self.sd, self.noise) != (None, None)):
            raise InputError("--sd, --noise and --binary stand in for a pilot. Leave out either.")
        if not piloted and self.sd is None:
            raise InputError(
                "Name a pilot, or assume a spread, as in: skillrc power --sd 0.36 --half-width 0.05"
            )
        if self.goal is not None and self.goal not in get_args(_Aim):
            raise InputError(f"There is no goal {self.goal}. {suggest(self.goal, get_args(_Aim))}")
        if self.goal == "half_width" and self.effect is not None:
            raise InputError("--goal half_width assumes no effect. Leave out --goal or --effect.")
        if self.goal not in (None, "half_width") and self.half_width is not None:
            raise InputError(f"--goal {self.goal} has no half-width. Leave out one of the two.")
        sign = {"helps": 1, "hurts": -1}.get(self.goal or "")
        if (self.effect == 0 and not self.goal) or (sign and sign * self._effect(sign, 1) <= 0):
            raise InputError(
                f"--effect {self.effect:g} cannot get `{self.goal or 'helps'}`. Give one of the "
                "right sign, or use --goal equivalent."
            )

    def assumed(self) -> Pilot:
        assert self.sd is not None
        noise = Noise(None, None if self.noise is None else self.noise * self.sd**2)
        return Pilot(Spread(self.sd, binary=self.binary), noise=noise, binary_runs=self.binary)

    def question(self, found: list[Pilot], analysis: Analysis | None) -> Question:
        frozen = analysis.results["analysis"]["margin"] if analysis else AnalysisPlan().margin
        margin = self.margin or frozen
        detect = "hurts" if self.goal == "hurts" or (self.effect or 0) < 0 else "helps"
        values = {
            "half_width": self.half_width or margin,
            detect: self._effect(1 if detect == "helps" else -1, margin),
            **dict.fromkeys(("equivalent", "no_worse"), (self.goal and self.effect) or 0.0),
        }
        asked = {"half_width": self.half_width, detect: self.effect, "equivalent": self.margin}
        first = self.goal or next((name for name, it in asked.items() if it), "half_width")
        names = [first] if self.goal else sorted(values, key=lambda name: name != first)
        goals = [Goal(cast(_Aim, it), values[it], margin, self.power or POWER) for it in names]
        repeats = max(math.floor(it.repeats + 0.5) for it in found)
        known = _planned_tasks(analysis) if analysis else None
        return Question(goals, self.repeats or repeats, self.tasks or known, self.cost)

    def _effect(self, sign: int, margin: float) -> float:
        return sign * min(2 * margin, 1) if self.effect is None else self.effect


def _planned_tasks(analysis: Analysis) -> int:
    """The pilot's planned tasks, which are more than it played if it stopped early."""
    looks = (analysis.results["stopping"] or {}).get("looks", ())
    return max([len(part.tasks) for part in analysis.parts] + [it["tasks"] for it in looks])
