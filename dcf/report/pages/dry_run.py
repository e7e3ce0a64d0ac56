"""What a run or a sweep would send, and what it would take."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from dcf.episode.task import Length
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.design import design_page
from dcf.report.pages.looks import look_forecast_notes, planned_looks_json
from dcf.report.pages.prompts import MADE_UP_NOTE, SamplePrompts
from dcf.report.pages.savings import left_json, left_lines
from dcf.report.panels import panels_of
from dcf.report.wording import counted, dollars, whole
from dcf.run.caps import Caps, Spent
from dcf.run.planning.forecast import (
    CHARACTERS_A_TOKEN,
    REPLY_TOKENS,
    Forecast,
    forecasts,
    total_of,
)
from dcf.run.stored.left_to_pay import LeftToPay
from dcf.store.manifest import Manifest


@dataclass(frozen=True)
class DryRun:
    manifest: Manifest
    left: LeftToPay | None
    """Set under --reuse."""

    @cached_property
    def whole(self) -> dict[Length, Forecast]:
        return forecasts(self.manifest)

    @property
    def to_pay(self) -> dict[Length, Forecast]:
        return self.left.forecasts if self.left else self.whole


def dry_run_page(run: DryRun, caps: Caps) -> Page:
    manifest = run.manifest
    page: Page = [Line(MADE_UP_NOTE, "note")]
    for name in manifest.protocol.conditions:
        page += [Line(f"Prompts of {name}, in a sample episode", "heading")]
        page += [Line(SamplePrompts.of(manifest, name).text(marked=True), "verbatim")]
    page += design_page(manifest)
    page.append(_table(f"The whole run on {manifest.model}", run.whole, manifest))
    if run.left:
        page += [_table("Left to pay", run.to_pay, manifest), *left_lines(run.left)]
    page.append(
        Line(
            f"Tokens are estimated at {CHARACTERS_A_TOKEN} characters each, with replies of "
            f"{REPLY_TOKENS['shortest']}, {REPLY_TOKENS['typical']} and max_tokens. Thinking can "
            "make replies far longer than the middle row. No call was made.",
            "note",
        )
    )
    page += [Line(text, "note") for text in forecast_notes(manifest)]
    return page + [Line(text, "warning") for text in _tight_caps(run, caps)]


def _table(title: str, amounts: Mapping[Length, Forecast], manifest: Manifest) -> Table:
    rows = [
        [
            panels_of(manifest).lengths[length],
            *map(whole, (e.calls, e.input_tokens, e.output_tokens)),
            dollars(e.usd),
        ]
        for length, e in amounts.items()
    ]
    return Table(title, ["if every episode", "calls", "tokens in", "tokens out", "cost"], rows)


def dry_run_json(run: DryRun, caps: Caps) -> dict[str, Any]:
    manifest, protocol = run.manifest, run.manifest.protocol
    return {
        "protocol": protocol.name,
        "protocol_hash": protocol.hash,
        "model": manifest.model,
        "simulated": manifest.simulated,
        "episodes": manifest.episodes,
        "forecasts": {length: asdict(each) for length, each in run.whole.items()},
        **(left_json(run.left) if run.left else {}),
        "looks": planned_looks_json(manifest),
        "prompts": {
            name: SamplePrompts.of(manifest, name).text(marked=False)
            for name in protocol.conditions
        },
        "deviations": [deviation.text for deviation in manifest.deviations],
        "warnings": [*_tight_caps(run, caps), *(run.left.warnings if run.left else ())],
        "notes": list(forecast_notes(manifest)),
    }


def dry_run_rows(runs: Sequence[DryRun]) -> Rows:
    rows = [
        [run.manifest.protocol.name, run.manifest.model, length, *asdict(each).values()]
        for run in runs
        for length, each in run.to_pay.items()
    ]
    return Rows(["protocol", "model", "length", *(field.name for field in fields(Forecast))], rows)


def forecast_notes(manifest: Manifest) -> Iterator[str]:
    yield from look_forecast_notes(manifest)
    if manifest.protocol.agent_files:
        yield "An agent's calls are a guess: one for each reply, and at most its budget of `calls`."
    if manifest.protocol.agent_files and manifest.protocol.share:
        yield "They are counted as if none were shared, since only the run shows where agents part."
    for name, route in manifest.routes.items():
        yield from (f"{name}: {note}." for note in route.notes)
        if route.price is None:
            yield f"{name}: the price is unknown; give it with --price IN,OUT."


def _tight_caps(run: DryRun, caps: Caps) -> Iterator[str]:
    typical = run.to_pay["typical"]
    for flag in caps_below(caps, typical.calls, typical.usd or 0):
        yield f"{flag} is below the middle row, so the run may stop with work left."


def caps_below(caps: Caps, calls: int, usd: float) -> Iterator[str]:
    """Each cap that is too low for so much, as its flag."""
    for flag, cap, needed in (
        ("--max-calls", caps.max_calls, calls),
        ("--max-cost", caps.max_cost, usd),
    ):
        if cap is not None and cap < needed:
            yield f"{flag} {cap:g}"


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
        *(Line(text, "warning") for text in _tight_sweep_caps(priced[_TOTAL], caps, others)),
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
        "warnings": list(_tight_sweep_caps(total, caps, others)),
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


def _tight_sweep_caps(total: Forecasts, caps: Caps, others: Spent) -> Iterator[str]:
    if others.attempts:
        spent = f"{counted(others.attempts, 'call')} and {dollars(others.usd)}"
        yield f"Other runs in the folder have taken {spent}, which count against the caps."
    typical = total["typical"]
    usd = (typical.usd or 0) + others.usd + others.held
    for flag in caps_below(caps, typical.calls + others.attempts, usd):
        yield f"{flag} is below the typical total, so the sweep may stop early."
