"""Playing what is left of a run's schedule."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from dcf.episode.records import Slot, Trajectory
from dcf.episode.stage import side_by_side
from dcf.episode.templates import TemplateFailed
from dcf.errors import DcfError, RunStopped
from dcf.notices import tell
from dcf.run.caps import Caps, Ledger, Spent
from dcf.run.driver import Driver, slots_of
from dcf.run.event_loop import Halt
from dcf.run.live.caller import Caller
from dcf.run.live.probes import Prober
from dcf.run.live.source import Deferred, Live
from dcf.run.looks import LookRule, ends_at, record_end
from dcf.run.planning.plan import Plan
from dcf.run.planning.routes import Routes
from dcf.run.stored.resumption import Resumption, resumption
from dcf.run.stored.reuse import Reuse
from dcf.store.folder import (
    JOURNAL,
    MANIFEST,
    PROOFS,
    TRAJECTORIES,
    Run,
    held,
    read_run,
    trajectory_line,
    write_code,
    write_manifest,
    write_trajectories,
)
from dcf.store.journal import Journal, JournalWriter
from dcf.store.lines import Appender, Damaged, repair_advice
from dcf.store.manifest import LookGroup, Manifest
from dcf.store.records import Replay
from dcf.workspace.checking import Checker
from dcf.workspace.proofs import StoredProofs
from dcf.workspace.proving import prove


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    calls: int
    usd: float | None
    faults: int
    last_fault: str


Watcher = Callable[[Callable[[], Progress]], None]
"""A watcher is called once, with a function that gives the progress at any moment."""


async def execute(
    plan: Plan,
    folder: Path,
    caps: Caps,
    halt: Halt,
    watcher: Watcher | None = None,
    elsewhere: Spent | None = None,
    *,
    rule: LookRule,
) -> bool:
    """Start or resume a run, and say whether any was left to do. Raises RunStopped on a stop.

    `elsewhere` is what the other runs under the same caps have spent.
    """
    caps.check(plan.manifest)
    plan.check_may_run_in(folder)
    reuse = Reuse(plan.reuse, folder, plan.manifest, plan.routes)
    with held(folder):
        run, resumed = Run(folder, plan.manifest, Journal(), ()), Resumption(plan.manifest)
        if (folder / MANIFEST).exists():
            run = read_run(folder)
            _check_no_gap(run)
            resumed = resumption(run, plan)
        if len(run.trajectories) == resumed.manifest.episodes and not resumed.checks_again:
            _add_notes(run, resumed.manifest.notes)
            return False
        # If it has lost episodes since a look ended it, its looks are taken again.
        reopened = resumed.manifest.model_copy(update={"ended_at_look": None})
        plan = replace(plan, manifest=reopened).for_every_block(halt.check)
        ledger = Ledger(run.journal, caps, elsewhere or Spent())
        reuse.announce(plan.manifest)
        manifest = reuse.recorded_in(plan.manifest).with_latest_start(
            first_attempt=ledger.attempts + 1, code_paths=plan.code_paths(folder)
        )
        # Before the manifest changes, so that a stop in between leaves nothing half old.
        run = _to_be_replayed(run, resumed.replay) if resumed.replay else _without_orphans(run)
        write_manifest(folder, manifest)
        write_code(folder, plan.code)
        plan.routes.on_change = lambda: _record_routes(manifest, plan.routes, caps, folder)
        with (
            closing(JournalWriter(folder / JOURNAL, run.journal.blobs)) as journal,
            closing(Appender(folder / TRAJECTORIES)) as trajectories,
        ):
            caller = Caller(
                plan, caps, ledger, halt, journal=journal, earlier=run.journal, reuse=reuse
            )
            source = Live(run.journal, journal, caller)
            runner = _Runner(plan.manifest, run, source, caller, trajectories, halt, rule)
            if watcher:
                watcher(runner.progress)
            try:
                await runner.finish(caps.calls_at_once(plan.manifest), plan, folder)
            finally:
                for model in plan.routes.models.values():
                    await model.close()
    return True


def _add_notes(run: Run, notes: tuple[str, ...]) -> None:
    if notes != run.manifest.notes:
        write_manifest(run.folder, run.manifest.model_copy(update={"notes": notes}))


def _to_be_replayed(run: Run, replay: Replay) -> Run:
    tell("Every episode is played again from its stored replies, with today's code and rules.")
    write_trajectories(run.folder, ())
    with closing(JournalWriter(run.folder / JOURNAL, ())) as journal:
        journal.replay(replay)
    run.journal.begin_replay(replay)
    return replace(run, trajectories=(), orphans=())


def _without_orphans(run: Run) -> Run:
    if run.orphans:
        tell(f"The journal lacks calls of {len(run.orphans)} episodes, which are asked again.")
        write_trajectories(run.folder, run.trajectories)
    return replace(run, orphans=())


def _check_no_gap(run: Run) -> None:
    """Refuse a result that has lost one of its calls, since it would replay as a failure."""
    for call in run.journal.calls.values():
        if lost := call.inner_calls.difference(run.journal.calls):
            raise Damaged(f"The journal lacks call {min(lost)}. {repair_advice(run.folder)}")


def _record_routes(manifest: Manifest, routes: Routes, caps: Caps, folder: Path) -> None:
    deviations = tuple(dict.fromkeys([*manifest.deviations, *routes.deviations]))
    manifest = manifest.with_latest_start(routes=manifest.routes | routes.found)
    caps.check(manifest)
    write_manifest(folder, manifest.model_copy(update={"deviations": deviations}).sealed())


class _Runner:
    def __init__(
        self,
        manifest: Manifest,
        run: Run,
        source: Live,
        caller: Caller,
        trajectories: Appender,
        halt: Halt,
        rule: LookRule,
    ) -> None:
        finished = {trajectory.slot for trajectory in run.trajectories}
        self._manifest, self._rule, self._played_earlier = manifest, rule, finished
        self._slots: Iterator[Slot] = iter(())
        self._left_in_group = 0
        self._done, self._total = len(finished), manifest.episodes
        self._prices_known = all(route.price for route in manifest.routes.values())
        self._driver = Driver(manifest)
        self._source = source
        self._prober = Prober(manifest.protocol, self._driver, self._source)
        self._conditions = len(manifest.protocol.conditions)
        self._finished = Counter(slot.unit for slot in finished)
        self._deferred: list[Slot] = []
        self._caller = caller
        self._trajectories = trajectories
        self._halt = halt

    def progress(self) -> Progress:
        caller, ledger = self._caller, self._caller.ledger
        usd = ledger.usd if ledger.all_priced and self._prices_known else None
        return Progress(
            self._done, self._total, ledger.attempts, usd, caller.faults, caller.last_fault
        )

    async def finish(self, concurrency: int, plan: Plan, folder: Path) -> None:
        if not plan.folders:
            return await self._play_groups(concurrency, folder)
        from dcf.run.live.agents import Agents  # It loads a web server.

        agents = Agents(plan, folder, concurrency, self._source, self._caller, self._halt)
        self._source.agents = agents
        await agents.start()
        try:
            if agents.workspaces:
                self._source.checker = checker = Checker(agents.workspaces)
                jobs, proofs = self._driver.task.check_jobs(), StoredProofs(folder / PROOFS)
                await prove(checker, jobs, proofs, self._manifest.scorer_revision)
            await self._play_groups(concurrency, folder)
        finally:
            await agents.close()

    async def _play_groups(self, concurrency: int, folder: Path) -> None:
        *looked_at, last = groups = self._manifest.groups()
        run = None
        for look, group in enumerate(looked_at, 1):
            had_work = await self._play_group(group, concurrency)
            if had_work or run is None:
                run = await asyncio.to_thread(read_run, folder)
            if await asyncio.to_thread(ends_at, look, run, self._rule):
                tell(
                    f"Look {look} of {len(groups)} settles the primary contrast, and ends the run."
                )
                return record_end(look, run)
            if had_work:
                tell(f"Look {look} of {len(groups)} does not end the study, so the run goes on.")
        await self._play_group(last, concurrency)

    async def _play_group(self, group: LookGroup, concurrency: int) -> bool:
        """Play the group's episodes, deferred ones too, and say whether any was left to play."""
        earlier = self._played_earlier
        self._left_in_group = group.episodes - sum(slot in group for slot in earlier)
        if not self._left_in_group:
            return False
        self._slots = (slot for slot in slots_of(group, self._manifest) if slot not in earlier)
        await self._play_all(concurrency)
        while self._deferred and self._source.agents:
            self._source.agents.conclude()
            self._slots, self._deferred = iter(self._deferred), []
            await self._play_all(concurrency)
        return True

    async def _play_all(self, concurrency: int) -> None:
        # More episodes than calls, so that no turn is idle at a fork or in the last wave.
        workers = 2 * concurrency - 1
        await side_by_side(self._work() for _ in range(workers))
        if self._left_in_group:
            self._halt.check()

    async def _compared(self, slot: Slot) -> list[Trajectory]:
        """A unit's episodes, played again from their replies and then set before the judge."""
        episodes = await self._driver.play_unit(slot, lambda _: self._source)
        return [each for each in episodes if each.slot not in self._played_earlier]

    async def _work(self) -> None:
        try:
            for slot in self._slots:
                self._halt.check()
                try:
                    trajectory = await self._driver.play(slot, self._source)
                except Deferred:
                    self._deferred.append(slot)
                    continue
                self._finished[slot.unit] += 1
                ended = [] if self._driver.compares else [trajectory]
                if ends_its_unit := self._finished[slot.unit] == self._conditions:
                    # Before the episode is stored, so that a stop leaves the rest to a resume.
                    await self._prober.probe(slot)
                    ended = ended or await self._compared(slot)
                if ended:
                    self._trajectories.append("".join(map(trajectory_line, ended)))
                self._done += len(ended)
                self._left_in_group -= len(ended)
                if ends_its_unit:
                    await self._source.release(slot.unit)
        except TemplateFailed as error:
            cure = "Mend it for this case alone, and resume with --allow-deviations."
            self._halt.request(RunStopped(f"{error} {cure}"))
        except DcfError as error:
            self._halt.request(error if isinstance(error, RunStopped) else RunStopped(str(error)))
        except Exception:
            # Even on a bug, the calls in flight are paid for and must reach the journal.
            self._halt.request(RunStopped("An unexpected error stopped the run."))
            raise
