"""An episode's calls, with the counts and the price that a cache of its own would give them."""

from collections import defaultdict
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from dcf.analysis.own_cache.cache import Cache, CacheRules, CacheUse
from dcf.analysis.own_cache.prompts import PromptReader
from dcf.analysis.own_cache.rates import Rates
from dcf.episode.place import Place
from dcf.models.base import Price
from dcf.models.provider.prices import listing
from dcf.store.folder import Run
from dcf.store.journal import Journal
from dcf.store.records import CallRecord


class _CachingModel:
    def __init__(self, name: str, price: Price | None, calls: Sequence[CallRecord]) -> None:
        providers = [name.partition("/")[0]] if "/" in name else ["openai", "anthropic"]
        entry = next(filter(None, (listing(name, provider) for provider in providers)), {})
        self._is_claude = "claude" in name.lower()
        has_breakpoints = bool(entry.get("supports_prompt_cache_breakpoint"))
        self._marks_the_end = has_breakpoints and not self._is_claude
        self._rules = CacheRules.of(entry, calls, takes_marks=self._is_claude or has_breakpoints)
        self._rates = Rates(price, entry, calls)

    def priced(self, calls: Sequence[CallRecord], journal: Journal) -> list[CallRecord]:
        """One episode's calls to this model."""
        if len(calls) == 1 and not self._rules.keeps_only_marks:
            return [self._with_use(calls[0], CacheUse())]
        reader = PromptReader(is_claude=self._is_claude, marks_the_end=self._marks_the_end)
        cache, priced = Cache(self._rules), []
        for call in calls:
            response = call.reply.response
            prompt = reader.read(journal.sent(call.place), response and response.body.get("id"))
            priced.append(self._with_use(call, cache.use(prompt, call)))
        return priced

    def _with_use(self, call: CallRecord, use: CacheUse) -> CallRecord:
        return call.model_copy(update=use.counts | {"usd": self._rates.usd(call, use)})


class _RunPricer:
    def __init__(self, run: Run) -> None:
        self._journal = run.journal
        self._episodes: dict[tuple[Place, ...], list[CallRecord]] = {}
        by_model = defaultdict(list)
        for call in run.journal.calls.values():
            if call.input_tokens:
                by_model[call.model].append(call)
        prices = {name: route.price for name, route in run.manifest.routes.items()}
        self._models = {
            name: _CachingModel(name, prices.get(name), calls)
            for name, calls in by_model.items()
            if any(call.cached_tokens or call.cache_write_tokens for call in calls)
        }

    def calls(self, places: tuple[Place, ...]) -> list[CallRecord]:
        if not self._models:
            return [self._journal.calls[place] for place in places]
        if places not in self._episodes:
            calls = {place: self._journal.calls[place] for place in places}
            for name, model in self._models.items():
                own = [call for call in calls.values() if call.model == name and call.input_tokens]
                calls |= {call.place: call for call in model.priced(own, self._journal)}
            self._episodes[places] = [calls[place] for place in places]
        return self._episodes[places]


_pricers: WeakKeyDictionary[Run, _RunPricer] = WeakKeyDictionary()


def episode_calls(places: tuple[Place, ...], run: Run) -> list[CallRecord]:
    """The calls of the episode that has these places. A model that never cached keeps its bills."""
    if run not in _pricers:
        _pricers[run] = _RunPricer(run)
    return _pricers[run].calls(places)
