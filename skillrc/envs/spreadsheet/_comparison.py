"""The official rules: which cells count, and when two of them are the same."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillrc.envs.spreadsheet._inside.cells import Area, Cell, open_workbook, read_areas

VERSION = 1
"""Part of the grading. Raise it when the reading, recalculation or comparison changes a score."""
Values = Sequence[Sequence[Cell] | None]

_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d{0,6})(?::([A-Z]{1,3})([1-9]\d{0,6}))?")
_MOST_CELLS = 1_000_000
_MOST_NAMED = 5


class UnscorableError(ValueError):
    """Its message is the reason, in words that follow "as"."""


@dataclass(frozen=True)
class Answer:
    areas: Sequence[Area]
    values: Values

    @classmethod
    def of(cls, golden: bytes, position: str) -> "Answer":
        """With the values that Excel left in the file."""
        workbook = open_workbook(io.BytesIO(golden), data_only=True)
        areas = [_area(part, workbook.sheetnames[0]) for part in position.split(",")]
        if sum((r - l + 1) * (b - t + 1) for _, l, t, r, b in areas) > _MOST_CELLS:  # noqa: E741
            raise UnscorableError(f"the answer position has over {_MOST_CELLS:,} cells")
        values = read_areas(workbook, areas)
        if None in values:
            raise UnscorableError("the golden workbook lacks the answer position's sheet")
        return cls(areas, values)

    def fault(self, given: Values) -> str | None:
        """Names the first cells that differ. None if all agree."""
        differences = list(self._differences(given))
        if not differences:
            return None
        more = len(differences) - _MOST_NAMED
        rest = f"; and {more:,} more cell(s) differ" if more > 0 else ""
        return f"{'; '.join(differences[:_MOST_NAMED])}{rest}."

    def _differences(self, given: Values) -> Iterator[str]:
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
