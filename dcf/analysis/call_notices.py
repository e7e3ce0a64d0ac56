"""Warnings and notes about a run's calls, from its journal."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dcf.analysis.results import Rate
from dcf.episode.calls import AGENT, PROBE
from dcf.models.base import Price
from dcf.store.folder import Run
from dcf.store.journal import CallRecord

MANY_CUT_OFF = MANY_INVALID = 0.05
NEARLY_FULL = 0.9


def served_models(calls: Iterable[CallRecord]) -> dict[str, list[str]]:
    served: dict[str, set[str]] = defaultdict(set)
    for call in calls:
        if call.served_model:
            served[call.model].add(call.served_model)
    return {model: sorted(served[model]) for model in sorted(served)}


def warnings_about(run: Run) -> Iterator[str]:
    calls = [call for call in run.journal.calls.values() if call.is_a_models]
    for model, names in served_models(call for call in calls if not call.reused).items():
        if len(names) > 1:
            yield f"The model served as {model} changed during the run: {', '.join(names)}."
    cut_off = sum(
        call.reply.finish == "cut_off" and call.role not in (AGENT, PROBE) for call in calls
    )
    if cut_off > MANY_CUT_OFF * len(calls):
        yield (
            f"{cut_off} of {len(calls)} replies were cut off, so the scores partly measure the "
            "length limit. Consider a new run with a higher sampling.max_tokens."
        )
    if unknown := Counter(filter(None, (call.reply.unknown_ending for call in calls))):
        yield (
            f"{unknown.total()} of {len(calls)} replies ended for a reason that dcf does not know "
            f"({_tally(unknown)}). Their text was usable, and was scored."
        )
    if _nears_context(run, calls):
        yield "A conversation nearly filled the context. Raise sampling.num_ctx for longer ones."
    servers = {(n, r.server) for s in run.manifest.sittings for n, r in s.routes.items()}
    if len(servers) > len(run.manifest.routes):
        yield "The run was resumed against another server address; the manifest lists each."


def notes_about(run: Run) -> Iterator[str]:
    yield from run.manifest.notes
    for name, route in run.manifest.routes.items():
        yield from (f"{name}: {note}." for note in route.notes)
        own = [
            call for call in run.journal.calls.values() if call.model == name and not call.reused
        ]
        yield from (f"{name}: {note}" for note in _parts_of_the_bill(own, route.price))
    if filtered := Counter(filter(None, (c.reply.filtered for c in run.journal.calls.values()))):
        yield f"Refused or filtered, by category: {_tally(filtered)}."
    if billed := [failure.usd for failure in run.journal.failures.values() if failure.usd]:
        yield f"{len(billed)} faults were billed, for ${sum(billed):.4f} more."
    answered = {call.attempt for call in run.journal.calls.values()}
    lost = [a for a in run.journal.unsettled() if a.attempt not in answered and a.most_usd]
    if lost:
        most = sum(attempt.most_usd or 0 for attempt in lost)
        yield f"{len(lost)} requests with no usable answer may have cost up to ${most:.2f} more."


def _parts_of_the_bill(calls: Sequence[CallRecord], price: Price | None) -> Iterator[str]:
    def total(name: str) -> float:
        return sum(getattr(call, name) or 0 for call in calls)

    def priced(name: str, form: str) -> str:
        # A provider's own bill, a service tier or a long prompt may have set other rates.
        if price is None or not all(_follows(price, call) for call in calls):
            return "."
        rate = getattr(price, name)
        how = "like other input" if rate is None else f"at ${rate:g} a million"
        how += ", by the model's listed discount" * (name == "cached" and price.cached_by_ratio)
        return f", and are priced {how}. To set that rate, pass --price {form}."

    of_input = f"of {total('input_tokens'):,} input tokens"
    if cached := total("cached_tokens"):
        yield f"{cached:,} {of_input} were read from the cache{priced('cached', 'IN,OUT,CACHED')}"
    if written := total("cache_write_tokens"):
        how = priced("cache_write", "IN,OUT,CACHED,CACHE_WRITE")
        yield f"{written:,} {of_input} were written to the cache{how}"
    if reasoning := total("reasoning_tokens"):
        yield f"{reasoning:,} of {total('output_tokens'):,} output tokens were reasoning."
    if fees := total("fee_usd"):
        yield f"fees for searches or requests came to ${fees:.4f}, and are part of the cost."
    if unknown := sum(call.fee_usd is None and call.usd is None for call in calls):
        yield f"{unknown} calls may have paid for searches or tools, so their cost is unknown."


def _follows(price: Price, call: CallRecord) -> bool:
    expected = (price.of_tokens(call) or 0) + (call.fee_usd or 0)
    return call.usd is None or math.isclose(call.usd, expected)


def invalid_reply_warnings(overall: Rate, by_condition: Mapping[str, Rate]) -> Iterator[str]:
    """One for the whole run if it needs one, and otherwise one for each condition that does."""
    each = {f" under {name}": rate for name, rate in by_condition.items()}
    for where, rate in ({"": overall} if has_many_invalid(overall) else each).items():
        if has_many_invalid(rate):
            yield (
                f"{rate.count} of {rate.of} replies{where} were invalid "
                f"({_tally(Counter(rate.reasons))}), so the scores partly measure keeping to the "
                "reply format."
            )


def has_many_invalid(rate: Rate) -> bool:
    return rate.count > MANY_INVALID * rate.of


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in counts.most_common(8))


def _nears_context(run: Run, calls: Sequence[CallRecord]) -> bool:
    for model in run.manifest.routes:
        own = [call for call in calls if call.model == model and call.input_tokens]
        if own:
            longest = max(own, key=lambda call: call.input_tokens or 0)
            context = run.journal.sent(longest.place).get("options")
            context = context.get("num_ctx", math.inf) if isinstance(context, dict) else math.inf
            if (longest.input_tokens or 0) + (longest.output_tokens or 0) > NEARLY_FULL * context:
                return True
    return False
