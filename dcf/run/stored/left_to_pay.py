"""What a run would take beyond the replies that it can reuse.

Every episode is played on the old replies as far as they reach, and as a rehearsal from there.
"""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import get_args

from dcf.episode.calls import SCORING, AgentRun, Call
from dcf.episode.messages import Reply, Request
from dcf.episode.place import Place
from dcf.episode.records import Slot
from dcf.episode.task import Length
from dcf.run.driver import Driver, schedule
from dcf.run.event_loop import run_apart
from dcf.run.planning.plan import Plan
from dcf.run.planning.rehearsal import (
    Forecast,
    Rehearsed,
    comparisons_of,
    forecast_of,
    forecasts,
    probes_of,
    total_of,
)
from dcf.run.stored.replay import same_request
from dcf.run.stored.reuse import Reuse, condition_digests
from dcf.store.manifest import Manifest


@dataclass(frozen=True)
class LeftToPay:
    reused_calls: int
    """The number of calls to reuse, counting those that unchanged code made before."""
    forecasts: dict[Length, Forecast]
    warnings: tuple[str, ...]


def left_to_pay(plan: Plan, folder: Path) -> LeftToPay | None:
    if not plan.reuse:
        return None
    reuse = Reuse(plan.reuse, folder, plan.manifest, plan.routes)
    if not reuse.runs:
        return LeftToPay(0, forecasts(plan.manifest), tuple(reuse.warnings))
    return run_apart(_Estimate(plan.for_every_block().manifest, reuse).of_the_run())


class _Estimate:
    def __init__(self, manifest: Manifest, reuse: Reuse) -> None:
        self.manifest, self.reuse, self.driver = manifest, reuse, Driver(manifest)
        self._conditions = condition_digests(manifest)
        self._old_conditions = [condition_digests(run.manifest) for run in reuse.runs]

    async def of_the_run(self) -> LeftToPay:
        reused: set[Place] = set()
        parts: dict[Length, list[Forecast]] = {length: [] for length in get_args(Length)}
        counted: dict[Length, set[Place]] = {length: set() for length in parts}
        for _, unit in groupby(schedule(self.manifest), lambda slot: slot.unit):
            slots = whole = list(unit)
            for length in reversed(parts):
                sources = [_Mixed(self, slot, length) for slot in slots]
                for slot, source in zip(slots, sources, strict=True):
                    await self.driver.play(slot, source)
                    if length == "longest":
                        reused |= source.reused
                new = [
                    [c for c in each.calls if c.place not in counted[length]] for each in sources
                ]
                fresh = {slot.condition: _Mixed(self, slot, length) for slot in whole}
                compared = await comparisons_of(whole[0], fresh)
                reused.update(*(each.reused for each in fresh.values()))
                # A judge's call serves every pass.
                counted[length] |= {c.place for calls in new for c in calls if c.role == SCORING}
                new += probes_of(
                    {slot.condition: calls for slot, calls in zip(slots, new, strict=True)},
                    self.manifest,
                    length,
                )
                parts[length].append(forecast_of([*new, compared], self.manifest, length))
                slots = [s for s, source in zip(slots, sources, strict=True) if source.is_open]
        totals = {length: total_of(each) for length, each in parts.items()}
        return LeftToPay(len(reused), totals, tuple(self.reuse.warnings))

    def expected(self, call: Call, condition: str, if_edited_too: bool) -> Reply | None:
        """What a user's agent, stage or aid did before. No code runs here to find out."""
        routes = self.manifest.routes
        for run, conditions in zip(self.reuse.runs, self._old_conditions, strict=True):
            record = run.record_at(call.place)
            is_unchanged = self._conditions[condition] in conditions.values()
            if not (record and same_request(record, call) and (is_unchanged or if_edited_too)):
                continue
            relayed = map(run.record_at, record.reply.agent.calls if record.reply.agent else ())
            if all(
                each.model in routes and run.may_serve(each, routes[each.model])
                for each in relayed
                if each and each.is_a_models
            ):
                return record.reply
        return None


class _Mixed(Rehearsed):
    """Answers from the old runs where it can. Its `calls` are those that it had to make up."""

    def __init__(self, estimate: _Estimate, slot: Slot, length: Length) -> None:
        super().__init__(estimate.manifest, estimate.driver, slot, length)
        self.reused: set[Place] = set()
        self._estimate, self._name = estimate, slot.condition
        self._is_hopeful = length == "shortest"

    @property
    def is_open(self) -> bool:
        """Whether any of the episode had to be made up, a scorer's code aside."""
        return any(call.role != SCORING or isinstance(call.content, Request) for call in self.calls)

    async def answer(self, call: Call) -> Reply:
        if found := self._estimate.reuse.find(call):
            self.reused.add(call.place)
            return found[1].reply
        if call.role != SCORING and not isinstance(call.content, Request):
            hopeful = self._is_hopeful and isinstance(call.content, AgentRun)
            if reply := self._estimate.expected(call, self._name, hopeful):
                self.reused.update(reply.agent.calls if reply.agent else ())
                return reply
        return await super().answer(call)

    def settled(self, condition: bool) -> bool:
        return super().settled(condition) if self.is_open else condition
