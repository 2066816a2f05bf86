"""Asks a model for requests until there are enough, and writes them as a table of tasks."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from skillrc.agent.player import answer_of
from skillrc.base.drafts import BY_A_MODEL, COLUMNS
from skillrc.base.errors import UnfinishedError
from skillrc.base.hashing import digest
from skillrc.drafting.brief import Brief
from skillrc.drafting.prompts import Slot, request_for
from skillrc.drafting.sifting import Sieve
from skillrc.engine.caller import Caller
from skillrc.engine.recorder import Conversation, journal_of, stored_reply
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import StandaloneCaller
from skillrc.executors.protocol import ExecutorError, Reply, Request
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call

CALLS_A_TASK = 4
"""At most, so that a model that has run out of ideas is not paid for ever."""
_NEAR_MISSES = 0.2


def wanted(count: int) -> dict[bool, int]:
    """How many requests should trigger the skill, and how many should not."""
    misses = round(count * _NEAR_MISSES)
    return {True: count - misses, False: misses}


class DraftingModel(StandaloneCaller):
    def __init__(self, design: ExecutorDesign, calls: Path, brief: Brief, count: int) -> None:
        super().__init__("drafter", design, StudyFolder(calls))
        self._brief, self._wanted = brief, wanted(count)
        self._replies: dict[Slot, Reply] = {}

    @property
    def model(self) -> str:
        config = self.design.config
        name = str(config.get("model") or config["_target_"])
        # A model's folder may lie in its user's home.
        return Path(name).name if Path(name).is_absolute() else name

    def sift(self) -> tuple[Sieve, dict[Slot, Request]]:
        """What the replies so far come to, and the calls to make next.

        Replies are sifted in a fixed order, so the result does not depend on which came first.
        """
        sieve, journal = Sieve(self._brief), journal_of(self.folder.reader(Call))
        waiting: dict[Slot, Request] = {}
        for should_trigger, count in self._wanted.items():
            enough = len(sieve.kept) + len(waiting) + count
            for slot, request in self._slots(should_trigger):
                if len(sieve.kept) + len(waiting) >= enough:
                    break
                stored = stored_reply(journal, self._key(slot), 0, request)
                if reply := self._replies.get(slot, stored):
                    sieve.add(reply, should_trigger)
                else:
                    waiting[slot] = request
        return sieve, waiting

    def ask(self, requests: Mapping[Slot, Request], concurrency: int, dollars: float) -> None:
        journal = journal_of(self.folder.reader(Call))

        async def ask_one(caller: Caller, slot: Slot) -> None:
            conversation = Conversation(caller, journal, self._key(slot), repeat=0)
            try:
                self._replies[slot] = await conversation.ask(requests[slot])
            except ExecutorError as error:
                raise UnfinishedError(f"{error} The same command again resumes.") from None

        self.work_through(requests, ask_one, concurrency, dollars)

    def _slots(self, should_trigger: bool) -> Iterator[tuple[Slot, Request]]:
        for number in range(CALLS_A_TASK * self._wanted[should_trigger]):
            slot = Slot(should_trigger, number)
            # A model gets more room to reason, but none to ramble.
            yield slot, replace(request_for(self._brief, slot), is_enough=_has_an_answer)

    def _key(self, slot: Slot) -> str:
        return digest(self.identity, slot, request_for(self._brief, slot).user)


def _has_an_answer(reply: str) -> bool:
    return bool(answer_of(reply))


def as_csv(tasks: Sequence[tuple[str, bool]], model: str) -> bytes:
    text = io.StringIO()
    text.write(",".join(COLUMNS) + "\n")
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(
        (_inert(question), str(should_trigger).lower(), f"{BY_A_MODEL} {model}")
        for question, should_trigger in tasks
    )
    # Without the mark, Excel reads UTF-8 as the system's code page.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _inert(cell: str) -> str:
    """Keeps a spreadsheet from running the text, with a mark that our reader takes off again."""
    if not re.match(r"'?[=+\-@]", cell):
        return cell
    # It leaves an apostrophe on where another follows, as that may be a quotation.
    return f" {cell}" if "'" in cell else f"'{cell}"
