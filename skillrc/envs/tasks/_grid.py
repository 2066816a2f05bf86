"""Finds the header in rows of text cells, and names the cells below it."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from skillrc._base.errors import InputError
from skillrc._base.tables import BLANKS, TITLE_ROWS
from skillrc.envs.tasks._table import Table, shown, squashed

Grid = Iterator[tuple[int, list[str]]]
"""Every row's cells, after the line that it starts on."""


def find_header(
    top: Sequence[Sequence[str]], known: Collection[str]
) -> tuple[tuple[int, int], int]:
    """How well the likeliest row serves as the header, and its place among the rows."""
    best, widest = ((0, 0), 0), 0
    for place, row in enumerate(top):
        names = [squashed(cell) for cell in row if cell.strip(BLANKS)]
        hits = len({name for name in names if name in known})
        # One known word in a row no wider than those above is a task's text, and no heading.
        if (hits > max(best[0][0], 1)) or (len(names) > widest and not best[0][0]):
            best = (hits, len(names)), place
        widest = max(widest, len(names))
        if best[0][0] > 1:
            break
    return best


def from_grid(name: str, grid: Grid, known: Collection[str]) -> Table:
    top = list(itertools.islice(grid, TITLE_ROWS))
    place = find_header([cells for _, cells in top], known)[1]
    header = top[place][1] if top else []
    headings = [cell.strip(BLANKS) or f"column {n}" for n, cell in enumerate(header, start=1)]
    width = len(headings)
    if len(set(headings)) < width:
        twice = next(it for it in headings if headings.count(it) > 1)
        raise InputError(f"{name} has two columns named {shown(twice)}. Rename one.")
    rows, numbers, lines = [], [], []
    body = itertools.chain(top[place + 1 :], grid)
    for number, (line, cells) in enumerate(body, start=place + 2):
        if cells == header or not "".join(cells).strip(BLANKS):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip(BLANKS):
                raise InputError(
                    f"Line {line} of {name} has more fields than the header. Put quotes around "
                    "any value that holds the separator."
                )
            cells = (cells + [""] * width)[:width]
        rows.append(dict(zip(headings, cells, strict=True)))
        numbers.append(number)
        lines.append(line)
    titled = any("".join(cells).strip(BLANKS) for _, cells in top[:place])
    notes = [f"The task file's header is row {place + 1}. What is above it was not read."] * titled
    where = f"its header, row {place + 1}"
    return Table(name, headings, rows, numbers, "row", lines, where, flat=True, notes=notes)
