"""Asks a model for requests until there are enough, and writes them as a table of tasks."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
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
from skillrc.engine.recorder import Conversation, Journal, journal_of, stored_reply
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import StandaloneCaller
from skillrc.executors.protocol import ExecutorError, Reply, Request
from skillrc.store.folder import StudyFolder
from skillrc.store.records import Call

CALLS_A_TASK = 4
"""At most, so that a model that has run out of ideas is not paid for ever."""
_MOST_REPEATS = 20
"""After so many with nothing new between them, it has run out."""


class DraftingModel(StandaloneCaller):
    def __init__(self, design: ExecutorDesign, calls: Path, brief: Brief, count: int) -> None:
        super().__init__("drafter", design, StudyFolder(calls))
        self._brief, self._count = brief, count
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
        calls = [*self.folder.reader(Call)]
        journal = journal_of(calls)
        # That leaves out empty replies, to be asked again. A draft that is full stands with them.
        whole = {(it.episode, it.number, it.prompt_hash): it for it in calls}
        if len(whole) > len(journal):
            sieve, waiting = self._sift(whole | journal)
            if not (waiting or any(sieve.room.values())):
                return sieve, waiting
        return self._sift(journal)

    def _sift(self, journal: Journal) -> tuple[Sieve, dict[Slot, Request]]:
        sieve = Sieve(self._brief, self._count)
        waiting: dict[Slot, Request] = {}
        for kind, count in [*sieve.room.items()]:
            before = len(waiting)
            for slot in (Slot(kind, number) for number in range(CALLS_A_TASK * count)):
                is_enough = len(waiting) - before >= sieve.room[kind]
                if is_enough or sieve.repeats[kind] >= _MOST_REPEATS:
                    break
                # A model gets more room to reason, but none to ramble.
                request = replace(request_for(self._brief, slot), is_enough=_has_an_answer)
                stored = stored_reply(journal, self._key(slot), 0, request)
                if reply := self._replies.get(slot, stored):
                    sieve.add(reply, kind)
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
