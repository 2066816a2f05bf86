"""Finds what belongs in a prompt where no role's name points to it: options and passages."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

from skillrc.base.errors import InputError
from skillrc.base.hashing import uniform
from skillrc.envs.tasks.columns import LETTERS, CellError, Column, Columns, Finder, heading_like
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
_SERIES = (LETTERS.lower(), [*map(str, range(26))], [*map(str, range(1, 27))])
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


def option_columns(table: Table, free: Sequence[str], answer: Column) -> list[str]:
    """The run of headings, such as opa to opd, that the answers point into, if just one fits."""
    stems: dict[str, dict[str, str]] = defaultdict(dict)
    for heading in free:
        name = re.fullmatch(r"(\D*?)(\d+|[a-z])", squashed(heading))
        if name and not _WORKING.search(name[1]):
            stems[name[1]][name[2]] = heading
    runs = (
        max(([ends[it] for it in takewhile(ends.get, series)] for series in _SERIES), key=len)
        for ends in stems.values()
    )
    fitting = [it for it in runs if it[1:] and _points_into(it, table.rows, answer)]
    return fitting[0] if len(fitting) == 1 else []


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


def passage_columns(free: Sequence[str]) -> list[Column]:
    return [Column(it) for it in free if _PASSAGE.fullmatch(squashed(it))]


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
    table: Table, unused: Collection[str], tasks: Sequence[tuple[str, tuple[str, ...]]]
) -> None:
    """Raises if the answers seem to point to unseen options. A task is its prompt and answers."""
    unused = [it for it in unused if not _WORKING.search(squashed(it))]
    answers = [answer for _, own in tasks for answer in own]
    if not (unused and answers and all(map(_POINTER.fullmatch, answers))):
        return
    labelled = sum(len({*_LABEL.findall(prompt)}) > 1 for prompt, _ in tasks)
    if 2 * labelled <= len(tasks):
        raise InputError(
            f"The answers of {table.name} look like pointers to options ("
            f"{listing(sorted({*answers}))}), but the prompt shows none, and leaves out "
            f"{listing(unused)}. Name a list of options with env.columns.choices=NAME, or head "
            "their columns A, B and so on. If the tasks have no options, add "
            "env.columns.choices=[]."
        )
