"""Recalculates and compares workbooks by the official rules, and finds the tasks they misgrade."""

import asyncio
import io
import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from skillrc.base.files import write_atomically
from skillrc.base.hashing import digest
from skillrc.envs.spreadsheet.dataset import Problem
from skillrc.envs.spreadsheet.workbooks import Area, Cell, open_workbook, read_areas
from skillrc.sandbox.box import Limits, Sandbox, SandboxError, ScriptResult, source_of

COMPARISON_VERSION = 1
"""Part of the grading. Raise it when the reading, recalculation or comparison changes a score."""
_Values = Sequence[Sequence[Cell] | None]

_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d{0,6})(?::([A-Z]{1,3})([1-9]\d{0,6}))?")
_MAX_CELLS = 1_000_000
_MAX_NAMED = 5

_Book = tuple[bytes, Sequence[Area]]

_OFFICE_SECONDS = 120
_OFFICE_MEMORY_MB = 4000
OVER_A_LIMIT = "passes LibreOffice's limit on"

_CASES_PER_BATCH = 25
_PARALLEL_BATCHES = 4
_VOLATILE = re.compile(r"\b(?:TODAY|NOW|RAND\w*)\(", re.IGNORECASE)

_log = logging.getLogger(__name__)


class UnscorableError(ValueError):
    """A task cannot be scored. The message is a clause that says why."""


@dataclass(frozen=True)
class Answer:
    """The cells that a golden workbook has at the answer position."""

    areas: Sequence[Area]
    values: _Values

    @classmethod
    def of(cls, golden: bytes, position: str) -> "Answer":
        """Read the values that Excel saved in the file, without recalculating them."""
        workbook = open_workbook(io.BytesIO(golden), data_only=True)
        areas = [_area(part, workbook.sheetnames[0]) for part in position.split(",")]
        if sum((r - l + 1) * (b - t + 1) for _, l, t, r, b in areas) > _MAX_CELLS:  # noqa: E741
            raise UnscorableError(f"the answer position has over {_MAX_CELLS:,} cells")
        values = read_areas(workbook, areas)
        if None in values:
            raise UnscorableError("the golden workbook lacks the answer position's sheet")
        return cls(areas, values)

    def fault(self, given: _Values) -> str | None:
        """A sentence that names the first cells that differ, or None if all agree."""
        differences = list(self._differences(given))
        if not differences:
            return None
        more = len(differences) - _MAX_NAMED
        rest = f"; and {more:,} more cell(s) differ" if more > 0 else ""
        return f"{'; '.join(differences[:_MAX_NAMED])}{rest}."

    def _differences(self, given: _Values) -> Iterator[str]:
        from openpyxl.utils import get_column_letter

        for area, wanted, found in zip(self.areas, self.values, given, strict=True):
            sheet, left, top, right, _ = area
            if found is None:
                yield f"There is no sheet {sheet!r}"
                continue
            for place, (want, got) in enumerate(zip(wanted or (), found, strict=True)):
                if want[0] != got[0] or want[1] != got[1]:
                    row, column = divmod(place, right - left + 1)
                    name = f"{sheet}!{get_column_letter(left + column)}{top + row}"
                    yield f"{name} holds {got[2]}, and should hold {want[2]}"


def _area(part: str, first_sheet: str) -> Area:
    from openpyxl.utils import column_index_from_string as column

    # Published positions have stray quotes, as in Result'!A2:A8.
    sheet, named, cells = part.rpartition("!")
    if match := _RANGE.fullmatch(cells.strip("'")):
        left, top = column(match[1]), int(match[2])
        right, bottom = (column(match[3]), int(match[4])) if match[3] else (left, top)
        if left <= right and top <= bottom <= 2**20:
            return (sheet if named else first_sheet).strip("'"), left, top, right, bottom
    raise UnscorableError("the official comparison cannot read the answer position")


async def recalculate(sandbox: Sandbox, books: Sequence[_Book]) -> list[_Values | str]:
    """Each workbook's values after LibreOffice has recalculated it, or a phrase for its fault."""
    results, ran = await _convert(sandbox, books)
    if None in results:
        # A workbook is blamed only if it fails alone, and while LibreOffice works.
        await confirm_office_works(sandbox)
    if len(books) == 1 and ran.stopped:
        return [f"{OVER_A_LIMIT} {ran.stopped}"]
    return [
        (await _convert(sandbox, [book]))[0][0] or "cannot be opened by LibreOffice"
        if result is None
        else result
        for book, result in zip(books, results, strict=True)
    ]


async def confirm_office_works(sandbox: Sandbox) -> None:
    (values,), ran = await _convert(sandbox, [(_known_workbook(), [("Sheet", 1, 1, 1, 1)])])
    if not isinstance(values, list) or values[0][0][1] != 42:
        said = ran.printed.strip()[-500:] or f"limit passed: {ran.stopped}"
        raise SandboxError(f"LibreOffice cannot recalculate a sound workbook: {said}")


async def _convert(
    sandbox: Sandbox, books: Sequence[_Book]
) -> tuple[list[_Values | str | None], ScriptResult]:
    files = {f"{number}.xlsx": content for number, (content, _) in enumerate(books)}
    files["areas.json"] = json.dumps([areas for _, areas in books]).encode()
    script = source_of(Path(__file__).with_name("workbooks.py"))
    ran = await sandbox.run(
        script, files, "values.json", Limits(_OFFICE_SECONDS, _OFFICE_MEMORY_MB)
    )
    return json.loads(ran.result) if ran.result else [None] * len(books), ran


