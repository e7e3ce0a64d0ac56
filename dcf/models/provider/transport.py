"""One request and what came of it, and the two ways to send one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from dcf.episode.messages import Json, Relayed
from dcf.models.base import Fault


@dataclass
class RoundTrip:
    request: Json | None = None
    """The body that went over the wire."""
    response: Json | None = None
    """A 200's body, if it is a JSON object."""
    translated: Json = field(default_factory=dict)
    """litellm's version of it, in the chat format."""
    refusal: tuple[int, str, Mapping[str, str]] | None = None
    """Any other status, with its body and headers."""
    undelivered: Fault | None = None
    """Why the request reached no model."""
    trouble: Literal["unbuilt", "late", "dropped"] = "dropped"
    detail: str = ""
    """These two say why there is neither."""


class Transport(Protocol):
    """Arguments are those of a chat completion, with a server's own fields under `extra_body`."""

    async def translate(self, arguments: Json) -> Json | None:
        """The body that would be sent, or None if the route refuses a setting. Nothing is sent."""

    async def send(self, arguments: Json, trip: RoundTrip) -> None:
        """Make exactly one request, and note in `trip` what came of it."""

    async def relay(self, relayed: Relayed, trip: RoundTrip) -> None:
        """The same for an agent's request."""


def json_object(text: object) -> Json | None:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
