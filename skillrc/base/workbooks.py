"""Reads a workbook's cells as a spreadsheet displays them."""

import calendar
import datetime
import io
import posixpath
import re
import zipfile
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from skillrc.base.errors import InputError, suggest
from skillrc.base.text import cell_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_MOST_CELLS = 20_000_000
_LITERAL = r'(?:"[^"]*"|\\.|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##|#*)(0+)(?:\.(0+))?(%?)({_LITERAL})")
# A currency and its country, as in [$€-407].
_CURRENCY = re.compile(r"\[\$([^-\]]+)(?:-[0-9A-Fa-f]{1,4}|-[a-z]{2}-[A-Z]{2})?\]")
_DATE_PART = re.compile(r'yyyy|yy|m{1,4}|dd?(?!d)|"[^"]*"|\\.|[-/., ]', re.IGNORECASE)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
# Those of ECMA-376's built-in formats that `_displayed` can show. Others differ between computers.
_BUILT_IN = {
    **{"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00"},
    **{"9": "0%", "10": "0.00%", "15": "d-mmm-yy", "16": "d-mmm", "17": "mmm-yy", "49": "@"},
}
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?![^>]*\bt=["'](?:s|inlineStr|str)["'])([^>]*)>""")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")
_STYLE = re.compile(rb"""\bs=["'](\d+)""")
_UNKNOWN_FORMAT = "unknown"

Unsure = tuple[int, int, object, str]
"""The row number, column, value and format of a cell whose display is not known."""


def read_sheets(path: Path, raw: bytes, only: str | None) -> dict[str, "CalamineSheet"]:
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


def as_displayed(
    path: Path, raw: bytes, sheet: "CalamineSheet"
) -> tuple[list[list[str]], list[Unsure]]:
    """Each cell as a spreadsheet shows it. A merged cell's value fills the rows that it spans."""
    if (sheet.total_height + 1) * (sheet.total_width + 1) > _MOST_CELLS:
        raise InputError(
            f"{path} spans over {_MOST_CELLS:,} cells. Delete those far from the rest."
        )
    codes, usual = _number_formats(raw, sheet.name)
    rows: list[list[str]] = []
    unsure: list[Unsure] = []
    for row, cells in enumerate(sheet.to_python(skip_empty_area=False)):
        texts = []
        for column, value in enumerate(cells):
            if isinstance(value, str):
                texts.append(value.replace("\r\n", "\n"))
            elif isinstance(value, bool):
                texts.append(str(value).upper())
            else:
                code = codes.get((row, column), usual)
                if (text := _displayed(value, code)) is None:
                    unsure.append((row + 1, column, value, code))
                texts.append(cell_text(value) if text is None else text)
        rows.append(texts)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for texts in rows[top + 1 : bottom + 1]:
            texts[left : left + 1] = rows[top][left : left + 1]
    return rows, unsure


@lru_cache(maxsize=1 << 12, typed=True)
def _displayed(value: object, code: str) -> str | None:
    """The text that this number format gives, or None if we cannot be sure of it."""
    if isinstance(value, datetime.date):
        return _date(value, code.removesuffix(";@"))
    if not isinstance(value, int | float):
        return None
    # A spreadsheet keeps 15 digits, so a longer whole number is no longer what was typed.
    if abs(value) >= 1e15:
        return None
    number = Decimal(f"{value:.15g}")
    if code.lower() in ("general", "@"):
        return f"{number:f}"
    if (match := _NUMBER.fullmatch(_CURRENCY.sub(r'"\1"', code))) is None:
        return None
    before, grouping, whole, decimals, percent, after = match.groups("")
    if "," in grouping and len(whole) > 1:
        return None
    number = _EXACT.quantize(number * (100 if percent else 1), Decimal(1).scaleb(-len(decimals)))
    digits, point, fraction = format(abs(number), ",f" if "," in grouping else "f").partition(".")
    body = f"{digits.zfill(len(whole))}{point}{fraction}{percent}"
    return f"{'-' * (number < 0)}{_literal(before)}{body}{_literal(after)}".strip()


def _date(day: datetime.date, code: str) -> str | None:
    parts = _DATE_PART.findall(code)
    if "".join(parts) != code:
        return None
    fields = {
        "yyyy": f"{day.year}",
        "yy": f"{day.year % 100:02}",
        "mmmm": calendar.month_name[day.month],
        "mmm": calendar.month_abbr[day.month],
        "mm": f"{day.month:02}",
        "m": f"{day.month}",
        "dd": f"{day.day:02}",
        "d": f"{day.day}",
    }
    return "".join(fields.get(part.lower()) or _literal(part) for part in parts)


def _literal(code: str) -> str:
    return re.sub(r'"([^"]*)"|\\(.)', lambda match: match[1] or match[2] or "", code)


def _number_formats(raw: bytes, sheet: str) -> tuple[dict[tuple[int, int], str], str]:
    """The number formats by row and column, from 0, and that of all other cells.

    Calamine does not give them. openpyxl fails on strict xlsx, and calls unknown formats General.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            cells = _part_of(archive, sheet)
            styles = _styles(archive)
            if set(styles) <= {"General", "@"}:
                return {}, "General"
            return _codes(archive.read(cells), styles), _UNKNOWN_FORMAT
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError):
        return {}, _UNKNOWN_FORMAT


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entry = {it.get("name"): it.attrib for it in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    target = {it.get("Id"): it.attrib["Target"] for it in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _styles(archive: zipfile.ZipFile) -> list[str]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    custom = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {it.attrib["numFmtId"]: it.attrib["formatCode"] for it in custom}
    numbers = [it.get("numFmtId", "0") for it in styles.iterfind("{*}cellXfs/{*}xf")]
    return [codes.get(it, f"built-in {it}") for it in numbers]


def _codes(xml: bytes, styles: list[str]) -> dict[tuple[int, int], str]:
    codes = {}
    for attributes in _CELL.findall(xml):
        if reference := _REFERENCE.search(attributes):
            column = 0
            for letter in reference[1]:
                column = column * 26 + letter - ord("A") + 1
            style = _STYLE.search(attributes)
            codes[int(reference[2]) - 1, column - 1] = styles[int(style[1]) if style else 0]
    return codes
