"""What each intervention does to a request, in each API, and what is kept of it."""

import copy
import json
import sys
from pathlib import Path

import pytest
from agent_studies import agents, echo
from helpers import cli, cli_json, flat, lines, protocol, run_on, write
from loopback import DIRECT, MODELS, Say, error

import dcf
from dcf.agents.editor import EditableRequest
from dcf.interventions import WithholdResult
from dcf.protocol.loader import load_protocol
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

NEUTRAL = WithholdResult(tool="search").text
RESPONSES = "openai/responses/scripted"
# It looks twice, in whichever API its argument names, and streams if it has a second argument.
SEARCHER = """
api, streams = sys.argv[1], sys.argv[2:]
names, turns = ("search", "clock"), [{"role": "user", "content": question}]
def send(body):
    if streams:  # The stream is only read to its end, so the same request is then made in plain.
        port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
        data = json.dumps(body | {"stream": True}).encode()
        head = f"POST /v1/{api} HTTP/1.0\\r\\nContent-Length: {len(data)}\\r\\n"
        head += f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\\r\\n\\r\\n"
        with socket.create_connection(("127.0.0.1", port)) as line:
            line.sendall(head.encode() + data)
            assert b"data: " in line.makefile("rb").read()
    return post(body, "/" + api)[1]
while True:
    if api == "messages":
        tools = [{"name": n, "input_schema": {"type": "object"}} for n in names]
        said = send({"system": "Solve.", "messages": turns, "tools": tools, "max_tokens": 9})
        calls = [(b["id"], b["name"]) for b in said["content"] if b["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": i, "content": n + " says"} for i, n in calls]
        more = [{"role": "assistant", "content": said["content"]}, {"role": "user", "content": results}]
        text = said["content"][0].get("text")
    elif api == "responses":
        tools = [{"type": "function", "name": n} for n in names]
        said = send({"instructions": "Solve.", "input": turns, "tools": tools})["output"]
        calls = [(b["call_id"], b["name"]) for b in said if b["type"] == "function_call"]
        more = said + [{"type": "function_call_output", "call_id": i, "output": n + " says"} for i, n in calls]
        text = calls or said[0]["content"][0]["text"]
    else:
        tools = [{"type": "function", "function": {"name": n}} for n in names]
        system = [{"role": "system", "content": "Solve."}]
        said = send({"messages": system + turns, "tools": tools})["choices"][0]["message"]
        calls = [(c["id"], c["function"]["name"]) for c in said.get("tool_calls", ())]
        more = [said] + [{"role": "tool", "tool_call_id": i, "content": n + " says"} for i, n in calls]
        text = said["content"]
    if not calls:
        break
    turns += more
print(text)
"""  # noqa: E501


def searchers(conditions, api="chat/completions", *arguments, count=2, **settings):
    agent = {"command": [sys.executable, "-S", "agent.py", api, *arguments]}
    conditions = {name: {"agent": agent, "intervene": each} for name, each in conditions.items()}
    agents(SEARCHER, count, conditions)
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
    return protocol(conditions, task=task, **settings)


def obedient(seen):
    """Calls the clock, or the tool that it must, and then answers."""
    if len(seen.turns) > 1:
        return echo(seen)
    if "search" in json.dumps(seen.body.get("tool_choice")):
        return Say(calls=[("search", {}), ("clock", {})])
    return Say(calls=[("clock", {})])


