"""What `run-study` and `benchmark` both do for one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dcf.cli.progress import watching
from dcf.errors import RunStopped
from dcf.models.connection import Connection
from dcf.notices import tell
from dcf.protocol.loader import LoadedProtocol
from dcf.run.caps import Caps
from dcf.run.event_loop import drive
from dcf.run.plan import Plan, make_plan
from dcf.run.runner import execute


@dataclass(frozen=True)
class Launcher:
    loaded: LoadedProtocol
    connection: Connection
    caps: Caps
    allow_deviations: bool
    notes: Sequence[str]

    def plan(self, model: str, peers: Sequence[str] = ()) -> Plan:
        plan = drive(
            lambda _: make_plan(
                self.loaded,
                model,
                self.connection,
                allow_deviations=self.allow_deviations,
                notes=self.notes,
                peers=peers,
            )
        )
        self.caps.check(plan.manifest)
        return plan

    def run(self, plan: Plan, folder: Path) -> None:
        try:
            with watching() as watcher:
                worked = drive(
                    lambda halt: execute(plan, folder, self.caps, halt, watcher),
                    lambda: tell("Waiting for the calls in flight. Ctrl-C again abandons them."),
                )
        except RunStopped as stop:
            raise type(stop)(
                f"{stop}\nThe replies so far are kept in {folder}. "
                "The same command resumes the run."
            ) from None
        if not worked:
            tell(f"{folder} was finished already, so no call was made. For a new run, give --out.")
