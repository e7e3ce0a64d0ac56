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
    """litellm's table, read as a file, since importing litellm takes seconds and 250 MB."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return path.read_text(encoding="utf-8")


@cache
def _entry(name: str) -> Json:
    if json.dumps(name) not in _text():  # Searching is much quicker than parsing.
        return {}
    table: dict[str, Json] = json.loads(_text())
    return table.get(name, {})


def listing(model: str, provider: str) -> Json:
    """The model's entry in the table, or an empty one."""
    # Only an exact entry counts: litellm prices a model that merely looks familiar at zero.
    bare = re.sub(r"^(converse|invoke|responses)/", "", model.removeprefix(f"{provider}/"))
    entries = map(_entry, (model, f"{provider}/{bare}", bare))
    # Bedrock's and Vertex's models are listed by family, as in vertex_ai-anthropic_models.
    family = re.compile(rf"{re.escape(provider)}(_converse|-.*)?")
    return next((e for e in entries if family.fullmatch(e.get("litellm_provider", ""))), {})


def listed_price(entry: Json) -> Price | None:
    if entry.get("mode") == "embedding":
        entry = {"output_cost_per_token": 0} | entry
    if not entry.get("input_cost_per_token") or "output_cost_per_token" not in entry:
        return None
    keys = {
        "input": "input_cost_per_token",
        "output": "output_cost_per_token",
        "cached": "cache_read_input_token_cost",
        "cache_write": "cache_creation_input_token_cost",
    }
    rates = {name: entry[key] * 1e6 for name, key in keys.items() if key in entry}
    # A listed zero for writes means that they cost nothing extra.
    return Price.model_validate(rates | {"cache_write": rates.get("cache_write") or None})


def with_cache_rates(given: Price, model: str) -> Price:
    """The user's price, with each missing cache rate at its listed ratio to the input's."""
    provider, slash, _ = model.partition("/")
    listed = listed_price(listing(model, provider) if slash else _entry(model))
    rates = {
        name: given.input * getattr(listed, name) / listed.input
        for name in ("cached", "cache_write")
        if listed and getattr(given, name) is None and getattr(listed, name) is not None
    }
    return given.model_copy(update=rates | {"cached_by_ratio": "cached" in rates})
