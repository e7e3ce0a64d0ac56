"""Measure how often the test across runs rejects, on simulated sweeps of three models.

    python analysis/calibration_sweeps.py [--sweeps 2000] [--write]

--write saves to analysis/tables.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from calibration import as_csv, write_tables

import dcf
from dcf.analysis.comparison import LEVEL
from dcf.analysis.inference.sample import item_sample
from dcf.stats.intervals import Values
from dcf.stats.variance import FTest, paired_anova, welch_anova

POOL = 200
AGENTS = (("sim/noisy", 3), ("sim/noisy", 10), ("sim/random", None))
ACCURACIES = (0.35, 0.55, 0.7)
GAIN = 0.1

Draw = Callable[[np.random.Generator, float], list[Values]]
"""One sweep's differences, given the extra effect of its first model."""


def played(model: str, noise: float | None, seed: int) -> Values:
    """An agent's block differences, moved so that their mean is 2 points."""
    planted = {"conditions.structured-planner.simulated.wrong_action": 0.03}
    planted |= {"simulated.noise": noise} if noise else {}
    with tempfile.TemporaryDirectory() as folder:
        dcf.run_study(
            "explicit-falsification", model, out=folder, blocks=POOL, seed=seed, overrides=planted
        )
        differences = np.array(dcf.analyze(folder).contrasts[0].differences)
    return differences - differences.mean() + 2


def blocks(
    pools: Sequence[Values], sizes: Sequence[int], dice: np.random.Generator, extra: float
) -> list[Values]:
    first, *others = (dice.choice(pool, size) for pool, size in zip(pools, sizes, strict=True))
    return [first + 40 * extra, *others]


def items(sizes: Sequence[int], dice: np.random.Generator, extra: float) -> list[Values]:
    """Every model meets the same clusters, each with its own difficulty and its own gain."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    ease, gain = dice.uniform(-1, 1, (2, len(sizes)))[:, clusters] * [[0.1], [0.1]]
    groups = []
    for accuracy, more in zip(ACCURACIES, (extra, 0, 0), strict=True):
        chances = np.stack([accuracy + ease, accuracy + ease + GAIN + gain + more], axis=1)
        scores = (dice.random(chances.shape) < chances).astype(float)
        names = clusters.tolist() if max(sizes) > 1 else None
        sample = item_sample(["old", "new"], {"score": scores}, (0, 1), names)
        groups.append(sample.differences("score", {"old": -1, "new": 1}))
    return groups


def rejected(
    draw: Draw, test: Callable[[Sequence[Values]], FTest | None], sweeps: int, extra: float
) -> str:
    dice = np.random.default_rng(1)
    results = (test(draw(dice, extra)) for _ in range(sweeps))
    return f"{100 * sum(bool(each and each.p_value < LEVEL) for each in results) / sweeps:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    pools = [played(*agent, seed) for seed, agent in enumerate(AGENTS)]
    designs = [
        (f"{', '.join(map(str, sizes))} blocks", partial(blocks, pools, sizes), welch_anova)
        for sizes in ((5, 5, 5), (10, 10, 10), (30, 30, 30), (40, 20, 10))
    ]
    designs += [(f"{n} items", partial(items, [1] * n), paired_anova) for n in (20, 50, 200)]
    designs += [
        (f"{5 * n} clusters of 1 to 30", partial(items, [1, 2, 4, 8, 30] * n), paired_anova)
        for n in (2, 4, 10)
    ]
    designs += [(f"{n} clusters of 5", partial(items, [5] * n), paired_anova) for n in (10, 50)]
    rows = [
        [name, *(rejected(draw, test, options.sweeps, extra) for extra in (0, 0.2))]
        for name, draw, test in designs
    ]
    table = as_csv(["Runs", "Equal effects: rejected, %", "One differs: rejected, %"], rows)
    print(table)
    if options.write:
        write_tables({"across-runs": table})


if __name__ == "__main__":
    main()
