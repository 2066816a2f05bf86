"""Replays: earlier episodes that count only once a sample of them has come out the same again."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.store.log import R, Reader, parse_record
from skillrc.store.records import Call, Episode, Frozen, Record, Transcript, attempt_of

COPIES = 9999
"""In a log's name, the job number of records that were copied from another study."""
Played = TypeVar("Played", bound=Episode | Transcript | Call)


class Before(Frozen):
    """How an attempt went the first time."""

    scores: dict[str, float | None]
    """By key, since it may have been graded in several ways."""
    replies: tuple[str, ...]
    """A hash of each."""


class Replay(Record):
    """One executor's earlier attempts that a launch would pair with new ones."""

    executor: str
    launch: int
    sample: dict[str, Before]
    """The attempts that are played again. Their new episodes take the place of the old."""
    rest: tuple[str, ...]
    """The attempts that wait for the finding."""
    models: tuple[str, ...]
    """As the server reported them at the time."""


class Finding(Record):
    """What a replay found. It is written once."""

    at: str
    replayed: int
    changed: int
    other_model: bool
    paused: bool
    """Whether the sample was begun too long ago to speak of the server as it is."""

    @property
    def moved(self) -> bool:
        return bool(self.changed or self.other_model or self.paused)


class Replays:
    """A study's replays by number, and which of its records they put out of use."""

    def __init__(self, study: Path) -> None:
        self._folder = study / "replays"
        self.all: dict[int, Replay] = {}
        self.findings: dict[int, Finding] = {}
        self._of_attempt: dict[str, list[int]] = {}
        self.update()

    def update(self) -> None:
        while replay := self._read(Replay, f"{(number := len(self.all) + 1):04d}.json"):
            self.all[number] = replay
            for attempt in (*replay.sample, *replay.rest):
                self._of_attempt.setdefault(attempt, []).append(number)
        for number in self.open:
            if finding := self._read(Finding, f"{number:04d}.finding.json"):
                self.findings[number] = finding

    def add(self, replay: Replay) -> None:
        self._write(replay, f"{len(self.all) + 1:04d}.json")

    def decide(self, number: int, finding: Finding) -> None:
        self._write(finding, f"{number:04d}.finding.json")

    @property
    def open(self) -> dict[int, Replay]:
        return {number: it for number, it in self.all.items() if number not in self.findings}

    @property
    def attempts(self) -> set[str]:
        return set(self._of_attempt)

    @property
    def waiting(self) -> set[str]:
        """The attempts that are neither to be used nor to be bought, until there is a finding."""
        return {attempt for replay in self.open.values() for attempt in replay.rest}

    @property
    def kept(self) -> set[str]:
        steady = (self.all[number] for number, it in self.findings.items() if not it.moved)
        return {attempt for replay in steady for attempt in replay.rest}

    def counts(self, key: str, log: Path) -> bool | None:
        """Whether a record of this episode, in this log, is in use. None while that is open."""
        if not self.all:
            return True
        attempt, (launch, job) = attempt_of(key), writer_of(log)
        answer: bool | None = True
        for number in self._of_attempt.get(attempt, ()):
            replay, finding = self.all[number], self.findings.get(number)
            if launch < replay.launch or job == COPIES:
                if attempt in replay.sample or (finding and finding.moved):
                    return False
                answer = answer if finding else None
        return answer

    def _write(self, record: Record, name: str) -> None:
        write_atomically(self._folder / name, record.model_dump_json() + "\n")
        self.update()

    def _read(self, kind: type[R], name: str) -> R | None:
        try:
            record = parse_record(kind, (path := self._folder / name).read_bytes(), path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if record is None:
            raise InputError(f"{path} is damaged. Restore it from a copy.")
        return record


def writer_of(log: Path) -> tuple[int, int]:
    """The launch and the job that wrote a log. Zeros if it was renamed."""
    launch, job, *_ = *log.name.split("-"), ""
    return (int(launch), int(job)) if launch.isdecimal() and job.isdecimal() else (0, 0)


class ReaderInUse(Reader[Played]):
    """Skips what a replay has replaced. What waits for a finding comes in a pass after that."""

    def __init__(self, folder: Path, kind: type[Played]) -> None:
        super().__init__(folder, kind)
        self._replays = Replays(folder.parent)
        self._waiting: list[tuple[Path, Played]] = []
        self._findings = 0

    def __iter__(self) -> Iterator[Played]:
        self._replays.update()
        if self._findings != len(self._replays.findings):
            self._findings = len(self._replays.findings)
            waiting, self._waiting = self._waiting, []
            for self.log, record in waiting:
                if self._counts(record):
                    yield record
        yield from filter(self._counts, super().__iter__())

    def _counts(self, record: Played) -> bool:
        played: Episode | Transcript | Call = record
        key = played.key if isinstance(played, Episode) else played.episode
        if (counts := self._replays.counts(key, self.log)) is None:
            self._waiting.append((self.log, record))
        return bool(counts)
