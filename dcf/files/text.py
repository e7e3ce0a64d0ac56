"""From a path to text, whichever way the file was saved, and text made safe to store or show."""

import re
from pathlib import Path

import chardet

from dcf.errors import InputError

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def read_text(path: Path, max_bytes: int, legacy: str | None = None) -> str:
    """The file's text, with plain line ends and no byte-order mark.

    `legacy` admits one code page. A wrong guess would change a prompt, so prompts get none.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: the file is past the limit of {max_bytes // 1024:,} KB.")
    last = legacy or "utf-8"
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=(*_UNICODE, last), no_match_encoding=last
    )
    try:
        text = data.decode(found["encoding"] or last, "backslashreplace" if legacy else "strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: this is not valid {error.encoding.upper()}. "
            "Save the file as UTF-8 text."
        ) from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    """The text without lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


def check_typed(text: str, flag: str) -> None:
    """Bytes that are not UTF-8 reach Python's arguments as lone surrogates."""
    if well_formed(text) != text:
        raise InputError(f"{flag} holds bytes that are not UTF-8: {text[:80]!a}. Retype it.")


def harmless(text: str) -> str:
    """Control characters spelt out, so that no text can steer a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
