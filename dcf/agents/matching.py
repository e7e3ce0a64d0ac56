"""An agent's request as a call of dcf's own, and which of its requests count as the same."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dcf.apis import APIS
from dcf.apis.base import Api
from dcf.episode.calls import AGENT, AgentRun
from dcf.episode.messages import CHAT, Json, Request
from dcf.files.digest import digest
from dcf.store.journal import CallRecord, Journal

_CANNOT_CHANGE_A_REPLY = {
    "user", "metadata", "safety_identifier", "store", "stream", "stream_options",
    "prompt_cache_key", "prompt_cache_retention", "request_id", "session_id", "trace",
    "client_metadata",
}  # fmt: skip
_LONG = 6
_VALUES = (r"[\w.:/-]*\w", rf"\w{{{_LONG},}}", r"\d[\d.:/-]+\d")
"""The parts of a match that a reply may repeat: a whole value, a long word, or its figures."""


def essence(body: Json) -> Json:
    return {name: value for name, value in body.items() if name not in _CANNOT_CHANGE_A_REPLY}


def masked(body: Json, patterns: Sequence[str]) -> tuple[Json, tuple[str, ...]]:
    """The request without what the patterns match, and the values that they did match."""
    found: list[str] = []

    def mask(match: re.Match[str]) -> str:
        found.extend(part for shape in _VALUES for part in re.findall(shape, match[0]))
        return "\0" * bool(match[0])

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: walk(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(walk, value))
        for pattern in patterns if isinstance(value, str) else ():
            value = re.sub(pattern, mask, value)
        return value

    return walk(body) if patterns else body, tuple(dict.fromkeys(found))


def is_for_another(record: CallRecord, volatile: Collection[str]) -> bool:
    """Whether the reply repeats a value that its own request had, and this one has not."""
    if not (others := [_repeated(value) for value in record.volatile if value not in volatile]):
        return False
    calls = (call.arguments for call in APIS[record.api].calls(record))
    said = "\n".join([record.reply.text, record.reply.thinking, *calls])
    return bool(re.search("|".join(others), said))


def _repeated(value: str) -> str:
    """A long value counts inside a word too, as a time does in 2026-01-01T12:00:00Z."""
    text = re.escape(value)
    return text if len(value) >= _LONG else rf"(?:(?<!\w)|(?<=\\[nt])){text}(?!\w)"


def stem(holder: str, api: str, body: Json) -> str:
    """A call's place, but for the number of the copy. `holder` is the place of the agent's run."""
    request = essence(body) if api == CHAT else [api, essence(body)]
    return f"{holder}:{AGENT}.{digest(request)[:12]}"


def former_places(journal: Journal) -> dict[str, list[str]]:
    """By stem, the calls that an older release placed by their whole request."""
    places = defaultdict(list)
    for call in sorted(journal.calls.values(), key=lambda call: call.attempt or 0):
        if call.role == AGENT and journal.blobs[call.request].keys() & _CANNOT_CHANGE_A_REPLY:
            holder = call.place.rpartition(":")[0]
            places[stem(holder, call.api, journal.request(call.place))].append(call.place)
    return dict(places)


@dataclass(frozen=True)
class Outgoing:
    stem: str
    """Its place, but for the number of the copy. Requests that count as the same have one stem."""
    volatile: tuple[str, ...]
    request: Request


@dataclass(frozen=True)
class Forwarding:
    """For the requests of one run of an agent."""

    place: str
    run: AgentRun
    cleaned: Callable[[Json], Json]

    def outgoing(self, api: Api, body: Json, headers: Mapping[str, str], model: str) -> Outgoing:
        run, settings = self.run, self.run.settings
        stored = self.cleaned(essence(api.comparable(body)) | dict(headers))
        compared, volatile = masked(stored, settings.volatile)
        asked = [api.path, compared, settings.max_tokens, api.is_kept(body)]
        key = (
            run.sharing.stem(model, asked, run.request.cue)
            if run.sharing
            else stem(self.place, api.path, compared)
        )
        relayed = api.relayed(body, headers, stored, settings.max_tokens)
        return Outgoing(key, volatile, run.relayed(replace(relayed, volatile=volatile)))
