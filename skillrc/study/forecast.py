"""What the rest of a study is likely to take, in tokens, dollars and time."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from skillrc.agent.answerer import GradedPlayer
from skillrc.agent.work import MOST_SHOWN, as_text, inputs_of
from skillrc.base.errors import InputError
from skillrc.engine.prices import Price
from skillrc.engine.settings import ExecutorDesign
from skillrc.envs.protocol import Environment
from skillrc.executors.programs.program import Program
from skillrc.executors.protocol import Reply
from skillrc.skills.tokenizers import CountTokens
from skillrc.store.duels import Duel, Duels
from skillrc.store.plan import Plan, Slot
from skillrc.store.records import JUDGE, Call, Charge, Episode, Fault, attempt_of
from skillrc.study.design import CellDesign, Design
from skillrc.study.splits import Splits

_STANDARD_ERRORS = 2
# Until the parts show how much they vary, as a share of their mean. It weighs as so many tasks.
_ASSUMED_SD, _ASSUMED_TASKS = 0.7, 4
# How far a cell may be from the others, and the later tasks from the earlier ones.
_CELL_SD, _DRIFT_SD = 0.3, 0.03
# The parts that are under way at any moment are the long ones, so over half of a part is left.
_LEFT_OF_A_BEGUN_PART, _UNDER_WAY_SD = 0.6, 0.35
_TINY = 1e-6
SECONDS_A_CALL, TOKENS_A_SECOND = 0.6, 60
_SHORTEST_CACHED = 1024
# An episode's calls vary by this share of their mean, and long ones read more at each call.
_LENGTH_SD = 0.55
# Between a short win and the limit. It gives 24 calls in ALFWorld, as GPT-4o-mini takes.
_SHARE_OF_THE_CALLS = 0.35
_REPLY_SHARE, _LONGEST_TYPICAL_REPLY = 1 / 8, 2048
_TOOL_OUTPUT = 300
# Thinking is so many times the reply and a hundred tokens.
_THINKING = {"minimal": 0.2, "low": 1, "medium": 3, "high": 6}
_MOST_THINKING = 10
# By these factors a model may differ from the typical one.
_LENGTH_DOUBT, _LOOP_DOUBT, _REPLY_DOUBT, _HISTORY_DOUBT, _SPEED_DOUBT = 1.6, 2.5, 3, 1.5, 1.8
_PROMPT_DOUBT, _FEW_HITS = 1.15, 0.65
# It only weighs the cells of an executor that reports its cost, and has no price.
_ANY_PRICE = Price(input=1, cached=0.1, output=5)
_SAMPLED_TASKS = 6
_CHARACTERS_A_TOKEN = 4
_A_JUDGES_BRIEF, _A_JUDGES_REPLY = 300, 150
# Of the replies, a judge may have to read all or nearly none.
_SHARE_READ = 0.15
_TOKENS_OF_A_LONG_TURN = 60
_USEFUL_ROOM = 256
Counters = Callable[[str], CountTokens]


class Estimate(NamedTuple):
    """A likely figure, and a range that usually holds the true one. It is no bound."""

    likely: float
    low: float
    high: float

    @classmethod
    def around(cls, likely: float, factor: float) -> "Estimate":
        return cls(likely, likely / factor, likely * factor)

    @classmethod
    def sum(cls, parts: Iterable["Estimate"]) -> "Estimate":
        """The sum. The ends add up too, since the parts rest on the same assumptions."""
        return cls(*map(sum, zip(cls(0, 0, 0), *parts, strict=True)))

    @property
    def factor(self) -> float:
        return self.high / self.likely if self.likely else 1

    def times(self, count: float) -> "Estimate":
        return Estimate(*(count * it for it in self))

    def product(self, other: "Estimate") -> "Estimate":
        """The product of two figures whose errors are independent."""
        if not (likely := self.likely * other.likely):
            return Estimate(0, 0, 0)
        down = math.hypot(*(math.log(it.likely / it.low) for it in (self, other)))
        up = math.hypot(*(math.log(it.factor) for it in (self, other)))
        return Estimate(likely, likely / math.exp(down), likely * math.exp(up))


class RunningTotal:
    """Estimates the rest of a sum, such as dollars, from a guess and the parts known so far.

    Each part is taken as a ratio to the guess for its cell. The mean ratio and the guess are
    weighed by their precision, on a log scale, so the range narrows with each part.
    """

    def __init__(self, guesses: Mapping[int, Estimate]) -> None:
        self._guesses = guesses
        self._by_cell: dict[int, list[float]] = defaultdict(lambda: [0.0, 0])
        self._by_task: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0])
        self._sum = self._squares = 0.0
        self.known = 0

    def add(self, cell: int, task: Hashable, value: float) -> None:
        if not (guess := self._guesses[cell].likely):
            return
        ratio = value / guess
        for sums in (self._by_cell[cell], self._by_task[task]):
            sums[0] += ratio
            sums[1] += 1
        self._sum += ratio
        self._squares += ratio**2
        self.known += 1

    def rest(self, left: Counter[int], tasks: int, begun: int = 0, running: int = 0) -> Estimate:
        """`left` counts the parts still to come in each cell, which belong to so many `tasks`.

        Of those, `begun` are partly counted already, and `running` have outlasted known ones.
        """
        weights = {cell: count * self._guesses[cell].likely for cell, count in left.items()}
        if not (guess := sum(weights.values())):
            return Estimate(0, 0, 0)
        shares = {cell: weight / guess for cell, weight in weights.items() if weight}
        doubt = sum(it * math.log(self._guesses[cell].factor) for cell, it in shares.items())
        if not doubt:
            # The guess is certain, as is one call for each question.
            return Estimate.around(guess * (self._mean if self.known else 1), 1)
        under_way = max(begun, running)
        variance, shift = (doubt / _STANDARD_ERRORS) ** 2, 0.0
        of_parts = of_tasks = _ASSUMED_SD**2
        if self.known:
            of_parts, of_tasks = self._variances(under_way)
            seen, error = self._observed(of_parts, of_tasks, under_way)
            # A guess that the parts contradict was worse than it claimed.
            variance = max(variance, seen**2 - error)
            weight = variance / (variance + error)
            by_cells, cell_error = self._cells(shares, of_parts)
            shift = weight * seen + by_cells
            variance = weight * (error + cell_error + _DRIFT_SD**2)
        # A running part of which nothing is counted yet is all to come, and likely a long one.
        more = (under_way - begun) * of_parts - begun * (1 - _LEFT_OF_A_BEGUN_PART)
        guess *= 1 + more / left.total()
        variance += math.log1p(of_tasks / tasks) + (_UNDER_WAY_SD * under_way / left.total()) ** 2
        factor = math.exp(_STANDARD_ERRORS * math.sqrt(variance))
        return Estimate.around(guess * math.exp(shift), factor)

    @property
    def _mean(self) -> float:
        return max(self._sum / self.known, _TINY)

    def _variances(self, running: int) -> tuple[float, float]:
        """The relative variance of one part, and of a task's mean, whose parts go together."""
        tasks, mean = len(self._by_task), self._mean
        parts = max(0, self._squares / mean**2 - self.known) * tasks / self.known
        misses = sum((total / mean - count) ** 2 for total, count in self._by_task.values())
        # Those that are still running hide how long a part can be.
        unseen = _ASSUMED_TASKS + running * tasks / (self.known + running)
        assumed, weight = _ASSUMED_SD**2 * unseen, unseen + tasks - 1
        return (assumed + parts) / weight, (assumed + misses * (tasks / self.known) ** 2) / weight

    def _observed(self, of_parts: float, of_tasks: float, running: int) -> tuple[float, float]:
        """The log of the mean ratio, and its variance."""
        # Short parts finish first. Their mean is low by about this, as in a renewal process.
        haste = math.log1p(of_parts * running / self.known)
        return math.log(self._mean) + haste, of_tasks / len(self._by_task) + haste**2

    def _cells(self, shares: dict[int, float], of_parts: float) -> tuple[float, float]:
        """A correction and its variance, where the rest lies in other cells than what is known."""
        ratio = doubt = 0.0
        for cell, share in shares.items():
            total, count = self._by_cell.get(cell, (0, 0))
            trust = count / (count + of_parts / _CELL_SD**2)
            ratio += share * (1 + trust * (total / count / self._mean - 1) if count else 1)
            doubt += max(0, share - count / self.known) * _CELL_SD * math.sqrt(1 - trust)
        return math.log(ratio), doubt**2


