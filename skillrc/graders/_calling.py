"""Calls a user's function, sync or async, without blocking the event loop or waiting for ever."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from skillrc.graders._protocol import GraderError

# A newcomer's function may keep its state in globals, so two never run at once.
_one_at_a_time = threading.Lock()


async def call_within(seconds: float, function: Callable[[], object]) -> object:
    """The time that it waits for its turn does not count."""
    late = GraderError(
        f"The grader did not return within {seconds:g} s. Mend it, or raise env.grading.timeout."
    )
    future: Future[object] = Future()

    def call() -> None:
        with suppress(InvalidStateError):
            try:
                future.set_result(function())
            except StopIteration as error:
                # An asyncio future cannot hold this one.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    def take_turn() -> None:
        with _one_at_a_time, suppress(InvalidStateError):
            if future.set_running_or_notify_cancel():
                _started(call).join(seconds)
                future.set_exception(late)

    _started(take_turn)
    result = await asyncio.wrap_future(future)
    if not inspect.isawaitable(result):
        return result
    try:
        async with asyncio.timeout(seconds) as limit:
            return await result
    except TimeoutError:
        if limit.expired():
            raise late from None
        raise


def _started(work: Callable[[], None]) -> threading.Thread:
    """A daemon, so that a function that never returns cannot keep a job alive."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
