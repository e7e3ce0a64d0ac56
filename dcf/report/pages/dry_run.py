"""What a run or a sweep would send, and what it would take."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from dcf.episode.task import Length
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.design import MADE_UP_NOTE, SamplePrompts, design_page
from dcf.report.pages.looks import planned_looks_json
from dcf.report.panels import run_panels
from dcf.report.wording import counted, dollars, whole
from dcf.run.caps import Caps, Spent
from dcf.run.planning.rehearsal import (
    CHARACTERS_A_TOKEN,
    REPLY_TOKENS,
    Forecast,
    forecasts,
    total_of,
)
from dcf.run.stored.left_to_pay import LeftToPay
from dcf.store.manifest import Manifest

Forecasts = Mapping[Length, Forecast]

_FORECAST_COLUMNS = [field.name for field in fields(Forecast)]
_HOW_ESTIMATED = (
    f"Tokens are estimated at {CHARACTERS_A_TOKEN} characters each, with replies of "
    f"{REPLY_TOKENS['shortest']}, {REPLY_TOKENS['typical']} and max_tokens. Thinking can make "
    "replies far longer than is typical. No call was made."
)


@dataclass(frozen=True)
class DryRun:
    manifest: Manifest
    left: LeftToPay | None
    """What is left to pay under --reuse."""

    @cached_property
    def whole(self) -> Forecasts:
        return forecasts(self.manifest)

    @property
    def to_pay(self) -> Forecasts:
        return self.left.forecasts if self.left else self.whole


def dry_run_page(run: DryRun, caps: Caps) -> Page:
    manifest = run.manifest
    page: Page = [Line(MADE_UP_NOTE, "note")]
    for name in manifest.protocol.conditions:
        page.append(Line(f"Prompts of {name}, in a sample episode", "heading"))
        page.append(Line(SamplePrompts(manifest, name).text(marked=True), "verbatim"))
    page += design_page(manifest)
    page.append(_table(f"The whole run on {manifest.model}", run.whole, manifest))
    if run.left:
        page.append(_table("Left to pay", run.to_pay, manifest))
    return [*page, *_remarks([run], caps, Spent())]


def _table(title: str, amounts: Forecasts, manifest: Manifest) -> Table:
    rows = []
    for length, each in amounts.items():
        counts = map(whole, (each.calls, each.input_tokens, each.output_tokens))
        rows.append([run_panels(manifest).lengths[length], *counts, dollars(each.usd)])
    return Table(title, ["if every episode", "calls", "tokens in", "tokens out", "cost"], rows)


def dry_run_json(run: DryRun, caps: Caps) -> dict[str, Any]:
    manifest, protocol = run.manifest, run.manifest.protocol
    data = {
        "protocol": protocol.name,
        "protocol_hash": protocol.hash,
        "model": manifest.model,
        "simulated": manifest.simulated,
        "episodes": manifest.episodes,
        "forecasts": _as_json(run.whole),
        "looks": planned_looks_json(manifest),
        "prompts": {
            name: SamplePrompts(manifest, name).text(marked=False) for name in protocol.conditions
        },
        "deviations": [deviation.text for deviation in manifest.deviations],
        "warnings": [*_cap_warnings([run], caps, Spent()), *_reuse_warnings([run])],
        "notes": list(_notes(manifest)),
    }
    if run.left:
        data |= {"reused_calls": run.left.reused_calls, "left_to_pay": _as_json(run.to_pay)}
    return data


def dry_run_rows(runs: Sequence[DryRun]) -> Rows:
    rows = [
        [run.manifest.protocol.name, run.manifest.model, length, *astuple(each)]
        for run in runs
        for length, each in run.to_pay.items()
    ]
    return Rows(["protocol", "model", "length", *_FORECAST_COLUMNS], rows)


def price_page(runs: Mapping[Path, DryRun], caps: Caps, others: Spent) -> Page:
    """A sweep's price. `others` is what the other runs in its folder have spent."""
    rows = [
        [name, whole(amounts["typical"].calls), *(dollars(each.usd) for each in amounts.values())]
        for name, amounts in _with_total(runs).items()
    ]
    scope = "Left to pay" if any(run.left for run in runs.values()) else "The whole sweep"
    title = f"{scope}: {counted(len(runs), 'run')}"
    if all(run.manifest.simulated for run in runs.values()):
        title += " (simulated)"
    note = (
        "Each run is priced from its start, whatever is done already. "
        "`dcf run-study --dry-run` shows prompts."
    )
    table = Table(title, ["run", "typical calls", "least", "typical", "most"], rows)
    return [table, Line(note, "note"), *_remarks(runs.values(), caps, others)]


