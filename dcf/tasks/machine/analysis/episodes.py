"""The episodes of a run on the machine: their grades, and their exports."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar
from weakref import WeakKeyDictionary

from dcf.analysis.export import LABELS, SPENT, UNFINISHED, label_cells, spend_cells
from dcf.analysis.inference.sample import complete_blocks, in_order
from dcf.analysis.task_analysis import Export, Row, TableName
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.analysis.diagnostics import experiment_value
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade, grade_episode
from dcf.tasks.machine.settings import setup_of
from dcf.tasks.machine.solver import Solver, solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import Decision, MachineTrajectory, Step

T = TypeVar("T")
Solutions = Callable[[int], dict[str, Solver]]
"""A function from a block to the solver of each configuration."""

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


def _once_a_run(work: Callable[[Run], T]) -> Callable[[Run], T]:
    """Keep a function's result for as long as its run lives, so that a report can use it too."""
    known: WeakKeyDictionary[Run, T] = WeakKeyDictionary()

    def cached(run: Run) -> T:
        if run not in known:
            known[run] = work(run)
        return known[run]

    return cached


@_once_a_run
def solutions_of(run: Run) -> Solutions:
    """The run's solvers, with each environment solved once."""
    manifest = run.manifest
    task, is_fresh = machine_of(manifest), bool(setup_of(manifest.protocol).generator)
    solved = cache(lambda block: solve(task.environment(block)))
    return lambda block: solved(block if is_fresh else 1)


@_once_a_run
def graded(run: Run) -> Sequence[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    solutions, episodes = solutions_of(run), []
    for trajectory in in_order(run):
        assert isinstance(trajectory, MachineTrajectory)
        solvers = solutions(trajectory.block)
        solver = solvers[trajectory.configuration]
        episodes.append(
            Episode(trajectory, solver, grade_episode(solver, trajectory), len(solvers))
        )
    return episodes


def in_complete_blocks(episodes: Sequence[Episode], manifest: Manifest) -> list[Episode]:
    blocks = complete_blocks((episode.trajectory for episode in episodes), manifest)
    return [episode for episode in episodes if episode.trajectory.block in blocks]


def machine_export(run: Run, table: TableName) -> Export:
    rows = []
    for episode in in_complete_blocks(graded(run), run.manifest):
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
