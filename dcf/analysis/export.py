"""A run's complete blocks as tables, one row an episode or a decision."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dcf.analysis.inference.sample import of_complete_blocks
from dcf.analysis.kind import TableName, analysed_kind
from dcf.analysis.run_findings import RunFindings, findings_of_run
from dcf.analysis.spend import spent_calls, uncounted_notes, usage_of
from dcf.episode.records import StageRun, Trajectory
from dcf.importers.export_settings import COLUMN, ExportedLooks, ExportSettings
from dcf.store.folder import Run

Row = dict[str, Any]

SPENT = ["calls", "input_tokens", "output_tokens", "price_usd"]
LABELS = ["model", "simulated", "run_hash"]
_MOST_ANALYSIS_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Export:
    rows: Sequence[Row]
    columns: Sequence[str]
    """Any others that the rows hold follow these."""
    later: Sequence[str] = ()
    """These follow `unfinished`, so that the columns of format 1 keep their places."""
    counts: Sequence[str] = ()
    """Columns of whole numbers, some of which may be missing."""


def frame(run: Run, table: TableName) -> pd.DataFrame:
    export = analysed_kind(run.manifest.protocol).export(run, table)
    held = (key for row in export.rows for key in row if key not in export.later)
    first = list(dict.fromkeys([*export.columns, *held]))
    rows = pd.DataFrame(export.rows, columns=[*first, *export.later])
    counts = rows.columns.intersection(["input_tokens", "output_tokens", *export.counts])
    rows = rows.astype(dict.fromkeys(counts, "Int64"))
    if len(run.trajectories) < run.manifest.episodes:
        rows.insert(len(first), "unfinished", True)
    if table == "episodes":
        cell = _settings(findings_of_run(run), rows).as_cell()
        # In every row it outlasts any filter, but must not swell a large file past reading.
        step = 1 + len(cell) * len(rows) // _MOST_ANALYSIS_BYTES
        rows[COLUMN] = [None if number % step else cell for number in range(len(rows))]
    return rows


def _settings(findings: RunFindings, rows: pd.DataFrame) -> ExportSettings:
    protocol, rules, sample = findings.protocol, findings.rules, findings.sample
    looks = findings.looks and findings.looks.model_dump(include=set(ExportedLooks.model_fields))
    return ExportSettings(
        conditions=sample.conditions,
        rows_a_condition=len(rows) // len(sample.conditions),
        needed_columns=tuple(rows.filter(["weight", "cluster"]).dropna(axis=1, how="all")),
        contrasts=protocol.contrasts,
        margin=rules.margin,
        score_range=sample.items.score_range if sample.items else None,
        points_per_usd=protocol.points_per_usd,
        rare_loss=rules.rare_loss,
        resamplers=dict(rules.resamplers),
        idle_votes=dict(rules.idle_votes),
        idle_interventions=dict(rules.idle_interventions),
        unmetered=tuple(sample.unknown("calls", sample.conditions)),
        gate_blockers=findings.blockers,
        uncounted_models=protocol.uncounted_models,
        uncounted_notes=tuple(uncounted_notes(findings.trajectories, findings.run)),
        hindsights=tuple(findings.hindsights),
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


def spend_cells(places: Iterable[str], run: Run) -> Row:
    usage = usage_of(spent_calls(places, run))
    return usage.model_dump(include=set(SPENT)) | {"price_usd": usage.usd}


def stage_cells(stage: StageRun, run: Run) -> Row:
    turn = stage.model_dump(include={"ran", "failed", "before", "after"})
    return {"stage": stage.name} | turn | spend_cells(stage.calls, run)


def plain_export(run: Run, table: TableName) -> Export:
    """For a task that brings no export of its own. A decision is a stage's turn."""
    rows = []
    for each in of_complete_blocks(run):
        shared = label_cells(each, run) | {"case": "/".join(each.case)}
        if table == "episodes":
            rows.append(shared | {"utility": each.utility} | spend_cells(each.calls, run))
        else:
            rows += [shared | stage_cells(stage, run) for stage in each.stages]
    return Export(rows, ["block", "case", "condition"])
