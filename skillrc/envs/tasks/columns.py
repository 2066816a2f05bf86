"""Works out which column plays which role, and reads questions, answers and choices from cells."""

import re
import string
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from skillrc.base.drafts import BY_A_MODEL, WRITTEN_BY
from skillrc.base.errors import InputError
from skillrc.base.settings import Settings
from skillrc.envs.tasks.table import Row, Table, listing, shown, squashed, text_of, unfolded

LETTERS = string.ascii_uppercase
_NUMBERED = [f"#{n}" for n in range(1, len(LETTERS) + 1)]
# After the role's own name: its usual names, then those that are read only for want of a better.
_NAMES = {
    "id": ("task_id question_id instance_id sample_id problem_id unique_id", "qid uid uuid key"),
    "question": ("input prompt problem instruction query utterance", "task messages"),
    "answer": (
        "answers target targets expected expected_answer expected_output final_answer gold "
        "gold_answer correct_answer ground_truth reference_answer target_value final_decision",
        "answer_key ideal reference label output solution",
    ),
    "choices": ("options", ""),
    "family": ("category task_type", "subject topic type"),
    "cluster": ("group group_id", ""),
    "split": ("", ""),
    "folder": ("workspace", ""),
    "images": ("image image_path", ""),
    "files": ("file attachment attachments", ""),
}
# Read only where a role is needed, and no column has a name above.
_LAST_RESORTS = {
    "question": "conversations conversation ctx question_stem sentence goal",
    "answer": "correct_answers accepted_answers answer_index answer_idx correct_option correct cop",
}
_TIERS = {
    role: [{role}, *({squashed(it) for it in tier.split()} for tier in tiers)]
    for role, tiers in _NAMES.items()
}
# A preset lists the headings that these have in any copy of a benchmark, and some copies lack them.
_DISPENSABLE = ("id", "family", "cluster", "split")


class CellError(InputError):
    """A bad cell. Its message follows the row's place, as in "has no answer"."""


def _alternatives(value: object) -> object:
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return [it.strip(" '\"") for it in value[1:-1].split(",") if it.strip()]
    return str(value) if type(value) is int else value


Name = Annotated[str | None, BeforeValidator(lambda it: str(it) if type(it) is int else it)]
"""Text, though it may be all digits."""
_Headings = Annotated[str | tuple[str, ...] | None, BeforeValidator(_alternatives)]


class Columns(Settings):
    """Each role's column: a heading, a dotted path, or a list whose first match is taken."""

    id: _Headings = None
    question: _Headings = None
    answer: _Headings = None
    choices: _Headings = None
    family: _Headings = None
    cluster: _Headings = None
    split: _Headings = None
    folder: _Headings = None
    images: _Headings = None
    files: _Headings = None
    passage: _Headings = None

    def known(self) -> set[str]:
        """The squashed headings that mark a row as the header."""
        given = [it for _, names in self for it in _listed(names or ())]
        usual = {name for tiers in _TIERS.values() for tier in tiers for name in tier}
        usual |= {squashed(it) for names in _LAST_RESORTS.values() for it in names.split()}
        return usual | {squashed(part) for it in given for part in (it, it.partition(".")[0])}


@dataclass(frozen=True)
class Column:
    heading: str
    steps: tuple[str, ...] = ()
    """The keys and indexes that lead into a nested value."""

    def __str__(self) -> str:
        return shown(".".join([self.heading, *self.steps]))

    def of(self, row: Row) -> Any:
        value = row.get(self.heading)
        for step in self.steps:
            value = _inside(value, step)
        return value


