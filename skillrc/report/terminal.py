"""Prints a report, or one table, to a terminal or a pipe."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from skillrc.base.text import printable
from skillrc.report.model import Report, Table

_COLOURS = {"helps": "green", "hurts": "red", "equivalent": "cyan", "undecided": "yellow"}


def print_report(report: Report, console: Console) -> None:
    """Prints the verdicts and the next step last, so that they stay on the screen."""

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    if report.title:
        console.print()
        say(report.title, "bold")
        console.print()
    for table in report.terminal_tables(console.width):
        if table.rows:
            say(table.title, "bold")
            for line in table_lines(table, console.width):
                console.print(line, soft_wrap=True)
            if table.note:
                say(table.note, "dim")
            console.print()
    for text in report.terminal_lines:
        say(text)
    for note in report.notes:
        say(f"Note: {note}", "yellow")
    if report.terminal_lines or report.notes:
        console.print()
    for question, answer in report.answers.items():
        say(question, "bold")
        for text in answer:
            say(f"  {text}")
    for verdict in report.verdicts:
        say(verdict.text, "bold")
    if report.next_step:
        # Rich would break a command into lines that cannot be pasted.
        console.print(Text(printable(f"Next: {report.next_step}")), soft_wrap=True)


def table_lines(table: Table, width: int) -> Iterator[Text]:
    """Aligns the columns. If the table is too wide, its first column gets lines of its own.

    Rich's own table would cut or wrap cells instead, which makes names and intervals unreadable.
    """
    rows = [[printable(cell) for cell in row] for row in (table.headings, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    stacked = sum(widths) + 2 * (len(widths) - 1) > width
    name = None
    for number, row in enumerate(rows):
        first, name = "" if row[0] == name else row[0], row[0]
        if stacked and first and number:
            yield Text(first)
        line = Text(style="" if number else "underline")
        if not stacked:
            line.append(first + " " * (widths[0] - cell_len(first)))
        for cell, size, numeric in zip(row[1:], widths[1:], table.numeric[1:], strict=True):
            padded = cell.rjust(size) if numeric else cell.ljust(size)
            line.append("  ").append(padded, _COLOURS.get(cell, ""))
        yield line
