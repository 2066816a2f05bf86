"""One plain sentence on whether the gain transfers, and whether it is content or context."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from skillrc.audit.paper import paper_gate
from skillrc.audit.schema import Conclusion, Effect, Results
from skillrc.base.text import listing
from skillrc.report.labels import executor_label
from skillrc.stats.sample import verdict


def conclude(results: Results, levels: dict[str, str] | None, reference: str) -> Conclusion:
    """The conclusion at one level of each swept factor. `levels` is None if none is swept."""
    effects, gaps = (
        {(it["executor"], it["effect"]): it for it in rows if it.get("where") == levels}
        for rows in (results["effects"], results["gaps"])
    )

    def names(executors: Sequence[str]) -> str:
        return listing([executor_label(results, name) for name in executors])

    def finished(found: Conclusion) -> Conclusion:
        found["sentence"] += _ending(effects, results)
        if levels:
            found["where"] = levels
        return found

    controlled = any(effect != "gain" for _, effect in effects)
    if results["analysis"]["rule"] == "paper" and (controlled or not levels):
        subset = [row for row in results["subset"] if row.get("where") == levels]
        found = paper_gate([*effects.values(), *gaps.values()], subset, reference, names, results)
        return finished(found)
    verdicts: dict[str, dict[str, str]] = defaultdict(dict)
    for (executor, effect), row in effects.items():
        verdicts[executor][effect] = row["verdict"]
    gains = {name: found["gain"] for name, found in verdicts.items() if "gain" in found}
    helped = [name for name in gains if gains[name] == "helps"]
    if not gains:
        sentence = "The gain cannot be judged without scores both with the skill and with none"
    elif set(gains.values()) == {"undecided"}:
        sentence = f"Whether the skill helps {names(list(gains))} is undecided"
    elif not helped:
        sentence = f"No gain that matters is shown: the skill {_outcomes(gains, names, results)}"
    else:
        transfer = _transfer(gains, helped, gaps, reference, names)
        sources = defaultdict(list)
        for name in helped:
            sources[_source(verdicts[name])].append(name)
        source = "; ".join(
            f"on {names(group)}, {text}" if len(gains) > 1 and group != list(gains) else text
            for text, group in sources.items()
        )
        sentence = f"The skill helps {names(helped)}{transfer}; {source}"
    unjudged = [it["executor"] for it in results["executors"] if it["executor"] not in gains]
    if gains and unjudged:
        sentence += f"; {names(unjudged)} could not be judged"
    return finished({"sentence": sentence})


def _ending(effects: dict[tuple[str, str], Effect], results: Results) -> str:
    """A full stop, after a caveat if the missing episodes could overturn a verdict."""
    margin = results["analysis"]["margin"]
    for row in effects.values():
        if "bounds" in row and row["verdict"] != "undecided":
            within = margin if row["verdict"] == "equivalent" else None
            if verdict(row["bounds"][0], row["bounds"][1], within) != row["verdict"]:
                return "; the missing episodes could overturn this."
    return "."


def _outcomes(
    gains: dict[str, str], names: Callable[[Sequence[str]], str], results: Results
) -> str:
    phrases = {
        "hurts": "hurts {}",
        "equivalent": f"is within ±{results['analysis']['margin']:g} of no skill on {{}}",
        "undecided": "may or may not help {}",
    }
    return ", and ".join(
        phrase.format(names(group))
        for found, phrase in phrases.items()
        if (group := [name for name in gains if gains[name] == found])
    )


def _transfer(
    gains: dict[str, str],
    helped: list[str],
    gaps: dict[tuple[str, str], Effect],
    reference: str,
    names: Callable[[Sequence[str]], str],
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
        if gains[name] in ("hurts", "equivalent"):
            groups["the gain does not transfer to {}"].append(name)
        elif gains[name] == "undecided" and smaller:
            groups["the gain does not fully transfer to {}"].append(name)
        elif gains[name] == "undecided":
            groups["whether the gain transfers to {} is undecided"].append(name)
    return ", but " + ", and ".join(text.format(names(group)) for text, group in groups.items())


def _source(verdicts: dict[str, str]) -> str:
    """Says whether the gain is content or context. Content must beat every control that ran."""
    content = {verdicts[name] for name in ("content", "relevance") if name in verdicts}
    context = {verdicts[name] for name in ("context", "coherent_context") if name in verdicts}
    if not content:
        return "no control was run to tell content from context"
    if content == {"helps"}:
        if "helps" in context:
            return "the gain is both content and context"
        return (
            "the gain is at least partly content"
            if "undecided" in context
            else "the gain is content"
        )
    if content & {"equivalent", "hurts"}:
        if "helps" in context:
            return "the gain is context, not content"
        return (
            "a control comes within the margin or beats it, so the gain is not shown to be content"
        )
    if "helps" in context:
        return "the gain is at least partly context, and the content's part is undecided"
    return "whether the gain is content or context is undecided"
