"""Finds the words of a skill that carry a fact, which no shuffle would hide.

Prose means something through its word order. A fact needs only its key and its value in one place,
or the value alone. Such words show in three ways: by their form, by the layout of their line, or by
being what varies among parallel lines.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from skillrc.skills.skeleton import (
    FILLERS,
    FUNCTION_WORDS,
    RUN,
    WORD,
    Kind,
    is_unspaced,
    sentences,
    slots,
)

Span = tuple[int, int]

_SHORT_FIELD = 4
_SHORT_CELL = 8
_SHORT_SENTENCE = 14
_NEAR = 12
"""How many lines apart two lines of one template may stand."""
_NEXT_TO = 4
"""The same for lines that share no more than a phrase at one end."""
_SHARED = 0.4
_LONGEST_GAP = 3

_SEPARATOR = re.compile(
    r"[-=]+>|<-+|[=|\t→⇒↦\uff1a]|:(?!//)|\s[-\u2013—]+\s|(?<=\S)[,;](?=[^\s\d])|(?<=\D)[,;](?=\d)"
)
_ENDS_SENTENCE = re.compile(r"[.!?。\uff01\uff1f][\"')*_`”]*$")
_LEADS_IN = re.compile(r"[:\uff1a][*_]*$|^\*\*[^*]+\*\*$")
_NUMBERED = re.compile(r"\W*[A-Z][a-z]+ \d{1,3}\W*[:.]\W* (?=(?:\S+ ){4})")
_CLAUSE = re.compile(r"(?:(?! and )[^,;\uff0c\uff1b])+")
_BOLD = re.compile(r"\*\*[^*]+\*\*")
_LITERAL = re.compile(r"`[^`]+`|(?<!\w)[\"'“\u2018「][^\s\"'”\u2019」]{1,40}[\"'”\u2019」](?!\w)")
_CODE = re.compile(r"\d\d|\d[.,:/-]\d|[^\W\d_][-_]?\d|\d(?!st|nd|rd|th)[^\W\d_]|://|\w@\w")
_NAME = re.compile(r"\d|[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Z]{2}|\w\w\.\w\w|\w[(\[]|^\W*(?:--?|/)\w")
_DEFINED = re.compile(r"(?:\b(?:is|are|means|equals) |[是为])(\w+)\W*$")
_QUALITY = re.compile(r"\w{3}(?:ed|ing|ble|ent|ant|ary|ful|ive|ous)$")


class _Word(NamedTuple):
    text: str
    """In lower case, without the punctuation around it."""
    span: Span


class Facts:
    """The facts of one skill. A line is judged among the skill's others, whichever are sent."""

    def __init__(self, items: Iterable[str]) -> None:
        self._spans: dict[str, set[Span]] = {}
        self._learn(items)

    def of(self, item: str) -> list[Span]:
        """Where the item has runs of letters and digits that carry a fact."""
        if any(item[start:end] not in self._spans for start, end, _ in slots(item)):
            self._learn([item])
        found = []
        for start, end, _ in slots(item):
            if spans := self._spans[item[start:end]]:
                marked = {place for span in spans for place in range(*span)}
                runs = RUN.finditer(item[start:end])
                found += [(start + a, start + b) for a, b in _within(runs, marked)]
        return found

    def survive_in(self, placebos: Mapping[str, str], items: Iterable[str]) -> bool:
        """Whether these stored placebos, by true item, only shuffled the items' facts."""
        stored = [item for item in items if item in placebos and self.of(item)]
        return bool(stored) and all(
            _vocabulary(placebos[item]) <= {*_vocabulary(item), *FILLERS} for item in stored
        )

    def _learn(self, items: Iterable[str]) -> None:
        lines: dict[str, None] = {}
        for item in items:
            own = slots(item)
            texts = [item[start:end] for start, end, _ in own]
            # Two words have no order that hides what they say.
            is_tiny = len({word.text for text in texts for word in _words(text)}) <= 2
            for n, (text, (start, _, kind)) in enumerate(zip(texts, own, strict=True)):
                wraps = n > 0 and item[own[n - 1].end : start].isspace() and _is_open(texts[n - 1])
                is_piece = wraps or (n + 1 < len(own) and kind == "prose" and _is_open(text))
                spans = [(0, len(text))] if is_tiny else _of_a_line(text, kind, is_piece)
                # As in "Step 3:", which counts the advice and is no part of it.
                if kind != "code" and (label := _NUMBERED.match(text)):
                    spans = [span for span in spans if span[0] >= label.end()]
                self._spans.setdefault(text, set()).update(spans)
                if kind in ("prose", "cell") and not _LEADS_IN.search(text):
                    lines[text] = None
        for text, span in _varying(list(lines)):
            self._spans[text].add(span)


