"""The analysis of one run. Runs are never pooled."""

import typing
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dcf.analysis.call_notes import (
    MANY_INVALID,
    notes_about,
    served_models,
    sickness,
    usage_of,
    warnings_about,
)
from dcf.analysis.contrasts import (
    Rules,
    asked_of_run,
    contrast_result,
    contrasts_to_judge,
    spend_behind,
)
from dcf.analysis.headroom import Weights, room_of_study, with_room
from dcf.analysis.repricing import Prices, prices_for, repriced, repricing_warnings
from dcf.analysis.results import (
    ConditionResult,
    ContrastResult,
    NoRoom,
    Rate,
    Study,
)
from dcf.analysis.sample import Sample
from dcf.analysis.spend import mean_spend, own_code, unseen_calls
from dcf.analysis.traffic import agent_warnings, gate_blockers, traffic_of, traffic_rates
from dcf.analysis.verdicts import with_holm
from dcf.analysis.votes import idle_votes, resamplers, vote_sizes
from dcf.episode.records import Trajectory
from dcf.protocol.schema import Contrast, Protocol
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis.findings import ItemFindings
from dcf.tasks.machine.analysis.findings import MachineFindings
from dcf.tasks.machine.analysis.rates import rates_of, reply_observations

Rates = Mapping[str, Mapping[str, Rate]]
"""By condition, and then by name."""


class Findings(typing.Protocol):
    """What a task adds to the analysis."""

    @property
    def trajectories(self) -> Sequence[Trajectory]:
        """Those that count."""

    @property
    def rare_loss(self) -> float | None: ...

    blocks: int
    sample: Sample

    def rates(self, condition: str | None = None) -> dict[str, Rate]: ...

    def of_condition(self, name: str) -> dict[str, Any]: ...

    def of_study(self) -> dict[str, Any]: ...

    def explained(
        self, result: ContrastResult, contrast: Contrast, rules: Rules
    ) -> ContrastResult: ...

    def no_room(self, weights: Weights) -> NoRoom | None: ...

    def warnings(self, at_ceiling: bool) -> Iterator[str]: ...


def analyze_run(
    run: Run, extra_contrasts: Sequence[str] = (), prices: Prices | None = None
) -> Study:
    manifest, protocol = run.manifest, run.manifest.protocol
    extra = asked_of_run(extra_contrasts, protocol)
    given_prices = prices_for(manifest, prices or {})
    run = repriced(run, given_prices)
    findings: Findings = (
        ItemFindings(run) if getattr(protocol.setup, "task", None) else MachineFindings(run)
    )
    left_out = len(run.trajectories) - len(findings.trajectories)
    conditions = _conditions(findings, run)
    own_rates = {name: findings.rates(name) for name in conditions}
    traffic = {name: condition.traffic for name, condition in conditions.items()}
    replies = rates_of(reply_observations(run.trajectories, run))
    invalid = {name: each["invalid_replies"] for name, each in {"": replies, **own_rates}.items()}
    rules = Rules(
        protocol.margin,
        findings.rare_loss,
        resamplers(protocol.conditions),
        idle_votes=idle_votes(run),
    )
    contrasts = (
        _contrasts(manifest, findings, rules, extra, own_rates, given_prices) if conditions else ()
    )
    no_room = room_of_study(contrasts, list(conditions), findings.no_room)
    blockers = tuple(gate_blockers(run))
    return Study(
        source=str(run.folder),
        protocol=protocol.name,
        version=protocol.version,
        question=protocol.question,
        protocol_hash=manifest.protocol_hash,
        run_hash=manifest.run_hash,
        model=manifest.model,
        simulated=manifest.simulated,
        blocks=findings.blocks,
        planned_blocks=protocol.blocks,
        unfinished=len(run.trajectories) < manifest.episodes,
        trajectories=len(findings.trajectories),
        left_out=left_out,
        margin=protocol.margin,
        rare_loss=findings.rare_loss,
        conditions=conditions,
        contrasts=contrasts,
        rates=findings.rates() | traffic_rates(traffic),
        **findings.of_study(),
        reported_rates=protocol.reported.rates,
        spent=usage_of(run.journal.calls.values()),
        points_per_usd=protocol.points_per_usd,
        repriced=given_prices,
        faults=len(run.journal.failures),
        served_models=tuple(name for names in served_models(run).values() for name in names),
        deviations=tuple(deviation.text for deviation in manifest.deviations),
        warnings=(
            *_unfinished(manifest, findings.blocks, left_out),
            *sickness(invalid),
            *warnings_about(run),
            *([no_room.statement] if no_room else []),
            *findings.warnings(no_room is not None and no_room.kind == "ceiling"),
            *rules.idle_votes.values(),
            *agent_warnings(run),
            *blockers,
            *unseen_calls(protocol, protocol.conditions),
            *repricing_warnings(manifest, given_prices),
        ),
        gate_blockers=blockers,
        notes=tuple(notes_about(run)),
    )


