"""What episodes spent, at the run's prices or at others."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dcf.analysis.own_cache.episodes import episode_calls
from dcf.analysis.results import Paid, Usage
from dcf.analysis.units import amount
from dcf.episode.place import Place
from dcf.episode.records import StageRun, Trajectory
from dcf.errors import InputError, suggestion
from dcf.models.base import Price
from dcf.models.connection import parse_price
from dcf.models.provider.prices import with_cache_rates
from dcf.notices import Notice
from dcf.protocol.schema import Protocol
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.store.records import CallRecord

Prices = Mapping[str, Price]
"""Each model's price."""
GivenPrices = Mapping[str | None, Price]
"""The prices that a user gave. One that names no model is for a run's main model."""


def usage_of(calls: Iterable[CallRecord]) -> Usage:
    made = _made(calls)
    priced = [call.usd for call in made if call.usd is not None]
    return Usage(
        calls=sum(call.is_a_models for call in made),
        input_tokens=_total([call.input_tokens for call in made]),
        output_tokens=_total([call.output_tokens for call in made]),
        cached_tokens=_total([call.cached_tokens for call in made]),
        reasoning_tokens=_total([call.reasoning_tokens for call in made]),
        usd=math.fsum(priced) if len(priced) == len(made) else None,
        known_usd=math.fsum(priced),
        unpriced_calls=len(made) - len(priced),
    )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def paid_in(run: Run) -> Paid:
    calls = run.journal.all_calls()
    own = [call for call in calls if not call.reused]
    return Paid(**dict(usage_of(own)), reused_calls=len(calls) - len(own))


def usage_by_model(calls: Iterable[CallRecord]) -> dict[str, Usage]:
    """Each model's usage. An agent that made no call through dcf stands under its own label."""
    by_model = defaultdict(list)
    for call in _made(calls):
        by_model[call.model].append(call)
    return {model: usage_of(by_model[model]) for model in sorted(by_model)}


def _made(calls: Iterable[CallRecord]) -> list[CallRecord]:
    """The calls, without the records that only hold the result of a user's code or agent."""
    return [call for call in calls if call.is_a_models or call.is_unmetered]


def spent_calls(places: tuple[Place, ...], run: Run) -> list[CallRecord]:
    """The calls that count as spend, of the episode that has these places."""
    uncounted = run.manifest.protocol.uncounted_models
    return [call for call in episode_calls(places, run) if call.model not in uncounted]


def stage_calls(stage: StageRun, episode: Trajectory, run: Run) -> list[CallRecord]:
    return [call for call in spent_calls(episode.calls, run) if call.place in stage.calls]


def uncounted_notes(trajectories: Sequence[Trajectory], run: Run) -> Iterator[Notice]:
    """What each uncounted model took in these episodes. A call that a fork shares counts once."""
    protocol = run.manifest.protocol
    if not protocol.uncounted_models:
        return
    places = dict.fromkeys(place for each in trajectories for place in each.calls)
    used = usage_by_model(run.journal.calls[place] for place in places)
    for model in protocol.uncounted_models:
        yield Notice("uncounted-model", "note", _what_is_left_out(model, used.get(model)))
    for name in protocol.conditions:
        own = [place for each in trajectories if each.condition == name for place in each.calls]
        called = {call.model for call in _made(run.journal.calls[place] for place in own)}
        if called and called.issubset(protocol.uncounted_models):
            text = f"{name} called only uncounted models through dcf, so its spend counts as 0."
            yield Notice("uncounted-model", "note", text)


def _what_is_left_out(model: str, usage: Usage | None) -> str:
    if not usage:
        return f"{model} is uncounted, but no episode called it, so nothing is left out."
    tokens = "an unknown number of" if usage.tokens is None else f"{usage.tokens:,}"
    cost = "an unknown price" if usage.usd is None else amount(usage.usd, "usd")
    return (
        f"{model} is uncounted. Its {usage.calls:,} call(s) in the run, with {tokens} tokens at "
        f"{cost}, are left out of spend, net scores and the stages' costs. They are still part of "
        "the total cost."
    )


