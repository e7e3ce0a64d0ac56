"""How numbers and names are written, in a sentence or a table's cell."""

import re
from collections.abc import Iterable

from dcf.analysis.results import Inference, Interval, Rate, Study, Usage
from dcf.analysis.units import COST_WORDS, Units, score_unit
from dcf.files.text import harmless, signed
from dcf.protocol.schema import ReportedContrast

RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
CODE = re.compile(r"`([^`]+)`")
"""How dcf's messages mark a setting or a command."""


def words(name: str) -> str:
    return name.replace("_", " ")


def points(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 2) + 0.0:.2f}"


def span(interval: Interval | None) -> str:
    return f"[{signed(interval[0])}, {signed(interval[1])}]" if interval else "none"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd >= 0.1 or usd == 0:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"


def bill(usage: Usage | None) -> str:
    if usage and usage.unpriced_calls and usage.known_usd:
        return f"over {dollars(usage.known_usd)}"
    return dollars(usage.usd if usage else None)


def whole(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}es" if noun.endswith("s") else f"{count:,} {noun}s"


def listed(names: Iterable[str]) -> str:
    """The names as in "a, b and c", or with semicolons if a name holds a comma."""
    *others, last = names
    if others and any(", " in name for name in (*others, last)):
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}" if others else last


def fraction(rate: Rate) -> str:
    return f"{rate.count} of {rate.of}" if rate.of else "n/a"


def unit_of(study: Study, units: Units | None = None) -> str:
    """What a difference is measured in."""
    units = units or study.units
    if units.is_cost:
        return f"{COST_WORDS[units.value]} an episode"
    if units is Units.PERCENT:
        return "percentage points"
    return score_unit(study.rare_loss)


def unit_after(study: Study, units: Units | None = None) -> str:
    """The unit to write after a figure. A percentage has its own."""
    return "" if (units or study.units) is Units.PERCENT else f" {unit_of(study, units)}"


def in_unit(study: Study) -> str:
    """The unit of the scores, to write after a heading."""
    return "" if study.pass_fail else f", in {unit_of(study)}"


def level_span(interval: Interval | None, units: Units) -> str:
    """The interval of a score, as opposed to that of a difference."""
    return f"[{', '.join(map(units.level, interval))}]" if interval else "none"


def causes(rate: Rate) -> str:
    return ", ".join(f"{words(why)} {count}" for why, count in rate.reasons.items())


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def figures_of(inference: Inference, units: Units | None = None) -> tuple[str, str]:
    """The estimate, and its calibrated interval."""
    units, estimate = units or inference.units, inference.estimate
    shown = "n/a" if estimate is None else units.difference(estimate)
    return shown, units.span(inference.intervals.calibrated)


def as_reported(reported: ReportedContrast) -> tuple[str, str]:
    """A published estimate and its interval, with the digits that they were given with."""
    estimate, low, high = (
        f"{value:+.2f}" if round(value, 2) == value else f"{value:+g}"
        for value in (reported.estimate, *reported.interval)
    )
    return estimate, f"[{low}, {high}]"


def without_code_marks(text: str) -> str:
    return CODE.sub(r"\1", text)


def raised(text: str) -> str:
    """The text with its digits as superscripts."""
    return text.translate(str.maketrans("0123456789", RAISED_DIGITS))
