"""Agents on the vendors' own SDKs, with nothing set for dcf's sake."""

import json
import sys
from pathlib import Path

import pytest
from agent_studies import agents, assert_is_the_servers_bill, echo
from helpers import cli, run_on
from loopback import DIRECT, MODELS, SIGNATURE, VECTOR, Raw, Say, error

import dcf
from dcf.run.stored.verify import verify_run

pytestmark = pytest.mark.slow

RESPONSES = "openai/responses/scripted"
ON_THE_AGENTS_SDK = '''
import asyncio, sys
from agents import Agent, Runner, function_tool

@function_tool
def calculator(left: int) -> str:
    """Calculates."""
    return f"Computed {left}"

async def main():
    agent, question = Agent("solver", instructions="Solve.", tools=[calculator]), sys.stdin.read()
    if "--stream" in sys.argv:
        result = Runner.run_streamed(agent, question)
        events = [e.data async for e in result.stream_events() if e.type == "raw_response_event"]
        deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
        assert deltas[-1] == result.final_output
    else:
        result = await Runner.run(agent, question)
    assert result.context_wrapper.usage.input_tokens == 1400
    print(result.final_output)

asyncio.run(main())
'''
ON_ANTHROPIC = """
import sys
from anthropic import Anthropic

client, messages = Anthropic(), [{"role": "user", "content": sys.stdin.read()}]
schema = {"type": "object", "properties": {"left": {"type": "number"}}}
given = {"model": "claude-haiku-4-5", "max_tokens": 500, "system": "Solve.", "messages": messages}
given["tools"] = [{"name": "calculator", "input_schema": schema}]
while True:
    if "--stream" in sys.argv:
        with client.messages.stream(**given) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**given)
    assert (message.usage.input_tokens, message.usage.output_tokens) == (700, 40)
    if message.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": f"Computed {call.input['left']}"}
        for call in message.content if call.type == "tool_use"
    ]
    messages += [
        {"role": "assistant", "content": message.content}, {"role": "user", "content": results}
    ]
print(message.content[-1].text)
"""
ROUTES = {
    "responses": (ON_THE_AGENTS_SDK, RESPONSES, "responses"),
    "responses-to-chat": (ON_THE_AGENTS_SDK, DIRECT, "openai"),
    "responses-to-anthropic": (ON_THE_AGENTS_SDK, MODELS["anthropic"], "anthropic"),
    "messages": (ON_ANTHROPIC, MODELS["anthropic"], "anthropic"),
    "messages-to-chat": (ON_ANTHROPIC, DIRECT, "openai"),
    "messages-to-gemini": (ON_ANTHROPIC, MODELS["gemini"], "gemini"),
    "messages-to-responses": (ON_ANTHROPIC, RESPONSES, "responses"),
}


def calculating(seen):
    steps = [("calculator", {"left": 1}), ("calculator", {"left": 2})]
    return Say(calls=steps, signed=True) if len(seen.turns) == 1 else echo(seen)


def play(server, model, **options):
    options = {"allow_code": True, "price": "1,10", "concurrency": 2} | options
    return dcf.analyze(run_on(server, model, "trial.yaml", **options))


@pytest.mark.parametrize(("code", "model", "dialect"), ROUTES.values(), ids=ROUTES)
def test_tools_plain_and_streaming_through_a_cap_and_a_resume(server, code, model, dialect):
    server.script = calculating
    command, watch = [sys.executable, "agent.py"], {"result": "Computed 2", "other": "Computed 3"}
    flags = {"plain": [], "streaming": ["--stream"]}
    agents(
        code, 1, {n: {"agent": {"command": command + f}, "watch": watch} for n, f in flags.items()}
    )
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        play(server, model, max_calls=3)
    study = play(server, model)
    assert [seen.dialect for seen in server.seen] == [dialect] * 4
    assert_is_the_servers_bill(study, server)
    for condition in study.conditions.values():
        assert condition.score == condition.traffic.invocation["calculator"].count == 1
        assert [rate.count for rate in condition.traffic.delivery.values()] == [1, 0]
    assert (SIGNATURE in json.dumps(server.seen[-1].body)) == (dialect != "openai")
    shown = cli("show", "run", "--transcript").stdout
    assert shown.count('calculator {"left": 2}') == shown.count("[tool]\nComputed 1") == 2
    verify_run(Path("run"))


