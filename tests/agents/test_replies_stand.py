"""dcf never replaces a reply because of what it said, how long it took, or what it led to."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from agent_studies import agents, echo, number_in
from helpers import COMMAND, cli, run_on, write
from loopback import DIRECT, Raw, Say, error

import dcf
from dcf.agents.volatile import Volatile
from dcf.store.folder import read_run

NOISY = "noise = lambda: os.urandom(5).hex()\n"
CONVERSES = """
turns = [{"role": "user", "content": f"{question} {noise()}"}]
for _ in range(5):
    turns.append(post({"messages": turns})[1]["choices"][0]["message"])
    turns.append({"role": "user", "content": f"Result {noise()}"})
print(turns[-2]["content"])
"""
THROTTLED = error(429, "Slow down.", {"retry-after": "0.6"})


def play(server, file="trial.yaml", **options):
    options = {"allow_code": True, "concurrency": 4, "price": "1,10"} | options
    return dcf.analyze(run_on(server, file=file, **options))


def stop(server, file, calls, **options):
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        play(server, file, max_calls=calls, **options)


def twins(code, count=1, arguments="ab", **agent):
    command = [sys.executable, "-S", "agent.py"]
    conditions = {
        f"c{n}": {"agent": {"command": [*command, each], **agent}}
        for n, each in enumerate(arguments)
    }
    file = agents(code, count, conditions)
    return write(file, yaml.safe_dump(yaml.safe_load(Path(file).read_text()) | {"share": True}))


@pytest.mark.slow
def test_a_crash_stands_although_a_fault_delayed_its_call(server):
    tries = defaultdict(int)

    def script(seen):
        tries[item := number_in(seen)] += 1
        if tries[item] == 1:
            return THROTTLED
        return Say("crash") if item < 4 and tries[item] == 2 else echo(seen)

    server.script = script
    code = "said = ask(question + noise()); assert said != 'crash'; print(said)"
    study = play(server, agents(NOISY + code, 6), concurrency=6)
    assert (study.conditions["mine"].score, study.spent.calls) == (pytest.approx(1 / 3), 6)


@pytest.mark.slow
def test_an_agent_that_uses_up_its_calls_pays_for_them_once(server):
    server.script = echo
    code = "while question == 'Item 0.': ask(question + noise())\nprint(ask())"
    study = play(server, agents(NOISY + code, 2, calls=4), requests_per_minute=300)
    assert (study.conditions["mine"].score, len(server.seen)) == (0.5, 5)


@pytest.mark.slow
def test_after_a_cap_a_noisy_agent_goes_on_with_the_text_that_the_model_saw(server):
    server.script = echo
    file = agents(NOISY + CONVERSES, 6)
    stop(server, file, 17)
    assert (play(server, file).conditions["mine"].score, len(server.seen)) == (1, 30)
    latest = {}
    for seen in server.seen:
        assert seen.turns[:-2] == latest.get(number_in(seen), [])
        latest[number_in(seen)] = seen.turns
    cli("verify", "run")


@pytest.mark.slow
def test_calls_made_side_by_side_get_their_own_replies_again(server):
    server.script, server.latency = lambda seen: Say(seen.turns[0]["content"][:6]), 0.05
    code = """
