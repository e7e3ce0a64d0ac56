"""Cells of scores on items and clusters, in both scopes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from cells import Cell, Dice, Study, one_by_one, with_looks
from on_blocks import SHARES

from dcf.analysis.inference.sample import Sample, item_sample
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import Values
from dcf.stats.runs import RunScores

NAMES = ("old", "new")
SCOPES = ("new", "these")
UNEQUAL = (1, 2, 4, 8, 30)
POPULATIONS = {
    # Each kind of item: its share, and its chance to pass under the old and the new condition.
    "rare changes, no effect": [(0.57, 1, 1), (0.37, 0, 0), (0.03, 0.2, 0.8), (0.03, 0.8, 0.2)],
    "rare gains": [(0.6, 1, 1), (0.37, 0, 0), (0.03, 0, 1)],
    "common changes, no effect": [(0.4, 0.5, 0.5), (0.3, 0.3, 0.7), (0.3, 0.7, 0.3)],
    "common gains": [(0.4, 0.9, 0.9), (0.45, 0.3, 0.8), (0.15, 0.7, 0.4)],
    "a few outright gains among noisy items": [(0.92, 0.5, 0.5), (0.08, 0, 1)],
    "outright gains that small losses cancel": [(0.95, 0.55, 0.55 - 0.05 / 0.95), (0.05, 0, 1)],
}
_ALONE = Contrast(name="new", weights={"new": 1})


def items(
    scores: Values, clusters=None, scope="new", names=NAMES, score_range=(0, 1), **more
) -> Sample:
    """`scores` is pass × item × condition."""
    sample = item_sample(names, {"score": scores.mean(axis=0), **more}, score_range, clusters)
    varies = (scores != scores[:1]).any(axis=(0, 1))
    return replace(
        sample,
        scope=scope,
        episodes=dict.fromkeys(names, len(scores)),
        varying=[("score", name) for name, does in zip(names, varies, strict=True) if does],
        span=(min(0, scores.min()), max(1, scores.max())),
    )


def cluster_numbers(size: int, widths: Sequence[int]):
    return np.repeat(np.arange(size), np.resize(widths, size))


def size_label(size: int, widths: Sequence[int]) -> str:
    if len(widths) > 1:
        return f"{size} clusters of {widths[0]} to {widths[-1]}"
    return f"{size} items" if widths[0] == 1 else f"{size} clusters of {widths[0]}"


def true_effect(population: str) -> float:
    return sum(share * (new - old) for share, old, new in POPULATIONS[population])


def passing(
    population: str, size: int, widths=(1,), passes=1, repeats=1, fork=False, scope="new", **more
) -> Cell:
    """A cluster's items are of one kind, and each pass is repeated, as at temperature 0."""
    kinds, numbers = np.array(POPULATIONS[population], float), cluster_numbers(size, widths)
    is_clustered = max(widths) > 1

    def draw(dice: Dice) -> Study:
        chances = kinds[dice.choice(len(kinds), size, p=kinds[:, 0]), 1:][numbers]
        # A fork shares the draft, so both conditions have the same luck.
        luck = dice.random((passes, len(numbers), 1 if fork else 2))
        scores = np.repeat(luck < chances, repeats, axis=0).astype(float)
        truth = true_effect(population) if scope == "new" else np.diff(chances).mean()
        return Study([items(scores, numbers if is_clustered else None, scope)], [truth])

    played = f"{passes * repeats} {'identical ' * (repeats > 1)}passes{', fork' * fork}"
    group = f"{'Clusters' if is_clustered else 'Items'}{', these tasks' * (scope == 'these')}"
    return Cell(
        group, f"{population}; {size_label(size, widths)}; {played}", one_by_one(draw), **more
    )


def passing_cells() -> Iterator[Cell]:
    for scope, population in product(SCOPES, POPULATIONS):
        for size, passes, fork in product((20, 50, 200), ((1, 1), (4, 1), (1, 4)), (False, True)):
            yield passing(population, size, (1,), *passes, fork, scope)
        for size, widths in product((4, 10, 20, 50), ((5,), UNEQUAL)):
            yield passing(population, size, widths, scope=scope)


def won_and_lost(
    group: str, name: str, wins: float, losses: float, size: int, looks=1, widths=(1,), share=1.0
) -> Cell:
    """A cluster parts as a whole, and half of its items share their luck.

    Where there are only losses, the margin is just their size.
    """
    numbers, truth = cluster_numbers(size, widths), share * (wins - losses)

    def draw(dice: Dice) -> Study:
        parted, shared = dice.random((2, size))[:, numbers]
        own, is_own = dice.random((2, len(numbers)))
        luck = np.where(is_own < 0.5, own, shared)
        scores = np.c_[luck > 1 - losses, luck < wins] * (parted < share)[:, None]
        return Study(
            [items(scores[None].astype(float), numbers if max(widths) > 1 else None)], [truth]
        )

    label = with_looks(f"{name}; {size_label(size, widths)}", looks)
    return Cell(group, label, one_by_one(draw), margin=None if wins else -truth, looks=looks)


