"""What was run. This is format 1; docs/run-format.md describes it."""

from dcf.files.digest import digest
from dcf.files.spec import Frozen
from dcf.models.base import Route
from dcf.protocol.hash import protocol_hash
from dcf.protocol.overrides import Deviation
from dcf.protocol.schema import SIMULATED_PREFIX
from dcf.tasks.registry import Materials

RUN_FORMAT = 1


class Sitting(Frozen):
    """One start or resumption of a run."""

    started: str
    first_attempt: int = 1
    versions: dict[str, str]
    routes: dict[str, Route]
    code_paths: dict[str, str] = {}
    """Where each extension's file was, seen from the run's folder."""


class Variation(Frozen):
    """What `dcf sweep --vary` set for this run."""

    values: dict[str, str]
    design: str
    """The design's hash before that, which the runs of other values share."""
    deviations: tuple[str, ...]
    """Those of the run's that the values caused."""


class _Header(Frozen):
    """A base of its own, so that these come first in the file."""

    format: int = RUN_FORMAT
    protocol_hash: str = ""
    run_hash: str = ""
    model: str


class Manifest(Materials, _Header):
    budgets: dict[str, int] = {}
    """The most calls that each of the user's aids and tools may make at a time."""
    deviations: tuple[Deviation, ...] = ()
    notes: tuple[str, ...] = ()
    sittings: tuple[Sitting, ...] = ()
    variation: Variation | None = None

    @property
    def varied(self) -> dict[str, str]:
        return self.variation.values if self.variation else {}

    @property
    def routes(self) -> dict[str, Route]:
        return self.sittings[-1].routes

    @property
    def simulated(self) -> bool:
        return any(name.startswith(SIMULATED_PREFIX) for name in self.routes)

    @property
    def units(self) -> int:
        """Units in a block."""
        return self.task().units

    @property
    def episodes(self) -> int:
        return self.protocol.blocks * self.units * len(self.protocol.conditions)

    def with_sitting(self, **changes: object) -> "Manifest":
        latest = self.sittings[-1].model_copy(update=changes)
        return self.model_copy(update={"sittings": (*self.sittings[:-1], latest)})

    def sealed(self) -> "Manifest":
        """The manifest with both hashes worked out."""
        of_protocol = protocol_hash(self.protocol)
        of_run = digest(
            {
                "protocol": of_protocol,
                "model": self.model,
                "agents": {name: r.code.sha256 for name, r in self.routes.items() if r.code},
                "tools": {
                    name: [card.description, card.needs] for name, card in self.cards.items()
                },
                "environments": [
                    environment.model_dump(mode="json", exclude_defaults=True)
                    for environment in self.environments
                ],
                "deviations": [deviation.text for deviation in self.deviations],
            }
            | ({} if self.reading_rules == 1 else {"reading_rules": self.reading_rules})
        )
        return self.model_copy(update={"protocol_hash": of_protocol, "run_hash": of_run})
