"""Writes a report to a folder: JSON and CSV, the page, figures, and Markdown and LaTeX.

Users' and models' text stays text in every format.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from skillrc.base.errors import InputError
from skillrc.base.files import write_atomically
from skillrc.base.text import printable
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.labels import AnyRow
from skillrc.report.model import Report, Table
from skillrc.report.page import render_page

if TYPE_CHECKING:
    import polars as pl

_INDEX = ".written.json"
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}
_NUMBERS = re.compile(r"[\[\]\d\s.,+%-]*")
_LONG_TABLE = 40
# GitHub finds these in the rendered text, so no escape stops them. An unseen word joiner does.
_LINK_START = re.compile(r"@|#(?=\d)|:(?=\S)|www(?=\.)|\bgh(?=-\d)", re.IGNORECASE)


def write_report(report: Report, out: Path) -> None:
    """Writes the data files first, so that no trouble with a figure can cost the numbers."""
    written = {(out / name).resolve() for name in report.data_files}
    for name in report.inputs:
        if Path(name).resolve() in written:
            raise InputError(f"The report would overwrite {name}. Choose another --out.")
    with writing_to(out):
        for name, text in report.data_files.items():
            write_atomically(out / name, text())
        files = dict(_rendered_files(report))
        _remove_outdated(out, set(files))
        for name, content in files.items():
            write_atomically(out / name, content)


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turns a failure to write there into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{out} cannot be written ({error.strerror}). Change --out.") from None


def _rendered_files(report: Report) -> Iterator[tuple[str, str | bytes]]:
    if report.methods:
        yield "methods.md", _markdown_text(report.methods) + "\n"
        yield "methods.tex", _latex_text(report.methods) + "\n"
    for name, table in report.tables.items():
        yield f"tables/{name}.md", _markdown_table(table)
        yield f"tables/{name}.tex", _latex_table(table)
    for name, figure in report.figures.items():
        if picture := figure.picture:
            yield f"figures/{name}.png", picture.png
            yield f"figures/{name}.pdf", picture.pdf
    yield "report.html", render_page(report)


def _remove_outdated(out: Path, current: set[str]) -> None:
    """Deletes the figures and tables that only an earlier analysis wrote, and not the user's."""
    index = out / _INDEX
    try:
        earlier = set(json.loads(index.read_text())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        earlier = set()
    for path in (*out.glob("figures/*"), *out.glob("tables/*")):
        if path.relative_to(out).as_posix() in earlier - current:
            path.unlink()
    write_atomically(index, json.dumps({"format": RESULTS_FORMAT, "files": sorted(current)}))


# JSON and CSV


def results_json(results: AnyRow) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def outcomes_csv(table: "pl.DataFrame") -> str:
    """As `inert_csv`, with counts written as whole numbers."""
    import polars as pl

    from skillrc.sources.outcomes import OF_DUELS

    table = table.drop(it for it in OF_DUELS if it in table and not table[it].count())
    whole = [
        column.cast(pl.Int64)
        for column in table.select(pl.col(pl.Float64))
        if column.name not in ("score", "cost") and (column == column.round()).all()
    ]
    return inert_csv(table.with_columns(*whole))


def inert_csv(table: "pl.DataFrame") -> str:
    """CSV in which a spreadsheet takes no text for a formula."""
    import polars as pl

    inert = pl.col(pl.String).str.replace(r"^('*[=+\-@\t\r])", "'${1}")
    return table.with_columns(inert, format=RESULTS_FORMAT).write_csv()


# Markdown


def _markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    rule = f"|{'|'.join('--:' if numeric else '---' for numeric in table.numeric)}|"
    caption = f"**{table.title}.** {_markdown_text(table.note)}".strip()
    return "\n".join([caption, "", line(table.headings), rule, *map(line, table.rows)]) + "\n"


def _markdown_text(text: str) -> str:
    if _NUMBERS.fullmatch(text):
        return _one_line(text)
    return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", _one_line(text))


def comment_text(text: str) -> str:
    """Escapes text for a comment on GitHub: no markup, mention, link, reference or emoji."""
    return _LINK_START.sub(r"\g<0>&NoBreak;", _markdown_text(text))


# LaTeX


def _latex_table(table: Table) -> str:
    caption = _latex_text(f"{table.title}. {table.note}".strip())
    heading = rf"\caption{{{caption}}}\label{{tab:{table.name}}}"
    draw = _long_table if len(table.rows) > _LONG_TABLE else _float_table
    return "\n".join(draw(table, heading)) + "\n"


def _float_table(table: Table, heading: str) -> list[str]:
    return [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]\centering\small",
        heading + r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_alignment(table.numeric)}}}",
        *(r"\toprule", _latex_row(table.headings), r"\midrule"),
        *map(_latex_row, table.rows),
        *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
    ]


def _long_table(table: Table, heading: str) -> list[str]:
    """A table over several pages. It cannot be scaled, so each executor gets a line of its own."""
    name = table.headings.index("executor") if "executor" in table.headings else 0
    rest = table.without(table.headings[name])
    width = len(rest.headings)
    head = [r"\toprule", _latex_row(rest.headings), r"\midrule"]
    lines = [
        r"% Needs \usepackage{booktabs,longtable}.",
        r"{\scriptsize\tabcolsep=3pt",
        rf"\begin{{longtable}}{{{_alignment(rest.numeric)}}}",
        *(heading + r"\\", *head, r"\endfirsthead", *head, r"\endhead"),
    ]
    for executor, rows in groupby(zip(table.rows, rest.rows, strict=True), lambda it: it[0][name]):
        lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{_latex_text(executor)}}}}} \\*")
        lines += [_latex_row(row) for _, row in rows]
    return [*lines, r"\bottomrule", r"\end{longtable}}"]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_latex_text, cells)) + r" \\"


def _alignment(numeric: list[bool]) -> str:
    return "".join("r" if is_number else "l" for is_number in numeric)


def _latex_text(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(_LATEX))
    return (
        escaped.replace("-", "$-$") if _NUMBERS.fullmatch(text) else escaped.replace("--", "-{}-")
    )


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
