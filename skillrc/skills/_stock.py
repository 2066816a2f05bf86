"""Hands out a corpus's passages by length, the least used first."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from skillrc.skills._corpus import Passage
from skillrc.skills._meter import Meter, Tokens, minus
from skillrc.skills._words import is_unspaced

_Scores = NDArray[np.int64]
Licence = Literal["same_form", "any_form", "any"]
"""What may replace a passage. Only `any` allows one more repeat, or a cut sentence."""


class Stock:
    """Passages of one language, known by their index. `uses` counts those of one block."""

    def __init__(self, passages: Sequence[Passage], meter: Meter) -> None:
        self.passages = passages
        self.sizes = [meter.text(_gap(it.text) + it.text) for it in passages]
        self._sizes = np.array(self.sizes).T.copy()
        self._totals = self._sizes.sum(axis=0)
        self._subjects = np.array([it.subject for it in passages])
        self._is_sentence = np.array([it.form == "sentence" for it in passages])
        self._is_cut = np.array([it.form == "cut" for it in passages])
        # A corpus of phrases alone still has to fill long lines.
        self._can_lead = self._is_sentence if self._is_sentence.any() else ~self._is_cut
        self._short = int(np.quantile(self._totals[self._can_lead], 0.15))

    def unused(self) -> _Scores:
        return np.zeros(len(self.passages), np.int64)

    def text(self, chosen: Sequence[int]) -> str:
        texts = (self.passages[index].text for index in chosen)
        return "".join(_gap(text) + text for text in texts).lstrip()

    def take(self, tokens: Tokens, uses: _Scores, *, prose: bool, subject: int) -> list[int]:
        """Passages that come to about `tokens` together."""
        chosen: list[int] = []
        elsewhere = self._subjects != subject
        while True:
            off = np.abs(self._totals - sum(tokens))
            excess = np.maximum(off - len(tokens) - sum(tokens) // 12, 0)
            misfit = self._is_sentence != (prose or bool(chosen))
            taste = 8 * misfit + np.minimum(self._off(tokens), 5) + 2 * elsewhere
            # In order of weight: near in length, whole, little used, and then a matter of taste.
            last = int(np.argmin((excess << 32) + (1 << 31) * self._is_cut + (uses << 8) + taste))
            room = self._can_lead & (self._totals <= sum(tokens) - self._short)
            # Short sentences are saved for the lines that only they can fill.
            wear = (uses << 8) + 2 * (self._totals < 1.5 * self._short) + elsewhere
            lead = int(np.argmin(np.where(room, wear, 1 << 60)))
            fits = off[last] <= len(tokens)
            is_whole = fits and not (self._is_cut[last] or (prose and misfit[last]))
            spares_a_repeat = not (excess[last] or self._is_cut[last]) and uses[last] < uses[lead]
            done = not room[lead] or spares_a_repeat or (is_whole and uses[last] <= uses[lead])
            chosen.append(last if done else lead)
            uses[chosen[-1]] += 1
            if done:
                return chosen
            tokens = minus(tokens, self.sizes[lead])

    def substitutes(self, index: int, tokens: Tokens, uses: _Scores, licence: Licence) -> list[int]:
        """A few passages of about `tokens`, to stand in for the one at `index`."""
        fresh = (uses < uses.max()) & (self._is_cut <= self._is_cut[index])
        alike = fresh & (self._is_sentence == self._is_sentence[index])
        allowed = np.flatnonzero({"same_form": alike, "any_form": fresh, "any": uses >= 0}[licence])
        elsewhere = self._subjects != self._subjects[index]
        score = (self._off(tokens) << 32) + (1 << 31) * ~alike + (uses << 8) + elsewhere
        return [int(it) for it in allowed[np.argsort(score[allowed], kind="stable")[:5]]]

    def _off(self, tokens: Tokens) -> _Scores:
        off: _Scores = np.abs(self._sizes - np.array(tokens)[:, None]).sum(axis=0)
        return off


def _gap(text: str) -> str:
    """Chinese and Japanese put no space before a sentence, though Thai does."""
    return "" if is_unspaced(text) and text >= "\u3000" else " "
