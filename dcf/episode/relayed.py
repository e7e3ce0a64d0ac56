"""An agent's request on its way to a model, in whichever API the agent wrote it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

CHAT = "chat/completions"
Purpose = Literal["reply", "embedding", "count"]


class Declined(Exception):
    """dcf does not send an agent's request, for the reason given. Nothing is paid."""


@dataclass
class Translation:
    """A request as chat completions, with an account of what that format cannot hold."""

    body: dict[str, Any]
    left_out: list[str] = field(default_factory=list)
    """The request can go without these, and a warning names them."""
    obstacles: list[str] = field(default_factory=list)
    """It cannot go without these."""
    built_in: list[str] = field(default_factory=list)
    """The tools that are the provider's own."""
    is_partial: bool = False
    """The provider holds a part of the prompt, so the request's length is no bound."""

    def leave_out_the_rest(
        self, source: Mapping[str, Any], handled: Container[str], prefix: str = ""
    ) -> None:
        self.left_out += [prefix + name for name in source if source[name] and name not in handled]


@dataclass(frozen=True)
class Relayed:
    api: str
    """Its path under /v1."""
    purpose: Purpose
    body: dict[str, Any]
    headers: Mapping[str, str]
    stored: dict[str, Any]
    """The body and headers, without keys and without the fields that cannot change a reply."""
    length_limit: int | None
    chat: Translation
    is_translated: bool = False
    left_out: tuple[str, ...] = ()
    volatile: tuple[str, ...] = ()
    """The values that were left out when it was compared with other requests."""

    def translated(self) -> "Relayed":
        """The request for a model that does not speak its API."""
        if self.api == CHAT:
            return self
        if self.purpose != "reply":
            return replace(self, is_translated=True, left_out=tuple(self.chat.left_out))
        if obstacles := ", ".join(dict.fromkeys(self.chat.obstacles)):
            raise Declined(
                f"it has to be translated to chat completions, which have no {obstacles}. Take "
                "that out of the agent, or use a model whose server speaks this API: "
                "anthropic/NAME for Messages, and openai/responses/NAME for Responses."
            )
        headers = [f"the header {name}" for name in self.headers]
        return replace(
            self,
            api=CHAT,
            body=self.chat.body,
            headers={},
            is_translated=True,
            left_out=(*self.chat.left_out, *headers),
        )
