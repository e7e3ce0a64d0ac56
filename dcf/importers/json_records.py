"""Results as JSON or JSON Lines, with an object for each."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.sheet import MAX_TABLE_BYTES, Sheet, sheet_of_records
from dcf.files.text import read_text
from dcf.importers.inspect_log import read_inspect_log
from dcf.importers.lm_eval import METRICS_COLUMN

_LONGEST_CELL = 2000
Records = Iterator[tuple[int, Mapping[str, Any]]]


def read_json(path: Path) -> Sheet:
    text = read_text(path, MAX_TABLE_BYTES)
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return sheet_of_records(path, _flattened(path, _lines(path, text)), "line")
    if isinstance(whole, dict) and {"eval", "plan"} <= whole.keys():
        return read_inspect_log(path)
    records = enumerate(whole if isinstance(whole, list) else [whole], 1)
    return sheet_of_records(path, _flattened(path, records), "record")


def _lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}: line {number}: this is not JSON ({getattr(error, 'msg', 'too large')}). "
                "Each line must hold one whole object: correct or remove it."
            ) from None


def _flattened(path: Path, records: Iterator[tuple[int, Any]]) -> Records:
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}: line {number}: a result must be an object, as {{"id": 1, "score": 0}}.'
            )
        yield number, dict(_cells(record, ""))


def _cells(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested fields get dotted names, such as doc.subject."""
    for key, value in record.items():
        name = prefix + key
        if isinstance(value, dict) and name != "error":
            yield from _cells(value, f"{name}.") if name.count(".") < 3 else ()
        elif isinstance(value, list | dict):
            is_names = name == METRICS_COLUMN
            yield name, ",".join(map(str, value)) if is_names else str(value or "")[:_LONGEST_CELL]
        else:
            yield name, value
