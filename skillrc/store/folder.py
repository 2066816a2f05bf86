"""`StudyFolder`: where each record of a study lies, and how it is read and added."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest
from skillrc.base.version import __version__, is_later
from skillrc.store.attribution import Pruning
from skillrc.store.evolution import Embedding, Round
from skillrc.store.log import R, Reader, Writer, parse_record
from skillrc.store.plan import Launch, Look, Notice, Plan
from skillrc.store.records import (
    JUDGE_PROBE,
    Call,
    Capped,
    Charge,
    Episode,
    Fault,
    Probe,
    Probed,
    Record,
    SetAside,
    Stop,
    Transcript,
    attempt_of,
)
from skillrc.store.replays import ReaderInUse, Replays

_LOGS: dict[type[Record], str] = {
    Call: "calls",
    Fault: "faults",
    Probe: "probes",
    Episode: "episodes",
    Transcript: "transcripts",
    Embedding: "embeddings",
}
_NUMBER = "[0-9]" * 4
_MOST_NAMED = 5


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
            raise _unreadable(self._numbered("plans", number), "was edited after it was frozen")
        return plan

    def plans(self) -> list[Plan]:
        """All that the study has had, from the first."""
        return [self._read(Plan, "plans", n + 1) for n in range(self._newest("plans"))]

    def binding_plan(self) -> Plan | None:
        """The plan, once something was bought under it. Until then it may be replaced."""
        bought = (it for it in self.reader(Call) if not it.episode.startswith(JUDGE_PROBE))
        return self.plan() if any(bought) or self.ever_finished() else None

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

    def request_stop(self, launch: int, reason: str = "") -> None:
        """Asks a launch's jobs to stop. The first reason stays. It works on a full disk."""
        with suppress(FileExistsError):
            self._mark(launch, "stop").touch(exist_ok=False)
            note = Stop(reason=reason.encode(errors="replace").decode())
            with suppress(OSError):
                self.write_note(launch, "stop", note)

    def stop_requested(self, launch: int) -> bool:
        return self._mark(launch, "stop").exists()

    def is_wanted(self, launch: int) -> bool:
        """False for a job that starts late, after its launch was stopped or taken over."""
        return self.newest_launch() == launch and not self.stop_requested(launch)

    def stop_reason(self, launch: int) -> str:
        return note.reason if (note := self.read_note(launch, "stop", Stop)) else ""

    def mark_capped(self, launch: int, task: int) -> None:
        if (earlier := self.capped_at(launch)) is None or task < earlier:
            self.write_note(launch, "capped", Capped(task=task))

    def capped_at(self, launch: int) -> int | None:
        return note.task if (note := self.read_note(launch, "capped", Capped)) else None

    def write_note(self, launch: int, name: str, note: Record) -> None:
        write_atomically(self._mark(launch, name), note.model_dump_json() + "\n")

    def read_note(self, launch: int, name: str, kind: type[R]) -> R | None:
        try:
            return parse_record(kind, (path := self._mark(launch, name)).read_bytes(), path)
        except FileNotFoundError:
            return None

    def notes(self, launch: int, prefix: str, kind: type[R]) -> list[R]:
        paths = sorted((self.path / "launches").glob(f"{launch:04d}.{prefix}*"))
        return list(filter(None, (parse_record(kind, path.read_bytes(), path) for path in paths)))

    def probed(self, plan: Plan) -> Probed | None:
        """The probes that the plan's judge has passed in its role. They belong to no launch."""
        return self.read_note(0, _probes_of(plan), Probed)

    def set_probed(self, plan: Plan, probed: Probed) -> None:
        self.write_note(0, _probes_of(plan), probed)

    def reader(self, kind: type[R], launch: int | None = None, job: int = 0) -> Reader[R]:
        """A reader of one kind of record: of the whole study, or of one job.

        Of the whole study's episodes and transcripts, it gives those that are in use.
        """
        if launch is None and kind in (Episode, Transcript):
            return ReaderInUse(self.path / _LOGS[kind], kind)  # type: ignore[type-var]
        prefix = "" if launch is None else f"{launch:04d}-{job:03d}-"
        return Reader(self.path / _LOGS[kind], kind, prefix)

    def replies(self) -> Reader[Call]:
        """The calls that are in use. `reader` gives all that were paid for."""
        return ReaderInUse(self.path / _LOGS[Call], Call)

    def ever_finished(self) -> set[str]:
        """The keys of all finished episodes, in use or not."""
        return {it.key for it in Reader(self.path / _LOGS[Episode], Episode) if it.finished}

    def replays(self) -> Replays:
        return Replays(self.path)

    def writer(self, kind: type[R], launch: int, job: int = 0) -> Writer[R]:
        return Writer(self.path / _LOGS[kind], f"{launch:04d}-{job:03d}")

    def charges(self) -> Iterator[Charge]:
        for kind in (Call, Fault, Probe):
            yield from self.reader(kind)

    def log_problems(self) -> list[Notice]:
        """What is damaged in the logs, and what is there twice. It reads them all."""
        damage, copies = [], []
        for kind, name in _LOGS.items():
            deque(reader := self.reader(kind), maxlen=0)
            for path, lines in reader.damaged.items():
                more = f" and {len(lines) - 1:,} more" * (len(lines) > 1)
                damage.append(f"{name}/{path.name} (line {min(lines):,}{more})")
            for writer, count in reader.lost.items():
                unreadable = sum(len(it) for at, it in reader.damaged.items() if writer in at.name)
                if (gone := count - unreadable) > 0:
                    damage.append(f"{name}/*-{writer}.jsonl ({gone:,} line(s) are gone)")
            copies += [f"{name}/{it.name} ({n:,} line(s))" for it, n in reader.copied.items()]
        notices = []
        if damage:
            message = (
                f"{self.path.name} has damaged logs: {_first_few(damage)}. Restore them from a "
                "copy. Or else a resume plays again any episode that they leave unfinished, "
                "and the count and cost of calls stay short of those lines."
            )
            notices.append(Notice(kind="damaged_logs", message=message))
        if copies:
            message = (
                f"{self.path.name} has logs that repeat other lines: {_first_few(copies)}. Each "
                "record counts once."
            )
            notices.append(Notice(kind="copied_logs", message=message))
        return notices

    def episodes(self) -> dict[str, Episode]:
        """By key: the first attempt that finished, or else the last."""
        episodes: dict[str, Episode] = {}
        for episode in self.reader(Episode):
            if episode.key not in episodes or not episodes[episode.key].finished:
                episodes[episode.key] = episode
        return episodes

    def rounds(self, plan: Plan, method: str) -> list[Round]:
        """A method's stored rounds, from round 0 on."""
        place = _rounds_of(plan, method)
        return [self._read(Round, place, n) for n in range(self._rounds_stored(plan, method))]

    def _rounds_stored(self, plan: Plan, method: str) -> int:
        return len(list((self.path / _rounds_of(plan, method)).glob(f"{_NUMBER}.json")))

    def rounds_left(self, plan: Plan) -> dict[str, int]:
        """By method. Empty for a study without rounds."""
        stored = partial(self._rounds_stored, plan)
        return {it: max(0, plan.rounds + 1 - max(1, stored(it))) for it in plan.methods}

    def add_round(self, plan: Plan, record: Round) -> None:
        path = self._numbered(_rounds_of(plan, record.method), record.number)
        write_atomically(path, record.model_dump_json() + "\n")

    def set_rounds_aside(self) -> None:
        if (rounds := self.path / "rounds").exists():
            earlier = len(list(self.path.glob(f"rounds-{_NUMBER}")))
            rounds.rename(self.path / f"rounds-{earlier + 1:04d}")

    @property
    def test(self) -> "StudyFolder":
        """The folder of the follow-up, such as the audit of an attribution's pruned skill."""
        return StudyFolder(self.path / "test")

    def tests_set_aside(self) -> list["StudyFolder"]:
        return [*map(StudyFolder, sorted(self.path.glob(f"test-{_NUMBER}"), reverse=True))]

    def set_test_aside(self) -> None:
        self.test.path.rename(self.path / f"test-{len(self.tests_set_aside()) + 1:04d}")

    def pruning(self) -> Pruning | None:
        path = self.path / "pruned.json"
        return parse_record(Pruning, path.read_bytes(), path) if path.exists() else None

    def set_pruning(self, pruning: Pruning | None) -> None:
        if pruning:
            write_atomically(self.path / "pruned.json", pruning.model_dump_json() + "\n")
        else:
            (self.path / "pruned.json").unlink(missing_ok=True)

    def look(self, plan: Plan, number: int) -> Look | None:
        """A look's record, or None until it is taken. An amended plan takes its looks anew."""
        try:
            return self._read(Look, _looks_of(plan), number)
        except FileNotFoundError:
            return None

    def add_look(self, plan: Plan, look: Look) -> None:
        if self.look(plan, look.number) is None:
            path = self._numbered(_looks_of(plan), look.number)
            write_atomically(path, look.model_dump_json() + "\n")

    def early_stop(self, plan: Plan) -> Look | None:
        numbers = range(1, len(plan.stopping.looks)) if plan.stopping else ()
        looks = (self.look(plan, number) for number in numbers)
        return next((look for look in looks if look and look.reason), None)

    def files_of(self, episode: str) -> Path:
        return self.path / "files" / attempt_of(episode)

    def finished_keys(self) -> set[str]:
        return {episode.key for episode in self.reader(Episode) if episode.finished}

    def episodes_set_aside(self) -> dict[str, SetAside]:
        """The episodes that no launch plays until they are taken back, by key."""
        notes = []
        for path in sorted(self.path.glob("set_aside/*.json")):
            with suppress(FileNotFoundError):
                note = parse_record(SetAside, path.read_bytes(), path)
                notes += [note] if note and path == self._set_aside_at(note.key) else []
        return {note.key: note for note in notes}

    def set_aside(self, notes: Iterable[SetAside]) -> None:
        for note in notes:
            write_atomically(self._set_aside_at(note.key), note.model_dump_json() + "\n")

    def take_back(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._set_aside_at(key).unlink(missing_ok=True)

    def _set_aside_at(self, key: str) -> Path:
        return self.path / "set_aside" / f"{digest(key)}.json"

    def _numbered(self, folder: str, number: int) -> Path:
        return self.path / folder / f"{number:04d}.json"

    def _mark(self, launch: int, name: str) -> Path:
        return self.path / "launches" / f"{launch:04d}.{name}"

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
        raise _unreadable(path, "is damaged")


def _unreadable(path: Path, cause: str) -> InputError:
    """The error for a file that cannot be read, which a later release may have written."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(path.read_bytes())
        if is_later(writer := stored.get("plan", stored)["skillrc"]):
            return InputError(
                f"{path} was written by skillrc {writer}, and this is {__version__}. Upgrade it."
            )
    return InputError(f"{path} {cause}. Restore it from a copy.")


def _first_few(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def _probes_of(plan: Plan) -> str:
    return f"probed-{digest(plan.judge and plan.judge.identity, plan.judge_role)}"


def _looks_of(plan: Plan) -> str:
    return f"looks/{plan.hash[:12]}"


def _rounds_of(plan: Plan, method: str) -> str:
    """The folder of a method's rounds. Graded in another way, it begins them anew."""
    return f"rounds/{method}-{digest(plan.cells[0].keys)[:8]}"
