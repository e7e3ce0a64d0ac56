"""A gate for CI: what the first contrast must show."""

from dcf.analysis.results import Study
from dcf.analysis.spend import SPENDS
from dcf.errors import DcfError, InputError
from dcf.protocol.schema import Protocol

_IN_PROTOCOL = "Set `margin` in the protocol, or give run-study --set margin=NUMBER."


def check_protocol(requirement: str, protocol: Protocol) -> None:
    """Refuses, before anything is spent, a requirement that the study could never meet."""
    if len(protocol.conditions) < 2:
        raise InputError("--require needs a contrast. Add a second condition to the protocol.")
    metric = protocol.contrasts[0].metric if protocol.contrasts else "score"
    _check_margin(requirement, metric, protocol.margin, _IN_PROTOCOL)


def enforce(requirement: str, study: Study) -> None:
    """Raises DcfError, which exits 1, unless the study shows it."""
    if study.unfinished:
        raise DcfError(f"--require {requirement} is not met: {study.source} is unfinished.")
    if not study.contrasts:
        raise InputError(f"--require needs a contrast, and {study.source} has only one condition.")
    first = study.contrasts[0]
    cure = _IN_PROTOCOL if study.protocol else "Give one with --margin."
    _check_margin(requirement, first.metric, study.margin, cure)
    shown = {
        "better": first.verdict == "better",
        "not-worse": first.not_worse,
        "equivalent": first.within_margin,
    }
    if not shown[requirement]:
        raise DcfError(f"--require {requirement} is not met by {first.name}. {first.statement}")


def _check_margin(requirement: str, metric: str, margin: float | None, cure: str) -> None:
    if requirement != "better" and metric in SPENDS:
        raise InputError(
            f"--require {requirement} needs a margin, and the first contrast is in {metric}, which "
            "takes none. Put a contrast in score first, or require better."
        )
    if requirement != "better" and margin is None:
        raise InputError(f"--require {requirement} needs a margin. {cure}")
