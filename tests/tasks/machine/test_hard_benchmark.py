import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, cli, cli_json, flat, protocol, run_on, study
from loopback import DIRECT, Say, decision

import dcf
from dcf.files.digest import text_digest
from dcf.protocol.loader import load_protocol
from dcf.store.folder import read_run, write_manifest
from dcf.tasks.machine import deep_generator, settings
from dcf.tasks.machine.environment import load_environment
from dcf.tasks.machine.solver import solve

SMALL = {"depth": 3, "lead": 7, "mechanisms": 5, "operations": 3, "length": 3, "each_block": True}


@pytest.fixture
def drawn(monkeypatch):
    """The seeds of the environments that are drawn, as in a process that has drawn none yet."""
    seeds = []

    def counted(seed, *sizes):
        seeds.append(seed)
        return deep_generator.generate_leading_environment(seed, *sizes)

    monkeypatch.setattr(settings, "generate_leading_environment", counted)
    settings._generated.cache_clear()
    return seeds


def test_a_seed_gives_the_same_environment_in_every_release():
    text = cli("generate", "--depth", 9, "--lead", 7, "--seed", 6).stdout
    assert text_digest(text)[:16] == "427fa9702e280457"
    (case,) = yaml.safe_load(text)["configurations"].values()
    assert case["cost"] == {"setup": 8, "per_operation": 1}
    assert 0.04 <= min(case["prior"].values()) < max(case["prior"].values())
    payoffs = [payoff for row in case["payoffs"].values() for payoff in row.values()]
    assert len(payoffs) == 80 and min(payoffs) >= -90 and max(payoffs) <= 99


def test_the_solver_refuses_what_the_batch_check_wrongly_passes(monkeypatch):
    batches = deep_generator._batches

    def flattering(*arguments):
        return ((prior, tables, leads + 700) for prior, tables, leads in batches(*arguments))

    honest = deep_generator.generate_leading_environment(1, 3, 7, 5, 3, 3)
    monkeypatch.setattr(deep_generator, "_batches", flattering)
    assert deep_generator.generate_leading_environment(1, 3, 7, 5, 3, 3) == honest


@pytest.mark.slow
def test_a_lead_out_of_reach_names_one_that_works():
    flags = ("generate", "--depth", 4, "--mechanisms", 8, "--operations", 3, "--length", 4)
    refusal = flat(cli(*flags, "--lead", 40, status=2).stderr)
    cli(*flags, "--lead", re.search(r"a lead of (\d+) or less", refusal)[1])


@pytest.mark.slow
def test_stored_machines_are_not_drawn_again(drawn):
    file = protocol(environment={"generate": SMALL}, blocks=4)
    cli("run-study", file, "--dry-run")
    assert len(drawn) == 1
    cli("run-study", file, "--out", "run", "--max-calls", 5, status=1)
    first, *_ = stored = list(drawn)
    assert len(stored) == 4
    settings._generated.cache_clear()
    cli("run-study", file, "--out", "run", "--blocks", 5)
    # The first is rehearsed before the folder is read.
    assert drawn[4] == first and len(drawn) == 6 and drawn[5] not in stored
    settings._generated.cache_clear()
    cli("verify", "run")
    resumed = dcf.analyze("run")
    assert len(drawn) == 6
    assert resumed.conditions == study(file, blocks=5, out="whole").conditions


@pytest.mark.parametrize("fault", ["order", "cost"])
def test_verifying_certifies_the_stored_machines(fault):
    folder = dcf.run_study(protocol(environment={"generate": SMALL}, blocks=2))
    manifest = read_run(folder).manifest
    data = manifest.model_dump(mode="json")
    if fault == "order":
        data["environments"].reverse()
    else:
        data["environments"][0]["configurations"]["depth-3"]["cost"]["per_operation"] = 30
    write_manifest(folder, manifest.model_validate(data).sealed())
    assert "Block 1: the environment" in flat(cli("verify", folder, status=1).stderr)


def test_a_dry_run_counts_the_reusable_replies_of_every_block(server):
    server.script = lambda seen: Say(decision("ACT", action="PLAN_A"))
    file = protocol(environment={"generate": SMALL}, blocks=3)
    run_on(server, file=file)
    flags = ("--model", DIRECT, "--api-base", server.url, "--reuse", "run", "--dry-run")
    assert "15 calls can be reused" in flat(cli("run-study", file, *flags).stdout)


