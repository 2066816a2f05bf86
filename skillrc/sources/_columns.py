"""Works out which of a table's columns is which."""

import re
from collections.abc import Sequence

from skillrc._base.errors import InputError, suggest
from skillrc.sources._outcomes import SCHEMA, Reading

REQUIRED = ("executor", "content", "task", "score")
_ALIASES = {
    "executor": ("model", "model_name", "llm", "agent"),
    "content": ("arm", "condition", "treatment"),
    "task": ("task_id", "sample_id", "question_id", "id"),
    "score": ("success", "reward", "correct", "won", "passed"),
    "demo_pair": ("pair",),
    "repeat": ("epoch", "trial", "run", "rep", "seed"),
    "family": ("task_type", "category"),
    "tokens": ("total_tokens",),
    "cost": ("cost_usd",),
}


def plain_name(heading: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", heading.strip()).lower()
    return re.sub(r"[^\w.]+", "_", words).strip("_.")


def match_columns(headings: Sequence[str], reading: Reading) -> dict[str, int]:
    """From our names to positions, for as many as are found."""
    names = [plain_name(heading) for heading in headings]
    for ours in reading.columns.keys() - SCHEMA.keys():
        raise InputError(f"--column {ours}= is not one of our columns. {suggest(ours, SCHEMA)}")
    named = {ours: plain_name(theirs) for ours, theirs in reading.columns.items()}
    found = {ours: names.index(theirs) for ours, theirs in named.items() if theirs in names}
    reserved = {plain_name(factor) for factor in reading.factors}

    def free(candidates: Sequence[str]) -> list[int]:
        taken = found.values()
        return [n for n, name in enumerate(names) if name in candidates and n not in taken]

    # Our own names come first, but for `model`, which is also the commonest name for an executor.
    for ours in SCHEMA:
        if (
            ours not in named
            and ours != "model"
            and (places := free([ours, ours.replace("_", "")]))
        ):
            found[ours] = places[0]
    for ours, aliases in {**_ALIASES, "model": ("model",)}.items():
        places = free([alias for alias in aliases if alias not in reserved])
        if ours not in found and ours not in named and len(places) == 1:
            found[ours] = places[0]
    return found


def check_columns(
    source: str, headings: Sequence[str], found: dict[str, int], reading: Reading, given: set[str]
) -> None:
    names = [plain_name(heading) for heading in headings]
    listing = ", ".join(heading[:30] for heading in headings[:25] if heading.strip())
    for theirs in (*reading.columns.values(), *reading.factors):
        if plain_name(theirs) not in names:
            raise InputError(f"{source} has no column {theirs}. Its columns are: {listing}.")
    for name in {plain_name(factor) for factor in reading.factors} & SCHEMA.keys():
        raise InputError(
            f"{name} has a meaning of its own, so it cannot be a --factor. Rename the column, or "
            f"use it as the executor with --column executor={name}"
        )
    if missing := [name for name in REQUIRED if name not in found and name not in given]:
        raise InputError(
            f"{source} has no column for {' or '.join(missing)}; it has: {listing}. It needs one "
            f"row an episode. Name the column, as in --column {missing[0]}=NAME."
        )
    for place in found.values():
        if names.count(names[place]) > 1:
            raise InputError(f"{source} has two columns named {headings[place]}. Rename one.")
