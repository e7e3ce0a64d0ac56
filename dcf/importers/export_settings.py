"""What an export carries beside its episodes, so that it is analysed as its run is."""

import json
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import (
    AliasChoices,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from dcf.files.spec import Frozen
from dcf.options import Scope
from dcf.protocol.metrics import Outcome
from dcf.protocol.schema import MAX_LOOKS, Contrast
from dcf.store.manifest import PriorKnowledge

if TYPE_CHECKING:
    from dcf.importers.sheet import Sheet

COLUMN = "analysis"


class Resampler(NamedTuple):
    """A condition that only resamples: a plain one, or a pure vote."""

    family: int
    """A number that is shared by the conditions which differ only in their samples."""
    samples: int


class ExportedLooks(Frozen):
    sizes: tuple[PositiveInt, ...] = Field(min_length=2, max_length=MAX_LOOKS)
    taken: NonNegativeInt
    replicate: str
    ended_early: bool

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.taken > len(self.sizes) or list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError("these are no looks of a run")
        return self


class ExportSettings(Frozen):
    """The content of an export's `analysis` column."""

    conditions: tuple[str, ...] = ()
    rows_a_condition: int = 0
    needed_columns: tuple[str, ...] = ()
    """The columns without which the file could still be read, but would give another result."""
    contrasts: tuple[Contrast, ...] = ()
    margin: float | None = None
    outcomes: dict[str, Outcome] = {}
    """The further columns that the analysis reads."""
    default_metric: str = "score"
    scope: Scope = "new"
    score_range: tuple[float, float] | None = None
    points_per_usd: float | None = None
    rare_loss: float | None = None
    resamplers: dict[str, Resampler] = {}
    idle_votes: dict[str, str] = {}
    idle_interventions: dict[str, str] = {}
    unmetered: tuple[str, ...] = Field(
        (), validation_alias=AliasChoices("unmetered", "uncounted"), serialization_alias="uncounted"
    )
    """The conditions whose calls are not all known."""
    gate_blockers: tuple[str, ...] = ()
    uncounted_models: tuple[str, ...] = ()
    uncounted_notes: tuple[str, ...] = ()
    """Sentences on how much the spend columns leave out."""
    hindsights: tuple[PriorKnowledge, ...] = ()
    looks: ExportedLooks | None = None

    def as_cell(self) -> str:
        """JSON that reads the same after a sheet's spaces and Unicode are tidied."""
        fields = self.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        return json.dumps(fields, separators=(",", ":")).replace("  ", " \\u0020")


def exported_settings(sheet: "Sheet", run_hash: str) -> ExportSettings | None:
    """The settings of one run in an export. In a large file only some rows hold them."""
    if not sheet.has(COLUMN):
        return None
    cells = sheet.column(COLUMN)
    cells = cells[(cells != "") & (sheet.column("run_hash") == run_hash)]
    if cells.empty:
        return None
    try:
        return ExportSettings.model_validate_json(cells.iloc[0])
    except ValidationError:
        message = f"{COLUMN} is not as dcf wrote it. Export the run again, or remove the column."
        raise sheet.error(cells.index[0], message) from None
