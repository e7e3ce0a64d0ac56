"""A protocol as people write it, and the expansion of its conditions and contrasts."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

from pydantic import Field, create_model, model_validator

from dcf.episode.messages import Json
from dcf.errors import suggestion
from dcf.files.document import Document, Location, merged
from dcf.files.spec import Name, Names, Number, OneOrMany, Problem, Spec, shorthand
from dcf.options import Requirement
from dcf.protocol.code import SourceFile
from dcf.protocol.metrics import COSTS, PREFERENCE, Spend
from dcf.protocol.schema import (
    MAX_CONDITIONS,
    Condition,
    Contrast,
    Materials,
    Settings,
    Setup,
    TaskKind,
    kinds,
)
from dcf.stages import StageEntry
from dcf.workspace.sites import Sites

_HOW = "Write it like `b - a` or `(b + c)/2 - a`, with spaces around + and -."
_CONSTANT = ""

Terms = dict[str, float]
"""A linear expression, as the weight of each name."""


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
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _terms(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _scaled(_terms(operand), -1)
        case ast.BinOp(left=left, op=operator, right=right):
            a, b = _terms(left), _terms(right)
            if isinstance(operator, ast.Add):
                return {name: a.get(name, 0) + b.get(name, 0) for name in a | b}
            if isinstance(operator, ast.Sub):
                return {name: a.get(name, 0) - b.get(name, 0) for name in a | b}
            if isinstance(operator, ast.Mult) and set(a) == {_CONSTANT}:
                return _scaled(b, a[_CONSTANT])
            if isinstance(operator, ast.Mult) and set(b) == {_CONSTANT}:
                return _scaled(a, b[_CONSTANT])
            if isinstance(operator, ast.Div) and set(b) == {_CONSTANT}:
                return _scaled(a, b[_CONSTANT] ** -1)
    raise SyntaxError


def _scaled(terms: Terms, factor: float) -> Terms:
    return {name: weight * factor for name, weight in terms.items()}


class ContrastEntry(Spec):
    name: str | None = None
    compare: str | None = None
    """A linear expression over conditions, such as `b - a` or `(b + c)/2 - a`."""
    effect: Names = ()
    """One two-level factor for its main effect, or several for their interaction."""
    metric: str | None = None
    """score by default, or tokens, usd, calls, seconds, net_score, pass^K, pass@K, preference, an
    outcome's name, or on the machine adjusted_score or first_review_value."""
    at_equal: Spend | None = None
    """Set one condition against a mixture of others that spends as much."""
    against: Names = ()
    """The conditions that the mixture may be made of, such as votes of several sizes."""
    margin: Annotated[Number, Field(gt=0)] | None = None
    """This contrast's own margin, in the units of its metric."""
    require: Requirement | None = None
    """What it must show for `run-study` to exit with 0."""

    @model_validator(mode="before")
    @classmethod
    def _no_share_of_a_cost(cls, data: Any) -> Any:
        if (
            isinstance(data, dict)
            and data.get("metric") in COSTS
            and "%" in str(data.get("margin"))
        ):
            raise ValueError(
                f"give this margin in {data['metric']} an episode, and not in percent."
            )
        return data


@dataclass(frozen=True, kw_only=True)
class ResolvedTask:
    """What a kind of task makes of its part of a protocol file."""

    setup: Setup
    materials: Materials
    templates: Collection[str]
    """The templates in use beside the stages' own. No others enter the hash."""
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    sites: Sites | None = None
    """The folders in which agents work, if they do."""
    mistakes: Sequence[str] = ()
    """Faults in the items that stop a new run. One that has paid for replies may still finish."""


