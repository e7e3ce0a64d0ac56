"""Contract tests: real litellm, over HTTP, in each provider's format."""

import json
from importlib import metadata
from pathlib import Path

import pytest
from helpers import lines, protocol, run_on, small_rig
from loopback import MODELS, SIGNATURE, Raw, Say, decision, error, player

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

every_dialect = pytest.mark.parametrize("dialect", MODELS)
TEST = {"operations": ["PUMP", "WAIT"], "action": "BYPASS"}


@pytest.mark.slow
@every_dialect
def test_stores_what_was_really_sent_and_served(server, dialect):
    run = read_run(run_on(server, dialect))
    assert [run.journal.sent(place) for place in run.journal.calls] == [s.body for s in server.seen]
    assert {seen.dialect for seen in server.seen} == {dialect}
    assert "FULL_LOAD" in json.dumps(
        {k: v for k, v in server.seen[0].body.items() if k not in ("messages", "contents")}
    )
    for call in run.journal.calls.values():
        assert (call.served_model, call.input_tokens, call.output_tokens) == ("served-1", 700, 40)
    seeds = [seen.seed for seen in server.seen]
    assert set(seeds) == {None} if dialect == "anthropic" else len(set(seeds)) == len(seeds)
    assert run.manifest.sittings[0].versions["litellm"] == metadata.version("litellm")
    assert verify_run(run.folder).episodes == 3


@pytest.mark.parametrize(
    ("dialect", "each"),
    [
        ("openai", 700 * 2e-7 + 40 * 1.25e-6),
        ("anthropic", 9e-4),
        ("gemini", 700 * 1.5e-6 + 40 * 9e-6),
    ],
)
def test_cost_follows_the_listed_price(server, dialect, each):
    assert dcf.analyze(run_on(server, dialect)).spent.usd == pytest.approx(each * len(server.seen))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai/gpt-9", "anthropic/claude-sonnet-9", "ollama"])
def test_an_unknown_price_is_unknown_until_it_is_given(server, model):
    server.script = lambda seen: Say(decision("ACT", action="BYPASS"))
    assert dcf.analyze(run_on(server, model)).spent.usd is None
    with pytest.raises(dcf.InputError, match="--max-cost needs a price"):
        run_on(server, model, out="capped", max_cost=1)
    priced = dcf.analyze(run_on(server, model, out="priced", price="2,10", max_cost=1))
    assert priced.spent.usd == pytest.approx(3 * (700 * 2 + 40 * 10) / 1e6)


@pytest.mark.parametrize("dialect", ["openai", "ollama"])
def test_missing_usage_is_unknown_and_not_zero_or_a_guess(server, dialect):
    server.first(Say(decision("ACT", action="BYPASS"), usage=None))
    spent = dcf.analyze(run_on(server, dialect, price="1,1")).spent
    assert (spent.input_tokens, spent.usd) == (None, None)


@every_dialect
@pytest.mark.slow
def test_faults_are_retried_and_never_scored(server, dialect):
    empty = {
        "openai": {"choices": []},
        "gemini": {"candidates": [], "usageMetadata": {"promptTokenCount": 1}},
    }
    faults = [
        error(500, "oops"),
        error(429, "slow down"),
        Raw(0),
        Raw(200, "<html>gateway</html>"),
        Raw(200, empty.get(dialect, {})),
        Raw(200, {"error": {"message": "upstream failed"}}),
        error(529, "overloaded"),
        Raw(200, delay=1.5),
    ]
    # Every other request fails, so that no back-off grows long.
    server.script = lambda seen: faults.pop() if seen.number % 2 and faults else player(seen)
    result = dcf.analyze(run_on(server, dialect, blocks=3, timeout=1))
    assert not faults
    assert result.faults == 8
    assert result.rates["invalid_replies"].count == 0
    assert len(server.seen) == result.spent.calls + 8


