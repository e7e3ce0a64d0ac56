"""The results of an analysis or a comparison. `--format json` prints these values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, computed_field

from dcf.analysis.units import Units
from dcf.files.spec import Frozen
from dcf.models.base import Price
from dcf.notices import Level, Notice
from dcf.options import Requirement, Scope
from dcf.protocol.metrics import Spend
from dcf.protocol.schema import ReportedContrast, ReportedRate
from dcf.stats.intervals import WorstCase

FRESH_ENVIRONMENTS = "fresh in each block"

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
LinkName = Literal["offered", "invoked", "delivered", "next_action", "score"]
Status = Literal["primary", "secondary", "exploratory"]


def _texts(notices: Iterable[Notice], level: Level) -> tuple[str, ...]:
    return tuple(notice.text for notice in notices if notice.level == level)


def _if_any(default: Any = None) -> Any:
    """A field that the JSON has only in a study that uses it."""
    return Field(default, exclude_if=lambda value: value == default)


class Intervals(Frozen):
    """The intervals at 95%, or at the last look's level. One that the data cannot give is None."""

    percentile: Interval | None = None
    calibrated: Interval | None = None


class Inference(Frozen):
    metric: str
    estimate: float | None
    """The effect, or None where the spend is unknown or no mixture matches it."""
    intervals: Intervals
    p_value: float | None
    """It is below alpha just where the calibrated interval leaves out zero."""
    alpha: float = 0.05
    """The error rate of the contrast's family. Their intervals hold together at 1 - alpha."""
    verdict: Verdict
    within_margin: bool = False
    """Equivalence is shown. A small, certain effect can be this and also better or worse."""
    not_worse: bool = False
    """The effect is shown to be a gain, or a loss of less than the margin."""
    on_these_tasks: Verdict | None = None
    """The verdict of the narrower scope, where only that one is settled."""
    sentences: tuple[str, ...] = Field(exclude=True)
    """The statement's sentences. The first of a better or worse verdict says only that."""
    sentences_with_units: tuple[str, ...] = Field((), exclude=True)
    """The sentences with the score's unit after their figures, if they have such figures."""
    differences: tuple[float, ...]
    """The contrast in each block or item. At equal spend or in clusters, jackknife values."""
    units: Units = Field(Units.POINTS, exclude=True)
    lower_is_better: bool = Field(False, exclude=True)
    effective_margin: float | None = Field(None, exclude=True)
    """The contrast's own margin, or the study's where that holds for the metric."""
    aside: str = Field("", exclude=True)
    """What the first sentence adds about a judge, from the comma on."""
    worst: WorstCase = Field(WorstCase(), exclude=True)
    """What the interval allows for beside the differences."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def statement(self) -> str:
        return " ".join(self.sentences)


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
    """The cheaper and the dearer control. A control that is the rival alone is both."""
    shares: dict[str, float]
    spends: dict[str, float]
    """The mean spend of an episode, of the compared condition and of every control."""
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

    @property
    def notice(self) -> Notice:
        return Notice("no-room", "warning", self.statement)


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
    """The units in which both sides were probed."""
    with_arguments: Disagreement


class Parting(Frozen):
    """The units in which a contrast's conditions did not make the same calls, under `share`."""

    units: int
    parted: int
    at_first_call: int
    median_call: int | None
    """The median number of the call at which a unit parted."""
    effect: Estimate | None = None
    """The contrast in score, among the units that parted."""
    next_action: NextAction | None = None


class Rate(Frozen):
    count: int
    of: int
    reasons: dict[str, int] = {}
    """The causes of invalid replies, or of missed deliveries."""


class AtEqualLength(Frozen):
    """The effect that is left when the length of the answers is allowed for."""

    estimate: float | None
    """None where the lengths overlap too little to tell."""
    calibrated: Interval | None
    lengths: dict[str, float]
    """The mean number of characters that the judge was shown, by condition."""


class Orders(Frozen):
    win_rate: float
    """The share of the comparisons that the added condition won, with a tie as half."""
    orders_disagree: Rate | None
    """The pairs on which the judge's choice changed with their order, of those that it saw."""


