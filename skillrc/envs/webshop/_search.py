"""BM25 through bm25s, with the parameters and English analysis of the official Lucene index."""

import threading
from array import array
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import bm25s
import numpy as np
import regex
import Stemmer

_K1, _B = 0.9, 0.4
_STOP_WORDS = """
a an and are as at be but by for if in into is it no not of on or such that the their then there
these they this to was will with
"""
_STOPPED = frozenset(_STOP_WORDS.split())
# Words by Unicode's rules (UAX 29), so that 3.5mm and women's are each one.
_LETTER, _DIGIT = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}]", r"\p{WB=Numeric}"
_WORD = regex.compile(
    rf"""
    _*+(?:{_LETTER}|{_DIGIT})
    (?: {_LETTER}|{_DIGIT}|[\p{{WB=ExtendNumLet}}\p{{WB=Extend}}\p{{WB=Format}}]
      | (?<={_LETTER})[\p{{WB=MidLetter}}\p{{WB=MidNumLet}}'](?={_LETTER})
      | (?<={_DIGIT})[\p{{WB=MidNum}}\p{{WB=MidNumLet}}'](?={_DIGIT})
    )*
    | \p{{WB=Katakana}}+ | [\p{{Han}}\p{{Hiragana}}] | \p{{Extended_Pictographic}}\uFE0F?
    """,
    regex.VERBOSE,
)
_POSSESSIVES = ("'s", "\u2019s", "\uff07s")
_stemmer, _stemming = Stemmer.Stemmer("porter"), threading.Lock()


def terms(text: str) -> list[str]:
    return [term for piece in text.lower().split() for term in _terms_of_piece(piece)]


@lru_cache(maxsize=1 << 17)
def _terms_of_piece(piece: str) -> tuple[str, ...]:
    words = (it[:-2] if it.endswith(_POSSESSIVES) else it for it in _WORD.findall(piece))
    return tuple(_stem(word) for word in words if word not in _STOPPED)


def _stem(word: str) -> str:
    """Lucene has Porter's later version, which spares short words and has two more rules."""
    if len(word) <= 2:
        return word
    with _stemming:
        stem: str = _stemmer.stemWord(word)
        if stem.endswith("bli"):
            stem = _stemmer.stemWord(f"{stem[:-1]}e")
    return stem[:-1] if stem.endswith("logi") else stem


class _Document:
    """Term numbers, with the length that Lucene keeps in one byte: exact to 24, then four bits."""

    def __init__(self, numbers: list[int]) -> None:
        self.numbers = array("i", numbers)

    def __iter__(self) -> Iterator[int]:
        return iter(self.numbers)

    def __len__(self) -> int:
        if (over := len(self.numbers) - 24) < 0:
            return len(self.numbers)
        dropped = max(0, over.bit_length() - 4)
        return 24 + (over >> dropped << dropped)


class IndexWriter:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._documents: list[_Document] = []

    def add(self, text: str) -> None:
        known = self._numbers
        self._documents.append(_Document([known.setdefault(it, len(known)) for it in terms(text)]))

    def save(self, folder: Path) -> None:
        # Lucene divides a rounded length by the mean of the true ones, and bm25s by the mean of the
        # rounded ones. These parameters make up for that.
        shrunk = sum(map(len, self._documents)) / sum(len(it.numbers) for it in self._documents)
        k1 = _K1 * (1 - _B + _B * shrunk)
        index = bm25s.BM25(k1=k1, b=_K1 * _B * shrunk / k1, method="lucene")
        index.index((self._documents, self._numbers), create_empty_token=False, show_progress=False)
        index.save(folder, show_progress=False)


class Index:
    def __init__(self, folder: Path, asins: list[str]) -> None:
        self._bm25 = bm25s.BM25.load(folder, mmap=True, show_progress=False)
        self._asins = asins

    def search(self, query: str, most: int) -> list[str]:
        """The best products that have any of the terms. Ties go by ASIN."""
        if not (known := self._bm25.get_tokens_ids(terms(query))):
            return []
        scores = self._bm25.get_scores_from_ids(known)
        rows = np.flatnonzero(scores > 0)
        if len(rows) > most:
            found = scores[rows]
            rows = rows[found >= np.partition(found, -most)[-most]]
        asins = [self._asins[row] for row in rows.tolist()]
        ranked = sorted(zip((-scores[rows]).tolist(), asins, strict=True))
        return [asin for _, asin in ranked[:most]]
