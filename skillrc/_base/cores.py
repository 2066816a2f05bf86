import asyncio
import os
from weakref import WeakKeyDictionary

_places: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def a_core() -> asyncio.Semaphore:
    """Lets a job run one program for each core. More would turn slow ones into time-outs."""
    return _places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(core_count()))
