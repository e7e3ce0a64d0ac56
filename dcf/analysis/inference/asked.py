"""A contrast as it is typed after --contrast, such as `b - a (usd, margin=0.01)`."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from dcf.errors import InputError, suggestion
from dcf.files.text import parse_number
from dcf.options import Requirement
from dcf.protocol.file import parse_weights
from dcf.protocol.metrics import COSTS, OF_PASSES
from dcf.protocol.schema import Contrast

_ENDING = re.compile(r"(.*[^\s*/(+−–-])\s+\(\s*([^(),]+?)\s*(?:,([^()]*))?\)\s*", re.S)
_FORM = "Write it like `b - a (usd, margin=0.01, require=not-worse)`."


def metrics_named(texts: Sequence[str]) -> list[str]:
    return [found[2] for found in map(_ENDING.fullmatch, texts) if found]


def asked_contrast(
    text: str, conditions: Sequence[str], metrics: Collection[str], default: str, advice: str = ""
) -> Contrast:
    name = " ".join(text.split())
    with suppress(ValueError):  # A condition's own name may end in brackets.
        return Contrast(name=name, weights=parse_weights(text, conditions), metric=default)
    expression, metric, settings = text, default, None
    if ending := _ENDING.fullmatch(text):
        expression, metric, settings = ending.groups()
    try:
        weights = parse_weights(expression, conditions)
    except ValueError as error:
        raise InputError(f"In the contrast, {error}") from None
    if metric not in metrics and not OF_PASSES.fullmatch(metric):
        raise InputError(f"These results have no {metric}. {advice or suggestion(metric, metrics)}")
    parts = (
        (each.replace(":", "=").partition("=") for each in settings.split(",")) if settings else ()
    )
    given = {key.strip(): value.strip() for key, _, value in parts}
    try:
        is_a_share = metric in COSTS and "%" in given.get("margin", "")
        margin = parse_number(given.pop("margin")) if "margin" in given else None
        require = Requirement(given.pop("require")) if "require" in given else None
        if given or is_a_share or (margin is not None and margin <= 0):
            raise ValueError
    except ValueError:
        raise InputError(
            f"'{name}' is no contrast. {_FORM} A margin is in the metric's units."
        ) from None
    return Contrast(name=name, weights=weights, metric=metric, margin=margin, require=require)
