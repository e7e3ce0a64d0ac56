"""What a run folder holds. This is format 1; docs/run-format.md describes it."""

from collections.abc import Iterator

from pydantic import Field

from dcf.episode.messages import Reply
from dcf.files.digest import digest, text_digest
from dcf.files.spec import Frozen
from dcf.models.base import SIMULATED_PREFIX, Route
from dcf.protocol.hash import protocol_hash
from dcf.protocol.overrides import Deviation
from dcf.protocol.schema import Protocol
from dcf.run.schedule import Slot, block_schedule
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.extensions import ToolCard
from dcf.tasks.machine.trajectory import Outcome

RUN_FORMAT = 1


class Sitting(Frozen):
    """One start or resumption of a run."""

    started: str
    first_attempt: int = 1
    versions: dict[str, str]
    routes: dict[str, Route]


class Manifest(Frozen):
    format: int = RUN_FORMAT
    protocol_hash: str = ""
    run_hash: str = ""
    model: str
    protocol: Protocol
    """Resolved, with the flags' overrides applied."""
    environments: tuple[Environment, ...] = ()
    """One for each block, where the protocol draws them afresh."""
    cards: dict[str, ToolCard] = {}
    deviations: tuple[Deviation, ...] = ()
    notes: tuple[str, ...] = ()
    sittings: tuple[Sitting, ...] = ()
    reading_rules: int = 1
    """How replies are read. A run keeps the rules that it began under."""

    def environment(self, block: int) -> Environment:
        return self.protocol.environment or self.environments[block - 1]

    @property
    def routes(self) -> dict[str, Route]:
        return self.sittings[-1].routes

    @property
    def simulated(self) -> bool:
        return any(name.startswith(SIMULATED_PREFIX) for name in self.routes)

    @property
    def units(self) -> int:
        """Units in a block."""
        return len(list(self.environment(1).units()))

    @property
    def episodes(self) -> int:
        return self.protocol.blocks * self.units * len(self.protocol.conditions)

    def schedule(self) -> Iterator[Slot]:
        for block in range(1, self.protocol.blocks + 1):
            yield from block_schedule(self.protocol, self.environment(block), block)

    def starting_at(self, attempt: int) -> "Manifest":
        latest = self.sittings[-1].model_copy(update={"first_attempt": attempt})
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


class Trajectory(Outcome):
    block: int
    configuration: str
    world: str
    condition: str
    calls: tuple[str, ...]
    """The journal's name for each call, in order."""
    check: str = Field("", exclude=True)
    """The digest that its line was stored with."""

    def digest(self) -> str:
        return text_digest(self.model_dump_json(exclude_defaults=True))[:12]

    @property
    def slot(self) -> Slot:
        return Slot(self.block, self.configuration, self.world, self.condition)


class CallRecord(Frozen):
    """A reply, with its request by reference."""

    attempt: int | None
    """None for an extension's text, which is no model call."""
    place: str
    model: str
    seed: int
    request: str
    sent: str | None = None
    reply: Reply
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None
    seconds: float
    time: float


class Attempt(Frozen):
    """Written before a request leaves, so that caps hold even if the process is killed."""

    attempt: int
    place: str
    most_usd: float | None = None


class Failure(Frozen):
    attempt: int
    reason: str
    maybe_billed: bool
    usd: float | None = None
    """Set where the provider reported the usage of what it broke off."""
    reply: Reply | None = None
    """Whatever text did come."""
