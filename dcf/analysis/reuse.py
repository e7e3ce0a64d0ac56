"""What reuse means for a verdict: who was played when, and what was known beforehand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from dcf.analysis.results import ContrastResult
from dcf.episode.records import Trajectory
from dcf.files.digest import digest
from dcf.protocol.schema import Contrast
from dcf.run.stored.design import design_of, played_in, played_on_other_units
from dcf.store.folder import Run
from dcf.store.journal import CallRecord
from dcf.store.manifest import Design, Hindsight, SeenRun

SEEN_BEFORE = (
    "Its result was seen in an earlier run, and its units or its looks were then changed. That "
    "raises the rate of false findings, so it meets no --require. To confirm it, run it with "
    "another seed and no --reuse."
)


def hindsight_of(run: Run, trajectories: Sequence[Trajectory]) -> Hindsight | None:
    """`trajectories` are those that count, by block, case and condition."""
    if not run.manifest.seen_runs:
        return None
    now = design_of(run.manifest)
    earlier = [each for each in run.manifest.seen_runs if each.design.conditions]
    episodes: dict[str, list[list[CallRecord]]] = defaultdict(list)
    for each in trajectories:
        calls = (run.journal.calls[place] for place in each.calls)
        episodes[each.condition].append([call for call in calls if call.is_a_models])
    made = {name: [call for calls in own for call in calls] for name, own in episodes.items()}
    planned = {*now.primary.weights, *now.primary.against} if now.primary else set()
    return Hindsight(
        reused=tuple(name for name, calls in made.items() if any(call.reused for call in calls)),
        seen_on_other_units=played_on_other_units(earlier, now),
        changes=tuple(_changes(earlier, now)),
        has_new_primary=any(
            planned <= {*played_in([each], now)} and not _is_same(each.design.primary, now.primary)
            for each in earlier
        ),
        origins={name: _origins(own) for name, own in episodes.items() if made[name]},
        histories={name: _history(calls) for name, calls in made.items() if calls},
        warnings=tuple(_other_snapshots(run)),
    )


def with_hindsight(result: ContrastResult, contrast: Contrast, known: Hindsight) -> ContrastResult:
    names = list(dict.fromkeys([*contrast.weights, *contrast.against]))
    if not {*names} & {*known.reused}:
        return result
    seen_before = result.seen_before or {*names} <= {*known.seen_on_other_units}
    caveats = [*[SEEN_BEFORE] * seen_before, *known.changes]
    if result.status == "primary" and known.has_new_primary:
        caveats.append("It became the primary contrast after its conditions' results were seen.")
    timed = [name for name in names if name in known.origins]
    if len({known.origins[name] for name in timed}) > 1:
        when = "; ".join(f"{name} {known.histories[name]}" for name in timed)
        caveats.append(
            f"These conditions were not played at the same time: {when}. If the provider's model "
            "changed in between, that change is part of the difference."
        )
    new = (text for text in caveats if text not in result.caveats)
    return result.with_caveats(*new).model_copy(update={"seen_before": seen_before})


def _is_same(was: Contrast | None, now: Contrast | None) -> bool:
    first, second = (each and each.model_dump(exclude={"name"}) for each in (was, now))
    return first == second


def _changes(earlier: Sequence[SeenRun], now: Design) -> Iterator[str]:
    parts = []
    for each in earlier:
        was = each.design
        parts += [
            part for part, value in was.scorer.items() if now.scorer.get(part, value) != value
        ]
        parts += ["the targets"] * (was.units == now.units and was.targets != now.targets)
        parts += ["its code, during an earlier run"] * each.was_rescored
    if parts:
        what = "; ".join(dict.fromkeys(parts))
        yield f"The scorer was changed after a result was seen. What differs: {what}."
    margins = {each.design.margin for each in earlier} - {now.margin}
    if margins and now.margin:
        before = " and ".join(sorted(f"{each:g}" if each else "unset" for each in margins))
        yield f"The margin was changed to {now.margin:g} after a result was seen. It was {before}."


def _origins(episodes: Sequence[Sequence[CallRecord]]) -> str:
    payers = [{call.reused.paid_by if call.reused else "" for call in calls} for calls in episodes]
    return digest(list(map(sorted, payers)))[:12]


def _history(calls: Sequence[CallRecord]) -> str:
    if not (times := [call.time for call in calls if call.reused]):
        return "made all its calls in this run"
    days = (datetime.fromtimestamp(end(times), UTC).date().isoformat() for end in (min, max))
    return f"reuses {len(times):,} of {len(calls):,} calls, from {' to '.join(dict.fromkeys(days))}"


def _other_snapshots(run: Run) -> Iterator[str]:
    served: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for call in run.journal.calls.values():
        if call.served_model:
            served[call.model][bool(call.reused)].add(call.served_model)
    for model, (new, reused) in sorted(served.items()):
        if reused and len(new | reused) > 1:
            now = f", and the new ones from {', '.join(sorted(new))}" if new else ""
            yield (
                f"The provider reported another snapshot of {model}. The reused replies came from "
                f"{', '.join(sorted(reused))}{now}. A difference may be the model's own; to rule "
                "that out, run without --reuse."
            )
