"""Reads YAML, with its values as they are written."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from skillrc.base.errors import InputError
from skillrc.base.files import read_text

_LIMIT_MB = 20
_MOST_VALUES = 2_000_000


class _Loader(yaml.SafeLoader):
    """Has only JSON's types, so that `no`, `007` and `1.10` stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _type, _pattern in {
    "null": "null|~|",
    "bool": "true|false",
    "int": "0|-?[1-9][0-9]{0,17}",
    "float": r"-?(0|[1-9][0-9]{0,6})\.[0-9]{0,7}[1-9]",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_type}", re.compile(f"({_pattern})$"), None)


def read_document(path: Path) -> Any:
    return parse_document(read_text(path, "file of tasks", limit_mb=_LIMIT_MB), str(path))


def parse_document(text: str, name: str) -> Any:
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"Line {mark.line + 1 if mark else 1} of {name} cannot be read as YAML "
            f"({getattr(error, 'problem', 'it is nested too deeply, or is no text')}). Mend it."
        ) from None
    # A few aliases can stand for endless values.
    values = [document]
    for value in values:
        if isinstance(value, list | dict):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > _MOST_VALUES:
            raise InputError(f"{name} has over {_MOST_VALUES:,} values. Save the tasks as JSONL.")
    return document
