"""Loads a task so that it is the same in every process, and lists and hashes its samples."""

import inspect
import itertools
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any
from unittest.mock import patch

import inspect_ai
import numpy as np
from inspect_ai import Task
from inspect_ai._eval.loader import load_tasks
from inspect_ai._eval.task.util import task_run_dir
from inspect_ai._util.registry import (
    REGISTRY_INFO,
    REGISTRY_PARAMS,
    registry_lookup,
    registry_unqualified_name,
)
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.model._model import init_active_model
from inspect_ai.scorer import Scorer
from pydantic_core import to_jsonable_python

from skillrc.base.errors import InputError, suggest
from skillrc.base.hashing import digest, file_hash
from skillrc.envs.inspect.wire import Catalogue, LoadRequest, SampleInfo
from skillrc.envs.inspect.worker.provider import EXECUTOR, Provider

_LIMITS = ("message_limit", "token_limit", "turn_limit", "time_limit", "working_limit")
_MEDIA = ("image", "audio", "video", "document")
_LONGEST_PATH = 1000

_original_seed = random.Random.seed

_DECODING = {"temperature", "max_tokens", "top_p", "top_k", "seed", "reasoning_effort"}
_DECODING |= {"reasoning_tokens", "frequency_penalty", "presence_penalty", "logit_bias"}


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    scorer: tuple[str, Scorer]
    samples: dict[str, Sample]
    catalogue: Catalogue


def load(request: LoadRequest) -> LoadedTask:
    imported = set(sys.modules)
    init_active_model(get_model(EXECUTOR), GenerateConfig())
    with seed_random_generators("load"):
        task, code = _find(request)
    home = Path(task_run_dir(task))
    name, scorer = _choose_scorer(task, request)
    samples, entries = {}, {}
    for sample, entry in _entries(task, request, home):
        if entry.id in entries:
            raise InputError(
                f"{request.task} has two samples with the id {entry.id!r}. Rename one."
            )
        samples[entry.id], entries[entry.id] = sample, entry
    code += _own_code(sys.modules.keys() - imported)
    catalogue = Catalogue(
        samples=entries,
        solver=_solver_hash(task, home),
        scorer=_scorer_hash(task, scorer, code, home),
        message_limit=task.message_limit,
        calls_a_judge=name.startswith("model_graded_"),
        notes=list(_notes(task, request.task)),
    )
    return LoadedTask(task, (name, scorer), samples, catalogue)


@contextmanager
def seed_random_generators(name: str) -> Iterator[None]:
    """Seed the global generators and each new `Random()`, so that arms get the same draws."""
    made = itertools.count()

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        _original_seed(generator, digest(name, next(made)) if a is None else a, version)

    random.seed(name)
    np.random.seed(int(digest(name)[:8], 16))
    with patch.object(random.Random, "seed", seed):
        yield


def _find(request: LoadRequest) -> tuple[Task, list[Path]]:
    """The task, and the files that define it."""
    spec = str(Path(request.task).expanduser()) if request.task.startswith("~") else request.task
    path = Path(spec.rpartition("@")[0] or spec)
    if not path.is_file() and not registry_lookup("task", spec):
        # Inspect only warns when a package of tasks cannot be imported. This raises the cause.
        for package in entry_points(group="inspect_ai", name=spec.partition("/")[0]):
            package.load()
        raise InputError(
            f"There is no file {path}, and no installed task {spec}. Name FILE.py@NAME or "
            "PACKAGE/NAME. For inspect_evals/NAME, first run: pip install inspect-evals"
        )
    tasks = load_tasks([spec], request.args)
    if len(tasks) != 1:
        names = suggest("", [task.name for task in tasks]) if tasks else "Mark one with @task."
        raise InputError(
            f"{path} has {len(tasks)} tasks, and env.task={path}@NAME needs one. {names}"
        )
    if tasks[0].sample_source is not None:
        raise InputError(f"{spec} makes its samples as it runs. A study needs a fixed data set.")
    if path.is_file():
        return tasks[0], [path]
    factory = registry_lookup("task", spec)
    assert callable(factory)
    return tasks[0], [*Path(inspect.getfile(inspect.unwrap(factory))).parent.rglob("*.py")]


def _choose_scorer(task: Task, request: LoadRequest) -> tuple[str, Scorer]:
    scorers: dict[str, Scorer] = {}
    met: Counter[str] = Counter()
    for scorer in task.scorer or ():
        name = registry_unqualified_name(scorer)
        # As Inspect's logs tell two of a kind apart.
        scorers[f"{name}{met[name] or ''}"] = scorer
        met[name] += 1
    if not scorers:
        raise InputError(f"{request.task} has no scorer. Give it one.")
    if request.scorer is None and len(scorers) == 1:
        return scorers.popitem()
    if request.scorer is None or request.scorer not in scorers:
        problem = "several scorers" if request.scorer is None else f"no scorer {request.scorer}"
        raise InputError(
            f"{request.task} has {problem}. Name one with env.scorer. "
            + suggest(request.scorer or "", scorers)
        )
    return request.scorer, scorers[request.scorer]


