"""Keeps the calls in flight at what the server can take."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skillrc.executors._protocol import FaultKind

_TOO_MANY: tuple[FaultKind, ...] = ("rate_limit", "overloaded", "timeout")
# So the limit settles where one call in eleven is turned away, and stray faults cost no speed.
_REPLIES_TO_REGAIN_ONE = 10


class Throttle:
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
