"""Tells evolution studies from whatever else `analyze` may be given."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError
from skillrc.report._labels import listing
from skillrc.store._folder import StudyFolder

_FLAGS = {"columns": "column", "levels": "level", "factors": "factor", "score_range": "score-range"}


def evolution_folders(source: Any, options: Mapping[str, object]) -> list[StudyFolder]:
    """All of the sources, or none of them."""
    names = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return []
    folders = [StudyFolder(Path(os.path.expanduser(name))) for name in names]  # noqa: PTH111
    evolved = [_is_evolution(folder) for folder in folders]
    if not any(evolved):
        return []
    first = names[evolved.index(True)]
    if not all(evolved):
        other = names[evolved.index(False)]
        what = "is not" if os.path.exists(other) or ":" in str(other) else "does not exist"  # noqa: PTH110
        raise InputError(
            f"{first} is an evolution study, and {other} {what}. Name only evolution studies, "
            "or only audits."
        )
    given = [f"--{_FLAGS.get(k, k)}" for k, it in options.items() if it not in (None, {}, [])]
    if given:
        raise InputError(
            f"{first} is an evolution study, which is analysed by its frozen plan. "
            f"Leave out {listing(given)}."
        )
    return folders


def _is_evolution(folder: StudyFolder) -> bool:
    try:
        plan = folder.plan() if folder.path.is_dir() else None
    except OSError:
        # The audit's reader says what is wrong with it.
        return False
    return bool(plan and plan.evolution)
