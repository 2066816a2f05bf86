"""Reads a sheet of a workbook, with each cell as it is displayed."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillrc._base.errors import InputError
from skillrc._base.tables import TITLE_ROWS, workbook_sheets
from skillrc.envs.tasks._displayed import displayed
from skillrc.envs.tasks._grid import find_header, from_grid
from skillrc.envs.tasks._number_formats import number_formats
from skillrc.envs.tasks._table import Table, listing, shown, text_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_MOST_CELLS = 20_000_000


def read_workbook(path: Path, raw: bytes, only: str | None, known: Collection[str]) -> Table:
    sheets = workbook_sheets(path, raw, only)
    name = _choose(path, sheets, known)
    values = _values(path, sheets[name])
    codes, usual = number_formats(raw, name)
    grid, unsure = [], []
    for row, cells in enumerate(values):
        texts = []
        for column, value in enumerate(cells):
            if isinstance(value, str):
                texts.append(value.replace("\r\n", "\n"))
            elif isinstance(value, bool):
                texts.append(str(value).upper())
            else:
                code = codes.get((row, column), usual)
                if (text := displayed(value, code)) is None:
                    unsure.append((row, column, value, code))
                texts.append(text_of(value) if text is None else text)
        grid.append(texts)
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges or ():
        for texts in grid[top + 1 : bottom + 1]:
            texts[left : left + 1] = grid[top][left : left + 1]
    table = from_grid(str(path), enumerate(grid, start=1), known)
    for row, column, value, code in unsure:
        heading = table.headings[column]
        if heading in table.doubts or not table.rows or row + 1 < table.numbers[0]:
            continue
        table.doubts[heading] = (
            f"Row {row + 1} of {path} holds {text_of(value)} under {shown(heading)}, in a format "
            f"({shown(code)}) that may show something else. Format the column as Text and type "
            "the value again, or save the sheet as CSV."
        )
    if len(sheets) > 1:
        table.notes.append(f"The tasks are from the sheet {shown(name)}.")
    return table


def _choose(path: Path, sheets: dict[str, "CalamineSheet"], known: Collection[str]) -> str:
    fits = {}
    for name, sheet in sheets.items():
        if sheet.height:
            top = [list(map(text_of, row)) for row in sheet.to_python(nrows=TITLE_ROWS)]
            fits[name] = min(find_header(top, known)[0][0], 2)
    if not fits:
        raise InputError(f"{path} is empty. It needs a header, and a row for each of the tasks.")
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} may have tasks on several sheets: {listing(best)}. Choose with env.sheet=NAME."
        )
    return best[0]


def _values(path: Path, sheet: "CalamineSheet") -> list[list[Any]]:
    if (sheet.total_height + 1) * (sheet.total_width + 1) > _MOST_CELLS:
        raise InputError(
            f"{path} spans over {_MOST_CELLS:,} cells. Delete those far from the rest."
        )
    return sheet.to_python(skip_empty_area=False)
