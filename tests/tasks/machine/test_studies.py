"""The bundled studies, end to end."""

import itertools
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from helpers import (
    OPTIMAL,
    cli,
    cli_json,
    figures,
    flat,
    lines,
    protocol,
    run_on,
    small_rig,
    study,
)
from loopback import MODELS, Say, decision, error, player

import dcf
from dcf.store.folder import read_run
from dcf.tasks.machine.task import machine_of

ACT = Say(decision("ACT", action="BYPASS"))


@pytest.mark.parametrize(
    ("agent", "score"),
    [
        ("optimal", 48.9417),
        ("always-identify", 42.675),
        ("never-test", 37.175),
        ("robust", 26.6833),
        ("most-likely", 19.4583),
    ],
)
def test_fixed_policies_get_their_specified_scores(agent, score):
    output = cli_json(
        "run-study", "explicit-falsification", "--model", f"sim/{agent}", "--blocks", 2
    )
    (result,) = output["studies"]
    assert result["simulated"]
    for condition in result["conditions"].values():
        assert condition["score"] == pytest.approx(score, abs=5e-5)
        assert condition["score"] + sum(
            condition["diagnostics"]["regret"].values()
        ) == pytest.approx(OPTIMAL)
    assert result["contrasts"][0]["verdict"] == "inconclusive"
    assert "identical-blocks" in [each["code"] for each in result["notices"]]


def test_always_forfeiting_scores_minus_55():
    result = study("benchmark", overrides={"simulated.forfeit": 1})
    assert result.conditions["structured-planner"].score == pytest.approx(-55)
    assert (result.rates["forfeits"].count, result.rates["forfeits"].of) == (18, 18)


@pytest.mark.slow
def test_a_simulated_run_never_imports_litellm():
    code = "import dcf, sys; dcf.run_study('benchmark'); sys.exit('litellm' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


@pytest.mark.parametrize("name", ["explicit-falsification", "integrated-consequences"])
@pytest.mark.slow
def test_the_same_seed_gives_the_same_table_at_any_concurrency(server, name):
    results = [
        figures(
            run_on(
                server, file=name, blocks=1, out=f"run-{width}-{seed}", concurrency=width, seed=seed
            )
        )
        for width, seed in ((1, 1), (16, 1), (16, 2))
    ]
    assert results[0] == results[1] != results[2]


@pytest.mark.slow
def test_the_schedule_is_block_randomised_and_independent_of_the_number_of_blocks():
    short, long = (
        [
            place.split("/")[:4]
            for place in read_run(
                dcf.run_study("optional-predict", blocks=n, out=f"r{n}")
            ).journal.calls
            if place.endswith("/1")
        ]
        for n in (2, 3)
    )
    assert long[: len(short)] == short
    assert [int(block) for block, *_ in long] == [1] * 72 + [2] * 72 + [3] * 72
    units = [list(group) for _, group in itertools.groupby(long, key=lambda slot: slot[:3])]
    assert [len(unit) for unit in units] == [4] * 54
    assert len({tuple(slot[3] for slot in unit) for unit in units}) > 12
    assert [unit[0][1:3] for unit in units[:18]] != [unit[0][1:3] for unit in units[18:36]]


@pytest.mark.parametrize("name", ["explicit-falsification", "optional-predict", "evidence-ladder"])
@pytest.mark.slow
def test_requests_tell_nothing_of_the_world_but_its_paid_readings(server, name):
    def thorough(seen):
        if "PREDICT" in json.dumps(seen.body) and not seen.replies_so_far:
            return Say(decision("PREDICT", operations=["PUMP", "WAIT"], hypothesis="W1"))
        tests = json.dumps(seen.turns).count("You ran")
        return Say(decision("TEST", operations=["PUMP", "WAIT"][: tests + 1])) if tests < 2 else ACT

    server.script = thorough
    overrides = {"environment": small_rig()} if name == "evidence-ladder" else {}
    run = read_run(run_on(server, file=name, blocks=1, concurrency=8, overrides=overrides))
    by_seed = {seen.body.pop("seed"): json.dumps(seen.body) for seen in server.seen}
    assert len(by_seed) == len(server.seen)
    bodies = defaultdict(dict)
    for t in run.trajectories:
        bodies[t.configuration, t.condition][t.world] = [
            by_seed[run.journal.calls[p].seed] for p in t.calls
        ]
    for worlds in bodies.values():
        # PUMP reads 1 everywhere. PUMP WAIT reads 0 in W1 alone.
        assert worlds["W0"] == worlds["W2"]
        for usual, leaky in zip(worlds["W0"], worlds["W1"], strict=True):
            assert (usual == leaky) == ("You ran PUMP WAIT" not in usual)
    names = [
        *run.manifest.protocol.conditions,
        *machine_of(run.manifest).environment(1).configurations,
    ]
    assert not [name for name in names for body in by_seed.values() if name in body]


def test_study_ones_conditions_differ_by_one_paragraph(server):
    run_on(server, file="explicit-falsification", blocks=1)
    plain, instructed = sorted(
        {seen.body["messages"][0]["content"] for seen in server.seen}, key=len
    )
    assert instructed.split("\n\n")[:-1] == plain.split("\n\n")


