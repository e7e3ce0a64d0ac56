"""`share: true`: conditions pay only where they differ, and no expected score changes."""

import asyncio
import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest
from agent_studies import LIGHT_AGENT
from helpers import COMMAND, cli, cli_json, figures, flat, protocol, small_rig, write
from loopback import DIRECT, Raw, Say, decision, error

import dcf
from dcf.episode.calls import Source
from dcf.episode.messages import Reply
from dcf.run.driver import Driver, schedule
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_manifest, read_run

IN_TURN = """
async def in_turn(context, draft):
    more = [await context.decide(role="sample") for _ in range(2)]
    return more[0] if more[0] == more[1] else draft
"""
BRANCHING = """
import asyncio
async def branching(context, draft):
    async def twice(branch):
        await branch.decide(role="sample")
        return await branch.decide(role="sample")
    return (await asyncio.gather(*(twice(context.branch("b")) for _ in range(3))))[0]
"""
CHAIN = """
async def chain(context, draft):
    second = await context.decide("Again.", role="again")
    return await context.decide("Once more.", role="last", after=second)
"""


def items(conditions, count, **settings):
    rows = ({"q": f"Item {n}.", "answer": 1} for n in range(count))
    write("items.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "answer", "scorer": "number"}
    return protocol(conditions, **{"task": task, "share": True} | settings)


def agent(code, *arguments, **settings):
    name = write(f"agent{len(list(Path().glob('agent*')))}.py", LIGHT_AGENT + code)
    return {"agent": {"command": [sys.executable, "-S", name, *arguments], **settings}}


def play(server, file, out="run", **options):
    run = dcf.run_study(file, DIRECT, out=out, api_base=server.url, allow_code=True, **options)
    verify_run(run)
    for episode in read_run(run).trajectories:
        assert len(set(episode.calls)) == len(episode.calls)
        assert all(place.startswith(f"{episode.slot.unit}/") for place in episode.calls)
    return dcf.analyze(run)


def by_seed(seen):
    """An agent's requests have no seed."""
    return Say(f"Answer: {random.Random(seen.seed or str(seen.turns)).randrange(3)}")


class Undecided(Exception):
    pass


class Table(Source):
    def __init__(self, replies):
        self.replies = replies

    async def answer(self, call):
        if call.place not in self.replies:
            raise Undecided(call.place)
        return Reply(text=self.replies[call.place])


@pytest.mark.slow
def test_every_outcome_is_as_likely_as_without_sharing():
    """Exactly, over every reply at every place, with votes and retries of invalid replies."""
    acts = [decision("ACT", action=name) for name in ("BYPASS", "PULSE")]
    chances = dict(zip([*acts, "invalid"], map(Fraction, ("1/2", "1/3", "1/6")), strict=True))
    conditions = {
        "plain": {},
        "vote": {"stages": [{"vote": 3}]},
        "pair": {"stages": [{"vote": 2}]},
    }

    async def outcomes(driver, slots, replies):
        try:
            played = [await driver.play(slot, Table(replies)) for slot in slots]
        except Undecided as undecided:
            total = Counter()
            for text, chance in chances.items():
                rest = await outcomes(driver, slots, replies | {str(undecided): text})
                total.update({key: chance * each for key, each in rest.items()})
            return total
        return {(each.condition, each.utility, len(each.calls)): 1 for each in played}

    def distribution(share):
        file = protocol(conditions, environment=small_rig(), share=share)
        manifest = read_manifest(dcf.run_study(file, out=f"run-{share}") / "manifest.json")
        slots, driver = list(schedule(manifest))[:3], Driver(manifest)
        together = [slots] if share else [[slot] for slot in slots]
        return sum((asyncio.run(outcomes(driver, each, {})) for each in together), Counter())

    shared = distribution(True)
    assert shared == distribution(False)
    assert (shared.total(), max(calls for _, _, calls in shared)) == (3, 6)


@pytest.mark.slow
def test_an_agent_that_repeats_a_request_gets_independent_samples(server):
    """The 16 items are the 16 ways in which four replies can fall."""
    paid = Counter()

    def bit(seen):
        with server.lock:
            item = int(re.search(r"Item (\d+)", str(seen.body))[1])
            paid[item] += 1
            return Say(str(item >> (paid[item] - 1) & 1))

    server.script = bit
    code = """
first = question.split("[assistant]")[0].removeprefix("[user]").strip()
same = len({ask(first) for _ in range(int(sys.argv[1]))}) == 1
print(int(same and "[assistant]\\n0" not in question))"""
    conditions = {"two": agent(code, "2"), "three": agent(code, "3")}
    conditions["again"] = conditions["two"] | {"review": {}}
    result = play(server, items(conditions, 16))
    scores = {name: each.score for name, each in result.conditions.items()}
    assert scores == {"two": 1 / 2, "three": 1 / 4, "again": 1 / 4}
    assert (result.spent.calls, result.saved.calls) == (16 * 4, 16 * 5)
    assert result.conditions["three"].usage.calls == 16 * 3


def test_embeddings_are_shared_too():
    code = """
status, reply = post({"model": "small", "input": question}, "/embeddings")
print(int(status == 200 and len(reply["data"]) == 1))"""
    retriever = agent(code, models={"small": "sim/noisy"})
    file = items({"a": retriever, "b": retriever}, 2)
    result = dcf.analyze(dcf.run_study(file, allow_code=True))
    assert (result.conditions["b"].score, result.spent.calls, result.saved.calls) == (1, 2, 2)


@pytest.mark.slow
def test_a_curve_of_votes_takes_the_calls_of_the_largest():
    votes = {f"vote-{n}": {"stages": [{"vote": n}]} for n in (3, 5, 7, 9)}
    file = items({"one": {}, **votes}, 100)
    forecasts = cli_json("run-study", file, "--dry-run")["dry_runs"][0]["forecasts"]
    assert {each["calls"] for each in forecasts.values()} == {900}
    assert "Sharing saved 1,600 calls" in cli("run-study", file, "--out", "run").stdout
    result = dcf.analyze("run")
    assert (result.spent.calls, result.conditions["vote-5"].usage.calls) == (900, 500)


@pytest.mark.slow
def test_stages_share_by_the_programs_order_whenever_replies_arrive(server):
    def slow(seen):
        time.sleep(random.random() * 0.02)
        return Say("Best: 1") if "Candidate" in str(seen.body) else by_seed(seen)

    server.script = slow
    write("own.py", IN_TURN + BRANCHING)
    conditions = {
        "vote": {"stages": [{"vote": 3}]},
        "own": {"stages": ["in_turn"]},
        "best": {"stages": [{"best_of": 3}]},
        "checked": {"stages": [{"best_of": 3}, "review"]},
        "branching": {"stages": ["branching"]},
    }
    extensions = {name: f"own.py:{name}" for name in ("in_turn", "branching")}
    file = items(conditions, 4, extensions=extensions)
    play(server, file), play(server, file, "serial", concurrency=1)
    assert figures("run") == figures("serial")
    verify_run(Path("run"), allow_code=True)
    calls = {t.condition: t.calls for t in read_run(Path("run")).trajectories if t.item == "1"}
    assert calls["vote"] == calls["best"][:3] == (calls["own"][0], *calls["own"][2:])
    assert calls["checked"][:-1] == calls["best"]


def test_what_is_planted_in_a_simulated_model_is_not_shared_away():
    conditions = {"bad": {"simulated": {"accuracy": 0}}, "good": {"simulated": {"accuracy": 1}}}
    result = dcf.analyze(dcf.run_study(items(conditions, 5)))
    assert [each.score for each in result.conditions.values()] == [0, 1]


@pytest.mark.slow
def test_nor_is_it_where_a_simulated_model_stands_in_for_a_stages():
    vote = {"stages": [{"vote": {"n": 5, "model": "openai/gpt-5.4"}}]}
    conditions = {f"at-{n}": vote | {"simulated": {"accuracy": n}} for n in (0, 1)}
    result = dcf.analyze(dcf.run_study(items(conditions, 5)))
    assert [each.score for each in result.conditions.values()] == [0, 1]


@pytest.mark.parametrize(
    "given",
    [
        lambda sampling: {"sampling": sampling},
        lambda sampling: {"review": {"reviewer": "ollama_chat/x", "reviewer_sampling": sampling}},
    ],
)
def test_conditions_with_other_context_lengths_are_not_given_one_reply(given):
    conditions = {"short": given({}), "long": given({"num_ctx": 32000})}
    assert "short and long differ in `num_ctx`" in flat(
        cli("validate", items(conditions, 2), status=2).stderr
    )
    cli("validate", items(conditions, 2, share=False))
    conditions["long"]["model"] = "ollama_chat/other"
    cli("validate", items(conditions, 2))


@pytest.mark.slow
def test_a_response_that_was_not_kept_serves_no_agent_that_refers_to_it(server):
    server.script = lambda seen: Say("kept" if seen.body["store"] else "gone")
    code = """
keeps = sys.argv[1] == "yes"
_, response = post({"model": "mine", "input": question, "store": keeps}, "/responses")
print(int(("kept" in str(response)) == keeps))"""
    file = items({name: agent(code, name) for name in ("yes", "no")}, 1)
    run = dcf.run_study(file, "openai/responses/scripted", api_base=server.url, allow_code=True)
    assert [each.score for each in dcf.analyze(run).conditions.values()] == [1, 1]


def test_calls_shared_after_parting_count_in_the_forecast_and_do_not_move_the_parting(server):
    server.script = lambda seen: Say("Answer: 1")
    stages = {"plain": [{"vote": 3}], "asked": [{"best_of": {"n": 2, "model": "openai/other"}}]}
    stages["asked"] += stages["plain"]
    file = items({name: {"stages": each} for name, each in stages.items()}, 2)
    forecasts = cli_json("run-study", file, "--dry-run")["dry_runs"][0]["forecasts"]
    result = play(server, file)
    assert forecasts["shortest"]["calls"] == result.spent.calls == 2 * 4
    assert result.contrasts[0].parting.median_call == 2


@pytest.mark.parametrize("share", [False, True])
def test_a_users_stage_runs_again_once_repair_has_set_one_of_its_calls_aside(server, share):
    server.script = lambda seen: Say(f"Call {seen.number}. Answer: {seen.replies_so_far // 2}")
    write("own.py", CHAIN)
    file = items({"a": {"stages": ["chain"]}}, 1, extensions={"chain": "own.py:chain"}, share=share)
    play(server, file)
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().replace('"role":"again"', "lost", 1))
    with pytest.raises(dcf.InputError, match="dcf repair"):
        play(server, file)
    cli("repair", "run")
    assert (play(server, file).conditions["a"].score, len(server.seen)) == (1, 5)
    verify_run(Path("run"), allow_code=True)


