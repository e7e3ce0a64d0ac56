"""The one way to a study's results, whether they come from a run or from files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

from dcf.analysis.inference.asked import asked_contrast
from dcf.analysis.inference.contrasts import (
    Rules,
    contrast_result,
    no_room_on_items,
    scores_say_nothing,
    unlike_opponents,
)
from dcf.analysis.inference.derived import by_labels, with_passes
from dcf.analysis.inference.requirement import met_by_both
from dcf.analysis.inference.sample import NoVerdict, Sample, Weights, early_end_caveats
from dcf.analysis.inference.uncertainty import score_interval, uncertainty_of
from dcf.analysis.results import (
    ConditionResult,
    ContrastResult,
    Estimate,
    Looks,
    NoRoom,
    Status,
    Study,
)
from dcf.analysis.reuse import reuse_caveats
from dcf.analysis.units import Units
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import OF_PASSES, PREFERENCE, SPENDS, orders_against
from dcf.protocol.schema import Contrast
from dcf.store.manifest import PriorKnowledge

_NEED_ROOM = ("score", "adjusted_score", "first_review_value")
"""A contrast that counts spend has room whatever the scores are."""


class SharedFields(TypedDict):
    """The fields of a study that are worked out alike for runs and for files."""

    looks: Looks | None
    items: int | None
    clusters: int | None
    pass_fail: bool
    lower_is_better: bool
    margin: float | None
    scope: Scope | None
    rare_loss: float | None
    conditions: dict[str, ConditionResult]
    contrasts: tuple[ContrastResult, ...]
    notices: tuple[Notice, ...]
    outcome_units: dict[str, Units]


class Findings(ABC):
    """What a run, or a file of results, brings to its study."""

    sample: Sample
    rules: Rules
    looks: Looks | None
    planned_scope: Scope | None = None
    prior_knowledge: Sequence[PriorKnowledge] = ()
    if_no_metric = ""
    """What to do about a metric that the results lack."""

    @abstractmethod
    def planned(self, asked: Sequence[Contrast]) -> Sequence[Contrast]:
        """The prespecified contrasts to test beside those that are asked for."""

    @abstractmethod
    def notices(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[Notice]:
        """The study's notes, warnings and blockers."""

    @abstractmethod
    def study(self, shared: SharedFields) -> Study:
        """The study, from the shared fields and those that only this source knows."""

    @property
    def condition_order(self) -> Sequence[str]:
        """The conditions, with the default baseline first."""
        return self.sample.conditions

    def asked(self, expression: str) -> Contrast:
        sample, default = self.sample, self.rules.default_metric
        is_compared = any(name.startswith(f"{PREFERENCE}:") for name in sample.cells)
        metrics = [*sample.metrics, PREFERENCE] if is_compared else list(sample.metrics)
        return asked_contrast(expression, sample.conditions, metrics, default, self.if_no_metric)

    def conditions(self) -> dict[str, ConditionResult]:
        """Each condition's result. There is none while no episode counts."""
        return {
            name: ConditionResult(
                score=float(self.sample.of("score", name).mean()),
                interval=score_interval(self.sample, {name: 1}),
                spend=self.mean_spends(name),
            )
            for name in self.sample.conditions
        }

    def mean_spends(self, condition: str) -> dict[str, Estimate | None]:
        return {
            spend: uncertainty_of(self.sample, spend, {condition: 1}).known_estimate(
                self.sample.alpha
            )
            for spend in SPENDS
            if spend in self.sample.metrics
        }

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        """The result, with the figures and caveats that the sample alone cannot give."""
        return result

    def extreme_samples(self, contrast: Contrast) -> Sequence[Sample]:
        """If results are missing, the sample with them at their worst and best for a contrast."""
        return ()

    def no_room(self, weights: Weights) -> NoRoom | None:
        return no_room_on_items(self.sample, weights, self.rules)


