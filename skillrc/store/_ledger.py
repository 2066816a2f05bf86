"""How the jobs of a launch share what `max_cost` leaves them."""

from collections.abc import Iterator
from contextlib import contextmanager

from skillrc.store._folder import StudyFolder
from skillrc.store._locks import locked_file
from skillrc.store._log import parse_record
from skillrc.store._records import Record


class Claim(Record):
    """A job's standing, in dollars."""

    job: int
    spent: float
    claimed: float
    """It may spend up to here, and no other job may count on that money."""
    next_task: int = 0
    typical: float | None = None
    """For an episode."""
    dearest: float | None = None
    worst: float | None = None


class Ledger:
    """One file, read and added to under its own lock, which makes it current on NFS too."""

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