class Finder:
    """Finds each role's column. `option` is how the user names one, with {} for the role."""

    def __init__(self, table: Table, given: Columns, option: str = "env.columns.{}") -> None:
        self._table, self._given, self._option = table, given, option
        named = (next(self._present(_listed(names or ())), None) for _, names in given)
        self._taken = {it.heading for it in named if it and not it.steps}
        self.remarks: list[str] = []
        """Notes on each choice that was not obvious, and on questions that a model wrote."""

    def find(self, role: str, *, needed: bool = False) -> Column | None:
        """The column for a role. Where it is unclear: an error if `needed`, or else None."""
        given, option = getattr(self._given, role), self._option.format(role)
        self.remarks += _authorship(self._table) if role == "question" else ()
        column = self._usual(role, needed) if given is None else self._named(role, given, needed)
        if column is None and needed and role in ("question", "answer"):
            raise InputError(self._lacking(role, option))
        return column

    def _lacking(self, role: str, option: str) -> str:
        table = self._table
        for heading, cell in table.rows[0].items() if table.rows else ():
            if isinstance(cell, list) and f'"{role}": ' in text_of(cell):
                return (
                    f"{table.name} has its {role}s in lists under {shown(heading)}, several to a "
                    "row. Save it with one row for each task."
                )
        way = f"Name one with {option}=NAME."
        if table.flat and not self._given.known() & {*map(squashed, table.headings)}:
            way += " If that is a task, the header is missing: add a row such as question,answer."
        return f"{table.name} has no column of {role}s; it has: {listing(table.headings)}. {way}"

    def _named(self, role: str, given: str | tuple[str, ...], needed: bool) -> Column | None:
        names = _listed(given)
        column = next(self._present(names), None)
        dispensable = role in _DISPENSABLE or (role in ("question", "answer") and not needed)
        if column or not names or (dispensable and not isinstance(given, str)):
            return column
        raise InputError(
            f"{self._table.name} has no column {' or '.join(map(shown, names))} in "
            f"{self._table.header_place}. Set {self._option.format(role)} to one of: "
            f"{listing(self._table.headings)}."
        )

    def _usual(self, role: str, needed: bool) -> Column | None:
        table, option = self._table, self._option.format(role)
        free = [it for it in table.headings if it not in self._taken]
        tiers = [[it for it in free if squashed(it) in tier] for tier in _TIERS[role]]
        if needed and not any(tiers):
            last = {*map(squashed, _LAST_RESORTS.get(role, "").split())}
            tiers[2] = [it for it in free if squashed(it) in last]
        if not (best := next(filter(None, tiers), None)):
            return None
        first = best[0]
        rivals = [
            other
            for tier in tiers
            for other in tier
            if other != first
            and any(text_of(row.get(other)) != text_of(row.get(first)) for row in table.rows)
        ]
        if tied := [it for it in rivals if it in best]:
            doubt = f"The {role} could be in any of the columns {listing([first, *tied])}"
            if needed:
                raise InputError(f"{doubt} of {table.name}. Choose with {option}=NAME.")
            self.remarks.append(f"{doubt}, so none was read. Choose with {option}=NAME.")
            return None
        if rivals or (role == "cluster" or first in tiers[2]):
            others = f", not {listing(rivals)}" if rivals else ""
            subject = f"{role} are" if role.endswith("s") else f"{role} is"
            self.remarks.append(f"Each task's {subject} from the column {shown(first)}{others}.")
        return Column(first)

    def _present(self, names: Sequence[str]) -> Iterator[Column]:
        for name in names:
            parts = name.split(".")
            for cut in range(len(parts), 0, -1):
                if heading := heading_like(".".join(parts[:cut]), self._table.headings):
                    column = Column(heading, tuple(parts[cut:]))
                    if not column.steps or any(
                        column.of(it) is not None for it in self._table.rows
                    ):
                        yield column
                        break


def _authorship(table: Table) -> Iterator[str]:
    heading = next((it for it in table.headings if squashed(it) == squashed(WRITTEN_BY)), None)
    cells = [text_of(row.get(heading)) for row in table.rows] if heading else []
    models = [it[len(BY_A_MODEL) :].strip() for it in cells if it.lower().startswith(BY_A_MODEL)]
    if models:
        yield (
            f"{len(models):,} of the {len(cells):,} tasks are model-written, by "
            f"{listing(sorted({*models}), 80)}. Real users may ask for other things."
        )


def heading_like(name: str, headings: Collection[str]) -> str | None:
    if name in headings:
        return name
    alike = [it for it in headings if squashed(it) == squashed(name)]
    if len(alike) > 1:
        raise InputError(f"{shown(name)} could mean any of {listing(alike)}. Spell it exactly.")
    return alike[0] if alike else None


def _listed(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, [names] if isinstance(names, str) else names))


def _inside(value: Any, step: str) -> Any:
    value = unfolded(value)
    if isinstance(value, dict):
        return value.get(heading_like(step, value))
    if not isinstance(value, list):
        return None
    if not step.removeprefix("-").isdecimal():
        return [it for item in value if (it := _inside(item, step)) is not None] or None
    return value[int(step)] if -len(value) <= int(step) < len(value) else None


def question_of(value: Any) -> Any:
    """A cell's question as text, unless it is a conversation or another structure."""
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


def lettered(answers: tuple[str, ...], choices: Any) -> tuple[str, ...]:
    """The answers, with letters in place of the labels that the choices carry, as in ARC."""
    labels = _inside(choices, "label")
    labels = list(map(text_of, labels)) if isinstance(labels, list) else []
    if not all(it in labels[: len(LETTERS)] for it in answers):
        return answers
    return tuple(LETTERS[labels.index(it)] for it in answers)


def items_of(value: Any) -> list[Any]:
    """A cell's items: a list, or text with one item a line or with bars between them."""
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
