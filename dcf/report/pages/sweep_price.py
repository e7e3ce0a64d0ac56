"""What a whole sweep would take."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from dcf.episode.task import Length
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.dry_run import DryRun, caps_below, dry_run_json, forecast_notes
from dcf.report.pages.reuse import left_lines
from dcf.report.wording import counted, dollars, whole
from dcf.run.caps import Caps, Spent
from dcf.run.forecast import Forecast, total_of

Forecasts = Mapping[Length, Forecast]
_TOTAL = "all runs"


def price_page(runs: Mapping[Path, DryRun], caps: Caps, others: Spent) -> Page:
    priced = _with_total(runs)
    rows = [
        [name, whole(each["typical"].calls), *(dollars(one.usd) for one in each.values())]
        for name, each in priced.items()
    ]
    simulated = " (simulated)" * all(each.manifest.simulated for each in runs.values())
    left = [each.left for each in runs.values() if each.left]
    scope = "Left to pay" if left else "The whole sweep"
    title = f"{scope}: {counted(len(runs), 'run')}{simulated}"
    notes = [note for each in runs.values() for note in forecast_notes(each.manifest)]
    notes.append(
        "Each run is priced from its start, whatever is done already. Thinking can make replies "
        "far longer than is typical. `dcf run-study --dry-run` shows prompts. No call was made."
    )
    return [
        Table(title, ["run", "typical calls", "least", "typical", "most"], rows),
        *(left_lines(*left) if left else ()),
        *(Line(note, "note") for note in dict.fromkeys(notes)),
        *(Line(text, "warning") for text in _tight_caps(priced[_TOTAL], caps, others)),
    ]


def price_json(runs: Mapping[Path, DryRun], caps: Caps, others: Spent) -> dict[str, Any]:
    total = _with_total(runs)[_TOTAL]
    return {
        "dry_runs": [
            dry_run_json(each, Caps())
            | {"folder": str(folder), "seed": each.manifest.protocol.seed}
            | {"varied": each.manifest.varied}
            for folder, each in runs.items()
        ],
        "total": {length: asdict(each) for length, each in total.items()},
        "warnings": list(_tight_caps(total, caps, others)),
    }


def price_rows(runs: Mapping[Path, DryRun]) -> Rows:
    rows = [
        [name, length, *astuple(one)]
        for name, each in _with_total(runs).items()
        for length, one in each.items()
    ]
    return Rows(["run", "length", *(field.name for field in fields(Forecast))], rows)


def _with_total(runs: Mapping[Path, DryRun]) -> Mapping[str, Forecasts]:
    priced = {folder.name: run.to_pay for folder, run in runs.items()}
    lengths = next(iter(priced.values()))
    return priced | {_TOTAL: {n: total_of([run[n] for run in priced.values()]) for n in lengths}}


def _tight_caps(total: Forecasts, caps: Caps, others: Spent) -> Iterator[str]:
    if others.attempts:
        spent = f"{counted(others.attempts, 'call')} and {dollars(others.usd)}"
        yield f"Other runs in the folder have taken {spent}, which count against the caps."
    typical = total["typical"]
    usd = (typical.usd or 0) + others.usd + others.held
    for flag in caps_below(caps, typical.calls + others.attempts, usd):
        yield f"{flag} is below the typical total, so the sweep may stop early."
