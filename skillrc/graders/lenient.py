"""A second look at a reply, which never sets a score and only says whether one is in doubt."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from skillrc.graders.marks import plain
from skillrc.graders.protocol import Problem

_UNSPACED = r"\u0e00-\u0eff\u1100-\u11ff\u3040-\u9fff"
_WORD = re.compile(
    rf"(?:(?<!\w)-)?\d++(?:[.,/:]\d++)*+|[^\W\d_{_UNSPACED}]++(?:\+\+|#)?|[+{_UNSPACED}]"
)
# Unicode does not part these from their strokes.
_STROKED = str.maketrans("łŁøØđĐħĦ\u0131", "lLoOdDhHi")
_ARTICLE = re.compile(r"\b(?:a(?= \w)|[Aa]n(?= \w)|[Tt]he)\b")
_GROUPING = re.compile(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0++(?![\d.]*\d)")
_SMALL_NUMBERS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen"
    "|sixteen|seventeen|eighteen|nineteen|twenty"
)
_NUMBER_WORD = re.compile(rf"(?<![\w-])(?ai:{_SMALL_NUMBERS})(?![\w-])")
_REASONING_END = re.compile(r"(?:\[/|</)(?:think\w*|thought|reasoning)[\]>]|assistantfinal", re.I)
_BETWEEN_ITEMS = re.compile(r"[,;|\n]| / | and ")
_LONGEST_RIVAL = 6


def after_reasoning(reply: str) -> str:
    """What follows the last tag that looks like the end of a model's reasoning."""
    return _REASONING_END.split(reply)[-1].strip() or reply


def with_digits(text: str) -> str:
    return _NUMBER_WORD.sub(lambda it: str(_SMALL_NUMBERS.split("|").index(it[0].lower())), text)


def words(text: str, case_sensitive: bool = False) -> str:
    """The text's words and numbers, without accents, articles, punctuation or grouped digits."""
    letters = unicodedata.normalize("NFKD", plain(text)).translate(_STROKED)
    text = _ARTICLE.sub("", re.sub("[\u0300-\u036f]", "", letters))
    text = " ".join(_WORD.findall(_GROUPING.sub("", with_digits(text))))
    return text if case_sensitive else text.casefold()


def mentions(text: str, answer: str, case_sensitive: bool = False) -> bool:
    """Whether the text has the answer in it, in this or a trivially different form."""
    if sought := words(answer, case_sensitive):
        return bool(re.search(_pattern(sought), words(text, case_sensitive)))
    return f" {plain(answer)} " in f" {plain(text).removesuffix('.')} "


def _pattern(sought: str) -> str:
    """Finds these words with or without spaces between letters, and with a plural's s."""
    letter = r"[^\W\d]"
    sought = re.sub(rf"(?<={letter}) (?={letter})", "", sought)
    has_plural = re.search(rf"{letter}{{4}}$", sought)
    spaced = " ?".join(map(re.escape, sought.removesuffix("s") if has_plural else sought))
    spaced = re.sub(r"(?<=[\d.]) \?(?=\d|\\\.)", "", spaced)
    return rf"(?<!\S){spaced}{'(?: ?s)?' if has_plural else ''}(?!\S)"


def is_one_guess_of_several(problem: Problem, text: str) -> bool:
    """Whether the text denies the reference, lists it among guesses, or names a rival too."""
    right, said = _in_words(problem.answers), words(text)
    if not right:
        return False
    pattern = f"(?:{'|'.join(map(_pattern, right))})"
    asked = words(problem.prompt)
    rivals = _in_words(problem.all_answers) if problem.all_answers else frozenset()
    choices = _in_words(problem.choices)
    rest = re.sub(pattern, "_", said)
    named = {it for it in _phrases(rest) if it in rivals or (choices & right and it in choices)}
    # A reply may repeat the question, unless the answer is to be picked out of it.
    if not re.search(pattern, asked):
        named = {it for it in named if f" {it} " not in f" {asked} "}
    # As in "Which is older, X or Y?"
    offered = re.findall(r"(\S+) (?:or|and) _|_ (?:or|and) (\S+)", re.sub(pattern, "_", asked))
    named |= {*map("".join, offered)} & {*rest.split()} - {"_"}
    # Beside a longer answer, "no" or "US" is more likely an ordinary word.
    if min(map(len, right)) > 3:
        named = {it for it in named if len(it) > 3 or not it.isalpha()}
    if named or re.search(r"\b(?:or|not|n t)(?: maybe| perhaps)? _(?! or _)|_ or (?!_)", rest):
        return True
    longest = max(it.count(" ") for it in right) + 1
    items = {words(re.sub(r"^.*: |^\W*\d+[.)] ", "", it)) for it in _BETWEEN_ITEMS.split(text)}
    guesses = {it for it in items - right if it and it.count(" ") <= longest}
    return bool(items & right - {"yes", "no"}) and len(guesses) > 1


@lru_cache(64)
def _in_words(answers: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(words, answers)))


def _phrases(text: str) -> Iterator[str]:
    parts = text.split()
    for start in range(len(parts)):
        for length in range(1, _LONGEST_RIVAL + 1):
            yield " ".join(parts[start : start + length])
