"""What `share` and `--reuse` saved, and where the conditions parted."""

from collections.abc import Iterator, Sequence

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.traffic.parting import first_difference
from dcf.analysis.units import units_of
from dcf.episode.records import Trajectory
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.traffic import action_sentences
from dcf.report.wording import bill, counted, listed, unit_after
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
    rows = []
    for contrast in study.contrasts:
        if parting := contrast.parting:
            counts = f"{parting.parted:,} of {parting.units:,}", f"{parting.at_first_call:,}"
            rows.append([contrast.name, *counts, str(parting.median_call or "n/a")])
    header = ["contrast", "units that parted", "at the first call", "median call of parting"]
    return [*page, Table("Where the conditions parted", header, rows)] if rows else page


def saving_lines(study: Study) -> list[Line]:
    if not study.saved:
        return []
    return [Line(f"Sharing saved {counted(study.saved.calls, 'call')} ({bill(study.saved)}).")]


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
    if not run.manifest.protocol.share:
        return
    first, *others = episodes
    for other in others:
        pair = f"{first.condition} and {other.condition}"
        if split := split_of([first, other], run.journal.calls):
            shared = counted(split.in_common, "call")
            yield Line(f"{pair} share {shared}; then {first_difference(split, run)}.")
        else:
            yield Line(f"{pair} share every call.")


def reuse_lines(study: Study) -> list[Line]:
    if not (study.spent and study.spent.reused_calls):
        return []
    text = (
        f"Reused from earlier runs: {counted(study.spent.reused_calls, 'more call')}. They count "
        f"in the conditions' spend, and with them the cost is {bill(study.as_if_paid)}."
    )
    return [Line(text)]
