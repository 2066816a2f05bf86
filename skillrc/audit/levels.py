"""The levels at which a study with looks or top-ups is judged, and what its report says of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

import polars as pl

from skillrc.audit.estimator import AnyLevel, Estimator, name_of, place_of
from skillrc.audit.panel import Panel, Part
from skillrc.audit.schema import CONTRASTS, Results
from skillrc.base.errors import InputError
from skillrc.base.text import listing
from skillrc.report.labels import Row, spaced, where_label
from skillrc.sources.looks import marked_looks
from skillrc.sources.outcomes import CONTENTS, TOP_UP, Outcomes
from skillrc.stats.sequential import OUT_OF_REACH, Level, TopUp, top_up_alpha
from skillrc.store.plan import Notice

_MOST_NAMED = 4
_MOST_TOP_UPS = 200


def level_of(outcomes: Outcomes) -> AnyLevel:
    """The strictest level among the outcomes' looks and top-ups."""
    number = top_ups_of(outcomes.table)
    levels: list[Level | TopUp] = [*_looks_in_force(outcomes), *[TopUp(number)] * bool(number)]
    return min(levels, key=lambda level: level.alpha, default=None)


def _looks_in_force(outcomes: Outcomes) -> list[Level]:
    """After a top-up, a study's looks only set the level of its first analysis."""
    table = outcomes.table
    return _marked(table.filter(pl.col(TOP_UP).is_null()) if top_ups_of(table) else table)


def _marked(rows: pl.DataFrame) -> list[Level]:
    return [Level(*mark) for mark in marked_looks(rows)]


def _strictest(levels: Iterable[Level]) -> Level | None:
    return min(levels, key=lambda level: level.alpha, default=None)


def _by_arm(panel: Panel) -> dict[str, list[Level]]:
    arms = (arm for arm in CONTENTS if arm in panel.named_arms)
    return {arm: _marked(panel.holding(arm).all_rows.filter(content=arm)) for arm in arms}


def looks_of(outcomes: Outcomes, parts: Sequence[Part]) -> dict[str, Level]:
    """The level of each effect, where its arms went on after others had stopped."""
    found, strictest = {}, level_of(outcomes)
    for part in parts if strictest and not top_ups_of(outcomes.table) else ():
        for panel in part.all_panels:
            levels = _by_arm(panel)
            for effect, arms in CONTRASTS.items():
                level = _strictest(it for arm in arms for it in levels.get(arm, ()))
                if level and level != strictest and levels.keys() >= {*arms}:
                    names = {"effect": effect, "executor": panel.executor, **part.where}
                    found[place_of(names)] = level
    return found


def name_the_levels(effects: Sequence[Row], estimator: Estimator) -> None:
    """Adds to each row its look or top-up, in a study whose rows may differ in that."""
    for row in effects:
        level = estimator.level_for(row, row["verdict"])
        if isinstance(estimator.level, TopUp):
            row["top_up"] = level.number if isinstance(level, TopUp) else 0
        elif isinstance(level, Level):
            row["look"] = level.look


# Top-ups


def top_ups_of(table: pl.DataFrame) -> int:
    numbers = table[TOP_UP].drop_nulls().unique()
    if not numbers.is_in([*map(float, range(_MOST_TOP_UPS + 1))]).all():
        raise InputError(
            f"The column {TOP_UP} counts a study's top-ups, from 0 to {_MOST_TOP_UPS}, and has "
            "another value. Restore it, or rename a column of your own."
        )
    return int(numbers.to_numpy().max(initial=0))


def earlier_sizes(table: pl.DataFrame) -> list[Row]:
    """The tasks and repeats that a study had before each of its top-ups."""
    sizes = {"tasks": pl.col("task").n_unique(), "repeats": pl.col("repeat").n_unique()}
    before = (table.filter(pl.col(TOP_UP).fill_null(0) <= n) for n in range(top_ups_of(table)))
    return [rows.select(**sizes).row(0, named=True) for rows in before]


def verdicts_in(results: Results, estimator: Estimator) -> dict[str, tuple[AnyLevel, str]]:
    """Each verdict that is in, after the level that it had. To keep it adds no error."""
    found = {}
    for row in cast(list[Row], [*results["effects"], *results["success"]]):
        on_these = {**row, "of": "these_tasks", **row.get("these_tasks", {"verdict": "undecided"})}
        for it in (row, on_these):
            if (verdict := it["verdict"]) != "undecided":
                found[name_of(it)] = estimator.level_for(it, verdict), verdict
    return found


def top_up_warnings(sizes: Sequence[Row]) -> Iterator[Notice]:
    if sizes:
        yield Notice(kind="topped_up", message=" ".join(top_up_sentences(sizes)))


def top_up_sentences(sizes: Sequence[Row]) -> Iterator[str]:
    """What the warning and the methods paragraph say of the top-ups."""
    if not sizes:
        return
    earlier = listing([f"{it['tasks']:,} tasks with {it['repeats']} repeat(s)" for it in sizes])
    yield f"The study was topped up after it had results, at {earlier}."
    yield (
        "To allow for that, a verdict that was already in keeps its level, and all other intervals "
        f"are widened to {1 - top_up_alpha(len(sizes)):.2%}."
    )


# Looks