def sharing_cells() -> Iterator[Cell]:
    cases = {"no effect": (0.2, 0.2), "gains": (0.4, 0.1), "losses at the margin": (0, 0.4)}
    designs = [(100, 1), (220, 1), (50, 5), (500, 5), (1000, 10), (50, 5, UNEQUAL)]
    designs += [(*design, (5,)) for design in ((50, 1), (20, 2), (50, 5), (200, 5))]
    group = "Items with sharing or looks"
    for share, name, design in product(SHARES, cases, designs):
        label = f"{name}; {share} part"
        yield won_and_lost(group, label, *cases[name], *design, share=SHARES[share])
    for gain, looks in product((0, 0.05, 0.1, 0.19), (1, 5)):
        yield won_and_lost(group, f"a gain of {gain}", 0.05 + gain, 0.05, 500, looks)


def least_favourable_cells() -> Iterator[Cell]:
    group = "Least favourable rates"
    for losses in 1, 2, 2.6, 3.05, 3.5, 4.2, 4.95, 5.8, 6.8, 8.5, 12:
        yield won_and_lost(group, f"{losses} losses at the margin", 0, losses / 220, 220)
    for size, rate in product(
        (2, 4, 6, 8, 10, 15, 20, 30, 50, 100), (0.03, 0.06, 0.1, 0.2, 0.35, 0.5)
    ):
        yield won_and_lost(group, f"{rate} won and as many lost", rate, rate, size)


def _collapsing(size: int, rate: float) -> Cell:
    def draw(dice: Dice) -> Study:
        old = dice.beta(8, 2, size)
        new = (old + dice.uniform(-0.1, 0.1, size) * (1 - old)) * (dice.random(size) >= rate)
        return Study([items(np.c_[old, new][None], score_range=None)], [-0.8 * rate])

    return Cell(
        "No known range", f"{rate} collapse to 0; {size} items", one_by_one(draw), margin=0.03
    )


def _suite(
    name: str, gain: float, lost: float, size: int, width: int, passes: int, scope: str
) -> Cell:
    """Tasks or subjects that all gain, but for a share that is lost outright."""
    numbers = cluster_numbers(size, (width,))

    def draw(dice: Dice) -> Study:
        old = dice.uniform(0.3, 0.7, size) if width > 1 else 0.9 * dice.beta(0.5, 0.5, size)
        chances = np.c_[old, old + gain]
        chances[dice.random(size) < lost] = 1, 0
        scores = dice.random((passes, len(numbers), 2)) < chances[numbers]
        truth = gain * (1 - lost) - lost if scope == "new" else np.diff(chances).mean()
        return Study([items(scores * 1.0, numbers if width > 1 else None, scope)], [truth])

    group = f"{'Clusters' if width > 1 else 'Items'}{', these tasks' * (scope == 'these')}"
    return Cell(group, f"{name}; {size_label(size, (width,))}; {passes} passes", one_by_one(draw))


def hard_cells() -> Iterator[Cell]:
    for size, rate in product((40, 150), (0, 0.04)):
        yield _collapsing(size, rate)
    cases = [("all gain", 0.08, 0), ("no effect", 0, 0), ("losses cancel", 0.08, 0.08 / 1.08)]
    for case, design, scope in product(cases, [(14, 800, 1), (30, 1, 8)], SCOPES):
        yield _suite(*case, *design, scope)


def whole_runs(
    name: str, own, shared: float, effect: float, uneven: float, runs: int, scope="new", size=500
) -> Cell:
    """A run shifts each condition by a draw of sd `own`, and both by one of `shared`.

    Items differ in their effect by up to `uneven`.
    """

    def draw(dice: Dice) -> Study:
        shifts = dice.normal([0, effect], own, (runs, 1, 2)) + dice.normal(0, shared, (runs, 1, 1))
        ease = dice.uniform(0.3, 0.7, (size, 1)) if not uneven else 0.5
        ease = ease + dice.choice([-uneven, uneven], (size, 1)) * np.array([-0.5, 0.5])
        scores = (dice.random((runs, size, 2)) < ease + shifts).astype(float)
        residuals, labels = (scores - scores.mean(axis=0)).T, tuple(map(str, range(runs)))
        each = {name: RunScores(labels, own) for name, own in zip(NAMES, residuals, strict=True)}
        truth = effect if scope == "new" else np.diff(ease + shifts).mean()
        return Study([replace(items(scores, scope=scope), runs=each if runs > 1 else {})], [truth])

    group = f"Whole runs{', these tasks' * (scope == 'these')}"
    return Cell(group, f"{name}; {runs} runs", one_by_one(draw))


