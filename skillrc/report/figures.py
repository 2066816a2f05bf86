"""The report's figures, as PNG and PDF."""

import gc
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from skillrc.audit.results import Analysis, without_baselines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from skillrc.report.canvas import Drawn


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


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


def pictures(analysis: Analysis) -> Iterator[Picture]:
    """Those that these results have something for."""
    from skillrc.audit import figures

    # A panel for each baseline would make every figure taller than a page.
    audited, remark = without_baselines(analysis)

    def of_the_audited(draw: Callable[[Analysis], "Drawn"]) -> "Drawn":
        drawn = draw(audited)
        return drawn and (drawn[0], drawn[1] + remark)

    drawers = {
        "scores": figures.scores,
        "forest": figures.forest,
        "pairs": figures.by_pair,
        "families": figures.by_family,
        "transport": figures.transport,
        "changes": figures.changes,
        "steps": figures.steps,
    }
    across = {"comparisons": figures.comparisons, "size": figures.by_size}
    return render(
        {name: partial(of_the_audited, draw) for name, draw in drawers.items()}
        | {name: partial(draw, analysis) for name, draw in across.items()}
    )


def render(drawers: Mapping[str, Callable[[], "Drawn"]]) -> Iterator[Picture]:
    for name, draw in drawers.items():
        with _drawing():
            if (drawn := draw()) is None:
                continue
            figure, caption = drawn
            png, pdf = _save(figure)
        yield Picture(name, caption, png, pdf)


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


def _save(figure: "Figure") -> tuple[bytes, bytes]:
    """Returns a PNG and a PDF."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    # With a layout engine, each `savefig` would lay the figure out and draw it twice.
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
