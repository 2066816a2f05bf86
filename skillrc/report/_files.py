import io
import json
from pathlib import Path

import polars as pl

from skillrc._base.atomic import write_atomically
from skillrc.report._decompose import Row
from skillrc.report._forest import forest_plot
from skillrc.report._results import Analysis


def results_json(results: Row) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def write_report(analysis: Analysis, out: Path) -> None:
    # A spreadsheet would run text that starts like a formula.
    inert = pl.col(pl.String).str.replace(r"^('*[=+\-@\t\r])", "'${1}")
    write_atomically(out / "outcomes.csv", analysis.outcomes.with_columns(inert).write_csv())
    write_atomically(out / "results.json", results_json(analysis.results))
    figure = forest_plot(analysis.results) if analysis.results["effects"] else None
    for kind in ("png", "pdf"):
        path = out / "figures" / f"forest.{kind}"
        if figure is None:
            path.unlink(missing_ok=True)
            continue
        image = io.BytesIO()
        figure.savefig(image, format=kind, dpi=200)
        write_atomically(path, image.getvalue())
