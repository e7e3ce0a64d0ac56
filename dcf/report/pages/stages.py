"""What each stage did, as a table."""

from collections.abc import Sequence

from dcf.analysis.results import Study
from dcf.report.page_parts import Table
from dcf.report.wording import dollars, whole


def stage_table(study: Study, title: str, counts: Sequence[str]) -> list[Table]:
    """`counts` name the fields of a stage's record that are shown before its spend."""
    columns = [*counts, "calls", "tokens"]
    rows = [
        [f"{condition}: {name}", *(whole(getattr(stage, c)) for c in columns), dollars(stage.usd)]
        for condition, result in study.conditions.items()
        for name, stage in result.stages.items()
    ]
    return [Table(title, ["stage", *columns, "cost"], rows)] if rows else []
