"""Runs a library's blocking loop as if it were an async generator."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


class _Closed(BaseException):
    """Ends the thread. It is no `Exception`, since the library would swallow one."""


@dataclass(frozen=True)
class _Work:
    start: Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class _Yield(Generic[Item]):
    item: Item


@dataclass(frozen=True)
class _End:
    error: BaseException | None


class Lockstep(Generic[Item]):
    """The thread and the event loop take turns, so nothing depends on timing.

    What the work raises comes straight out of `run`, and the library never sees it.
    """

    def __init__(self) -> None:
        self._requests: SimpleQueue[_Work | _Yield[Item] | _End] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()

    def wait_for(self, work: Callable[[], Awaitable[T]]) -> T:
        """In the thread: an `await`."""
        result: T = self._hand_over(_Work(work))
        return result

    def give(self, item: Item) -> None:
        """In the thread: a `yield`."""
        self._hand_over(_Yield(item))

    async def run(self, blocking: Callable[[], object]) -> AsyncGenerator[Item]:
        thread = Thread(target=self._run_to_the_end, args=(blocking,), name="lockstep", daemon=True)
        thread.start()
        try:
            # The thread only keeps books between two requests, so this wait is short.
            while not isinstance(request := self._requests.get(), _End):
                if isinstance(request, _Work):
                    self._answers.put(await request.start())
                else:
                    yield request.item
                    self._answers.put(None)
            if request.error:
                raise request.error
        finally:
            self._answers.put(_Closed)
            thread.join()

    def _hand_over(self, request: _Work | _Yield[Item]) -> Any:
        self._requests.put(request)
        if (answer := self._answers.get()) is _Closed:
            # For any request that the library makes on its way out.
            self._answers.put(_Closed)
            raise _Closed
        return answer

    def _run_to_the_end(self, blocking: Callable[[], object]) -> None:
        try:
            blocking()
        except BaseException as error:
            self._requests.put(_End(error))
        else:
            self._requests.put(_End(None))
