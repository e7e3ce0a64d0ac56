"""Unmodified agents behind the recording endpoint, against a scripted provider."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from agent_studies import LIGHT_AGENT, agents, assert_is_the_servers_bill, echo, number_in
from helpers import (
    COMMAND,
    ROOT,
    cli,
    figures,
    flat,
    protocol,
    run_on,
    small_rig,
    write,
)
from loopback import DIRECT, MODELS, Say, decision, error

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

ON_OPENAI = """
import json, sys
from openai import OpenAI

client, messages = OpenAI(), [{"role": "user", "content": sys.stdin.read()}]
schema = {"type": "object", "properties": {"left": {"type": "number"}}, "required": ["left"]}
schema["additionalProperties"] = False
tool = {"name": "calculator", "strict": True, "parameters": schema}
given = {"model": client.models.list().data[0].id, "messages": messages, "temperature": 0.3}
given |= {"tools": [{"type": "function", "function": tool}], "parallel_tool_calls": True}
while True:
    if "--stream" in sys.argv:
        with client.chat.completions.stream(**given, stream_options={"include_usage": True}) as s:
            completion = s.get_final_completion()
    else:
        completion = client.chat.completions.create(**given)
    assert completion.usage.prompt_tokens == 700
    message = completion.choices[0].message
    if not message.tool_calls:
        break
    messages.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls:
        left = json.loads(call.function.arguments)["left"]
        messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Computed {left}"})
print(message.content)
"""


def calculating(seen):
    step = ("calculator", {"left": 1, "operation": "+", "right": 2})
    return Say(calls=[step, step]) if "tools" in seen.body and len(seen.turns) == 1 else echo(seen)


@pytest.fixture
def play(server):
    server.script = echo

    def play(file="trial.yaml", model=DIRECT, **options):
        options = {"allow_code": True, "concurrency": 4, "price": "1,10"} | options
        return dcf.analyze(run_on(server, model, file, **options))

    return play


@pytest.mark.parametrize("model", [DIRECT, MODELS["anthropic"]])
@pytest.mark.slow
def test_an_agent_on_the_openai_client_plain_and_streaming(server, play, model):
    server.script = calculating
    flags = {"plain": [], "streaming": ["--stream"]}
    conditions = {
        n: {"agent": {"command": [sys.executable, "agent.py", *f]}} for n, f in flags.items()
    }
    study = play(agents(ON_OPENAI, 1, conditions), model)
    assert [condition.score for condition in study.conditions.values()] == [1, 1]
    assert_is_the_servers_bill(study, server)
    assert all(seen.body["temperature"] == 0.3 for seen in server.seen)
    assert sum(bool(seen.body.get("stream")) for seen in server.seen) == 2
    shown = cli("show", "run", "--transcript").stdout
    assert "calculator {" in shown and shown.count("[tool]\nComputed 1") == 4
    verify_run(Path("run"))


@pytest.mark.slow
def test_the_worked_example_on_pydantic_ai(server, play):
    server.script = calculating
    shutil.copytree(ROOT / "examples/own-agent", "example")
    assert "dcf" not in Path("example/agent.py").read_text()
    write("one.jsonl", '{"question": "Item 5.", "answer": 5}')
    text = Path("example/study.yaml").read_text().replace("[python,", f"[{sys.executable},")
    study = play(write("example/study.yaml", text), overrides={"task.items": "one.jsonl"})
    assert_is_the_servers_bill(study, server)
    plain, criticised = study.conditions.values()
    assert (plain.score, plain.usage.calls, criticised.usage.calls) == (1, 2, 4)
    assert criticised.traffic.delivery["critique"].count == 1
    assert study.rates["invocation:calculator"].count == 2


@pytest.mark.slow
def test_one_use_of_a_tool_is_1_of_360_and_32_agents_get_their_own_replies(server, play):
    server.script = lambda seen: calculating(seen) if number_in(seen) == 7 else echo(seen)
    code = "print(ask(tools=[{'type': 'function', 'function': {'name': 'calculator'}}]) or 7)"
    study = play(agents(code, 360), concurrency=32)
    rate = study.conditions["mine"].traffic.invocation["calculator"]
    assert (rate.count, rate.of, study.conditions["mine"].score) == (1, 360, 1)
    assert "invocation of calculator 1 of 360" in flat(cli("analyze", "run").stdout)
    cli("report", "run")
    assert "1 of 360" in Path("report.html").read_text()


def test_the_request_goes_on_as_written_but_for_the_model(server, play):
    fields = {"n": 2, "seed": 5, "response_format": {"type": "json_object"}, "top_k": 3}
    code = f"ask(**{fields}); ask(**{fields}); print(ask(model='big'))"
    play(agents(code, 1, models={"big": "openai/strong"}), price=())
    messages = [{"role": "user", "content": "Item 0."}]
    first = {"model": "scripted", "messages": messages, **fields}
    assert [seen.body for seen in server.seen] == [
        first,
        first,
        {"model": "strong", "messages": messages},
    ]


def test_bad_requests_get_a_4xx_and_cost_nothing(server, play):
    code = """