class LabelsEffect(Frozen):
    """What each source gives by itself. The contrast's own figures rest on both."""

    judge_alone: Estimate
    labels_alone: Estimate | None


class Agreement(Frozen):
    """How a judge's scores compare with the labels."""

    units: int
    agreement: Rate
    """The labels that equal the judge's score."""
    mean_gap: float
    """The mean distance between a label and the judge's score."""


class ContrastResult(Inference):
    name: str
    weights: dict[str, float]
    status: Status
    family: int = 1
    """How many contrasts share the error rate. The interval and the p-value allow for them."""
    gated: bool = False
    """Whether `--require` covers it."""
    margin: float | None = _if_any()
    require: Requirement | None = _if_any()
    """The contrast's own requirement, as `margin` is its own margin."""
    at_equal_length: AtEqualLength | None = _if_any()
    preference: Orders | None = _if_any()
    labels: LabelsEffect | None = _if_any()
    met_despite_missing: tuple[str, ...] | None = None
    """The requirements that it meets whatever a file's missing results were. None if it has all."""
    runs: int | None = None
    """The number of a file's whole runs, where the interval and p allow for their variance."""
    notices: tuple[Notice, ...] = ()
    no_room: NoRoom | None = None
    other_score: Inference | None = None
    """The exploratory result in whichever of the plain and adjusted scores was not chosen."""
    regret_difference: dict[str, Estimate] = {}
    without_forfeits: WithoutForfeits | None = None
    reported: ReportedContrast | None = None
    true_effect: float | None = _if_any()
    """0 where a simulated agent is known to ignore what the conditions differ in."""
    parting: Parting | None = None
    at_equal: Spend | None = None
    against: tuple[str, ...] = Field((), exclude=True)
    mixture: Mixture | None = None
    extra_spend: dict[str, Estimate | None] = {}
    """The contrast in each spend, for an episode. None is unknown."""
    typical_ratio: Estimate | None = None
    """For a contrast in spend, the ratio of the two conditions' geometric means."""
    wins: int | None = None
    losses: int | None = None
    """The items that were lost, as `wins` counts those that were won."""
    signs: tuple[int, ...] = Field((), exclude=True)
    """For each item, 1 if it was won, -1 if it was lost, and 0 for a tie."""
    by_field: dict[str, dict[str, Subgroup]] = {}
    """The contrast within each value of an item's field."""
    break_even: dict[str, float | None] = {}
    """What a point must be worth, in each spend. None without a gain or a known spend."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveats(self) -> tuple[str, ...]:
        return _texts(self.notices, "caveat")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def seen_before(self) -> bool:
        """Whether the units were changed after an earlier run had shown this result."""
        return any(notice.code == "seen-before" for notice in self.notices)

    @property
    def by_weight(self) -> tuple[str, ...]:
        """Its conditions, from the control to the one that is added."""
        return tuple(sorted(self.weights, key=self.weights.__getitem__))

    def with_caveats(self, more: Iterable[Notice]) -> Self:
        caveats = [notice.as_caveat(self.name) for notice in more]
        return self.model_copy(update={"notices": tuple(dict.fromkeys([*self.notices, *caveats]))})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def p_holm(self) -> float | None:
        """The p-value again, where it is that of a family."""
        return self.p_value if self.status == "secondary" or self.family > 1 else None


class Chain(Frozen):
    """How far the offers of one aid or tool got, on the machine."""

    counted_in: Literal["reviews", "episodes"]
    offered: int
    reached: int
    """How often an aid was delivered, or a tool was invoked."""
    changed: int
    better: int
    worse: int


class StageChain(Frozen):
    """One stage, counted in decisions, with what its own calls took."""

    due: int
    ran: int
    failed: int
    changed: int
    better: int
    worse: int
    kept: int | None = None
    mended: int | None = None
    spoiled: int | None = None
    """The turns in which an item's score fell. It rose in `mended`, and stayed in `kept`."""
    calls: int
    tokens: int | None
    usd: float | None


