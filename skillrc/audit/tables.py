"""The report's tables, as plain text in rows. Each output format escapes that text its own way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from skillrc.audit.panel import CONTRASTS, Column, Definition, number, word
from skillrc.audit.paper import paper_webshop_tables
from skillrc.audit.pilot import fresh_study_table
from skillrc.report.labels import (
    Row,
    by_label,
    executor_label,
    interval_text,
    judgement,
    level_label,
    row_label,
    signed,
    spaced,
    where_label,
)
from skillrc.sources.outcomes import CONTENTS

_EXPLORATORY = "Exploratory: not fixed in advance, so read it as a lead, not a finding."
_HOLM = "Holm: the same, allowing for all the rows being tested together."
_BOUNDS = "Bounds: the estimate over all tasks, had the missing episodes gone worst and best."


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]

    def without(self, *columns: int) -> "Table":
        kept = [n for n in range(len(self.headings)) if n not in columns]
        headings, *rows = ([row[n] for n in kept] for row in (self.headings, *self.rows))
        return Table(self.title, self.note, headings, [self.numeric[n] for n in kept], rows)


def tables(results: Row) -> dict[str, Table]:
    """By file name. Those with nothing to show are left out."""
    return build_tables(_definitions(results))


def build_tables(definitions: Iterator[Definition]) -> dict[str, Table]:
    built = {}
    for name, title, note, rows, columns in definitions:
        if rows:
            cells = [[column.text(row) for column in columns] for row in rows]
            headings, numeric = [it.heading for it in columns], [it.numeric for it in columns]
            empty = (n for n in range(len(columns)) if not any(row[n] for row in cells))
            built[name] = Table(title, note, headings, numeric, cells).without(*empty)
    return built


def _definitions(results: Row) -> Iterator[Definition]:
    who = Column("executor", lambda row: row_label(results, row), numeric=False)
    effect = word("effect")

    def estimates(rows: list[Row], judged: str) -> list[Column]:
        return [
            Column("estimate", lambda row: signed(row["estimate"], row)),
            Column("95% interval", interval_text),
            Column(judged, judgement, numeric=False),
            Column("Holm", lambda row: judgement(row, "_holm") * (len(rows) > 1), numeric=False),
            Column(
                "bounds",
                lambda r: "[{:+.3f}, {:+.3f}]".format(*r["bounds"]) if "bounds" in r else "",
            ),
        ]

    def notes(rows: list[Row], *first: str) -> str:
        bounded = any("bounds" in row for row in rows)
        return " ".join([*first, *[_HOLM] * (len(rows) > 1), *[_BOUNDS] * bounded])

    for file, title, key in (
        ("means", "Mean score", "mean"),
        ("success_rates", "Exact success: the share of episodes that score 1", "success"),
    ):
        means = [
            {**rows[0], **{row["content"]: row[key] for row in rows}}
            for rows in by_label(results, [it for it in results["means"] if key in it]).values()
        ]
        columns = [who, *(number(arm, ".3f") for arm in CONTENTS), number("tasks")]
        yield file, title, "", means, columns

    rows = results["effects"]
    shown = {row["effect"] for row in rows}
    meaning = "; ".join(f"{spaced(k)} = {a} - {b}" for k, (a, b) in CONTRASTS.items() if k in shown)
    margin = f"Equivalent: the whole interval lies within ±{results['analysis']['margin']:g}."
    yield (
        "effects",
        "Effects",
        notes(rows, f"{meaning}.", margin),
        rows,
        [who, effect, *estimates(rows, "verdict")],
    )
    yield fresh_study_table(results, who)
    rows = results["gaps"]
    note = notes(rows, "An executor's effect minus the reference's, task by task.")
    yield "gaps", "Gaps between executors", note, rows, [who, effect, *estimates(rows, "reading")]
    rows = results["success"]
    note = notes(rows, "Secondary: the same episodes, with any score under 1 counted as 0.")
    columns = [who, effect, *estimates(rows, "verdict")]
    yield "success", "Effects on exact success", note, rows, columns
    yield from paper_webshop_tables(results, who)
    rows = results["subset"]
    note = notes(rows, "The same effects and gaps, on the tasks that the plan named as its subset.")
    columns = [who, effect, *estimates(rows, "verdict"), number("tasks")]
    yield "subset", "On the subset", note, rows, columns
    rows = results["comparisons"]
    note = notes(rows, "The first minus the second, task by task.")
    columns = [
        Column("executor", lambda row: executor_label(results, row["executor"]), numeric=False),
        Column("of", lambda row: _differing(row["where"], row["versus"]), numeric=False),
        Column("against", lambda row: _differing(row["versus"], row["where"]), numeric=False),
        effect,
        *estimates(rows, "reading"),
    ]
    yield "comparisons", "One against another", note, rows, columns
    note = (
        "The mean over a method's pools, with an interval that allows for both tasks and pools. "
        "Spread is the pools' standard deviation, as seen and less task-level noise."
    )
    columns = [
        Column("method", lambda row: row["method"], numeric=False),
        who,
        effect,
        *estimates([], "verdict")[:3],
        Column("pools", lambda row: str(len(row["pools"]))),
        number("spread", ".3f"),
        number("spread_beyond_noise", ".3f"),
    ]
    yield "pools", "Methods, over their pools", note, results["pools"], columns
    rows = [row for group in by_label(results, results["measures"]).values() for row in group]
    note = notes(rows, "Paired differences for an episode; cost in dollars.")
    columns = [who, word("measure"), effect, *estimates(rows, "reading")]
    yield "measures", "Steps, tokens, cost and invalid actions", note, rows, columns
    for by, title in (("demo_pair", "By demonstration pair"), ("family", "By family")):
        rows = [row for row in results["breakdowns"] if row["by"] == by]
        level = Column(spaced(by), lambda row: row["level"], numeric=False)
        columns = [level, who, effect, *estimates(rows, "reading"), number("tasks")]
        note = notes(rows, _EXPLORATORY, *["Tasks count as independent here."] * (by == "family"))
        yield f"by_{by}", title, note, rows, columns
    yield from _task_level(results, who)

    name = Column("executor", lambda row: executor_label(results, row["executor"]), numeric=False)
    pairs = ("surviving_pairs", "reversed_pairs")
    counts = ("tokens", "tokens_off", "reported_off", *pairs, "filler_words", "unscrambled_items")
    overlap = Column("vocabulary overlap", lambda row: _percent(row["vocabulary_overlap"]))
    note = "Each control as sent, against the true skill. Counts are the worst over the tasks."
    tokenizer = Column("tokenizer", lambda row: row["tokenizer"].rstrip("/").split("/")[-1], False)
    columns = [name, word("content"), tokenizer, *map(number, counts), overlap]
    yield "footprint", "Footprint audit", note, results["footprint"], columns
    totals = ("episodes", "calls", "prompt_tokens", "cached_tokens", "output_tokens", "tokens")
    cost = Column("cost", lambda row: "unknown" if row["cost"] is None else f"${row['cost']:,.4f}")
    cached = Column("cached share", lambda row: _percent(row["cached_share"]))
    note = "An episode that several cells share counts once. Empty means unknown."
    columns = [name, *map(number, totals), cached, cost]
    yield "costs", "Costs", note, results["executors"], columns
    rows = [row for row in results["executors"] if row["ends"]]
    ends = sorted({end for row in rows for end in row["ends"]})[:12]
    columns = [name, *(Column(spaced(end), partial(_count_of, end)) for end in ends)]
    yield "ends", "How episodes ended", "", rows, columns


def _differing(levels: Row, others: Row) -> str:
    return ", ".join(level_label(key, it) for key, it in levels.items() if it != others[key])


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _task_level(results: Row, who: Column) -> Iterator[Definition]:
    counts = [number(name) for name in ("repaired", "broken", "tied")]
    note = f"{_EXPLORATORY} Tasks whose mean score is higher, lower or the same with the skill."
    if not results["noise"]:
        note += " Run-to-run noise moves tasks too; repeats=2 would show by how much."
    yield "changes", "Repairs and regressions", note, results["changes"], [who, *counts]
    note = (
        f"{_EXPLORATORY} Half of the no-skill repeats against the other half, and the skill "
        "against as many. Disagreement is the share of paired episodes with different scores."
    )
    columns = [
        who,
        word("comparison"),
        *counts,
        number("disagreement", ".1%"),
        number("episodes"),
    ]
    yield "noise", "Noise floor", note, results["noise"], columns

    def sign(key: str, name: str) -> Callable[[Row], str]:
        return lambda row: f"{executor_label(results, row[name])}: {row[key]}"

    columns = [
        Column("reference", sign("reference_sign", "reference"), numeric=False),
        Column("executor", lambda row: sign("sign", "executor")(row) + where_label(row), False),
        number("tasks"),
        *(number(name, "+.3f") for name in ("reference_gain", "gain")),
        *(number(name, ".3f") for name in ("reference_baseline", "baseline")),
        number("high_baseline"),
    ]
    note = (
        f"{_EXPLORATORY} High baseline counts tasks on which the executor scores 2/3 or more "
        "without the skill. Sorting tasks by their own gain regresses to the mean."
    )
    yield "transport", "Transport map", note, results["transport"], columns
    note = f"{_EXPLORATORY} Hard: the task's other no-skill runs all scored 0. Easy: all 1."
    columns = [
        who,
        word("difficulty"),
        number("episodes"),
        number("baseline", ".3f"),
        number("gain", "+.3f"),
    ]
    yield "difficulty", "Gain by difficulty", note, results["difficulty"], columns


def _count_of(end: str, row: Row) -> str:
    return f"{row['ends'].get(end, 0):,}"