def price_json(runs: Mapping[Path, DryRun], caps: Caps, others: Spent) -> dict[str, Any]:
    dry_runs = []
    for folder, run in runs.items():
        seed, varied = run.manifest.protocol.seed, run.manifest.varied
        in_sweep = {"folder": str(folder), "seed": seed, "varied": varied}
        dry_runs.append(dry_run_json(run, Caps()) | in_sweep)
    return {
        "dry_runs": dry_runs,
        "total": _as_json(_total(runs.values())),
        "warnings": list(_cap_warnings(runs.values(), caps, others)),
    }


def price_rows(runs: Mapping[Path, DryRun]) -> Rows:
    rows = [
        [name, length, *astuple(each)]
        for name, amounts in _with_total(runs).items()
        for length, each in amounts.items()
    ]
    return Rows(["run", "length", *_FORECAST_COLUMNS], rows)


def _as_json(amounts: Forecasts) -> dict[str, Any]:
    return {length: asdict(each) for length, each in amounts.items()}


def _total(runs: Collection[DryRun]) -> Forecasts:
    lengths = next(iter(runs)).to_pay
    return {length: total_of([run.to_pay[length] for run in runs]) for length in lengths}


def _with_total(runs: Mapping[Path, DryRun]) -> dict[str, Forecasts]:
    by_name = {folder.name: run.to_pay for folder, run in runs.items()}
    return by_name | {"all runs": _total(runs.values())}


def _remarks(runs: Collection[DryRun], caps: Caps, others: Spent) -> Iterator[Line]:
    """The notes and warnings that follow a forecast."""
    if reusable := [run.left.reused_calls for run in runs if run.left]:
        yield Line(
            f"{counted(sum(reusable), 'call')} can be reused. An unchanged agent or stage is "
            "expected to make the calls that it made before. An edited agent may reuse all of them "
            "or none, which only the run can show.",
            "note",
        )
    yield from (Line(f"Warning: {text}", "warning") for text in _reuse_warnings(runs))
    notes = dict.fromkeys(note for run in runs for note in _notes(run.manifest))
    yield from (Line(text, "note") for text in (_HOW_ESTIMATED, *notes))
    yield from (Line(text, "warning") for text in _cap_warnings(runs, caps, others))


def _notes(manifest: Manifest) -> Iterator[str]:
    protocol = manifest.protocol
    if protocol.looks > 1:
        share = manifest.groups()[0].episodes / manifest.episodes
        yield (
            "The forecast is for a run that goes on to its last look. One that ends at the first "
            f"takes about {share:.0%} of the whole run, and `dcf power` gives the expected cost."
        )
    if protocol.agent_files:
        yield "An agent's calls are a guess: one for each reply, and at most its budget of `calls`."
    if protocol.agent_files and protocol.share:
        yield "They are counted as if none were shared, since only the run shows where agents part."
    for name, route in manifest.routes.items():
        yield from (f"{name}: {note}." for note in route.notes)
        if route.price is None:
            yield f"{name}: the price is unknown; give it with --price IN,OUT."


def _reuse_warnings(runs: Collection[DryRun]) -> list[str]:
    return [text for run in runs if run.left for text in run.left.warnings]


def _cap_warnings(runs: Collection[DryRun], caps: Caps, others: Spent) -> Iterator[str]:
    if others.attempts:
        spent = f"{counted(others.attempts, 'call')} and {dollars(others.usd)}"
        yield f"Other runs in the folder have taken {spent}, which count against the caps."
    typical = _total(runs)["typical"]
    for flag, cap, needed in (
        ("--max-calls", caps.max_calls, typical.calls + others.attempts),
        ("--max-cost", caps.max_cost, (typical.usd or 0) + others.usd + others.held),
    ):
        if cap is not None and cap < needed:
            yield f"{flag} {cap:g} is below the typical forecast, so dcf may stop with work left."
