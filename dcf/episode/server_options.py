"""`sampling.extra`: a server's own fields, which may not carry an address or a key."""

import math
import re
from collections.abc import Iterator
from typing import Any

from dcf.files.document import Bare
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


def server_options(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for problem in _problems(value, top=True):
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
    """With no schema to go by, `false` and `20` are what they seem, unless they are quoted."""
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
