"""Time the hard benchmark's generator, and measure what blind strategies lose on its machines.

Every value is exact. Each strategy takes the best action for what it has seen.
"""

import time
from collections import defaultdict
from statistics import fmean, median

import numpy as np

from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.settings import Generator
from dcf.tasks.machine.wide_generator import SHORT, TRIES, EveryTest

SEEDS = range(1, 21)


def blind_values(environment: Environment) -> dict[str, float]:
    (configuration,) = environment.configurations.values()
    table = np.array([list(row.values()) for row in configuration.payoffs.values()], np.int16).T
    optimal, short, searched = EveryTest(environment).strategies(table)
    return {
        "Optimal play": optimal,
        f"The expected best of {TRIES:,} random experiments": searched,
        f"The best play with up to {SHORT} operations": short,
        "Never test": table.mean(axis=0).max(),
    }


if __name__ == "__main__":
    generator = Generator(search_lead=12).sized()
    seconds, scores = [], defaultdict(list)
    for seed in SEEDS:
        started = time.process_time()
        environment = generator.generated(seed)
        seconds.append(time.process_time() - started)
        for strategy, value in blind_values(environment).items():
            scores[strategy].append(value)
    print(f"CPU time to generate: median {median(seconds):.1f} s, slowest {max(seconds):.1f} s\n")
    print("| Strategy | Mean score | Mean loss | Range of losses |")
    print("| --- | --: | --: | --: |")
    for strategy, values in scores.items():
        losses = [best - own for best, own in zip(scores["Optimal play"], values, strict=True)]
        spread = f"{min(losses):.1f} to {max(losses):.1f}"
        print(f"| {strategy} | {fmean(values):.1f} | {fmean(losses):.1f} | {spread} |")