class Prompt(NamedTuple):
    """The tokens of a first call. The skill is part of the system message."""

    system: float
    user: float


class Usage(NamedTuple):
    calls: Estimate
    tokens: Estimate
    dollars: Estimate
    seconds: Estimate
    """Spent waiting for replies."""


@dataclass(frozen=True)
class Shape:
    """The assumptions about an episode. Sizes are in tokens."""

    prompts: Sequence[Prompt]
    """Of a few tasks."""
    reply: float
    """Without thinking."""
    calls: float = 1
    most_calls: float = 1
    length_doubt: float = _LENGTH_DOUBT
    history: float = 0
    """What each turn adds to the prompt."""
    hits: float = 0.85
    """The share of what a cache could serve that it does serve."""
    is_program: bool = False
    """Whether the calls are an agent program's own, so that we count them as one."""


def shape_of(design: Design, cell: CellDesign, prompts: Sequence[Prompt]) -> Shape:
    """The assumed shape of a cell's episodes. `docs/paid-runs.md` states this model."""
    env = design.environment(cell)
    env = env.suites["train"] if isinstance(env, Splits) else env
    fewest, most = design.player(cell).calls
    # An environment's limit is set with room to spare, and so tells how long its replies are.
    reply = min(env.reply_tokens * _REPLY_SHARE, _LONGEST_TYPICAL_REPLY)
    shape = Shape(prompts, reply, math.sqrt(fewest * most), most, _LOOP_DOUBT, reply + _TOOL_OUTPUT)
    if isinstance(design.executors[cell.levels["executor"]].build(), Program):
        # It brings instructions and tools of its own, and reads files.
        own = [Prompt(it.system + 12_000, it.user) for it in prompts]
        return replace(shape, prompts=own, reply=300, history=1500, is_program=True)
    if not isinstance(env, Environment):
        return shape
    shape = replace(shape, length_doubt=_LENGTH_DOUBT, history=env.turn_tokens)
    if env.thinks_before_acting:
        return shape
    # Thoughts are calls too, and a lost game runs to its limit.
    return replace(
        shape, calls=fewest + _SHARE_OF_THE_CALLS * (min(most, 2 * env.max_steps) - fewest)
    )


