"""Numbers as people type and read them."""

import math
import re

_DECIMAL = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"([-+]?{_DECIMAL})\s*(?:(%)|/\s*({_DECIMAL}))?", re.ASCII)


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
