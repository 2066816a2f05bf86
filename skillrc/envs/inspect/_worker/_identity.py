"""Hashes of a task's parts that are the same in every process and every folder."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task
from inspect_ai._util.registry import REGISTRY_INFO, REGISTRY_PARAMS
from inspect_ai.dataset import Sample
from pydantic_core import to_jsonable_python

from skillrc._base.hashing import digest

_LIMITS = ("message_limit", "token_limit", "turn_limit", "time_limit", "working_limit")
_MEDIA = ("image", "audio", "video", "document")
_LONGEST_PATH = 1000


def content_hash(sample: Sample, home: Path) -> str:
    given = _plain(sample.input)
    for message in given if isinstance(given, list) else ():
        for part in message["content"] if isinstance(message["content"], list) else ():
            part |= {kind: _file_or_text(part[kind], home) for kind in _MEDIA if kind in part}
    files = {name: _file_or_text(source, home) for name, source in (sample.files or {}).items()}
    setup = _file_or_text(sample.setup, home)
    return digest(given, sample.choices, files, setup, _sandbox(sample.sandbox, home))


def grading_hash(sample: Sample) -> str:
    """If a solver shows the metadata too, the prompt changes, and no stored reply fits it."""
    return digest(sample.target, _plain(sample.metadata))


def solver_hash(task: Task, home: Path) -> str:
    limits = [getattr(task, name) for name in _LIMITS]
    config = task.config.model_dump(mode="json", exclude_none=True)
    steps = [_step(task.setup, home), _step(task.solver, home)]
    return digest(steps, config, limits, _sandbox(task.sandbox, home))


def scorer_hash(task: Task, scorer: object, code: Iterable[Path], home: Path) -> str:
    """With all the task's code, since a scorer or a tool may call any of it."""
    files = sorted(_file_hash(path) for path in set(code) if path.is_file())
    return digest(_step(scorer, home), files, task.version, inspect_ai.__version__)


def own_code(modules: Iterable[str]) -> list[Path]:
    """The files of those modules that are not installed."""
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in modules)
    return [
        path
        for path in (Path(file) for file in files if isinstance(file, str))
        if not {"site-packages", "dist-packages"} & {*path.parts}
        and not path.is_relative_to(Path(inspect.__file__).parent)
    ]


def _step(step: Any, home: Path) -> Any:
    if step is None:
        return None
    if isinstance(steps := getattr(step, "steps", step), Sequence):
        return [_step(it, home) for it in steps]
    source = None
    with suppress(OSError, TypeError, AttributeError):
        # An upgrade of Inspect only calls for playing the stored replies again.
        if not inspect.unwrap(step).__module__.startswith("inspect_ai."):
            source = inspect.getsource(step)
    name = getattr(getattr(step, REGISTRY_INFO, None), "name", None)
    return [name, _with_templates(_plain(getattr(step, REGISTRY_PARAMS, None)), home), source]


def _with_templates(value: Any, home: Path, key: str = "") -> Any:
    """Inspect takes a template as text, or as the name of a file."""
    if isinstance(value, dict):
        return {name: _with_templates(it, home, name) for name, it in value.items()}
    if isinstance(value, list):
        return [_with_templates(it, home) for it in value]
    return _file_or_text(value, home) if key.endswith("template") else value


def _sandbox(spec: Any, home: Path) -> Any:
    return spec and [spec.type, _file_or_text(_plain(spec.config), home)]


def _plain(value: object) -> Any:
    return _without_ids(
        to_jsonable_python(value, exclude_none=True, bytes_mode="hex", fallback=_described)
    )


def _described(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def _without_ids(value: Any) -> Any:
    """Inspect gives each message a random one."""
    if isinstance(value, list):
        return [_without_ids(it) for it in value]
    if not isinstance(value, dict):
        return value
    random = ("id", "tool_call_id") if {"role", "function"} & value.keys() else ()
    return {key: _without_ids(it) for key, it in value.items() if key not in random}


def _file_or_text(value: Any, home: Path) -> Any:
    """Inspect takes either in the same field."""
    if isinstance(value, str) and 0 < len(value) < _LONGEST_PATH:
        with suppress(OSError, ValueError):
            if (path := home / value).is_dir():
                files = (it for it in path.rglob("*") if it.is_file())
                return {str(it.relative_to(path)): _file_hash(it) for it in files}
            if path.is_file():
                return _file_hash(path)
    return value


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
