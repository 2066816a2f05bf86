"""Estimates how often the agent opened the skill, and says where that bears on a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from skillrc.audit.advice import Advice
from skillrc.audit.bounded import Bounded
from skillrc.audit.estimator import Contrast, Estimator
from skillrc.audit.leave_out import leaves_out
from skillrc.audit.loading_report import SELDOM, SELDOM_LOADED
from skillrc.audit.panel import Panel, Part, tidy
from skillrc.audit.schema import CONTRASTS, CONTROLS, UNLOADED_CONTROL, Loading, Withheld
from skillrc.report.labels import Row, where_label
from skillrc.skills.library import INSTALLED_APART
from skillrc.sources.outcomes import CONTENTS, FORCED
from skillrc.stats.rates import rate_interval
from skillrc.stats.sample import Floats, Mask, task_weights
from skillrc.store.plan import Notice, Plan

_READINGS = {"helps": "higher", "hurts": "lower"}


class _Counts(NamedTuple):
    """One arm's scored episodes on each task."""

    loaded: Floats
    known: Floats
    scored: Floats

    @property
    def shares(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.loaded / self.known


def loading_rows(parts: list[Part], estimator: Estimator) -> list[Loading]:
    """A row for each executor and arm in which some episode says whether the skill was loaded."""
    # Too few tasks for a comparison here must not be reported as a fault of the effects.
    estimator = replace(estimator, too_few={})
    rows: dict[tuple[str, str, str], Row] = {}
    differences = []
    for part in parts:
        for panel in part.all_panels:
            arms = dict(_counts(part, panel))
            for arm, counts in arms.items():
                row = {"executor": panel.executor, "content": arm, **part.where}
                rows[_key(row)] = row | _arm(part, arm, counts, estimator)
            differences += estimator.estimate(part, [*_against_true(panel, arms)])
    # With an allowance for many, a difference in loading could show in the scores and not here.
    for it in differences:
        if it.verdict in _READINGS:
            found = {"estimate": it.estimate, "low": it.low, "high": it.high}
            rows[_key(it.names)]["against_true"] = found | {"reading": _READINGS[it.verdict]}
    return cast(list[Loading], [*rows.values()])


def _key(names: Row) -> tuple[str, str, str]:
    return names["executor"], names["content"], str(names.get("where"))


def _counts(part: Part, panel: Panel) -> Iterator[tuple[str, _Counts]]:
    for arm in CONTENTS:
        own = panel.holding(arm)
        rows = own.all_rows.filter(pl.col("content") == arm, pl.col("score").is_not_null())
        if not rows["loaded"].count():
            continue
        loaded = pl.col("loaded")
        counts = rows.group_by("task").agg(yes=loaded.sum(), known=loaded.count(), all=pl.len())
        counts = part.tasks.to_frame().join(counts, on="task", how="left", maintain_order="left")
        # Past a cut, the episodes that did finish are the short ones, which read less.
        kept = own.usable if own.was_cut_off else 1
        found = _Counts(*(counts.drop("task").fill_null(0).to_numpy().T.astype(float) * kept))
        if found.known.any():
            yield arm, found


def _arm(part: Part, arm: str, counts: _Counts, estimator: Estimator) -> Row:
    row = _rate(part, counts, part.should_trigger, estimator)
    # What is left of a library may rightly have nothing to load.
    if arm == "true" and row["rate"] is not None and not leaves_out(part.where.get("where")):
        # A few known episodes among many unknown ones show nothing.
        most = min(row["high"], row.get("bounds", [row["rate"]])[-1])
        row["seldom"] = max(row["rate"], most) < SELDOM
    unwanted = _rate(part, counts, ~part.should_trigger, estimator)
    return row | ({"false_triggers": unwanted} if unwanted["episodes"] and arm != FORCED else {})


def _rate(part: Part, counts: _Counts, tasks: Mask, estimator: Estimator) -> Row:
    loaded, known, scored = (int(it[tasks].sum()) for it in counts)
    used = tasks & (counts.known > 0)
    row: Row = dict.fromkeys(("rate", "low", "high"))
    row |= {
        "loaded": loaded,
        "episodes": known,
        "unknown": scored - known,
        "tasks": int(used.sum()),
    }
    if not known:
        return row
    plan = estimator.plan
    weights = task_weights(part.families[used], equal_strata=plan.weights == "family")
    units = part.clusters[used] if plan.resample == "cluster" else np.flatnonzero(used)
    found = rate_interval(counts.shares[used], weights, units, estimator.alpha)
    row |= {key: tidy(value) for key, value in found._asdict().items()}
    if row["unknown"]:
        played = np.where(tasks & (counts.scored > 0), counts.scored, np.nan)
        ends = counts.loaded, counts.loaded + counts.scored - counts.known
        row["bounds"] = [estimator.mean(part, it / played) for it in ends]
    return row


def _against_true(panel: Panel, arms: dict[str, _Counts]) -> Iterator[Contrast]:
    """Each control's loading less the skill's, on all tasks, as the effects are."""
    for arm in CONTROLS:
        if {arm, "true"} <= arms.keys():
            names = {"effect": "loading", "executor": panel.executor, "content": arm}
            yield Contrast(names, Bounded.sure(arms[arm].shares - arms["true"].shares))


def unloaded_control(names: Row, loading: Sequence[Loading]) -> Withheld | None:
    """Why this effect is withheld, if it has a control that was loaded less than the skill."""
    for row in loading:
        if (
            row.get("against_true", {}).get("reading") == "lower"
            and row["content"] in CONTRASTS.get(names["effect"], ())
            and row["executor"] in (names["executor"], names.get("reference"))
            and row.get("where") == names.get("where")
        ):
            message = (
                f"On {row['executor']}, {_difference(row)}, and a text that was not read is no "
                "control. Its transcripts may show why. Mend that, and play a new study."
            )
            return {"cause": UNLOADED_CONTROL, "message": message}
    return None


def _difference(row: Loading) -> str:
    found = row["against_true"]
    how = "less" if found["reading"] == "lower" else "more"
    points = f"{100 * abs(found['estimate']):.0f} points"
    return f"{CONTROLS[row['content']]} was loaded {how} often than the skill, by {points}"


def loading_warnings(
    rows: list[Loading], parts: list[Part], plans: Sequence[Plan], advice: Advice
) -> Iterator[Notice]:
    panels = {
        (it.executor, where_label(part.where)): it for part in parts for it in part.all_panels
    }
    is_untried = False
    for row in rows:
        who, arm = row["executor"] + where_label(row), row["content"]
        if row.get("seldom"):
            is_untried |= FORCED not in panels[row["executor"], where_label(row)].named_arms
        if "against_true" in row:
            yield Notice(
                kind="controls_loaded",
                message=f"{who}: {_difference(row)}. So the difference between the two mixes how "
                "often a text was read with what that text says.",
            )
        loads = row["loaded"] + (row["false_triggers"]["loaded"] if "false_triggers" in row else 0)
        if arm == "none" and loads:
            yield Notice(
                kind="baseline_loaded",
                message=f"{who}: {loads:,} episode(s) without the skill report that they loaded "
                "it. Either that report is wrong, or the baseline can reach the skill, and the "
                "gain is understated. Read those episodes.",
            )
    if is_untried:
        how = f"the skill helps once it is loaded, add the forced arm{advice.to_add_arm(FORCED)}"
        if any(it.message.startswith(INSTALLED_APART) for plan in plans for it in plan.warnings):
            how = (
                "a skill of this library helps once it is loaded, audit it alone: name its folder "
                f"as skill=, with content=none,true,{FORCED}."
            )
        yield Notice(kind=SELDOM_LOADED, message=f"To see whether {how}")
