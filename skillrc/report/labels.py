"""Words and numbers as the terminal, the tables and the figures show them."""

import math
from pathlib import PurePath
from typing import Any

Row = dict[str, Any]


def title(results: Row) -> str:
    names = list(dict.fromkeys(PurePath(source["name"]).name for source in results["sources"]))
    name = ", ".join(names)
    if len(names) > 1 and len(name) > 60:
        name = f"{len(results['sources'])} sources"
    stopped = ", stopped early" * bool((results.get("stopping") or {}).get("reason"))
    return (
        f"{name}: {results['tasks']:,} tasks{stopped}{', incomplete' * (not results['complete'])}"
    )


def executor_label(results: Row, name: str) -> str:
    simulated = any(it["executor"] == name and it["simulated"] for it in results["executors"])
    return f"{name} (simulated)" if simulated and "simulated" not in name.lower() else name


def where_label(row: Row) -> str:
    return "".join(f", {level_label(*pair)}" for pair in row.get("where", {}).items())


def level_label(factor: str, level: str) -> str:
    """A skill's or a ranking's name speaks for itself."""
    return level if level and factor in ("representation", "presentation") else f"{factor}={level}"


def conclusion_groups(results: Row) -> dict[str, str]:
    """Each distinct sentence, with the levels that it holds for."""
    groups: dict[str, list[str]] = {}
    for it in results["conclusions"]:
        groups.setdefault(it["sentence"], []).append(where_label(it).removeprefix(", "))
    return {sentence: "; ".join(levels) for sentence, levels in groups.items()}


def row_label(results: Row, row: Row) -> str:
    label = executor_label(results, row["executor"])
    if "reference" in row:
        label += f" - {executor_label(results, row['reference'])}"
    return label + where_label(row)


def by_label(results: Row, rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row_label(results, row), []).append(row)
    return groups


def spaced(name: str) -> str:
    return name.replace("_", " ")


def signed(value: float, row: Row) -> str:
    digits = {"tokens": 0, "steps": 2, "invalid_actions": 2}.get(row.get("measure", ""), 3)
    if row.get("measure") == "cost":
        # An episode may cost a dollar or a millionth of one.
        largest = max(abs(row["low"]), abs(row["high"])) or 1
        digits = max(2, 2 - math.floor(math.log10(largest)))
    return f"{value:+,.{digits}f}"


def interval_text(row: Row) -> str:
    return f"[{signed(row['low'], row)}, {signed(row['high'], row)}]"


def judgement(row: Row, suffix: str = "") -> str:
    return str(row.get(f"verdict{suffix}") or row[f"reading{suffix}"])