def test_conditions_that_ask_at_once_wait_for_one_call_and_other_settings_part_them(server):
    server.script, server.latency = by_seed, 0.1
    conditions = {"a": {}, "b": {}, "hot": {"sampling": {"temperature": 1.5}}}
    same, hot = play(server, items(conditions, 3, contrasts=["b - a", "hot - a"])).contrasts
    assert len(server.seen) == 6
    assert (same.parting.units, same.parting.parted, hot.parting.at_first_call) == (3, 0, 3)
    page = flat(cli("analyze", "run", "--details").stdout)
    assert "never reached the model" in page and "All parted at the first call" in page
    assert "then at form.sampling" in flat(cli("show", "run", "1").stdout)


def test_a_clock_time_that_parts_conditions_is_shown_with_its_cure(server):
    server.script = by_seed
    code = 'print(ask(f"It is 12:00:{sys.argv[1]} now. {question}"))'
    [contrast] = play(server, items({"a": agent(code, "01"), "b": agent(code, "02")}, 2)).contrasts
    [warning] = [text for text in contrast.caveats if "clock" in text]
    assert "12:00:01" in warning and "12:00:02" in warning
    cure = {"volatile": re.search(r"volatile: \['(.*)'\]", warning)[1]}
    conditions = {"a": agent(code, "01", **cure), "b": agent(code, "02", **cure)}
    assert play(server, items(conditions, 2), "cured").spent.calls == 2
    assert "It is 12:00:0" in str(server.seen[-1].body)


