"""Agents' tools and failures, and watched text, as a table."""

from dcf.analysis.results import Study
from dcf.report.page_parts import Page, Table
from dcf.report.wording import fraction, words


def traffic_table(study: Study) -> Page:
    rows = []
    for name, condition in study.conditions.items():
        if traffic := condition.traffic:
            for tool, rate in traffic.invocation.items():
                rows.append([name, f"{tool} offered", f"{rate.of} of {traffic.episodes}"])
                rows.append([name, f"{tool} invoked", fraction(rate)])
            rows += [[name, f"{key} delivered", fraction(r)] for key, r in traffic.delivery.items()]
            if failures := traffic.failures:
                causes = ", ".join(f"{n} by {words(why)}" for why, n in failures.reasons.items())
                rows.append(
                    [name, "agent failed" + (causes and f" ({causes})"), fraction(failures)]
                )
    header = ["condition", "in the traffic", "episodes"]
    return [Table("Invocation and delivery", header, rows, text_columns=(0, 1))] if rows else []
