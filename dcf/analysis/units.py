"""How scores and their differences are written."""

from enum import Enum, auto

from dcf.analysis.results import Interval, Study
from dcf.files.text import signed


class Units(Enum):
    POINTS = auto()
    SCORE = auto()
    """An item's score, which is often between 0 and 1 and so needs another decimal."""
    PERCENT = auto()

    @classmethod
    def of(cls, has_items: bool, pass_fail: bool) -> "Units":
        if pass_fail:
            return cls.PERCENT
        return cls.SCORE if has_items else cls.POINTS

    def level(self, value: float) -> str:
        if self is Units.PERCENT:
            return f"{value:.1%}" if value in (0, 1) or 0.001 < value < 0.999 else f"{value:.3%}"
        if 1e-14 < abs(value) < 0.001:
            return f"{value:.3g}"
        places = 2 if self is Units.POINTS else 3
        return f"{round(value, places) + 0.0:.{places}f}"

    def difference(self, value: float) -> str:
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
        return f"±{100 * value:g} pp" if self is Units.PERCENT else f"±{value:g}"


def score_unit(rare_loss: float | None) -> str:
    """The name of a score's unit. Only the machine has a rare loss, and it scores in points."""
    return "points" if rare_loss else "score units"


def units_of(study: Study) -> Units:
    return Units.of(study.items is not None, study.pass_fail)
