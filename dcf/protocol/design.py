"""What stays the same when a study is run again on another model, seed or number of blocks."""

from typing import Any

from dcf.protocol.hash import protocol_hash
from dcf.protocol.schema import Protocol


def design_hash(protocol: Protocol) -> str:
    neutral: dict[str, Any] = {"seed": 1, "blocks": 1}
    if task := protocol.task:
        # Which items a sample holds follows from the seed, so their file stands for them.
        drawn = {"sha256": task.items} if task.sample else {}
        neutral["task"] = task.model_copy(update={"seed": None, **drawn})
    if generator := protocol.generator:
        neutral["generator"] = generator.model_copy(update={"seed": None})
    return protocol_hash(protocol.model_copy(update=neutral))
