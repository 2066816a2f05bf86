"""The products and their search index, built once into a cache that jobs read in part."""

import hashlib
import json
import math
import mmap
import os
import shutil
import sys
import threading
import uuid
from array import array
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bm25s
import numpy as np
import regex
import Stemmer

from skillrc.base.errors import InputError
from skillrc.base.hashing import digest, file_hash
from skillrc.envs.webshop.products import Files, Product, read_products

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
# Raise it when what is stored, or the analysis of text, changes.
_FORMAT = 1
# Larger files are known by their size and dates, since every job would have to read them.
_LARGEST_HASHED = 64 << 20


class Catalogue:
    def __init__(self, files: Files) -> None:
        paths = (files.products, files.attributes, files.instructions)
        key = digest([it and _stamp(it) for it in paths], files.limit, version("bm25s"))
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc")
        self.folder = folder = cache / f"webshop-{_FORMAT}" / key
        if not folder.is_dir():
            _build(files, folder)
        try:
            self._load(folder)
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise InputError(
                f"WebShop's index in {folder} is damaged ({error}). Delete that folder."
            ) from None

    def _load(self, folder: Path) -> None:
        contents = json.loads((folder / "contents.json").read_bytes())
        self.content_hash: str = contents["hash"]
        self.asins: list[str] = contents["asins"]
        self.prices: list[list[float]] = contents["prices"]
        self.wishes: dict[str, list[list[int]]] = contents["wishes"]
        """By kind: a product's row, the number of its wish, and how many goals that makes."""
        self.rows = {asin: row for row, asin in enumerate(self.asins)}
        self.index = _Index(folder, self.asins)
        self._offsets: list[int] = contents["offsets"]
        with (folder / "products.jsonl").open("rb") as file:
            self._records = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if len(self._records) != self._offsets[-1]:
            raise ValueError("products.jsonl is cut short")

    def product(self, asin: str) -> Product:
        row = self.rows[asin]
        return Product(**json.loads(self._records[self._offsets[row] : self._offsets[row + 1]]))


def _stamp(path: Path) -> object:
    try:
        if (stat := path.stat()).st_size > _LARGEST_HASHED:
            return [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        return file_hash(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its mode.") from None


def _build(files: Files, folder: Path) -> None:
    """Builds the cache in a scratch folder, so that other jobs see all of it or none."""
    scratch = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}")
    if files.products.stat().st_size > _LARGEST_HASHED:
        print(f"Indexing {files.products}, once. This can take minutes.", file=sys.stderr)
    try:
        scratch.mkdir(parents=True)
        _write(files, scratch)
        scratch.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise InputError(
                f"WebShop's index cannot be written to {folder.parent} ({error.strerror}). "
                "Set XDG_CACHE_HOME to a folder that you can write to."
            ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write(files: Files, folder: Path) -> None:
    index, content = _IndexWriter(), hashlib.sha256()
    wishes: dict[str, list[list[int]]] = {"synthetic": [], "human": []}
    contents: dict[str, Any] = {"asins": [], "prices": [], "offsets": [0], "wishes": wishes}
    with (folder / "products.jsonl").open("wb") as file:
        for row, product in enumerate(read_products(files)):
            file.write(json.dumps(vars(product)).encode() + b"\n")
            # Wishes change no page and no reward but those of their own goals.
            content.update(json.dumps({**vars(product), "synthetic": [], "human": []}).encode())
            index.add(product.indexed_text)
            contents["asins"].append(product.asin)
            contents["prices"].append(product.prices)
            contents["offsets"].append(file.tell())
            if product.synthetic:
                wishes["synthetic"].append([row, 0, math.prod(map(len, product.options.values()))])
            wishes["human"] += [[row, number, 1] for number in range(len(product.human))]
    index.save(folder)
    (folder / "contents.json").write_text(json.dumps({**contents, "hash": content.hexdigest()}))


# Search: BM25 through bm25s, with the parameters and English analysis of the official Lucene index.


def terms(text: str) -> list[str]:
    return [term for piece in text.lower().split() for term in _terms_of_piece(piece)]


@lru_cache(maxsize=1 << 17)
def _terms_of_piece(piece: str) -> tuple[str, ...]:
    words = (it[:-2] if it.endswith(_POSSESSIVES) else it for it in _WORD.findall(piece))
    return tuple(_stem(word) for word in words if word not in _STOPPED)


def _stem(word: str) -> str:
    """Stems as Lucene does: Porter's later version spares short words, and has two more rules."""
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


class _IndexWriter:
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


class _Index:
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
