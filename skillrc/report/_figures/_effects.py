"""Figures of means and effects."""

from typing import Any

from matplotlib.figure import Figure

from skillrc.report._figures._canvas import (
    ARM_STYLES,
    EFFECT_STYLES,
    WIDTH,
    Drawn,
    first_few,
    legend_above,
    panels,
    shorten,
    zero_and_margin,
)
from skillrc.report._labels import (
    Row,
    by_label,
    executor_label,
    interval_text,
    judgement,
    spaced,
    where_label,
)
from skillrc.report._results import Analysis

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
    styles = list(EFFECT_STYLES.values())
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
                    styles[n % len(styles)][0],
                    styles[(n + n // len(styles)) % len(styles)][1],
                )
                axes.plot([x, x], [row["low"], row["high"]], color=colour, linewidth=1.4)
                name = shorten(", ".join(row["where"].values()), 22)
                axes.plot(x, row["estimate"], marker, color=colour, markersize=5, label=name)
        axes.set_xlim(0, 1.15 * max(sizes.values()) + 1)
    legend_above(figure, grid)
    figure.supxlabel("Tokens of skill in the prompt", size=9)
    figure.supylabel("Gain, with 95% interval", size=9)
    return figure, f"Is more context better? Gain against the size of the skill.{remark}{more}"


def _mark(axes: Any, row: Row, y: float, colour: str | None = None, hollow: bool = False) -> None:
    own, marker = EFFECT_STYLES[row["effect"]]
    colour = colour or own
    axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=1.5)
    face = "white" if hollow else colour
    axes.plot(row["estimate"], y, marker, color=colour, markerfacecolor=face, markersize=5.5)
