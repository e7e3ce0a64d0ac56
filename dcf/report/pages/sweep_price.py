"""What a whole sweep would take."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from dcf.episode.task import Length
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.dry_run import caps_below, dry_run_json, forecast_notes
from dcf.report.wording import counted, dollars, whole
from dcf.run.caps import Caps, Spent
from dcf.run.forecast import Forecast, forecasts
from dcf.store.manifest import Manifest

Forecasts = Mapping[Length, Forecast]
_TOTAL = "all runs"


def price_page(manifests: Mapping[Path, Manifest], caps: Caps, others: Spent) -> Page:
    priced = _with_total(manifests)
    rows = [
        [name, whole(each["typical"].calls), *(dollars(one.usd) for one in each.values())]
        for name, each in priced.items()
    ]
    simulated = " (simulated)" * all(each.simulated for each in manifests.values())
    title = f"The whole sweep: {counted(len(manifests), 'run')}{simulated}"
    notes = [note for each in manifests.values() for note in forecast_notes(each)]
    notes.append(
        "Each run is priced from its start, whatever is done already. Thinking can make replies "
        "far longer than is typical. `dcf run-study --dry-run` shows prompts. No call was made."
    )
    return [
        Table(title, ["run", "typical calls", "least", "typical", "most"], rows),
        *(Line(note, "note") for note in dict.fromkeys(notes)),
        *(Line(text, "warning") for text in _tight_caps(priced[_TOTAL], caps, others)),
    ]


def price_json(manifests: Mapping[Path, Manifest], caps: Caps, others: Spent) -> dict[str, Any]:
    total = _with_total(manifests)[_TOTAL]
    return {
        "dry_runs": [
            dry_run_json(each, Caps())
            | {"folder": str(folder), "seed": each.protocol.seed, "varied": each.varied}
            for folder, each in manifests.items()
        ],
        "total": {length: asdict(each) for length, each in total.items()},
        "warnings": list(_tight_caps(total, caps, others)),
    }


def price_rows(manifests: Mapping[Path, Manifest]) -> Rows:
    rows = [
        [name, length, *astuple(one)]
        for name, each in _with_total(manifests).items()
        for length, one in each.items()
    ]
    return Rows(["run", "length", *(field.name for field in fields(Forecast))], rows)


def _with_total(manifests: Mapping[Path, Manifest]) -> Mapping[str, Forecasts]:
    runs = {folder.name: forecasts(manifest) for folder, manifest in manifests.items()}
    lengths = next(iter(runs.values()))
    return runs | {_TOTAL: {n: _sum([run[n] for run in runs.values()]) for n in lengths}}


def _sum(parts: Sequence[Forecast]) -> Forecast:
    costs = [part.usd for part in parts if part.usd is not None]
    return Forecast(
        sum(part.calls for part in parts),
        sum(part.input_tokens for part in parts),
        sum(part.output_tokens for part in parts),
        sum(costs) if len(costs) == len(parts) else None,
    )


def _tight_caps(total: Forecasts, caps: Caps, others: Spent) -> Iterator[str]:
    if others.attempts:
        spent = f"{counted(others.attempts, 'call')} and {dollars(others.usd)}"
        yield f"Other runs in the folder have taken {spent}, which count against the caps."
    typical = total["typical"]
    usd = (typical.usd or 0) + others.usd + others.held
    for flag in caps_below(caps, typical.calls + others.attempts, usd):
        yield f"{flag} is below the typical total, so the sweep may stop early."