def typical(executor: ExecutorDesign, shape: Shape) -> Usage:
    """What one episode of this shape takes. The range is from varying each assumption in turn."""
    wider = [Prompt(it.system, it.user + sum(it) * (_PROMPT_DOUBT - 1)) for it in shape.prompts]
    others = [
        _usage(executor, replace(shape, calls=_longer(shape))),
        _usage(executor, replace(shape, history=shape.history * _HISTORY_DOUBT)),
        _usage(executor, replace(shape, prompts=wider)),
        _usage(executor, replace(shape, hits=_FEW_HITS)),
        _usage(executor, shape, wordiness=_REPLY_DOUBT),
        _usage(executor, shape, slowness=_SPEED_DOUBT),
    ]
    estimates = []
    for likely, *changed in zip(_usage(executor, shape), *others, strict=True):
        doubt = math.hypot(*(math.log(it / likely) for it in changed)) if likely else 0
        estimates.append(Estimate.around(likely, math.exp(doubt)))
    return Usage(*estimates)


def _longer(shape: Shape) -> float:
    return min(shape.calls * shape.length_doubt, shape.most_calls)


def _usage(
    executor: ExecutorDesign, shape: Shape, wordiness: float = 1, slowness: float = 1
) -> tuple[float, float, float, float]:
    price, calls = executor.price or _ANY_PRICE, shape.calls
    output = _output(executor, shape.reply, wordiness)
    turns_before = (calls * (1 + _LENGTH_SD**2) - 1) / 2 if calls > 1 else 0
    replies = [
        _average_call(price, shape, it.system, sum(it) + turns_before * shape.history, output)
        for it in shape.prompts
    ]
    return (
        1 if shape.is_program else calls,
        calls * (fmean(it.prompt_tokens or 0 for it in replies) + output),
        calls * fmean(price.of(it) or 0 for it in replies),
        calls * (SECONDS_A_CALL + output / TOKENS_A_SECOND) * slowness,
    )


