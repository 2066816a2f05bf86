"""Takes out of a reply what would tell the judge of a duel which arm wrote it."""

import re
from collections.abc import Mapping, Sequence

_SKILL = (
    r"(?:(?:the|this|my|your) (?:[\w`'\"*/:-]{1,64} ){0,3}?skill\b(?:'s)?(?![ -](?:of|set|level)\b)"
    r"(?: (?:instructions|guidance|guide|file))?|(?:the )?`?[\w./-]{0,200}SKILL\.md`?)"
)
_AS_A_SOURCE = re.compile(
    rf"\(?\b(?:according to|as per|per|based on|following|using|with the help of) {_SKILL}\)?,? ?",
    re.IGNORECASE,
)
_AS_A_STEP = re.compile(
    r"\b(?:I|I'll|I will|I've|I have|I'm going to|let me)(?: first| now| also)? "
    rf"(?:use|load|invoke|follow|appl[yi]|read|check|consult)(?:e?d)? {_SKILL}(?:[.:!]| and|,)? ?",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"(?<=[.!?] )|(?<=\n)")
# So many words in a row are no chance.
_QUOTED_WORDS = 6


def without_signs(entry: Mapping[str, str], control: Sequence[str]) -> dict[str, str]:
    """The entry, whose reply neither credits a skill nor quotes the `control` that it was given.

    What a reply takes from the true skill is its work, and stays.
    """
    reply = entry["reply"]
    if "skill" not in entry["task"].casefold():
        reply = _AS_A_STEP.sub("", _AS_A_SOURCE.sub("", reply))
    if quotable := _runs("\n".join(control)) - _runs(entry["task"]):
        reply = "".join(it for it in _SENTENCE.split(reply) if quotable.isdisjoint(_runs(it)))
    return {**entry, "reply": reply.strip()}


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.casefold())
    return set(zip(*(words[n:] for n in range(_QUOTED_WORDS)), strict=False))
