"""Studies and comparisons as rows of values, for CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

from dcf.analysis.results import Comparison, ContrastResult, Inference, Interval, Study
from dcf.report.page_parts import Rows
from dcf.report.pages.comparison import ContrastGroup, RunResult, groups_of
from dcf.report.pages.looks import look_sentences
from dcf.report.pages.study_labels import deviation_sentence, needs_its_statement, truth_of

_STUDY_COLUMNS = (
    "table", "source", "protocol", "model", "simulated", "blocks", "name", "metric", "status",
    "estimate", "percentile_low", "percentile_high", "calibrated_low", "calibrated_high",
    "p_value", "p_holm", "verdict", "count", "of", "remarks", "extra_tokens", "extra_usd",
    "break_even_tokens", "break_even_usd", "items", "clusters", "wins", "losses", "extra_calls",
    "break_even_calls", "scope", "family", "typical_ratio", "typical_ratio_low",
    "typical_ratio_high",
)  # fmt: skip
_COMPARISON_COLUMNS = (
    "source", "protocol", "design", "model", "simulated", "seed", "varied", "blocks", "items",
    "clusters", "name", "metric", "status", "estimate", "calibrated_low", "calibrated_high",
    "p_value", "p_holm", "verdict", "remarks", "heterogeneity_p", "heterogeneity_method",
    "heterogeneity_remarks", "scope", "family", "percentile_low", "percentile_high",
    "reported_estimate", "reported_low", "reported_high", "invocation_count", "invocation_of",
    "delivery_count", "delivery_of", "reported_invocation_count", "reported_invocation_of",
    "reported_delivery_count", "reported_delivery_of",
)  # fmt: skip


def study_rows(studies: Sequence[Study]) -> Rows:
    """One table, whose first column says what each row is."""
    rows = []
    if len(studies) > 1:
        for study in studies:
            primary = next((row for row in _rows(study) if row["table"] == "contrast"), {})
            rows.append(_labels(study) | primary | {"table": "overview"})
    rows += [_labels(study) | row for study in studies for row in _rows(study)]
    return Rows.of(_STUDY_COLUMNS, rows)


def _labels(study: Study) -> dict[str, Any]:
    labels = study.model_dump(
        include={"source", "protocol", "model", "simulated", "blocks", "items", "clusters", "scope"}
    )
    deviations = map(deviation_sentence, study.deviations)
    return labels | {"remarks": " ".join([*look_sentences(study), *deviations, *study.warnings])}


def _rows(study: Study) -> Iterator[dict[str, Any]]:
    for contrast in study.contrasts:
        told = [contrast.statement] if needs_its_statement(contrast) else []
        remarks = " ".join(
            [*told, *truth_of(contrast), *contrast.caveats, _labels(study)["remarks"]]
        )
        row = {"table": "contrast", "name": contrast.name, "remarks": remarks.strip()}
        tested = contrast.model_dump(include={"status", "p_holm", "family", "wins", "losses"})
        yield row | _inference(contrast) | tested | _spend(contrast)
        yield from (
            {**row, "table": "judge", "metric": name} | each
            for name, each in _of_the_judge(contrast)
        )
        if contrast.other_score:
            yield row | _inference(contrast.other_score) | {"status": "exploratory"}
    for name, condition in study.conditions.items():
        row = {"table": "condition", "name": name}
        yield row | {"metric": "score", "estimate": condition.score} | _ends(condition.interval)
        labelled = {f"{metric}, by the labels": mean for metric, mean in condition.labelled.items()}
        for spend, mean in (condition.spend | condition.outcomes | labelled).items():
            interval = _ends(mean.calibrated if mean else None)
            yield {**row, "metric": spend, "estimate": mean and mean.estimate, **interval}
        if condition.diagnostics:
            yield {**row, "metric": "adjusted_score", "estimate": condition.adjusted_score}
            for metric, amount in condition.diagnostics.regret.items():
                yield {"table": "regret", "name": name, "metric": metric, "estimate": amount}
    agreements = {f"agreement:{metric}": each.agreement for metric, each in study.labels.items()}
    for name, rate in (study.rates | agreements).items():
        yield {"table": "rate", "name": name, "count": rate.count, "of": rate.of}


def _of_the_judge(contrast: ContrastResult) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, each in (("at_equal_length", contrast.at_equal_length), *(contrast.labels or ())):
        if each:
            yield name, {"estimate": each.estimate} | _ends(each.calibrated)
    if orders := contrast.preference:
        yield "win_rate", {"estimate": orders.win_rate}
        if disagree := orders.orders_disagree:
            yield "orders_disagree", {"count": disagree.count, "of": disagree.of}


def _spend(contrast: ContrastResult) -> dict[str, Any]:
    extra = {f"extra_{s}": mean and mean.estimate for s, mean in contrast.extra_spend.items()}
    if ratio := contrast.typical_ratio:
        extra |= {"typical_ratio": ratio.estimate} | _ends(ratio.calibrated, "typical_ratio")
    return extra | {f"break_even_{spend}": worth for spend, worth in contrast.break_even.items()}


def _inference(inference: Inference) -> dict[str, Any]:
    row = inference.model_dump(include={"metric", "estimate", "p_value", "verdict"})
    for name, interval in inference.intervals:
        row |= _ends(interval, name)
    return row


def _ends(interval: Interval | None, name: str = "calibrated") -> dict[str, Any]:
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {}


def comparison_rows(comparison: Comparison) -> Rows:
    """A row for each contrast of each run, in the score's own units."""
    rows = [_compared(group, result) for group in groups_of(comparison) for result in group.results]
    return Rows.of(_COMPARISON_COLUMNS, rows)


def _compared(group: ContrastGroup, result: RunResult) -> dict[str, Any]:
    row = dict(result.study) | dict(result.run)
    if contrast := result.contrast:
        row |= dict(contrast) | _inference(contrast)
        if reported := contrast.reported:
            row |= {"reported_estimate": reported.estimate} | _ends(reported.interval, "reported")
    for prefix, rates in (("", result.study.rates), ("reported_", result.study.reported_rates)):
        row |= {f"{prefix}{name}_{key}": n for name, rate in rates.items() for key, n in rate}
    row |= {"varied": result.setting, "remarks": " ".join(result.caveats)}
    if test := group.test:
        row |= {"heterogeneity_p": test.p_value, "heterogeneity_method": test.method}
        row["heterogeneity_remarks"] = " ".join([test.statement, *test.warnings])
    return row
