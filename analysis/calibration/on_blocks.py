"""Cells on the machine, and blocks whose rare losses just cancel their gains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from cells import NEW_LESS_OLD, Cell, Dice, Study, best_affordable, one_by_one, with_looks
from rig import METRICS, PLAIN, RARE_LOSS, UNITS, Voter, expected, played
from scipy.optimize import brentq

from dcf.analysis.inference.sample import Sample
from dcf.episode.settings import Simulated
from dcf.protocol.metrics import SPENDS
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import Values

MARGIN = 2.0
SHARES = {"all": 1, "20%": 0.2, "5%": 0.05}
"""Under `share`, the units in which the conditions part."""
_FAULTS = {"forfeit": "forfeits", "random_move": "random moves"}
_VOTERS = {"direct": PLAIN, "vote-3": Voter((3,)), "vote-7": Voter((7,))}
_STAGES = {"resampler": Voter((3, 7)), "insightful": Voter((3, 7), insight=0.7)}


def agent(noise: float, **faults: float) -> Simulated:
    return Simulated(noise=noise, **faults)


def blocks(
    scores: Values, conditions: Sequence[str] = ("old", "new"), loss: float = RARE_LOSS, **more
) -> Sample:
    episodes = dict.fromkeys(conditions, len(UNITS))
    metrics = {"score": scores, **more}
    return Sample(tuple(conditions), metrics, scope=None, episodes=episodes, rare_loss=loss)


def two_agents(
    name: str, old: Simulated, new: Simulated, size: int, metric: int = 0, drifts=(1,), looks=1
) -> Cell:
    """In each block, both agents' noise is scaled by one of the `drifts`."""
    pairs = [
        [each.model_copy(update={"noise": each.noise * by}) for each in (old, new)] for by in drifts
    ]
    truth = np.mean([expected(second)[0] - expected(first)[0] for first, second in pairs])

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        drawn = [
            np.stack([sum(played(each, (count, size), dice))[..., metric] for each in pair], -1)
            for pair in pairs
        ]
        for scores in np.choose(dice.integers(len(drifts), size=(count, size, 1)), drawn):
            yield Study([blocks(scores)], [truth])

    label = with_looks(f"{name}; {size} blocks; {METRICS[metric]}", looks)
    return Cell("Blocks", label, draw, margin=MARGIN, looks=looks)


def _costing_the_margin(noise: float, fault: str) -> float:
    """The rate at which that fault alone costs just the margin."""

    def gap(rate: float) -> float:
        return expected(agent(noise, **{fault: rate}))[0] - expected(agent(noise))[0] + MARGIN

    return brentq(gap, 1e-3, 0.2, xtol=1e-13)


def agent_cells() -> Iterator[Cell]:
    noises = [(1, 1), (3, 3), (10, 10), (2, 3), (3, 6), (0.3, 0.3), (0.6, 0.6), (0, 0.6)]
    faults = list(product((3, 0.6), _FAULTS, (0.002, 0.01, 0.05)))
    for noise, fault in (3, "forfeit"), (0.6, "forfeit"), (0.6, "random_move"):
        faults.append((noise, fault, _costing_the_margin(noise, fault)))
    for size, metric in product((5, 10, 30), (0, 1)):
        for old, new in noises:
            yield two_agents(f"noise {old} and {new}", agent(old), agent(new), size, metric)
        for new in 3, 6:
            name = f"noise 3 and {new}, drifting"
            yield two_agents(name, agent(3), agent(new), size, metric, drifts=(0.5, 1, 2))
        for noise, fault, rate in faults:
            name = f"noise {noise}, {rate:.1%} {_FAULTS[fault]}"
            yield two_agents(name, agent(noise), agent(noise, **{fault: rate}), size, metric)


def _sharing(
    name: str, old: float, new: float, aim: float | None, share: str, size: int, looks: int
) -> Cell:
    """Forfeits bring the true effect to `aim`, if there is one."""
    forfeiting, parts = agent(3, forfeit=1), SHARES[share]
    gain, loss = (
        expected(agent(new))[0] - expected(other)[0] for other in (agent(old), forfeiting)
    )
    forfeits = 0 if aim is None else (gain - aim / parts) / loss

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        shape, scores = (count, size), np.zeros((count, size, 2))
        sides = (played(each, shape, dice) for each in (agent(old), agent(new), forfeiting))
        for before, after, lost in zip(*sides, strict=True):
            after = np.where(dice.random(shape) < forfeits, lost[..., 0], after[..., 0])
            after = np.where(dice.random(shape) < parts, after, before[..., 0])
            scores += np.stack([before[..., 0], after], -1)
        return (Study([blocks(each)], [parts * (gain - forfeits * loss)]) for each in scores)

    label = with_looks(f"{name}; {share} part; {size} blocks", looks)
    return Cell("Blocks with sharing or looks", label, draw, margin=MARGIN, looks=looks)


