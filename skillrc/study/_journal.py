"""Stands between a player and the caller, so that no reply is bought twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillrc._base.hashing import digest
from skillrc.agent._parser import SILENCES, first_line, lapse_of
from skillrc.executors._protocol import Reply, Request
from skillrc.store._records import Call, Prompt
from skillrc.study._caller import Caller

Journal = dict[tuple[str, int, str], Call]
"""The calls of episodes that have not finished, by episode, number and prompt."""


def journal_of(calls: Iterable[Call]) -> Journal:
    """Without the silences that an episode stopped on, or a mended server would not be asked."""
    journal: Journal = {}
    silences: dict[str, list[Call]] = {}
    for call in calls:
        # Those from this number on were asked again by a later launch.
        held = [it for it in silences.pop(call.episode, ()) if it.number < call.number]
        if lapse_of(call.reply, first_line(call.reply.text)) in SILENCES:
            silences[call.episode] = [*held, call]
        else:
            journal |= {(it.episode, it.number, it.prompt_hash): it for it in (*held, call)}
    return journal


@dataclass
class Conversation:
    """The calls of one episode."""

    caller: Caller
    journal: Journal
    episode: str
    repeat: int
    calls: list[Call] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    _last: tuple[str, str] | None = None

    async def ask(self, system: str, user: str, admissible: Sequence[str]) -> Reply:
        self.prompts.append(Prompt.after(self._last, system, user))
        self._last = (system, user)
        place = (self.episode, len(self.calls), digest(system, user))
        call = self.journal.pop(place, None) or await self.caller.buy(
            *place, Request(system, user, admissible, self.repeat)
        )
        self.calls.append(call)
        return call.reply

    def totals(self) -> dict[str, Any]:
        replies = [call.reply for call in self.calls]
        told = [call for call in self.calls if call.reply.output_tokens is not None]
        # Leaving the episode out instead would leave out the long ones most.
        counted = [
            min(told, key=lambda other: abs(other.number - call.number))
            if told and call.reply.output_tokens is None
            else call
            for call in self.calls
        ]
        cached = [call.reply.cached_tokens for call in counted]
        return {
            "calls": len(replies),
            "calls_without_usage": len(replies) - len(told),
            "truncated_replies": sum(reply.truncated for reply in replies),
            "first_prompt_tokens": replies[0].prompt_tokens if replies else None,
            "prompt_tokens": _total(call.reply.prompt_tokens for call in counted),
            # Some servers name the cache only when it was hit.
            "cached_tokens": sum(filter(None, cached)) if any(cached) else _total(cached),
            "output_tokens": _total(call.reply.output_tokens for call in counted),
            "cost": _total(call.cost for call in counted),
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
