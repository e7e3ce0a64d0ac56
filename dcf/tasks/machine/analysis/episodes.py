"""A run on the machine, graded episode by episode."""

from collections import Counter
from collections.abc import Iterable

from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.solver import Solver, solve
from dcf.tasks.machine.task import machine_of
from dcf.tasks.machine.trajectory import MachineTrajectory


class Solutions:
    """The solvers of each block's environment, each made once."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._solved: dict[int, dict[str, Solver]] = {}

    def of_block(self, block: int) -> dict[str, Solver]:
        key = block if getattr(self._manifest.materials, "environments", ()) else 1
        if key not in self._solved:
            self._solved[key] = solve(machine_of(self._manifest).environment(key))
        return self._solved[key]


def graded(run: Run, solutions: Solutions | None = None) -> list[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    solutions = solutions or Solutions(run.manifest)
    units = {unit: n for n, unit in enumerate(machine_of(run.manifest).environment(1).units())}
    conditions = {name: n for n, name in enumerate(run.manifest.protocol.conditions)}
    episodes = []
    for trajectory in sorted(
        (each for each in run.trajectories if isinstance(each, MachineTrajectory)),
        key=lambda t: (t.block, units[t.configuration, t.world], conditions[t.condition]),
    ):
        solvers = solutions.of_block(trajectory.block)
        solver = solvers[trajectory.configuration]
        episodes.append(
            Episode(trajectory, solver, grade_episode(solver, trajectory), len(solvers))
        )
    return episodes


def in_complete_blocks(episodes: Iterable[Episode], manifest: Manifest) -> list[Episode]:
    episodes = list(episodes)
    sizes = Counter(episode.trajectory.block for episode in episodes)
    full = manifest.units * len(manifest.protocol.conditions)
    return [episode for episode in episodes if sizes[episode.trajectory.block] == full]
