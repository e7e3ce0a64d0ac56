import itertools
import json
from fractions import Fraction
from pathlib import Path

import pytest
import yaml
from helpers import RIG, ROOT, cli, cli_json, flat, protocol, write

from dcf.tasks.machine.deep_generator import generate_deep_environment
from dcf.tasks.machine.environment import load_environment

RIG_DEPTHS = {f"depth-{n}": n for n in (3, 5, 7, 9)} | {"no-test-a": 0, "no-test-b": 0}
DEEP_RIG = yaml.safe_load((ROOT / "protocols/environments/deep-rig.yaml").read_text())


def after(data, mechanism, state, operation):
    for rule in data["mechanisms"][mechanism][operation]:
        if all(state[key] in values for key, values in rule.get("when", {}).items()):
            return {
                key: max(0, min(ends["max"], state[key] + rule["add"].get(key, 0)))
                for key, ends in data["state"].items()
            }
    raise AssertionError("every operation has a default")


def values_by_length(data, longest):
    """For each configuration, the best value of each length, from every sequence. 0 is acting."""
    start = {key: variable["start"] for key, variable in data["state"].items()}
    level, splits = [dict.fromkeys(data["mechanisms"], start)], [[[list(data["mechanisms"])]]]
    for _ in range(longest):
        level = [
            {name: after(data, name, state, operation) for name, state in states.items()}
            for states, operation in itertools.product(level, data["operations"])
        ]
        readings = {tuple(state["gauge"] for state in states.values()) for states in level}
        named = (list(zip(data["mechanisms"], each, strict=True)) for each in readings)
        splits.append([[[n for n, r in each if r == at] for at in range(3)] for each in named])

    def value(case, split, length):
        rows = case["payoffs"].values()
        prior = {name: Fraction(p).limit_denominator(100) for name, p in case["prior"].items()}
        total = sum(max(sum(prior[n] * row[n] for n in group) for row in rows) for group in split)
        cost = case["cost"]["setup"] + case["cost"]["per_operation"] * length if length else 0
        return total - cost

    return {
        name: [max(value(case, split, n) for split in of) for n, of in enumerate(splits)]
        for name, case in data["configurations"].items()
    }


@pytest.mark.parametrize(("depth", "mechanisms", "operations"), [(3, 7, 3), (4, 8, 3), (5, 10, 3)])
@pytest.mark.slow
def test_plain_enumeration_confirms_the_depth(depth, mechanisms, operations):
    sizes = ("--mechanisms", mechanisms, "--operations", operations, "--length", 6)
    cli("generate", "--depth", depth, *sizes, "--out", "deep.yaml")
    data = yaml.safe_load(Path("deep.yaml").read_text())
    assert (len(data["mechanisms"]), len(data["operations"])) == (mechanisms, operations)
    solved, found = cli_json("solve", "deep.yaml")["configurations"], []
    for name, values in values_by_length(data, 6).items():
        found.append(best := values.index(max(values)))
        assert solved[name]["depth"] == best
        assert solved[name]["optimal"] == pytest.approx(float(values[best]))
        assert not best or values[best] >= max(values[:best]) + 5
    assert found == [depth] * 3 + [0] * 2


@pytest.mark.parametrize(("depth", "lead", "length"), [(3, 12, 5), (5, 7, 5), (4, 2, 4)])
def test_plain_enumeration_confirms_the_lead(depth, lead, length):
    sizes = ("--mechanisms", 7, "--operations", 3, "--length", length)
    cli("generate", "--depth", depth, "--lead", lead, *sizes, "--out", "lead.yaml")
    (values,) = values_by_length(yaml.safe_load(Path("lead.yaml").read_text()), length).values()
    (solved,) = cli_json("solve", "lead.yaml")["configurations"].values()
    assert values.index(max(values)) == depth
    assert solved["lead"] == pytest.approx(float(values[depth] - max(values[:depth])))
    assert solved["lead"] >= lead


@pytest.mark.slow
def test_an_agent_of_five_operations_loses_only_in_the_deeper_configurations():
    solved = cli_json("solve", "deep-rig")["configurations"]
    assert {name: entry["depth"] for name, entry in solved.items()} == RIG_DEPTHS
    for name, values in values_by_length(DEEP_RIG, 5).items():
        loss = solved[name]["optimal"] - float(max(values))
        assert loss >= 5 if RIG_DEPTHS[name] > 5 else loss == pytest.approx(0), name


def test_configurations_differ_only_in_how_payoffs_are_arranged():
    cases = load_environment("deep-rig").configurations.values()
    looks = {
        json.dumps(
            [c.prior, dict(c.cost), [sorted(row[m] for row in c.payoffs.values()) for m in c.prior]]
        )
        for c in cases
    }
    acting = [max(case.expected_payoffs(case.prior).values()) for case in cases]
    assert len(looks) == 1
    assert max(acting) - min(acting) < 3.01


def test_no_rule_has_two_equal_branches():
    rules = [each for mechanism in DEEP_RIG["mechanisms"].values() for each in mechanism.values()]
    assert all(guarded["add"] != default["add"] for guarded, default in rules)


@pytest.mark.slow
def test_a_seed_gives_the_bundled_rig():
    made = generate_deep_environment(1, RIG_DEPTHS, 10, 4, 9)
    assert made.model_copy(update={"name": "deep-rig"}) == load_environment("deep-rig")


def test_a_small_lead_is_no_depth():
    assert [entry["depth"] for entry in cli_json("solve")["configurations"].values()][3:] == [0] * 3
    data = yaml.safe_load(RIG)
    data["configurations"]["one-test"]["cost"]["setup"] += 24
    entry = cli_json("solve", write("dear.yaml", yaml.safe_dump(data)))["configurations"][
        "one-test"
    ]
    assert entry["optimal"] > entry["best_action_value"]
    assert entry["depth"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--depth", 10), "limit of 9"),
        (("--depth", 5, "--experiments", 3), "one experiment"),
        (("--depth", 7, "--length", 6), "Give 7 or more"),
        (("--depth", 7, "--operations", 8), "Lower `length` or `operations`"),
        (("--lead", 7), "a lead needs a depth"),
        (("--depth", 9, "--lead", 0), "lead"),
        (("--depth", 9, "--lead", 500), "limit of 40"),
        (("--depth", 9, "--lead", 7, "--experiments", 2), "one experiment"),
        (("--depth", 9, "--lead", 7, "--mechanisms", 3), "Lower the depth"),
    ],
)
def test_a_size_that_depth_cannot_honour_is_refused(flags, message):
    assert message in flat(cli("generate", *flags, status=2).stderr)


@pytest.mark.slow
def test_a_protocol_draws_a_deep_environment_for_each_block():
    generate = {"depth": 4, "operations": 3, "length": 6, "each_block": True}
    file = protocol(environment={"generate": generate}, blocks=2)
    assert "clamped" in cli("run-study", file, "--model", "sim/optimal", "--dry-run").stdout
    cli("run-study", file, "--model", "sim/optimal", "--out", "run")
    first, second = json.loads(Path("run/manifest.json").read_text())["environments"]
    assert first["mechanisms"] != second["mechanisms"]
    assert len(first["mechanisms"]) == 10
    study = cli_json("analyze", "run")["studies"][0]
    assert list(study["depths"].values()) == [4, 4, 4, 0, 0]
    assert study["conditions"]["only"]["configurations"]["depth-4-a"]["depth"] == 4
    assert (
        "depth" in cli("analyze", "run", "--details").stdout.partition("Score by configuration")[2]
    )