import random, threading
got = {}
def part(n): time.sleep(random.random() / 50); got[n] = ask(f"Part {n} {noise()}")
threads = [threading.Thread(target=part, args=[n]) for n in range(6)]
[each.start() for each in threads]; [each.join() for each in threads]
print(int(got != {n: f"Part {n}" for n in range(6)}))
"""
    file = agents(NOISY + code, 1)
    stop(server, file, 3)
    assert (play(server, file).conditions["mine"].score, len(server.seen)) == (1, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "order1{noise()}",
        "ORD-{4000 + len(os.listdir())}",
        "localhost:{40000 + len(os.listdir())}",
        "out/2026-01-01_04-30-{len(os.listdir())}.txt",
    ],
)
def test_a_rerun_gets_its_own_random_id_back(server, name):
    server.script = lambda seen: Say(seen.turns[0]["content"].replace("Made", "Open"))
    code = f"open(noise(), 'w'); name = f'{name}'; said = ask(f'Made {{name}}.'); ask('?')\n"
    file = agents(NOISY + code + "print(int(said != f'Open {name}.'))", 1)
    stop(server, file, 1)
    assert (play(server, file).conditions["mine"].score, len(server.seen)) == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["ant bee cat dog", "ID-1001 ID-2002 ID-3003 ID-4004"])
def test_calls_that_come_in_another_order_get_their_own_replies(server, words):
    server.script = lambda seen: Say(f"{seen.turns[0]['content'][::-1]}")
    code = f"words = {words.split()}[:: -1 if os.path.exists('ran') else 1]; open('ran', 'w')\n"
    file = agents(code + "print(int([ask(w)[::-1] for w in words] != words))", 1)
    stop(server, file, 2)
    assert (play(server, file).conditions["mine"].score, len(server.seen)) == (1, 4)


def test_other_words_get_the_stored_reply_unless_something_was_mended(server):
    server.script = lambda seen: Say(str(int(seen.turns[0]["content"] == "bad")))
    file = agents("said = ask(open('prompt').read()); ask('?'); print(said)", 1)
    for out, is_mended in (("noisy", False), ("mended", True)):
        write("prompt", "bad")
        stop(server, file, 1, out=out)
        write("prompt", "good")
        study = play(server, file, out=out, allow_deviations=is_mended)
        assert study.conditions["mine"].score == is_mended
        assert ("replayed-by-position" in [n.code for n in study.notices]) != is_mended


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", ["Pick. A) {} B) {}", "Part 3. A={} B={}", "A. {}, B. {}. Say it."]
)
def test_a_letter_is_not_replayed_for_shuffled_options(server, form):
    server.script = lambda seen: Say(
        "A" if form.format("right", "wrong") in str(seen.body) else "B"
    )
    code = "options = ['right', 'wrong'][:: -1 if os.path.exists('ran') else 1]; open('ran', 'w')\n"
    code += f"said = ask({form!r}.format(*options)); ask('?')\n"
    file = agents(code + "print(int(options['AB'.index(said)] != 'right'))", 1)
    stop(server, file, 1)
    assert play(server, file).conditions["mine"].score == 1


@pytest.mark.slow
def test_a_gateways_late_errors_count_as_time_outs(server, monkeypatch):
    monkeypatch.setattr("dcf.run.live.caller._LATE", 0.2)
    server.script = lambda seen: Raw(524, delay=0.4) if number_in(seen) % 2 else echo(seen)
    with pytest.raises(dcf.RunStopped, match="Raise the server's limit"):
        play(server, agents("print(ask())", 8))


def test_a_changed_agent_is_not_given_replies_by_position(server):
    server.script = lambda seen: Say(seen.turns[0]["content"])
    stop(server, agents("said = ask('It is 7.'); ask('?'); print(said)", 1), 1)
    file = agents("said = ask('It is 0.'); ask('?'); print(said)", 1)
    assert play(server, file, allow_deviations=True).conditions["mine"].score == 1


@pytest.mark.slow
def test_a_retry_that_a_fault_caused_is_never_sent(server):
    server.script = lambda seen: THROTTLED if seen.number == 1 else echo(seen)
    code = """
for _ in range(3):
    try: print(ask(question + noise(), timeout=0.3)); break
    except OSError: time.sleep(0.05)
"""
    study = play(server, agents(NOISY + code, 1))
    assert (study.conditions["mine"].score, study.spent.calls) == (1, 1)


@pytest.mark.slow
def test_many_time_outs_stop_the_run_and_resuming_does_not_wear_that_down(server):
    def script(seen):
        time.sleep(0.5 if number_in(seen) % 2 else 0)
        return Say("It is -1.") if number_in(seen) % 2 else echo(seen)

    server.script, file = script, agents("print(ask())", 8)
    with pytest.raises(dcf.RunStopped, match=r"Raise --timeout from 0\.2"):
        play(server, file, timeout=0.2)
    faults = dcf.analyze("run").faults
    with pytest.raises(dcf.RunStopped, match="timed out"):
        play(server, file, timeout=0.2, concurrency=1)
    assert dcf.analyze("run").faults == faults + 1
    assert play(server, file, timeout=5).conditions["mine"].score == 0.5


@pytest.mark.slow
def test_a_reused_response_that_the_provider_has_dropped_is_not_scored(server):
    def script(seen):
        if "previous_response_id" in seen.body:
            return error(400, "Not found.", code="previous_response_not_found")
        return Say("0")

    server.script, model = script, "openai/responses/scripted"
    first = "said = post({'input': question}, '/responses')[1]\n"
    play(server, agents(first + "print(0)", 1), dialect=model, out="old")
    later = "post({'input': '?', 'previous_response_id': said['id']}, '/responses'); print(9)"
    with pytest.raises(dcf.RunStopped, match="no longer holds"):
        play(server, agents(first + later, 1), dialect=model, reuse="old")


def test_under_share_a_signed_prefix_holds_whatever_the_clock_says(server):
    def script(seen):
        if seen.replies_so_far and seen.turns[:2] != [signed, reply(signed)]:
            return error(400, "The prefix has changed.")
        return Say("0" if seen.replies_so_far else reply(seen.turns[0])["content"])

    def reply(turn):
        nonlocal signed
        signed = signed or turn
        return {"role": "assistant", "content": f"Signed: {turn['content']}"}

    server.script, signed = script, None
    code = """
