"""The SkillRC study's two decision rules, for `rule=paper`."""

from collections.abc import Callable, Sequence

from skillrc.report._labels import Row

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


def paper_gate(
    whole: list[Row],
    subset: list[Row],
    reference: str,
    names: Callable[[Sequence[str]], str],
    results: Row,
) -> Row:
    """The gates are judged on the subset if there is one, and the gap in gains on all tasks."""
    rows = subset or whole
    content, lesser = _effects(rows, "content").get(reference), _below_reference(rows, "content")
    gate = "inconclusive"
    if _is_above_zero(content) and lesser:
        gate = "executor_dependent"
    elif content and content["verdict"] == "equivalent":
        gate = "prompt_effect"
    finding = _GATE[gate].format(reference=names([reference]), other=lesser and names(lesser))
    found: Row = {"gate": gate}
    if second := _second_gate(rows, reference, results["analysis"]["margin"]):
        found["second_gate"] = second
        finding += f"; by its second, {_SECOND_GATE[second]}"
    moderated = _below_reference(whole, "gain")
    transfer = "no executor is shown to gain less than"
    if not any(row["effect"] == "gain" and "reference" in row for row in whole):
        transfer = "no executor's gain could be compared with that on"
    if moderated:
        transfer = f"the gain is smaller on {names(moderated)} than on"
    sentence = f"By the paper's gate, {finding}; {transfer} {names([reference])}"
    return {"sentence": sentence, **found, "moderation": bool(moderated)}


def _second_gate(rows: list[Row], reference: str, margin: float) -> str | None:
    """As its author ran it, this tests equivalence on point estimates."""
    relevance, coherence = _effects(rows, "relevance"), _effects(rows, "coherence")
    if not (relevance and coherence):
        return None

    def is_small(effects: dict[str, Row]) -> bool:
        return all(abs(round(row["estimate"], 4)) <= margin for row in effects.values())

    relevant = _is_above_zero(relevance.get(reference))
    if relevant and is_small(coherence):
        return "task_relevance"
    if is_small(relevance):
        return "any_coherent_block"
    if relevant and any(row["low"] > 0 or row["high"] < 0 for row in coherence.values()):
        return "coherence_and_relevance"
    return "inconclusive"


def _effects(rows: list[Row], effect: str) -> dict[str, Row]:
    return {it["executor"]: it for it in rows if it["effect"] == effect and "reference" not in it}


def _is_above_zero(row: Row | None) -> bool:
    return row is not None and row["low"] > 0 and row["verdict"] != "undecided"


def _below_reference(rows: list[Row], effect: str) -> list[str]:
    gaps = (row for row in rows if row["effect"] == effect and "reference" in row)
    return [row["executor"] for row in gaps if row["high"] < 0 and row["reading"] != "undecided"]
