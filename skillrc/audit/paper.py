"""The SkillRC paper's rules, for `rule=paper` and `rule=paper_webshop`, and its five questions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import polars as pl

from skillrc.audit.panel import Panel, Part, tidy
from skillrc.audit.schema import Answer, Conclusion, Effect, Results
from skillrc.audit.transport import signs
from skillrc.report.labels import (
    AnyRow,
    Row,
    interval_text,
    judgement,
    levels_label,
    row_label,
    signed,
    spaced,
)
from skillrc.sources.outcomes import Outcomes
from skillrc.store.records import Transcript

_GATE = {
    "executor_dependent": "the content helps {reference}, and helps {other} less",
    "prompt_effect": "on {reference} the skill is equivalent to its placebo, so any gain is a "
    "prompt effect",
    "inconclusive": "whether the content matters is inconclusive",
}
_SECOND_GATE = {
    "task_relevance": "relevance to the task matters, and coherence does not",
    "any_coherent_block": "any coherent text does as well",
    "coherence_and_relevance": "coherence and relevance both count",
    "inconclusive": "whether relevance matters is inconclusive",
}
# The paper's counts out of 20 sessions, as shares.
_FLOORS = {"complete": 1, "valid_syntax": 0.95, "searched": 15 / 20, "tried_to_buy": 5 / 20}
_SUCCESS, _REWARD = 2 / 20, 0.2
_CHANGED, _EACH_WAY = 20, 5
_NO_DATA = "This study has no data for it."
_REVERSED = {"higher": "lower", "lower": "higher"}


def paper_gate(
    whole: list[Effect],
    subset: list[Effect],
    reference: str,
    names: Callable[[Sequence[str]], str],
    results: Results,
) -> Conclusion:
    """The paper's conclusion, from the intervals alone, with every episode as it was scored.

    Its gates use the subset, if any, and its gap uses all tasks.
    """
    rows = subset or whole
    content, lesser = _effects(rows, "content").get(reference), _below_reference(rows, "content")
    gate, margin = "inconclusive", results["analysis"]["margin"]
    if _is_above_zero(content) and lesser:
        gate = "executor_dependent"
    elif _is_believed(content) and content and max(-content["low"], content["high"]) <= margin:
        gate = "prompt_effect"
    finding = _GATE[gate].format(reference=names([reference]), other=lesser and names(lesser))
    found: Conclusion = {"sentence": "", "gate": gate}
    if second := _second_gate(rows, reference, margin):
        found["second_gate"] = second
        finding += f"; by its second, {_SECOND_GATE[second]}"
    moderated = _below_reference(whole, "gain")
    transfer = "no executor is shown to gain less than"
    if not any(row["effect"] == "gain" and "reference" in row for row in whole):
        transfer = "no executor's gain could be compared with that on"
    if moderated:
        transfer = f"the gain is smaller on {names(moderated)} than on"
    in_doubt = ", which takes no account of the episodes in doubt" * any(
        "bounds" in row and "withheld" in row for row in (*whole, *subset)
    )
    sentence = f"By the paper's gate{in_doubt}, {finding}; {transfer} {names([reference])}."
    return {**found, "sentence": sentence, "moderation": bool(moderated)}


def _second_gate(rows: list[Effect], reference: str, margin: float) -> str | None:
    """The gate on relevance. As its author ran it, it tests equivalence on point estimates."""
    relevance, coherence = _effects(rows, "relevance"), _effects(rows, "coherence")
    if not (relevance and coherence):
        return None

    def is_small(effects: dict[str, Effect]) -> bool:
        return all(abs(round(row["estimate"], 4)) <= margin for row in effects.values())

    relevant = _is_above_zero(relevance.get(reference))
    if relevant and is_small(coherence):
        return "task_relevance"
    if is_small(relevance):
        return "any_coherent_block"
    if relevant and any(row["low"] > 0 or row["high"] < 0 for row in coherence.values()):
        return "coherence_and_relevance"
    return "inconclusive"


def _effects(rows: list[Effect], effect: str) -> dict[str, Effect]:
    return {it["executor"]: it for it in rows if it["effect"] == effect and "reference" not in it}


def _is_believed(row: Effect | None) -> bool:
    """False of a bootstrap that has hardly any width, since hardly any task differs."""
    return row is not None and not (
        "withheld" in row and row["withheld"]["cause"] == "narrow_bootstrap"
    )


def _is_above_zero(row: Effect | None) -> bool:
    return row is not None and row["low"] > 0 and _is_believed(row)


def _below_reference(rows: list[Effect], effect: str) -> list[str]:
    gaps = (row for row in rows if row["effect"] == effect and "reference" in row)
    return [row["executor"] for row in gaps if row["high"] < 0 and _is_believed(row)]


def paper_webshop(
    outcomes: Outcomes, parts: list[Part], effects: list[Effect]
) -> tuple[list[Row], list[Row]]:
    """The `feasibility` and `support` of the results: the paper's two rules for WebShop."""
    commands = _commands(outcomes)
    feasibility = [
        {"executor": panel.executor, **row, **part.where}
        for part in parts
        for panel in part.all_panels
        if (row := _feasibility(panel, commands))
    ]
    support = [row for part in parts for row in _support(part, effects)]
    return feasibility, support


