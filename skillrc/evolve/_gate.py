"""The extra gate: an edit must beat the incumbent, and its own scrambled self."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skillrc.evolve._drafts import MAIN, markdown_of
from skillrc.evolve._lab import Lab
from skillrc.skills._front_matter import without_front_matter
from skillrc.stats._adjusted_t import adjusted_t
from skillrc.stats._sample import Sample
from skillrc.store._evolution import Draft

Scramble = Callable[[Sequence[str]], Sequence[str]]


@dataclass(frozen=True)
class PlaceboGate:
    alpha: float
    scramble: Scramble

    async def __call__(self, lab: Lab, before: Draft, after: Draft) -> str | None:
        rivals = {"the incumbent": before}
        # An edit that only deletes has nothing to scramble.
        if (control := scrambled_edit(before, after, self.scramble)) != after:
            rivals["its scrambled self"] = control
        ours = [it.score for it in await lab.run(after, lab.validation)]
        for name, rival in rivals.items():
            theirs = [it.score for it in await lab.run(rival, lab.validation)]
            differences = np.subtract(ours, theirs, dtype=float)[:, None]
            test = adjusted_t(differences, Sample.of(len(ours)), margin=0)
            lead, p = float(test.estimate[0]), float(test.p_zero[0]) / 2
            if lead <= 0:
                return f"The gate stopped it: it does no better than {name} ({lead:+.3f})."
            if p > self.alpha:
                return f"The gate stopped it: its lead of {lead:+.3f} over {name} may be noise."
        return None


def scrambled_edit(before: Draft, after: Draft, scramble: Scramble) -> Draft:
    """`after`, with a placebo in place of each line that `before` does not have."""
    old, texts = markdown_of(before), markdown_of(after)
    for name, text in texts.items():
        lines = text.split("\n")
        matcher = difflib.SequenceMatcher(None, old.get(name, "").split("\n"), lines, False)
        kept = {n for _, at, size in matcher.get_matching_blocks() for n in range(at, at + size)}
        # Front matter is not sent, but scrambled it would be.
        sent = without_front_matter(text)[0].split("\n")
        if new := [n for n, line in enumerate(sent) if line.strip() and n not in kept]:
            for n, control in zip(new, scramble([lines[n] for n in new]), strict=True):
                # Without its link, a side file would not be sent at all.
                if not any(side in lines[n] for side in after.files):
                    lines[n] = control
        texts[name] = "\n".join(lines)
    return Draft(body=texts.pop(MAIN), files=after.files | texts)
