from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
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
            console.print(_draw(built[name], console.width), crop=False)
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


def _draw(table: Table, width: int) -> RichTable:
    """A number is never cut or wrapped. A long name wraps instead."""
    rows = [[_printable(cell) for cell in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(table.headings, *rows, strict=True)]
    too_wide = sum(widths) + 2 * len(widths) > width
    if too_wide:
        widths[0] = max(len("executor"), width - sum(widths) + widths[0] - 2 * len(widths))
    columns = [
        Column(heading, justify="right" if numeric else "left", width=size, overflow="fold")
        for heading, numeric, size in zip(table.headings, table.numeric, widths, strict=True)
    ]
    drawn = RichTable(
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        width=sum(widths) + 2 * (len(widths) - 1),
    )
    groups: dict[str, list[list[str]]] = {}
    for row in rows:
        groups.setdefault(row[0], []).append(row[1:])
    for name, members in groups.items():
        cells = [
            Text("\n").join(Text(cell, _COLOURS.get(cell, "")) for cell in column)
            for column in zip(*members, strict=True)
        ]
        drawn.add_row(Text(name), *cells)
    return drawn


def _printable(text: str) -> str:
    """A name from a file must not send control codes to the terminal."""
    return "".join(mark if mark.isprintable() else " " for mark in text)
