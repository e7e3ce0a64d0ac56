"""Measure the interval, the verdicts and power over items, on simulated pass/fail studies.

    python analysis/calibration_items.py [--studies 2000] [--write]

Each item is of a random kind that fixes its chances to pass, so the true effect is known.
Studies are judged by dcf's own code. --write saves to analysis/tables.
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
from calibration import as_csv, covers, percent, write_tables
from joblib import Parallel, delayed

from dcf.analysis.inference.sample import item_sample
from dcf.analysis.inference.uncertainty import item_uncertainty
from dcf.analysis.inference.verdicts import Criteria, conclude
from dcf.analysis.power import MOST_ITEMS
from dcf.analysis.results import Inference
from dcf.stats.intervals import Values
from dcf.stats.power import PaddedDesign

WEIGHTS = {"old": -1.0, "new": 1.0}
POPULATIONS = {
    # Each kind of item: its share, and its chance to pass under the old and the new condition.
    "rare changes, no effect": [(0.57, 1, 1), (0.37, 0, 0), (0.03, 0.2, 0.8), (0.03, 0.8, 0.2)],
    "rare gains": [(0.6, 1, 1), (0.37, 0, 0), (0.03, 0, 1)],
    "common changes, no effect": [(0.4, 0.5, 0.5), (0.3, 0.3, 0.7), (0.3, 0.7, 0.3)],
    "common gains": [(0.4, 0.9, 0.9), (0.45, 0.3, 0.8), (0.15, 0.7, 0.4)],
    "a few outright gains among noisy items": [(0.92, 0.5, 0.5), (0.08, 0, 1)],
    "outright gains that small losses cancel": [(0.95, 0.55, 0.55 - 0.05 / 0.95), (0.05, 0, 1)],
}
PASSES = {"1": (1, 1), "4 independent": (4, 4), "4 identical": (4, 1)}
"""The passes made, and how many of them are drawn afresh."""


@dataclass(frozen=True)
class Cell:
    population: str
    replicates: int
    passes: str = "1"
    fork: bool = False
    cluster_sizes: tuple[int, ...] = (1,)
    """The sizes that clusters take in turn. All the items of one are of the same kind."""

    @property
    def truth(self) -> float:
        return round(
            sum(share * (new - old) for share, old, new in POPULATIONS[self.population]), 9
        )

    def draw(self, dice: np.random.Generator) -> tuple[Values, list[str] | None]:
        kinds = np.array(POPULATIONS[self.population])
        cluster = np.repeat(
            np.arange(self.replicates), np.resize(self.cluster_sizes, self.replicates)
        )
        chances = kinds[dice.choice(len(kinds), self.replicates, p=kinds[:, 0]), 1:][cluster]
        # A fork shares the draft, so both conditions have the same luck.
        luck = dice.random((PASSES[self.passes][1], len(cluster), 1 if self.fork else 2))
        clusters = None if self.cluster_sizes == (1,) else cluster.tolist()
        return (luck < chances).mean(axis=0), clusters


def judged(cell: Cell, studies: int, margin: float | None, seed: int) -> list[Inference]:
    dice, results = np.random.default_rng(seed), []
    for _ in range(studies):
        scores, clusters = cell.draw(dice)
        sample = item_sample(list(WEIGHTS), {"score": scores}, (0, 1), clusters, pass_fail=False)
        values = sample.differences("score", WEIGHTS)
        evidence = item_uncertainty(sample.items, values, "score", WEIGHTS)
        results.append(conclude(evidence, "score", Criteria(margin)))
    return results


def measure(cell: Cell, studies: int, seed: int) -> tuple[float, float]:
    """The share of intervals that cover, and of verdicts that are better or worse."""
    results = judged(cell, studies, None, seed)
    return (
        float(np.mean([covers(each.intervals.calibrated, cell.truth) for each in results])),
        float(np.mean([each.verdict in ("better", "worse") for each in results])),
    )


def table(
    designs: dict[str, dict[str, object]], sizes: tuple[int, ...], unit: str, studies: int
) -> str:
    cells = [
        Cell(population, size, **design)
        for population, design, size in product(POPULATIONS, designs.values(), sizes)
    ]
    spread = Parallel(n_jobs=-1, backend="multiprocessing")
    figures = iter(spread(delayed(measure)(cell, studies, n) for n, cell in enumerate(cells)))
    rows = [
        [name, f"{Cell(name, 0).truth + 0.0:.3f}", design]
        + ["{:.1f} / {:.1f}".format(*(100 * x for x in next(figures))) for _ in sizes]
        for name, design in product(POPULATIONS, designs)
    ]
    return as_csv(["Items", "True effect", "Design", *(f"{n} {unit}" for n in sizes)], rows)


def check_power(population: str, margin: float | None, studies: int) -> list[str]:
    """How often the items that `dcf power` names, from the true sd, reach the verdict."""
    scores, _ = Cell(population, 400_000).draw(np.random.default_rng(0))
    design = PaddedDesign(float(np.diff(scores).std()), None, margin, None, reach=1, step=1)
    effect = Cell(population, 0).truth
    items = design.size_for("equivalence" if margin else "detect", effect, 0.8, MOST_ITEMS) or 0
    results = judged(Cell(population, items), studies, margin, 1)
    reached = [each.within_margin if margin else each.verdict == "better" for each in results]
    return [
        population,
        f"show ±{margin}" if margin else f"detect {effect:g}",
        str(items),
        percent(reached),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    repeats: dict[str, dict[str, object]] = {
        f"passes: {passes}{', fork' if fork else ''}": {"passes": passes, "fork": fork}
        for passes, fork in product(PASSES, (False, True))
    }
    clusters: dict[str, dict[str, object]] = {
        "5 items each": {"cluster_sizes": (5,)},
        "1 to 30 items": {"cluster_sizes": (1, 2, 4, 8, 30)},
    }
    margins = [0.05, None, 0.1, None, None]
    powers = [check_power(*aim, options.studies) for aim in zip(POPULATIONS, margins, strict=False)]
    tables = {
        "items": table(repeats, (20, 50, 200), "items", options.studies),
        "clusters": table(clusters, (10, 20, 50), "clusters", options.studies),
        "item-power": as_csv(["Items", "Goal", "Items named", "Reached, %"], powers),
    }
    print(*tables.values(), sep="\n")
    if options.write:
        write_tables(tables)


if __name__ == "__main__":
    main()
