"""One plain sentence on whether the gain transfers, and whether it is content or context."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

from skillrc.audit.leave_out import leaves_out, leaving_out
from skillrc.audit.loading_report import closing, diagnosis, opening
from skillrc.audit.paper import paper_gate
from skillrc.audit.schema import (
    CONTRASTS,
    CONTROLS,
    OTHER_CONTROL,
    Conclusion,
    Effect,
    Results,
    why_withheld,
)
from skillrc.base.text import listing
from skillrc.report.labels import executor_label

_Rows = dict[tuple[str, str], Effect]
"""By executor and effect."""
_Names = Callable[[Sequence[str]], str]
_CONTROLS = {"content": "its shuffled words", "relevance": "irrelevant text"}


def conclude(results: Results, levels: dict[str, str] | None, reference: str) -> Conclusion:
    """The conclusion at one level of each swept factor. `levels` is None if none is swept."""
    if levels and leaves_out(levels):
        return {"sentence": leaving_out(results, levels), "where": levels}
    effects, gaps = (
        {(it["executor"], it["effect"]): it for it in rows if it.get("where") == levels}
        for rows in (results["effects"], results["gaps"])
    )

    def names(executors: Sequence[str]) -> str:
        return listing([executor_label(results, name) for name in executors])

    loading = [it for it in results["loading"] if it.get("where") == levels]
    sentences = [
        *opening(results, loading, effects),
        _sentence(results, effects, gaps, reference, names),
        *closing(results, loading, effects),
    ]
    found: Conclusion = {"sentence": " ".join(sentences)}
    controlled = any(CONTROLS.keys() & CONTRASTS[effect] for _, effect in effects)
    if results["analysis"]["rule"] == "paper" and (controlled or not levels):
        subset = [row for row in results["subset"] if row.get("where") == levels]
        paper = paper_gate([*effects.values(), *gaps.values()], subset, reference, names, results)
        found = {**paper, "sentence": f"{found['sentence']} {paper['sentence']}"}
    if causes := {name: it for name, _ in effects if (it := diagnosis(name, loading, effects))}:
        found["diagnosis"] = causes
    return {**found, "where": levels} if levels else found


def _sentence(results: Results, effects: _Rows, gaps: _Rows, reference: str, names: _Names) -> str:
    gains = {name: row for (name, effect), row in effects.items() if effect == "gain"}
    if not gains:
        return "The gain cannot be judged without scores both with the skill and with none."
    margin = results["analysis"]["margin"]
    verdicts = {name: row["verdict"] for name, row in gains.items()}
    helped = [name for name in gains if verdicts[name] == "helps"]
    if set(verdicts.values()) == {"undecided"}:
        sentence = f"Whether the skill helps {names(list(gains))} is undecided"
    elif helped:
        clauses = _outcomes(gains, ("hurts", "helps"), names, margin)
        sources = defaultdict(list)
        for name in helped:
            own = {effect: row for (who, effect), row in effects.items() if who == name}
            sources[_source(own)].append(name)
        source = "; ".join(
            f"on {names(group)}, {text}" if len(gains) > 1 and group != list(gains) else text
            for text, group in sources.items()
        )
        transfer = _transfer(verdicts, helped, gaps, reference, names)
        sentence = f"The skill {clauses}{transfer}; {source}"
    else:
        clauses = _outcomes(gains, ("hurts", "equivalent", "undecided"), names, margin)
        is_harm = "hurts" in verdicts.values()
        sentence = f"{'The' if is_harm else 'No gain that matters is shown: the'} skill {clauses}"
    if unjudged := [it["executor"] for it in results["executors"] if it["executor"] not in gains]:
        sentence += f"; {names(unjudged)} could not be judged"
    reasons = defaultdict(list)
    for name, row in gains.items():
        if "withheld" in row:
            reasons[why_withheld(row["withheld"]["cause"])].append(name)
    for reason, group in reasons.items():
        sentence += f"; {f'on {names(group)}, ' * (len(gains) > 1)}{reason}"
    return f"{sentence}."


def _outcomes(
    gains: dict[str, Effect], verdicts: Sequence[str], names: _Names, margin: float
) -> str:
    """What the skill does to the executors that have these verdicts, in that order."""
    phrases = {
        "hurts": "hurts {}",
        "helps": "helps {}",
        "equivalent": f"is within ±{margin:g} of no skill on {{}}",
        "undecided": "may or may not help {}",
    }
    groups = defaultdict(list)
    for verdict, small in product(verdicts, (False, True)):
        for name, row in gains.items():
            if (row["verdict"], row.get("small", False)) == (verdict, small):
                groups[phrases[verdict] + f" by less than {margin:g}" * small].append(name)
    return ", and ".join(phrase.format(names(group)) for phrase, group in groups.items())


def _transfer(
    gains: dict[str, str],
    helped: list[str],
    gaps: _Rows,
    reference: str,
    names: _Names,
) -> str:
    readings = {name: row["reading"] for (name, effect), row in gaps.items() if effect == "gain"}
    if len(gains) == 1:
        return ", and transfer is untested"
    if len(helped) == len(gains):
        uneven = {"higher", "lower"} & {*readings.values()}
        if not readings:
            return ", though no gap between them could be estimated"
        return ", so the gain transfers" + (", though its size differs" if uneven else "")
    groups = defaultdict(list)
    for name in gains:
        smaller = reference in helped and readings.get(name) == "lower"
        smaller |= name == reference and any(readings.get(it) == "higher" for it in helped)
        if gains[name] == "equivalent":
            groups["the gain does not transfer to {}"].append(name)
        elif gains[name] == "undecided" and smaller:
            groups["the gain does not fully transfer to {}"].append(name)
        elif gains[name] == "undecided":
            groups["whether the gain transfers to {} is undecided"].append(name)
    clauses = ", and ".join(text.format(names(group)) for text, group in groups.items())
    return f", but {clauses}" if clauses else ", so the gain does not transfer"


def _source(effects: dict[str, Effect]) -> str:
    """Says whether the gain is content or context. It is content if it beats both controls."""
    verdicts = {effect: row["verdict"] for effect, row in effects.items()}
    content = {name: verdicts[name] for name in _CONTROLS if name in verdicts}
    context = {verdicts[name] for name in ("context", "coherent_context") if name in verdicts}
    if not content:
        return "no control was run to tell content from context"
    if set(content.values()) == {"helps"}:
        if len(content) == 1:
            (beaten,), (other,) = content, _CONTROLS.keys() - content.keys()
            return (
                f"it beats {_CONTROLS[beaten]}, and was not tested against {_CONTROLS[other]}"
                + ", and at least part of the gain is context" * ("helps" in context)
            )
        if "helps" in context:
            return "the gain is both content and context"
        return f"the gain is {'at least partly ' * ('undecided' in context)}content"
    if {*content.values()} & {"equivalent", "hurts"}:
        if "helps" in context:
            return "the gain is context, not content"
        return (
            "a control comes within the margin or beats it, so the gain is not shown to be content"
        )
    if "helps" in context:
        return "the gain is at least partly context, and the content's part is undecided"
    cause = effects["context"].get("withheld", {}).get("cause") if "context" in effects else None
    return "whether the gain is content or context is undecided" + (
        ", since only the placebo gains, and it may still hold the skill's facts"
        * (cause == OTHER_CONTROL)
    )
