import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from skillrc.audit.results import Analysis
from skillrc.audit.tables import Table, tables
from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.figures import Picture, pictures
from skillrc.report.labels import Row

_INDEX = ".written.json"


def results_json(results: Row) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def write_report(analysis: Analysis, out: Path) -> list[Picture]:
    """Returns the figures, which are slow to draw."""
    written = {(out / name).resolve() for name in ("outcomes.csv", "results.json")}
    for source in analysis.outcomes.sources:
        if Path(source["name"]).resolve() in written:
            raise InputError(f"The report would overwrite {source['name']}. Choose another --out.")
    with writing_to(out):
        return _write(analysis, out)


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{out} cannot be written ({error.strerror}). Change --out.") from None


def _write(analysis: Analysis, out: Path) -> list[Picture]:
    """The numbers are written first, so that no trouble with a figure can cost them."""
    write_atomically(out / "results.json", results_json(analysis.results))
    write_atomically(out / "outcomes.csv", outcomes_csv(analysis.outcomes.table))

    from skillrc.audit.methods import methods_paragraph
    from skillrc.report.markup import latex_text, markdown_text
    from skillrc.report.page import render_page

    built, drawn = tables(analysis.results), list(pictures(analysis))
    methods = methods_paragraph(analysis)
    files = {
        "report.html": render_page(analysis, built, drawn, methods),
        "methods.md": markdown_text(methods) + "\n",
        "methods.tex": latex_text(methods) + "\n",
    }
    write_files(out, files, built, drawn)
    return drawn


def write_files(
    out: Path, texts: dict[str, str], built: dict[str, Table], drawn: list[Picture]
) -> None:
    from skillrc.report.markup import latex_table, markdown_table

    files: dict[str, str | bytes] = {**texts}
    for name, table in built.items():
        files[f"tables/{name}.md"] = markdown_table(table)
        files[f"tables/{name}.tex"] = latex_table(table, name)
    for picture in drawn:
        files[f"figures/{picture.name}.png"] = picture.png
        files[f"figures/{picture.name}.pdf"] = picture.pdf
    _remove_outdated(out, set(files))
    for name, content in files.items():
        write_atomically(out / name, content)


def _remove_outdated(out: Path, current: set[str]) -> None:
    """A figure of an earlier analysis would pass for one of this. The user's own files stay."""
    index = out / _INDEX
    try:
        earlier = set(json.loads(index.read_text())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        earlier = set()
    for path in (*out.glob("figures/*"), *out.glob("tables/*")):
        if path.relative_to(out).as_posix() in earlier - current:
            path.unlink()
    write_atomically(index, json.dumps({"format": RESULTS_FORMAT, "files": sorted(current)}))


def outcomes_csv(table: pl.DataFrame) -> str:
    whole = [
        column.cast(pl.Int64)
        for column in table.select(pl.col(pl.Float64))
        if column.name not in ("score", "cost") and (column == column.round()).all()
    ]
    return inert_csv(table.with_columns(*whole))


def inert_csv(table: pl.DataFrame) -> str:
    # A spreadsheet would run text that starts like a formula.
    inert = pl.col(pl.String).str.replace(r"^('*[=+\-@\t\r])", "'${1}")
    return table.with_columns(inert, format=RESULTS_FORMAT).write_csv()
