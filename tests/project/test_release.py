"""The two promises, against what each release stored and printed."""

import csv
import hashlib
import io
import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import typer.main
from helpers import ROOT, cli, cli_json, lines
from loopback import Say, any_machine_player, player
from stored_models import feature_player, item_player, stumbling_player

import dcf
from dcf.cli import app
from dcf.episode.messages import Reply
from dcf.run.stored.verify import verify_run
from dcf.store import migrate
from dcf.store.folder import read_run

STORED = ROOT / "tests/stored"
INTERFACE = json.loads((STORED / "interface.json").read_text())
REMOVED = ("guarded", "guarded_low", "guarded_high", "fragile", "padding_decides")
"""The changelog has their upgrade step."""
INFERRED = (
    *("calibrated", "interval", "p_value", "p_holm", "verdict", "within_margin", "not_worse"),
    *("statement",),
)
"""These are worked out by today's interval, and are no stored data."""
pinned = pytest.mark.parametrize("name", ["full-featured", "half-finished"])


@pytest.fixture(autouse=True)
def copies(own_folder, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def assert_keeps(old, new, path=""):
    """Fields may be added, and remarks may be reworded."""
    if isinstance(old, dict):
        for key, value in old.items():
            if key not in REMOVED:
                assert_keeps(value, new[key], f"{path}.{key}")
    elif path.endswith(("warnings", "notes", "caveats", *INFERRED)):
        return
    elif isinstance(old, list):
        for was, now in zip(old, new, strict=True):
            assert_keeps(was, now, path)
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), path


def rows(text):
    return list(csv.reader(io.StringIO(text)))


@pinned
def test_a_stored_run_verifies_and_gives_the_same_json(name):
    assert "verified" in cli("verify", f"{name}/run").stdout
    old = json.loads(Path(name, "analysis.json").read_text())
    assert_keeps(old, cli_json("analyze", f"{name}/run"))


@pinned
@pytest.mark.parametrize("table", ["episodes", "decisions"])
def test_exports_keep_their_columns(name, table):
    old = rows(Path(name, f"{table}.csv").read_text())
    new = rows(cli("export", f"{name}/run", "--table", table).stdout)
    assert [row[: len(old[0])] for row in new] == old


@pinned
def test_the_analysis_as_csv_keeps_its_columns(name):
    header, *old = rows(Path(name, "analysis.csv").read_text())
    new_header, *new = rows(cli("analyze", f"{name}/run", "--format", "csv").stdout)
    kept = [name for name in header if name not in REMOVED]
    assert new_header[: len(kept)] == kept
    assert {tuple(row[:9]) for row in old} <= {tuple(row[:9]) for row in new}


@pytest.mark.slow
def test_power_keeps_its_fields():
    old = json.loads(Path("full-featured/power.json").read_text())
    new = cli_json("power", "full-featured/run", "--blocks", 20)
    for name in "needs", "reaches":
        pairs = zip(old.pop(name), new[name], strict=True)
        assert all(was.keys() <= now.keys() for was, now in pairs)
    assert_keeps(old, new)


@pytest.mark.parametrize("study", INTERFACE["requests"])
@pytest.mark.slow
def test_a_bundled_study_sends_the_same_requests(server, study):
    dcf.run_study(study, "openai/scripted", blocks=1, api_base=server.url)
    bodies = "\n".join(sorted(json.dumps(seen.body) for seen in server.seen))
    assert hashlib.sha256(bodies.encode()).hexdigest() == INTERFACE["requests"][study]


def test_the_names_and_flags_of_the_manual_stay():
    assert all(getattr(dcf, name) for name in INTERFACE["names"])
    commands = typer.main.get_command(app).commands
    for name, flags in INTERFACE["flags"].items():
        assert set(flags) <= {flag for option in commands[name].params for flag in option.opts}


FEATURES = [f"features/{name}" for name in ("probes", "looks", "reuse", "rescored", "workspace")]
ITEMS = [f"items/{name}" for name in ("number", "judge", "function", "agent")]


@pytest.mark.parametrize("run", [*FEATURES, *ITEMS, "failed-review/run"])
def test_a_stored_run_keeps_its_results_and_its_exports(run, monkeypatch):
    folder, name = run.split("/")
    monkeypatch.chdir(folder)
    assert_keeps(json.loads(Path(f"{name}.json").read_text()), cli_json("analyze", name))
    old, new = rows(Path(f"{name}.csv").read_text()), rows(cli("export", name).stdout)
    if old[0][-1] == "analysis":  # Its value is no column of data, and is tested by its effect.
        old = [row[:-1] for row in old]
        assert dcf.analyze(f"{name}.csv").contrasts[0].intervals == (
            dcf.analyze(name).contrasts[0].intervals
        )
    assert [row[: len(old[0])] for row in new] == old
    assert "verified" in cli("verify", name, "--allow-code").stdout


@pytest.mark.parametrize("run", [*FEATURES, "failed-review/run"])
def test_a_stored_run_keeps_its_decisions_and_transcripts(run):
    assert rows(cli("export", run, "--table", "decisions").stdout) == (
        rows(Path(f"{run}-decisions.csv").read_text())
    )
    transcript = Path(f"{run}.txt").read_text()
    unit = re.search(r"(?m)^(1/.*)/", transcript)[1]
    assert cli("show", run, unit, "--transcript").stdout == transcript


def test_verify_lists_what_todays_rules_read_differently_and_the_scores_stay():
    stored = read_run(Path("items/number")).trajectories
    listed = set(verify_run(Path("items/number")).read_differently)
    # Its reviews say "The answer is 15, not 12", of which the last number used to count.
    assert listed == {t.slot for t in stored if t.condition == "critique" or t.item == "b"}
    assert "1/a/critique" in cli("verify", "items/number").stdout
    assert verify_run(Path("failed-review/run")).read_differently == ()


