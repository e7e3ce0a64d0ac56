"""What was run, and in which groups. docs/run-format.md describes the stored form."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from typing import Any

from pydantic import SerializeAsAny, model_serializer, model_validator

from dcf.episode.messages import READING_RULES, Json
from dcf.episode.records import Case, Slot, Trajectory
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.episode.task import Task
from dcf.files.digest import digest
from dcf.files.spec import Frozen, gathered, inlined
from dcf.models.base import Route
from dcf.options import Scope
from dcf.protocol.deviations import Deviation
from dcf.protocol.schema import Contrast, Materials, Protocol, kinds

RUN_FORMAT = 2


@dataclass(frozen=True)
class LookGroup:
    """Some blocks with all their cases, or some items with all their passes."""

    blocks: range
    cases: Collection[Case]
    conditions: int
    replicates: int
    """How many blocks, items or clusters it adds to the sample."""

    def __contains__(self, slot: Slot) -> bool:
        return slot.block in self.blocks and slot.case in self.cases

    @property
    def episodes(self) -> int:
        return len(self.blocks) * len(self.cases) * self.conditions


def groups_of(protocol: Protocol, task: Task) -> list[LookGroup]:
    blocks, conditions = range(1, protocol.blocks + 1), len(protocol.conditions)
    if task.replicate == "block":
        # Blocks are drawn alike from the seed, so their own order is a random one.
        parts, cases = _cuts(len(blocks), protocol.looks), dict.fromkeys(task.cases)
        return [LookGroup(blocks[a:b], cases, conditions, b - a) for a, b in parts]
    sampled = task.sampled_cases()
    return [
        LookGroup(blocks, {case for cases in sampled[a:b] for case in cases}, conditions, b - a)
        for a, b in _cuts(len(sampled), protocol.looks)
    ]


def sizes_at_looks(groups: Iterable[LookGroup]) -> tuple[int, ...]:
    return tuple(accumulate(group.replicates for group in groups))


def played_groups(
    groups: Sequence[LookGroup], trajectories: Iterable[Trajectory]
) -> list[LookGroup]:
    """The groups before the first that lacks an episode."""
    slots = [each.slot for each in trajectories]
    return list(takewhile(lambda g: sum(slot in g for slot in slots) == g.episodes, groups))


def within(
    groups: Sequence[LookGroup], trajectories: Iterable[Trajectory]
) -> tuple[Trajectory, ...]:
    slots = ((each, each.slot) for each in trajectories)
    return tuple(each for each, slot in slots if any(slot in group for group in groups))


def _cuts(count: int, parts: int) -> Iterable[tuple[int, int]]:
    """Where each part starts and ends. Sizes differ by one at most, and the first is largest."""
    return pairwise(math.ceil(count * part / parts) for part in range(parts + 1))


class DesignDigests(Frozen):
    """The parts of a study that could be changed to suit a result. Most are digests."""

    conditions: dict[str, str]
    units: str
    scorer: dict[str, str]
    """A digest for each part of the scorer, under the words that name the part."""
    targets: str
    margin: float | None
    primary: Contrast | None
    scope: Scope = "new"
    own_margins: dict[str, float] = {}


class SeenRun(Frozen):
    """A run that was given to --reuse, here or in a run that this one reuses."""

    design: DesignDigests
    """Its design, with only the conditions that had finished an episode."""
    was_extended: bool
    was_rescored: bool


class PriorKnowledge(Frozen):
    """What was known of a run's results before it began. An export carries it too."""

    reused: tuple[str, ...] = ()
    """The conditions that hold reused replies."""
    seen_on_other_units: tuple[str, ...] = ()
    """The conditions that an earlier run had played on other units than this run's."""
    changes: tuple[str, ...] = ()
    """A sentence for each change since then in how results are scored or judged."""
    has_new_primary: bool = False
    origins: dict[str, str] = {}
    """By condition, a digest of which runs made its calls in each unit."""
    histories: dict[str, str] = {}
    """By condition, when its calls were made, in words."""
    warnings: tuple[str, ...] = ()


