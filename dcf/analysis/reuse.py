"""What reuse means for a verdict: who was played when, and what was known beforehand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from dcf.analysis.calls import served_models
from dcf.analysis.results import Status
from dcf.episode.records import Trajectory
from dcf.files.digest import digest
from dcf.notices import Notice
from dcf.protocol.schema import Contrast
from dcf.run.stored.reuse import design_of, played_in, played_on_other_units
from dcf.store.folder import Run
from dcf.store.manifest import DesignDigests, PriorKnowledge, SeenRun
from dcf.store.records import CallRecord

SEEN_BEFORE = Notice(
    "seen-before",
    "caveat",
    "Its result was seen in an earlier run, and its units or its looks were then changed. That "
    "raises the rate of false findings, so it meets no --require. To confirm it, run it with "
    "another seed and no --reuse.",
)


def prior_knowledge_of(run: Run, trajectories: Sequence[Trajectory]) -> PriorKnowledge:
    """What the reused runs had shown. `trajectories` are those that count, in order."""
    now = design_of(run.manifest)
    earlier = [each for each in run.manifest.seen_runs if each.design.conditions]
    episodes: dict[str, list[list[CallRecord]]] = defaultdict(list)
    for each in trajectories:
        calls = (run.journal.calls[place] for place in each.calls)
        episodes[each.condition].append([call for call in calls if call.is_a_models])
    made = {name: [call for calls in own for call in calls] for name, own in episodes.items()}
    return PriorKnowledge(
        reused=tuple(name for name, calls in made.items() if any(call.reused for call in calls)),
        seen_on_other_units=played_on_other_units(earlier, now),
        changes=tuple(_changes(earlier, now)),
        has_new_primary=any(_had_other_primary(each, now) for each in earlier),
        origins={name: _origins(own) for name, own in episodes.items() if made[name]},
        histories={name: _history(calls) for name, calls in made.items() if calls},
        warnings=tuple(_other_snapshots(run)),
    )


def reuse_caveats(contrast: Contrast, status: Status, known: PriorKnowledge) -> Iterator[Notice]:
    names = list(dict.fromkeys([*contrast.weights, *contrast.against]))
    if set(names).isdisjoint(known.reused):
        return
    if set(names).issubset(known.seen_on_other_units):
        yield SEEN_BEFORE
    yield from (Notice("rules-changed", "caveat", text) for text in known.changes)
    if status == "primary" and known.has_new_primary:
        text = "It became the primary contrast after its conditions' results were seen."
        yield Notice("new-primary", "caveat", text)
    timed = [name for name in names if name in known.origins]
    if len({known.origins[name] for name in timed}) > 1:
        when = "; ".join(f"{name} {known.histories[name]}" for name in timed)
        text = (
            f"These conditions were not played at the same time: {when}. If the provider's model "
            "changed in between, that change is part of the difference."
        )
        yield Notice("played-apart", "caveat", text)


def _had_other_primary(earlier: SeenRun, now: DesignDigests) -> bool:
    """Whether a run played the primary contrast's conditions, but planned another contrast."""
    was, primary = earlier.design.primary, now.primary
    if not primary or not {*primary.weights, *primary.against} <= {*played_in([earlier], now)}:
        return False
    apart = {"name", "margin", "require"}
    return not was or was.model_dump(exclude=apart) != primary.model_dump(exclude=apart)


def _changes(earlier: Sequence[SeenRun], now: DesignDigests) -> Iterator[str]:
    parts = []
    for each in earlier:
        was = each.design
        parts += [
            part for part, value in was.scorer.items() if now.scorer.get(part, value) != value
        ]
        if was.units == now.units and was.targets != now.targets:
            parts.append("the targets")
        if each.was_rescored:
            parts.append("its code, during an earlier run")
    if parts:
        what = "; ".join(dict.fromkeys(parts))
        yield f"The scorer was changed after a result was seen. What differs: {what}."
    margins = {each.design.margin for each in earlier} - {now.margin}
    if margins and now.margin:
        before = " and ".join(sorted(f"{each:g}" if each else "unset" for each in margins))
        yield f"The margin was changed to {now.margin:g} after a result was seen. It was {before}."
    for name, margin in now.own_margins.items():
        if any(each.design.own_margins.get(name, each.design.margin) != margin for each in earlier):
            yield f"The margin of {name} was set to {margin:g} after a result was seen."
    if now.scope == "these" and any(each.design.scope == "new" for each in earlier):
        yield "The scope was narrowed to these tasks after a result was seen."


def _origins(episodes: Sequence[Sequence[CallRecord]]) -> str:
    """A digest of which runs paid for each episode's calls."""
    payers = [{call.reused.paid_by if call.reused else "" for call in calls} for calls in episodes]
    return digest(list(map(sorted, payers)))[:12]


def _history(calls: Sequence[CallRecord]) -> str:
    if not (times := [call.time for call in calls if call.reused]):
        return "made all its calls in this run"
    first, last = (datetime.fromtimestamp(time, UTC).date() for time in (min(times), max(times)))
    days = f"{first}" if first == last else f"{first} to {last}"
    return f"reuses {len(times):,} of {len(calls):,} calls, from {days}"


def _other_snapshots(run: Run) -> Iterator[str]:
    calls = run.journal.all_calls()
    served_now = served_models(call for call in calls if not call.reused)
    for model, reused in served_models(call for call in calls if call.reused).items():
        new = served_now.get(model, [])
        if len({*new, *reused}) > 1:
            now = f", and the new ones from {', '.join(new)}" if new else ""
            yield (
                f"The provider reported another snapshot of {model}. The reused replies came from "
                f"{', '.join(reused)}{now}. A difference may be the model's own; to rule that "
                "out, run without --reuse."
            )
