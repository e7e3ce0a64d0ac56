"""A protocol, resolved: everything that could change a result."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, SerializeAsAny, model_serializer, model_validator

from dcf.episode.agent import AgentSettings
from dcf.episode.messages import Json
from dcf.episode.sampling import Sampling
from dcf.episode.simulated import Simulated
from dcf.errors import InputError
from dcf.files.digest import digest
from dcf.files.spec import (
    Count,
    Format,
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
from dcf.protocol.code import Code
from dcf.protocol.kinds import Setup, TaskKind, kinds
from dcf.stages import MAX_STAGES, StageEntry, Switch, numbered
from dcf.stages.review import Review

# A default in this module is part of format 1. The hash leaves defaults out so that new settings do
# not move it, which is sound only while no default changes.
MAX_BLOCKS = 10_000
MAX_CONDITIONS = 64
MAX_LOOKS = 10

ESSENTIAL_FIELDS = ("kind", "operations", "action")

Spend = Literal["tokens", "usd", "calls"]
Metric = Literal["score", "adjusted_score", "first_review_value", "net_score", Spend]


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
    watch: dict[Name, Pattern] = {}
    """Named regular expressions. The episodes in which each reaches the model are counted."""
    sampling: Sampling = Sampling()
    reply_limits: ReplyLimits = ReplyLimits()
    simulated: Simulated = Simulated()

    @property
    def named_stages(self) -> dict[str, StageEntry]:
        """Its stages in order, with `review` as the last. A second vote is named vote-2."""
        short = [StageEntry.model_construct(review=self.review)] if self.review else []
        entries = (*self.stages, *short)
        return dict(zip(numbered(entry.name for entry in entries), entries, strict=True))

    @property
    def named_interventions(self) -> dict[str, InterventionEntry]:
        labels = numbered(entry.label for entry in self.intervene)
        return dict(zip(labels, self.intervene, strict=True))

    @property
    def has_traffic(self) -> bool:
        """Whether the analysis counts tools or watched texts in its requests."""
        return bool(self.agent or self.watch)

    @property
    def reviews(self) -> list[Review]:
        return list(filter(None, (*(entry.review for entry in self.stages), self.review)))

    @property
    def extension_names(self) -> set[str]:
        """Every tool, aid, stage and intervention that it names, built-in or not."""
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
    metric: Metric = "score"
    at_equal: Spend | None = None
    against: tuple[str, ...] = ()
    """With `at_equal`, `weights` holds one condition, and its rival is a mixture of these."""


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


class Protocol(Settings):
    setup: SerializeAsAny[Setup]
    conditions: dict[str, Condition]
    contrasts: tuple[Contrast, ...] = ()
    extensions: dict[str, Code] = {}
    agent_files: dict[str, dict[str, str]] = {}
    """For each condition with an agent, the SHA-256 of each of its files."""

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Nobody types this form, and here a null margin means none."""
        if not isinstance(data, dict) or "setup" in data:
            return data
        for kind in kinds():
            if any(data.get(key) for key in kind.setup.model_fields):
                return gathered(data, "setup", kind.setup, [each.setup for each in kinds()])
        raise InputError("This run is of a kind of task that is not registered.")

    @model_serializer(mode="wrap")
    def _with_setup_inline(self, dump: Callable[[Any], Json]) -> Json:
        return inlined(dump(self), "setup")

    @property
    def kind(self) -> TaskKind:
        return next(kind for kind in kinds() if isinstance(self.setup, kind.setup))

    @property
    def templates(self) -> dict[str, str]:
        """Its own, and the standard ones that only a user's stage could ask for."""
        return self.kind.wording | self.prompts

    def meaning(self, exclude_defaults: bool = False) -> Json:
        """Without what cannot change a result."""
        skipped: Json = {"question": True, "reported": True, "setup": self.setup.unhashed}
        return self.model_dump(mode="json", exclude_defaults=exclude_defaults, exclude=skipped)

    @property
    def hash(self) -> str:
        """Loading has put settings in one order, so only the orders that matter still count."""
        return digest(self.meaning(exclude_defaults=True))

    @property
    def design_hash(self) -> str:
        """It stays the same on another model, seed or number of blocks."""
        return self.model_copy(update={"seed": 1, "blocks": 1, "setup": self.setup.unseeded()}).hash

    def fork_groups(self) -> list[list[str]]:
        """The sets of conditions that share a first decision."""
        groups: dict[str, list[str]] = {}
        for name, condition in self.conditions.items() if self.fork else ():
            if not any(entry.stage.replaces_draft for entry in condition.stages):
                opening = condition.model_dump_json(
                    exclude={"review", "stages", "simulated", "watch"}
                )
                groups.setdefault(opening, []).append(name)
        return [group for group in groups.values() if len(group) > 1]


Pair = frozenset[str]


class Withholding(NamedTuple):
    """Two conditions that differ only in whether one tool's results reach the model."""

    tool: str
    delivering: str
    withholding: str
    label: str
    """That of the intervention."""


def withholdings(protocol: Protocol) -> Iterator[Withholding]:
    # A `watch` only counts, so it makes no difference to the play.
    plain = {n: each.model_copy(update={"watch": {}}) for n, each in protocol.conditions.items()}
    for name, condition in plain.items():
        for label, entry in condition.named_interventions.items():
            if entry.withhold_result:
                others = tuple(each for each in condition.intervene if each is not entry)
                twin = condition.model_copy(update={"intervene": others})
                if delivering := next((n for n, each in plain.items() if each == twin), None):
                    yield Withholding(entry.withhold_result.tool, delivering, name, label)


def probed_pairs(protocol: Protocol) -> set[Pair]:
    """Those of the contrasts, and those that a tool's chain needs."""
    if not protocol.probe:
        return set()
    first, *others = protocol.conditions
    compared = [Pair(each.weights) for each in protocol.contrasts]
    pairs = {*(compared or (Pair((first, other)) for other in others))}
    pairs |= {Pair((each.delivering, each.withholding)) for each in withholdings(protocol)}
    return {pair for pair in pairs if len(pair) == 2}
