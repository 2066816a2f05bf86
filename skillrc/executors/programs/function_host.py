"""Run as a script: calls the user's function on the prompt from standard input, and reports.

Without a place to report to, it only loads the function.
"""

import importlib
import importlib.util
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any


def _main(project: str, module: str, name: str, model: str = "", report: str = "") -> None:
    function = getattr(_load(Path(project), module), name)
    signature = inspect.signature(function)
    offered = {"folder": Path.cwd(), "model": model or None}
    wanted = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind("", **wanted)
    except TypeError as error:
        sys.exit(f"It should take the prompt, and may take folder and model ({error}).")
    if not report:
        return
    result = function(sys.stdin.buffer.read().decode(), **wanted)
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    told = {} if result is None else result if isinstance(result, dict) else {"answer": str(result)}
    whole = {"answer": "", **_written_so_far(Path(report)), **told}
    Path(report).write_text(json.dumps(whole, default=str))


def _written_so_far(report: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(report.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _load(project: Path, module: str) -> Any:
    if not module.endswith(".py"):
        sys.path.insert(0, str(project))
        return importlib.import_module(module)
    file = project / module
    sys.path.insert(0, str(file.parent))
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec
    assert spec.loader
    loaded = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, loaded)
    spec.loader.exec_module(loaded)
    return loaded


if __name__ == "__main__":
    _main(*sys.argv[1:])
    sys.stdout.flush()
    # A thread that the function left behind would hold the run until its time limit.
    os._exit(0)
