"""The prompts and observations of a spreadsheet task."""

import io
import re
import signal
import unicodedata
from itertools import islice
from typing import Any

from skillrc.envs.spreadsheet.dataset import Problem
from skillrc.envs.spreadsheet.workbooks import cell_of, open_workbook
from skillrc.sandbox.box import MAX_FILE_MB, MAX_PRINTED_MB, MAX_PROCESSES, Limits, ScriptResult

INPUT, OUTPUT = "input.xlsx", "output.xlsx"
NO_CODE = "Nothing was run. Put a whole script in one ```python block."
_STOPPED = "The script was stopped at the limit of"
CUT_OFF = "Nothing was run, as the reply was cut off by the token limit. Write less."
ONLY_FIRST = "Only your reply's first script was run."

_ROWS, _COLUMNS, _SHEETS, _ROWS_SEARCHED = 6, 30, 20, 1000
_MAX_PREVIEW, _MAX_PRINTED = 12_000, 4000
_RULES = """\
You edit Excel workbooks by writing Python. Reply with one script in a ```python block. It is run, \
and you see what it prints. You have {turns} turn(s).

- The workbook is input.xlsx. Save the edited workbook as output.xlsx. The first script that \
creates that file ends the task, even if it then fails, so look at the data and test your logic \
before you save.
- Each script starts afresh, without the variables or files of earlier ones. It has openpyxl and \
pandas, no network, {seconds:g} seconds and {memory_mb} MB.
- The values at the answer position are checked, after LibreOffice has recalculated all formulas. \
A position without a sheet is on the first sheet. The request may speak of formulas or VBA, but \
those values are what counts.
- Your last script may also be run on other workbooks of the same layout.

An example:

Request: Put each order's total, quantity times price, in column D. A dash means none were sold.
Answer position: 'Orders'!D2:D4

[Your reply]
```python
import openpyxl
sheet = openpyxl.load_workbook("input.xlsx")["Orders"]
print(list(sheet.values))
```
[Result]
[('Item', 'Quantity', 'Price', 'Total'), ('Ink', 2, 4.5, None), ('Tape', '-', 3, None), \
('Glue', 5, 2, None)]
output.xlsx was not saved.

[Your reply]
```python
import openpyxl
workbook = openpyxl.load_workbook("input.xlsx")
for _, quantity, price, total in workbook["Orders"]["A2:D4"]:
    total.value = 0 if quantity.value == "-" else quantity.value * price.value
workbook.save("output.xlsx")
```
[Result]
output.xlsx was saved.

Your own task comes in the next message."""


def briefing(turns: int, limits: Limits) -> str:
    return _RULES.format(turns=turns, **vars(limits))


def opening(problem: Problem) -> str:
    workbook = open_workbook(
        io.BytesIO(problem.cases[0].given.read()), read_only=True, data_only=True
    )
    sheets = workbook.worksheets
    previews = [
        _preview(sheet, _MAX_PREVIEW // len(sheets[:_SHEETS])) for sheet in sheets[:_SHEETS]
    ]
    if len(sheets) > _SHEETS:
        previews.append(f"There are {len(sheets) - _SHEETS} more sheet(s).")
    head = f"Request: {problem.instruction}\nKind: {problem.kind}"
    return "\n\n".join([f"{head}\nAnswer position: {problem.position}", *previews])


def exchange(reply: str, observation: str, turns_left: int) -> str:
    return f"\n\n[Your reply]\n{reply}\n[Result]\n{observation}\n{turns_left} turn(s) left."


def observation_of(ran: ScriptResult, limits: Limits) -> str:
    """What the model is told of a run. A stopped script's output varies, so it is left out."""
    if ran.stopped == "result":
        return f"{OUTPUT} was not taken: it must be a plain file of at most {MAX_FILE_MB} MB."
    if ran.stopped:
        limit = {
            "time": f"{limits.seconds:g} seconds",
            "memory": f"{limits.memory_mb} MB of memory",
            "processes": f"{MAX_PROCESSES} processes and threads",
            "output": f"{MAX_PRINTED_MB} MB of printed output",
        }[ran.stopped]
        return f"{_STOPPED} {limit}."
    printed = "".join(filter(_is_shown, ran.printed.rstrip()))
    lines = [_clipped(printed, _MAX_PRINTED)] if printed else []
    if ran.exit_code < 0:
        lines.append(f"The script was ended by a signal: {signal.strsignal(-ran.exit_code)}.")
    elif ran.exit_code:
        lines.append(f"The script failed, with exit code {ran.exit_code}.")
    return "\n".join([*lines, f"{OUTPUT} was {'not ' if ran.result is None else ''}saved."])


def lacked_time_or_memory(observation: str) -> bool:
    """Whether this text tells of such a stop. The text is all that is stored of a run."""
    return bool(re.search(rf"{_STOPPED} \S+ (seconds|MB of memory)", observation))


def _is_shown(character: str) -> bool:
    # Cells are full of no-break spaces, which Python does not count as printable.
    return character.isprintable() or character in "\n\t" or unicodedata.category(character) == "Zs"


def _preview(sheet: Any, most: int) -> str:
    # The size that a file states is often wrong.
    sheet.reset_dimensions()
    rows = (
        [f"{it.coordinate}: {cell_of(it.value)[2]}" for it in row if it.value is not None]
        for row in islice(sheet.iter_rows(), _ROWS_SEARCHED)
    )
    lines = [
        " | ".join(cells[:_COLUMNS] + ["..."] * (len(cells) > _COLUMNS))
        for cells in islice(filter(None, rows), _ROWS)
    ]
    return f"The first rows of {sheet.title!r}:\n" + _clipped("\n".join(lines) or "(empty)", most)


def _clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[... cut ...]\n{text[-(most // 2) :]}"
