"""A run on the machine, graded episode by episode."""

from collections.abc import Sequence

from dcf.analysis.episodes import complete_blocks, in_order
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.settings import setup_of
from dcf.tasks.machine.solver import Solver, solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import MachineTrajectory


class Solutions:
    """The solvers of each block's environment, each made once."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._solved: dict[int, dict[str, Solver]] = {}

    def of_block(self, block: int) -> dict[str, Solver]:
        key = block if setup_of(self._manifest.protocol).generator else 1
        if key not in self._solved:
            self._solved[key] = solve(machine_of(self._manifest).environment(key))
        return self._solved[key]


def graded(run: Run, solutions: Solutions | None = None) -> list[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    solutions, episodes = solutions or Solutions(run.manifest), []
    for trajectory in in_order(run):
        assert isinstance(trajectory, MachineTrajectory)
        solvers = solutions.of_block(trajectory.block)
        solver = solvers[trajectory.configuration]
        episodes.append(
            Episode(trajectory, solver, grade_episode(solver, trajectory), len(solvers))
        )
    return episodes


def in_complete_blocks(episodes: Sequence[Episode], manifest: Manifest) -> list[Episode]:
    blocks = complete_blocks((episode.trajectory for episode in episodes), manifest)
    return [episode for episode in episodes if episode.trajectory.block in blocks]
