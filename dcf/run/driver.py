"""The order of play, and the driver that plays an episode against any source of replies."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from dcf.episode.calls import DRAFT, Sharing, Source
from dcf.episode.conversation import Conversation, Proposal, Question
from dcf.episode.extensions import OwnStage, consult, own_stage
from dcf.episode.messages import Json
from dcf.episode.place import Place, Series, fork_name
from dcf.episode.records import InvalidReply, Slot, StageRun, Trajectory
from dcf.episode.sequence import Actor, CallNote, CallSequence, EpisodeSetup
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.episode.stage import Context, Stage, StageNotes
from dcf.episode.task import EpisodeScoring, Played
from dcf.files.digest import digest
from dcf.protocol.schema import preferred_pairs
from dcf.store.manifest import LookGroup, Manifest

T = TypeVar("T")


def schedule(manifest: Manifest) -> Iterator[Slot]:
    """Every planned episode, whether or not a look ends the run before it."""
    for group in manifest.groups():
        yield from slots_of(group, manifest)


def slots_of(group: LookGroup, manifest: Manifest) -> Iterator[Slot]:
    protocol = manifest.protocol
    for block in group.blocks:
        for case in _shuffled(group.cases, protocol.seed, block):
            for condition in _shuffled(protocol.conditions, protocol.seed, block, *case):
                yield Slot(block, case, condition)


def _shuffled(items: Iterable[T], *place: str | int) -> list[T]:
    """The items in the order of their hashes, which every version of Python and NumPy agrees on."""
    return sorted(items, key=lambda item: digest(["order", *place, item]))


class Driver:
    def __init__(self, manifest: Manifest) -> None:
        self.task = manifest.task()
        self.compares = bool(preferred_pairs(manifest.protocol))
        """Whether an episode is finished only once its whole unit has been played."""
        self._manifest = manifest
        self._forks = {
            name: _Fork(fork_name(number), group[0])
            for number, group in enumerate(manifest.protocol.fork_groups(), 1)
            for name in group
        }

    def first_place(self, slot: Slot) -> Place:
        fork = self._forks.get(slot.condition)
        return Series.of_episode(slot.unit, fork.name if fork else slot.condition).at(1)

    async def play(self, slot: Slot, source: Source) -> Trajectory:
        """Play one episode to its end, and then score it. It is not yet compared."""
        return (await self._played(slot, source)).trajectory

    async def play_unit(self, slot: Slot, source_of: Callable[[Slot], Source]) -> list[Trajectory]:
        """Play every episode of a slot's unit in turn, and then compare them."""
        slots = (replace(slot, condition=name) for name in self._manifest.protocol.conditions)
        return await self.task.compared([await self._played(s, source_of(s)) for s in slots])

    async def _played(self, slot: Slot, source: Source) -> Played:
        protocol = self._manifest.protocol
        own = opening = self._sequence(slot, source)
        if fork := self._forks.get(slot.condition):
            # Whichever episode asks, a simulated agent plays as in the fork's first condition.
            planted = protocol.conditions[fork.first].simulated
            opening = replace(own, series=Series.of_episode(slot.unit, fork.name), planted=planted)
        scoring = EpisodeScoring(slot, source, own.placed, self._manifest.scorer_revision)
        named = protocol.conditions[slot.condition].named_stages
        player = _Player(
            slot,
            own,
            opening,
            stages={name: entry.stage for name, entry in named.items()},
            before_stage=lambda proposal: self.task.before_stage(proposal, scoring),
        )
        episode = await self.task.play(slot, player)
        scores = await self.task.score(episode, player.latest, scoring)
        episode = episode.scored(scores.by_name, scores.before_stages, tuple(scoring.places))
        return Played(episode, player.latest, scoring)

    def _sequence(self, slot: Slot, source: Source) -> CallSequence:
        manifest, protocol = self._manifest, self._manifest.protocol
        condition = protocol.conditions[slot.condition]
        interventions = {n: e.intervention for n, e in condition.named_interventions.items()}
        setup = EpisodeSetup(
            script=self.task.script(slot),
            source=source,
            seed=protocol.seed,
            model=manifest.model,
            actor=Actor(slot.condition, condition.model, condition.agent, interventions),
            budgets=manifest.budgets,
            consult=consult,
        )
        is_trial = (condition.model or manifest.model).startswith(SIMULATED_PREFIX)
        sharing = Sharing(slot.unit, protocol.seed, is_trial) if protocol.share else None
        series = Series.of_episode(slot.unit, slot.condition)
        return CallSequence(setup, series, condition.simulated, sharing=sharing)


@dataclass(frozen=True)
class _Fork:
    name: str
    first: str


class _Player:
    """Reaches each decision of one episode: a draft, and then the condition's stages."""

    latest: Proposal

    def __init__(
        self,
        slot: Slot,
        sequence: CallSequence,
        opening: CallSequence,
        stages: Mapping[str, Stage],
        before_stage: Callable[[Proposal], Awaitable[None]],
    ) -> None:
        """`opening` makes the first draft, which a fork shares."""
        self.stages: list[StageRun] = []
        self._slot = slot
        self._sequence = sequence
        self._opening = opening
        self._stages = stages
        self._before_stage = before_stage
        self._decisions = 0

    async def decide(self, conversation: Conversation) -> tuple[Proposal, list[Proposal]]:
        self._decisions += 1
        plans = any(stage.replaces_draft for stage in self._stages.values())
        proposal = Proposal.pending(conversation) if plans else await self._draft(conversation)
        given, dead_end = [], None
        for name, stage in self._stages.items():
            if proposal.decision is not None or not stage.needs_a_decision:
                await self._before_stage(proposal)
                given.append(proposal)
                proposal, dead_end = await self._run(name, stage, proposal)
        if dead_end:
            # The model is not made to forget that it was asked.
            proposal = replace(proposal, conversation=dead_end.conversation)
        self.latest = proposal
        return proposal, given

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
            "stages": tuple(self.stages),
            "side_by_side": tuple(self._side_by_side()),
        }

    def _side_by_side(self) -> Iterator[tuple[tuple[int, int], ...]]:
        positions = list(enumerate(sorted(self._sequence.entries), 1))
        for branches in sorted(self._sequence.branches):
            calls = ([n for n, each in positions if each[: len(b)] == b] for b in branches)
            if len(spans := tuple((own[0], own[-1]) for own in calls if own)) > 1:
                yield spans

    def number(self, place: Place) -> int:
        return [entry.place for entry in self._entries()].index(place) + 1

    async def _draft(self, conversation: Conversation) -> Proposal:
        sequence = self._opening if self._decisions == 1 else self._sequence
        draft = await sequence.decide(Question(conversation), DRAFT)
        self._sequence.count = sequence.count
        return draft

    async def _run(
        self, name: str, stage: Stage, given: Proposal
    ) -> tuple[Proposal, Proposal | None]:
        """The proposal to go on with, and any dead end that a failed stage reached."""
        sequence, notes, earlier = self._sequence, StageNotes(), len(self._sequence.entries)
        if isinstance(stage, OwnStage):
            result = await own_stage(stage, sequence, given)
        else:
            result = await stage(Context(sequence, given, notes), given)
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
        return [entry for _, entry in sorted(self._sequence.entries.items())]
