"""Holds the jobs of a launch to `max_cost`."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, chain

from skillrc.store.folder import StudyFolder
from skillrc.store.locks import is_held, job_lock, locked_file
from skillrc.store.log import parse_record
from skillrc.store.records import Call, Fault, Record

_POLL_SECONDS = 0.05


class Claim(Record):
    """What one job has spent and reserved, in dollars."""

    job: int
    spent: float
    claimed: float
    """It may spend up to here, and no other job may count on that money."""
    next_task: int = 0
    """The step that it plays next."""
    typical: float | None = None
    """For an episode."""
    dearest: float | None = None
    worst: float | None = None


class Ledger:
    """The jobs' claims, in one file that is read and added to under a lock, so NFS is current."""

    def __init__(self, folder: StudyFolder, launch: int) -> None:
        self._folder, self._name = folder, f"ledger-{launch:04d}"
        self._claims: dict[int, Claim] = {}
        self._offset = 0

    @contextmanager
    def open(self) -> Iterator[dict[int, Claim]]:
        """Yields each job's newest claim. Those that the block replaces are written down."""
        with locked_file(self._folder, self._name) as file:
            assert file
            file.seek(self._offset)
            for line in file:
                if claim := parse_record(Claim, line, self._folder.path):
                    self._claims[claim.job] = claim
            self._offset = file.tell()
            claims = dict(self._claims)
            yield claims
            for job, claim in claims.items():
                if claim != self._claims.get(job):
                    # A new line first, in case a kill tore the one before.
                    file.write(b"\n" + claim.model_dump_json().encode())


class CostCap:
    """Base class of the limits on spending. It sets none."""

    async def admits(self, step: int) -> bool:
        """Whether the job may start this step."""
        return True

    async def allows_call(self) -> bool:
        return True

    def spend(self, dollars: float) -> None:
        pass

    def end_episode(self, dollars: float | None) -> None:
        """Notes an episode's cost, which is None unless it finished."""

    def reach(self, step: int) -> None:
        """Notes that the job has nothing left to play before this step."""

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Share:
    """What one job has left to play."""

    executor: str
    episodes: Sequence[int]
    """For each of the plan's steps."""
    price: float
    """Only to guess one executor's costs from another's."""


@dataclass
class Experience:
    """What one job's episodes and calls have cost."""

    most_calls: int
    episodes: list[float] = field(default_factory=list)
    dearest_call: float | None = None
    fewest: int = 0
    """The episodes that it takes to tell, where the last of a task's pays for its duels."""

    def __post_init__(self) -> None:
        self._total, self.dearest = sum(self.episodes), max(self.episodes, default=None)

    def add(self, dollars: float) -> None:
        self.episodes.append(dollars)
        self._total, self.dearest = self._total + dollars, max(dollars, self.dearest or 0)

    @property
    def typical(self) -> float | None:
        return self._total / len(self.episodes) if self.episodes else None

    @property
    def worst(self) -> float | None:
        """The cost of an episode that runs to its limit."""
        if len(self.episodes) < self.fewest:
            return None
        if self.dearest_call is None:
            return self.dearest
        return max(self.dearest_call * self.most_calls, self.dearest or 0)