class ProtocolFile(Settings):
    """A study: paired conditions, how they are played, and what is compared."""

    extends: str = "base"
    """A bundled name or a path. Mappings merge with it key by key; other values replace."""
    defaults: Condition = Condition()
    """Settings for every condition."""
    conditions: Annotated[dict[Name, Condition], Field(max_length=MAX_CONDITIONS)] = {}
    """`NAME: drop` removes an inherited condition."""
    factors: dict[Name, Annotated[dict[Name, Condition], Field(min_length=2)]] = {}
    """Each factor's levels. Every combination becomes a condition, named `level+level`."""
    contrasts: Annotated[tuple[Annotated[ContrastEntry, shorthand("compare")], ...], OneOrMany] = ()
    """The prespecified contrasts. The first is primary."""
    extensions: dict[Name, str] = {}
    """Tools, review aids, stages and interventions in Python, each as `file.py:name`."""

    @property
    def kind(self) -> TaskKind:
        return next(kind for kind in kinds() if isinstance(self, kind.file))

    @property
    def task_settings(self) -> Any:
        """What is written under the key of the kind of task."""
        return getattr(self, self.kind.key)

    @property
    def default_metric(self) -> str:
        return "score"

    def task_problems(self) -> Iterable[Problem]:
        """The faults that only the kind of task can find, in its own subclass."""
        raise NotImplementedError

    def resolved_task(self, document: Document, warn: Callable[[str], None]) -> ResolvedTask:
        """The task, read from the files that it names."""
        raise NotImplementedError

    def cells(self) -> dict[str, dict[str, str]]:
        """The level of each factor, for each condition that the factors expand to."""
        if not self.factors or self.cell_count() > MAX_CONDITIONS:
            return {}
        return {
            "+".join(levels): dict(zip(self.factors, levels, strict=True))
            for levels in itertools.product(*self.factors.values())
        }

    def cell_count(self) -> int:
        return math.prod(len(levels) for levels in self.factors.values())

    def condition_names(self) -> list[str]:
        return list(self.cells() | self.conditions)

    def condition_parts(self) -> Iterator[tuple[Location, Condition]]:
        """Everything that conditions are put together from, with where it was written."""
        yield ("defaults",), self.defaults
        for factor, levels in self.factors.items():
            for level, part in levels.items():
                yield ("factors", factor, level), part
        for name, part in self.conditions.items():
            yield ("conditions", name), part

    def stage_entries(self) -> Iterator[tuple[Location, int, StageEntry]]:
        """Each stage, with where it was written and its position in its list."""
        for location, part in self.condition_parts():
            for index, entry in enumerate(part.named_stages.values()):
                if index < len(part.stages):
                    yield (*location, "stages", index, entry.name), index, entry
                else:
                    yield (*location, "review"), index, entry

    def templates(self) -> Iterator[tuple[Location, str, str]]:
        """Each template's place, its source, and the name that says which variables it has."""
        for name, source in self.prompts.items():
            yield ("prompts", name), source, name
        for location, part in self.condition_parts():
            yield (*location, "instruction"), part.instruction, "instruction"
        for place, _, entry in self.stage_entries():
            name = "review_instruction" if entry.review else "stage_instruction"
            yield (*place, "instruction"), getattr(entry.stage, "instruction", ""), name
            if entry.review and entry.review.when:
                yield (*place, "when"), f"{{{{ ({entry.review.when}) }}}}", "when"

    def written_at(self, condition: str, *key: str) -> Location:
        """Where a condition's setting was written: in its own part, a factor's or the defaults."""
        levels = self.cells().get(condition, {}).items()
        own = [("defaults",), *(("factors", *level) for level in levels), ("conditions", condition)]
        for location, part in reversed(list(self.condition_parts())):
            if location in own and key[1] in (_stated(part).get(key[0]) or ()):
                return (*location, *key)
        return ("conditions", condition)

    def resolved_conditions(self) -> dict[str, Condition]:
        """Each condition in full: the defaults, then its factors' levels, then its own settings."""
        cells = self.cells()
        conditions = {}
        for name in self.condition_names():
            levels: Json = {}
            for factor, level in cells.get(name, {}).items():
                levels = _combined(levels, _stated(self.factors[factor][level]))
            own = _stated(self.conditions.get(name, Condition()))
            settings = _overlaid(_overlaid(_stated(self.defaults), levels), own)
            conditions[name] = Condition.model_validate(_with_reviewer_sampling(settings))
        return conditions

    def resolved_contrasts(self) -> list[Contrast]:
        return list(map(self.resolved_contrast, self.contrasts))

    def resolved_contrast(self, entry: ContrastEntry) -> Contrast:
        """The contrast that an entry means, or a ValueError that says why it is none."""
        if (entry.compare is None) == (not entry.effect):
            raise ValueError("give either `compare` or `effect`.")
        if entry.at_equal or entry.against:
            compared = self._compared_at_equal_spend(entry)
            weights, name = {compared: 1.0}, f"{compared} at equal {entry.at_equal}"
        elif entry.compare is None:
            weights, name = self._effect_weights(entry.effect), " × ".join(entry.effect)
        else:
            weights = parse_weights(entry.compare, self.condition_names())
            name = " ".join(entry.compare.split())
        metric = entry.metric or self.default_metric
        if metric != self.default_metric:
            name += f" ({metric})"
        if entry.at_equal and metric in (*COSTS, PREFERENCE, "net_score", "first_review_value"):
            raise ValueError("at equal spend, the metric is score, adjusted_score or an outcome.")
        contrast = Contrast(
            name=entry.name or name,
            weights=weights,
            metric=metric,
            at_equal=entry.at_equal,
            against=tuple(dict.fromkeys(entry.against)),
            margin=entry.margin,
            require=entry.require,
        )
        if metric == PREFERENCE and not contrast.sides:
            raise ValueError("a preference is between two conditions, as in `new - old`.")
        return contrast

    def _compared_at_equal_spend(self, entry: ContrastEntry) -> str:
        compared, rivals = (entry.compare or "").strip(), entry.against
        if not entry.at_equal or len(set(rivals)) < 2 or compared in rivals or " " in compared:
            raise ValueError(
                "set one condition against two or more others, as in "
                "{compare: debate, at_equal: tokens, against: [vote-3, vote-7]}."
            )
        _check_known("condition", [compared, *rivals], self.condition_names())
        return compared

    def _effect_weights(self, factors: tuple[str, ...]) -> dict[str, float]:
        """The weights of second level minus first, averaged over the other factors."""
        _check_known("factor", factors, self.factors)
        if len(set(factors)) < len(factors) or any(len(self.factors[f]) != 2 for f in factors):
            raise ValueError("`effect` needs distinct factors of two levels. Use `compare`.")
        share = 2 ** len(factors) / self.cell_count()
        weights = {}
        for name, cell in self.cells().items():
            first_levels = sum(cell[each] == next(iter(self.factors[each])) for each in factors)
            weights[name] = share * (-1) ** first_levels
        return weights

    def factor_problems(self) -> Iterator[Problem]:
        if self.cell_count() > MAX_CONDITIONS or len(self.condition_names()) > MAX_CONDITIONS:
            yield Problem(("factors",), f"this is past the limit of {MAX_CONDITIONS} conditions.")
        elif self.factors and len(self.cells()) < self.cell_count():
            yield Problem(("factors",), "two combinations get one name. Take + out of the levels.")
        try:
            self.resolved_conditions()
        except ValueError as error:
            yield Problem(("factors",), str(error))


