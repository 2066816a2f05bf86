"""Joins the bars, limits and marks into one decision, with its notes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from skillrc.audit.gate.arms import (
    Arms,
    factor_levels,
    levels_of,
    strictest_estimator,
)
from skillrc.audit.gate.bars import bar_rows, effects_asked_for
from skillrc.audit.gate.limits import OF_A_LIMIT, Limit, measured
from skillrc.audit.gate.marks import MISSING, all_marks, chosen_mark
from skillrc.audit.gate.previous import Previous, ReadEarlier
from skillrc.audit.gate.request import PREVIOUS, Request, confirm_audit
from skillrc.audit.gate.task_changes import changed_tests
from skillrc.audit.gate.tries import Tries, share_of_alpha
from skillrc.audit.gate.versions import is_unchanged, untested_marks
from skillrc.audit.results import Analysis
from skillrc.base.version import RESULTS_FORMAT
from skillrc.report.labels import Row
from skillrc.sources.outcomes import examples
from skillrc.stats.sample import ALPHA
from skillrc.store.plan import Notice

_ONLY_THESE_TASKS = Notice(
    kind="these_tasks",
    message="The bars are judged on these very tasks. A pass says nothing of other tasks.",
)
_ALSO_OF_THE_PREVIOUS = (
    "unfinished",
    "set_aside",
    "missing_tasks",
    "missing_repeats",
    "capped",
    "stopped",
    "looks",
    "played_on",
    "topped_up",
)


def judge(
    analysis: Analysis, request: Request, read_earlier: ReadEarlier, changes: Row | None = None
) -> Row:
    """The gate's decision, as `skillrc gate --json` prints it. `changes` are since `--base`."""
    results = analysis.results
    for _, plan in analysis.outcomes.studies:
        confirm_audit(plan)
    previous = Previous.find(request.previous, analysis, read_earlier) if request.previous else None
    known = [row["executor"] for row in results["executors"]]
    executors = request.executors_among(known)
    candidates = [part for part in analysis.parts if not (previous and previous.is_in(part))]
    parts = request.parts_among(candidates, factor_levels(analysis))
    before = previous.analysis.outcomes.studies if previous else []
    finder = next((Tries(it, plan, before) for it, plan in analysis.outcomes.studies if it), None)
    judged = [
        Arms(analysis, part, executor, finder, request.these_tasks)
        for part in parts
        for executor in executors
    ]
    effects = effects_asked_for(request, judged)
    pairs = [(arms, previous.of(arms) if previous else None) for arms in judged]

    bars = [row for pair in pairs for row in bar_rows(*pair, effects, request.allowed)]
    limits = [_limit(limit, *pair) for pair in pairs for limit in request.limits]
    marks = [*all_marks(analysis, pairs), *chosen_mark(parts, candidates)]
    if changes:
        is_same = all(
            old and is_unchanged(new, old) and not untested_marks(new, old) for new, old in pairs
        )
        marks += changed_tests(changes, same_skill=is_same)
    if any(row["worst_case"] for row in bars):
        message = "Missing episodes count as 0 for the skill, and as 1 for what it must beat."
        marks.append(Notice(kind=MISSING, message=message))
    outcomes = {row["outcome"] for row in (*bars, *limits)}
    outcomes |= {"not_passed" for mark in marks if mark.kind not in request.allowed}
    outcome = next(it for it in ("unfinished", "not_passed", "passed") if it in outcomes)
    left_out = [it for it in known if it not in executors]
    notes = [_ONLY_THESE_TASKS] * request.these_tasks
    notes += [*_earlier_tries(judged), *_unshared_tasks(pairs)]
    notes += [*_notes(analysis, effects, previous, left_out)]
    return {
        "format": RESULTS_FORMAT,
        "outcome": outcome,
        "question": "these_tasks" if request.these_tasks else "tasks_like_these",
        "holds_on_these_tasks": _holds_on_these_tasks(bars, pairs, effects, request),
        "bars": bars,
        "limits": limits,
        "changes": changes,
        "marks": [
            mark.model_dump() | {"allowed": mark.kind in request.allowed}
            for mark in dict.fromkeys(marks)
        ],
        "previous": request.previous,
        "executors": [row for row in results["executors"] if row["executor"] in executors],
        "analysis": results["analysis"],
        "stopping": results["stopping"],
        "top_ups": results.get("top_ups", []),
        "sources": results["sources"],
        "loading": [
            row
            for row in results["loading"]
            if row["executor"] in executors and row.get("where", {}) in map(levels_of, parts)
        ],
        "warnings": [note.model_dump() for note in dict.fromkeys(notes)],
    }


