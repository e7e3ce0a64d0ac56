"""What a run brings to its study, whatever its task. Runs are never pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from dcf.analysis.call_notices import (
    has_many_invalid,
    invalid_reply_warnings,
    notes_about,
    served_models,
    warnings_about,
)
from dcf.analysis.counts import reply_rates, stage_effects
from dcf.analysis.inference.contrasts import Rules, asked_contrast, spend_behind
from dcf.analysis.inference.equal_spend import idle_votes, resamplers, vote_sizes
from dcf.analysis.inference.looks import looks_of, rates_of, unfinished_sentence
from dcf.analysis.inference.sample import Sample, complete_blocks, of_complete_blocks
from dcf.analysis.inference.uncertainty import margin_caveats, parting_caveats
from dcf.analysis.kind import analysed_kind
from dcf.analysis.results import (
    ConditionResult,
    ContrastResult,
    NoRoom,
    Rate,
    StageChain,
    Study,
    ToolChain,
)
from dcf.analysis.reuse import hindsight_of
from dcf.analysis.spend import (
    GivenPrices,
    Prices,
    own_code,
    paid_in,
    prices_for,
    repriced,
    repricing_warnings,
    uncounted_notes,
    unseen_calls,
    usage_by_model,
    usage_of,
    weighted_metrics,
)
from dcf.analysis.study import Findings, study_of
from dcf.analysis.traffic.chains import Uses, tool_chains
from dcf.analysis.traffic.interventions import applied_in, idle_interventions, intervention_warnings
from dcf.analysis.traffic.next_action import PairedUnits
from dcf.analysis.traffic.parting import parting_of, redrawn_warnings, saved_by_sharing
from dcf.analysis.traffic.tools import (
    agent_warnings,
    gate_blockers,
    tool_use,
    traffic_of,
    traffic_rates,
)
from dcf.analysis.units import Units
from dcf.episode.calls import PROBE
from dcf.episode.records import Trajectory
from dcf.errors import InputError, suggestion
from dcf.protocol.schema import Contrast, Metric
from dcf.store.folder import Run


def findings_of_run(run: Run, prices: GivenPrices | None = None) -> "RunFindings":
    own = prices_for(run.manifest, prices or {})
    return analysed_kind(run.manifest.protocol).findings(repriced(run, own), own)


def analyze_run(
    run: Run, extra_contrasts: Sequence[str] = (), prices: GivenPrices | None = None
) -> Study:
    return study_of(findings_of_run(run, prices), extra_contrasts)


class RunFindings(Findings):
    """The plain analysis of a run. A kind of task overrides what it knows better."""

    def __init__(self, run: Run, prices: Prices) -> None:
        """`prices` are those at which the run has been repriced."""
        self.run, self.protocol, self._prices = run, run.manifest.protocol, prices
        self._applied = {n: applied_in(self.under(n), n, run) for n in self.protocol.conditions}
        idle = idle_interventions(self._applied, self._tools_offered, run)
        self.blockers = (*gate_blockers(run), *idle.values())
        self.hindsights = tuple(filter(None, [hindsight_of(run, self.trajectories)]))
        self.looks = looks_of(run)
        self.sample = replace(self.sampled(), rates=rates_of(self.looks))
        self.rules = Rules(
            self.protocol.margin,
            self.rare_loss(),
            resamplers(self.protocol.conditions),
            idle_votes=idle_votes(run),
            idle_interventions=idle,
        )

    @cached_property
    def trajectories(self) -> Sequence[Trajectory]:
        """Those that count, by block, case and condition."""
        return of_complete_blocks(self.run)

    @cached_property
    def blocks(self) -> int:
        """How many are complete."""
        return len(complete_blocks(self.trajectories, self.run.manifest))

    @cached_property
    def is_unfinished(self) -> bool:
        return len(self.run.trajectories) < self.run.manifest.episodes

    def under(self, condition: str | None) -> list[Trajectory]:
        return [each for each in self.trajectories if condition in (None, each.condition)]

    @cached_property
    def units(self) -> PairedUnits:
        return PairedUnits(self.run, self.trajectories, self.weights(), self.sample)

    def weights(self) -> Sequence[float]:
        """In proportion to what each of the trajectories adds to its condition's score."""
        return [1.0] * len(self.trajectories)

    def sampled(self) -> Sample:
        units, conditions = self.run.manifest.units, tuple(self.protocol.conditions)
        weights = np.full((self.blocks, units, len(conditions)), 1 / units)
        cells = weighted_metrics(self.trajectories, weights, self.run)
        return Sample(conditions, {name: each.sum(axis=1) for name, each in cells.items()})

    def rare_loss(self) -> float | None:
        return None

    def drawn(self) -> Sequence[object]:
        """What each replicate was played on, where that differs between replicates."""
        return ()

    def rates(self, condition: str | None = None) -> dict[str, Rate]:
        return reply_rates(self.under(condition), self.run)

    def stages(self, condition: str) -> dict[str, StageChain]:
        return stage_effects(self.under(condition), self.run)

    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[str]:
        yield from ()

    def planned(self, asked: Sequence[Contrast]) -> Sequence[Contrast]:
        return self.protocol.contrasts

    def asked(self, expression: str) -> Contrast:
        contrast = asked_contrast(expression, self.sample.conditions, get_args(Metric))
        if contrast.metric == "net_score" and self.protocol.points_per_usd is None:
            raise InputError("net_score needs `points_per_usd`, which this run's protocol lacks.")
        if contrast.metric not in self.sample.metrics:
            hint = suggestion(contrast.metric, self.sample.metrics)
            raise InputError(f"This run's task has no {contrast.metric}. {hint}")
        return contrast

    def outline(self) -> Study:
        run, manifest, protocol = self.run, self.run.manifest, self.protocol
        conditions = {
            name: self.condition(name) for name in protocol.conditions if self.trajectories
        }
        served = served_models(run.journal.calls.values())
        probes = (call for call in run.journal.calls.values() if call.role == PROBE)
        return Study(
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
            conditions=conditions,
            rates=self.rates() | traffic_rates(conditions, protocol),
            tool_chains=self._tool_chains(),
            reported_rates=protocol.reported.rates,
            spent=paid_in(run),
            as_if_paid=usage_of(run.journal.calls.values()),
            saved=saved_by_sharing(run) if protocol.share else None,
            probing=usage_of(probes) if protocol.probe else None,
            uncounted_models=protocol.uncounted_models,
            points_per_usd=protocol.points_per_usd,
            repriced=dict(self._prices),
            faults=len(run.journal.failures),
            served_models=tuple(name for names in served.values() for name in names),
            deviations=tuple(deviation.text for deviation in manifest.deviations),
            gate_blockers=self.blockers,
            notes=(*notes_about(run), *uncounted_notes(self.trajectories, run)),
        )

    def condition(self, name: str) -> ConditionResult:
        own, condition = self.under(name), self.protocol.conditions[name]
        calls = [self.run.journal.calls[place] for each in own for place in each.calls]
        of_run = {
            "model": condition.model or self.run.manifest.model,
            "usage": usage_of(calls),
            "usage_by_model": usage_by_model(calls),
            "stages": self.stages(name),
            "traffic": traffic_of(own, self._uses[name].values(), condition, self.run)
            if name in self._uses
            else None,
            "interventions": self._applied[name],
            "own_code": own_code(self.protocol, name),
            "vote_size": vote_sizes(self.rules.resamplers).get(name),
        }
        return super().condition(name).model_copy(update=of_run)

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        result = result.with_caveats(*self.caveats(result), *self._spend_caveats(contrast))
        reported = self.protocol.reported.contrasts.get(contrast.name)
        parting, needless = (
            parting_of(result, self.units)
            if self.protocol.share and len(result.weights) > 1
            else (None, [])
        )
        if parting and (items := self.sample.items):
            result = result.with_caveats(*margin_caveats(result, items, self.rules.margin))
        elif parting and result.intervals.calibrated:
            result = result.with_caveats(*parting_caveats(parting, bool(result.intervals.guarded)))
        update = {"reported": reported, "parting": parting}
        return result.with_caveats(*needless).model_copy(update=update)

    def caveats(self, result: ContrastResult) -> Iterator[str]:
        if self.looks and self.is_unfinished:
            yield unfinished_sentence(self.looks)
        elif self.blocks < self.protocol.blocks and not self.looks:
            yield (
                f"Analysed before the planned end, at {self.blocks} of {self.protocol.blocks} "
                "blocks: stopping on what this shows would raise the rate of false findings."
            )
        if self.run.manifest.was_extended:
            yield "The run was extended after it had begun, so the stated error rates may not hold."
        invalid = {name: self._invalid[name] for name in result.weights}
        if many := {name: rate for name, rate in invalid.items() if has_many_invalid(rate)}:
            shares = (f"{rate.count / rate.of:.0%} under {name}" for name, rate in many.items())
            yield f"Many replies were invalid: {', '.join(shares)}."

    def warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[str]:
        run, protocol = self.run, self.protocol
        if self.looks and self.is_unfinished:
            yield unfinished_sentence(self.looks)
        elif self.blocks < protocol.blocks and not self.looks:
            yield (
                f"The run is unfinished: {self.blocks} of {protocol.blocks} blocks are complete. "
                f"{len(run.trajectories) - len(self.trajectories)} finished episodes of incomplete "
                "blocks are left out."
            )
        overall = reply_rates(run.trajectories, run)["invalid_replies"]
        yield from invalid_reply_warnings(overall, self._invalid)
        yield from warnings_about(run)
        yield from [no_room.statement] if no_room else ()
        yield from self.task_warnings(contrasts, no_room)
        yield from self.rules.idle_votes.values()
        yield from agent_warnings(run)
        yield from redrawn_warnings(run) if protocol.share or self.hindsights else ()
        yield from self.blockers
        for name, applied in self._applied.items():
            yield from intervention_warnings(self.under(name), name, applied, run)
        yield from unseen_calls(protocol, protocol.conditions)
        yield from repricing_warnings(run.manifest, self._prices)

    @cached_property
    def _uses(self) -> Uses:
        return {
            name: {each.slot.unit: tool_use(each, self.run) for each in self.under(name)}
            for name, condition in self.protocol.conditions.items()
            if condition.has_traffic
        }

    def _tools_offered(self) -> list[str]:
        uses = (use for by_unit in self._uses.values() for use in by_unit.values())
        return sorted({tool for use in uses for tool in use.offered})

    def _tool_chains(self) -> tuple[ToolChain, ...]:
        if not (self.trajectories and any(self._applied.values())):
            return ()
        items = self.sample.items
        written_in = Units.of(items is not None, items is not None and items.pass_fail)
        return tuple(tool_chains(self.units, self._uses, written_in))

    @cached_property
    def _invalid(self) -> dict[str, Rate]:
        return {
            name: reply_rates(self.under(name), self.run)["invalid_replies"]
            for name in self.protocol.conditions
        }

    def _spend_caveats(self, contrast: Contrast) -> Iterator[str]:
        if spend := spend_behind(contrast):
            yield from unseen_calls(self.protocol, (*contrast.weights, *contrast.against))
        if spend == "usd" and self._prices:
            yield "This rests on repriced tokens, at prices chosen after the run."
