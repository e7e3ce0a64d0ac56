"""The base of every schema, and validation that names file, line and cure."""

import copy
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from dcf.errors import InputError, suggestion
from dcf.files.document import Document, Location
from dcf.files.text import parse_number

MAX_MAGNITUDE = 10**9
NAME = r"\w[\w.+-]{0,79}"
_MAX_PROBLEMS_SHOWN = 40
_FIELD_SETS: dict[frozenset[str], set[str]] = {}


class Frozen(BaseModel):
    """An immutable typed value."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Frozen):
    """A value of which a run holds very many. To save memory, they share their sets of fields."""

    def model_post_init(self, _: Any, /) -> None:
        given = _FIELD_SETS.setdefault(frozenset(self.model_fields_set), self.model_fields_set)
        object.__setattr__(self, "__pydantic_fields_set__", given)


Repeated = Annotated[str, AfterValidator(sys.intern)]
"""Text that many records hold, kept once."""


class Spec(Frozen):
    """A part of a file that people type: unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        defaults = {
            key: field.get_default(call_default_factory=True)
            for key, value in data.items()
            if value is None and (field := cls.model_fields.get(key)) and not field.is_required()
        }
        return data | defaults


def _number(value: Any) -> Any:
    return parse_number(value) if isinstance(value, str) else value


