"""A run's complete blocks as tables, one row an episode or a decision."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pandas as pd

from dcf.analysis.call_notes import usage_of
from dcf.analysis.run_findings import analyze_run
from dcf.analysis.votes import idle_votes, resamplers
from dcf.episode.records import Trajectory
from dcf.importers.export_settings import COLUMN, RunAnalysis
from dcf.store.folder import Run
from dcf.tasks.items.analysis.findings import counted, item_episodes
from dcf.tasks.items.settings import settings_of
from dcf.tasks.machine.analysis.episodes import graded, in_complete_blocks
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade, information_bits
from dcf.tasks.machine.trajectory import Decision, Step

TableName = Literal["episodes", "decisions"]
Row = dict[str, Any]

_SLOT = ["block", "configuration", "world", "condition"]
_LABELS = ["model", "simulated", "run_hash"]
_STATED = ["kind", "operations", "action", "hypothesis", "expected_reading", "rationale"]
_GRADED = ["adjusted_score", "first_review_value"]
_NUMBERS = ["item_number", "cluster_number"]
"""They tell apart the names that a spreadsheet, or reading one, would make the same."""
_LATER = [*_GRADED, *_NUMBERS]
"""These follow `unfinished`, so that the columns of format 1 keep their places."""
_MOST_ANALYSIS_BYTES = 32 * 1024 * 1024
_EPISODES = [
    *_SLOT, "weight", "utility", "cost", "action", "forfeit", "calls", "input_tokens",
    "output_tokens", "price_usd", "invalid_replies", "regret", *_LABELS, *_GRADED,
]  # fmt: skip
_DECISIONS = [
    *_SLOT, "step", "kind", "operations", "reading", "action", "regret", *_STATED[3:],
    "decision_value", *(f"regret_{name}" for name in REGRET_CLASSES), "information_bits",
    "net_value", "tool_result", *(f"provisional_{name}" for name in _STATED),
    "provisional_value", "review_failed", *_LABELS,
]  # fmt: skip
_SPENT = ["calls", "input_tokens", "output_tokens"]
_ITEMS = {
    "episodes": ["utility", "answer", "invalid_replies"],
    "decisions": [
        "stage",
        "ran",
        "failed",
        "before",
        "after",
        "score_before",
        "score_after",
        "outcome",
    ],
}


def frame(run: Run, table: TableName) -> pd.DataFrame:
    rows = (_item_frame if getattr(run.manifest.protocol.setup, "task", None) else _machine_frame)(
        run, table
    )
    if len(run.trajectories) < run.manifest.episodes:
        rows.insert(rows.columns.difference(_LATER).size, "unfinished", True)
    if table == "episodes":
        cell = _analysis(run).as_cell()
        # In every row it outlasts any filter, but must not swell a large file past reading.
        step = 1 + len(cell) * len(rows) // _MOST_ANALYSIS_BYTES
        rows[COLUMN] = [None if number % step else cell for number in range(len(rows))]
    return rows


def _analysis(run: Run) -> RunAnalysis:
    protocol, study = run.manifest.protocol, analyze_run(run)
    return RunAnalysis(
        conditions=tuple(protocol.conditions),
        contrasts=protocol.contrasts,
        margin=protocol.margin,
        score_range=settings_of(protocol).range if getattr(protocol.setup, "task", None) else None,
        points_per_usd=protocol.points_per_usd,
        rare_loss=study.rare_loss,
        resamplers=resamplers(protocol.conditions),
        idle_votes=idle_votes(run),
        uncounted=tuple(name for name, c in study.conditions.items() if not c.spend["calls"]),
        gate_blockers=study.gate_blockers,
    )


def _machine_frame(run: Run, table: TableName) -> pd.DataFrame:
    rows = []
    for episode in in_complete_blocks(graded(run), run.manifest):
        shared = episode.trajectory.model_dump(include=set(_SLOT)) | _labels(
            episode.trajectory, run
        )
        own = [_episode_row(episode, run)] if table == "episodes" else _decision_rows(episode)
        rows += [shared | row for row in own]
    fixed = _EPISODES if table == "episodes" else _DECISIONS
    columns = list(dict.fromkeys([*fixed, *(key for row in rows for key in row)]))
    whole = {
        name: "Int64" for name in ("reading", "input_tokens", "output_tokens") if name in fixed
    }
    return pd.DataFrame(rows, columns=columns).astype(whole)


def _labels(trajectory: Trajectory, run: Run) -> Row:
    manifest = run.manifest
    return {
        "model": manifest.protocol.conditions[trajectory.condition].model or manifest.model,
        "simulated": manifest.simulated,
        "run_hash": f"sha256:{manifest.run_hash[:12]}",
    }


def _spent(places: Iterable[str], run: Run) -> Row:
    usage = usage_of(run.journal.calls[place] for place in places)
    return {**usage.model_dump(include=set(_SPENT)), "price_usd": usage.usd}


def _item_frame(run: Run, table: TableName) -> pd.DataFrame:
    """A decision is a stage's turn. `block` is the item, as `dcf analyze` takes it from a file."""
    clusters, rows = (
        {item.id: item.cluster for item in getattr(run.manifest.materials, "items", ())},
        [],
    )
    for episode in counted(item_episodes(run), run):
        t = episode.trajectory
        shared: Row = {
            "block": t.item,
            "item": t.item,
            "pass": t.block,
            "cluster": clusters[t.item],
        }
        shared |= {"condition": t.condition} | _labels(t, run)
        if table == "episodes":
            own: Row = {"utility": t.utility, "answer": t.answer, "invalid_replies": len(t.invalid)}
            rows.append(shared | own | _spent(t.calls, run))
            continue
        for stage, before in zip(t.stages, t.scores, strict=True):
            own = stage.model_dump(include={"before", "after", "ran", "failed"})
            own |= {"stage": stage.name, "outcome": episode.outcome(stage), "score_before": before}
            own["score_after"] = before + episode.gain(stage)
            rows.append(shared | own | _spent(stage.calls, run))
    columns = ["block", "item", "pass", "cluster", "condition", *_ITEMS[table]]
    found = pd.DataFrame(rows, columns=[*columns, *_SPENT, "price_usd", *_LABELS])
    if table == "episodes":
        for name, column in zip(_NUMBERS, ("item", "cluster"), strict=True):
            numbers = {label: n for n, label in enumerate(found[column].dropna().unique(), 1)}
            found[name] = found[column].map(numbers).astype("Int64")
    return found.astype({"input_tokens": "Int64", "output_tokens": "Int64"})