good = {"messages": [{"role": "user", "content": question}]}
old = open("token").read() if os.path.exists("token") else "wrong"
open("token", "w").write(os.environ["OPENAI_API_KEY"])
bad = [b"{", [], {"messages": "x"}, good | {"n": 0}, good | {"tools": 3}, b" " * (2**25 + 1)]
assert [post(body)[0] for body in bad] == [400] * 5 + [413]
assert post(good, key=old)[0] == 401
status, answer = post(good, "/completions")
assert status == 404 and "/responses" in answer["error"]["message"]
print(ask())
"""
    assert play(agents(code, 2), concurrency=1).conditions["mine"].score == 1
    assert len(server.seen) == 2


def test_no_providers_key_reaches_an_agent_or_a_run(server, play, monkeypatch):
    keys = {"OPENAI_API_KEY": "first-1a2b3c4d5e6f", "LAB": "second-1a2b3c4d5e6f"}
    keys |= {"ANTHROPIC_API_KEY": "third-1a2b3c4d5e6f", "SEARCH_KEY": "fourth-1a2b3c4d5e6f"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    code = "seen = str(dict(os.environ)); open('seen', 'w').write(seen); sys.stderr.write(seen)\n"
    code += "print(os.environ['OPENAI_API_KEY'], ask(question + os.environ['SEARCH_KEY']))"
    play(agents(code, 1, env=["SEARCH_KEY", "LAB"]), api_key_env="LAB")
    assert [name for name, key in keys.items() if key in Path("seen").read_text()] == ["SEARCH_KEY"]
    stored = "".join(path.read_text() for path in Path("run").iterdir())
    assert "1a2b3c4d5e6f" not in stored and not re.search("dcf-[0-9a-f]{48}", stored)


@pytest.mark.slow
def test_faults_and_a_clients_retries_are_not_paid_twice_or_scored(server, play):
    code = """
for _ in range(TRIES):
    try:
        print(ask(timeout=0.3)); break
    except OSError:
        time.sleep(0.05)
else:
    print("No idea")
