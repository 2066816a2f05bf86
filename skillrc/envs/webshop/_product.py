import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_PRICE_IF_NONE = 100.0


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
    """From a scraped item, its mined attributes, and the instructions that people wrote for it."""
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
