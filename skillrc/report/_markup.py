"""Tables and prose as Markdown and LaTeX, in which any text stays text."""

import re

from skillrc.report._tables import Table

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
_LONG_NAME = 16


def latex_text(text: str) -> str:
    escaped = _one_line(text).translate(str.maketrans(_LATEX))
    return (
        escaped.replace("-", "$-$") if _NUMBERS.fullmatch(text) else escaped.replace("--", "-{}-")
    )


def markdown_text(text: str) -> str:
    if _NUMBERS.fullmatch(text):
        return _one_line(text)
    return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", _one_line(text))


def latex_table(table: Table, name: str) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    caption = latex_text(f"{table.title}. {table.note}".strip())
    heading = rf"\caption{{{caption}}}\label{{tab:{name}}}"
    head, body = (
        [r"\toprule", line(table.headings), r"\midrule"],
        [*map(line, table.rows), r"\bottomrule"],
    )
    if len(table.rows) > _LONG_TABLE:
        lines = [r"% Needs \usepackage{booktabs,longtable}.", r"{\scriptsize\tabcolsep=3pt"]
        # A table over several pages cannot be scaled, so its long names wrap instead.
        columns = "".join(
            r"p{0.16\linewidth}" if kind == "l" and max(map(len, cells)) > _LONG_NAME else kind
            for kind, *cells in zip(columns, *table.rows, strict=True)
        )
        lines += [rf"\begin{{longtable}}{{{columns}}}", heading + r"\\", *head, r"\endfirsthead"]
        lines += [*head, r"\endhead", *body, r"\end{longtable}}"]
    else:
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}[htbp]\centering\small",
            heading,
        ]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
            *body,
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def markdown_table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    rule = f"|{'|'.join('--:' if numeric else '---' for numeric in table.numeric)}|"
    caption = f"**{table.title}.** {markdown_text(table.note)}".strip()
    return "\n".join([caption, "", line(table.headings), rule, *map(line, table.rows)]) + "\n"


def _one_line(text: str) -> str:
    return " ".join("".join(mark if mark.isprintable() else " " for mark in text).split())
