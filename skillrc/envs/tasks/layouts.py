"""Finds what belongs in a prompt where no role's name points to it: options and passages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

from skillrc.base.errors import InputError
from skillrc.base.hashing import uniform
from skillrc.envs.tasks.columns import (
    LETTERS,
    CellError,
    Column,
    Columns,
    Finder,
    answers_of,
    heading_like,
)
from skillrc.envs.tasks.table import Row, Table, listing, shown, squashed, text_of, unfolded

Layout = Literal["auto", "plain"]

_PASSAGE = re.compile(r"(context|passage|article|paragraph|premise)s?|story")
# These may give the answer away.
_WORKING = re.compile(r"rationale|expla|solution|support|longanswer|reason|feedback|hint|^exp$")
_SCORED = ("mc1_targets", "target_scores")
# A role, the role of the column that may hold it, and its key there.
_PARTS = (
    ("question", "question", "stem"),
    ("choices", "question", "choices"),
    ("answer", "answer", "aliases"),
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_SERIES = (LETTERS.lower(), [*map(str, range(26))], [*map(str, range(1, 27))], _ORDINALS)
_HEADING = re.compile(rf"(\D*?)({'|'.join(_ORDINALS)}|\d+|[a-z])")
_OPTION_STEM = re.compile(r"(\w*(option|choice)|opt?|ans|answer|ending|sol)s?|")
_POINTER = re.compile(r"\(?[A-Ja-j]\)?|[0-5]")
_LABEL = re.compile(r"(?<![\w.])([A-Ba-b0-2])(?:[):\]]|\.(?!\d))")


def with_parts(table: Table, given: Columns) -> tuple[Table, Columns, list[str]]:
    """The table and its columns, with the roles that lie within a cell named; and notes."""
    finder = Finder(table, given)
    found = {role: finder.find(role) for role in ("question", "choices", "answer")}
    named = {}
    for role, holder, key in _PARTS:
        is_open = getattr(given, role) is None and (role == holder or not found[role])
        if is_open and (column := found[holder]):
            cell = unfolded(table.rows[0].get(column.heading))
            if isinstance(cell, dict) and (part := heading_like(key, cell)):
                named[role] = f"{column.heading}.{part}"
    notes = [f"The part {shown(it)} gives each task's {role}." for role, it in named.items()]
    scored = next(filter(None, (heading_like(it, table.headings) for it in _SCORED)), None)
    if scored and not (found["answer"] or found["choices"] or given.choices is not None):
        rows = [
            row | _drawn(table, n, scored, found["question"]) for n, row in enumerate(table.rows)
        ]
        table = replace(table, rows=rows, headings=[*table.headings, "choices", "answer"])
        notes.append(f"The column {shown(scored)} gives each task's choices, which are shuffled.")
    return table, given.model_copy(update=named), notes


def _drawn(table: Table, index: int, heading: str, question: Column | None) -> Row:
    """The choices and the answer of a cell that scores each option."""
    cell = unfolded(table.rows[index].get(heading))
    try:
        pairs = (
            zip(cell["choices"], cell["labels"], strict=True)
            if isinstance(cell.get("choices"), list)
            else cell.items()
        )
        scores = {text: float(score) for text, score in pairs if text_of(text)}
        (best,) = (text for text in scores if scores[text] == max(scores.values()))
        # Such files often have the right option first.
        seed = text_of(question and question.of(table.rows[index]))
        choices = sorted(scores, key=lambda it: uniform(seed, it))
        return {"choices": choices, "answer": LETTERS[choices.index(best)]}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{table.where(index)} needs up to 26 scored options under {shown(heading)}, of which "
            'one is best, as in {"red": 1, "green": 0}. Mend it, or remove the row.'
        ) from None


def endings_column(table: Table, given: Columns) -> str | None:
    """The heading of HellaSwag's options, if no other column has choices."""
    is_open = given.choices is None and not Finder(table, given).find("choices")
    return heading_like("endings", table.headings) if is_open else None


def option_columns(table: Table, free: Sequence[str], answer: Column) -> list[str]:
    """The run of headings, such as opa to opd, that the answers point into, if just one fits."""
    runs = (run for stem, run in _runs(free).items() if _OPTION_STEM.fullmatch(stem))
    # First and second may be any two things.
    named = (it for it in runs if squashed(it[0]) != _ORDINALS[0])
    fitting = [it for it in named if _points_into(it, table.rows, answer)]
    return fitting[0] if len(fitting) == 1 else []