STREAMS = """
import sys
import anthropic, openai

turns = [{"role": "user", "content": sys.stdin.read()}]
gpt, claude = (sdk(timeout=0.6, max_retries=0) for sdk in (openai.OpenAI, anthropic.Anthropic))

def chat():
    with gpt.chat.completions.stream(model="m", messages=turns) as stream:
        return stream.get_final_completion().choices[0].message.content

def responses():
    with gpt.responses.stream(model="m", input=turns) as stream:
        return stream.get_final_response().output_text

def messages():
    with claude.messages.stream(model="m", max_tokens=9, messages=turns) as stream:
        return stream.get_final_text()
"""


def test_a_stream_outlasts_its_read_time_out_in_a_retry_and_a_replay(server):
    server.latency = 1
    server.script = lambda seen: error(503, "down") if seen.number == 1 else echo(seen)
    agents(STREAMS + "assert chat() == responses(); print(messages())", 1)
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        play(server, DIRECT, max_calls=3)
    assert play(server, DIRECT).conditions["mine"].score == 1 and len(server.seen) == 4


def test_a_refusal_after_the_headers_is_raised_and_then_has_its_status_in_a_rerun(server):
    server.script = lambda _: Raw(400, {"error": {"message": "maximum context length"}}, delay=0.5)
    code = """
for ask in (chat, responses, messages):
    try:
        ask()
    except (openai.APIError, anthropic.APIError) as error:
        assert "maximum context length" in str(error)
        print(type(error).__name__, file=open("raised", "a"))
print(0)
"""
    agents(STREAMS + code, 1)
    with pytest.raises(dcf.RunStopped, match="maximum context length"):
        play(server, DIRECT)
    raised = Path("raised").read_text().split()
    assert raised[-3:] == ["BadRequestError", "APIError", "APIStatusError"]
    assert len(server.seen) == 3


@pytest.mark.parametrize("embedder", ["openai/embedder", "mistral/mistral-embed"])
def test_embeddings_on_the_openai_sdk(server, embedder):
    server.script = lambda seen: Say("0")
    code = f"""
import openai
made = openai.OpenAI().embeddings.create(model="small", input="Text.")
assert (made.data[0].embedding, made.usage.prompt_tokens) == ({VECTOR}, 700)
print(0)
"""
    agents(code, 1, models={"small": embedder})
    bases, prices = [server.url, f"{embedder}={server.url}"], ["1,10", f"{embedder}=2,0"]
    study = play(server, DIRECT, api_base=bases, price=prices, max_cost=0.01)
    assert (study.conditions["mine"].score, study.spent.usd) == (1, pytest.approx(0.0014))
    assert [seen.body["model"] for seen in server.seen] == [embedder.partition("/")[2]]


def test_composed_responses_have_every_field_that_the_sdks_require():
    code = """
import anthropic, openai
gpt = openai.OpenAI(_strict_response_validation=True)
claude = anthropic.Anthropic(_strict_response_validation=True)
given = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
assert list(gpt.responses.create(model="m", input="Go.", stream=True))[-1].response.output_text
assert len(list(claude.messages.create(**given, max_tokens=9, stream=True))) == 6
assert claude.messages.create(**given, max_tokens=9).content[0].text == "Simulated."
assert claude.beta.messages.count_tokens(**given).input_tokens
assert gpt.responses.input_tokens.count(model="m", input="Go.").input_tokens
made = openai.embeddings.create(model="small", input=["a", "b", "a"], dimensions=8).data
assert made[0].embedding == made[2].embedding != made[1].embedding and len(made[0].embedding) == 8
print(0)
"""
    file = agents(code, 1, models={"small": "openai/text-embedding-3-small"})
    study = dcf.analyze(dcf.run_study(file, allow_code=True))
    assert (study.conditions["mine"].score, study.spent.calls) == (1, 4)
