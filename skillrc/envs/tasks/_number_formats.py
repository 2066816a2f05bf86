"""Finds each cell's number format in an xlsx file.

Calamine does not tell it, and openpyxl takes several times as long as all the rest of a load.
"""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

UNKNOWN = "unknown"
# Those of ECMA-376's built-in formats that `displayed` can show. Others differ between computers.
_BUILT_IN = {
    **{"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00"},
    **{"9": "0%", "10": "0.00%", "15": "d-mmm-yy", "16": "d-mmm", "17": "mmm-yy", "49": "@"},
}
_CELL = re.compile(rb"""<(?:\w+:)?c\s(?![^>]*\bt=["'](?:s|inlineStr|str)["'])([^>]*)>""")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")
_STYLE = re.compile(rb"""\bs=["'](\d+)""")

Codes = dict[tuple[int, int], str]


def number_formats(raw: bytes, sheet: str) -> tuple[Codes, str]:
    """The formats by row and column, from 0, and that of all other cells."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            cells = _part_of(archive, sheet)
            styles = _styles(archive)
            if set(styles) <= {"General", "@"}:
                return {}, "General"
            return _codes(archive.read(cells), styles), UNKNOWN
    except (zipfile.BadZipFile, ElementTree.ParseError, LookupError):
        return {}, UNKNOWN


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


def _codes(xml: bytes, styles: list[str]) -> Codes:
    codes = {}
    for attributes in _CELL.findall(xml):
        if reference := _REFERENCE.search(attributes):
            column = 0
            for letter in reference[1]:
                column = column * 26 + letter - ord("A") + 1
            style = _STYLE.search(attributes)
            codes[int(reference[2]) - 1, column - 1] = styles[int(style[1]) if style else 0]
    return codes
