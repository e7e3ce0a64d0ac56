"""Damaged run folders: nothing paid is lost, and nothing is mended in silence."""

import gzip
import re
from pathlib import Path

import pytest
from helpers import cli, figures, protocol, run_on, small_rig
from loopback import DIRECT

import dcf
from dcf.store.folder import read_run

JOURNAL = Path("run/journal.jsonl")


@pytest.fixture
def resume(server):
    conditions = {"a": {}, "b": {"review": {"aids": ["projection"]}}}
    file = protocol(conditions, environment=small_rig(), fork=True)
    run_on(server, DIRECT, file)
    return lambda: run_on(server, DIRECT, file)


def contents():
    return {path.name: path.read_bytes() for path in Path("run").iterdir()}


@pytest.mark.parametrize("emptied", [False, True])
def test_a_run_without_its_journal_is_refused_and_left_alone(server, resume, emptied):
    Path("run/journal.jsonl.gz").write_bytes(gzip.compress(JOURNAL.read_bytes()))
    JOURNAL.write_text("") if emptied else JOURNAL.unlink()
    before, paid = contents(), len(server.seen)
    with pytest.raises(dcf.InputError, match=r"Unpack or rename journal\.jsonl\.gz"):
        resume()
    cli("repair", "run", status=2)
    assert (contents(), len(server.seen)) == (before, paid)


@pytest.mark.slow
def test_any_one_damaged_line_is_repaired(server, resume):
    expected, sound = figures("run"), contents()
    lines = JOURNAL.read_bytes().splitlines(keepends=True)
    for number in range(0, len(lines) - 1, 3):
        for name, data in sound.items():
            Path("run", name).write_bytes(data)
        Path("run/set-aside.txt").unlink(missing_ok=True)
        damaged = lines[number][:20] + b"\xff\x00\n"
        JOURNAL.write_bytes(b"".join([*lines[:number], damaged, *lines[number + 1 :]]))
        with pytest.raises(dcf.InputError, match=rf"jsonl:{number + 1}: .*dcf repair run"):
            resume()
        cli("repair", "run")
        kept = read_run(Path("run")).journal.calls
        server.seen.clear()
        assert figures(resume()) == expected
        assert len(kept) + len(server.seen) == dcf.analyze("run").spent.calls
        assert kept and (b'"attempt"' not in damaged or not server.seen)
        assert "journal was repaired" in dcf.analyze("run").deviations[0]
        assert lines[number][:20].decode() in Path("run/set-aside.txt").read_text()
        cli("verify", "run")


def test_a_lost_system_prompt_costs_no_reply(server, resume):
    JOURNAL.write_text(JOURNAL.read_text().replace("You operate", "You operated", 1))
    cli("repair", "run")
    server.seen.clear()
    resume()
    assert not server.seen
    cli("verify", "run")


def test_a_sound_journal_is_left_as_it_is(resume):
    before = JOURNAL.read_bytes()
    cli("repair", "run")
    assert (JOURNAL.read_bytes(), dcf.analyze("run").deviations) == (before, ())


@pytest.mark.parametrize("keep_digest", [True, False])
def test_an_edited_step_is_noticed_by_analyze(resume, keep_digest):
    path = Path("run/trajectories.jsonl")
    text = re.sub(r'("kind":"ACT","action":")(?!BYPASS)\w+', r"\1BYPASS", path.read_text(), count=1)
    path.write_text(text if keep_digest else re.sub(r',"check":"\w+"', "", text))
    assert "not as it was played" in cli("analyze", "run", status=2).stderr
