"""Says in plain words whether the skill helps, whether that transfers, and whether it is content.

With few tasks, the answer on these tasks comes first, unless only the other is decided.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product

from skillrc.audit.few_tasks import has_few_tasks, on_these_tasks, these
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
    verdicts, forced = [_sentence(results, effects, gaps, reference, names)], effects
    if has_few_tasks(results) and _gains(effects):
        own = {key: on_these_tasks(row) for key, row in effects.items()}
        first, last = _both_answers(results, own, effects, verdicts[0], names)
        verdicts = [*first, *last]
        if _is_in(own, "forced_gain") and not _is_in(effects, "forced_gain"):
            # It then stands before the words on other tasks, which hold for it too.
            verdicts, forced = [*first, *closing(results, loading, own), *last], own
    sentences = [*opening(results, loading, effects), *verdicts]
    sentences += closing(results, loading, effects) if forced is effects else ()
    found: Conclusion = {"sentence": " ".join(sentences)}
    controlled = any(CONTROLS.keys() & CONTRASTS[effect] for _, effect in effects)
    if results["analysis"]["rule"] == "paper" and (controlled or not levels):
        subset = [row for row in results["subset"] if row.get("where") == levels]
        paper = paper_gate([*effects.values(), *gaps.values()], subset, reference, names, results)
        found = {**paper, "sentence": f"{found['sentence']} {paper['sentence']}"}
    if causes := {name: it for name, _ in effects if (it := diagnosis(name, loading, forced))}:
        found["diagnosis"] = causes
    return {**found, "where": levels} if levels else found


def _gains(effects: _Rows) -> dict[str, Effect]:
    return {name: row for (name, effect), row in effects.items() if effect == "gain"}


def _is_in(effects: _Rows, effect: str) -> bool:
    return any(it["effect"] == effect and it["verdict"] != "undecided" for it in effects.values())


def _both_answers(
    results: Results, own: _Rows, effects: _Rows, general: str, names: _Names
) -> tuple[list[str], list[str]]:
    """The sentences up to the answer on these tasks, and those that follow it."""
    gains, others = _gains(own), _gains(effects)
    verdicts = {row["verdict"] for row in gains.values()}
    counts = {row["tasks"] for row in gains.values()}
    if verdicts == {"undecided"}:
        answer = f"whether the skill helps {names(list(gains))} is undecided"
    else:
        order = ("hurts", "helps", "equivalent", "undecided")
        answer = f"the skill {_outcomes(gains, order, names, results['analysis']['margin'])}"
    if "helps" in verdicts and (sources := _sources(own, names)) != _sources(effects, names):
        answer += f"; {sources}"
    answer += "".join(_unjudged(results, gains, names)) + "".join(_reasons(gains, names))
    answer = f"On {these(*counts) if len(counts) == 1 else 'these few tasks'}, {answer}."
    does = " or ".join(it for it in ("hurts", "helps") if it in verdicts)
    limit = f"does not show that it {does} on other tasks" if does else "says nothing of others"
    if _is_in(effects, "gain"):
        general = f"On tasks like these, {general[0].lower()}{general[1:]}"
        is_harm = any(others[it]["verdict"] == "hurts" != gains[it]["verdict"] for it in gains)
        if is_harm or verdicts == {"undecided"}:
            return [general, answer], []
        return [answer], [*[f"That alone {limit}."] * bool(does), general]
    said = {row["withheld"]["cause"] for row in gains.values() if "withheld" in row}
    reasons = "".join(_reasons(others, names, but=said))
    if verdicts == {"undecided"}:
        return [answer], [f"On tasks like these it is undecided too{reasons}."]
    return [answer], [f"That {limit}: on tasks like these, the verdict is undecided{reasons}."]


def _sentence(results: Results, effects: _Rows, gaps: _Rows, reference: str, names: _Names) -> str:
    if not (gains := _gains(effects)):
        return "The gain cannot be judged without scores both with the skill and with none."
    margin = results["analysis"]["margin"]
    verdicts = {name: row["verdict"] for name, row in gains.items()}
    helped = [name for name in gains if verdicts[name] == "helps"]
    if set(verdicts.values()) == {"undecided"}:
        sentence = f"Whether the skill helps {names(list(gains))} is undecided"
    elif helped:
        clauses = _outcomes(gains, ("hurts", "helps"), names, margin)
        transfer = _transfer(verdicts, helped, gaps, reference, names)
        sentence = f"The skill {clauses}{transfer}; {_sources(effects, names)}"
    else:
        clauses = _outcomes(gains, ("hurts", "equivalent", "undecided"), names, margin)
        is_harm = "hurts" in verdicts.values()
        sentence = f"{'The' if is_harm else 'No gain that matters is shown: the'} skill {clauses}"
    return "".join([sentence, *_unjudged(results, gains, names), *_reasons(gains, names), "."])


def _unjudged(results: Results, gains: dict[str, Effect], names: _Names) -> Iterator[str]:
    if unjudged := [it["executor"] for it in results["executors"] if it["executor"] not in gains]:
        yield f"; {names(unjudged)} could not be judged"


def _reasons(gains: dict[str, Effect], names: _Names, but: Collection[str] = ()) -> Iterator[str]:
    """A clause for each cause of withholding, but for those that were told already."""
    reasons = defaultdict(list)
    for name, row in gains.items():
        if "withheld" in row and row["withheld"]["cause"] not in but:
            reasons[why_withheld(row["withheld"]["cause"])].append(name)
    for reason, group in reasons.items():
        yield f"; {f'on {names(group)}, ' * (len(gains) > 1)}{reason}"


def _sources(effects: _Rows, names: _Names) -> str:
    """Content or context, for each executor that the skill helps."""
    gains, sources = _gains(effects), defaultdict(list)
    for name in (it for it in gains if gains[it]["verdict"] == "helps"):
        own = {effect: row for (who, effect), row in effects.items() if who == name}
        sources[_source(own)].append(name)
    return "; ".join(
        text if group == list(gains) else f"on {names(group)}, {text}"
        for text, group in sources.items()
    )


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
