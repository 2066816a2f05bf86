"""Asks whether a skill helps on the very tasks that were played, which takes only repeats."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from skillrc.audit.estimator import Contrast, Estimate, Estimator
from skillrc.audit.panel import Panel, Part
from skillrc.audit.schema import CONTRASTS
from skillrc.report.labels import Row
from skillrc.stats.intervals import allowing_for_seeds
from skillrc.stats.randomisation import find_draws, within_tasks
from skillrc.stats.sample import Floats, has_clusters, task_weights

_KEYS = ("verdict", "p", "low", "high", "counted_once", "small", "withheld")


class Arm(NamedTuple):
    """Where one side's runs lie."""

    part: Part
    panel: Panel
    name: str


@dataclass(frozen=True)
class OnTheseTasks(Estimate):
    counted_once: int = 0
    """The number of tasks whose repeats only repeated themselves."""

    def row(self) -> Row:
        return super().row() | {"counted_once": self.counted_once}


def summary(row: Row) -> Row:
    """What an effect's row holds under `these_tasks`, out of the row of such an estimate."""
    return {key: row[key] for key in _KEYS if key in row}


def effects_on_these_tasks(part: Part, estimator: Estimator) -> list[Estimate]:
    """An estimate for each effect of each executor."""
    found = []
    for whole in part.panels:
        for effect, differences in whole.bounded().items():
            first, second = (
                Arm(part, whole.holding(*CONTRASTS[effect]), it) for it in CONTRASTS[effect]
            )
            names = {"effect": effect, "executor": whole.executor, "of": "these_tasks"}
            found.append(on_these_tasks(Contrast(names, differences), first, second, estimator))
    return [it for it in found if it]


def on_these_tasks(
    contrast: Contrast, first: Arm, second: Arm, estimator: Estimator
) -> Estimate | None:
    """The first arm less the second, on these tasks. None if they have no task or pair in common.

    The contrast is the one that `Estimator.estimate` would get, in the order of the first arm's
    tasks. It says which tasks count and which episodes are in doubt. An estimate is `OnTheseTasks`.
    """
    part, differences, plan = first.part, contrast.differences, estimator.plan
    pairs = sorted({*first.panel.pairs} & {*second.panel.pairs})
    if not pairs or np.isnan(differences.seen).all():
        return None
    contrast = replace(contrast, names=contrast.names | part.where)
    runs = [_runs(it, part.tasks, pairs) for it in (first, second)]
    most = max(it.shape[-1] for it in runs)
    scores, lengths, doubted = np.stack([_padded(it, most) for it in runs], axis=1)
    in_doubt = doubted == 1
    by_cluster = plan.resample in ("auto", "cluster") and has_clusters(part.clusters)
    draws = find_draws(
        scores,
        lengths,
        in_doubt,
        greedy=_is_greedy(first.panel, second.panel),
        clusters=part.clusters if by_cluster else None,
    )
    duel = first.panel is second.panel and first.panel.is_duel

    def case(at: Estimator, scores: Floats, means: Floats) -> Estimate | None:
        if not (used := ~np.isnan(means)).any():
            return None
        weights = np.zeros(len(used))
        weights[used] = task_weights(part.families[used], equal_strata=plan.weights == "family")
        found = within_tasks(scores, weights, draws, plan.margin, alpha=at.alpha, duel=duel)
        if "placebo" in (first.name, second.name) and part.placebo_seeds is not None:
            seeds = part.placebo_seeds[used]
            # A task's own shuffle is part of that task. One that many share is a draw of its own.
            if 2 * len(np.unique(seeds)) <= len(seeds):
                found = allowing_for_seeds(
                    found, means[used, None], weights[used], seeds, plan.margin, alpha=at.alpha
                )
        return at.read(found, 0, contrast, int(used.sum()))

    def judge(at: Estimator) -> Estimate | None:
        seen = case(at, scores, differences.seen)
        assert seen
        if differences.counts:
            fill = np.array([0, 1]).reshape(2, 1, 1, 1)
            worst = case(at, np.where(in_doubt, fill, scores), differences.least)
            best = case(at, np.where(in_doubt, 1 - fill, scores), differences.most)
            seen = at.guarded(contrast, seen, worst, best)
        counted_once = int(draws.repeated[~np.isnan(differences.seen)].sum())
        return OnTheseTasks(**vars(seen), counted_once=counted_once)

    return estimator.judged(contrast.names | {"of": "these_tasks"}, judge)


def _runs(arm: Arm, tasks: pl.Series, pairs: list[str]) -> Floats:
    """The scores, the lengths and 1 for doubt, each of shape (tasks, pairs, runs)."""
    panel, n = arm.panel, arm.panel.arm(arm.name)
    doubted = np.any([np.zeros_like(panel.present[n]), *(it[n] for it in panel.doubts.values())], 0)
    # Repeats with the same work share one judgement, however long the model thought.
    lengths = panel.cube("work_length" if panel.is_duel else "output_tokens")
    by_run = np.array([panel.scores[n], lengths[n], doubted])
    place = np.arange(len(panel.run_pair)) - np.searchsorted(panel.run_pair, panel.run_pair)
    # The last task is blank, for those that the arm lacks.
    found = np.full((3, len(arm.part.tasks) + 1, len(panel.pairs), place.max() + 1), np.nan)
    found[:, :-1, panel.run_pair, place] = by_run.transpose(0, 2, 1)
    if not tasks.equals(arm.part.tasks):
        places = {task: n for n, task in enumerate(arm.part.tasks)}
        found = found[:, [*(places.get(task, -1) for task in tasks), -1]]
    return found[:, :-1, [panel.pairs.index(it) for it in pairs]]


def _padded(values: Floats, runs: int) -> Floats:
    return np.pad(values, [(0, 0)] * 3 + [(0, runs - values.shape[-1])], constant_values=np.nan)


def _is_greedy(*panels: Panel) -> bool | None:
    """Whether the temperature is known to be 0. False only if it is known never to be."""
    seen = {
        it
        for panel in panels
        for it in panel.rows.get_column("greedy", default=pl.Series([None])).unique()
    }
    return True if True in seen else None if None in seen else False
