"""Reads a workbook's cells as the official comparison sees them.

Run as a script in the sandbox, it has LibreOffice recalculate 0.xlsx, 1.xlsx and so on, and writes
the cells of areas.json to values.json. It must therefore import nothing from skillrc.
"""

import datetime
import json
import os
import subprocess
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

Area = tuple[str, int, int, int, int]
"""A range of cells: its sheet, its first column and row, and its last column and row."""
Cell = tuple[str, float | str, str]
"""A cell's kind and value, which are compared, and its text for messages."""
_BLANK: Cell = ("text", "", "nothing")

_DAY_ZERO = datetime.datetime(1899, 12, 30)
_MAX_SHOWN = 80

_MAX_UNPACKED = 500_000_000
_OFFICE_SETTINGS = (
    # Always, so that a stale or invented cached value counts for nothing.
    ("Office.Calc/Formula/Load", "OOXMLRecalcMode", "0"),
    ("Office.Calc/Content/Update", "Link", "1"),  # never
    ("Office.Calc/Formula/Calculation", "UseThreadedCalculationForFormulaGroups", "false"),
    ("Office.Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    ("Office.Common/Misc", "UseOpenCL", "false"),
    # These spare the chores of a first start, which take most of the time.
    ("Setup/Product", "ooSetupLastVersion", "99.9"),
    ("Setup/Office", "ooSetupInstCompleted", "true"),
)


def open_workbook(file: IO[bytes], **options: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings():
        # They are about features that it drops, and none of those is a value.
        warnings.simplefilter("ignore")
        return openpyxl.load_workbook(file, **options)


def read_areas(workbook: Any, areas: Sequence[Area]) -> list[list[Cell] | None]:
    """The cells of each area, row by row. None for an area whose sheet is missing."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    return [
        [
            cell_of(value)
            for row in sheets[name].iter_rows(top, bottom, left, right, values_only=True)
            for value in row
        ]
        if name in sheets
        else None
        for name, left, top, right, bottom in areas
    ]


def cell_of(value: object) -> Cell:
    if value is None or value == "":
        return _BLANK
    shown = repr(value) if isinstance(value, str) else str(value)
    shown = shown if len(shown) <= _MAX_SHOWN else f"{shown[:_MAX_SHOWN]}..."
    if isinstance(value, datetime.datetime):
        since = value - _DAY_ZERO
        return "number", round(since.days + since.seconds / 86400, 0), shown
    if isinstance(value, datetime.time):
        return "text", str(value)[:-3], shown
    if isinstance(value, (int, float, str)):
        try:
            return "number", round(float(value), 2), shown
        except (ValueError, OverflowError):
            return "text", str(value), shown
    return type(value).__name__, str(value), shown


def _recalculate() -> None:
    areas = json.loads(Path("areas.json").read_text())
    names = [f"{number}.xlsx" for number in range(len(areas))]
    faults = {name: _fault(name) for name in names}
    office = [
        os.environ["SOFFICE"],
        f"-env:UserInstallation={_write_profile().as_uri()}",
        "--headless",
    ]
    if sound := [name for name in names if not faults[name]]:
        convert = ["--norestore", "--convert-to", "xlsx:Calc MS Excel 2007 XML", "--outdir", "out"]
        subprocess.run([*office, *convert, *sound], check=False)
    books = [faults[name] or _read(name, own) for name, own in zip(names, areas, strict=True)]
    Path("values.json").write_text(json.dumps(books))


def _fault(name: str) -> str | None:
    try:
        with zipfile.ZipFile(name) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if not any(member.startswith("xl/") for member in archive.namelist()):
                raise zipfile.BadZipFile
    except Exception:
        return "is not an .xlsx workbook"
    return f"unpacks to over {_MAX_UNPACKED // 10**6} MB" if size > _MAX_UNPACKED else None


def _write_profile() -> Path:
    items = "".join(
        f'<item oor:path="/org.openoffice.{path}"><prop oor:name="{name}" oor:op="fuse">'
        f"<value>{value}</value></prop></item>"
        for path, name, value in _OFFICE_SETTINGS
    )
    user = Path("profile/user").absolute()
    user.mkdir(parents=True)
    (user / "registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    )
    return user.parent


def _read(name: str, areas: Any) -> Any:
    """The cells of a recalculated workbook, or None if LibreOffice left nothing to read."""
    try:
        with Path("out", name).open("rb") as file:
            return read_areas(open_workbook(file, data_only=True), areas)
    except Exception as error:
        print(f"{name}: {error!r}")
        return None


if __name__ == "__main__":
    _recalculate()
