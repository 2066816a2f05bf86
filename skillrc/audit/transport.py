"""Which tasks a skill repairs or breaks, and how much of that is noise. All exploratory."""

from collections.abc import Iterator

import numpy as np

from skillrc.audit.panel import Panel, Part, tidy
from skillrc.audit.schema import SIGNS
from skillrc.report.labels import Row
from skillrc.stats.sample import Floats

_HIGH_BASELINE = 2 / 3


def task_level_results(parts: list[Part], reference: str) -> Row:
    """The `changes`, `noise`, `difficulty` and `transport` of the results."""
    results: Row = {"changes": [], "noise": [], "difficulty": [], "transport": []}
    for part in parts:
        panels = {it.executor: it for it in part.panels if "gain" in it.differences()}
        for name, panel in panels.items():
            found = {
                "changes": [_changes(panel.differences()["gain"])],
                "noise": _noise(panel),
                "difficulty": _by_difficulty(panel),
                "transport": _transport_map(panels[reference], panel)
                if reference in panels
                else (),
            }
            # The others rest on each arm's own scores.
            for key, rows in [*found.items()][: None if panel.has_scores else 1]:
                results[key] += [
                    {"executor": name, **row, **part.where, "exploratory": True} for row in rows
                ]
    return results


def largest_step_changes(part: Part, panel: Panel, most: int) -> list[tuple[str, float, float]]:
    """The tied tasks whose steps change most, with their steps without and with the skill."""
    if "gain" not in panel.differences():
        return []
    none, true = panel.task_means("steps")[[panel.arm("none"), panel.arm("true")]]
    tied = np.flatnonzero((signs(panel.differences()["gain"]) == 0) & (abs(true - none) > 0))
    largest = tied[np.argsort(-abs(true - none)[tied], kind="stable")][:most]
    return [(part.tasks[int(n)], none[n], true[n]) for n in largest]


def signs(differences: Floats) -> Floats:
    return np.asarray(np.sign(differences.round(12)))


def _changes(differences: Floats) -> Row:
    names = {"repaired": 1, "broken": -1, "tied": 0}
    return {name: int((signs(differences) == sign).sum()) for name, sign in names.items()}


def _noise(panel: Panel) -> Iterator[Row]:
    """Compares half of the no-skill repeats with the other half, and with as many of the skill."""
    none, true = (panel.scores[panel.arm(arm)][:, panel.usable] for arm in ("none", "true"))
    first: list[int] = []
    second: list[int] = []
    for pair in range(len(panel.pairs)):
        runs = np.flatnonzero((panel.run_pair == pair) & ~np.isnan(none).all(axis=1)).tolist()
        half = len(runs) // 2
        first += runs[:half]
        second += runs[half : 2 * half]
    same, skill = none[second] - none[first], true[first] - none[first]
    known = ~np.isnan(same + skill)
    if (tasks := known.any(axis=0)).any():
        for name, differences in (("none - none", same), ("true - none", skill)):
            by_task = np.where(known, differences, 0).sum(axis=0)[tasks] / known.sum(axis=0)[tasks]
            yield {
                "comparison": name,
                **_changes(by_task),
                "disagreement": tidy((signs(differences[known]) != 0).mean()),
                "episodes": int(known.sum()),
            }


def _by_difficulty(panel: Panel) -> Iterator[Row]:
    """Gain by difficulty, which the task's other runs decide, to avoid regression to the mean."""
    none, true = (panel.scores[panel.arm(arm)][:, panel.usable] for arm in ("none", "true"))
    others = (~np.isnan(none)).sum(axis=0) - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        elsewhere = ((np.nansum(none, axis=0) - none) / others).round(12)
    known = ~np.isnan(true - none) & (others > 0)
    classes = {
        "hard": elsewhere == 0,
        "mixed": (elsewhere > 0) & (elsewhere < 1),
        "easy": elsewhere == 1,
    }
    for name, members in classes.items():
        if (chosen := members & known).any():
            yield {
                "difficulty": name,
                "episodes": int(chosen.sum()),
                "baseline": tidy(none[chosen].mean()),
                "gain": tidy((true - none)[chosen].mean()),
            }


def _transport_map(reference: Panel, other: Panel) -> Iterator[Row]:
    """Counts the tasks by the sign of their gain on each of two executors."""
    both = reference.usable & other.usable
    if reference is other or not (both.any() and reference.has_scores):
        return
    vectors = {}
    for prefix, panel in (("reference_", reference), ("", other)):
        vectors[f"{prefix}gain"] = panel.differences()["gain"][both]
        vectors[f"{prefix}baseline"] = panel.task_means()[panel.arm("none")][both]
    for there, there_sign in SIGNS.items():
        for here, here_sign in SIGNS.items():
            cell = signs(vectors["reference_gain"]) == there_sign
            cell &= signs(vectors["gain"]) == here_sign
            yield {
                "reference": reference.executor,
                "reference_sign": there,
                "sign": here,
                "tasks": int(cell.sum()),
                **{k: tidy(v[cell].mean()) if cell.any() else None for k, v in vectors.items()},
                "high_baseline": int((vectors["baseline"][cell] >= _HIGH_BASELINE - 1e-9).sum()),
            }
