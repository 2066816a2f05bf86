"""What a pilot says of an effect's spread and price, and how large a fresh study must be."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from skillrc.audit.panel import Panel, Part
from skillrc.audit.schema import CONTRASTS
from skillrc.report.labels import AnyRow, Row
from skillrc.stats.power import (
    Noise,
    Spread,
    measure_spread,
    split_noise,
    tasks_for,
)
from skillrc.stats.sample import ALPHA, Floats, Sample, TooFewError
from skillrc.store.plan import AnalysisPlan

FEWEST_PILOT_TASKS = 5


@dataclass(frozen=True)
class Pilot:
    """The spread and price of one effect on one executor, as measured or as assumed."""

    spread: Spread
    names: Row = field(default_factory=dict)
    tasks: int | None = None
    differing: int | None = None
    sd_range: tuple[float, float] | None = None
    noise: Noise = field(default_factory=lambda: Noise(None, None))
    pairs: int = 1
    repeats: float = 1
    """The harmonic mean, where tasks have had different numbers."""
    binary_runs: bool = False
    """Whether one repeat would make every difference -1, 0 or 1."""
    cost: float | None = None
    """The mean cost of an episode in the two arms."""

    @property
    def shares(self) -> Row:
        """The shares of the variance that come from tasks, demonstration pairs and repeats."""
        parts = [(it or 0) * self.spread.task_weight for it in self.noise]
        whole = max(self.spread.sd**2, sum(parts))
        if not whole or self.noise == (None, None):
            return dict.fromkeys(("tasks", "demo_pairs", "repeats"))
        pairs, repeats = (part / whole for part in parts)
        return {
            "tasks": max(1 - pairs - repeats, 0),
            "demo_pairs": None if self.noise.pairs is None else pairs,
            "repeats": None if self.noise.repeats is None else repeats,
        }

    def at(self, repeats: float, sd: float | None = None) -> Spread:
        """The spread at that many repeats, if the true SD is `sd`. Unknown noise counts as none."""
        sd = self.spread.sd if sd is None else sd
        noise = min((self.shares["repeats"] or 0) * self.spread.sd**2, sd**2)
        if not noise or math.isclose(repeats, self.repeats):
            return replace(self.spread, sd=sd)
        scaled = math.sqrt(sd**2 + noise * (self.repeats / repeats - 1))
        step = self.spread.step and self.spread.step * scaled / sd
        return replace(self.spread, sd=scaled, step=step, binary=self.binary_runs and repeats == 1)


def pilots(part: Part, method: AnalysisPlan) -> Iterator[Pilot]:
    """A pilot for each effect that has enough tasks for an interval by that method."""
    for whole in part.panels:
        for effect, differences in whole.differences().items():
            panel = whole.holding(*CONTRASTS[effect])
            if not (measured := _spread_of(part, panel, differences, method)):
                continue
            spread, *sd_range = measured
            used, arms = ~np.isnan(differences), CONTRASTS[effect]
            first, second = (_by_repeat(panel, arm)[:, :, used] for arm in arms)
            runs = first - second
            counts = (~np.isnan(runs)).sum(axis=1)
            costs = panel.rows.filter(pl.col("content").is_in(arms), pl.col("score").is_not_null())
            yield Pilot(
                spread,
                names={"effect": effect, "executor": panel.executor, **part.where},
                tasks=int(used.sum()),
                differing=int(np.count_nonzero(differences[used].round(12))),
                sd_range=(sd_range[0], sd_range[1]),
                noise=split_noise(runs) if counts.all() else Noise(None, None),
                pairs=len(panel.pairs),
                repeats=float(1 / (1 / np.maximum(counts, 1)).mean()),
                binary_runs=not panel.is_graded and len(panel.pairs) == 1,
                cost=mean_cost(costs),
            )


def _spread_of(
    part: Part, panel: Panel, differences: Floats, method: AnalysisPlan
) -> tuple[Spread, float, float] | None:
    """The spread of the differences and its SD's interval, or None with too few tasks."""
    used = ~np.isnan(differences)
    if used.sum() < FEWEST_PILOT_TASKS:
        return None
    families, clusters, values = part.families[used], part.clusters[used], differences[used]
    try:
        sample = Sample.for_method(families, clusters, method.resample, method.weights)
    except TooFewError:
        return None
    spread, low, high = measure_spread(values.round(12), sample)
    binary = not panel.is_graded and bool(np.isin(values, (-1, 0, 1)).all())
    return replace(spread, binary=binary), low, high


def mean_cost(episodes: pl.DataFrame) -> float | None:
    costs = episodes["cost"]
    return None if costs.null_count() or costs.is_empty() else float(costs.to_numpy().mean())


def _by_repeat(panel: Panel, arm: str) -> Floats:
    """Shape (pairs, repeats, tasks)."""
    scores = panel.scores[panel.arm(arm)]
    cube = np.full((len(panel.pairs), panel.run_repeat.max() + 1, scores.shape[1]), np.nan)
    cube[panel.run_pair, panel.run_repeat] = scores
    return cube


def fresh_study(part: Part, row: Row, method: AnalysisPlan) -> Row:
    """For an undecided effect, the tasks that a new study needs for any verdict, to merge in."""
    # More tasks are no answer to what withheld a verdict.
    if row["verdict"] != "undecided" or "withheld" in row:
        return {}
    sizes = tasks_needed(part, row, method)
    return {"fresh_study": sizes} if sizes else {}


def tasks_needed(
    part: Part, row: AnyRow, method: AnalysisPlan, alpha: float = ALPHA
) -> dict[str, int | None] | None:
    """The tasks for any verdict at that level: whatever the effect, and if it is as estimated."""
    panel = next(it for it in part.panels if it.executor == row["executor"])
    if not (measured := _spread_of(part, panel, panel.differences()[row["effect"]], method)):
        return None
    # Half the margin is the effect that is hardest to tell both from zero and from the margin.
    hardest, estimated = (
        tasks_for("decided", measured[0], effect, method.margin, alpha=alpha)
        for effect in (method.margin / 2, row["estimate"])
    )
    tasks = hardest and estimated and max(hardest, estimated)
    return {"tasks": tasks, "tasks_at_estimate": estimated}
