"""The one way to a study's results, whether they come from a run or from files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from dcf.analysis.inference.contrasts import (
    Rules,
    asked_contrast,
    contrast_result,
    no_room_on_items,
)
from dcf.analysis.inference.looks import early_end_caveats
from dcf.analysis.inference.sample import Sample, Weights, score_interval
from dcf.analysis.inference.verdicts import with_holm
from dcf.analysis.results import ConditionResult, ContrastResult, Looks, NoRoom, Status, Study
from dcf.analysis.reuse import with_hindsight
from dcf.analysis.spend import SPENDS, known_mean
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import Values
from dcf.store.manifest import Hindsight

_NEED_ROOM = ("score", "adjusted_score", "first_review_value")
"""A contrast that counts spend has room whatever the scores are."""


class Findings(ABC):
    """What a run, or a file of results, brings to its study."""

    sample: Sample
    rules: Rules
    hindsights: Sequence[Hindsight] = ()
    looks: Looks | None

    @abstractmethod
    def outline(self) -> Study:
        """What is known of the study and its conditions before any contrast is tested."""

    @abstractmethod
    def planned(self, asked: Sequence[Contrast]) -> Sequence[Contrast]:
        """The prespecified contrasts to test beside those that are asked for."""

    @abstractmethod
    def warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[str]: ...

    @property
    def condition_order(self) -> Sequence[str]:
        """Where no contrast is named, the first is the baseline."""
        return self.sample.conditions

    def asked(self, expression: str) -> Contrast:
        return asked_contrast(expression, self.sample.conditions, self.sample.metrics)

    def condition(self, name: str) -> ConditionResult:
        spends = [spend for spend in SPENDS if spend in self.sample.metrics]
        return ConditionResult(
            score=float(self.sample.of("score", name).mean()),
            interval=score_interval(self.sample, {name: 1}),
            spend={
                spend: known_mean(self.sample.of(spend, name), self.sample.rates)
                for spend in spends
            },
        )

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        """The result with any further figures and caveats."""
        return result

    def no_room(self, weights: Weights) -> NoRoom | None:
        return no_room_on_items(self.sample.items, weights, self.rules)

    def scores_by_pass(self) -> Mapping[str, Values] | None:
        """Each condition's scores as item × pass, if it is known which pass is which."""
        return None


def study_of(findings: Findings, expressions: Sequence[str] = ()) -> Study:
    """`expressions` are further contrasts, such as `b - a`."""
    asked = list(map(findings.asked, dict.fromkeys(expressions)))
    outline, items = findings.outline(), findings.sample.items
    contrasts = with_holm(list(_contrasts(findings, asked))) if outline.conditions else ()
    no_room = next((each.no_room for each in contrasts if each.no_room), None)
    if len(outline.conditions) == 1:
        # A lone condition is its own control.
        no_room = findings.no_room(dict.fromkeys(outline.conditions, -1))
    return outline.model_copy(
        update={
            "looks": findings.looks,
            "items": items.count if items else None,
            "clusters": len(set(items.clusters)) if items and items.clusters is not None else None,
            "pass_fail": bool(items and items.pass_fail),
            "lower_is_better": findings.rules.lower_is_better,
            "margin": findings.rules.margin,
            "rare_loss": findings.rules.rare_loss,
            "contrasts": contrasts,
            "warnings": (
                *findings.warnings(contrasts, no_room),
                *(text for each in findings.hindsights for text in each.warnings),
            ),
        }
    )


def _contrasts(findings: Findings, asked: Sequence[Contrast]) -> Iterator[ContrastResult]:
    """A gate covers the contrasts that are asked for, and otherwise the primary one."""
    planned, (first, *others) = findings.planned(asked), findings.condition_order
    if not (planned or asked):
        asked = [
            Contrast(name=f"{name} - {first}", weights={first: -1, name: 1}) for name in others
        ]
    for contrast in planned[:1]:
        yield _tested(findings, contrast, "primary", gated=not asked)
    yield from (_tested(findings, each, "secondary", gated=False) for each in planned[1:])
    yield from (_tested(findings, each, "exploratory", gated=True) for each in asked)


def _tested(findings: Findings, contrast: Contrast, status: Status, gated: bool) -> ContrastResult:
    result = contrast_result(findings.sample, contrast, status, findings.rules)
    result = result.with_caveats(*early_end_caveats(findings.looks, result))
    result = findings.explained(result, contrast)
    for known in findings.hindsights:
        result = with_hindsight(result, contrast, known)
    needs_room = result.metric in _NEED_ROOM and (result.mixture or not result.at_equal)
    no_room = findings.no_room(result.weights) if needs_room else None
    result = result.model_copy(update={"gated": gated, "no_room": no_room})
    return result.with_caveats(no_room.statement) if no_room else result
