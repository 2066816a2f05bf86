"""Front matter tells an agent when to load a skill, and is no part of what is loaded."""

import re

_FENCED = re.compile(r"\s*^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^[\"']?([\w-]+)[\"']?[ \t]*:", re.MULTILINE)
_USUAL_KEYS = {"name", "description", "globs", "alwaysApply", "applyTo", "paths"}


def without_front_matter(text: str) -> tuple[str, list[str]]:
    """The text with its front matter blanked, so that lines keep their numbers, and its keys.

    It is told by its shape, since Cursor's `globs: **/*` and many descriptions are not YAML.
    """
    found = _FENCED.match(text)
    if not found:
        return text, []
    lines = [line for line in found[1].split("\n") if line.strip() and line[0] not in " \t#-"]
    keys = _KEY.findall(found[1])
    is_usual = bool(lines and keys and _KEY.match(lines[0]) and keys[0] in _USUAL_KEYS)
    if found[1].strip() and not (is_usual or 0 < len(keys) == len(lines)):
        return text, []
    return "\n" * found[0].count("\n") + text[found.end() :], keys
