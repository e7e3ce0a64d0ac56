"""Notices: their codes are documented, and the lists of texts follow from them."""

import ast
import re
from collections import defaultdict

from helpers import ROOT, cli_json, protocol, small_rig

import dcf
from dcf.analysis.results import Study
from dcf.notices import Notice


def levels_in_the_source():
    levels = defaultdict(set)
    for path in (ROOT / "dcf").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if "Notice(" not in text:
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Notice":
                code, level = map(ast.literal_eval, node.args[:2])
                levels[code].add(level)
    return levels


def test_the_manual_lists_every_code_with_its_level():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    tables = page[page.index("\n## ") :]
    rows = re.findall(r"(?m)^\| `([a-z-]+)` \| ([a-z, ]+) \| .+ \|$", tables)
    assert len(rows) == len(dict(rows))
    assert {code: set(levels.split(", ")) for code, levels in rows} == levels_in_the_source()


def test_each_level_has_its_lists():
    notices = (
        Notice("deviation", "warning", "d"),
        Notice("user-note", "note", "n"),
        Notice("cut-off", "warning", "w"),
        Notice("call-not-served", "blocker", "b"),
        Notice("extended", "caveat", "c", "b - a"),
    )
    study = Study(source="run", blocks=1, trajectories=1, notices=notices)
    lists = study.model_dump(include={"deviations", "notes", "warnings", "gate_blockers"})
    assert lists == {
        "deviations": ("d",),
        "notes": ("n",),
        "warnings": ("w", "b"),
        "gate_blockers": ("b",),
    }


def test_a_warning_beside_the_first_verdict_is_not_shown_twice():
    conditions = {"a": {"simulated": {"noise": 20}}, "b": {"simulated": {"noise": 20}}}
    file = protocol(conditions, environment=small_rig(), blocks=3)
    run = dcf.run_study(file, blocks=2, note="Second try.")
    episodes = run / "trajectories.jsonl"
    episodes.write_text("".join(episodes.read_text().splitlines(keepends=True)[:-1]))
    (study,) = cli_json("analyze", run)["studies"]
    told = {(each["code"], each["level"], each["scope"]): each["text"] for each in study["notices"]}
    assert told["user-note", "note", None] == "Second try."
    assert [told["deviation", "warning", None]] == study["deviations"]
    unfinished = told["unfinished", "warning", None]
    assert "at 1 of 2 blocks" in unfinished and unfinished in study["warnings"]
    assert told["unfinished", "caveat", "b - a"] == unfinished
    assert unfinished in study["contrasts"][0]["caveats"]
    assert unfinished not in dcf.analyze(run).other_warnings
