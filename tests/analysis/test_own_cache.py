"""A condition's dollars, against the bill from a server that gives each episode its own cache."""

import json
import random
import sys
from itertools import count

import pytest
from agent_studies import agents
from helpers import cli, flat, protocol, run_on, write
from loopback import DIRECT, ENCODERS, Raw, Say

import dcf

CLAUDE, GPT = "anthropic/claude-sonnet-4-5", "openai/gpt-5.4"
ROUTED = "openrouter/somebody/unlisted"
AGENT = """
style, api = sys.argv[1:]
MARK = {"cache_control": {"type": "ephemeral"}}
LONG = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
rules, turns, last = "rule " * 2048, [], None
for step in range(4):
    news = question + f" st{step:02}" * 384
    turns.append({"role": "user", "content": news})
    system = f"t{step:03} " * (style == "clock") + rules
    sent = {
        "scratchpad": [{"role": "user", "content": " ".join(turn["content"] for turn in turns)}],
        "forgetful": turns[-1:],
    }.get(style, turns)
    body = {"model": "mine", "max_tokens": 50, "metadata": {"user_id": str(os.getpid())}}
    if api == "/messages":
        header = {"type": "text", "text": f"x-anthropic-billing-header: cch={step};"}
        marks = {"bare": ({}, {}), "system": (MARK, {}), "hour": (LONG, MARK), "top": ({}, {})}
        first, final = marks.get(style, (MARK, MARK))
        block = {"type": "text", "text": sent[-1]["content"], **final}
        body["system"] = [header, {"type": "text", "text": system, **first}]
        body["messages"] = [*sent[:-1], {"role": "user", "content": [block]}]
        body |= MARK if style == "top" else {}
    elif api == "/responses":
        body |= {"instructions": system, "input": news, "previous_response_id": last}
        del body["max_tokens"]
    else:
        body["messages"] = [{"role": "system", "content": system}, *sent]
    last = post(body, api)[1]["id"]
    turns.append({"role": "assistant", "content": "Yes."})
print(0)
"""


class Provider:
    """A token is a word. With `apart`, each agent's process has a cache of its own."""

    def __init__(self, apart=False, misses=0.0, tier=None):
        self.apart, self.misses, self.tier = apart, misses, tier
        self.kept, self.held, self.dice, self.ids = set(), {}, random.Random(1), count()

    def __call__(self, seen):
        body = seen.body
        words, marks = list(self.held.get(body.get("previous_response_id"), ())), {}
        for part in (body.get(name) for name in ("system", "instructions", "messages", "input")):
            if not (words and part == body.get("instructions")):
                self.read(part, words, marks)
        if "cache_control" in body:
            marks[len(words)] = None
        owner = self.apart and body["metadata"]["user_id"]
        answer = ENCODERS[seen.dialect](Say("0", usage=(len(words), 40)))
        answer["id"] = f"r{next(self.ids)}"
        self.held[answer["id"]] = words
        ends = marks if seen.dialect == "anthropic" else range(1024, len(words) + 1, 128)
        found = (n for n in range(max(ends, default=0), 0, -1) if (owner, n) in self.kept)
        read = next((n for n in found if (owner, *words[:n]) in self.kept), 0)
        read *= self.dice.random() >= self.misses
        self.kept |= {key for n in ends for key in ((owner, n), (owner, *words[:n]))}
        self.bill(answer["usage"], seen.dialect, read, marks)
        return Raw(200, answer | ({"service_tier": self.tier} if self.tier else {}))

    def read(self, part, words, marks):
        if isinstance(part, str) and not part.startswith("x-anthropic-billing-header"):
            words += part.split()
        elif isinstance(part, list):
            for each in part:
                self.read(each.get("content") or each.get("text"), words, marks)
                if "cache_control" in each:
                    marks[len(words)] = each["cache_control"].get("ttl")

    def bill(self, usage, dialect, read, marks):
        if dialect == "anthropic":
            written = max(marks, default=0) - read
            long = max([0, *(end - read for end, ttl in marks.items() if ttl)])
            usage["input_tokens"] -= read + written
            usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            usage["cache_creation"] = {
                "ephemeral_1h_input_tokens": long,
                "ephemeral_5m_input_tokens": written - long,
            }
        elif dialect == "responses":
            usage["input_tokens_details"]["cached_tokens"] = read
        else:
            usage["prompt_tokens_details"] = {"cached_tokens": read}
            usage["cost"] = (3 * (usage["prompt_tokens"] - read) + 0.7 * read + 11 * 40) / 1e6


def play(server, provider, model, styles, api="/chat/completions", out="run", **options):
    server.script = provider
    command = [sys.executable, "-S", "agent.py"]
    conditions = {name: {"agent": {"command": [*command, s, api]}} for name, s in styles.items()}
    file = agents(AGENT, 2, conditions)
    return dcf.analyze(run_on(server, model, file, out=out, allow_code=True, **options))


def dollars(study):
    return {name: each.spend["usd"].estimate for name, each in study.conditions.items()}


