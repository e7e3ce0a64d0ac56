"""What an export carries beside its episodes, so that it is analysed as its run is."""

import json
from typing import NamedTuple

from pydantic import AliasChoices, Field

from dcf.files.spec import Frozen
from dcf.protocol.schema import Contrast

COLUMN = "analysis"


class Resampler(NamedTuple):
    """A condition that only resamples: a plain one, or a pure vote."""

    family: int
    """Shared by the conditions that differ only in their samples."""
    samples: int


class ExportSettings(Frozen):
    conditions: tuple[str, ...] = ()
    rows_a_condition: int = 0
    needed_columns: tuple[str, ...] = ()
    """Without these the file could still be read, but would give another result."""
    contrasts: tuple[Contrast, ...] = ()
    margin: float | None = None
    score_range: tuple[float, float] | None = None
    points_per_usd: float | None = None
    rare_loss: float | None = None
    resamplers: dict[str, Resampler] = {}
    idle_votes: dict[str, str] = {}
    unmetered: tuple[str, ...] = Field(
        (), validation_alias=AliasChoices("unmetered", "uncounted"), serialization_alias="uncounted"
    )
    """The conditions whose calls are not all known."""
    gate_blockers: tuple[str, ...] = ()
    uncounted_models: tuple[str, ...] = ()
    uncounted_notes: tuple[str, ...] = ()
    """They say how much the spend columns leave out."""

    def as_cell(self) -> str:
        """JSON that reads the same after a sheet's spaces and Unicode are tidied."""
        fields = self.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        return json.dumps(fields, separators=(",", ":")).replace("  ", " \\u0020")