def _output(executor: ExecutorDesign, reply: float, wordiness: float) -> float:
    effort = executor.config.get("reasoning_effort") or "none"
    thinking = 0 if effort == "none" else _THINKING.get(effort, _MOST_THINKING) * (reply + 100)
    limit = None if executor.more_room else executor.max_tokens
    # Replies that a tight limit would cut are not all as long as the limit.
    output = min(reply + thinking, (limit or math.inf) / 2)
    return min(output * wordiness, limit or math.inf)


def _average_call(price: Price, shape: Shape, system: float, prompt: float, output: float) -> Reply:
    # A service that charges for writes reads only up to a breakpoint, which ends the system
    # message. Others, and programs with their own breakpoints, reuse the call before.
    writes = bool(price.cache_write)
    reusable = system
    if shape.calls > 1 and (shape.is_program or not writes):
        reusable = max(system, (prompt - shape.history) * (1 - 1 / shape.calls))
    cached = round(reusable * shape.hits) if reusable >= _SHORTEST_CACHED else 0
    kept = prompt if shape.is_program else system
    written = round(kept) - cached if writes and kept >= _SHORTEST_CACHED else 0
    return Reply("", round(prompt), cached, max(1, round(output)), cache_write_tokens=written)


@dataclass(frozen=True)
class Forecast:
    """What the episodes that one model has yet to play or judge are likely to take."""

    executor: str
    planned: int
    done: int
    calls: Estimate
    tokens: Estimate
    dollars: Estimate | None
    seconds: Estimate
    from_episodes: int
    """How many finished episodes it rests on, besides the assumptions."""


class Forecaster:
    """Starts from typical episodes, and learns from each record that it is given."""

    def __init__(self, design: Design, plan: Plan, counter: Counters) -> None:
        prompts = first_prompts(design, plan, counter)
        self.shapes = [shape_of(design, *it) for it in zip(design.cells, prompts, strict=True)]
        self.accounts: dict[str, Account] = {}
        self.costs: dict[str, float] = {}
        """Of each episode with its judging, whether or not it is in the plan."""
        self._duels = Duels(plan)
        self._waiting_for: dict[str, list[Duel]] = defaultdict(list)
        self._counted: set[str] = set()
        for name, executor in design.executors.items():
            slots = list(plan.slots(name))
            guesses = {n: typical(executor, self.shapes[n]) for n in {it.cell for it in slots}}
            self.accounts[name] = Account(name, executor, slots, guesses, design.concurrency)
        if judge := design.judge:
            guesses = {
                n: typical(judge, judging(it, _evidence(design, plan, design.cells[n], it)))
                for n, it in enumerate(self.shapes)
            }
            if plan.judge_role == "reader":
                share = Estimate.around(_SHARE_READ, 1 / _SHARE_READ)
                guesses = {n: Usage(*map(share.product, it)) for n, it in guesses.items()}
            slots = list(plan.slots())
            if plan.judge_role == "preference":
                own = {it.key: it for it in slots}
                duels = (it for it in self._duels.all if it.own in own and it.rival in own)
                slots = [own[it.own]._replace(key=_name(it)) for it in duels]
                guesses = {n: _a_duel(design, plan, n, it) for n, it in enumerate(self.shapes)}
            lanes = design.concurrency * len(design.executors)
            self.accounts[JUDGE] = Account(JUDGE, judge, slots, guesses, lanes)
        aside = design.folder.episodes_set_aside()
        for account in self.accounts.values():
            account.drop(aside)
        self._reader = design.judge if plan.judge_role == "reader" else None

    def regrade(self, episodes: Mapping[str, Episode]) -> None:
        """Takes in episodes that are only to be graded anew, by the keys that they will have."""
        for name in self.accounts.keys() - {JUDGE}:
            for key, episode in episodes.items():
                self.accounts[name].finish(episode.model_copy(update={"key": key}))
        if self._reader:
            unsure = {key for key, it in episodes.items() if it.doubt == "reading" or it.was_judged}
            readings = [typical(self._reader, judging(it)) for it in self.shapes]
            self.accounts[JUDGE].expect(unsure, readings)
            self.accounts[JUDGE].drop(episodes)

    def add(self, record: Episode | Charge) -> None:
        """An episode's calls and faults must come before it."""
        if isinstance(record, Episode):
            self.costs[record.key] = (record.cost or 0) + (record.judge_cost or 0)
            for account in self.accounts.values() if record.finished else ():
                account.finish(record)
            if record.finished and self._duels.all:
                self._finish_duels(record)
        elif isinstance(record, Call | Fault) and record.executor in self.accounts:
            self.accounts[record.executor].charge(record)

    def _finish_duels(self, record: Episode) -> None:
        """The judge's account knows a duel as it would an episode. A shared bout counts once."""
        duels = self._duels
        duels.add(record)
        for duel in duels.of.get(record.key) or self._waiting_for.pop(record.key, []):
            keys = duels.bouts(duel) or ()
            if duels.is_judged(duel):
                bouts = [duels.records[it] for it in keys if it not in self._counted]
                self._counted.update(keys)
                costs = [it.judge_cost for it in bouts]
                whole = {
                    "key": _name(duel),
                    "judge_calls": sum(it.judge_calls for it in bouts),
                    "judge_cost": None if None in costs else sum(filter(None, costs)),
                }
                self.accounts[JUDGE].finish(record.model_copy(update=whole))
            elif keys:
                self._waiting_for[next(it for it in keys if not duels.has(it))].append(duel)

    def drop_from(self, task: int) -> None:
        for account in self.accounts.values():
            account.drop_from(task)