def test_where_a_reply_repeats_a_volatile_value_each_agent_gets_its_own(server):
    server.script = lambda seen: Say(f"cd {re.search(r'/work/[ab]', str(seen.body))[0]}/src")
    code = 'print(int(sys.argv[1] in ask(f"cwd={sys.argv[1]} {question}")))'
    conditions = {name: agent(code, f"/work/{name}", volatile=r"cwd=\S+") for name in "ab"}
    result = play(server, items(conditions, 3))
    assert [each.score for each in result.conditions.values()] == [1, 1]
    assert len(server.seen) == 3


def test_so_it_does_if_the_reply_repeats_only_its_figures(server):
    server.script = lambda seen: Say(re.search(r"T(\d+)", seen.turns[0]["content"])[1])
    code = 'print(int(sys.argv[1] == ask(f"T{sys.argv[1]} {question}")))'
    conditions = {f"c{n}": agent(code, n, volatile=r"T\d+") for n in ("101", "202")}
    assert [each.score for each in play(server, items(conditions, 1)).conditions.values()] == [1, 1]


def test_so_it_does_if_the_reply_repeats_it_inside_a_word(server):
    server.script = lambda seen: Say(seen.turns[0]["content"])
    code = 'print(int(sys.argv[1] in ask(f"2026-01-01T{sys.argv[1]}Z")))'
    conditions = {f"at-{n}": agent(code, f"12:00:0{n}", volatile=r"\d\d:\d\d:\d\d") for n in (1, 2)}
    assert [each.score for each in play(server, items(conditions, 1)).conditions.values()] == [1, 1]