@cache
def file_schema(base: type[Settings] = ProtocolFile) -> type[ProtocolFile]:
    """`ProtocolFile`, or a kind's subclass of it, with the key of every kind of task."""
    assert issubclass(base, ProtocolFile)
    keys: Json = {
        kind.key: (kind.settings | None, Field(None, description=kind.__doc__)) for kind in kinds()
    }
    return create_model("ProtocolFile", __base__=base, __doc__=ProtocolFile.__doc__, **keys)


def _check_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"no {what} is named '{name}'. {suggestion(name, known)}")


def _stated(part: Condition) -> Json:
    return part.model_dump(exclude_unset=True)


def _overlaid(base: Json, change: Json) -> Json:
    """A condition's settings. An agent's preset and its command each replace the other."""
    if base.get("agent") and {"preset", "command"} & set(change.get("agent") or ()):
        base = base | {"agent": base["agent"] | {"preset": None, "command": ()}}
    settings: Json = merged(base, change)
    return settings


def _with_reviewer_sampling(settings: Json) -> Json:
    """A condition's settings, with its sampling handed down to each reviewer."""
    sampling = settings.get("sampling", {})
    stages = [_reviewed_with(entry, sampling) for entry in settings.get("stages", ())]
    return _reviewed_with(settings, sampling) | {"stages": stages}


def _reviewed_with(settings: Json, sampling: Json) -> Json:
    """The model reviews itself with its own sampling. Another model takes only `max_tokens`."""
    review = settings.get("review") or {}
    if not review.get("reviewer"):
        return settings
    if review["reviewer"] != "self":
        sampling = {key: value for key, value in sampling.items() if key == "max_tokens"}
    own = sampling | review.get("reviewer_sampling", {})
    return settings | {"review": review | {"reviewer_sampling": own}}


def _combined(first: Json, second: Json) -> Json:
    """Two factors' settings: instructions and lists, such as stages, add up. Others must agree."""
    result = dict(first)
    for key, value in second.items():
        earlier = result.get(key)
        if key not in result or earlier == value:
            result[key] = value
        elif key == "instruction":
            result[key] = "\n\n".join(filter(None, [earlier, value]))
        elif key in ("stages", "intervene"):
            result[key] = (*result[key], *value)
        elif key in ("tools", "aids"):
            result[key] = tuple(dict.fromkeys((*result[key], *value)))
        elif isinstance(earlier, dict) and isinstance(value, dict):
            result[key] = _combined(earlier, value)
        else:
            raise ValueError(f"two factors both set `{key}`. Set it in one of them.")
    return result
