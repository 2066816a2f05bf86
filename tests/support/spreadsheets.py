"""Small tasks in SpreadsheetBench's layouts, and scripts that attempt them."""

import asyncio
import io
import json

import openpyxl

from skillrc.agent.coder import Coder
from skillrc.executors import Reply


def workbook(rows, title="Data"):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def write_tasks(root, ids, cases=1):
    """Each asks for twice A1 in B1. A1 is the task's id, plus 100 for each further case."""
    names = ("init", "golden") if cases == 1 else ("input", "answer")
    for task in ids:
        folder = root / "spreadsheet" / str(task)
        folder.mkdir(parents=True)
        for case in range(cases):
            number = task + 100 * case
            for name, row in zip(names, ([number], [number, 2 * number]), strict=True):
                (folder / f"{case + 1}_{task}_{name}.xlsx").write_bytes(workbook([row]))
    entries = [
        {
            "id": task,
            "instruction": f"Double {task}.",
            "spreadsheet_path": f"spreadsheet/{task}",
            "instruction_type": "Cell-Level Manipulation",
            "answer_position": "B1",
        }
        for task in ids
    ]
    (root / "dataset.json").write_text(json.dumps(entries))
    return root


def fenced(code):
    return f"```python\n{code}\n```"


def filling(expression):
    return fenced(
        "import openpyxl\nbook = openpyxl.load_workbook('input.xlsx')\nsheet = book.active\n"
        f"sheet['B1'] = {expression}\nbook.save('output.xlsx')"
    )


class Script:
    """Stands in for an episode's calls."""

    def __init__(self, files, replies):
        self.files, self.replies, self.requests = files, iter(replies), []

    async def ask(self, request):
        self.requests.append(request)
        reply = next(self.replies)
        return Reply(reply) if isinstance(reply, str) else reply


def play(env, folder, *replies):
    """The first task's playthrough, and the requests that it made."""
    calls = Script(folder / "study" / "files" / "episode", replies)
    return asyncio.run(Coder(env).play(env.tasks()[0], (), calls)), calls.requests
