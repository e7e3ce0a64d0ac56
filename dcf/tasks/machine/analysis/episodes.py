"""A run on the machine, graded episode by episode."""

from collections.abc import Callable, Sequence
from functools import cache

from dcf.analysis.episodes import complete_blocks, in_order
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.settings import setup_of
from dcf.tasks.machine.solver import Solver, solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import MachineTrajectory

Solutions = Callable[[int], dict[str, Solver]]
"""From a block to the solver of each configuration."""


def solutions_of(manifest: Manifest) -> Solutions:
    """Each environment is solved once."""
    task, is_fresh = machine_of(manifest), bool(setup_of(manifest.protocol).generator)
    solved = cache(lambda block: solve(task.environment(block)))
    return lambda block: solved(block if is_fresh else 1)


def graded(run: Run, solutions: Solutions | None = None) -> list[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    solutions, episodes = solutions or solutions_of(run.manifest), []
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
