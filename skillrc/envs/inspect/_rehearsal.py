"""Plays a sample with made-up replies, to learn what it needs before a call is paid for."""

import socket
from contextlib import suppress
from dataclasses import dataclass, field

from skillrc.envs.inspect._wire import Answer, Ending, Json, Question, read_report

_CALLS = 4
_PATIENCE_SECONDS = 60
# What Inspect's own model-graded scorers look for.
_VERDICT = "GRADE: I"


@dataclass
class Rehearsal:
    chats: list[Json] = field(default_factory=list)
    """Of the model under test."""
    judge_calls: int = 0
    ending: Ending | None = None

    @property
    def has_no_loop(self) -> bool:
        ended = self.ending and not (self.ending.error or self.ending.limit)
        return bool(ended) and not any("tools" in chat for chat in self.chats)


def rehearse(worker: socket.socket) -> Rehearsal:
    seen = Rehearsal()
    worker.settimeout(_PATIENCE_SECONDS)
    with worker, worker.makefile("rb") as lines, suppress(OSError):
        for report in map(read_report, lines):
            if not isinstance(report, Question):
                seen.ending = report if isinstance(report, Ending) else None
                break
            if report.for_judge:
                seen.judge_calls += 1
                answer = Answer(text=_VERDICT)
            else:
                seen.chats.append(report.chat)
                over = len(seen.chats) > _CALLS
                answer = Answer(stop="out_of_calls") if over else Answer(text="I do not know.")
            if len(seen.chats) + seen.judge_calls > 3 * _CALLS:
                break
            worker.sendall(answer.line())
    return seen
