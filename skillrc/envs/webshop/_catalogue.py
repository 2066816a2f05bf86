"""The products and their index, built once into a cache where jobs read only what they need."""

import hashlib
import json
import math
import mmap
import os
import shutil
import sys
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skillrc._base.errors import InputError
from skillrc._base.hashing import digest
from skillrc.envs.webshop._files import Files, read_products
from skillrc.envs.webshop._product import Product
from skillrc.envs.webshop._search import Index, IndexWriter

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
        self.index = Index(folder, self.asins)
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
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its mode.") from None


def _build(files: Files, folder: Path) -> None:
    """Others see the whole folder or none."""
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
    index, content = IndexWriter(), hashlib.sha256()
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
