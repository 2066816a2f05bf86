from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from skillrc.report._decompose import CONTENTS, Row
from skillrc.report._labels import dollars, executor_label, interval_text, row_label

_COLOURS = {"helps": "green", "hurts": "red", "equivalent": "cyan", "undecided": "yellow"}


def print_results(results: Row, console: Console) -> None:
    state = "" if results["complete"] else ", incomplete"
    console.print(Text(f"\nStudy {results['study']}: {results['tasks']} tasks{state}", "bold"))
    if results["means"]:
        console.print(_means(results))
    if results["effects"]:
        console.print(_estimates(results, results["effects"], "executor"))
    if results["gaps"]:
        console.print(_estimates(results, results["gaps"], "gap between executors"))
    if results["effects"]:
        console.print(
            "gain = true - none; context = placebo - none; content = true - placebo\n"
            f"equivalent: the whole interval lies within ±{results['rule']['margin']:g}\n",
            style="dim",
            highlight=False,
        )
    for it in results["executors"]:
        name = executor_label(results, it["executor"])
        spent = f"{it['episodes']:,} episodes, {it['calls']:,} calls, {dollars(it['cost'])}"
        console.print(Text(f"{name}: {spent}"))
    for warning in results["warnings"]:
        console.print(Text.assemble(("Note: ", "yellow"), warning["message"]), soft_wrap=True)


def _means(results: Row) -> Table:
    contents = [name for name in CONTENTS if any(r["content"] == name for r in results["means"])]
    columns = [Column(name, justify="right") for name in (*contents, "tasks")]
    table = Table(Column("mean score", overflow="fold"), *columns, box=box.SIMPLE_HEAD)
    for label, group in groupby(results["means"], key=lambda row: row_label(results, row)):
        rows = list(group)
        means = {row["content"]: f"{row['mean']:.3f}" for row in rows}
        table.add_row(Text(label), *(means.get(c, "") for c in contents), str(rows[0]["tasks"]))
    return table


def _estimates(results: Row, rows: list[Row], heading: str) -> Table:
    table = Table(
        Column(heading, overflow="fold"),
        Column("effect", no_wrap=True),
        Column("estimate", justify="right", no_wrap=True),
        Column("95% interval", no_wrap=True),
        box=box.SIMPLE_HEAD,
    )
    if "verdict" in rows[0]:
        table.add_column("verdict", no_wrap=True)
    for label, grouped in groupby(rows, key=lambda row: row_label(results, row)):
        group = list(grouped)
        # One table row a group lets a long label wrap beside its effects.
        cells = [
            [Text(row["effect"]) for row in group],
            [Text(f"{row['estimate']:+.3f}") for row in group],
            [Text(interval_text(row)) for row in group],
            [Text(row["verdict"], _COLOURS[row["verdict"]]) for row in group if "verdict" in row],
        ]
        table.add_row(Text(label), *(Text("\n").join(lines) for lines in cells if lines))
    return table
