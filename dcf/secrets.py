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
_known: set[str] = set()
_credentials: set[str] = set()
_proxy_passwords: set[str] = set()


def remember(secret: str) -> None:
    # Local servers take placeholders such as "none". Hiding a word would alter models' replies.
    is_plain = secret.isalpha() or re.fullmatch(r"[\d.,]+", secret)
    if len(secret) >= 16 or (len(secret) >= 6 and not is_plain):
        _known.update((secret, quote(secret, safe=""), json.dumps(secret)[1:-1]))


def remember_credential(secret: str) -> None:
    """One that is really sent is hidden from errors, however much it looks like a word."""
    remember(secret)
    if secret:
        _credentials.add(secret)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def holds_a_credential(text: str) -> bool:
    """Whether it holds one that dcf really sends."""
    return any(text == secret or (secret in _known and secret in text) for secret in _credentials)


def remember_environment() -> None:
    for name, value in os.environ.items():
        if is_secret_name(name):
            remember(value.strip())
        elif name.lower().endswith("_proxy") and "@" in value:
            _remember_proxy_login(value.split("://", 1)[-1].rpartition("@")[0])


def _remember_proxy_login(login: str) -> None:
    """It is not among the credentials that an agent is denied, since its tools need the proxy."""
    user, _, password = unquote(login).partition(":")
    for secret in (
        login,
        password or user,
        base64.b64encode(f"{user}:{password}".encode()).decode(),
    ):
        remember(secret)
        _proxy_passwords.update(filter(None, [secret]))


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


def scrubbed(text: str, spared: Container[str] = ()) -> str:
    found = (secret for secret in tuple(_known) if secret in text and secret not in spared)
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def scrubbed_json(value: Any, spared: Container[str] = ()) -> Any:
    """The value as it may be stored: without keys, and without lone surrogates."""
    text = json.dumps(value)
    is_clean = "\\ud" not in text and not any(secret in text for secret in tuple(_known))
    return value if is_clean else _scrubbed_parts(value, spared)


def _scrubbed_parts(value: Any, spared: Container[str]) -> Any:
    if isinstance(value, dict):
        return {well_formed(key): _scrubbed_parts(item, spared) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed_parts(item, spared) for item in value]
    return scrubbed(well_formed(value), spared) if isinstance(value, str) else value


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
    """Stricter than `scrubbed`, since hiding too much of an error changes no result."""
    remember_environment()
    text = scrubbed(text)
    for secret in sorted(_credentials | _proxy_passwords, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LIKE_A_KEY.sub(HIDDEN, _IN_URL.sub(HIDDEN, text))
