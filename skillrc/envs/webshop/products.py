"""Finds and reads the official files. The full catalogue is too large to hold at once."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from skillrc.base.errors import InputError

_PRICE_IF_NONE = 100.0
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
class Product:
    asin: str
    title: str
    description: str
    features: list[str]
    prices: list[float]
    """One price, or the ends of a range."""
    options: dict[str, list[str]]
    attributes: list[str]
    query: str
    """The search that found it when the catalogue was collected."""
    category_path: str
    synthetic: list[dict[str, Any]]
    """At most one wish, with `text` and `attributes`. Each choice of options makes a goal of it."""
    human: list[dict[str, Any]]
    """Wishes with `text`, `attributes` and `options`."""

    @property
    def price_tag(self) -> str:
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def indexed_text(self) -> str:
        options = ", and ".join(f"{name}: {', '.join(it)}" for name, it in self.options.items())
        return " ".join([self.title, self.description, *self.features[:1], options])


def product_of(
    item: Mapping[str, Any], mined: Mapping[str, Any], written: Sequence[Mapping[str, Any]]
) -> Product:
    """A product from its scraped item, mined attributes and human instructions."""
    features = item["small_description"]
    synthetic = []
    if mined.get("instruction") is not None and mined["instruction_attributes"]:
        synthetic = [{"text": mined["instruction"], "attributes": mined["instruction_attributes"]}]
    return Product(
        asin=item["asin"],
        title=item["name"],
        description=item["full_description"] or "",
        features=features if isinstance(features, list) else [features or ""],
        prices=_prices(item.get("pricing")),
        options={
            name.lower(): [it["value"].strip().replace("/", " | ").lower() for it in choices]
            for name, choices in (item["customization_options"] or {}).items()
            if choices is not None
        },
        attributes=mined.get("attributes", item.get("Attributes", ["DUMMY_ATTR"])),
        query=item["query"].lower().strip(),
        category_path=item["product_category"],
        synthetic=synthetic,
        human=[
            {
                "text": it["instruction"].strip("."),
                "attributes": it["instruction_attributes"],
                "options": it["instruction_options"],
            }
            for it in written
            if it["instruction_attributes"]
        ],
    )


def _prices(pricing: str | list[float] | None) -> list[float]:
    if not pricing:
        return [_PRICE_IF_NONE]
    amounts: Sequence[str | float] = (
        [re.sub(r"[^\d.]", "", it) for it in pricing.split("$")[1:]]
        if isinstance(pricing, str)
        else pricing
    )
    if not amounts:
        raise ValueError(f"its price, {pricing!r:.40}, is not in dollars")
    return [float(amount) for amount in amounts[:2]]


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
    """The products in the file's order, without those that the official loader drops."""
    mined = _read_by_asin(files.attributes)
    written = _read_by_asin(files.instructions) if files.instructions else None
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


def _read_by_asin(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        table = json.load(file)
        if not isinstance(table, dict):
            raise ValueError("it is not a JSON object with a key for each product")
        return table


def _lines(file: TextIO) -> Iterator[Any]:
    return (json.loads(line) for line in file if line.strip())


def _array(file: TextIO) -> Iterator[Any]:
    """Streams a JSON list. Unlike the streaming libraries, it takes NaN, which Python writes."""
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