def _conditions(findings: Findings, run: Run) -> dict[str, ConditionResult]:
    played: dict[str, list[Trajectory]] = defaultdict(list)
    for trajectory in findings.trajectories:
        played[trajectory.condition].append(trajectory)
    protocol = run.manifest.protocol
    sizes = vote_sizes(resamplers(protocol.conditions))
    return {
        name: ConditionResult(
            model=protocol.conditions[name].model or run.manifest.model,
            usage=usage_of(run.journal.calls[place] for each in own for place in each.calls),
            traffic=traffic_of(own, protocol.conditions[name], run),
            spend=mean_spend(findings.sample, name),
            own_code=own_code(protocol, name),
            vote_size=sizes.get(name),
            **findings.of_condition(name),
        )
        for name, own in played.items()
    }


def _contrasts(
    manifest: Manifest,
    findings: Findings,
    rules: Rules,
    extra: list[Contrast],
    rates: Rates,
    prices: Prices,
) -> tuple[ContrastResult, ...]:
    protocol = manifest.protocol
    results = []
    for contrast, status, gated in contrasts_to_judge(
        protocol.contrasts, extra, list(protocol.conditions)
    ):
        result = findings.explained(
            contrast_result(findings.sample, contrast, status, rules), contrast, rules
        )
        context = {
            "caveats": (
                *result.caveats,
                *_caveats(manifest, result, findings.blocks, rates),
                *_spend_caveats(protocol, contrast, prices),
            ),
            "gated": gated,
            "reported": protocol.reported.contrasts.get(contrast.name),
        }
        results.append(with_room(result.model_copy(update=context), findings.no_room))
    return with_holm(results)


def _spend_caveats(protocol: Protocol, contrast: Contrast, prices: Prices) -> Iterator[str]:
    if spend := spend_behind(contrast):
        yield from unseen_calls(protocol, (*contrast.weights, *contrast.against))
    if spend == "usd" and prices:
        yield "This rests on repriced tokens, at prices chosen after the run."


def _caveats(
    manifest: Manifest, contrast: ContrastResult, blocks: int, rates: Rates
) -> Iterator[str]:
    protocol = manifest.protocol
    if blocks < protocol.blocks:
        yield (
            f"Analysed before the planned end, at {blocks} of {protocol.blocks} blocks: "
            "stopping on what this shows would raise the rate of false findings."
        )
    if any(deviation.kind == "extended" for deviation in manifest.deviations):
        yield "The run was extended after it had begun, so the stated error rates may not hold."
    invalid = {name: rates[name]["invalid_replies"] for name in contrast.weights}
    if many := [name for name, rate in invalid.items() if rate.count > MANY_INVALID * rate.of]:
        shares = (f"{invalid[name].count / invalid[name].of:.0%} under {name}" for name in many)
        yield f"Many replies were invalid: {', '.join(shares)}."
    if _is_about_tools(protocol, contrast):
        uses = [rates[name]["invocation"] for name in contrast.weights]
        use = Rate(count=sum(each.count for each in uses), of=sum(each.of for each in uses))
        yield (
            "This is the effect of offering the tool, not of using it. "
            f"It was used in {use.count} of {use.of} episodes that offered it."
        )


def _is_about_tools(protocol: Protocol, contrast: ContrastResult) -> bool:
    """False where the contrast only averages over tools, giving each set the same weights."""
    by_tools: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for name, weight in contrast.weights.items():
        condition = protocol.conditions[name]
        by_tools[condition.tools][condition.model_dump_json(exclude={"tools"})] = weight
    first, *others = by_tools.values()
    return any(weights != first for weights in others)


def _unfinished(manifest: Manifest, blocks: int, left_out: int) -> Iterator[str]:
    if blocks < manifest.protocol.blocks:
        yield (
            f"The run is unfinished: {blocks} of {manifest.protocol.blocks} blocks are complete. "
            f"{left_out} finished episodes of incomplete blocks are left out."
        )
