"""The gate's decision as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import PurePath

from skillrc.audit.gate.marks import MARKS, UNSEALED
from skillrc.audit.gate.request import PREVIOUS
from skillrc.audit.loading_report import SELDOM_LOADED, seldom_line
from skillrc.audit.schema import FEW_TASKS
from skillrc.report.files import comment_text
from skillrc.report.labels import (
    Row,
    interval_label,
    interval_text,
    judgement,
    row_label,
    signed,
    spaced,
)

_BARS = {
    "gain": "beats no skill",
    "content": "beats its placebo",
    "relevance": "beats irrelevant text",
    PREVIOUS: "no worse than before",
}
_SIGNS = {"passed": "yes", "not_passed": "**no**", "unfinished": "**unfinished**"}
_BASELINES = {"none": "no skill's", PREVIOUS: "the previous version's"}
_CHANGES = {
    "removed": "removed or reworded",
    "edited": "with another question or input file",
    "regraded": "with another answer or grader",
    "added": "new",
}
_PROMINENT = (
    UNSEALED,
    "stopped",
    "looks",
    "played_on",
    "topped_up",
    "unfinished",
    "set_aside",
    "damaged_logs",
    "capped",
    "earlier_tries",
    "clusters",
    SELDOM_LOADED,
    "controls_loaded",
    "baseline_loaded",
    "not_judged",
    "no_control",
)
# These keep it under the 65,536 characters of a comment. Escapes may double a text's length.
_MOST_ROWS, _MOST_NOTES, _MOST_TASKS = 20, 5, 25
_NAME_LENGTH, _NOTE_LENGTH = 100, 450


def summary(decision: Row) -> str:
    return "\n\n".join(filter(None, _paragraphs(decision))) + "\n"


def _paragraphs(decision: Row) -> Iterator[str]:
    simulated = any(it["simulated"] for it in decision["executors"])
    changes = [*_changes(decision["changes"] or {})]
    unsealed = any(it["kind"] == UNSEALED for it in decision["warnings"])
    remarks = " (on these tasks only)" * _is_on_these_tasks(decision)
    remarks += " (simulated)" * simulated + " (no sandbox)" * unsealed
    remarks += " (the tests changed)" * bool(changes)
    yield f"### Skill gate: {spaced(decision['outcome'])}{remarks}"
    yield _text(seldom_line(decision), _NOTE_LENGTH)
    yield _lead(decision)
    yield _question(decision)
    if simulated:
        yield "**A simulated executor's effects are planted. They say nothing of the skill.**"
    yield "\n".join(_table(decision))
    yield "\n".join(_limits(decision))
    if changes:
        yield (
            "**The tests differ from the base's. The bars say nothing of the skill on the tests "
            "as they were, so review these changes:**"
        )
        yield "\n".join(f"- {line}" for line in changes)
    yield _bullets([*_explanations(decision)])
    yield _bullets([*_regressions(decision)])
    marks = sorted(decision["marks"], key=lambda mark: mark["allowed"])
    yield _bullets([_mark(mark) for mark in marks])
    # A study from before there was a sandbox has no mark for that, and only the note.
    told = {*MARKS, "simulated", "these_tasks"} - {UNSEALED} | {mark["kind"] for mark in marks}
    notes = [it for it in decision["warnings"] if it["kind"] not in told]
    # An outage can bring many notes, and must not crowd out a stop.
    shown = [_note(it) for kind in _PROMINENT for it in notes if it["kind"] == kind]
    yield _bullets(shown)
    if rest := [_note(it) for it in notes if it["kind"] not in _PROMINENT]:
        yield f"<details><summary>{len(rest)} more note(s)</summary>"
        yield _bullets(rest)
        yield "</details>"


def _lead(decision: Row) -> str:
    names = dict.fromkeys(PurePath(source["name"]).name for source in decision["sources"])
    bars = decision["bars"]
    held = sum(row["outcome"] == "passed" for row in bars)
    lead = f"In {_text(', '.join(names), _NAME_LENGTH)}, {held} of {len(bars)} bars hold"
    limits = [row["outcome"] == "passed" for row in decision["limits"]]
    lead += f", and {sum(limits)} of {len(limits)} limits" * bool(limits)
    if held == len(bars) and all(limits) and decision["outcome"] != "passed":
        lead += ", but the study is marked"
    lead += f". The margin is {decision['analysis']['margin']:g}."
    if decision["previous"]:
        lead += f" The previous version is {_text(decision['previous'], _NAME_LENGTH)}."
    return lead


def _is_on_these_tasks(decision: Row) -> bool:
    return bool(decision["question"] == "these_tasks")


def _question(decision: Row) -> str:
    if _is_on_these_tasks(decision):
        return next(_note(it) for it in decision["warnings"] if it["kind"] == "these_tasks")
    if not decision["holds_on_these_tasks"]:
        return ""
    return (
        "**Every bar holds on these very tasks,** which says nothing of other tasks. If that is "
        "your question, as it is for a regression suite, add `--these-tasks`."
    )


def _table(decision: Row) -> Iterator[str]:
    rows = decision["bars"]
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: row["outcome"] == "passed")
    yield f"| executor | bar | holds | difference | {interval_label(decision)} | verdict | tasks |"
    yield "|---|---|---|--:|--:|---|--:|"
    for row in rows[:_MOST_ROWS]:
        cells = [_text(row_label(decision, row), _NAME_LENGTH), _BARS[row["bar"]]]
        numbers = [""] * 4
        if row["verdict"]:
            verdict = spaced(judgement(row)) + " (worst case)" * row["worst_case"]
            numbers = [signed(row["estimate"], row), interval_text(row), verdict, f"{row['tasks']}"]
        yield f"| {' | '.join([*cells, _SIGNS[row['outcome']], *numbers])} |"
    if len(rows) > _MOST_ROWS:
        yield f"\n{len(rows) - _MOST_ROWS:,} more bars are listed by `--json`."


def _limits(decision: Row) -> Iterator[str]:
    if not (rows := sorted(decision["limits"], key=lambda row: row["outcome"] == "passed")):
        return
    yield "| executor | limit for an episode | holds | mean | 95% interval | verdict | tasks |"
    yield "|---|---|---|--:|--:|---|--:|"
    for row in rows[: _MOST_ROWS // 2]:
        measure, baseline = row["measure"], row["baseline"]
        unit = "x" if baseline else measure
        limit = f"{measure} at most {_amount(row['limit'], unit)} {_BASELINES.get(baseline, '')}"
        numbers = ["", "", row["verdict"] or "", ""]
        if row["estimate"] is not None:
            mean, low, high = (_amount(row[key], unit) for key in ("estimate", "low", "high"))
            if baseline:
                both = (_amount(row[key], measure) for key in ("mean", "baseline_mean"))
                mean += f" ({' against '.join(both)})"
            numbers = [mean, f"[{low}, {high}]", row["verdict"], f"{row['tasks']}"]
        cells = [_text(row_label(decision, row), _NAME_LENGTH), limit.strip()]
        yield f"| {' | '.join([*cells, _SIGNS[row['outcome']], *numbers])} |"
    if more := len(rows[_MOST_ROWS // 2 :]):
        yield f"\n{more:,} more limits are listed by `--json`."


def _amount(value: float, unit: str) -> str:
    digits = f"{value:,.0f}" if value >= 1000 else f"{Decimal(f'{value:.4g}'):f}"
    # Two dollar signs in a comment would enclose a formula.
    return digits + {"x": "x", "cost": " USD", "seconds": " s"}.get(unit, "")


def _changes(changes: Row) -> Iterator[str]:
    if "unreadable" in changes:
        yield f"The base's tasks cannot be read: {_text(changes['unreadable'], _NOTE_LENGTH)}"
    for kind, words in _CHANGES.items():
        if tasks := changes.get(kind):
            names = [_task(it) for it in tasks[:_MOST_TASKS]]
            if more := len(tasks) - len(names):
                names.append(f"and {more:,} more, which `--json` lists")
            yield f"{len(tasks):,} task(s) {words}: {'; '.join(names)}"
    settings = changes.get("settings", [])
    yield from (_text(it, 3 * _NAME_LENGTH) for it in settings[:_MOST_ROWS])
    if more := len(settings[_MOST_ROWS:]):
        yield f"{more:,} more settings are listed by `--json`."


def _task(row: Row) -> str:
    question = f" ({row['question']})" if row.get("question") else ""
    return _text(row["task"] + question, _NAME_LENGTH)


def _explanations(decision: Row) -> Iterator[str]:
    rows = (*decision["bars"], *decision["limits"])
    failed = [row for row in rows if row["outcome"] == "not_passed"]
    verdicts = {row["verdict"] for row in failed if "withheld" not in row}
    withheld = {
        (it["withheld"]["cause"], it.get("measure")): it["withheld"]
        for it in failed[::-1]
        if "withheld" in it
    }
    for it in withheld.values():
        yield f"*Withheld.* {_text(it['message'], 2 * _NOTE_LENGTH)}"
    if decision["outcome"] == "unfinished":
        is_aside = any(it["kind"] == "set_aside" for it in decision["warnings"])
        retry = ", and plays what was set aside after `skillrc retry STUDY`" * is_aside
        yield (
            "Episodes are missing, which is no verdict on the skill. The command that launched "
            f"a study resumes it{retry}. If they cannot be played, add `--allow missing`."
        )
    undecided = [row for row in failed if judgement(row) == "undecided"]
    if bars := [row for row in undecided if "to_settle" not in row]:
        yield _undecided(decision, bars)
    if any(row["bar"] == PREVIOUS for row in bars):
        yield (
            "*No worse than before* needs the whole interval above "
            f"-{decision['analysis']['margin']:g}, which with few tasks even a tie does not give. "
            "Choose `analysis.margin` before a study runs, with the help of `skillrc power`."
        )
    if "equivalent" in verdicts or any("small" in row for row in failed):
        yield "*Equivalent* and *small* mean that a gain is within the margin, too small to count."
    if any(row["verdict"] == "near" for row in decision["limits"]):
        yield "*Near* means that these tasks cannot tell the mean from its limit, which then holds."


def _undecided(decision: Row, bars: Sequence[Row]) -> str:
    stopped = any(it["kind"] == "stopped" for it in decision["warnings"])
    if stopped and (decision["stopping"] or {}).get("reason") != "out_of_reach":
        return (
            "*Undecided* means that the tasks up to an early stop cannot tell. The command that "
            "launched the stopped study plays the rest with `stop.early=false`, and needs no flag "
            "here."
        )
    if not _is_on_these_tasks(decision):
        return (
            "*Undecided* means that these tasks cannot tell. Add tasks and run the same command: "
            "a top-up needs no flag here, and `skillrc power` gives its size. Starting new studies "
            "until one passes proves nothing."
        ) + (
            " To ask only about these few tasks, which takes repeats, add `--these-tasks`."
            * (bars[0]["tasks"] < FEW_TASKS and not decision["holds_on_these_tasks"])
        )
    if all(row["counted_once"] == row["tasks"] for row in bars):
        return (
            "*Undecided* means that these episodes cannot tell. The model only repeated itself, so "
            "more repeats add nothing. Add tasks, and run the same command."
        )
    return (
        "*Undecided* means that these episodes cannot tell. Run the same command with more "
        "`repeats` or tasks, which needs no flag here."
    )


def _regressions(decision: Row) -> Iterator[str]:
    """What each comparison with the previous version on these tasks rests on, and what it needs."""
    margin = decision["analysis"]["margin"]
    for row in sorted(decision["bars"], key=lambda row: row["outcome"] == "passed"):
        said = []
        if fell := row.get("fell"):
            names = _text(", ".join(fell[:_MOST_TASKS]), _NOTE_LENGTH)
            more = ", and more that `--json` lists" * (len(fell) > _MOST_TASKS)
            said.append(f"{len(fell):,} task(s) scored lower than before: {names}{more}.")
        if needs := row.get("to_settle"):
            said.append(f"These episodes cannot rule out a loss of {margin:g}.")
            if needs["repeats"]:
                said.append(
                    f"If the new version is no worse, `repeats={needs['repeats']}` for both "
                    "versions is likely to show that."
                )
            said.append("A wider `analysis.margin`, chosen before a study runs, needs fewer.")
        if said:
            label = _text(row_label(decision, row), _NAME_LENGTH)
            yield f"*Against the previous version, on {label}.* {' '.join(said)}"


def _mark(mark: Row) -> str:
    if mark["allowed"]:
        return f"**Allowed ({spaced(mark['kind'])}).** {_note(mark)}"
    return f"**Needs `--allow {mark['kind']}`.** {_note(mark)}"


def _note(notice: Row) -> str:
    text = _text(notice["message"], _NOTE_LENGTH)
    # A name such as "1. a" or "- a" would start a list of its own.
    return f"&NoBreak;{text}" if re.match(r"\d+[.)]|[-+]", text) else text


def _bullets(lines: Sequence[str]) -> str:
    more = [f"{len(lines) - _MOST_NOTES:,} more are listed by `--json`."]
    shown = [*lines[:_MOST_NOTES], *more * (len(lines) > _MOST_NOTES)]
    return "\n".join(f"- {line}" for line in shown)


def _text(text: str, most: int) -> str:
    """Escapes the text, and cuts out the middle of a long one, since paths differ at the ends."""
    shown, half = comment_text(text), most // 2
    if len(text) <= most and len(shown) <= 2 * most:
        return shown
    while len(shown := comment_text(f"{text[:half]}...{text[-half:]}")) > 2 * most:
        half //= 2
    return shown