def _episode_row(episode: Episode, run: Run) -> Row:
    trajectory = episode.trajectory
    return {
        "weight": episode.weight,
        "utility": trajectory.utility,
        "cost": trajectory.cost,
        "action": trajectory.action,
        "forfeit": trajectory.forfeit,
        **_spent(trajectory.calls, run),
        "invalid_replies": len(trajectory.invalid),
        "regret": round(sum(grade.regret for grade in episode.grades), 10),
        **{metric: episode.contribution(metric) / episode.weight for metric in _GRADED},
    }


def _decision_rows(episode: Episode) -> Iterator[Row]:
    for number, (step, grade) in enumerate(episode.timeline(), 1):
        row: Row = {"step": number, "kind": "FORFEIT"}
        if step:
            row |= _step_columns(step)
        if grade:
            row |= _grade_columns(episode, grade)
        yield row


def _step_columns(step: Step) -> Row:
    row = _stated(step.decision) | {"reading": step.reading, "tool_result": step.result}
    row |= {f"field_{name}": text for name, text in step.decision.other.items()}
    if step.review:
        row |= {f"provisional_{key}": v for key, v in _stated(step.review.provisional).items()}
        row["review_failed"] = step.review.failed
    return row


def _stated(decision: Decision) -> Row:
    stated = {name: getattr(decision, name) for name in _STATED}
    return stated | {"operations": " ".join(decision.operations)}


def _grade_columns(episode: Episode, grade: Grade) -> Row:
    row: Row = {"regret": grade.regret, "decision_value": grade.value}
    row |= {f"regret_{name}": grade.regrets.get(name, 0.0) for name in REGRET_CLASSES}
    if grade.provisional_value is not None:
        row["provisional_value"] = grade.provisional_value
    if grade.step and grade.step.reading is not None:
        operations = grade.step.decision.operations
        row["information_bits"] = information_bits(episode.solver, grade.position, operations)
        row["net_value"] = grade.value - grade.appraisal.best_action_value
    return {name: round(value, 10) + 0.0 for name, value in row.items()}
