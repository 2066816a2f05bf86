"""What a word is, in scripts with spaces and without."""

import re
import unicodedata
from collections.abc import Callable, Iterator

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai, Lao, Tibetan, Myanmar and Khmer; kana; the punctuation of Chinese and Japanese.
UNSPACED = HAN + "\u0e01-\u109f\u1780-\u17ff\u3001-\u30ff\uff01-\uff9f"

_LEADING_VOWELS = "\u0e40-\u0e44\u0ec0-\u0ec4"
_MARKS = "\u0e33\u0eb3\u3099\u309a\ufe00-\ufe0f\uff9e\uff9f" + "".join(
    mark for mark in map(chr, range(0xE01, 0x1800)) if unicodedata.category(mark)[0] == "M"
)
_CHARACTER = f"(?>[{_LEADING_VOWELS}]?[{UNSPACED}][{_MARKS}]*)"
ATOM = re.compile(rf"{_CHARACTER}|[^\s{UNSPACED}]+")
"""A word between spaces or, in a script without them, one character with its marks."""
_STRETCH = re.compile(rf"({_CHARACTER}+)|[^\s{UNSPACED}]+")
_LONG_RUN = re.compile(f"(?=([{HAN}]{{5}}|{_CHARACTER}{{9}}))")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_TERM = re.compile(rf"[^\W\d_{UNSPACED}]{{3,}}|(?=((?:(?=\w){_CHARACTER}){{2}}))")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])\s*")
_FUNCTION_WORDS = """
    about above across after again against all almost along already also although always among and
    another any are around because been before behind being below beneath beside between beyond
    both but can could did does down during each either even ever every far few for from had has
    have her here him his how however into its itself just last least less many may might more most
    much must near nearly neither never next nor not now off often once one only onto other our out
    over own rather same several shall she should since some still such than that the their them
    then there these they this those though three through too toward towards two under until upon
    very was were what when where whether which while who whom whose why will with within without
    would yet you your
"""
_IGNORED = frozenset(_FUNCTION_WORDS.split())


def is_unspaced(text: str) -> bool:
    return _UNSPACED.match(text) is not None


def word_spans(text: str, merges: Callable[[str, str], bool]) -> Iterator[tuple[int, int]]:
    """Without spaces, a word ends where no token `merges` across, so it can move at no cost."""
    for stretch in _STRETCH.finditer(text):
        start, end = stretch.span()
        for character in list(ATOM.finditer(text, start, end))[1:] if stretch[1] else ():
            cut = character.start()
            too_long = _LONG_RUN.search(text, start, character.end())
            if too_long or not merges(text[start:cut], text[cut : min(cut + 8, end)]):
                yield start, cut
                start = cut
        yield start, end


def long_runs(text: str) -> list[str]:
    """The stretches without spaces that are just too long to be one word."""
    return _LONG_RUN.findall(text)


def terms(text: str) -> list[str]:
    """Content words without their endings or, without spaces, pairs of characters."""
    words = (match[1] or match[0] for match in _TERM.finditer(text.casefold()))
    return [
        re.sub(r"(?<=...)(?:ing|ed|e?s|e)$", "", word) for word in words if word not in _IGNORED
    ]


def sentences(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text)))