def _within(runs: Iterable[re.Match[str]], marked: set[int]) -> Iterator[Span]:
    """The marked parts of the runs."""
    for run in runs:
        for is_marked, group in itertools.groupby(range(*run.span()), marked.__contains__):
            if is_marked:
                places = list(group)
                yield places[0], places[-1] + 1


def _words(text: str, *span: int) -> list[_Word]:
    return [_Word(it[0].casefold(), it.span()) for it in WORD.finditer(text, *span)]


def _vocabulary(item: str) -> set[str]:
    return {word for start, end, _ in slots(item) for word in WORD.findall(item[start:end])}


def _length(text: str) -> float:
    """In words. Without spaces, two characters make about one."""
    return sum(0.5 if is_unspaced(word) else 1 for word in WORD.findall(text))


def _is_open(line: str) -> bool:
    """Whether the line looks like wrapped prose that goes on below."""
    return len(line) >= 50 and not (_ENDS_SENTENCE.search(line) or _LEADS_IN.search(line))


def _of_a_line(text: str, kind: Kind, is_piece: bool) -> Iterator[Span]:
    """`is_piece` says that the line may be only a part of its sentence."""
    is_title = kind == "heading" or bool(_LEADS_IN.search(text))
    is_sentence = bool(_ENDS_SENTENCE.search(text))
    is_bare = kind == "prose" and not (is_title or is_sentence or is_piece)
    longest = _SHORT_CELL if kind == "cell" else _SHORT_FIELD - 1 if is_bare else 0
    is_row = is_bare and all(_length(field) <= 2 for field in text.split(","))
    if kind == "code" or is_row or _length(text) <= longest:
        yield 0, len(text)
        return
    yield from (it.span() for it in _LITERAL.finditer(text))
    yield from (word.span for word in _words(text) if _CODE.search(text, *word.span))
    if not is_title:
        yield from _fields(text, is_sentence)
        for start, end in _sentences(text):
            if _length(text[start:end]) <= _SHORT_SENTENCE:
                yield from ((start + a, start + b) for a, b in _names(text[start:end]))


def _sentences(text: str) -> Iterator[Span]:
    end = 0
    for sentence in sentences(text):
        start = text.index(sentence, end)
        end = start + len(sentence)
        yield start, end


def _fields(text: str, is_sentence: bool) -> Iterator[Span]:
    """The short fields of a line that pairs keys with values."""
    edges = [0, *(edge for it in _SEPARATOR.finditer(text) for edge in it.span()), len(text)]
    fields = [it for it in zip(edges[::2], edges[1::2], strict=True) if RUN.search(text, *it)]
    if len(fields) < 2:
        return
    short = [(start, end) for start, end in fields if _length(text[start:end]) <= _SHORT_FIELD]
    # A capitalised label before a sentence is only its title.
    if fields[-1] in short or not is_sentence or text.lstrip("*_")[:1].islower():
        yield from short


def _names(sentence: str) -> Iterator[Span]:
    """The numbers, identifiers and proper names of a short sentence, and the word it defines."""
    plain = _BOLD.sub(lambda it: it[0].lower() if it[0].istitle() else it[0], sentence)
    words = _words(sentence)
    for before, word in zip([None, *words], words, strict=False):
        start, end = word.span
        gap = sentence[before.span[1] if before else 0 : start]
        is_proper = before and gap in (" ", ", ") and plain[start : start + 1].isupper()
        written = gap.rpartition(" ")[2] + sentence[start:end]
        if word.text not in FUNCTION_WORDS and (is_proper or _NAME.search(written)):
            yield word.span
    defined = _DEFINED.search(sentence)
    is_short = defined and _length(sentence) <= _SHORT_CELL and _length(defined[1]) <= 2
    if defined and is_short and not (defined[1] in FUNCTION_WORDS or _QUALITY.search(defined[1])):
        yield defined.span(1)


def _varying(lines: Sequence[str]) -> Iterator[tuple[str, Span]]:
    """The words in which parallel sentences differ, or the parallel clauses of one."""
    every = [(line, span) for line in lines for span in _sentences(line)]
    clauses = ([(line, it.span()) for it in _CLAUSE.finditer(line, *span)] for line, span in every)
    for group in (every, *(it for it in clauses if len(it) > 2)):
        words = [_words(line, *span) for line, span in group]
        texts = [[word.text for word in part] for part in words]
        found = _in_templates(texts, of_clauses=group is not every)
        for n, places in itertools.chain(found, _in_phrases(texts) if group is every else ()):
            yield from ((group[n][0], words[n][place].span) for place in places)


