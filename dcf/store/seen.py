"""What a run keeps of the runs that it reuses: enough to say what was known before it began."""

from dcf.files.spec import Frozen
from dcf.protocol.schema import Contrast


class Design(Frozen):
    """The parts of a study that could be changed to suit a result. Most are digests."""

    conditions: dict[str, str]
    units: str
    scorer: dict[str, str]
    """By the words for each part."""
    targets: str
    margin: float | None
    primary: Contrast | None


class SeenRun(Frozen):
    """A run that was given to --reuse, here or in a run that this one reuses."""

    id: str
    design: Design
    """With only the conditions that had finished an episode."""
    was_extended: bool
    was_rescored: bool
