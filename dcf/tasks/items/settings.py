"""A protocol's `task`, and the items that it names."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from dcf.errors import suggestion
from dcf.files.digest import digest
from dcf.files.spec import Count, Frozen, Integer, Number, OneOrMany, Spec

SCORERS = ("exact", "contains", "choice", "number", "judge")
COMPARABLE = ("exact", "choice", "number")
"""The scorers that read an answer which two replies can share."""
SCORER = "scorer"
"""The extension under which a user's scorer is hashed and loaded."""


class Item(Frozen):
    id: str
    fields: dict[str, Any]
    """All but the target."""
    target: Any = None
    cluster: str | None = None


def items_digest(items: Sequence[Item]) -> str:
    return digest([[item.id, item.fields, item.target, item.cluster] for item in items])


def _scorer(name: str) -> str:
    if name not in SCORERS and not re.fullmatch(r".+\.py:\w+", name):
        hint = suggestion(name, SCORERS)
        raise ValueError(f"no scorer is named '{name}'. {hint} Your own is `file.py:function`.")
    return name


def _pattern(source: str) -> str:
    try:
        re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is no regular expression: {error}.") from None
    return source


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the lowest score and then the highest, as in [0, 10].")
    return ends


class ItemSettings(Spec):
    """A file of items, in place of the machine."""

    items: str
    """A JSON Lines or CSV file."""
    prompt: str
    """A template over an item's fields."""
    system: str = ""
    target: str | None = None
    """The field that holds the right answer. No prompt, stage or agent can reach it."""
    scorer: Annotated[str, AfterValidator(_scorer)]
    """exact, contains, choice, number, judge, or file.py:function."""
    id: str | None = None
    """The field that names an item: `id` if there is one, and else its position."""
    cluster: str | None = None
    """A field whose items are not independent. The sample is then its values."""
    answer: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression. The answer is what its last match captures."""
    range: Annotated[tuple[Number, Number], AfterValidator(_ascending)] = (0, 1)
    """The lowest score and the highest."""
    sample: Count | None = None
    """Play only so many items, drawn at random."""
    seed: Integer | None = None
    """Of that draw. The protocol's seed, if left out."""
    choices: Annotated[tuple[str, ...], Field(max_length=100), OneOrMany] = ()
    """For `choice`: the options. By default, letters or the file's distinct targets."""
    judge: str | None = None
    """For `judge`: the model. By default the run's own."""
    rubric: str = ""
    """For `judge`: a template, which may use the target."""

    @model_validator(mode="before")
    @classmethod
    def _judge_in_one_place(cls, data: Any) -> Any:
        """Both `scorer: {judge: {model: M, rubric: R}}` and `judge: {model: M}` read plainly."""
        if isinstance(data, dict) and isinstance(scorer := data.get("scorer"), dict):
            data = data | {"scorer": "judge"} | scorer if "judge" in scorer else data
        if isinstance(data, dict) and isinstance(judge := data.get("judge"), dict):
            data = (
                data | {"judge": judge.get("model")} | {k: judge[k] for k in judge if k != "model"}
            )
        return data


class ItemSet(ItemSettings):
    """The settings as a run stores them."""

    sha256: str
    """Of the items that are played. The file's name is no part of the hash."""
    field_names: tuple[str, ...]
