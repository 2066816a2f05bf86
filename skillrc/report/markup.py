"""Tables and prose as Markdown and LaTeX, in which any text stays text."""

import re
from itertools import groupby

from skillrc.audit.tables import Table
from skillrc.base.text import printable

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


def latex_text(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(_LATEX))
    return (
        escaped.replace("-", "$-$") if _NUMBERS.fullmatch(text) else escaped.replace("--", "-{}-")
    )


def markdown_text(text: str) -> str:
    if _NUMBERS.fullmatch(text):
        return _one_line(text)
    return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", _one_line(text))


def comment_text(text: str) -> str:
    """As `markdown_text`, and with no mention, link, reference to an issue or emoji."""
    return _LINK_START.sub(r"\g<0>&NoBreak;", markdown_text(text))


def latex_table(table: Table, name: str) -> str:
    caption = latex_text(f"{table.title}. {table.note}".strip())
    heading = rf"\caption{{{caption}}}\label{{tab:{name}}}"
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
    """It runs over pages and cannot be scaled, so each executor's name gets a line of its own."""
    name = table.headings.index("executor") if "executor" in table.headings else 0
    rest = table.without(name)
    width = len(rest.headings)
    head = [r"\toprule", _latex_row(rest.headings), r"\midrule"]
    lines = [
        r"% Needs \usepackage{booktabs,longtable}.",
        r"{\scriptsize\tabcolsep=3pt",
        rf"\begin{{longtable}}{{{_alignment(rest.numeric)}}}",
        *(heading + r"\\", *head, r"\endfirsthead", *head, r"\endhead"),
    ]
    for executor, rows in groupby(zip(table.rows, rest.rows, strict=True), lambda it: it[0][name]):
        lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{latex_text(executor)}}}}} \\*")
        lines += [_latex_row(row) for _, row in rows]
    return [*lines, r"\bottomrule", r"\end{longtable}}"]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(latex_text, cells)) + r" \\"


def _alignment(numeric: list[bool]) -> str:
    return "".join("r" if is_number else "l" for is_number in numeric)


def markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    rule = f"|{'|'.join('--:' if numeric else '---' for numeric in table.numeric)}|"
    caption = f"**{table.title}.** {markdown_text(table.note)}".strip()
    return "\n".join([caption, "", line(table.headings), rule, *map(line, table.rows)]) + "\n"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
