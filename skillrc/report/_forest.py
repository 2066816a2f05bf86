from itertools import groupby
from typing import TYPE_CHECKING, Any

from skillrc.report._decompose import Row
from skillrc.report._labels import interval_text, row_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, with a marker each so that print in grey works too.
_STYLES = {"gain": ("#000000", "o"), "context": ("#E69F00", "s"), "content": ("#0072B2", "D")}
_ROW_INCHES = 0.24


def forest_plot(results: Row) -> "Figure":
    """Every effect and gap with its interval, over the equivalence band."""
    from matplotlib.figure import Figure

    rows = results["effects"] + results["gaps"]
    groups = [(k, list(g)) for k, g in groupby(rows, key=lambda row: row_label(results, row))]
    lines = len(rows) + 1.4 * len(groups)
    figure = Figure(figsize=(7.2, 0.9 + _ROW_INCHES * lines), layout="constrained")
    axes = figure.subplots()
    margin = results["rule"]["margin"]
    axes.axvspan(-margin, margin, color="0.92", linewidth=0)
    axes.axvline(0, color="0.5", linewidth=0.8)
    beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "va": "center", "size": 9}
    beside |= {"textcoords": "offset points", "parse_math": False}
    y = 0.0
    for label, group in groups:
        title = f"Gap: {label}" if "reference" in group[0] else label
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
        text = axes.annotate(title, (0, y), (-42, 0), weight="bold", bbox=backing, **beside)
        text.set_in_layout(False)
        for row in group:
            y += 1
            colour, marker = _STYLES[row["effect"]]
            axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=1.6)
            axes.plot(row["estimate"], y, marker, color=colour, markersize=5.5)
            axes.annotate(row["effect"], (0, y), (-42, 0), **beside)
            numbers = f"{row['estimate']:+.3f} {interval_text(row)} {row.get('verdict', '')}"
            axes.annotate(numbers, (1, y), (8, 0), family="monospace", **beside)
        y += 1.4
    axes.set(ylim=(y - 0.7, -0.7), yticks=[])
    axes.set_xlabel(f"Difference in mean score, 95% interval (band: ±{margin:g})", size=9)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    state = "" if results["complete"] else ", incomplete"
    title = f"{results['study']}: {results['tasks']} tasks{state}"
    figure.suptitle(title, size=10, parse_math=False)
    return figure