"""
    server.latency = 0.5
    assert play(agents(code.replace("TRIES", "9"), 1), out="slow").conditions["mine"].score == 1
    assert len(server.seen) == 1
    server.latency = 0
    server.script = lambda seen: error(503, "down") if seen.number < 6 else echo(seen)
    study = play(agents(code.replace("TRIES", "1"), 1))
    assert (study.conditions["mine"].score, study.faults, study.spent.calls) == (1, 4, 1)


@pytest.mark.slow
def test_a_cap_leaves_the_episode_unfinished_whatever_the_agent_prints(server, play):
    file = agents("try:\n    ask(n=2); print(ask(n=2))\nexcept Exception:\n    print(99)")
    with pytest.raises(dcf.RunStopped, match="max_tokens"):
        play(file, max_cost=1)
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        play(file, max_calls=3, concurrency=1)
    assert [t.utility for t in read_run(Path("run")).trajectories] == [1]
    assert play(file).conditions["mine"].score == 1 and len(server.seen) == 6
    with pytest.raises(dcf.RunStopped, match=r"up to \$0\.021"):
        play(agents("ask(n=2)", max_tokens=1000), out="capped", max_cost=0.02)


def test_a_providers_refusal_of_the_request_is_the_agents_to_handle(server, play):
    server.script = lambda s: (
        error(400, "maximum context length") if "long" in str(s.body) else echo(s)
    )
    code = (
        "assert post({'messages': [{'role': 'user', 'content': 'long'}]})[0] == 400; print(ask())"
    )
    study = play(agents(code, 1))
    assert (study.conditions["mine"].score, study.spent.input_tokens) == (1, 700)


CATCHING = "try:\n    print(ask())\nexcept Exception:\n    print('Sorry')"


@pytest.mark.parametrize("words", ["You have reached your specified API usage limits", "No."])
@pytest.mark.slow
def test_a_provider_that_starts_refusing_leaves_the_run_unfinished(server, play, words):
    server.script = lambda seen: error(400, words) if seen.number > 4 else echo(seen)
    with pytest.raises(dcf.RunStopped, match=words):
        play(agents(CATCHING, 12), concurrency=1)
    server.script = echo
    assert play().conditions["mine"].score == 1


@pytest.mark.slow
def test_one_refused_run_is_scored_and_said_but_a_refused_model_stops_the_run(server, play):
    server.script = lambda seen: error(400, "Odd input") if number_in(seen) == 1 else echo(seen)
    study = play(agents(CATCHING, 4), out="one")
    assert study.conditions["mine"].score == 0.75
    assert "refused 1 of the agents' 4 requests" in " ".join(study.warnings)
    server.script = lambda s: error(400, "Unsupported") if s.body["model"] == "old" else echo(s)
    agent = {"command": [sys.executable, "-S", "agent.py"]}
    conditions = {"a": {"agent": agent, "model": "openai/old"}, "b": {"agent": agent}}
    with pytest.raises(dcf.RunStopped, match=r"on openai/old failed in all .*Unsupported"):
        play(agents(CATCHING, 8, conditions), price=())


@pytest.mark.slow
def test_a_rerun_has_neither_the_delay_nor_quicker_replies(server, play):
    throttled = error(429, "slow down", {"retry-after": "1"})
    server.script = lambda seen: throttled if seen.number == 2 else echo(seen)
    code = "end = time.time() + 0.9; ask(); assert time.time() < end; print(ask())"
    assert play(agents(code, 2), concurrency=1, out="late").conditions["mine"].score == 1
    server.script, server.latency = echo, 0.4
    code = "try:\n    print(ask(timeout=0.2))\nexcept OSError:\n    print(99)"
    assert play(agents(code, 4)).conditions["mine"].score == 0


@pytest.mark.slow
def test_quick_failures_do_not_stop_a_run_whose_slow_episodes_work(play):
    code = "assert question == 'Item 3.'; time.sleep(0.5); print(ask())"
    assert play(agents(code, 8), concurrency=8).conditions["mine"].score == 1 / 8


@pytest.mark.slow
def test_an_agents_requests_get_the_routes_own_limits(server, play, monkeypatch):
    monkeypatch.setenv("AGENT_MAX_TOKENS", "3")
    file = agents("assert os.environ['AGENT_MAX_TOKENS'] == '3'; print(ask())", 1, max_tokens=99)
    play(file, "openai/gpt-5.4-nano", out="openai")
    play(file, MODELS["ollama"], overrides={"sampling.num_ctx": 32768})
    openai, ollama = (seen.body for seen in server.seen)
    assert openai["max_completion_tokens"] == 99 and "max_tokens" not in openai
    assert (ollama["options"]["num_ctx"], ollama["truncate"]) == (32768, False)


@pytest.mark.slow
def test_an_agents_own_failures_are_counted_by_cause_and_its_processes_end(server, play):
    code = """
