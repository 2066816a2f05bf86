"""Takes out of a reply the sentences that only say that a skill was used.

They would tell the judge of a duel which arm wrote it. To cut work would be worse, so a sentence
stays if it may hold any, and none is ever shortened.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from skillrc.base.errors import InputError
from skillrc.skills.read import read_skill

_CODE = re.compile(r"((?:```|~~~).*?(?:```|~~~|\Z))", re.DOTALL)
_SHORTENED = ("[A-Za-z]", "[DJMS]r", "Ms", "Mrs", "St", "Prof", "vs", "etc", "Inc", "Ltd")
_NO_END = "".join(rf"(?<!\b{it}\.)" for it in _SHORTENED)
_BETWEEN_SENTENCES = re.compile(rf"((?<=[.!?]){_NO_END}\s+(?![\sa-z\d])|\n[ \t\r]*\n\s*)")

_UNNAMED = r"the skill(?:'s)? (?:instructions|guidelines|guidance|guide|file)"
_USES = (
    r"(?:(?:first|now|next),? )?(?:(?:I|I'm|I am|I'll|I will|I've|I have|I'm going to|let me) "
    r"(?:first |now |also )?)?(?:us|load|invok|follow|appl[yi]|read|check|consult)(?:e|ed|ing)?"
)
_BY = r"(?:according to|as per|per|based on|following|using)"
# A figure, a quotation, a further clause or a long one may be the answer.
_OF_A_CLAUSE = "and|but|that|which|is|are|was|were|not?|never"
_PLAIN = rf"(?: (?!(?:{_OF_A_CLAUSE})\b)[^\W\d_]+(?:['-][^\W\d_]+)*){{0,6}}"
_FORMS = (
    r"(?=.*\b(?:I|me)\b|\w+ing ){uses} {skill}(?: (?:to|for|because|since|here|now|first){plain})?",
    r"{by} {skill}, I(?:'ll|'ve)? (?:will |have )?(?:ke(?:ep|pt)|wr[io]te|draft(?:ed)?){plain}",
    r"{skill} applies{plain}",
)


def skill_names(paths: Iterable[Path]) -> set[str]:
    """The names by which a model may know these skills. A pool or a memory object has none."""
    names: set[str] = set()
    for path in {it.expanduser() for it in paths}:
        with suppress(InputError):
            if path.is_file() or path.is_dir():
                skill = read_skill(path)
                for it in skill.members.values() or [skill]:
                    names |= {it.name, it.declared_name} if it.heads else set()
    return names


def without_signs(entry: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The entry, whose reply no longer announces a skill. Every arm gets the same `names`."""
    if not (skill := _mention(names, entry["task"])):
        return {**entry}
    forms = "|".join(_FORMS).format(uses=_USES, by=_BY, skill=skill, plain=_PLAIN)
    announcement = re.compile(f"(?:{forms})[.!:]?", re.IGNORECASE)
    pieces = _CODE.split(entry["reply"])
    pieces[::2] = (_without(announcement, it) for it in pieces[::2])
    return {**entry, "reply": "".join(pieces).strip() or entry["reply"]}


def _mention(names: Collection[str], task: str) -> str:
    """A pattern for the skill, in those words that the task itself does not use."""
    spelled = ("[-_ ]".join(map(re.escape, re.split(r"[-_ ]", it))) for it in names)
    ways = [] if re.search(r"\bskills?\b", task, re.IGNORECASE) else [_UNNAMED]
    for name in spelled:
        if not re.search(rf"\b{name}\W+skill\b", task, re.IGNORECASE):
            ways.append(rf"the \W{{0,2}}{name}\W{{0,2}} skill(?:'s (?:instructions|guid\w+))?")
            ways.append(rf"`?[\w.~/-]*\b{name}/SKILL\.md`?")
    return f"(?:{'|'.join(ways)})" if ways else ""


def _without(announcement: re.Pattern[str], prose: str) -> str:
    parts = _BETWEEN_SENTENCES.split(prose)
    kept: list[str] = []
    for sentence, gap in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if not announcement.fullmatch(sentence.strip().replace("\u2019", "'")):
            kept += [sentence, gap]
        elif kept and gap.count("\n") > kept[-1].count("\n"):
            # The paragraph still ends here.
            kept[-1] = gap
    return "".join(kept)
