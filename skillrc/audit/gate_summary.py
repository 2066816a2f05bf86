"""The gate's decision as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from skillrc.audit.gate import MARKS, PREVIOUS
from skillrc.report.files import comment_text
from skillrc.report.labels import Row, interval_text, judgement, row_label, signed, spaced

_BARS = {
    "gain": "beats no skill",
    "content": "beats its placebo",
    "relevance": "beats irrelevant text",
    PREVIOUS: "no worse than before",
}
_SIGNS = {"passed": "yes", "not_passed": "**no**", "unfinished": "**unfinished**"}
_PROMINENT = (
    "stopped",
    "looks",
    "played_on",
    "unfinished",
    "set_aside",
    "damaged_logs",
    "capped",
    "earlier_tries",
    "clusters",
    "not_judged",
    "no_control",
)
# These keep it under the 65,536 characters of a comment. Escapes may double a text's length.
_MOST_ROWS, _MOST_NOTES = 20, 5
_NAME_LENGTH, _NOTE_LENGTH = 100, 450


def summary(decision: Row) -> str:
    return "\n\n".join(filter(None, _paragraphs(decision))) + "\n"


def _paragraphs(decision: Row) -> Iterator[str]:
    simulated = any(it["simulated"] for it in decision["executors"])
    yield f"### Skill gate: {spaced(decision['outcome'])}{' (simulated)' * simulated}"
    yield _lead(decision)
    if simulated:
        yield "**A simulated executor's effects are planted. They say nothing of the skill.**"
    yield "\n".join(_table(decision))
    yield _bullets([*_explanations(decision)])
    marks = sorted(decision["marks"], key=lambda mark: mark["allowed"])
    yield _bullets([_mark(mark) for mark in marks])
    notes = [it for it in decision["warnings"] if it["kind"] not in (*MARKS, "simulated")]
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
    if held == len(bars) and decision["outcome"] != "passed":
        lead += ", but the study is marked"
    lead += f". The margin is {decision['analysis']['margin']:g}."
    if decision["previous"]:
        lead += f" The previous version is {_text(decision['previous'], _NAME_LENGTH)}."
    return lead


def _table(decision: Row) -> Iterator[str]:
    rows = decision["bars"]
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: row["outcome"] == "passed")
    yield "| executor | bar | holds | difference | 95% interval | verdict | tasks |"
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


def _explanations(decision: Row) -> Iterator[str]:
    failed = [row for row in decision["bars"] if row["outcome"] == "not_passed"]
    verdicts = {row["verdict"] for row in failed if "withheld" not in row}
    withheld = {it["withheld"]["cause"]: it["withheld"] for it in failed[::-1] if "withheld" in it}
    for it in withheld.values():
        yield f"*Withheld.* {_text(it['message'], 2 * _NOTE_LENGTH)}"
    if decision["outcome"] == "unfinished":
        is_aside = any(it["kind"] == "set_aside" for it in decision["warnings"])
        retry = ", and plays what was set aside after `skillrc retry STUDY`" * is_aside
        yield (
            "Episodes are missing, which is no verdict on the skill. The command that launched "
            f"a study resumes it{retry}. If they cannot be played, add `--allow missing`."
        )
    stopped = any(it["kind"] == "stopped" for it in decision["warnings"])
    is_futile = (decision["stopping"] or {}).get("reason") == "out_of_reach"
    if "undecided" in verdicts and stopped and not is_futile:
        yield (
            "*Undecided* means that the tasks up to an early stop cannot tell. The command that "
            "launched the stopped study plays the rest with `stop.early=false`, and needs no flag "
            "here."
        )
    elif "undecided" in verdicts:
        yield (
            "*Undecided* means that these tasks cannot tell. Running again until it passes proves "
            "nothing; `skillrc power` gives the size of a study that could tell."
        )
    if any((row["bar"], judgement(row)) == (PREVIOUS, "undecided") for row in failed):
        yield (
            "*No worse than before* needs the whole interval above "
            f"-{decision['analysis']['margin']:g}, which with few tasks even a tie does not give. "
            "Choose `analysis.margin` before a study runs, with the help of `skillrc power`."
        )
    if "equivalent" in verdicts or any("small" in row for row in failed):
        yield "*Equivalent* and *small* mean that a gain is within the margin, too small to count."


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
