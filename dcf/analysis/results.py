"""The results of an analysis or a comparison. `--format json` prints these values."""

from typing import Literal, Self

from pydantic import Field

from dcf.files.spec import Frozen
from dcf.models.base import Price
from dcf.protocol.schema import ReportedContrast, ReportedRate, Spend

FRESH_ENVIRONMENTS = "fresh in each block"

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
LinkName = Literal["offered", "invoked", "delivered", "next_action", "score"]
Status = Literal["primary", "secondary", "exploratory"]


class Intervals(Frozen):
    """All at 95%, or at the level of the last look. One that the data cannot give is None."""

    percentile: Interval | None = None
    calibrated: Interval | None = None
    guarded: Interval | None = None


class Inference(Frozen):
    metric: str
    estimate: float | None
    """None where the spend is unknown, or no mixture matches it."""
    intervals: Intervals
    p_value: float | None
    alpha: float = 0.05
    """What the p-value is held against. The intervals are at 1 - alpha."""
    verdict: Verdict
    fragile: bool = False
    within_margin: bool = False
    """Equivalence is shown. A small, certain effect can be this and also better or worse."""
    not_worse: bool = False
    """It is shown to be better, or worse by less than the margin."""
    padding_decides: bool = False
    """It is inconclusive only because the interval is padded."""
    statement: str
    differences: tuple[float, ...]
    """The contrast in each block or item. At equal spend or in clusters, jackknife values."""


class Estimate(Frozen):
    estimate: float
    calibrated: Interval | None


class WithoutForfeits(Estimate):
    units_dropped: int
    status: Literal["exploratory"] = "exploratory"


class Subgroup(Estimate):
    items: int
    status: Literal["exploratory"] = "exploratory"


class Mixture(Frozen):
    """The rival at equal spend: one control, or two that each episode goes to at random."""

    at_equal: Spend
    compared: str
    bracket: tuple[str, str]
    """The cheaper and the dearer. A control that is the rival alone is both."""
    shares: dict[str, float]
    spends: dict[str, float]
    """The mean for an episode, of the compared condition and of every control."""
    untried_votes: tuple[int, ...]
    closest: tuple[str, str]
    """The controls that bracket the spend most closely. Any other rival scored better."""

    @property
    def is_cheaper(self) -> bool:
        """Whether the rival is one control that leaves some of the spend unused."""
        return self.spends[self.bracket[1]] < self.spends[self.compared] * (1 - 1e-9)

    @property
    def name(self) -> str:
        return self.bracket[0] if self.is_cheaper else "this mixture"

    @property
    def weights(self) -> dict[str, float]:
        return {self.compared: 1.0} | {name: -s for name, s in self.shares.items() if s}


class NoRoom(Frozen):
    """The task is too easy or too hard for an effect to show."""

    kind: Literal["ceiling", "floor"]
    statement: str


class Disagreement(Frozen):
    """The shares of pairs of actions that disagree, across two conditions and within one."""

    across: float
    within: float
    difference: Estimate
    changed: bool
    """The difference is shown to be above zero."""


class NextAction(Disagreement):
    """An action is the names of the tools called, or else the answer as it is read."""

    units: int
    """Those in which both sides were probed."""
    with_arguments: Disagreement


class Parting(Frozen):
    """Under `share`, the units in which a contrast's conditions did not make the same calls."""

    units: int
    parted: int
    at_first_call: int
    median_call: int | None
    """Among those that parted."""
    effect: Estimate | None = None
    """A contrast in score, among those that parted."""
    next_action: NextAction | None = None


class ContrastResult(Inference):
    name: str
    weights: dict[str, float]
    status: Status
    p_holm: float | None = None
    gated: bool = False
    """Whether `--require` covers it."""
    seen_before: bool = False
    """Its units were changed after an earlier run had shown its result."""
    runs: int | None = None
    """Set where the interval and p allow for variance between a file's whole runs: how many."""
    caveats: tuple[str, ...] = ()
    no_room: NoRoom | None = None
    """Its statement is among the caveats too."""
    other_score: Inference | None = None
    """The same on whichever of the plain and adjusted scores was not chosen. Exploratory."""
    regret_difference: dict[str, Estimate] = {}
    without_forfeits: WithoutForfeits | None = None
    reported: ReportedContrast | None = None
    parting: Parting | None = None
    at_equal: Spend | None = None
    mixture: Mixture | None = None
    extra_spend: dict[str, Estimate | None] = {}
    """The same contrast in each spend, an episode. None is unknown."""
    wins: int | None = None
    losses: int | None = None
    """Counted in items."""
    by_field: dict[str, dict[str, Subgroup]] = {}
    """The contrast within each value of an item's field."""
    break_even: dict[str, float | None] = {}
    """What a point must be worth, in each spend. None without a gain or a known spend."""

    def with_caveats(self, *more: str) -> Self:
        return self.model_copy(update={"caveats": (*self.caveats, *more)})

    @property
    def survives_holm(self) -> bool:
        return self.p_holm is None or self.p_holm < self.alpha


