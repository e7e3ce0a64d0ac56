"""What went on in the episodes: each stage's work, and an agent's tools and failures."""

from collections.abc import Sequence

from dcf.analysis.results import Study
from dcf.report.page_parts import Page, Table
from dcf.report.wording import dollars, fraction, whole, words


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


def stage_table(study: Study, title: str, counts: Sequence[str]) -> list[Table]:
    """`counts` name the fields of a stage's record that are shown before its spend."""
    columns = [*counts, "calls", "tokens"]
    rows = [
        [f"{condition}: {name}", *(whole(getattr(stage, c)) for c in columns), dollars(stage.usd)]
        for condition, result in study.conditions.items()
        for name, stage in result.stages.items()
    ]
    return [Table(title, ["stage", *columns, "cost"], rows)] if rows else []
