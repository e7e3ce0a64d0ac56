"""A resolved protocol, which holds everything that could change a result, and its kind of task.

Code outside `dcf.tasks` asks a protocol's `kind`, and never asks which kind that is.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, SerializeAsAny, model_serializer, model_validator

from dcf.episode.agent import AgentSettings
from dcf.episode.messages import Json
from dcf.episode.settings import Sampling, Simulated
from dcf.episode.task import Task
from dcf.files.digest import digest
from dcf.files.document import read_document
from dcf.files.spec import (
    Count,
    Format,
    Frozen,
    Integer,
    Name,
    Names,
    Number,
    OneOrMany,
    Pattern,
    Spec,
    Version,
    gathered,
    inlined,
)
from dcf.interventions import MAX_INTERVENTIONS, InterventionEntry
from dcf.options import Requirement, Scope
from dcf.protocol.code import Code
from dcf.protocol.metrics import PREFERENCE, Outcome, Spend, is_in_score
from dcf.stages import MAX_STAGES, STAGE_WORDING, StageEntry, Switch, numbered
from dcf.stages.review import Review
from dcf.workspace.marks import AddedText

# A default in this module is part of `format: 1`. The hash leaves defaults out so that new settings
# do not move it, which is sound only while no default changes.
MAX_BLOCKS = 10_000
MAX_CONDITIONS = 64
MAX_LOOKS = 10

# The kinds of task are named and not imported, since they are built on this package.
_KINDS = ("dcf.tasks.machine.kind:MACHINE", "dcf.tasks.items.kind:ITEMS")

ESSENTIAL_FIELDS = ("kind", "operations", "action")

Pair = frozenset[str]
"""The names of two conditions."""


def _in_the_workspace(text: str) -> str:
    path = posixpath.normpath(text.replace("\\", "/"))
    if path.startswith(("/", "~")) or not {"..", ".git"}.isdisjoint(path.split("/")):
        raise ValueError("give a path inside the workspace, from its top, and outside .git.")
    return path


WorkspacePath = Annotated[str, AfterValidator(_in_the_workspace)]


class ReplyLimits(Spec):
    """A tighter reply schema, for models too small to keep to the format."""

    rationale_length: Count | None = None
    """The most characters that the schema allows in the rationale."""
    legal_moves_only: bool = False
    """Let the schema admit only experiments of legal length, and only kinds within budget."""


class Condition(Spec):
    instruction: str = ""
    """A paragraph added to the end of the system prompt."""
    fields: Names = ESSENTIAL_FIELDS
    """The decision's fields, in the order in which the model writes them."""
    tools: Names = ()
    """Tools on offer: predict, or an extension."""
    review: Annotated[Review | None, Switch] = None
    """`true` for a neutral review, or its settings."""
    stages: Annotated[tuple[StageEntry, ...], Field(max_length=MAX_STAGES), OneOrMany] = ()
    """What is done to each draft, in order: review, vote, best_of, debate, plan, an extension."""
    model: str | None = None
    """The model that plays this condition, in place of --model."""
    agent: AgentSettings | None = None
    """Your own agent. It stands where the model does, and its calls go to the model."""
    intervene: Annotated[
        tuple[InterventionEntry, ...], Field(max_length=MAX_INTERVENTIONS), OneOrMany
    ] = ()
    """What is done to each of the agent's requests, in order: instruct, remove_tool,
    require_tool, withhold_result, an extension."""
    add_files: dict[WorkspacePath, str] = {}
    """For a path in the workspace, the file or folder beside the protocol to put there."""
    remove_files: Annotated[tuple[WorkspacePath, ...], OneOrMany] = ()
    """Files or folders to take out of the workspace, and out of its git history."""
    watch: dict[Name, Pattern] = {}
    """Named regular expressions. The episodes in which each reaches the model are counted."""
    sampling: Sampling = Sampling()
    reply_limits: ReplyLimits = ReplyLimits()
    simulated: Simulated = Simulated()

    @property
    def named_stages(self) -> dict[str, StageEntry]:
        """The stages in order, with `review` as the last. A second vote is named vote-2."""
        entries = list(self.stages)
        if self.review:
            entries.append(StageEntry.model_construct(review=self.review))
        return dict(zip(numbered(entry.name for entry in entries), entries, strict=True))

    @property
    def named_interventions(self) -> dict[str, InterventionEntry]:
        labels = numbered(entry.label for entry in self.intervene)
        return dict(zip(labels, self.intervene, strict=True))

    @property
    def has_traffic(self) -> bool:
        """Whether the analysis counts tools or watched texts in the requests."""
        return bool(self.agent or self.watch)

    @property
    def reviews(self) -> list[Review]:
        return [entry.review for entry in self.named_stages.values() if entry.review]

    @property
    def extension_names(self) -> set[str]:
        """Every tool, aid, stage and intervention that the condition names, built-in or not."""
        named = {entry.name for entry in self.stages} | {entry.name for entry in self.intervene}
        return {*self.tools, *named, *(aid for review in self.reviews for aid in review.aids)}


