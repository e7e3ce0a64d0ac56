"""The program that compares two expressions: math-verify, without its false equalities."""

import faulthandler
import json
import re
import signal
import sys
from decimal import Decimal
from typing import Any

import sympy
from latex2sympy2_extended import latex2sympy2 as latex
from math_verify import grader, parser

# math-verify's own removal of units takes the c of 4c, and all that follows any \text.
_NORMALIZATION = latex.NormalizationConfig(malformed_operators=True, nits=True, boxed="none")
_UNIT_NAMES = (
    "mm|millimet(?:er|re)s? cm|centimet(?:er|re)s? m|met(?:er|re)s? km|kilomet(?:er|re)s? "
    "in|inch(?:es)? ft|f(?:oo|ee)t yd|yards? mi|miles? mg|milligrams? g|grams? kg|kilograms? "
    "lbs?|pounds? oz|ounces? ml|millilit(?:er|re)s? l|lit(?:er|re)s? s|secs?|seconds? "
    "mins?|minutes? h|hrs?|hours? days? weeks? months? yrs?|years? cents? dollars? mph "
    r"deg|degrees? rad|radians? a\.?m\.? p\.?m\.? north south east west"
)
_UNITS = _UNIT_NAMES.split()
_TEXT = r"\\(?:text[a-z]*|mathrm|mbox) ?\{([^{}]*)\}"
_POWER = r"(?:\^\{?-?\d\}?)?"
_UNIT_IN_TEXT = re.compile(rf"(?<=[\w}})\]%])(?:(?:[ ~/]|\\ |\\cdot)*{_TEXT}{_POWER})+\Z")
_BARE_UNIT = re.compile(
    rf"(?:(?<=[\d}}]) ?(?=[a-z]{{2}})|(?<=\d)(?<!\^\d) )(?:(?:square|sq|cubic) )?"
    rf"(?:{'|'.join(_UNITS)}|(?<= )[a-z]{{4,}})(?:/[hs])?{_POWER}\Z"
)
_CHANGES_THE_VALUE = re.compile(
    r"\b(?:hundred|thousand|[mbtr]+illion|dozen|squared|cubed|factorial|percent|pi|or|not|[ei]\b"
    r"(?!\.))|(?<![\^{-])\d"
)
_BASE = re.compile(r"(?<![A-Za-z\\])\d+_(?:\\text|[{( ])*(\w+)")
_GOES_ON = re.compile(r", ?(?:\\[lc]?dots|\.\.\.)")
_REWRITES = (
    (r"\\text\{ ?(?:\\?%) ?\}", r"\\%"),
    (r"(?<=\d) (?=\d{3}(?!\d))", ""),
    # The parser takes any two numbers side by side for a mixed number, so that 2(3) is 5.
    (r"(?<![\w.^])(\d+) (\d+/\d+)", r"(\1+\2)"),
    (r"(?<![\w.^])(\d+) (?=\d)", r"\1, "),
    (r"(?<![\w.^])(\d+|\(\d+\)) ?(?=\((?:\d|\\frac))", r"\1\\cdot"),
)
_solve_and_compare = grader.sympy_solve_and_compare
_TIME = re.compile(r"\d\d?:\d\d(?!\d)")


def are_equal(target: str, answer: str) -> bool:
    if _differ_in_notation(target, answer):
        return False
    if _verify(target, answer):
        return True
    (wanted, wanted_units), (given, given_units) = _split_unit(target), _split_unit(answer)
    if wanted_units and given_units and wanted_units != given_units:
        return False
    return (wanted, given) != (target, answer) and _verify(wanted, given)


