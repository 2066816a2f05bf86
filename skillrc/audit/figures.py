"""An audit's figures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from skillrc.audit.pilot import Pilot
from skillrc.audit.power import Question
from skillrc.audit.power_report import goal_label
from skillrc.audit.results import Analysis
from skillrc.audit.transport import SIGNS, signs
from skillrc.report.canvas import (
    ARM_STYLES,
    BLUE,
    EFFECT_STYLES,
    GREEN,
    GREY,
    ORANGE,
    RED,
    WIDTH,
    Drawn,
    first_few,
    legend_above,
    panels,
    shorten,
    wrap,
    zero_and_margin,
)
from skillrc.report.labels import (
    Row,
    by_label,
    executor_label,
    interval_text,
    judgement,
    row_label,
    spaced,
    where_label,
)
from skillrc.stats.power import half_width

# Figures of means and effects.

_AXIS = "Difference in mean score, with 95% interval"


def scores(analysis: Analysis) -> Drawn:
    groups, remark = first_few(by_label(analysis.results, analysis.results["means"]))
    if not groups:
        return None
    arms = [
        arm for arm in ARM_STYLES if any(row["content"] == arm for row in analysis.results["means"])
    ]
    figure, grid = panels(list(groups), 1.9, columns=3 if len(arms) < 4 else 2)
    for axes, rows in zip(grid, groups.values(), strict=True):
        for row in rows:
            colour, hatch = ARM_STYLES[row["content"]]
            place = arms.index(row["content"])
            bars = axes.bar(place, row["mean"], 0.7, color=colour, hatch=hatch, edgecolor="white")
            axes.bar_label(bars, fmt="%.3f", padding=2, size=8)
        axes.set_xticks(range(len(arms)), arms, size=8)
        axes.set(ylim=(0, 1.1), xlim=(-0.6, len(arms) - 0.4), yticks=[0, 0.25, 0.5, 0.75, 1])
    figure.supylabel("Mean score", size=9)
    return figure, f"Mean score of each executor in each arm.{remark}"


def forest(analysis: Analysis) -> Drawn:
    results = analysis.results
    groups, remark = first_few(by_label(results, results["effects"] + results["gaps"]), 36)
    if not groups:
        return None
    lines = sum(len(rows) + 1.4 for rows in groups.values())
    figure = Figure(figsize=(WIDTH, 0.6 + 0.21 * lines), layout="constrained")
    axes = figure.subplots()
    margin = results["analysis"]["margin"]
    zero_and_margin(axes, margin)
    beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    indent = -8 - 5 * max(len(row["effect"]) for rows in groups.values() for row in rows)
    y = 0.0
    for label, rows in groups.items():
        heading = shorten(f"Gap: {label}" if "reference" in rows[0] else label, 88)
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
        text = axes.annotate(
            heading, (0, y), (indent, 0), va="center", weight="bold", bbox=backing, **beside
        )
        text.set_in_layout(False)
        for row in rows:
            y += 1
            _mark(axes, row, y)
            axes.annotate(spaced(row["effect"]), (0, y), (indent, 0), va="center", **beside)
            numbers = f"{row['estimate']:+.3f} {interval_text(row)} {judgement(row)}"
            axes.annotate(
                numbers, (1, y), (8, 0), va="center", family="monospace", size=8.5, **beside
            )
        y += 1.4
    axes.set(ylim=(y - 0.7, -0.7), yticks=[], xlabel=_AXIS)
    axes.spines["left"].set_visible(False)
    return figure, f"Effects and gaps. The band is the equivalence margin, ±{margin:g}.{remark}"


def by_pair(analysis: Analysis) -> Drawn:
    return _breakdown(analysis.results, "demo_pair", "demonstration pair")


def by_family(analysis: Analysis) -> Drawn:
    return _breakdown(analysis.results, "family", "family")


def _breakdown(results: Row, by: str, noun: str) -> Drawn:
    def gains(rows: list[Row]) -> list[Row]:
        return [row for row in rows if row["effect"] == "gain" and "reference" not in row]

    rows = [row for row in gains(results["breakdowns"]) if row["by"] == by]
    groups, remark = first_few(by_label(results, rows))
    if not groups:
        return None
    levels = list(dict.fromkeys(row["level"] for row in rows))
    overall = by_label(results, gains(results["effects"]))
    figure, grid = panels(list(groups), 0.75 + 0.2 * len(levels))
    for axes, (label, members) in zip(grid, groups.items(), strict=True):
        zero_and_margin(axes, results["analysis"]["margin"])
        for row in members:
            _mark(axes, row, levels.index(row["level"]), colour="0.35", hollow=True)
        for row in overall.get(label, ()):
            _mark(axes, row, len(levels) + 0.3)
        names = [*(shorten(level, 22) for level in levels), "all"]
        axes.set_yticks([*range(len(levels)), len(levels) + 0.3], names)
        axes.set_ylim(len(levels) + 0.9, -0.6)
        axes.locator_params("x", nbins=4)
    figure.supxlabel("Gain (true - none), with 95% interval", size=9)
    figure.supylabel(noun.capitalize(), size=9)
    return figure, f"Gain for each {noun}. Exploratory.{remark}"


def _mark(axes: Any, row: Row, y: float, colour: str | None = None, hollow: bool = False) -> None:
    own, marker = EFFECT_STYLES[row["effect"]]
    colour = colour or own
    axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=1.5)
    face = "white" if hollow else colour
    axes.plot(row["estimate"], y, marker, color=colour, markerfacecolor=face, markersize=5.5)


# Figures that set one skill, or one level of a factor, against another.

_STYLES = list(EFFECT_STYLES.values())


def comparisons(analysis: Analysis) -> Drawn:
    results = analysis.results
    paired = [row for row in results["comparisons"] if row["effect"] == "gain"]
    if not paired:
        return None
    first = paired[0]["versus"]
    gains = [row for row in results["effects"] if row["effect"] == "gain"]
    levels, remark = first_few(dict.fromkeys(map(_name, gains)))
    executors, more = first_few(dict.fromkeys(row["executor"] for row in gains), len(_STYLES))
    height = 1.1 + len(levels) * (0.1 + 0.1 * len(executors))
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    grid = list(figure.subplots(1, 2, sharey=True))
    sides = {
        "Gain (true - none)": gains,
        f"Gain, less that of {_name({'where': first})}": [
            row for row in paired if row["versus"] == first
        ],
    }
    for axes, (label, rows) in zip(grid, sides.items(), strict=True):
        zero_and_margin(axes, results["analysis"]["margin"])
        for row in rows:
            if _name(row) in levels and row["executor"] in executors:
                n = list(executors).index(row["executor"])
                y = list(levels).index(_name(row)) + 0.6 * ((n + 0.5) / len(executors) - 0.5)
                colour, marker = _STYLES[n]
                name = shorten(executor_label(results, row["executor"]), 40)
                axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=1.4)
                axes.plot(row["estimate"], y, marker, color=colour, markersize=4.5, label=name)
        axes.set_xlabel(wrap(label, 42))
        axes.locator_params("x", nbins=5)
    grid[0].set_yticks(range(len(levels)), [shorten(level, 34) for level in levels])
    grid[0].set_ylim(len(levels) - 0.5, -0.5)
    legend_above(figure, grid)
    return figure, (
        "Each gain, and its difference from the first, task by task, with 95% intervals. The band "
        f"is the equivalence margin.{remark}{more}"
    )


def by_size(analysis: Analysis) -> Drawn:
    results = analysis.results
    sizes = {
        (row["executor"], where_label(row)): row["skill_tokens"]
        for row in results["means"]
        if row["content"] == "true" and "where" in row and "skill_tokens" in row
    }
    rows = [row for row in results["effects"] if (row["executor"], where_label(row)) in sizes]
    rows = [row for row in rows if row["effect"] == "gain"]
    if not rows:
        return None
    executors = {executor_label(results, row["executor"]): row["executor"] for row in rows}
    executors, remark = first_few(executors)
    variants, more = first_few({where_label(row): row["where"] for row in rows}, 12)
    figure, grid = panels(list(executors), 2.3)
    # Skills of one size would hide each other.
    nudge = 0.012 * max(sizes.values())
    for axes, executor in zip(grid, executors.values(), strict=True):
        axes.axhline(0, color="0.5", linewidth=0.8)
        for row in rows:
            if row["executor"] == executor and where_label(row) in variants:
                n = list(variants).index(where_label(row))
                twins = [
                    it
                    for it in variants
                    if sizes.get((executor, it)) == sizes[executor, where_label(row)]
                ]
                x = sizes[executor, where_label(row)] + nudge * twins.index(where_label(row))
                colour, marker = (
                    _STYLES[n % len(_STYLES)][0],
                    _STYLES[(n + n // len(_STYLES)) % len(_STYLES)][1],
                )
                axes.plot([x, x], [row["low"], row["high"]], color=colour, linewidth=1.4)
                name = shorten(", ".join(row["where"].values()), 22)
                axes.plot(x, row["estimate"], marker, color=colour, markersize=5, label=name)
        axes.set_xlim(0, 1.15 * max(sizes.values()) + 1)
    legend_above(figure, grid)
    figure.supxlabel("Tokens of skill in the prompt", size=9)
    figure.supylabel("Gain, with 95% interval", size=9)
    return figure, f"Is more context better? Gain against the size of the skill.{remark}{more}"


def _name(row: Row) -> str:
    return where_label(row).removeprefix(", ")


# Figures about single tasks.

_TASKS_SHOWN = 5


def transport(analysis: Analysis) -> Drawn:
    results = analysis.results
    groups, remark = first_few(by_label(results, results["transport"]))
    if not groups:
        return None
    titles = [where_label(rows[0]).removeprefix(", ") for rows in groups.values()]
    figure, grid = panels(titles, 3.0, columns=2, share=False)
    for axes, rows in zip(grid, groups.values(), strict=True):
        counts = np.reshape([row["tasks"] for row in rows], (3, 3))
        axes.pcolormesh(counts, cmap="Blues", vmin=0, vmax=counts.max(), edgecolors="white")
        for n, row in enumerate(rows):
            x, y = n % 3 + 0.5, n // 3 + 0.5
            ink = "white" if row["tasks"] > 0.6 * counts.max() else "black"
            axes.text(x, y - 0.2, row["tasks"], ha="center", va="center", size=13, color=ink)
            if row["tasks"]:
                detail = (
                    f"{row['reference_gain']:+.2f} | {row['gain']:+.2f}\nbase {row['baseline']:.2f}"
                )
                axes.text(x, y + 0.18, detail, ha="center", va="center", size=7, color=ink)
        ticks = np.arange(3) + 0.5
        axes.set_xticks(ticks, SIGNS)
        axes.set_yticks(ticks, SIGNS)
        axes.set_xlabel(wrap(f"Skill on {executor_label(results, rows[0]['executor'])}", 40))
        axes.set_ylabel(wrap(f"Skill on {executor_label(results, rows[0]['reference'])}", 34))
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure, (
        "Transport map: tasks by the sign of their gain on two executors. Under each count are the "
        "mean gains, row | column, and the column's mean score with no skill. Exploratory, and "
        f"exposed to run-to-run noise.{remark}"
    )


def changes(analysis: Analysis) -> Drawn:
    results = analysis.results
    groups, remark = first_few(by_label(results, results["changes"]))
    noise = by_label(results, results["noise"])
    bars = []
    for label, (row,) in groups.items():
        bars.append((wrap(label, 34, 3), row, 1.0))
        bars += [
            (f"half the repeats, {it['comparison']}", it, 0.5) for it in noise.get(label, ())[::-1]
        ]
    if not bars:
        return None
    tallest = max(name.count("\n") for name, _, _ in bars)
    figure = Figure(figsize=(WIDTH, 1 + (0.3 + 0.08 * tallest) * len(bars)), layout="constrained")
    axes = figure.subplots()
    most = max(max(row["repaired"], row["broken"], 1) for _, row, _ in bars)
    for y, (_, row, alpha) in enumerate(bars):
        for key, side, colour, hatch in (("broken", -1, RED, "///"), ("repaired", 1, BLUE, "")):
            style: dict[str, Any] = {
                "color": colour,
                "hatch": hatch,
                "edgecolor": "white",
                "alpha": alpha,
            }
            axes.barh(y, side * row[key], 0.7, label=key if y == 0 else None, **style)
            place = (side * row[key], y)
            align = "left" if side > 0 else "right"
            axes.annotate(
                f"{row[key]:,}",
                place,
                (3 * side, 0),
                textcoords="offset points",
                ha=align,
                va="center",
            )
        axes.annotate(
            f"{row['tied']:,} tied", (1, y), xycoords=("axes fraction", "data"), va="center"
        )
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    axes.set(xlim=(-1.25 * most, 1.25 * most), ylim=(len(bars) - 0.4, -0.6), xlabel="Tasks")
    axes.locator_params("x", integer=True)
    axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
    legend_above(figure, [axes])
    floor = " Pale bars compare halves of the repeats: none - none is noise alone." if noise else ""
    return (
        figure,
        f"Tasks that score lower, higher or the same with the skill. Exploratory.{floor}{remark}",
    )


def steps(analysis: Analysis) -> Drawn:
    found = {}
    for part in analysis.parts:
        for panel in part.panels:
            if {"none", "true"} <= {*panel.arms}:
                none, true = panel.task_means("steps")[[panel.arm("none"), panel.arm("true")]]
                tied = np.flatnonzero(
                    (signs(panel.differences()["gain"]) == 0) & (abs(true - none) > 0)
                )
                largest = tied[np.argsort(-abs(true - none)[tied], kind="stable")][:_TASKS_SHOWN]
                if len(largest):
                    label = row_label(analysis.results, {"executor": panel.executor, **part.where})
                    found[label] = [(part.tasks[int(n)], none[n], true[n]) for n in largest]
    found, remark = first_few(found, 6)
    if not found:
        return None
    figure = Figure(
        figsize=(WIDTH, 0.7 + sum(0.45 + 0.2 * len(it) for it in found.values())),
        layout="constrained",
    )
    heights = [len(tasks) for tasks in found.values()]
    grid = figure.subplots(len(found), squeeze=False, sharex=True, height_ratios=heights).ravel()
    for axes, (label, tasks) in zip(grid, found.items(), strict=True):
        names, none, true = zip(*tasks, strict=True)
        rows = range(len(tasks))
        axes.hlines(rows, none, true, color="0.6", linewidth=1.2, zorder=1)
        axes.plot(none, rows, "o", color=GREY, markeredgecolor="0.3", label="none", clip_on=False)
        axes.plot(true, rows, "D", color=BLUE, markersize=5, label="true", clip_on=False)
        axes.set_yticks(rows, [_task_name(name) for name in names], size=7)
        axes.set_ylim(len(tasks) - 0.5, -0.5)
        axes.set_title(wrap(label, 44), weight="bold")
    grid[-1].set_xlabel("Mean steps")
    grid[-1].set_xlim(left=0)
    legend_above(figure, list(grid))
    return figure, (
        "Single tasks side by side: those whose steps change most while their score stays the "
        f"same. They are the extremes, not typical.{remark}"
    )


def _task_name(task: str) -> str:
    """In a game's path, one folder names the goal, and the end of the next tells trials apart."""
    if len(pieces := task.split("/")) <= 3:
        return shorten(task, 56)
    goal, trial = pieces[-3:-1]
    return f"{shorten(goal, 62)}/{trial if len(trial) <= 7 else '…' + trial[-6:]}"


# The power curve.

_POWER_STYLES = {
    "half_width": (BLUE, "-"),
    "helps": (BLUE, "-"),
    "hurts": (RED, "-"),
    "equivalent": (ORANGE, "--"),
    "no_worse": (GREEN, "-."),
}


def power_curve(results: Row, found: list[Pilot], question: Question) -> Drawn:
    """If a half-width is the only goal, that is what is drawn."""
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
            label = goal_label(row, goal.margin) if verdicts else "half-width"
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
