from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from skillrc._base.settings import Settings


class Retriever(Protocol):
    def rank(self, items: Sequence[str], query: str) -> list[int]:
        """The items' indices, best first. The query is the task's first observation."""


class AsWritten(Settings):
    def rank(self, items: Sequence[str], query: str) -> list[int]:
        return list(range(len(items)))


class Bm25(Settings):
    """Okapi BM25 over lower-cased words, split at whitespace. Ties keep the skill's order."""

    def rank(self, items: Sequence[str], query: str) -> list[int]:
        scores = _index(tuple(items)).get_scores(query.lower().split())
        return sorted(range(len(items)), key=lambda index: -scores[index])


@lru_cache(maxsize=8)
def _index(items: tuple[str, ...]) -> Any:
    from rank_bm25 import BM25Okapi

    return BM25Okapi([item.lower().split() for item in items])
