"""Which of an agent's requests count as the same one."""

from collections import defaultdict

from dcf.episode.calls import AGENT
from dcf.episode.messages import Json
from dcf.episode.relayed import CHAT
from dcf.files.digest import digest
from dcf.store.journal import Journal

_CANNOT_CHANGE_A_REPLY = {
    "user", "metadata", "safety_identifier", "store", "stream", "stream_options",
    "prompt_cache_key", "prompt_cache_retention", "request_id", "session_id", "trace",
    "client_metadata",
}  # fmt: skip


def essence(body: Json) -> Json:
    return {name: value for name, value in body.items() if name not in _CANNOT_CHANGE_A_REPLY}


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
