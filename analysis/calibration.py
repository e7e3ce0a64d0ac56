"""Measure the product's intervals, verdicts and power on simulated studies.

    python analysis/calibration.py [--studies 4000] [--only-cost] [--write]

Every episode that a simulated agent can play is enumerated with its exact chance and graded by
dcf. Studies are drawn from those chances, so the true effect is known, and judged by dcf's `infer`.
--write saves to analysis/tables.
"""

import argparse
import csv
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import brentq

from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import Sample
from dcf.analysis.inference.verdicts import Criteria, infer
from dcf.analysis.results import ContrastResult
from dcf.analysis.spend import SPENDS
from dcf.episode.settings import Simulated
from dcf.protocol.schema import MAX_BLOCKS, Contrast
from dcf.stats.intervals import Values, equivalence_bounds, is_within
from dcf.stats.power import Design, Goal
from dcf.tasks.machine.environment import load_environment
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.simulated import Chances, Move, chances
from dcf.tasks.machine.solver import Position, Solver, baseline_scores, rare_loss, solve
from dcf.tasks.machine.trajectory import Decision, MachineTrajectory, Step

TABLES = Path(__file__).with_name("tables")
MARGIN = 2.0
DRIFTS = (0.5, 1.0, 2.0)
METRICS = ("score", "adjusted_score")
FIRST_CALL, EACH_STEP = 900, 120
"""The tokens of a simulated call, which grow with the conversation."""
ENVIRONMENT = load_environment("pressure-rig")
SOLVERS = solve(ENVIRONMENT)
UNITS = list(ENVIRONMENT.units())
RARE_LOSS = rare_loss(baseline_scores(SOLVERS), len(UNITS))


@dataclass(frozen=True)
class Pair:
    name: str
    first: Simulated
    second: Simulated
    drift: bool = False
    """Whether both agents' noise is scaled in each block by one of DRIFTS."""


def agent(noise: float, **planted: float) -> Simulated:
    return Simulated(noise=noise, **planted)


PAIRS = [
    Pair("noise 1, both", agent(1), agent(1)),
    Pair("noise 3, both", agent(3), agent(3)),
    Pair("noise 10, both", agent(10), agent(10)),
    Pair("noise 2 and 3", agent(2), agent(3)),
    Pair("noise 3 and 6", agent(3), agent(6)),
    Pair("noise 3, both, drifting", agent(3), agent(3), drift=True),
    Pair("noise 3 and 6, drifting", agent(3), agent(6), drift=True),
    Pair("noise 0.3, both", agent(0.3), agent(0.3)),
    Pair("noise 0.6, both", agent(0.6), agent(0.6)),
    Pair("noise 0 and 0.6", agent(0), agent(0.6)),
    *(
        Pair(f"noise {noise}, {rate:.1%} {label}", agent(noise), agent(noise, **{fault: rate}))
        for noise in (3, 0.6)
        for fault, label in (("forfeit", "forfeits"), ("random_move", "random moves"))
        for rate in (0.002, 0.01, 0.05)
    ),
]


@dataclass(frozen=True)
class Voter:
    """An agent that makes each decision by a vote, of a size drawn at random from `sizes`."""

    sizes: tuple[int, ...] = (1,)
    insight: float = 0
    """How often it then takes the optimal decision, at no further cost: a real gain."""


PLAIN = Voter()