def _in_templates(
    lines: Sequence[list[str]], *, of_clauses: bool
) -> Iterator[tuple[int, list[int]]]:
    """For a line that shares a template with others near it, the places of its own words."""
    sets = list(map(frozenset, lines))
    alike: defaultdict[int, list[int]] = defaultdict(list)
    for one, own in enumerate(sets):
        for other in range(max(one - _NEAR, 0), one):
            shared, size = own & sets[other], max(len(own), len(sets[other]))
            is_much = len(shared) >= _SHARED * size or (size <= _SHORT_FIELD and not of_clauses)
            if is_much and (shared - FUNCTION_WORDS or _gaps(lines[one], lines[other])):
                alike[one].append(other)
                alike[other].append(one)
    templates: dict[int, frozenset[str]] = {}
    for n, others in alike.items():
        shared_with = Counter(sets[n] & sets[other] for other in others)
        # Two lines may be alike by chance, unless they differ in just a key and a value.
        found = [sets[n] & sets[it] for it in others if _gaps(lines[n], lines[it]) > 1]
        found += [
            template
            for template in shared_with
            if sum(times for it, times in shared_with.items() if template <= it) > 1
            and _is_in_one_order(template, [lines[n], *(lines[it] for it in others)])
        ]
        if not found and abs(others[0] - n) == 1 and _share_a_middle(lines[n], lines[others[0]]):
            found.append(sets[n] & sets[others[0]])
        if found:
            templates[n] = min(found, key=len)
    for n, line in enumerate(lines):
        # A long key hides a template that the next line shows.
        near = (templates[it] for it in (n, n - 1, n + 1) if it in templates)
        own = next((it for it in near if it <= sets[n]), frozenset())
        if own and (n in templates or of_clauses or own - FUNCTION_WORDS):
            yield n, [place for place, word in enumerate(line) if word not in own]


def _share_a_middle(one: list[str], other: list[str]) -> bool:
    """Whether two lines are mostly one phrase, with a few words of their own at each end."""
    *starts, size = SequenceMatcher(None, one, other, autojunk=False).find_longest_match()
    return all(
        0 < start <= _LONGEST_GAP and 0 < len(line) - start - size <= 2 and 2 * size >= len(line)
        for start, line in zip(starts, (one, other), strict=True)
    )


def _is_in_one_order(template: frozenset[str], lines: Sequence[list[str]]) -> bool:
    """Whether the first line and two others have the template's words in the same order."""
    own, *others = ([*dict.fromkeys(it for it in line if it in template)] for line in lines)
    return others.count(own) > 1


def _gaps(one: list[str], other: list[str]) -> int:
    """In how many places two lines differ, if they are word for word the same in the rest."""
    same = list(map(str.__eq__, one, other))
    if len(one) != len(other) or 2 * sum(same) < len(same):
        return 0
    differing = {word for pair in zip(one, other, strict=True) if len({*pair}) > 1 for word in pair}
    if differing & FUNCTION_WORDS:
        return 0
    return sum(not is_same for is_same, _ in itertools.groupby(same))


def _in_phrases(lines: Sequence[list[str]]) -> Iterator[tuple[int, list[int]]]:
    """The words that vary in a phrase with which neighbouring lines begin or end."""
    found: defaultdict[object, dict[int, range]] = defaultdict(dict)
    for n, line in enumerate(lines):
        for phrase, gap in _phrases(line):
            found[phrase].setdefault(n, gap)
    for gaps in found.values():
        group = list(gaps)
        for three in zip(group, group[1:], group[2:], strict=False):
            values = {" ".join(lines[n][place] for place in gaps[n]) for n in three}
            if three[2] - three[0] <= _NEXT_TO and len(values - FUNCTION_WORDS) > 1:
                yield from ((n, list(gaps[n])) for n in three)


def _phrases(line: list[str]) -> Iterator[tuple[object, range]]:
    """Each way to read the line's start or end as a phrase around a gap, and the gap's places."""
    for at_end, outer, size in itertools.product((True, False), range(3), range(_LONGEST_GAP)):
        start = len(line) - outer - size - 1 if at_end else outer
        end = start + size + 1
        if start < 2 * at_end or end + 2 * (not at_end) > len(line):
            continue
        before, after = line[max(start - 2, 0) : start], line[end : end + 2]
        # Advice often opens alike, so a longer gap, or one at the start, needs a word to close it.
        is_plain = at_end and (not size or is_unspaced(line[start]))
        if {*after, *(before if is_plain else ())} - FUNCTION_WORDS and (
            at_end or before or not size
        ):
            yield (at_end, *before, "", *after), range(start, end)