def _holds_on_these_tasks(
    bars: Sequence[Row],
    pairs: Sequence[tuple[Arms, Arms | None]],
    effects: Sequence[str],
    request: Request,
) -> bool | None:
    """Whether all bars hold on these tasks. Without the flag, that is asked only if one failed."""
    if request.these_tasks:
        return all(row["outcome"] == "passed" for row in bars)
    if all(row["outcome"] != "not_passed" for row in bars):
        return None
    return all(
        row["outcome"] == "passed"
        for new, old in pairs
        for row in bar_rows(replace(new, these_tasks=True), old, effects, request.allowed)
    )


def _limit(limit: Limit, new: Arms, old: Arms | None) -> Row:
    row: Row = {**limit._asdict(), "executor": new.executor, **new.part.where}
    row |= dict.fromkeys(OF_A_LIMIT)
    other = old if old and limit.baseline == PREVIOUS else new
    # The episodes that are missing are often the longest, and usage has no worst case.
    if new.gaps or other.gaps:
        return row | {"outcome": "unfinished"}
    baseline = other.usage("none" if other is new else "true") if limit.baseline else None
    row |= measured(limit, new.usage("true"), baseline, strictest_estimator(new, other))
    return row | {"outcome": "passed" if row["verdict"] in ("within", "near") else "not_passed"}


def _earlier_tries(judged: Sequence[Arms]) -> Iterator[Notice]:
    for arms in (it for it in judged if it.tries):
        message = f"{arms.label}: {len(arms.tries)} other try(s) of this skill on these tasks"
        if failed := [it.study for it in arms.tries if not it.passed]:
            level = 1 - ALPHA * share_of_alpha(arms.tries)
            message += (
                f", of which {len(failed)} did not pass ({examples(pl.Series(failed))}). So each "
                f"bar must hold at {100 * level:.4g}%, in place of 95%."
            )
        else:
            message += ", which all passed."
        yield Notice(kind="earlier_tries", message=message)


def _unshared_tasks(pairs: Sequence[tuple[Arms, Arms | None]]) -> Iterator[Notice]:
    for new, old in pairs:
        for which, one, other in [("previous", old, new), ("new", new, old)]:
            if one and other and (lone := sorted({*one.part.tasks} - {*other.part.tasks})):
                message = (
                    f"{len(lone):,} task(s) were played by the {which} version only, and are not "
                    f"compared: {examples(pl.Series(lone), 10)}."
                )
                yield Notice(kind="not_judged", message=message)


def _notes(
    analysis: Analysis,
    effects: Sequence[str],
    previous: Previous | None,
    left_out: Sequence[str],
) -> Iterator[Notice]:
    if left_out:
        yield Notice(kind="not_judged", message=f"Executors not judged: {', '.join(left_out)}.")
    if "gain" in effects and len(effects) == 1:
        message = "No control is judged, so any text of this length might gain as much."
        yield Notice(kind="no_control", message=message)
    elif "content" in effects and "relevance" not in effects:
        message = "Irrelevant text is not judged, so a pass does not say that the gain is content."
        yield Notice(kind="no_control", message=message)
    if previous and not previous.level:
        yield Notice(
            kind="earlier_study", message="The previous version was played in another study."
        )
        for it in previous.analysis.results["warnings"]:
            if it["kind"] in _ALSO_OF_THE_PREVIOUS:
                yield Notice(kind=it["kind"], message=f"Previous version: {it['message']}")
    yield from (Notice(**it) for it in analysis.results["warnings"])
