"""Finds the ids, questions and answers of known tasks in a skill.

A value that might stand in any text, such as "yes" or 25, counts only with further evidence.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.base.text import one_line
from skillrc.envs.tasks.columns import Columns, Finder, answers_of, question_of
from skillrc.envs.tasks.table import listing, read_table, text_of, unfolded
from skillrc.lint.lines import Finding, Line, quoted

_LIMIT_MB = 100
_ROLES = ("id", "question", "answer")

_Words = tuple[str, ...]

# A character of a script without spaces is a word. 1,234.5 and nu-12 are one word each.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|[^\W{_UNSPACED}]++(?:(?:[-_]|(?<=\d)[.,](?=\d))[^\W{_UNSPACED}]++)*+"
)
_CALLED_AN_ID = re.compile(
    r"(?:\b(?:task|question|problem|id)|任务|题) ?[#:=]? ?([\w-]{1,80})", re.ASCII | re.IGNORECASE
)
_ANSWER_CUES = {"answer", "answers", "案"}
_LINKS = {"is", "was", "be", "always", "with", "是", "为"}
_LONGEST = 8
_COPIED_WORDS = 10
_FEW_TASKS = 3
_SHARED_WORDS = 3
_MOST_A_LINE = 3


@dataclass(frozen=True)
class KnownTask:
    name: str
    """What a finding calls the task."""
    ids: tuple[str, ...] = ()
    question: str = ""
    answers: tuple[str, ...] = ()


class Leaks:
    def __init__(self, tasks: Sequence[KnownTask]) -> None:
        self._tasks = tasks
        self._ids: dict[_Words, list[int]] = defaultdict(list)
        self._answers: dict[_Words, list[int]] = defaultdict(list)
        self._passages: dict[int, list[int]] = defaultdict(list)
        self._asking: dict[str, list[int]] = defaultdict(list)
        self._written: dict[_Words, _Words] = {}
        for number, task in enumerate(tasks):
            for key in task.ids:
                self._ids[_folded(_words(key))[:_LONGEST]].append(number)
            for answer in filter(None, map(_words, task.answers)):
                if len(answer) >= _COPIED_WORDS:
                    self._add_passages(_folded(answer), number)
                else:
                    self._answers[_folded(answer)[:_LONGEST]].append(number)
                    self._written[_folded(answer)[:_LONGEST]] = answer[:_LONGEST]
            question = _folded(_words(task.question))
            self._add_passages(question, number)
            for word in set(question):
                self._asking[word].append(number)
        self._starts = {key[0] for key in chain(self._ids, self._answers) if key}
        self._owners = {key: set(numbers) for key, numbers in self._answers.items()}

    def find(self, line: Line) -> Iterator[Finding]:
        found: dict[int, str] = {}
        for number, what in self._evidence(line.text):
            found.setdefault(number, what)
        for number in list(found)[:_MOST_A_LINE]:
            message = (
                f"{found[number]} of {self._tasks[number].name}. Success on that task would then "
                "say nothing about new ones. Remove it, or leave the task out."
            )
            yield Finding("leak", line.file, line.number, message)

    def _add_passages(self, words: _Words, number: int) -> None:
        for key in {hash(passage) for passage in _passages(words)}:
            self._passages[key].append(number)

    def _evidence(self, text: str) -> Iterator[tuple[int, str]]:
        """Yields each task that a text gives away, with the start of the finding's message."""
        written, called_ids = _words(text), set(_CALLED_AN_ID.findall(text))
        words = _folded(written)
        discussed = self._discussed(words)
        for start, word in enumerate(words):
            if word not in self._starts:
                continue
            before = [it for it in words[max(0, start - 3) : start] if it not in _LINKS][-1:]
            for end in range(start + 1, min(start + _LONGEST, len(words)) + 1):
                key, typed = words[start:end], written[start:end]
                if key in self._ids and (_is_distinctive_id(key) or " ".join(typed) in called_ids):
                    yield self._ids[key][0], f"{_shown(typed)} is the id"
                if owners := self._owners.get(key):
                    is_given = _is_distinctive_answer(key, typed, self._written[key]) or (
                        _ANSWER_CUES.intersection(before)
                        and len(key[0]) > 1
                        and not typed[0].islower()
                    )
                    asked = [number for number in discussed if number in owners]
                    if asked or (is_given and len(owners) <= _FEW_TASKS):
                        yield (asked or [min(owners)])[0], f"{_shown(typed)} is the answer"
        for start, passage in enumerate(_passages(words)):
            # Wording that many tasks share is their template.
            if 0 < len(numbers := self._passages.get(hash(passage), [])) <= _FEW_TASKS:
                yield (
                    numbers[0],
                    f"{_shown(written[start : start + _COPIED_WORDS])} is from the text",
                )

    def _discussed(self, words: _Words) -> list[int]:
        """Tasks with which the line shares several words that few other tasks have."""
        owners = (self._asking.get(word, []) for word in dict.fromkeys(words) if len(word) > 4)
        shared = Counter(n for numbers in owners if len(numbers) <= _FEW_TASKS for n in numbers)
        return [n for n, count in shared.most_common(_MOST_A_LINE) if count >= _SHARED_WORDS]


