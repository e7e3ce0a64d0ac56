"""A reply that is streamed from the provider is the reply that a plain request would have had."""

import json
import socket
from pathlib import Path

import pytest
from agent_studies import agents
from helpers import run_on
from loopback import BEDROCK, DIRECT, ENCODERS, MODELS, SIGNATURE, Say, Stream, error

import dcf
from dcf.models.provider import assembling
from dcf.store.folder import read_run

DONE = "data: [DONE]\n\n"
PIECES = ["Só it", " is ", "0."]
SAY = Say("".join(PIECES))
ROUTES = {"direct": DIRECT, **MODELS, "responses": "openai/responses/gpt-5.4-nano"}
every_route = pytest.mark.parametrize("route", ROUTES)
STREAMING_AGENT = """
# The usual opening is put before this.
import urllib.request as u
body = json.dumps({"messages": [{"role": "user", "content": question}], "stream": True}).encode()
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
lines = u.urlopen(u.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key))
first = next(line for line in lines if line.startswith(b"data:"))
print(json.loads(first[5:])["choices"][0]["delta"]["content"].split()[-1])
"""


def chunk(delta, finish=None, index=0, **more):
    choice = {"index": index, "delta": delta, "finish_reason": finish, **more}
    head = {"id": "x", "object": "chat.completion.chunk", "created": 1, "model": "served-1"}
    return head | {"choices": [choice]}


def call(index=None, id=None, **function):
    given = {"index": index, "id": id, "type": id and "function", "function": function}
    return chunk({"tool_calls": [{k: v for k, v in given.items() if v is not None}]})


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def message(*events, reason="end_turn", **usage):
    start = ENCODERS["anthropic"](Say(usage=(700, 1))) | {"stop_reason": None}
    ending = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 40, **usage}}
    return [
        {"type": "message_start", "message": start},
        *events,
        {"type": "message_delta", **ending},
        {"type": "message_stop"},
    ]


def events_of(route):
    """SAY as a stream. Its first three events never hold the whole reply."""
    if route == "anthropic":
        deltas = ({"type": "text_delta", "text": piece} for piece in PIECES)
        return message(*block(0, {"type": "text", "text": ""}, *deltas))
    if route == "responses":
        deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in PIECES]
        return [*deltas, {"type": "response.completed", "response": ENCODERS[route](SAY)}]
    if route == "gemini":
        parts = [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in PIECES]
        return [*parts, ENCODERS[route](Say())]
    if route == "ollama":
        parts = [{"message": {"role": "assistant", "content": p}, "done": False} for p in PIECES]
        return [*parts, ENCODERS[route](Say())]
    usage = chunk({}) | {"choices": [], "usage": ENCODERS["openai"](SAY)["usage"]}
    deltas = [chunk({"role": "assistant", "content": piece}) for piece in PIECES]
    return [*deltas, ": busy\n\n", chunk({}, "stop"), usage, DONE]


def is_streamed(seen):
    return bool(seen.body.get("stream")) or seen.path.endswith(":streamGenerateContent?alt=sse")


def play(server, route, *answers, limit=16_001, items=1, **options):
    """Give these answers in turn, and the last from then on. Returns the study and first call."""
    start = len(server.seen) + 1
    server.script = lambda seen: answers[min(seen.number - start, len(answers) - 1)]
    file = agents("", items, {"plain": {"sampling": {"max_tokens": limit}}})
    run = Path(run_on(server, ROUTES.get(route, route), file, **options))
    return dcf.analyze(run), next(iter(read_run(run).journal.calls.values()))


@every_route
@pytest.mark.slow
def test_a_long_reply_outlasts_the_time_out_and_equals_the_plain_one(server, route):
    _, plain = play(server, route, SAY, limit=16_000, out="plain")
    events = events_of(route)
    slow = Stream([events[0], 0.4, events[1], 0.4, events[2], 0.4, *events[3:]])
    study, streamed = play(server, route, slow, timeout=1)
    assert list(map(is_streamed, server.seen)) == [False, True] and study.faults == 0
    fields = {"reply", "served_model", "usd", "input_tokens", "output_tokens", "cached_tokens"}
    assert streamed.model_dump(include=fields) == plain.model_dump(include=fields)
    assert read_run(Path("run")).journal.sent(streamed.place) == server.seen[1].body


def test_an_agents_stream_is_streamed_with_its_usage(server):
    server.script = lambda seen: Stream(events_of("direct"))
    study = dcf.analyze(run_on(server, DIRECT, agents(STREAMING_AGENT, 1), allow_code=True))
    assert (study.conditions["mine"].score, study.spent.input_tokens) == (1, 700)
    assert server.seen[0].body["stream_options"] == {"include_usage": True}