def _name(duel: Duel) -> str:
    return f"{duel.own} {duel.rival}"


def _a_duel(design: Design, plan: Plan, cell: int, episode: Shape) -> Usage:
    """Two calls, each of which reads two works."""
    assert design.judge
    work = _evidence(design, plan, design.cells[cell], episode)
    bout = typical(design.judge, judging(episode, episode.reply + 2 * work))
    return Usage(*(it.times(2) for it in bout))


def _evidence(design: Design, plan: Plan, cell: CellDesign, episode: Shape) -> float:
    """The tokens of a task's input files and an agent's work, where a judge is shown them."""
    player, tasks = design.player(cell), plan.tasks[:_SAMPLED_TASKS]
    if not (isinstance(player, GradedPlayer) and tasks and player.shows_work(tasks[0])):
        return 0
    inputs = fmean(len(as_text(inputs_of(player.env.problem(it)).shown)) for it in tasks)
    work = episode.calls * (episode.reply + _TOOL_OUTPUT) * episode.is_program
    return inputs / _CHARACTERS_A_TOKEN + min(work, MOST_SHOWN / _CHARACTERS_A_TOKEN)


def judging(episode: Shape, evidence: float = 0) -> Shape:
    """The shape of a judge's call: it reads its own instructions, the task and the reply."""
    read = episode.reply + evidence
    prompts = [Prompt(_A_JUDGES_BRIEF, it.user + read) for it in episode.prompts]
    return Shape(prompts, _A_JUDGES_REPLY)


@dataclass
class _Charged:
    """What has been spent on an episode that has not finished."""

    calls: int = 0
    tokens: int = 0
    seconds: float = 0
    dollars: float | None = None
    faults: float = 0
    """Dollars that bought no usable reply, and that the episode's `cost` leaves out."""


