"""A run's complete blocks as tables, one row an episode or a decision."""

from typing import TYPE_CHECKING

from dcf.analysis.spend import spent_calls, stage_calls, uncounted_notes, usage_of
from dcf.analysis.task_analysis import Row, TableName, TaskAnalysis, analysis_class, findings_of_run
from dcf.episode.place import Place
from dcf.episode.records import StageRun, Trajectory
from dcf.importers.export_settings import COLUMN, ExportedLooks, ExportSettings
from dcf.importers.layout import outcome_column
from dcf.protocol.metrics import Outcome
from dcf.store.folder import Run
from dcf.store.records import CallRecord

if TYPE_CHECKING:
    import pandas as pd


SPENT = ["calls", "input_tokens", "output_tokens", "price_usd"]
LABELS = ["model", "simulated", "run_hash"]
UNFINISHED = "unfinished"
"""The column that only the export of an unfinished run has."""
_MOST_ANALYSIS_BYTES = 32 * 1024 * 1024


def frame(run: Run, table: TableName) -> "pd.DataFrame":
    # Imported here, so that the analysis of a run does not wait for it.
    import pandas as pd

    export = analysis_class(run.manifest.protocol).export(run, table)
    held = (key for row in export.rows for key in row)
    columns = list(dict.fromkeys([*export.columns, *held, UNFINISHED]))
    rows = pd.DataFrame(export.rows, columns=columns)
    counts = rows.columns.intersection(["input_tokens", "output_tokens", *export.counts])
    rows = rows.astype(dict.fromkeys(counts, "Int64"))
    if len(run.trajectories) < run.manifest.episodes:
        rows[UNFINISHED] = True
    else:
        del rows[UNFINISHED]
    if table == "episodes":
        findings = findings_of_run(run)
        outcomes = {outcome_column(name): values for name, values in findings.outcomes.items()}
        rows = pd.concat([rows, pd.DataFrame(outcomes, dtype=float)], axis=1)
        cell = _settings(findings, rows).as_cell()
        # In every row it outlasts any filter, but must not swell a large file past reading.
        step = 1 + len(cell) * len(rows) // _MOST_ANALYSIS_BYTES
        rows[COLUMN] = [None if number % step else cell for number in range(len(rows))]
    return rows


def _settings(findings: TaskAnalysis, rows: "pd.DataFrame") -> ExportSettings:
    protocol, rules, sample = findings.protocol, findings.rules, findings.sample
    looks = findings.looks and findings.looks.model_dump(include=set(ExportedLooks.model_fields))
    uncounted = uncounted_notes(findings.trajectories, findings.run)
    declared = protocol.setup.outcomes()
    return ExportSettings(
        conditions=sample.conditions,
        rows_a_condition=len(rows) // len(sample.conditions),
        needed_columns=tuple(rows.filter(["weight", "cluster"]).dropna(axis=1, how="all")),
        contrasts=protocol.contrasts,
        margin=rules.margin,
        outcomes={name: declared.get(name, Outcome()) for name in findings.outcomes},
        default_metric=rules.default_metric,
        score_range=sample.items.score_range if sample.items else None,
        points_per_usd=protocol.points_per_usd,
        scope=protocol.scope,
        rare_loss=sample.rare_loss,
        resamplers=dict(rules.resamplers),
        idle_votes={name: notice.text for name, notice in rules.idle_votes.items()},
        idle_interventions={name: notice.text for name, notice in rules.idle_interventions.items()},
        unmetered=tuple(sample.unknown("calls", sample.conditions)),
        gate_blockers=tuple(
            notice.text for notice in (*findings.blockers, findings.rules.undecided) if notice
        ),
        uncounted_models=protocol.uncounted_models,
        uncounted_notes=tuple(notice.text for notice in uncounted),
        hindsights=tuple(findings.prior_knowledge),
        looks=ExportedLooks.model_validate(looks) if looks else None,
    )


def label_cells(trajectory: Trajectory, run: Run) -> Row:
    manifest = run.manifest
    return {
        "block": trajectory.block,
        "condition": trajectory.condition,
        "model": manifest.protocol.conditions[trajectory.condition].model or manifest.model,
        "simulated": manifest.simulated,
        "run_hash": f"sha256:{manifest.run_hash[:12]}",
    }


def spend_cells(places: tuple[Place, ...], run: Run) -> Row:
    return _usage_cells(spent_calls(places, run))


def _usage_cells(calls: list[CallRecord]) -> Row:
    usage = usage_of(calls)
    return usage.model_dump(include=set(SPENT)) | {"price_usd": usage.usd}


def stage_cells(stage: StageRun, episode: Trajectory, run: Run) -> Row:
    turn = stage.model_dump(include={"ran", "failed", "before", "after"})
    return {"stage": stage.name} | turn | _usage_cells(stage_calls(stage, episode, run))
