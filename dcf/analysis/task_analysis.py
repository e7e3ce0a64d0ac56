"""The analysis of one run, which each kind of task completes. Runs are never pooled."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, TypedDict

from dcf.analysis.calls import (
    call_notices,
    invalid_reply_caveats,
    invalid_reply_warnings,
    reply_rates,
    served_models,
)
from dcf.analysis.inference.asked import metrics_named
from dcf.analysis.inference.contrasts import Rules, spend_behind
from dcf.analysis.inference.equal_spend import idle_votes, resamplers, vote_sizes
from dcf.analysis.inference.sample import Measure, Sample, alpha_of, complete_blocks, looks_of
from dcf.analysis.inference.uncertainty import score_interval
from dcf.analysis.own_cache.episodes import episode_calls
from dcf.analysis.planted import has_no_effect
from dcf.analysis.results import (
    Agreement,
    ConditionResult,
    ContrastResult,
    Diagnostics,
    Estimate,
    FileChain,
    Inference,
    NoRoom,
    Rate,
    Readings,
    StageChain,
    Study,
    Subgroup,
    ToolChain,
    Usage,
    WithoutForfeits,
)
from dcf.analysis.reuse import prior_knowledge_of
from dcf.analysis.spend import (
    GivenPrices,
    Prices,
    own_code,
    paid_in,
    prices_for,
    repriced,
    repricing_warnings,
    seconds_of,
    uncounted_notes,
    unseen_calls,
    usage_by_model,
    usage_of,
)
from dcf.analysis.study import Findings, SharedFields, study_of, unfinished_notice
from dcf.analysis.traffic.chains import tool_chains
from dcf.analysis.traffic.files import RunFiles
from dcf.analysis.traffic.parting import PairedUnits, parting_of, saved_by_sharing
from dcf.analysis.traffic.tools import RunTraffic, traffic_rates
from dcf.episode.calls import PROBE
from dcf.episode.records import Trajectory
from dcf.errors import InputError
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import COSTS, SCORES, SPENDS, Outcome, is_a_detail
from dcf.protocol.schema import Contrast, Protocol
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.store.manifest import Manifest

TableName = Literal["episodes", "decisions"]
Row = dict[str, Any]
NO_JUDGE = "Labels check a judge, and no judge scored this run."


@dataclass(frozen=True)
class Export:
    """One of a run's tables."""

    rows: Sequence[Row]
    columns: Sequence[str]
    """The first columns, in order. Any others that the rows hold follow these."""
    counts: Sequence[str] = ()
    """The columns of whole numbers, some of which may be missing."""


@dataclass(frozen=True)
class Scale:
    """What is known of a protocol's scores before any is played."""

    rare_loss: float | None = None
    item_range: tuple[float, float] | None = None
    """The lowest and the highest score, where the sample is items."""
    is_clustered: bool = False
    assumption: str = ""
    """What a forecast of calls takes play to be like, as in "with one test an episode"."""


class StudyFields(TypedDict, total=False):
    """The fields of a study that a kind of task may fill in."""

    environment: str
    baselines: dict[str, float]
    depths: dict[str, int | None]
    judging: Usage | None


class ConditionFields(TypedDict, total=False):
    """The fields of a condition's result that a kind of task may fill in."""

    score: float
    stages: dict[str, StageChain]
    adjusted_score: float
    diagnostics: Diagnostics
    configurations: dict[str, Diagnostics]
    readings: Readings | None


class ContrastFields(TypedDict, total=False):
    """The fields of a contrast's result that a kind of task may fill in."""

    other_score: Inference
    regret_difference: dict[str, Estimate]
    without_forfeits: WithoutForfeits | None
    by_field: dict[str, dict[str, Subgroup]]


