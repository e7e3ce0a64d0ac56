"""A study's further outcomes, and what is known of its judges."""

from collections.abc import Iterator

from dcf.analysis.results import ContrastResult, Estimate, Study
from dcf.analysis.units import Units
from dcf.protocol.metrics import OF_TRAFFIC
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.looks import confidence
from dcf.report.wording import fraction, level_span


def outcome_table(study: Study) -> Page:
    """The outcomes, without the rates of the traffic, which have a table of their own."""
    rows = [
        [metric, name, *_figures(each.outcomes[metric], units)]
        for metric, units in study.outcome_units.items()
        if not OF_TRAFFIC.fullmatch(metric)
        for name, each in study.conditions.items()
    ]
    rows += [
        [
            f"{metric}, by the labels",
            name,
            *_figures(mean, study.outcome_units.get(metric, study.units)),
        ]
        for name, each in study.conditions.items()
        for metric, mean in each.labelled.items()
    ]
    header = ["outcome", "condition", "mean", f"calibrated {confidence(study)}"]
    return [Table("Outcomes", header, rows, (0, 1))] if rows else []


def _figures(mean: Estimate | None, units: Units) -> tuple[str, str]:
    if not mean:
        return "unknown", ""
    return units.level(mean.estimate), level_span(mean.calibrated, units)


def judge_lines(contrast: ContrastResult) -> Iterator[Line]:
    """What stands under a verdict that rests on a judge."""
    if orders := contrast.preference:
        added = contrast.by_weight[-1]
        text = f"The win rate of {added} is {orders.win_rate:.1%}, with a tie as half."
        if (disagree := orders.orders_disagree) and disagree.of:
            text += f" The two orders disagreed on {fraction(disagree)} pairs, which count as ties."
        yield Line(text)
    if labels := contrast.labels:
        sources = (
            ("The judge alone gives", labels.judge_alone),
            ("The labels alone give", labels.labels_alone),
        )
        parts = (
            f"{who} {contrast.units.effect(e.estimate, e.calibrated)}." for who, e in sources if e
        )
        yield Line(" ".join(parts))


def agreement_lines(study: Study) -> Iterator[Line]:
    for metric, each in study.labels.items():
        yield Line(
            f"The judge of {metric} agrees with {fraction(each.agreement)} labels, from "
            f"{each.units:,} units drawn at random, and is {each.mean_gap:.2g} away on average. "
            "Plain scores, and counts of items won or mended, are still the judge's own."
        )