class SharedCap(CostCap):
    """Holds one job to its part of `max_cost`.

    No call starts unless the job has claimed money for it, so only calls in flight can pass the
    cap. No step starts unless all its arms can be paid for, and every other job can get as far.
    """

    def __init__(
        self,
        folder: StudyFolder,
        launch: int,
        job: int,
        shares: Sequence[Share],
        dollars: float,
        spent: float,
        experience: Experience,
        stopping: asyncio.Event,
    ) -> None:
        """`dollars` is for the whole launch. `spent` is by this job, before it was requeued."""
        self._folder, self._launch, self._job, self._shares = folder, launch, job, shares
        self._dollars, self._experience, self._stopping = dollars, experience, stopping
        self._ledger = Ledger(folder, launch)
        self._before = [[0, *accumulate(share.episodes)] for share in shares]
        self._spent = self._claimed = spent
        self._next_step = self._playing = 0

    async def admits(self, step: int) -> bool:
        self._next_step = step
        return await self._decide(lambda others: self._admit(step, others))

    async def allows_call(self) -> bool:
        if self._spent < self._claimed or not self._shares[self._job].price:
            return True
        return await self._decide(self._claim_more)

    def spend(self, dollars: float) -> None:
        self._spent += dollars
        self._experience.dearest_call = max(dollars, self._experience.dearest_call or 0)

    def end_episode(self, dollars: float | None) -> None:
        self._playing = max(0, self._playing - 1)
        if dollars is not None:
            self._experience.add(dollars)

    def reach(self, step: int) -> None:
        self._next_step = step

    def close(self) -> None:
        self._claimed = self._spent
        with self._ledger.open() as claims:
            claims[self._job] = self._claim()

    async def _decide(self, decide: Callable[[dict[int, Claim]], bool | None]) -> bool:
        """`decide` gives None while the answer depends on episodes that are still being played."""
        while not self._stopping.is_set():
            with self._ledger.open() as claims:
                answer = decide({job: it for job, it in claims.items() if job != self._job})
                claims[self._job] = self._claim()
            if answer is not None:
                return answer
            await asyncio.sleep(_POLL_SECONDS)
        return False

    def _admit(self, step: int, others: dict[int, Claim]) -> bool | None:
        capped_at = self._folder.capped_at(self._launch)
        if capped_at is not None and step >= capped_at:
            return False
        share = self._shares[self._job]
        episodes, wanted = share.episodes[step], 0.0
        if share.price:
            if (claim := self._claim_for(step, others)) is None:
                return None
            if claim < 0:
                self._folder.mark_capped(self._launch, step)
                return False
            wanted = claim
        self._claimed = max(self._claimed, self._spent) + wanted
        self._next_step, self._playing = step + 1, self._playing + episodes
        return True

    def _claim_for(self, step: int, others: dict[int, Claim]) -> float | None:
        """The dollars to hold for this step. Negative if it does not fit, None if that is open."""
        share = self._shares[self._job]
        alike = [it for it in others.values() if self._shares[it.job].executor == share.executor]
        known = [self._claim(), *alike]
        worst = max((it.worst for it in known if it.worst is not None), default=None)
        self._claimed = min(self._claimed, self._spent + self._playing * (worst or self._claimed))
        room = self._unclaimed(others) - self._for_others(step, others)
        if worst is None:
            # Only playing will tell, and one step of this executor is enough for that.
            if self._playing or self._others_will_tell(step, others, share.executor):
                return None
            if room > 0:
                return room / len(self._shares)
        elif share.episodes[step] * worst <= room:
            return share.episodes[step] * worst
        if self._playing or self._others_will_tell(step, others):
            return None
        # With nothing else in play, less will do: enough for dear episodes, or for all the rest.
        dearest = max(it.dearest or 0 for it in known)
        rest = sum(share.episodes[step:]) * self._expected(self._job, others)[0]
        rest += self._for_others(len(share.episodes) - 1, others)
        fits = share.episodes[step] * dearest <= room or rest <= self._unclaimed(others)
        return room if fits and room > 0 else -1

    def _claim_more(self, others: dict[int, Claim]) -> bool | None:
        if self._spent < self._claimed:
            return True
        if (room := self._unclaimed(others)) > 0:
            self._claimed = self._spent + min(room, self._experience.worst or room / 1000)
            return True
        if self._others_will_tell(0, others):
            return None
        self._folder.mark_capped(self._launch, self._next_step)
        self._stopping.set()
        return False

    def _unclaimed(self, others: dict[int, Claim]) -> float:
        taken = sum(max(it.spent, it.claimed) for it in others.values())
        return self._dollars - taken - max(self._spent, self._claimed)

    def _for_others(self, step: int, others: dict[int, Claim]) -> float:
        """What the other jobs will need to get through this step too."""
        total = 0.0
        for job, before in enumerate(self._before):
            claim = others.get(job)
            episodes = before[step + 1] - before[min(claim.next_task if claim else 0, step + 1)]
            if job != self._job and episodes:
                typical, dearest = self._expected(job, others)
                total += episodes * typical + max(self._shares[job].episodes) * (dearest - typical)
        return total

    def _expected(self, job: int, others: dict[int, Claim]) -> tuple[float, float]:
        for known in filter(None, (others.get(job), self._claim(), *others.values())):
            price = self._shares[known.job].price
            if price and known.typical is not None and known.dearest is not None:
                scale = self._shares[job].price / price
                return known.typical * scale, known.dearest * scale
        return 0, 0

    def _others_will_tell(
        self, step: int, others: dict[int, Claim], executor: str | None = None
    ) -> bool:
        """Whether a running job may yet give money back, or has earlier steps to play."""
        for job, before in enumerate(self._before):
            claim, share = others.get(job), self._shares[job]
            if not share.price or executor not in (None, share.executor):
                continue
            holds = claim is not None and claim.claimed > claim.spent
            lags = before[step] > before[claim.next_task if claim else 0]
            if job != self._job and (holds or lags) and is_held(self._folder, job_lock(job)):
                return True
        return False

    def _claim(self) -> Claim:
        return Claim(
            job=self._job,
            spent=self._spent,
            claimed=self._claimed,
            next_task=self._next_step,
            typical=self._experience.typical,
            dearest=self._experience.dearest,
            worst=self._experience.worst,
        )


class PooledCap(CostCap):
    """For jobs whose work is not known beforehand: all draw on one sum, call by call."""

    def __init__(
        self, folder: StudyFolder, launch: int, job: int, dollars: float, stopping: asyncio.Event
    ) -> None:
        self._folder, self._launch, self._job = folder, launch, job
        self._dollars, self._stopping, self._ledger = dollars, stopping, Ledger(folder, launch)
        before_a_requeue = chain(*(folder.reader(kind, launch, job) for kind in (Call, Fault)))
        self._spent = sum(record.dollars for record in before_a_requeue)

    async def allows_call(self) -> bool:
        if self._spent_by_all() < self._dollars:
            return True
        self._folder.mark_capped(self._launch, 0)
        self._stopping.set()
        return False

    def spend(self, dollars: float) -> None:
        self._spent += dollars

    def close(self) -> None:
        self._spent_by_all()

    def _spent_by_all(self) -> float:
        with self._ledger.open() as claims:
            claims[self._job] = Claim(job=self._job, spent=self._spent, claimed=self._spent)
            return sum(claim.spent for claim in claims.values())
