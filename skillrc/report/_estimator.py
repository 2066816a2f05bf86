"""Applies the analysis plan to task-level differences."""

from dataclasses import dataclass

import numpy as np

from skillrc.report._panel import Part, Row, tidy
from skillrc.stats._adjusted_t import adjusted_t
from skillrc.stats._bootstrap import bootstrap
from skillrc.stats._sample import Floats, Sample, task_weights
from skillrc.stats._verdicts import adjusted_verdict, holm, verdict
from skillrc.store._plan import AnalysisPlan

# A gap, or a change in cost, is neither good nor bad in itself.
_DIRECTIONS = {"helps": "higher", "hurts": "lower"}


@dataclass
class Estimator:
    plan: AnalysisPlan
    seed: int
    withheld: int = 0
    """How often the bootstrap's `equivalent` was not believed."""

    def mean(self, part: Part, values: Floats) -> float:
        known = ~np.isnan(values)
        weights = task_weights(part.families[known], equal_strata=self.plan.weights == "family")
        return tidy(float(weights @ values[known]))

    def estimate(
        self,
        part: Part,
        differences: dict[str, Floats],
        *,
        reach: float | None,
        by_task: bool = False,
    ) -> dict[str, Row]:
        """Differences of scores lie within +-`reach`. Other measures have no bound and no margin.

        The vectors are NaN for the same tasks, which are left out. Raises `TooFewError`.
        """
        if not differences:
            return {}
        matrix = np.column_stack(list(differences.values())).round(12)
        used = ~np.isnan(matrix).any(axis=1)
        if not used.any():
            return {}
        plan, matrix = self.plan, matrix[used]
        design = ("task", "task") if by_task else (plan.resample, plan.weights)
        sample = Sample.for_method(part.families[used], part.clusters[used], *design)
        margin, limit = (plan.margin, reach) if reach else (None, np.inf)
        pseudo = 1.0 if reach else np.abs(matrix).max(axis=0)
        found = cautious = adjusted_t(matrix, sample, plan.margin, pseudo)
        if plan.interval == "bootstrap":
            rng = np.random.default_rng(self.seed)
            found = bootstrap(matrix, sample, plan.margin, plan.resamples, rng)
        rows = {}
        for n, effect in enumerate(differences):
            low, high = tidy(max(found.low[n], -limit)), tidy(min(found.high[n], limit))
            reading = verdict(low, high, margin)
            # A bootstrap is too narrow when few tasks differ, and has no width when none does.
            doubtful = plan.interval == "bootstrap" and (reading == "equivalent" or low == high)
            if doubtful and reading != verdict(cautious.low[n], cautious.high[n], margin):
                reading = "undecided"
                self.withheld += 1
            rows[effect] = {
                "estimate": tidy(found.estimate[n]),
                "low": low,
                "high": high,
                "se": tidy(found.se[n]),
                "p": float(f"{found.p_zero[n]:.6g}"),
                "tasks": len(matrix),
                "verdict": reading,
                "p_margin": float(found.p_margin[n]),
            }
        return rows


def finish(rows: list[Row]) -> list[Row]:
    """Adds verdicts that allow for all the rows being tested together."""
    against_zero = holm([row["p"] for row in rows])
    against_margin = holm([row.pop("p_margin") for row in rows])
    for row, p_zero, p_margin in zip(rows, against_zero, against_margin, strict=True):
        adjusted = adjusted_verdict(row["verdict"], row["low"], row["high"], p_zero, p_margin)
        row["verdict_holm"] = adjusted if len(rows) > 1 else row["verdict"]
        if row["verdict"] == "undecided":
            row["verdict_holm"] = "undecided"
        if "reference" in row or "measure" in row:
            for suffix in ("", "_holm"):
                found = row.pop(f"verdict{suffix}")
                row[f"reading{suffix}"] = _DIRECTIONS.get(found, found)
    return rows
