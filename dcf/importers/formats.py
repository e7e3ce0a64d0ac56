"""Any file of results as a sheet. Each format with a reader of its own is chosen here."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.table import Grid, read_table
from dcf.importers.inspect_log import read_inspect_log
from dcf.importers.layout import CONDITION_NAMES, ITEM_NAMES, SCORE_NAMES, Layout
from dcf.importers.sheet import METRICS_COLUMN, Sheet, sheet_of_grid, sheet_of_objects

_LONGEST_CELL = 2000
_DEEPEST_FIELD = 3


def read_results(path: Path, layout: Layout) -> Sheet:
    if path.suffix.lower() == ".eval" and path.exists():
        return read_inspect_log(path)
    given = (layout.block_column, layout.condition_column, layout.utility_column)
    usual = (ITEM_NAMES, CONDITION_NAMES, SCORE_NAMES)
    wanted = [[own] if own else names for own, names in zip(given, usual, strict=True)]
    table = read_table(path, wanted, verbatim=False)
    if isinstance(table, Grid):
        return sheet_of_grid(table)
    first = next(table, None)
    if first is None:
        raise InputError(f"{path} holds no results.")
    _, first_fields = first
    if {"eval", "plan"} <= first_fields.keys():
        return read_inspect_log(path)
    flat = ((line, dict(_scalars(fields))) for line, fields in chain([first], table))
    return sheet_of_objects(path, flat, "line")


def _scalars(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's fields, with dotted names for nested ones, such as doc.subject."""
    for key, value in fields.items():
        name = prefix + key
        if isinstance(value, dict) and name != "error":
            if name.count(".") < _DEEPEST_FIELD:
                yield from _scalars(value, f"{name}.")
        elif not isinstance(value, list | dict):
            yield name, value
        elif name == METRICS_COLUMN:
            yield name, ",".join(map(str, value))
        else:
            yield name, str(value or "")[:_LONGEST_CELL]
