"""What an export carries beside its episodes, so that it is analysed as its run is."""

import json

from dcf.analysis.results import Interval
from dcf.analysis.votes import Resampler
from dcf.files.spec import Frozen
from dcf.protocol.schema import Contrast

COLUMN = "analysis"


class RunAnalysis(Frozen):
    conditions: tuple[str, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    margin: float | None = None
    score_range: Interval | None = None
    points_per_usd: float | None = None
    rare_loss: float | None = None
    resamplers: dict[str, Resampler] = {}
    idle_votes: dict[str, str] = {}
    uncounted: tuple[str, ...] = ()
    """The conditions whose calls are not all known."""
    gate_blockers: tuple[str, ...] = ()

    def as_cell(self) -> str:
        """JSON that reads the same after a sheet's spaces and Unicode are tidied."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps(fields, separators=(",", ":")).replace("  ", " \\u0020")
