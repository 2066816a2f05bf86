"""Measures what a control shares with the true skill. It needs no tokenizer."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from skillrc.skills.placebo import filler_for
from skillrc.skills.skeleton import ATOM, is_unspaced, long_runs, sentences, slot_texts, terms

_filler_for = lru_cache(1 << 14)(filler_for)


class Overlap(NamedTuple):
    """What a control has kept of the true skill."""

    surviving_pairs: int
    reversed_pairs: int
    filler_words: int
    unscrambled_items: int
    vocabulary_overlap: float
    """The share of the control's content words that the true skill has too."""


def overlap_of(true: Sequence[str], control: Sequence[str]) -> Overlap:
    kept = list(map(_pairs_kept, true, control))
    return Overlap(
        sum(in_order for in_order, _ in kept),
        sum(in_reverse for _, in_reverse in kept),
        filler_words(true, control),
        len(unchanged(true, control)),
        round(vocabulary_overlap(true, control), 3),
    )


def filler_words(true: Sequence[str], control: Sequence[str]) -> int:
    """How many filler words the control has."""
    return sum(
        ATOM.findall(after.replace("|", " ")).count(_filler_for(before))
        for before, after in zip(true, control, strict=True)
    )


def unchanged(true: Sequence[str], control: Sequence[str]) -> list[str]:
    """The items that the control left as they were, except those with no word in them."""
    return [
        before
        for before, after in zip(true, control, strict=True)
        if before == after and any(map(str.isalnum, "".join(slot_texts(before))))
    ]


def vocabulary_overlap(true: Sequence[str], control: Sequence[str]) -> float:
    known = {term for item in true for term in _terms(item)}
    used = [term for item in control for term in _terms(item)]
    return sum(term in known for term in used) / max(len(used), 1)


def repeats(control: Sequence[str]) -> int:
    """How many of the control's sentences and phrases repeat an earlier one."""
    texts = (it for item in control for text in slot_texts(item) for it in sentences(text))
    seen = Counter(text for text in texts if any(map(str.isalnum, text)))
    return seen.total() - len(seen)


@lru_cache(1 << 14)
def _terms(item: str) -> list[str]:
    return terms("\n".join(slot_texts(item)))


@lru_cache(1 << 14)
def _pairs_kept(true: str, control: str) -> tuple[int, int]:
    """How many of an item's adjacent word pairs the control keeps: in order, and reversed."""
    before, after = ("\n".join(slot_texts(item)) for item in (true, control))
    if len(set(ATOM.findall(before))) < 2:
        return 0, 0
    pairs, runs, found = set(_pairs(before)), set(long_runs(before)), _pairs(after)
    surviving = sum(pair in pairs for pair in found) + sum(run in runs for run in long_runs(after))
    return surviving, sum(pair[::-1] in pairs and pair not in pairs for pair in found)


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs = itertools.pairwise(ATOM.findall(text))
    return [pair for pair in pairs if not any(map(is_unspaced, pair))]
