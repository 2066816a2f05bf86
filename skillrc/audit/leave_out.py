"""Compares a library that lacks one skill with the whole of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from skillrc.audit.panel import Part
from skillrc.audit.schema import Results, why_withheld
from skillrc.base.text import listing
from skillrc.report.labels import executor_label
from skillrc.skills.library import LEAVE_OUT, NOTHING

_PHRASES = {
    "lower": "hurts {who}",
    "higher": "helps {who}",
    "equivalent": "leaves {who} within ±{margin:g} of the whole library",
    "undecided": "may or may not matter to {who}",
}


def leaves_out(levels: Mapping[str, str] | None) -> bool:
    return (levels or {}).get(LEAVE_OUT, NOTHING) != NOTHING


def whole_libraries(parts: list[Part]) -> list[Part]:
    """The parts that leave no skill out. In most studies, that is all of them."""
    return [it for it in parts if not leaves_out(it.where.get("where"))]


def against_the_whole(parts: list[Part]) -> Iterator[tuple[Part, Part]]:
    """Each part that leaves a skill out, after the one that differs only in having it."""
    for part in (it for it in parts if leaves_out(it.where.get("where"))):
        levels = part.where["where"] | {LEAVE_OUT: NOTHING}
        yield from ((whole, part) for whole in parts if whole.where["where"] == levels)


def leaving_out(results: Results, levels: Mapping[str, str]) -> str:
    """The conclusion for a part that leaves a skill out."""
    groups: dict[str, list[str]] = defaultdict(list)
    margin = results["analysis"]["margin"]
    for row in (it for it in results["comparisons"] if it["where"] == levels):
        phrase = _PHRASES[row["reading"]] + f" by less than {margin:g}" * row.get("small", False)
        if "withheld" in row:
            phrase += f" ({why_withheld(row['withheld']['cause'])})"
        groups[phrase].append(executor_label(results, row["executor"]))
    if not groups:
        return "This skill cannot be judged without scores both with it and without it."
    clauses = (it.format(who=listing(who), margin=margin) for it, who in groups.items())
    return f"Leaving this skill out {', and '.join(clauses)}."