def study_of(findings: Findings, expressions: Sequence[str] = ()) -> Study:
    """The study's results. `expressions` are further contrasts, such as `b - a`."""
    asked = [findings.asked(expression) for expression in dict.fromkeys(expressions)]
    conditions, items = findings.conditions(), findings.sample.items
    contrasts = _contrasts(findings, asked) if conditions else ()
    outcomes = _outcomes(findings.sample, contrasts) if conditions else findings.sample
    conditions = {name: _with_outcomes(name, each, outcomes) for name, each in conditions.items()}
    if len(conditions) == 1:
        # A lone condition is its own control.
        no_room = findings.no_room(dict.fromkeys(conditions, -1))
    else:
        no_room = next((each.no_room for each in contrasts if each.no_room), None)
    notices = list(findings.notices(contrasts, no_room))
    for check in (scores_say_nothing, unlike_opponents):
        notices += filter(None, [check(findings.sample, findings.rules)])
    for known in findings.prior_knowledge:
        notices += [Notice("other-snapshot", "warning", text) for text in known.warnings]
    for contrast in contrasts:
        notices += contrast.notices
    return findings.study(
        SharedFields(
            looks=findings.looks,
            items=items.count if items else None,
            clusters=len(set(items.clusters)) if items and items.clusters is not None else None,
            pass_fail=bool(items and items.pass_fail),
            lower_is_better=findings.sample.lower_is_better,
            outcome_units={name: each.units for name, each in outcomes.outcomes.items()},
            margin=findings.rules.margin,
            scope=findings.sample.scope,
            rare_loss=findings.sample.rare_loss,
            conditions=conditions,
            contrasts=contrasts,
            notices=tuple(dict.fromkeys(notices)),
        )
    )


def _outcomes(sample: Sample, contrasts: Sequence[ContrastResult]) -> Sample:
    """The sample, with the metrics that only its contrasts have asked for among its outcomes."""
    for metric in dict.fromkeys(each.metric for each in contrasts):
        if metric == "seconds":
            sample = replace(sample, outcomes={**sample.outcomes, metric: sample.measure(metric)})
        elif OF_PASSES.fullmatch(metric):
            with suppress(NoVerdict):
                sample = with_passes(sample, metric)
    return sample


def _with_outcomes(name: str, result: ConditionResult, sample: Sample) -> ConditionResult:
    def mean(sample: Sample, metric: str) -> Estimate | None:
        return uncertainty_of(sample, metric, {name: 1}).known_estimate(sample.alpha)

    outcomes, labelled = {metric: mean(sample, metric) for metric in sample.outcomes}, {}
    for metric in ("score", *outcomes):
        if corrected := by_labels(sample, metric, {name: 1}, sample.alpha):
            labelled[metric] = mean(corrected, metric)
    return result.model_copy(update={"outcomes": outcomes, "labelled": labelled})


def unfinished_notice(progress: str | None = None, details: Sequence[str] = ()) -> Notice:
    """The warning for a run that has not ended. `progress` is as in "3 of 10 blocks"."""
    when = f", at {progress}" if progress else ""
    opening = f"This is an unfinished run, analysed before the planned end{when}."
    return Notice(
        "unfinished", "warning", " ".join([opening, "Its verdicts are provisional.", *details])
    )


def _contrasts(findings: Findings, asked: Sequence[Contrast]) -> tuple[ContrastResult, ...]:
    """Every contrast, tested. A gate covers those that are asked for, or else the primary one."""
    planned = findings.planned(asked)
    if not (planned or asked):
        first, *others = findings.condition_order
        metric = findings.rules.default_metric
        endings = {metric: ""}
        if orders_against(first) in findings.sample.cells:
            endings.setdefault(PREFERENCE, f" ({PREFERENCE})")
        asked = [
            Contrast(name=f"{name} - {first}{ending}", weights={first: -1, name: 1}, metric=each)
            for each, ending in endings.items()
            for name in others
        ]
    families: list[tuple[Sequence[Contrast], Status, bool]] = [
        (planned[:1], "primary", not asked),
        (planned[1:], "secondary", False),
        (asked, "exploratory", True),
    ]
    return tuple(
        _tested(findings, contrast, status, gated, len(family))
        for family, status, gated in families
        for contrast in family
    )


def _tested(
    findings: Findings, contrast: Contrast, status: Status, gated: bool, family: int
) -> ContrastResult:
    def in_sample(sample: Sample) -> ContrastResult:
        return contrast_result(sample, contrast, status, findings.rules, family)

    extremes = [in_sample(sample) for sample in findings.extreme_samples(contrast)]
    result, met = in_sample(findings.sample), met_by_both(*extremes) if extremes else None
    result = result.with_caveats(early_end_caveats(findings.looks, result))
    result = findings.explained(result, contrast)
    caveats = [
        n for known in findings.prior_knowledge for n in reuse_caveats(contrast, status, known)
    ]
    if (findings.planned_scope, findings.sample.scope) == ("new", "these"):
        text = "The protocol planned a claim about new tasks. The scope was narrowed later."
        caveats.append(Notice("scope-narrowed", "caveat", text))
    needs_room = result.metric in _NEED_ROOM and (result.mixture or not result.at_equal)
    no_room = findings.no_room(result.weights) if needs_room else None
    if no_room:
        caveats.append(no_room.notice)
    added = {"gated": gated, "no_room": no_room, "met_despite_missing": met}
    return result.with_caveats(caveats).model_copy(update=added)