def stopping_results(outcomes: Outcomes, parts: Sequence[Part]) -> Row | None:
    """The `stopping` of the results."""
    if not (strictest := _strictest(marked := _looks_in_force(outcomes))):
        return None
    level = max(
        (it for it in marked if it.looks == strictest.looks),
        key=lambda it: it.look if len(outcomes.sources) == 1 else -it.look,
    )
    looks = [replace(level, look=number) for number in range(1, len(level.looks) + 1)]
    found: Row = {
        "look": level.look,
        "alpha": _rounded(level.alpha),
        "looks": [
            {"tasks": it.tasks, "alpha": _rounded(it.alpha)}
            | ({"episodes": it.steps} if it.runs > 1 else {})
            for it in looks
        ],
        **dict.fromkeys(("verdicts", "reason", "awaited")),
        **dict.fromkeys(("episodes", "episodes_saved", "episodes_unused")),
    }
    if earlier := [*_stopped_before(parts, level)]:
        found["arms"] = earlier
    if (standing := outcomes.standing) and (stopping := outcomes.studies[0][1].stopping):
        stop = standing.stop
        found |= standing.model_dump(exclude={"stop"}) | {
            "verdicts": list(stopping.verdicts),
            "reason": stop.reason if stop else None,
            "awaited": [it.model_dump() for it in stop.awaited] if stop else [],
        }
    return found


def _stopped_before(parts: Sequence[Part], last: Level) -> Iterator[Row]:
    for part in parts:
        for panel in part.all_panels:
            for arm, levels in _by_arm(panel).items():
                if (own := _strictest(levels)) and own.looks == last.looks and own.look < last.look:
                    yield {
                        "executor": panel.executor,
                        "content": arm,
                        **part.where,
                        "look": own.look,
                    }


def stopping_warnings(stopping: Row | None) -> Iterator[Notice]:
    if stopping is None:
        return
    kind, text = "looks", f"The study is analysed at {_place(stopping)}."
    if stopping["reason"]:
        kind = "stopped"
        text = f"The study was stopped early, at {_place(stopping)}, because {_why(stopping)}."
    elif stopping["verdicts"] is None:
        kind = "stopped" if stopping["look"] < len(stopping["looks"]) else kind
        text = f"These rows, or some of them, come from a study as it stood at {_place(stopping)}."
    if "arms" in stopping:
        kind = "stopped"
        text += (
            f" {_earlier_arms(stopping)} An effect rests on the episodes that both of its arms "
            "have, so the effects need not add up."
        )
    if stopping["reason"] or stopping["episodes_saved"]:
        text += f" That saved {stopping['episodes_saved']:,} of {stopping['episodes']:,} episodes."
    if unused := stopping["episodes_unused"]:
        text += f" {unused:,} later episode(s) are kept, but are in no estimate or total."
    text += f" Intervals are widened to {_confidence(stopping)}, so 95% holds over all the looks."
    if stopping["reason"] == "decided" or "arms" in stopping:
        text += " An estimate that stops a study tends to overstate the effect."
    yield Notice(kind=kind, message=text)


def stopping_sentences(stopping: Row | None) -> Iterator[str]:
    """What the methods paragraph says of the looks."""
    if stopping is None:
        return
    key, unit = _unit(stopping)
    sizes = listing([f"{it[key]:,}" for it in stopping["looks"]])
    yield (
        f"The design was group sequential, with looks after {sizes} {unit}, and a two-sided alpha "
        f"of 0.05 spent as the square of the share of {key} (Lan and DeMets; Kim and DeMets)."
    )
    if key != "tasks":
        yield "Every task was played once before any was played twice."
    if stopping["verdicts"]:
        yield (
            f"An arm could stop once each of its verdicts on "
            f"{listing([*map(spaced, stopping['verdicts'])])} was in, or had a predictive "
            f"probability under {OUT_OF_REACH:g} of coming (non-binding)."
        )
    if stopping["reason"]:
        yield f"It was stopped at {_place(stopping)}, because {_why(stopping)}."
    else:
        yield f"It was analysed at {_place(stopping)}."
    if "arms" in stopping:
        yield _earlier_arms(stopping)
    yield (
        "Intervals and p-values are repeated ones (Jennison and Turnbull), at a nominal "
        f"{_confidence(stopping)}. Estimates are not corrected for stopping."
    )


def _unit(stopping: Row) -> tuple[str, str]:
    """The key of a look's size, and its words."""
    return ("episodes", "episodes an arm") if "episodes" in stopping["looks"][0] else ("tasks",) * 2


def _place(stopping: Row) -> str:
    looks, look, (key, unit) = stopping["looks"], stopping["look"], _unit(stopping)
    return f"look {look} of {len(looks)} ({looks[look - 1][key]:,} of {looks[-1][key]:,} {unit})"


def _earlier_arms(stopping: Row) -> str:
    arms = stopping["arms"]
    if len(arms) > 2 * _MOST_NAMED:
        return f"{len(arms)} arms stopped before that, once their own verdicts were settled."
    names = (
        f"{it['content']} ({it['executor']}{where_label(it)}) at look {it['look']}" for it in arms
    )
    return f"Some arms stopped before that, their own verdicts being settled: {listing([*names])}."


def _why(stopping: Row) -> str:
    if stopping["reason"] == "decided":
        return f"every verdict on {listing([*map(spaced, stopping['verdicts'])])} was in"
    names = [
        f"{spaced(it['effect'])} ({it['executor']}{where_label(it)})"
        for it in stopping["awaited"]
        if it["verdict"] == "undecided"
    ]
    others = ", and the others were in" * (len(names) < len(stopping["awaited"]))
    if len(names) > _MOST_NAMED:
        return f"{len(names)} verdicts were out of reach{others}"
    return f"a verdict on {listing(names)} was out of reach{others}"


def _confidence(stopping: Row) -> str:
    first = min(it["look"] for it in [stopping, *stopping.get("arms", ())])
    own, widest = (
        f"{1 - it:.2%}" for it in (stopping["alpha"], stopping["looks"][first - 1]["alpha"])
    )
    return own if own == widest else f"between {own} and {widest}"


def _rounded(alpha: float) -> float:
    return float(f"{alpha:.6g}")