n = int(ask().split()[2][:-1])
if n == 1: print(n); sys.exit("It broke.")
if n == 2: sys.exit()
if n == 3:
    if child := os.fork(): open("child", "w").write(str(child))
    time.sleep(60)
while n == 4: ask()
print(n)
"""
    study = play(agents(code, 8, timeout=1, calls=3), concurrency=2)
    failures = study.conditions["mine"].traffic.failures
    assert failures.reasons == dict.fromkeys(["call_budget", "exit", "no_output", "time_limit"], 1)
    assert (study.conditions["mine"].score, study.spent.calls) == (0.5, 10)
    assert "It broke." in cli("show", "run", "2", "--transcript").stdout
    state = Path(f"/proc/{Path('child').read_text()}/stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.slow
def test_an_agent_that_never_works_stops_the_run_and_is_mended_without_a_trace(server, play, count):
    with pytest.raises(
        dcf.RunStopped, match=r"(?s)failed in all of its first [25] runs.*NameError"
    ):
        play(agents("ask(); oops", count), concurrency=1)
    with pytest.raises(dcf.InputError, match=r"the agent's file mine\.agent\.py"):
        play(agents("print(ask())", count))
    study = play(allow_deviations=True)
    assert (study.conditions["mine"].score, len(server.seen)) == (1, count)
    assert "agent.py changed" in study.deviations[0]


def test_an_agent_that_makes_no_call_has_an_unknown_cost(play):
    study = play(agents("print(0)"))
    assert study.conditions["mine"].usage.usd is None is study.conditions["mine"].spend["tokens"]
    assert "made no call through dcf in 3 of 3" in " ".join(study.warnings)


def test_an_agent_runs_only_when_allowed_and_never_in_a_dry_run():
    file = agents("open('ran', 'w')")
    assert "--allow-code" in cli("run-study", file, status=2).stderr
    assert " 150 " in cli("run-study", file, "--allow-code", "--dry-run").stdout
    cli("validate", file)
    assert not Path("ran").exists()
    lost = agents("", conditions={"mine": {"agent": {"command": "no-such-program -v"}}})
    assert "was not found" in cli("run-study", lost, "--allow-code", status=2).stderr


@pytest.mark.slow
def test_an_agent_plays_the_machine_beside_a_built_in_stage(server, play):
    test, act = decision("TEST", operations=["PUMP"]), decision("ACT", action="BYPASS")
    server.script = lambda seen: Say(act if "Reading:" in str(seen.body) else test)
    write("agent.py", LIGHT_AGENT + "print(ask())")
    agent = {"command": [sys.executable, "-S", "agent.py"]}
    conditions = {"agent": {"agent": agent}, "voted": {"agent": agent, "stages": [{"vote": 3}]}}
    study = play(
        protocol(conditions | {"review": {"review": True}}, environment=small_rig(), fork=True)
    )
    assert [(c.score, c.usage.calls) for c in study.conditions.values()] == [
        (pytest.approx(22), calls) for calls in (6, 18, 12)
    ]
    assert any("[assistant]" in seen.turns[0]["content"] for seen in server.seen)
    verify_run(Path("run"))


@pytest.mark.slow
def test_killed_and_resumed_it_pays_again_only_for_calls_in_flight(server, play):
    file = agents("ask(); ask(); print(ask(question + ' Sure?'))", 12)
    expected = figures(run_on(server, DIRECT, file, allow_code=True, price="1,10", out="calm"))
    server.seen.clear()
    server.latency = 0.02
    flags = ["--model", DIRECT, "--api-base", server.url, "--price", "1,10", "--out", "run"]
    process = subprocess.Popen(
        [COMMAND, "run-study", file, "--allow-code", "--concurrency", "4", *flags]
    )
    while len(server.seen) < 17:
        assert process.poll() is None
        time.sleep(0.002)
    process.kill()
    process.wait()
    play(file)
    assert figures("run") == expected and len(server.seen) <= 36 + 4
    verify_run(Path("run"))
