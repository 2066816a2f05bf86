"""An Inspect task as an environment."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from skillrc.base.errors import InputError, suggest
from skillrc.base.settings import Count
from skillrc.base.text import score_number
from skillrc.envs.inspect.host import Host
from skillrc.envs.inspect.wire import (
    Json,
    LoadRequest,
    ModelCall,
    ModelReply,
    SampleInfo,
    SampleResult,
    read_report,
)
from skillrc.envs.protocol import Task
from skillrc.envs.tasks.splits import SidedSuite

_REHEARSED_CALLS = 4
_REHEARSAL_SECONDS = 60
# What Inspect's own model-graded scorers look for.
_VERDICT = "GRADE: I"

_Name = Annotated[str | None, BeforeValidator(lambda it: str(it) if type(it) is int else it)]


class InspectTask(SidedSuite):
    task: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    scorer: _Name = None
    metric: _Name = None
    family: _Name = None
    cluster: _Name = None
    max_calls: Count = 200
    max_tokens: Count = 4096
    workers: Count = 16
    has_judge: Annotated[bool, BeforeValidator(bool)] = False
    """Follows `judge=`, since only loading the task could tell whether it needs one."""

    sends_documents_whole = True

    @property
    def reply_tokens(self) -> int:
        return self.max_tokens

    @property
    def needs_judge(self) -> bool:
        return self.has_judge

    @cached_property
    def host(self) -> Host:
        if not self.task:
            raise InputError(
                "env=inspect needs a task. Add env.task=FILE.py@NAME or inspect_evals/NAME."
            )
        return Host(LoadRequest(**self.model_dump(include=set(LoadRequest.model_fields))))

    @cached_property
    def worker_slots(self) -> asyncio.Semaphore:
        """Limits the samples that all the players of a job run at once."""
        return asyncio.Semaphore(self.workers)

    @cached_property
    def rehearsal(self) -> "_Rehearsal":
        first = min(self.host.catalogue.samples.values(), key=lambda it: it.id)
        # An image may take long to build, and a cluster's login node may have no way to run it.
        if first.in_container:
            return _Rehearsal()
        return _rehearse(self.host.open(first.id))

    def tasks(self) -> list[Task]:
        return self._splits.choose(self.split)[0]

    def sample(self, task: Task) -> SampleInfo:
        entry = self.host.catalogue.samples.get(task.id)
        if entry is None or entry.content != task.content_hash:
            raise InputError(
                f"Sample {task.id} of {self.task} is not as it was at the launch. Make the task "
                "give the same ids and inputs each time it is loaded."
            )
        return entry

    def opening(self, task: Task) -> str:
        return self.sample(task).opening

    def check(self, tasks: Sequence[Task]) -> None:
        try:
            seen = self.rehearsal
        finally:
            # The jobs start their own.
            self.host.close()
        if (self.host.catalogue.calls_a_judge or seen.judge_calls) and not self.has_judge:
            raise InputError(
                f"{self.task} calls a model besides the one under test, as a grader or in another "
                "role. Name one, as with judge=gpt."
            )
        if seen.ending is None:
            return
        # Later on, a failure may be due to the made-up replies.
        if seen.ending.error and not (seen.chats or seen.judge_calls):
            raise InputError(f"{self.task} fails before its first call: {seen.ending.error}")
        if not (seen.chats or seen.ending.error):
            raise InputError(
                f"{self.task} never calls the model under test, so a skill cannot reach it. Have "
                "its solver use generate(), or get_model() without a name or a role."
            )
        read_score(seen.ending.value, self.metric)

    def notes(self) -> list[str]:
        return [*self.host.catalogue.notes, *self._splits.choose(self.split)[1]]

    def _labelled(self) -> tuple[list[Task], Mapping[str, str]]:
        samples = self.host.catalogue.samples.values()
        return [Task(it.id, it.content, it.family, it.cluster) for it in samples], {}


def read_score(value: object, metric: str | None) -> float | None:
    """A number from 0 to 1 from an Inspect scorer's value, or None if it gave no score."""
    if value is None or value != value:
        return None
    if isinstance(value, list):
        value = {str(position): part for position, part in enumerate(value)}
    if isinstance(value, dict):
        if metric is None and len(value) == 1:
            [metric] = value
        if metric not in value:
            problem = "several values" if metric is None else f"no {metric}"
            raise InputError(
                f"The scorer gives {problem}. Name one with env.metric. "
                + suggest(metric or "", map(str, value))
            )
        value = value[metric]
    elif metric is not None:
        raise InputError(f"The scorer gives one value, and no {metric}. Leave env.metric out.")
    try:
        score = score_number(value)
        if score is None or 0 <= score <= 1:
            return score
    except ValueError:
        pass
    raise InputError(
        f"The scorer gives {ascii(value)[:40]}, but a score is C, P, I, a boolean or a number from "
        "0 to 1. Choose another env.scorer or env.metric, or rescale it in the task."
    )


@dataclass
class _Rehearsal:
    """What a sample did with made-up replies, which shows its needs before a call is paid for."""

    chats: list[Json] = field(default_factory=list)
    """The calls to the model under test."""
    judge_calls: int = 0
    ending: SampleResult | None = None

    @property
    def has_no_loop(self) -> bool:
        ended = self.ending and not (self.ending.error or self.ending.limit)
        return bool(ended) and not any("tools" in chat for chat in self.chats)


def _rehearse(worker: socket.socket) -> _Rehearsal:
    seen = _Rehearsal()
    worker.settimeout(_REHEARSAL_SECONDS)
    with worker, worker.makefile("rb") as lines, suppress(OSError):
        for report in map(read_report, lines):
            if not isinstance(report, ModelCall):
                seen.ending = report if isinstance(report, SampleResult) else None
                break
            if report.for_judge:
                seen.judge_calls += 1
                answer = ModelReply(text=_VERDICT)
            else:
                seen.chats.append(report.chat)
                over = len(seen.chats) > _REHEARSED_CALLS
                answer = (
                    ModelReply(stop="out_of_calls") if over else ModelReply(text="I do not know.")
                )
            if len(seen.chats) + seen.judge_calls > 3 * _REHEARSED_CALLS:
                break
            worker.sendall(answer.line())
    return seen
