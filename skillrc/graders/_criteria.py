"""Reads a rubric as people write one: as text, as a list, or as JSON in a cell."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

_BULLET = re.compile(r"(?:[-*•]|\d+[.)]) +")
_POINTS = r"([-+\u2212]?\d+(?:\.\d+)?)"
_LEADING_POINTS = re.compile(rf"^\[{_POINTS}(?: ?(?:points?|pts?))?\] *")
_TRAILING_POINTS = re.compile(rf" ?[(\[]{_POINTS} ?(?:points?|pts?)[)\]]\.?$")


@dataclass(frozen=True)
class Criterion:
    text: str
    points: float = 1


def read_rubric(rubric: object) -> tuple[str, list[Criterion]]:
    """Its general guidance and its criteria. `ValueError` says what is wrong with it."""
    if isinstance(rubric, str) and re.match(r'\s*(\[\s*[{"\]]|\{\s*")', rubric):
        try:
            rubric = json.loads(rubric)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it looks like JSON, but is not ({error})") from None
    guidance = ""
    if isinstance(rubric, str):
        guidance, rubric = _split(rubric)
    items = rubric if isinstance(rubric, list | tuple) else [] if rubric is None else [rubric]
    criteria = list(map(_criterion, items))
    if not any(it.points for it in criteria):
        raise ValueError("it has no criterion that is worth any points")
    return guidance, criteria


def _split(text: str) -> tuple[str, list[str]]:
    lines: list[str] = []
    for line in filter(str.strip, text.strip().splitlines()):
        if line[0].isspace() and not _BULLET.match(line.lstrip()):
            lines[-1] += " " + line.strip()
        else:
            lines.append(line.strip())
    bullets = [it[bullet.end() :] for it in lines if (bullet := _BULLET.match(it))]
    if not bullets:
        return "", lines
    return "\n".join(it for it in lines if not _BULLET.match(it)), bullets


def _criterion(item: object) -> Criterion:
    points: object = 1
    text = item
    if isinstance(item, Mapping):
        text, points = item.get("criterion", item.get("text")), item.get("points")
        points = item.get("weight", 1) if points is None else points
    elif isinstance(item, str):
        if found := _LEADING_POINTS.search(item) or _TRAILING_POINTS.search(item):
            text, points = item[: found.start()] + item[found.end() :], found[1]
    if not isinstance(text, str) or not text.strip():
        raise ValueError("each criterion should be text, or have the keys criterion and points")
    try:
        worth = float(str(points).replace("\u2212", "-"))
    except ValueError:
        worth = math.nan
    if not math.isfinite(worth):
        raise ValueError("a criterion's points are not a number")
    return Criterion(text.strip(), worth)
