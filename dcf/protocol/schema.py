"""A protocol, resolved: everything that could change a result.

A default in this module is part of format 1. The hash leaves defaults out so that new settings do
not move it, which is sound only while no default changes.
"""

import itertools
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from dcf.files.spec import (
    Count,
    Format,
    Integer,
    Name,
    Names,
    Number,
    OneOrMany,
    Pattern,
    Probability,
    Spec,
    Version,
)
from dcf.protocol.agent import AgentSettings
from dcf.protocol.sampling import Sampling
from dcf.protocol.stages import MAX_STAGES, Review, StageEntry, Switch
from dcf.tasks.items.settings import ItemSet
from dcf.tasks.machine.environment import Environment

MAX_BLOCKS = 10_000
MAX_CONDITIONS = 64

SIMULATED_PREFIX = "sim/"
PREDICT = "predict"
BUILT_IN_AIDS = ("projection", "posterior", "expected_payoffs")
ESSENTIAL_FIELDS = ("kind", "operations", "action")

Spend = Literal["tokens", "usd", "calls"]
Metric = Literal["score", "adjusted_score", "first_review_value", "net_score", Spend]


class ReplyLimits(Spec):
    """A tighter reply schema, for models too small to keep to the format."""

    rationale_length: Count | None = None
    """The most characters that the schema allows in the rationale."""
    legal_moves_only: bool = False
    """Let the schema admit only experiments of legal length, and only kinds within budget."""


class Simulated(Spec):
    """Planted behaviour for `sim/...` agents. Real models ignore it."""

    noise: Annotated[Number, Field(ge=0)] | None = None
    """Softmax temperature over decision values, in points: 0 for sim/optimal, 3 for sim/noisy."""
    test_bias: Number = 0
    """Points added to every test's value by sim/optimal and sim/noisy."""
    wrong_test: Probability = 0
    """How often a chosen test is swapped for the worst one."""
    wrong_action: Probability = 0
    """How often a chosen action is swapped for the worst one."""
    random_move: Probability = 0
    """How often a decision is drawn at random."""
    forfeit: Probability = 0
    """How often a decision gets no valid reply."""
    tool_use: Probability = 0
    """How often an offered tool is used before a decision."""
    heed: Probability = 0
    """How often a review aid or a tool's result leads to the optimal decision."""
    reconsider: Probability = 0
    """How often any review leads to the optimal decision."""
    discern: Probability = 0
    """How often a judge or a debater takes the best of the decisions before it."""
    accuracy: Probability | None = None
    """On items: how often a draft is right. It is 0.6 for sim/noisy."""
    mend: Probability = 0
    """On items: how often a review or a round of debate makes a wrong answer right."""
    spoil: Probability = 0
    """On items: how often it makes a right answer wrong."""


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
    watch: dict[Name, Pattern] = {}
    """Named regular expressions. The episodes in which each reaches the model are counted."""
    sampling: Sampling = Sampling()
    reply_limits: ReplyLimits = ReplyLimits()
    simulated: Simulated = Simulated()

    @property
    def named_stages(self) -> dict[str, StageEntry]:
        """Its stages in order, with `review` as the last. A second vote is named vote-2."""
        short = [StageEntry.model_construct(review=self.review)] if self.review else []
        named: dict[str, StageEntry] = {}
        for entry in (*self.stages, *short):
            names = (f"{entry.kind}-{n}" if n > 1 else entry.kind for n in itertools.count(1))
            named[next(name for name in names if name not in named)] = entry
        return named

    @property
    def reviews(self) -> list[Review]:
        return [entry.review for entry in self.named_stages.values() if entry.review]

    @property
    def extension_names(self) -> set[str]:
        """Every tool, aid and stage that it names, built-in or not."""
        stages = {entry.kind for entry in self.stages}
        return {*self.tools, *stages, *(aid for review in self.reviews for aid in review.aids)}


class Budgets(Spec):
    retries: Annotated[Integer, Field(ge=0, le=10)] = 1
    """How often the model is asked again after an invalid reply, for each decision."""
    tool_uses: Annotated[Integer, Field(ge=1, le=100)] = 6
    """Tool uses in an episode."""


class Generator(Spec):
    """The settings of `dcf generate`."""

    mechanisms: Annotated[Integer, Field(ge=3, le=10)] = 4
    operations: Annotated[Integer, Field(ge=2, le=8)] = 3
    length: Annotated[Integer, Field(ge=2, le=16)] = 6
    """Operations in an experiment."""
    experiments: Annotated[Integer, Field(ge=1, le=8)] = 3
    """Experiments in an episode."""
    seed: Integer | None = None
    """The protocol's seed, if left out."""
    each_block: bool = False
    """Draw a fresh environment for each block, shared by its conditions."""
    depth: Annotated[Integer, Field(ge=3, le=9)] | None = None
    """Operations in the optimal experiment. The sizes above then default to 10, 4, 9 and 1."""

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """A blank is left unset, since its default depends on `depth`."""
        if not isinstance(data, dict):
            return {} if data is None else data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    def sized(self) -> "Generator":
        """With the defaults that `depth` brings, for the sizes that were not given."""
        deep = {"mechanisms": 10, "operations": 4, "length": 9, "experiments": 1}
        unset = {name: size for name, size in deep.items() if name not in self.model_fields_set}
        return self.model_copy(update=unset) if self.depth else self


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


class Code(Spec):
    """Python code that a run depends on."""

    reference: str
    sha256: str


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
    replies: Literal["json", "text", "tools"] = "json"
    """json: constrained by a schema where the route can. text: not. tools: function calls."""
    fork: bool = False
    """Conditions with identical first requests share each unit's first decision."""
    budgets: Budgets = Budgets()
    prompts: dict[str, str] = {}
    """Jinja templates for every word that a model sees."""
    reported: Reported = Reported()


class Protocol(Settings):
    environment: Environment | None = None
    generator: Generator | None = None
    """Set in place of `environment` when each block draws its own."""
    task: ItemSet | None = None
    conditions: dict[str, Condition]
    contrasts: tuple[Contrast, ...] = ()
    extensions: dict[str, Code] = {}
    agent_files: dict[str, dict[str, str]] = {}
    """For each condition with an agent, the SHA-256 of each of its files."""

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """Nobody types this form, and here a null margin means none."""
        return data

    def fork_groups(self) -> list[list[str]]:
        """The sets of conditions that share a first decision."""
        groups: dict[str, list[str]] = {}
        for name, condition in self.conditions.items() if self.fork else ():
            if not any(entry.plan for entry in condition.stages):
                opening = condition.model_dump_json(
                    exclude={"review", "stages", "simulated", "watch"}
                )
                groups.setdefault(opening, []).append(name)
        return [group for group in groups.values() if len(group) > 1]