def sharing_cells() -> Iterator[Cell]:
    cases = [
        ("no effect", 3, 3, None),
        ("gains", 6, 3, None),
        ("gains that forfeits cancel", 6, 3, 0),
        ("forfeits at the margin", 3, 3, -MARGIN),
        ("forfeits at the margin, with little noise", 0.6, 0.6, -MARGIN),
    ]
    designs = [(20, 1), (20, 2), (30, 1), (30, 3), (25, 5), (50, 1), (50, 2), (50, 5), (100, 5)]
    for case, share, design in product(cases, SHARES, designs):
        yield _sharing(*case, share, *design)


def _cancelling(losses: float, noise: float, size: int) -> Cell:
    def draw(dice: Dice) -> Study:
        gains = dice.normal(losses / size, noise / size**0.5, size)
        return Study([blocks(np.c_[dice.poisson(losses / size, size), gains], loss=1)], [0])

    name = f"{losses} losses cancel gains of noise {noise}; {size} blocks"
    return Cell("Least favourable rates", name, one_by_one(draw))


def cancelling_cells() -> Iterator[Cell]:
    expected_losses = (1, 2, 2.6, 3.05, 3.5, 4.2, 4.95, 5.8, 6.8, 8.5, 12)
    for design in product(expected_losses, (0.1, 0.5, 1, 2), (10, 30)):
        yield _cancelling(*design)


def _voting(stage: str, noise: float, size: int) -> Cell:
    voters = {"new": _STAGES[stage], **_VOTERS}
    (own, _, budget), *controls = (expected(agent(noise), each) for each in voters.values())
    truth = own - best_affordable(budget, [(spend, score) for score, _, spend in controls])

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        drawn = [sum(played(agent(noise), (count, size), dice, each)) for each in voters.values()]
        for study in np.stack(drawn, axis=-1):
            sample = blocks(study[:, 0], list(voters), **dict.fromkeys(SPENDS, study[:, 2]))
            yield Study([sample], [truth])

    contrast = Contrast(name="", weights={"new": 1}, at_equal="tokens", against=tuple(_VOTERS))
    return Cell("Equal spend", f"{stage}, noise {noise}; {size} blocks", draw, [contrast])


def voting_cells() -> Iterator[Cell]:
    for stage, design in product(_STAGES, [(3, 10), (10, 10), (6, 5), (6, 30)]):
        yield _voting(stage, *design)


def _sweep(name: str, pairs: Sequence[tuple[Simulated, Simulated]], sizes, extra: float) -> Cell:
    """Each run's effect is moved to 0, and that of the first to `extra`."""
    runs = [two_agents("", *pair, size) for pair, size in zip(pairs, sizes, strict=True)]

    def draw(dice: Dice, count: int) -> Iterator[Study]:
        for studies in zip(*(run.draw(dice, count) for run in runs), strict=True):
            samples = []
            for ([sample], [truth]), aim in zip(studies, (extra, 0, 0), strict=True):
                moved = sample.metrics["score"] + np.array([0, aim - truth])
                samples.append(replace(sample, metrics={"score": moved}))
            yield Study(samples, [extra, extra, 0])

    label = f"{name}, a gap of {extra}; {', '.join(map(str, sizes))} blocks"
    return Cell("Across runs", label, draw, [NEW_LESS_OLD])


def sweep_cells() -> Iterator[Cell]:
    noisy = [(agent(noise), agent(noise)) for noise in (3, 10, 100)]
    steady = [(agent(0.6), agent(0.6, forfeit=rate)) for rate in (0.002, 0.01, 0)]
    sizes = [(5, 5, 5), (10, 10, 10), (30, 30, 30), (40, 20, 10)]
    for (name, pairs), size, extra in product(
        {"unequal noise": noisy, "rare forfeits": steady}.items(), sizes, (0, 8)
    ):
        yield _sweep(name, pairs, size, extra)
