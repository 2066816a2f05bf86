"""What the drafting model is asked: one request a call, each from another angle.

A small model can do no more in a call, and one that decodes greedily varies only with its prompt.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from skillrc.drafting.brief import Brief, words
from skillrc.executors.protocol import Request

T = TypeVar("T")
SYSTEM = (
    "You write realistic messages that people send to an AI assistant. Reply with one message "
    "alone, in the first person. It comes with no files, so it holds all that an answer needs."
)
# These lists have lengths without a common factor, so that their combinations are slow to recur.
_PEOPLE = (
    "a beginner",
    "an expert",
    "a team leader",
    "a freelancer",
    "a student",
    "the owner of a small business",
    "an employee of a large company",
    "a volunteer at a charity",
    "a researcher",
    "someone who is new in their job",
    "someone who stands in for a colleague",
)
_TONES = ("polite", "hurried", "casual", "formal", "annoyed")
_LENGTHS = ("two sentences", "three sentences", "one paragraph")
# Unless it is made to open with a question, a small model answers, or recites the description.
_NEEDS = (
    ("needs one such job done", "Can you"),
    ("needs one such job done within a strict limit", "Would you"),
    ("needs one hard job of this kind done", "How should I"),
    ("needs one such job done after something went wrong", "What should I"),
    ("needs one small job of this kind done", "Can you help me"),
    ("is stuck on one such job, and quotes their attempt", "Why does my"),
    ("needs one unusual job of this kind done", "Could you"),
)
_OTHER_NEEDS = (
    ("is only curious about the history of this field", "Who invented"),
    ("needs a different job done, close to this but not covered by it", "Can you"),
    ("only wants career advice about this field", "What salary"),
    ("uses a word from above in another sense, for something unrelated", "What does"),
)
_ENGLISH = {"the", "and", "for", "when", "with", "to", "of", "this", "use"}
_SAMPLES_A_CALL = 3
_LISTED = re.compile(
    r"(?<=[,(:、]) ?(?:and |or )?((?!etc\b)[\w'/-]+(?: [\w'/-]+){0,2})(?=[,)、]|\. )"
)
_EXCEPTIONS = re.compile(r"\b(?:not|never|except|don.t|skip)\b|不要|不用|不适用", re.IGNORECASE)


class Slot(NamedTuple):
    """One call: the nth for requests that should trigger the skill, or for near misses."""

    should_trigger: bool
    number: int


def request_for(brief: Brief, slot: Slot) -> Request:
    """It depends on nothing else, so a rerun for more tasks starts with the calls that it has."""

    def nth(options: Sequence[T]) -> T:
        return options[slot.number % len(options)]

    parts = [f"The assistant is good at this ({brief.name}):\n{brief.description}"]
    if brief.samples and slot.should_trigger:
        start = slot.number * _SAMPLES_A_CALL % len(brief.samples)
        shown = (brief.samples[start:] + brief.samples[:start])[:_SAMPLES_A_CALL]
        lines = (f"- {it}" for it in shown)
        parts.append("\n".join(["Others have sent these, so write a different one:", *lines]))
    need, opening = nth(_NEEDS if slot.should_trigger else _OTHER_NEEDS)
    # A description that lists its uses gets requests for each, and not for the first alone.
    uses = _LISTED.findall(_EXCEPTIONS.split(brief.description)[0] + " ")
    if uses[1:] and slot.should_trigger:
        need += f" ({nth(uses)})"
    form = f'Start with "{opening}".'
    if not _is_english(" ".join(brief.samples) or brief.description):
        form = "Write it in the language of the text above."
    parts.append(
        f"Imagine {nth(_PEOPLE)}, who {need}. Write the {nth(_TONES)} message that they send to "
        f"the assistant, in {nth(_LENGTHS)}, with made-up details and all the facts needed. {form}"
    )
    return Request(SYSTEM, "\n\n".join(parts))


def _is_english(text: str) -> bool:
    found = words(text)
    return bool(_ENGLISH.intersection(found)) and sum(map(str.isascii, found)) > 0.8 * len(found)
