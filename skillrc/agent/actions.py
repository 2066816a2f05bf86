"""Finds the action in a reply, whatever markup or prose the model has put around it."""

import re
from collections.abc import Callable, Iterator
from itertools import filterfalse, pairwise

from skillrc.agent.player import answer_of

IsAdmissible = Callable[[str], bool]

FENCE_LINE = re.compile(r"\s*```\w*\s*")
_LABEL = r"(?P<label>(?:my |next |final |chosen )*(?:action|command|answer))(?: \d+)?[*_]*\s*:[*_]*"
# At the start of a line, or after a sentence of thought on the same line.
_LABELLED = re.compile(rf"(?:^[\s>#*_`\d.)-]*|[.!?]\s+[*_]*){_LABEL}(?P<action>.*)", re.I)
_THOUGHT = re.compile(
    r"[\s>#*_`-]*(?:think|thinking|thought|reasoning)(?: \d+)?[*_]*:[*_]*\s*(.*)", re.I
)
_TAGGED = re.compile(
    r"<(?:action|answer|command)>\s*+([^<>]{1,300})</\w+>|\\boxed\{(?:\\text\{)?([^{}]{1,300})\}"
    r'|"(?:action|command)"\s*+:\s*+"([^"]{1,300})"',
    re.I,
)
_MARKER = re.compile(r"^(?:>+|\u2192|[-*\u2022]\s|\d+[.)]\s)\s*")
_WRAPPED = re.compile(r"(\*+|_+|`+|\"|')(.+)\1|\u201c(.+)\u201d|\[(.+)\]")
# Not the dots of "cd .." or "ls .".
_FULL_STOP = re.compile(r"(?<=[^\s.])[.!]$")
_CLAUSE_END = re.compile(r"[`*\"\u201c\u201d(),;#]|[.:!?](?:\s|$)| [-\u2013\u2014] ")
_HEADING = re.compile(r"\[/?(?!look\]|inventory\])\w+\]")
_REMARK = re.compile(r"\s(?:[(#]|[-\u2013\u2014]\s)")
_LEAD_IN = re.compile(
    r"^.*\b(?:I will|I['\u2019]ll|I choose|let me|let['\u2019]s|action is)(?: now)? ", re.I
)
_DENIAL = re.compile(r"\b(?:not|never|cannot|already)\b|n['\u2019]t\b", re.I)
_LISTED = re.compile(r"\s*(?:\d+[.)]|[-*\u2022])\s")
# A command starts with its verb.
_SENTENCE = re.compile(
    r"(?:i|it|we|you|there|this|that|the|an?|my|let|so|now|first|then|next|maybe|since)['\u2019 ]",
    re.I,
)
_WORDS_IN_A_COMMAND = 12
_LONGEST_LINE = 2000


def action_or_thought(reply: str, is_admissible: IsAdmissible) -> str:
    """The action without markup, or else the thought after "think:". Empty if there is neither."""
    lines = [it.strip() for it in answer_of(reply).splitlines() if not FENCE_LINE.fullmatch(it)]
    if not (lines := [it for it in lines if it.strip("> ")]):
        return ""
    # What follows a plain action is the model's guess at how the game goes on.
    if starts_with_an_action(lines[0], is_admissible):
        return without_markup(lines[0], is_admissible)
    for find in (_tagged_action, _labelled_action, _unmarked_action):
        if (action := find(lines, is_admissible)) is not None:
            return action
    first = lines[0].removeprefix(">").strip()
    if thought := _THOUGHT.fullmatch(first):
        return first if first.lower().startswith("think:") else f"think: {thought[1]}"
    return without_markup(first, is_admissible) or first


def starts_with_an_action(line: str, is_admissible: IsAdmissible) -> bool:
    is_plain = not (_THOUGHT.fullmatch(line) or _LABELLED.search(line[-_LONGEST_LINE:]))
    return (
        is_plain and not _LISTED.match(line) and is_admissible(without_markup(line, is_admissible))
    )


