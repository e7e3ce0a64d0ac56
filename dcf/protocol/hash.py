"""The hash of a protocol's meaning."""

from dcf.files.digest import digest
from dcf.protocol.schema import Protocol


def protocol_hash(protocol: Protocol) -> str:
    """Loading has put settings in one order, so only the orders that matter still count."""
    meaning = protocol.model_dump(
        mode="json", exclude_defaults=True, exclude={"question", "reported"}
    )
    return digest(meaning)
