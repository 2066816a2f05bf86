"""Rows of results, and their names and numbers as every renderer shows them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, TypeVar

Row = dict[str, Any]
"""A row of results that is being built, or whose keys depend on the study."""
AnyRow = Mapping[str, Any]
"""Any row of results, typed or not, to read from."""
_Row = TypeVar("_Row", bound=AnyRow)


class Note(TypedDict):
    """A row of `warnings`, in the results of every kind of study."""

    kind: str
    message: str


def executor_label(results: AnyRow, name: str) -> str:
    """The executor's name, marked if it is simulated."""
    simulated = any(it["executor"] == name and it["simulated"] for it in results["executors"])
    return f"{name} (simulated)" if simulated and "simulated" not in name.lower() else name


def row_label(results: AnyRow, row: AnyRow) -> str:
    """The row's executor, less its reference for a gap, and then its levels."""
    label = executor_label(results, row["executor"])
    if "reference" in row:
        label += f" - {executor_label(results, row['reference'])}"
    return label + where_label(row)


def by_label(results: AnyRow, rows: Iterable[_Row]) -> dict[str, list[_Row]]:
    """Groups the rows by their `row_label`."""
    groups: dict[str, list[_Row]] = {}
    for row in rows:
        groups.setdefault(row_label(results, row), []).append(row)
    return groups


def where_label(row: AnyRow) -> str:
    """The row's levels of the swept factors, each after a comma, to follow a name."""
    return "".join(f", {level_label(*pair)}" for pair in row.get("where", {}).items())


def levels_label(row: AnyRow) -> str:
    """The row's levels of the swept factors, to stand alone."""
    return where_label(row).removeprefix(", ")


def level_label(factor: str, level: str) -> str:
    """`factor=level`, or the level alone if it names a skill or a ranking."""
    return level if level and factor in ("representation", "presentation") else f"{factor}={level}"


def settings_text(settings: AnyRow) -> str:
    return "; ".join(f"{key}: {value}" for key, value in settings.items())


def spaced(name: str) -> str:
    return name.replace("_", " ")


def signed(value: float, row: AnyRow) -> str:
    """The value with its sign, to as many digits as suit the row's measure."""
    digits = {"tokens": 0, "steps": 2, "invalid_actions": 2}.get(row.get("measure", ""), 3)
    if row.get("measure") == "cost":
        # An episode may cost a dollar or a millionth of one.
        largest = max(abs(row["low"]), abs(row["high"])) or 1
        digits = max(2, 2 - math.floor(math.log10(largest)))
    return f"{value:+,.{digits}f}"


def interval_label(results: AnyRow) -> str:
    """Looks and top-ups widen an interval, so that its 95% holds over all of them."""
    return "adjusted " * bool(results.get("stopping") or results.get("top_ups")) + "95% interval"


def interval_text(row: AnyRow) -> str:
    return f"[{signed(row['low'], row)}, {signed(row['high'], row)}]"


def judgement(row: AnyRow) -> str:
    """The row's verdict, or its reading if it is neither good nor bad, as a gap is."""
    remark = " (withheld)" if row.get("withheld") else " (small)" * bool(row.get("small"))
    return f"{row.get('verdict') or row['reading']}{remark}"