class Budgets(Spec):
    retries: Annotated[Integer, Field(ge=0, le=10)] = 1
    """How often the model is asked again after an invalid reply, for each decision."""
    tool_uses: Annotated[Integer, Field(ge=1, le=100)] = 6
    """Tool uses in an episode."""


class Contrast(Spec):
    name: str
    weights: dict[str, float]
    metric: str = "score"
    at_equal: Spend | None = None
    against: tuple[str, ...] = ()
    """With `at_equal`, `weights` holds one condition, and its rival is a mixture of these."""
    margin: float | None = None
    require: Requirement | None = None

    @property
    def sides(self) -> tuple[str, str] | None:
        """The added condition and its control, if the contrast is their plain difference."""
        if sorted(self.weights.values()) != [-1, 1]:
            return None
        control, added = sorted(self.weights, key=self.weights.__getitem__)
        return added, control


def margin_of(contrast: Contrast, usual: float | None, default_metric: str) -> float | None:
    """A contrast's own margin. A study's is in the score's units, and holds for no other metric."""
    is_usual = is_in_score(contrast.metric) or contrast.metric == default_metric
    return contrast.margin or (usual if is_usual else None)


class ReportedContrast(Spec):
    estimate: Number
    interval: tuple[Number, Number]


class ReportedRate(Spec):
    count: Integer
    of: Integer


class Reported(Spec):
    """Figures from the work that a protocol reproduces. They are shown, and never used."""

    contrasts: dict[str, ReportedContrast] = {}
    rates: dict[str, ReportedRate] = {}


