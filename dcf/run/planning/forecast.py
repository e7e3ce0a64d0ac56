"""What a run would take, worked out from rehearsals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from dcf.episode.calls import SCORING, Call
from dcf.episode.messages import PLACEHOLDER, Message, Request
from dcf.episode.place import Place, Series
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
    """A unit's probes. At the least no pair parts, and otherwise each does at its last call."""
    if length == "shortest":
        return
    for number, pair in enumerate(probed_pairs(manifest.protocol)):
        for name in pair:
            asked = [call for call in episodes.get(name, ()) if call.role != SCORING]
            requests = [call for call in asked if isinstance(call.content, Request)]
            yield [
                replace(call, place=Series.within(call.place.probe, name).at(number))
                for call in requests[-1:]
            ]


def forecast_of(
    episodes: Iterable[Iterable[Call]], manifest: Manifest, length: Length, units: int = 1
) -> Forecast:
    """What it takes to make the calls of one unit's episodes in so many units."""
    calls: dict[object, tuple[str, Request]] = {}
    for episode in episodes:
        asked: tuple[Place, ...] = ()
        for call in episode:
            if isinstance(call.content, Request):
                # A call that conditions share counts once. Rehearsed replies are all alike, so
                # equal requests are surely one only if all before them were equal too.
                asked += (call.place,)
                is_doubtful = call.place.is_shared and length != "shortest"
                calls[asked if is_doubtful else call.place] = call.model, call.content
    routes = manifest.routes if manifest.sittings else {}
    read = written = 0.0
    usd: float | None = 0.0
    for model, request in calls.values():
        limit = request.sampling.max_tokens
        reply = min(limit, REPLY_TOKENS.get(length, limit))
        prompt = len(compact_json(request.functions or request.schema)) / CHARACTERS_A_TOKEN
        prompt += sum(_tokens_in(message, reply) for message in request.messages)
        read, written = read + prompt, written + reply
        price = routes[model].price if model in routes else None
        usd = usd + price.of(prompt, reply) if price and usd is not None else None
    return Forecast(
        len(calls) * units, round(read * units), round(written * units), usd and usd * units
    )


def _tokens_in(message: Message, tokens_a_reply: int) -> float:
    if message.role == "assistant":
        return tokens_a_reply
    quoted = tokens_a_reply * message.content.count(PLACEHOLDER)
    images = _TOKENS_AN_IMAGE * len(message.images or ())
    return len(message.content) / CHARACTERS_A_TOKEN + quoted + images