def _support(part: Part, effects: list[Effect]) -> Iterator[Row]:
    differences = {panel.executor: panel.differences() for panel in part.panels}
    for row in effects:
        if row.get("where") == part.where.get("where"):
            moves = signs(differences[row["executor"]][row["effect"]])
            up, down, tied = (int((moves == sign).sum()) for sign in (1, -1, 0))
            excludes_zero = row["low"] > 0 or row["high"] < 0
            many_change = up + down >= _CHANGED and min(up, down) >= _EACH_WAY
            yield {
                **{"effect": row["effect"], "executor": row["executor"], "verdict": row["verdict"]},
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
    """The shares of valid commands, searches and tries to buy. None if a transcript is missing."""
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
    """The commands of each episode without a skill, by the episode's name in the table."""
    wanted = set(outcomes.table.filter(pl.col("content") == "none")["episode"])
    found: dict[str, list[str]] = {}
    for place, (folder, _) in enumerate(outcomes.studies, 1):
        prefix = f"{place}/" if len(outcomes.studies) > 1 else ""
        for transcript in folder.reader(Transcript) if folder else ():
            if (key := prefix + transcript.episode) in wanted:
                found.setdefault(key, [turn.command or "" for turn in transcript.turns])
    return found


def answer_questions(results: Results) -> list[Answer]:
    """Answers the paper's five questions for the first skill."""
    where = results["conclusions"][0].get("where")

    def rows(table: list[Effect], *effects: str) -> list[Effect]:
        return [it for it in table if it.get("where") == where and it["effect"] in effects]

    def stated(found: Iterable[Effect], named: bool = False) -> str:
        return "; ".join(
            " ".join([_who(results, it), *[spaced(it["effect"])] * named, _estimate(it)])
            for it in found
        )

    controls = ("context", "content", "relevance")
    subset = [it for it in rows(results["subset"], *controls) if "reference" not in it]
    content = stated(subset or rows(results["effects"], *controls), named=True)
    scope = f"On the subset of {subset[0]['tasks']} tasks; " if subset else ""
    gains = stated(rows(results["effects"], "gain"))
    whose = f"For {levels_label({'where': where})}; " if where else ""
    whose += "The data are incomplete; " * (not results["complete"])
    answers = {
        "Does the skill help?": gains and whose + gains,
        "Does the gain transfer?": stated(rows(results["gaps"], "gain")),
        "Is it the content?": content and scope + content,
        "On which tasks?": _tasks(results, where, rows(results["breakdowns"], "gain")),
        "Is more context better?": _more_context(results, where),
    }
    return [
        {"question": f"RQ{number}. {question}", "answer": f"{answer}." if answer else _NO_DATA}
        for number, (question, answer) in enumerate(answers.items(), 1)
    ]


def _tasks(results: Results, where: dict[str, str] | None, breakdowns: list[Effect]) -> str:
    parts = []
    for row in (it for it in results["changes"] if it.get("where") == where):
        text = f"{_who(results, row)}: {row['repaired']} repaired, {row['broken']} broken"
        families = [
            it
            for it in breakdowns
            if it["by"] == "family" and it["executor"] == row["executor"] and "reference" not in it
        ]
        if families:
            worst, *_, best = sorted(families * 2, key=lambda it: it["estimate"])
            text += (
                f", with gains from {signed(worst['estimate'], worst)} ({worst['level']}) to "
                f"{signed(best['estimate'], best)} ({best['level']})"
            )
        parts.append(text)
    return "; ".join(parts) + " (exploratory)" * bool(parts)


def _more_context(results: Results, where: dict[str, str] | None) -> str:
    tokens = {
        (it["executor"], str(it.get("where"))): it.get("skill_tokens", 0)
        for it in results["means"]
        if it["content"] == "true"
    }
    estimates, readings = [], []
    for row in (it for it in results["comparisons"] if it["versus"] == where):
        other, first = (tokens[row["executor"], str(it)] for it in (row["where"], where))
        if max(other, first) > 1.1 * min(other, first):
            reading = row["reading"]
            estimates.append(row["estimate"] if other > first else 0 - row["estimate"])
            readings.append(reading if other > first else _REVERSED.get(reading, reading))
    if not estimates:
        return ""
    counts = ", ".join(f"{it} in {readings.count(it)}" for it in dict.fromkeys(readings))
    return (
        f"In {len(estimates)} comparison(s) with the first skill, the longer one's gain less the "
        f"shorter's is {min(estimates):+.3f} to {max(estimates):+.3f}, and reads "
        f"{counts}"
    )


def _who(results: Results, row: AnyRow) -> str:
    return row_label(results, {key: value for key, value in row.items() if key != "where"})


def _estimate(row: AnyRow) -> str:
    return f"{signed(row['estimate'], row)} {interval_text(row)}, {judgement(row)}"
