"""A gate for CI: what the gated contrasts must show."""

from collections.abc import Iterator, Sequence

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.reuse import SEEN_BEFORE
from dcf.analysis.spend import SPENDS
from dcf.errors import DcfError, InputError
from dcf.protocol.schema import Protocol

_IN_PROTOCOL = "Set `margin` in the protocol, or give run-study --set margin=NUMBER."


def check_protocol(requirement: str, protocol: Protocol) -> None:
    """Refuse, before anything is spent, a requirement that the study could never meet."""
    if len(protocol.conditions) < 2:
        raise InputError("--require needs a contrast. Add a second condition to the protocol.")
    metric = protocol.contrasts[0].metric if protocol.contrasts else "score"
    _check_margin(requirement, metric, protocol.margin, _IN_PROTOCOL)


def enforce(requirement: str, studies: Sequence[Study]) -> None:
    """Raise DcfError, which exits 1, unless every study meets the requirement."""
    failures = []
    for study in studies:
        place = f" in {study.source}" if len(studies) > 1 else ""
        for failure in _failures(requirement, study, place):
            failures.append(f"--require {requirement} is not met{failure}")
    if failures:
        raise DcfError("\n".join(failures))


def _failures(requirement: str, study: Study, place: str) -> Iterator[str]:
    yield from (f"{place}: {text}" for text in study.gate_blockers)
    if study.unfinished:
        yield f": {study.source} is unfinished."
        return
    if not study.contrasts:
        raise InputError(f"--require needs a contrast, and {study.source} has only one condition.")
    cure = _IN_PROTOCOL if study.protocol else "Give one with --margin."
    for contrast in (each for each in study.contrasts if each.gated):
        _check_margin(requirement, contrast.metric, study.margin, cure)
        if contrast.seen_before:
            yield f" by {contrast.name}{place}. {SEEN_BEFORE.text}"
        elif not _shown(contrast)[requirement]:
            yield f" by {contrast.name}{place}. {contrast.statement}"
        elif (met := contrast.met_despite_missing) is not None and requirement not in met:
            yield (
                f" by {contrast.name}{place}. It would not be if the missing results had gone "
                "against it. Play them again, or count them with --missing-as SCORE."
            )


def met_by_both(worst: ContrastResult, best: ContrastResult) -> tuple[str, ...]:
    """The requirements that hold with a contrast's missing results at either extreme."""
    shown = _shown(worst)
    shown["equivalent"] &= best.within_margin
    return tuple(name for name, is_shown in shown.items() if is_shown)


def _shown(contrast: ContrastResult) -> dict[str, bool]:
    return {
        "better": contrast.verdict == "better",
        "not-worse": contrast.not_worse,
        "equivalent": contrast.within_margin,
    }


def _check_margin(requirement: str, metric: str, margin: float | None, cure: str) -> None:
    if requirement != "better" and metric in SPENDS:
        raise InputError(
            f"--require {requirement} needs a margin, and it covers a contrast in {metric}, "
            "which takes none. Require better, or gate a contrast in score: put it first in the "
            "protocol, or name only such contrasts with --contrast."
        )
    if requirement != "better" and margin is None:
        raise InputError(f"--require {requirement} needs a margin. {cure}")
