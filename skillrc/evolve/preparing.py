"""Gives each task of an audit the skill that a checkpoint's own method prepares for it."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from skillrc.base.errors import CappedError, InputError
from skillrc.base.hashing import digest
from skillrc.base.settings import build
from skillrc.engine.caller import Caller
from skillrc.engine.settings import ExecutorDesign
from skillrc.engine.standalone import StandaloneCaller, most_cost
from skillrc.evolve.checkpoints import Loaded, load_checkpoint
from skillrc.evolve.drafts import DraftReader, markdown_of
from skillrc.evolve.embeddings import Embeddings
from skillrc.evolve.lab import Desk
from skillrc.evolve.purchases import DECLINED, buy_reply, standing_replies
from skillrc.executors.protocol import Reply, Request
from skillrc.skills.embeddings import Words
from skillrc.skills.skill import Block
from skillrc.skills.tokenizers import CountTokens
from skillrc.store.records import REFINER, Call
from skillrc.study.design import Design
from skillrc.study.launch import spent_so_far

# Short, so that no check before the purchase refuses what the real skills would pass.
_STAND_IN = ("Read the task and work out what it asks for before you give the first reply.",)


class _UnboughtError(Exception):
    def __init__(self, request: Request | None = None) -> None:
        self.request = request


class _Embeddings(Embeddings):
    may_fetch = False

    async def _fetch(self, texts: dict[str, str]) -> None:
        if not (self.may_fetch or isinstance(self._embedder, Words)):
            raise _UnboughtError
        await super()._fetch(texts)


class Preparation:
    """Buys the skill for each task. The replies are stored as calls, so `max_cost` counts them."""

    def __init__(
        self,
        design: Design,
        say: Callable[[str], None],
        gently: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`gently` lets the calls in flight end when the user interrupts."""
        assert design.preparation
        self._design, self._say, self._gently = design, say, gently
        self._refiner = design.preparation.refiner
        self._load = cache(partial(load_checkpoint, design=design.preparation))
        self._replies: dict[str, Reply] = {}
        self._calls = design.folder.reader(Call)
        self.has_work, self.unbooked = False, 0.0

    def identity(self, checkpoint: Path) -> str:
        return digest(self._load(checkpoint).identity, self._writer)

    def skills(
        self, checkpoint: Path, tasks: Sequence[str], count: CountTokens, *, buy: bool
    ) -> list[Block]:
        loaded = self._load(checkpoint)
        self._replies |= {key: it.reply for key, it in standing_replies(self._calls).items()}
        owner = digest(loaded.recipe.embeddings)
        embed = _Embeddings(loaded.embeddings, self._design.folder, owner)
        embed.may_fetch = buy
        made: dict[str, Block] = {}
        waiting: dict[str, Request | None] = {}

        async def prepare(caller: Caller | None, task: str) -> None:
            desk = Desk(partial(self._complete, caller), embed, drafts.fault)
            own = await loaded.method.prepare(loaded.skill, task, desk)
            has_side_files = own.files or len(markdown_of(loaded.skill)) > 1
            if has_side_files and self._design.installs_skills:
                raise InputError(
                    f"{loaded.name} prepares skills with side files, which an audit cannot "
                    "install for an agent program. Choose another executor."
                )
            made[task] = drafts.items(own)

        async def recall() -> None:
            for task in dict.fromkeys(tasks):
                try:
                    await prepare(None, task)
                except _UnboughtError as error:
                    waiting[task] = error.request

        with TemporaryDirectory(prefix="skillrc-") as scratch:
            drafts = DraftReader(Path(scratch), count, loaded.recipe.skill_tokens)
            if fault := DraftReader(Path(scratch), len, 10**9).fault(loaded.skill):
                raise InputError(f"{loaded.name} is no valid checkpoint. {fault}")
            asyncio.run(recall())
            requests = {task: it for task, it in waiting.items() if it}
            if waiting and not buy:
                self._foresee(loaded, len(waiting), list(requests.values()))
                stand_in = drafts.items(loaded.skill) if self._design.dry_run else _STAND_IN
                made |= dict.fromkeys(waiting, stand_in)
            elif waiting:
                self._say(f"{loaded.name}: preparing a skill for each of {len(waiting)} task(s).")
                with self._buying(loaded) as (refiner, left):
                    refiner.work_through(requests, prepare, self._design.concurrency, left)
        return [made[task] for task in tasks]

    def _foresee(self, loaded: Loaded, tasks: int, requests: list[Request]) -> None:
        self.has_work, calls = True, "their embeddings"
        if requests:
            refiner = self._named_refiner(loaded)
            costs = [most_cost(refiner, request) for request in requests]
            most = "cost unknown" if None in costs else f"up to ${sum(filter(None, costs)):.4f}"
            calls = f"{len(requests)} call(s) to the refiner, {most} unless replies are malformed"
        elif not self._design.dry_run:
            build("embeddings", loaded.embeddings).identity()
        if self._design.dry_run:
            self._say(
                f"Note: {loaded.name} must first prepare skills for {tasks} task(s), which takes "
                f"{calls}. Here its own text stands in for them."
            )

    def _named_refiner(self, loaded: Loaded) -> ExecutorDesign:
        if self._refiner is None:
            raise InputError(
                f"{loaded.name} has a model write each task's skill. Name that model, as with "
                "refiner=gpt. To repeat evolution, name the refiner that evolved it."
            )
        return self._refiner

    @contextmanager
    def _buying(self, loaded: Loaded) -> Iterator[tuple[StandaloneCaller, float]]:
        def left() -> float:
            return (
                (self._design.max_cost or math.inf) - self.unbooked - spent_so_far(self._design)[0]
            )

        if left() <= 0:
            raise CappedError
        refiner = StandaloneCaller(REFINER, self._named_refiner(loaded), self._design.folder)
        with self._gently():
            refiner.check()
            for note in refiner.settled.notes:
                self._say(f"Note: {note}")
            yield refiner, left()

    async def _complete(
        self, caller: Caller | None, request: Request, is_usable: Callable[[Reply], bool]
    ) -> Reply | None:
        key = f"prepare_{digest(self._writer, request.system, request.user)}"
        if key not in self._replies:
            if caller is None:
                raise _UnboughtError(request)
            self._replies[key] = (await buy_reply(caller, key, request)).reply
        if (reply := self._replies[key]) == DECLINED:
            return None
        is_usable(reply)
        return reply

    @cached_property
    def _writer(self) -> object:
        """The refiner's identity before any probe adjusts it, which a dry run cannot know."""
        with suppress(*[InputError] * self._design.dry_run):
            return self._refiner and self._refiner.identity()
        return None
