"""Keeping keys out of everything that is stored or printed."""

import base64
import json
import os
import re
from collections.abc import Container
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from dcf.files.text import well_formed

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?(_|$)", re.I)
_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+", re.I)
_LIKE_A_KEY = re.compile(r"\b(?:sk-[\w*.-]{8,}|AIza[\w-]{20,})|(?<=Bearer )[^\s'\"]+")
_KEY_IN_A_FILE = re.compile(
    r"\b(?:sk-|AIza|gh[pousr]_|hf_|xox[abp]-|AKIA)(?=[\w-]*\d)[\w-]{16,}|PRIVATE KEY-----"
    r"|://[^/\s@:'\"{]*:[^/\s@'\"{$]+@"
    r"|(?i:(?:key|token|secret|password)s?[\"'\]]{0,2} *[:=] *[\"']?|Bearer )"
    r"(?=[\w+/=-]*\d)[\w+/=-]{16,}"
    r"|(?i:(?:api_?key|secret|password))[\"'\]]{0,2} *[:=] *[\"'][^\s\"'{$]{12,}[\"']"
)
_WORD = re.compile(r"[^\W_]+")
_MOST_CLEAN_TEXTS = 100_000

_known: set[str] = set()
"""The secrets that are hidden everywhere, in each of their spellings."""
_credentials: set[str] = set()
"""The secrets that dcf really sends."""
_proxy_passwords: set[str] = set()
"""The proxies' logins. Unlike credentials they reach an agent, whose tools need the proxy."""
_found_clean: set[tuple[int, int, int]] = set()
"""The texts that held no secret, by hash, so that large ones are not kept in memory."""


def remember(secret: str) -> None:
    # Local servers take placeholders such as "none". Hiding a word would alter models' replies.
    is_plain = secret.isalpha() or re.fullmatch(r"[\d.,]+", secret)
    if len(secret) >= 16 or (len(secret) >= 6 and not is_plain):
        _known.update((secret, quote(secret, safe=""), json.dumps(secret)[1:-1]))


def remember_credential(secret: str) -> None:
    """Note a secret that dcf sends. It is hidden from errors even if it looks like a word."""
    remember(secret)
    if secret:
        _credentials.add(secret)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def holds_a_credential(text: str) -> bool:
    """Whether the text holds a secret that dcf really sends."""
    return any(text == secret or (secret in _known and secret in text) for secret in _credentials)


def remember_environment() -> None:
    for name, value in os.environ.items():
        if is_secret_name(name):
            remember(value.strip())
        elif name.lower().endswith("_proxy") and "@" in value:
            _remember_proxy_login(value.split("://", 1)[-1].rpartition("@")[0])


def _remember_proxy_login(login: str) -> None:
    user, _, password = unquote(login).partition(":")
    in_header = base64.b64encode(f"{user}:{password}".encode()).decode()
    for secret in (login, password or user, in_header):
        if secret:
            remember(secret)
            _proxy_passwords.add(secret)


def remember_url(url: str) -> None:
    """Note the parts of a server's address that may be keys."""
    parts = urlsplit(url)
    in_query = [value for name, value in parse_qsl(parts.query) if "version" not in name]
    in_path = [segment for segment in parts.path.split("/") if len(segment) >= 16]
    for secret in (parts.password or parts.username, *in_query, *in_path):
        remember_credential(unquote(secret or ""))


def server_of(url: str) -> str:
    """The part of a URL that cannot hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def scrubbed(text: str, spared: Container[str] = ()) -> str:
    """The text with every known secret hidden, but for those that are spared."""
    found = (secret for secret in tuple(_known) if secret in text and secret not in spared)
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def scrubbed_json(value: Any, spared: Container[str] = ()) -> Any:
    """The value as it may be stored: without keys, and without lone surrogates."""
    return value if all(map(_is_clean, _texts_in(value))) else _scrubbed_parts(value, spared)


def _scrubbed_parts(value: Any, spared: Container[str]) -> Any:
    if isinstance(value, dict):
        return {_scrubbed_parts(k, spared): _scrubbed_parts(v, spared) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed_parts(item, spared) for item in value]
    if isinstance(value, str) and not _is_clean(value):
        return scrubbed(well_formed(value), spared)
    return value


def _texts_in(value: Any) -> set[str]:
    """The distinct keys and strings in a JSON value."""
    texts: set[Any] = set()
    parts = [value]
    for part in parts:  # The list grows as it is read, which is quicker than recursion.
        if isinstance(part, str):
            texts.add(part)
        elif isinstance(part, dict):
            texts.update(part)
            parts += part.values()
        elif isinstance(part, (list, tuple)):
            parts += part
        elif part is not None and not isinstance(part, int | float):
            raise TypeError(f"a {type(part).__name__} cannot be stored as JSON")
    return {text for text in texts if isinstance(text, str)}


def _is_clean(text: str) -> bool:
    """Whether the text can be stored as it is. Each call of an agent repeats its earlier texts."""
    # Secrets are only ever added, so their number tells whether an earlier check still holds.
    check = hash(text), len(text), len(_known)
    if check in _found_clean:
        return True
    if well_formed(text) != text or any(secret in text for secret in tuple(_known)):
        return False
    if len(_found_clean) >= _MOST_CLEAN_TEXTS:
        _found_clean.clear()
    _found_clean.add(check)
    return True


def false_secrets(public_text: str) -> set[str]:
    """Values under a key's name that are made of the study's own words, as CACHE_KEY=FULL_LOAD is.

    The run stores those words anyway, and hiding them would change what a reply decides.
    """
    remember_environment()
    words = set(_WORD.findall(public_text.casefold()))
    return {
        secret
        for secret in tuple(_known)
        if secret in public_text
        or (secret not in _credentials and words.issuperset(_WORD.findall(secret.casefold())))
    }


def may_hold_a_key(text: str) -> bool:
    """Whether a user's file holds a key that is in use, or what looks like any key."""
    remember_environment()
    return scrubbed(text) != text or bool(_KEY_IN_A_FILE.search(text))


def scrubbed_error(text: str) -> str:
    """An error without whatever may be a key, since hiding too much of it changes no result."""
    remember_environment()
    text = scrubbed(text)
    for secret in sorted(_credentials | _proxy_passwords, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LIKE_A_KEY.sub(HIDDEN, _IN_URL.sub(HIDDEN, text))