@pytest.mark.slow
def test_models_are_ranked_on_the_same_fresh_machines():
    models = ("--model", "sim/optimal", "--model", "sim/never-test")
    board = flat(cli("benchmark", "--hard", *models, "--blocks", 2).stdout)
    assert "48 episodes a model on a fresh machine in each block" in board
    assert "Try a weaker model" in board
    best, idle = (f"runs/hard-benchmark-v2_sim-{name}" for name in ("optimal", "never-test"))
    first, second = json.loads(Path(best, "manifest.json").read_text())["environments"]
    assert first["mechanisms"] != second["mechanisms"]
    for run, baseline in ((best, "optimal"), (idle, "never-test")):
        result = dcf.analyze(run)
        assert result.baselines["optimal"] > result.baselines["never-test"] + 12
        score = result.conditions["structured-planner"].score
        assert score == pytest.approx(result.baselines[baseline])
    cli("verify", best, idle)
    cli("report", best, idle)


@pytest.mark.slow
def test_any_study_can_take_the_hard_benchmarks_machines():
    flags = ("--set", "environment=hard-benchmark", "--blocks", 1)
    cli("run-study", "explicit-falsification", *flags, "--seed", 1, "--out", "own")
    cli("run-study", "hard-benchmark", "--blocks", 1, "--out", "bundled")
    own, bundled = (read_run(Path(name)).manifest.materials for name in ("own", "bundled"))
    assert own == bundled
    assert cli_json("analyze", "own")["studies"][0]["depths"]["search"] > 5
    assert "dcf generate --search-lead 12" in flat(cli("solve", "hard-benchmark", status=2).stderr)


def test_a_setting_changes_the_named_machines_and_the_deviation_says_which_they_are():
    overrides = {"environment": "hard-benchmark", "environment.generate.seed": 3}
    loaded = load_protocol("benchmark", overrides)
    generator = loaded.protocol.setup.generator
    assert (generator.search_lead, generator.seed, generator.each_block) == (12, 3, True)
    (deviation,) = loaded.deviations
    assert deviation.text.startswith("environment is drawn afresh for each block, with")
    assert deviation.text.endswith("search_lead 12; in the protocol it is pressure-rig")


@pytest.mark.slow
def test_a_machine_of_24_is_solved_as_trying_every_experiment_does():
    """By the rules alone, with none of the solver's arrays."""
    flags = ("--search-lead", 1, "--length", 6, "--seed", 1, "--out", "wide.yaml")
    cli("generate", *flags)
    environment = load_environment("wide.yaml")
    (case,), machine = environment.configurations.values(), environment.machine()
    names = list(machine.mechanisms)
    values, states = [], [[machine.start] * len(names)]
    for length in range(1, 7):
        states = [
            [machine.after(name, state, operation) for name, state in zip(names, each, strict=True)]
            for each in states
            for operation in machine.operations
        ]
        for each in states:
            groups = defaultdict(list)
            for name, state in zip(names, each, strict=True):
                groups[machine.read(state)].append(name)
            earned = (
                max(sum(row[name] for name in group) for row in case.payoffs.values())
                for group in groups.values()
            )
            values.append(sum(earned) / 24 - case.cost.of(length))
    (solver,) = solve(environment).values()
    assert solver.appraise(solver.start).value == pytest.approx(max(values))


@pytest.mark.slow
def test_the_second_versions_draws_never_change():
    text = cli("generate", "--search-lead", 12, "--seed", 1).stdout
    assert text_digest(text)[:16] == "0ce5902161c8b1f2"
    (case,) = yaml.safe_load(text)["configurations"].values()
    assert [len(row) for row in case["payoffs"].values()] == [24] * 8


@pytest.mark.slow
def test_an_unfinished_run_of_the_first_version_resumes_on_its_own_machines():
    folder = shutil.copytree(ROOT / "tests/stored/hard", "runs/hard-benchmark_sim-never-test")
    machines = read_run(Path(folder)).manifest.materials
    resumed = cli("run-study", "hard-benchmark", "--blocks", 2, "--model", "sim/never-test")
    assert "hard-benchmark v1 on" in resumed.stdout
    assert "20 of 20 episodes, 20 calls" in cli("verify", folder).stdout
    assert read_run(Path(folder)).manifest.materials == machines
