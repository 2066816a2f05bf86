"""Recalculates workbooks with LibreOffice, and reads them, all inside the sandbox."""

import io
import json
from collections.abc import Sequence
from functools import cache

from skillrc.envs.spreadsheet._comparison import Values
from skillrc.envs.spreadsheet._inside.cells import Area
from skillrc.envs.spreadsheet._sandbox import Limits, Ran, Sandbox, SandboxError, source_of

Book = tuple[bytes, Sequence[Area]]

_SECONDS = 120
_MEMORY_MB = 4000


async def recalculate(sandbox: Sandbox, books: Sequence[Book]) -> list[Values | str]:
    """For each, the values in its areas, or words that follow "The workbook" to say why not."""
    results, ran = await _convert(sandbox, books)
    if None in results:
        # A workbook is blamed only if it fails alone, and while LibreOffice works.
        await prove_office(sandbox)
    if len(books) == 1 and ran.stopped:
        return [f"passes LibreOffice's limit on {ran.stopped}"]
    return [
        (await _convert(sandbox, [book]))[0][0] or "cannot be opened by LibreOffice"
        if result is None
        else result
        for book, result in zip(books, results, strict=True)
    ]


async def prove_office(sandbox: Sandbox) -> None:
    (values,), ran = await _convert(sandbox, [(_known_workbook(), [("Sheet", 1, 1, 1, 1)])])
    if not isinstance(values, list) or values[0][0][1] != 42:
        said = ran.printed.strip()[-500:] or f"limit passed: {ran.stopped}"
        raise SandboxError(f"LibreOffice cannot recalculate a sound workbook: {said}")


async def _convert(
    sandbox: Sandbox, books: Sequence[Book]
) -> tuple[list[Values | str | None], Ran]:
    files = {f"{number}.xlsx": content for number, (content, _) in enumerate(books)}
    files["areas.json"] = json.dumps([areas for _, areas in books]).encode()
    files["cells.py"] = source_of("cells").encode()
    limits = Limits(_SECONDS, _MEMORY_MB)
    ran = await sandbox.run(source_of("recalculate"), files, "values.json", limits)
    return json.loads(ran.result) if ran.result else [None] * len(books), ran


@cache
def _known_workbook() -> bytes:
    import openpyxl

    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = "=6*7"
    workbook.save(file)
    return file.getvalue()