def _runs(headings: Sequence[str]) -> dict[str, list[str]]:
    """The headings that count up, such as x1 and x2, by their stem."""
    stems: dict[str, dict[str, str]] = defaultdict(dict)
    for heading in headings:
        if (name := _HEADING.fullmatch(squashed(heading))) and not _WORKING.search(name[1]):
            stems[name[1]][name[2]] = heading
    runs = {
        stem: max(([ends[it] for it in takewhile(ends.get, each)] for each in _SERIES), key=len)
        for stem, ends in stems.items()
    }
    return {stem: run for stem, run in runs.items() if run[1:]}


def _points_into(run: Sequence[str], rows: Sequence[Row], answer: Column) -> bool:
    keyed = [(row, key) for row in rows if (key := text_of(answer.of(row)))]
    pointers = {*LETTERS[: len(run)], *map(str, range(len(run) + 1))}
    if all(key.strip("()").upper() in pointers for _, key in keyed):
        return bool(keyed)
    # Other spellings or other people's answers would repeat it, or always have it in one place.
    places = {tuple(it for it in run if text_of(row.get(it)) == key) for row, key in keyed}
    return len(places) > 1 and all(len(it) == 1 for it in places)


def without_letters(choices: tuple[str, ...]) -> tuple[str, ...]:
    """The choices without the letters that they all begin with, as in A)12, B)15."""
    pairs = zip(LETTERS, choices, strict=False)
    found = [re.fullmatch(rf"\(?{letter}[).:]\s*(\S.*)", it, re.S) for letter, it in pairs]
    return tuple(it[1] for it in found if it) if all(found) else choices


def passage_columns(table: Table, free: Sequence[str], answer: Column | None) -> list[Column]:
    """The columns that are named as passages are, but for any that repeats the answers."""

    def repeats(heading: str, row: Row) -> bool:
        answers = answers_of(answer.of(row), strict=False) if answer else ()
        return text_of(row.get(heading)).casefold() in map(str.casefold, answers)

    def leaks(heading: str) -> bool:
        filled = [row for row in table.rows if text_of(row.get(heading))]
        return _mostly([repeats(heading, row) for row in filled])

    return [Column(it) for it in free if _PASSAGE.fullmatch(squashed(it)) and not leaks(it)]


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def paragraphs_of(value: Any, column: Column) -> Iterator[str]:
    if isinstance(value, dict):
        raise CellError(
            f"has a passage with several parts: {listing(list(value))}. Name the one to send with "
            f"env.columns.passage={column}.PART, or add env.columns.passage=[] to send none."
        )
    if isinstance(value, list):
        for item in value:
            yield from paragraphs_of(item, column)
    elif text := text_of(value):
        yield text


def confirm_options_are_shown(
    table: Table, unused: Sequence[Column], tasks: Sequence[tuple[Row, str, tuple[str, ...]]]
) -> None:
    """Raises if the answers seem to point to unseen options. A task is a row, prompt, answers."""
    answers = [answer for *_, own in tasks for answer in own]
    if not (answers and all(map(_POINTER.fullmatch, answers))):
        return
    if _mostly([_has_labels(prompt) for _, prompt, _ in tasks]):
        return
    columns = {str(it): it for it in unused if not _WORKING.search(squashed(str(it)))}
    if holders := _option_holders(columns, [(row, prompt) for row, prompt, _ in tasks]):
        raise InputError(
            f"The answers of {table.name} look like pointers to options ("
            f"{listing(sorted({*answers}))}), but the prompt shows none, and leaves out "
            f"{listing(holders)}. Name a list of options with env.columns.choices=NAME, or head "
            "their columns A, B and so on. If the tasks have no options, add "
            "env.columns.choices=[]."
        )


def _option_holders(columns: Mapping[str, Column], tasks: Sequence[tuple[Row, str]]) -> list[str]:
    """The columns that could hold options: several in a cell, or one each in a run."""

    def are_unseen(run: Sequence[str], row: Row, prompt: str) -> bool:
        cells = [text for it in run if (text := text_of(columns[it].of(row)))]
        # Options differ from each other, as the marks of several raters mostly do not.
        return len({*cells}) == len(cells) > 1 and not all(it in prompt for it in cells)

    holders = [
        name
        for name, column in columns.items()
        if _mostly([_has_several(column.of(row)) for row, _ in tasks])
    ]
    for run in _runs([*columns]).values():
        if _mostly([are_unseen(run, *task) for task in tasks]):
            holders += run
    return [*dict.fromkeys(holders)]


def _has_several(cell: Any) -> bool:
    if isinstance(cell := unfolded(cell), list | dict):
        return bool(cell)
    return "|" in (text := text_of(cell)) or _has_labels(text)


def _has_labels(text: str) -> bool:
    return len({*_LABEL.findall(text)}) > 1