class Rate(Frozen):
    count: int
    of: int
    reasons: dict[str, int] = {}
    """The causes of invalid replies, or of missed deliveries."""


class Chain(Frozen):
    counted_in: Literal["reviews", "episodes"]
    offered: int
    reached: int
    """Delivered, for an aid; invoked, for a tool."""
    changed: int
    better: int
    worse: int


class StageChain(Frozen):
    """One stage, counted in decisions, with what its own calls took."""

    due: int
    ran: int
    failed: int
    changed: int
    better: int | None
    worse: int | None
    """None where the task cannot value a decision that was not played."""
    kept: int | None = None
    mended: int | None = None
    spoiled: int | None = None
    """On items: the score stayed, rose, or fell."""
    calls: int
    tokens: int | None
    usd: float | None


class Traffic(Frozen):
    """Counted in episodes, from the stored requests and replies."""

    episodes: int
    invocation: dict[str, Rate]
    """For each of an agent's tools: invoked, of offered."""
    delivery: dict[str, Rate]
    """For each `watch`."""
    failures: Rate | None
    """An agent's own, by cause."""


class Applied(Frozen):
    """One intervention, counted in episodes."""

    applied: int
    episodes: int
    unheeded: int
    """It required a call that the model did not make."""


class Link(Frozen):
    count: int
    of: int
    estimate: float | None = None
    """The share itself for the first three links, and the effect for the last two."""
    calibrated: Interval | None = None
    passed: tuple[str, ...] = Field((), exclude=True)
    lost: tuple[str, ...] = Field((), exclude=True)
    """The units that it counts, and the others."""


class ToolChain(Frozen):
    """One tool under one condition. The last two links need a twin that withholds its results."""

    tool: str
    condition: str
    withheld_in: str | None = None
    offered: Link
    invoked: Link
    delivered: Link
    next_action: Link | None = None
    """It counts the probed units whose executed actions differ."""
    probes: NextAction | None = None
    score: Link | None = None
    """It counts the parted units whose scores differ."""
    overall: Estimate | None = None
    """The effect on the score in all units."""
    failed_link: LinkName | None = None
    statement: str = ""

    @property
    def sides(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.condition, self.withheld_in)))


class Tests(Frozen):
    count: int
    information_bits: float | None
    net_value: float | None
    """Both are means over the tests."""


class Diagnostics(Frozen):
    score: float
    adjusted_score: float
    optimal: float
    regret: dict[str, float]
    luck: float
    """optimal - the regrets = adjusted_score, and that + luck = score."""
    first_review_value: float
    tests: Tests
    rates: dict[str, Rate]
    chains: dict[str, Chain]
    depth: int | None = None
    """Set for a single configuration, as in the study's `depths`."""


class Usage(Frozen):
    """None is unknown, not zero."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None
    known_usd: float
    unpriced_calls: int
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    """Parts of the input tokens and of the output tokens."""

    @property
    def tokens(self) -> int | None:
        read, written = self.input_tokens, self.output_tokens
        return None if read is None or written is None else read + written


class Paid(Usage):
    """What a run itself paid for."""

    reused_calls: int = 0
    """Those that it took from earlier runs. The other figures leave them out."""


class Readings(Frozen):
    """How the final answers were found in their replies, counted in episodes."""

    stated: int
    guessed: int
    missing: int


class ConditionResult(Frozen):
    score: float
    interval: Interval | None
    adjusted_score: float | None = None
    model: str | None = None
    usage: Usage | None = None
    usage_by_model: dict[str, Usage] = {}
    """These add up to `usage`. Both include the uncounted models, which `spend` leaves out."""
    diagnostics: Diagnostics | None = None
    configurations: dict[str, Diagnostics] = {}
    stages: dict[str, StageChain] = {}
    traffic: Traffic | None = None
    interventions: dict[str, Applied] = {}
    spend: dict[str, Estimate | None] = {}
    """Tokens, usd and calls an episode, averaged as the score is. None is unknown."""
    own_code: tuple[str, ...] = ()
    """The user's extensions, which could have called a model unseen."""
    vote_size: int | None = None
    """Set on the resampling line: 1 for the plain condition, and n for its vote of n."""
    readings: Readings | None = None


