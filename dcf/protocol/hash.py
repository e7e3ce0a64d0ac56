"""The hash of a protocol's meaning."""

from typing import Any

from dcf.files.digest import digest
from dcf.protocol.schema import Protocol

NOT_HASHED: dict[str, Any] = {"question": True, "reported": True, "task": {"items"}}


def protocol_hash(protocol: Protocol) -> str:
    """Loading has put settings in one order, so only the orders that matter still count."""
    meaning = protocol.model_dump(mode="json", exclude_defaults=True, exclude=NOT_HASHED)
    return digest(meaning)
