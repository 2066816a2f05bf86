"""What the rest of an evolution study may take."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from skillrc._base.settings import build
from skillrc.evolve._method import Method
from skillrc.executors._protocol import Reply
from skillrc.store._evolution import split_of
from skillrc.store._plan import Plan
from skillrc.study._design import Design
from skillrc.study._forecast import Counters, Range, first_prompts, of_episodes

_TRACES_IN_A_REQUEST = Range(0.1, 4)
_CHARACTERS_A_TOKEN = 4
_SHORTEST_REPLY = 50
_ENOUGH_EPISODES = 5


@dataclass(frozen=True)
class MethodForecast:
    method: str
    rounds: int
    episodes: Range
    refiner_calls: Range
    dollars: Range | None


def forecast_methods(design: Design, plan: Plan, counter: Counters) -> Iterator[MethodForecast]:
    """From a method that changes its skill once, to one that does all it can in every round."""
    evolution, (executor,) = design.evolution, design.executors.values()
    assert evolution
    splits = [*map(split_of, plan.tasks)]
    scoring, an_episode = len(plan.tasks) * plan.repeats, _an_episode(design, plan, counter)
    trace = evolution.settings.trace_characters / _CHARACTERS_A_TOKEN
    read = Range(*(share * trace for share in _TRACES_IN_A_REQUEST))
    usage = (
        Reply("", round(read.low), 0, _SHORTEST_REPLY),
        Reply("", round(read.high + evolution.settings.skill_tokens), 0, _limit(design)),
    )
    price = evolution.refiner.price
    a_call = Range(*((price.of(it) or 0) if price else 0 for it in usage))
    for name, left in design.folder.rounds_left(plan).items():
        method: Method = build("method", evolution.methods[name])
        rollouts, calls = method.effort(splits.count("train"), splits.count("validation"))
        learning = min(left * rollouts, evolution.settings.max_rollouts or left * rollouts)
        episodes = Range(scoring * bool(left), left * scoring + learning)
        # A method that writes a skill for each task asks for those that it is scored on too.
        writes = type(method).prepare is not Method.prepare and not method.needs_embeddings
        asked = Range(min(left, 1), left * (calls + len(plan.tasks) * writes))
        ends = zip(episodes, an_episode, asked, a_call, strict=True)
        dollars = Range(*(n * each + m * call for n, each, m, call in ends))
        yield MethodForecast(
            name, left, episodes, asked, dollars if price and executor.price else None
        )


def _an_episode(design: Design, plan: Plan, counter: Counters) -> Range:
    """Dollars: without a skill, and with the longest."""
    assert design.evolution
    (executor,), skill = design.executors.values(), design.evolution.settings.skill_tokens
    episodes = design.folder.episodes()
    played = [it for slot in plan.slots() if (it := episodes.get(slot.key)) and it.finished]
    if executor.price and len(played) >= _ENOUGH_EPISODES and all(it.cost for it in played):
        cost, calls = fmean(it.cost or 0 for it in played), fmean(it.calls for it in played)
        return Range(cost, cost + calls * skill * executor.price.input / 1e6)
    first = first_prompts(design, plan, counter)[0]
    prompt = Range(first.low, first.high + skill)
    return of_episodes(executor, design.player(design.cells[0]).calls, prompt, 1)[2]


def _limit(design: Design) -> int:
    assert design.evolution
    return design.evolution.refiner.max_tokens or design.evolution.settings.skill_tokens
