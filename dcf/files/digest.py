"""Hashes that are the same on every machine and in every release."""

import hashlib
import json
from typing import Any

compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value. The order of keys counts."""
    return text_digest(compact_json(value))


def derived_seed(*place: str | int) -> int:
    """A seed for one place in a run. It has 31 bits, which every provider accepts."""
    return int(digest(place)[:8], 16) >> 1