@cache
def _known_workbook() -> bytes:
    import openpyxl

    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = "=6*7"
    workbook.save(file)
    return file.getvalue()


# Screening of tasks


@dataclass(frozen=True)
class Screening:
    left_out: str | None = None
    """Why the task is left out, as a clause."""
    doubt: str | None = None
    """What is doubtful about a task that is kept, as a clause."""


async def screen(
    sandbox: Sandbox, office: str, problems: Sequence[Problem]
) -> dict[str, Screening]:
    """Grade each task's own workbooks. The results are cached by content and `office` version."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    screenings: dict[str, Screening] = {}
    turn = asyncio.Semaphore(_PARALLEL_BATCHES)

    def path_of(problem: Problem) -> Path:
        cases = [(case.given.sha256, case.golden.sha256) for case in problem.cases]
        key = digest(COMPARISON_VERSION, office, problem.position, cases)
        return home / "skillrc" / "spreadsheets-1" / f"{key}.json"

    async def settle(batch: Sequence[Problem]) -> None:
        async with turn:
            screenings.update(await _screen_batch(sandbox, batch))
        for problem in batch:
            with suppress(OSError):
                write_atomically(path_of(problem), json.dumps(asdict(screenings[problem.id])))

    for problem in problems:
        with suppress(OSError, ValueError, TypeError):
            screenings[problem.id] = Screening(**json.loads(path_of(problem).read_bytes()))
    new = [problem for problem in problems if problem.id not in screenings]
    size = max(1, _CASES_PER_BATCH // max([1, *(len(problem.cases) for problem in new)]))
    if len(new) > size:
        _log.warning(f"Checking the workbooks of {len(new):,} tasks. This is done once.")
    await asyncio.gather(*(settle(new[at : at + size]) for at in range(0, len(new), size)))
    return screenings


async def _screen_batch(sandbox: Sandbox, problems: Sequence[Problem]) -> dict[str, Screening]:
    screenings: dict[str, Screening] = {}
    answers: dict[str, list[Answer]] = {}
    books: list[_Book] = []
    for problem in problems:
        try:
            answers[problem.id] = _answers(problem)
        except UnscorableError as error:
            screenings[problem.id] = Screening(str(error))
            continue
        for case, answer in zip(problem.cases, answers[problem.id], strict=True):
            books += [(case.given.read(), answer.areas), (case.golden.read(), answer.areas)]
    results = iter(await recalculate(sandbox, books) if books else ())
    for problem in problems:
        if own := answers.get(problem.id):
            screenings[problem.id] = _screening(
                problem, [(answer, next(results), next(results)) for answer in own]
            )
    return screenings


def _answers(problem: Problem) -> list[Answer]:
    if not problem.cases:
        raise UnscorableError("a workbook is missing")
    workbooks = [(case.given.read(), case.golden.read()) for case in problem.cases]
    try:
        for given, _ in workbooks:
            open_workbook(io.BytesIO(given), read_only=True).close()
        return [Answer.of(golden, problem.position) for _, golden in workbooks]
    except (UnscorableError, MemoryError):
        raise
    except Exception:
        raise UnscorableError("openpyxl cannot open a workbook") from None


def _screening(
    problem: Problem, graded: Sequence[tuple[Answer, _Values | str, _Values | str]]
) -> Screening:
    untouched_passes, golden_fails = [], []
    for case, (answer, given, golden) in zip(problem.cases, graded, strict=True):
        if isinstance(given, str) or isinstance(golden, str):
            return Screening(f"a workbook {given if isinstance(given, str) else golden}")
        untouched_passes.append(not answer.fault(given))
        if answer.fault(golden):
            if _lacks_values(case.golden.read(), answer.areas):
                return Screening("the golden workbook has formulas without saved values")
            golden_fails.append(case)
    if all(untouched_passes):
        return Screening("the untouched input already passes")
    if any(_is_volatile(case.golden.read()) for case in golden_fails):
        return Screening("the answer depends on the date or on chance")
    if golden_fails:
        return Screening(
            doubt="LibreOffice gets other values from the golden workbook's formulas than those "
            "saved with it, so the right values pass and a formula like its own does not"
        )
    if any(untouched_passes):
        return Screening(doubt="the untouched input passes some of the test cases")
    return Screening()


def _lacks_values(content: bytes, areas: Sequence[Area]) -> bool:
    """Whether a formula has no saved value, and so would pass for a blank. A saved "" is text."""
    written, saved = (open_workbook(io.BytesIO(content), data_only=it) for it in (False, True))
    return any(
        cell.value is None
        and cell.data_type == "n"
        and written[sheet][cell.coordinate].data_type == "f"
        for sheet, left, top, right, bottom in areas
        for row in saved[sheet].iter_rows(top, bottom, left, right)
        for cell in row
    )


def _is_volatile(content: bytes) -> bool:
    values = (
        str(getattr(value, "text", value))
        for sheet in open_workbook(io.BytesIO(content), read_only=True).worksheets
        for row in sheet.values
        for value in row
    )
    return any(value.startswith("=") and _VOLATILE.search(value) for value in values)
