"""The irrelevant control: the skill's skeleton, filled line by line with text on other subjects."""

import itertools
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillrc.base.hashing import digest
from skillrc.skills.corpus import LANGUAGES, read_corpus
from skillrc.skills.placebo import TokenMeter, Tokens, distance, minus, plus, surroundings
from skillrc.skills.skeleton import (
    ATOM,
    HAN,
    is_unspaced,
    sentences,
    skeleton,
    slot_texts,
    slots,
    terms,
)

_MOST_PASSAGES = 4000
_COMPOSED = {"en": 3000, "zh": 1500}
_CUT_FROM = 120
_LONGEST_CUT = 24
_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f]\W?$")
_HAN_OR_KANA = re.compile(f"[{HAN}\u3041-\u30ff]")

_Scores = NDArray[np.int64]
_Replacement = Literal["same_form", "any_form", "any"]
"""What may replace a passage. Only `any` allows one more repeat, or a cut sentence."""

_IDLE_ROUNDS = 3
_LARGEST_STEP = 2


class Passage(NamedTuple):
    text: str
    form: Literal["sentence", "phrase", "cut"]
    subject: int = 0
    is_composed: bool = False


class _Corpus:
    """Hands out the passages of one language by length, the least used first.

    A passage is known by its index. `uses` counts how often one block has used each.
    """

    def __init__(self, passages: Sequence[Passage], meter: TokenMeter) -> None:
        self.passages = passages
        self.sizes = [meter.text(_gap(it.text) + it.text) for it in passages]
        self._sizes = np.array(self.sizes).T.copy()
        self._totals = self._sizes.sum(axis=0)
        self._subjects = np.array([it.subject for it in passages])
        self._is_sentence = np.array([it.form == "sentence" for it in passages])
        self._is_composed = np.array([it.is_composed for it in passages])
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
        """Chooses passages whose lengths add up to about `tokens`."""
        chosen: list[int] = []
        elsewhere = (self._subjects != subject) + 3 * self._is_composed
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

    def substitutes(
        self, index: int, tokens: Tokens, uses: _Scores, replacement: _Replacement
    ) -> list[int]:
        """A few passages of about `tokens`, to stand in for the one at `index`."""
        fresh = (uses < uses.max()) & (self._is_cut <= self._is_cut[index])
        alike = fresh & (self._is_sentence == self._is_sentence[index])
        allowed = np.flatnonzero(
            {"same_form": alike, "any_form": fresh, "any": uses >= 0}[replacement]
        )
        elsewhere = self._subjects != self._subjects[index]
        score = (self._off(tokens) << 32) + (1 << 31) * ~alike + (uses << 8) + elsewhere
        return [int(it) for it in allowed[np.argsort(score[allowed], kind="stable")[:5]]]

    def _off(self, tokens: Tokens) -> _Scores:
        off: _Scores = np.abs(self._sizes - np.array(tokens)[:, None]).sum(axis=0)
        return off


@dataclass
class _Line:
    """One slot of an item, and the passages that stand in it."""

    true: str
    spot: tuple[str, str]
    corpus: _Corpus
    prose: bool
    subject: int
    chosen: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.corpus.text(self.chosen) if self.chosen else self.true


class Irrelevant:
    """Builds controls that match under all of a meter's tokenizers at once, without filler.

    The same items get the same passages in any order, but for what it takes to match the block.
    """

    def __init__(self, meter: TokenMeter, seed: int, passages: Sequence[Passage]) -> None:
        self._meter, self._seed = meter, seed
        shuffled = random.Random(digest(seed)).sample(passages, len(passages))
        self._subjects = 1 + max(it.subject for it in passages)
        by_script = {
            chinese: [it for it in shuffled if _is_chinese(it.text) == chinese]
            for chinese in (False, True)
        }
        usable = {key: it for key, it in by_script.items() if any(p.form != "cut" for p in it)}
        self._corpus = cache(lambda chinese: _Corpus(usable.get(chinese, shuffled), meter))

    def of(self, true: Sequence[str], *, at_any_cost: bool = True) -> tuple[str, ...]:
        """The closest control that was found. Callers count its tokens to see if it is exact."""
        items = [self._lines(item, last=n == len(true) - 1) for n, item in enumerate(true)]
        # A line without a word, such as a closing brace, says nothing and stays.
        lines = [line for item in items for line in item if any(map(str.isalnum, line.true))]
        # Short lines have the least choice, so they choose first.
        lines.sort(key=lambda line: (self._meter.text(line.true), line.true))
        filling = _Filling(self._meter)
        for line in lines:
            filling.fill(line)

        def control() -> tuple[str, ...]:
            return tuple(
                "".join(map(str.__add__, skeleton(text), [*(line.text for line in item), ""]))
                for text, item in zip(true, items, strict=True)
            )

        rng = random.Random(digest(self._seed, sorted(true)))
        replacements: list[_Replacement] = ["same_form", "any_form", "any"]
        for replacement in replacements if at_any_cost else replacements[:-1]:
            miss, idle = self._meter.miss(true, control()), 0
            while any(miss) and idle < _IDLE_ROUNDS:
                before = miss
                # Long lines first: a token more or less matters least to them.
                for line in reversed(lines):
                    if any(miss):
                        miss = filling.adjust(
                            line, rng.randrange(len(line.chosen)), miss, replacement
                        )
                miss = self._meter.miss(true, control())
                idle += distance(miss) > 0.9 * distance(before)
            if self._meter.is_close(true, control()):
                break
        return control()

    def _lines(self, item: str, *, last: bool) -> list[_Line]:
        subject = int(digest(self._seed, item.rstrip()), 16) % self._subjects
        spots = surroundings(skeleton(item), last=last)
        lines = []
        for (start, end, kind), spot in zip(slots(item), spots, strict=True):
            text = item[start:end]
            corpus = self._corpus(_is_chinese(text))
            lines.append(_Line(text, spot, corpus, kind in ("prose", "code"), subject))
        return lines