class Traffic(Frozen):
    """What a condition's stored requests and replies show, counted in episodes."""

    episodes: int
    invocation: dict[str, Rate]
    """The episodes that invoked each of an agent's tools, of those that offered it."""
    delivery: dict[str, Rate]
    """The episodes in which each `watch` reached the model."""
    failures: Rate | None
    """The agent's own failures, by cause."""


class FileRates(Frozen):
    """The episodes in which a file's text reached the model, and those that listed a skill."""

    delivered: Rate
    listed: Rate | None = None


class Applied(Frozen):
    """One intervention, counted in episodes."""

    applied: int
    episodes: int
    unheeded: int
    """The episodes in which the model did not make a call that was required."""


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
    """The link that counts the probed units whose executed actions differ."""
    probes: NextAction | None = None
    score: Link | None = None
    """The link that counts the parted units whose scores differ."""
    overall: Estimate | None = None
    """The effect on the score in all units."""
    failed_link: LinkName | None = None
    statement: str = ""

    @property
    def sides(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.condition, self.withheld_in)))

    @property
    def name(self) -> str:
        return self.tool


class FileChain(Frozen):
    """One skill or instruction file under the condition that adds it."""

    path: str
    skill: str | None
    condition: str
    control: str
    listed: Link | None
    delivered: Link
    score: Link
    """The effect against the control: where the two parted, if they run as one until it loads."""
    failed_link: Literal["listed", "delivered", "score"] | None = None
    statement: str = ""

    @property
    def sides(self) -> tuple[str, ...]:
        return self.condition, self.control

    @property
    def name(self) -> str:
        return self.skill or self.path

    @property
    def delivery(self) -> str:
        return f"{self.name} {'was loaded' if self.skill else 'reached the model'}"


class Tests(Frozen):
    count: int
    information_bits: float | None
    net_value: float | None
    """The information and the net value are means over the tests."""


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
    """The depth of a single configuration, as in the study's `depths`."""


class Usage(Frozen):
    """What some calls took. None is unknown, not zero."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None
    known_usd: float
    unpriced_calls: int
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    """Part of the output tokens, as `cached_tokens` is of the input."""

    @property
    def tokens(self) -> int | None:
        read, written = self.input_tokens, self.output_tokens
        return None if read is None or written is None else read + written


class Paid(Usage):
    """What a run itself paid for."""

    reused_calls: int = 0
    """The calls taken from earlier runs, which the other figures leave out."""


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
    """The parts of `usage`. Both include the uncounted models, which `spend` leaves out."""
    diagnostics: Diagnostics | None = None
    configurations: dict[str, Diagnostics] = {}
    stages: dict[str, StageChain] = {}
    traffic: Traffic | None = None
    files: dict[str, FileRates] = {}
    """Each text file that any condition adds, by its path in the workspace."""
    interventions: dict[str, Applied] = {}
    spend: dict[str, Estimate | None] = {}
    """Tokens, usd and calls an episode, averaged as the score is. None is unknown."""
    outcomes: dict[str, Estimate | None] = _if_any({})
    """The mean of each outcome. None is unknown."""
    labelled: dict[str, Estimate] = _if_any({})
    """The mean of each metric that has labels, corrected by them."""
    own_code: tuple[str, ...] = ()
    """The user's extensions, which could have called a model unseen."""
    vote_size: int | None = None
    """The place on the resampling line: 1 for the plain condition, and n for its vote of n."""
    readings: Readings | None = None
    pass_k: dict[int, float] = {}
    """For a file with passes, the chance that all of k passes of an item succeed, by k."""


class Looks(Frozen):
    planned: int
    taken: int
    ended_early: bool
    replicate: str
    sizes: tuple[int, ...]
    """The blocks, items or clusters that are played by each look."""
    levels: tuple[float, ...]
    """The level of the intervals at each look."""


