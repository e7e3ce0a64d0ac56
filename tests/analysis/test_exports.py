"""An export is analysed as its run is."""

import csv
import io
import json
import random
from pathlib import Path

import pytest
from helpers import cli, flat, protocol, small_rig, write

import dcf
from dcf.notices import Notice

AWKWARD = [
    "a",
    "A",
    "total",
    "-1",
    "'-1",
    "=x",
    "a b",
    "a\u200b b",
    "ﬁ",
    "fi",
    "1",
    "1.0",
    "nan",
    "é",
]
CONDITIONS = {
    "direct": {},
    "critique": {"review": True, "simulated": {"mend": 0.7, "reconsider": 0.7}},
    "vote-3": {"stages": [{"vote": 3}]},
}
METRICS = ["score", "net_score", "tokens", "usd", "calls"]


def item_task(dice, **settings):
    names = dice.sample(AWKWARD, len(AWKWARD))
    rows = [{"id": n, "q": "?", "answer": 7, "topic": dice.choice(AWKWARD[:10])} for n in names]
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "answer", "scorer": "number"}
    return task | settings


def random_run(seed):
    dice, metrics = random.Random(seed), list(METRICS)
    if seed % 3 == 2:
        design = {"environment": small_rig(), "blocks": dice.choice([3, 6]), "margin": 9}
        metrics += ["adjusted_score", "first_review_value"]
    else:
        task = item_task(dice, range=dice.choice([[0, 1], [1, 5]]))
        task |= {"cluster": "topic"} if seed % 3 else {}
        design = {"task": task, "blocks": dice.choice([1, 2]), "margin": dice.choice([None, 0.4])}
    contrasts = [{"compare": "critique - direct", "metric": metric} for metric in metrics]
    contrasts += [{"name": "two  spaces", "compare": "(critique + vote-3)/2 - direct"}]
    contrasts += [
        {"compare": "critique", "at_equal": spend, "against": ["direct", "vote-3"]}
        for spend in ("tokens", "usd", "calls")
    ]
    dice.shuffle(contrasts)
    file = protocol(CONDITIONS, contrasts=contrasts, points_per_usd=90, fork=seed < 3, **design)
    return dcf.run_study(file, seed=seed, price="1,2", out="run")


def exported(run, change=list):
    header, *rows = csv.reader(io.StringIO(cli("export", run).stdout))
    with Path("e.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *change(rows)])
    return "e.csv"


def warning_codes(study):
    return [each.code for each in study.notices if each.level == "warning"]


def assert_same_contrasts(run, file):
    for own, read in zip(dcf.analyze(run).contrasts, dcf.analyze(file).contrasts, strict=True):
        for name in ("name", "status", "verdict", "not_worse", "family", "gated", "wins"):
            assert getattr(read, name) == getattr(own, name), (own.name, name)
        for name in ("estimate", "p_value", "p_holm"):
            assert getattr(read, name) == pytest.approx(getattr(own, name)), (own.name, name)
        for name, interval in own.intervals:
            assert getattr(read.intervals, name) == pytest.approx(interval), (own.name, name)


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 12))]
)
@pytest.mark.slow
def test_run_export_and_analysis_agree(seed):
    run = random_run(seed)
    assert_same_contrasts(run, exported(run, lambda rows: rows[::-1]))
    dcf.episodes(run).to_csv("frame.csv", index=False)
    assert_same_contrasts(run, "frame.csv")


def test_flags_override_an_export_and_an_old_one_keeps_its_clusters():
    task = item_task(random.Random(0), cluster="topic")
    run = dcf.run_study(protocol(CONDITIONS, task=task, margin=0.1, contrasts="critique - direct"))
    file, own = exported(run), dcf.analyze(run)
    study = dcf.analyze(file, margin=0.3, cluster_column="none", contrasts="vote-3 - direct")
    assert (study.margin, study.clusters) == (0.3, None)
    assert [(c.name, c.status) for c in study.contrasts] == [("vote-3 - direct", "exploratory")]
    assert dcf.analyze(file, utility_column="calls").score_range is None
    assert warning_codes(dcf.analyze(file, where="cluster_number=1"))[-1] == "export-filtered"
    old = dcf.episodes(run).loc[:, :"run_hash"]
    old = old.assign(item=old.item.factorize()[0], cluster=old.cluster.factorize()[0])
    old.to_csv("old.csv", index=False)
    interval = (
        dcf.analyze("old.csv", contrast="critique - direct").contrasts[0].intervals.calibrated
    )
    assert interval == pytest.approx(own.contrasts[0].intervals.calibrated)
    old[["item", "cluster", "condition", "utility"]].to_csv("other.csv", index=False)
    assert warning_codes(dcf.analyze("other.csv"))[0] == "unused-clusters"
    assert not dcf.analyze("other.csv", cluster_column="none").warnings


def test_what_blocks_a_gate_is_exported(monkeypatch):
    run = dcf.run_study(protocol(CONDITIONS, task=item_task(random.Random(0)), margin=0.99))
    cli("analyze", run, "--require", "not-worse")
    blocker = Notice("call-not-served", "blocker", "An agent went astray.")
    monkeypatch.setattr("dcf.analysis.traffic.tools.gate_blockers", lambda run: [blocker])
    for source in (run, exported(run)):
        done = cli("analyze", source, "--require", "not-worse", status=1)
        assert "is not met: An agent went astray." in flat(done.stderr)
    damaged = exported(run, lambda rows: [[*row[:-1], "{"] for row in rows])
    assert "row 2: analysis is not as dcf wrote it" in flat(
        cli("analyze", damaged, status=2).stderr
    )


def test_an_export_that_lost_rows_says_so():
    task = item_task(random.Random(0))
    run = dcf.run_study(protocol(CONDITIONS, task=task, contrasts="critique - direct"))

    def warnings(keep):
        return warning_codes(dcf.analyze(exported(run, lambda rows: filter(keep, rows))))

    assert warnings(lambda row: "vote-3" not in row) == []
    assert warnings(lambda row: "total" not in row)[0] == "export-filtered"
    assert warnings(lambda row: "critique" not in row)[0] == "export-lacks-condition"


@pytest.mark.parametrize("column", ["weight", "cluster"])
def test_an_export_that_lost_its_weights_or_clusters_is_refused(column):
    task = item_task(random.Random(0), cluster="topic")
    design = {"environment": small_rig()} if column == "weight" else {"task": task}
    run = dcf.run_study(protocol({"a": {}, "b": {}}, **design))
    dcf.episodes(run).drop(columns=column).to_csv("e.csv", index=False)
    assert f"'{column}' is missing" in flat(cli("analyze", "e.csv", status=2).stderr)
    cli("analyze", "e.csv", f"--{column}-column", "none")
