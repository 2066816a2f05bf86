"""An audit's warnings, which a reader must know before trusting the numbers."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

from skillrc.audit.panel import Panel, Part
from skillrc.report.labels import Row, where_label
from skillrc.skills.overlap import Overlap, overlap_of
from skillrc.sources.outcomes import CONTENTS, FORCED, NOT_RUN, SET_ASIDE, SharedPlan, examples
from skillrc.store.plan import Notice, Plan

INCOMPLETE = frozenset(
    {"unfinished", "missing_tasks", "missing_repeats", "missing_arm", "missing_pair", "duplicates"}
)
"""The kinds of warning that make results incomplete."""

FLOOR, CEILING = 0.1, 0.9
_MOSTLY = 0.75
_FEWEST_FOR_A_FLOOR = 10
_IS_ASIDE = pl.col("end").eq_missing(SET_ASIDE)
_TOLERANCE = 0.005


def part_warnings(part: Part, arms: list[str] | None, executors: list[str]) -> Iterator[Notice]:
    """Warns of missing data, and of limits. `arms` should all occur; None means the part's own."""
    suffix = where_label(part.where)
    own = [arm for it in part.all_panels for arm in it.all_rows["content"].unique()]
    for name in executors:
        panel = next((it for it in part.all_panels if it.executor == name), None)
        found = [("missing_arm", "it has no episodes.")]
        if panel is not None:
            found = [*_left_out(part, panel, arms or own), *_limits(panel)]
        for kind, message in found:
            yield Notice(kind=kind, message=f"{name}{suffix}: {message}")
    reference = next((it.scored_arms for it in part.panels if it.executor == executors[0]), [])
    if sum(len(panel.scored_arms) > len(reference) for panel in part.panels) > 1:
        message = (
            f"Gaps{suffix} start from {executors[0]}, which lacks an arm. Try another --reference."
        )
        yield Notice(kind="reference", message=message)
    if len({tuple(panel.pairs) for panel in part.panels}) > 1:
        message = f"Executors{suffix} saw different demonstration pairs, which their gaps include."
        yield Notice(kind="missing_pair", message=message)


def forced_warnings(part: Part) -> Iterator[Notice]:
    """Warns of what the forced arm lacks. No other effect, and so no gate, depends on it."""
    for panel in part.all_panels:
        if not (forced := panel.forced):
            continue
        rows = forced.all_rows.filter(content=FORCED)
        found = {"unfinished": unfinished_message(rows), "set_aside": set_aside_message(rows)}
        if lost := int((panel.usable & ~forced.usable).sum()):
            found["forced_tasks"] = f"{lost} task(s) are left out of its mean and its effects."
        for kind, message in found.items():
            if message:
                who = f"{panel.executor}{where_label(part.where)}, forced arm"
                yield Notice(kind=kind, message=f"{who}: {message}")


def executor_warnings(rows: pl.DataFrame) -> Iterator[Notice]:
    """Warns of an executor's odd replies. `rows` has each of its episodes once."""
    found = []
    if rows["simulated"].any():
        found.append(
            ("simulated", "its effects are planted by a simulation, not found in a model.")
        )
    if len(models := reported_models(rows)) > 1:
        found.append(("model_changed", f"the server reported several models: {examples(models)}."))
    if silent := int(rows["calls_without_usage"].sum()):
        what = "Each counts like the nearest in its episode that has them, or else is unknown"
        found.append(("missing_usage", f"{silent} reply(s) came without token counts. {what}."))
    for kind, message in found:
        yield Notice(kind=kind, message=f"{rows['executor'][0]}: {message}")


def reported_models(rows: pl.DataFrame) -> pl.Series:
    """The models that the server named, including both where one changed within an episode."""
    return rows["model"].drop_nulls().unique().str.split(" + ").explode().unique().sort()


def unfinished_message(rows: pl.DataFrame) -> str | None:
    if (unscored := rows.filter(pl.col("score").is_null() & ~_IS_ASIDE)).is_empty():
        return None
    not_run = (unscored["end"] == NOT_RUN).sum()
    message = f"{len(unscored)} of {len(rows)} episodes have no score"
    message += f" ({not_run} not yet run)." if not_run else "."
    return message + _chief_cause(unscored)


def set_aside_message(rows: pl.DataFrame) -> str | None:
    if (aside := rows.filter(_IS_ASIDE)).is_empty():
        return None
    counts = aside.group_by("content").agg(pl.col("task").n_unique()).sort("content")
    arms = ", ".join(f"{arm} {count}" for arm, count in counts.iter_rows())
    return (
        f"{aside['task'].n_unique()} task(s) are set aside, since the server rejects them (by arm: "
        f"{arms}). They have no score, and are left out of every arm: {examples(aside['task'])}."
        + _chief_cause(aside)
    )


def _chief_cause(rows: pl.DataFrame) -> str:
    errors = Counter(rows["error"].drop_nulls())
    return f" Chief cause: {errors.most_common(1)[0][0]}" if errors else ""


