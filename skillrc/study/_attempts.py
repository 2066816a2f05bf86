"""Decides whether a call that went wrong is tried again, and when."""

import random
from collections import Counter

from skillrc.executors._protocol import ExecutorError, FaultKind

MAY_BE_BILLED: tuple[FaultKind, ...] = (
    "timeout",
    "cut_connection",
    "malformed",
    "no_content",
    "cut_short",
    "refusal",
)
MAY_BE_THE_AGENTS: tuple[FaultKind, ...] = ("cut_short", "refusal", "overflow")
_MOST_BILLED = 3
# More, since what is confirmed gets scored.
_CONFIRMATIONS = 5
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 120


class Attempts:
    def __init__(self, retries: int, backoff: float) -> None:
        self._retries, self._backoff = retries, backoff
        self._met: Counter[FaultKind] = Counter()

    def wait_after(self, error: ExecutorError) -> float | None:
        """Seconds until the next attempt. None if there is to be none."""
        if error.fatal or (fault := error.fault) is None:
            return None
        self._met[fault] += 1
        if self._met.total() > self._retries or self.confirm(error):
            return None
        if fault in MAY_BE_THE_AGENTS:
            return self._backoff * random.random()
        if fault in MAY_BE_BILLED and self._met[fault] >= _MOST_BILLED:
            return None
        asked = max(0, error.retry_after or 0)
        if asked > _LONGEST_WAIT:
            raise ExecutorError(f"{error} It asks to wait {asked / 60:.0f} minutes.", fatal=True)
        backoff = min(self._backoff * 2 ** (self._met.total() - 1), _LONGEST_BACKOFF)
        return max(asked * random.uniform(1, 1.25), backoff * random.uniform(0.5, 1))

    def confirm(self, error: ExecutorError) -> bool:
        """Whether this is how the model treats this prompt, and not a passing fault."""
        enough = min(_CONFIRMATIONS, self._retries + 1)
        return error.fault in MAY_BE_THE_AGENTS and self._met[error.fault] >= enough
