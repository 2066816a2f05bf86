"""Buys replies: at the server's pace, within the budget, and storing every attempt."""

import asyncio
import itertools
import json
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from skillrc.base.errors import InputError
from skillrc.base.secrets import redact
from skillrc.base.text import count_words
from skillrc.engine.budget import CostCap
from skillrc.engine.retries import MAY_BE_BILLED, MAY_BE_THE_AGENTS, Attempts, Throttle, is_too_long
from skillrc.engine.settings import ExecutorDesign
from skillrc.executors.protocol import (
    PROBE,
    ContextOverflowError,
    Executor,
    ExecutorError,
    Reply,
    Request,
    StoppedError,
)
from skillrc.executors.service import PromptRejectedError
from skillrc.skills.tokenizers import FROM_THE_SERVER, CountTokens
from skillrc.store.folder import StudyFolder
from skillrc.store.log import R, SpareRoom, Writer
from skillrc.store.plan import Job
from skillrc.store.records import HELPERS, Call, Charge, Fault, Probe, now

_FILLER = " the"
"""One token under any tokenizer."""
# Tokens by which two counts of one text may differ.
_SLACK = 16
_LINES_KEPT = 8192
# A server that answers none of so many short prompts, within so many seconds each, is given up.
_LAST_CHANCES, _SECONDS_A_CHANCE = 2, 90


class _ArrivalCheck:
    """Checks that a server has read the whole prompt.

    Some servers silently drop part of a long prompt, and with it the skill. So the server's count
    of each prompt is compared with ours. A low count may also mean that the server counts in
    another way, and one longer prompt of filler words tells which it is.
    """

    def __init__(
        self, design: ExecutorDesign, ask: Callable[[Request], Awaitable[Reply]], *, plays: bool
    ) -> None:
        """`ask` buys a reply outside any episode. Only a model that `plays` has a tokenizer."""
        self._design, self._ask, self._plays = design, ask, plays
        self._probe_tokens = design.probe_tokens
        self._highest = (0, 0)
        """The server's highest count so far, and ours of that prompt."""
        self._takes: float = 0
        """The most tokens that the server has been seen to read."""
        self._takes_no_more = False
        self._measuring = asyncio.Lock()

    async def problem(self, request: Request, reply: Reply) -> str | None:
        """What to tell the user if a part of the prompt was dropped."""
        # A server that counts this prompt as it did the probe does not count at all.
        if (theirs := reply.prompt_tokens) in (None, self._probe_tokens):
            return None
        assert theirs is not None
        design, ours = self._design, self._count(request)
        window = design.context_window if design.self_hosted else None
        if window and theirs + (reply.output_tokens or 0) > window:
            lost = f"A prompt and its reply outgrew the context window of {window:,} tokens"
        elif self._looks_cut(ours, theirs) and await self._is_cut(ours, theirs):
            lost = f"It read {theirs:,} tokens of a prompt that has {ours:,} by our count"
        else:
            return None
        # The window of a server that the study starts is part of each episode's key.
        then = (
            "Add study=NAME, to start anew." if design.server else "The same command then resumes."
        )
        return (
            f"The server of {design.config.get('model')} drops part of a long prompt, where the "
            f"skill may be. {lost}. {design.larger_window} {then}"
        )

    def _looks_cut(self, ours: int, theirs: int) -> bool:
        highest, ours_then = self._highest
        if theirs > highest:
            self._highest = (theirs, ours)
        has_stopped_rising = theirs == highest and abs(ours - ours_then) > _SLACK
        added_by_the_server = max(0, (self._probe_tokens or 0) - 4 * _SLACK)
        return has_stopped_rising or theirs - added_by_the_server < 0.98 * ours - _SLACK

    async def _is_cut(self, ours: int, theirs: int) -> bool:
        async with self._measuring:
            if self._probe_tokens is None:
                self._probe_tokens = (await self._ask(PROBE)).prompt_tokens or 0
            if theirs == self._probe_tokens:
                return False
            if not self._takes_no_more and max(ours, theirs) > 0.75 * self._takes:
                await self._measure(2 * max(ours, theirs))
        # The count is at the most that the server takes, unless it drops whole messages.
        return self._takes_no_more and (theirs >= self._takes - _SLACK or ours > 0.75 * self._takes)

    async def _measure(self, tokens: int) -> None:
        try:
            reply = await self._ask(replace(PROBE, system=PROBE.system + _FILLER * tokens))
        except ExecutorError as error:
            if not is_too_long(error):
                raise
            # A server that refuses what is too long cuts nothing.
            self._takes = math.inf
        else:
            self._takes = reply.prompt_tokens or math.inf
            self._takes_no_more = self._takes < 0.9 * tokens

    def _count(self, request: Request) -> int:
        """A little under the true count. By lines, since most were in an earlier prompt too."""
        lines = request.user.split("\n")
        if request.chat and (tools := request.chat.get("tools")):
            lines.append(json.dumps(tools, separators=(",", ":")))
        return self._count_text(request.system) + sum(map(self._count_text, lines))

    @cached_property
    def _count_text(self) -> CountTokens:
        count: CountTokens = count_words
        if self._plays and self._design.tokenizer != FROM_THE_SERVER:
            # A cluster's node may be unable to fetch it.
            with suppress(InputError):
                count = self._design.token_counter()
        return lru_cache(_LINES_KEPT)(count)


