"""Text embeddings, from word counts, a local model or an endpoint, and the dense retriever."""

import asyncio
import importlib.util
import json
import math
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from skillrc.base.errors import InputError, install_command
from skillrc.base.hashing import digest
from skillrc.base.secrets import public_url
from skillrc.base.settings import Settings, build
from skillrc.executors.hub import download_model, folder_digest
from skillrc.executors.protocol import ExecutorError
from skillrc.executors.service import Rejection, Service
from skillrc.skills.skeleton import terms

_ATTEMPTS = 6
_DIMENSIONS = 512
_LONGEST_WAIT = 60

# The number is the format's. A cache is never migrated, only started anew.
_CACHE_FILE = "embeddings-1.sqlite"
_BATCH = 64
_Vector = NDArray[np.float32]


class Embedder(Protocol):
    is_paid: ClassVar[bool]

    def identity(self) -> object: ...

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class Dense(Settings):
    """Ranks items by the cosine of their embedding with the task's. Vectors are cached on disk."""

    embeddings: dict[str, Any]

    @property
    def is_paid(self) -> bool:
        return self._embedder.is_paid

    def prepare(self, texts: Iterable[str]) -> None:
        """Embeds, in batches, the texts that `rank` will need."""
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
    def _vectors(self) -> dict[str, _Vector]:
        return {}


class Words(Settings):
    """Embeds a text as its word counts, hashed into a fixed number of dimensions."""

    is_paid: ClassVar[bool] = False

    def identity(self) -> object:
        return f"words/{_DIMENSIONS}"

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors = [[0.0] * _DIMENSIONS for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for term, count in Counter(terms(text)).items():
                vector[zlib.crc32(term.encode()) % _DIMENSIONS] += 1 + math.log(count)
        return vectors


class SentenceTransformer(Settings):
    model: str
    is_paid: ClassVar[bool] = False

    def identity(self) -> object:
        return folder_digest(self._folder) if Path(self.model).is_dir() else self._folder.name

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Embeds a text that exceeds the model's window in pieces, and takes their mean.

        The model would cut it instead, and an ALFWorld room's long list comes before the goal.
        """
        vectors = []
        for text in texts:
            spans = self._model.tokenizer(
                text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )["offset_mapping"]
            count = -(-len(spans) // (self._model.max_seq_length - 8)) or 1
            starts = [0, *(spans[len(spans) * n // count][0] for n in range(1, count))]
            pieces = [text[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
            found = self._model.encode(pieces, normalize_embeddings=True, show_progress_bar=False)
            vectors.append(found.mean(axis=0).tolist())
        return vectors

    @cached_property
    def _folder(self) -> Path:
        if importlib.util.find_spec("sentence_transformers") is None:
            raise InputError(
                "embeddings=local needs sentence-transformers. Use an endpoint, with "
                f"embeddings=openai, or run: {install_command('dense')}"
            )
        if Path(self.model).is_dir():
            return Path(self.model)
        return download_model(self.model, None, "embeddings.model", ignore=["onnx/*", "openvino/*"])

    @cached_property
    def _model(self) -> Any:
        import sentence_transformers
        import transformers

        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            return sentence_transformers.SentenceTransformer(str(self._folder), device="cpu")
        except (OSError, ValueError) as error:
            raise InputError(
                f"embeddings.model={self.model} cannot be loaded ({type(error).__name__}). Name a "
                "sentence-transformers model with safetensors weights."
            ) from None


class Endpoint(Service):
    """An OpenAI-compatible embeddings endpoint."""

    is_paid: ClassVar[bool] = True

    def identity(self) -> object:
        return [public_url(self._url), self.model]

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        self._confirm_key()
        try:
            return asyncio.run(self._embed(texts))
        except ExecutorError as error:
            message = str(error).replace("executor.", "embeddings.")
            raise InputError(f"Embedding failed. {message}") from None

    async def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        attempt = 0
        while True:
            try:
                return await self._ask(texts)
            except ExecutorError as error:
                attempt += 1
                if error.fault in (None, "overflow") or attempt == _ATTEMPTS:
                    raise
                await asyncio.sleep(min(error.retry_after or 0.1 * 2**attempt, _LONGEST_WAIT))

    async def _ask(self, texts: Sequence[str]) -> list[list[float]]:
        connection = self._connect(self._url)
        try:
            body = {"model": self.model, "input": list(texts)}
            response = await connection.send("/embeddings", body, self.timeout)
        finally:
            await connection.aclose()
        if response.status >= 300:
            text = response.body.decode(errors="replace")
            raise self._error(Rejection(response.status, response.headers, text), [])
        try:
            found = {row["index"]: row["embedding"] for row in json.loads(response.body)["data"]}
            return [[*map(float, found[index])] for index in range(len(texts))]
        except (ValueError, LookupError, TypeError):
            problem = f"{public_url(self._url)} sent no embeddings. Check {self._url_setting}."
            raise ExecutorError(problem, fault="malformed") from None


def _open_cache() -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skillrc")
    folder.mkdir(parents=True, exist_ok=True)
    return sqlite3.connect(folder / _CACHE_FILE, timeout=30)


def _load(keys: Iterable[str]) -> dict[str, _Vector]:
    found = {}
    # Without a cache, as under a read-only home, everything is embedded anew.
    with suppress(OSError, sqlite3.Error), closing(_open_cache()) as cache:
        for key in keys:
            for (raw,) in cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                found[key] = np.frombuffer(raw, np.float32)
    return found


def _store(vectors: dict[str, _Vector]) -> None:
    with suppress(OSError, sqlite3.Error), closing(_open_cache()) as cache, cache:
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
        rows = ((key, vector.tobytes()) for key, vector in vectors.items())
        cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
