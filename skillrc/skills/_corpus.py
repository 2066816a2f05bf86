"""The passages that an irrelevant control is made of: ours, screened, or those of a user's file."""

import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Literal, NamedTuple

from skillrc.skills._skeleton import skeleton, slot_texts
from skillrc.skills._words import ATOM, HAN, sentences, terms

_MOST_PASSAGES = 4000
_CUT_FROM = 120
_LONGEST_CUT = 24
_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f]\W?$")
_HAN_OR_KANA = re.compile(f"[{HAN}\u3041-\u30ff]")


class Passage(NamedTuple):
    text: str
    form: Literal["sentence", "phrase", "cut"]
    subject: int = 0


def is_chinese(text: str) -> bool:
    """Or Japanese. A character says about as much as three letters do."""
    han = len(_HAN_OR_KANA.findall(text))
    return 3 * han > sum(map(str.isalpha, text)) - han


def our_passages(vocabulary: Iterable[str]) -> tuple[list[Passage], bool]:
    """Those without a content word of the tasks, and whether that left too few to keep to."""
    banned = {term for text in set(vocabulary) for term in terms(text)}

    def shared(passage: Passage) -> float:
        own = terms(passage.text) if banned else []
        return sum(term in banned for term in own) / max(len(own), 1)

    kept: list[Passage] = []
    for language in ("en", "zh"):
        passages = list(_shipped(language))
        for form in ("sentence", "phrase"):
            ranked = sorted((it for it in passages if it.form == form), key=shared)
            kept += ranked[: max(sum(not shared(it) for it in ranked), len(ranked) // 2)]
    return kept, any(map(shared, kept))


def passages_of(items: Sequence[str], rng: random.Random) -> list[Passage]:
    """A file's sentences and phrases, and the starts of some, for slots that none of them fits."""
    found = (it for item in items for line in _unwrapped(item) for it in sentences(line))
    texts = [text for text in dict.fromkeys(found) if _is_plain(text)]
    texts = rng.sample(texts, min(len(texts), _MOST_PASSAGES))
    whole = {
        text: Passage(text, "sentence" if _SENTENCE.search(text) else "phrase") for text in texts
    }
    starts = (
        text[: word.end()].rstrip(",;:")
        for text in texts[:_CUT_FROM]
        for word in itertools.islice(ATOM.finditer(text), _LONGEST_CUT)
    )
    cuts = {text: Passage(text, "cut") for text in starts if _is_plain(text)}
    return list((cuts | whole).values())


def _shipped(language: str) -> Iterator[Passage]:
    corpus = json.loads(files(__package__).joinpath(f"corpus/{language}.json").read_bytes())
    for number, subject in enumerate(corpus["subjects"]):
        names = [name for line in subject["phrases"] for name in line.split("; ")]
        # Lists of a few names make headings and cells of many more lengths.
        runs = (
            names[start::step][:length]
            for length, step in ((2, 1), (2, 2), (2, 3), (3, 1), (4, 2))
            for start in range(len(names) - step * (length - 1))
        )
        lists = (corpus["comma"].join(run[:-1]) + corpus["and"] + run[-1] for run in runs)
        for text in (*names, *lists):
            yield Passage(text[0].upper() + text[1:], "phrase", number)
        yield from (Passage(text, "sentence", number) for text in subject["sentences"])


def _unwrapped(item: str) -> list[str]:
    """The item's lines, with those that continue a sentence joined to it."""
    lines: list[str] = []
    for frame, text in zip(skeleton(item), slot_texts(item), strict=False):
        runs_on = lines and frame.isspace() and not _SENTENCE.search(lines[-1])
        if runs_on and (text[0].islower() or len(lines[-1]) > 60):
            lines[-1] += " " + text
        else:
            lines.append(text)
    return lines


def _is_plain(text: str) -> bool:
    """Whether it is words that can stand in any slot, without becoming markup."""
    return any(map(str.isalpha, text)) and "|" not in text and slot_texts(text) == [text]
