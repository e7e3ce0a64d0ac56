"""What each API sends on, leaves out, declines and costs."""

import json
from pathlib import Path

import pytest
from agent_studies import agents, echo, number_in
from helpers import cli, run_on, write
from loopback import DIRECT, ENCODERS, MODELS, Raw, Say, error

import dcf
from dcf.apis import APIS
from dcf.episode.messages import ToolCall
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

CLAUDE, RESPONSES = MODELS["anthropic"], "openai/responses/gpt-5.4-nano"
SENDER = """
from http.client import HTTPConnection
answers = []
for path, body, headers in json.load(open("requests.json")):
    line = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    headers["x-api-key"] = os.environ["ANTHROPIC_API_KEY"]
    line.request("POST", "/v1/" + path, json.dumps({"model": "mine"} | body), headers)
    response = line.getresponse()
    answers.append([response.status, json.load(response)])
json.dump(answers, open("answers.json", "w"))
print(0)
"""
TURNS = [{"role": "user", "content": "Go."}]
CHAT = {"messages": TURNS, "max_tokens": 100}
MARK = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def send(server):
    """Runs an agent that makes these requests. It gives the study, and each status and body."""
    server.script = lambda seen: Say("Done.")

    def send(model, *requests, agent=None, headers=None, **options):
        write("requests.json", json.dumps([[*each, headers or {}] for each in requests]))
        file = agents(SENDER, 1, **agent or {})
        options |= {"api_base": ()} if model.startswith("python:") else {}
        study = dcf.analyze(run_on(server, model, file, allow_code=True, **options))
        return study, json.loads(Path("answers.json").read_text())

    return send


def warning(study):
    return " ".join(study.warnings)


def test_messages_reach_anthropic_unchanged_and_counting_is_free(server, send):
    usage = {"input_tokens": 50, "output_tokens": 100, "cache_read_input_tokens": 900}
    usage |= {"cache_creation_input_tokens": 50}
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 40}
    given = ENCODERS["anthropic"](Say("Wait.", finish="pause_turn", signed=True)) | {"usage": usage}
    server.script = lambda seen: Say() if seen.dialect == "count" else Raw(200, given)
    body = CHAT | MARK | {"messages": [{"role": "user", "content": [IMAGE]}], "novel": 1}
    requests = ("messages/count_tokens", body), ("messages?beta=true", body)
    study, answers = send(CLAUDE, *requests, headers={"anthropic-beta": "new"}, agent={"calls": 1})
    assert answers == [[200, {"input_tokens": 700}], [200, given]]
    assert [seen.path for seen in server.seen] == ["/v1/messages/count_tokens", "/v1/messages"]
    for seen in server.seen:
        assert seen.body == body | {"model": "claude-haiku-4-5"}
        assert seen.headers["anthropic-beta"] == "new"
    assert (study.spent.calls, study.spent.input_tokens, study.spent.cached_tokens) == (
        1,
        1000,
        900,
    )
    assert study.spent.usd == pytest.approx((50 + 90 + 10 * 1.25 + 40 * 2 + 500) / 1e6)
    assert "cannot" not in warning(study)
    assert "a count of tokens" in cli("show", "run", "--transcript").stdout
    cli("report", "run")
    verify_run(Path("run"))


def test_a_compaction_is_billed_beside_the_reply(server, send):
    step = {"input_tokens": 5000, "output_tokens": 300}
    given = ENCODERS["anthropic"](Say("Done."))
    given["usage"]["iterations"] = [step | {"type": "compaction"}, step | {"type": "message"}]
    server.script = lambda seen: Raw(200, given)
    assert send(CLAUDE, ("messages", CHAT))[0].spent.usd == pytest.approx((5700 + 1700) / 1e6)