class Account:
    """One model's episodes: what the finished ones took, and which are left."""

    def __init__(
        self,
        name: str,
        model: ExecutorDesign,
        slots: Iterable[Slot],
        guesses: Mapping[int, Usage],
        concurrency: int,
    ) -> None:
        self._name, self._model, self._cells = name, model, [*guesses]
        self._waiting = {slot.key: slot for slot in slots}
        self._planned = len(self._waiting)
        self._expected: list[Usage] = []
        self._lanes = min(concurrency, model.job_concurrency or concurrency)
        self._begun: dict[str, _Charged] = defaultdict(_Charged)
        self._totals = {
            measure: RunningTotal({cell: getattr(it, measure) for cell, it in guesses.items()})
            for measure in Usage._fields
        }
        if not model.price:
            # Only what it reports says anything.
            vague = {cell: Estimate.around(it.dollars.likely, 1000) for cell, it in guesses.items()}
            self._totals["dollars"] = RunningTotal(vague)

    @property
    def left(self) -> int:
        return len(self._waiting) + len(self._expected)

    @property
    def has_dollars(self) -> bool:
        return bool(self._model.price or self._totals["dollars"].known)

    def charge(self, record: Call | Fault) -> None:
        if record.episode not in self._waiting:
            return
        so_far = self._begun[record.episode]
        if isinstance(record, Fault):
            so_far.faults += record.dollars
        else:
            so_far.calls += 1
            so_far.tokens += (record.reply.prompt_tokens or 0) + (record.reply.output_tokens or 0)
            so_far.seconds += record.seconds or 0
            if (cost := self._at_todays_price(record)) is not None:
                so_far.dollars = (so_far.dollars or 0) + cost

    def _at_todays_price(self, call: Call) -> float | None:
        """An episode's cost at the price that is set now, which may have been corrected."""
        price = self._model.price
        if call.reply.cost is not None or price is None:
            return call.cost
        cost = price.of(call.reply)
        return call.estimate if cost is None else cost

    def finish(self, episode: Episode) -> None:
        if slot := self._waiting.pop(episode.key, None):
            for measure, value in self._measures(episode).items():
                if value is not None:
                    self._totals[measure].add(slot.cell, slot.task, value)

    def _measures(self, episode: Episode) -> dict[str, float | None]:
        charged = self._begun.pop(episode.key, _Charged())
        calls, tokens, cost = charged.calls or None, charged.tokens or None, charged.dollars
        if self._name == JUDGE:
            if not (calls or episode.was_judged):
                free = 0 if self.has_dollars else None
                return {"calls": 0, "tokens": 0, "dollars": free, "seconds": 0}
            cost = cost if calls else episode.judge_cost
            calls = calls or episode.judge_calls or None
        elif charged.calls < episode.calls or episode.calls_without_usage:
            # Its calls are in another study or under another grading, or did not say their size.
            usage = Reply("", episode.prompt_tokens, episode.cached_tokens, episode.output_tokens)
            calls, cost = episode.calls, episode.cost
            tokens = usage.prompt_tokens and usage.prompt_tokens + (usage.output_tokens or 0)
            if cost is None and self._model.price:
                cost = self._model.price.of(usage) or charged.dollars or None
        return {
            "calls": calls,
            "tokens": tokens,
            "dollars": None if cost is None else cost + charged.faults,
            "seconds": charged.seconds or None,
        }

    def expect(self, keys: Iterable[str], by_cell: Sequence[Usage]) -> None:
        """Counts these episodes at a usage of their own, in place of the estimate for all."""
        slots = (self._waiting.pop(key, None) for key in keys)
        self._expected += [by_cell[it.cell] for it in slots if it]

    def drop(self, keys: Container[str]) -> None:
        self._waiting = {key: it for key, it in self._waiting.items() if key not in keys}

    def drop_from(self, task: int) -> None:
        self._waiting = {key: it for key, it in self._waiting.items() if it.task < task}

    def dollars_left(self, playing: bool) -> Estimate:
        """`playing` says that calls are in flight, of which there is no record yet."""
        return self._rest("dollars", min(self._lanes, self.left) if playing else 0)

    def forecast(self) -> Forecast:
        """The forecast for the episodes that are left."""
        return self._forecast(self._planned, self.left, self._rest)

    def forecast_more(self, episodes: int, tasks: int) -> Forecast:
        """The forecast for further episodes, which are like the plan's own but not in it."""
        cells = Counter(self._cells)
        return self._forecast(
            episodes,
            episodes,
            lambda measure: self._totals[measure].rest(cells, tasks).times(episodes / len(cells)),
        )

    def _rest(self, measure: str, running: int = 0) -> Estimate:
        slots = self._waiting.values()
        rest = self._totals[measure].rest(
            Counter(slot.cell for slot in slots),
            tasks=len({slot.task for slot in slots}),
            begun=sum(it.calls > 0 and key in self._waiting for key, it in self._begun.items()),
            running=running,
        )
        return Estimate.sum([rest, *(getattr(it, measure) for it in self._expected)])

    def _forecast(self, planned: int, left: int, rest: Callable[[str], Estimate]) -> Forecast:
        return Forecast(
            executor=self._name,
            planned=planned,
            done=planned - left,
            calls=rest("calls"),
            tokens=rest("tokens"),
            dollars=rest("dollars") if self.has_dollars else None,
            seconds=rest("seconds").times(1 / max(1, min(self._lanes, left))),
            from_episodes=max(it.known for it in self._totals.values()),
        )


