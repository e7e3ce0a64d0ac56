"""The tables that a run on the machine exports."""

from collections.abc import Iterator

from dcf.analysis.export import LABELS, SPENT, Export, Row, label_cells, spend_cells
from dcf.analysis.kind import TableName
from dcf.store.folder import Run
from dcf.tasks.machine.analysis.diagnostics import experiment_value
from dcf.tasks.machine.analysis.episodes import graded, in_complete_blocks
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade
from dcf.tasks.machine.trajectory import Decision, Step

_SLOT = ["block", "configuration", "world", "condition"]
_STATED = ["kind", "operations", "action", "hypothesis", "expected_reading", "rationale"]
_GRADED = ["adjusted_score", "first_review_value"]
_EPISODES = [
    *_SLOT, "weight", "utility", "cost", "action", "forfeit", *SPENT, "invalid_replies", "regret",
    *LABELS,
]  # fmt: skip
_DECISIONS = [
    *_SLOT, "step", "kind", "operations", "reading", "action", "regret", *_STATED[3:],
    "decision_value", *(f"regret_{name}" for name in REGRET_CLASSES), "information_bits",
    "net_value", "tool_result", *(f"provisional_{name}" for name in _STATED),
    "provisional_value", "review_failed", *LABELS,
]  # fmt: skip


def machine_export(run: Run, table: TableName) -> Export:
    rows = []
    for episode in in_complete_blocks(graded(run), run.manifest):
        trajectory = episode.trajectory
        shared = trajectory.model_dump(include=set(_SLOT)) | label_cells(trajectory, run)
        own = [_episode_row(episode, run)] if table == "episodes" else _decision_rows(episode)
        rows += [shared | row for row in own]
    if table == "episodes":
        return Export(rows, _EPISODES, later=_GRADED)
    return Export(rows, _DECISIONS, counts=["reading"])


def _episode_row(episode: Episode, run: Run) -> Row:
    trajectory = episode.trajectory
    return {
        "weight": episode.weight,
        "utility": trajectory.utility,
        "cost": trajectory.cost,
        "action": trajectory.action,
        "forfeit": trajectory.forfeit,
        **spend_cells(trajectory.calls, run),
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
    if test := experiment_value(episode, grade):
        row |= {"information_bits": test.information_bits, "net_value": test.net_value}
    return {name: round(value, 10) + 0.0 for name, value in row.items()}
