from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from skillrc.report._labels import Row, dollars, executor_label, title, where_label
from skillrc.report._tables import Table, tables

_COLOURS = {"helps": "green", "hurts": "red", "equivalent": "cyan", "undecided": "yellow"}


def print_results(results: Row, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(_printable(text), style), soft_wrap=not console.is_terminal)

    # The page has every measure; here only the skill's effect on them fits.
    gains = [it for it in results["measures"] if it["effect"] == "gain" and "reference" not in it]
    built = tables({**results, "measures": gains})
    if gains:
        built["measures"] = _without(built["measures"], "effect", "With the skill, against none")
    console.print()
    say(title(results), "bold")
    for name in ("means", "effects", "gaps", "measures"):
        if name in built:
            console.print()
            say(built[name].title, "bold")
            for line in _lines(built[name], console.width):
                console.print(line, soft_wrap=True)
            if name == "effects":
                say(built[name].note, "dim")
    console.print()
    for it in results["executors"]:
        calls = "" if it["calls"] is None else f", {it['calls']:,} calls"
        name = executor_label(results, it["executor"])
        say(f"{name}: {it['episodes']:,} episodes{calls}, {dollars(it['cost'])}")
    for warning in results["warnings"]:
        say(f"Note: {warning['message']}", "yellow")
    console.print()
    for conclusion in results["conclusions"]:
        where = where_label(conclusion).removeprefix(", ")
        say(f"{where}: {conclusion['sentence']}" if where else conclusion["sentence"], "bold")


def _without(table: Table, heading: str, title: str) -> Table:
    kept = [n for n, name in enumerate(table.headings) if name != heading]
    rows = [[row[n] for n in kept] for row in (table.headings, *table.rows)]
    return Table(title, table.note, rows[0], [table.numeric[n] for n in kept], rows[1:])


def _lines(table: Table, width: int) -> Iterator[Text]:
    """Nothing is cut or wrapped. Where the first column does not fit, it gets lines of its own."""
    rows = [[_printable(cell) for cell in row] for row in (table.headings, *table.rows)]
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


def _printable(text: str) -> str:
    """A name from a file must not send control codes to the terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in text)