turns = [{"role": "user", "content": f"At 12:00:{ord(sys.argv[1]) - 50}"}]
turns += [post({"messages": turns})[1]["choices"][0]["message"]]
assert turns[1]["content"] == "Signed: " + turns[0]["content"]
turns += [{"role": "user", "content": sys.argv[1]}]
print(post({"messages": turns})[1]["choices"][0]["message"]["content"])
"""
    study = play(server, twins(code, volatile=r"\d\d:\d\d:\d\d"))
    assert ([c.score for c in study.conditions.values()], len(server.seen)) == ([1, 1], 3)


UUID = "123e4567-e89b-12d3-a456-42661417400{}"


@pytest.mark.parametrize(
    ("text", "is_noise"),
    [
        ("== 1 failed, 2 passed in 0.0{}s ==", True),
        ("Ran 3 tests in 0.00{}s", True),
        ("Tests: 1\nTime:        0.{} s", True),
        ("\nok  \texample.org/a\t0.00{}s", True),
        ("Chunk ID: a{0}\nWall time: 0.{0} seconds\nOutput:", True),
        (f"Session {UUID}", True),
        (f"{UUID.format(1)} is {UUID}", False),
        ("He ran it in 9.{}s", False),
        ("{} passed in 0.03s", False),
        ('{{"chunk_id": "a{}", "text": "b"}}', False),
        ("The order's date is 2026-01-0{}.", False),
    ],
)
def test_what_is_volatile_by_default(text, is_noise):
    first, second = (Volatile.of(()).compared([text.format(n)]) for n in (1, 2))
    assert (first == second) == is_noise


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "arguments", "agent", "calls"),
    [
        ("ask(f'1 passed in 0.{ord(sys.argv[1])}s')", "ab", {}, 1),
        ("ask(f'1 passed in 0.{ord(sys.argv[1])}s')", "ab", {"volatile": False}, 2),
        ("""ask(f"Today's date is {sys.argv[1]}.")""", ["2023-01-01", "2026-12-31"], {}, 2),
        ("ask(sys.argv[1])", [UUID.format(1), UUID.format(2)], {}, 2),
    ],
)
def test_conditions_share_over_noise_but_not_over_their_settings(
    server, code, arguments, agent, calls
):
    server.script = lambda seen: Say("0")
    play(server, twins(f"print({code})", 1, arguments, **agent))
    assert len(server.seen) == calls


def start(server, file, *flags):
    words = [COMMAND, "run-study", file, "--allow-code", "--out", "run", *flags]
    words += ["--model", DIRECT, "--api-base", server.url]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for_calls(server, calls, process):
    while len(server.seen) < calls and process.poll() is None:
        time.sleep(0.002)


@pytest.mark.slow
def test_a_pause_of_dcf_counts_against_no_agent(server):
    server.script = echo
    code = "ask(); time.sleep(0.3)\n"
    code += "try: print(ask(question + '?', timeout=1))\nexcept OSError: print(9)"
    process = start(server, agents(code, 2, timeout=2), "--concurrency", "1")
    wait_for_calls(server, 1, process)
    process.send_signal(signal.SIGSTOP)
    time.sleep(3)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert (dcf.analyze("run").conditions["mine"].score, len(server.seen)) == (1, 4)


FICKLE = """
turns = [{"role": "user", "content": f"{question} {sys.argv[1]} {noise()}"}]
for step in range(3):
    for _ in range(2):
        try: said = post({"messages": turns}, timeout=5)[1]["choices"][0]["message"]; break
        except OSError: turns[-1]["content"] += noise()
    assert "crash" not in said["content"]
    turns += [said, {"role": "user", "content": f"Result {noise()}"}]
print(question[5:-1] if all("good" in turn["content"] for turn in turns[1::2]) else -1)
"""


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_under_faults_caps_and_kills_each_score_is_that_of_the_first_replies(server, seed):
    dice, sampled = random.Random(seed), defaultdict(list)

    def script(seen):
        with server.lock:
            fault, delay, word = (
                dice.random(),
                dice.random(),
                dice.choice(["good"] * 6 + ["bad", "crash"]),
            )
        if fault < 0.15:
            return THROTTLED if fault < 0.04 else Raw(503)
        item, side = re.match(r"Item (\d+)\. (\w)", seen.turns[0]["content"]).groups()
        sampled[item, side, seen.replies_so_far].append(text := f"{word} {seen.number}")
        time.sleep(0.05 * delay)
        return Say(text)

    server.script, file = script, twins(NOISY + FICKLE, 5)
    lost = set()
    for how in ["cap", "kill", "cap", "kill"] if seed else ["cap", "cap"]:
        calls = len(server.seen) + dice.randint(3, 7)
        if how == "cap":
            with suppress(dcf.RunStopped):
                play(server, file, max_calls=calls)
            continue
        process = start(server, file, "--concurrency", "4")
        wait_for_calls(server, calls, process)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        time.sleep(0.2)
        kept = {call.reply.text for call in read_run(Path("run")).journal.calls.values()}
        in_flight = {text for texts in sampled.values() for text in texts} - kept - lost
        assert len(in_flight) <= 4
        lost |= in_flight
    play(server, file)
    for episode in read_run(Path("run")).trajectories:
        side, words = "ab"[int(episode.condition[1])], []
        for step in range(3):
            texts = [t for t in sampled[str(int(episode.item) - 1), side, step] if t not in lost]
            assert len(texts) == ("crash" not in words), json.dumps(texts)
            words += [text.split()[0] for text in texts]
        assert episode.utility == (words == ["good"] * 3)
    cli("verify", "run")
