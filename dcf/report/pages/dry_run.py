"""What a run would send, and what it would take."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from dcf.report.page_parts import Line, Page, Table, dollars, whole
from dcf.report.pages.design import conversation, design_page
from dcf.run.caps import Caps
from dcf.run.forecast import CHARACTERS_A_TOKEN, REPLY_TOKENS, Forecast, forecasts
from dcf.store.manifest import Manifest

_LENGTHS = {
    "shortest": "least: acts at once",
    "typical": "one test, then acts",
    "longest": "most: every budget, retry and token",
}
_ON_ITEMS = {
    "shortest": "least: short, and no stage is needed twice",
    "typical": "is of the usual length",
    "longest": "most: every stage, round and token",
}


def dry_run_page(manifest: Manifest, caps: Caps) -> Page:
    page: Page = []
    for name in manifest.protocol.conditions:
        page += [Line(f"Prompts of {name}, in a sample episode", "heading")]
        page += [Line(conversation(manifest, name), "verbatim")]
    page += design_page(manifest)
    rows = [
        [
            (_ON_ITEMS if getattr(manifest.protocol.setup, "task", None) else _LENGTHS)[length],
            *map(whole, (e.calls, e.input_tokens, e.output_tokens)),
            dollars(e.usd),
        ]
        for length, e in forecasts(manifest).items()
    ]
    header = ["if every episode", "calls", "tokens in", "tokens out", "cost"]
    page.append(Table(f"The whole run on {manifest.model}", header, rows))
    page.append(
        Line(
            f"Tokens are estimated at {CHARACTERS_A_TOKEN} characters each, with replies of "
            f"{REPLY_TOKENS['shortest']}, {REPLY_TOKENS['typical']} and max_tokens. Thinking can "
            "make replies far longer than the middle row. No call was made.",
            "note",
        )
    )
    page += [Line(text, "note") for text in _notes(manifest)]
    return page + [Line(text, "warning") for text in _tight_caps(manifest, caps)]


def dry_run_json(manifest: Manifest, caps: Caps) -> dict[str, Any]:
    protocol = manifest.protocol
    return {
        "protocol": protocol.name,
        "protocol_hash": protocol.hash,
        "model": manifest.model,
        "simulated": manifest.simulated,
        "episodes": manifest.episodes,
        "forecasts": {length: asdict(each) for length, each in forecasts(manifest).items()},
        "prompts": {name: conversation(manifest, name) for name in protocol.conditions},
        "deviations": [deviation.text for deviation in manifest.deviations],
        "warnings": list(_tight_caps(manifest, caps)),
        "notes": list(_notes(manifest)),
    }


def dry_run_rows(manifests: Sequence[Manifest]) -> tuple[list[str], list[list[Any]]]:
    rows = [
        [manifest.protocol.name, manifest.model, length, *asdict(each).values()]
        for manifest in manifests
        for length, each in forecasts(manifest).items()
    ]
    return ["protocol", "model", "length", *(field.name for field in fields(Forecast))], rows


def _notes(manifest: Manifest) -> Iterator[str]:
    if manifest.protocol.agent_files:
        yield "An agent's calls are a guess: one for each reply, and at most its budget of `calls`."
    for name, route in manifest.routes.items():
        yield from (f"{name}: {note}." for note in route.notes)
        if route.price is None:
            yield f"{name}: the price is unknown; give it with --price IN,OUT."


def _tight_caps(manifest: Manifest, caps: Caps) -> Iterator[str]:
    if caps.max_calls is None and caps.max_cost is None:
        return
    typical = forecasts(manifest)["typical"]
    for flag, cap, needed in (
        ("--max-calls", caps.max_calls, typical.calls),
        ("--max-cost", caps.max_cost, typical.usd),
    ):
        if cap is not None and needed is not None and cap < needed:
            yield f"{flag} {cap:g} is below the middle row, so the run may stop with work left."
