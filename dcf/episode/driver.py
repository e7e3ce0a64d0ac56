"""The one driver: it plays an episode of any task against any source of replies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dcf.episode.calls import DRAFT, Source, Work
from dcf.episode.context import Context, StageNotes
from dcf.episode.conversation import Conversation, Proposal, Question
from dcf.episode.extensions import consult, own_stage
from dcf.episode.lane import Entry, Lane, Surroundings
from dcf.episode.messages import Json, Reply, Request
from dcf.episode.records import InvalidReply, Slot, StageRun, Trajectory
from dcf.episode.seams import Stage, Task
from dcf.protocol.schema import Protocol
from dcf.protocol.stages import StageEntry


class Driver:
    def __init__(
        self,
        task: Task,
        protocol: Protocol,
        model: str,
        budgets: Mapping[str, int],
        built_in: Callable[[StageEntry], Stage],
    ) -> None:
        self.task = task
        self._protocol = protocol
        self._model = model
        self._budgets = budgets
        self._forks = {
            name: _Fork(f"fork:{number}", group[0])
            for number, group in enumerate(protocol.fork_groups(), 1)
            for name in group
        }
        self._stages = {
            name: [
                _Named(label, entry, None if entry.own else built_in(entry))
                for label, entry in condition.named_stages.items()
            ]
            for name, condition in protocol.conditions.items()
        }

    def first_place(self, slot: Slot) -> str:
        fork = self._forks.get(slot.condition)
        return f"{slot.unit}/{fork.name if fork else slot.condition}/1"

    async def play(self, slot: Slot, source: Source) -> Trajectory:
        protocol, script = self._protocol, self.task.script(slot)
        around = Surroundings(script, source, protocol.seed, self._model, self._budgets, consult)
        own = Lane(around, f"{slot}/", script.condition.simulated)
        shared = own
        if fork := self._forks.get(slot.condition):
            # Whichever episode asks, a simulated agent plays as in the fork's first condition.
            planted = protocol.conditions[fork.first].simulated
            shared = replace(own, prefix=f"{slot.unit}/{fork.name}/", planted=planted)
        return await self.task.play(slot, _Player(slot, own, shared, self._stages[slot.condition]))


@dataclass(frozen=True)
class _Fork:
    name: str
    first: str


@dataclass(frozen=True)
class _Named:
    name: str
    entry: StageEntry
    built_in: Stage | None


class _Player:
    def __init__(self, slot: Slot, lane: Lane, opening: Lane, stages: list[_Named]) -> None:
        self.stages: list[StageRun] = []
        self._slot = slot
        self._lane = lane
        self._opening = opening
        self._named = stages
        self._decisions = 0
        self._scoring: dict[str, None] = {}

    async def decide(self, conversation: Conversation) -> tuple[Proposal, list[Proposal]]:
        self._decisions += 1
        plans = bool(self._named and self._named[0].entry.plan)
        proposal = Proposal.pending(conversation) if plans else await self._draft(conversation)
        given, dead_end = [], None
        for stage in self._named:
            # Samples can stand in for an invalid draft, but there is nothing to review.
            if proposal.decision is not None or not (stage.entry.review or stage.entry.own):
                given.append(proposal)
                proposal, dead_end = await self._run(stage, proposal)
        if dead_end:
            # The model is not made to forget that it was asked.
            proposal = replace(proposal, conversation=dead_end.conversation)
        return proposal, given

    async def score(self, place: str, content: Request | Work) -> tuple[Reply, bool]:
        source, call = self._lane.around.source, self._lane.placed(place, content, "scorer")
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

    async def _run(self, stage: _Named, given: Proposal) -> tuple[Proposal, Proposal | None]:
        """The proposal to go on with, and any dead end that a failed stage reached."""
        lane, notes, earlier = self._lane, StageNotes(), len(self._lane.entries)
        if stage.built_in:
            result = await stage.built_in(Context(lane, given, notes), given)
        else:
            assert stage.entry.own
            result = await own_stage(stage.entry.own, lane, given)
        entries = [entry for entry in self._entries()[earlier:] if entry.role != DRAFT]
        proposal, before = result or given, given.effect
        dead_end = None if result else notes.dead_end
        if stage.entry.plan:
            # It takes the draft's place, so there is no decision for it to change.
            proposal = result or dead_end or await self._draft(given.conversation)
            before, dead_end = proposal.effect, None
        run = StageRun(
            name=stage.name,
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

    def _entries(self) -> list[Entry]:
        return [entry for _, entry in sorted(self._lane.entries.items())]