def run_cells() -> Iterator[Cell]:
    cases = [
        ("no effect", 0, 0, 0, 0),
        ("own shifts of 0.03", 0.03, 0, 0, 0),
        ("own shifts of 0.06", 0.06, 0, 0, 0),
        ("one side shifts by 0.06", [0, 0.06], 0, 0, 0),
        ("own shifts of 0.04, uneven items", 0.04, 0, 0, 0.6),
        ("own and shared shifts", 0.03, 0.05, 0, 0),
        ("a gain of 0.05", 0, 0, 0.05, 0),
        ("a gain of 0.05, uneven items", 0, 0, 0.05, 0.3),
        ("a gain of 0.1", 0, 0, 0.1, 0),
        ("a gain of 0.1, shared shifts", 0, 0.05, 0.1, 0),
    ]
    for case, runs, scope in product(cases, (2, 3, 5, 10), SCOPES):
        yield whole_runs(*case, runs, scope)


def variants(gain: float, size: int) -> Cell:
    names = ["old", *(f"variant-{number}" for number in range(12))]
    truths = [gain, *[0] * 11]

    def draw(dice: Dice) -> Study:
        chances = dice.beta(1.5, 1, (size, 1)) * (1 - gain) + np.array([0, *truths])
        scores = dice.random((1, *chances.shape)) < chances
        return Study([items(scores * 1.0, names=names)], truths)

    contrasts = [Contrast(name=name, weights={"old": -1, name: 1}) for name in names[1:]]
    return Cell(
        "Families", f"12 variants, one gains {gain}; {size} items", one_by_one(draw), contrasts
    )


def family_cells() -> Iterator[Cell]:
    for design in product((0, 0.125), (50, 200, 500)):
        yield variants(*design)


def _rate(rate: float, size: int) -> Cell:
    def draw(dice: Dice) -> Study:
        return Study([items((dice.random((1, size, 2)) < rate) * 1.0)], [rate])

    return Cell("Rates and links", f"a rate of {rate}; {size} items", one_by_one(draw), [_ALONE])


def _next_action(first: float, second: float, size: int) -> Cell:
    """Each side takes one of two actions, twice, with its own chance."""

    def draw(dice: Dice) -> Study:
        one, other = (dice.random((2, size)) < chance for chance in (first, second))
        across = (one[:, None] != other).mean(axis=(0, 1))
        within = np.mean([one[0] != one[1], other[0] != other[1]], axis=0)
        excess = np.c_[np.zeros(size), across - within][None]
        return Study([items(excess, score_range=(-0.5, 1))], [(first - second) ** 2])

    name = f"next action, taken {first} and {second}; {size} items"
    return Cell("Rates and links", name, one_by_one(draw), [_ALONE])


def link_cells() -> Iterator[Cell]:
    for size in 10, 50, 200:
        yield from (_rate(rate, size) for rate in (0.015, 0.06, 0.3, 0.5, 0.9))
        for chances in (0.5, 0.5), (0.05, 0.05), (0, 0.2), (0.2, 0.8):
            yield _next_action(*chances, size)


def _sweep(size: int, widths: Sequence[int], extra: float, is_paired: bool) -> Cell:
    """Three models gain 0.1, and the first `extra` more. A cluster has its own ease and gain."""
    numbers = cluster_numbers(size, widths)

    def draw(dice: Dice) -> Study:
        kinds, samples = dice.uniform(-0.1, 0.1, (3, 2, size)), []
        for run, (accuracy, more) in enumerate([(0.35, extra), (0.55, 0), (0.7, 0)]):
            ease, gain = kinds[0 if is_paired else run][:, numbers]
            chances = accuracy + np.c_[ease, ease + 0.1 + gain + more]
            scores = dice.random((1, *chances.shape)) < chances
            samples.append(items(scores * 1.0, numbers if max(widths) > 1 else None))
        return Study(samples, [extra, extra, 0])

    name = f"a gap of {extra}; {size_label(size, widths)}, {'shared' if is_paired else 'their own'}"
    return Cell("Across runs", name, one_by_one(draw), is_paired=is_paired)


def sweep_cells() -> Iterator[Cell]:
    designs = [(size, (1,)) for size in (20, 50, 200)]
    designs += [(10, UNEQUAL), (20, UNEQUAL), (50, UNEQUAL), (10, (5,)), (50, (5,))]
    for design, extra, is_paired in product(designs, (0, 0.2), (True, False)):
        yield _sweep(*design, extra, is_paired)
