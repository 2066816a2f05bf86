"""Embeddings for the methods that cluster or retrieve. They are stored in the study."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillrc.base.hashing import digest
from skillrc.base.settings import build
from skillrc.skills.embeddings import Embedder, Words
from skillrc.store.evolution import Embedding
from skillrc.store.folder import StudyFolder

_BATCH = 64


class Embeddings:
    def __init__(self, config: dict[str, Any], folder: StudyFolder, owner: str) -> None:
        """`owner` keeps methods apart, since an endpoint need not repeat itself to the digit."""
        self._config, self._folder, self._owner = config, folder, owner
        self._turn = asyncio.Lock()

    async def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        keys = [digest(self._owner, text) for text in texts]
        async with self._turn:
            missing = [
                it for it in dict(zip(keys, texts, strict=True)).items() if it[0] not in self._known
            ]
            for start in range(0, len(missing), _BATCH):
                await self._fetch(dict(missing[start : start + _BATCH]))
        return np.array([self._known[key] for key in keys])

    async def _fetch(self, texts: dict[str, str]) -> None:
        if isinstance(self._embedder, Words):
            self._known.update(
                zip(texts, map(_unit, self._embedder.embed([*texts.values()])), strict=True)
            )
            return
        vectors = await asyncio.to_thread(self._embedder.embed, [*texts.values()])
        with closing(self._folder.writer(Embedding, 0)) as writer:
            for key, vector in zip(texts, vectors, strict=True):
                self._known[key] = _unit(vector)
                writer.append(Embedding(text_hash=key, vector=self._known[key].tolist()))

    @cached_property
    def _embedder(self) -> Embedder:
        embedder: Embedder = build("embeddings", self._config)
        return embedder

    @cached_property
    def _known(self) -> dict[str, NDArray[np.float64]]:
        return {it.text_hash: np.array(it.vector) for it in self._folder.reader(Embedding)}


def _unit(vector: Sequence[float]) -> NDArray[np.float64]:
    return np.asarray(np.divide(vector, np.linalg.norm(vector) or 1).round(6))
