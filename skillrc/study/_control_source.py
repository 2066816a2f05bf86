"""Where a study's irrelevant text comes from: our corpus, a user's corpus, or a matched pool."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from skillrc._base.errors import InputError
from skillrc.skills._corpus import Passage, our_passages, passages_of
from skillrc.skills._meter import Meter
from skillrc.skills._read import read_skill
from skillrc.skills._skeleton import skeleton, slot_texts
from skillrc.skills._words import terms

_OWN_WORDS = 0.9


class Source:
    def __init__(
        self, file: Path | None, vocabulary: Callable[[], Iterable[str]], meter: Meter, seed: int
    ) -> None:
        self.file, self._vocabulary, self._meter, self._seed = file, vocabulary, meter, seed
        self._partners = cache(self._find_partners)
        self.shares_task_words = False
        self.nearly_matched = False
        """Whether the file has as many items as a skill, but not its footprint."""

    def matched(self, true: Sequence[str], pool: tuple[str, ...]) -> tuple[str, ...] | None:
        """The file's own items, if it stands item for item for the pool."""
        partners = self._partners(pool)
        if not partners or any(item.rstrip() not in partners for item in true):
            return None
        seen: defaultdict[str, int] = defaultdict(int)
        control = []
        for item in true:
            text = item.rstrip()
            control.append(partners[text][seen[text] % len(partners[text])] + item[len(text) :])
            seen[text] += 1
        return tuple(control)

    def could_give(self, control: Sequence[str]) -> bool:
        """Whether a stored control is from this corpus, and not from one named before."""
        used = terms("\n".join(text for item in control for text in slot_texts(item)))
        return sum(term in self._terms for term in used) >= _OWN_WORDS * len(used)

    @cached_property
    def _terms(self) -> set[str]:
        texts = self._items or [passage.text for passage in our_passages(())[0]]
        return set(terms("\n".join(texts)))

    @cached_property
    def passages(self) -> list[Passage]:
        if self.file is None:
            passages, self.shares_task_words = our_passages(self._vocabulary())
        elif not (passages := passages_of(self._items, random.Random(self._seed))):
            raise InputError(
                f"The corpus {self.file} has no sentences. Name a file of prose on another subject."
            )
        return passages

    @cached_property
    def _items(self) -> tuple[str, ...]:
        if self.file is None:
            return ()
        try:
            return read_skill(self.file).items
        except InputError as error:
            raise InputError(f"The irrelevant control's corpus cannot be used. {error}") from None

    def _find_partners(self, pool: tuple[str, ...]) -> dict[str, list[str]]:
        partners: dict[str, list[str]] = {}
        if len(self._items) != len(pool):
            return partners
        true = [item.rstrip() for item in pool]
        pairs = list(zip(true, self._items, strict=True))
        same_skeleton = all(skeleton(ours) == skeleton(theirs) for ours, theirs in pairs)
        if not (same_skeleton and self._meter.is_close(true, self._items)):
            self.nearly_matched = True
            return partners
        for ours, theirs in pairs:
            partners.setdefault(ours, []).append(theirs)
        return partners
