"""Runs side by side. Their JSON form is what `dcf compare RUN... --format json` prints."""

from typing import Literal

from dcf.analysis.results import Study
from dcf.files.spec import Frozen


class ComparedRun(Frozen):
    source: str
    design: str
    """Shared by the runs that differ only in model, seed, blocks or a varied setting."""
    seed: int
    varied: dict[str, str]
    deviations: tuple[str, ...]
    """All but those that the seed and `varied` already tell."""


class Heterogeneity(Frozen):
    """Whether one contrast's effect differs between the runs of one design."""

    design: str
    contrast: str
    metric: str
    simulated: bool
    sources: tuple[str, ...]
    """The runs that are in the test."""
    left_out: dict[str, str]
    """The others, each with the reason."""
    method: Literal["welch", "paired"]
    replicate: str
    statistic: float | None
    degrees_of_freedom: tuple[float, float] | None
    p_value: float | None
    """None where the data allow no test. It is not adjusted for the number of contrasts."""
    statement: str
    warnings: tuple[str, ...]


class Comparison(Frozen):
    """It holds no pooled effect."""

    studies: tuple[Study, ...]
    runs: tuple[ComparedRun, ...]
    """One for each study, in the same order."""
    heterogeneity: tuple[Heterogeneity, ...]
