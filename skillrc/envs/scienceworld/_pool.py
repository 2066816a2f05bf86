"""The JVMs of this process, which all copies of the environment share."""

import asyncio
import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from skillrc.envs.scienceworld._jvm import Jvm


@dataclass(eq=False)
class Claim:
    """A game's wish to find its world where it left it."""

    active: bool = True


class Pool:
    """A JVM is lent for one move, and kept for its game for as long as no other game lacks one.

    So a thread only ever waits for a move that is being computed, and nothing can deadlock.
    """

    def __init__(self, size: int, start: Callable[[], Jvm] = Jvm) -> None:
        self._size, self._start = size, start
        self._idle: dict[Jvm, Claim] = {}
        self._lent = 0
        self._changed = threading.Condition()
        self._seats: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def seats(self) -> asyncio.Semaphore:
        """Episodes queue here, so that they need not take each other's JVMs."""
        return self._seats.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._size))

    @contextmanager
    def lend(self, claim: Claim) -> Iterator[tuple[Jvm, bool]]:
        """A JVM, and whether this claim was the last to use it."""
        with self._changed:
            self._changed.wait_for(lambda: self._lent < self._size)
            jvm = self._choose(claim)
            is_own = jvm is not None and self._idle.pop(jvm) is claim
            self._lent += 1
        try:
            jvm = jvm or self._start()
            yield jvm, is_own
        except BaseException:
            if jvm:
                jvm.stop()
                jvm = None
            raise
        finally:
            with self._changed:
                self._lent -= 1
                if jvm:
                    self._idle[jvm] = claim
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.popitem()[0].stop()

    def _choose(self, claim: Claim) -> Jvm | None:
        """None to have one started."""
        for jvm, holder in [*self._idle.items()]:
            if holder is claim:
                return jvm
            if not (holder.active or jvm.alive):
                del self._idle[jvm]
                jvm.stop()
        free = [jvm for jvm, holder in self._idle.items() if not holder.active]
        if free or len(self._idle) + self._lent < self._size:
            return next(iter(free), None)
        return next(iter(self._idle))


_pools: dict[int, Pool] = {}


def shared_pool(size: int) -> Pool:
    return _pools.setdefault(size, Pool(size))


@atexit.register
def stop_pools() -> None:
    for pool in [*_pools.values()]:
        pool.stop()
