"""A project file: the overrides of `skillrc run`, kept in YAML."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from skillrc._base.errors import InputError
from skillrc._base.text_files import read_text
from skillrc.cli._arguments import GROUPS, literal

FILE = "skillrc.yaml"
FORMAT = 1
_LEVELS = (*GROUPS, "skill", "method")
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

    def stands(key: str) -> bool:
        # Another executor has other settings.
        group = key.partition(".")[0]
        changed = group in replaced and own.get(group) not in replaced[group].split(",")
        return key not in replaced and not (group != key and group in own and changed)

    print(f"Settings come from {path}.", file=sys.stderr)
    if path.parent.resolve() != Path.cwd():
        print(f"Paths are relative to {path.parent.resolve()}.", file=sys.stderr)
        os.chdir(path.parent)
    return [*(f"{key}={value}" for key, value in own.items() if stands(key)), *given]


def read_project(path: Path) -> dict[str, str]:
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
    """In Hydra's notation."""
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
