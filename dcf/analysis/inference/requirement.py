"""A gate for CI: what the gated contrasts must show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.reuse import SEEN_BEFORE
from dcf.errors import DcfError, InputError
from dcf.protocol.metrics import is_in_score
from dcf.protocol.schema import Contrast, Protocol, margin_of

_IN_PROTOCOL = "Set `margin` in the protocol, or give run-study --set margin=NUMBER."


def check_protocol(requirement: str | None, protocol: Protocol) -> None:
    """Refuse, before anything is spent, a requirement that the study could never meet."""
    if requirement and len(protocol.conditions) < 2:
        raise InputError("--require needs a contrast. Add a second condition to the protocol.")
    default = protocol.setup.default_metric
    for number, contrast in enumerate(protocol.contrasts or [Contrast(name="", weights={})]):
        margin = margin_of(contrast, protocol.margin, default)
        for gate in _gates(None if number else requirement, contrast.require):
            _check_margin(gate, contrast.metric, margin, _IN_PROTOCOL)


def enforce(requirement: str | None, studies: Sequence[Study]) -> None:
    """Raise DcfError, which exits 1, unless the requirement is met, and the contrasts' own."""
    failures: list[str] = []
    for study in studies:
        place = f" in {study.source}" if len(studies) > 1 else ""
        failures += _failures(requirement, study, place)
    if failures:
        raise DcfError("\n".join(failures))


def enforce_if_asked(requirement: str | None, studies: Sequence[Study]) -> None:
    """Reading a run fails on no requirement of its protocol, unless the reader gives one too."""
    asked = (c for study in studies for c in study.contrasts if c.status == "exploratory")
    if requirement or any(each.require for each in asked):
        enforce(requirement, studies)


class _Gate(NamedTuple):
    requirement: str
    name: str
    """How the user gave it."""


def _gates(by_flag: str | None, own: str | None) -> Iterator[_Gate]:
    if by_flag:
        yield _Gate(by_flag, f"--require {by_flag}")
    if own and own != by_flag:
        yield _Gate(own, f"`require: {own}`")


def _failures(requirement: str | None, study: Study, place: str) -> Iterator[str]:
    # Contrasts that are asked for take the place of the protocol's, and of their requirements.
    is_asked = any(c.gated and c.status == "exploratory" for c in study.contrasts)
    gates = []
    for each in (each for each in study.contrasts if each.gated or not is_asked):
        is_covered = each.gated and not (is_asked and each.require)
        gates += [
            (each, gate) for gate in _gates(requirement if is_covered else None, each.require)
        ]
    if not (requirement or gates):
        return
    first = f"--require {requirement}" if requirement else gates[0][1].name
    yield from (f"{first} is not met{place}: {text}" for text in study.gate_blockers)
    if study.unfinished:
        yield f"{first} is not met: {study.source} is unfinished."
        return
    if not study.contrasts:
        raise InputError(f"--require needs a contrast, and {study.source} has only one condition.")
    cure = _IN_PROTOCOL if study.protocol else "Give one with --margin."
    for contrast, gate in gates:
        _check_margin(gate, contrast.metric, contrast.effective_margin, cure)
        unmet = f"{gate.name} is not met by {contrast.name}{place}."
        met = contrast.met_despite_missing
        if contrast.seen_before:
            yield f"{unmet} {SEEN_BEFORE.text}"
        elif not requirements_shown(contrast)[gate.requirement]:
            yield f"{unmet} {contrast.statement}"
        elif met is not None and gate.requirement not in met:
            yield (
                f"{unmet} It would not be if the missing results had gone against it. Play them "
                "again, or count them with --missing-as SCORE."
            )


def met_by_both(worst: ContrastResult, best: ContrastResult) -> tuple[str, ...]:
    """The requirements that hold with a contrast's missing results at either extreme."""
    shown = requirements_shown(worst)
    shown["equivalent"] &= best.within_margin
    return tuple(name for name, is_shown in shown.items() if is_shown)


def requirements_shown(contrast: ContrastResult) -> dict[str, bool]:
    return {
        "better": contrast.verdict == "better",
        "not-worse": contrast.not_worse,
        "equivalent": contrast.within_margin,
    }


def _check_margin(gate: _Gate, metric: str, margin: float | None, cure: str) -> None:
    if gate.requirement == "better" or margin:
        return
    if not is_in_score(metric):
        cure = (
            f"A contrast in {metric} takes only its own. Give it `margin` in the protocol, or "
            f"write it like --contrast 'b - a ({metric}, margin=0.01)'."
        )
    raise InputError(f"{gate.name} needs a margin. {cure}")