class Looks(Frozen):
    planned: int
    taken: int
    ended_early: bool
    replicate: str
    sizes: tuple[int, ...]
    """The blocks, items or clusters that are played by each look."""
    levels: tuple[float, ...]
    """Of the intervals at each look."""


class Study(Frozen):
    source: str
    protocol: str | None = None
    version: str | None = None
    question: str = ""
    protocol_hash: str | None = None
    run_hash: str | None = None
    model: str | None = None
    simulated: bool = False
    environment: str | None = None
    blocks: int
    """Complete blocks, the only ones that count."""
    planned_blocks: int | None = None
    unfinished: bool = False
    """Of a run, or of the run that a file was exported from."""
    looks: Looks | None = None
    items: int | None = None
    clusters: int | None = None
    """Set where the sample is items, or their clusters. A block is then one pass."""
    pass_fail: bool = False
    """Every score is 0 or 1, so scores are shown as percentages."""
    score_range: Interval | None = None
    """What a file's scores are known or taken to lie in."""
    lower_is_better: bool = False
    reducer: str | None = None
    """What made one score of an item's epochs in an Inspect log, unless it was the mean."""
    dropped: tuple[str, ...] = ()
    """The items of a file that were left out under every condition, for want of a result."""
    trajectories: int
    left_out: int = 0
    margin: float | None = None
    rare_loss: float | None = None
    """L of the guarded interval."""
    baselines: dict[str, float] = {}
    depths: dict[str, int | None] = {}
    """By configuration. 0: no test pays. None: it has no depth, or not the same in every block."""
    conditions: dict[str, ConditionResult] = {}
    contrasts: tuple[ContrastResult, ...] = ()
    tool_chains: tuple[ToolChain, ...] = ()
    rates: dict[str, Rate] = {}
    reported_rates: dict[str, ReportedRate] = {}
    spent: Paid | None = None
    """The whole run, incomplete blocks included. A shared call counts once."""
    as_if_paid: Usage | None = None
    """The same with the reused calls, as every other spend is counted."""
    saved: Usage | None = None
    """Under `share`, what playing the conditions apart would have added."""
    judging: Usage | None = None
    """What a judge took for scoring. It is in `as_if_paid`, and in no condition's spend."""
    probing: Usage | None = None
    """What the probes took. It is in `as_if_paid`, and in no condition's spend."""
    uncounted_models: tuple[str, ...] = ()
    """Their calls are in `as_if_paid`, and in no condition's spend."""
    points_per_usd: float | None = None
    repriced: dict[str, Price] = {}
    """The prices given for this analysis, by model, in place of those of the run."""
    faults: int = 0
    served_models: tuple[str, ...] = ()
    deviations: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    gate_blockers: tuple[str, ...] = ()
    """Those of the warnings under which the study meets no `--require`."""
    notes: tuple[str, ...] = ()

    @property
    def other_warnings(self) -> list[str]:
        """Those that do not stand beside the first verdict already."""
        caveats = self.contrasts[0].caveats if self.contrasts else ()
        return [text for text in self.warnings if text not in caveats]


class ComparedRun(Frozen):
    source: str
    design: str
    """Shared by the runs that differ only in model, seed, blocks or a varied setting."""
    seed: int
    varied: dict[str, str]
    deviations: tuple[str, ...]
    """All but those that the seed and `varied` already tell."""


class Heterogeneity(Frozen):
    """Whether one contrast's effect differs between the runs of one design."""

    design: str
    contrast: str
    metric: str
    simulated: bool
    sources: tuple[str, ...]
    """The runs that are in the test."""
    left_out: dict[str, str]
    """The others, each with the reason."""
    method: Literal["welch", "paired"]
    replicate: str
    statistic: float | None
    degrees_of_freedom: tuple[float, float] | None
    p_value: float | None
    """None where the data allow no test. It is not adjusted for the number of contrasts."""
    statement: str
    warnings: tuple[str, ...]


class Comparison(Frozen):
    """It holds no pooled effect."""

    studies: tuple[Study, ...]
    runs: tuple[ComparedRun, ...]
    """One for each study, in the same order."""
    heterogeneity: tuple[Heterogeneity, ...]
