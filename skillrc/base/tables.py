"""What the readers of outcomes and of tasks share."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from skillrc.base.errors import InputError, suggest

if TYPE_CHECKING:
    import polars as pl
    from python_calamine import CalamineSheet

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_MAGIC = b"PAR1"
SEPARATORS = ",;\t|"
TITLE_ROWS = 50
"""How far down a header is looked for."""
BLANKS = " \t\r\n\xa0\u202f\u200b\ufeff"


def parquet_frame(path: Path, raw: bytes) -> "pl.DataFrame":
    import polars as pl

    try:
        return pl.read_parquet(raw)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again.") from None


def workbook_sheets(path: Path, raw: bytes, only: str | None) -> dict[str, "CalamineSheet"]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if only and only not in book.sheet_names:
            raise InputError(f"{path} has no sheet {only}. {suggest(only, book.sheet_names)}")
        names = [only] if only else book.sheet_names
        return {name: book.get_sheet_by_name(name) for name in names}
    except CalamineError as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}). Save it again."
        ) from None
