"""An audit's figures. Each function returns a figure and its caption, if it has data to draw."""

from typing import TYPE_CHECKING, Any

from skillrc.audit.few_tasks import has_few_tasks, on_these_tasks
from skillrc.audit.schema import SIGNS, Effect, Results, audited_levels
from skillrc.report.canvas import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Drawn,
    first_few,
    legend_above,
    new_figure,
    panels,
    shorten,
    wrap,
    zero_and_margin,
)
from skillrc.report.labels import (
    AnyRow,
    by_label,
    executor_label,
    interval_label,
    interval_text,
    judgement,
    levels_label,
    row_label,
    spaced,
    where_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skillrc.audit.results import Analysis

ARM_STYLES = {
    "none": (GREY, ""),
    "placebo": (ORANGE, "///"),
    "irrelevant": (GREEN, "..."),
    "true": (BLUE, ""),
    "forced": (SKY, "xx"),
}
"""The colour and hatching of each arm, in the order in which the arms are shown."""
_EFFECT_STYLES = {
    "gain": (BLACK, "o"),
    "context": (ORANGE, "s"),
    "content": (BLUE, "D"),
    "coherent_context": (GREEN, "^"),
    "relevance": (SKY, "v"),
    "coherence": (PURPLE, "P"),
}
_STYLES = list(_EFFECT_STYLES.values())
_EFFECT_STYLES |= {"forced_gain": (RED, "X"), "forcing": (RED, "<")}
_AXIS = "Difference in mean score"
_PREFERENCE_AXIS = "Share of duels won less share lost"
_TASKS_SHOWN = 5


def scores(results: Results) -> Drawn:
    groups, remark = first_few(by_label(results, [it for it in results["means"] if "mean" in it]))
    if not groups:
        return None
    arms = [arm for arm in ARM_STYLES if any(row["content"] == arm for row in results["means"])]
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


def forest(results: Results) -> Drawn:
    groups, scope = by_label(results, results["effects"]), ""
    if has_few_tasks(results):
        own = {f"On these tasks: {it}": [*map(on_these_tasks, groups[it])] for it in groups}
        groups = own | {f"On tasks like these: {it}": groups[it] for it in groups}
        scope = " What holds on these tasks shows nothing of others."
    groups, remark = first_few(groups | by_label(results, results["gaps"]), 36)
    if not groups:
        return None
    lines = sum(len(rows) + 1.4 for rows in groups.values())
    figure = new_figure(0.6 + 0.21 * lines)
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
    axis = _PREFERENCE_AXIS if "preferences" in results else _AXIS
    axes.set(
        ylim=(y - 0.7, -0.7),
        yticks=[],
        xlabel=f"{axis}, with {interval_label(results)}",
    )
    axes.spines["left"].set_visible(False)
    if any("withheld" in row for rows in groups.values() for row in rows):
        remark = (
            " A withheld row is dashed and hollow. A pale bar spans its estimates with the "
            f"episodes in doubt at their worst and best.{remark}"
        )
    band = f"The band is the equivalence margin, ±{margin:g}."
    return figure, f"Effects and gaps. {band}{scope}{remark}"


def by_pair(results: Results) -> Drawn:
    return _breakdown(results, "demo_pair", "demonstration pair")


def by_family(results: Results) -> Drawn:
    return _breakdown(results, "family", "family")


def _breakdown(results: Results, by: str, noun: str) -> Drawn:
    def gains(rows: list[Effect]) -> list[Effect]:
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
    figure.supxlabel(f"Gain (true - none), with {interval_label(results)}", size=9)
    figure.supylabel(noun.capitalize(), size=9)
    return figure, f"Gain for each {noun}. Exploratory.{remark}"


def _mark(
    axes: "Axes", row: Effect, y: float, colour: str | None = None, hollow: bool = False
) -> None:
    own, marker = _EFFECT_STYLES[row["effect"]]
    colour = colour or own
    _interval(axes, row, y, colour, 1.5)
    face = "white" if hollow or "withheld" in row else colour
    axes.plot(row["estimate"], y, marker, color=colour, markerfacecolor=face, markersize=5.5)


def _interval(axes: "Axes", row: Effect, y: float, colour: str, width: float) -> None:
    is_withheld = "withheld" in row
    if is_withheld and "bounds" in row:
        axes.plot(row["bounds"], [y, y], color=colour, alpha=0.2, lw=7, solid_capstyle="butt")
    style = (0, (2, 1.5)) if is_withheld else "-"
    axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=width, linestyle=style)