class Study(Frozen):
    source: str
    files: tuple[Path, ...] = Field((), exclude=True)
    """The files of results that `source` lists. A run has none."""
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
    """Whether the run, or the run that a file was exported from, has not ended."""
    looks: Looks | None = None
    items: int | None = None
    """The size of a sample of items. A block is then one pass."""
    clusters: int | None = None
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
    """The finished episodes of incomplete blocks, which do not count."""
    margin: float | None = None
    scope: Scope | None = None
    """The tasks that verdicts are about. None where every block repeats the same ones."""
    rare_loss: float | None = None
    """On the machine, the unseen loss that intervals allow for."""
    baselines: dict[str, float] = {}
    depths: dict[str, int | None] = {}
    """Each configuration's depth: 0 if no test pays, and None if it has none or it varies."""
    conditions: dict[str, ConditionResult] = {}
    contrasts: tuple[ContrastResult, ...] = ()
    tool_chains: tuple[ToolChain, ...] = ()
    file_chains: tuple[FileChain, ...] = ()
    labels: dict[str, Agreement] = _if_any({})
    """By metric, how its judge agrees with the labels."""
    outcome_units: dict[str, Units] = Field({}, exclude=True)
    rates: dict[str, Rate] = {}
    reported_rates: dict[str, ReportedRate] = {}
    spent: Paid | None = None
    """The whole run, incomplete blocks included. A shared call counts once."""
    as_if_paid: Usage | None = None
    """The whole run with its reused calls, each with the cache hits that it really had."""
    saved: Usage | None = None
    """What playing the conditions apart would have added, under `share`."""
    judging: Usage | None = None
    """What a judge took for scoring. It is in `as_if_paid`, and in no condition's spend."""
    probing: Usage | None = None
    """What the probes took. It is in `as_if_paid`, and in no condition's spend."""
    uncounted_models: tuple[str, ...] = ()
    """The models whose calls are in `as_if_paid`, and in no condition's spend."""
    points_per_usd: float | None = None
    repriced: dict[str, Price] = {}
    """The prices given for this analysis, by model, in place of those of the run."""
    faults: int = 0
    served_models: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    """Every remark on the study, with the caveats of all its contrasts."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def deviations(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self.notices if notice.code == "deviation")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self._warnings())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gate_blockers(self) -> tuple[str, ...]:
        """The warnings under which the study meets no `--require`."""
        return _texts(self.notices, "blocker")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> tuple[str, ...]:
        return _texts(self.notices, "note")

    @property
    def units(self) -> Units:
        return Units.of(self.items is not None, self.pass_fail)

    @property
    def other_warnings(self) -> list[str]:
        """The warnings that do not stand beside the first verdict already."""
        if not self.contrasts:
            return list(self.warnings)
        first = self.contrasts[0]
        return [n.text for n in self._warnings() if n.as_caveat(first.name) not in first.notices]

    def _warnings(self) -> list[Notice]:
        """The warnings and blockers, without the deviations, which are listed apart."""
        levels = ("warning", "blocker")
        return [n for n in self.notices if n.level in levels and n.code != "deviation"]


class ComparedRun(Frozen):
    source: str
    design: str
    """A name for the runs that differ only in model, seed, blocks or a varied setting."""
    seed: int
    varied: dict[str, str]
    deviations: tuple[str, ...]
    """The deviations that the seed and `varied` do not already tell."""


class Heterogeneity(Frozen):
    """Whether one contrast's effect differs between the runs of one design."""

    design: str
    contrast: str
    metric: str
    simulated: bool
    sources: tuple[str, ...]
    """The runs that are in the test."""
    left_out: dict[str, str]
    """The runs that are not in the test, each with the reason."""
    method: Literal["unpaired", "paired"]
    replicate: str
    p_value: float | None
    """The p-value, not adjusted for the number of contrasts, or None where there is no test."""
    statement: str
    notices: tuple[Notice, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return _texts(self.notices, "warning")


class Comparison(Frozen):
    """Several runs side by side, with no pooled effect."""

    studies: tuple[Study, ...]
    runs: tuple[ComparedRun, ...]
    """The run of each study, in the same order."""
    heterogeneity: tuple[Heterogeneity, ...]
