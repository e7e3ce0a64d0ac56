"""The rows of a Parquet file, as values that JSON can hold."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

from pyarrow import ArrowException, RecordBatch, float32, float64, string
from pyarrow.parquet import ParquetFile

from dcf.errors import InputError
from dcf.tasks.items.images import data_url


def parquet_rows(path: Path, most_rows: int, most_bytes: int) -> Iterator[dict[str, Any]]:
    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            if file.metadata.num_rows > most_rows or size > most_bytes:
                limits = f"{most_rows:,} items or {most_bytes >> 20} MB"
                raise InputError(f"{path} is past the limit of {limits}.")
            for batch in file.iter_batches(256):
                for row in _widened(batch).to_pylist(maps_as_pydicts="strict"):
                    yield {name: _plain(value) for name, value in row.items()}
    except (ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _widened(batch: RecordBatch) -> RecordBatch:
    """By way of text, so that a 32-bit 0.1 does not become 0.10000000149."""
    columns = [c.cast(string()).cast(float64()) if c.type == float32() else c for c in batch]
    return RecordBatch.from_arrays(columns, batch.schema.names)


def _plain(value: Any) -> Any:
    match value:
        case {"bytes": bytes(data), "path": _} | bytes(data):  # The first is Hugging Face's.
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
