"""What `share` saved, and where the conditions parted."""

from collections.abc import Iterator, Sequence

from dcf.analysis.parting import first_difference
from dcf.analysis.results import ContrastResult, Study
from dcf.episode.records import Trajectory
from dcf.report.page_parts import Line
from dcf.report.wording import bill, counted
from dcf.store.folder import Run
from dcf.store.split import split_of


def saving_lines(study: Study) -> Iterator[Line]:
    if saved := study.saved:
        yield Line(f"Sharing saved {counted(saved.calls, 'call')} ({bill(saved)}).")


def parting_lines(contrast: ContrastResult) -> Iterator[Line]:
    if not (parting := contrast.parting):
        return
    if not parting.parted:
        where = "They made the same calls, so the change never reached the model."
    elif parting.at_first_call == parting.units:
        where = (
            "All parted at the first call, as a change to the system prompt or the tools makes "
            "them, so sharing saves nothing here, unless later calls are alike."
        )
    else:
        where = f"The median one parted at call {parting.median_call}."
    yield Line(f"The conditions parted in {parting.parted:,} of {parting.units:,} units. {where}")


def unit_parting_lines(run: Run, episodes: Sequence[Trajectory]) -> Iterator[Line]:
    first, *others = episodes
    for other in others if run.manifest.protocol.share else ():
        pair = f"{first.condition} and {other.condition}"
        if split := split_of([first, other], run.journal.calls):
            shared = counted(split.in_common, "call")
            yield Line(f"{pair} share {shared}; then {first_difference(split, run)}.")
        else:
            yield Line(f"{pair} share every call.")