@every_route
@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.slow
def test_a_stream_that_breaks_off_is_a_fault(server, route, is_dropped):
    events = events_of(route)
    study, record = play(server, route, Stream(events[:3], is_dropped), Stream(events, is_dropped))
    assert (study.faults, record.reply.text, record.output_tokens) == (1, SAY.text, 40)
    assert all(map(is_streamed, server.seen))


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ([0.9], "--timeout"),
        ([DONE], "broke off"),
        (['data: {"cho\n\n', chunk({}, "stop")], "broke"),
    ],
)
@pytest.mark.slow
def test_silence_or_a_missing_piece_is_a_fault(server, end, words):
    events = events_of("direct")
    play(server, "direct", Stream([events[0], *end]), Stream([*events, 0.9]), timeout=0.5)
    (failure,) = read_run(Path("run")).journal.failures.values()
    assert words in failure.reason and failure.maybe_billed


BLOCKED = {"code": "misalignment_policy_violation", "message": "No."}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "event", "outcome"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "HTTP 529"),
        ("direct", chunk({}, "error") | {"error": {"code": 502, "message": "Gone."}}, "HTTP 502"),
        ("openai", {"error": {"message": "Who knows?"}}, "HTTP 500"),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE"}}, "HTTP 503"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded"}, "HTTP 429"),
        ("responses", {"type": "error", **BLOCKED}, "refused"),
        ("responses", {"type": "response.failed", "response": {"error": BLOCKED}}, "refused"),
        ("ollama", {"error": "error parsing tool call: raw='{'"}, "malformed"),
        ("ollama", {"error": "prediction aborted, token repeat limit reached"}, "cut_off"),
    ],
)
def test_an_error_event_counts_as_the_same_error_would(server, route, event, outcome):
    events = events_of(route)
    _, record = play(server, route, Stream([*events[:3], event]), Stream(events))
    failures = list(read_run(Path("run")).journal.failures.values())
    if outcome.startswith("HTTP"):
        assert [(f.reason[:8], f.maybe_billed) for f in failures] == [
            (outcome, "429" not in outcome)
        ]
    else:
        assert (record.reply.finish, record.reply.text, failures) == (outcome, "", [])


def test_a_blocked_response_keeps_its_bill(server):
    failed = ENCODERS["responses"](Say()) | {"status": "failed", "error": BLOCKED}
    events = [{"type": "error", **BLOCKED}, {"type": "response.failed", "response": failed}]
    _, record = play(server, "responses", Stream(events))
    assert (record.reply.finish, record.input_tokens) == ("refused", 700)


def test_ollamas_end_to_endless_repetition_is_the_models_doing(server):
    _, record = play(server, "ollama", Stream(events_of("ollama")[:1] * 31))
    assert (record.reply.finish, len(server.seen)) == ("cut_off", 1)


@pytest.mark.parametrize(
    ("first", "streamed", "faults"),
    [
        ([SAY], [True, True], 0),
        ([error(400, "You must be verified to stream this model")], [True, False, False], 0),
        ([error(422, "Extra inputs are not permitted")], [True, False, False], 0),
        ([error(500, "Cannot use tools with stream")], [True, False, False], 0),
        ([error(500, "The upstream server failed")], [True, True, True], 1),
        ([error(400, "tool_use_failed: stream")], [True, True], 0),
        ([Stream([DONE])] * 3, [True, True, True, False, False], 3),
    ],
)
@pytest.mark.slow
def test_streaming_stops_only_where_the_server_cannot_do_it(server, first, streamed, faults):
    study, _ = play(server, "direct", *first, SAY, items=2, patience=5)
    assert (list(map(is_streamed, server.seen)), study.faults) == (streamed, faults)


def test_a_server_that_streams_no_usage_leaves_the_costs_known(server):
    uncounted = Stream([chunk({"content": "0"}, "stop"), DONE])
    study, _ = play(server, "direct", uncounted, SAY, items=2, price="1,10")
    assert list(map(is_streamed, server.seen)) == [True, False, False]
    assert study.spent.usd == pytest.approx(2 * 1100 / 1e6)


def test_a_signed_request_goes_as_it_is(server):
    play(server, BEDROCK, SAY)
    assert not is_streamed(server.seen[0])


