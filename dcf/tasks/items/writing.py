"""A run's items as a file again, from which the same ones are drawn."""

import base64
import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from dcf.episode.messages import Json
from dcf.files.digest import digest
from dcf.protocol.kinds import WrittenTask
from dcf.scorers.base import Item
from dcf.tasks.items.item_set import place_in_draw
from dcf.tasks.items.settings import ItemSet, ItemSettings


def written_items(
    task: ItemSet, items: Sequence[Item], seed: int, scorer: str | None
) -> WrittenTask:
    """`scorer` names the user's function, if there is one."""
    settings = task.model_dump(
        mode="json", include=set(ItemSettings.model_fields), exclude_defaults=True
    )
    # The stem stays, since a sweep knows a sample by its file's name.
    name = f"{PurePosixPath(task.items).stem}.jsonl"
    images: dict[str, bytes] = {}
    rows = (
        row | {field: _as_files(row[field], images) for field in task.images if field in row}
        for row in _rows(task, items, seed if task.seed is None else task.seed)
    )
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    folders = [task.workspace, task.check and task.check.files]
    return WrittenTask(
        settings | {"items": name, "scorer": scorer or task.scorer},
        {name: text.encode()} | images,
        tuple(each for each in folders if isinstance(each, str)),
    )


def _as_files(value: Any, images: dict[str, bytes]) -> Any:
    """An image that was read from a file must be one again, or it is hashed in another form."""
    if isinstance(value, list):
        return [_as_files(each, images) for each in value]
    if not isinstance(value, str):
        return value
    kind, _, data = value.removeprefix("data:image/").partition(";base64,")
    name = f"images/{digest(value)[:16]}.{kind if kind.isalpha() else 'image'}"
    images[name] = base64.b64decode(data)
    return name


def _rows(task: ItemSet, items: Sequence[Item], seed: int) -> Iterator[Json]:
    """Of a sample only the drawn items are stored. Rows that are never drawn stand for the rest."""

    def row(item: Item) -> Json:
        return item.fields | ({task.target: item.target} if task.target else {})

    filler = dict.fromkeys(task.field_names) | row(items[0])
    id_field = task.id or ("id" if "id" in task.field_names else None)
    if not id_field:  # An item is named by its position.
        by_id = {item.id: item for item in items}
        positions = map(str, range(1, int(items[-1].id) + 1))
        yield from (row(by_id[name]) if name in by_id else filler for name in positions)
        return
    yield from map(row, items)
    if set(task.field_names) - {name for item in items for name in item.fields}:
        last = max(place_in_draw(seed, item.id) for item in items)
        names = (f"not-drawn-{number}" for number in count(1))
        yield filler | {id_field: next(n for n in names if place_in_draw(seed, n) > last)}
