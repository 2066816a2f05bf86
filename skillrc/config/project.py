"""A project file: the overrides of `skillrc run`, kept in YAML."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from skillrc.base.errors import InputError
from skillrc.base.files import read_text
from skillrc.config.arguments import GROUPS, literal
from skillrc.config.conf import CONF

FILE = "skillrc.yaml"
FORMAT = 1
_LEVELS = (*GROUPS, "skill", "method")
_DEFAULTS = {"executor": "gpt", "env": "alfworld"}
_DEEPEST = 8


def with_project(arguments: Sequence[str]) -> list[str]:
    """Moves to the project's folder, if there is one, and puts its overrides before these."""
    named = arguments[:1] if arguments and _is_a_path(arguments[0]) else []
    path = Path(os.path.expanduser(named[0] if named else FILE))  # noqa: PTH111
    if not named and not path.is_file():
        return list(arguments)
    path = path / FILE if path.is_dir() else path
    own, given = read_project(path), arguments[len(named) :]
    replaced = {key: value for key, _, value in (it.lstrip("+~").partition("=") for it in given)}

    print(f"Settings come from {path}.", file=sys.stderr)
    if path.parent.resolve() != Path.cwd():
        print(f"Paths are relative to {path.parent.resolve()}.", file=sys.stderr)
        os.chdir(path.parent)
    return [*_standing(own, replaced), *given]


def output_dir(folder: Path) -> Path:
    """Where `skillrc run` in that folder puts its studies."""
    settings = read_project(folder / FILE) if (folder / FILE).is_file() else {}
    return folder / os.path.expanduser(settings.get("output_dir", "outputs"))  # noqa: PTH111


def study_named(name: str) -> str:
    """The folder of the project's study of that name. Any other source stays as it is."""
    with suppress(OSError):
        path = Path(os.path.expanduser(name))  # noqa: PTH111
        if not (path.is_file() or (path / "plans").is_dir()):
            named = output_dir(Path()) / path
            return str(named) if (named / "plans").is_dir() else name
    return name


def _standing(own: Mapping[str, str], replaced: Mapping[str, str]) -> Iterator[str]:
    """Drops the project's settings of an executor or environment that the command replaces."""
    has_no_arms = "method" in replaced or replaced.get("experiment") in ("evolve", "attribute")
    for key, value in own.items():
        if key in replaced or (has_no_arms and key == "content"):
            continue
        if key == "temperature":
            # An experiment may name executors of its own.
            if not _levels("experiment", own, replaced):
                yield from _temperatures(value, own, replaced)
            continue
        group, dot, rest = key.partition(".")
        if group == "stop" and (has_no_arms or replaced.get("stop.verdicts") == "null"):
            continue
        if group == "executors" and rest.partition(".")[0] not in _levels(
            "executor", own, replaced
        ):
            continue
        theirs, asked = _levels(group, own), _levels(group, own, replaced)
        if not dot or not theirs or asked <= theirs:
            yield f"{key}={value}"
        elif group == "executor":
            yield from (f"executors.{name}.{rest}={value}" for name in sorted(theirs & asked))


def _temperatures(value: str, own: Mapping[str, str], replaced: Mapping[str, str]) -> Iterator[str]:
    """Sets it for each executor that has one, and is given no other. An agent program has none."""
    others = {key: it for key, it in own.items() if key != "temperature"}
    given = {*replaced, *(it.partition("=")[0] for it in _standing(others, replaced))}
    for name in sorted(filter(_has_a_temperature, _levels("executor", own, replaced))):
        if given.isdisjoint(("executor.temperature", key := f"executors.{name}.temperature")):
            yield f"{key}={value}"


def _has_a_temperature(executor: str) -> bool:
    file = CONF / "executor" / f"{executor}.yaml"
    level = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    return "temperature" in level or any(map(_has_a_temperature, level.get("defaults", ())))


def _levels(group: str, *settings: Mapping[str, str]) -> set[str]:
    """The levels that the last of these overrides gives a group."""
    named = [it[group] for it in settings if group in it] or [_DEFAULTS.get(group, "")]
    return {level.strip() for level in named[-1].split(",")} - {""}


def read_project(path: Path) -> dict[str, str]:
    """The project file's settings, as overrides."""
    text = read_text(path, "project file", limit_mb=1)
    try:
        # Nodes, since `true` and `007` are text here, and a repeated key must not go unseen.
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"Line {mark.line + 1 if mark else 1} of {path} is not YAML. Write key: value, with "
            "quotes around a value that holds a colon or starts with a brace."
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} holds no settings. Write one a line, as in skill: SKILL.md")
    settings: dict[str, str] = {}
    for key, node in _leaves(root, "", path):
        if key in settings:
            raise InputError(f"Line {node.start_mark.line + 1} of {path} repeats {key}. Keep one.")
        settings[key] = _value(key, node, path)
    if (version := settings.pop("format", str(FORMAT))) != str(FORMAT):
        raise InputError(f"{path} has format {version}, and we read {FORMAT}. Upgrade skillrc.")
    return settings


def _is_a_path(argument: str) -> bool:
    return "=" not in argument and not argument.startswith("-") and not _deletes(argument)


def _deletes(argument: str) -> bool:
    return argument.startswith("~") and not argument.startswith("~/")


def _leaves(node: yaml.MappingNode, prefix: str, path: Path) -> Iterator[tuple[str, yaml.Node]]:
    for name, value in node.value:
        if not isinstance(name, yaml.ScalarNode) or prefix.count(".") > _DEEPEST:
            raise _unreadable(name, path)
        if isinstance(value, yaml.MappingNode):
            yield from _leaves(value, f"{prefix}{name.value}.", path)
        else:
            yield prefix + name.value, value


def _value(key: str, node: yaml.Node, path: Path) -> str:
    if isinstance(node, yaml.ScalarNode):
        text = str(node.value).rstrip("\n")
        return "null" if not node.style and text in ("", "~") else text
    if key in _LEVELS and all(isinstance(it, yaml.ScalarNode) for it in node.value):
        return ",".join(it.value for it in node.value)
    return _nested(node, path, 0)


def _nested(node: yaml.Node, path: Path, depth: int) -> str:
    """A value in Hydra's override syntax."""
    if depth > _DEEPEST:
        raise _unreadable(node, path)
    if isinstance(node, yaml.SequenceNode):
        return f"[{','.join(_nested(it, path, depth + 1) for it in node.value)}]"
    if isinstance(node, yaml.MappingNode):
        pairs = (f"{name.value}:{_nested(it, path, depth + 1)}" for name, it in node.value)
        return f"{{{','.join(pairs)}}}"
    return literal(node.value)


def _unreadable(node: yaml.Node, path: Path) -> InputError:
    return InputError(
        f"Line {node.start_mark.line + 1} of {path} is no plain setting. Put quotes around a "
        "value that starts with a brace."
    )