def without_markup(text: str, is_admissible: IsAdmissible) -> str:
    """Strip bullets, quotes and the like in turn, since a game's commands may hold them too."""
    before, text = None, text.strip()
    while text != before and len(text) <= _LONGEST_LINE and not is_admissible(text):
        before, text = text, _MARKER.sub("", text)
        if text == before and (wrapped := _WRAPPED.fullmatch(text)):
            text = (wrapped[2] or wrapped[3] or wrapped[4]).strip()
        elif text == before:
            text = _FULL_STOP.sub("", text)
    return text.lower() if not is_admissible(text) and is_admissible(text.lower()) else text


def _tagged_action(lines: list[str], is_admissible: IsAdmissible) -> str | None:
    """The action in a tag, a box or a JSON field."""
    if tag := _TAGGED.search("\n".join(filterfalse(_THOUGHT.fullmatch, lines))):
        return without_markup(" ".join((tag[1] or tag[2] or tag[3]).split()), is_admissible)
    return None


def _labelled_action(lines: list[str], is_admissible: IsAdmissible) -> str | None:
    """The action after a label such as "Action:"."""
    for line, below in pairwise([*lines, ""]):
        if found := _LABELLED.search(line[-_LONGEST_LINE:]):
            # A label that stands alone is for the line below it.
            action = found["action"].strip().removesuffix("**" * (found["action"].count("**") % 2))
            action = without_markup(action or below, is_admissible)
            # A thought may well speak of its "next action" or of an "answer".
            is_musing = _THOUGHT.fullmatch(line) and found["label"].lower() != "action"
            if action and (not is_musing or is_admissible(action)):
                return _without_a_remark(action, is_admissible)
    return None


def _unmarked_action(lines: list[str], is_admissible: IsAdmissible) -> str | None:
    """The action that stands on a line of its own, or the only one that the prose announces."""
    rest = [*filterfalse(_THOUGHT.fullmatch, lines)]
    # A list is a plan or a choice. It yields to an action that follows, and is part of a thought.
    if len(listed := [*filter(_LISTED.match, rest)]) > 1:
        rest = [line for line in rest if line not in listed]
        rest += [] if _THOUGHT.fullmatch(lines[0]) else listed
    rest = [line for line in rest if not _HEADING.fullmatch(line)] or rest
    for bare in (without_markup(line, is_admissible) for line in rest):
        if is_admissible(bare) or _looks_like_a_command(bare):
            return _without_a_remark(bare, is_admissible)
    named = {it for line in rest for it in _commands_in(line, is_admissible)}
    if len(named) == 1:
        return named.pop()
    # Where the game lists no commands, one with a capital is known only by its place.
    last = without_markup(lines[-1], is_admissible)
    follows_prose = _SENTENCE.match(lines[0].removeprefix(">").strip())
    return last if follows_prose and _looks_like_a_command(last.lower()) else None


def _without_a_remark(action: str, is_admissible: IsAdmissible) -> str:
    """Drop a trailing remark, as in "open drawer 1 (it may be there)"."""
    if is_admissible(action) or not (remark := _REMARK.search(action)):
        return action
    start = without_markup(action[: remark.start()], is_admissible)
    hedges = any(_commands_in(action[remark.end() :], is_admissible))
    return start if is_admissible(start) and not hedges else action


def _commands_in(prose: str, is_admissible: IsAdmissible) -> Iterator[str]:
    """The admissible commands that are marked or announced, as in "I will go to shelf 1"."""
    for sentence in re.split(r"(?<=[.!?])\s", prose[-_LONGEST_LINE:]):
        for clause in () if _DENIAL.search(sentence) else _CLAUSE_END.split(sentence):
            if is_admissible(command := without_markup(_LEAD_IN.sub("", clause), is_admissible)):
                yield command


def _looks_like_a_command(text: str) -> bool:
    """Whether the text is an attempt at a command, which costs a step even if it is refused."""
    is_prose = re.search(r"[,.:;?](\s|$)", text) or len(text.split()) > _WORDS_IN_A_COMMAND
    return text[:1].islower() and not (is_prose or _SENTENCE.match(text))
