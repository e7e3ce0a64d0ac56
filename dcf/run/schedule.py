"""The order of play."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from dcf.episode.records import Slot
from dcf.files.digest import digest
from dcf.store.groups import Group
from dcf.store.manifest import Manifest

T = TypeVar("T")


def schedule(manifest: Manifest) -> Iterator[Slot]:
    """Every planned episode, whether or not a look ends the run before it."""
    for group in manifest.groups():
        yield from slots_of(group, manifest)


def slots_of(group: Group, manifest: Manifest) -> Iterator[Slot]:
    protocol = manifest.protocol
    for block in group.blocks:
        for case in _shuffled(group.cases, protocol.seed, block):
            for condition in _shuffled(protocol.conditions, protocol.seed, block, *case):
                yield Slot(block, case, condition)


def _shuffled(items: Iterable[T], *place: str | int) -> list[T]:
    """Sorting by a hash gives the same order under every version of Python and NumPy."""
    return sorted(items, key=lambda item: digest(["order", *place, item]))
