"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dcf.analysis.results import ContrastResult, Inference, Study
from dcf.files.text import harmless

_COLUMNS = (
    "table", "source", "protocol", "model", "simulated", "blocks", "name", "metric", "status",
    "estimate", "percentile_low", "percentile_high", "calibrated_low", "calibrated_high",
    "guarded_low", "guarded_high", "p_value", "p_holm", "verdict", "fragile", "count", "of",
    "remarks", "extra_tokens", "extra_usd", "break_even_tokens", "break_even_usd", "items",
    "clusters", "wins", "losses", "extra_calls", "break_even_calls",
)  # fmt: skip


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if not isinstance(value, str):
        return value
    text = harmless(value)
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] == "\t" else text
    )


def studies_csv(studies: Sequence[Study]) -> str:
    """One table, whose first column says what each row is."""
    rows = []
    if len(studies) > 1:
        for study in studies:
            primary = next((row for row in _rows(study) if row["table"] == "contrast"), {})
            rows.append(_labels(study) | primary | {"table": "overview"})
    rows += [_labels(study) | row for study in studies for row in _rows(study)]
    return csv_text(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))


def _labels(study: Study) -> dict[str, Any]:
    labels = study.model_dump(
        include={"source", "protocol", "model", "simulated", "blocks", "items", "clusters"}
    )
    deviations = (f"Deviation: {text}." for text in study.deviations)
    return labels | {"remarks": " ".join([*deviations, *study.warnings])}


def _rows(study: Study) -> Iterator[dict[str, Any]]:
    for contrast in study.contrasts:
        # Figures alone do not say what the mixture was, or why there is no estimate or verdict.
        is_puzzling = contrast.at_equal or contrast.padding_decides or contrast.estimate is None
        told = [contrast.statement] if is_puzzling else []
        remarks = " ".join([*told, *contrast.caveats, _labels(study)["remarks"]]).strip()
        row = {"table": "contrast", "name": contrast.name, "remarks": remarks}
        tested = contrast.model_dump(include={"status", "p_holm", "wins", "losses"})
        yield row | _inference(contrast) | tested | _spend(contrast)
        if contrast.other_score:
            yield row | _inference(contrast.other_score) | {"status": "exploratory"}
    for name, condition in study.conditions.items():
        row = {"table": "condition", "name": name}
        low, high = condition.interval or (None, None)
        interval = {"calibrated_low": low, "calibrated_high": high}
        yield {**row, "metric": "score", "estimate": condition.score, **interval}
        for spend, mean in condition.spend.items():
            low, high = (mean.calibrated if mean else None) or (None, None)
            interval = {"calibrated_low": low, "calibrated_high": high}
            yield {**row, "metric": spend, "estimate": mean and mean.estimate, **interval}
        if condition.diagnostics:
            yield {**row, "metric": "adjusted_score", "estimate": condition.adjusted_score}
            for metric, amount in condition.diagnostics.regret.items():
                yield {"table": "regret", "name": name, "metric": metric, "estimate": amount}
    for name, rate in study.rates.items():
        yield {"table": "rate", "name": name, "count": rate.count, "of": rate.of}


def _spend(contrast: ContrastResult) -> dict[str, Any]:
    extra = {f"extra_{s}": mean and mean.estimate for s, mean in contrast.extra_spend.items()}
    return extra | {f"break_even_{spend}": worth for spend, worth in contrast.break_even.items()}


def _inference(inference: Inference) -> dict[str, Any]:
    row = {
        key: getattr(inference, key)
        for key in ("metric", "estimate", "p_value", "verdict", "fragile")
    }
    for name, interval in inference.intervals:
        row[f"{name}_low"], row[f"{name}_high"] = interval or (None, None)
    return row
