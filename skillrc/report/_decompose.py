"""Every contrast, for each executor and as gaps: overall, by pair, by family and for costs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from skillrc.report._estimator import Estimator, finish
from skillrc.report._panel import Panel, Part, Row
from skillrc.sources._outcomes import MEASURES
from skillrc.stats._sample import Floats, TooFewError

MOST_LEVELS = 40
Differences = dict[str, dict[str, Floats]]
"""By executor, then effect."""


@dataclass
class Decomposition:
    estimator: Estimator
    reference: str
    too_few: dict[str, str] = field(default_factory=dict)
    """Why an executor or a gap got no estimate."""

    def results(self, parts: list[Part]) -> Row:
        overall = [row for part in parts for row in self._overall(part)]
        return {
            "means": [row for part in parts for row in self._means(part)],
            "effects": finish([row for row in overall if "reference" not in row]),
            "gaps": finish([row for row in overall if "reference" in row]),
            "measures": finish([row for part in parts for row in self._measures(part)]),
            "breakdowns": [
                *finish([row for part in parts for row in self._by_pair(part)]),
                *finish([row for part in parts for row in self._by_family(part)]),
            ],
        }

    def _means(self, part: Part) -> Iterator[Row]:
        for panel in part.panels:
            columns = {"mean": "score"} | {
                name: name for name in (*MEASURES, "skill_tokens") if _has(panel, name)
            }
            means = {key: panel.task_means(column) for key, column in columns.items()}
            episodes = (~np.isnan(panel.scores[:, :, panel.usable])).sum(axis=(1, 2))
            for n, arm in enumerate(panel.arms):
                known = {k: v[n] for k, v in means.items() if not np.isnan(v[n]).all()}
                yield {
                    "executor": panel.executor,
                    "content": arm,
                    **{key: self.estimator.mean(part, values) for key, values in known.items()},
                    "episodes": int(episodes[n]),
                    "tasks": int(panel.usable.sum()),
                    **part.where,
                }

    def _overall(self, part: Part) -> Iterator[Row]:
        panels = {panel.executor: panel for panel in part.panels}
        for row in self._contrasts(part, {name: it.differences() for name, it in panels.items()}):
            involved = [panels[row[key]] for key in ("executor", "reference") if key in row]
            if any(panel.missing.any() for panel in involved):
                low, high = involved[0].bounds[row["effect"]]
                if "reference" in row:
                    least, greatest = involved[1].bounds[row["effect"]]
                    low, high = low - greatest, high - least
                row["bounds"] = [self.estimator.mean(part, bound) for bound in (low, high)]
            yield row

    def _measures(self, part: Part) -> Iterator[Row]:
        for measure in MEASURES:
            panels = [it for it in part.panels if _has(it, measure) and it.rows[measure].max()]
            differences = {panel.executor: panel.differences(measure) for panel in panels}
            for row in self._contrasts(part, differences, bounded=False):
                yield {"measure": measure, **row}

    def _by_pair(self, part: Part) -> Iterator[Row]:
        pairs = sorted({pair for panel in part.panels for pair in panel.pairs})
        for pair in pairs if 1 < len(pairs) <= MOST_LEVELS else ():
            differences = {
                it.executor: it.differences(pair=pair) for it in part.panels if pair in it.pairs
            }
            for row in self._contrasts(part, differences):
                yield {"by": "demo_pair", "level": pair, **row, "exploratory": True}

    def _by_family(self, part: Part) -> Iterator[Row]:
        whole = {panel.executor: panel.differences() for panel in part.panels}
        for code, family in enumerate(part.family_names):
            if not 1 < len(part.family_names) <= MOST_LEVELS:
                return
            differences = {
                name: {k: np.where(part.families == code, v, np.nan) for k, v in effects.items()}
                for name, effects in whole.items()
            }
            # One family has too few clusters for an interval over them.
            for row in self._contrasts(part, differences, by_task=True):
                yield {"by": "family", "level": family, **row, "exploratory": True}

    def _contrasts(
        self, part: Part, differences: Differences, *, bounded: bool = True, by_task: bool = False
    ) -> Iterator[Row]:
        wanted = [({"executor": name}, effects, 1) for name, effects in differences.items()]
        baseline = differences.get(self.reference, {})
        for name, effects in differences.items():
            if name != self.reference:
                gaps = {key: effects[key] - baseline[key] for key in effects if key in baseline}
                wanted.append(({"executor": name, "reference": self.reference}, gaps, 2))
        for names, vectors, reach in wanted:
            try:
                rows = self.estimator.estimate(
                    part, vectors, reach=reach if bounded else None, by_task=by_task
                )
            except TooFewError as error:
                self.too_few[" - ".join(names.values())] = str(error)
                continue
            for effect, row in rows.items():
                yield {"effect": effect, **names, **row, **part.where}


def _has(panel: Panel, column: str) -> bool:
    return bool(panel.rows.select(pl.col(column).is_not_null().any()).item())
