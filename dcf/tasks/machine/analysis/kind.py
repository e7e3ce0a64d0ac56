"""What this kind of task hands to the analysis. Its modules load only when they are needed."""

from typing import TYPE_CHECKING

from dcf.analysis.kind import AnalysedKind, Scale, TableName
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.baselines import baseline_scores, rare_loss
from dcf.tasks.machine.solver import solve
from dcf.tasks.machine.task import machine_of

if TYPE_CHECKING:
    from dcf.analysis.export import Export
    from dcf.analysis.run_findings import RunFindings
    from dcf.analysis.spend import Prices


class MachineAnalysis(AnalysedKind):
    def findings(self, run: Run, prices: "Prices") -> "RunFindings":
        from dcf.tasks.machine.analysis.findings import MachineFindings

        return MachineFindings(run, prices)

    def export(self, run: Run, table: TableName) -> "Export":
        from dcf.tasks.machine.analysis.export import machine_export

        return machine_export(run, table)

    def scale(self, manifest: Manifest) -> Scale:
        baselines = baseline_scores(solve(machine_of(manifest).environment(1)))
        return Scale(rare_loss(baselines, manifest.units), assumption="with one test an episode")
