"""Ranks items by the cosine of their embedding with the task's."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillrc._base.hashing import digest
from skillrc._base.settings import Settings, build
from skillrc.skills._embedders import Embedder

# The number is the format's. A cache is never migrated, only started anew.
_CACHE_FILE = "embeddings-1.sqlite"
_BATCH = 64
Vector = NDArray[np.float32]


class Dense(Settings):
    embeddings: dict[str, Any]

    @property
    def is_paid(self) -> bool:
        return self._embedder.is_paid

    def prepare(self, texts: Iterable[str]) -> None:
        """Embeds in batches what `rank` will need."""
        keys = {text: digest(self._identity, text) for text in texts if text not in self._vectors}
        stored = _load(keys.values()) if keys else {}
        missing = [text for text, key in keys.items() if key not in stored]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            vectors = np.array(self._embedder.embed(batch), np.float32)
            fresh = {keys[text]: it for text, it in zip(batch, vectors, strict=True)}
            _store(fresh)
            stored |= fresh
        for text, key in keys.items():
            self._vectors[text] = stored[key] / (np.linalg.norm(stored[key]) or 1)

    def rank(self, items: Sequence[str], query: str) -> list[int]:
        self.prepare([*items, query])
        scores = [float(self._vectors[item] @ self._vectors[query]) for item in items]
        return sorted(range(len(items)), key=lambda index: -scores[index])

    @cached_property
    def _embedder(self) -> Embedder:
        embedder: Embedder = build("embeddings", self.embeddings)
        return embedder

    @cached_property
    def _identity(self) -> object:
        return self._embedder.identity()

    @cached_property
    def _vectors(self) -> dict[str, Vector]:
        return {}


def _open_cache() -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc")
    folder.mkdir(parents=True, exist_ok=True)
    return sqlite3.connect(folder / _CACHE_FILE, timeout=30)


def _load(keys: Iterable[str]) -> dict[str, Vector]:
    found = {}
    # Without a cache, as under a read-only home, everything is embedded anew.
    with suppress(OSError, sqlite3.Error), closing(_open_cache()) as cache:
        for key in keys:
            for (raw,) in cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                found[key] = np.frombuffer(raw, np.float32)
    return found


def _store(vectors: dict[str, Vector]) -> None:
    with suppress(OSError, sqlite3.Error), closing(_open_cache()) as cache, cache:
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
        rows = ((key, vector.tobytes()) for key, vector in vectors.items())
        cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
