"""Keeping keys out of everything that is stored or printed."""

import base64
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from string import Template
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from dcf.files.text import well_formed, with_texts

T = TypeVar("T")

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?(_|$)", re.I)
_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+", re.I)
_LIKE_A_KEY = re.compile(r"\b(?:sk-[\w*.-]{8,}|AIza[\w-]{20,})|(?<=Bearer )[^\s'\"]+")
_PASSWORD_NAME = re.compile(r"(PASSWD|PASSPHRASE|_PASS|_PWD|CREDENTIALS?)(_|$)", re.I)
_SHAPED = (
    r"\b(?:[sr]k[-_]|AIza|gh[pousr]_|github_pat_|glpat-|gsk_|hf_|npm_|xai-|xox[abp]-|AKIA|eyJ)"
    r"(?=[\w-]*\d)[\w.-]{16,}"
)
_LOGIN = re.compile(r"://([^/\s@:]*):([^/\s]+)@")
_IN_A_SETTING = re.compile(r"(?:password|pwd|secret|token|key)=([^&;\s]+)", re.I)
_SHORTEST_SECRET = 12
_ENV_FILES = (".env", ".env.*", "*.env", ".envrc")
_KEY_IN_A_FILE = re.compile(
    rf"{_SHAPED}|PRIVATE KEY-----"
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
_passwords: set[str] = set()
"""Other secrets, which are hidden from errors even if they are too short to be hidden elsewhere."""
_found_clean: set[tuple[int, int, int]] = set()
"""The texts that held no secret, by hash, so that large ones are not kept in memory."""


def remember(secret: str) -> None:
    if _is_unusual(secret):
        _known.update(_spellings(secret))


def _is_unusual(secret: str) -> bool:
    # Local servers take placeholders such as "none". Hiding a word would alter models' replies.
    is_plain = secret.isalpha() or re.fullmatch(r"[\d.,]+", secret)
    return len(secret) >= 16 or (len(secret) >= 6 and not is_plain)


def _spellings(secret: str) -> list[str]:
    return [secret, quote(secret, safe=""), json.dumps(secret)[1:-1]]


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


def _secrets_in(name: str, value: str) -> Iterator[tuple[str, str, str]]:
    """Each secret in a variable, between the texts that must stand around it for it to be one."""
    found = re.findall(_SHAPED, value) + _IN_A_SETTING.findall(value)
    if is_secret_name(name) or _PASSWORD_NAME.search(name):
        # In a diff, the lines of a private key stand apart.
        found += [value.strip(), *value.strip().splitlines()]
    for user, password in _LOGIN.findall(value):
        yield f"://{user}:", password, "@"
        found += [password, unquote(password)]
    for secret in found:
        if len(secret) >= _SHORTEST_SECRET:
            yield from (("", spelling, "") for spelling in _spellings(secret))


def remember_environment() -> None:
    for name, value in os.environ.items():
        _known.update(map("".join, _secrets_in(name, value)))
        if is_secret_name(name) and _is_unusual(value.strip()):
            _passwords.add(value.strip())
        elif name.lower().endswith("_proxy") and "@" in value:
            _remember_proxy_login(value.split("://", 1)[-1].rpartition("@")[0])


def _remember_proxy_login(login: str) -> None:
    user, _, password = unquote(login).partition(":")
    in_header = base64.b64encode(f"{user}:{password}".encode()).decode()
    for secret in (login, password or user, in_header):
        if secret:
            remember(secret)
            _passwords.add(secret)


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


def scrubbed(text: str, stand_ins: Mapping[str, str] = {}) -> str:
    """The text with every known secret hidden, or replaced by its stand-in if it has one."""
    found = sorted((secret for secret in tuple(_known) if secret in text), key=len, reverse=True)
    if not found:
        return text
    pattern = "|".join(map(re.escape, found))
    return re.sub(pattern, lambda secret: stand_ins.get(secret[0], HIDDEN), text)


def scrubbed_json(value: Any, stand_ins: Mapping[str, str] = {}) -> Any:
    """The value as it may be stored: without keys, and without lone surrogates."""

    def scrubbed_part(part: Any) -> Any:
        if isinstance(part, dict):
            return {scrubbed_part(key): scrubbed_part(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return list(map(scrubbed_part, part))
        if isinstance(part, str) and not _is_clean(part):
            return scrubbed(well_formed(part), stand_ins)
        return part

    return value if all(map(_is_clean, _texts_in(value))) else scrubbed_part(value)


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


def is_env_file(name: str) -> bool:
    return "env" in name and any(fnmatch(name.rpartition("/")[2], each) for each in _ENV_FILES)


class Vault:
    """A run's secrets. Each is stored as a mark that names it, so a replay can put it back."""

    def __init__(self, env_files: Iterable[Path] = (), public_text: str = "") -> None:
        """`public_text` is what the run stores anyway."""
        from dotenv.parser import parse_stream

        # A key that dcf sends is not put back, since no agent is given it.
        variables = [pair for pair in sorted(os.environ.items()) if not holds_a_credential(pair[1])]
        for path in env_files:
            lines = parse_stream(io.StringIO(path.read_text("utf-8-sig", errors="replace")))
            written = {line.key: line.value for line in lines if line.key and line.value}
            for name, value in written.items():
                variables += [(name, value), (name, Template(value).safe_substitute(written))]
        self._marks: dict[str, str] = {}
        self._secrets: dict[str, str] = {}
        for name, value in variables:
            for before, secret, after in _secrets_in(name, value):
                self._add(name, before, secret, after)
        _known.update(self._marks)
        self._marks |= {text: text for text in _false_secrets(public_text)}

    def hidden(self, value: T) -> T:
        """A JSON value as it may be stored."""
        clean: T = scrubbed_json(value, self._marks)
        return clean

    def restored(self, value: T) -> T:
        def restore(text: str) -> str:
            return re.sub(r"\[hidden:[^]\s]+\]", lambda m: self._secrets.get(m[0], m[0]), text)

        whole: T = with_texts(value, restore) if self._secrets else value
        return whole

    def _add(self, name: str, before: str, secret: str, after: str) -> None:
        if before + secret + after in self._marks:
            return
        mark, number = f"[hidden:{name}]", 1
        while self._secrets.setdefault(mark, secret) != secret:
            number += 1
            mark = f"[hidden:{name}:{number}]"
        self._marks[before + secret + after] = before + mark + after


def _false_secrets(public_text: str) -> set[str]:
    """Values under a key's name that are the study's own words, as in CACHE_KEY=FULL_LOAD_ONLY.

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
    is_in_use = scrubbed(text) != text or any(each in text for each in _passwords)
    return is_in_use or bool(_KEY_IN_A_FILE.search(text))


def looks_like_a_key(text: str) -> bool:
    return bool(_LIKE_A_KEY.search(text) or _IN_URL.search(text))


def scrubbed_error(text: str) -> str:
    """An error without whatever may be a key, since hiding too much of it changes no result."""
    remember_environment()
    text = scrubbed(text)
    for secret in sorted(_credentials | _passwords, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LIKE_A_KEY.sub(HIDDEN, _IN_URL.sub(HIDDEN, text))
