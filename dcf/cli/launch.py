"""The flags that every command that calls models takes, and running one plan under them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcf.cli import options as o
from dcf.cli.flags import taking
from dcf.errors import RunStopped

if TYPE_CHECKING:
    from dcf.protocol.loader import LoadedProtocol
    from dcf.report.pages.dry_run import DryRun
    from dcf.run.caps import Caps, Spent
    from dcf.run.planning.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Launcher:
    dry_run: o.DryRun = False
    reuse: o.Reused = None
    note: o.Notes = None
    output_format: o.Formatted = o.Format.table
    blocks: o.Blocks = None
    seed: o.Seed = None
    settings: o.Settings = None
    small_model: o.SmallModel = False
    allow_deviations: o.AllowDeviations = False
    api_base: o.ApiBase = None
    api_key_env: o.ApiKeyEnv = None
    price: o.Price = None
    allow_code: o.AllowCode = False
    concurrency: o.Concurrency = None
    max_calls: o.MaxCalls = None
    max_cost: o.MaxCost = None
    requests_per_minute: o.RequestsPerMinute = None
    timeout: o.Timeout = 600
    patience: o.Patience = 300

    @property
    def caps(self) -> "Caps":
        from dcf.run.caps import Caps

        return Caps(**{name: getattr(self, name) for name in Caps.__annotations__})

    @cached_property
    def overrides(self) -> dict[str, Any]:
        from dcf.protocol.overrides import flag_overrides, parse_overrides

        settings = parse_overrides(self.settings or ())
        return flag_overrides(settings, self.blocks, self.seed, self.small_model)

    def for_models(self, models: Sequence[str]) -> "Launcher":
        from dcf.models.connection import priced_alike

        return replace(self, price=priced_alike(self.price or (), models))

    def load(self, protocol: str, more: Mapping[str, Any] | None = None) -> "LoadedProtocol":
        from dcf.protocol.loader import load_protocol

        return load_protocol(protocol, {**self.overrides, **(more or {})})

    def plan(self, loaded: "LoadedProtocol", model: str, peers: Sequence[str] = ()) -> "Plan":
        from dcf.models.connection import Connection
        from dcf.run.event_loop import drive
        from dcf.run.planning.plan import make_plan

        reach = (self.api_base or (), self.api_key_env or (), self.price or ())
        connection = Connection(*reach, self.timeout, self.allow_code, self.dry_run)
        plan = drive(
            lambda _: make_plan(
                loaded,
                model,
                connection,
                allow_deviations=self.allow_deviations,
                notes=self.note or (),
                peers=peers,
                reuse=self.reuse or (),
            )
        )
        self.caps.check(plan.manifest)
        return plan

    def rehearse(self, plan: "Plan", folder: Path) -> "DryRun":
        from dcf.report.pages.dry_run import DryRun
        from dcf.run.stored.left_to_pay import left_to_pay

        return DryRun(plan.manifest, left_to_pay(plan, folder))

    def run(self, plan: "Plan", folder: Path, elsewhere: "Spent | None" = None) -> None:
        from dcf.analysis.source import ends_the_study
        from dcf.cli.progress import watching
        from dcf.notices import tell
        from dcf.run.event_loop import drive
        from dcf.run.live.runner import execute

        try:
            with watching() as watcher:
                worked = drive(
                    lambda halt: execute(
                        plan, folder, self.caps, halt, watcher, elsewhere, rule=ends_the_study
                    ),
                    lambda: tell("Waiting for the calls in flight. Ctrl-C again abandons them."),
                )
        except RunStopped as stop:
            raise stop.adding(f"The replies so far are kept in {folder}.") from None
        if not worked:
            tell(f"{folder} was finished already, so no call was made. For a new run, give --out.")


launching = taking(Launcher)
