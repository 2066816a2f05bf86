"""What a report says of loading: its sentences, and its table. This module is cheap to import."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from skillrc.audit.schema import Effect, Loading, Results, why_withheld
from skillrc.base.text import listing
from skillrc.report.labels import AnyRow, executor_label, row_label
from skillrc.report.model import Column, Table

SELDOM = 0.5
"""A skill that is loaded less often than this is told so first."""
SELDOM_LOADED = "seldom_loaded"
"""The kind of the warning that has the command for the forced arm."""
_REWRITE = "Rewrite the description to say when to use the skill"
_FORCED = {
    "helps": "helps {}",
    "hurts": "hurts {}",
    "equivalent": "makes no difference that matters on {}",
    "undecided": "may or may not help {}",
}
_FORCING = {
    "helps": "it does better than when the agent chooses",
    "hurts": "it does worse than when the agent chooses",
    "equivalent": "it does as well when the agent chooses",
    "undecided": "whether forcing changes its score is undecided",
}
_DIAGNOSES = {
    "description": "That points to the description: the skill works once it is read.",
    "body": "That points to the body: on these tasks, reading it brings no gain that matters.",
}
_Effects = Mapping[tuple[str, str], Effect]
"""By executor and effect."""


def seldom_line(results: AnyRow, rows: list[Loading] | None = None) -> str:
    """One sentence if the skill is seldom loaded, and else nothing. It quotes no command.

    `results` needs only `executors` and `loading`. `rows` are some of the latter.
    """
    label = partial(row_label, results)
    if rows is None:
        rows = results.get("loading", [])
    rates = [f"by {label(it)} in {_share(it)}" for it in rows if it.get("seldom")]
    if len(rates) > 3:
        rates[3:] = [f"in {len(rates) - 3} more case(s)"]
    return f"The skill was seldom loaded: {listing(rates)}." if rates else ""


def opening(results: Results, rows: list[Loading], effects: _Effects) -> list[str]:
    """The sentences that come before a conclusion's verdict."""
    if not (line := seldom_line(results, [_without_levels(it) for it in rows])):
        return []
    return [line, *["The verdict counts every task, loaded or not."] * bool(effects)]


def closing(results: Results, rows: list[Loading], effects: _Effects) -> Iterator[str]:
    """The sentences that follow it: what the forced arm shows, and what to do."""
    readings = {it["against_true"]["reading"] for it in rows if "against_true" in it}
    if "lower" in readings:
        yield "A control was loaded less often than the skill, so its verdicts are withheld."
    if "higher" in readings:
        yield "A control was loaded more often than the skill, which its effects include."
    forced = [name for name, effect in effects if effect == "forced_gain"]
    groups = defaultdict(list)
    for name in forced:
        cause = diagnosis(name, rows, effects)
        text = _forced_sentence(name, effects) + (f" {_DIAGNOSES[cause]}" if cause else "")
        groups[text].append(executor_label(results, name))
    yield from (text.format(listing(names)) for text, names in groups.items())
    seldom = [it["executor"] for it in rows if it.get("seldom")]
    if any(diagnosis(name, rows, effects) == "description" for name in seldom):
        yield f"{_REWRITE}."
    elif set(seldom) - set(forced):
        yield f"{_REWRITE}, or first test the body alone, as the notes say."
    for row in rows:
        unwanted = row.get("false_triggers")
        if row["content"] == "true" and unwanted and (unwanted["rate"] or 0) > SELDOM:
            yield (
                f"On tasks that should not trigger it, it was loaded by "
                f"{executor_label(results, row['executor'])} in {_share(unwanted)}."
            )


def diagnosis(executor: str, rows: list[Loading], effects: _Effects) -> str | None:
    """`description` or `body`, if the verdicts show which of the two holds the skill back."""
    arms = {it["content"]: it for it in rows if it["executor"] == executor}
    forced, forcing, gain = (
        _what_matters(effects.get((executor, it))) for it in ("forced_gain", "forcing", "gain")
    )
    if forced == "helps":
        is_seldom = "true" in arms and arms["true"].get("seldom")
        return "description" if is_seldom and forcing in ("helps", "undecided") else None
    # A skill that helps unforced, or that forcing did not load, is not shown to have a bad body.
    rate = arms["forced"]["rate"] if "forced" in arms else None
    was_forced = rate is None or rate >= SELDOM
    return "body" if forced != "undecided" and gain != "helps" and was_forced else None


def _what_matters(row: Effect | None) -> str:
    """The verdict, with an effect within the margin counted as none."""
    if row is None:
        return "undecided"
    return "equivalent" if row.get("small") else row["verdict"]


def _forced_sentence(executor: str, effects: _Effects) -> str:
    """With a `{}` for the executors that it holds for."""
    row = effects[executor, "forced_gain"]
    text = f"Forced to load, the skill {_FORCED[_what_matters(row)]}"
    if "withheld" in row:
        text += f", since {why_withheld(row['withheld']['cause'])}"
    if forcing := effects.get((executor, "forcing")):
        text += f"; {_FORCING[_what_matters(forcing)]}"
    return f"{text}."


def _without_levels(row: Loading) -> Loading:
    return {**row, "where": {}}


def _share(row: AnyRow) -> str:
    unknown = f"; unknown in {row['unknown']:,} more" * bool(row["unknown"])
    return f"{row['loaded']:,} of {row['episodes']:,} episodes ({_rate(row)}{unknown})"


def _rate(row: AnyRow) -> str:
    return f"{percent(row['rate'])}, 95% interval {_interval(row)}"


def _interval(row: AnyRow) -> str:
    return "" if row.get("rate") is None else f"{percent(row['low'])} to {percent(row['high'])}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def loading_table(results: Results) -> Table:
    def count(row: AnyRow) -> str:
        return f"{row['loaded']:,} of {row['episodes']:,}" if row.get("episodes") else ""

    def unwanted(row: AnyRow) -> str:
        found = row.get("false_triggers")
        return f"{percent(found['rate'])} ({_interval(found)})" if found else ""

    rows = results.get("loading", [])
    columns = [
        Column("executor", partial(row_label, results), numeric=False),
        Column.word("content"),
        Column("rate", lambda row: percent(row["rate"])),
        Column("95% interval", _interval),
        Column("episodes", count),
        Column("unknown", lambda row: f"{row['unknown']:,}" if row["unknown"] else ""),
        Column("bounds", lambda row: " to ".join(map(percent, row.get("bounds", ())))),
        Column("false triggers", unwanted),
    ]
    meanings = {
        "bounds": "Unknown episodes are left out. Bounds: the rate if none or all of them loaded.",
        "false_triggers": "False triggers: the same, on the tasks that should not.",
    }
    note = ["How often the agent opened the skill, on the tasks that should trigger it."]
    note += [text for key, text in reversed(meanings.items()) if any(key in it for it in rows)]
    return Table.of("loading", "Loading", " ".join(note), rows, columns)