def vote_chances(single: Chances, size: int) -> Chances:
    """Each move's exact chance of winning a plurality vote, with ties to the earliest sample.

    Samples are exchangeable, so a move that ties with t others wins 1/(t + 1) of the time. That is
    the integral of y^t over [0, 1], and Gauss's rule gives it exactly.
    """
    if size == 1:
        return single
    nodes, weights = np.polynomial.legendre.leggauss(size // 2 + 1)
    series = {m: [p**k / math.factorial(k) for k in range(size + 1)] for m, p in single.items()}

    def wins(move: Move, votes: int, y: float) -> float:
        ways = np.eye(1, size + 1)[0]
        for other in series.keys() - {move}:
            ways = np.convolve(ways, [*series[other][:votes], y * series[other][votes]])[: size + 1]
        return math.factorial(size) * series[move][votes] * ways[size - votes]

    return {
        move: sum(
            weight / 2 * wins(move, votes, (node + 1) / 2)
            for votes in range(1, size + 1)
            for node, weight in zip(nodes, weights, strict=True)
        )
        for move in single
    }


@cache
def voted(planted: Simulated, solver: Solver, position: Position, size: int) -> Chances:
    return vote_chances(chances("noisy", solver, position, planted), size)


def decisions(
    planted: Simulated, voter: Voter, solver: Solver, position: Position
) -> Iterator[tuple[Move, float, int]]:
    """Each move with its chance, and the samples that were paid for."""
    (best,) = chances("optimal", solver, position, Simulated())
    for size in voter.sizes:
        for move, share in voted(planted, solver, position, size).items():
            mixed = share * (1 - voter.insight) + voter.insight * (move == best)
            yield move, mixed / len(voter.sizes), size


def unit_paths(
    planted: Simulated, voter: Voter, configuration: str, world: str
) -> tuple[Values, Values]:
    """The chance of every way that the unit can go, and what each adds to scores and tokens."""
    solver = SOLVERS[configuration]
    case = solver.configuration
    odds, contributions = [], []

    def walk(position: Position, steps: tuple[Step, ...], chance: float, spent: int) -> None:
        for move, share, samples in decisions(planted, voter, solver, position):
            tokens = spent + samples * (FIRST_CALL + EACH_STEP * len(steps))
            if isinstance(move, tuple):
                reading = ENVIRONMENT.run(world, move)
                decision = Decision(kind="TEST", operations=move)
                step = Step(decision=decision, reading=reading, cost=case.cost.of(len(move)))
                walk(
                    solver.outcomes(position, move)[reading], (*steps, step), chance * share, tokens
                )
                continue
            last = (Step(decision=Decision(kind="ACT", action=move)),) if move else ()
            payoff = case.payoffs[move][world] if move else case.lowest_payoff
            cost = sum(step.cost for step in steps)
            trajectory = MachineTrajectory(
                steps=(*steps, *last), action=move, payoff=payoff, cost=cost,
                scores={"score": payoff - cost},
                block=1, configuration=configuration, world=world, condition="", calls=(),
            )  # fmt: skip
            episode = Episode(trajectory, solver, grade_episode(solver, trajectory), len(SOLVERS))
            odds.append(chance * share)
            contributions.append([*map(episode.contribution, METRICS), episode.weight * tokens])

    walk(solver.start, (), 1.0, 0)
    return np.array(odds), np.array(contributions)


@cache
def paths(planted: Simulated, voter: Voter = PLAIN) -> list[tuple[Values, Values]]:
    return [unit_paths(planted, voter, *unit) for unit in UNITS]


def scaled(planted: Simulated, factor: float) -> Simulated:
    return planted.model_copy(update={"noise": (planted.noise or 0) * factor})


def true_effect(pair: Pair) -> float:
    def score(planted: Simulated) -> float:
        return sum(odds @ values[:, 0] for odds, values in paths(planted))

    factors = DRIFTS if pair.drift else (1.0,)
    return float(
        np.mean([score(scaled(pair.second, f)) - score(scaled(pair.first, f)) for f in factors])
    )


def draw_differences(pair: Pair, shape: tuple[int, int], dice: np.random.Generator) -> Values:
    """Block differences as study × block × metric."""

    def scores(planted: Simulated) -> Values:
        return sum(values[dice.choice(len(odds), shape, p=odds)] for odds, values in paths(planted))

    factors = DRIFTS if pair.drift else (1.0,)
    drawn = [scores(scaled(pair.second, f)) - scores(scaled(pair.first, f)) for f in factors]
    return np.choose(dice.integers(len(factors), size=(*shape, 1)), drawn)


def covers(interval: tuple[float, float] | None, truth: float) -> bool:
    """Whether an interval holds the truth. A study that gets none counts as a miss."""
    return interval is not None and interval[0] <= truth <= interval[1]


def percent(flags: list[bool]) -> str:
    return f"{100 * np.mean(flags):.1f}"


def measure(pair: Pair, studies: int, seed: int) -> list[list[str]]:
    truth = true_effect(pair)
    rows = []
    for blocks in (5, 10, 30):
        drawn = draw_differences(pair, (studies, blocks), np.random.default_rng([seed, blocks]))
        plain, adjusted = (
            [infer(study, metric, Criteria(MARGIN), RARE_LOSS) for study in drawn[:, :, index]]
            for index, metric in enumerate(METRICS)
        )
        is_null = abs(truth) < 1e-9
        right, opposite = ("better", "worse") if truth > 0 else ("worse", "better")
        wrong = {right, opposite} if is_null else {opposite}
        # The same studies, moved so that the true effect lies on either edge of the margin.
        at_margin = max(
            np.mean(
                [
                    is_within(equivalence_bounds(s - truth + edge, RARE_LOSS), MARGIN)
                    for s in drawn[:, :, 0]
                ]
            )
            for edge in (-MARGIN, MARGIN)
        )
        rows.append(
            [
                pair.name,
                f"{round(truth, 2) + 0.0:.2f}",
                str(blocks),
                *(
                    percent([covers(getattr(result.intervals, name), truth) for result in plain])
                    for name in ("percentile", "calibrated", "guarded")
                ),
                percent([result.verdict in wrong for result in plain]),
                percent([result.verdict in wrong and not result.fragile for result in plain]),
                "" if is_null else percent([result.verdict == right for result in plain]),
                percent([result.within_margin for result in plain]),
                f"{100 * at_margin:.1f}",
                *(
                    percent([covers(getattr(result.intervals, name), truth) for result in adjusted])
                    for name in ("calibrated", "guarded")
                ),
                f"{drawn[:, :, 1].var() / drawn[:, :, 0].var():.2f}",
            ]
        )
    return rows


def pairs_at_the_margin() -> list[Pair]:
    """Agents whose rare losses alone cost exactly the margin."""

    def pair(noise: float, fault: str, label: str, rate: float) -> Pair:
        return Pair(
            f"noise {noise}, {rate:.1%} {label}", agent(noise), agent(noise, **{fault: rate})
        )

    return [
        pair(
            *kind,
            brentq(lambda rate, k=kind: true_effect(pair(*k, rate)) + MARGIN, 1e-3, 0.2, xtol=1e-6),
        )
        for kind in (
            (3, "forfeit", "forfeits"),
            (0.6, "forfeit", "forfeits"),
            (0.6, "random_move", "random moves"),
        )
    ]


def check_power(goal: Goal, effect: float, pilot: int | None, studies: int) -> list[str]:
    """How often the blocks that `dcf power` names reach the verdict, between noise-3 agents."""
    dice = np.random.default_rng([1, pilot or 0, round(10 * effect)])
    pool = draw_differences(PAIRS[1], (1, 400_000), dice)[0, :, 0]
    true_sd = float(pool.std())

    @cache
    def named(sd: float) -> int:
        return Design(sd, pilot, MARGIN, RARE_LOSS).size_for(goal, effect, 0.8, MAX_BLOCKS) or 0

    reached, sizes = [], []
    for _ in range(studies):
        # Two figures are ample, and let most pilots share a calculation.
        sd = float(f"{dice.choice(pool, pilot).std(ddof=1):.2g}") if pilot else true_sd
        sizes.append(named(sd))
        result = infer(dice.choice(pool, sizes[-1]) + effect, "score", Criteria(MARGIN), RARE_LOSS)
        reached.append(result.verdict == "better" if goal == "detect" else result.within_margin)
    aim = f"detect {effect:g}" if goal == "detect" else f"show ±{MARGIN:g}"
    basis = f"a fresh pilot of {pilot} blocks" if pilot else "the true sd"
    return [aim, basis, f"{np.median(sizes):g}", percent(reached)]


VOTERS = {
    "direct": PLAIN,
    "vote-3": Voter((3,)),
    "vote-7": Voter((7,)),
    "resampler": Voter((3, 7)),
    "insightful": Voter((3, 7), insight=0.7),
}
CONTROLS = ("direct", "vote-3", "vote-7")


def draw_samples(planted: Simulated, studies: int, blocks: int, seed: int) -> list[Sample]:
    dice, shape = np.random.default_rng([seed, blocks]), (studies, blocks)
    drawn = [
        sum(values[dice.choice(len(odds), shape, p=odds)] for odds, values in paths(planted, voter))
        for voter in VOTERS.values()
    ]
    return [
        Sample(tuple(VOTERS), {"score": study[:, 0]} | dict.fromkeys(SPENDS, study[:, 2]))
        for study in np.stack(drawn, axis=-1)
    ]


def best_affordable(budget: float, controls: list[tuple[float, float]]) -> float:
    """The best score that a budget buys from controls, each given as its spend and its score."""
    alone = [score for spend, score in controls if spend <= budget]
    mixed = [
        low + (budget - a) / (b - a) * (high - low)
        for (a, low), (b, high) in permutations(controls, 2)
        if a < budget < b
    ]
    return float(max(alone + mixed))


def true_gain_at_equal_spend(planted: Simulated, name: str) -> float:
    (own, _, budget), *controls = (
        sum(odds @ values for odds, values in paths(planted, VOTERS[each]))
        for each in (name, *CONTROLS)
    )
    return float(own) - best_affordable(budget, [(spend, score) for score, _, spend in controls])


def measure_equal_spend(noise: float, blocks: int, studies: int) -> list[list[str]]:
    samples = draw_samples(agent(noise), studies, blocks, round(noise))

    def judged(**settings: object) -> list[ContrastResult]:
        contrast = Contrast.model_validate({"name": "", **settings})
        return [contrast_result(s, contrast, "primary", Rules(MARGIN, RARE_LOSS)) for s in samples]

    rows = []
    for name in ("resampler", "insightful"):
        truth = true_gain_at_equal_spend(agent(noise), name)
        plain = judged(weights={name: 1, "direct": -1})
        matched = judged(weights={name: 1}, at_equal="tokens", against=CONTROLS)
        figures = [
            percent([result.verdict == "better" for result in plain]),
            percent([result.verdict == "better" for result in matched]),
            percent([result.verdict == "worse" for result in matched]),
            percent([covers(result.intervals.calibrated, truth) for result in matched]),
        ]
        rows.append([name, f"{noise:g}", str(blocks), f"{round(truth, 2) + 0.0:.2f}", *figures])
    return rows


def equal_spend_table(studies: int) -> str:
    cells = [(3, 10), (10, 10), (6, 5), (6, 30)]
    header = [
        "Stage", "Noise", "Blocks", "True gain at equal spend", "Better than direct, %",
        "Better at equal spend, %", "Worse, %", "Interval covers, %",
    ]  # fmt: skip
    spread = Parallel(n_jobs=-1, backend="multiprocessing")
    measured = spread(delayed(measure_equal_spend)(*cell, studies) for cell in cells)
    rows = [row for pair in measured for row in pair]
    return as_csv(header, sorted(rows, key=lambda row: row[0], reverse=True))


def as_csv(header: list[str], rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def verdict_tables(studies: int) -> dict[str, str]:
    spread = Parallel(n_jobs=-1, backend="multiprocessing")
    pairs = [*PAIRS, *pairs_at_the_margin()]
    cells = spread(delayed(measure)(pair, studies, n) for n, pair in enumerate(pairs))
    aims = [("detect", 0.5), ("detect", 1.0), ("detect", 2.0), ("equivalence", 0.0)]
    powers = spread(
        delayed(check_power)(goal, effect, pilot, studies)
        for pilot in (None, 5, 10)
        for goal, effect in (aims if pilot is None else aims[1::2])
    )
    header = [
        "Agents", "True effect", "Blocks", "Percentile", "Calibrated", "Guarded", "Wrong",
        "Wrong and firm", "Power", "Equivalent", "Equivalent at margin", "Adjusted: calibrated",
        "Adjusted: guarded", "Variance ratio",
    ]  # fmt: skip
    return {
        "coverage": as_csv(header, [row for rows in cells for row in rows]),
        "power": as_csv(["Goal", "Planned from", "Blocks named (median)", "Reached, %"], powers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    parser.add_argument("--only-cost", action="store_true")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    tables = {} if options.only_cost else verdict_tables(options.studies)
    tables["equal-spend"] = equal_spend_table(options.studies)
    print(*tables.values(), sep="\n")
    if options.write:
        write_tables(tables)


def write_tables(tables: dict[str, str]) -> None:
    for name, table in tables.items():
        (TABLES / f"{name}.csv").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
