"""What is drawn and checked before the machine is played."""

from collections.abc import Mapping
from typing import Any

from dcf.errors import InputError
from dcf.protocol.loader import environment_of_block
from dcf.protocol.schema import Protocol
from dcf.tasks.machine.extensions import Tool, ToolCard
from dcf.tasks.machine.solver import solve

MAX_FRESH_BLOCKS = 1000


def machine_materials(
    protocol: Protocol, extensions: Mapping[str, Any], blocks: int
) -> dict[str, Any]:
    """An extension that was not loaded gets a stand-in card."""
    if protocol.generator and protocol.blocks > MAX_FRESH_BLOCKS:
        raise InputError(f"With `each_block`, blocks is past the limit of {MAX_FRESH_BLOCKS:,}.")
    if protocol.environment:
        # A run whose environment is past the solver's limits could not be analysed.
        solve(protocol.environment)
    tools = {name for condition in protocol.conditions.values() for name in condition.tools}
    cards = {
        name: _card(name, extensions[name])
        if name in extensions
        else ToolCard(description="(given by its code)")
        for name in sorted(tools & protocol.extensions.keys())
    }
    fresh = range(1, blocks + 1) if protocol.generator else ()
    return {"cards": cards, "environments": [environment_of_block(protocol, n) for n in fresh]}


def _card(name: str, tool: Tool) -> ToolCard:
    try:
        return ToolCard(description=tool.description, needs=tool.needs)
    except (AttributeError, ValueError):
        raise InputError(
            f"The tool '{name}' needs a `description`, and `needs` may list only operations, "
            "hypothesis, action and query."
        ) from None
