"""Tells whether an agent skill really works.

The public names are those in a package's `__all__`. Modules that start with `_` are private.
"""

from os import PathLike
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError
from skillrc._base.version import __version__

__all__ = ["InputError", "__version__", "analyze"]


def analyze(
    table: Any, *, out: str | PathLike[str] | None = None, **options: Any
) -> dict[str, Any]:
    """What `skillrc analyze --json` prints. With `out`, the report is written there too.

    `table` is a path or a `wandb://` address, a list of them, a polars or pandas frame, a list of
    rows or a dict of columns. The options are the command's flags, as `docs/analyze.md` lists them.
    """
    from skillrc.report._files import write_report
    from skillrc.report._results import analyze_source

    analysis = analyze_source(table, **options)
    if out is not None:
        write_report(analysis, Path(out))
    return analysis.results
