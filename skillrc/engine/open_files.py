"""Fits the calls in flight to the system's limit on open files."""

import resource
from collections.abc import Iterable
from contextlib import suppress

from skillrc.engine.settings import ExecutorDesign

# For the logs, the locks, Python's imports and the environment's own processes.
_RESERVED = 64
# An episode may hold a socket, and near the end of a job there are three for each call in flight.
_FOR_EPISODES = 3
_FOR_A_SERVICE, _FOR_A_PROGRAM = 1, 6


def calls_that_fit(called: Iterable[ExecutorDesign], wanted: int) -> int:
    """How many of `wanted` calls a job may have in flight, after raising the limit for them."""
    return _fit(wanted, _files_per_call(called))


def questions_that_fit(wanted: int) -> int:
    """The same for calls to a model that belong to no episode."""
    return _fit(wanted, _FOR_A_SERVICE)


def files_needed(called: Iterable[ExecutorDesign], calls: int) -> int:
    return _RESERVED + calls * _files_per_call(called)


def _fit(wanted: int, files_each: int) -> int:
    limit = _raise_limit(2 * (_RESERVED + wanted * files_each))
    return max(1, min(wanted, (limit - _RESERVED) // files_each))


def _files_per_call(called: Iterable[ExecutorDesign]) -> int:
    own = (_FOR_A_SERVICE if it.is_a_service else _FOR_A_PROGRAM for it in called)
    return _FOR_EPISODES + sum(own)


def _raise_limit(wanted: int) -> int:
    """Returns the limit that then holds."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    while wanted > soft:
        # macOS has a ceiling of its own, below the hard limit that it reports.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
        wanted = wanted * 3 // 4
    return soft
