"""Tells whether an agent skill really works.

The public names are those in a package's `__all__`. All else may move.
"""

from os import PathLike
from pathlib import Path
from typing import Any

from skillrc.base.errors import InputError
from skillrc.base.version import __version__

__all__ = ["InputError", "__version__", "analyze"]


def analyze(
    table: Any, *, out: str | PathLike[str] | None = None, **options: Any
) -> dict[str, Any]:
    """What `skillrc analyze --json` prints. With `out`, the report is written there too.

    `table` is a path or a `wandb://` address, a list of them, a polars or pandas frame, a list of
    rows or a dict of columns. The options are the command's flags, as `docs/analyze.md` lists them.
    Evolution studies and attributions are named by their folders, and take no options.
    """
    from skillrc.kinds import analyze_any

    return analyze_any(table, options, None if out is None else Path(out))[1].results
