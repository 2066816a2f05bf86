"""Finds the study that the gate was pointed at, and refuses what it cannot judge."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from skillrc.audit.gate import confirm_audit
from skillrc.base.errors import InputError
from skillrc.config.project import output_dir, study_named
from skillrc.store.folder import StudyFolder

_MADE_FROM_A_STUDY = ("results.json", "outcomes.csv", "evolution.json", "attribution.json")
_SKILL_FILES = (".md", ".txt", ".py")
_MOST_NAMED = 8


def audit_source(name: str) -> str:
    # The loader says what is wrong with a path that cannot be read.
    with suppress(OSError):
        path = _study_or_file(name)
        if path.is_dir():
            if plan := StudyFolder(path).plan():
                confirm_audit(plan)
                return str(path)
            _refuse_a_folder_of_studies(path, f"{path} is not a study")
        elif path.name == "results.json" and path.is_file() and _is_ours(path):
            raise InputError(
                f"{name} holds no episodes, and may be out of date. Name its study's folder, or "
                "the tables that it was made from."
            )
    return name


def refuse_to_guess() -> NoReturn:
    with suppress(OSError):
        _refuse_a_folder_of_studies(Path(), "No study is named")
    raise InputError("No study is named. Name one, as in: skillrc gate outputs/NAME")


def earlier_source(name: str) -> str | None:
    """None if `name` can only have been meant for a skill."""
    if name.startswith("wandb:") or "=" in name:
        return audit_source(name)
    with suppress(OSError):
        path = _study_or_file(name)
        if (path / "plans").is_dir() or (path.is_file() and path.suffix not in _SKILL_FILES):
            return audit_source(name)
    return None


def _study_or_file(name: str) -> Path:
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    # These may be older than the episodes, and the table lacks the study's plan and marks.
    if path.name in _MADE_FROM_A_STUDY and (path.parent / "plans").is_dir():
        return path.parent
    return Path(study_named(str(path)))


def _refuse_a_folder_of_studies(path: Path, problem: str) -> None:
    """The newest may be a rehearsal, or a study of another text, so none is guessed."""
    found = [*path.glob("*/plans"), *output_dir(path).glob("*/plans")]
    if found:
        found.sort(key=lambda it: it.stat().st_mtime, reverse=True)
        names = ", ".join(str(it.parent) for it in found[:_MOST_NAMED])
        raise InputError(f"{problem}. Name one of these, newest first: {names}")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(b'{"format":')
