"""Run as a script, sealed: calls a user's grader once, and writes its result or its crash."""

import importlib
import importlib.util
import json
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def _call(folder: str, source: str, name: str, settings: Any, arguments: dict[str, Any]) -> Any:
    sys.path.append(folder)
    if source.endswith(".py"):
        spec = importlib.util.spec_from_file_location("_user_grader", source)
        assert spec
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        exec(compile(Path(source).read_bytes(), source, "exec", dont_inherit=True), vars(module))
    else:
        module = importlib.import_module(source)
    found = getattr(module, name)
    if settings is None:
        result = found(**arguments)
    else:
        result = found.model_validate(settings).grade(*arguments.values())
    if hasattr(result, "__await__"):
        import asyncio

        result = asyncio.run(asyncio.wait_for(result, None))
    return result


def _plain(value: Any) -> Any:
    """What JSON can hold of a NumPy scalar, a Decimal, a mapping or a `Grade`."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return value.item()
    if hasattr(value, "as_integer_ratio"):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    return vars(value) if type(value).__name__ == "Grade" else str(value)


def _main(job: Path, report: Path) -> None:
    content = job.read_bytes()
    # It holds the answers.
    job.unlink()
    try:
        told = {"result": _call(**pickle.loads(content))}
    except BaseException as error:
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"line {frame.lineno} of {Path(frame.filename).name}"
        told = {"crash": f"({type(error).__name__}: {str(error)[:300]}), at {place}"}
    report.write_text(json.dumps(told, default=_plain, skipkeys=True))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
    # A thread that the grader left behind would hold the run until its time limit.
    os._exit(0)
