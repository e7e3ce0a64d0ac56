"""An agent's request as a call of dcf's own, and which of its requests count as the same."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dcf.apis import APIS
from dcf.apis.base import Api
from dcf.apis.json_values import without
from dcf.episode.calls import AgentRun
from dcf.episode.messages import CHAT, Json, Request, essence
from dcf.episode.place import Place, Samples
from dcf.store.records import CallRecord

_LONG = 6
_VALUES = (r"[\w.:/-]*\w", rf"\w{{{_LONG},}}", r"\d[\d.:/-]+\d")
"""The parts of a match that a reply may repeat: a whole value, a long word, or its figures."""


def masked(body: Json, patterns: Sequence[str]) -> tuple[Json, tuple[str, ...]]:
    """The request without what the patterns match, and the values that they did match."""
    found: list[str] = []

    def mask(match: re.Match[str]) -> str:
        found.extend(part for shape in _VALUES for part in re.findall(shape, match[0]))
        return "\0" if match[0] else ""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: walk(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(walk, value))
        if isinstance(value, str):
            for pattern in patterns:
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
    """A pattern for the value. A long one counts inside a word too, as in 2026-01-01T12:00:00Z."""
    text = re.escape(value)
    return text if len(value) >= _LONG else rf"(?:(?<!\w)|(?<=\\[nt])){text}(?!\w)"


@dataclass(frozen=True)
class Outgoing:
    stem: Samples
    """Requests that count as the same are samples of one stem."""
    volatile: tuple[str, ...]
    request: Request


@dataclass(frozen=True)
class Forwarding:
    """Makes the requests of one run of an agent ready to be calls of dcf's own."""

    place: Place
    run: AgentRun
    cleaned: Callable[[Json], Json]

    def outgoing(self, api: Api, body: Json, headers: Mapping[str, str], model: str) -> Outgoing:
        run, settings = self.run, self.run.settings
        stored = self.cleaned(essence(api.comparable(body)) | dict(headers))
        compared, volatile = masked(stored, settings.volatile)
        if run.sharing:
            asked = [api.path, compared, settings.max_tokens, api.is_stored_by_provider(body)]
            stem = run.sharing.samples(model, asked, run.request.situation)
        else:
            stem = Samples.of_agent(
                self.place, compared if api.path == CHAT else [api.path, compared]
            )
        whole = without(body, "stream", "stream_options")
        relayed = api.relayed(whole, headers, stored, settings.max_tokens)
        relayed = replace(relayed, is_streamed=bool(body.get("stream")))
        return Outgoing(stem, volatile, run.relayed(replace(relayed, volatile=volatile)))
