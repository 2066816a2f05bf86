"""Draws figures with Matplotlib, in one style, and saves them as PNG and PDF.

Matplotlib is imported only once a figure is drawn, so a module of figures is cheap to import.
"""

from __future__ import annotations

import gc
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_T = TypeVar("_T")
Drawn: TypeAlias = "tuple[Figure, str] | None"
"""A figure and its caption, or None if there is nothing to draw."""

# Okabe and Ito's colours. Markers and hatching say the same in grey.
BLACK, ORANGE, SKY, GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
BLUE, RED, PURPLE, GREY = "#0072B2", "#D55E00", "#CC79A7", "#BBBBBB"
_WIDTH = 7.0
_MOST_PANELS = 18
_STYLE = {
    "figure.dpi": 200,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    pdf: bytes


def render(draw: Callable[[], Drawn]) -> Picture | None:
    """Calls `draw` under our style, and saves the figure that it returns."""
    with _drawing():
        if (drawn := draw()) is None:
            return None
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        figure, caption = drawn
        # With a layout engine, each `savefig` would lay the figure out and draw it twice.
        FigureCanvasAgg(figure)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png")
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(caption, png.getvalue(), pdf.getvalue())


@contextmanager
def _drawing() -> Iterator[None]:
    """Sets our style, and turns off the slowest work that changes no picture."""
    with ExitStack() as stack:
        # Matplotlib makes many objects and little garbage, above all as it is imported.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        import matplotlib.style
        from fontTools.subset import Options

        # Most of the time for a PDF goes to subsetting tables that no PDF reader looks at.
        dropped = getattr(Options, "_drop_tables_default", [])
        stack.callback(dropped.__setitem__, slice(None), dropped[:])
        dropped += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]
        stack.enter_context(matplotlib.style.context(["default", _STYLE]))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(height: float, width: float = _WIDTH) -> Figure:
    """An empty figure. Its size is in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def first_few(groups: dict[str, _T], most: int = _MOST_PANELS) -> tuple[dict[str, _T], str]:
    """The groups that fit in one figure, and a remark for its caption if some do not."""
    remark = f" The first {most} of {len(groups)} are shown." if len(groups) > most else ""
    return dict(itertools.islice(groups.items(), most)), remark


def panels(
    titles: list[str], height: float, *, columns: int = 3, share: bool = True
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of titled panels, each `height` inches tall."""
    columns = 2 if len(titles) == 4 else min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width = _WIDTH if columns > 1 else 4.4
    wrapped = [wrap(title, int(11 * (width - 0.8) / columns), 4) for title in titles]
    lines = max(title.count("\n") for title in wrapped)
    figure = new_figure(0.6 + rows * (height + 0.15 * lines), width)
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share).ravel()
    for axes, title in zip(grid, wrapped, strict=False):
        axes.set_title(title, weight="bold")
        axes.tick_params(labelbottom=True)
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure, list(grid[: len(titles)])


def zero_and_margin(axes: Axes, margin: float) -> None:
    """Marks zero with a line, and the equivalence margin with a band."""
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
    """Cuts out the middle, since ids mostly differ at their ends."""
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
