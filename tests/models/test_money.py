"""Cached tokens, service tiers and fees, and what an agent's run pays for."""

import shutil
import sys
from pathlib import Path

import pytest
from agent_studies import agents, echo
from helpers import ROOT, cli, cli_json, flat, protocol, run_on
from loopback import BEDROCK, DIRECT, ENCODERS, Raw, Say

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
CACHED = CHAT | {
    "prompt_tokens_details": {"cached_tokens": 900},
    "completion_tokens_details": {"reasoning_tokens": 60},
}
ANTHROPIC = {"input_tokens": 50, "output_tokens": 100}
ANTHROPIC |= {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 40, "totalTokenCount": 1100}
GEMINI |= {"cachedContentTokenCount": 900, "thoughtsTokenCount": 60}
AWS = {"inputTokens": 50, "outputTokens": 100, "totalTokens": 1100}
AWS |= {"cacheReadInputTokens": 900, "cacheWriteInputTokens": 50}
RESPONSES = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
RESPONSES["input_tokens_details"] = {"cached_tokens": 900}
RESPONSES["output_tokens_details"] = {"reasoning_tokens": 60}
both_routes = pytest.mark.parametrize("relayed", [False, True])


@pytest.fixture
def play(server):
    def play(model, usage, relayed=False, fields=None, says=None, count=1, **options):
        def script(seen):
            key = "usageMetadata" if seen.dialect == "gemini" else "usage"
            body = ENCODERS[seen.dialect](Say("0", calls=[("f", {})] * (usage is RESPONSES)))
            return Raw(200, body | {key: usage} | (says or {}))

        server.script, fields = script, fields or {}
        plain = {"plain": {"sampling": {"max_tokens": 100, "extra": fields}}}
        file = agents(
            f"print(ask(max_tokens=100, **{fields}), 0)", count, None if relayed else plain
        )
        return dcf.analyze(run_on(server, model, file, allow_code=True, **options))

    return play


@both_routes
@pytest.mark.parametrize(
    ("model", "usage", "parts", "micro_usd"),
    [
        ("openai", CACHED, (900, None, 60), 100 * 0.2 + 900 * 0.02 + 125),
        ("openai", CHAT | {"prompt_cache_hit_tokens": 900}, (900, None, None), 163),
        ("openai", CHAT, (None, None, None), 325),
        ("openai/responses/gpt-5.4-nano", RESPONSES, (900, None, 60), 163),
        ("anthropic", ANTHROPIC, (900, 50, None), 50 + 90 + 50 * 1.25 + 500),
        ("gemini", GEMINI, (900, 0, 60), 150 + 135 + 900),
        (BEDROCK, AWS, (900, 50, None), 1.1 * 702.5),
    ],
)
def test_cached_and_reasoning_tokens_are_stored_and_priced(
    play, relayed, model, usage, parts, micro_usd
):
    spent = play(model, usage, relayed).spent
    call = next(iter(read_run(Path("run")).journal.calls.values()))
    assert (call.input_tokens, call.output_tokens) == (1000, 100)
    assert (call.cached_tokens, call.cache_write_tokens, call.reasoning_tokens) == parts
    assert (spent.cached_tokens, spent.reasoning_tokens) == tuple(
        n and n * spent.calls for n in parts[::2]
    )
    assert call.usd == pytest.approx(micro_usd / 1e6)


@pytest.mark.parametrize(
    ("model", "usage", "price", "micro_usd", "note"),
    [
        (
            DIRECT,
            CACHED,
            "2,10",
            3000,
            "like other input. To set that rate, pass --price IN,OUT,CA",
        ),
        (DIRECT, CACHED, "2,10,0.5", 200 + 450 + 1000, "at $0.5 a million."),
        ("openai", CACHED, "2,10", 200 + 180 + 1000, "$0.2 a million, by the model's listed"),
        ("anthropic", ANTHROPIC, "2,10,0,4", 100 + 200 + 1000, "50 of 1,000 input tokens were wr"),
    ],
)
def test_a_given_price_for_a_run_and_for_repricing(play, model, usage, price, micro_usd, note):
    play(model, usage, out="other", price="7,7,7,7")
    for study in (play(model, usage, price=price), dcf.analyze("other", price=price)):
        assert study.spent.usd == pytest.approx(micro_usd / 1e6)
        assert note in " ".join(study.notes)


def test_the_lines_after_a_run_name_tokens_tools_and_failures_plainly(server):
    body = ENCODERS["openai"](Say("0")) | {"usage": CACHED}
    server.script = lambda seen: Raw(200, body)
    code = "print(ask(tools=[{'type': 'function', 'function': {'name': 'web_search'}}]))\n"
    flags = ["--model", DIRECT, "--api-base", server.url, "--allow-code", "--out", "run"]
    said = flat(
        cli("run-study", agents(code + "sys.exit(3 * ('0' not in question))", 5), *flags).stdout
    )
    assert "5,500 tokens (4,500 cached, 300 reasoning)" in said
    assert "invocation of web_search" in said
    analysed = flat(cli("analyze", "run", "--details").stdout)
    assert "agent failed (4 by exit)" in analysed and "300 of 500 output tokens" in analysed


