"""Stands between a player and the executor, so that no reply is lost or bought twice."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillrc._base.hashing import digest
from skillrc.executors._protocol import Executor, Reply, Request
from skillrc.store._log import Writer
from skillrc.store._records import Call, Prompt
from skillrc.study._design import Price


class StoppedError(Exception):
    """The job is ending. The episode goes on from its journalled calls next time."""


@dataclass
class Journal:
    name: str
    executor: Executor
    price: Price | None
    writer: Writer[Call]
    earlier: dict[tuple[str, int, str], Call]
    stopping: asyncio.Event

    async def call(self, episode: str, number: int, request: Request) -> Call:
        prompt_hash = digest(request.system, request.user)
        if call := self.earlier.pop((episode, number, prompt_hash), None):
            return call
        # An executor that never waits would otherwise keep the stop signal from being read.
        await asyncio.sleep(0)
        if self.stopping.is_set():
            raise StoppedError
        reply = await self.executor.complete(request)
        call = Call(
            episode=episode,
            number=number,
            prompt_hash=prompt_hash,
            executor=self.name,
            reply=reply,
            cost=self.price.of(reply) if self.price else None,
        )
        self.writer.append(call)
        return call


@dataclass
class Conversation:
    """The calls of one episode."""

    journal: Journal
    episode: str
    repeat: int
    calls: list[Call] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    _last: tuple[str, str] | None = None

    async def ask(self, system: str, user: str, admissible: Sequence[str]) -> Reply:
        self.prompts.append(Prompt.after(self._last, system, user))
        self._last = (system, user)
        request = Request(system, user, admissible, self.repeat)
        call = await self.journal.call(self.episode, len(self.calls), request)
        self.calls.append(call)
        return call.reply

    def totals(self) -> dict[str, Any]:
        replies = [call.reply for call in self.calls]
        return {
            "calls": len(replies),
            "truncated_replies": sum(reply.truncated for reply in replies),
            "prompt_tokens": _total(reply.prompt_tokens for reply in replies),
            "cached_tokens": _total(reply.cached_tokens for reply in replies),
            "output_tokens": _total(reply.output_tokens for reply in replies),
            "cost": _total(call.cost for call in self.calls),
            "models": sorted({reply.model for reply in replies if reply.model}),
        }


def _total(values: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    total: float = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