def forecaster_after(
    design: Design,
    plan: Plan,
    counter: Counters,
    played: Iterable[Episode] | None = None,
    afresh: Container[str] = (),
) -> Forecaster:
    """A forecaster that has read the study's calls, and these episodes or else the study's.

    What is stored of the attempts in `afresh` is left out.
    """
    forecaster = Forecaster(design, plan, counter)
    episodes = design.folder.episodes().values() if played is None else played
    folder = design.folder
    records: Iterable[Episode | Call | Fault] = chain(
        folder.replies(), folder.reader(Fault), episodes
    )
    for record in records:
        if attempt_of(record.key if isinstance(record, Episode) else record.episode) not in afresh:
            forecaster.add(record)
    return forecaster


def check_context_windows(design: Design, plan: Plan, counter: Counters) -> Iterator[str]:
    """Refuses a window that no episode fits. Yields a note for one that a long episode may not."""
    if not any(executor.context_window for executor in design.executors.values()):
        return
    prompts = first_prompts(design, plan, counter)
    for name, executor in design.executors.items():
        if (window := executor.context_window) is None:
            continue
        cells = [n for n, cell in enumerate(design.cells) if cell.levels["executor"] == name]
        reply = executor.max_tokens or 0
        # Our own limit shrinks to what the window has left.
        reply = min(reply, _USEFUL_ROOM) if executor.more_room else reply
        first = round(max(sum(prompt) for n in cells for prompt in prompts[n])) + reply
        turns = max(design.player(design.cells[n]).calls[1] for n in cells) - 1
        if first > window:
            raise InputError(
                f"{name}'s context window of {window:,} tokens cannot hold a first prompt and its "
                f"reply ({first:,}). {executor.larger_window} Or lower the budget."
            )
        if (longest := first + turns * _TOKENS_OF_A_LONG_TURN) > window:
            yield (
                f"A long episode may need {longest:,} tokens, and {name} has a context window of "
                f"{window:,}. It is then scored as it stands, which hits arms with a skill first. "
                + executor.larger_window
            )


def first_prompts(design: Design, plan: Plan, counter: Counters) -> list[list[Prompt]]:
    """For each cell, the first call of a few tasks. The playing order mixes the families."""
    count = cache(lambda text, executor: counter(executor)(text))
    texts: dict[tuple[int, str], list[tuple[str, str]]] = {}
    prompts = []
    for cell, planned in zip(design.cells, plan.cells, strict=True):
        env, name = design.environment(cell), cell.levels["executor"]
        if (setup := (id(env), cell.demo_pair)) not in texts:
            tasks = plan.tasks[: 1 if env.blocks else _SAMPLED_TASKS]
            texts[setup] = [design.player(cell).first_prompt(task) for task in tasks]
        prompts.append(
            [
                Prompt(count(system, name) + skill, count(user, name))
                for (system, user), skill in zip(texts[setup], planned.skill_tokens, strict=False)
            ]
        )
    return prompts


@dataclass(frozen=True)
class MethodForecast:
    """What the rounds that a method has left are likely to take."""

    method: str
    rounds: int
    episodes: Estimate
    refiner_calls: Estimate
    dollars: Estimate | None
