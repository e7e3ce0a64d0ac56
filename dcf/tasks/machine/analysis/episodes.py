"""The episodes of a run on the machine: their grades, and their exports."""

from collections.abc import Iterator
from functools import cache
from weakref import WeakKeyDictionary

from dcf.analysis.export import LABELS, SPENT, UNFINISHED, label_cells, spend_cells
from dcf.analysis.inference.sample import complete_blocks, in_order
from dcf.analysis.task_analysis import Export, Row, TableName
from dcf.store.folder import Run
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade, decision_value, grade_episode
from dcf.tasks.machine.solver import solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import Decision, MachineTrajectory, Step

_SLOT = ["block", "configuration", "world", "condition"]
_STATED = ["kind", "operations", "action", "hypothesis", "expected_reading", "rationale"]
_GRADED = ["adjusted_score", "first_review_value"]
_EPISODES = [
    *_SLOT, "weight", "utility", "cost", "action", "forfeit", *SPENT, "invalid_replies", "regret",
    *LABELS, UNFINISHED, *_GRADED,
]  # fmt: skip
_DECISIONS = [
    *_SLOT, "step", "kind", "operations", "reading", "action", "regret", *_STATED[3:],
    "decision_value", *(f"regret_{name}" for name in REGRET_CLASSES), "information_bits",
    "net_value", "tool_result", *(f"provisional_{name}" for name in _STATED),
    "provisional_value", "review_failed", *LABELS,
]  # fmt: skip


_graded: WeakKeyDictionary[Run, list[Episode]] = WeakKeyDictionary()
"""Each run's episodes, kept while the run lives so that its report need not grade them again."""


def graded(run: Run) -> list[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    if run not in _graded:
        task, episodes = machine_of(run.manifest), []
        solved = cache(lambda block: solve(task.environment(block)))
        for trajectory in in_order(run):
            assert isinstance(trajectory, MachineTrajectory)
            solvers = solved(trajectory.block if task.setup.generator else 1)
            solver = solvers[trajectory.configuration]
            grades = grade_episode(solver, trajectory)
            episodes.append(Episode(trajectory, solver, grades, len(solvers)))
        _graded[run] = episodes
    return _graded[run]


def in_complete_blocks(run: Run) -> list[Episode]:
    blocks = complete_blocks(run.trajectories, run.manifest)
    return [episode for episode in graded(run) if episode.trajectory.block in blocks]


def machine_export(run: Run, table: TableName) -> Export:
    rows = []
    for episode in in_complete_blocks(run):
        trajectory = episode.trajectory
        shared = trajectory.model_dump(include=set(_SLOT)) | label_cells(trajectory, run)
        own = [_episode_row(episode, run)] if table == "episodes" else _decision_rows(episode)
        rows += [shared | row for row in own]
    if table == "episodes":
        return Export(rows, _EPISODES)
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
        "regret": round(episode.regret, 10),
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
    if grade.step and grade.step.review:
        move = grade.step.review.provisional.move
        row["provisional_value"] = decision_value(episode.solver, grade.position, move)
    if grade.information_bits is not None:
        row |= {"information_bits": grade.information_bits, "net_value": grade.net_value}
    # Adding zero turns -0.0 into 0.0.
    return {name: round(value, 10) + 0.0 for name, value in row.items()}