class RunStart(Frozen):
    """One start or resumption of a run."""

    started: str
    first_attempt: int = 1
    versions: dict[str, str]
    routes: dict[str, Route]
    code_paths: dict[str, str] = {}
    """Where each extension's file was, seen from the run's folder."""
    callable_is_comparable: bool = True
    """Whether the hash of a Python callable among the routes can be worked out again."""


class Variation(Frozen):
    """What `dcf sweep --vary` set for this run."""

    values: dict[str, str]
    design: str
    """The design's hash before that, which the runs of other values share."""
    deviations: tuple[str, ...]
    """The run's deviations that the values caused."""


class Manifest(Frozen):
    format: int = RUN_FORMAT
    protocol_hash: str = ""
    run_hash: str = ""
    model: str
    protocol: Protocol
    """The resolved protocol, with the flags' overrides applied."""
    materials: SerializeAsAny[Materials]
    reading_rules: int = READING_RULES
    """The version of the rules by which its replies were read."""
    scorer_revision: int = 0
    """How often the scorer was changed. Each time, every episode was scored again."""
    ended_at_look: int | None = None
    """The look that ended the run, if that was before the last."""
    budgets: dict[str, int] = {}
    """The most calls that each of the user's aids and tools may make at a time."""
    deviations: tuple[Deviation, ...] = ()
    notes: tuple[str, ...] = ()
    sittings: tuple[RunStart, ...] = ()
    variation: Variation | None = None
    seen_runs: tuple[SeenRun, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_materials_gathered(cls, data: Any) -> Any:
        if "materials" in data:
            return data
        protocol, every = Protocol.model_validate(data["protocol"]), [k.materials for k in kinds()]
        return gathered(data, "materials", protocol.kind.materials, every) | {"protocol": protocol}

    @model_serializer(mode="wrap")
    def _with_materials_inline(self, dump: Callable[[Any], Json]) -> Json:
        return inlined(dump(self), "materials")

    def task(self) -> Task:
        return self.protocol.kind.task(self.protocol, self.materials)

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
        """The number of units in a block."""
        return self.task().units

    def groups(self) -> list[LookGroup]:
        return groups_of(self.protocol, self.task())

    def due_groups(self) -> list[LookGroup]:
        """The groups that are to be played, without those that an early end has made needless."""
        return self.groups()[: self.ended_at_look]

    @property
    def episodes(self) -> int:
        """How many episodes the run has when it is finished."""
        if self.ended_at_look:
            return sum(group.episodes for group in self.due_groups())
        return self.protocol.blocks * self.units * len(self.protocol.conditions)

    @property
    def was_repaired(self) -> bool:
        return any(deviation.kind == "repair" for deviation in self.deviations)

    @property
    def was_replayed(self) -> bool:
        """Whether its episodes were played again, which leaves calls over and out of order."""
        return any(deviation.kind in ("repair", "code") for deviation in self.deviations)

    @property
    def was_extended(self) -> bool:
        return any(deviation.kind == "extended" for deviation in self.deviations)

    def with_latest_start(self, **changes: object) -> "Manifest":
        latest = self.sittings[-1].model_copy(update=changes)
        return self.model_copy(update={"sittings": (*self.sittings[:-1], latest)})

    def sealed(self) -> "Manifest":
        """The manifest with both hashes worked out."""
        hashed = {
            "protocol": self.protocol.hash,
            "model": self.model,
            "agents": {name: r.code.sha256 for name, r in self.routes.items() if r.code},
            **self.materials.hashed(),
            "deviations": [deviation.text for deviation in self.deviations],
        }
        # A field at its first value is left out, so that adding a field changes no stored hash.
        if self.reading_rules > 1:
            hashed["reading_rules"] = self.reading_rules
        if self.seen_runs:
            hashed["seen_runs"] = [
                each.model_dump(mode="json", exclude_defaults=True) for each in self.seen_runs
            ]
        if self.ended_at_look:
            hashed["ended_at_look"] = self.ended_at_look
        hashes = {"protocol_hash": hashed["protocol"], "run_hash": digest(hashed)}
        return self.model_copy(update=hashes)
