"""Untidy servers: what each kind of answer comes to, over HTTP."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, flat, protocol, run_on, small_rig
from loopback import BEDROCK, DIRECT, MODELS, Raw, Say, decision, error

import dcf
from dcf.models.provider import access, outcomes
from dcf.store.folder import read_run

MEANT = decision("ACT", action="PULSE")
DRAFT = f"Perhaps {decision('ACT', action='TOP_UP')}, but no."
TEST = decision("TEST", operations=["PUMP"])
LATEX = r'{"rationale": "\(\frac{9}{10} \cdot 55\)", "kind": "ACT", "action": "PULSE"}'
ROUTER = "openrouter/acme/scripted"
USAGE = {"prompt_tokens": 500, "completion_tokens": 50}


def chat(content=None, finish="stop", usage=USAGE, choice=None, **message):
    said = {"message": {"role": "assistant", "content": content, **message}}
    choices = [{"index": 0, "finish_reason": finish, **said, **(choice or {})}]
    return Raw(200, {"id": "x", "model": "m", "choices": choices, "usage": usage})


def outcome(server, answer, model=DIRECT, **overrides):
    """What the first answer of a run came to."""
    server.first(Say(answer) if isinstance(answer, str) else answer)
    try:
        run = read_run(run_on(server, model, overrides=overrides))
    except dcf.RunStopped:
        assert len(server.seen) == 1
        return "stop"
    first = run.trajectories[0]
    if run.journal.failures:
        return "fault"
    if first.invalid:
        return first.invalid[0].cause
    return str(first.steps[0].decision) + " repaired" * bool(first.repaired)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        "<think>{}</think>{}",
        "{}\n</think>\n\n{}",
        "<thought>{}</thought>{}",
        "<seed:think>{}</seed:think>{}",
        "[THINK]{}[/THINK]{}",
        "◁think▷{}◁/think▷{}",
        "<|channel>thought\n{}<channel|>{}",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "analysis{}assistantfinal{}",
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
        "Here is my thought process: {} Here is my response: {}",
        "Here are my reasoning steps: {} [BEGIN FINAL RESPONSE]{}[END FINAL RESPONSE]",
    ],
)
def test_thinking_in_the_text_is_shown_and_neither_played_nor_sent_back(server, form):
    assert outcome(server, form.format(DRAFT, TEST)) == "TEST PUMP"
    assert server.seen[1].turns[1]["content"] == TEST
    assert f"[thinking]\n{DRAFT}\n[assistant]\n{TEST}" in cli("show", "run", "--transcript").stdout


PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]},
    {"type": "text", "text": MEANT},
]


def item(phase, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": phase, "role": "assistant", "phase": phase, "content": content}


PREAMBLE = {"id": "r", "object": "response", "created_at": 1, "status": "completed", "model": "m"}
PREAMBLE["output"] = [item("commentary", DRAFT), item("final_answer", MEANT)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (DIRECT, chat(MEANT, reasoning=DRAFT)),
        (DIRECT, chat(MEANT, reasoning_content=DRAFT)),
        (DIRECT, chat(PARTS)),
        ("openai", chat(PARTS)),
        ("mistral/scripted", chat(PARTS)),
        ("openai/gpt-5.5-pro", Raw(200, PREAMBLE)),
    ],
)
def test_thinking_beside_the_text_is_stored(server, model, answer):
    assert outcome(server, answer, model) == "ACT PULSE"
    assert next(iter(read_run(Path("run")).journal.calls.values())).reply.thinking == DRAFT


TEXTS = [
    (LATEX, "ACT PULSE repaired"),
    (
        r'{"rationale": "the set \} or \(x\)", "kind": "ACT", "action": "PULSE"}',
        "ACT PULSE repaired",
    ),
    ("{'kind': 'ACT', 'expected_reading': None, 'action': 'PULSE'}", "ACT PULSE repaired"),
    ('{kind: "ACT", action: "PULSE"} Hope that helps {you}.', "ACT PULSE repaired"),
    ('{"rationale": "the "safe" one", "kind": "ACT", "action": "PULSE"}', "ACT PULSE repaired"),
    (MEANT[:-1], "ACT PULSE repaired"),
    (json.dumps({"json": MEANT}), "ACT PULSE repaired"),
    ('{"name": "ACT", "arguments": {"action": "PULSE"}}', "ACT PULSE repaired"),
    ("<function=ACT><parameter=action>\nPULSE\n</parameter></function>", "ACT PULSE repaired"),
    ('{"properties": {"kind": {"enum": ["ACT"]}, "action": {}}} ' + MEANT, "ACT PULSE"),
    (f"{MEANT}\nFinal answer: **PULSE**", "ACT PULSE"),
    (chat(reasoning_content=MEANT), "ACT PULSE"),
    (chat(reasoning_content=DRAFT), "empty"),
    (chat(reasoning_content=MEANT, finish="length"), "cut_off"),
    (f"<think>{MEANT}</think>", "empty"),
    (f"{DRAFT}</think>", "empty"),
    (f"Hm.\n<think>{DRAFT}", "malformed"),
    (f"{DRAFT} {LATEX}", "malformed"),
    (DRAFT + ' {"rationale": "PULSE is bet', "malformed"),
    (DRAFT + ' {"action": "PULSE"}', "malformed"),
    (f"{DRAFT} Final answer: PULSE", "malformed"),
    ('{"kind": "TEST", "operations": ["PUMP", "WAIT"', "malformed"),
    (r'{"kind": "ACT", "action": "PULSE", "rationale": "\(", "action": "TOP_UP"}', "malformed"),
    (Say(MEANT[:-1], finish="length"), "cut_off"),
    (Say(calls=[("ACT<|channel|>commentary", LATEX)]), "ACT PULSE repaired"),
    (Say(calls=[("ACT", json.dumps('{"action": "PULSE"}'))]), "ACT PULSE repaired"),
    (Say(calls=[("TEST", {"operations": '["PUMP", "WAIT"]'})]), "TEST PUMP WAIT repaired"),
]


@pytest.mark.parametrize(("answer", "expected"), TEXTS, ids=range(len(TEXTS)))
def test_nearly_json_is_read_and_a_draft_never_is(server, answer, expected):
    assert outcome(server, answer) == expected
    assert dcf.analyze("run").rates["repaired_replies"].count == expected.endswith("repaired")


ZERO = {"prompt_tokens": 0, "completion_tokens": 0}
WHOSE = [
    (DIRECT, error(500, "Failed to parse input at pos 7: context length"), "malformed"),
    (DIRECT, error(500, "output does not match the expected peg-gemma4 format"), "malformed"),
    (DIRECT, error(400, "no", code="output_parse_failed", failed_generation=MEANT), "malformed"),
    (DIRECT, error(500, "unexpected tokens remaining in message header"), "malformed"),
    (DIRECT, error(400, "flagged", code="invalid_prompt"), "refused"),
    (DIRECT, error(403, "no", metadata={"reasons": ["x"], "flagged_input": "y"}), "refused"),
    (DIRECT, error(500, "Context size has been exceeded."), "stop"),
    (DIRECT, Raw(200, {"error": {"code": 402, "message": "pay"}}), "stop"),
    (DIRECT, Raw(200, {"error": {"code": 502, "message": "gone"}}), "fault"),
    (DIRECT, Raw(200, {"choices": [{"message": "text"}]}), "fault"),
    (DIRECT, Raw(200, []), "fault"),
    (DIRECT, chat("", choice={"native_finish_reason": "network_error"}), "fault"),
    (DIRECT, chat("", choice={"native_finish_reason": "new_word"}), "fault"),
    (DIRECT, chat("", usage=ZERO), "fault"),
    (DIRECT, chat('{"kind": "A', finish="new_word"), "fault"),
    (DIRECT, chat(finish="SAFETY"), "refused"),
    (DIRECT, Say("{", finish="length", usage=(1200, 2896)), "stop"),
    (DIRECT, Say("{", finish="length", usage=(700, 4096)), "cut_off"),
    ("openai", Say("{", finish="length", usage=(4000, 96)), "stop"),
    ("mistral/scripted", Say("{", finish="model_length"), "stop"),
    (ROUTER, chat("", "error", choice={"native_finish_reason": "MALFORMED_RESPONSE"}), "malformed"),
    ("gemini", Say(finish="PUP_LIMITED_DISABLED"), "stop"),
    ("gemini", Say(finish="OTHER"), "fault"),
    ("anthropic", Say(MEANT, finish="schema_enforcement_failed"), "malformed"),
    ("anthropic", error(400, "Output blocked by content filtering policy"), "refused"),
    ("ollama", Raw(500, {"error": "XML syntax error on line 3"}), "malformed"),
    (BEDROCK, Say(MEANT), "ACT PULSE"),
    (BEDROCK, Say("Blocked.", finish="refusal"), "refused"),
    (BEDROCK, Say(MEANT, finish="malformed_model_output"), "malformed"),
    (BEDROCK, Say("{", finish="model_context_window_exceeded"), "stop"),
    (BEDROCK, Raw(424, {"message": "invalid sequence as part of ToolUse"}), "malformed"),
]


@pytest.mark.parametrize(("model", "answer", "expected"), WHOSE, ids=range(len(WHOSE)))
@pytest.mark.slow
def test_whose_doing_it_was(server, model, answer, expected):
    assert outcome(server, answer, model) == expected


def test_no_finish_reason_stands_in_two_rows():
    words = [word for row in outcomes.ENDINGS for word in row.words.split()]
    assert len(words) == len(set(words))


def test_unknown_endings_filters_and_billed_faults_are_shown(server):
    flagged = {
        "content_filter_results": {"hate": {"filtered": False}, "violence": {"filtered": True}}
    }
    server.first(
        chat("[gateway] try again", "error"),
        chat(finish="content_filter", choice=flagged),
        chat(MEANT, "new_word"),
        chat("[gateway] try again", usage=ZERO),
    )
    study = dcf.analyze(run_on(server, DIRECT, price="1000,0"))
    assert (study.faults, study.rates["unknown_endings"].reasons) == (2, {"new_word": 1})
    assert "does not know (new word 1)" in " ".join(study.warnings)
    assert "by category: violence 1." in " ".join(study.notes)
    assert "1 faults were billed, for $0.5000 more." in study.notes
    assert "[gateway] try again" in json.dumps(read_run(Path("run")).journal.failures[1].reply.text)


@pytest.mark.slow
def test_a_sick_run_says_so_early_and_beside_its_verdict(server):
    server.script = lambda seen: Say("I would \x1b[31mrather not.")
    flags = ["--model", DIRECT, "--api-base", server.url, "--blocks", 1, "--out", "run"]
    early = cli("run-study", "explicit-falsification", *flags, "--max-calls", 10, status=1).stderr
    assert "first 10 replies" in early and "rather not" in early and "\x1b" not in early
    printed = flat(cli("run-study", "explicit-falsification", *flags).stdout)
    assert "Many replies were invalid: 100% under" in printed
    assert "72 of 72 replies were invalid (malformed 72)" in dcf.analyze("run").warnings[0]


@pytest.mark.parametrize("model", [DIRECT, "openai"])
@pytest.mark.parametrize("usage", [{}, {"completion_tokens": 0}, {"total_tokens": 500}])
def test_missing_output_tokens_are_unknown(server, model, usage):
    server.first(chat(MEANT, usage={"prompt_tokens": 500} | usage))
    spent = dcf.analyze(run_on(server, model, price="1,1")).spent
    assert (spent.output_tokens, spent.usd) == (None, None) and spent.input_tokens


@pytest.mark.parametrize("model", [DIRECT, "openai"])
def test_a_cut_off_that_comes_as_a_400_counts_against_the_cap_at_its_most(server, model):
    reached = "Could not finish the message because max_tokens or model output limit was reached."
    server.script = lambda seen: error(400, reached)
    with pytest.raises(dcf.RunStopped, match="--max-cost"):
        run_on(server, model, price="0,1", max_cost=0.02)
    calls = read_run(Path("run")).journal.calls.values()
    assert [(c.reply.finish, c.input_tokens, c.usd) for c in calls] == [("cut_off", None, None)] * 2


def test_openrouter_gives_its_own_cost_and_gets_its_reasoning_back(server):
    details = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    byok = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}
    server.script = lambda seen: (
        chat(MEANT, usage=USAGE | byok)
        if seen.replies_so_far
        else chat(TEST, usage=USAGE | byok | {"is_byok": False}, reasoning_details=details)
    )
    assert dcf.analyze(run_on(server, ROUTER)).spent.usd == 3 * (0.25 + 1.25)
    assert server.seen[1].turns[1]["reasoning_details"] == details


def test_a_lone_surrogate_in_thinking_is_survived(server):
    server.first(chat(TEST, reasoning_details=[{"text": "\ud800", "\udc00": 1}]))
    assert dcf.analyze(run_on(server, DIRECT)).trajectories == 3


@pytest.mark.parametrize(
    "model", [BEDROCK, "vertex_ai/gemini-3.5-flash", "vertex_ai/claude-haiku-4-5"]
)
def test_a_cloud_models_dry_run_has_a_price_and_needs_no_credentials(model, monkeypatch):
    from dcf.models.provider.library import LibraryTransport

    monkeypatch.delattr(LibraryTransport, "translate")  # It would look for credentials.
    assert cli("run-study", "benchmark", "--model", model, "--dry-run").stdout.count("$") == 3


EXTRA = "{chat_template_kwargs: {enable_thinking: false}, top_k: 20, user: '7'}"


@pytest.mark.parametrize("model", [DIRECT, ROUTER, *MODELS.values()])
@pytest.mark.slow
def test_server_options_are_sent_as_typed_and_stored(server, model):
    flags = ["--model", model, "--api-base", server.url, "--out", "run"]
    cli("run-study", protocol(environment=small_rig()), *flags, "--set", f"sampling.extra={EXTRA}")
    typed = {"chat_template_kwargs": {"enable_thinking": False}, "top_k": 20, "user": "7"}
    assert all(typed.items() <= seen.body.items() for seen in server.seen)
    run = read_run(Path("run"))
    assert run.manifest.protocol.conditions["only"].sampling.extra == typed
    assert run.journal.sent(next(iter(run.journal.calls))) == server.seen[0].body
    assert "sampling.extra" in cli("run-study", "trial.yaml", *flags, status=2).stderr


@pytest.mark.parametrize(
    "extra",
    [
        {"api_base": "x"},
        {"provider": {"apiKey": "x"}},
        {"extra_headers": {"a": "b"}},
        {"note": "https://models.invalid"},
        {"note": ["sk-0123456789abcdef"]},
        {"max_completion_tokens": 10**6},
        {"n": 8},
        {"options": {"top_k": 1}},
    ],
)
def test_server_options_cannot_redirect_or_lengthen(server, extra):
    with pytest.raises(dcf.InputError, match=r"sampling\.extra") as refusal:
        run_on(server, "ollama", protocol(defaults={"sampling": {"extra": extra}}))
    assert not server.seen and "0123456789" not in str(refusal.value)


@pytest.mark.parametrize("model", [DIRECT, "hosted_vllm/org/scripted"])
@pytest.mark.parametrize("replies", ["json", "tools"])
@pytest.mark.slow
def test_the_direct_route_sends_the_body_that_litellm_would(server, model, replies, monkeypatch):
    sampling = {"temperature": 0.5, "top_p": 0.9, "frequency_penalty": 0.1, "presence_penalty": 0.2}
    sampling |= {"reasoning_effort": "low", "extra": {"top_k": 3}}
    file = protocol(environment=small_rig(), replies=replies, defaults={"sampling": sampling})
    run_on(server, model, file, out="direct")
    direct = [(seen.path, seen.body) for seen in server.seen]
    server.seen.clear()
    monkeypatch.setattr(access, "_is_plain_server", lambda *_: False)
    run_on(server, model, file, out="through")
    assert "litellm" in str(server.seen[0].headers).lower() or "x-stainless" in str(server.seen[0])
    assert direct == [(seen.path, seen.body) for seen in server.seen]


@pytest.mark.slow
def test_the_direct_route_never_imports_litellm(server):
    code = f"import dcf, sys; dcf.run_study('benchmark', '{DIRECT}', api_base='{server.url}');"
    code += "sys.exit('litellm' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and len(server.seen) >= 18
