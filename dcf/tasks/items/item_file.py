"""The rows of a file of items. Their text reaches prompts, so none of it is tidied."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.table import (
    JSON_SUFFIXES,
    MAX_TABLE_BYTES,
    Grid,
    NumberedObject,
    read_table,
    unpacked_name,
)
from dcf.files.text import check_size
from dcf.tasks.items.field_text import data_url

MAX_ITEMS = 100_000


def read_rows(path: Path, wanted: Collection[str]) -> list[NumberedObject]:
    """The file's rows. A field that differs from a `wanted` one in case or blanks gets its name."""
    spellings = {_folded(name): name for name in wanted}
    rows: list[NumberedObject] = []
    for line, row in _rows(path, wanted):
        if len(rows) == MAX_ITEMS:
            raise InputError(f"{path}:{line}: this is past the limit of {MAX_ITEMS:,} items.")
        named = {key if key in wanted else _spelling(key, row, spellings): row[key] for key in row}
        rows.append((line, named))
    if not rows:
        raise InputError(f"{path}:1: the file holds no items.")
    if len(rows) == 1 and _holds_columns(rows[0][1]):
        raise InputError(
            f"{path}:1: this holds whole columns, and not one object for each item. "
            'In pandas, save it with to_json(orient="records", lines=True).'
        )
    return rows


def _holds_columns(row: dict[str, Any]) -> bool:
    sizes = {len(value) if isinstance(value, list | dict) else 0 for value in row.values()}
    return len(row) > 1 and len(sizes) == 1 and min(sizes) > 1


def has_types(path: Path) -> bool:
    """Whether the file's format can tell a list from text that looks like one."""
    return unpacked_name(path).suffix.lower() in (*JSON_SUFFIXES, ".parquet")


def _folded(name: str) -> str:
    return "_".join(name.replace("\u200b", "").casefold().split())


def _spelling(key: str, row: Collection[str], spellings: dict[str, str]) -> str:
    meant = spellings.get(_folded(key))
    return meant if meant and meant not in row else key.strip()


def _rows(path: Path, wanted: Collection[str]) -> Iterator[NumberedObject]:
    if path.suffix.lower() == ".parquet":
        return enumerate(_parquet_rows(path), 1)
    table = read_table(path, [[name] for name in wanted], verbatim=True)
    return _named_cells(table) if isinstance(table, Grid) else table


def _named_cells(grid: Grid) -> Iterator[NumberedObject]:
    header = grid.header
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{grid.path}:{grid.header_line}: two columns have one name. Rename one.")
    # A header that ends in a delimiter allows for one column of notes.
    width = len(header) if header[-1] else len(names) + 1
    for line, raw in grid.rows:
        # Blanks that open a quoted cell may be the indent of code.
        cells = [cell.rstrip() for cell in raw]
        if cells == header or not any(cells):
            continue
        if any(cells[width:]):
            raise grid.too_many_cells(line)
        yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    def widened(column: pa.Array) -> pa.Array:
        # Going through text keeps a 32-bit 0.1 from becoming 0.10000000149.
        is_narrow = column.type == pa.float32()
        return column.cast(pa.string()).cast(pa.float64()) if is_narrow else column

    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups), MAX_TABLE_BYTES)
            if file.metadata.num_rows > MAX_ITEMS:
                raise InputError(f"{path} is past the limit of {MAX_ITEMS:,} items.")
            for batch in file.iter_batches(256):
                wide = pa.RecordBatch.from_arrays(list(map(widened, batch)), batch.schema.names)
                for row in wide.to_pylist(maps_as_pydicts="strict"):
                    yield {name: _plain(value) for name, value in row.items()}
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _plain(value: Any) -> Any:
    """A Parquet value as one that JSON can hold."""
    match value:
        case {"bytes": bytes(data), "path": _} | bytes(data):  # Hugging Face wraps them.
            with suppress(UnicodeDecodeError):
                return data_url(data) or data.decode()
            return None
        case {"bytes": None, "path": path}:
            return path
        case dict():
            return {str(key): _plain(each) for key, each in value.items()}
        case list():
            return list(map(_plain, value))
        case float():
            return value if isfinite(value) else None
        case datetime(tzinfo=None) if value.time() == time():  # pandas has no type for a date.
            return str(value.date())
        case Decimal():
            return f"{value:f}"
    return value if isinstance(value, str | int | None) else str(value)
