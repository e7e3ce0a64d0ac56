"""What a run would take, worked out from rehearsals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from dcf.episode.calls import SCORING, Call, probe_place
from dcf.episode.messages import PLACEHOLDER, Request
from dcf.episode.sharing import unit_sharing
from dcf.episode.task import Length
from dcf.files.digest import compact_json
from dcf.protocol.schema import probed_pairs
from dcf.run.planning.rehearsal import rehearse
from dcf.store.manifest import Manifest

CHARACTERS_A_TOKEN = 3.2
_TOKENS_AN_IMAGE = 1000
REPLY_TOKENS = {"shortest": 50, "typical": 300}


@dataclass(frozen=True)
class Forecast:
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None


def forecasts(manifest: Manifest) -> dict[Length, Forecast]:
    return {length: _forecast(manifest, length) for length in get_args(Length)}


def total_of(parts: Sequence[Forecast]) -> Forecast:
    costs = [part.usd for part in parts if part.usd is not None]
    return Forecast(
        sum(part.calls for part in parts),
        sum(part.input_tokens for part in parts),
        sum(part.output_tokens for part in parts),
        sum(costs) if len(costs) == len(parts) else None,
    )


def _forecast(manifest: Manifest, length: Length) -> Forecast:
    episodes = {name: rehearse(manifest, name, length) for name in manifest.protocol.conditions}
    made = [*episodes.values(), *probes_of(episodes, manifest, length)]
    return forecast_of(made, manifest, length, manifest.protocol.blocks * manifest.units)


def probes_of(
    episodes: Mapping[str, Sequence[Call]], manifest: Manifest, length: Length
) -> Iterator[list[Call]]:
    """At the least no pair parts. Otherwise each does, at a call as long as its last."""
    for number, pair in enumerate(probed_pairs(manifest.protocol) if length != "shortest" else ()):
        for name in pair:
            asked = [call for call in episodes.get(name, ()) if call.role != SCORING]
            requests = [call for call in asked if isinstance(call.content, Request)]
            yield [
                replace(c, place=f"{probe_place(c.place)}.{number}.{name}") for c in requests[-1:]
            ]


def forecast_of(
    episodes: Iterable[Iterable[Call]], manifest: Manifest, length: Length, units: int = 1
) -> Forecast:
    """The calls of one unit's episodes, made in so many units."""
    calls: dict[object, tuple[str, Request]] = {}
    for episode in episodes:
        asked: tuple[str, ...] = ()
        for call in episode:
            if isinstance(call.content, Request):
                # A call that conditions share counts once. Rehearsed replies are all alike, so
                # equal requests are surely one only if all before them were equal too.
                asked += (call.place,)
                is_doubtful = unit_sharing(call.place) and length != "shortest"
                calls[asked if is_doubtful else call.place] = call.model, call.content
    routes = manifest.routes if manifest.sittings else {}
    read = written = 0.0
    usd: float | None = 0.0
    for model, request in calls.values():
        limit = request.sampling.max_tokens
        reply = min(limit, REPLY_TOKENS.get(length, limit))
        prompt = len(compact_json(request.functions or request.schema)) / CHARACTERS_A_TOKEN + sum(
            reply
            if message.role == "assistant"
            else len(message.content) / CHARACTERS_A_TOKEN
            + reply * message.content.count(PLACEHOLDER)
            + _TOKENS_AN_IMAGE * len(message.images or ())
            for message in request.messages
        )
        read, written = read + prompt, written + reply
        price = routes[model].price if model in routes else None
        usd = usd + price.of(prompt, reply) if price and usd is not None else None
    return Forecast(
        len(calls) * units, round(read * units), round(written * units), usd and usd * units
    )
