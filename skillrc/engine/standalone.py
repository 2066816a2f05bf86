"""Calls a model outside any job, with a study's retries, records and cap."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TypeVar

from pydantic import Field, JsonValue

from skillrc.agent.player import answer_of
from skillrc.base.errors import CappedError, InputError
from skillrc.base.hashing import digest
from skillrc.engine.budget import CostCap
from skillrc.engine.caller import Caller, PaidLogs
from skillrc.engine.open_files import questions_that_fit
from skillrc.engine.recorder import interruption
from skillrc.engine.retries import Attempts
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.protocol import Executor, ExecutorError, Findings, Request, StoppedError
from skillrc.store.folder import StudyFolder
from skillrc.store.plan import Job
from skillrc.store.records import Probe, Record, now

T = TypeVar("T")
# These calls come before any plan, and so belong to no launch.
_LAUNCH = 0
# Someone is waiting at the terminal, and a wrong address is likelier than a passing fault.
_IMPATIENCE = 8
_WATCH_SECONDS = 0.5


class _Settled(Record):
    """What the probe found, kept so that finished work needs no other."""

    adjustments: dict[str, JsonValue] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()


class _Allowance(CostCap):
    def __init__(self, dollars: float) -> None:
        self.left = dollars

    async def allows_call(self) -> bool:
        return self.left > 0 and not interruption.is_set()

    def spend(self, dollars: float) -> None:
        self.left -= dollars


class StandaloneCaller:
    """Calls one model before there is a plan, as a distiller or a preparing refiner does."""

    def __init__(self, name: str, design: ExecutorDesign, folder: StudyFolder) -> None:
        self.folder, self._name = folder, name
        self._asked, self._note = design, f"{name}-{digest(design.identity())}"
        self.settled = self.folder.read_note(_LAUNCH, self._note, _Settled) or _Settled()
        self._checked = False

    @property
    def design(self) -> ExecutorDesign:
        return self._asked.adjusted(self.settled.adjustments)

    @cached_property
    def identity(self) -> dict[str, JsonValue]:
        return self.design.identity()

    def spent(self) -> float:
        return sum(charge.dollars for charge in self.folder.charges())

    def check(self) -> None:
        if self._checked:
            return
        found = probe(self.design.build(), self.design)
        self._checked = True
        self.settled = _Settled(adjustments=dict(found.adjustments), notes=tuple(found.notes))
        self.folder.write_note(_LAUNCH, self._note, self.settled)
        self.__dict__.pop("identity", None)
        self._asked = self._asked.after_probe(found)
        if reply := found.reply:
            charge = self.design.charge(Request("", ""), reply)
            record = Probe(
                executor=self._name,
                at=now(),
                model=reply.model,
                context_window=found.context_window,
                **charge,
            )
            with closing(self.folder.writer(Probe, _LAUNCH)) as writer:
                writer.append(record)

    def work_through(
        self,
        first_requests: Mapping[T, Request],
        do: Callable[[Caller, T], Awaitable[None]],
        concurrency: int,
        dollars: float,
    ) -> None:
        """Calls `do` for each key, several at once. `dollars` is what may still be spent."""
        concurrency = min(concurrency, self.design.job_concurrency or concurrency)
        concurrency = questions_that_fit(concurrency)
        costs = (most_cost(self.design, request) for request in first_requests.values())
        if dearest := max(filter(None, costs), default=0):
            concurrency = max(1, int(min(concurrency, dollars / dearest)))
        asyncio.run(self._do_all(iter(first_requests), do, concurrency, _Allowance(dollars)))

    async def _do_all(
        self,
        waiting: Iterator[T],
        do: Callable[[Caller, T], Awaitable[None]],
        concurrency: int,
        allowance: _Allowance,
    ) -> None:
        folder, design, stopping = self.folder, self.design, asyncio.Event()
        writers = PaidLogs.of(folder, _LAUNCH)
        job = Job(executor=self._name, shard=0, shards=1, concurrency=concurrency)
        caller = Caller(job, design.build(), design, folder, writers, allowance, stopping)

        async def work() -> None:
            try:
                for item in waiting:
                    await do(caller, item)
            except BaseException:
                stopping.set()
                raise

        async def watch() -> None:
            while not (stopping.is_set() or interruption.is_set()):
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _WATCH_SECONDS)
                await asyncio.to_thread(writers.calls.sync)
            stopping.set()

        watcher = asyncio.create_task(watch())
        # Every worker is awaited, so that the replies in flight are stored whatever goes wrong.
        ends = await asyncio.gather(*(work() for _ in range(concurrency)), return_exceptions=True)
        stopping.set()
        await watcher
        await caller.close()
        for writer in writers:
            writer.close()
        for error in sorted(filter(None, ends), key=lambda it: isinstance(it, StoppedError)):
            if not isinstance(error, StoppedError):
                raise error
            raise CappedError if allowance.left <= 0 else KeyboardInterrupt


def most_cost(design: ExecutorDesign, request: Request) -> float | None:
    """A high estimate of what one attempt costs."""
    charge = design.charge(request, None)
    cost: float | None = charge.get("estimate", charge["cost"])
    return cost


def probe(executor: Executor, design: ExecutorDesign, tools: bool = False) -> Findings:
    """Checks an executor with one call. `tools` is whether the study will send any."""
    findings = asyncio.run(_probe(executor, design, tools))
    reply = findings.reply
    if (
        reply
        and reply.truncated
        and not (design.more_room or reply.tool_calls or answer_of(reply.text))
    ):
        raise InputError(
            f"{design.config.get('model')} spent all {design.max_tokens} tokens on reasoning, with "
            "no answer. Raise executor.max_tokens or leave it out, or turn its thinking off."
        )
    return findings


async def _probe(executor: Executor, design: ExecutorDesign, tools: bool) -> Findings:
    check = getattr(executor, "check_with_tools", executor.check) if tools else executor.check
    attempts = Attempts(design.retries, design.backoff / _IMPATIENCE)
    try:
        while True:
            try:
                return await check() or Findings()
            except ExecutorError as error:
                if (wait := attempts.wait_after(error)) is None:
                    raise
            await asyncio.sleep(wait)
    except ExecutorError as error:
        raise InputError(str(error)) from None
    finally:
        await executor.close()