def _entries(task: Task, request: LoadRequest, home: Path) -> Iterator[tuple[Sample, SampleInfo]]:
    hashed = [(_content_hash(it, home), _grading_hash(it), it) for it in task.dataset]
    met: Counter[str] = Counter()
    for content, grading, sample in sorted(hashed, key=lambda row: row[:2]):
        cluster = name = str(sample.id)
        if sample.id is None:
            # Inspect would number it by its position, which a new sample or a shuffle changes.
            cluster = content[:12]
            met[cluster] += 1
            sample.id = name = cluster if met[cluster] == 1 else f"{cluster}-{met[cluster]}"
        target = sample.target if isinstance(sample.target, str) else next(iter(sample.target), "")
        given = sample.input
        sandbox = sample.sandbox or task.sandbox
        entry = SampleInfo(
            id=name,
            content=content,
            grading=grading,
            family=_label(sample, "family", request.family) or "all",
            cluster=_label(sample, "cluster", request.cluster) or cluster,
            opening=given if isinstance(given, str) else "\n\n".join(it.text for it in given),
            solution=(f"ANSWER: {target}" if sample.choices else target) if target else None,
            in_container=sandbox is not None and sandbox.type != "local",
        )
        yield sample, entry


def _label(sample: Sample, setting: str, key: str | None) -> str | None:
    if key is None:
        return None
    metadata = sample.metadata or {}
    if metadata.get(key) in (None, ""):
        others = suggest(key, metadata) if metadata else f"Leave env.{setting} out."
        raise InputError(f"env.{setting}={key} is not in sample {sample.id}'s metadata. {others}")
    return str(metadata[key])


def _notes(task: Task, spec: str) -> Iterator[str]:
    if task.model:
        yield f"{spec} names the model {task.model.name}. The executor played in its place."
    if others := Provider.others - {"judge", task.model.name if task.model else ""}:
        yield f"{spec} names {', '.join(sorted(others))}. The judge took any call to them."
    if decoding := task.config.model_dump(include=_DECODING, exclude_none=True):
        asked = ", ".join(f"{name}={value}" for name, value in decoding.items())
        yield f"{spec} asks for {asked}. The executor's own decoding settings were used instead."
    if (task.epochs or 1) > 1:
        yield f"{spec} asks for {task.epochs} epochs. Here, repeats=N sets that."
    if task.cost_limit is not None:
        yield f"{spec} limits each sample's cost. That limit was not applied."


# Hashes that are the same in every process and every folder


def _content_hash(sample: Sample, home: Path) -> str:
    given = _as_json(sample.input)
    for message in given if isinstance(given, list) else ():
        for part in message["content"] if isinstance(message["content"], list) else ():
            part |= {kind: _file_or_text(part[kind], home) for kind in _MEDIA if kind in part}
    files = {name: _file_or_text(source, home) for name, source in (sample.files or {}).items()}
    setup = _file_or_text(sample.setup, home)
    return digest(given, sample.choices, files, setup, _sandbox(sample.sandbox, home))


def _grading_hash(sample: Sample) -> str:
    """Hash the target and metadata. If a solver shows those, the prompt changes as well."""
    return digest(sample.target, _as_json(sample.metadata))


def _solver_hash(task: Task, home: Path) -> str:
    limits = [getattr(task, name) for name in _LIMITS]
    config = task.config.model_dump(mode="json", exclude_none=True)
    steps = [_step(task.setup, home), _step(task.solver, home)]
    return digest(steps, config, limits, _sandbox(task.sandbox, home))


def _scorer_hash(task: Task, scorer: object, code: Iterable[Path], home: Path) -> str:
    """Hash the scorer and all of the task's code, since a scorer or a tool may call any of it."""
    files = sorted(file_hash(path) for path in set(code) if path.is_file())
    return digest(_step(scorer, home), files, task.version, inspect_ai.__version__)


def _own_code(modules: Iterable[str]) -> list[Path]:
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
    return [name, _with_templates(_as_json(getattr(step, REGISTRY_PARAMS, None)), home), source]


def _with_templates(value: Any, home: Path, key: str = "") -> Any:
    """Replace each template that is given as a file's name by the hash of that file."""
    if isinstance(value, dict):
        return {name: _with_templates(it, home, name) for name, it in value.items()}
    if isinstance(value, list):
        return [_with_templates(it, home) for it in value]
    return _file_or_text(value, home) if key.endswith("template") else value


def _sandbox(spec: Any, home: Path) -> Any:
    return spec and [spec.type, _file_or_text(_as_json(spec.config), home)]


def _as_json(value: object) -> Any:
    return _without_ids(
        to_jsonable_python(value, exclude_none=True, bytes_mode="hex", fallback=_fallback_json)
    )


def _fallback_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def _without_ids(value: Any) -> Any:
    """Drop the random ids that Inspect gives to messages and tool calls."""
    if isinstance(value, list):
        return [_without_ids(it) for it in value]
    if not isinstance(value, dict):
        return value
    random = ("id", "tool_call_id") if {"role", "function"} & value.keys() else ()
    return {key: _without_ids(it) for key, it in value.items() if key not in random}


def _file_or_text(value: Any, home: Path) -> Any:
    """The hash of the file or folder that the value names, or else the value itself."""
    if isinstance(value, str) and 0 < len(value) < _LONGEST_PATH:
        with suppress(OSError, ValueError):
            if (path := home / value).is_dir():
                files = (it for it in path.rglob("*") if it.is_file())
                return {str(it.relative_to(path)): file_hash(it) for it in files}
            if path.is_file():
                return file_hash(path)
    return value
