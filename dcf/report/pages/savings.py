"""What `share` and `--reuse` saved, and where the conditions parted."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.traffic.parting import first_difference
from dcf.analysis.units import units_of
from dcf.episode.records import Trajectory
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.tool_chains import action_sentences
from dcf.report.wording import bill, counted, listed, unit_after
from dcf.run.stored.left_to_pay import LeftToPay
from dcf.store.folder import Run
from dcf.store.split import split_of


def sharing_sentences(protocol: Protocol) -> Iterator[str]:
    for group in protocol.fork_groups():
        yield f"The conditions {listed(group)} shared the draft of each unit's first decision."
    if protocol.share:
        yield (
            "Within a unit, conditions got the same replies for as long as they made the same "
            "requests, and a shared call counts in the spend of each."
        )


def sharing_page(study: Study, protocol: Protocol) -> Page:
    """What the conditions shared, and where each contrast's conditions parted."""
    page: Page = [*map(Line, sharing_sentences(protocol)), *saving_lines(study)]
    rows = [
        [
            contrast.name,
            f"{p.parted:,} of {p.units:,}",
            f"{p.at_first_call:,}",
            str(p.median_call or "n/a"),
        ]
        for contrast in study.contrasts
        if (p := contrast.parting)
    ]
    header = ["contrast", "units that parted", "at the first call", "median call of parting"]
    return [*page, Table("Where the conditions parted", header, rows)] if rows else page


def saving_lines(study: Study) -> Iterator[Line]:
    if saved := study.saved:
        yield Line(f"Sharing saved {counted(saved.calls, 'call')} ({bill(saved)}).")


def parting_lines(contrast: ContrastResult, study: Study) -> Iterator[Line]:
    if not (parting := contrast.parting):
        return
    if not parting.parted:
        where = "They made the same calls, so the change never reached the model."
    elif parting.at_first_call == parting.units:
        where = (
            "All parted at the first call, as a change to the system prompt, the tools, the "
            "model or its settings makes them. Sharing then saves only later calls that are alike."
        )
    else:
        where = f"The median one parted at call {parting.median_call}."
    yield Line(f"The conditions parted in {parting.parted:,} of {parting.units:,} units. {where}")
    if (effect := parting.effect) and parting.parted < parting.units:
        units = units_of(study)
        interval = f" {units.span(effect.calibrated)}" if effect.calibrated else ""
        figure = f"{units.difference(effect.estimate)}{interval}{unit_after(study)}"
        yield Line(f"Among those, the difference is {figure}.")
    yield from map(Line, action_sentences(parting.next_action))


def unit_parting_lines(run: Run, episodes: Sequence[Trajectory]) -> Iterator[Line]:
    first, *others = episodes
    for other in others if run.manifest.protocol.share else ():
        pair = f"{first.condition} and {other.condition}"
        if split := split_of([first, other], run.journal.calls):
            shared = counted(split.in_common, "call")
            yield Line(f"{pair} share {shared}; then {first_difference(split, run)}.")
        else:
            yield Line(f"{pair} share every call.")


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
