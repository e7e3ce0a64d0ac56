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

    design: Design
    """With only the conditions that had finished an episode."""
    was_extended: bool
    was_rescored: bool


class Hindsight(Frozen):
    """What was known of a run's results before it began. An export carries it too."""

    reused: tuple[str, ...] = ()
    """The conditions that hold reused replies."""
    seen_on_other_units: tuple[str, ...] = ()
    """Those that an earlier run had played on other units than this run's."""
    changes: tuple[str, ...] = ()
    """A sentence for each change since then in how results are scored or judged."""
    has_new_primary: bool = False
    origins: dict[str, str] = {}
    """By condition, a digest of which runs made its calls in each unit."""
    histories: dict[str, str] = {}
    """The same in words."""
    warnings: tuple[str, ...] = ()