def test_connections_are_kept_alive(server, monkeypatch):
    kept, connect = [], socket.socket.connect

    def noting(made, address):
        kept.append(made.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        connect(made, address)

    monkeypatch.setattr(socket.socket, "connect", noting)
    play(server, "direct", SAY, limit=100)
    assert kept and all(kept)


def pruned(value, *names):
    """The value without nulls, nor the fields that an SDK adds of its own."""
    if isinstance(value, dict):
        return {k: pruned(v, *names) for k, v in value.items() if v is not None and k not in names}
    return [pruned(each, *names) for each in value] if isinstance(value, list) else value


def copied(events):
    return json.loads(json.dumps(events))


@pytest.mark.slow
def test_chat_is_assembled_as_openais_sdk_does():
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletionChunk

    token = {"content": [{"token": "a", "logprob": -1.0, "top_logprobs": []}]}
    events = [
        chunk({"role": "assistant"}),
        chunk({"role": "assistant", "content": "a"}, index=1),
        call(0, "a", name="lo", arguments=""),
        call(1, "b", name="read", arguments='{"n"'),
        *(chunk({"content": "a"}, index=1, logprobs=token) for _ in range(2)),
        call(0, name="ok", arguments="{}"),
        call(1, arguments=": 1}"),
        chunk({}, "tool_calls"),
        chunk({}, "stop", index=1),
        events_of("openai")[-2],
    ]
    state = ChatCompletionStreamState()
    for event in copied(events):
        state.handle_chunk(ChatCompletionChunk.model_validate(event))
    expected = state.get_final_completion().to_dict()
    assert pruned(assembling.chat(events), "index") == pruned(expected, "index")


CITATION = {"type": "web_search_result_location", "url": "u", "cited_text": "c"}
USE = {"type": "tool_use", "id": "t", "name": "look", "input": {}}


def typed(*pieces):
    return ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "last"),
    [
        ("tool_use", block(5, USE, *typed(""))),
        ("max_tokens", block(5, USE, *typed('{"a": 1, "b": "cu'))),
        ("max_tokens", block(5, USE, *typed('{"a": "cu'), incomplete=True)),
    ],
)
def test_messages_are_assembled_as_anthropics_sdk_does(reason, last):
    from anthropic.lib.streaming._beta_messages import accumulate_event

    thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in PIECES]
    signature = {"type": "signature_delta", "signature": SIGNATURE}
    cited = {"type": "citations_delta", "citation": CITATION}
    compaction = {"type": "compaction_delta", "content": "So far.", "encrypted_content": "e"}
    events = message(
        *block(0, {"type": "compaction", "content": None}, compaction),
        *block(1, {"type": "thinking", "thinking": "", "signature": ""}, *thoughts, signature),
        *block(2, USE | {"type": "server_tool_use"}, *typed('{"query"', ': "q"}')),
        *block(3, {"type": "web_search_tool_result", "tool_use_id": "t", "content": []}),
        *block(4, {"type": "text", "text": ""}, cited, {"type": "text_delta", "text": "0"}, cited),
        *last,
        reason=reason,
        input_tokens=900,
        cache_read_input_tokens=None,
        server_tool_use={"web_search_requests": 1},
    )
    expected, buffers = None, {}
    for event in copied(events):
        expected = accumulate_event(
            event=event, current_snapshot=expected, json_bufs=buffers, request_headers={}
        )
    assert pruned(assembling.messages(copied(events))) == pruned(expected.to_dict(warnings=False))


def thought(**fields):
    return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}


def mistrals(text):
    return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}


LOOKS = [{"id": n, "type": "function", "function": {"name": "f", "arguments": "{}"}} for n in "ab"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([call(0, n, name="f", arguments="{}") for n in "ab"], {"tool_calls": LOOKS}),
        ([call(None, n, name="f", arguments="{}") for n in "ab"], {"tool_calls": LOOKS}),
        ([call(0, "a", name="f", arguments=piece) for piece in "{}"], {"tool_calls": LOOKS[:1]}),
        (
            [chunk(thought(text="a")), chunk(thought(text="b")), chunk(thought(signature="s"))],
            thought(text="ab", signature="s"),
        ),
        (
            [chunk(mistrals("a")), chunk(mistrals("b")), *[chunk({"content": "c"})] * 2],
            {"content": [*mistrals("ab")["content"], {"type": "text", "text": "cc"}]},
        ),
    ],
)
def test_the_ways_of_other_chat_servers(events, expected):
    (choice,) = assembling.chat(copied([*events, chunk({}, "stop")]))["choices"]
    assert pruned(choice["message"], "role") == expected


def test_geminis_thoughts_and_signatures_keep_their_parts():
    thinking, signed = {"text": "a", "thought": True}, {"thoughtSignature": SIGNATURE}
    called = {"functionCall": {"name": "f", "args": {}}} | signed
    parts = [thinking, thinking, {"text": "b"}, {"text": ""} | signed, called, {"text": ""}]
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    (candidate,) = assembling.gemini(copied([*events, ENCODERS["gemini"](Say())]))["candidates"]
    assert candidate["content"]["parts"] == [
        thinking | {"text": "aa"},
        {"text": "b"} | signed,
        called,
    ]
