"""Cells of further outcomes, passes, time and preferences, and of judges that are checked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from cells import NEW_LESS_OLD, Cell, Dice, Study, one_by_one, with_looks
from on_items import POPULATIONS, SCOPES, cluster_numbers, items, size_label

from dcf.analysis.inference.sample import Measure
from dcf.protocol.metrics import PREFERENCE, Outcome, labels_of, length_of, preference_over
from dcf.stats.intervals import Values

DESIGNS = [(30, 1, 1), (200, 1, 1), (200, 1, 4), (40, 5, 1)]
"""Items or clusters, the items of a cluster, and looks."""
Draw = Callable[[Dice, Values], tuple[dict[str, Values], float]]
"""From each item's cluster, the episodes' values as pass × item × condition, and the truth."""


def _cell(group: str, name: str, metric: str, draw: Draw, design, scope="new", **more) -> Cell:
    size, width, looks = design
    numbers = cluster_numbers(size, (width,))

    def study(dice: Dice) -> Study:
        cells, truth = draw(dice, numbers)
        cells.setdefault("score", np.ones_like(next(iter(cells.values()))))
        sample = replace(items(cells["score"], numbers if width > 1 else None, scope), cells=cells)
        if metric in cells.keys() - {"score"}:
            measure = None if metric == "seconds" else Measure.of(Outcome(), cells[metric])
            sample = sample.with_values(metric, cells[metric].mean(axis=0), measure)
        return Study([sample], [truth])

    label = f"{name}; {size_label(size, (width,))}{', these tasks' * (scope == 'these')}"
    contrast = NEW_LESS_OLD.model_copy(update={"metric": metric})
    return Cell(group, with_looks(label, looks), one_by_one(study), [contrast], looks=looks, **more)


def _passes(population: str, metric: str, design, scope: str) -> Cell:
    kinds, k = np.array(POPULATIONS[population], float), int(metric[-1])

    def effects(chances: Values) -> Values:
        return np.diff(chances**k if "^" in metric else 1 - (1 - chances) ** k)[:, 0]

    def draw(dice: Dice, numbers: Values):
        chances = kinds[dice.choice(len(kinds), design[0], p=kinds[:, 0]), 1:][numbers]
        truth = kinds[:, 0] @ effects(kinds[:, 1:]) if scope == "new" else effects(chances).mean()
        return {"score": (dice.random((4, *chances.shape)) < chances) * 1.0}, truth

    return _cell("pass^k and pass@k", f"{population}; {metric}", metric, draw, design, scope)


def _amounts(metric: str, factor: float, stalls: float, parts: float, design) -> Cell:
    """Where the conditions part, the new one takes `factor` times as much, or stalls at 8."""

    def draw(dice: Dice, numbers: Values):
        size = dice.lognormal(-0.125, 0.5, design[0])[numbers]
        old, new = size * dice.lognormal(-0.045, 0.3, (2, len(numbers)))
        new = np.where(dice.random(len(new)) < stalls, 8, factor * new)
        new = np.where(dice.random(len(new)) < parts, new, old)
        return {metric: np.c_[old, new][None]}, parts * ((1 - stalls) * factor + 8 * stalls - 1)

    name = f"{metric} times {factor}, {stalls:.0%} stall, {parts:.0%} part"
    return _cell("Seconds and outcomes", name, metric, draw, design)


def _preference(wins: float, losses: float, parts: float, design) -> Cell:
    def draw(dice: Dice, numbers: Values):
        own, shared = dice.random(len(numbers)), dice.random(design[0])[numbers]
        luck = np.where(dice.random(len(numbers)) < 0.5, own, shared)
        lead = ((luck < wins) * 1.0 - (luck > 1 - losses)) * (dice.random(len(luck)) < parts)
        return {preference_over("old"): np.c_[0 * lead, lead][None]}, parts * (wins - losses)

    name = f"{wins} won, {losses} lost, {parts:.0%} part"
    return _cell("Preference", name, PREFERENCE, draw, design)


def outcome_cells() -> Iterator[Cell]:
    metrics = ("pass^2", "pass^4", "pass@3")
    for population, metric, design, scope in product(POPULATIONS, metrics, DESIGNS, SCOPES):
        if scope == "new" or design[2] == 1:
            yield _passes(population, metric, design, scope)
    cases = [(1, 0), (0.6, 0), (0.8, 0.03)]
    for metric, case, parts, design in product(("seconds", "words"), cases, (1, 0.2), DESIGNS):
        yield _amounts(metric, *case, parts, design)
    for case, parts, design in product([(0.3, 0.3), (0.5, 0.2), (0, 0.05)], (1, 0.2), DESIGNS):
        yield _preference(*case, parts, design)


_LIKINGS = {
    "a threshold": lambda lengths: (lengths > 220) * 1.0,
    "a slope": lambda lengths: np.clip(lengths / 800, 0, 1),
    "the longer": lambda lengths: (1 + np.sign(lengths - lengths[:, ::-1])) / 2,
}


def _lengths(liking: str, longer: float, gain: float, parts: float, design) -> Cell:
    """With no gain the judge goes by length alone. With one, it does so on half of the items."""

    def draw(dice: Dice, numbers: Values):
        count = len(numbers)
        usual = dice.normal(5.2, 0.4, design[0])[numbers, None]
        lengths = np.exp(usual + dice.normal([0, longer], 0.3, (count, 2))).round()
        is_on_merit = dice.random((count, 1)) < (0.5 if gain else 0)
        merits = dice.random((count, 2)) < [0.3, 0.3 + gain]
        scores = np.where(is_on_merit, merits, _LIKINGS[liking](lengths))
        is_same = dice.random(count) >= parts
        scores[is_same, 1], lengths[is_same, 1] = scores[is_same, 0], lengths[is_same, 0]
        return {"score": scores[None], length_of("score"): lengths[None]}, parts * gain / 2

    name = f"{liking}, {np.expm1(longer):.0%} longer, a gain of {gain / 2}, {parts:.0%} part"
    return _cell("At equal length", name, "score", draw, design, is_at_equal_length=True)


def length_cells() -> Iterator[Cell]:
    for case in product(_LIKINGS, (0, 0.2, 0.5), (0, 0.5), (1, 0.3), DESIGNS[1:]):
        yield _lengths(*case)


JUDGES = {
    # The chance that a wrong answer is passed, under each condition, and that a right one fails.
    "a biased judge": ([0.1, 0.6], 0.05),
    "a slightly biased judge": ([0, 0.06], 0),
    "a good judge": ([0.03, 0.03], 0.03),
    "a judge that tosses a coin": ([0.5, 0.5], 0.5),
}


def labelled(judge: str, gain: float, labels: int, design, passes=1, is_alone=False) -> Cell:
    lenient, harsh = JUDGES[judge]

    def draw(dice: Dice, numbers: Values):
        ease = dice.uniform(0.1, 0.7, design[0])[numbers, None] + [0, gain]
        right = dice.random((passes, *ease.shape)) < ease
        luck = dice.random(right.shape)
        scores = np.where(right, luck >= harsh, luck < lenient) * (not is_alone)
        is_drawn = dice.permutation(right[..., :1].size).reshape(passes, -1, 1) < labels
        return {"score": scores * 1.0, labels_of("score"): np.where(is_drawn, right, np.nan)}, gain

    name = f"{judge}, a gain of {gain}, {labels} labels, {passes} passes"
    return _cell("Labels", name, "score", draw, design)


def label_cells() -> Iterator[Cell]:
    designs = [((150, 1, 1), 1), ((1000, 1, 1), 1), ((100, 1, 1), 4), ((60, 8, 1), 1)]
    for judge, gain, labels, design in product(JUDGES, (0, 0.2), (12, 30, 100), designs):
        yield labelled(judge, gain, labels, *design)
    for judge, gain in product(JUDGES, (0, 0.2)):
        yield labelled(judge, gain, 100, (400, 1, 4))
