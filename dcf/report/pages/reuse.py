"""What `--reuse` saved, or would leave to pay."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from dcf.analysis.results import Study
from dcf.report.page_parts import Line
from dcf.report.wording import bill, counted
from dcf.run.left_to_pay import LeftToPay


def reuse_lines(study: Study) -> Iterator[Line]:
    if study.spent and study.spent.reused_calls:
        yield Line(
            f"Reused from earlier runs: {counted(study.spent.reused_calls, 'more call')}. They "
            "count in the conditions' spend, and with them the cost is "
            f"{bill(study.as_if_paid)}."
        )


def reuse_sentences(study: Study) -> Iterator[str]:
    if study.spent and study.as_if_paid and study.spent.reused_calls:
        yield (
            f"Of the {study.as_if_paid.calls:,} replies, {study.spent.reused_calls:,} were taken "
            "from earlier runs that had made the same requests, so the order of play holds only "
            "for the others."
        )


def left_lines(*runs: LeftToPay) -> Iterator[Line]:
    calls = sum(each.reused_calls for each in runs)
    yield Line(
        f"{counted(calls, 'call')} can be reused. An unchanged agent or stage is "
        "expected to make the calls that it made before. An edited agent may reuse all of them "
        "or none, which only the run can show.",
        "note",
    )
    yield from (Line(f"Warning: {text}", "warning") for each in runs for text in each.warnings)


def left_json(left: LeftToPay) -> dict[str, Any]:
    forecasts = {length: asdict(each) for length, each in left.forecasts.items()}
    return {"reused_calls": left.reused_calls, "left_to_pay": forecasts}
