"""Playing a run again from its own folder."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, cli, figures, protocol, write
from PIL import Image

import dcf

TASK = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}


def items(rows=({"q": "One?", "a": 1}, {"q": "Two?", "a": 2})):
    write("items.jsonl", "\n".join(map(json.dumps, rows)))


def begun(file="trial.yaml", out="run", **options):
    with pytest.raises(dcf.RunStopped, match="max-calls"):
        dcf.run_study(file, out=out, max_calls=0, allow_code=True, **options)
    return json.loads(Path(out, "manifest.json").read_text())["protocol_hash"]


def assert_same_hash(file="trial.yaml", **options):
    stored = begun(file, **options)
    cli("unpack", "run", "again")
    assert begun("again/study.yaml", "second") == stored


@pytest.mark.slow
@pytest.mark.parametrize("name", ["equal-spend", "integrated-consequences", "optional-predict"])
def test_a_bundled_protocol_keeps_its_hash_with_its_overrides(name):
    assert_same_hash(name, seed=7, small_model=True)


def test_an_extended_run_and_a_run_of_a_sweep_keep_their_hashes():
    items({"q": f"{n}?", "a": n} for n in range(9))
    protocol(task=TASK | {"sample": 2})
    cli("sweep", "trial.yaml", "--vary", "sampling.temperature=0.5", "--out", "sweep")
    for blocks in (1, 2):
        cli("run-study", "trial.yaml", "--blocks", blocks, "--out", "run")
    (swept,) = (path.parent for path in Path("sweep").glob("*/manifest.json"))
    for number, run in enumerate([swept, "run"]):
        cli("unpack", run, f"again-{number}")
        again = dcf.run_study(f"again-{number}/study.yaml", out=f"second-{number}")
        assert dcf.analyze(again).protocol_hash == dcf.analyze(run).protocol_hash
        assert figures(again) == figures(run)


def test_an_extension_that_is_also_the_scorer_is_written_as_both():
    items()
    write("mine.py", "def score(answer): return 1")
    protocol(task=TASK | {"scorer": "mine.py:score"}, extensions={"spare": "mine.py:score"})
    assert_same_hash()


def test_images_and_looks_keep_their_hash():
    for name in ("a.png", "b.jpg", "c.bmp"):
        Image.new("RGB", (2, 2), "red").save(name)
    pictures = ["a.png", ["b.jpg", "c.bmp"], "https://example.org/d.png", []]
    items({"q": f"{n}?", "a": n, "picture": pictures[n % 4]} for n in range(20))
    task = TASK | {"images": ["picture"], "prompt": "{{ picture }} {{ q }}"}
    protocol({"a": {}, "b": {"review": True}}, task=task, looks=2, contrasts=["b - a"])
    assert_same_hash()


def test_factors_reviewers_and_generated_environments_keep_their_hash():
    reviewer = {"reviewer": "self", "reviewer_sampling": {"max_tokens": 8192}}
    factors = {
        "check": {"off": {}, "on": {"review": reviewer, "stages": [{"review": reviewer}]}},
        "heat": {"0": {}, "1": {"sampling": {"temperature": 1, "extra": {"top_k": 3, "s": "3"}}}},
    }
    protocol(
        {"0.5": {"fields": ["kind", "operations", "action"], "instruction": "null"}},
        factors=factors,
        defaults={"sampling": {"max_tokens": 99}},
        contrasts=[{"effect": "check"}, {"name": "third", "compare": "(on+0 - off+0)/30000"}],
        environment={"generate": {"mechanisms": 3, "each_block": True}},
        prompts={"reading": "It reads {{ value }}: ünï."},
    )
    assert_same_hash()


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_sample_is_drawn_again_though_only_its_items_are_stored(has_ids):
    rows = [{"q": f"{n}\u2028?", "a": n} | ({"id": n} if has_ids else {}) for n in range(40)]
    items([rows[0] | {"hint": "of this row alone"}, *rows[1:]])
    protocol(task=TASK | {"sample": 3})
    assert_same_hash()
    assert "this row alone" not in Path("run/manifest.json").read_text()


def test_code_is_written_out_and_runs_only_when_allowed(monkeypatch):
    for folder in ("mine/study", "mine/lib"):
        Path(folder).mkdir(parents=True)
    monkeypatch.chdir("mine/study")
    items()
    write("../lib/words.py", "open('imported', 'w').close()\nRIGHT = '1'")
    write("../lib/score.py", "from words import RIGHT\ndef score(answer): return RIGHT in answer")
    Path("../agent.sh").write_bytes(b"#!/bin/sh\n# \xc3\xa9\r\necho 1\n")
    Path("../agent.sh").chmod(0o755)
    write("model.py", "def reply(messages): return '2'")
    conditions = {
        "a": {"agent": {"command": "../agent.sh"}},
        "b": {"model": "python:model.py:reply"},
    }
    protocol(conditions, task=TASK | {"scorer": "../lib/score.py:score"})
    dcf.run_study("trial.yaml", out="../../run", allow_code=True)
    monkeypatch.chdir("../..")
    shutil.rmtree("mine")
    assert "in again/study: dcf run-study study.yaml" in cli("unpack", "run", "again").stdout
    assert "--allow-code" in cli("run-study", "again/study/study.yaml", status=2).stderr
    assert not list(Path().rglob("imported"))
    second = dcf.run_study("again/study/study.yaml", allow_code=True)
    assert dcf.analyze(second).protocol_hash == dcf.analyze("run").protocol_hash
    assert figures(second) == figures("run")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("conf.py", "PLAIN = 'in-use-1234'", "it seems to hold a key"),
        ("conf.py", "OTHER = 'sk-proj-4bcdefghijklmnopqrstuv'", "it seems to hold a key"),
        ("conf.json", '{"api_key": "of-no-known-form"}', "it seems to hold a key"),
        ("conf.txt", "postgres://me:hunter@db/main", "it seems to hold a key"),
        (".env", "A=hunter", "a hidden file may hold a key"),
        ("data.txt", "x" * 300_000, "it is too large"),
    ],
    ids=["in use", "like a key", "assigned", "in a URL", "hidden", "large"],
)
def test_a_file_with_a_key_is_not_stored(name, text, reason, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "in-use-1234")
    items()
    write(name, text)
    write("agent.sh", 'echo 1 # -H "Authorization: Bearer $OPENAI_API_KEY" key=lambda')
    protocol({"a": {"agent": {"command": "sh agent.sh", "files": name}}}, task=TASK)
    dcf.run_study("trial.yaml", out="run", allow_code=True)
    assert list(json.loads(Path("run/code.json").read_text())["files"]) == ["agent.sh"]
    assert f"{name} is not stored, since {reason}" in cli("unpack", "run", "u", status=1).stderr
    shutil.copy(name, "u")
    again = dcf.run_study("u/study.yaml", allow_code=True)
    assert dcf.analyze(again).protocol_hash == dcf.analyze("run").protocol_hash


@pytest.mark.parametrize(
    "name", ["HERE/x", "../x", "a/../../x", "..", "..\\x", "C:x", "../" * 30 + "x"]
)
def test_no_name_writes_outside_the_folder(name):
    begun(protocol())
    write(
        "run/code.json",
        json.dumps({"files": {name.replace("HERE", str(Path.cwd())): {"text": ""}}}),
    )
    before = set(Path().iterdir())
    is_above = name in ("../x", "a/../../x")
    cli("unpack", "run", "again", status=0 if is_above else 2)
    assert set(Path().iterdir()) - before == ({Path("again")} if is_above else set())


def test_an_agents_imports_are_kept_whatever_their_form():
    items()
    for folder in ("bare", "package"):
        Path(folder).mkdir()
    write("bare/tool.py", "")
    write("package/__init__.py", "from . import part")
    write("package/part.py", "")
    write("last.py", "")
    write(
        "agent.py", "import bare.tool, package\nif False: from .. import up\nimport last\nprint(1)"
    )
    protocol({"a": {"agent": {"command": "python -S agent.py"}}}, task=TASK)
    dcf.run_study("trial.yaml", out="run", allow_code=True)
    kept = json.loads(Path("run/code.json").read_text())["files"]
    assert {*kept} == {
        "agent.py",
        "bare/tool.py",
        "package/__init__.py",
        "package/part.py",
        "last.py",
    }


def test_nothing_is_overwritten():
    begun(protocol())
    assert "is not empty" in cli("unpack", "run", ".", status=2).stderr
    assert "within the run" in cli("unpack", "run", "run/again", status=2).stderr


def test_workspaces_are_said_to_be_missing():
    items()
    Path("start").mkdir()
    write("check.sh", "test -e done")
    task = TASK | {"workspace": "start", "scorer": {"check": "sh check.sh"}}
    protocol({"a": {"agent": {"command": "touch done"}}}, task=task)
    first = dcf.analyze(dcf.run_study("trial.yaml", out="run", allow_code=True))
    assert (
        "Folders are not stored in a run. Put start" in cli("unpack", "run", "u", status=1).stderr
    )
    Path("u/start").mkdir()
    second = dcf.analyze(dcf.run_study("u/study.yaml", allow_code=True))
    assert (second.protocol_hash, second.conditions["a"].score) == (first.protocol_hash, 1)


def test_runs_that_hold_no_code_give_all_else():
    stored = ROOT / "tests/stored"
    cli("unpack", stored / "format-1", "machine")
    cli("unpack", stored / "items/judge", "items")
    done = cli("unpack", stored / "full-featured/run", "coded", status=1)
    assert "extensions.py is not stored in this run" in done.stderr
    shutil.copy(stored / "full-featured/extensions.py", "coded")
    assert begun("coded/study.yaml") == dcf.analyze(stored / "full-featured/run").protocol_hash
