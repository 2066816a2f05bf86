"""Keeps `checkpoints/NN/METHOD/` the same as a study's stored rounds."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc._base.settings import build
from skillrc.evolve._drafts import MAIN, write_draft
from skillrc.evolve._method import Method
from skillrc.skills._checkpoint import FILE, Checkpoint, Recipe, read_checkpoint
from skillrc.skills._read import read_skill
from skillrc.store._evolution import Round, own_id, split_of
from skillrc.store._folder import StudyFolder
from skillrc.store._plan import Plan
from skillrc.study._design import Design

_REACHES_OUT = re.compile(r"(^|_)(url|key|token|password|secret|authorization)(_env)?$", re.I)


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Without any key or address, which a checkpoint neither gives away nor gets to name."""
    return {
        name: plain_settings(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if not _REACHES_OUT.search(name)
    }


def kind_of_embeddings(config: dict[str, Any]) -> dict[str, str]:
    return {key: str(config[key]) for key in ("_target_", "model") if key in config}


def restore_checkpoints(folder: StudyFolder, design: Design) -> None:
    """Once no job is left. A method that has all its rounds gets none that could do it."""
    assert design.evolution
    plan, start = folder.require_plan(), design.cells[-1].skill
    for name, config in design.evolution.methods.items():
        Checkpoints(folder, plan, name, build("method", config), start).restore()


class Checkpoints:
    """Of one method. Only one process at a time may write them."""

    def __init__(
        self, folder: StudyFolder, plan: Plan, name: str, method: Method, start: Path | None
    ) -> None:
        self._folder, self._plan, self._name, self._method = folder, plan, name, method
        self._start, self._root = start, folder.path / "checkpoints"

    def restore(self) -> None:
        """After a kill, or once the study is graded anew and its rounds are others."""
        stored = [it for it in self._folder.rounds(self._plan, self._name) if it.skill]
        for stale in {*self._root.glob(f"[0-9]*/{self._name}")} - {*map(self._place, stored)}:
            self._replace(stale, None)
            with suppress(OSError):
                stale.parent.rmdir()
        for record in stored:
            self.add(record)

    def add(self, record: Round) -> None:
        place = self._place(record)
        with suppress(InputError):
            there = read_checkpoint(place)
            if there and there.draft == record.skill.hash and (place / MAIN).is_file():
                return
        if record.skill:
            self._replace(place, record)

    def _place(self, record: Round) -> Path:
        return self._root / f"{record.number:02d}" / self._name

    def _replace(self, place: Path, record: Round | None) -> None:
        """By renaming, so that a folder is there whole or not at all."""
        scratch = self._root / f".{self._name}"
        shutil.rmtree(scratch, ignore_errors=True)
        (new := scratch / self._name).mkdir(parents=True)
        if record:
            write_draft(record.skill, new)
            (new / FILE).write_text(self._origin(record, new).model_dump_json() + "\n", "utf-8")
            for path in filter(Path.is_file, new.rglob("*")):
                with path.open("ab") as file:
                    os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            place.rename(scratch / ".old")
        if record:
            place.parent.mkdir(exist_ok=True)
            new.rename(place)
        shutil.rmtree(scratch, ignore_errors=True)

    def _origin(self, record: Round, written: Path) -> Checkpoint:
        tasks = {
            it.content_hash: own_id(it) for it in self._plan.tasks if split_of(it) != "held_out"
        }
        with suppress(InputError):
            if start := read_checkpoint(self._start):
                tasks = start.tasks | tasks
        return Checkpoint(
            study=self._plan.study,
            method=self._name,
            round=record.number,
            draft=record.skill.hash,
            text=digest(read_skill(written).as_written),
            tasks=tasks,
            recipe=self._recipe(record),
        )

    def _recipe(self, record: Round) -> Recipe | None:
        method, protocol = self._method, self._plan.evolution
        if type(method).prepare is Method.prepare:
            return None
        assert protocol
        frozen, (executor,) = protocol.methods[self._name], self._plan.executors.values()
        embeddings = frozen.get("embeddings") if method.needs_embeddings else None
        return Recipe(
            target=str(frozen["_target_"]),
            version=method.version,
            settings=plain_settings(method.model_dump(mode="json")),
            embeddings=kind_of_embeddings(embeddings) if isinstance(embeddings, dict) else None,
            tokenizer=executor.tokenizer,
            skill_tokens=protocol.settings.skill_tokens,
            files=tuple(record.skill.files),
        )
