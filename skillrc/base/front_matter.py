"""Reads a skill's front matter as an agent does: only between two rules at the top of the file."""

import re
from contextlib import suppress

import yaml

_FENCED = re.compile(r"\A[\s\ufeff]*+---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"^[\"']?name[\"']?[ \t]*:[ \t]*[\"']?([^\"'#\n]*)", re.MULTILINE)


def head_and_body(text: str) -> tuple[str, str]:
    """The front matter without its rules, which is empty if there is none, and the rest."""
    found = _FENCED.match(text)
    return (found[1], text[found.end() :]) if found else ("", text)


def fields_of(head: str) -> dict[str, object]:
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(fields := yaml.load(head, yaml.BaseLoader), dict):
            return fields
    # Agents also take what is not YAML, such as a description with a colon in it.
    return dict(re.findall(r"^(\w+):[ \t]*[\"']?(.*?)[\"']?\s*$", head, re.MULTILINE))


def declared_name(head: str) -> str | None:
    """The `name` in a skill's front matter."""
    found = _NAME.search(head)
    return found[1].strip() or None if found else None