def read_tasks(path: Path, columns: Mapping[str, str]) -> tuple[list[KnownTask], str]:
    """Reads a table of tasks. Returns them, and a note of the columns that were used."""
    for role in columns.keys() - _ROLES:
        raise InputError(f"There is no --column {role}=. Choose from: {', '.join(_ROLES)}.")
    given = Columns.model_validate(columns)
    table = read_table(path, given.known(), limit_mb=_LIMIT_MB)
    finder = Finder(table, given, "--column {}")
    found = {role: column for role in _ROLES if (column := finder.find(role))}
    if table.rows and not found:
        raise InputError(
            f"{path} has no clear column of ids, questions or answers; it has: "
            f"{listing(table.headings)}. Name one, as in --column answer=NAME."
        )
    tasks = []
    for index, row in enumerate(table.rows):
        cells = {role: column.of(row) for role, column in found.items()}
        key, question = text_of(cells.get("id")), text_of(question_of(cells.get("question")))
        answers = _answers(cells.get("answer"))
        if key or question or answers:
            name = f"task {one_line(key, 60)}" if key else f"the task in {table.place(index)}"
            tasks.append(KnownTask(name, (key,) if key else (), question, answers))
    if not tasks:
        raise InputError(f"{path} has no tasks. It needs a row for each.")
    read = ", ".join(f"{role}s from {column}" for role, column in found.items())
    lacking = [role for role in _ROLES if role not in found]
    rest = f" No {lacking[0]} was found; add --column {lacking[0]}=NAME." if lacking else ""
    return tasks, " ".join([f"Read {len(tasks):,} tasks: {read}.{rest}", *finder.remarks])


def _answers(cell: object) -> tuple[str, ...]:
    """Splits a cell into answers, as JSON or at its bars, since any part of one can leak."""
    value = unfolded(cell)
    if isinstance(value, dict):
        value = value.get("value", value)
    return answers_of(value.split("|") if isinstance(value, str) else value, strict=False)


def _words(text: str) -> _Words:
    words = _WORD.findall(text)
    return tuple(it if it.isascii() else unicodedata.normalize("NFKC", it[:100]) for it in words)


def _folded(words: _Words) -> _Words:
    return tuple(word.casefold().replace(",", "") for word in words)


def _passages(words: _Words) -> Iterator[_Words]:
    return (words[n : n + _COPIED_WORDS] for n in range(len(words) - _COPIED_WORDS + 1))


def _shown(words: _Words) -> str:
    return quoted(re.sub(rf"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", " ".join(words)))


def _is_distinctive_id(key: _Words) -> bool:
    """Whether the id is too unusual to be in a text by chance."""
    text = "".join(key)
    digits = sum(map(str.isdigit, text))
    if not any(map(str.isalpha, text)):
        return digits >= 5 and _is_distinctive_number(text)
    return (digits > 0 and len(text) >= 4) or len(text) >= 16


def _is_distinctive_answer(key: _Words, typed: _Words, written: _Words) -> bool:
    """Whether the answer is a long number, a code, or a name of several capitalised words."""
    text = "".join(key)
    if not any(map(str.isalpha, text)):
        return len(key) == 1 and _is_distinctive_number(text)
    if len(key) == 1:
        return len(text) >= 6 and any(map(str.isdigit, text))
    if re.match(f"[{_UNSPACED}]", text):
        return len(key) >= 3
    capitals = sum(word[0].isupper() for word in written)
    return capitals >= 2 and len(text) >= 7 and typed == written


def _is_distinctive_number(text: str) -> bool:
    digits = re.sub(r"\D", "", text).strip("0")
    return len(digits) >= 4 and not re.fullmatch(r"(?:1\d|20)\d\d|1024|2048|4096|8192", text)
