import signal
from collections.abc import Iterator
from contextlib import contextmanager

from skillrc.engine.recorder import interruption


@contextmanager
def stopping_gently() -> Iterator[None]:
    """The first signal lets the calls in flight end, so that their replies are stored."""

    def stop(*_: object) -> None:
        if interruption.is_set():
            raise KeyboardInterrupt
        interruption.set()

    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [it for it in signals if signal.getsignal(it) != signal.SIG_IGN]  # as under nohup
    before = {it: signal.signal(it, stop) for it in heeded}
    try:
        yield
    finally:
        interruption.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
