"""What went on in the episodes: each stage's work, and an agent's tools and failures."""

from collections.abc import Iterator, Sequence

from dcf.analysis.results import Rate, Study, Traffic
from dcf.analysis.traffic.tools import tool_use, traffic_of
from dcf.episode.records import Trajectory
from dcf.report.page_parts import Cell, EpisodeFilter, Page, Table
from dcf.report.wording import dollars, fraction, whole, words
from dcf.store.folder import Run


def traffic_table(study: Study) -> Page:
    rows: list[list[str]] = []
    links: dict[Cell, EpisodeFilter] = {}
    for name, condition in study.conditions.items():
        for label, rate in _rates(condition.traffic):
            causes = ", ".join(f"{n} by {words(why)}" for why, n in rate.reasons.items())
            if rate.count:
                links[len(rows), 2] = EpisodeFilter(name, traffic=label)
            rows.append([name, label + (causes and f" ({causes})"), fraction(rate)])
    header = ["condition", "in the traffic", "episodes"]
    return [Table("Invocation and delivery", header, rows, (0, 1), links)] if rows else []


def traffic_labels(trajectory: Trajectory, run: Run) -> list[str]:
    """The rows of that table which count this episode."""
    condition = run.manifest.protocol.conditions[trajectory.condition]
    if not condition.has_traffic:
        return []
    traffic = traffic_of([trajectory], [tool_use(trajectory, run)], condition, run)
    return [label for label, rate in _rates(traffic) if rate.count]


def _rates(traffic: Traffic | None) -> Iterator[tuple[str, Rate]]:
    if not traffic:
        return
    for tool, rate in traffic.invocation.items():
        yield f"{tool} offered", Rate(count=rate.of, of=traffic.episodes)
        yield f"{tool} invoked", rate
    for watch, rate in traffic.delivery.items():
        yield f"{watch} delivered", rate
    if traffic.failures:
        yield "agent failed", traffic.failures


def stage_table(study: Study, title: str, counts: Sequence[str]) -> list[Table]:
    """`counts` name the fields of a stage's record that are shown before its spend."""
    columns = [*counts, "calls", "tokens"]
    rows = [
        [f"{condition}: {name}", *(whole(getattr(stage, c)) for c in columns), dollars(stage.usd)]
        for condition, result in study.conditions.items()
        for name, stage in result.stages.items()
    ]
    return [Table(title, ["stage", *columns, "cost"], rows)] if rows else []
