"""What a run's calls show: invalid replies, what each stage did, and the parts of the bill."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dcf.analysis.results import Rate, StageChain
from dcf.analysis.spend import stage_calls, usage_of
from dcf.episode.calls import AGENT, PROBE
from dcf.episode.records import Trajectory
from dcf.models.base import Price
from dcf.notices import Notice
from dcf.store.folder import Run
from dcf.store.records import CallRecord

REPLY_RATES = {
    "invalid_replies": "invalid replies, of replies",
    "repaired_replies": "replies read only after repair, of replies",
    "unknown_endings": "replies with a finish reason that dcf does not know, of replies",
}
_MANY = 0.05
"""The share of invalid or cut-off replies above which there is a warning."""
_NEARLY_FULL = 0.9


class Observation(NamedTuple):
    """One case that a rate is counted over, such as one reply."""

    rate: str
    counts: bool
    """Whether this case is in the numerator too."""
    reason: str | None = None


def count_rates(observations: Iterable[Observation], names: Iterable[str]) -> dict[str, Rate]:
    counts: Counter[str] = Counter()
    cases: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for seen, times in Counter(observations).items():
        cases[seen.rate] += times
        if seen.counts:
            counts[seen.rate] += times
        if seen.reason:
            reasons[seen.rate][seen.reason] += times
    return {
        name: Rate(count=counts[name], of=cases[name], reasons=dict(sorted(reasons[name].items())))
        for name in names
    }


def reply_rates(trajectories: Iterable[Trajectory], run: Run) -> dict[str, Rate]:
    return count_rates(reply_observations(trajectories, run), REPLY_RATES)


def reply_observations(trajectories: Iterable[Trajectory], run: Run) -> Iterator[Observation]:
    """Each reply that was asked for a decision. One that a fork shares counts once."""
    seen: set[str] = set()
    for trajectory in trajectories:
        invalid = {reply.call: reply.cause for reply in trajectory.invalid}
        for number, place in enumerate(trajectory.calls, 1):
            if number not in trajectory.free_text and place not in seen:
                seen.add(place)
                ending = run.journal.calls[place].reply.unknown_ending
                cause = invalid.get(number)
                yield Observation("invalid_replies", bool(cause), cause)
                yield Observation("repaired_replies", number in trajectory.repaired)
                yield Observation("unknown_endings", bool(ending), ending)


def stage_effects(
    trajectories: Sequence[Trajectory], gains: Iterable[float], run: Run, in_answers: bool = False
) -> dict[str, StageChain]:
    """What each stage did in one condition. `gains` are what its turns added to the score.

    With `in_answers`, the turns are also counted as answers that were kept, mended or spoiled.
    """
    turns = [stage for each in trajectories for stage in each.stages]
    valued = list(zip(turns, gains, strict=True))
    effects = {}
    for name in dict.fromkeys(turn.name for turn in turns):
        own = [turn for turn in turns if turn.name == name]
        better = sum(gain > 1e-9 for turn, gain in valued if turn.name == name)
        worse = sum(gain < -1e-9 for turn, gain in valued if turn.name == name)
        usage = usage_of(
            call
            for each in trajectories
            for turn in each.stages
            if turn.name == name
            for call in stage_calls(turn, each, run)
        )
        effects[name] = StageChain(
            due=len(own),
            ran=sum(turn.ran for turn in own),
            failed=sum(turn.failed for turn in own),
            changed=sum(turn.changed for turn in own),
            better=better,
            worse=worse,
            kept=len(own) - better - worse if in_answers else None,
            mended=better if in_answers else None,
            spoiled=worse if in_answers else None,
            calls=usage.calls,
            tokens=usage.tokens,
            usd=usage.usd,
        )
    return effects


def served_models(calls: Iterable[CallRecord]) -> dict[str, list[str]]:
    """The names that the provider reported for each model that was asked for."""
    served: dict[str, set[str]] = defaultdict(set)
    for call in calls:
        if call.served_model:
            served[call.model].add(call.served_model)
    return {model: sorted(served[model]) for model in sorted(served)}


def invalid_reply_warnings(run: Run, by_condition: Mapping[str, Rate]) -> Iterator[Notice]:
    """One warning for the whole run if it needs one, or else one for each condition that does."""
    overall = reply_rates(run.trajectories, run)["invalid_replies"]
    if _is_high(overall):
        rates = {"": overall}
    else:
        rates = {f" under {name}": rate for name, rate in by_condition.items()}
    for where, rate in rates.items():
        # An agent's failures have a warning of their own, which gives their causes.
        if _is_high(rate) and rate.reasons.keys() != {"agent_failed"}:
            text = (
                f"{rate.count} of {rate.of} replies{where} were invalid "
                f"({_tally(Counter(rate.reasons))}), so the scores partly measure keeping to the "
                "reply format."
            )
            yield Notice("invalid-replies", "warning", text)


def invalid_reply_caveats(by_condition: Mapping[str, Rate]) -> list[Notice]:
    shares = ", ".join(
        f"{rate.count / rate.of:.0%} under {name}"
        for name, rate in by_condition.items()
        if _is_high(rate)
    )
    if not shares:
        return []
    return [Notice("invalid-replies", "caveat", f"Many replies were invalid: {shares}.")]


def call_notices(run: Run) -> Iterator[Notice]:
    """The warnings and notes on what was served, how replies ended, and what was billed."""
    yield from _on_serving(run)
    for name, route in run.manifest.routes.items():
        yield from (Notice("route-limit", "note", f"{name}: {note}.") for note in route.notes)
        own = [call for call in run.journal.all_calls() if call.model == name and not call.reused]
        yield from _on_the_bill(name, own, route.price)
    yield from _on_endings(run)
    yield from _on_faults(run)


def _on_serving(run: Run) -> Iterator[Notice]:
    own = (call for call in run.journal.all_calls() if call.is_a_models and not call.reused)
    for model, names in served_models(own).items():
        if len(names) > 1:
            text = f"The model served as {model} changed during the run: {', '.join(names)}."
            yield Notice("model-changed", "warning", text)
    servers = {(n, r.server) for s in run.manifest.sittings for n, r in s.routes.items()}
    if len(servers) > len(run.manifest.routes):
        text = "The run was resumed against another server address; the manifest lists each."
        yield Notice("server-changed", "warning", text)


def _on_endings(run: Run) -> Iterator[Notice]:
    calls = [call for call in run.journal.calls.values() if call.is_a_models]
    cut_off = sum(c.reply.finish == "cut_off" and c.role not in (AGENT, PROBE) for c in calls)
    if cut_off > _MANY * len(calls):
        text = (
            f"{cut_off} of {len(calls)} replies were cut off, so the scores partly measure the "
            "length limit. Consider a new run with a higher sampling.max_tokens."
        )
        yield Notice("cut-off", "warning", text)
    if unknown := Counter(filter(None, (call.reply.unknown_ending for call in calls))):
        text = (
            f"{unknown.total()} of {len(calls)} replies ended for a reason that dcf does not know "
            f"({_tally(unknown)}). Their text was usable, and was scored."
        )
        yield Notice("unknown-ending", "warning", text)
    if any(_nears_context(model, calls, run) for model in run.manifest.routes):
        text = "A conversation nearly filled the context. Raise sampling.num_ctx for longer ones."
        yield Notice("context-nearly-full", "warning", text)
    if filtered := Counter(filter(None, (c.reply.filtered for c in run.journal.calls.values()))):
        yield Notice("filtered", "note", f"Refused or filtered, by category: {_tally(filtered)}.")


def _nears_context(model: str, calls: Sequence[CallRecord], run: Run) -> bool:
    own = [call for call in calls if call.model == model and call.input_tokens]
    if not own:
        return False
    longest = max(own, key=lambda call: call.input_tokens or 0)
    options = run.journal.sent(longest.place).get("options")
    context: float = options.get("num_ctx", math.inf) if isinstance(options, dict) else math.inf
    return (longest.input_tokens or 0) + (longest.output_tokens or 0) > _NEARLY_FULL * context


def _on_the_bill(model: str, calls: Sequence[CallRecord], price: Price | None) -> Iterator[Notice]:
    def total(name: str) -> float:
        return sum(getattr(call, name) or 0 for call in calls)

    def priced(name: str, form: str) -> str:
        # A provider's own bill, a service tier or a long prompt may have set other rates.
        if price is None or not all(_follows(price, call) for call in calls):
            return "."
        rate = getattr(price, name)
        how = "like other input" if rate is None else f"at ${rate:g} a million"
        if name == "cached" and price.cached_by_ratio:
            how += ", by the model's listed discount"
        return f", and are priced {how}. To set that rate, pass --price {form}."

    of_input = f"of {total('input_tokens'):,} input tokens"
    if cached := total("cached_tokens"):
        how = priced("cached", "IN,OUT,CACHED")
        text = f"{model}: {cached:,} {of_input} were read from the cache{how}"
        yield Notice("cache-reads", "note", text)
    if written := total("cache_write_tokens"):
        how = priced("cache_write", "IN,OUT,CACHED,CACHE_WRITE")
        text = f"{model}: {written:,} {of_input} were written to the cache{how}"
        yield Notice("cache-writes", "note", text)
    if reasoning := total("reasoning_tokens"):
        text = f"{model}: {reasoning:,} of {total('output_tokens'):,} output tokens were reasoning."
        yield Notice("reasoning-tokens", "note", text)
    if fees := total("fee_usd"):
        text = f"fees for searches or requests came to ${fees:.4f}, and are part of the cost."
        yield Notice("fees", "note", f"{model}: {text}")
    if unknown := sum(call.fee_usd is None and call.usd is None for call in calls):
        text = f"{unknown} calls may have paid for searches or tools, so their cost is unknown."
        yield Notice("unknown-fees", "note", f"{model}: {text}")


def _follows(price: Price, call: CallRecord) -> bool:
    expected = (price.of_tokens(call) or 0) + (call.fee_usd or 0)
    return call.usd is None or math.isclose(call.usd, expected)


def _on_faults(run: Run) -> Iterator[Notice]:
    if billed := [failure.usd for failure in run.journal.failures.values() if failure.usd]:
        text = f"{len(billed)} faults were billed, for ${sum(billed):.4f} more."
        yield Notice("billed-faults", "note", text)
    answered = {call.attempt for call in run.journal.all_calls()}
    lost = [a.most_usd for a in run.journal.unsettled() if a.attempt not in answered and a.most_usd]
    if lost:
        most = sum(lost)
        text = f"{len(lost)} requests with no usable answer may have cost up to ${most:.2f} more."
        yield Notice("unanswered-requests", "note", text)


def _is_high(rate: Rate) -> bool:
    return rate.count > _MANY * rate.of


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in counts.most_common(8))