def comparisons(results: Results) -> Drawn:
    paired = [row for row in results["comparisons"] if row["effect"] == "gain"]
    if not paired:
        return None
    first = paired[0]["versus"]
    gains = [row for row in results["effects"] if row["effect"] == "gain"]
    levels, remark = first_few(dict.fromkeys(map(levels_label, gains)))
    executors, more = first_few(dict.fromkeys(row["executor"] for row in gains), len(_STYLES))
    height = 1.1 + len(levels) * (0.1 + 0.1 * len(executors))
    figure = new_figure(height)
    grid = list(figure.subplots(1, 2, sharey=True))
    sides = {
        "Gain (true - none)": gains,
        f"Gain, less that of {levels_label({'where': first})}": [
            row for row in paired if row["versus"] == first
        ],
    }
    for axes, (label, rows) in zip(grid, sides.items(), strict=True):
        zero_and_margin(axes, results["analysis"]["margin"])
        for row in rows:
            if levels_label(row) in levels and row["executor"] in executors:
                n = list(executors).index(row["executor"])
                y = list(levels).index(levels_label(row)) + 0.6 * ((n + 0.5) / len(executors) - 0.5)
                colour, marker = _STYLES[n]
                name = shorten(executor_label(results, row["executor"]), 40)
                _interval(axes, row, y, colour, 1.4)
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


def by_size(results: Results) -> Drawn:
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
    figure.supylabel(f"Gain, with {interval_label(results)}", size=9)
    return figure, f"Is more context better? Gain against the size of the skill.{remark}{more}"


def transport(results: Results) -> Drawn:
    groups, remark = first_few(by_label(results, results["transport"]))
    if not groups:
        return None
    titles = [levels_label(rows[0]) for rows in groups.values()]
    figure, grid = panels(titles, 3.0, columns=2, share=False)
    for axes, rows in zip(grid, groups.values(), strict=True):
        counts = [row["tasks"] for row in rows]
        square = [counts[:3], counts[3:6], counts[6:]]
        axes.pcolormesh(square, cmap="Blues", vmin=0, vmax=max(counts), edgecolors="white")
        for n, row in enumerate(rows):
            x, y = n % 3 + 0.5, n // 3 + 0.5
            ink = "white" if row["tasks"] > 0.6 * max(counts) else "black"
            axes.text(x, y - 0.2, row["tasks"], ha="center", va="center", size=13, color=ink)
            if row["tasks"]:
                detail = (
                    f"{row['reference_gain']:+.2f} | {row['gain']:+.2f}\nbase {row['baseline']:.2f}"
                )
                axes.text(x, y + 0.18, detail, ha="center", va="center", size=7, color=ink)
        ticks = [0.5, 1.5, 2.5]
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


def changes(results: Results) -> Drawn:
    groups, remark = first_few(by_label(results, results["changes"]))
    noise = by_label(results, results["noise"])
    bars: list[tuple[str, AnyRow, float]] = []
    for label, (whole,) in groups.items():
        bars.append((wrap(label, 34, 3), whole, 1.0))
        bars += [
            (f"half the repeats, {it['comparison']}", it, 0.5) for it in noise.get(label, ())[::-1]
        ]
    if not bars:
        return None
    tallest = max(name.count("\n") for name, _, _ in bars)
    figure = new_figure(1 + (0.3 + 0.08 * tallest) * len(bars))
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


def steps(analysis: "Analysis") -> Drawn:
    """The one figure that needs single tasks' outcomes, which the results do not hold."""
    from skillrc.audit.transport import largest_step_changes

    audited, found = audited_levels(analysis.results), {}
    for part in analysis.parts:
        if not audited or part.where["where"] in audited:
            for panel in part.panels:
                who = {"executor": panel.executor, **({} if len(audited) == 1 else part.where)}
                if tasks := largest_step_changes(part, panel, _TASKS_SHOWN):
                    found[row_label(analysis.results, who)] = tasks
    found, remark = first_few(found, 6)
    if not found:
        return None
    figure = new_figure(0.7 + sum(0.45 + 0.2 * len(it) for it in found.values()))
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
    """A short name. Of a game's path it keeps the goal's folder, and the end of the trial's."""
    if len(pieces := task.split("/")) <= 3:
        return shorten(task, 56)
    goal, trial = pieces[-3:-1]
    return f"{shorten(goal, 62)}/{trial if len(trial) <= 7 else '…' + trial[-6:]}"
