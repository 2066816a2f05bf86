"""Reads the references as their file means them: worked solutions, indexes, several in a cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import regex

from skillrc.base.errors import InputError
from skillrc.envs.tasks.columns import LETTERS, Column
from skillrc.envs.tasks.rows import Draft
from skillrc.envs.tasks.table import Table, shown, squashed, text_of, unfolded

Reading = Literal["auto", "as_written", "from_0", "from_1", "split"]
DecimalMark = Literal["auto", "comma", "point"]

_RESULT = re.compile(r"(?<![^\s.])####(?!#)([^\n#]{1,200})\Z")
_NUMBER = re.compile(r"[-+$]*[\d.,/]*\d%?\.?")
_BOX = regex.compile(r"\\(?:boxed|fbox) ?(\{((?:[^{}\\]++|\\.|(?1))*+)\})|\\boxed ([^\s$]+)")
_LONGEST_SOLUTION = 100_000
_LONGEST_RESULT = 80
_INDEXES = re.compile(r"\d{1,9}(?:[,;| ]+\d{1,9})*")
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_PLURAL = re.compile(r"(answers|targets|references|aliases|alternatives|accept.*s)$")
# Signs that a bar or a semicolon joins the steps of one command.
_COMMAND = re.compile(
    r"\s--?[a-zA-Z]|&&|\$\(|\w\(\)|\s(?:[.~]?/\w|>)|(?:\A|[|;] ?)"
    r"(?:cd|ls|cat|echo|grep|sed|awk|git|sudo|mkdir|rm|cp|mv|SELECT|INSERT|UPDATE|CREATE) [^|;]"
)
_QUANTITY = re.compile(r"\W*\d|\$?\\")
_PAIR = re.compile(r"\d+,\d+")
# In code and formulas, a bar or a semicolon belongs to the answer.
_FORMAL = re.compile(r"[\\={}\n]|&#?\w+;|\A[|;(\[]|\A\$[^$]*\$\Z")
# Prose has a semicolon now and then.
_RARE = 0.02
_WITH_MARKS = re.compile(r"(?<!\d)\d*+(?:[.,]\d++)++")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|\d*)(?:\.\d+)?")
# One slip such as 12,34 must not turn a column of thousands into fractions.
_UNCLEAR_FOR_EACH_CLEAR = 3


def read_indexes(
    table: Table, column: Column, drafts: Sequence[Draft], reading: Reading
) -> Iterator[str]:
    """Turns answers that point into the choices into letters, and yields a note if it did."""
    answered = [it for it in drafts if it.choices and it.answers and not it.numbers_its_choices]
    cells = [unfolded(column.of(table.rows[it.index])) for it in answered]
    if answered and all(map(_is_mask, answered, cells)):
        for it, cell in zip(answered, cells, strict=True):
            flags = (_FLAGS[text_of(flag)] for flag in cell)
            it.answers = tuple(letter for letter, on in zip(LETTERS, flags, strict=False) if on)
        yield "Each answer has a flag for each choice."
        return
    for it, cell in zip(answered, cells, strict=True):
        if isinstance(cell, list) and it.answers[0] not in it.choices:
            it.answers = tuple(map(text_of, cell))
    numbered = [it for it in answered if all(map(_INDEXES.fullmatch, it.answers))]
    # Among answers that are the choices' texts, a number is one too.
    texts = sum(
        it.answers[0] in it.choices and not _INDEXES.fullmatch(it.answers[0]) for it in answered
    )
    if not numbered or (texts >= len(numbered) and reading not in ("from_0", "from_1")):
        return
    firsts = [int(reading[-1])] if reading in ("from_0", "from_1") else [0, 1]
    fits = {f"from_{n}": [_letters(it, n) for it in numbered] for n in firsts}
    if len(firsts) > 1:
        fits["as_written"] = [_letters_of_texts(it) for it in numbered]
    fits = {name: letters for name, letters in fits.items() if all(letters)}
    if "as_written" in fits and len({*map(tuple, fits.values())}) == 1:
        return
    if len(fits) > 1:
        first = numbered[0]
        ways = (
            f"env.answers={name} for {shown(first.choices[LETTERS.index(letters[0][0])])}"
            for name, letters in fits.items()
        )
        raise InputError(
            f"The answers of {table.name} can be read in several ways. In "
            f"{table.place(first.index)}, which choice is {shown(first.answers[0])}? Add "
            f"{', or '.join(ways)}."
        )
    for name, letters in fits.items():
        for it, own in zip(numbered, letters, strict=True):
            it.answers = own
        yield f"The answers count the choices from {name[-1]}."
    if not fits:
        misfit = next(it for it in numbered if not _letters(it, firsts[0]))
        raise InputError(
            f"{table.where(misfit.index)} has the answer {shown(misfit.answers[0])}, and "
            f"{len(misfit.choices)} choices. Let all answers count from 0, or all from 1, or be "
            "letters. If they are no indexes, add env.answers=as_written."
        )


def _is_mask(draft: Draft, cell: object) -> bool:
    if not isinstance(cell, list) or len(cell) != len(draft.choices):
        return False
    return all(text_of(it) in _FLAGS for it in cell)


def _letters(draft: Draft, first: int) -> tuple[str, ...]:
    places = [int(it) - first for it in re.findall(r"\d+", " ".join(draft.answers))]
    fits = all(0 <= it < len(draft.choices) for it in places)
    return tuple(LETTERS[it] for it in places) if fits else ()


def _letters_of_texts(draft: Draft) -> tuple[str, ...]:
    fits = all(it in draft.choices for it in draft.answers)
    return tuple(LETTERS[draft.choices.index(it)] for it in draft.answers) if fits else ()


def read_solutions(table: Table, drafts: Sequence[Draft]) -> Iterator[str]:
    """Cuts worked solutions down to their results, and yields a note if it did."""
    single = [it for it in drafts if len(it.answers) == 1]
    results = [_result(it.answers[0]) for it in single]
    is_usual = 2 * sum(map(bool, results)) > len(single)
    for it, result in zip(single, results, strict=True):
        # One heading in Markdown does not make a file of solutions.
        if result and (is_usual or _NUMBER.fullmatch(result) or "####" not in it.answers[0]):
            it.answers, it.is_worked = (result,), True
        elif is_usual and (len(it.answers[0]) > _LONGEST_RESULT or "\n" in it.answers[0]):
            raise InputError(
                f"{table.where(it.index)} has a solution with no result marked, unlike the others. "
                'End it with a line such as "#### 18", or remove the row.'
            )
    if any(it.is_worked for it in single):
        yield r"Of a worked solution, the result after #### or in the last \boxed is the answer."


def _result(solution: str) -> str | None:
    if "####" in solution and (found := _RESULT.search(solution[-300:])):
        return found[1].strip()
    if ("boxed" in solution or "fbox" in solution) and len(solution) <= _LONGEST_SOLUTION:
        for box in _BOX.findall(solution)[-1:]:
            return str(box[1] or box[2]).strip()
    return None


def read_alternatives(
    table: Table, column: Column, drafts: Sequence[Draft], reading: Reading
) -> Iterator[str]:
    """Splits cells of several accepted answers, asks where that is unclear, and yields notes."""
    texts = [
        it
        for it in drafts
        if len(it.answers) == 1
        and not (it.choices or it.is_worked)
        and isinstance(column.of(table.rows[it.index]), str)
    ]
    plain = [it.answers[0] for it in texts if not _FORMAL.search(it.answers[0])]
    is_plural = bool(_PLURAL.search(squashed(str(column))))
    is_asked = reading == "split" or (is_plural and any(";" in it or "|" in it for it in plain))
    mark = "|" if any("|" in it for it in plain) else ";"
    if reading == "split" and not any(mark in it.answers[0] for it in texts):
        mark = "|"
    several = [(it, parts) for it in texts if (parts := _parts(it.answers[0], mark, is_asked))]
    if not several:
        return
    first, parts = several[0]
    example = f"{table.place(first.index)}: {' or '.join(map(shown, parts[:3]))}"
    cells = {it.index for it, _ in several if not isinstance(unfolded(it.answers[0]), list)}
    commands = sum(bool(_COMMAND.search(it.answers[0])) for it, _ in several if it.index in cells)
    if reading == "split" or (is_plural and commands <= _RARE * len(texts)):
        for it, parts in several:
            # The cell may be one answer after all; but graders of numbers cannot read it whole.
            may_be_one = reading != "split" and not all(map(_QUANTITY.match, parts))
            it.answers = (*parts, *it.answers) if may_be_one and it.index in cells else parts
        yield f"A cell may hold several answers, of which any is right, as in {example}."
    elif len(several) > _RARE * len(texts):
        raise InputError(
            f"The answers of {table.name} may be lists, as in {example}. Add env.answers=split if "
            "any one item is right, or env.answers=as_written if a cell is one answer."
        )
    else:
        yield (
            f"{len(several):,} answer(s) look like lists, as in {example}. Each is read as one "
            "text. If any one item is right, add env.answers=split."
        )


def _parts(text: str, mark: str, is_asked: bool) -> tuple[str, ...]:
    """The items of a cell that looks like a list, or none."""
    if isinstance(items := unfolded(text), list):
        is_list = is_asked or all(isinstance(it, str) for it in items)
        return tuple(filter(None, map(text_of, items))) if is_list else ()
    if mark not in text or (_FORMAL.search(text) and not is_asked):
        return ()
    parts = tuple(dict.fromkeys(filter(None, map(text_of, text.split(mark)))))
    return parts if is_asked or mark in text.rstrip(mark) else ()


def has_decimal_commas(table: Table, drafts: Mapping[str, Draft], *, may_be_lists: bool) -> bool:
    """Whether the column of answers writes 1.234,5. Raises where it does not tell."""
    numbers = [n for it in drafts.values() for n in _WITH_MARKS.findall(" ".join(it.answers))]
    commas = [it for it in numbers if not _WITH_POINT.fullmatch(it) and _WITH_COMMA.fullmatch(it)]
    points = [it for it in numbers if not _WITH_COMMA.fullmatch(it)]
    unclear = [it for it in numbers if _WITH_POINT.fullmatch(it) and _WITH_COMMA.fullmatch(it)]
    if not commas and (points or not unclear or table.separator != ";"):
        return False
    if may_be_lists and not unclear:
        return False
    # In JSON and in a workbook, 1.125 may have been stored as a number.
    may_be_stored = not table.separator and any("." in it for it in unclear)
    is_outweighed = len(unclear) > _UNCLEAR_FOR_EACH_CLEAR * len(commas)
    if points or may_be_lists or may_be_stored or is_outweighed:
        examples = " and ".join(shown(it[0]) for it in (commas, points, unclear) if it)
        raise InputError(
            f"The answers of {table.name}, such as {examples}, do not tell which mark is the "
            "decimal one. Add env.decimal=comma if 1,250 is one and a quarter, or "
            "env.decimal=point if 1.250 is."
        )
    # Where the comma is the decimal mark, spreadsheets part their cells with another.
    marked = (a for it in drafts.values() for a in it.answers if _WITH_MARKS.search(a))
    if table.separator not in (";", "\t") and all(map(_PAIR.fullmatch, marked)):
        raise InputError(
            f"The answers of {table.name}, such as {shown(commas[0])}, may be decimals or lists. "
            "Add env.decimal=comma if they are decimals, or env.grader=exact if they are lists."
        )
    return True


def with_decimal_points(draft: Draft) -> Draft:
    def rewritten(number: re.Match[str]) -> str:
        fits = _WITH_COMMA.fullmatch(number[0])
        return number[0].replace(".", "").replace(",", ".") if fits else number[0]

    return replace(draft, answers=tuple(_WITH_MARKS.sub(rewritten, it) for it in draft.answers))