@both_routes
@pytest.mark.parametrize(
    ("model", "fields", "says", "each"),
    [
        ("openai/gpt-4o", {"service_tier": "priority"}, {}, (4250 + 1700) / 1e6),
        ("openai/gpt-4o", {}, {"service_tier": "priority"}, (4250 + 1700) / 1e6),
        ("openai/gpt-4o", {"service_tier": "priority"}, {"service_tier": "default"}, 0.0035),
        ("openai/gpt-4o-search-preview", {}, {}, 0.0035 + 0.025),
    ],
)
@pytest.mark.slow
def test_tiers_and_fees_are_counted_and_the_cap_holds(
    play, server, relayed, model, fields, says, each
):
    with pytest.raises(dcf.RunStopped, match="pass --max-cost"):
        play(model, CHAT, relayed, fields, says, count=16, max_cost=0.05, concurrency=16)
    assert dcf.analyze("run").spent.usd == pytest.approx(each * len(server.seen))
    assert 0 < each * len(server.seen) <= 0.05
    assert read_run(Path("run")).journal.attempts[-1].most_usd >= each


@pytest.mark.slow
@both_routes
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"service_tier": "scale"}, "'scale'"),
        ({"web_search_options": {"search_context_size": "low"}}, "searches"),
    ],
)
def test_a_price_that_cannot_be_known_is_unknown(play, server, relayed, fields, cause):
    with pytest.raises(dcf.RunStopped, match=cause):
        play("openai", CHAT, relayed, fields, max_cost=9)
    assert not server.seen
    assert play("openai", CHAT, relayed, fields).spent.usd is None


def test_reported_searches_are_counted_once_and_survive_repricing(play):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    usage["server_tool_use"] = {"web_search_requests": 3}
    assert play("anthropic/claude-sonnet-4-5", usage).spent.usd == pytest.approx(0.0045 + 0.03)
    assert dcf.analyze("run", price="1,1").spent.usd == pytest.approx(0.0011 + 0.03)


FRESH = "ask(user=str(os.getpid()), metadata={'at': str(time.time())})"
TWICE = f"{FRESH}; print({FRESH})"


@pytest.mark.parametrize("code", [TWICE, "ask(question + str(os.getpid())); print(ask())"])
def test_a_resumed_agent_pays_for_nothing_twice(server, code):
    server.script, file = echo, agents(code, 2)
    options = {"allow_code": True, "price": "1,10"}
    with pytest.raises(dcf.RunStopped):
        run_on(server, DIRECT, file, max_calls=3, **options)
    run_on(server, DIRECT, file, **options)
    assert len(server.seen) == 4
    assert all("user" in seen.body for seen in server.seen) == (code == TWICE)
    verify_run(Path("run"))


def test_an_older_half_finished_agent_run_resumes_without_paying_again(server, monkeypatch):
    shutil.copytree(ROOT / "tests/stored/agent", ".", dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert "POST /v1/embeddings" in dcf.analyze("run").gate_blockers[0]
    server.script = echo
    study = dcf.analyze(run_on(server, DIRECT, "trial.yaml", allow_code=True))
    assert (len(server.seen), study.spent.calls, study.conditions["mine"].score) == (1, 4, 1)
    verify_run(Path("run"))


def test_a_route_that_is_not_served_blocks_a_gate_and_a_probe_does_not(server):
    server.script = echo
    command = [sys.executable, "-S", "agent.py"]
    conditions = {
        name: {"agent": {"command": [*command, path]}}
        for name, path in {"old": "/traces/ingest", "new": "/files"}.items()
    }
    file = agents("post({}, sys.argv[1]); print(ask())", 2, conditions)
    study = dcf.analyze(run_on(server, DIRECT, file, allow_code=True))
    (blocker,) = study.gate_blockers
    assert "POST /v1/files" in blocker and "(episodes: 2 under new)" in blocker
    assert blocker in study.warnings


def test_a_bare_price_with_several_models_prices_all_or_says_so(server):
    two = ["--model", "sim/noisy", "--model", "sim/optimal", "--price", "1,2", "--dry-run"]
    assert all(
        run["forecasts"]["typical"]["usd"] for run in cli_json("benchmark", *two)["dry_runs"]
    )
    assert "which model" in cli("benchmark", *two, "--model", DIRECT, status=2).stderr
    file = agents("", 2, {"a": {}, "b": {"model": "sim/optimal"}})
    study = dcf.analyze(dcf.run_study(file, price="1,2"))
    assert all(condition.usage.usd for condition in study.conditions.values())
    file = protocol({"a": {}, "b": {"model": "openai/other"}})
    flags = ["--model", DIRECT, "--api-base", server.url, "--price", "1,2", "--dry-run"]
    assert "For openai/other, add --price" in flat(cli("run-study", file, *flags).stderr)
