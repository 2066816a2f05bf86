"""Decides when a failed call is tried again, and how many calls may be in flight."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skillrc.executors.protocol import ContextOverflowError, ExecutorError, FaultKind

MAY_BE_BILLED: tuple[FaultKind, ...] = (
    "timeout",
    "cut_connection",
    "malformed",
    "no_content",
    "cut_short",
    "refusal",
    "prompt_cut",
)
MAY_BE_THE_AGENTS: tuple[FaultKind, ...] = ("cut_short", "refusal", "overflow")
_MOST_BILLED = 3
# More, since what is confirmed gets scored.
_CONFIRMATIONS = 5
_LEAST_BACKOFF, _LONGEST_BACKOFF = 0.01, 30
_LONGEST_WAIT = 120
# A rate limit is usually per minute, and ends by itself. So it is given time, and not attempts.
_SECONDS_A_RETRY = 30
_TOO_MANY: tuple[FaultKind, ...] = ("rate_limit", "overloaded", "timeout")
# So the limit settles where one call in eleven is turned away, and stray faults cost no speed.
_REPLIES_TO_REGAIN_ONE = 10


def is_too_long(error: ExecutorError) -> bool:
    """Whether this error means "too long", given that a shorter such request was taken."""
    return isinstance(error, ContextOverflowError) or not (error.fatal or error.fault)


class Attempts:
    """The failed attempts at one call, and whether to make another."""

    def __init__(self, retries: int, backoff: float) -> None:
        self._retries, self._backoff = retries, backoff
        self._met: Counter[FaultKind] = Counter()
        self._limited_for = 0.0

    def wait_after(self, error: ExecutorError) -> float | None:
        """Seconds until the next attempt. None if there is to be none."""
        if error.fatal or (fault := error.fault) is None:
            return None
        self._met[fault] += 1
        if self._is_spent(fault) or self.confirm(error):
            return None
        if fault in MAY_BE_THE_AGENTS:
            return self._backoff * random.random()
        asked = max(0, error.retry_after or 0)
        if asked > _LONGEST_WAIT:
            raise ExecutorError(f"{error} It asks to wait {asked / 60:.0f} minutes.", fatal=True)
        if fault != "rate_limit":
            return self._wait(asked, self._backoff, self._met.total() - self._met["rate_limit"])
        wait = self._wait(asked, self._backoff or _LEAST_BACKOFF, self._met[fault])
        self._limited_for += wait
        return wait

    def _is_spent(self, fault: FaultKind) -> bool:
        if fault == "rate_limit":
            return self._limited_for >= _SECONDS_A_RETRY * self._retries
        if self._met.total() - self._met["rate_limit"] > self._retries:
            return True
        is_billed = fault in MAY_BE_BILLED and fault not in MAY_BE_THE_AGENTS
        return is_billed and self._met[fault] >= _MOST_BILLED

    @staticmethod
    def _wait(asked: float, first: float, failures: int) -> float:
        backoff = min(first * 2.0 ** (failures - 1), _LONGEST_BACKOFF)
        return max(asked * random.uniform(1, 1.25), backoff * random.uniform(0.5, 1))

    def confirm(self, error: ExecutorError) -> bool:
        """Whether this is how the model treats this prompt, and not a passing fault."""
        enough = min(_CONFIRMATIONS, self._retries + 1)
        return error.fault in MAY_BE_THE_AGENTS and self._met[error.fault] >= enough


class Throttle:
    """Limits the calls in flight: one fewer after each overload, and slowly back up."""

    def __init__(self, most: int) -> None:
        self.limit = self._most = most
        self._places = asyncio.Semaphore(most)
        self._replies = 0

    @asynccontextmanager
    async def place(self) -> AsyncIterator["Place"]:
        await self._places.acquire()
        place = Place()
        try:
            yield place
        finally:
            for _ in range(1 + self._adjust(place.fault)):
                self._places.release()

    def _adjust(self, fault: FaultKind | None) -> int:
        before = self.limit
        if fault in _TOO_MANY:
            self.limit = max(1, self.limit - 1)
        elif fault is None and self.limit < self._most:
            self._replies += 1
            self.limit += self._replies % _REPLIES_TO_REGAIN_ONE == 0
        return self.limit - before


class Place:
    fault: FaultKind | None = None
