"""The rates at which a call was billed, and what another use of the cache would cost at them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dcf.analysis.own_cache.cache import CacheUse
from dcf.episode.messages import Json
from dcf.models.base import Price
from dcf.models.provider.prices import listed_price
from dcf.store.records import CallRecord

_INPUT_RATE = re.compile(r"input_cost_per_token(.*)")
_PLACES = 6
"""A bill follows a price if their ratio is 1 to this many decimal places."""


class _Table(NamedTuple):
    price: Price
    long_write_surcharge: float = 0
    """What a million long-lived writes cost beyond `price.cache_write`."""

    def of(self, call: CallRecord, use: CacheUse) -> float:
        usd = self.price.of_tokens(call.model_copy(update=use.counts)) or 0
        return usd + max(0, use.long_lived - use.read) * self.long_write_surcharge / 1e6


class Rates:
    """One model's rates. `calls` are all that it answered in the run."""

    def __init__(self, price: Price | None, listing: Json, calls: Sequence[CallRecord]) -> None:
        self._calls = [call for call in calls if call.output_tokens is not None and call.usd]
        self._tables = [_Table(price)] if price else []
        if price and price == listed_price(listing):
            self._tables = list(_listed_tables(listing))

    def usd(self, call: CallRecord, use: CacheUse) -> float | None:
        if call.output_tokens is None or not call.usd:
            return call.usd
        fee, lives_long = call.fee_usd or 0, use.long_lived > 0
        for table in self._tables:
            if _scale(call, table, lives_long) == 1:
                return table.of(call, use) + fee
        # The provider stated its own amount, or added a surcharge.
        table = self._closest_table
        scale = _scale(call, table, lives_long)
        return call.usd if scale is None else scale * table.of(call, use) + fee

    @cached_property
    def _closest_table(self) -> _Table:
        """The run's price or one fitted to the bills, whichever they follow more evenly."""
        known = [table for table in self._tables[:1] if table.price.cached is not None]
        return min(
            [*known, _Table(_fitted_price(self._calls))],
            key=lambda table: len({_scale(call, table, False) for call in self._calls}),
        )


def _scale(call: CallRecord, table: _Table, lives_long: bool) -> float | None:
    """A call's bill for tokens, as a multiple of what the table asks for them."""
    least = table.price.of_tokens(call)
    if not least:
        return None
    # A record does not say how many of its writes were long-lived.
    long_writes = (call.cache_write_tokens or 0) if lives_long else 0
    most = least + long_writes * table.long_write_surcharge / 1e6
    billed = _for_tokens(call)
    return round(billed / min(max(billed, least), most), _PLACES)


def _for_tokens(call: CallRecord) -> float:
    return (call.usd or 0) - (call.fee_usd or 0)


def _listed_tables(listing: Json) -> Iterator[_Table]:
    """The usual rates, and then those of each service tier and length of prompt."""
    for suffix in sorted(found[1] for found in filter(None, map(_INPUT_RATE.fullmatch, listing))):
        own = {key.removesuffix(suffix): listing[key] for key in listing if key.endswith(suffix)}
        if price := listed_price(listing | own):
            keys = (f"cache_creation_input_token_cost_above_{life}" for life in ("1hr", "12hr"))
            long_write = 1e6 * max(own.get(key, 0) for key in keys)
            yield _Table(price, max(0, long_write - (price.cache_write or price.input)))


def _fitted_price(calls: Sequence[CallRecord]) -> Price:
    from scipy.optimize import nnls

    rows = []
    for call in calls:
        read, written = call.cached_tokens or 0, call.cache_write_tokens or 0
        rows.append([(call.input_tokens or 0) - read - written, call.output_tokens, read, written])
    counts = np.array(rows, dtype=float)
    rates = 1e6 * nnls(counts, np.array(list(map(_for_tokens, calls))))[0]
    return Price(
        input=rates[0],
        output=rates[1],
        cached=rates[2] if counts[:, 2].any() else None,
        cache_write=rates[3] if counts[:, 3].any() else None,
    )
