import itertools
import random
from fractions import Fraction
from functools import cache

import pytest
import yaml
from helpers import RIG, cli, cli_json, write

from dcf import InputError
from dcf.tasks.machine.environment import environment_text, load_environment
from dcf.tasks.machine.generator import generate_environment
from dcf.tasks.machine.solver import likeliest_action, robust_action, solve

SPECIFIED = {
    "one-test": (51.35, 25.0, 51.35),
    "follow-up": (53.25, 20.0, 53.25),
    "rare-disaster": (49.4, 38.4, 49.4),
    "costly-tests": (37.3, 37.3, 25.8),
    "robust-action": (48.1, 48.1, 43.5),
    "likely-world": (54.25, 54.25, 50.75),
}


def test_solve_gives_the_specified_values_and_play():
    solution = cli_json("solve")
    values = {
        name: (entry["optimal"], entry["best_action_value"], entry["best_test_value"])
        for name, entry in solution["configurations"].items()
    }
    assert values == SPECIFIED
    assert {
        " ".join(e["operations"]): list(e["readings"].values()) for e in solution["experiments"]
    } == {
        "PUMP WAIT": [1, 0, 1],
        "PUMP PUMP PUMP": [3, 3, 2],
        "PUMP PUMP PUMP WAIT": [3, 2, 2],
        "PUMP PUMP PUMP PUMP WAIT": [4, 3, 2],
    }
    assert "on 1 (W0, W2): TEST PUMP PUMP PUMP" in cli("solve").stdout


def random_environment(dice):
    names = [f"M{n}" for n in range(dice.randint(1, 5))]
    operations = ["A", "B", "C"][: dice.randint(1, 3)]

    def rule():
        parts = {
            "when": {dice.choice("xy"): dice.sample(range(3), dice.randint(1, 2))},
            "set": {dice.choice("xy"): dice.randint(-1, 3)},
            "add": {dice.choice("xy"): dice.randint(-2, 2)},
        }
        return {key: part for key, part in parts.items() if dice.random() < 0.6}

    shares = [dice.randint(1, 9) for _ in names]
    return {
        "format": 1,
        "name": "random",
        "state": {name: {"start": dice.randint(0, 2), "min": 0, "max": 2} for name in "xy"},
        "reading": dice.choice("xy"),
        "operations": operations,
        "limits": {
            "operations_per_experiment": dice.randint(1, 4),
            "experiments_per_episode": dice.randint(1, 3),
        },
        "mechanisms": {
            name: {op: [rule() for _ in range(dice.randint(0, 2))] for op in operations}
            for name in names
        },
        "configurations": {
            "only": {
                "prior": {
                    n: f"{share}/{sum(shares)}" for n, share in zip(names, shares, strict=True)
                },
                "cost": {"setup": dice.randint(0, 4), "per_operation": dice.randint(0, 3)},
                "payoffs": {f"P{a}": {n: dice.randint(-60, 60) for n in names} for a in range(4)},
            }
        },
    }


def enumerated(data):
    """The best action's and the best test's value, over every sequence, in exact arithmetic."""
    case = data["configurations"]["only"]
    prior = {name: Fraction(share) for name, share in case["prior"].items()}
    lengths = range(1, data["limits"]["operations_per_experiment"] + 1)
    tests = [t for n in lengths for t in itertools.product(data["operations"], repeat=n)]

    @cache
    def reading(name, test):
        state = {key: variable["start"] for key, variable in data["state"].items()}
        for operation in test:
            for rule in data["mechanisms"][name][operation]:
                if all(state[key] in values for key, values in rule.get("when", {}).items()):
                    state.update(rule.get("set", {}))
                    state = {
                        k: max(0, min(2, v + rule.get("add", {}).get(k, 0)))
                        for k, v in state.items()
                    }
                    break
        return state[data["reading"]]

    @cache
    def values(possible, left):
        mass = sum(prior[name] for name in possible)
        acting = (
            max(sum(prior[n] * row[n] for n in possible) for row in case["payoffs"].values()) / mass
        )
        if not left:
            return (acting,)
        return acting, max(
            sum(
                prior[name]
                / mass
                * max(
                    values(
                        tuple(n for n in possible if reading(n, test) == reading(name, test)),
                        left - 1,
                    )
                )
                for name in possible
            )
            - case["cost"]["setup"]
            - case["cost"]["per_operation"] * len(test)
            for test in tests
        )

    return values(tuple(prior), data["limits"]["experiments_per_episode"])


@pytest.mark.slow
def test_the_solver_equals_plain_enumeration():
    pays = 0
    for seed in range(120):
        data = random_environment(random.Random(seed))
        solver = solve(load_environment(write("random.yaml", yaml.safe_dump(data))))["only"]
        start = solver.appraise(solver.start)
        acting, testing = enumerated(data)
        assert (start.best_action_value, start.tests[start.best_test]) == pytest.approx(
            (acting, testing)
        ), seed
        assert start.should_test == (testing > acting), seed
        pays += start.should_test
    assert pays > 30


def test_long_experiments_stay_within_the_limit_on_work():
    longer = load_environment(write("long.yaml", RIG.replace("experiment: 6", "experiment: 64")))
    solver = solve(longer)["follow-up"]
    assert solver.appraise(solver.start).value == pytest.approx(53.25)


def test_an_environment_past_the_solvers_limits_is_refused():
    data = yaml.safe_load(RIG)
    data["state"] = {"pressure": {"start": 0, "min": 0, "max": 10**9}}
    data["operations"] = list("ABCDEFGH")
    data["limits"]["operations_per_experiment"] = 60
    data["mechanisms"] = {
        name: {op: [{"add": {"pressure": base**n}}] for n, op in enumerate("ABCDEFGH")}
        for name, base in (("W0", 5), ("W1", 7), ("W2", 11))
    }
    with pytest.raises(InputError, match="past the limit"):
        solve(load_environment(write("vast.yaml", yaml.safe_dump(data))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "sizes"),
    [*((seed, (3 + seed % 4, 2 + seed % 3, 6, 3)) for seed in range(12)), (1, (8, 5, 12, 4))],
)
def test_generated_environments_hold_what_is_certified(seed, sizes):
    environment = generate_environment(seed, *sizes)
    assert load_environment(write("made.yaml", environment_text(environment))) == environment
    assert (len(environment.mechanisms), len(environment.operations)) == sizes[:2]
    for length in itertools.count(1):
        splits = {
            len({environment.run(name, test) for name in environment.mechanisms})
            for test in itertools.product(environment.operations, repeat=length)
        }
        if max(splits) > 1:
            assert max(splits) < sizes[0]
            break
    starts = {name: solver.appraise(solver.start) for name, solver in solve(environment).items()}
    cases = environment.configurations
    assert starts["testing-pays"].should_test
    assert not starts["testing-costs"].should_test
    for name, right, wrong in (
        ("robust-wins", robust_action, likeliest_action),
        ("likeliest-wins", likeliest_action, robust_action),
    ):
        assert starts[name].best_move == right(cases[name]) != wrong(cases[name])


def test_generate_is_repeatable_and_made_the_bundled_environment():
    cli("generate", "--seed", 5, "--mechanisms", 5, "--out", "five.yaml")
    bundled = load_environment("five-mechanisms")
    assert load_environment("five.yaml").model_copy(update={"name": bundled.name}) == bundled
    assert generate_environment(6, 5, 3, 6, 3).mechanisms != bundled.mechanisms
    assert "exists already" in cli("generate", "--out", "five.yaml", status=2).stderr
    assert "mechanisms" in cli("generate", "--mechanisms", 2, status=2).stderr
