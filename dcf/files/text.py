"""Text and numbers, as people save, type and read them."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dcf.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_DECIMAL = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"([-+]?{_DECIMAL})\s*(?:(%)|/\s*({_DECIMAL}))?", re.ASCII)


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32."""
    text = decoded(path, read_bytes(path, max_bytes))
    check_unicode(path, text)
    return text


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """The content of a file, unpacked if it is gzipped. Reading stops at the limit."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek().startswith(_GZIP_MAGIC)
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(max_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}). Pack it again.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    check_size(path, len(data), max_bytes)
    return data


def check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: its content is past the limit of {max_bytes // 1024:,} KB.")


def decoded(path: Path, data: bytes) -> str:
    """The text, with plain line ends. A byte that is not Unicode becomes a lone surrogate."""
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not text. Save the file as UTF-8 text.") from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def check_unicode(path: Path, text: str) -> None:
    """Refuse text in a code page, since a wrong guess at which one would change a prompt."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: this is not valid UTF-8. Save the file as UTF-8 text."
        ) from None


def well_formed(text: str) -> str:
    """The text without lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


def check_typed(text: str, flag: str) -> None:
    """Refuse an argument that is not UTF-8, whose bytes reach Python as lone surrogates."""
    if well_formed(text) != text:
        raise InputError(f"{flag} holds bytes that are not UTF-8: {text[:80]!a}. Retype it.")


def harmless(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot steer a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def parse_number(text: str) -> float:
    """Read `2`, `1e-3`, `35%` or `1/3`, or raise ValueError."""
    match = _NUMBER.fullmatch(text.strip().replace("−", "-").replace("\xa0", " ")[:400])
    if match is None:
        hint = "Write it like 2, 0.35, 35% or 1/3"
        if "," in text:
            hint = "Use a point for decimals and no thousands separator"
        raise ValueError(f"'{text[:40]}' is not a number. {hint}.")
    number, percent, denominator = match.groups()
    divisor = 100.0 if percent else float(denominator or 1)
    value = float(number) / divisor if divisor else math.inf
    if not math.isfinite(value):
        raise ValueError(f"'{text[:40]}' is not a finite number.")
    # 12.3% and 0.123 must be the same float, or they would hash apart. Adding 0 clears -0.
    return (float(f"{value:.15g}") if percent else value) + 0.0


def plain_number(value: float) -> str:
    """A number for a prompt: no exponent in the usual range and no trailing zeros."""
    return f"{value + 0.0:.10g}"


def signed(value: float) -> str:
    """A number with its sign and two decimals, or more where it would read as zero."""
    if abs(value) < 1e-9:
        return "0.00"
    return f"{value:+.2f}" if abs(value) >= 0.1 else f"{value:+#.2g}"


def texts_in(value: Any) -> Iterator[str]:
    """The strings in a JSON value, in order, without the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value, with each of those strings changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: with_texts(each, change) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [with_texts(each, change) for each in value]
    return value
