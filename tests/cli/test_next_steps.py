"""A run ends with commands to paste, and each of them works."""

import pickle
import re
import shlex
from pathlib import Path

import pytest
from helpers import cli, cli_json, lines, protocol, small_rig
from loopback import DIRECT

import dcf

FOLDER = "Ann's runs/$first try"
TWO = {"plain": {}, "reviewed": {"review": True}}


def offered(done):
    """The arguments of each command that was offered, as a shell would split them."""
    return [shlex.split(line) for line in re.findall(r"(?m): dcf (.*)$", done.stdout + done.stderr)]


def followed(done):
    commands = offered(done)
    for arguments in commands:
        cli(*arguments)
    return [arguments[0] for arguments in commands]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run-study explicit-falsification --blocks 3", "analyze report power run-study"),
        ("run-study explicit-falsification --blocks 1 --format csv", "report run-study"),
        ("run-study benchmark --set sampling.temperature=0.7", "analyze report run-study"),
        ("run-study study.yaml --set task.sample=9", "analyze report power run-study"),
        ("benchmark --model sim/robust --model sim/optimal", "report"),
        ("sweep explicit-falsification --blocks 2 --vary margin=1,3", "report compare"),
    ],
)
def test_every_command_offered_after_a_finished_run_works(arguments, expected):
    cli("init", "--task")
    assert followed(cli(*arguments.split(), "--out", FOLDER)) == expected.split()


@pytest.mark.parametrize("cap", ["--max-calls 0", "--max-calls 3", "--max-cost 0.0001"])
@pytest.mark.parametrize("name", ["run-study", "sweep"])
@pytest.mark.slow
def test_the_command_offered_at_a_cap_takes_the_same_run_further(name, cap):
    file = protocol(TWO, environment=small_rig())
    flags = ("--out", FOLDER, "--price", "1,0", "--seed", 7, "--note", "a 'b'")
    done = cli(name, file, *flags, *cap.split(), status=1)
    (arguments,) = offered(done)
    flag, value = cap.split()
    assert float(arguments[arguments.index(flag) + 1]) > float(value)
    cli(*arguments, status=1)
    (journal,) = Path().rglob("journal.jsonl")
    assert sum(line["type"] == "call" for line in lines(journal)) > int(float(value))
    assert cli_json(name, file, *flags)["studies"][0]["trajectories"] == 6


def test_a_benchmark_at_its_cap_offers_one_command_for_all_models():
    models = ["--model", "sim/robust", "--model", "sim/optimal"]
    done = cli("benchmark", *models, "--max-calls", 2, status=1)
    assert offered(done) == [["benchmark", *models, "--max-calls", "4"]]


def test_bad_input_is_not_offered_again():
    assert not offered(cli("benchmark", "--model", "sim/nosy", status=2))


def test_a_command_that_holds_a_key_is_not_shown(server):
    address = server.url.replace("//", "//ann:very-secret-word@")
    flags = ("--model", DIRECT, "--api-base", address, "--max-calls", 0)
    done = cli("run-study", "benchmark", *flags, status=1)
    assert "holds a key" in done.stderr and "very-secret-word" not in done.stderr


def test_a_stop_at_a_cap_can_leave_a_worker_process():
    with pytest.raises(dcf.RunStopped, match="Resume with out=") as stop:
        dcf.run_study("benchmark", max_calls=1)
    assert str(pickle.loads(pickle.dumps(stop.value))) == str(stop.value)