def _left_out(part: Part, panel: Panel, arms: list[str]) -> Iterator[tuple[str, str]]:
    if message := unfinished_message(panel.all_rows):
        yield "unfinished", message
    if message := set_aside_message(panel.all_rows):
        yield "set_aside", message
    if absent := [
        arm for arm in CONTENTS if arm in arms and arm not in (*panel.scored_arms, FORCED)
    ]:
        yield (
            "missing_arm",
            f"no episode of {' or '.join(absent)} has a score, so its contrasts are left out.",
        )
    if panel.lone_pairs:
        pairs = ", ".join(pair or "(empty)" for pair in panel.lone_pairs)
        yield "missing_pair", f"demonstration pair {pairs} is not in every arm, and is left out."
    # A task that is rejected whatever the arm biases no contrast. Any other may.
    in_every_arm = panel.all_rows.filter(_IS_ASIDE.all().over("task"))["task"]
    is_due = panel.expected.any(axis=0) & ~part.tasks.is_in(in_every_arm.implode()).to_numpy()
    lost = part.tasks.filter(is_due & ~panel.usable)
    if panel.pairs and len(lost):
        why = "they lack a score in some arm"
        if panel.was_cut_off:
            why = "the study was cut off, and only its longest complete start is unbiased"
        yield (
            "missing_tasks",
            f"{len(lost)} of {len(part.tasks)} tasks are left out, because {why}: {examples(lost)}",
        )
    if short := int(panel.missing[:, :, panel.usable].any(axis=(0, 1)).sum()):
        yield (
            "missing_repeats",
            f"{short} task(s) have fewer repeats than most, and use those they have.",
        )


def _limits(panel: Panel) -> Iterator[tuple[str, str]]:
    if not (panel.usable.any() and panel.has_scores):
        return
    means = dict(zip(panel.arms, np.nanmean(panel.task_means(), axis=1), strict=True))
    counted = panel.rows.select("steps", "invalid_actions").drop_nulls()
    steps, invalid = (float(column.sum()) for column in counted)
    if steps and invalid > _MOSTLY * steps:
        yield (
            "invalid_actions",
            f"{invalid / steps:.0%} of its actions were invalid. The report shows them.",
        )
    elif max(means.values()) <= FLOOR and panel.usable.sum() >= _FEWEST_FOR_A_FLOOR:
        yield (
            "floor",
            f"no arm scores above {FLOOR}, so no effect can show. Read some episodes in the "
            "report, to see whether right replies were scored as wrong.",
        )
    if means.get("none", 0) >= CEILING:
        yield (
            "ceiling",
            f"the baseline scores {CEILING} or more, which leaves little room to gain.",
        )


# The footprint audit: each control, as it was really sent, against the true skill.


def footprint(plan: Plan) -> Iterator[Row]:
    """A row for each executor and control. Counts are the worst over the tasks."""
    if isinstance(plan, SharedPlan):
        yield from plan.footprint
        return
    audited = cache(lambda true, control: overlap_of(plan.block(true), plan.block(control)))
    true_tokens = {
        (cell.levels["executor"], block): tokens
        for cell in plan.cells
        if cell.levels["content"] == "true"
        for block, tokens in zip(cell.selected, cell.skill_tokens, strict=True)
    }
    sent: dict[tuple[str, str], set[tuple[int, int, int]]] = {}
    for cell in plan.cells:
        if cell.levels["content"] not in ("none", "true", FORCED):
            blocks = zip(cell.selected, cell.sent, cell.skill_tokens, strict=True)
            sent.setdefault((cell.levels["executor"], cell.levels["content"]), set()).update(blocks)
    for (executor, content), distinct in sent.items():
        audits = [audited(true, control) for true, control, _ in distinct]
        misses = [
            abs(tokens - true_tokens[executor, true])
            for true, _, tokens in distinct
            if (executor, true) in true_tokens
        ]
        yield {
            "executor": executor,
            "content": content,
            "tokenizer": plan.executors[executor].tokenizer,
            "tokens": max(tokens for _, _, tokens in distinct),
            "tokens_off": max(misses, default=None),
            **dict(zip(Overlap._fields, map(max, zip(*audits, strict=True)), strict=True)),
        }


def reported_difference(audit: Row, parts: list[Part]) -> Row:
    """How far the server's token count for a control is off the skill's, in the first prompt."""
    tokens, arm = pl.col("first_prompt_tokens"), pl.col("content")
    difference = tokens.filter(arm == audit["content"]).mean() - tokens.filter(arm == "true").mean()
    differences = [
        abs(value)
        for part in parts
        for panel in part.all_panels
        if panel.executor == audit["executor"]
        for value in panel.all_rows.group_by("task", "demo_pair").agg(off=difference)["off"]
        if value is not None
    ]
    return {"reported_off": round(max(differences)) if differences else None}


def token_warnings(audits: list[Row]) -> Iterator[Notice]:
    for row in audits:
        expected = max(row["tokens_off"] or 0, _TOLERANCE * row["tokens"], 1)
        if (row["reported_off"] or 0) > expected:
            yield Notice(
                kind="reported_tokens",
                message=f"{row['executor']}: by the server's count, {row['content']} is up to "
                f"{row['reported_off']} tokens off the skill's length. Its tokenizer may not be "
                "the one that the control was matched with.",
            )
