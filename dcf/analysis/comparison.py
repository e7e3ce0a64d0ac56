"""Several runs side by side, grouped by design and never pooled."""

from collections.abc import Sequence

from dcf.analysis.comparison_results import ComparedRun, Comparison
from dcf.analysis.heterogeneity import Member, heterogeneity_of
from dcf.analysis.looks import at_first_look
from dcf.analysis.repricing import GivenPrices
from dcf.analysis.run_findings import findings_of_run
from dcf.store.folder import Run
from dcf.store.manifest import Manifest


def compare_runs(
    runs: Sequence[Run], contrasts: Sequence[str] = (), prices: GivenPrices | None = None
) -> Comparison:
    members = [Member(findings_of_run(run, prices), contrasts) for run in runs]
    names = _design_names([run.manifest for run in runs])
    designs: dict[str, list[Member]] = {}
    for name, run, member in zip(names, runs, members, strict=True):
        # Runs that ended at different looks differ by that alone, which the test would find.
        tested = (
            Member(findings_of_run(at_first_look(run), prices), contrasts)
            if member.study.looks and names.count(name) > 1
            else member
        )
        designs.setdefault(name, []).append(tested)
    return Comparison(
        studies=tuple(member.study for member in members),
        runs=tuple(map(_compared, names, members)),
        heterogeneity=tuple(
            test for name, own in designs.items() for test in heterogeneity_of(name, own)
        ),
    )


def _design_names(manifests: Sequence[Manifest]) -> list[str]:
    """The protocol's name, numbered where designs share it."""
    keys = [
        (m.protocol.name, m.variation.design if m.variation else m.protocol.design_hash)
        for m in manifests
    ]
    names = []
    for name, design in keys:
        namesakes = [other for each, other in dict.fromkeys(keys) if each == name]
        number = namesakes.index(design) + 1
        names.append(f"{name} (design {number})" if len(namesakes) > 1 else name)
    return names


def _compared(design: str, member: Member) -> ComparedRun:
    manifest = member.manifest
    varied = manifest.variation.deviations if manifest.variation else ()
    others = (each.text for each in manifest.deviations if each.setting != "seed")
    return ComparedRun(
        source=member.study.source,
        design=design,
        seed=manifest.protocol.seed,
        varied=manifest.varied,
        deviations=tuple(text for text in others if text not in varied),
    )
