"""The order of play, and the identity and seed of every call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from dcf.files.digest import derived_seed, digest
from dcf.protocol.schema import Protocol
from dcf.tasks.machine.environment import Environment

T = TypeVar("T")


@dataclass(frozen=True)
class Slot:
    """One episode's place in a study. Blocks count from 1."""

    block: int
    configuration: str
    world: str
    condition: str

    @property
    def unit(self) -> str:
        return f"{self.block}/{self.configuration}/{self.world}"

    def __str__(self) -> str:
        return f"{self.unit}/{self.condition}"


def block_schedule(protocol: Protocol, environment: Environment, block: int) -> Iterator[Slot]:
    for unit in _shuffled(environment.units(), protocol.seed, block):
        for condition in _shuffled(protocol.conditions, protocol.seed, block, *unit):
            yield Slot(block, *unit, condition)


def _shuffled(items: Iterable[T], *place: str | int) -> list[T]:
    """Sorting by a hash gives the same order under every version of Python and NumPy."""
    return sorted(items, key=lambda item: digest(["order", *place, item]))


def call_place(slot: Slot, number: int, fork: int | None) -> str:
    """A call's name in the journal. A call that a fork shares belongs to no one condition."""
    return f"{slot.unit}/{slot.condition if fork is None else f'fork:{fork}'}/{number}"


def is_shared(place: str) -> bool:
    return "/fork:" in place


def call_seed(seed: int, place: str) -> int:
    return derived_seed(seed, "call", place)
