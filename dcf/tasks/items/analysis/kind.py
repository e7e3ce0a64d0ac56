"""What this kind of task hands to the analysis. Its modules load only when they are needed."""

from typing import TYPE_CHECKING

from dcf.analysis.kind import AnalysedKind, Scale, TableName
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.settings import settings_of

if TYPE_CHECKING:
    from dcf.analysis.export import Export
    from dcf.analysis.run_findings import RunFindings
    from dcf.analysis.spend import Prices


class ItemAnalysis(AnalysedKind):
    def findings(self, run: Run, prices: "Prices") -> "RunFindings":
        from dcf.tasks.items.analysis.findings import ItemFindings

        return ItemFindings(run, prices)

    def export(self, run: Run, table: TableName) -> "Export":
        from dcf.tasks.items.analysis.episodes import item_export

        return item_export(run, table)

    def scale(self, manifest: Manifest) -> Scale:
        task = settings_of(manifest.protocol)
        return Scale(item_range=task.range, is_clustered=bool(task.cluster))
