"""One method's job: No Skill first, and then, round by round, learn, freeze and score."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from itertools import starmap
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import get_args

from skillrc.base.errors import InputError, UnfinishedError
from skillrc.base.settings import build
from skillrc.engine.budget import CostCap, PooledCap
from skillrc.engine.open_files import calls_that_fit
from skillrc.engine.recorder import Recorder, chief_reason
from skillrc.envs.protocol import Task
from skillrc.evolve.bench import Account, BudgetSpentError, MethodsBench, Workbench
from skillrc.evolve.checkpoints import Checkpoints
from skillrc.evolve.drafts import DraftReader
from skillrc.evolve.embeddings import Embeddings
from skillrc.evolve.lab import Gate, Lab
from skillrc.evolve.purchases import DIVERGED, Purchases
from skillrc.executors.protocol import StoppedError
from skillrc.skills.placebo import Placebo, TokenMeter
from skillrc.skills.skill import join
from skillrc.store.evolution import SPLITS, Decision, Draft, Round, split_of, unscored
from skillrc.store.folder import StudyFolder
from skillrc.store.locks import lock
from skillrc.store.plan import Plan
from skillrc.store.records import Doubt, now
from skillrc.study.design import Design

_POLL_SECONDS = 0.1
_ENDED = "The method stopped by its own rule."


async def run_method(folder: StudyFolder, launch: int, job: int) -> None:
    with TemporaryDirectory(prefix="skillrc-") as scratch, suppress(StoppedError):
        try:
            await _Evolution(folder, launch, job, Path(scratch)).run()
        except InputError as error:
            # As when the embeddings' endpoint is down. It is no crash, and a resume mends it.
            raise UnfinishedError(str(error)) from None


def starting_skill(plan: Plan) -> Draft:
    return Draft(body=join(plan.block(plan.cells[-1].sent[0])))


class _Evolution:
    def __init__(self, folder: StudyFolder, launch: int, number: int, scratch: Path) -> None:
        record = folder.launch(launch)
        design, job = Design.model_validate(record.design), record.jobs[number]
        assert design.evolution
        assert job.method
        self._folder, self._plan, self._name = folder, record.plan, job.method
        self._rounds, self._settings = design.evolution.rounds, design.evolution.settings
        self._stopping = asyncio.Event()
        executor, cap = design.executors[job.executor], CostCap()
        if design.max_cost:
            left = design.max_cost - record.spent_before
            cap = PooledCap(folder, launch, number, left, self._stopping)
        # While one job plays No Skill the others wait, so it may use their calls too.
        lanes = min(design.concurrency, executor.job_concurrency or design.concurrency)
        called = design.called_by(job.executor)
        lanes = calls_that_fit(called.values(), lanes)
        self._share = min(job.concurrency, lanes)
        alone = job.model_copy(update={"concurrency": lanes})
        self._recorder = Recorder(folder, launch, number, alone, called, cap, self._stopping)
        self._purchases = Purchases(
            self._recorder, job.executor, self._settings.trace_characters, lanes
        )
        self._count = executor.token_counter()
        self._bench = Workbench(
            job.method,
            build("method", design.evolution.methods[job.method]),
            design,
            record.plan,
            self._recorder,
            self._purchases,
            DraftReader(scratch, self._count, self._settings.skill_tokens),
            Embeddings(design.evolution.embeddings, folder, job.method),
        )
        self._checkpoints = Checkpoints(
            folder, record.plan, job.method, self._bench.method, design.cells[-1].skill
        )
        self._account = Account(self._settings)
        self._decisions: list[Decision] = []
        self._left_out: set[int] = set()
        """The places of the tasks that were set aside before the first round."""

    async def run(self) -> None:
        self._checkpoints.restore()
        async with self._recorder.running():
            try:
                self._bench.confirm_unchanged()
                await self._play_the_plan()
                self._purchases.use_lanes(self._share)
                await self._play_rounds()
            finally:
                self._stopping.set()
                await self._purchases.settle()

    async def _play_the_plan(self) -> None:
        while not self._stopping.is_set():
            with lock(self._folder, "baseline", wait=False) as ours:
                if ours:
                    try:
                        return await self._play_what_is_missing()
                    except BaseException:
                        self._stopping.set()
                        await self._purchases.settle()
                        raise
            await asyncio.sleep(_POLL_SECONDS)
        raise StoppedError

    async def _play_what_is_missing(self) -> None:
        plan, design = self._plan, self._bench.design
        self._purchases.load(self._folder, self._bench.is_ours)
        players = [design.player(cell) for cell in design.cells]
        played = await asyncio.gather(
            *(
                self._purchases.episode(
                    key, repeat, players[cell], plan.tasks[n], plan.block(plan.cells[cell].sent[n])
                )
                for key, cell, n, repeat, _ in plan.slots()
            )
        )
        slots = zip(plan.slots(), played, strict=True)
        self._left_out = {slot.task for slot, it in slots if it.episode.score is None}
        self._set_aside(self._left_out)
        self._purchases.learning = True

    def _set_aside(self, places: set[int]) -> None:
        """Sets aside the tasks at `places`, which have no score, unless a split would be empty."""
        if rejected := self._purchases.rejected:
            rounds = (
                it for name in self._plan.methods for it in self._folder.rounds(self._plan, name)
            )
            places = places | unscored(it.scores for it in rounds)
            kept = {split_of(task) for n, task in enumerate(self._plan.tasks) if n not in places}
            for split in (it for it in SPLITS if it not in kept):
                cause = chief_reason(rejected)
                raise UnfinishedError(f"The server rejected every task of {split}. {cause}")
        # A round must not outlive, in a power cut, the replies that a resume needs for it.
        self._recorder.sync()
        self._purchases.set_aside(self._folder)

    async def _play_rounds(self) -> None:
        stored = self._folder.rounds(self._plan, self._name)
        last = stored[-1] if stored else await self._freeze(0, Draft())
        methods = MethodsBench(
            self._bench, self._account, self._settings.trace_characters, self._left_out
        )
        methods.stand_on(self._plan.cells[-1].keys, self._left_out)
        async with aclosing(self._bench.method.evolve(self._lab(methods, stored))) as checkpoints:
            for number in range(last.number + 1 if last.stopped else 1, self._rounds + 1):
                methods.round, self._purchases.replaying = number, number < len(stored)
                self._decisions.clear()
                skill, stopped = (None, last.stopped) if last.stopped else await _next(checkpoints)
                if self._purchases.replaying:
                    if skill != stored[number].skill:
                        raise UnfinishedError(DIVERGED)
                elif skill is None:
                    last = await self._carry_forward(number, last, stopped)
                else:
                    last = await self._freeze(number, skill)
                ended = stored[number] if self._purchases.replaying else last
                methods.stand_on(ended.episodes, unscored([ended.scores]))

    async def _carry_forward(self, number: int, last: Round, stopped: str | None) -> Round:
        if last.stopped or (last.number and stopped != _ENDED):
            record = last.model_copy(update={"number": number, "stopped": stopped, "decisions": ()})
            self._set_aside(set())
            return self._store(record)
        skill = last.skill if last.number else starting_skill(self._plan)
        return await self._freeze(number, skill, stopped)

    async def _freeze(self, number: int, skill: Draft, stopped: str | None = None) -> Round:
        bench = self._bench
        if fault := bench.drafts.fault(skill):
            raise UnfinishedError(f"{self._name} gave a checkpoint that is no valid skill. {fault}")

        async def score(place: int, task: Task) -> tuple[str, float | None, int | None]:
            if place in self._left_out:
                return "", None, None
            own = (await bench.prepare(skill, task)).skill
            keys = [bench.key(own, task, repeat) for repeat in range(self._plan.repeats)]
            played = [await bench.play(key, own, task, n) for n, key in enumerate(keys)]
            known = [it.episode.score for it in played if it.episode.score is not None]
            mean = fmean(known) if len(known) == len(played) else None
            return keys[0].removesuffix("-0"), mean, bench.drafts.tokens(own)

        counts = stopped in (None, _ENDED)
        effort, decisions = self._account.effort, tuple(self._decisions)
        scored = await asyncio.gather(*starmap(score, enumerate(self._plan.tasks)))
        keys, scores, sizes = zip(*scored, strict=True)
        self._set_aside(unscored([scores]))
        record = Round(
            method=self._name,
            number=number,
            ended=now(),
            skill=skill,
            skill_tokens=round(fmean(it for it in sizes if it is not None)),
            episodes=keys,
            scores=scores,
            stopped=stopped,
            **{"effort": effort, "decisions": decisions} if counts else {},
        )
        return self._store(record)

    def _store(self, record: Round) -> Round:
        self._folder.add_round(self._plan, record)
        self._checkpoints.add(record)
        return record

    def _lab(self, methods: MethodsBench, stored: list[Round]) -> Lab:
        splits = {case: split_of(task) for case, task in methods.tasks.items()}
        return Lab(
            methods.complete,
            self._bench.embed,
            self._bench.drafts.fault,
            train=tuple(case for case in splits if splits[case] == "train"),
            validation=tuple(case for case in splits if splits[case] == "validation"),
            start=starting_skill(self._plan),
            _bench=methods,
            _seed=self._plan.seed,
            _record=self._decisions.append,
            _gate=self._gate(methods, stored) if self._settings.gate else None,
        )

    def _gate(self, methods: MethodsBench, stored: list[Round]) -> Gate:
        from skillrc.evolve.gate import PlaceboGate

        # Format 1 knew no doubt, and replaced no fact. Its decisions stand, also in the round
        # that it may have begun.
        unguarded = max((it.number + 1 for it in stored if it.format == 1), default=0)
        placebo = Placebo(TokenMeter([self._count]), self._plan.seed)

        def scramble(lines: Sequence[str], text: str) -> Sequence[str]:
            return placebo.of(lines, skill=(text,), only_shuffle=methods.round <= unguarded)

        return PlaceboGate(
            self._settings.gate_alpha,
            scramble,
            lambda: self._plan.analysis.trust if methods.round > unguarded else get_args(Doubt),
        )


async def _next(checkpoints: AsyncGenerator[Draft]) -> tuple[Draft | None, str | None]:
    """The next checkpoint, or why there is none."""
    try:
        return await anext(checkpoints), None
    except StopAsyncIteration:
        return None, _ENDED
    except BudgetSpentError as error:
        return None, str(error)
