"""`skillrc power`'s results, as the terminal shows them."""

from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from skillrc.audit.power import MOST_REPEATS
from skillrc.audit.tables import Table
from skillrc.base.text import dollars, printable
from skillrc.report.labels import Row, row_label, spaced
from skillrc.report.terminal import table_lines
from skillrc.stats.power import MOST_TASKS

_WORTH_REPEATING = 0.25


def goal_label(goal: Row, margin: float) -> str:
    if goal["goal"] == "half_width":
        return f"half-width {goal['half_width']:g}"
    name = {"equivalent": f"equivalent ±{margin:g}", "no_worse": f"no worse by {margin:g}"}
    assumed = f" at {goal['effect']:+g}" if goal["effect"] else ""
    return name.get(goal["goal"], str(goal["goal"])) + assumed


def print_power(results: Row, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    for table in (it for it in _tables(results) if it.rows):
        say(table.title, "bold")
        for line in table_lines(table, console.width):
            console.print(line, soft_wrap=True)
        say(table.note, "dim")
        console.print()
    for sentence in _on_repeats(results):
        say(sentence)
    for warning in results["warnings"]:
        say(f"Note: {warning['message']}", "yellow")
    say(_answer(results), "bold")


def _tables(results: Row) -> Iterator[Table]:
    rows, piloted = results["effects"], bool(results["sources"])

    def table(
        title: str, note: str, lines: list[tuple[Row, Row]], **columns: Callable[[Row], str]
    ) -> Table:
        headings = [spaced(name).replace("half width", "half-width") for name in columns]
        cells = [[text(item) for text in columns.values()] for _, item in lines]
        if piloted:
            headings = ["executor", "effect", *headings]
            cells = [
                [row_label(results, row), spaced(row["effect"]), *rest]
                for (row, _), rest in zip(lines, cells, strict=True)
            ]
        numeric = [heading not in ("executor", "effect", "goal") for heading in headings]
        empty = [n for n in range(len(headings)) if not any(line[n] for line in cells)]
        return Table(title, note, headings, numeric, cells).without(*empty)

    def goal(it: Row) -> str:
        return goal_label(it, results["margin"])

    if piloted:
        shares = [row["variance"] for row in rows]
        split = any(it["tasks"] is not None for it in shares)
        confounded = any(it["demo_pairs"] and not _is_known(it) for it in shares)
        yield table(
            "The spread of a task's difference",
            f"The SD is for {results['repeats']} repeat(s), with its 95% interval."
            + " The shares are of the pilot's variance, and rough." * split
            + " Without repeats, that of pairs holds run-to-run noise too." * confounded,
            [(row, row) for row in rows],
            pilot=lambda it: f"{it['pilot_tasks']:,}",
            SD=lambda it: f"{it['sd']:.2f} [{it['sd_low']:.2f}, {it['sd_high']:.2f}]",
            from_tasks=lambda it: _percent(it["variance"]["tasks"]),
            pairs=lambda it: _percent(it["variance"]["demo_pairs"]),
            repeats=lambda it: _percent(it["variance"]["repeats"]),
        )
    goals = [(row, it) for row in rows for it in row["goals"]]
    note = (
        "A verdict assumes the true effect that it names, or else none. Episodes are of two arms. "
        "Sizes are a little above the textbook's, since the interval that judges a study has a t "
        "quantile and two pseudo-tasks."
    )
    if piloted:
        note += (
            " The range is over the SD's interval. The pilot's own effects are not used: they are "
            "uncertain, and too large in pilots that look worth going on with."
        )
    yield table(
        f"Tasks needed, at {results['repeats']} repeat(s) and {results['power'] * 100:g}% power",
        note,
        goals,
        goal=goal,
        tasks=lambda it: _count(it["tasks"]),
        range=lambda it: _range(it) if piloted else "",
        episodes=lambda it: _count(it["episodes"], ""),
        cost=_cost,
    )
    if "available" not in rows[0]:
        return
    tasks = rows[0]["available"]["tasks"]
    weighed = any(_is_known(row["variance"]) for row in rows)
    # A half-width has no power, and the next table gives it.
    shown = [(row, it) for row, it in goals if weighed or it["goal"] != "half_width"]
    yield table(
        f"With {tasks:,} tasks",
        f"The power at {results['repeats']} repeat(s)"
        + f", and the fewest repeats, up to {MOST_REPEATS}, that reach the goal" * weighed
        + ", also at the top of the SD's interval" * (piloted and weighed)
        + ". --tasks N says how many tasks you have.",
        [(row, {**it, **it["available"], "noise": row["variance"]}) for row, it in shown],
        goal=goal,
        power=lambda it: _percent(it["power"]),
        repeats=lambda it: _repeats(it, "repeats") * weighed,
        at_high_SD=lambda it: _repeats(it, "repeats_high") * (piloted and weighed),
        episodes=lambda it: _count(it["episodes"], ""),
        cost=_cost,
    )
    yield table(
        f"Within reach of {tasks:,} tasks",
        "The smallest effect that gets `helps`, and the smallest margin that gets `equivalent`.",
        [(row, row["available"]) for row in rows],
        half_width=lambda it: f"{it['half_width']:.3f}",
        smallest_effect=lambda it: size_text(it["effect"]),
        smallest_margin=lambda it: size_text(it["margin"]),
    )


def _repeats(it: Row, key: str) -> str:
    return _count(it[key], "too many" if _is_known(it["noise"]) else "unknown")


def _is_known(shares: Row) -> bool:
    return shares["repeats"] is not None


def _on_repeats(results: Row) -> Iterator[str]:
    if not results["sources"] and not _is_known(results["effects"][0]["variance"]):
        yield "Repeats are taken to add nothing. With --noise, or from a pilot, they are weighed."
        return
    groups: dict[str, list[Row]] = {}
    for row in results["effects"]:
        groups.setdefault(row_label(results, row) if results["sources"] else "", []).append(row)
    for name, rows in groups.items():
        advice = _advice([row["variance"] for row in rows])
        yield f"{name}: {advice}" if name else advice[0].upper() + advice[1:]


def _advice(variances: list[Row]) -> str:
    shares = [it["repeats"] for it in variances if _is_known(it)]
    if not shares:
        pairs = [it["demo_pairs"] for it in variances if it["demo_pairs"] is not None]
        limit = (
            f" They could remove about {max(pairs):.0%} of the variance at most." if pairs else ""
        )
        return (
            "this pilot cannot tell whether repeats would help, which takes repeats=2 and tasks "
            f"that differ. They are taken to add nothing, as at temperature 0.{limit}"
        )
    if not max(shares):
        return "repeats gave the same scores, as at temperature 0. Only more tasks help."
    share = " to ".join(dict.fromkeys(f"{it:.0%}" for it in (min(shares), max(shares))))
    if max(shares) < _WORTH_REPEATING:
        return f"run-to-run noise is only {share} of the variance, so it is more tasks that help."
    return (
        f"run-to-run noise is {share} of the variance, so more repeats help. While there are "
        "tasks left, an episode on a new one helps at least as much."
    )


def _answer(results: Row) -> str:
    first = results["effects"][0]["goals"][0]
    goal = goal_label(first, results["margin"]) + " in every effect" * (len(results["effects"]) > 1)
    if results["tasks"] is None:
        inside = first["goal"] in ("helps", "hurts") and abs(first["effect"]) < results["margin"]
        why = " An effect within the margin reads `equivalent` first: lower --margin." * inside
        return f"For {goal}, no study of up to {MOST_TASKS:,} tasks will do.{why}"
    simulated = any(it["simulated"] for it in results["executors"])
    return (
        f"For {goal}: {results['tasks']:,} tasks"
        + (f" ({_range(results)})" if results["sources"] else "")
        + f" and {results['repeats']} repeat(s), which is {results['episodes']:,} episodes"
        + " over all cells" * bool(results["sources"])
        + f", {dollars(results['cost'])}."
        + (" --cost gives an episode's." if results["cost"] is None else "")
        + (" It rests on simulated episodes." if simulated else "")
    )


def size_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.3f}"


def _count(value: int | None, lacking: str = "out of reach") -> str:
    return lacking if value is None else f"{value:,}"


def _range(it: Row) -> str:
    if it["tasks_low"] is None:
        return ""
    top = "or more" if it["tasks_high"] is None else f"to {it['tasks_high']:,}"
    return f"{it['tasks_low']:,} {top}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _cost(it: Row) -> str:
    return "" if it["cost"] is None else dollars(it["cost"])
