"""The settings that are sent to a model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from dcf.episode.server_options import server_options
from dcf.files.spec import Count, Number, Probability, Spec


class Sampling(Spec):
    """Settings sent to the model. One that is left out is left to the provider."""

    max_tokens: Count = 8192
    """The longest reply, thinking included. A reply that reaches it is invalid."""
    temperature: Annotated[Number, Field(ge=0)] | None = None
    top_p: Probability | None = None
    frequency_penalty: Number | None = None
    presence_penalty: Number | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    num_ctx: Count | None = None
    """Ollama's context length. It may be raised when a run is resumed."""
    extra: Annotated[dict[str, JsonValue] | None, BeforeValidator(server_options)] = None
    """The server's own fields, added to each request's body as they stand."""

    def __hash__(self) -> int:
        return hash((self.max_tokens, self.temperature))  # `extra` cannot be hashed.

    @property
    def context(self) -> int:
        """By default there is room for the longest reply, so that a runaway one is cut off."""
        return self.num_ctx or self.max_tokens + 8192
