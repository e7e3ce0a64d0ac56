"""Cells of spend, net score and equal spend."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from cells import NEW_LESS_OLD, Cell, Dice, Study, best_affordable, one_by_one, with_looks
from on_blocks import blocks
from on_items import items, passing, true_effect

from dcf.protocol.schema import Contrast

_CALLS = {"new": 4, "direct": 1, "vote-3": 3, "vote-5": 5, "vote-9": 9}
_ACCURACIES = {
    # In the order of _CALLS.
    "all controls tie": (0.6, 0.6, 0.6, 0.6, 0.6),
    "votes do harm": (0.6, 0.6, 0.55, 0.5, 0.5),
    "votes help": (0.675, 0.5, 0.65, 0.7, 0.72),
    "a real gain": (0.75, 0.6, 0.6, 0.6, 0.6),
    "a real loss": (0.45, 0.6, 0.6, 0.6, 0.6),
    "nearly all pass": (0.97, 0.97, 0.97, 0.97, 0.97),
}


def bill(runaways: float, size: int, is_typical: bool = False) -> Cell:
    """The new condition spends 30% less, but for the runaways, which make the bills equal."""
    cap = (1 - 0.7 * (1 - runaways)) / runaways if runaways else 1
    # An episode's logarithm has the mean -0.145, so that its spend has the mean 1.
    typical = (1 - runaways) * np.log(0.7) + runaways * (np.log(cap) + 0.145)
    truth = typical if is_typical else 0 if runaways else -0.3

    def draw(dice: Dice) -> Study:
        usd = dice.lognormal(-0.125, 0.5, (size, 1)) * dice.lognormal(-0.02, 0.2, (size, 2))
        usd[:, 1] = np.where(dice.random(size) < runaways, cap, 0.7 * usd[:, 1])
        return Study([items(np.ones((1, size, 2)), usd=usd)], [truth])

    name = f"{runaways} run away" if runaways else "a saving of 30%"
    contrast = NEW_LESS_OLD.model_copy(update={"metric": "usd"})
    group = "Typical ratio" if is_typical else "Spend"
    return Cell(group, f"{name}; {size} items", one_by_one(draw), [contrast], is_typical=is_typical)


def bill_cells() -> Iterator[Cell]:
    for design in product((0, 0.03, 0.1), (20, 50, 90, 100, 125, 150, 200), (False, True)):
        yield bill(*design)


def _net(population: str, costs: str, size: int, looks: int) -> Cell:
    """The new condition costs just what it gains."""
    scored, gain = passing(population, size), true_effect(population)

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        for [sample], _ in scored.draw(dice, count):
            usd = np.zeros((size, 2))
            if costs == "runaway":
                usd[:, 1] = gain * np.where(dice.random(size) < 0.03, 10, 0.7 / 0.97)
            else:
                usd[:, 1] = gain * (dice.lognormal(-0.5, 1, size) if costs == "skewed" else 1)
            scores = sample.metrics["score"]
            yield Study([items(scores[None], net_score=scores - usd, usd=usd)], [0])

    contrast = NEW_LESS_OLD.model_copy(update={"metric": "net_score"})
    name = with_looks(f"{population}, {costs} cost; {size} items", looks)
    return Cell("Net score", name, draw, [contrast], looks=looks)


def net_cells() -> Iterator[Cell]:
    populations, costs = ("rare gains", "common gains"), ("constant", "skewed", "runaway")
    for population, cost, design in product(populations, costs, [(20, 1), (100, 1), (200, 5)]):
        yield _net(population, cost, *design)


def rivals(case: str, size: int, unit: str = "items", looks: int = 1) -> Cell:
    (budget, own), *controls = zip(_CALLS.values(), _ACCURACIES[case], strict=True)
    truth, names = own - best_affordable(budget, controls), list(_CALLS)

    def draw(dice: Dice) -> Study:
        shape = (size, len(names))
        calls = [*_CALLS.values()] * dice.lognormal(0, 0.15, shape)
        if unit == "blocks":
            sample = blocks(dice.normal(_ACCURACIES[case], 0.1, shape), names, 0.05, calls=calls)
        else:
            sample = items(
                (dice.random((1, *shape)) < _ACCURACIES[case]) * 1.0, names=names, calls=calls
            )
        return Study([sample], [truth])

    contrast = Contrast(name="", weights={"new": 1}, at_equal="calls", against=tuple(names[1:]))
    name = with_looks(f"{case}; {size} {unit}", looks)
    return Cell("Equal spend", name, one_by_one(draw), [contrast], looks=looks)


def _rivals_across_runs(size: int) -> Cell:
    runs = [rivals(case, size) for case in ("all controls tie", "votes do harm", "votes help")]

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        for studies in zip(*(run.draw(dice, count) for run in runs), strict=True):
            yield Study([study.samples[0] for study in studies], [0, 0, 0])

    name = f"at equal spend, no gap; {size} items"
    return replace(runs[0], group="Across runs", name=name, draw=draw, is_paired=True)


def rival_cells() -> Iterator[Cell]:
    for case, design in product(_ACCURACIES, [(10, "blocks"), (50, "items"), (200, "items")]):
        yield rivals(case, *design)
    yield rivals("all controls tie", 200, looks=5)
    yield from map(_rivals_across_runs, (50, 200))
