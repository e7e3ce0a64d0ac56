import json
import re
from pathlib import Path

import pytest
from helpers import ROOT, cli, lines

import dcf
from dcf.files.digest import text_digest
from dcf.run.stored.verify import verify_run
from dcf.tasks.machine.script import MachineScript


@pytest.fixture
def run():
    return dcf.run_study("integrated-consequences", blocks=1, out="run")


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def sign(path):
    """Give each episode's line the digest that it now has, as a careful forger would."""
    bare = (re.sub(r',"check":"\w+"', "", line) for line in path.read_text().splitlines())
    path.write_text("".join(f'{b[:-1]},"check":"{text_digest(b)[:12]}"}}\n' for b in bare))


def test_an_untouched_run_verifies_whatever_its_line_ends(run):
    for path in run.glob("*.json*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "verified 36 of 36 episodes" in cli("verify", run).stdout


def test_a_changed_reply_is_named_even_if_the_decision_is_the_same(run):
    place = next(line["place"] for line in lines(run / "journal.jsonl") if line["type"] == "call")
    edit(run / "journal.jsonl", "Simulated", "Stimulated")
    assert f"reply of call {place}" in cli("verify", run, status=1).stderr
    assert "does not match" in cli("analyze", run, status=2).stderr


def test_a_changed_score_is_named(run):
    first = lines(run / "trajectories.jsonl")[0]
    edit(run / "trajectories.jsonl", r'"score":-?[\d.]+', '"score":99.0')
    with pytest.raises(dcf.InputError, match="not as it was played"):
        dcf.analyze(run)
    assert "not as it was played" in cli("verify", run, status=1).stderr
    sign(run / "trajectories.jsonl")
    message = cli("verify", run, status=1).stderr
    slot = f"1/{first['configuration']}/{first['world']}/{first['condition']}"
    assert f"{slot}: scores.score is stored as 99" in message


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        (
            "trajectories.jsonl",
            r'"reading":\d',
            '"reading":7',
            r"steps\.\d\.reading is stored as 7",
        ),
        ("trajectories.jsonl", r'"block":1', '"block":2', "not in the schedule"),
        ("trajectories.jsonl", r"(.*\n)", r"\1\1", "there twice"),
        ("journal.jsonl", "Prior probabilities", "Probabilities", "request of call"),
        ("journal.jsonl", r'"usd":0.0', '"usd":1.0', "record of call"),
        ("journal.jsonl", r'\{"type":"call".*\n', "", "not in the journal"),
        (
            "journal.jsonl",
            r'"type":"attempt"',
            '"type" "attempt"',
            "journal.jsonl:1: this line is damaged",
        ),
        (
            "journal.jsonl",
            r'(?s)(\{"type":"attempt"[^\n]*\n)(.*)',
            r"\2\1",
            "where the schedule has",
        ),
        ("manifest.json", r'"seed": 1', '"seed": 2', "does not match its hash"),
        ("manifest.json", r'"model": "sim/noisy"', '"model": "sim/optimal"', "run_hash"),
    ],
)
@pytest.mark.slow
def test_any_other_change_is_named(run, name, pattern, replacement, message):
    edit(run / name, pattern, replacement)
    sign(run / "trajectories.jsonl")
    with pytest.raises(dcf.DcfError, match=message):
        verify_run(run)


def test_a_request_that_the_protocol_no_longer_gives_is_named(run, monkeypatch):
    monkeypatch.setattr(MachineScript, "aid", lambda *_: "Other words.")
    with pytest.raises(dcf.DcfError, match=r"Call 1/.*/2: the stored request"):
        verify_run(run)


def test_a_newer_run_format_is_refused(run):
    edit(run / "manifest.json", '"format": 2', '"format": 3')
    assert "Upgrade dcf" in cli("analyze", run, status=2).stderr


def test_a_run_stored_in_format_1_still_opens():
    stored = ROOT / "tests/stored/format-1"
    assert verify_run(stored).episodes == 18
    expected = json.loads(Path(stored, "scores.json").read_text())
    assert {name: c.score for name, c in dcf.analyze(stored).conditions.items()} == pytest.approx(
        expected
    )
