"""The rule that the runner is handed for a look. Every run imports this, so it imports little."""

from typing import TYPE_CHECKING

from dcf.store.folder import Run

if TYPE_CHECKING:
    from dcf.analysis.results import Inference


def ends_the_study(run: Run) -> bool:
    from dcf.analysis.contrasts import contrast_result
    from dcf.analysis.run_findings import findings_of_run

    findings, primary = findings_of_run(run), run.manifest.protocol.contrasts[0]
    return is_settled(contrast_result(findings.sample, primary, "primary", findings.rules))


def is_settled(primary: "Inference") -> bool:
    """A fragile verdict is just what rare losses give by chance, so it ends no study by itself."""
    return primary.within_margin or (primary.verdict != "inconclusive" and not primary.fragile)
