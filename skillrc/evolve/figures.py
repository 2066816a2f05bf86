"""An evolution's figures. Each function returns a figure and its caption, if it has data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from skillrc.evolve.labels import (
    SPLIT_NAMES,
    method_label,
    methods_of,
    shortfall,
    study_label,
    study_names,
    study_remark,
    with_checkpoints,
)
from skillrc.report.canvas import (
    BLACK,
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Drawn,
    first_few,
    legend_above,
    panels,
    shorten,
    wrap,
)
from skillrc.report.labels import AnyRow, Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from skillrc.evolve.results import Checkpoint, MethodResults, Results, StudySummary

_WINDOW = 3
# Each split's colour and marker, and the place and alignment of its change in the panel.
_STYLES = {"train": (BLUE, "o", 0.02, "left"), "held_out": (RED, "s", 0.98, "right")}
_COLOURS = (BLACK, BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
_MARKERS = "osD^vPX<>*"
_CLASS_COLOURS = {"full": "#dff1ea", "partial": "#fdf6e7", "none": "#fbe6dc"}


def curves(results: Results, study: StudySummary) -> Drawn:
    """Training and held-out scores, round by round, with a panel for each method."""
    from matplotlib.ticker import MaxNLocator

    scored = {method_label(it, study): it for it in methods_of(results, study) if it["checkpoint"]}
    if not scored:
        return None
    shown, remark = first_few(scored)
    figure, grid = panels(list(shown), 1.9 if len(shown) > 1 else 2.8)
    for axes, method in zip(grid, shown.values(), strict=True):
        _curve(axes, method, study)
    low, high = grid[0].get_ylim()
    grid[0].set_yticks([it for it in grid[0].get_yticks() if -1e-9 < it < 1 + 1e-9])
    # The changes stand above the curves.
    grid[0].set_ylim(low, high + 0.12 * (high - low))
    grid[0].set_xlim(0.3, study["rounds"] + 0.7)
    grid[0].xaxis.set_major_locator(
        MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    legend_above(figure, grid)
    label = study_label(results, study)
    names = shorten(study_names(results, study), 50)
    source = wrap(f"{names} {study_remark(study)}", int(13 * figure.get_figwidth()), 3)
    figure.supxlabel(f"round\n{source}", size=9)
    figure.supylabel("mean score", size=9)
    return figure, (
        f"{label}. A dot is a round, and a line the mean of the last three. The numbers are the "
        f"change from round 1 to the last. Dashes are No Skill on each split.{remark}"
    )


def moving_average(values: Sequence[float]) -> list[float]:
    return [fmean(values[max(0, end - _WINDOW) : end]) for end in range(1, len(values) + 1)]


def _curve(axes: Axes, method: AnyRow, study: AnyRow) -> None:
    baseline, *rounds = method["rounds"]
    numbers = [it["round"] for it in rounds]
    for split, (colour, marker, x, side) in _STYLES.items():
        name, scores = SPLIT_NAMES[split], [it[split] for it in rounds]
        axes.plot(numbers, scores, marker, color=colour, markersize=3, alpha=0.6, label=name)
        axes.plot(numbers, moving_average(scores), color=colour, linewidth=1.4)
        axes.axhline(baseline[split], color=colour, linewidth=0.8, linestyle="--")
        if study["start"]:
            axes.axhline(study["start"][split], color=colour, linewidth=0.8, linestyle=":")
        if method["change"]:
            text = f"{name} {method['change'][split]['estimate']:+.2f}"
            axes.text(
                x, 0.99, text, color=colour, size=7.5, ha=side, va="top", transform=axes.transAxes
            )
    axes.plot([], [], "--", color="0.3", linewidth=0.8, label="No Skill")
    if study["start"]:
        axes.plot([], [], ":", color="0.3", linewidth=0.8, label="starting skill")
    reported = method["checkpoint"]
    axes.plot(
        [reported["round"]] * len(_STYLES),
        [reported[split] for split in _STYLES],
        "ko",
        markersize=8,
        markerfacecolor="none",
        label="reported",
    )
    if stop := method["stop"]:
        axes.axvspan(
            stop["round"] - 0.5,
            numbers[-1] + 0.5,
            color="0.94",
            linewidth=0,
            zorder=0,
            label="stopped",
        )


def by_benchmark(results: Results) -> Drawn:
    """The methods' held-out scores at their reported rounds, with a panel for each study."""
    studies, remark = _scored_studies(results)
    if not studies:
        return None
    names = _names(results)

    figure, grid = _panels(results, studies, 0.9 + 0.24 * len(names), share=False)
    for axes, study in zip(grid, studies, strict=True):
        below = "{count} of {of} below No Skill".format(**study["below_no_skill"])
        axes.set_title(f"{axes.get_title()}\n{below}", weight="bold")
        assert study["no_skill"]
        baseline = study["no_skill"]["held_out"]
        axes.axvline(baseline, color="0.3", linewidth=0.9, linestyle="--", label="No Skill")
        if start := study["start"]:
            axes.axvline(start["held_out"], color="0.3", linestyle=":", label="starting skill")
        for method, checkpoint in with_checkpoints(methods_of(results, study)):
            row = names.index(method["method"])
            _score(axes, row, checkpoint, baseline, shortfall(method, study))
        axes.set_yticks(range(len(names)), [shorten(name, 24) for name in names])
        axes.set_ylim(len(names) - 0.5, -0.7)
        spec = axes.get_subplotspec()
        axes.tick_params(labelleft=bool(spec and spec.is_first_col()))
    legend_above(figure, grid)
    figure.supxlabel("held-out score", size=9)
    below = "{count} of {of}".format(**results["below_no_skill"])
    return figure, (
        f"Held-out scores at the reported rounds: {below} below No Skill. A bar is the paired 95% "
        f"interval of the gain, drawn from the No Skill line.{remark}"
    )


