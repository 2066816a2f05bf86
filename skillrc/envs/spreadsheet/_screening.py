"""Finds the tasks that cannot be scored rightly, by grading their own workbooks."""

import asyncio
import io
import json
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from skillrc._base.atomic import write_atomically
from skillrc._base.hashing import digest
from skillrc.envs.spreadsheet._comparison import VERSION, Answer, UnscorableError, Values
from skillrc.envs.spreadsheet._dataset import Problem
from skillrc.envs.spreadsheet._inside.cells import Area, open_workbook
from skillrc.envs.spreadsheet._office import Book, recalculate
from skillrc.envs.spreadsheet._sandbox import Sandbox

_CASES_A_START = 25
_AT_ONCE = 4
_VOLATILE = re.compile(r"\b(?:TODAY|NOW|RAND\w*)\(", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    left_out: str | None = None
    """Why, in words that follow "as"."""
    doubt: str | None = None
    """Likewise, for a task that is played all the same."""


async def screen(sandbox: Sandbox, office: str, problems: Sequence[Problem]) -> dict[str, Verdict]:
    """Verdicts are kept by content and by `office`, which is LibreOffice's version."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    verdicts: dict[str, Verdict] = {}
    turn = asyncio.Semaphore(_AT_ONCE)

    def path_of(problem: Problem) -> Path:
        cases = [(case.given.sha256, case.golden.sha256) for case in problem.cases]
        key = digest(VERSION, office, problem.position, cases)
        return home / "skillrc" / "spreadsheets-1" / f"{key}.json"

    async def settle(batch: Sequence[Problem]) -> None:
        async with turn:
            verdicts.update(await _judge(sandbox, batch))
        for problem in batch:
            with suppress(OSError):
                write_atomically(path_of(problem), json.dumps(asdict(verdicts[problem.id])))

    for problem in problems:
        with suppress(OSError, ValueError, TypeError):
            verdicts[problem.id] = Verdict(**json.loads(path_of(problem).read_bytes()))
    new = [problem for problem in problems if problem.id not in verdicts]
    size = max(1, _CASES_A_START // max([1, *(len(problem.cases) for problem in new)]))
    if len(new) > size:
        log.warning(f"Checking the workbooks of {len(new):,} tasks. This is done once.")
    await asyncio.gather(*(settle(new[at : at + size]) for at in range(0, len(new), size)))
    return verdicts


async def _judge(sandbox: Sandbox, problems: Sequence[Problem]) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    answers: dict[str, list[Answer]] = {}
    books: list[Book] = []
    for problem in problems:
        try:
            answers[problem.id] = _answers(problem)
        except UnscorableError as error:
            verdicts[problem.id] = Verdict(str(error))
            continue
        for case, answer in zip(problem.cases, answers[problem.id], strict=True):
            books += [(case.given.read(), answer.areas), (case.golden.read(), answer.areas)]
    results = iter(await recalculate(sandbox, books) if books else ())
    for problem in problems:
        if own := answers.get(problem.id):
            verdicts[problem.id] = _verdict(
                problem, [(answer, next(results), next(results)) for answer in own]
            )
    return verdicts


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


def _verdict(
    problem: Problem, graded: Sequence[tuple[Answer, Values | str, Values | str]]
) -> Verdict:
    untouched_passes, golden_fails = [], []
    for case, (answer, given, golden) in zip(problem.cases, graded, strict=True):
        if isinstance(given, str) or isinstance(golden, str):
            return Verdict(f"a workbook {given if isinstance(given, str) else golden}")
        untouched_passes.append(not answer.fault(given))
        if answer.fault(golden):
            if _lacks_values(case.golden.read(), answer.areas):
                return Verdict("the golden workbook has formulas without saved values")
            golden_fails.append(case)
    if all(untouched_passes):
        return Verdict("the untouched input already passes")
    if any(_is_volatile(case.golden.read()) for case in golden_fails):
        return Verdict("the answer depends on the date or on chance")
    if golden_fails:
        return Verdict(
            doubt="LibreOffice gets other values from the golden workbook's formulas than those "
            "saved with it, so the right values pass and a formula like its own does not"
        )
    if any(untouched_passes):
        return Verdict(doubt="the untouched input passes some of the test cases")
    return Verdict()


def _lacks_values(content: bytes, areas: Sequence[Area]) -> bool:
    """The comparison would take such a cell for a blank. A saved "" has the type of text."""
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
