"""What the analysis asks of a kind of task. Every command imports this, so it imports little."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from dcf.analysis.export import Export
    from dcf.analysis.run_findings import RunFindings
    from dcf.analysis.spend import Prices
    from dcf.protocol.schema import Protocol
    from dcf.store.folder import Run
    from dcf.store.manifest import Manifest

TableName = Literal["episodes", "decisions"]


@dataclass(frozen=True)
class Scale:
    """What is known of a protocol's scores before any is played."""

    rare_loss: float | None = None
    item_range: tuple[float, float] | None = None
    """The lowest and the highest score, where the sample is items."""
    is_clustered: bool = False
    assumption: str = ""
    """What a forecast of calls takes play to be like, as in "with one test an episode"."""


class AnalysedKind:
    """The plain analysis, over blocks. A kind of task inherits this to bring its own."""

    def findings(self, run: "Run", prices: "Prices") -> "RunFindings":
        from dcf.analysis.run_findings import RunFindings

        return RunFindings(run, prices)

    def export(self, run: "Run", table: TableName) -> "Export":
        from dcf.analysis.export import plain_export

        return plain_export(run, table)

    def scale(self, manifest: "Manifest") -> Scale:
        return Scale()


def analysed_kind(protocol: "Protocol") -> AnalysedKind:
    analysis: AnalysedKind = resolve_name(protocol.kind.analysis)()
    return analysis