def _score(axes: Axes, row: int, checkpoint: Checkpoint, baseline: float, short: str) -> None:
    score, gain = checkpoint["held_out"], checkpoint["gains"]["held_out"]
    colour, marker, label = (
        (RED, "v", "below it") if gain["estimate"] < 0 else (BLUE, "o", "at or above")
    )
    if "withheld" in gain or gain["estimate"] < 0 <= max(gain.get("bounds", [-1])):
        colour, marker, label = PURPLE, "x", "withheld or in doubt"
    if ends := [baseline + end for end in (gain["low"], gain["high"]) if end is not None]:
        axes.plot([min(max(end, 0), 1) for end in ends], [row, row], color=colour, linewidth=1.2)
    axes.plot(score, row, marker, color=colour, markersize=5, label=label)
    if short:
        backdrop = {"color": "white", "pad": 0}
        text = axes.text(
            score, row - 0.25, short, size=6.5, color="0.35", ha="center", bbox=backdrop
        )
        text.set_in_layout(False)


def retention(results: Results) -> Drawn:
    """Held-out gain against training gain, with a panel for each study."""
    studies, remark = _scored_studies(results)
    if not studies:
        return None
    looks = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    styles = dict(zip(_names(results), looks, strict=False))
    figure, grid = _panels(results, studies, 2.7 if studies[1:] else 3.9, share=True)
    reached = [0.0]
    for axes, study in zip(grid, studies, strict=True):
        for method, checkpoint in with_checkpoints(methods_of(results, study)):
            reached += _gains(axes, method, checkpoint, *styles[method["method"]])
    room = 0.1 * (max(reached) - min(reached)) + 0.01
    for axes in grid:
        _classes(axes, min(reached) - room, max(reached) + room)
    legend_above(figure, grid)
    figure.supxlabel("training gain over No Skill", size=9)
    figure.supylabel("held-out gain over No Skill", size=9)
    return figure, (
        "Gains at the reported rounds, with paired 95% intervals. Retention is full on or above "
        "the diagonal, and none on or below zero. A hollow mark has an uncertain class or no "
        f"training gain, and a faint one an unfinished method.{remark}"
    )


def _gains(
    axes: Axes, method: MethodResults, checkpoint: Checkpoint, colour: str, marker: str
) -> list[float]:
    """Marks one method's gains, and returns the values that were drawn."""
    x, y = (checkpoint["gains"][split] for split in ("train", "held_out"))
    xs, ys = ([end for end in (it["low"], it["high"]) if end is not None] for it in (x, y))
    axes.plot(xs, [y["estimate"]] * len(xs), color=colour, linewidth=0.7, alpha=0.5)
    axes.plot([x["estimate"]] * len(ys), ys, color=colour, linewidth=0.7, alpha=0.5)
    style: Row = {"color": colour, "marker": marker, "markersize": 6, "linestyle": ""}
    axes.plot([], [], label=shorten(method["method"], 24), **style)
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


def _scored_studies(results: Results) -> tuple[list[StudySummary], str]:
    scored = {it["study"]: it for it in results["studies"] if it["below_no_skill"]["of"]}
    shown, remark = first_few(scored)
    return list(shown.values()), remark


def _panels(
    results: Results, studies: list[StudySummary], height: float, *, share: bool
) -> tuple[Figure, list[Axes]]:
    """A panel for each study. Its title cuts a long name, but never the remark after it."""
    labels = [study_label(results, it) for it in studies]
    figure, grid = panels(labels, height, share=share)
    width = 25 if studies[1:] else 45
    for axes, study in zip(grid, studies, strict=True):
        parts = ((study_names(results, study), 2), (study_remark(study), 3))
        lines = (wrap(text, width, most) for text, most in parts if text)
        axes.set_title("\n".join(lines), weight="bold")
    return figure, grid


def _names(results: Results) -> list[str]:
    return list(dict.fromkeys(it["method"] for it in results["methods"] if it["checkpoint"]))