def weighted_metrics(
    trajectories: Sequence[Trajectory], weights: Values, run: Run
) -> dict[str, Values]:
    """Each episode's part in the score, the costs and net_score, in the shape of `weights`."""
    calls = [spent_calls(each.calls, run) for each in trajectories]
    usages = list(map(usage_of, calls))
    amounts: dict[str, list[float | None]] = {
        "score": [each.utility for each in trajectories],
        "tokens": [usage.tokens for usage in usages],
        "usd": [usage.usd for usage in usages],
        "calls": [None if any(c.is_unmetered for c in own) else len(_made(own)) for own in calls],
        "seconds": [seconds_of(each, run) for each in trajectories],
    }
    # As a float, an unknown amount becomes NaN.
    metrics = {
        name: weights * np.array(each, dtype=float).reshape(weights.shape)
        for name, each in amounts.items()
    }
    return with_net_score(metrics, run.manifest.protocol.points_per_usd)


def seconds_of(episode: Trajectory, run: Run) -> float | None:
    """How long an episode takes with no queue and no retry. A stored reply takes what it did."""
    if episode.side_by_side is None:
        return None
    calls = [run.journal.calls[place] for place in episode.calls]
    # An agent's time covers its calls. A user's code is timed by its calls, if it made any.
    relayed = {place for call in calls if call.reply.agent for place in call.reply.agent.calls}
    times = []
    for call in calls:
        if not call.reply.agent:
            own = call.seconds if call.server_seconds is None else call.server_seconds
            times.append(0 if call.place in relayed or call.inner_calls else own)
        elif call.reply.agent.seconds is None:
            return None
        else:
            times.append(call.reply.agent.seconds)
    for branches in sorted(episode.side_by_side, key=lambda each: each[-1][1] - each[0][0]):
        longest = max(sum(times[first - 1 : last]) for first, last in branches)
        for first, last in branches:
            times[first - 1 : last] = [0] * (last - first + 1)
        times[branches[0][0] - 1] = longest
    return round(sum(times), 3)


def with_net_score(metrics: dict[str, Values], points_per_usd: float | None) -> dict[str, Values]:
    if points_per_usd is None:
        return metrics
    return metrics | {"net_score": metrics["score"] - points_per_usd * metrics["usd"]}


def own_code(protocol: Protocol, condition: str) -> tuple[str, ...]:
    """The user's extensions in a condition. Any of them could call a model unseen."""
    names = protocol.conditions[condition].extension_names & protocol.extensions.keys()
    return tuple(sorted(names))


def unseen_calls(protocol: Protocol, conditions: Iterable[str]) -> list[Notice]:
    """A warning, if any of these conditions runs a user's code."""
    coded = [
        f"{name} ({', '.join(code)})" for name in conditions if (code := own_code(protocol, name))
    ]
    warning = (
        f"The spend of {', '.join(coded)} may be too low. A user's code runs there: model calls "
        "that it makes through dcf's context are counted, and any others cannot be."
    )
    return [Notice("unseen-calls", "warning", warning)] if coded else []


def read_prices(texts: Sequence[str], manifests: Iterable[Manifest]) -> GivenPrices:
    """The prices in IN,OUT or MODEL=IN,OUT. A named model must have played in one of the runs."""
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
    """The run at other prices, in memory. Its folder is left as it is."""
    if not prices:
        return run

    def priced(call: CallRecord) -> CallRecord:
        if not call.is_a_models or call.model not in prices:
            return call
        usd, fee = prices[call.model].of_tokens(call), call.fee_usd
        return call.model_copy(update={"usd": None if usd is None or fee is None else usd + fee})

    journal = replace(
        run.journal,
        calls={place: priced(call) for place, call in run.journal.calls.items()},
        superseded={p: list(map(priced, calls)) for p, calls in run.journal.superseded.items()},
    )
    routes = {
        model: route.model_copy(update={"price": prices.get(model, route.price)})
        for model, route in run.manifest.routes.items()
    }
    manifest = run.manifest.with_latest_start(routes=routes)
    return replace(run, manifest=manifest, journal=journal)


def repricing_warnings(manifest: Manifest, prices: Prices) -> list[Notice]:
    if not prices:
        return []
    listed = "; ".join(
        f"{model} at ${price.input:g} in and ${price.output:g} out"
        for model, price in prices.items()
    )
    text = (
        f"Costs are repriced from the stored tokens, and are not what was billed: {listed}, "
        "a million tokens."
    )
    if kept := [model for model in manifest.routes if model not in prices]:
        text += f" Not repriced: {', '.join(kept)}."
    return [Notice("repriced", "warning", text)]
