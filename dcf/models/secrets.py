"""Keeping keys out of everything that is stored or printed."""

import json
import os
import re
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?(_|$)", re.I)
_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+", re.I)
_LIKE_A_KEY = re.compile(r"\b(?:sk-[\w*.-]{8,}|AIza[\w-]{20,})|(?<=Bearer )[^\s'\"]+")
_known: set[str] = set()
_credentials: set[str] = set()


def remember(secret: str) -> None:
    # Local servers take placeholders such as "none". Hiding a word would alter models' replies.
    if len(secret) >= 16 or (len(secret) >= 6 and not secret.isalpha() and not secret.isdigit()):
        _known.update((secret, quote(secret, safe=""), json.dumps(secret)[1:-1]))


def remember_credential(secret: str) -> None:
    """One that is really sent is hidden from errors, however much it looks like a word."""
    remember(secret)
    if secret:
        _credentials.add(secret)


def remember_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            remember(value.strip())


def remember_url(url: str) -> None:
    parts = urlsplit(url)
    in_query = [value for name, value in parse_qsl(parts.query) if "version" not in name]
    in_path = [segment for segment in parts.path.split("/") if len(segment) >= 16]
    for secret in (parts.password or parts.username, *in_query, *in_path):
        remember_credential(unquote(secret or ""))


def server_of(url: str) -> str:
    """The part of a URL that cannot hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def scrubbed(text: str) -> str:
    for secret in sorted((s for s in tuple(_known) if s in text), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def scrubbed_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: scrubbed_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrubbed_json(item) for item in value]
    return scrubbed(value) if isinstance(value, str) else value


def scrubbed_error(text: str) -> str:
    """Stricter than `scrubbed`, since hiding too much of an error changes no result."""
    remember_environment()
    text = scrubbed(text)
    for secret in _credentials:
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LIKE_A_KEY.sub(HIDDEN, _IN_URL.sub(HIDDEN, text))