MODELS_DOING = [
    *((dialect, Say(None), "empty") for dialect in MODELS),
    *((dialect, Say('{"kind": "AC', finish="length"), "cut_off") for dialect in MODELS),
    *((dialect, Say(None, finish="length"), "cut_off") for dialect in MODELS),
    *((dialect, Say(finish="refusal"), "refused") for dialect in ("openai", "anthropic", "gemini")),
    ("openai", error(400, "no", code="content_policy_violation"), "refused"),
    ("ollama", Say("{", finish="length", usage=(700, 8192)), "cut_off"),
    ("gemini", Say(finish="MALFORMED_FUNCTION_CALL"), "malformed"),
    (
        "gemini",
        Raw(
            200,
            {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}},
        ),
        "refused",
    ),
    ("ollama", Raw(500, {"error": "error parsing tool call: raw='{'"}), "malformed"),
    (
        "ollama",
        Raw(200, {"message": {"role": "assistant", "content": "{{{{"}, "done": False}),
        "cut_off",
    ),
]


@pytest.mark.parametrize(("dialect", "answer", "cause"), MODELS_DOING)
@pytest.mark.slow
def test_what_the_model_did_is_scored_and_never_retried(server, dialect, answer, cause):
    server.first(answer, answer)
    result = dcf.analyze(run_on(server, dialect))
    assert result.faults == 0
    assert result.rates["invalid_replies"].reasons == {cause: 2}
    assert result.rates["forfeits"].count == 1
    asked_again = json.dumps(server.seen[1].turns)
    assert "could not be used" in asked_again
    assert server.seen[1].replies_so_far == 1
    assert "sanitised" not in asked_again


FINAL = [
    *((dialect, error(401, "bad key"), "key") for dialect in MODELS),
    *((dialect, error(404, "no such model"), "does not know this model") for dialect in MODELS),
    ("openai", error(429, "pay up", code="insufficient_quota"), "quota"),
    ("openai", error(400, "maximum context length is 9 tokens"), "context overflowed"),
    ("openai", error(400, "rate limit is not a parameter"), "refused the request"),
    ("anthropic", error(400, "Your credit balance is too low"), "credit"),
    ("anthropic", error(400, "prompt is too long"), "context overflowed"),
    ("anthropic", Say("{", finish="model_context_window_exceeded"), "context overflowed"),
    ("gemini", error(400, "API key not valid."), "key"),
    ("gemini", error(429, "exceeded", quotaId="RequestsPerDayPerProject"), "quota"),
    ("ollama", Raw(400, {"error": "the input length exceeds the context length"}), "num_ctx"),
    ("ollama", Say("{", finish="length", usage=(8000, 192)), "num_ctx"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "answer", "cure"), FINAL)
def test_a_hopeless_answer_stops_the_run_at_the_first_request(server, dialect, answer, cure):
    server.script = lambda seen: answer
    with pytest.raises(dcf.RunStopped, match=cure):
        run_on(server, dialect, concurrency=8)
    assert len(server.seen) == 1
    assert lines("run/trajectories.jsonl") == []


def test_the_context_may_be_raised_on_resume_as_a_deviation(server):
    server.first(
        player_reply := Say(decision("TEST", **TEST)), Say("{", finish="length", usage=(8190, 2))
    )
    with pytest.raises(dcf.RunStopped, match=r"sampling\.num_ctx"):
        run_on(server, "ollama")
    result = dcf.analyze(run_on(server, "ollama", overrides={"sampling.num_ctx": 32768}))
    assert server.seen[0].body["truncate"] is False
    assert server.seen[2].body["options"]["num_ctx"] == 32768
    assert server.seen[2].turns[1]["content"] == player_reply.text
    assert any("num_ctx was raised" in text for text in result.deviations)
    assert verify_run(Path("run")).episodes == 3


BENT = [
    ("openai/gpt-5-mini", {"temperature": 0}, "not accepted"),
    ("openai", {"temperature": 0, "reasoning_effort": "low"}, "temperature"),
    ("openai", {"num_ctx": 9000}, "Ollama only"),
    ("gemini", {"frequency_penalty": 0.5}, "dropped"),
    ("gemini", {"reasoning_effort": "none"}, "sent as minimal"),
    ("anthropic", {"temperature": 0, "reasoning_effort": "low"}, "with thinking"),
    ("ollama", {"frequency_penalty": 0.5}, "repeat_penalty"),
    ("ollama", {"reasoning_effort": "high"}, "only turn thinking on"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "sampling", "bend"), BENT)