def _differ_in_notation(target: str, answer: str) -> bool:
    """Whether the two differ in what math-verify overlooks, such as a base or a prime."""
    for one, other in ((target, answer), (answer, target)):
        if one.startswith("(") and other.startswith(r"\{"):
            return True
    if bool(_GOES_ON.search(target)) != bool(_GOES_ON.search(answer)):
        return True
    bases = set(_BASE.findall(answer))
    if bases and bases != (set(_BASE.findall(target)) or {"10"}):
        return True
    times = [[each.lstrip("0") for each in _TIME.findall(text)] for text in (target, answer)]
    if all(times) and times[0] != times[1]:
        return True
    primes = [re.findall(r"[A-Za-z]'+", text.rpartition("=")[2]) for text in (target, answer)]
    return sorted(primes[0]) != sorted(primes[1])


def _split_unit(text: str) -> tuple[str, list[str]]:
    """The expression without its unit, and those parts of the unit that are well known."""
    unit = _UNIT_IN_TEXT.search(text) or _BARE_UNIT.search(text)
    if not unit or _CHANGES_THE_VALUE.search(unit[0]):
        return text, []
    words = re.findall(r"[a-z.]+", unit[0].lower())
    known = [each for word in words for each in _UNITS if re.fullmatch(each, word)]
    return text[: unit.start()], known


def _verify(target: str, answer: str) -> bool:
    try:
        return bool(grader.verify(_parse(target), _parse(answer), timeout_seconds=None))
    except Exception:  # The parser raises no narrower kind.
        return False


def _parse(text: str) -> Any:
    text = latex.normalize_latex(text, _NORMALIZATION)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    settings = {
        "is_real": not grader.should_treat_as_complex(text),
        "normalization_config": None,
        "conversion_config": latex.ConversionConfig(lowercase_symbols=False),
    }
    try:
        return latex.latex2sympy(text, **settings)
    except Exception:
        return latex.latex2sympy(parser.get_last_eq(text), **settings)


def _same_number(a: Any, b: Any, *_: int) -> bool:
    """Whether two values are equal. math-verify's own test finds all tiny values equal."""
    percentages = [grader.get_pct_val(each) for each in (a, b)]
    if percentages.count(None) == 1:
        # A question that asks for a percentage may be answered without the sign.
        bare = [grader.get_pct_val(each, each) for each in (a, b)]
        if bare[0].is_Number and bare[0] >= 1 and _same_number(*bare):
            return True
    a, b = grader.safe_sympy_doit(a), grader.safe_sympy_doit(b)
    if isinstance(a, sympy.MatrixBase) and isinstance(b, sympy.MatrixBase):
        return a.shape == b.shape and all(map(_same_number, a, b))
    if a == b:
        return True
    if not all(getattr(each, "is_number", False) for each in (a, b)):
        return False
    if decimals := [each for each in (a, b) if each.has(sympy.Float)]:
        return bool(abs(a - b).evalf() <= max(map(_rounding_error, decimals)))
    try:
        return bool((a - b).evalf(strict=True) == 0)
    except sympy.PrecisionExhausted:
        return True  # No digit of the difference could be told from zero.


def _rounding_error(decimal: Any) -> Any:
    """How far a decimal may lie from what it stands for, as 0.333333 does from 1/3."""
    size = abs(decimal).evalf(15)
    _, digits, exponent = Decimal(str(size)).normalize().as_tuple()
    last_place = sympy.Integer(10) ** min(int(exponent), -6)
    return max(last_place / 2 if len(digits) >= 5 else 0, size * 1e-14)


def _same_solutions(a: Any, b: Any, *precision: int) -> bool:
    """Two equations are not the same merely because SymPy can solve neither."""
    return bool(a.free_symbols and _solve_and_compare(a, b, *precision) and sympy.solve(a))


def _limit_time(seconds: float) -> None:
    """End this process after so much CPU time, which a pause or a busy machine does not use up."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _serve() -> None:
    grader.sympy_numeric_eq = _same_number
    grader.sympy_solve_and_compare = _same_solutions
    are_equal("x", "x")
    print("ready", flush=True)
    for line in sys.stdin:
        target, answer, seconds = json.loads(line)
        _limit_time(seconds)
        result = are_equal(target, answer)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    _serve()
