"""The figure of an attribution."""

import textwrap
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from skillrc.attribution.report import effects_by_item, most_telling, opening, standing
from skillrc.base.text import printable
from skillrc.report.canvas import BLUE, ORANGE, RED, WIDTH, Drawn, first_few, zero_and_margin
from skillrc.report.labels import Row, executor_label

# What is resolved is filled, and what is not is hollow.
_STYLES = {
    "helps": (BLUE, "^", BLUE),
    "hurts": (RED, "v", RED),
    "equivalent": ("0.15", "s", "0.15"),
    "unconfirmed": (ORANGE, "D", "white"),
    "undecided": ("0.55", "o", "white"),
}
_MOST_ITEMS, _MOST_EXECUTORS = 40, 4
# The figure's font has Latin, Greek and Cyrillic letters, and punctuation.
_DRAWABLE = frozenset(map(chr, (*range(0x530), *range(0x1E00, 0x2300))))


def forest(results: Row, *, with_text: bool = True) -> Drawn:
    """Without text, items go by their numbers alone, and the figure may be shared."""
    if not results["effects"]:
        return None
    by_item, unit = effects_by_item(results), results["by"]
    played = dict.fromkeys(effect["executor"] for effect in results["effects"])
    executors, others = first_few(played, _MOST_EXECUTORS)
    telling = most_telling([it for it in results["effects"] if it["executor"] in executors])
    every = list(dict.fromkeys(effect["item"] for effect in telling))
    numbers = sorted(
        every[:_MOST_ITEMS], key=lambda it: -fmean(row["estimate"] for row in by_item[it].values())
    )
    figure = Figure(figsize=(WIDTH, 1.3 + 0.17 * len(numbers)), layout="constrained")
    grid = figure.subplots(1, len(executors), squeeze=False, sharex=True)[0]
    for axes, name in zip(grid, executors, strict=True):
        _panel(axes, [by_item[number].get(name) for number in numbers], results["margin"])
        axes.set_title(_heading(results, name, 44 // len(executors)), weight="bold")
    items = {item["item"]: item for item in results["items"]}
    width = (46 if len(executors) < 3 else 32) * with_text
    labels = [_label(results, items[number], width) for number in numbers]
    grid[0].set_yticks(range(len(numbers)), labels, size=7.5)
    figure.supxlabel("True less placebo in mean score, with 95% interval", size=9, x=0.6)
    drawn = {standing(it) for it in telling if it["item"] in numbers}
    handles = [
        Line2D([], [], color=colour, marker=marker, markerfacecolor=face, label=name)
        for name, (colour, marker, face) in _STYLES.items()
        if name in drawn
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    caption = (
        f"Effect of each {unit}, with its tokens in brackets. The band is the equivalence margin, "
        f"±{results['margin']:g}. Hollow marks are undecided."
    )
    if len(every) > len(numbers):
        caption += f" Of {len(every):,} {unit}s, {len(numbers)} are shown: findings, then by size."
    if others:
        caption += f" The first {len(executors)} of {len(played)} executors are shown."
    return figure, caption + " The study is incomplete." * (not results["complete"])


def _panel(axes: Axes, effects: list[Row | None], margin: float) -> None:
    zero_and_margin(axes, margin)
    for name, (colour, marker, face) in _STYLES.items():
        if rows := {y: it for y, it in enumerate(effects) if it and standing(it) == name}:
            low, high, at = ([it[k] for it in rows.values()] for k in ("low", "high", "estimate"))
            axes.hlines(list(rows), low, high, color=colour, linewidth=1.2)
            axes.plot(at, list(rows), marker, color=colour, markerfacecolor=face, markersize=4.5)
    axes.set(ylim=(len(effects) - 0.4, -0.6), yticks=[])
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelsize=8)
    axes.spines["left"].set_visible(False)


def _heading(results: Row, executor: str, width: int) -> str:
    """A long name is cut, and never the word that says that it is simulated."""
    is_simulated = "simulated" in executor_label(results, executor).lower()
    name = textwrap.fill(printable(executor), width, max_lines=3, placeholder="…")
    return name + "\n(simulated)" * (is_simulated and "simulated" not in name.lower())


def _label(results: Row, item: Row, width: int) -> str:
    text = opening(results, item, width) if width else ""
    if not text or sum(mark not in _DRAWABLE for mark in text) > len(text) / 4:
        return f"{results['by']} {item['item']} ({item['tokens']:,})"
    return f"{item['item']}: {''.join(filter(_DRAWABLE.__contains__, text))} ({item['tokens']:,})"
