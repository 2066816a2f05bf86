"""Reads SpreadsheetBench's folder, in the Verified layout or the original one."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from skillrc.base.errors import InputError
from skillrc.base.files import read_bytes, read_text
from skillrc.envs.protocol import joined

INDEX = "dataset.json"
_WHERE_FROM = (
    "Unpack spreadsheetbench_verified_400.tar.gz from the data folder of "
    "github.com/RUCKBReasoning/SpreadsheetBench, and set env.data=DIR."
)
# The id in the middle is not checked, as some published files have it wrong or leave it out.
_FILE_NAME = re.compile(r"(?:(\d+)_.*)?(init|initial|input|golden|answer)\s*\.xlsx", re.IGNORECASE)
_MIN_SIMILARITY = 0.7


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    instruction: str
    instruction_type: str
    answer_position: str
    spreadsheet_path: str | None = None


@dataclass(frozen=True)
class Workbook:
    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path) -> "Workbook":
        return cls(path, hashlib.sha256(_content(path)).hexdigest())

    def read(self) -> bytes:
        content = _content(self.path)
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InputError(f"{self.path} changed after the study was planned. Restore it.")
        return content


@dataclass(frozen=True)
class Case:
    given: Workbook
    golden: Workbook


@dataclass(frozen=True)
class Problem:
    id: str
    instruction: str
    kind: str
    position: str
    cases: Sequence[Case]
    """The agent sees the first. Empty if a workbook is missing."""


def find_root(named: Path | None) -> Path:
    if named is None:
        raise InputError(f"env=spreadsheet needs SpreadsheetBench's tasks. {_WHERE_FROM}")
    path = named.expanduser().absolute()
    found = [it for it in (path, path / INDEX) if it.name == INDEX and it.is_file()]
    found = found or sorted(path.glob(f"*/{INDEX}"))
    if len(found) > 1:
        names = ", ".join(it.parent.name for it in found)
        raise InputError(f"env.data={named} holds several sets of tasks. Name one of: {names}.")
    if not found:
        raise InputError(f"env.data={named} holds no {INDEX}. {_WHERE_FROM}")
    return found[0].parent


def read_problems(root: Path) -> dict[str, Problem]:
    path = root / INDEX
    text = read_text(path, "list of tasks", limit_mb=50)
    try:
        entries = TypeAdapter(list[_Entry]).validate_python(json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise InputError(f"{path} is wrong at {place}: {first['msg']}. {_WHERE_FROM}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). {_WHERE_FROM}") from None
    problems: dict[str, Problem] = {}
    for it in entries:
        if it.id in problems:
            raise InputError(f"{path} has two tasks with the id {it.id!r}. Give each its own.")
        cases = _cases(root / (it.spreadsheet_path or f"spreadsheet/{it.id}"))
        problems[it.id] = Problem(
            it.id, it.instruction, it.instruction_type, it.answer_position, cases
        )
    if not any(problem.cases for problem in problems.values()):
        raise InputError(f"{root} has no task with its workbooks. {_WHERE_FROM}")
    return problems


def clusters_of(problems: Sequence[Problem]) -> dict[str, str]:
    """Each task's cluster: the least id among those with the same input or a similar request."""
    words = {it.id: re.findall(r"\w+", it.instruction.lower()) for it in problems}
    pairs = {id: set(zip(own, [*own[1:], ""], strict=False)) for id, own in words.items()}
    inputs = {it.id: {case.given.sha256 for case in it.cases} for it in problems}

    def are_alike(one: str, other: str) -> bool:
        shared = len(pairs[one] & pairs[other])
        either = len(pairs[one]) + len(pairs[other]) - shared
        return shared >= _MIN_SIMILARITY * either or bool(inputs[one] & inputs[other])

    ids = list(words)
    links = (pair for pair in combinations(ids, 2) if are_alike(*pair))
    return dict(zip(ids, joined(ids, links), strict=True))


def _cases(folder: Path) -> list[Case]:
    given: dict[int, Path] = {}
    golden: dict[int, Path] = {}
    for path in sorted(folder.glob("*")):
        if match := _FILE_NAME.fullmatch(path.name):
            side = golden if match[2].lower() in ("golden", "answer") else given
            side[int(match[1] or 1)] = path
    if given.keys() != golden.keys():
        return []
    return [Case(Workbook.at(given[it]), Workbook.at(golden[it])) for it in sorted(given)]


def _content(path: Path) -> bytes:
    return read_bytes(path, "workbook", limit_mb=50)
