"""Puts questions to the distiller through a study's caller and journal."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field, JsonValue

from skillrc._base.hashing import digest
from skillrc.evolve._errors import CappedError
from skillrc.evolve._insisting import ATTEMPTS, insist
from skillrc.evolve._questions import SYSTEM, Question
from skillrc.executors._protocol import (
    Reply,
    Request,
    StoppedError,
)
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Job
from skillrc.store._records import Call, Fault, Probe, Record, now
from skillrc.study._caller import Caller
from skillrc.study._cap import Cap
from skillrc.study._design import ExecutorDesign
from skillrc.study._journal import Conversation, journal_of, prompt_hash
from skillrc.study._probing import probe
from skillrc.study._recorder import interruption

_NAME = "distiller"
# A journal of distillation has no plan, and so no launches to number.
_LAUNCH = 0
_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Answer:
    items: list[str]
    calls: list[Call]


class _Settled(Record):
    """What the probe found, kept so that a finished distillation needs no other."""

    adjustments: dict[str, JsonValue] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()


class _Allowance(Cap):
    def __init__(self, dollars: float) -> None:
        self.left = dollars

    async def allows_call(self) -> bool:
        return self.left > 0 and not interruption.is_set()

    def spend(self, dollars: float) -> None:
        self.left -= dollars


class Distiller:
    def __init__(self, design: ExecutorDesign, study: StudyFolder) -> None:
        # Apart from the study's own calls, which its results count as the cost of its episodes.
        self.folder = StudyFolder(study.path / "distillation")
        self._asked, self._note = design, f"distiller-{digest(design.identity())}"
        self.settled = self.folder.read_note(_LAUNCH, self._note, _Settled) or _Settled()
        self._checked = False

    @property
    def design(self) -> ExecutorDesign:
        return self._asked.adjusted(self.settled.adjustments)

    @cached_property
    def identity(self) -> dict[str, JsonValue]:
        return self.design.identity()

    def spent(self) -> float:
        return sum(charge.dollars for charge in self.folder.charges())

    def check(self) -> None:
        if self._checked:
            return
        found = probe(self.design.build(), self.design)
        self._checked = True
        self.settled = _Settled(adjustments=dict(found.adjustments), notes=tuple(found.notes))
        self.folder.write_note(_LAUNCH, self._note, self.settled)
        self.__dict__.pop("identity", None)
        if reply := found.reply:
            charge = self.design.charge(Request("", ""), reply)
            record = Probe(
                executor=_NAME,
                at=now(),
                model=reply.model,
                context_window=found.context_window,
                **charge,
            )
            with closing(self.folder.writer(Probe, _LAUNCH)) as writer:
                writer.append(record)

    def unanswered(self, questions: Sequence[Question]) -> list[Question]:
        """Those for which a call would be made."""
        journal = journal_of(self.folder.reader(Call))

        async def needs_a_call(question: Question) -> bool:
            numbers = iter(range(ATTEMPTS))

            async def recall(request: Request) -> Reply:
                if call := journal.get((self._key(question), next(numbers), prompt_hash(request))):
                    return call.reply
                raise StoppedError

            try:
                await insist(question, recall)
            except StoppedError:
                return True
            return False

        async def sift() -> list[Question]:
            return [question for question in questions if await needs_a_call(question)]

        return asyncio.run(sift())

    def most_cost(self, question: Question) -> float | None:
        """Of one attempt, erring high."""
        charge = self.design.charge(Request(SYSTEM, question.prompt), None)
        cost: float | None = charge.get("estimate", charge["cost"])
        return cost

    def answer(
        self, questions: Sequence[Question], concurrency: int, dollars: float
    ) -> dict[Question, Answer]:
        """`dollars` is what may still be spent."""
        concurrency = min(concurrency, self.design.job_concurrency or concurrency)
        if dearest := max(filter(None, map(self.most_cost, questions)), default=0):
            concurrency = max(1, int(min(concurrency, dollars / dearest)))
        return asyncio.run(self._answer_all(iter(questions), concurrency, _Allowance(dollars)))

    async def _answer_all(
        self, waiting: Iterator[Question], concurrency: int, allowance: _Allowance
    ) -> dict[Question, Answer]:
        folder, design, stopping = self.folder, self.design, asyncio.Event()
        journal, answers = journal_of(folder.reader(Call)), {}
        writers = (folder.writer(Call, _LAUNCH), folder.writer(Fault, _LAUNCH))
        job = Job(executor=_NAME, shard=0, shards=1, concurrency=concurrency)
        caller = Caller(job, design.build(), design, folder, writers, allowance, stopping)

        async def work() -> None:
            try:
                for question in waiting:
                    conversation = Conversation(caller, journal, self._key(question), repeat=0)
                    items = await insist(question, conversation.ask)
                    answers[question] = Answer(items, conversation.calls)
            except BaseException:
                stopping.set()
                raise

        async def watch() -> None:
            while not (stopping.is_set() or interruption.is_set()):
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _WATCH_SECONDS)
                await asyncio.to_thread(writers[0].sync)
            stopping.set()

        watcher = asyncio.create_task(watch())
        # Every worker is awaited, so that the replies in flight are stored whatever goes wrong.
        ends = await asyncio.gather(*(work() for _ in range(concurrency)), return_exceptions=True)
        stopping.set()
        await watcher
        await caller.close()
        for writer in writers:
            writer.close()
        for error in sorted(filter(None, ends), key=lambda it: isinstance(it, StoppedError)):
            if not isinstance(error, StoppedError):
                raise error
            raise CappedError if allowance.left <= 0 else KeyboardInterrupt
        return answers

    def _key(self, question: Question) -> str:
        return digest(self.identity, SYSTEM, question.prompt)
