"""Contrasts written as arithmetic on conditions' names."""

import ast
import math
import re
from collections.abc import Sequence

from dcf.errors import suggestion

_HOW = "Write it like `b - a` or `(b + c)/2 - a`, with spaces around + and -."
_CONSTANT = ""

Terms = dict[str, float]


def parse_weights(expression: str, conditions: Sequence[str]) -> Terms:
    """Each condition's weight, in the conditions' order, or a ValueError that says why not."""
    if len(expression) > 4000:
        raise ValueError("the contrast is past the limit of 4,000 characters.")
    longest_first = sorted(conditions, key=len, reverse=True)
    names = "|".join(re.escape(name) for name in longest_first) or "(?!)"
    # A name may hold - or +, so it must end where the next character could not belong to it.
    token = re.compile(rf"({names})(?![\w.+-])|(\d+\.?\d*|\.\d+)(?![\w.+-])|(\w[\w.+-]*)", re.I)
    folded = [name.casefold() for name in conditions]

    def substitute(match: re.Match[str]) -> str:
        if match[1]:
            return f" c{folded.index(match[1].casefold())} "
        if match[3]:
            hint = suggestion(match[3], conditions)
            raise ValueError(f"no condition is named '{match[3]}'. {hint} {_HOW}")
        return match[2]

    source = " ".join(token.sub(substitute, re.sub("[−–]", "-", expression)).split())
    try:
        terms = _terms(ast.parse(source, mode="eval").body)
    except (SyntaxError, ArithmeticError, RecursionError, MemoryError):
        raise ValueError(f"'{expression}' is not a linear contrast. {_HOW}") from None
    weights = {name: terms[f"c{i}"] for i, name in enumerate(conditions) if terms.get(f"c{i}")}
    if terms.get(_CONSTANT) or not weights or not abs(math.fsum(weights.values())) < 1e-9:
        raise ValueError(f"a contrast needs weights that sum to 0, and no constant. {_HOW}")
    return weights


def _terms(node: ast.expr) -> Terms:
    match node:
        case ast.Name(id=name):
            return {name: 1.0}
        case ast.Constant(value=int() | float() as value):
            return {_CONSTANT: float(value)}
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _scaled(_terms(operand), -1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=operator, right=right):
            a, b = _terms(left), _terms(right)
            if isinstance(operator, ast.Add | ast.Sub):
                b = _scaled(b, -1 if isinstance(operator, ast.Sub) else 1)
                return {name: a.get(name, 0) + b.get(name, 0) for name in a | b}
            if isinstance(operator, ast.Mult) and set(a) == {_CONSTANT}:
                return _scaled(b, a[_CONSTANT])
            if isinstance(operator, ast.Mult | ast.Div) and set(b) == {_CONSTANT}:
                return _scaled(a, b[_CONSTANT] ** (-1 if isinstance(operator, ast.Div) else 1))
    raise SyntaxError


def _scaled(terms: Terms, factor: float) -> Terms:
    return {name: weight * factor for name, weight in terms.items()}