def our_passages(vocabulary: Iterable[str]) -> list[Passage]:
    """Our passages that share no content word with the tasks.

    Where fewer than half are free of the tasks' words, the half that shares least is kept.
    """
    return _screened([list(_shipped(language)) for language in LANGUAGES], vocabulary)


def composed_passages(vocabulary: Iterable[str]) -> list[Passage]:
    """Thousands more sentences, for a skill that the others are too few for. Screened alike."""
    return _screened([_composed(language) for language in LANGUAGES], vocabulary)


def _screened(languages: list[list[Passage]], vocabulary: Iterable[str]) -> list[Passage]:
    banned = {term for text in set(vocabulary) for term in terms(text)}

    @cache
    def shared(passage: Passage) -> float:
        own = terms(passage.text) if banned else []
        return sum(term in banned for term in own) / max(len(own), 1)

    kept: list[Passage] = []
    for passages, form in itertools.product(languages, ("sentence", "phrase")):
        ranked = sorted((it for it in passages if it.form == form), key=shared)
        kept += ranked[: max(sum(not shared(it) for it in ranked), len(ranked) // 2)]
    return kept


def passages_of(items: Sequence[str], rng: random.Random) -> list[Passage]:
    """A user's text as sentences and phrases, with truncated ones for slots that none fits."""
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


def _is_chinese(text: str) -> bool:
    """Whether the text is mostly Chinese or Japanese. A character counts as three letters."""
    han = len(_HAN_OR_KANA.findall(text))
    return 3 * han > sum(map(str.isalpha, text)) - han


def _shipped(language: str) -> Iterator[Passage]:
    ours = read_corpus(language)
    for number, subject in enumerate(ours["subjects"]):
        names = _names(subject["phrases"])
        # Lists of a few names make headings and cells of many more lengths.
        runs = (
            names[start::step][:length]
            for length, step in ((2, 1), (2, 2), (2, 3), (3, 1), (4, 2))
            for start in range(len(names) - step * (length - 1))
        )
        lists = (ours["comma"].join(run[:-1]) + ours["and"] + run[-1] for run in runs)
        for text in (*names, *lists):
            yield Passage(text[0].upper() + text[1:], "phrase", number)
        yield from (Passage(text, "sentence", number) for text in subject["sentences"])


def _composed(language: str) -> list[Passage]:
    ours, rng = read_corpus(language), random.Random(0)
    names = [_names(subject["phrases"]) for subject in ours["subjects"]]
    found = {}
    for _ in range(_COMPOSED[language]):
        teller, subject = rng.choice(ours["tellers"]), rng.randrange(len(names))
        text = rng.choice(ours["tellings"]).format(teller, *rng.sample(names[subject], 2))
        found[text] = Passage(text, "sentence", subject, is_composed=True)
    return list(found.values())


def _names(lines: list[str]) -> list[str]:
    return [name for line in lines for name in line.split("; ")]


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


def _gap(text: str) -> str:
    """The space before a sentence: none in Chinese and Japanese, though Thai has one."""
    return "" if is_unspaced(text) and text >= "\u3000" else " "


class _Filling:
    """Fills the lines of one block, and counts the passages that it has used."""

    def __init__(self, meter: TokenMeter) -> None:
        self._meter = meter
        self._uses = cache(_Corpus.unused)

    def fill(self, line: _Line) -> None:
        tokens, uses = self._meter.text(line.true), self._uses(line.corpus)
        line.chosen = line.corpus.take(tokens, uses, prose=line.prose, subject=line.subject)
        miss = minus(self._count(line, line.text), self._count(line, line.true))
        for place in (len(line.chosen) - 1, 0):
            if any(miss):
                miss = self.adjust(line, place, miss, "same_form")

    def adjust(self, line: _Line, place: int, miss: Tokens, replacement: _Replacement) -> Tokens:
        """Exchanges one passage if that makes `miss` no worse, and returns what is left of it."""
        corpus, old, uses = line.corpus, line.chosen[place], self._uses(line.corpus)
        step = tuple(max(-_LARGEST_STEP, min(off, _LARGEST_STEP)) for off in miss)
        before, true = self._count(line, line.text), self._count(line, line.true)
        # The block is not matched at the cost of one line's length, unless nothing else helps.
        leeway = max(distance(minus(before, true)), _LARGEST_STEP * len(miss), sum(true) // 20)
        for new in corpus.substitutes(old, minus(corpus.sizes[old], step), uses, replacement):
            trial = [*line.chosen[:place], new, *line.chosen[place + 1 :]]
            tokens = self._count(line, corpus.text(trial))
            if replacement != "any" and distance(minus(tokens, true)) > leeway:
                continue
            after = plus(miss, minus(tokens, before))
            # Under several tokenizers, a step sideways can open a way down.
            sideways = distance(after) == distance(miss) and sum(map(bool, miss)) < len(miss)
            if distance(after) < distance(miss) or (sideways and after != miss):
                line.chosen = trial
                uses[old] -= 1
                uses[new] += 1
                return after
        return miss

    def _count(self, line: _Line, text: str) -> Tokens:
        return self._meter.text(text.join(line.spot))
