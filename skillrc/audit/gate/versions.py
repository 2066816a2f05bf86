"""Finds what differs between two versions of a skill without having been played."""

from collections.abc import Iterator, Mapping, Sequence

from skillrc.audit.gate.arms import Arms, cell_levels
from skillrc.base.text import listing
from skillrc.sources.outcomes import Outcomes
from skillrc.store.plan import Cell, Notice

UNTESTED = "untested"
_MOST_NAMED = 5


def is_unchanged(new: Arms, old: Arms) -> bool:
    """Whether both versions have the same episode keys. A table's keys prove nothing."""
    if not (new.analysis.outcomes.studies and old.analysis.outcomes.studies):
        return False
    return not new.skill_rows["episode"].null_count() and (
        {*new.skill_rows["episode"]} == {*old.skill_rows["episode"]}
    )


def untested_marks(new: Arms, old: Arms) -> list[Notice]:
    ours, theirs = (_versions(it.analysis.outcomes, cell_levels(it)) for it in (new, old))
    return [*_untested(new.label, ours, theirs, same_episodes=is_unchanged(new, old))]


def _versions(outcomes: Outcomes, levels: Mapping[str, str]) -> list[Cell]:
    """A cell as it was frozen and as last launched. None for a table or the first release.

    An edit of what is not sent leaves the episodes as they are, so a resume does not refuse it.
    """
    plans = [plan for _, plan in outcomes.studies]
    for folder, _ in outcomes.studies:
        if folder and (newest := folder.newest_launch()):
            plans.append(folder.launch(newest).plan)
    cells = (it for plan in plans for it in plan.cells if it.levels.items() >= levels.items())
    return [it for it in cells if it.skill_version]


def _untested(
    label: str, new: Sequence[Cell], old: Sequence[Cell], *, same_episodes: bool
) -> Iterator[Notice]:
    """The mark of a change that no episode could show."""
    ours, theirs = ([(it.unsent or {}).items() for it in cells] for cells in (new, old))
    if names := sorted({name for a in ours for b in theirs for name, _ in a ^ b}):
        more = [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
        message = (
            f"gets only the skill's text, so the change to {listing(names[:_MOST_NAMED] + more)} "
            "was not tested. An agent program that installs the skill would test it."
        )
    elif same_episodes and any(ours) and not old:
        message = (
            "gets only the skill's text, and the previous study has no record of its front matter "
            "and other files. Run its command again to record them, which buys nothing."
        )
    elif same_episodes and old and len({it.skill_version for it in (*new, *old)}) > 1:
        message = (
            "gets the same from both versions, so the change between them was not tested. It lies "
            "in spacing, or in text that is over the budget."
        )
    else:
        return
    yield Notice(kind=UNTESTED, message=f"{label} {message}")
