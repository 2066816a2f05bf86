"""A row's question, answers and choices, from the shapes that they come in."""

import re
import string
from collections.abc import Sequence
from typing import Any

from skillrc._base.errors import InputError
from skillrc.envs.tasks._table import Row, listing, shown, squashed, text_of, unfolded

LETTERS = string.ascii_uppercase


class CellError(InputError):
    """Its message goes on from the row's place: "Row 3 of tasks.csv" + " has no answer."."""


def question_of(value: Any) -> Any:
    """Text, unless it is a conversation of several messages or another structure."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]["content"] if isinstance(value[0].get("content"), str) else value
    return value if isinstance(value, list | dict) else text_of(value)


def answers_of(value: Any, *, strict: bool) -> tuple[str, ...]:
    if isinstance(value, str):
        return (text,) if (text := text_of(value)) else ()
    if isinstance(value, dict) and "text" in value:  # as in SQuAD
        value = value["text"]
    items = value if isinstance(value, list) else [value]
    if strict and (nested := [it for it in items if isinstance(it, dict | list)]):
        keys = f" It has: {listing(list(nested[0]))}." if isinstance(nested[0], dict) else ""
        raise CellError(
            "has an answer that is neither text nor a list of texts. Name a part of it, as in "
            f"env.columns.answer=COLUMN.KEY.{keys}"
        )
    return tuple(dict.fromkeys(filter(None, map(text_of, items))))


def choices_of(value: Any) -> tuple[str, ...]:
    value = unfolded(value)
    if isinstance(value, dict):
        if isinstance(value.get("text"), list):  # as in ARC
            value = value["text"]
        elif sorted(str(key).upper() for key in value) == list(LETTERS[: len(value)]):
            value = [value[key] for key in sorted(value, key=str.upper)]
    if isinstance(value, list) and value and all(isinstance(it, dict) for it in value):
        value = [it.get("text", it) for it in value]
    items = items_of(value)
    if any(isinstance(it, dict | list) for it in items) or len(items) == 1:
        raise CellError(
            f"has choices that are no list of texts ({shown(value)}). Write them as "
            '["red", "green"], as red|green, or one a line; or add env.columns.choices=[].'
        )
    choices = list(map(text_of, items))
    while choices and not choices[-1]:
        choices.pop()
    if len(choices) > len(LETTERS) or "" in choices:
        raise CellError("has an empty choice, or over 26. Give one for each letter from A on.")
    return tuple(choices)


def items_of(value: Any) -> list[Any]:
    """A list, or text with one item a line or with bars between them."""
    value = unfolded(value)
    if isinstance(value, str):
        text = text_of(value)
        return [it.strip() for it in text.split("\n" if "\n" in text else "|") if it.strip()]
    if isinstance(value, list | dict | bytes):
        return value if isinstance(value, list) else [value]
    return [text] if (text := text_of(value)) else []


def choice_columns(headings: Sequence[str]) -> list[str]:
    """The headings of choices that have a column each: A, B, C or option_1, option_2."""
    names = {re.sub(r"^(option|choice)", "#", squashed(it)): it for it in headings}
    for series in (LETTERS.lower(), [f"#{it}" for it in LETTERS.lower()], _NUMBERED):
        count = next((n for n, name in enumerate(series) if name not in names), len(series))
        if count > 1:
            return [names[name] for name in series[:count]]
    return []


def spread_choices(row: Row, headings: Sequence[str]) -> tuple[str, ...]:
    return choices_of([row.get(heading) for heading in headings])


_NUMBERED = [f"#{n}" for n in range(1, len(LETTERS) + 1)]
