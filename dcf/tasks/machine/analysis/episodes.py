"""A run on the machine, graded episode by episode."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar
from weakref import WeakKeyDictionary

from dcf.analysis.inference.sample import complete_blocks, in_order
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.settings import setup_of
from dcf.tasks.machine.solver import Solver, solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import MachineTrajectory

T = TypeVar("T")
Solutions = Callable[[int], dict[str, Solver]]
"""From a block to the solver of each configuration."""


def _once_a_run(work: Callable[[Run], T]) -> Callable[[Run], T]:
    """A report needs the same solutions and grades as its analysis."""
    known: WeakKeyDictionary[Run, T] = WeakKeyDictionary()
    return lambda run: known[run] if run in known else known.setdefault(run, work(run))


@_once_a_run
def solutions_of(run: Run) -> Solutions:
    """Each environment is solved once."""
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