class TaskAnalysis(Findings):
    """What a run brings to its study. Each kind of task has one subclass."""

    trajectories: Sequence[Trajectory]
    """The episodes that count, by block, case and condition. A subclass sets them first."""

    def __init__(self, run: Run, prices: Prices, scope: Scope | None) -> None:
        """`prices` are those at which the run has been repriced. `scope` replaces its own."""
        self.run, self.protocol, self._prices = run, run.manifest.protocol, prices
        self.blocks = len(complete_blocks(self.trajectories, run.manifest))
        self.is_unfinished = len(run.trajectories) < run.manifest.episodes
        self.looks, self.planned_scope = looks_of(run), self.protocol.scope
        episodes = {name: self.under(name) for name in self.protocol.conditions}
        self.traffic, self.files = RunTraffic(run, episodes), RunFiles(run, episodes)
        self.sample = replace(self._with_outcomes(self.sampled()), alpha=alpha_of(self.looks))
        if self.sample.scope:
            self.sample = replace(self.sample, scope=scope or self.protocol.scope)
        self.agreements: dict[str, Agreement] = {}
        unheard = list(self.files.idle())
        self.blockers = (*self.traffic.blockers, *(notice for _, notice in unheard))
        self.rules = Rules(
            margin=self.protocol.margin,
            resamplers=resamplers(self.protocol.conditions),
            idle_votes=idle_votes(run),
            idle_interventions=dict(unheard) | self.traffic.idle,
            default_metric=self.protocol.setup.default_metric,
        )
        if run.manifest.seen_runs:
            self.prior_knowledge = [prior_knowledge_of(run, self.trajectories)]

    @staticmethod
    @abstractmethod
    def scale(manifest: Manifest) -> Scale: ...

    @staticmethod
    @abstractmethod
    def export(run: Run, table: TableName) -> Export: ...

    @abstractmethod
    def weights(self) -> Sequence[float]:
        """A weight for each episode that counts, in proportion to its part in the score."""

    @abstractmethod
    def sampled(self) -> Sample: ...

    @abstractmethod
    def drawn(self) -> Sequence[object]:
        """What each replicate was played on, where that differs between replicates."""

    @abstractmethod
    def rates(self) -> dict[str, Rate]: ...

    @abstractmethod
    def study_fields(self) -> StudyFields: ...

    @abstractmethod
    def condition_fields(self, name: str) -> ConditionFields: ...

    @abstractmethod
    def contrast_fields(self, result: ContrastResult) -> ContrastFields: ...

    @abstractmethod
    def task_caveats(self, result: ContrastResult) -> Iterable[Notice]: ...

    @abstractmethod
    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterable[Notice]: ...

    @abstractmethod
    def shaped(self, values: Sequence[float]) -> Values:
        """A value for each episode that counts, as block × unit × condition."""

    def own_outcomes(self) -> Mapping[str, Sequence[float]]:
        """Each episode's value of the task's outcomes, and of the details of their judging."""
        return {}

    def add_labels(self, paths: Sequence[Path]) -> None:
        raise InputError(NO_JUDGE)

    def labels_to_fill(self, size: int, metric: str | None) -> Export:
        raise InputError(NO_JUDGE)

    @cached_property
    def outcomes(self) -> dict[str, Sequence[float]]:
        """Each episode's value of every outcome, as an export holds it. NaN is unknown."""
        outcomes, episodes = dict(self.own_outcomes()), self.trajectories
        is_timed = self.run.manifest.materials.added() or any(
            each.metric not in (*SCORES, *SPENDS) for each in self.protocol.contrasts
        )
        if is_timed or not all(map(is_a_detail, outcomes)):
            times = (seconds_of(each, self.run) for each in episodes)
            outcomes["seconds"] = [math.nan if each is None else each for each in times]
        return outcomes | self.traffic.outcomes(episodes) | self.files.outcomes(episodes)

    def _with_outcomes(self, sample: Sample) -> Sample:
        cells = {name: self.shaped(values) for name, values in self.outcomes.items()}
        weights, declared = self.shaped(self.weights()), self.protocol.setup.outcomes()
        varying = list(sample.varying)
        for name, values in cells.items():
            passes_differ = (values != values[:1]).any(axis=(0, 1))
            varying += [(name, each) for each in compress(sample.conditions, passes_differ)]
            if is_a_detail(name) or not values.size:
                continue
            measure = Measure.of(declared.get(name, Outcome()), values)
            rows = values.mean(axis=0) if sample.items else (weights * values).sum(axis=1)
            sample = sample.with_values(
                name, rows, sample.measure(name) if name in COSTS else measure
            )
        return replace(sample.with_cells(cells) if sample.items else sample, varying=varying)

    def under(self, condition: str) -> list[Trajectory]:
        return [each for each in self.trajectories if each.condition == condition]

    def planned(self, asked: Sequence[Contrast]) -> Sequence[Contrast]:
        return self.protocol.contrasts

    def asked(self, expression: str) -> Contrast:
        if metrics_named([expression]) == ["net_score"] and self.protocol.points_per_usd is None:
            raise InputError("net_score needs `points_per_usd`, which this run's protocol lacks.")
        return super().asked(expression)

    def study(self, shared: SharedFields) -> Study:
        run, manifest, protocol = self.run, self.run.manifest, self.protocol
        calls = run.journal.all_calls()
        return Study(
            **shared,
            **self.study_fields(),
            source=str(run.folder),
            protocol=protocol.name,
            version=protocol.version,
            question=protocol.question,
            protocol_hash=manifest.protocol_hash,
            run_hash=manifest.run_hash,
            model=manifest.model,
            simulated=manifest.simulated,
            blocks=self.blocks,
            planned_blocks=protocol.blocks,
            unfinished=self.is_unfinished,
            trajectories=len(self.trajectories),
            left_out=len(run.trajectories) - len(self.trajectories),
            rates=self.rates() | traffic_rates(shared["conditions"], protocol),
            tool_chains=self._tool_chains(),
            file_chains=self._file_chains(shared["contrasts"]),
            labels=self.agreements,
            reported_rates=protocol.reported.rates,
            spent=paid_in(run),
            as_if_paid=usage_of(calls),
            saved=saved_by_sharing(run) if protocol.share else None,
            probing=usage_of(c for c in calls if c.role == PROBE) if protocol.probe else None,
            uncounted_models=protocol.uncounted_models,
            points_per_usd=protocol.points_per_usd,
            repriced=dict(self._prices),
            faults=len(run.journal.failures),
            served_models=tuple(name for own in served_models(calls).values() for name in own),
        )

    def conditions(self) -> dict[str, ConditionResult]:
        if not self.trajectories:
            return {}
        return {name: self._condition(name) for name in self.protocol.conditions}

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        caveats = [*self._caveats(result, contrast), *self.task_caveats(result)]
        parting = None
        if self.protocol.share and len(result.weights) > 1:
            parting, on_parting = parting_of(result, self._units)
            caveats += on_parting
        reported = self.protocol.reported.contrasts.get(contrast.name)
        figures = {"reported": reported, "parting": parting, **self.contrast_fields(result)}
        if has_no_effect(contrast, self.run.manifest):
            figures["true_effect"] = 0.0
        return result.with_caveats(caveats).model_copy(update=figures)

    def notices(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[Notice]:
        run, protocol = self.run, self.protocol
        yield from (Notice("deviation", "warning", each.text) for each in run.manifest.deviations)
        yield from (Notice("user-note", "note", text) for text in run.manifest.notes)
        if self.is_unfinished:
            yield self._unfinished()
        yield from invalid_reply_warnings(run, self._invalid)
        yield from call_notices(run)
        if no_room:
            yield no_room.notice
        yield from self.task_warnings(contrasts, no_room)
        yield from self.rules.idle_votes.values()
        yield from self.traffic.notices()
        yield from self.blockers
        yield from unseen_calls(protocol, protocol.conditions)
        yield from repricing_warnings(run.manifest, self._prices)
        yield from uncounted_notes(self.trajectories, run)

    def _condition(self, name: str) -> ConditionResult:
        own, condition = self.under(name), self.protocol.conditions[name]
        calls = [call for each in own for call in episode_calls(each.calls, self.run)]
        return ConditionResult(
            **self.condition_fields(name),
            interval=score_interval(self.sample, {name: 1}),
            model=condition.model or self.run.manifest.model,
            usage=usage_of(calls),
            usage_by_model=usage_by_model(calls),
            traffic=self.traffic.under(name),
            files=self.files.under(name),
            interventions=self.traffic.applied[name],
            spend=self.mean_spends(name),
            own_code=own_code(self.protocol, name),
            vote_size=vote_sizes(self.rules.resamplers).get(name),
        )

    def _caveats(self, result: ContrastResult, contrast: Contrast) -> Iterator[Notice]:
        if self.is_unfinished:
            yield self._unfinished()
        if self.run.manifest.was_extended:
            text = (
                "The run was extended after it had begun, so the stated error rates may not hold."
            )
            yield Notice("extended", "caveat", text)
        yield from invalid_reply_caveats({name: self._invalid[name] for name in result.weights})
        if spend := spend_behind(contrast):
            yield from unseen_calls(self.protocol, (*contrast.weights, *contrast.against))
        is_planned = any(each.metric == "seconds" for each in self.protocol.contrasts)
        if contrast.metric == "seconds" and self.protocol.agent_files and not is_planned:
            text = (
                "The agents may have waited for a core, which counts as their time. With a "
                "contrast in seconds in the protocol, no more run at once than there are cores."
            )
            yield Notice("crowded", "caveat", text)
        if spend == "usd":
            yield from repricing_warnings(self.run.manifest, self._prices)

    def _unfinished(self) -> Notice:
        details = []
        if left_out := len(self.run.trajectories) - len(self.trajectories):
            details.append(f"{left_out:,} finished episodes are left out.")
        if self.looks:
            return unfinished_notice(f"{self.looks.taken} of {self.looks.planned} looks", details)
        details.append("Stopping on what this shows would raise the rate of false findings.")
        if self.sample.items and not self.blocks:
            played, planned = self.sample.items.count, self.run.manifest.units
            return unfinished_notice(f"{played:,} of {planned:,} items", details)
        return unfinished_notice(f"{self.blocks} of {self.protocol.blocks} blocks", details)

    @cached_property
    def _invalid(self) -> Mapping[str, Rate]:
        return {
            name: reply_rates(self.under(name), self.run)["invalid_replies"]
            for name in self.protocol.conditions
        }

    @cached_property
    def _units(self) -> PairedUnits:
        return PairedUnits(self.run, self.trajectories, self.weights(), self.sample)

    def _file_chains(self, contrasts: Sequence[ContrastResult]) -> tuple[FileChain, ...]:
        has_files = self.trajectories and self.run.manifest.materials.added()
        return tuple(self.files.chains(contrasts, self._units)) if has_files else ()

    def _tool_chains(self) -> tuple[ToolChain, ...]:
        if not (self.trajectories and any(self.traffic.applied.values())):
            return ()
        return tuple(tool_chains(self._units, self.traffic.uses))


def analysis_class(protocol: Protocol) -> type[TaskAnalysis]:
    found: type[TaskAnalysis] = resolve_name(protocol.kind.analysis)
    return found


def findings_of_run(
    run: Run,
    prices: GivenPrices | None = None,
    scope: Scope | None = None,
    labels: Sequence[Path] = (),
) -> TaskAnalysis:
    own = prices_for(run.manifest, prices or {})
    findings = analysis_class(run.manifest.protocol)(repriced(run, own), own, scope)
    if labels:
        findings.add_labels(labels)
    return findings


def analyze_run(
    run: Run, extra_contrasts: Sequence[str] = (), prices: GivenPrices | None = None
) -> Study:
    return study_of(findings_of_run(run, prices), extra_contrasts)
