"""What the rest of an evolution study is likely to take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from skillrc.base.settings import build
from skillrc.evolve.lab import Method
from skillrc.store.evolution import Round, split_of
from skillrc.store.plan import Plan
from skillrc.store.records import JUDGE
from skillrc.study.design import Design
from skillrc.study.forecast import Estimate, Forecaster, MethodForecast, Prompt, Shape, typical

_SHARE_OF_THE_MOST = 1 / 3
_RECENT_ROUNDS, _GROWTH = 3, 2
_SHARE_OF_THE_LONGEST_SKILL = 0.25
_TRACES_IN_A_REQUEST, _CHARACTERS_A_TOKEN = 2, 4
_A_REFINERS_BRIEF, _A_REFINERS_REPLY = 500, 500


def forecast_methods(
    design: Design, plan: Plan, forecaster: Forecaster
) -> Iterator[MethodForecast]:
    """Each method's rest, from what it says a round can take and from its past rounds."""
    evolution, (executor,) = design.evolution, design.executors
    assert evolution
    splits = [*map(split_of, plan.tasks)]
    scoring = len(plan.tasks) * plan.repeats
    an_episode = _an_episode(design, plan, forecaster)
    a_call = _a_refiners_call(design, forecaster.shapes[0])
    priced = forecaster.accounts[executor].has_dollars and evolution.refiner.price
    for name, left in design.folder.rounds_left(plan).items():
        method: Method = build("method", evolution.methods[name])
        rollouts, calls = method.effort(splits.count("train"), splits.count("validation"))
        rounds = design.folder.rounds(plan, name)
        # A method that plays nothing in a round has nothing to learn from after its first.
        active = left if rollouts else min(left, len(rounds) < 2)
        active *= not (rounds and rounds[-1].stopped)
        if budget := evolution.settings.max_rollouts:
            unused = max(0, budget - (rounds[-1].effort.rollouts if rounds else 0))
            active = min(active, 1 + int(unused / max(1, rollouts * _SHARE_OF_THE_MOST)))
        # A method that writes a skill for each task asks for those that it is scored on too.
        writes = type(method).prepare is not Method.prepare and not method.needs_embeddings
        if len(rounds) > 1:
            past = _past_rounds(rounds, plan.repeats, writes, a_call.likely, forecaster)
            episodes, asked, dollars = map(_as_lately, zip(*past, strict=True))
        else:
            most = scoring + rollouts, calls + len(plan.tasks) * writes
            episodes, asked = (_part_of(it) if rollouts else Estimate(it, it, it) for it in most)
            dollars = Estimate.sum([episodes.product(an_episode), asked.product(a_call)])
        rest = dollars.times(active) if priced else None
        yield MethodForecast(name, left, episodes.times(active), asked.times(active), rest)


def _part_of(most: float) -> Estimate:
    """The likely share of a round's most, since an unchanged skill is not played again."""
    return Estimate.around(most * _SHARE_OF_THE_MOST, 1 / _SHARE_OF_THE_MOST)


def _past_rounds(
    rounds: Sequence[Round], repeats: int, writes: bool, a_call: float, forecaster: Forecaster
) -> Iterator[tuple[float, float, float]]:
    """The episodes, the refiner's calls and the dollars of each. An effort leaves out scoring."""
    for before, after in pairwise(rounds):
        scored = {*after.episodes} - {*before.episodes}
        keys = [f"{key}-{repeat}" for key in scored for repeat in range(repeats)]
        was, now, written = before.effort, after.effort, writes * len(scored)
        learning = max(0, (now.cost or 0) - (was.cost or 0))
        yield (
            len(keys) + now.rollouts - was.rollouts,
            written + now.refiner_calls - was.refiner_calls,
            learning + written * a_call + sum(forecaster.costs.get(key, 0) for key in keys),
        )


def _as_lately(rounds: Sequence[float]) -> Estimate:
    """The next round's figure. Rounds get dearer as a skill grows, and free once it settles."""
    return Estimate(fmean(rounds[-_RECENT_ROUNDS:]), 0, max(rounds) * _GROWTH)


def _an_episode(design: Design, plan: Plan, forecaster: Forecaster) -> Estimate:
    """Dollars, with a skill and with its judging, at the rate of the plan's own episodes."""
    assert design.evolution
    ((name, executor),), shape = design.executors.items(), forecaster.shapes[0]
    tasks = len(plan.tasks)
    each = {
        model: cost.times(1 / tasks)
        for model, account in forecaster.accounts.items()
        if (cost := account.forecast_more(tasks, tasks).dollars)
    }
    longest = design.evolution.settings.skill_tokens
    usual, bare, long = (
        typical(executor, _with_skill(shape, longest * share)).dollars.likely
        for share in (_SHARE_OF_THE_LONGEST_SKILL, 0, 1)
    )
    nothing = Estimate(0, 0, 0)
    by_skill = Estimate(usual / bare, 1, long / bare) if bare else nothing
    return Estimate.sum([each.get(name, nothing).product(by_skill), each.get(JUDGE, nothing)])


def _with_skill(shape: Shape, tokens: float) -> Shape:
    return replace(shape, prompts=[Prompt(it.system + tokens, it.user) for it in shape.prompts])


def _a_refiners_call(design: Design, episode: Shape) -> Estimate:
    assert design.evolution
    settings = design.evolution.settings
    trace = episode.prompts[0].user + episode.calls * max(episode.history, episode.reply)
    traces = _TRACES_IN_A_REQUEST * min(trace, settings.trace_characters / _CHARACTERS_A_TOKEN)
    skill = settings.skill_tokens * _SHARE_OF_THE_LONGEST_SKILL
    shape = Shape([Prompt(_A_REFINERS_BRIEF, traces + skill)], _A_REFINERS_REPLY)
    return typical(design.evolution.refiner, shape).dollars