def test_responses_reach_their_server_unchanged_and_a_search_is_counted(server, send):
    given = ENCODERS["responses"](Say("Done."))
    given["output"].insert(0, {"type": "web_search_call", "id": "ws", "action": {"query": "q"}})
    given["usage"]["input_tokens_details"]["cached_tokens"] = 500
    server.script = lambda seen: Raw(200, given)
    body = {"input": "Go.", "previous_response_id": "r", "tools": [{"type": "web_search_preview"}]}
    study, answers = send(RESPONSES, ("responses", body), agent={"max_tokens": 99})
    assert answers == [[200, given]]
    assert server.seen[0].body == body | {"model": "gpt-5.4-nano", "max_output_tokens": 99}
    assert study.spent.usd == pytest.approx(0.01 + (200 * 0.2 + 500 * 0.02 + 50) / 1e6)
    assert study.rates["invocation:web_search"].count == 1


def test_messages_become_chat_and_every_loss_is_named(server, send):
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [IMAGE], "is_error": True}
    turns = [*TURNS, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    body = CHAT | {
        "messages": turns,
        "system": [{"type": "text", "text": "Rules."} | MARK],
        "tools": [{"name": "look", "input_schema": {"type": "object"}} | MARK],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "novel": 1,
    }
    server.script = lambda seen: Say("So", calls=[("look", '{"a": ')], finish="length")
    study, [(_, answer), (_, count)] = send(
        DIRECT, ("messages", body), ("messages/count_tokens", body)
    )
    call = {"id": "t", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
    (seen,) = server.seen
    assert seen.body == {
        "model": "scripted",
        "max_tokens": 100,
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "Rules."}]},
            *TURNS,
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "t", "content": ""},
            {"role": "user", "content": [PART]},
        ],
        "tools": [tool],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "reasoning_effort": "low",
    }
    assert answer["stop_reason"] == "max_tokens" and count["input_tokens"] > 1500
    assert answer["content"][1]["input"] == {"INVALID_JSON": '{"a": '}
    assert "cache_control (1), is_error (1), novel (1), thinking" in warning(study)
    assert "rough estimates" in warning(study) and not study.gate_blockers


@pytest.mark.slow
def test_the_sdks_version_is_passed_on_but_is_no_reason_to_pay_again(server, send):
    requests = [("messages", CHAT | {"max_tokens": n}) for n in (8, 9)]
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        send(CLAUDE, *requests, max_calls=1)
    send(CLAUDE, *requests, headers={"anthropic-version": "2026-10-21"})
    assert [s.headers["anthropic-version"] for s in server.seen] == ["2023-06-01", "2026-10-21"]
    assert server.seen[1].body.keys() == server.seen[0].body.keys()
    study, _ = send(DIRECT, *requests, headers={"anthropic-version": "2026-10-21"}, out="other")
    assert "anthropic-version" not in warning(study) + str(server.seen[-1])
    write("own.py", "def say(messages): return '0'")
    study, _ = send("python:own.py:say", *requests, headers={"anthropic-version": "1"}, out="own")
    assert "anthropic-version" not in warning(study)


@pytest.mark.parametrize("model", [DIRECT, "openai/gpt-6.9-sol", "openai/gpt-7"])
def test_what_claude_code_sends_suits_a_strict_chat_template(server, send, model):
    use = {"type": "tool_use", "id": "t", "name": "ToolSearch", "input": {}}
    found = [{"type": "tool_reference", "tool_name": "Read"}]
    turns = [
        *TURNS,
        {"role": "system", "content": "Skills."},
        {"role": "assistant", "content": [use]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "t", "content": found}],
        },
        {"role": "system", "content": "Later."},
    ]
    body = CHAT | {"messages": turns, "system": "Rules.", "metadata": {"user_id": "u" * 175}}
    send(model, ("messages", body))
    sent = server.seen[0].body
    assert [(turn["role"], turn["content"]) for turn in sent["messages"]] == [
        ("system", "Rules."),
        ("user", "Go.\nSkills."),
        ("assistant", None),
        ("tool", "The tool Read is available."),
        ("user", "Later."),
    ]
    assert len(sent["user"]) == 64
    assert ("max_tokens" in sent) == (model == DIRECT) != ("max_completion_tokens" in sent)


