"""Measure net_score, the choice of a rival at equal spend, and files of whole runs.

    python analysis/calibration_choices.py [--studies 2000] [--write]

The true effect of each simulated study is known, and dcf's own `contrast_result` judges it.
--write saves to analysis/tables.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
from calibration import as_csv, best_affordable, covers, percent, write_tables
from calibration_items import WEIGHTS, Cell

from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import Sample, item_sample
from dcf.analysis.results import ContrastResult
from dcf.analysis.spend import SPENDS
from dcf.protocol.schema import Contrast
from dcf.stats.variance import RunScores

Draw = Callable[[np.random.Generator], Sample]
CALLS = {"new": 4, "direct": 1, "vote-3": 3, "vote-5": 5, "vote-9": 9}
ACCURACIES = {
    # In the order of CALLS.
    "all controls tie": (0.6, 0.6, 0.6, 0.6, 0.6),
    "votes do harm": (0.6, 0.6, 0.55, 0.5, 0.5),
    "votes help": (0.675, 0.5, 0.65, 0.7, 0.72),
    "a real gain": (0.75, 0.6, 0.6, 0.6, 0.6),
    "a real loss": (0.45, 0.6, 0.6, 0.6, 0.6),
}


# The verdict does not use the bootstrap, and 500 seeded flips are ample for a p near 0.05.
@patch("dcf.analysis.inference.verdicts.percentile_interval", lambda *_: None)
@patch.multiple("dcf.stats.resampling", SIGN_FLIPS=500, MOST_EXACT=10)
def judged(draw: Draw, studies: int, **settings: object) -> list[ContrastResult]:
    dice, contrast = np.random.default_rng(0), Contrast.model_validate({"name": "", **settings})
    return [
        contrast_result(draw(dice), contrast, "primary", Rules(None, None)) for _ in range(studies)
    ]


def figures(results: list[ContrastResult], truth: float) -> str:
    covered = percent([covers(each.intervals.calibrated, truth) for each in results])
    verdicts = (percent([each.verdict == word for each in results]) for word in ("better", "worse"))
    return " / ".join([covered, *verdicts])


def net_score(population: str, spread: float, items: int, studies: int) -> str:
    """The new condition costs what it gains on average, so the true net effect is 0."""
    cell = Cell(population, items)

    def draw(dice: np.random.Generator) -> Sample:
        scores, _ = cell.draw(dice)
        costs = [0, cell.truth] * dice.lognormal(-(spread**2) / 2, spread, (items, 1))
        return item_sample(
            list(WEIGHTS), {"score": scores, "net_score": scores - costs, "usd": costs}, (0, 1)
        )

    return figures(judged(draw, studies, weights=WEIGHTS, metric="net_score"), 0)


def true_gain(case: str) -> float:
    (budget, own), *controls = zip(CALLS.values(), ACCURACIES[case], strict=True)
    return round(own - best_affordable(budget, controls), 9) + 0.0


def equal_spend(case: str, count: int, unit: str, studies: int) -> str:
    def draw(dice: np.random.Generator) -> Sample:
        shape = (count, len(CALLS))
        spent = dict.fromkeys(SPENDS, [*CALLS.values()] * dice.lognormal(0, 0.15, shape))
        if unit == "blocks":
            return Sample(
                tuple(CALLS), {"score": dice.normal(ACCURACIES[case], 0.1, shape), **spent}
            )
        scores = (dice.random(shape) < ACCURACIES[case]).astype(float)
        return item_sample(list(CALLS), {"score": scores, **spent}, (0, 1))

    settings = {"weights": {"new": 1}, "at_equal": "tokens", "against": list(CALLS)[1:]}
    return figures(judged(draw, studies, **settings), true_gain(case))


def whole_runs(own: float, shared: float, effect: float, runs: int, studies: int) -> str:
    """500 items. A run shifts each condition by a draw of sd `own`, and both by one of `shared`."""

    def draw(dice: np.random.Generator) -> Sample:
        shifts = dice.normal([[0], [effect]], own, (2, runs)) + dice.normal(0, shared, runs)
        chances = dice.uniform(0.2, 0.8, (500, 1, 1)) + shifts
        scores = (dice.random(chances.shape) < chances).astype(float)
        residuals, labels = scores - scores.mean(axis=2, keepdims=True), tuple("abcde"[:runs])
        each = {name: RunScores(labels, residuals[:, n]) for n, name in enumerate(WEIGHTS)}
        sample = item_sample(list(WEIGHTS), {"score": scores.mean(axis=2)}, (0, 1))
        return replace(sample, runs=each)

    return figures(judged(draw, studies, weights=WEIGHTS), effect)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    studies, sizes = options.studies, [(10, "blocks"), (50, "items"), (200, "items")]
    costs = {"constant": 0, "skewed": 1}
    shifts = [(0, 0, 0), (0.03, 0, 0), (0.06, 0, 0), (0, 0, 0.05), (0, 0, 0.1), (0, 0.05, 0.1)]
    tables = {
        "net-score": as_csv(
            ["Items", "Cost", "20 items", "100 items"],
            [
                [name, cost, *(net_score(name, costs[cost], n, studies) for n in (20, 100))]
                for name, cost in product(("rare gains", "common gains"), costs)
            ],
        ),
        "rivals": as_csv(
            ["Case", "True gain", *(f"{count} {unit}" for count, unit in sizes)],
            [
                [case, f"{true_gain(case):g}", *(equal_spend(case, *n, studies) for n in sizes)]
                for case in ACCURACIES
            ],
        ),
        "whole-runs": as_csv(
            ["Own shift", "Shared shift", "True effect", "2 runs", "3 runs", "5 runs"],
            [
                [*map(str, shift), *(whole_runs(*shift, runs, studies) for runs in (2, 3, 5))]
                for shift in shifts
            ],
        ),
    }
    print(*tables.values(), sep="\n")
    if options.write:
        write_tables(tables)


if __name__ == "__main__":
    main()
