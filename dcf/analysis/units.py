"""How scores, costs and their differences are written."""

import math
from enum import Enum

from dcf.files.text import signed
from dcf.protocol.metrics import COSTS
from dcf.stats.intervals import Interval

COST_WORDS = {"tokens": "tokens", "usd": "dollars", "calls": "calls", "seconds": "seconds"}


class Units(Enum):
    POINTS = "points"
    SCORE = "score"
    """An item's score, which is often between 0 and 1 and so needs another decimal."""
    PERCENT = "percent"
    TOKENS = "tokens"
    USD = "usd"
    CALLS = "calls"
    SECONDS = "seconds"

    @classmethod
    def of(cls, has_items: bool, pass_fail: bool) -> "Units":
        if pass_fail:
            return cls.PERCENT
        return cls.SCORE if has_items else cls.POINTS

    @property
    def is_cost(self) -> bool:
        return self.value in COSTS

    def level(self, value: float) -> str:
        if self.is_cost:
            return amount(value, self.value)
        if self is Units.PERCENT:
            return f"{value:.1%}" if value in (0, 1) or 0.001 < value < 0.999 else f"{value:.3%}"
        if 1e-14 < abs(value) < 0.001:
            return f"{value:.3g}"
        places = 2 if self is Units.POINTS else 3
        return f"{round(value, places) + 0.0:.{places}f}"

    def difference(self, value: float) -> str:
        if self.is_cost:
            return amount(value, self.value, sign=True)
        if self is Units.POINTS and not 1e-14 < abs(value) < 1e-9:
            return signed(value)
        size, places = (100 * value, 1) if self is Units.PERCENT else (value, 3)
        is_tiny = 1e-14 < abs(size) < 10**-places
        text = f"{size:+.2g}" if is_tiny else f"{round(size, places) + 0.0:+.{places}f}"
        return f"{text} pp" if self is Units.PERCENT else text

    def span(self, interval: Interval | None) -> str:
        return f"[{', '.join(map(self.difference, interval))}]" if interval else "none"

    def effect(self, estimate: float, interval: Interval | None) -> str:
        """A difference, followed by its interval if it has one."""
        text = self.difference(estimate)
        return f"{text} {self.span(interval)}" if interval else text

    def margin(self, value: float) -> str:
        if self.is_cost:
            return f"±{quantity(value, self.value)}"
        return f"±{100 * value:g} pp" if self is Units.PERCENT else f"±{value:g}"


def score_unit(rare_loss: float | None) -> str:
    """The name of a score's unit. Only the machine has a rare loss, and it scores in points."""
    return "points" if rare_loss else "score units"


def amount(value: float, spend: str, sign: bool = False) -> str:
    """A mean spend without its unit, to three figures at least."""
    if abs(value) < 1e-12 or (spend != "usd" and abs(value) < 1e-6):
        return "$0" if spend == "usd" else "0"
    places = max(2 if spend == "usd" else 0, 2 - math.floor(math.log10(abs(value))))
    mark = "+" if sign else ""
    if value < 0:
        mark = "-"
    currency = "$" if spend == "usd" else ""
    return f"{mark}{currency}{abs(value):,.{places}f}"


def quantity(value: float, spend: str, sign: bool = False) -> str:
    return amount(value, spend, sign) + ("" if spend == "usd" else f" {spend}")