def test_a_blocked_conversation_is_that_episodes_refusal(server):
    blocked = error(403, "No.", type="invalid_request_error", code="misalignment_policy_violation")
    server.script = lambda seen: blocked if number_in(seen) == 1 else echo(seen)
    for _ in ("run", "resume"):
        run = run_on(server, DIRECT, agents("print(ask())"), allow_code=True)
    assert dcf.analyze(run).conditions["mine"].score == pytest.approx(2 / 3)
    assert len(server.seen) == 3
    (record,) = (call for call in read_run(Path(run)).journal.calls.values() if call.refusal)
    assert record.reply.finish == "refused"


def test_custom_tools_and_namespaces_come_back_as_they_were_offered(server, send):
    group = {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]}
    parts = [{"type": "input_image", "image_url": PART["image_url"]["url"]}]
    body = {
        "input": [{"role": "developer", "content": "More."}, {"role": "user", "content": parts}]
    }
    body |= {"instructions": "Rules.", "tools": [{"type": "custom", "name": "patch"}]}
    body["input"].append({"type": "additional_tools", "role": "developer", "tools": [group]})
    server.script = lambda seen: Say(calls=[("patch", {"input": "+x"}), ("files__read", {})])
    study, [(_, answer)] = send(MODELS["openai"], ("responses", body | {"max_output_tokens": 50}))
    assert server.seen[0].body["max_completion_tokens"] == 50
    assert server.seen[0].body["messages"] == [
        {"role": "system", "content": "Rules.\nMore."},
        {"role": "user", "content": [PART]},
    ]
    patch, read = answer["output"]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "+x")
    assert (read["namespace"], read["name"]) == ("files", "read")
    assert study.rates["invocation:patch"].count == study.rates["invocation:files__read"].count == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "path", "body", "words"),
    [
        (DIRECT, "responses", {"input": "Go.", "previous_response_id": "r"}, "previous_response"),
        (DIRECT, "responses", {"input": "Go.", "tools": [{"type": "web_search"}]}, "web_search"),
        (DIRECT, "responses", {"input": [{"id": "msg"}]}, "`store` to false"),
        (RESPONSES, "responses", {"input": "Go.", "background": True}, "background"),
        (DIRECT, "messages", CHAT | {"tools": [{"type": "bash_20250124"}]}, "bash_20250124"),
        (CLAUDE, "chat/completions", CHAT | {"n": 2}, "has no `n`"),
        (DIRECT, "embeddings", {"input": "a"}, "models: {mine: openai/text-embedding-3-small}"),
        (DIRECT, "embeddings", {"input": "a", "model": "big"}, "it is a chat model"),
    ],
)
def test_what_cannot_be_sent_is_declined_and_blocks_a_gate(server, send, model, path, body, words):
    agent = {"models": {"big": "openai/gpt-4o"}} if "model" in body else {}
    study, [(status, answer)] = send(model, (path, body), agent=agent)
    assert (status, server.seen, study.spent.calls) == (400, [], 0)
    assert words in answer["error"]["message"] and words in study.gate_blockers[0]


def test_settings_that_a_provider_lacks_are_left_out_and_named(server, send):
    body = CHAT | {"seed": 0, "n": 1, "store": True, "temperature": 0.5, "presence_penalty": 1}
    study, [(status, _)] = send(CLAUDE, ("chat/completions", body))
    assert status == 200 and server.seen[0].body.keys() == {*CHAT, "model", "temperature"}
    assert "as shown: presence_penalty (1), seed (1), store (1)." in warning(study)


