"""Finds and reads the official files. The full catalogue is too large to hold at once."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from skillrc._base.errors import InputError
from skillrc.envs.webshop._product import Product, product_of

WHERE_FROM = (
    "The files are items_shuffle_1000.json and items_ins_v2_1000.json (without _1000 for the whole "
    "shop) and items_human_ins.json, linked from https://github.com/princeton-nlp/WebShop."
)
_SMALL = 1000
_CHUNK = 1 << 20
_LONGEST_ITEM = 16 * _CHUNK
_LONGEST_ASIN = 10
_SPACE = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Files:
    products: Path
    attributes: Path
    instructions: Path | None
    limit: int | None


def find_files(data: Path, limit: int | None) -> Files:
    folder = data.expanduser().absolute()
    if not folder.is_dir():
        raise InputError(f"env.data={data} is not a folder. Name WebShop's data. {WHERE_FROM}")

    def first(*names: str) -> Path | None:
        paths = (it / f"{name}{end}" for it in places for name in names for end in ("", ".gz"))
        return next((path for path in paths if path.is_file()), None)

    places = [folder, folder / "data"]
    whole = first("items_shuffle.json", "products.jsonl", "documents.jsonl")
    small = first("items_shuffle_1000.json", "products_1000.jsonl")
    products = (small or whole) if limit and limit <= _SMALL else (whole or small)
    if products is None:
        raise InputError(f"env.data={data} holds no WebShop products. {WHERE_FROM}")
    names = ["items_ins_v2.json"]
    if products == small or (limit and limit <= _SMALL) or products.name.startswith("documents"):
        names.insert(0 if products == small else 1, "items_ins_v2_1000.json")
    if (attributes := first(*names)) is None:
        raise InputError(f"env.data={data} has {products.name}, but no {names[0]}. {WHERE_FROM}")
    return Files(products, attributes, first("items_human_ins.json"), limit)


def read_products(files: Files) -> Iterator[Product]:
    """In the file's order, without those that the official loader drops."""
    mined = _read_table(files.attributes)
    written = _read_table(files.instructions) if files.instructions else None
    seen: set[str] = set()
    number = 0
    with _opened(files.products) as file:
        items = _lines(file) if ".jsonl" in files.products.suffixes else _array(file)
        for number, item in enumerate(islice(items, files.limit), start=1):
            try:
                item = item.get("product", item)
                asin = item["asin"]
                if asin == "nan" or len(asin) > _LONGEST_ASIN or asin in seen:
                    continue
                seen.add(asin)
                wishes = item.get("instructions") if written is None else written.get(asin)
                product = product_of(item, mined.get(asin, {}), wishes or [])
                # Fails here, with the item's number, on a field that is not text.
                _ = product.indexed_text
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise InputError(
                    f"Item {number:,} of {files.products} is not a WebShop product ({cause}). "
                    f"{WHERE_FROM}"
                ) from None
            yield product
    if files.limit and number < files.limit:
        raise InputError(
            f"env.products={files.limit}, but {files.products} holds {number:,}. Leave it out."
        )
    if seen.isdisjoint(mined):
        raise InputError(
            f"{files.products} holds no product that is in {files.attributes.name}. {WHERE_FROM}"
        )


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with (
            gzip.open(path, "rt", encoding="utf-8-sig")
            if path.suffix == ".gz"
            else path.open(encoding="utf-8-sig")
        ) as file:
            yield file
    except InputError:
        raise
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"{path} cannot be read ({cause}). Download it again.") from None


def _read_table(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        table = json.load(file)
        if not isinstance(table, dict):
            raise ValueError("it is not a JSON object with a key for each product")
        return table


def _lines(file: TextIO) -> Iterator[Any]:
    return (json.loads(line) for line in file if line.strip())


def _array(file: TextIO) -> Iterator[Any]:
    """Unlike the streaming libraries, this takes all that Python writes, such as NaN."""
    decode = json.JSONDecoder().raw_decode
    text, at = file.read(_CHUNK).lstrip(), 1
    if not text.startswith("["):
        raise ValueError("it is not a JSON list")
    while True:
        space = _SPACE.match(text, at)
        at = space.end() if space else at
        if text.startswith("]", at):
            return
        try:
            item, at = decode(text, at)
        except json.JSONDecodeError:
            if len(text) - at > _LONGEST_ITEM:
                raise
            if not (more := file.read(_CHUNK)):
                raise ValueError("it is cut short or damaged") from None
            text, at = text[at:] + more, 0
        else:
            yield item
