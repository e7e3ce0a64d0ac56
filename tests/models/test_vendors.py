"""Errors, prices and cache marks, as the vendors describe them."""

import json

import pytest
from agent_studies import agents
from helpers import run_on
from loopback import BEDROCK, DIRECT, ENCODERS, MODELS, Raw, Say, error

import dcf

CLAUDES = [MODELS["anthropic"], "openrouter/anthropic/claude-haiku-4.5", BEDROCK]


def one_item(**condition):
    return agents("", 1, {"plain": condition})


@pytest.mark.parametrize(
    "blocked",
    [
        error(403, "No.", type="invalid_request_error", code="misalignment_policy_violation"),
        error(403, "Request blocked: prompt injection patterns detected", code=403),
        error(403, "Request blocked by content filter: [PHONE]", code=403),
        Raw(403, {"code": "permission-denied", "error": "Content violates usage guidelines."}),
    ],
)
def test_a_403_for_one_conversation_is_a_refusal(server, blocked):
    server.first(blocked)
    study = dcf.analyze(run_on(server))
    assert (study.rates["invalid_replies"].count, study.faults) == (1, 0)


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_above_the_rate_limit_stops_the_run_at_once(server, status):
    words = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538."
    server.script = lambda seen: error(status, words, code="rate_limit_exceeded")
    with pytest.raises(dcf.RunStopped, match="larger than the account's rate limit"):
        run_on(server, DIRECT, agents("print(ask())"), allow_code=True)
    assert len(server.seen) == 1


@pytest.mark.parametrize("code", [None, "post({'input': question}, '/responses'); print(0)"])
def test_a_cache_write_for_twelve_hours_has_its_own_rate(server, code):
    given = ENCODERS["responses"](Say("0", usage=(1000, 0)))
    given["usage"] |= {"output_tokens": 10, "total_tokens": 1010}
    given["usage"]["input_tokens_details"] |= {
        "cache_write_tokens": 900,
        "cache_write_tokens_details": {"ttl_12h_tokens": 800, "ttl_30m_tokens": 100},
    }
    server.script = lambda seen: Raw(200, given)
    file = agents(code, 1) if code else one_item()
    study = dcf.analyze(run_on(server, "openai/responses/gpt-6.2-sol", file, allow_code=True))
    assert study.spent.usd == pytest.approx((100 * 2 + 100 * 2.5 + 800 * 5 + 10 * 10) / 1e6)


@pytest.mark.parametrize("model", ["openai/gpt-6.9-sol", "openai/gpt-7"])
def test_an_unlisted_gpt_gets_the_limit_that_it_takes(server, model):
    server.script = lambda seen: Say("0")
    run_on(server, model, one_item())
    assert server.seen[0].body.keys() & {"max_tokens", "max_completion_tokens"} == {
        "max_completion_tokens"
    }


@pytest.mark.parametrize("model", CLAUDES)
def test_claude_caches_a_system_prompt_and_not_an_items_own_text(server, model):
    server.script = lambda seen: Say("0")
    run_on(server, model, one_item(), out="bare")
    run_on(server, model, one_item(instruction="Be brief."))
    bare, instructed = (seen.body for seen in server.seen)
    assert "cache" not in json.dumps(bare)
    system = instructed.get("system") or instructed["messages"][0]["content"]
    assert json.dumps(instructed).count("cache") == json.dumps(system).count("cache") == 1
