from dataclasses import dataclass
from pathlib import Path

from skillrc._base.atomic import write_atomically
from skillrc._base.errors import InputError
from skillrc.store._log import R, Reader, Writer, parse_record
from skillrc.store._plan import Launch, Plan
from skillrc.store._records import Call, Episode, Record, Transcript

_LOGS: dict[type[Record], str] = {Call: "calls", Episode: "episodes", Transcript: "transcripts"}


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def plan(self) -> Plan | None:
        """The newest plan. It contains every episode that was bought under those before it."""
        number = self._newest("plans")
        if not number:
            return None
        plan = self._read(Plan, "plans", number)
        if plan.hash != plan.expected_hash():
            raise InputError(
                f"{self._numbered('plans', number)} was edited after it was frozen. Restore it."
            )
        return plan

    def require_plan(self) -> Plan:
        if plan := self.plan():
            return plan
        raise InputError(f"{self.path} is not a study. Name a folder such as outputs/quickstart.")

    def add_plan(self, plan: Plan) -> None:
        self._add(plan.sealed(), "plans")

    def launch(self, number: int) -> Launch:
        return self._read(Launch, "launches", number)

    def add_launch(self, launch: Launch) -> int:
        return self._add(launch, "launches")

    def newest_launch(self) -> int:
        return self._newest("launches")

    def request_stop(self, launch: int) -> None:
        self._numbered("launches", launch).with_suffix(".stop").touch()

    def stop_requested(self, launch: int) -> bool:
        return self._numbered("launches", launch).with_suffix(".stop").exists()

    def reader(self, kind: type[R]) -> Reader[R]:
        return Reader(self.path / _LOGS[kind], kind)

    def writer(self, kind: type[R], launch: int, job: int) -> Writer[R]:
        return Writer(self.path / _LOGS[kind], f"{launch:04d}-{job:03d}")

    def episodes(self) -> dict[str, Episode]:
        """By key: the first attempt that finished, or else the last."""
        episodes: dict[str, Episode] = {}
        for episode in self.reader(Episode):
            if episode.key not in episodes or not episodes[episode.key].finished:
                episodes[episode.key] = episode
        return episodes

    def finished_keys(self) -> set[str]:
        return {episode.key for episode in self.reader(Episode) if episode.finished}

    def _numbered(self, folder: str, number: int) -> Path:
        return self.path / folder / f"{number:04d}.json"

    def _newest(self, folder: str) -> int:
        stems = (path.stem for path in (self.path / folder).glob("*.json"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def _add(self, record: Record, folder: str) -> int:
        number = self._newest(folder) + 1
        write_atomically(self._numbered(folder, number), record.model_dump_json() + "\n")
        return number

    def _read(self, kind: type[R], folder: str, number: int) -> R:
        path = self._numbered(folder, number)
        if record := parse_record(kind, path.read_bytes(), path):
            return record
        raise InputError(f"{path} is damaged. Restore it from a copy.")