def test_errors_come_in_the_shape_of_the_agents_api(server, send):
    server.script = lambda s: error(400, "maximum context length") if s.number < 3 else Say("0")
    bad = [
        ("messages", {"messages": [{"role": "user", "content": [{"type": "text"}]}]}),
        ("messages", CHAT | {"max_tokens": "9"}),
        ("responses", {"input": [{"role": "user", "content": 3}]}),
        ("responses", {"input": "Go.", "reasoning": "high"}),
        ("embeddings", {"input": []}),
    ]
    long = [("messages", CHAT), ("responses", {"input": "Go."})]
    _, [*answers, _] = send(DIRECT, *long, *bad, ("messages", CHAT))
    assert [status for status, _ in answers] == [400] * 7 and len(server.seen) == 3
    for (path, _), (_, answer) in zip(long + bad, answers, strict=True):
        assert (
            (answer.get("type") == "error") == (path == "messages") != ("param" in answer["error"])
        )
    assert answers[0][1]["error"]["message"].startswith("prompt is too long")
    assert answers[1][1]["error"]["code"] == "context_length_exceeded"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "path", "body", "words"),
    [
        (RESPONSES, "responses", {"input": "Go.", "previous_response_id": "r"}, r"up to \$0\.2"),
        ("openai/responses/own", "responses", {"input": [{"id": "m"}]}, "refers to stored turns"),
        (CLAUDE, "messages", CHAT | {"messages": [{"role": "user", "content": [IMAGE]}]}, "up to"),
        (
            CLAUDE,
            "messages",
            CHAT | {"context_management": {"edits": [{"type": "compact_1"}]}},
            "compact",
        ),
        (RESPONSES, "responses", {"input": "Go.", "tools": [{"type": "file_search"}]}, "fees"),
    ],
)
def test_a_cap_covers_what_the_request_does_not_show(server, send, model, path, body, words):
    price = "0.75,1" if model != CLAUDE else ()
    with pytest.raises(dcf.RunStopped, match=words):
        send(model, (path, body), max_cost=0.02, price=price, agent={"max_tokens": 9})
    assert not server.seen


def test_an_items_own_id_is_sent_but_is_no_reason_to_pay_again(server, send):
    def requests(label):
        return [
            ("responses", {"input": [{"role": "user", "content": c, "id": label}]}) for c in "ab"
        ]

    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        send(RESPONSES, *requests("first"), max_calls=1)
    send(RESPONSES, *requests("second"))
    assert [seen.turns[0]["id"] for seen in server.seen] == ["first", "second"]


@pytest.mark.slow
def test_the_codex_cli_gets_events_while_it_waits(server):
    server.latency, server.script = 0.7, lambda seen: Say("0")
    code = """
from http.client import HTTPConnection
line = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
headers = {"x-api-key": os.environ["OPENAI_API_KEY"], "originator": "codex_exec"}
line.request("POST", "/v1/responses", json.dumps({"input": "Go.", "stream": True}), headers)
print(line.getresponse().read().decode())
"""
    calls = read_run(Path(run_on(server, DIRECT, agents(code, 1), allow_code=True))).journal.calls
    stream = list(calls.values())[-1].reply.text
    assert stream.startswith("event: keepalive") and "event: response.completed" in stream


def test_python_models_answer_through_every_api(send):
    write("own.py", "def say(m): return m[-1]['content'] * 2\ndef embed(m): return [len(m), 0.5]")
    requests = ("messages", CHAT), ("responses", {"input": "Go."})
    embedding = "embeddings", {"model": "small", "input": ["a", "b"], "encoding_format": "base64"}
    agent = {"models": {"small": "python:own.py:embed"}}
    _, answers = send("python:own.py:say", *requests, embedding, agent=agent)
    message, response, vectors = (body for _, body in answers)
    assert message["content"][0]["text"] == response["output"][0]["content"][0]["text"] == "Go.Go."
    assert [each["embedding"] for each in vectors["data"]] == ["AACAPwAAAD8="] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"type": "custom", "custom": {"name": "look", "input": '{"a": 1}'}}]},
        {"tool_calls": [{"function": {"name": "look", "arguments": {"a": 1}}}]},
        {"function_call": {"name": "look", "arguments": '{"a": 1}'}},
    ],
)
def test_the_journal_the_rates_and_the_transcript_have_the_same_calls(server, send, message):
    given = ENCODERS["openai"](Say("So."))
    given["choices"][0]["message"] |= message
    server.script = lambda seen: Raw(200, given)
    study, _ = send(DIRECT, ("chat/completions", CHAT | {"functions": [{"name": "look"}]}))
    record = next(iter(read_run(Path("run")).journal.calls.values()))
    assert record.reply.tool_calls == (ToolCall(id="call_0", name="look", arguments='{"a": 1}'),)
    assert APIS[record.api].calls(record) == record.reply.tool_calls
    assert study.rates["invocation:look"].count == 1
    assert 'look {"a": 1}' in cli("show", "run", "--transcript").stdout
