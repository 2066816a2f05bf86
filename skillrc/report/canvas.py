"""What the figures share: colours, sizes and grids of panels."""

import itertools
import math
import textwrap
from typing import Any, TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

T = TypeVar("T")
Drawn = tuple[Figure, str] | None
"""A figure and its caption, or None if there is nothing to draw."""

# Okabe and Ito's colours. Markers and hatching say the same in grey.
BLACK, ORANGE, SKY, GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
BLUE, RED, PURPLE, GREY = "#0072B2", "#D55E00", "#CC79A7", "#BBBBBB"
EFFECT_STYLES = {
    "gain": (BLACK, "o"),
    "context": (ORANGE, "s"),
    "content": (BLUE, "D"),
    "coherent_context": (GREEN, "^"),
    "relevance": (SKY, "v"),
    "coherence": (PURPLE, "P"),
}
ARM_STYLES = {
    "none": (GREY, ""),
    "placebo": (ORANGE, "///"),
    "irrelevant": (GREEN, "..."),
    "true": (BLUE, ""),
}
WIDTH = 7.0
_MOST_PANELS = 18


def first_few(groups: dict[str, T], most: int = _MOST_PANELS) -> tuple[dict[str, T], str]:
    """As many as can be read in one figure, and a remark for the caption if that is not all."""
    remark = f" The first {most} of {len(groups)} are shown." if len(groups) > most else ""
    return dict(itertools.islice(groups.items(), most)), remark


def panels(
    titles: list[str], height: float, *, columns: int = 3, share: bool = True
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 else min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width = WIDTH if columns > 1 else 4.4
    wrapped = [wrap(title, int(11 * (width - 0.8) / columns), 4) for title in titles]
    lines = max(title.count("\n") for title in wrapped)
    figure = Figure(figsize=(width, 0.6 + rows * (height + 0.15 * lines)), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share).ravel()
    for axes, title in zip(grid, wrapped, strict=False):
        axes.set_title(title, weight="bold")
        axes.tick_params(labelbottom=True)
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure, list(grid[: len(titles)])


def zero_and_margin(axes: Axes, margin: float) -> None:
    axes.axvspan(-margin, margin, color="0.92", linewidth=0)
    axes.axvline(0, color="0.5", linewidth=0.8)


def legend_above(figure: Figure, every_axes: list[Axes]) -> None:
    entries: dict[str, Any] = {}
    for axes in every_axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, entries)))))
    figure.legend(list(entries.values()), list(entries), loc="outside upper center", ncols=columns)


def wrap(text: str, width: int, lines: int = 2) -> str:
    return textwrap.fill(
        text[:300], width, max_lines=lines, placeholder="…", break_on_hyphens=False
    )


def shorten(text: str, width: int) -> str:
    """Ids mostly differ at their ends, so the middle goes."""
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
