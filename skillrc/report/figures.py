"""The report's figures, as PNG and PDF."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from skillrc.audit.results import Analysis, without_baselines

if TYPE_CHECKING:
    from skillrc.report.canvas import Drawn


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


_STYLE = {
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
    import matplotlib.style

    for name, draw in drawers.items():
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            drawn = draw()
            if drawn is None:
                continue
            figure, caption = drawn
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=200)
            # The layout is settled, and is the slow part.
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        yield Picture(name, caption, png.getvalue(), pdf.getvalue())
