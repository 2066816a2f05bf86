"""The progress of a launch and its likely cost: live on a terminal, now and then in a log."""

import time
from collections.abc import Callable
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from skillrc.base.text import count_words, dollars, listing
from skillrc.kinds import kind_of
from skillrc.store.plan import Launch, Plan
from skillrc.store.records import Charge, Episode
from skillrc.study.checks import ExecutorChecks
from skillrc.study.design import Design
from skillrc.study.forecast import Estimate, Forecaster, MethodForecast
from skillrc.study.progress import Progress, Tally

_SECONDS_BETWEEN_ESTIMATES = 2
_REFRESH_SECONDS = 0.25
_LOG_SECONDS = 15
_ENOUGH_FOR_A_PACE = 10


def about(cost: Estimate, what: str = "") -> str:
    """An estimate in words, such as "about $4.36 ($2.01 to $9.44)"."""
    ends = f" ({dollars(cost.low)} to {dollars(cost.high)})" * (cost.low < cost.high)
    return f"about {dollars(cost.likely)}{what}{ends}"


def plus_unknown(unpriced: list[str]) -> str:
    return f", not counting {listing(unpriced)} (no executor.price)" if unpriced else ""


class Outlook:
    """A running estimate of a launch's cost. Give it each record that `Progress` reads."""

    def __init__(self, design: Design, plan: Plan) -> None:
        self._design, self._plan, self._kind = design, plan, kind_of(design)
        checks = ExecutorChecks(design, plan)
        # A free model's tokens change no cost, so its tokenizer is not worth loading.
        self._forecaster = Forecaster(
            design,
            plan,
            lambda it: checks.token_counter(it) if design.relative_price(it) else count_words,
        )
        self._left_at_start: dict[str, int] = {}
        self._rest, self._at = Estimate(0, 0, 0), 0.0
        self._methods: list[MethodForecast] = []
        self._left: list[int] = []
        self._spent_by_then = 0.0

    @classmethod
    def of(cls, design: Design, launch: Launch) -> "Outlook | None":
        """The estimate for a launch, or None if it buys nothing that has a price."""
        is_paid = any(it.has_a_cost for it in design.called.values())
        return cls(design, launch.plan) if launch.jobs and is_paid else None

    def add(self, record: Episode | Charge) -> None:
        self._forecaster.add(record)

    def at_start(self, progress: Progress) -> str | None:
        """The sentence with the likely cost, or None if nothing is known to cost money."""
        self._left_at_start = {name: it.left for name, it in self._forecaster.accounts.items()}
        self._update(progress)
        if not self._rest.likely:
            return None
        cap = self._design.max_cost
        return (
            f"That is likely to cost {about(self._rest, self._before_the_test)}{self._unknown}. "
            + (f"It stops at max_cost={cap:g}." if cap else "Only max_cost sets a limit.")
        )

    def so_far(self, progress: Progress) -> str | None:
        """What is spent, of the likely total. None if nothing more is expected."""
        if not progress.remaining:
            return None
        if time.monotonic() - self._at > _SECONDS_BETWEEN_ESTIMATES:
            self._update(progress)
        if not self._rest.likely:
            return None
        total = Estimate(*(max(progress.spent, self._spent_by_then + it) for it in self._rest))
        whole = about(total, self._before_the_test or " in all")
        return f"{dollars(progress.spent)} of {whole}{self._unknown}"

    def _update(self, progress: Progress) -> None:
        self._at = time.monotonic()
        if progress.rounds:
            # What a round has cost is spent already, but the round is left until it ends.
            left = [
                *progress.rounds_left.values(),
                *(it.remaining for it in progress.tallies.values()),
            ]
            if left == self._left:
                return
            self._left = left
            self._methods = self._kind.forecast_rounds(self._design, self._plan, self._forecaster)
        if progress.stop:
            self._forecaster.drop_from(progress.stop.tasks)
        episodes = (
            account.dollars_left(playing=account.left < self._left_at_start.get(name, 0))
            for name, account in self._forecaster.accounts.items()
            if account.has_dollars
        )
        self._rest = Estimate.sum([*episodes, *(it.dollars for it in self._methods if it.dollars)])
        self._spent_by_then = progress.spent

    @property
    def _unknown(self) -> str:
        accounts = self._forecaster.accounts.items()
        return plus_unknown(
            [name for name, it in accounts if not it.has_dollars]
            + [it.method for it in self._methods if not it.dollars]
        )

    @property
    def _before_the_test(self) -> str:
        return " before the test" * bool(self._kind.follow_up)


def follow(
    progress: Progress,
    wait: Callable[[float], bool],
    console: Console,
    outlook: Outlook | None = None,
) -> None:
    """Shows progress until `wait`, given a time limit, says that the jobs are done."""
    progress.forget_trouble()
    started = logged = time.monotonic()
    at_start = {name: tally.remaining for name, tally in progress.tallies.items()}

    def clock() -> str:
        elapsed = time.monotonic() - started
        text = f"{timedelta(seconds=round(elapsed))} elapsed"
        paces = [
            (tally.remaining, at_start[name] - tally.remaining)
            for name, tally in progress.tallies.items()
            if tally.remaining
        ]
        if (
            paces
            and not progress.rounds
            and all(played >= _ENOUGH_FOR_A_PACE for _, played in paces)
        ):
            left = max(elapsed * waiting / played for waiting, played in paces)
            text += f", about {timedelta(seconds=round(left))} left"
        return text

    def cost() -> list[str]:
        if outlook and (text := outlook.so_far(progress)):
            return [text]
        return [_spent(progress)] if progress.rounds else []

    def log_line() -> None:
        parts = [f"{name} {_counts(tally)}" for name, tally in progress.tallies.items()]
        if progress.rounds:
            parts = [f"{name} {_rounds(progress, name)}" for name in progress.rounds_left]
        console.print(Text("; ".join([*parts, *cost(), clock()])), soft_wrap=True)

    with Live(console=console, auto_refresh=False, transient=True) as live:
        while not wait(_REFRESH_SECONDS):
            progress.update()
            if console.is_terminal:
                live.update(
                    Group(_bars(progress), Text(", ".join([*cost(), clock()]))), refresh=True
                )
            elif time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                log_line()
    progress.update()
    log_line()


def _bars(progress: Progress) -> Table:
    table = Table.grid(Column(), Column(width=28), Column(), padding=(0, 2))
    for name, tally in progress.tallies.items():
        bar = ProgressBar(total=tally.planned.total(), completed=tally.finished.total())
        table.add_row(Text("no skill" if progress.rounds else name), bar, _counts(tally))
    for name, left in progress.rounds_left.items():
        bar = ProgressBar(total=progress.rounds, completed=progress.rounds - left)
        table.add_row(Text(name), bar, _rounds(progress, name))
    return table


def _rounds(progress: Progress, method: str) -> str:
    return f"{progress.rounds - progress.rounds_left[method]}/{progress.rounds} rounds"


def _spent(progress: Progress) -> str:
    known = all(tally.cost is not None for tally in progress.tallies.values())
    return f"{dollars(progress.spent)}{'' if known else ' + unknown'} in all"


def _counts(tally: Tally) -> str:
    parts = [f"{tally.finished.total()}/{tally.planned.total()} episodes", dollars(tally.cost)]
    if tally.errors:
        parts.append(f"{len(tally.errors)} unfinished")
    if tally.faults:
        parts.append(f"{tally.faults.total()} faults (most: {tally.faults.most_common(1)[0][0]})")
    if len(tally.models) > 1:
        parts.append("the model has changed")
    return ", ".join(parts)