def test_a_bent_setting_is_refused_or_recorded(server, dialect, sampling, bend):
    file = protocol(environment=small_rig(), defaults={"sampling": sampling})
    with pytest.raises(dcf.InputError, match=bend):
        run_on(server, dialect, file)
    assert not server.seen
    assert not Path("run").exists()
    (deviation,) = dcf.analyze(run_on(server, dialect, file, allow_deviations=True)).deviations
    assert bend in deviation


@pytest.mark.slow
@every_dialect
def test_a_setting_that_the_route_takes_reaches_the_server(server, dialect):
    result = dcf.analyze(run_on(server, dialect, overrides={"sampling.top_p": 0.875}))
    assert "0.875" in json.dumps(server.seen[0].body)
    assert len(result.deviations) == 1


def test_schema_bounds_that_a_route_strips_are_a_bend(server):
    with pytest.raises(dcf.InputError, match="maxLength"):
        run_on(server, "anthropic", small_model=True)


@pytest.mark.parametrize("model", ["anthropic/claude-new", "gemini/gemini-new"])
def test_an_emulated_schema_is_not_used(server, model):
    result = dcf.analyze(run_on(server, model))
    assert "json_tool_call" not in json.dumps(server.seen[0].body)
    assert "properties" not in json.dumps(server.seen[0].body)
    assert any("cannot constrain" in note for note in result.notes)


def test_conditions_may_not_be_split_between_two_apis(server):
    conditions = {"a": {}, "b": {"sampling": {"reasoning_effort": "low"}}}
    with pytest.raises(dcf.InputError, match="Responses API"):
        run_on(server, "openai", protocol(conditions, replies="tools"))


@pytest.mark.parametrize(
    ("dialect", "replies"),
    [
        ("anthropic", "json"),
        ("anthropic", "tools"),
        ("gemini", "json"),
        ("gemini", "tools"),
        ("openai", "tools"),
    ],
)
@pytest.mark.slow
def test_reasoning_signatures_go_back_even_after_a_resume(server, dialect, replies):
    in_text = replies == "json"
    server.first(
        Say(decision("TEST", **TEST), signed=True)
        if in_text
        else Say(calls=[("TEST", TEST)], signed=True)
    )
    file = protocol(
        environment=small_rig(), replies=replies, defaults={"sampling": {"reasoning_effort": "low"}}
    )
    with pytest.raises(dcf.RunStopped):
        run_on(server, dialect, file, max_calls=1)
    run_on(server, dialect, file)
    assert SIGNATURE in json.dumps(server.seen[1].turns)


def test_refusals_and_empty_replies_on_the_responses_api_are_the_models_doing(server):
    server.first(Say(finish="refusal"), Say(signed=True))
    file = protocol(
        environment=small_rig(), replies="tools", defaults={"sampling": {"reasoning_effort": "low"}}
    )
    result = dcf.analyze(run_on(server, "openai", file))
    assert server.seen[0].dialect == "responses"
    assert result.rates["invalid_replies"].reasons == {"refused": 1, "empty": 1}
    assert any("no sampling seed" in note for note in result.notes)


@pytest.mark.slow
@every_dialect
def test_native_tool_calling(server, dialect):
    server.first(
        Say(calls=[("PREDICT", TEST | {"hypothesis": "W1"})]),
        Say(calls=[("TEST", TEST), ("ACT", {"action": "PULSE"})]),
        Say(calls=[("TEST", TEST)]),
        Say(calls=[("ACT", {"action": "PULSE"})]),
    )
    condition = {"tools": ["predict"], "review": {"aids": ["projection"]}}
    file = protocol({"only": condition}, environment=small_rig(), replies="tools")
    result = dcf.analyze(run_on(server, dialect, file))
    offered = json.dumps(server.seen[0].body["tools"])
    assert all(kind in offered for kind in ("TEST", "ACT", "PREDICT"))
    assert not {"response_format", "format", "output_format"} & server.seen[0].body.keys()
    answer = json.dumps(server.seen[1].turns[-1])
    assert "would give pressure = 0" in answer
    assert any(
        mark in answer
        for mark in ('"tool"', "tool_result", "function_response", "functionResponse")
    )
    assert result.rates["invocation"].count == 1
    assert result.rates["delivery"].count == 3
    assert result.rates["invalid_replies"].reasons == {"malformed": 1}
    assert lines("run/trajectories.jsonl")[0]["action"] == "PULSE"
    assert verify_run(Path("run")).episodes == 3


