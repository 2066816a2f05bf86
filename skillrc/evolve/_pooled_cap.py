"""`max_cost` for jobs whose work is not known beforehand: all draw on one sum, call by call."""

import asyncio
from itertools import chain

from skillrc.store._folder import StudyFolder
from skillrc.store._ledger import Claim, Ledger
from skillrc.store._records import Call, Fault
from skillrc.study._cap import Cap


class PooledCap(Cap):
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
