"""What `dcf init` writes, and two names of `dcf.protocol.schema`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dcf.protocol.schema import Materials, kinds

__all__ = ["Materials", "Starter", "kinds"]


@dataclass(frozen=True)
class Starter:
    """What `dcf init` writes."""

    text: str
    beside: Mapping[Path, str] = field(default_factory=dict)
    remark: str = ""
