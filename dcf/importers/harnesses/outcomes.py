"""What a harness's reader gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dcf.notices import Notice

Fields = dict[str, Any]


@dataclass(frozen=True)
class Outcomes:
    rows: Sequence[Fields]
    """Under the usual column names. An `error` is the infrastructure's, and never the agent's."""
    is_one_run: bool = False
    notices: tuple[Notice, ...] = ()
    columns: tuple[str, ...] = ()
    baseline: str | None = None
    score_range: tuple[float, float] | None = None
    """These three are as in `Origin`."""
