"""Providers' list prices, from genai-prices.

That library takes a quarter of a second to load, so the rates that it gives are kept in pytest's cache.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from trialrun._core.jsonish import as_object
from trialrun._core.text import digest
from trialrun._core.usage import Usage

if TYPE_CHECKING:
    from trialrun._runtime.interfaces import Cache, Session

# A model's rates are one of these two, or a list. That has the most input tokens for which it holds, then USD for a
# request and for each fresh, cached, cache-written and output token.
_UNLISTED, _VARIES = "unlisted", "varies"
_ONE_OF_EACH = (Usage(1), Usage(1, cached_tokens=1), Usage(1, cache_write_tokens=1), Usage(0, 1))
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CACHE_KEY = "trialrun/prices-2"
# The library tells a chat model's maker from its name, but not these embedding models'.
_MAKERS = {"text-embedding-": "openai", "embed-": "cohere", "amazon.titan-embed": "aws"}


class PriceList:
    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        spec = importlib.util.find_spec("genai_prices")
        # It changes whenever the library is installed anew.
        self._edition = str(Path(spec.origin).stat().st_mtime_ns) if spec and spec.origin and cache else ""
        self._rates = as_object(as_object(cache.get(_CACHE_KEY, None)).get(self._edition)) if cache else {}
        self._prepared: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def cost(self, models: Iterable[str], url: str, usage: Usage) -> float | None:
        """This host's price if it has one, else that of the model's maker."""
        for name, host in _listings(models, url):
            rates = self._rates_of(name, host) if self._cache else _VARIES
            # Once the library is loaded it is asked, as the user's own program may have given it newer prices.
            if (cost := _cost(_VARIES if "genai_prices" in sys.modules else rates, name, host, usage)) is not None:
                return float(cost)
        return None

    def prepare(self, model: str, url: str) -> None:
        """If the library has to be loaded, the wait for the first live reply can hide that."""
        if (model, url) not in self._prepared:
            self._prepared.add((model, url))
            kept = (self._rates.get(_key(*listing), _VARIES) for listing in _listings([model], url))
            if next((rates for rates in kept if rates != _UNLISTED), None) == _VARIES:
                threading.Thread(target=_calculate, args=(model, None, Usage()), name="trialrun-prices").start()

    def _rates_of(self, name: str, host: str | None) -> Any:
        key = _key(name, host)
        with self._lock:
            if key not in self._rates and self._cache is not None:
                if not _has_its_own_prices():
                    return _VARIES
                self._rates[key] = _ask_the_library(name, host)
                # pytest only warns if it cannot write, but warnings may be errors, and a reply is waiting.
                with suppress(OSError, Warning):
                    self._cache.set(_CACHE_KEY, {self._edition: self._rates})
            return self._rates[key]


@functools.lru_cache(maxsize=2)
def price_list(session: Session | None) -> PriceList:
    return PriceList(session.cache() if session else None)


def _listings(models: Iterable[str], url: str) -> Iterator[tuple[str, str | None]]:
    # A gateway may put the maker in front of the name.
    names = [name for model in models if model for name in dict.fromkeys([model, model.rpartition("/")[2]])]
    hosts = [url.partition("?")[0], None] if url and urlsplit(url).hostname not in _LOOPBACK else [None]
    return ((name, host) for host in hosts for name in names)


def _key(name: str, host: str | None) -> str:
    """A hash, as an address may hold a password."""
    return digest(f"{name} {host}", 16)


def _cost(rates: Any, name: str, host: str | None, usage: Usage) -> Decimal | None:
    if rates == _UNLISTED:
        return None
    fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
    if rates == _VARIES or fresh < 0 or usage.input_tokens > rates[0]:
        return getattr(_calculate(name, host, usage), "total_price", None)
    counts = (1, fresh, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens)
    return sum((Decimal(rate) * count for rate, count in zip(rates[1:], counts, strict=True)), Decimal())


def _has_its_own_prices() -> bool:
    """Prices that the user's program has given the library must not outlast this run."""
    from genai_prices import data, data_snapshot

    return data_snapshot.get_snapshot().providers is data.providers


def _ask_the_library(name: str, host: str | None) -> object:
    if (request := _calculate(name, host, Usage())) is None:
        return _UNLISTED
    each = [_calculate(name, host, usage) for usage in _ONE_OF_EACH]
    # A list of prices goes by the date or the hour.
    if None in each or isinstance(request.model.prices, list):
        return _VARIES
    tiers = [tier.start for price in vars(request.model_price).values() for tier in getattr(price, "tiers", ())]
    rates = [request.total_price, *(one.total_price - request.total_price for one in each)]
    return [min(tiers, default=2**63), *map(str, rates)]


def _calculate(name: str, host: str | None, usage: Usage) -> Any:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens or None,
        cache_write_tokens=usage.cache_write_tokens or None,
    )
    maker = next((maker for start, maker in _MAKERS.items() if host is None and name.startswith(start)), None)
    # ValueError is for counts that don't add up, such as more cached tokens than input.
    with suppress(LookupError, ValueError):
        calculation = (
            genai_prices.calc_price(counted, name, provider_id=maker)
            if maker
            else genai_prices.calc_price(counted, name, provider_api_url=host)
        )
        if any(vars(calculation.model_price).values()) or name.endswith(":free"):
            return calculation
    return None
