"""The order of play, and the driver that plays an episode against any source of replies."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from dcf.episode.calls import DRAFT, SCORING, Source, Work
from dcf.episode.conversation import Conversation, Proposal, Question
from dcf.episode.extensions import OwnStage, consult, own_stage
from dcf.episode.lane import Actor, CallNote, Lane, Surroundings
from dcf.episode.messages import Json, Reply, Request
from dcf.episode.records import InvalidReply, Slot, StageRun, Trajectory
from dcf.episode.sharing import Sharing
from dcf.episode.simulated import SIMULATED_PREFIX
from dcf.episode.stage import Context, Stage, StageNotes
from dcf.files.digest import digest
from dcf.store.groups import Group
from dcf.store.manifest import Manifest

T = TypeVar("T")


def schedule(manifest: Manifest) -> Iterator[Slot]:
    """Every planned episode, whether or not a look ends the run before it."""
    for group in manifest.groups():
        yield from slots_of(group, manifest)


def slots_of(group: Group, manifest: Manifest) -> Iterator[Slot]:
    protocol = manifest.protocol
    for block in group.blocks:
        for case in _shuffled(group.cases, protocol.seed, block):
            for condition in _shuffled(protocol.conditions, protocol.seed, block, *case):
                yield Slot(block, case, condition)


def _shuffled(items: Iterable[T], *place: str | int) -> list[T]:
    """Sorting by a hash gives the same order under every version of Python and NumPy."""
    return sorted(items, key=lambda item: digest(["order", *place, item]))


class Driver:
    def __init__(self, manifest: Manifest) -> None:
        self.task = manifest.task()
        self._manifest = manifest
        protocol = manifest.protocol
        self._forks = {
            name: _Fork(f"fork:{number}", group[0])
            for number, group in enumerate(protocol.fork_groups(), 1)
            for name in group
        }

    def first_place(self, slot: Slot) -> str:
        fork = self._forks.get(slot.condition)
        return f"{slot.unit}/{fork.name if fork else slot.condition}/1"

    async def play(self, slot: Slot, source: Source) -> Trajectory:
        manifest, protocol = self._manifest, self._manifest.protocol
        condition = protocol.conditions[slot.condition]
        interventions = {n: e.intervention for n, e in condition.named_interventions.items()}
        around = Surroundings(
            self.task.script(slot),
            source,
            protocol.seed,
            manifest.model,
            Actor(condition.model, condition.agent, interventions),
            manifest.budgets,
            consult,
        )
        is_trial = (condition.model or manifest.model).startswith(SIMULATED_PREFIX)
        sharing = Sharing(slot.unit, protocol.seed, is_trial) if protocol.share else None
        own = Lane(around, f"{slot}/", condition.simulated, sharing=sharing)
        opening = own
        if fork := self._forks.get(slot.condition):
            # Whichever episode asks, a simulated agent plays as in the fork's first condition.
            planted = protocol.conditions[fork.first].simulated
            opening = replace(own, prefix=f"{slot.unit}/{fork.name}/", planted=planted)
        return await self.task.play(slot, _Player(slot, own, opening, manifest))


@dataclass(frozen=True)
class _Fork:
    name: str
    first: str


class _Player:
    def __init__(self, slot: Slot, lane: Lane, opening: Lane, manifest: Manifest) -> None:
        self.stages: list[StageRun] = []
        self._slot = slot
        self._lane = lane
        self._opening = opening
        self._manifest = manifest
        named = manifest.protocol.conditions[slot.condition].named_stages
        self._stages = {name: entry.stage for name, entry in named.items()}
        self._decisions = 0
        self._scoring: dict[str, None] = {}

    async def decide(
        self,
        conversation: Conversation,
        before_stage: Callable[[Proposal], Awaitable[None]] | None = None,
    ) -> tuple[Proposal, list[Proposal]]:
        self._decisions += 1
        plans = any(stage.replaces_draft for stage in self._stages.values())
        proposal = Proposal.pending(conversation) if plans else await self._draft(conversation)
        given, dead_end = [], None
        for name, stage in self._stages.items():
            if proposal.decision is not None or not stage.needs_a_decision:
                if before_stage:
                    await before_stage(proposal)
                given.append(proposal)
                proposal, dead_end = await self._run(name, stage, proposal)
        if dead_end:
            # The model is not made to forget that it was asked.
            proposal = replace(proposal, conversation=dead_end.conversation)
        return proposal, given

    async def score(self, place: str, content: Request | Work) -> tuple[Reply, bool]:
        if revision := self._manifest.scorer_revision:
            place = f"{place}~{revision}"
        source, call = self._lane.around.source, self._lane.placed(place, content, SCORING)
        is_new = not source.has(call)
        self._scoring[place] = None
        return await source.answer(call), is_new

    def record(self) -> Json:
        numbered = list(enumerate(self._entries(), 1))
        return {
            "block": self._slot.block,
            "condition": self._slot.condition,
            "calls": tuple(entry.place for _, entry in numbered),
            "roles": tuple(entry.role for _, entry in numbered),
            "free_text": tuple(number for number, entry in numbered if entry.is_free_text),
            "invalid": tuple(
                InvalidReply(call=number, cause=entry.cause, in_review=entry.in_review)
                for number, entry in numbered
                if entry.cause
            ),
            "repaired": tuple(number for number, entry in numbered if entry.repaired),
            "scoring": tuple(self._scoring),
            "stages": tuple(self.stages),
        }

    def number(self, place: str) -> int:
        return [entry.place for entry in self._entries()].index(place) + 1

    async def _draft(self, conversation: Conversation) -> Proposal:
        lane = self._opening if self._decisions == 1 else self._lane
        draft = await lane.decide(Question(conversation), DRAFT)
        self._lane.count = lane.count
        return draft

    async def _run(
        self, name: str, stage: Stage, given: Proposal
    ) -> tuple[Proposal, Proposal | None]:
        """The proposal to go on with, and any dead end that a failed stage reached."""
        lane, notes, earlier = self._lane, StageNotes(), len(self._lane.entries)
        if isinstance(stage, OwnStage):
            result = await own_stage(stage, lane, given)
        else:
            result = await stage(Context(lane, given, notes), given)
        entries = [entry for entry in self._entries()[earlier:] if entry.role != DRAFT]
        proposal, before = result or given, given.effect
        dead_end = None if result else notes.dead_end
        if stage.replaces_draft:
            # It takes the draft's place, so there is no decision for it to change.
            proposal = result or dead_end or await self._draft(given.conversation)
            before, dead_end = proposal.effect, None
        run = StageRun(
            name=name,
            decision=self._decisions,
            before=before,
            after=proposal.effect,
            ran=result is not given or any(entry.role != "stage" for entry in entries),
            failed=result is None,
            calls=tuple(entry.place for entry in entries),
            shown=notes.shown,
            shown_in=notes.shown_in,
        )
        self.stages.append(run)
        return proposal, dead_end

    def _entries(self) -> list[CallNote]:
        return [entry for _, entry in sorted(self._lane.entries.items())]