def test_a_volatile_value_does_not_make_a_resumed_agent_pay_again(server):
    server.script = by_seed
    code = 'ask(f"At {time.time()}: one"); print(ask(f"At {time.time()}: two"))'
    file = items({"a": agent(code, volatile=r"At [\d.]+")}, 1, share=False)
    with pytest.raises(dcf.RunStopped):
        play(server, file, max_calls=1)
    assert play(server, file).spent.calls == len(server.seen) == 2


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
def test_a_folders_path_parts_no_conditions(server, sandbox):
    server.script = by_seed
    Path("start").mkdir()
    worker = agent("open('out', 'w').write(ask(os.getcwd()))")
    task = {"items": "items.jsonl", "prompt": "Go.", "workspace": "start", "sandbox": sandbox}
    task["scorer"] = {"check": ["grep", "1", "out"]}
    [contrast] = play(server, items({"a": worker, "b": worker}, 2, task=task)).contrasts
    assert (contrast.parting.parted, len(server.seen)) == (0, 2)


@pytest.mark.slow
def test_faults_caps_and_kills_leave_the_table_as_it_was(server):
    steps = agent("print([ask(f'{question} Step {n}') for n in (1, 1, sys.argv[1])][-1])", "x")
    conditions = {
        "plain": {},
        "vote": {"stages": [{"vote": 3}, "review"]},
        "agent": steps,
        "other": {"agent": {"command": [*steps["agent"]["command"][:-1], "y"]}},
        "best": steps | {"stages": [{"vote": 2}]},
    }
    file, server.script = items(conditions, 10), by_seed
    play(server, file, "whole")
    needed, answered, tries = len(server.seen), [], Counter()

    def flaky(seen):
        tries[seen.seed] += 1
        dice = random.Random(f"{seen.seed} {tries[seen.seed]}")
        if dice.random() < 1 / 3:
            return dice.choice([error(429, "slow", {"Retry-After": "0"}), error(500, "x"), Raw(0)])
        answered.append(seen.seed)
        return by_seed(seen)

    server.script = flaky
    with pytest.raises(dcf.RunStopped):
        play(server, file, max_calls=20)
    assert len(server.seen) == needed + 20
    arguments = ["run-study", file, "--model", DIRECT, "--api-base", server.url, "--allow-code"]
    for _ in range(2):
        target = len(answered) + 25
        process = subprocess.Popen([COMMAND, *arguments, "--out", "run", "--concurrency", "4"])
        while len(answered) < target and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    play(server, file)
    assert figures("run") == figures("whole")
    assert needed <= len(answered) <= needed + 2 * 4
    cli("repair", "run")
    assert not Path("run/set-aside.txt").exists()
