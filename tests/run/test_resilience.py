"""Faults, kills, caps and locks. DCF_FULL=1 runs the two seeded trials at their full size."""

import itertools
import json
import os
import random
import resource
import shlex
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from helpers import COMMAND, cli, command, figures, flat, lines, protocol, run_on, small_rig
from loopback import DIRECT, MODELS, Raw, Say, decision, error, player

import dcf
from dcf.run.stored.verify import verify_run
from dcf.store.folder import read_run

BLOCKS, KILLS = (10, 20) if os.environ.get("DCF_FULL") else (1, 3)
STUDY = "integrated-consequences"


def launch(server, *flags, **options):
    arguments = ["run-study", STUDY, "--model", DIRECT, "--api-base", server.url]
    arguments += ["--blocks", BLOCKS, "--out", "run", "--concurrency", 4, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([COMMAND, *map(str, arguments)], **pipes, **options)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def finish(server, out="run", **options):
    return run_on(server, DIRECT, STUDY, blocks=BLOCKS, out=out, concurrency=8, **options)


@pytest.fixture
def undisturbed(server):
    expected = figures(finish(server, "calm")), len(server.seen)
    server.seen.clear()
    return expected


@pytest.mark.slow
def test_a_third_of_requests_failing_changes_nothing(server, undisturbed):
    faults = [
        error(429, "slow", {"Retry-After": "0"}),
        error(500, "oops"),
        error(503, "busy"),
        Raw(502, "<html>bad gateway</html>"),
        Raw(200, "<html>log in</html>"),
        Raw(200, {"choices": []}),
        Raw(0),
        Raw(0, delay=2.2),
    ]
    tries = Counter()

    def flaky(seen):
        tries[seen.seed] += 1
        dice = random.Random(f"{seen.seed} {tries[seen.seed]}")
        return dice.choice(faults) if dice.random() < 1 / 3 else player(seen)

    server.script = flaky
    assert figures(finish(server, timeout=2)) == undisturbed[0]
    assert len(server.seen) > 1.3 * undisturbed[1]
    verify_run(Path("run"))


@pytest.mark.slow
def test_kills_at_random_moments_lose_only_the_calls_in_flight(server, undisturbed):
    table, calls = undisturbed
    dice = random.Random(7)
    server.latency = 0.02
    for _ in range(KILLS):
        target = len(server.seen) + dice.randint(1, calls // (KILLS + 1))
        process = launch(server)
        wait_for(lambda target=target: len(server.seen) >= target)
        time.sleep(dice.random() * 0.03)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert figures(finish(server)) == table
    assert len(server.seen) <= calls + 4 * KILLS
    assert len(read_run(Path("run")).journal.attempts) >= len(server.seen)
    verify_run(Path("run"))


@pytest.mark.slow
def test_ctrl_c_keeps_the_calls_in_flight_and_a_second_writer_is_refused(server, undisturbed):
    server.latency = 0.4
    process = launch(server, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: len(server.seen) >= 4)
    with pytest.raises(dcf.InputError, match="Another process"):
        finish(server)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "same command resumes" in errors and "Traceback" not in errors
    server.latency = 0
    cli(*shlex.split(errors.rpartition(": dcf ")[2]))
    assert figures(finish(server)) == undisturbed[0]
    assert len(server.seen) == undisturbed[1]


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_it_resumes(server, undisturbed):
    process = launch(
        server, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (25_000,) * 2)
    )
    _, errors = process.communicate(timeout=90)
    assert process.returncode == 1
    assert "cannot be written" in errors and "Traceback" not in errors
    assert figures(finish(server)) == undisturbed[0]
    assert len(server.seen) <= undisturbed[1] + 4
    verify_run(Path("run"))


@pytest.mark.parametrize("name", ["journal.jsonl", "trajectories.jsonl"])
@pytest.mark.parametrize("cut", [1, 30, 3000])
@pytest.mark.slow
def test_a_torn_last_line_is_mended(name, cut):
    expected = figures(dcf.run_study(STUDY, blocks=1, out="run"))
    path = Path("run", name)
    path.write_bytes(path.read_bytes()[:-cut])
    assert dcf.analyze("run").blocks == (cut == 1)
    assert figures(dcf.run_study(STUDY, blocks=1, out="run")) == expected
    assert verify_run(Path("run")).episodes == 36


@pytest.mark.slow
def test_retry_after_holds_back_every_call(server):
    server.first(None, error(429, "slow", {"Retry-After": "1"}))
    run_on(server)
    assert server.seen[2].time - server.seen[1].time >= 1


@pytest.mark.slow
def test_concurrency_falls_when_throttled_and_rises_again(server):
    server.latency = 0.15
    server.script = lambda seen: error(429, "slow") if 9 < seen.number < 26 else player(seen)
    run_on(server, file="explicit-falsification", blocks=2, concurrency=8)
    assert max(server.loads[26:30]) <= 4 < 6 <= max(server.loads[50:])
    assert max(server.loads) <= 8


@pytest.mark.slow
def test_requests_per_minute_spaces_the_calls(server):
    run_on(server, blocks=2, concurrency=8, requests_per_minute=300)
    assert server.seen[-1].time - server.seen[1].time >= 0.2 * (len(server.seen) - 3)


def test_a_long_outage_stops_the_run_with_work_left(server):
    server.script = lambda seen: player(seen) if seen.number < 3 else error(503, "down")
    with pytest.raises(dcf.RunStopped, match="all failed"):
        run_on(server, patience=0.3)
    server.script = player
    assert dcf.analyze(run_on(server)).rates["forfeits"].count == 0


@pytest.mark.parametrize("dialect", MODELS)
@pytest.mark.slow
def test_a_server_that_is_not_running_is_noticed_at_once(server, dialect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(dcf.RunStopped, match="server is running"):
            run_on(server, dialect, api_base=f"http://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.slow
def test_max_calls_counts_faults_calls_in_flight_and_earlier_sittings(server):
    server.latency = 0.02
    server.script = lambda seen: error(500, "oops") if seen.number % 4 == 0 else player(seen)
    for cap in (0, 7, 7, 30):
        with pytest.raises(dcf.RunStopped, match="--max-calls"):
            finish(server, max_calls=cap)
        assert len(server.seen) == cap


def test_max_cost_holds_when_every_reply_is_as_long_as_allowed_and_some_are_lost(server):
    server.latency = 0.02
    longest = Say(decision("ACT", action="BYPASS"), usage=(2000, 8192))
    server.script = lambda seen: Raw(0) if seen.number % 5 == 0 else longest
    each = (2000 * 1 + 8192 * 10) / 1e6
    for cap in (0.05, 0.5, 0.5, 1.5):
        with pytest.raises(dcf.RunStopped, match="--max-cost"):
            finish(server, max_cost=cap, price="1,10")
        assert cap - 2 * each < len(server.seen) * each <= cap


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"seed": 2}, "seed: 1 in the run, 2 now"),
        ({"model": "sim/random"}, "model: sim/noisy in the run, sim/random now"),
        ({"blocks": 1}, "blocks: 2 in the run, 1 now"),
        (
            {"overrides": {"sampling.temperature": 1}},
            "sampling.temperature: unset in the run, 1.0 now",
        ),
        ({"protocol": "explicit-falsification"}, 'name: "benchmark" in the run'),
    ],
)
def test_resuming_something_else_is_refused_with_the_difference(change, difference):
    options = {"protocol": "benchmark", "blocks": 2, "out": "run"}
    dcf.run_study(**options)
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(dcf.InputError, match=difference):
        dcf.run_study(**options | change)
    assert {path.name: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_run_that_got_no_answer_can_start_again_with_another_model(server):
    server.first(error(404, "no such model"))
    with pytest.raises(dcf.RunStopped):
        run_on(server, "openai/typo")
    assert verify_run(run_on(server, seed=5)).episodes == 3


@pytest.mark.slow
def test_an_extended_or_unfinished_run_says_so_beside_its_verdict():
    flags = ("run-study", "explicit-falsification", "--out", "run")
    cli(*flags, "--blocks", 2)
    calls = len(read_run(Path("run")).journal.calls)
    cli(*flags, "--blocks", 4, "--max-calls", 2 * calls - 20, status=1)
    early = dcf.analyze("run")
    assert (early.blocks, early.trajectories) == (3, 108) and early.left_out > 0
    assert "before the planned end, at 3 of 4" in " ".join(early.contrasts[0].caveats)
    text = flat(cli(*flags, "--blocks", 4).stdout)
    assert "extended from 2 to 4 blocks" in text and "error rates may not hold" in text
    straight = dcf.analyze(dcf.run_study("explicit-falsification", blocks=4, out="straight"))
    assert dcf.analyze("run").contrasts[0].differences == straight.contrasts[0].differences


def test_a_folder_of_other_files_is_left_alone():
    with pytest.raises(dcf.InputError, match="holds other files"):
        dcf.run_study(protocol(), out=".")
    assert [path.name for path in Path().iterdir()] == ["trial.yaml"]


def test_dry_run_shows_prompts_and_a_range_and_makes_no_call(server):
    flags = ["--model", MODELS["openai"], "--api-base", server.url, "--dry-run"]
    text = flat(cli("run-study", STUDY, *flags).stdout)
    assert "Prompts of neutral-review" in text and "+ The reading that PUMP would give" in text
    assert "acts at once 540 " in text and "then acts 1,260 " in text and " 5,400 " in text
    assert text.count("$") == 3
    assert not server.seen and not Path("runs").exists()


def test_the_journal_takes_under_2_kb_a_call(server):
    run_on(server, file="explicit-falsification", blocks=2, concurrency=8)
    assert Path("run/journal.jsonl").stat().st_size < 2000 * len(server.seen)
    texts = [
        json.dumps(line["value"]) for line in lines("run/journal.jsonl") if line["type"] == "blob"
    ]
    assert all(a != b for a, b in itertools.pairwise(sorted(texts)))


@pytest.mark.parametrize(
    "change", [{"conditions.beliefs.sampling.num_ctx": 32768}, {"sampling.num_ctx": 2048}]
)
def test_the_context_may_neither_shrink_nor_split_a_fork(change):
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("evidence-ladder", out="run", max_calls=5)
    with pytest.raises(dcf.InputError, match="num_ctx"):
        dcf.run_study("evidence-ladder", out="run", overrides=change)


def test_a_template_that_fails_on_one_reply_can_be_mended_without_paying_again(server):
    def run(reading, **options):
        file = protocol(environment=small_rig(), prompts={"reading": reading})
        return run_on(server, file=file, **options)

    def test_of(*operations):
        return Say(decision("TEST", hypothesis="W0", operations=operations, expected_reading=1))

    fragile = "{{ value }}, test {{ ['short', 'long'][decision.operations | length - 1] }}."
    mended = fragile.replace("'long'", "'long', 'longest'")
    server.first(test_of("PUMP"), test_of("PUMP", "PUMP", "WAIT"))
    with pytest.raises(dcf.RunStopped, match=r"`reading` cannot be rendered.*--allow-deviations"):
        run(fragile)
    paid = read_run(Path("run")).journal.calls
    assert len(paid) == 2
    with pytest.raises(dcf.InputError, match="--allow-deviations"):
        run(mended)
    with pytest.raises(dcf.InputError, match="already answered"):
        run(mended.replace("short", "brief"), allow_deviations=True)
    with pytest.raises(dcf.RunStopped, match="--max-calls"):
        run(mended, allow_deviations=True, max_calls=3)
    with pytest.raises(dcf.InputError, match="holds a different run"):
        run(mended.replace("'long',", "'middling',"), allow_deviations=True)
    (deviation,) = dcf.analyze(run(mended)).deviations
    assert "a mended prompts.reading" in deviation
    assert verify_run(Path("run")).calls == len(server.seen)
    assert paid.items() <= read_run(Path("run")).journal.calls.items()


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGHUP] * 2])
@pytest.mark.slow
def test_calls_in_flight_are_kept_when_nobody_reads_standard_error(server, signals):
    def as_in_a_terminal():
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    server.latency = 0.5
    process = launch(server, preexec_fn=as_in_a_terminal)
    wait_for(lambda: len(server.seen) >= 4)
    process.stdout.close()
    process.stderr.close()
    for number in signals:
        process.send_signal(number)
        time.sleep(0.05)
    assert process.wait(30) == 130
    assert len(read_run(Path("run")).journal.calls) == len(server.seen)


@pytest.mark.slow
def test_patience_covers_an_outage_and_not_each_call_in_turn(server):
    server.script = lambda seen: Raw(0, delay=3)
    with pytest.raises(dcf.RunStopped, match="--patience"):
        run_on(server, DIRECT, STUDY, concurrency=8, timeout=0.3, patience=0.6)
    assert len(server.seen) == 2


@pytest.mark.slow
def test_a_note_that_is_not_utf_8_is_refused():
    assert "not UTF-8" in command("run-study", "benchmark", "--note", "caf\udce9", status=2).stderr