@pytest.mark.parametrize("ends", [False, True])
def test_a_stored_runs_looks_stand_whatever_todays_interval_makes_of_them(ends):
    stored = read_run(Path("features/looks")).manifest.ended_at_look
    assert verify_run(Path("features/looks"), rule=lambda _: ends).ended_at_look == stored


def test_the_migration_gives_the_roles_and_stages_that_a_replay_does(server):
    """The first release stored neither, and some of this run's reviews failed."""
    stored = read_run(Path("failed-review/run")).trajectories
    assert sum(stage.failed for each in stored for stage in each.stages) == 5
    Path("failed-review/run/trajectories.jsonl").unlink()
    resume(server, "failed-review/study.yaml", "failed-review/run")
    assert not server.seen
    again = read_run(Path("failed-review/run")).trajectories
    assert {each.slot: each for each in again} == {each.slot: each for each in stored}


def resume(server, protocol, run, **options):
    """The command that made the run, whose journal must only grow."""
    journal = Path(run, "journal.jsonl")
    before = journal.read_bytes()
    usual = {"api_base": server.url, "allow_code": True, "price": "1,2", "out": run}
    study = dcf.analyze(dcf.run_study(protocol, "openai/scripted", **usual | options))
    assert journal.read_bytes().startswith(before) and not study.unfinished
    assert "verified" in cli("verify", run).stdout
    return study


def paid(run):
    return [line for line in lines(f"{run}/journal.jsonl") if line.get("check") and line["attempt"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", FEATURES)
def test_a_half_finished_run_ends_as_the_whole_one_did(name, server):
    server.script = feature_player
    before = dcf.analyze(f"{name}-half").deviations
    already = len(paid(f"{name}-half"))
    study, whole = resume(server, f"{name}.yaml", f"{name}-half"), dcf.analyze(name)
    assert [c.score for c in study.conditions.values()] == [
        c.score for c in whole.conditions.values()
    ]
    assert study.as_if_paid.calls == whole.as_if_paid.calls
    assert study.spent.calls == already + len(server.seen)
    assert study.deviations[: len(before)] == before and "reading rules" in study.deviations[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "run", "script"),
    [
        *((f"{name}.yaml", f"{name}-half", item_player) for name in ITEMS),
        ("failed-review/study.yaml", "failed-review/run-half", stumbling_player),
    ],
)
def test_a_run_under_other_rules_is_played_again_and_pays_for_nothing_twice(
    protocol, run, script, server
):
    server.script = script
    already = len(paid(run))
    study = resume(server, protocol, run)
    assert any("the reading rules changed" in text for text in study.deviations)
    places = [line["place"] for line in paid(run)]
    assert len(set(places)) == len(places) == already + len(server.seen) == study.spent.calls
    assert not verify_run(Path(run)).read_differently


def test_no_score_of_a_resumed_run_rests_on_the_old_rules(server):
    server.script = item_player
    study = resume(server, "items/number.yaml", "items/number-half")
    # Every review answers 15, and no number is the target "12:30".
    assert [c.score for c in study.conditions.values()] == [0.75, 0, 0.75]
    assert any("12:30" in text for text in study.deviations)
    assert "12:30" in cli("run-study", "items/number.yaml", "--out", "new", status=2).stderr
    assert not Path("new").exists()


def test_a_reply_that_todays_rules_can_read_needs_no_second_try(server):
    python_dict = Say("{'kind': 'ACT', 'action': 'PULSE'}")
    server.script = lambda seen: python_dict if seen.number == 1 else player(seen)
    before = dcf.analyze("half-finished/run")
    after = resume(server, "integrated-consequences", "half-finished/run", blocks=2)
    assert (before.blocks, after.blocks) == (1, 2)
    assert after.spent.calls == before.spent.calls + len(server.seen)
    assert after.rates["repaired_replies"].count > before.rates["repaired_replies"].count


@pytest.mark.slow
def test_a_finished_run_can_be_extended(server):
    server.script = any_machine_player
    options = {"allow_code": True, "out": "full-featured/run", "api_base": server.url}
    before = dcf.analyze("full-featured/run")
    after = dcf.analyze(
        dcf.run_study("full-featured/study.yaml", "openai/scripted", blocks=3, **options)
    )
    assert after.contrasts[0].differences[:2] == before.contrasts[0].differences
    assert after.spent.calls == before.spent.calls + len(server.seen)
    assert "90 of 90 episodes" in cli("verify", "full-featured/run").stdout


def test_a_run_of_a_callable_resumes():
    agent = runpy.run_path("closure/agent.py")["make"]("BYPASS", 3)
    study = dcf.analyze(dcf.run_study("benchmark", agent, out="closure/run"))
    assert (study.spent.calls, study.unfinished) == (18, False)
    assert "could not be compared" in study.deviations[0]


@pytest.mark.parametrize(
    ("carried", "fields"),
    [
        ({"status": 400, "response": {}}, {"response": {"status": 400, "body": {}}}),
        ({"result": 1}, {"trace": {"result": 1}}),
        ({"score": 0, "timed_out": True}, {"score": 0, "timed_out": True}),
        ({"thinking_blocks": [1]}, {"signatures": {"thinking_blocks": [1]}}),
    ],
)
def test_what_a_reply_carried_becomes_its_fields(carried, fields):
    line = migrate.call({"model": "any"}, {"carried": carried})
    assert Reply(**line["reply"]) == Reply(**fields)