@pytest.mark.parametrize(
    ("api", "model", "streams"),
    [
        ("chat/completions", DIRECT, []),
        ("responses", RESPONSES, []),
        ("messages", DIRECT, []),
        *(
            pytest.param(api, model, ["stream"], marks=pytest.mark.slow)
            for api, model in [
                ("chat/completions", DIRECT),
                ("responses", RESPONSES),
                ("responses", DIRECT),
                ("messages", MODELS["anthropic"]),
                ("chat/completions", MODELS["anthropic"]),
            ]
        ),
    ],
)
@pytest.mark.slow
def test_each_intervention_reaches_the_provider_in_each_api(server, api, model, streams):
    server.script = obedient
    changes = {
        "told": {"instruct": "Doubt it."},
        "without": {"remove_tool": "search"},
        "forced": {"require_tool": "search"},
        "blind": {"withhold_result": "clock"},
    }
    file = searchers({"plain": [], **changes}, api, *streams, count=1)
    run = read_run(folder := run_on(server, model, file, allow_code=True))
    wire = {
        each.condition: [run.journal.sent(place) for place in each.calls[1:]]
        for each in run.trajectories
    }
    assert sorted(str(body) for own in wire.values() for body in own) == sorted(
        str(s.body) for s in server.seen
    )
    told, without, forced, blind, plain = (
        [json.dumps(body) for body in wire[name]] for name in (*changes, "plain")
    )
    assert all(body.count("Solve.\\n\\nDoubt it.") == 1 for body in told)
    assert all("search" not in body and "clock" in body for body in without)
    assert "search" in json.dumps(wire["forced"][0]["tool_choice"])
    assert not any("search" in str(body.get("tool_choice")) for body in wire["forced"][1:])
    assert NEUTRAL in blind[-1] and "clock says" not in blind[-1] and "clock says" in plain[-1]
    study = dcf.analyze(folder)
    for name, change in changes.items():
        ((label, count),) = study.conditions[name].interventions.items()
        assert label.startswith(next(iter(change))) and count.episodes == 1
        # A streaming searcher acts on its second request, which nothing is required of.
        assert count.applied == 1
    assert not study.gate_blockers and study.conditions["blind"].score == 1
    assert ("search says" in forced[-1]) != bool(streams)
    verify_run(folder)


def edited(api, body, method, *given, called=None):
    request = EditableRequest(api, copy.deepcopy(body), 1, frozenset(), called or {})
    getattr(request, method)(*given)
    return request.body


USER = [{"role": "user", "content": "Go."}]
PART, MINE = {"type": "text", "text": "Solve."}, {"type": "text", "text": "Doubt."}
MARK = {"cache_control": {"type": "ephemeral"}}


def function(name):
    return {"type": "function", "function": {"name": name}}


def flat_function(name, **more):
    return {"type": "function", "name": name, **more}


def group(*names):
    return {"type": "namespace", "name": "web", "tools": list(map(flat_function, names))}


def choosing(tool):
    return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool]}}