@pytest.mark.parametrize(
    ("model", "api", "style", "more"),
    [
        *((GPT, "/chat/completions", s, {}) for s in ("chat", "scratchpad", "forgetful", "clock")),
        *((CLAUDE, "/messages", s, {}) for s in ("chat", "system", "top", "hour", "forgetful")),
        (CLAUDE, "/messages", "clock", {}),
        (GPT, "/chat/completions", "chat", {"tier": "flex"}),
        (GPT, "/chat/completions", "chat", {"tier": "priority"}),
        ("openai/responses/gpt-5.4", "/responses", "chat", {}),
        (ROUTED, "/chat/completions", "chat", {}),
    ],
)
@pytest.mark.slow
def test_an_episode_costs_what_it_would_with_a_cache_of_its_own(
    server, monkeypatch, model, api, style, more
):
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up")
    alone = play(server, Provider(apart=True, **more), model, {"a": style}, api, out="alone")
    study = play(server, Provider(misses=0.3, **more), model, {"a": style, "b": style}, api)
    assert study.spent.usd != pytest.approx(2 * alone.spent.usd, rel=0.01)
    assert dollars(study)["a"] == dollars(study)["b"] == pytest.approx(dollars(alone)["a"])
    # The tokens in a part of an earlier prompt are estimated from its characters.
    is_exact = style in ("chat", "system", "top", "clock")
    assert dollars(study)["a"] == pytest.approx(alone.spent.usd / 2, rel=1e-9 if is_exact else 0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "tokens", "micro_usd"),
    [(GPT, 300_000, 300_000 * 5 + 40 * 22.5), ("openai/gpt-5.6-terra", 3000, 3000 * 2.5 + 40 * 12)],
    ids=["long prompt", "charged write"],
)
def test_a_first_call_is_priced_cold_at_its_own_rates(server, model, tokens, micro_usd):
    def script(seen):
        answer = ENCODERS[seen.dialect](Say("0", usage=(tokens, 40)))
        read = 1024 * (seen.number - 1)
        written = {} if model == GPT else {"cache_write_tokens": tokens - read}
        answer["usage"]["prompt_tokens_details"] = {"cached_tokens": read, **written}
        return Raw(200, answer)

    server.script = script
    run = run_on(server, model, agents("print(ask())"), allow_code=True)
    assert list(dcf.episodes(run).price_usd) == pytest.approx([micro_usd / 1e6] * 3)


@pytest.mark.slow
def test_marks_make_a_real_difference_and_it_stays(server):
    styles = {style: style for style in ("chat", "system", "bare", "clock")}
    cost = dollars(play(server, Provider(), CLAUDE, styles, "/messages"))
    assert cost["chat"] < cost["system"] < cost["bare"] < cost["clock"]


def test_a_reused_condition_costs_the_same_as_a_new_one(server):
    provider = Provider()
    first = play(server, provider, CLAUDE, {"a": "chat"}, "/messages", out="first")
    study = play(server, provider, CLAUDE, {"a": "chat", "b": "chat"}, "/messages", reuse="first")
    assert study.spent.reused_calls == 8 and study.spent.usd < first.spent.usd / 2
    assert dollars(study) == dict.fromkeys("ab", dollars(first)["a"])


@pytest.mark.slow
@pytest.mark.parametrize("sharing", [{}, {"share": True}, {"fork": True}])
def test_every_figure_of_a_condition_follows(server, sharing):
    server.script = Provider(misses=0.3)
    items = [{"q": f"{n} " + "word " * 2047, "a": 0} for n in range(4)]
    write("items.jsonl", "\n".join(map(json.dumps, items)))
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
    conditions = {"plain": {}, "a": {"stages": [{"vote": 3}]}, "b": {"stages": [{"vote": 3}]}}
    contrasts = [{"compare": "b - a", "metric": metric} for metric in ("usd", "net_score")]
    file = protocol(conditions, task=task, contrasts=contrasts, points_per_usd=9, **sharing)
    run = run_on(server, DIRECT, file, price="2,10,0.5")
    tokens = dcf.analyze(run).conditions["plain"].usage.input_tokens / 4
    for price, (new, out, cached) in [(None, (2, 10, 0.5)), ("4,1,3", (4, 1, 3))]:
        study = dcf.analyze(run, price=price)
        first = (tokens * new + 40 * out) / 1e6
        again = first - 2048 * (new - cached) / 1e6
        voted = first + 2 * again
        assert dollars(study) == pytest.approx({"plain": first, "a": voted, "b": voted})
        assert [set(each.differences) for each in study.contrasts] == [{0}, {0}]
        assert study.conditions["b"].usage.usd == pytest.approx(4 * voted)
        assert study.conditions["b"].stages["vote"].usd == pytest.approx(8 * again)
        if not price:
            episodes, turns = dcf.episodes(run), dcf.decisions(run)
            assert list(episodes.price_usd) == pytest.approx([first, voted, voted] * 4)
            assert list(turns.price_usd) == pytest.approx([2 * again] * 8)
    assert "as if only its own earlier calls" in flat(cli("analyze", "run", "--details").stdout)
