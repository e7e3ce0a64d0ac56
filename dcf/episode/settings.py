"""A condition's settings for its models, real and simulated."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from dcf.files.document import Bare
from dcf.files.spec import Count, Number, Probability, Spec
from dcf.secrets import scrubbed_error

_SET_BY_DCF = {
    "model", "messages", "input", "contents", "prompt", "system", "tools", "toolchoice", "format",
    "responseformat", "stream", "streamoptions", "seed", "temperature", "topp", "frequencypenalty",
    "presencepenalty", "reasoningeffort", "extrabody",
}  # fmt: skip
# At any depth these could lengthen a reply past what --max-cost reserved for it.
_LENGTHENS = re.compile(r"n|bestof|candidatecount|n(um)?predict|max(completion|output|new)tokens")
_REDIRECTS = re.compile(
    r".*(apibase|ur[il]s?|endpoint|host|proxy|headers?|apikeys?|accesskey(id)?|secret(key)?"
    r"|password|credentials?|authorization|(access|auth|api|session|bearer)token)|key|token|auth"
)
SIMULATED_PREFIX = "sim/"


def server_options(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if problem := next(_problems(value, top=True), None):
        raise ValueError(problem)
    return _typed(value) or None


def _problems(value: Any, top: bool = False) -> Iterator[str]:
    if isinstance(value, str) and ("://" in value or scrubbed_error(value) != value):
        yield "a value here is an address or a key. Use --api-base and --api-key-env."
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _problems(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            name = re.sub(r"[\W_]", "", str(key)).lower()
            if _REDIRECTS.fullmatch(name):
                yield f"'{key}' could carry an address or a key. Use --api-base and --api-key-env."
            if _LENGTHENS.fullmatch(name) or (top and name in {*_SET_BY_DCF, "maxtokens"}):
                yield f"dcf sets '{key}' itself. Use the protocol's own setting for it."
            yield from _problems([key, item])


def _typed(value: Any) -> Any:
    """The value with an unquoted `false` or `20` as what it seems, since no schema says."""
    if isinstance(value, dict):
        return {str(key): _typed(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return list(map(_typed, value))
    if not isinstance(value, Bare):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"[-+]?\d{1,18}", value):
        return int(value)
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value)
    return float(value) if is_number and math.isfinite(float(value)) else str(value)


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
        """The context length. By default the longest reply fits, so a runaway one is cut off."""
        return self.num_ctx or self.max_tokens + 8192


class Simulated(Spec):
    """Planted behaviour for `sim/...` agents. Real models ignore it."""

    noise: Annotated[Number, Field(ge=0)] | None = None
    """Softmax temperature over decision values, in points: 0 for sim/optimal, 3 for sim/noisy."""
    test_bias: Number = 0
    """Points added to every test's value by sim/optimal and sim/noisy."""
    wrong_test: Probability = 0
    """How often a chosen test is swapped for the worst one."""
    wrong_action: Probability = 0
    """How often a chosen action is swapped for the worst one."""
    random_move: Probability = 0
    """How often a decision is drawn at random."""
    forfeit: Probability = 0
    """How often a decision gets no valid reply."""
    tool_use: Probability = 0
    """How often an offered tool is used before a decision."""
    heed: Probability = 0
    """How often a review aid or a tool's result leads to the optimal decision."""
    reconsider: Probability = 0
    """How often any review leads to the optimal decision."""
    discern: Probability = 0
    """How often a judge or a debater takes the best of the decisions before it."""
    accuracy: Probability | None = None
    """On items: how often a draft is right. It is 0.6 for sim/noisy."""
    mend: Probability = 0
    """On items: how often a review or a round of debate makes a wrong answer right."""
    spoil: Probability = 0
    """On items: how often it makes a right answer wrong."""
