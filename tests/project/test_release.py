"""The two promises, against what the release of format 1 stored and printed."""

import csv
import hashlib
import io
import json
import runpy
import shutil
from pathlib import Path

import pytest
import typer.main
from helpers import ROOT, cli, cli_json, lines
from loopback import Say, any_machine_player, player
from stored_models import item_player

import dcf
from dcf.cli import app

STORED = ROOT / "tests/stored"
INTERFACE = json.loads((STORED / "interface.json").read_text())
pinned = pytest.mark.parametrize("name", ["full-featured", "half-finished"])


@pytest.fixture(autouse=True)
def copies(own_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def assert_keeps(old, new, path=""):
    """Fields may be added, and so may warnings and notes."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_keeps(value, new[key], f"{path}.{key}")
    elif path.endswith(("warnings", "notes", "caveats")):
        assert set(old) <= set(new)
    elif path.endswith("p_holm") and old is None:  # Exploratory contrasts had none.
        assert new is None or 0 <= new <= 1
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
    assert new_header[: len(header)] == header
    assert {tuple(row[:9]) for row in old} <= {tuple(row[:9]) for row in new}


def test_power_keeps_its_fields():
    old = json.loads(Path("full-featured/power.json").read_text())
    assert_keeps(old, cli_json("power", "full-featured/run", "--blocks", 20))


def test_names_and_flags_stay():
    assert all(getattr(dcf, name) for name in INTERFACE["names"])
    commands = typer.main.get_command(app).commands
    for name, flags in INTERFACE["flags"].items():
        assert set(flags) <= {flag for option in commands[name].params for flag in option.opts}


@pytest.mark.parametrize("study", INTERFACE["requests"])
def test_a_bundled_study_sends_the_same_requests(server, study):
    dcf.run_study(study, "openai/scripted", blocks=1, api_base=server.url)
    bodies = "\n".join(sorted(json.dumps(seen.body) for seen in server.seen))
    assert hashlib.sha256(bodies.encode()).hexdigest() == INTERFACE["requests"][study]


def test_a_finished_run_is_extended_and_its_trajectories_rebuilt(server):
    server.script = any_machine_player
    trajectories = Path("full-featured/run/trajectories.jsonl")
    before = lines(trajectories)
    trajectories.unlink()
    options = {"api_base": server.url, "allow_code": True, "out": "full-featured/run"}
    dcf.run_study("full-featured/study.yaml", "openai/scripted", blocks=3, **options)
    rebuilt = {line["calls"][-1] + line["condition"]: line for line in lines(trajectories)}
    for line in before:
        assert_keeps(line, rebuilt[line["calls"][-1] + line["condition"]])
    assert "90 of 90 episodes" in cli("verify", "full-featured/run").stdout


def test_a_half_finished_run_keeps_the_reading_rules_that_it_began_under(server):
    python_dict = Say("{'kind': 'ACT', 'action': 'PULSE'}")
    server.script = lambda seen: python_dict if seen.number == 1 else player(seen)
    before = dcf.analyze("half-finished/run")
    options = {"api_base": server.url, "blocks": 2, "out": "half-finished/run", "concurrency": 1}
    after = dcf.analyze(dcf.run_study("integrated-consequences", "openai/scripted", **options))
    assert (before.blocks, after.blocks) == (1, 2)
    assert after.contrasts[0].differences[0] == before.contrasts[0].estimate
    assert after.spent.calls == before.spent.calls + len(server.seen)
    assert "could not be used" in server.seen[1].turns[-1]["content"]
    assert "72 of 72 episodes" in cli("verify", "half-finished/run").stdout


def test_a_run_of_a_callable_keeps_its_way_of_hashing_code():
    agent = runpy.run_path("closure/agent.py")["make"]("BYPASS", 3)
    study = dcf.analyze(dcf.run_study("benchmark", agent, out="closure/run"))
    assert (study.spent.calls, study.deviations) == (18, ())


on_items = pytest.mark.parametrize("name", ["number", "judge", "function", "agent"])


@on_items
def test_a_stored_run_on_items_verifies_and_keeps_its_results(name, monkeypatch):
    monkeypatch.chdir("items")
    assert "verified" in cli("verify", name, "--allow-code").stdout
    assert_keeps(json.loads(Path(f"{name}.json").read_text()), cli_json("analyze", name))
    old, new = rows(Path(f"{name}.csv").read_text()), rows(cli("export", name).stdout)
    assert [row[: len(old[0])] for row in new] == old


@on_items
def test_a_stored_run_on_items_resumes_under_its_own_rules(name, server, monkeypatch):
    monkeypatch.chdir("items")
    server.script = item_player
    options = {"api_base": server.url, "allow_code": True, "price": "1,2", "out": f"{name}-half"}
    resumed = dcf.analyze(dcf.run_study(f"{name}.yaml", "openai/scripted", **options))
    whole = dcf.analyze(name)
    assert [c.score for c in resumed.conditions.values()] == [
        c.score for c in whole.conditions.values()
    ]
    assert len(server.seen) == whole.spent.calls - 5


@pytest.mark.parametrize(("name", "touched"), [("number", "7 of its 16"), ("judge", "4 of its 8")])
def test_an_old_run_says_how_many_answers_todays_rules_would_touch(name, touched):
    assert any(touched in text for text in dcf.analyze(f"items/{name}").warnings)