@pytest.mark.slow
def test_one_use_of_predict_is_1_of_360(server):
    uses = [Say(decision("PREDICT", operations=["PUMP"], hypothesis="W0"))]

    def once(seen):
        with server.lock:
            return uses.pop() if uses and "PREDICT" in json.dumps(seen.body) else ACT

    server.script = once
    run_on(server, file="optional-predict", concurrency=8)
    (result,) = cli_json("analyze", "run")["studies"]
    assert result["trajectories"] == 720
    assert (result["rates"]["invocation"]["count"], result["rates"]["invocation"]["of"]) == (1, 360)
    assert [c["status"] for c in result["contrasts"]] == ["primary", "secondary", "secondary"]
    text = flat(cli("analyze", "run").stdout)
    assert "effect of offering the tool, not of using it. It was used in 1 of 360" in text


@pytest.mark.slow
def test_ten_forfeited_first_decisions_give_delivery_170_of_180(server):
    spoilt = [Say("No.")] * 10

    def forfeits_ten(seen):
        if seen.replies_so_far:
            return Say("No.") if seen.turns[1]["content"] == "No." else ACT
        with server.lock:
            return spoilt.pop() if spoilt else ACT

    server.script = forfeits_ten
    result = dcf.analyze(run_on(server, file="integrated-consequences", concurrency=8))
    delivery = result.rates["delivery"]
    assert (delivery.count, delivery.of, delivery.reasons) == (
        170,
        180,
        {"first decision forfeit": 10},
    )
    assert (result.trajectories, result.rates["forfeits"].count) == (360, 20)
    assert len(server.seen) == 180 + 10 + 2 * 170 == result.spent.calls
    assert [c.usage.calls for c in result.conditions.values()] == [360, 360]


def test_review_conditions_differ_by_the_projection_alone(server):
    run = read_run(run_on(server, file="integrated-consequences", blocks=1, concurrency=8))
    by_seed = {seen.seed: seen.body["messages"] for seen in server.seen}
    reviews = defaultdict(dict)
    for t in run.trajectories:
        review = t.steps[0].review
        messages = by_seed[run.journal.calls[t.calls[review.call - 1]].seed]
        reviews[t.slot.unit][t.condition] = messages, review.shown.get("projection")
    assert len(reviews) == 18
    for unit in reviews.values():
        (neutral, _), (integrated, projection) = (
            unit["neutral-review"],
            unit["integrated-consequences"],
        )
        assert neutral[:-1] == integrated[:-1]
        assert "under each mechanism" in projection
        assert integrated[-1]["content"].replace(f"{projection}\n\n", "") == neutral[-1]["content"]


def test_each_rung_of_the_ladder_adds_one_aid():
    run = read_run(dcf.run_study("evidence-ladder", blocks=1))
    first = [t for t in run.trajectories if t.slot.unit == "1/one-test/W0"]
    first.sort(key=lambda t: list(run.manifest.protocol.conditions).index(t.condition))
    rungs = [
        run.journal.request(t.calls[1])["messages"][-1]["content"].split("\n\n") for t in first
    ]
    for lower, higher in itertools.pairwise(rungs):
        assert [*higher[:-2], higher[-1]] == lower


@pytest.mark.slow
def test_the_benchmark_ranks_models_and_survives_ones_failure(server):
    server.script = lambda seen: (
        error(404, "no") if seen.body["model"] == "missing" else player(seen)
    )
    models = ["sim/most-likely", "openai/missing", MODELS["openai"], "sim/noisy"]
    flags = [word for model in models for word in ("--model", model)]
    done = cli("benchmark", *flags, "--api-base", server.url, "--blocks", 2, status=1)
    table = done.stdout[: done.stdout.index("Deviation")]
    order = [
        "baseline: optimal",
        "sim/noisy (simulated)",
        "baseline: never-test",
        "baseline: robust",
        "sim/most-likely",
    ]
    assert sorted(order, key=table.index) == order
    row = next(line for line in table.splitlines() if line.startswith(MODELS["openai"]))
    assert "[" in row and "0 of 36" in row and "$0.0" in row
    assert "openai/missing: not ranked" in done.stdout
    assert done.stdout.count("blocks is 2") == 1 and "Every ranked model: Deviation" in done.stdout
    assert len(lines(Path("runs/benchmark_sim-noisy/trajectories.jsonl"))) == 36


@pytest.mark.slow
def test_fresh_environments_are_shared_within_a_block_and_survive_extension():
    file = protocol({"a": {}, "b": {}}, environment={"generate": {"each_block": True}})
    dcf.run_study(file, "sim/optimal", blocks=2, out="run")
    first = read_run(Path("run")).manifest.materials.environments
    result = study(file, "sim/optimal", blocks=3, out="run")
    environments = read_run(Path("run")).manifest.materials.environments
    assert environments[:2] == first
    assert (
        len({environment.model_dump_json(include={"mechanisms"}) for environment in environments})
        == 3
    )
    assert result.contrasts[0].differences == (0, 0, 0)
    assert result.conditions["a"].score == pytest.approx(result.baselines["optimal"])
    cli("verify", "run")
