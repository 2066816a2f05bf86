"""The SkillRC study's two rules for WebShop, for `rule=paper_webshop`."""

from collections.abc import Iterator, Mapping

import polars as pl

from skillrc.report._columns import Column, Definition, number, word
from skillrc.report._labels import Row, judgement, spaced
from skillrc.report._panel import Panel, Part, tidy
from skillrc.report._transport import signs
from skillrc.sources._outcomes import Outcomes
from skillrc.store._records import Transcript

# The paper's counts out of 20 sessions, as shares.
_FLOORS = {"complete": 1, "valid_syntax": 0.95, "searched": 15 / 20, "tried_to_buy": 5 / 20}
_SUCCESS, _REWARD = 2 / 20, 0.2
_CHANGED, _EACH_WAY = 20, 5


def paper_webshop(outcomes: Outcomes, parts: list[Part], effects: list[Row]) -> Row:
    commands = _commands(outcomes)
    feasibility = [
        {"executor": panel.executor, **row, **part.where}
        for part in parts
        for panel in part.all_panels
        if (row := _feasibility(panel, commands))
    ]
    support = [row for part in parts for row in _support(part, effects)]
    return {"feasibility": feasibility, "support": support}


def _support(part: Part, effects: list[Row]) -> Iterator[Row]:
    differences = {panel.executor: panel.differences() for panel in part.panels}
    for row in effects:
        if row.get("where") == part.where.get("where"):
            moves = signs(differences[row["executor"]][row["effect"]])
            up, down, tied = (int((moves == sign).sum()) for sign in (1, -1, 0))
            excludes_zero = row["low"] > 0 or row["high"] < 0
            many_change = up + down >= _CHANGED and min(up, down) >= _EACH_WAY
            yield {
                **{key: row[key] for key in ("effect", "executor", "verdict")},
                **{"up": up, "down": down, "tied": tied},
                "excludes_zero": excludes_zero,
                "many_change": many_change,
                "supported": excludes_zero or many_change,
                **part.where,
            }


def _feasibility(panel: Panel, commands: Mapping[str, list[str]]) -> Row | None:
    rows = panel.all_rows.filter(content="none")
    scored = rows.drop_nulls("score")
    if scored.is_empty():
        return None
    scores = scored["score"].to_numpy()
    found: Row = {
        "episodes": len(rows),
        "complete": tidy(len(scored) / len(rows)),
        "errors": int((rows["end"] == "unfinished").sum()),
        **_conduct([commands.get(key) for key in scored["episode"]]),
        "success": tidy((scores >= 1).mean()),
        "reward": tidy(scores.mean()),
    }
    known = {name: floor for name, floor in _FLOORS.items() if found[name] is not None}
    failed = [name for name, floor in known.items() if found[name] < floor]
    failed += ["errors"] * bool(found["errors"])
    failed += ["reward"] * (found["success"] < _SUCCESS and found["reward"] < _REWARD)
    passed = False if failed else True if known == _FLOORS else None
    return found | {"failed": failed, "passed": passed}


def _conduct(played: list[list[str] | None]) -> Row:
    """Unknown without every transcript, as in a table of outcomes."""
    episodes = [it for it in played if it is not None]
    flags = {
        "valid_syntax": [it.startswith(("search[", "click[")) for own in episodes for it in own],
        "searched": [any(it.startswith("search[") for it in own) for own in episodes],
        "tried_to_buy": ["click[buy now]" in map(str.lower, own) for own in episodes],
    }
    return {
        name: tidy(sum(values) / len(values)) if values and None not in played else None
        for name, values in flags.items()
    }


def _commands(outcomes: Outcomes) -> dict[str, list[str]]:
    """Of each episode without a skill, by its name in the table."""
    wanted = set(outcomes.table.filter(pl.col("content") == "none")["episode"])
    found: dict[str, list[str]] = {}
    for place, (folder, _) in enumerate(outcomes.studies, 1):
        prefix = f"{place}/" if len(outcomes.studies) > 1 else ""
        for transcript in folder.reader(Transcript) if folder else ():
            if (key := prefix + transcript.episode) in wanted:
                found.setdefault(key, [turn.command or "" for turn in transcript.turns])
    return found


def paper_webshop_tables(results: Row, who: Column) -> Iterator[Definition]:
    def gate(row: Row) -> str:
        if row["failed"]:
            return f"fails on {', '.join(map(spaced, row['failed']))}"
        return "passes" if row["passed"] else "needs transcripts"

    note = (
        "Supported, as the paper meant it: the interval excludes 0, or 20 or more sessions change, "
        "at least 5 each way. Harm meets that rule, and so can noise. The paper applied it only to "
        "the gain."
    )
    columns = [
        who,
        word("effect"),
        *map(number, ("up", "down", "tied")),
        Column("paper's rule", lambda row: "not " * (not row["supported"]) + "supported", False),
        Column("verdict", judgement, numeric=False),
    ]
    rows = results.get("support", [])
    yield "support", "The paper's rule, beside our verdict", note, rows, columns
    note = (
        "Without a skill. The paper's bars for 20 sessions, as shares: all complete, no errors, "
        "95% valid syntax, 75% with a search, 25% with a try to buy, and 10% success or a mean "
        "reward of 0.20."
    )
    columns = [
        who,
        number("complete", ".0%"),
        number("errors"),
        number("valid_syntax", ".1%"),
        *(number(name, ".0%") for name in ("searched", "tried_to_buy", "success")),
        number("reward", ".3f"),
        Column("gate", gate, numeric=False),
    ]
    rows = results.get("feasibility", [])
    yield "feasibility", "The paper's feasibility gate", note, rows, columns
