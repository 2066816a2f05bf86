"""CPU time to load a file of tasks, against a bare read of it in the same run.

python -m benchmarks.task_loading [--tasks 100000] [--formats csv jsonl json parquet xlsx]
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell
from python_calamine import CalamineWorkbook

from skillrc.envs.tasks.environment import OwnTasks

TEMPLATE = "Subject: {{ category }}\n{% if hint %}Hint: {{ hint }}\n{% endif %}{{ question }}"
BARE: dict[str, Callable[[Path], object]] = {
    "csv": lambda path: list(csv.DictReader(path.read_text().splitlines())),
    "jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "json": lambda path: json.loads(path.read_text()),
    "parquet": lambda path: pl.read_parquet(path).to_dicts(),
    "xlsx": lambda path: CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python(),
}


def made_up(count: int) -> pl.DataFrame:
    draw = random.Random(0)
    words = [f"word{n}" for n in range(1000)]
    return pl.DataFrame(
        {
            "id": f"task-{n}",
            "question": " ".join(draw.choices(words, k=25)) + ", or not?",
            "answer": f"{draw.randrange(1000):03}",
            "category": draw.choice(words[:8]),
            "hint": draw.choice(words),
        }
        for n in range(count)
    )


def save(table: pl.DataFrame, path: Path) -> None:
    if path.suffix != ".xlsx":
        getattr(table, f"write_{path.suffix[1:].replace('jsonl', 'ndjson')}")(path)
        return
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(table.columns)
    for key, question, answer, *rest in table.rows():
        number = WriteOnlyCell(sheet, int(answer))
        number.number_format = "000"
        sheet.append([key, question, number, *rest])
    book.save(path)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", choices=BARE, default=list(BARE))
    options = parser.parse_args()
    table = made_up(options.tasks)
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats:
            save(table, path := Path(folder, f"tasks.{kind}"))
            bare = cpu_seconds(partial(BARE[kind], path))
            plain = cpu_seconds(OwnTasks(path=str(path)).tasks)
            full = cpu_seconds(OwnTasks(path=str(path), prompt=TEMPLATE, split="test").tasks)
            print(
                f"{kind}: bare {bare:.2f} s; loaded {plain:.2f} s ({plain / bare:.1f}x); "
                f"with a template and a split {full:.2f} s ({full / bare:.1f}x)"
            )


if __name__ == "__main__":
    main()
