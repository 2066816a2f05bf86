"""What a model's tokens cost: as the user says, or else as the genai-prices table does."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from pydantic import NonNegativeFloat

from skillrc.base.settings import Settings
from skillrc.executors.protocol import Reply

_COLUMNS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


class Price(Settings):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    """Like `cached`, by default the same as `input`."""
    listed_as: tuple[str, str] | None = None
    """The provider and the model in the table, if these prices come from there."""

    @property
    def weight(self) -> float:
        """One number to compare prices by. Prompts are most of an agent's tokens."""
        return self.input or self.cached or self.output

    def of(self, usage: Reply) -> float | None:
        """Dollars for these tokens, which may be those of many calls."""
        if not self.weight:
            return 0.0
        if usage.prompt_tokens is None or usage.output_tokens is None:
            return None
        cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        return (
            (usage.prompt_tokens - cached - written) * self.input
            + cached * (self.input if self.cached is None else self.cached)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6

    def of_one_call(self, reply: Reply) -> float | None:
        """Dollars for one call. The table may have other rates for long prompts, or by the hour."""
        flat_up_to = _flat_up_to(*self.listed_as) if self.listed_as else math.inf
        is_flat = (reply.prompt_tokens or 0) <= flat_up_to or reply.output_tokens is None
        if self.listed_as and not is_flat:
            from genai_prices import Usage, calc_price

            provider, model = self.listed_as
            # The reply is paid for, and must be stored even if the table no longer has its model.
            with suppress(LookupError, ValueError):
                usage = Usage(
                    input_tokens=reply.prompt_tokens,
                    cache_read_tokens=reply.cached_tokens or 0,
                    cache_write_tokens=reply.cache_write_tokens or 0,
                    output_tokens=reply.output_tokens,
                )
                return float(calc_price(usage, model, provider_id=provider).total_price)
        return self.of(reply)


@cache
def _flat_up_to(provider: str, model: str) -> float:
    """The longest prompt that always has the usual rates. The table is slow to ask on each call."""
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(), model, provider_id=provider)
    except LookupError:
        return math.inf
    # A fee for each request, or rates that change with the date or the hour.
    if found.total_price or isinstance(found.model.prices, list):
        return 0
    rates = (getattr(found.model.prices, column) for column in _COLUMNS.values())
    return min((it.start for rate in rates for it in getattr(rate, "tiers", ())), default=math.inf)


class Listing(NamedTuple):
    price: dict[str, Any] | None
    """The fields of a `Price`."""
    context_window: int | None


def look_up(model: str, provider: str | None, url: str | None) -> Listing:
    """The model as the provider or the service at `url` offers it, or else as its maker does."""
    from genai_prices import Usage, calc_price

    def listed(**where: Any) -> Listing | None:
        try:
            found = calc_price(Usage(), model, **where)
        except LookupError:
            return None
        columns = found.model.get_prices(datetime.now(UTC))
        rates = {name: getattr(columns, column) for name, column in _COLUMNS.items()}
        price: dict[str, Any] = {
            name: float(getattr(rate, "base", rate)) for name, rate in rates.items() if rate
        }
        price["listed_as"] = (found.provider.id, model)
        return Listing(
            price if {"input", "output"} <= {*price} else None, found.model.context_window
        )

    return (
        (listed(provider_id=provider) if provider else None)
        or (listed(provider_api_url=url) if url else None)
        or listed()
        or Listing(None, None)
    )
