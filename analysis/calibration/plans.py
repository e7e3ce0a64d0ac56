"""How often a study of the size that `dcf power` names reaches its verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from cells import Cell, measure
from on_blocks import agent, two_agents
from on_items import passing, variants, whole_runs
from on_spend import bill, rivals

from dcf.analysis.inference.contrasts import Rules
from dcf.analysis.inference.sample import Sample
from dcf.analysis.power import MOST_ITEMS, basis_of_pilot
from dcf.analysis.results import Study
from dcf.analysis.study import Findings

_PILOTS = 100


class Pilot(Findings):
    """A simulated sample, as the pilot that `dcf power` reads."""

    def __init__(self, sample: Sample, cell: Cell) -> None:
        self.sample, self.rules, self.looks, self._cell = sample, Rules(cell.margin), None, cell

    def planned(self, asked):
        return self._cell.contrasts if len(self._cell.contrasts) == 1 else ()

    def notices(self, contrasts, no_room):
        return iter(())

    def study(self, shared):
        passes = round(min(self.sample.episodes.values()))
        blocks = passes if self.sample.items else len(self.sample.metrics["score"])
        return Study(**shared, source="", blocks=blocks, trajectories=0)


@dataclass(frozen=True)
class Plan:
    name: str
    cell: Callable[[int], Cell]
    """The studies of a size."""
    pilot_size: int


def plans() -> Iterator[Plan]:
    for pilot in 5, 10, 1000:
        for name, old, looks in ("no effect", 3, 1), ("a gain", 4, 1), ("a gain, 3 looks", 4, 3):
            cell = partial(two_agents, "", agent(old), agent(3), looks=looks)
            yield Plan(f"Blocks: {name}", cell, pilot)
    yield Plan("Blocks: forfeits", partial(two_agents, "", agent(3), agent(3, forfeit=0.01)), 30)
    for pilot in 50, 1000:
        for name, margin in ("rare changes, no effect", 0.05), ("common changes, no effect", 0.1):
            yield Plan(f"Items: {name}", partial(passing, name, margin=margin), pilot)
        for name in "rare gains", "common gains", "a few outright gains among noisy items":
            yield Plan(f"Items: {name}", partial(passing, name), pilot)
    gains = partial(passing, "common gains")
    yield Plan("Items: 5 looks", partial(gains, looks=5), 200)
    yield Plan("Items: 4 passes", partial(gains, passes=4), 200)
    yield Plan("Items: 4 passes, these tasks", partial(gains, passes=4, scope="these"), 200)
    yield Plan("Clusters of 5", partial(gains, widths=(5,)), 50)
    yield Plan("Clusters of 5, these tasks", partial(gains, widths=(5,), scope="these"), 50)
    yield Plan("A family of 12", partial(variants, 0.125), 200)
    yield Plan("Spend", partial(bill, 0), 50)
    yield Plan("Equal spend: a gain", partial(rivals, "a real gain"), 200)
    for runs in 2, 3:
        yield Plan(f"{runs} whole runs", partial(_of_runs, runs), 500)


def _of_runs(runs: int, size: int) -> Cell:
    return whole_runs("", 0, 0, 0.05, 0, runs, size=size)


def reached(plan: Plan, studies: int) -> tuple[float, float]:
    """The median size that is named, and the percentage of studies that reach the verdict."""
    cell, sizes, shares = plan.cell(plan.pilot_size), [], []
    metric, pilots = cell.contrasts[0].metric, min(_PILOTS, studies)
    # On these tasks the truth varies, and a large study's is that of the population.
    truth = next(plan.cell(20_000).studies(1)).truths[0]
    for seed, ([sample], _) in enumerate(cell.studies(pilots), 1):
        design = basis_of_pilot(Pilot(sample, cell), None, None).designs[metric]
        design = replace(design, looks=cell.looks, fewest=10 * cell.looks if cell.looks > 1 else 2)
        goal = "detect" if abs(truth) > 1e-9 else "equivalence"
        sizes.append(design.size_for(goal, truth, 0.8, MOST_ITEMS))
        if sizes[-1]:
            figures = measure(plan.cell(sizes[-1]), studies // pilots, seed)
            shares.append(figures.power if goal == "detect" else figures.equivalent)
    return float(np.median([size for size in sizes if size])), float(np.mean(shares))
