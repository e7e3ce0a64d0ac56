"""Options, each declared once for both the command line and the Python functions."""

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, fields
from enum import StrEnum
from os import PathLike
from typing import Annotated, Any, Literal, TypeVar, get_args

from dcf.errors import InputError

StrPath = str | PathLike[str]
T = TypeVar("T")
Scope = Literal["new", "these"]
"""What a verdict is about: new tasks like those that were played, or just these."""

FIGURE_SUFFIXES = (".svg", ".png", ".pdf")
_MOST_AT_ONCE = 1024


class Requirement(StrEnum):
    better = "better"
    not_worse = "not-worse"
    equivalent = "equivalent"


@dataclass(frozen=True)
class Flag:
    """How a dataclass's field appears on the command line. One that defaults to () can repeat."""

    help: str
    metavar: str | None = None
    spellings: tuple[str, ...] = ()
    """The flag's names, if not the field's own. Each is a Python keyword too."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that everything that runs a study takes."""

    reuse: Annotated[
        Sequence[StrPath],
        Flag("Take replies from this run or sweep, and pay only for what is new.", "RUN"),
    ] = ()
    note: Annotated[Sequence[str], Flag("A remark to store, such as a model's build.", "TEXT")] = ()

    blocks: Annotated[int | None, Flag("Blocks to run. Raising it extends a run.")] = None
    seed: Annotated[int | None, Flag("The seed of the schedule and of every call.")] = None
    scope: Annotated[Scope | None, Flag("What verdicts are about: new tasks, or these.")] = None
    overrides: Annotated[
        Sequence[str] | Mapping[str, Any],
        Flag("Override any setting, as in sampling.temperature=0.7.", "KEY=VALUE", ("--set",)),
    ] = ()
    small_model: Annotated[
        bool, Flag("A tight schema and short replies, for small local models.")
    ] = False
    allow_deviations: Annotated[
        bool, Flag("Go on despite a setting that the route bends, or a mended template or code.")
    ] = False

    api_base: Annotated[Sequence[str], Flag("The server's URL, or MODEL=URL.", "URL")] = ()
    api_key_env: Annotated[
        Sequence[str], Flag("The variable that holds the key, or MODEL=NAME.", "NAME")
    ] = ()
    price: Annotated[
        Sequence[str],
        Flag("US dollars a million tokens: [MODEL=]IN,OUT[,CACHED[,CACHE_WRITE]].", "IN,OUT"),
    ] = ()
    allow_code: Annotated[bool, Flag("Run the code that the protocol or model names.")] = False

    concurrency: Annotated[int | None, Flag("Calls at once: 8 by default, 1 for Ollama.")] = None
    max_calls: Annotated[int | None, Flag("A cap on the whole run's requests.")] = None
    max_cost: Annotated[float | None, Flag("A cap on the whole run's cost.", "USD")] = None
    requests_per_minute: Annotated[float | None, Flag("Space requests evenly at this rate.")] = None
    timeout: Annotated[float, Flag("Seconds allowed for a call.")] = 600
    patience: Annotated[float, Flag("Seconds to keep retrying a fault.")] = 300

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise InputError(f"--timeout must be above 0, not {self.timeout}.")
        if self.concurrency and self.concurrency > _MOST_AT_ONCE:
            raise InputError(f"--concurrency {self.concurrency} is more than {_MOST_AT_ONCE}.")


def spellings(field: Field[Any]) -> tuple[str, ...]:
    """The names of a field's flag, with their dashes."""
    _, flag = get_args(field.type)
    return flag.spellings or ("--" + field.name.replace("_", "-"),)


def from_keywords(options_class: type[T], keywords: Mapping[str, Any]) -> T:
    """Build options from keywords that name their fields or flags. None stands for the default."""
    unused, values = dict(keywords), {}
    for field in fields(options_class):  # type: ignore[arg-type]
        names = {field.name, *(flag[2:].replace("-", "_") for flag in spellings(field))}
        given = sorted(names & unused.keys())
        if len(given) > 1:
            raise TypeError(f"'{given[0]}' and '{given[1]}' are the same option. Give one.")
        if given and (value := unused.pop(given[0])) is not None:
            is_list = field.default == () and not isinstance(value, Mapping)
            values[field.name] = several(value) if is_list else value
    if unused:
        raise TypeError(f"unexpected keyword argument '{min(unused)}'")
    return options_class(**values)


def several(given: Any) -> tuple[Any, ...]:
    """The values of an option that can repeat, for which Python code may give just one."""
    return (given,) if isinstance(given, str | PathLike) else tuple(given or ())
