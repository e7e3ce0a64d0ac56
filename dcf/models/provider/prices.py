"""What litellm's table lists of a model."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from dcf.episode.messages import Json
from dcf.models.base import Price


@cache
def _text() -> str:
    """Read as a file, since importing litellm takes seconds and 250 MB."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return path.read_text(encoding="utf-8")


@cache
def _entry(name: str) -> Json:
    table: dict[str, Json] = json.loads(_text()) if json.dumps(name) in _text() else {}
    return table.get(name, {})


def listing(model: str, provider: str) -> Json:
    """Only an exact entry counts: litellm prices a model that merely looks familiar at zero."""
    bare = re.sub(r"^(converse|invoke)/", "", model.removeprefix(f"{provider}/"))
    entries = map(_entry, (model, f"{provider}/{bare}", bare))
    # Bedrock's and Vertex's models are listed by family, as in vertex_ai-anthropic_models.
    family = re.compile(rf"{re.escape(provider)}(_converse|-.*)?")
    return next((e for e in entries if family.fullmatch(e.get("litellm_provider", ""))), {})


def listed_prices(entry: Json, priority: bool = False) -> tuple[Price, Price] | None:
    """The usual price and the highest tier."""
    if not entry.get("input_cost_per_token") or "output_cost_per_token" not in entry:
        return None

    def highest(*prefixes: str) -> float:
        return 1e6 * max(
            float(value)
            for key, value in entry.items()
            if key.startswith(prefixes) and isinstance(value, int | float)
            if priority or "priority" not in key
        )

    usual = Price(
        input=entry["input_cost_per_token"] * 1e6, output=entry["output_cost_per_token"] * 1e6
    )
    return usual, Price(
        input=highest("input_cost_per_token", "cache_creation_input_token_cost"),
        output=highest("output_cost_per_token", "output_cost_per_reasoning_token"),
    )
