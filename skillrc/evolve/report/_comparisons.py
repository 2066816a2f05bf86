"""The methods side by side at their reported rounds, with a panel for each study."""

import itertools

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skillrc.evolve.report._labels import (
    methods_of,
    shortfall,
    study_label,
    study_names,
    study_remark,
)
from skillrc.report._figures import _canvas
from skillrc.report._figures._canvas import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Drawn
from skillrc.report._labels import Row

_COLOURS = (BLACK, BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
_MARKERS = "osD^vPX<>*"
_CLASS_COLOURS = {"full": "#dff1ea", "partial": "#fdf6e7", "none": "#fbe6dc"}


def by_benchmark(results: Row) -> Drawn:
    studies, remark = _scored_studies(results)
    if not studies:
        return None
    names = _names(results)

    figure, grid = _panels(results, studies, 0.9 + 0.24 * len(names), share=False)
    for axes, study in zip(grid, studies, strict=True):
        below = "{count} of {of} below No Skill".format(**study["below_no_skill"])
        axes.set_title(f"{axes.get_title()}\n{below}", weight="bold")
        baseline = study["no_skill"]["held_out"]
        axes.axvline(baseline, color="0.3", linewidth=0.9, linestyle="--", label="No Skill")
        if start := study["start"]:
            axes.axvline(start["held_out"], color="0.3", linestyle=":", label="starting skill")
        for method in methods_of(results, study):
            if method["checkpoint"]:
                _score(axes, names.index(method["method"]), method, study)
        axes.set_yticks(range(len(names)), [_canvas.shorten(name, 24) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.7)
        spec = axes.get_subplotspec()
        axes.tick_params(labelleft=bool(spec and spec.is_first_col()))
    _canvas.legend_above(figure, grid)
    figure.supxlabel("held-out score", size=9)
    below = "{count} of {of}".format(**results["below_no_skill"])
    return figure, (
        f"Held-out scores at the reported rounds: {below} below No Skill. A bar is the paired 95% "
        f"interval of the gain, drawn from the No Skill line.{remark}"
    )


def _score(axes: Axes, row: int, method: Row, study: Row) -> None:
    score, gain = method["checkpoint"]["held_out"], method["checkpoint"]["gains"]["held_out"]
    colour, marker, label = (
        (RED, "v", "below it") if gain["estimate"] < 0 else (BLUE, "o", "at or above")
    )
    if gain["low"] is not None:
        ends = [study["no_skill"]["held_out"] + gain[end] for end in ("low", "high")]
        axes.plot([min(max(end, 0), 1) for end in ends], [row, row], color=colour, linewidth=1.2)
    axes.plot(score, row, marker, color=colour, markersize=5, label=label)
    if short := shortfall(method, study):
        backdrop = {"color": "white", "pad": 0}
        text = axes.text(
            score, row - 0.25, short, size=6.5, color="0.35", ha="center", bbox=backdrop
        )
        text.set_in_layout(False)


def retention(results: Row) -> Drawn:
    studies, remark = _scored_studies(results)
    if not studies:
        return None
    looks = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    styles = dict(zip(_names(results), looks, strict=False))
    figure, grid = _panels(results, studies, 2.7 if studies[1:] else 3.9, share=True)
    reached = [0.0]
    for axes, study in zip(grid, studies, strict=True):
        for method in methods_of(results, study):
            if method["checkpoint"]:
                reached += _gains(axes, method, *styles[method["method"]])
    room = 0.1 * (max(reached) - min(reached)) + 0.01
    for axes in grid:
        _classes(axes, min(reached) - room, max(reached) + room)
    _canvas.legend_above(figure, grid)
    figure.supxlabel("training gain over No Skill", size=9)
    figure.supylabel("held-out gain over No Skill", size=9)
    return figure, (
        "Gains at the reported rounds, with paired 95% intervals. Retention is full on or above "
        "the diagonal, and none on or below zero. A hollow mark has an uncertain class or no "
        f"training gain, and a faint one an unfinished method.{remark}"
    )


def _gains(axes: Axes, method: Row, colour: str, marker: str) -> list[float]:
    """Returns the values that were drawn."""
    checkpoint = method["checkpoint"]
    x, y = (checkpoint["gains"][split] for split in ("train", "held_out"))
    xs, ys = ([it[end] for end in ("low", "high") if it[end] is not None] for it in (x, y))
    axes.plot(xs, [y["estimate"]] * len(xs), color=colour, linewidth=0.7, alpha=0.5)
    axes.plot([x["estimate"]] * len(ys), ys, color=colour, linewidth=0.7, alpha=0.5)
    style: Row = {"color": colour, "marker": marker, "markersize": 6, "linestyle": ""}
    axes.plot([], [], label=_canvas.shorten(method["method"], 24), **style)
    certain = checkpoint["retention"] and not checkpoint["retention"]["uncertain"]
    fill, alpha = colour if certain else "none", 1 if method["complete"] else 0.4
    axes.plot(x["estimate"], y["estimate"], markerfacecolor=fill, alpha=alpha, zorder=3, **style)
    return [x["estimate"], y["estimate"], *xs, *ys]


def _classes(axes: Axes, low: float, high: float) -> None:
    regions: Row = {
        "full": ([0, high], high, (0.03 * high, 0.98 * high, "left", "top")),
        "partial": (0, [0, high], (0.98 * high, 0.01 * high, "right", "bottom")),
        "none": (low, 0, (0.98 * high, -0.01 * high, "right", "top")),
    }
    for name, (bottom, top, (x, y, across, up)) in regions.items():
        axes.fill_between([0, high], bottom, top, color=_CLASS_COLOURS[name], linewidth=0, zorder=0)
        axes.text(x, y, name, ha=across, va=up, size=8, color="0.35", style="italic")
    axes.plot([0, high, 0, high], [0, high, 0, 0], color="0.6", linewidth=0.7, zorder=1)
    axes.set(xlim=(low, high), ylim=(low, high))


def _scored_studies(results: Row) -> tuple[list[Row], str]:
    scored = {it["study"]: it for it in results["studies"] if it["below_no_skill"]["of"]}
    shown, remark = _canvas.first_few(scored)
    return list(shown.values()), remark


def _panels(
    results: Row, studies: list[Row], height: float, *, share: bool
) -> tuple[Figure, list[Axes]]:
    """A long name is cut short, but never the remark after it."""
    labels = [study_label(results, it) for it in studies]
    figure, grid = _canvas.panels(labels, height, share=share)
    width = 25 if studies[1:] else 45
    for axes, study in zip(grid, studies, strict=True):
        parts = ((study_names(results, study), 2), (study_remark(study), 3))
        lines = (_canvas.wrap(text, width, most) for text, most in parts if text)
        axes.set_title("\n".join(lines), weight="bold")
    return figure, grid


def _names(results: Row) -> list[str]:
    return list(dict.fromkeys(it["method"] for it in results["methods"] if it["checkpoint"]))
