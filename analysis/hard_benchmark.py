"""Time the hard benchmark's generator, and measure what blind strategies lose on its machines.

Every value is exact, from the solver. Each strategy takes the best action for what it has seen.
"""

import time
from collections import defaultdict
from statistics import fmean, median

from dcf.tasks.machine.generator import Dice
from dcf.tasks.machine.settings import Generator
from dcf.tasks.machine.solver import Solver, lead_of, solve

SEEDS = range(1, 21)
DEPTH, LEAD, TRIES = 9, 7, 1000


def blind_values(solver: Solver, dice: Dice) -> dict[str, float]:
    start, operations = solver.appraise(solver.start), solver.machine.operations
    experiments = (tuple(dice.pick(operations) for _ in range(DEPTH)) for _ in range(TRIES))
    values = [solver.test_value(solver.start, each) for each in experiments]
    return {
        "Optimal play": start.value,
        "The best play with a shorter experiment": start.value - lead_of(solver),
        f"The best of {TRIES:,} random experiments": max(values),
        "Always run the longest experiment": fmean(values),
        "Never test": start.best_action_value,
    }


if __name__ == "__main__":
    generator = Generator(depth=DEPTH, lead=LEAD).sized()
    seconds, scores = [], defaultdict(list)
    for seed in SEEDS:
        started = time.process_time()
        environment = generator.generated(seed)
        seconds.append(time.process_time() - started)
        (solver,) = solve(environment).values()
        for strategy, value in blind_values(solver, Dice(f"blind {seed}")).items():
            scores[strategy].append(value)
    print(f"CPU time to generate: median {median(seconds):.1f} s, slowest {max(seconds):.1f} s\n")
    print("| Strategy | Mean score | Mean loss | Range of losses |")
    print("| --- | --: | --: | --: |")
    for strategy, values in scores.items():
        losses = [best - own for best, own in zip(scores["Optimal play"], values, strict=True)]
        spread = f"{min(losses):.1f} to {max(losses):.1f}"
        print(f"| {strategy} | {fmean(values):.1f} | {fmean(losses):.1f} | {spread} |")
