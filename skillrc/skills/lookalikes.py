"""Replaces the words of a fact with others of the same shape and tokens, which the skill lacks.

Dealing a skill's own values out among its keys would not do: a lone fact has nobody to trade with,
and in a block that is partly true, a value would get out through another item's placebo.
"""

import itertools
import random
import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from skillrc.base.hashing import digest
from skillrc.skills.corpus import corpus_text
from skillrc.skills.facts import Facts
from skillrc.skills.skeleton import FILLERS, FUNCTION_WORDS, HAN, RUN

_PART = re.compile(rf"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[{HAN}]+|[^\dA-Za-z{HAN}]+")
_HAN = re.compile(f"[{HAN}]+")
_LONGEST_RUN = 12
_LONGEST_WORD = 11
_TRIES = 60


class Lookalikes:
    """The stand-ins for the facts of one skill."""

    def __init__(
        self, items: Sequence[str], tokens: Callable[[str], tuple[int, ...]], seed: int
    ) -> None:
        self.facts = Facts(items)
        self._text, self._tokens, self._seed = "\n".join(items), tokens, seed
        self._stand_in = cache(self._find)

    def disguise(self, item: str, variant: int) -> str:
        """The item with its facts replaced. Prose comes back as it is."""
        parts: list[str] = []
        reached = 0
        for first, last in self.facts.of(item):
            for start in range(first, last, _LONGEST_RUN):
                end = min(start + _LONGEST_RUN, last)
                # Tokens reach into the punctuation, and the space, next to a run.
                left, right = item[max(start - 2, 0) : start], item[end : end + 1]
                left = left[-1:] if left[:1].isalnum() or left[-1:].isspace() else left
                context = ("" if left.isalnum() else left, "" if right.isalnum() else right)
                parts += item[reached:start], self._stand_in(item[start:end], context, variant)
                reached = end
        return "".join([*parts, item[reached:]])

    def others(self, word: str, rng: random.Random) -> Iterator[str]:
        """The word with a run that is a stand-in drawn anew, a little longer or shorter."""
        runs = [it for it in RUN.finditer(word) if it[0].casefold() not in self._own]
        for stretch in (0, -2, 2, -5, 5) if runs else ():
            run = rng.choice(runs)
            if self._is_free(other := self._draw(run[0], stretch, rng)):
                yield word[: run.start()] + other + word[run.end() :]

    def _find(self, run: str, context: tuple[str, str], variant: int) -> str:
        rng = random.Random(digest(self._seed, variant, run))
        wanted, stretch = self._tokens(run.join(context)), 0
        found: list[tuple[bool, int, str]] = []
        for attempt in itertools.count():
            if attempt >= _TRIES and found:
                break
            # A skill may use up all the short numbers, and then letters stand in for them.
            is_crowded = attempt > _TRIES // 2 and all(is_taken for is_taken, _, _ in found)
            other = self._draw(re.sub(r"\d", "A", run) if is_crowded else run, stretch, rng)
            if other.casefold() in (run.casefold(), *FILLERS):
                continue
            off = list(map(int.__sub__, self._tokens(other.join(context)), wanted))
            found.append((not self._is_free(other), sum(map(abs, off)), other))
            if found[-1][:2] == (False, 0):
                break
            if sum(off) and attempt % 2:
                stretch = max(stretch + (-1 if sum(off) > 0 else 1), -len(run))
        return min(found, key=lambda it: it[:2])[2]

    def _is_free(self, run: str) -> bool:
        if _HAN.match(run):
            return run not in self._text
        return run.casefold() not in self._own and run.casefold() not in FILLERS

    def _draw(self, run: str, stretch: int, rng: random.Random) -> str:
        return "".join(self._part(part, stretch, rng) for part in _PART.findall(run))

    def _part(self, part: str, stretch: int, rng: random.Random) -> str:
        size = max(len(part) + stretch, 1)
        if part.isdigit():
            first = rng.choice(string.digits[part[0] != "0" :])
            return first + "".join(rng.choices(string.digits, k=len(part) - 1))
        if _HAN.match(part):
            start = rng.randrange(len(_han()) - size)
            return _han()[start : start + size]
        if not part.isascii() and len(letters := self._alphabets[ord(part[0]) >> 7]) > 5:
            text = "".join(rng.choices(letters, k=size))
        elif size < 3 or (part.isupper() and size < 5):
            text = "".join(rng.choices(string.ascii_lowercase, k=size))
        else:
            pieces = -(-size // _LONGEST_WORD)
            text = "".join(rng.choice(_words()[size // pieces]) for _ in range(pieces))
        return text.upper() if part.isupper() else text.capitalize() if part[0].isupper() else text

    @cached_property
    def _own(self) -> set[str]:
        return set(RUN.findall(self._text.casefold()))

    @cached_property
    def _alphabets(self) -> defaultdict[int, list[str]]:
        """The skill's own letters, by their block of Unicode."""
        alphabets: defaultdict[int, list[str]] = defaultdict(list)
        for letter in filter(str.isalpha, sorted(set(self._text.lower()))):
            alphabets[ord(letter) >> 7].append(letter)
        return alphabets


@cache
def _words() -> dict[int, list[str]]:
    """Words that say nothing of any task, by length."""
    words = sorted({*re.findall(r"\b[a-z]{3,}\b", corpus_text("en"))} - FUNCTION_WORDS)
    return {size: [it for it in words if len(it) == size] for size in range(3, _LONGEST_WORD + 1)}


@cache
def _han() -> str:
    return "".join(_HAN.findall(corpus_text("zh")))
