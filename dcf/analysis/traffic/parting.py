"""Under `share`: where conditions stopped making the same calls, and what that saved."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import median_low
from typing import Any

from dcf.agents.matching import masked
from dcf.analysis.results import ContrastResult, Parting, Usage
from dcf.analysis.spend import usage_of
from dcf.analysis.traffic.next_action import PairedUnits, next_action_of, probed_at
from dcf.episode.sharing import place_before
from dcf.process.running import ROOM
from dcf.protocol.schema import Pair, probed_pairs
from dcf.store.folder import Run
from dcf.store.split import Split

_CLOCK = r"(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(:\d\d([.,]\d+)?)?|\b\d{10}(\d{3}|\.\d+)?\b"
_UNITS_EXAMINED = 100
_AROUND = 40


def saved_by_sharing(run: Run) -> Usage:
    uses = Counter(place for each in run.trajectories for place in each.calls)
    return usage_of(run.journal.calls[place] for place, n in uses.items() for _ in range(n - 1))


def parting_of(result: ContrastResult, units: PairedUnits) -> tuple[Parting, list[str]]:
    """With any warning about what parted them."""
    run, by_unit = units.run, units.splits(result.weights)
    splits = list(by_unit.values())
    has_effect = splits and result.metric == "score" and not result.at_equal
    is_probed = Pair(result.weights) in probed_pairs(run.manifest.protocol)
    parting = Parting(
        units=len(units.episodes),
        parted=len(splits),
        at_first_call=sum(not split.in_common for split in splits),
        median_call=median_low(split.in_common + 1 for split in splits) if splits else None,
        effect=units.effect(by_unit, result.weights).estimate() if has_effect else None,
        next_action=next_action_of(probed_at(by_unit, run), units) if is_probed else None,
    )
    return parting, list(_needless(splits[:_UNITS_EXAMINED], run))


def first_difference(split: Split, run: Run) -> str:
    names = [episode.condition for episode in split.episodes]
    if not (requests := _requests(split, run)):
        side = split.places[0] is None
        role = split.episodes[side].roles[split.episodes[side].calls.index(str(split.places[side]))]
        return f"only {names[side]} makes a further call ({role})"
    first, second = (dict(_leaves(request)) for request in requests)
    for path in first | second:
        one, other = (each.get(path, "(nothing)") for each in (first, second))
        if one != other:
            alike = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
            start = max(0, len(list(alike)) - _AROUND)
            was, now = (text[start : start + 3 * _AROUND] for text in (one, other))
            return f"at {path}, {names[0]} has {was!r} and {names[1]} has {now!r}"
    return "the requests are alike, but for their model, their sample, `simulated` or `store`"


def redrawn_warnings(run: Run) -> Iterator[str]:
    calls, redrawn = run.journal.calls, 0
    for episode in run.trajectories:
        earlier = (place_before(place) for place in episode.calls if calls[place].volatile)
        passed_over = {place for place in earlier if place and place in calls} - {*episode.calls}
        redrawn += any(not calls[place].refusal for place in passed_over)
    if redrawn:
        yield (
            f"In {redrawn:,} of {len(run.trajectories):,} episodes, a stored reply repeated "
            "another episode's volatile value, so the model was asked again. This favours replies "
            "that do not repeat it. If those score otherwise, fix the value, or do without `share` "
            "and --reuse."
        )


def _needless(splits: Sequence[Split], run: Run) -> Iterator[str]:
    cures = {
        _CLOCK: f"A clock time. To leave it out, give the agent `volatile: ['{_CLOCK}']`",
        ROOM: "The workspace's path. With `sandbox: true`, every episode has the same one",
    }
    found: dict[str, Split] = {}
    for split in splits:
        requests = _requests(split, run)
        bare = [masked(each, list(cures))[0] for each in requests]
        for pattern in cures if requests and bare[0] == bare[1] else ():
            others = [each for each in cures if each != pattern]
            if masked(requests[0], others)[0] != masked(requests[1], others)[0]:
                found.setdefault(pattern, split)
    for pattern, split in found.items():
        yield (
            f"Conditions part for no reason of yours: in {split.episodes[0].slot.unit}, "
            f"{first_difference(split, run)}. {cures[pattern]}."
        )


def _requests(split: Split, run: Run) -> list[dict[str, Any]]:
    """As they were compared. There are none unless both episodes made a call."""
    if not all(split.places):
        return []
    agents = (run.manifest.protocol.conditions[each.condition].agent for each in split.episodes)
    return [
        masked(run.journal.request(str(place)), agent.volatile if agent else ())[0]
        for place, agent in zip(split.places, agents, strict=True)
    ]


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, f"{path}.{key}".lstrip("."))
    else:
        yield path, str(value).replace("\0", "…")
