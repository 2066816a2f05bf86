"""The extra gate: an edit must beat the incumbent, and its own scrambled self."""

import difflib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from skillrc.audit.estimator import Contrast, Estimator
from skillrc.audit.panel import Part
from skillrc.audit.schema import why_withheld
from skillrc.envs.protocol import Task
from skillrc.evolve.drafts import MAIN, markdown_of
from skillrc.evolve.lab import Lab
from skillrc.evolve.scores import Outcome, Scores
from skillrc.skills.folder import without_front_matter
from skillrc.stats.sample import ALPHA
from skillrc.store.evolution import Draft
from skillrc.store.plan import AnalysisPlan

Scramble = Callable[[Sequence[str], str], Sequence[str]]
"""Gives the placebos of some lines of a text."""


@dataclass(frozen=True)
class PlaceboGate:
    alpha: float
    """Of each one-sided test."""
    scramble: Scramble
    trust: Callable[[], Collection[str]] = tuple
    """The causes of doubt that count as part of the task in the round that is under way."""

    async def __call__(self, lab: Lab, before: Draft, after: Draft) -> str | None:
        """The reason to reject the edit, or None to let it pass."""
        rivals = {"the incumbent": before}
        # An edit that only deletes has nothing to scramble.
        if (control := scrambled_edit(before, after, self.scramble)) != after:
            rivals["its scrambled self"] = control
        estimator = Estimator(AnalysisPlan(resample="task"), 0, share=2 * self.alpha / ALPHA)
        part = Part.of([Task(it.id, "", it.family, it.id) for it in lab.validation])
        ours = await self._scores(lab, "the edit", after)
        for name, rival in rivals.items():
            lead = ours - await self._scores(lab, name, rival)
            (test,) = estimator.estimate(part, [Contrast({"effect": "gain", "executor": ""}, lead)])
            shown = f"{test.estimate:+.3f}"
            if test.withheld:
                why = why_withheld(test.withheld["cause"])
                return f"The gate stopped it: it stands at {shown} against {name}, and {why}."
            if test.estimate <= 0:
                return f"The gate stopped it: it does no better than {name} ({shown})."
            if test.verdict != "helps":
                return f"The gate stopped it: its lead of {shown} over {name} may be noise."
        return None

    async def _scores(self, lab: Lab, name: str, skill: Draft) -> Scores:
        rollouts = await lab.run(skill, lab.validation)
        outcomes = [[Outcome(it.score, it.doubt)] for it in rollouts]
        return Scores.of(name, [it.skill.hash for it in rollouts], outcomes, self.trust())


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
            for n, control in zip(new, scramble([lines[n] for n in new], text), strict=True):
                # Without its link, a side file would not be sent at all.
                if not any(side in lines[n] for side in after.files):
                    lines[n] = control
        texts[name] = "\n".join(lines)
    return Draft(body=texts.pop(MAIN), files=after.files | texts)
