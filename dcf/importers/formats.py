"""Any file of results as a sheet. Each format with a reader of its own is chosen here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.files.table import Grid, read_table
from dcf.importers.harnesses import alpaca_eval, harbor, promptfoo, swe_bench, tau_bench
from dcf.importers.harnesses.inspect_log import read_inspect_log
from dcf.importers.layout import CONDITION_NAMES, ITEM_NAMES, SCORE_NAMES, Layout
from dcf.importers.sheet import (
    METRICS_COLUMN,
    Results,
    Sheet,
    sheet_of_grid,
    sheet_of_objects,
)

_LONGEST_CELL = 2000
_DEEPEST_FIELD = 3


def read_results(path: Path, layout: Layout) -> Sheet:
    if harbor.is_job(path):
        return _sheet_of(path, "Harbor", lambda: harbor.read_job(path))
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
    objects = chain([first], table)
    if reader := _harness_reader(path, first_fields, (fields for _, fields in objects)):
        return _sheet_of(path, *reader)
    flat = ((line, dict(_scalars(fields))) for line, fields in objects)
    return sheet_of_objects(path, flat, "line")


def _harness_reader(
    path: Path, first: Json, objects: Iterator[Json]
) -> tuple[str, Callable[[], Results]] | None:
    if "n_total_trials" in first and harbor.is_job(path.parent):
        return "Harbor", lambda: harbor.read_job(path.parent)
    if swe_bench.is_report(first):
        return "SWE-bench", lambda: swe_bench.read_report(path, first)
    if tau_bench.is_trial(first):
        return "tau-bench", lambda: tau_bench.read_trials(objects)
    if tau_bench.holds_simulations(first):
        return "tau2-bench", lambda: tau_bench.read_simulations(first)
    if alpaca_eval.is_annotation(first):
        return "AlpacaEval", lambda: alpaca_eval.read_annotations(path, list(objects))
    if promptfoo.is_output(first):
        return "promptfoo", lambda: promptfoo.read_output(objects)
    return None


def _sheet_of(path: Path, harness: str, read: Callable[[], Results]) -> Sheet:
    try:
        results, origin = read()
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not quite as {harness} writes it ({error!r}).") from None
    if not results:
        raise InputError(f"{path} holds no results.")
    rows = enumerate((dict(_scalars(row)) for row in results), 1)
    sheet = sheet_of_objects(path, rows, "result")
    return replace(sheet, origin=replace(origin, marks_faults=True))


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