@pytest.mark.parametrize("dialect", ["gemini", "ollama"])
def test_a_function_call_cut_off_at_the_limit_is_invalid(server, dialect):
    server.first(Say(calls=[("ACT", {"action": "PULSE"})], finish="length"))
    result = dcf.analyze(run_on(server, dialect, overrides={"replies": "tools"}))
    assert result.rates["invalid_replies"].reasons == {"cut_off": 1}


def test_a_broken_function_call_goes_back_as_text(server):
    server.first(Say(calls=[("ACT", '{"action": ')]))
    run_on(server, "openai", overrides={"replies": "tools"})
    assert [turn["role"] for turn in server.seen[1].turns] == ["user", "assistant", "user"]
    assert "tool_calls" not in server.seen[1].turns[1]


def test_warns_of_a_changed_model_cut_off_replies_and_identical_blocks(server):
    act = decision("ACT", action="BYPASS")
    server.script = lambda seen: (
        Say(act, served=f"served-{seen.number // 8}")
        if seen.replies_so_far
        else Say("{", finish="length")
    )
    warnings = " ".join(dcf.analyze(run_on(server, "openai", blocks=2)).warnings)
    assert "changed during the run: served-0, served-1" in warnings
    assert "6 of 12 replies were cut off" in warnings
    assert "All blocks are identical" in warnings


def test_thinking_that_is_counted_in_the_total_alone_is_priced(server):
    choice = {"message": {"content": decision("ACT", action="BYPASS")}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 700, "completion_tokens": 40, "total_tokens": 4740}
    server.script = lambda seen: Raw(200, {"choices": [choice], "usage": usage})
    spent = dcf.analyze(run_on(server, "openai")).spent
    assert spent.usd == pytest.approx(3 * (700 * 2e-7 + 4040 * 1.25e-6))


@pytest.mark.parametrize(
    ("dialect", "answer"),
    [
        ("openai", Raw(200, {"choices": [{"message": {"content": "{"}, "error": {"code": 502}}]})),
        ("openai", Say("{", finish="insufficient_system_resource")),
        ("openai", Say(None, finish=None, usage=None)),
        ("gemini", Say(None, finish=None)),
    ],
)
@pytest.mark.slow
def test_a_200_that_the_provider_broke_off_is_a_fault(server, dialect, answer):
    server.first(answer)
    result = dcf.analyze(run_on(server, dialect))
    assert (result.faults, result.rates["invalid_replies"].count) == (1, 0)


def test_an_address_from_the_environment_is_recorded(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert (
        read_run(run_on(server, "openai", api_base=())).manifest.routes[MODELS["openai"]].server
        == server.url
    )


def test_a_finished_run_is_not_passed_off_as_another_servers(server):
    run_on(server, "openai")
    with pytest.raises(dcf.InputError, match="the server of"):
        run_on(server, "openai", api_base=server.url.replace("127.0.0.1", "localhost"))


def test_cached_tokens_are_priced_as_such(server):
    choice = {"message": {"content": decision("ACT", action="BYPASS")}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 700, "completion_tokens": 40, "total_tokens": 740}
    usage["prompt_tokens_details"] = {"cached_tokens": 600}
    server.script = lambda seen: Raw(
        200, {"model": "gpt-5.4-nano", "choices": [choice], "usage": usage}
    )
    spent = dcf.analyze(run_on(server, "openai")).spent
    assert spent.usd == pytest.approx(3 * (100 * 2e-7 + 600 * 2e-8 + 40 * 1.25e-6))
