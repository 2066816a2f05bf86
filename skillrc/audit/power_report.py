"""`skillrc power`'s report: its tables, its answer and its power curve."""

from collections.abc import Callable, Iterator

import numpy as np

from skillrc.audit.pilot import Pilot
from skillrc.audit.power import MOST_REPEATS, Question
from skillrc.base.text import dollars
from skillrc.report.canvas import BLUE, GREEN, ORANGE, RED, Drawn, first_few, legend_above, panels
from skillrc.report.labels import Row, row_label, spaced
from skillrc.report.model import Report, Table, Verdict
from skillrc.stats import MOST_TASKS
from skillrc.stats.power import half_width

_WORTH_REPEATING = 0.25
_POWER_STYLES = {
    "half_width": (BLUE, "-"),
    "helps": (BLUE, "-"),
    "hurts": (RED, "-"),
    "equivalent": (ORANGE, "--"),
    "no_worse": (GREEN, "-."),
}


def power_report(results: Row) -> Report:
    return Report(
        kind="Power analysis",
        title="",
        verdicts=[Verdict(_answer(results))],
        notes=[it["message"] for it in results["warnings"]],
        terminal_tables=lambda width: _tables(results),
        terminal_lines=list(_on_repeats(results)),
    )


def power_curve(results: Row, found: list[Pilot], question: Question) -> Drawn:
    """Draws power against the number of tasks, or the half-width if that is the only goal."""
    from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

    shown, remark = first_few({_title(results, it, question): it for it in found})
    goals = list(zip(question.goals, results["effects"][0]["goals"], strict=True))
    verdicts = [it for it in goals if it[0].name != "half_width"]
    sizes = [it["tasks"] or 1000 for row in results["effects"] for it in row["goals"]]
    sizes += [question.available] if question.available else []
    first = max(*(it.spread.fewest_tasks for it in found), min(sizes) // 5)
    counts = np.unique(np.geomspace(first, 3 * max(*sizes, first), 70).astype(int)).tolist()
    figure, grid = panels(list(shown), 1.9 if len(shown) > 1 else 2.7)
    for axes, pilot in zip(grid, shown.values(), strict=True):
        spreads = [pilot.at(question.repeats, sd) for sd in (None, *(pilot.sd_range or ()))]
        for goal, row in verdicts or goals:
            curves = [
                [goal.chance(it, n) if verdicts else half_width(it, n) for n in counts]
                for it in spreads
            ]
            colour, line = _POWER_STYLES[goal.name]
            label = _goal_label(row, goal.margin) if verdicts else "half-width"
            axes.plot(counts, np.array(curves[0]), color=colour, linestyle=line, label=label)
            if pilot.sd_range:
                axes.fill_between(counts, *np.array(curves[1:]), color=colour, alpha=0.15, lw=0)
        axes.axhline(goal.power if verdicts else goal.value, color="0.5", linewidth=0.8)
        if tasks := question.available:
            axes.axvline(tasks, color="0.3", linewidth=1, linestyle=":", label=f"{tasks:,} tasks")
        axes.set_xscale("log")
        narrow = counts[-1] / counts[0] < 300
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if narrow else (1,)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        if verdicts:
            axes.set_ylim(0, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    bands = "; bands span the SD's 95% interval" if found[0].sd_range else ""
    figure.supxlabel(f"tasks, at {question.repeats} repeat(s){bands}", fontsize=9)
    figure.supylabel("power" if verdicts else "half-width", fontsize=9)
    legend_above(figure, grid)
    return figure, remark


def _title(results: Row, pilot: Pilot, question: Question) -> str:
    if not pilot.names:
        return f"SD {pilot.at(question.repeats).sd:.3g}, assumed"
    return f"{row_label(results, pilot.names)}: {spaced(pilot.names['effect'])}"


def _goal_label(goal: Row, margin: float) -> str:
    if goal["goal"] == "half_width":
        return f"half-width {goal['half_width']:g}"
    name = {"equivalent": f"equivalent ±{margin:g}", "no_worse": f"no worse by {margin:g}"}
    assumed = f" at {goal['effect']:+g}" if goal["effect"] else ""
    return name.get(goal["goal"], str(goal["goal"])) + assumed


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
        return Table(title, note, headings, numeric, cells).without_empty_columns()

    def goal(it: Row) -> str:
        return _goal_label(it, results["margin"])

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
    goal = _goal_label(first, results["margin"]) + " in every effect" * (
        len(results["effects"]) > 1
    )
    if results["tasks"] is None:
        inside = first["goal"] == "equivalent" and 0 < abs(first["effect"]) < results["margin"]
        why = " Enough tasks would show its direction, and that it is small." * inside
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
