"""A run's stored tokens at other prices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from dcf.errors import InputError, suggestion
from dcf.models.base import Price
from dcf.models.connection import parse_price
from dcf.models.provider.prices import with_cache_rates
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.store.records import CallRecord

Prices = Mapping[str, Price]
"""By model."""
GivenPrices = Mapping[str | None, Price]
"""The price that names no model is for a run's main one."""


def read_prices(texts: Sequence[str], manifests: Iterable[Manifest]) -> GivenPrices:
    """From IN,OUT or MODEL=IN,OUT. A named model must have played in one of the runs."""
    models = [name for manifest in manifests for name in manifest.routes] if texts else []
    prices: dict[str | None, Price] = {}
    for text in texts:
        model, _, figures = text.rpartition("=")
        if not models:
            raise InputError("--price is for run folders. A CSV file holds no tokens.")
        if model and model not in models:
            raise InputError(f"--price names no model of this run. {suggestion(model, models)}")
        if (model or None) in prices:
            raise InputError("--price is given twice. Say which model each is for: MODEL=IN,OUT.")
        if price := parse_price(figures):
            prices[model or None] = price
    return prices


def prices_for(manifest: Manifest, prices: GivenPrices) -> Prices:
    main = manifest.model if manifest.model in manifest.routes else next(iter(manifest.routes))
    bare = {main: prices[None]} if None in prices else {}
    given = bare | {model: prices[model] for model in manifest.routes if model in prices}
    return {model: with_cache_rates(price, model) for model, price in given.items()}


def repriced(run: Run, prices: Prices) -> Run:
    """A copy in memory. The run's folder is left as it is."""
    calls = {
        place: _at(prices[call.model], call) if call.is_a_models and call.model in prices else call
        for place, call in run.journal.calls.items()
    }
    routes = {
        model: route.model_copy(update={"price": prices.get(model, route.price)})
        for model, route in run.manifest.routes.items()
    }
    manifest = run.manifest.with_sitting(routes=routes)
    return replace(run, manifest=manifest, journal=replace(run.journal, calls=calls))


def _at(price: Price, call: CallRecord) -> CallRecord:
    usd, fee = price.of_tokens(call), call.fee_usd
    return call.model_copy(update={"usd": None if usd is None or fee is None else usd + fee})


def repricing_warnings(manifest: Manifest, prices: Prices) -> Iterator[str]:
    if prices:
        listed = "; ".join(
            f"{model} at ${price.input:g} in and ${price.output:g} out"
            for model, price in prices.items()
        )
        kept = ", ".join(model for model in manifest.routes if model not in prices)
        yield (
            f"Costs are repriced from the stored tokens, and are not what was billed: {listed}, "
            "a million tokens. Only tokens that the run stored as cached get a cached rate."
            + (f" Not repriced: {kept}." if kept else "")
        )