def _in_one_order(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


class Settings(Spec):
    """What a protocol file and a resolved protocol have in common."""

    format: Format
    name: Name
    version: Version = "1"
    question: str = ""
    """What the study asks, in a sentence. Not part of the hash."""
    blocks: Annotated[Integer, Field(ge=1, le=MAX_BLOCKS)] = 10
    seed: Integer = 1
    margin: Annotated[Number, Field(gt=0)] | None = 2
    """The equivalence margin, in points. A protocol with a `task` has none unless it says so."""
    scope: Scope = "new"
    """On items, what verdicts are about: new tasks like these, or just these."""
    points_per_usd: Annotated[Number, Field(ge=0)] | None = None
    """What a dollar an episode is worth in score, for `net_score`."""
    uncounted_models: Annotated[tuple[str, ...], OneOrMany, AfterValidator(_in_one_order)] = ()
    """Models whose calls are no part of a condition's spend, such as one that plays the user."""
    replies: Literal["json", "text", "tools"] = "json"
    """json: constrained by a schema where the route can. text: not. tools: function calls."""
    fork: bool = False
    """Conditions with identical first requests share each unit's first decision."""
    share: bool = False
    """Conditions get the same replies for as long as they make the same requests."""
    probe: bool = False
    """With `share`, sample each side once more where two conditions part, to tell a changed
    action from chance."""
    looks: Annotated[Integer, Field(ge=1, le=MAX_LOOKS)] = 1
    """Play in so many groups, and end after the first that gives the primary contrast a verdict."""
    budgets: Budgets = Budgets()
    prompts: dict[str, str] = {}
    """Jinja templates for every word that a model sees."""
    reported: Reported = Reported()


class Setup(Spec):
    """A kind of task's part of a protocol. Its fields are stored among the protocol's own."""

    unhashed: ClassVar[Json] = {}
    """The fields that cannot change a result."""
    of_the_scorer: ClassVar[tuple[str, ...]] = ()
    """The paths of the settings that may be mended in mid-run, as a scorer's code may."""

    @abstractmethod
    def unseeded(self) -> Self:
        """The setup without what follows from a seed."""

    @abstractmethod
    def drawn_by(self, seed: int) -> Self:
        """The setup with its draws held to this seed, whatever the protocol's becomes."""

    @property
    def default_metric(self) -> str:
        return "score"

    @property
    def has_preference(self) -> bool:
        return False

    def outcomes(self) -> dict[str, Outcome]:
        """The outcomes that the protocol names."""
        return {}

    def replacing(self, other: Self) -> tuple[str, str] | None:
        """Titles for the other setup and this one, if they are too unlike to compare by parts."""
        return None


class Protocol(Settings):
    setup: SerializeAsAny[Setup]
    conditions: dict[str, Condition]
    contrasts: tuple[Contrast, ...] = ()
    extensions: dict[str, Code] = {}
    agent_files: dict[str, dict[str, str]] = {}
    """For each condition with an agent, the SHA-256 of its files and of those that it adds."""

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Gather the setup's fields. Blanks stay, since a stored null margin means none."""
        if not isinstance(data, dict) or "setup" in data:
            return data
        setups = [kind.setup for kind in kinds()]
        for setup in setups:
            if any(data.get(key) for key in setup.model_fields):
                return gathered(data, "setup", setup, setups)
        raise ValueError("the protocol has neither an environment nor a task.")

    @model_serializer(mode="wrap")
    def _with_setup_inline(self, dump: Callable[[Any], Json]) -> Json:
        return inlined(dump(self), "setup")

    @property
    def kind(self) -> "TaskKind":
        return next(kind for kind in kinds() if isinstance(self.setup, kind.setup))

    @property
    def templates(self) -> dict[str, str]:
        """The protocol's templates, and the standard ones that only a user's stage could use."""
        return self.kind.wording | self.prompts

    def meaning(self, exclude_defaults: bool = False) -> Json:
        """The protocol as JSON, without what cannot change a result."""
        skipped: Json = {"question": True, "reported": True, "setup": self.setup.unhashed}
        return self.model_dump(mode="json", exclude_defaults=exclude_defaults, exclude=skipped)

    @property
    def hash(self) -> str:
        # Loading has put settings in one order, so only the orders that matter still count.
        return digest(self.meaning(exclude_defaults=True))

    @property
    def design_hash(self) -> str:
        """A hash that stays the same on another model, seed or number of blocks."""
        return self.model_copy(update={"seed": 1, "blocks": 1, "setup": self.setup.unseeded()}).hash

    def fork_groups(self) -> list[list[str]]:
        """The sets of conditions that share a first decision."""
        if not self.fork:
            return []
        groups: dict[str, list[str]] = {}
        for name, condition in self.conditions.items():
            if any(entry.stage.replaces_draft for entry in condition.stages):
                continue
            opening = condition.model_dump_json(exclude={"review", "stages", "simulated", "watch"})
            groups.setdefault(opening, []).append(name)
        return [group for group in groups.values() if len(group) > 1]


class Materials(Frozen):
    """What a run stores beside its protocol, so that it can be replayed with no other file."""

    def added(self) -> Mapping[str, Mapping[str, AddedText]]:
        """By condition and path, how each text file that it adds is known in a request."""
        return {}

    @abstractmethod
    def hashed(self) -> Json:
        """The materials' part of the run's hash."""

    @abstractmethod
    def damage(self, protocol: Protocol, thorough: bool) -> str | None:
        """How the materials differ from what the protocol gives. A thorough check may take long."""

    def covering(
        self, protocol: Protocol, blocks: int, check: Callable[[], None] = lambda: None
    ) -> Self:
        """The materials for so many blocks. `check` may raise, to stop a long wait."""
        return self

    def continuing(self, stored: Self) -> Self:
        """The materials to use when a run is resumed. Raises ValueError if it cannot be."""
        return self

    def scorer_code(self, protocol: Protocol) -> dict[str, str]:
        """The SHA-256 of any code that scoring runs, by name."""
        return {}

    def scoring_models(self, protocol: Protocol) -> dict[str, str | None]:
        """Each judge's model, under the words that name the judge."""
        return {}


@dataclass(frozen=True)
class WrittenTask:
    """A run's task as files again."""

    settings: Json
    """The settings to write under the kind's key."""
    files: dict[str, bytes]
    """Each file's content, by its path from the protocol's folder."""
    folders: tuple[str, ...] = ()
    """The folders that the task needs, and that no run stores."""


class TaskKind(ABC):
    """A kind of task, which is either the machine or a file of items."""

    key: ClassVar[str]
    """The protocol's key that chooses this kind, and holds its settings."""
    noun: ClassVar[str]
    """The kind's name in a message, as in "a setting of the machine"."""
    base: ClassVar[Path]
    """The file of settings and wording that this kind's protocols start from."""
    settings: ClassVar[Any]
    """The type of what is written under the key."""
    file: ClassVar[type[Settings]]
    """The subclass of `ProtocolFile` that checks and resolves those settings."""
    setup: ClassVar[type[Setup]]
    materials: ClassVar[type[Materials]]
    analysis: ClassVar[str]
    """The name of the class that analyses a run. It is imported only when it is used."""
    panels: ClassVar[str]
    """The name of the class that adds to a report. It too is imported late."""
    own_settings: ClassVar[Collection[str]]
    """The settings of a protocol or a condition that only this kind reads."""
    inherits: ClassVar[bool] = True
    """Whether the settings under the key merge with those of the file that is extended."""
    margin: ClassVar[float | None] = None
    """The margin of a protocol that gives none."""
    aids: ClassVar[Collection[str]] = ()
    own_file: ClassVar[type[Spec] | None] = None
    """The type of a file that the key can name, for `dcf schema`."""

    @cached_property
    def wording(self) -> dict[str, str]:
        """Every standard template."""
        texts = STAGE_WORDING | read_document(self.base).data["prompts"]
        return {name: text.strip() for name, text in texts.items()}

    @abstractmethod
    def owns(self, metric: str) -> bool:
        """Whether only this kind could have the metric."""

    @abstractmethod
    def prepare(
        self, protocol: Protocol, materials: Materials, extensions: Json, blocks: int
    ) -> Materials:
        """The materials for so many blocks. `extensions` holds the code that is loaded."""

    @abstractmethod
    def task(self, protocol: Protocol, materials: Any) -> Task: ...

    @abstractmethod
    def written(
        self, protocol: Protocol, materials: Any, code: Mapping[str, str], folder: str
    ) -> WrittenTask:
        """A run's task as files under `folder`. `code` gives each extension as `file.py:name`."""

    def spelt_out(self, settings: Any) -> Any:
        """The settings under the key, with any name replaced by the settings that it stands for."""
        return settings

    def check_own_file(self, reference: str) -> str | None:
        """What `dcf validate` says of a file of the type `own_file`, or None for another file."""
        return None


def kinds() -> list[TaskKind]:
    return [resolve_name(name) for name in _KINDS]


def kind_of(keys: Collection[str]) -> TaskKind:
    """The kind of task that a protocol file with these keys chooses."""
    machine, items = kinds()
    return items if items.key in keys else machine


class Withholding(NamedTuple):
    """Two conditions that differ only in whether one tool's results reach the model."""

    tool: str
    delivering: str
    withholding: str
    label: str
    """The label of the intervention that withholds."""


def withholdings(protocol: Protocol) -> Iterator[Withholding]:
    # A `watch` only counts, so it makes no difference to the play.
    plain = {n: each.model_copy(update={"watch": {}}) for n, each in protocol.conditions.items()}
    for name, condition in plain.items():
        for label, entry in condition.named_interventions.items():
            if not entry.withhold_result:
                continue
            others = tuple(each for each in condition.intervene if each is not entry)
            twin = condition.model_copy(update={"intervene": others})
            if delivering := next((n for n, each in plain.items() if each == twin), None):
                yield Withholding(entry.withhold_result.tool, delivering, name, label)


def preferred_pairs(protocol: Protocol) -> list[tuple[str, str]]:
    """The pairs of conditions whose answers a judge compares."""
    first, *others = protocol.conditions
    if protocol.setup.has_preference and not protocol.contrasts:
        return [(name, first) for name in others]
    sides = (each.sides for each in protocol.contrasts if each.metric == PREFERENCE)
    return list({Pair(pair): pair for pair in sides if pair}.values())


def probed_pairs(protocol: Protocol) -> set[Pair]:
    """The pairs of conditions that a contrast or a tool's chain compares."""
    if not protocol.probe:
        return set()
    pairs = {Pair(each.weights) for each in protocol.contrasts}
    if not pairs:
        first, *others = protocol.conditions
        pairs = {Pair((first, other)) for other in others}
    pairs |= {Pair((each.delivering, each.withholding)) for each in withholdings(protocol)}
    return {pair for pair in pairs if len(pair) == 2}