def _integer(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d{1,30}\s*", value):
        return int(value)
    return _number(value)


def _name(value: str) -> str:
    if not re.fullmatch(NAME, value):
        raise ValueError(
            f"'{value[:40]}' is not a name. Use up to 80 letters, digits and _ . + -, "
            "with no spaces, and put a space after each colon."
        )
    return value


def _pattern(source: str) -> str:
    try:
        re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is no regular expression: {error}.") from None
    return source


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


def shorthand(key: str) -> BeforeValidator:
    """A validator under which a bare value stands for a mapping with that one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | int) else value)


def gathered(
    data: dict[str, Any], name: str, part: type[Frozen], rivals: Iterable[type[Frozen]]
) -> dict[str, Any]:
    """The data with the fields of `part` under `name`, and without those of any rival."""
    taken = {key for each in rivals for key in each.model_fields}
    own = part.model_validate({key: data[key] for key in part.model_fields if key in data})
    return {key: value for key, value in data.items() if key not in taken} | {name: own}


def inlined(dump: dict[str, Any], name: str) -> dict[str, Any]:
    """The dump with the fields under `name` put in its place. Their order is part of the hash."""
    flat: dict[str, Any] = {}
    for key, value in dump.items():
        flat |= value if key == name else {key: value}
    return flat


def _format(value: int) -> int:
    if value != 1:
        raise ValueError(f"this release reads format 1, not {value}. Upgrade dcf, or write 1.")
    return value


Number = Annotated[
    float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, allow_inf_nan=False), BeforeValidator(_number)
]
Integer = Annotated[int, BeforeValidator(_integer)]
Name = Annotated[str, AfterValidator(_name)]
Format = Annotated[Integer, AfterValidator(_format)]
Version = Annotated[str, Field(coerce_numbers_to_str=True)]
OneOrMany = BeforeValidator(_as_list)
Pattern = Annotated[str, AfterValidator(_pattern)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Integer, Field(ge=1, le=10**7)]
Names = Annotated[tuple[Name, ...], OneOrMany]


@dataclass(frozen=True)
class Problem:
    """A mistake in a document, and where it stands."""

    location: Location
    message: str


def unknown_names(
    location: Location, what: str, names: Iterable[str], known: Iterable[str]
) -> Iterator[Problem]:
    known = list(known)
    for name in names:
        if name not in known:
            yield Problem(
                (*location, name), f"no {what} is named '{name}'. {suggestion(name, known)}"
            )


def repeated_names(location: Location, names: Iterable[str]) -> Iterator[Problem]:
    """The names that repeat one in any case, since replies and tables are read without case."""
    seen: set[str] = set()
    for name in names:
        if name.casefold() in seen:
            yield Problem((*location, name), f"'{name}' repeats an earlier name. Rename one.")
        seen.add(name.casefold())


S = TypeVar("S", bound=Spec)


def validated(schema: type[S], document: Document, check: Callable[[S], Iterable[Problem]]) -> S:
    """The document as a `schema`, or an InputError with every problem that could be found."""
    try:
        value = schema.model_validate(document.data)
    except ValidationError as error:
        problems = [_explained(schema, detail) for detail in error.errors()]
    else:
        if problems := list(check(value)):
            raise refusal(document, problems)
        return value
    # Faulty optional settings are set aside, so that the checks across settings still run.
    faulty = [problem.location for problem in problems]
    try:
        rest = schema.model_validate(_without(document.data, faulty))
    except ValidationError:
        raise refusal(document, problems) from None
    for problem in check(rest):
        if not any(place[: len(problem.location)] == problem.location for place in faulty):
            problems.append(problem)
    raise refusal(document, problems)


def located(document: Document, problems: Iterable[Problem]) -> list[str]:
    """Each distinct problem as a line that names its file, its line and its setting."""
    lines = []
    for problem in problems:
        setting = ".".join(map(str, problem.location))
        parts = (str(document.position(problem.location)), setting, problem.message)
        lines.append(": ".join(filter(None, parts)))
    return list(dict.fromkeys(lines))


def refusal(document: Document, problems: Iterable[Problem]) -> InputError:
    lines = located(document, problems)
    if len(lines) > _MAX_PROBLEMS_SHOWN:
        lines[_MAX_PROBLEMS_SHOWN:] = [f"... and {len(lines) - _MAX_PROBLEMS_SHOWN} more."]
    return InputError("\n".join(lines))


def _without(data: dict[str, Any], locations: list[Location]) -> dict[str, Any]:
    """A copy of the data without the settings at these locations."""
    data = copy.deepcopy(data)
    for location in filter(None, locations):
        parent: Any = data
        try:
            for step in location[:-1]:
                parent = parent[step]
            if isinstance(parent, dict):
                del parent[location[-1]]
        except (LookupError, TypeError):
            continue
    return data


def _explained(schema: type[Spec], detail: Mapping[str, Any]) -> Problem:
    location = tuple(step for step in detail["loc"] if step != "[key]")
    given = detail["input"]
    match detail["type"]:
        case "extra_forbidden":
            message = f"unknown key. {suggestion(str(location[-1]), _keys(schema, location[:-1]))}"
        case "missing":
            message = f"this setting is required. Add `{location[-1]}:`."
        case "value_error":
            message = str(detail["ctx"]["error"])
        case _ if given is None:
            message = "this has no value. Write one after the colon."
        case "model_type" | "dict_type":
            message = "expected `key: value` settings here, indented or inside { }."
        case "tuple_type" | "list_type":
            message = "expected a list here, such as [a, b]."
        case "less_than_equal":
            message = f"{given} is past the limit of {detail['ctx']['le']:,}."
        case _:
            shown = f", not '{given[:40]}'" if isinstance(given, str) else ""
            message = f"{detail['msg'].replace('Input should', 'this should')}{shown}."
    return Problem(location, message)


def _keys(schema: type[BaseModel], location: Location) -> list[str]:
    """The keys allowed in the mapping at `location`."""
    annotation: Any = schema
    for step in location:
        annotation = _bare(annotation)
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            annotation = annotation.model_fields[str(step)].annotation
        else:
            annotation = get_args(annotation)[0 if isinstance(step, int) else 1]
    return list(_bare(annotation).model_fields)


def _bare(annotation: Any) -> Any:
    """The type inside `Annotated[...]` and `... | None`."""
    while hasattr(annotation, "__metadata__") or type(None) in get_args(annotation):
        annotation = get_args(annotation)[0]
    return annotation