class PaidLogs(NamedTuple):
    """The writers of all that costs money."""

    calls: Writer[Call]
    faults: Writer[Fault]
    probes: Writer[Probe]

    @classmethod
    def of(cls, folder: StudyFolder, launch: int, job: int = 0) -> "PaidLogs":
        return cls(
            folder.writer(Call, launch, job),
            folder.writer(Fault, launch, job),
            folder.writer(Probe, launch, job),
        )


class Caller:
    """Makes one model's calls, retries those that fail, and stores each attempt with its cost."""

    def __init__(
        self,
        job: Job,
        executor: Executor,
        design: ExecutorDesign,
        folder: StudyFolder,
        logs: PaidLogs,
        cap: CostCap,
        stopping: asyncio.Event,
    ) -> None:
        self.executor, self.design, self.folder = executor, design, folder
        self._name, self._logs, self._cap, self._stopping = job.executor, logs, cap, stopping
        self._throttle = Throttle(job.concurrency)
        self._spare_room = SpareRoom(folder.path, job.concurrency)
        self._arrival = _ArrivalCheck(design, self.ask_aside, plays=job.executor not in HELPERS)
        self._seems_down = False
        self._last_answer = 0.0
        """When the server last answered, if only with an error."""
        self._doubting = asyncio.Lock()
        self._given_up: ExecutorError | None = None

    async def close(self) -> None:
        self._spare_room.release()
        await self.executor.close()

    async def buy(
        self,
        episode: str,
        number: int,
        prompt_hash: str,
        request: Request,
        *,
        may_ask_again: bool = False,
    ) -> Call:
        """Gets and stores a reply. With `may_ask_again`, one that we cut gets a `next_limit`."""
        request = request if self.design.sends_schemas else replace(request, schema=None)
        attempts = Attempts(self.design.retries, self.design.backoff)
        for attempt in itertools.count():
            answer, seconds = await self._attempt(request)
            if isinstance(answer, Reply):
                break
            wait = attempts.wait_after(answer)
            # Some servers end a reply a little before the limit, and would do so again.
            lacked_room = (
                may_ask_again
                and answer.fault == "cut_short"
                and answer.reply
                and self.design.next_limit(request, answer.reply)
            )
            if answer.reply and (lacked_room or attempts.confirm(answer)):
                answer = answer.reply
                break
            await self._write_fault(episode, number, request, answer)
            if attempts.confirm(answer) or answer.fault is None:
                raise answer
            if self._given_up:
                raise self._given_up
            # In an outage, only the first calls wait out all their retries.
            if wait is None or (self._seems_down and attempt):
                self._seems_down = answer.fault not in MAY_BE_THE_AGENTS
                if isinstance(answer, PromptRejectedError):
                    raise answer
                # Not the error itself, or an overflow that was never confirmed would be scored.
                raise ExecutorError(str(answer), fatal=answer.fatal, fault=answer.fault)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), wait)
        assert isinstance(answer, Reply)
        if error := await self._lost_prompt(request, answer):
            await self._write_fault(episode, number, request, error)
            raise error
        limit = self.design.next_limit(request, answer) if may_ask_again else None
        seconds = round(seconds, 3)
        return await self.record(episode, number, prompt_hash, request, answer, seconds, limit)

    async def record(
        self,
        episode: str,
        number: int,
        prompt_hash: str,
        request: Request,
        answer: Reply,
        seconds: float | None = None,
        next_limit: int | None = None,
    ) -> Call:
        call = Call(
            episode=episode,
            number=number,
            prompt_hash=prompt_hash,
            executor=self._name,
            reply=answer,
            seconds=seconds,
            next_limit=next_limit,
            **self.design.charge(request, answer),
        )
        await self._write(self._logs.calls, call)
        return call

    async def _attempt(self, request: Request) -> tuple[Reply | ExecutorError, float]:
        async with self._throttle.place() as place:
            # An executor that never waits would otherwise keep the stop signal from being read.
            await asyncio.sleep(0)
            async with self._doubting:
                if self._given_up:
                    raise self._given_up
            if not await self._cap.allows_call() or self._stopping.is_set():
                raise StoppedError
            started = time.monotonic()
            answer: Reply | ExecutorError
            try:
                answer = await self.executor.complete(request)
            except ExecutorError as error:
                answer, place.fault = error, error.fault
            seconds = time.monotonic() - started
            if not isinstance(answer, Reply | ExecutorError):
                problem = f"complete() must return a Reply, and not {type(answer).__name__}."
                answer = ExecutorError(problem, fatal=True)
            if place.fault is None or place.fault in MAY_BE_THE_AGENTS:
                self._seems_down = False
            if place.fault != "timeout":
                self._last_answer = time.monotonic()
            elif self.design.is_a_service:
                await self._give_up_if_silent(since=started)
            return answer, seconds

    async def _give_up_if_silent(self, since: float) -> None:
        """Stops the study if even short prompts time out, or each episode would wait in turn."""
        async with self._doubting:
            for _ in range(_LAST_CHANCES):
                if self._given_up or self._last_answer > since or self._stopping.is_set():
                    return
                try:
                    async with asyncio.timeout(_SECONDS_A_CHANCE):
                        await self._probe(PROBE)
                except TimeoutError:
                    continue
                except ExecutorError as error:
                    if error.fault == "timeout":
                        continue
                self._last_answer = time.monotonic()
            if self._last_answer <= since:
                self._given_up = ExecutorError(
                    f"The server of {self._name} takes requests, but has stopped answering even "
                    "short ones. Check or restart it. The same command then resumes.",
                    fatal=True,
                )

    async def _lost_prompt(self, request: Request, reply: Reply) -> ExecutorError | None:
        """An error unless the reply is known to be to the whole prompt."""
        if not self.design.is_a_service:
            return None
        try:
            problem = await self._arrival.problem(request, reply)
        except ExecutorError as error:
            problem = f"Whether the server read the whole prompt could not be checked. {error}"
            return ExecutorError(problem, fatal=error.fatal, fault="prompt_cut", reply=reply)
        if problem is None:
            return None
        return ExecutorError(problem, fatal=True, fault="prompt_cut", reply=reply)

    async def ask_aside(self, request: Request) -> Reply:
        """Makes a call outside any episode, even while stopping: a paid reply may wait on it."""
        attempts = Attempts(self.design.retries, self.design.backoff)
        while True:
            try:
                return await self._probe(request)
            except ContextOverflowError as error:
                if (wait := attempts.wait_after(error)) is None:
                    raise
            except ExecutorError as error:
                if error.reply and error.reply.prompt_tokens:
                    return error.reply
                if (wait := attempts.wait_after(error)) is None or self._stopping.is_set():
                    raise
            await asyncio.sleep(wait)

    async def _probe(self, request: Request) -> Reply:
        try:
            reply = await self.executor.complete(request)
        except ExecutorError as error:
            if error.reply:
                await self._write_probe(request, error.reply)
            raise
        await self._write_probe(request, reply)
        return reply

    async def _write_probe(self, request: Request, reply: Reply) -> None:
        probe = Probe(
            executor=self._name,
            at=now(),
            model=reply.model,
            context_window=self.design.context_window,
            **self.design.charge(request, reply),
        )
        await self._write(self._logs.probes, probe)

    async def _write_fault(
        self, episode: str, number: int, request: Request, error: ExecutorError
    ) -> None:
        if error.fault is None:
            return
        billed = error.fault in MAY_BE_BILLED
        fault = Fault(
            episode=episode,
            number=number,
            executor=self._name,
            at=now(),
            kind=error.fault,
            message=redact(str(error)),
            **self.design.charge(request, error.reply) if billed else {"cost": 0.0},
        )
        await self._write(self._logs.faults, fault)

    async def _write(self, writer: Writer[R], record: R) -> None:
        assert isinstance(record, Charge)
        self._cap.spend(record.dollars)
        try:
            writer.append(record)
        except OSError:
            self._stopping.set()
            await self._spare_room.rescue(writer, record)
            raise
