"""From what a run stores to its task. The runner reaches tasks through this alone."""

from collections.abc import Mapping
from typing import Any

from dcf.episode.seams import Task
from dcf.files.spec import Frozen
from dcf.protocol.loader import LoadedProtocol
from dcf.protocol.schema import Protocol
from dcf.tasks.items.settings import Item
from dcf.tasks.items.task import ItemTask
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.extensions import ToolCard
from dcf.tasks.machine.setup import machine_materials
from dcf.tasks.machine.task import MachineTask


class Materials(Frozen):
    """All that a task needs, to be played and to be replayed."""

    protocol: Protocol
    """Resolved, with the flags' overrides applied."""
    environments: tuple[Environment, ...] = ()
    """One for each block, where the protocol draws them afresh."""
    cards: dict[str, ToolCard] = {}
    items: tuple[Item, ...] = ()
    reading_rules: int = 1
    """How replies are read. A run keeps the rules that it began under."""

    def environment(self, block: int) -> Environment:
        return self.protocol.environment or self.environments[block - 1]

    def task(self) -> Task:
        if self.protocol.task:
            return ItemTask(self.protocol, self.protocol.task, self.items)
        return MachineTask(self.protocol, self.environment, self.cards, self.reading_rules)


def materials_of(
    loaded: LoadedProtocol, extensions: Mapping[str, Any], blocks: int
) -> dict[str, Any]:
    """The task's own fields of `Materials`, for the first `blocks` blocks."""
    if loaded.protocol.task:
        return {"items": loaded.items}
    return machine_materials(loaded.protocol, extensions, blocks)