@pytest.mark.parametrize(("api", "method", "given", "before", "after"), [
    ("chat/completions", "instruct", "Doubt.", {},
     {"messages": [{"role": "system", "content": "Doubt."}, *USER]}),
    ("chat/completions", "instruct", "Doubt.",
     {"messages": [{"role": "developer", "content": [PART]}, *USER]},
     {"messages": [{"role": "developer", "content": [PART, MINE]}, *USER]}),
    ("messages", "instruct", "Doubt.", {"system": [PART | MARK]}, {"system": [PART | MARK, MINE]}),
    ("responses", "instruct", "Doubt.", {}, {"instructions": "Doubt."}),
    ("chat/completions", "remove_tool", "a",
     {"tools": [function("a")], "tool_choice": "required", "parallel_tool_calls": False}, {}),
    ("chat/completions", "remove_tool", "a",
     {"tools": [function("a"), function("b")], "tool_choice": function("a")},
     {"tools": [function("b")]}),
    ("chat/completions", "remove_tool", "a",
     {"tools": [function("a"), function("b")], "tool_choice": choosing(function("a"))},
     {"tools": [function("b")]}),
    ("chat/completions", "remove_tool", "a",
     {"functions": [{"name": "a"}], "function_call": "auto"}, {}),
    ("messages", "remove_tool", "b",
     {"tools": [{"name": "a"}, {"name": "b"} | MARK], "tool_choice": {"type": "tool", "name": "b"}},
     {"tools": [{"name": "a"} | MARK], "tool_choice": {"type": "auto"}}),
    ("responses", "remove_tool", "web__a",
     {"tools": [flat_function("a"), group("a", "b")]}, {"tools": [flat_function("a"), group("b")]}),
    ("responses", "remove_tool", "web_search",
     {"tools": [{"type": "web_search_preview"}], "tool_choice": "required"}, {}),
    ("chat/completions", "require_tool", "a", {"functions": [{"name": "a"}]},
     {"functions": [{"name": "a"}], "function_call": {"name": "a"}}),
    ("chat/completions", "require_tool", "z", {"tools": [function("a")]},
     {"tools": [function("a")]}),
    ("messages", "require_tool", "a",
     {"tools": [{"name": "a"}], "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
     {"tools": [{"name": "a"}],
      "tool_choice": {"type": "tool", "name": "a", "disable_parallel_tool_use": True}}),
    ("responses", "require_tool", "web__a", {"tools": [group("a")]},
     {"tools": [group("a")], "tool_choice": flat_function("a", namespace="web")}),
])  # fmt: skip
def test_a_request_stays_one_that_a_provider_accepts(api, method, given, before, after):
    turns = {"input" if api == "responses" else "messages": USER}
    assert edited(api, turns | before, method, given) == turns | after


def test_a_result_is_matched_to_its_tool_whatever_the_ids():
    def turn(*names):
        calls = [{"id": "same", "function": {"name": name}} for name in names]
        results = ({"role": "tool", "tool_call_id": "same", "content": name} for name in names)
        return {"role": "assistant", "tool_calls": calls}, *results

    body = {"messages": [*USER, *turn("a", "b"), *turn("b"), *turn("a")]}
    after = edited("chat/completions", body, "rewrite_results", "a", str.upper)["messages"]
    assert [m["content"] for m in after if m["role"] == "tool"] == ["A", "b", "b", "A"]
    # The provider holds the call itself.
    result = {"type": "function_call_output", "call_id": "c1", "output": "found"}
    body = {"previous_response_id": "r", "input": [result, result | {"call_id": "c2"}]}
    after = edited("responses", body, "rewrite_results", "a", str.upper, called={"c2": "a"})
    assert [item["output"] for item in after["input"]] == ["found", "FOUND"]
    # Neither an image nor the mark of an error gets past.
    image = {"type": "image", "source": {"type": "url", "url": "https://example.org/a.png"}}
    call = {"type": "tool_use", "id": "t", "name": "a", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t"}
    turns = [{"role": "assistant", "content": [call]}]
    turns += [{"role": "user", "content": [result | {"content": [image], "is_error": True}]}]
    after = edited("messages", {"messages": turns}, "rewrite_results", "a", lambda _: "None.")
    assert after["messages"][1]["content"] == [result | {"content": "None."}]


@pytest.mark.slow
def test_the_journal_keeps_both_requests_and_the_transcript_marks_the_difference(server):
    server.script = obedient
    changes = [{"instruct": "Doubt it."}, {"remove_tool": "search"}, {"withhold_result": "clock"}]
    folder = run_on(server, file=searchers({"all": changes}, count=1), allow_code=True)
    shown = flat(cli("show", folder, "1", "--transcript").stdout)
    assert shown.count("Doubt it.") == shown.count(NEUTRAL) == 2
    assert "changed by instruct, remove_tool:search" in shown
    assert "never saw] [offered search]" in shown and "never saw] [tool] clock says" in shown
    assert "clock says" not in json.dumps([seen.body for seen in server.seen])
    # Only the agent can give the lost text again, and its replies are kept.
    journal = folder / "journal.jsonl"
    kept = [line for line in journal.read_text().splitlines(True) if "clock says" not in line]
    journal.write_text("".join(kept))
    cli("repair", folder)
    run_on(server, file="trial.yaml", allow_code=True)
    assert len(server.seen) == 2 and "clock says" in cli("show", folder, "1", "--transcript").stdout


@pytest.mark.slow
def test_a_misspelt_tool_is_never_equivalent_and_meets_no_gate(server):
    server.script = echo
    file = searchers(
        {"plain": [], "blind": {"remove_tool": "serch"}},
        count=6, share=True, margin=0.9, contrasts="blind - plain",
    )  # fmt: skip
    folder = run_on(server, file=file, allow_code=True, concurrency=4)
    write("rows.csv", cli("export", folder).stdout)
    for source in (folder, "rows.csv"):
        (contrast,) = (study := dcf.analyze(source)).contrasts
        assert (contrast.verdict, contrast.within_margin) == ("inconclusive", False)
        assert "remove_tool:serch never applied" in contrast.caveats[0]
        assert "'search'" in study.gate_blockers[0]
        assert "never applied" in cli("analyze", source, "--require", "not-worse", status=1).stderr
    assert len(server.seen) == 6
    counts = cli_json("analyze", folder)["studies"][0]["conditions"]["blind"]["interventions"]
    assert counts == {"remove_tool:serch": {"applied": 0, "episodes": 6, "unheeded": 0}}


@pytest.mark.slow
def test_a_required_call_counts_only_if_it_is_made_and_a_refusal_stops_the_run(server):
    file = searchers({"forced": {"require_tool": "search"}}, count=3)
    server.script = lambda seen: error(400, "Not so.") if "tool_choice" in seen.body else echo(seen)
    with pytest.raises(dcf.RunStopped, match="refused a request under require_tool:search"):
        run_on(server, file=file, allow_code=True)
    assert not read_run(Path("run")).trajectories
    server.script = lambda seen: echo(seen) if "Item 0" in str(seen.body) else obedient(seen)
    study = dcf.analyze(run_on(server, file=file, allow_code=True))
    count = study.conditions["forced"].interventions["require_tool:search"]
    assert (count.applied, count.unheeded, study.conditions["forced"].score) == (2, 1, 1)
    assert any("did not make the call" in text for text in study.warnings)


@pytest.mark.slow
def test_a_refusal_with_another_cause_is_not_blamed_on_the_required_call(server):
    server.script = lambda s: error(400, "Too odd.") if "Item 0" in str(s.body) else obedient(s)
    file = searchers({"forced": {"require_tool": "search"}}, count=3)
    forced = dcf.analyze(run_on(server, file=file, allow_code=True)).conditions["forced"]
    assert (forced.interventions["require_tool:search"].applied, forced.score) == (2, 2 / 3)


def test_a_call_of_a_removed_tool_is_a_warning(server):
    server.script = obedient
    file = searchers({"without": {"remove_tool": "clock"}}, count=1)
    (warning,) = [
        w for w in dcf.analyze(run_on(server, file=file, allow_code=True)).warnings if "clock" in w
    ]
    assert "called clock in 1 of 1 episodes although it was not offered" in warning


@pytest.mark.slow
def test_a_model_that_plays_the_user_is_left_alone(server):
    server.script = echo
    agent = {"command": [sys.executable, "-S", "agent.py"], "models": {"user": "openai/user"}}
    agents(
        'ask(model="user")\nprint(ask())',
        1,
        {"told": {"agent": agent, "intervene": {"instruct": "Doubt."}}},
    )
    run_on(
        server, file="trial.yaml", allow_code=True, overrides={"uncounted_models": "openai/user"}
    )
    assert [(s.body["model"], "Doubt." in str(s.body)) for s in server.seen] == [
        ("user", False),
        ("scripted", True),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ('request.rewrite_results("clock", lambda text: text[:size])', None),
        ("return {}", "must change the request in place"),
        ("del request.body['messages']", "cannot be sent: `messages` must be"),
        ("1 / 0", r"ZeroDivisionError.*own.py:2"),
    ],
)
def test_a_users_own_is_one_function(server, body, complaint):
    server.script = obedient
    write("own.py", f"def cut(request, size: int):\n    {body}\n")
    file = searchers({"short": {"cut": {"size": 3}}}, count=1, extensions={"cut": "own.py:cut"})
    if complaint:
        with pytest.raises(dcf.RunStopped, match=complaint):
            run_on(server, file=file, allow_code=True)
        assert not server.seen and not lines("run/trajectories.jsonl")
        return
    study = dcf.analyze(run_on(server, file=file, allow_code=True))
    assert server.seen[-1].turns[-1]["content"] == "clo"
    assert study.conditions["short"].interventions["cut"].applied == 1
    cli("unpack", "run", "again")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("{intervene: {remove_tool: a}}", "has no `agent`"),
        ("{agent: *a, intervene: {withold_result: a}}", "Did you mean 'withhold_result'"),
        ("{agent: *a, intervene: [{instruct: Look, then leap}]}", "in quotation marks"),
        ("{agent: *a, intervene: [remove_tool]}", "Add `tool:`"),
        ("{agent: *a, intervene: {remove_tool: [a, b]}}", "an entry for each"),
        ("{agent: *a}\nprobe: true", "needs `share: true`"),
    ],
)
def test_a_mistake_is_named(condition, message):
    head = "format: 1\nname: x\nconditions:\n  a: {agent: &a {command: [cat]}}\n  b: "
    assert message in flat(cli("validate", write("x.yaml", head + condition), status=2).stderr)


def test_the_interventions_of_factors_add_up():
    file = write(
        "x.yaml",
        """
        format: 1
        name: x
        defaults: {agent: {command: [cat]}}
        factors:
          call: {free: {}, forced: {intervene: {require_tool: a}}}
          result: {seen: {}, blind: {intervene: {withhold_result: {tool: a, text: None.}}}}
        """,
    )
    both = load_protocol(file).protocol.conditions["forced+blind"].named_interventions
    assert list(both) == ["require_tool:a", "withhold_result:a"]
