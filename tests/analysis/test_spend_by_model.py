"""Spend by model, and models that are left out of it, against the provider's own count."""

import json
import sys
from collections import Counter

import pytest
from agent_studies import LIGHT_AGENT
from helpers import cli, flat, protocol, run_on, write
from loopback import DIRECT, Say

import dcf
from dcf.protocol.loader import load_protocol

USER, CRITIC = "openai/user", "openai/critic"
USAGE = {"scripted": (700, 40), "user": (3000, 200), "critic": (110, 7)}
PRICES = [f"{model}=1,10" for model in (DIRECT, USER, CRITIC)]
TASK = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
AGENT = {"command": [sys.executable, "-S", "agent.py"], "models": {"customer": USER}}
CONDITIONS = {
    "plain": {},
    "agent": {"agent": AGENT},
    "reviewed": {"review": {"reviewer": CRITIC}},
    "vote": {"stages": [{"vote": {"n": 3, "model": [USER, DIRECT]}}]},
}
CONTRASTS = [
    {"compare": "agent - plain", "metric": "net_score"},
    {"compare": "agent - plain", "metric": "tokens"},
    {"compare": "vote", "at_equal": "usd", "against": ["plain", "reviewed"]},
]


@pytest.fixture(autouse=True)
def files(server):
    write("items.jsonl", "\n".join(json.dumps({"q": f"Item {n}.", "a": n}) for n in range(2)))
    write(
        "agent.py",
        LIGHT_AGENT + 'ask(model="customer"), ask("And?", model="customer")\nprint(ask())',
    )
    server.script = lambda seen: Say("It is 1.", usage=USAGE[seen.body["model"]])


def play(server, uncounted, **options):
    settings = {"contrasts": CONTRASTS, "points_per_usd": 10, "uncounted_models": uncounted}
    file = protocol(CONDITIONS, task=TASK, margin=0.1, **settings)
    return dcf.analyze(run_on(server, file=file, allow_code=True, price=PRICES, **options))


def usd(name, calls):
    return calls * (USAGE[name][0] + 10 * USAGE[name][1]) / 1e6


@pytest.mark.slow
def test_each_call_counts_under_the_model_that_served_it(server):
    study = play(server, [])
    counted = Counter()
    for condition in study.conditions.values():
        for field, total in condition.usage:
            parts = [getattr(usage, field) for usage in condition.usage_by_model.values()]
            assert total == (None if None in parts else pytest.approx(sum(parts)))
        for model, usage in condition.usage_by_model.items():
            name = model.removeprefix("openai/")
            counted[name] += usage.calls
            assert usage.tokens == usage.calls * sum(USAGE[name])
            assert usage.usd == pytest.approx(usd(name, usage.calls))
    assert counted == Counter(seen.body["model"] for seen in server.seen)
    agent = study.conditions["agent"]
    assert {model: u.calls for model, u in agent.usage_by_model.items()} == {DIRECT: 2, USER: 4}
    assert agent.spend["tokens"].estimate == 740 + 2 * 3200
    assert "agent openai/user 4 12,800" in flat(cli("analyze", "run", "--details").stdout)


@pytest.mark.slow
def test_an_uncounted_model_is_paid_for_and_is_no_conditions_spend(server):
    study = play(server, [USER])
    served = Counter(seen.body["model"] for seen in server.seen)
    assert study.spent.usd == pytest.approx(sum(usd(*each) for each in served.items()))
    agent, vote = study.conditions["agent"], study.conditions["vote"]
    assert (agent.usage.calls, agent.usage_by_model[USER].calls) == (6, 4)
    assert agent.spend == study.conditions["plain"].spend
    assert (vote.stages["vote"].calls, vote.stages["vote"].tokens) == (2, 2 * 740)
    net, tokens, equal = study.contrasts
    assert (net.estimate, tokens.estimate) == (0, 0)
    assert equal.mixture.spends["vote"] == pytest.approx(usd("scripted", 2))
    (note,) = [each.text for each in study.notices if each.code == "uncounted-model"]
    assert served["user"] == 6
    assert "6 call(s) in the run, with 19,200 tokens at $0.0300" in note
    assert "openai/user (uncounted)" in flat(cli("analyze", "run", "--details").stdout)

    episodes, decisions = dcf.episodes("run"), dcf.decisions("run")
    assert episodes["input_tokens"].sum() == 700 * served["scripted"] + 110 * served["critic"]
    assert set(decisions["input_tokens"][decisions["stage"] == "vote"]) == {700}
    exported = dcf.analyze(write("run.csv", cli("export", "run").stdout))
    assert note in exported.notes
    for ours, its in zip(study.contrasts, exported.contrasts, strict=True):
        assert (its.statement, its.estimate) == (ours.statement, pytest.approx(ours.estimate))

    repriced = dcf.analyze("run", price=f"{USER}=100,100")
    assert repriced.conditions["agent"].spend == agent.spend
    assert any("19,200 tokens at $1.92" in text for text in repriced.notes)


def test_uncounted_calls_are_under_the_cap(server):
    conditions = {"vote": {"stages": [{"vote": {"n": 4, "model": USER}}]}}
    file = protocol(
        conditions,
        task=TASK,
        uncounted_models=USER,
        blocks=5,
        defaults={"sampling": {"max_tokens": 200}},
    )
    with pytest.raises(dcf.RunStopped):
        run_on(server, file=file, price=PRICES[:2], max_cost=0.03)
    served = Counter(seen.body["model"] for seen in server.seen)
    assert usd("scripted", 10) < 0.03 and 0 < served["user"] < 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("openai/usr", "no condition can call 'openai/usr'. Did you mean 'openai/user'?"),
        ("customer", "'customer' is an agent's name for openai/user. Write openai/user."),
        ("openai/judge", "no condition can call 'openai/judge'"),
    ],
)
def test_a_name_that_would_leave_out_nothing_is_refused(name, advice):
    task = TASK | {
        "answer": "(.+)",
        "scorer": "judge",
        "judge": "openai/judge",
        "rubric": "Is it {{ a }}?",
    }
    file = protocol(CONDITIONS, task=task, uncounted_models=[name])
    for command in ("validate", "run-study"):
        assert advice in flat(cli(command, file, "--allow-code", status=2).stderr)


def test_the_runs_own_model_is_refused_before_a_sweep_begins(server):
    file = protocol(CONDITIONS, task=TASK, uncounted_models=[USER])
    models = ["--model", DIRECT, "--model", USER, "--api-base", server.url]
    refusal = cli("sweep", file, *models, "--allow-code", status=2).stderr
    assert "openai/user is also the run's own model" in flat(refusal)
    assert not server.seen


def test_a_condition_with_only_uncounted_calls_is_named():
    conditions = {"own": {}, "other": {"model": "sim/optimal"}}
    study = dcf.analyze(dcf.run_study(protocol(conditions, uncounted_models="sim/optimal")))
    assert study.conditions["other"].spend["calls"].estimate == 0
    assert [text.split()[0] for text in study.notes if "only uncounted" in text] == ["other"]


def test_only_which_models_are_listed_enters_the_hash():
    def hashed(**settings):
        return load_protocol(protocol(CONDITIONS, task=TASK, **settings)).protocol.hash

    both = hashed(uncounted_models=[USER, CRITIC])
    assert hashed() == hashed(uncounted_models=[]) != both
    assert both == hashed(uncounted_models=[CRITIC, USER])
