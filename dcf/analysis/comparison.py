"""Several runs side by side, grouped by design and never pooled."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dcf.analysis.inference.sample import at_first_look
from dcf.analysis.results import ComparedRun, Comparison, ContrastResult, Heterogeneity
from dcf.analysis.spend import GivenPrices
from dcf.analysis.study import study_of
from dcf.analysis.task_analysis import TaskAnalysis, findings_of_run
from dcf.notices import Notice
from dcf.options import Scope
from dcf.stats.across import p_of_any_gap
from dcf.stats.intervals import ALPHA
from dcf.store.folder import Run
from dcf.store.manifest import Manifest


class Member:
    """One of the runs that are compared."""

    def __init__(self, findings: TaskAnalysis, contrasts: Sequence[str]) -> None:
        self.study, self.manifest = study_of(findings, contrasts), findings.run.manifest
        self.replicate, self.drawn = findings.sample.replicate, findings.drawn()
        varied = (f"{key}={value}" for key, value in self.manifest.varied.items())
        self.label = " at ".join([self.manifest.model, *varied])

    def contrast(self, name: str) -> ContrastResult | None:
        return next((each for each in self.study.contrasts if each.name == name), None)


def compare_runs(
    runs: Sequence[Run],
    contrasts: Sequence[str] = (),
    prices: GivenPrices | None = None,
    scope: Scope | None = None,
    labels: Sequence[Path] = (),
) -> Comparison:
    members = [Member(findings_of_run(run, prices, scope, labels), contrasts) for run in runs]
    names = _design_names([run.manifest for run in runs])
    designs: dict[str, list[Member]] = {}
    for name, run, member in zip(names, runs, members, strict=True):
        # Runs that ended at different looks differ by that alone, which the test would find.
        tested = member
        if member.study.looks and names.count(name) > 1:
            tested = Member(findings_of_run(at_first_look(run), prices, scope), contrasts)
        designs.setdefault(name, []).append(tested)
    return Comparison(
        studies=tuple(member.study for member in members),
        runs=tuple(map(_compared, names, members)),
        heterogeneity=tuple(_tests_across_runs(designs)),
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


def _tests_across_runs(designs: Mapping[str, Sequence[Member]]) -> Iterator[Heterogeneity]:
    for design, members in designs.items():
        if len(members) > 1:
            contrasts = {c.name: c for member in members for c in member.study.contrasts}
            yield from (_of_contrast(design, each, members) for each in contrasts.values())


def _of_contrast(design: str, contrast: ContrastResult, members: Sequence[Member]) -> Heterogeneity:
    name, replicate = contrast.name, members[0].replicate
    reasons = [(each, _obstacle(each, name, replicate)) for each in members]
    tested = [each for each, reason in reasons if not reason]
    is_paired = _share_replicates(tested or members)
    results = filter(None, (each.contrast(name) for each in tested))
    effects = [(np.array(each.differences), each.worst) for each in results]
    p_value = p_of_any_gap(effects, is_paired) if len(tested) > 1 else None
    left_out = [
        Notice("left-out-of-test", "warning", f"{each.label} is not in the test: {why}.", name)
        for each, why in reasons
        if why
    ]
    return Heterogeneity(
        design=design,
        contrast=name,
        metric=contrast.metric,
        simulated=any(each.study.simulated for each in tested or members),
        sources=tuple(each.study.source for each in tested),
        left_out={each.study.source: reason for each, reason in reasons if reason},
        method="paired" if is_paired else "unpaired",
        replicate=replicate,
        p_value=p_value,
        statement=_statement(p_value, len(tested)),
        notices=(*left_out, *_warnings(tested, name, replicate, is_paired)),
    )


def _obstacle(member: Member, name: str, replicate: str) -> str | None:
    study, contrast = member.study, member.contrast(name)
    if study.items is not None and study.items < member.manifest.units and not study.looks:
        return "it has not played every item"
    if not contrast or len(contrast.differences) < 2:
        return f"it has no result in two {replicate}s or more"
    return None


def _share_replicates(members: Sequence[Member]) -> bool:
    return all(each.drawn and each.drawn == members[0].drawn for each in members)


def _warnings(
    tested: Sequence[Member], name: str, replicate: str, is_paired: bool
) -> Iterator[Notice]:
    seeds = [each.manifest.protocol.seed for each in tested]
    if len(set(seeds)) < len(seeds):
        text = (
            "Some of these runs share a seed, which correlates their results, so the p value may "
            "be wrong. `dcf sweep` gives each run its own."
        )
        yield Notice("shared-seed", "warning", text, name)
    if len(tested) < 2:
        return
    if not is_paired and any(each.drawn for each in tested):
        text = (
            f"The runs do not all have the same {replicate}s, so the test is not paired. "
            "Any that they share make it miss differences more often."
        )
        yield Notice("unpaired-test", "warning", text, name)
    if any(each.study.looks for each in tested):
        text = (
            "Of a run with looks, the test uses only the first group, since the results decided "
            "how much more was played. It therefore misses differences more often."
        )
        yield Notice("first-look-only", "warning", text, name)
    if any(each.study.unfinished and not each.study.looks for each in tested):
        yield Notice("unfinished", "warning", "The test includes a run that is unfinished.", name)


def _statement(p_value: float | None, runs: int) -> str:
    if p_value is None:
        return "No test: fewer than two runs can be in it."
    if p_value < ALPHA:
        return f"The effect differs between the {runs} runs."
    return f"No difference between the {runs} runs is shown, which does not show that they agree."
