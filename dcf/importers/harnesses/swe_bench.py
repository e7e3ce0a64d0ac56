"""The report that SWE-bench's evaluation writes."""

from pathlib import Path

from dcf.episode.messages import Json
from dcf.importers.sheet import Origin, Results
from dcf.notices import Notice


def is_report(first: Json) -> bool:
    return {"resolved_ids", "unresolved_ids"} <= first.keys()


def read_report(path: Path, report: Json) -> Results:
    # `submitted_ids` may also list predictions that were left out of the evaluation.
    lists = ("unresolved_ids", "empty_patch_ids", "error_ids")
    scores = {item: 0 for name in lists for item in report.get(name, ())}
    scores |= dict.fromkeys(report["resolved_ids"], 1)
    reasons = report.get("failure_reasons", {})
    faults = {
        item: reasons.get(item, "an infrastructure failure")
        for item in report.get("infra_failure_ids", ())
    }
    rows = [
        {"id": item, "score": scores.get(item), "error": faults.get(item)}
        for item in sorted({*scores, *faults})
    ]
    if not (unsubmitted := report.get("incomplete_ids")):
        return rows, Origin()
    text = (
        f"{path.name} has no prediction for {len(unsubmitted):,} instance(s), so it has no row for "
        "them. A leaderboard counts them as unresolved."
    )
    return rows, Origin(notices=(Notice("not-submitted", "warning", text),))
