from collections.abc import Iterator
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from skillrc.audit.tables import Table, tables
from skillrc.base.text import dollars, printable
from skillrc.report.labels import Row, conclusion_groups, executor_label, title

_COLOURS = {"helps": "green", "hurts": "red", "equivalent": "cyan", "undecided": "yellow"}
_SHOWN = (
    *("means", "effects", "gaps", "success_rates", "success", "changes", "support", "feasibility"),
    *("subset", "comparisons", "pools", "measures", "fresh_study"),
)


def print_results(results: Row, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    # The page has every measure; here only the skill's effect on them fits.
    gains = [it for it in results["measures"] if it["effect"] == "gain" and "reference" not in it]
    built = tables({**results, "measures": gains})
    if gains:
        measures = built["measures"].without(built["measures"].headings.index("effect"))
        built["measures"] = replace(measures, title="With the skill, against none")
    # A mean of graded scores hides how many tasks moved. The paper's rule has the same counts.
    if not results["success"] or "support" in built:
        built.pop("changes", None)
    console.print()
    say(title(results), "bold")
    for name in _SHOWN:
        if name in built:
            console.print()
            say(built[name].title, "bold")
            for line in table_lines(built[name], console.width):
                console.print(line, soft_wrap=True)
            if name in ("effects", "changes", "support", "feasibility", "fresh_study"):
                say(built[name].note, "dim")
    console.print()
    for it in results["executors"]:
        calls = "" if it["calls"] is None else f", {it['calls']:,} calls"
        name = executor_label(results, it["executor"])
        share = it["cached_share"]
        cached = "" if share is None else f", {share:.0%} of prompt tokens cached"
        say(f"{name}: {it['episodes']:,} episodes{calls}, {dollars(it['cost'])}{cached}")
    for warning in results["warnings"]:
        say(f"Note: {warning['message']}", "yellow")
    console.print()
    for it in results.get("questions", ()):
        say(it["question"], "bold")
        for line in it["answer"].split("; "):
            say(f"  {line}")
    for sentence, where in conclusion_groups(results).items():
        say(f"{where}: {sentence}" if where else sentence, "bold")


def table_lines(table: Table, width: int) -> Iterator[Text]:
    """Nothing is cut or wrapped. Where the first column does not fit, it gets lines of its own."""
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
