"""One screen of verdicts, the reported table, and what is said of a simulated study."""

import csv
import io
import json
from itertools import combinations

import pytest
from helpers import cli, flat, protocol, small_rig, study, write

import dcf
from dcf.report.pages.methods import methods_paragraph
from dcf.store.folder import read_run

TASK = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
ZERO = "The true effect is zero"
TOLD = {"instruction": "Be careful."}


def on_items(conditions, size=12, task=TASK, **settings):
    write("items.jsonl", "\n".join(json.dumps({"q": f"Item {n}", "a": n}) for n in range(size)))
    return dcf.run_study(protocol(conditions, task=task, **settings), out="run")


@pytest.mark.slow
def test_six_factors_fit_a_screen_and_the_details_have_every_contrast():
    factors = {name: {"off": {}, "on": {"instruction": name}} for name in "abcdef"}
    effects = [*"abcdef", *map(list, combinations("abcdef", 2))]
    write("items.jsonl", "\n".join(json.dumps({"q": f"Item {n}", "a": n}) for n in range(12)))
    contrasts = [{"effect": each} for each in effects]
    design = {"format": 1, "name": "six", "task": TASK, "factors": factors, "contrasts": contrasts}
    run = dcf.run_study(write("six.yaml", json.dumps(design)))
    shown = cli("analyze", run).stdout
    assert len(shown.splitlines()) <= 32 and "Not shown: 12 inconclusive." in shown
    for whole in (("--details",), ("--format", "markdown")):
        assert cli("analyze", run, *whole).stdout.count(" contrast: ") == 21


def test_a_row_of_the_summary_keeps_what_its_figures_do_not_tell():
    never = {"review": {"when": "false"}}
    required = {"compare": "idle - plain", "require": "better"}
    conditions = {"plain": {}, "told": TOLD, "idle": never}
    with pytest.raises(dcf.DcfError):
        on_items(conditions, share=True, contrasts=["told - plain", required])
    shown = flat(cli("analyze", "run").stdout)
    assert "the change never reached the model" in shown
    assert "required to be better, which is not shown" in shown
    file = write("lower.csv", "id,old,new\n1,1,2\n2,3,5\n")
    assert "Lower is better." in cli("analyze", file, "--lower-is-better").stdout


def test_the_reported_studies_have_a_row_each():
    names = ("explicit-falsification", "optional-predict", "integrated-consequences")
    small = ("--blocks", 2, "--set", f"environment={small_rig()}")
    table = cli("sweep", *names, *small, "--out", "all", "--format", "markdown").stdout
    rows = [line.replace("\\", "") for line in table.splitlines() if line.startswith("| ")][2:]
    assert [row.split()[1] for row in rows] == list(names)
    assert "-1.45 [-2.93, +0.01]" in rows[0] and "invocation 1 of 360" in rows[1]
    assert "delivery 6 of 6 | delivery 170 of 180" in rows[2]
    low, high = dcf.compare("all").studies[0].contrasts[0].intervals.percentile
    first = next(csv.DictReader(io.StringIO(cli("compare", "all", "--format", "csv").stdout)))
    assert (float(first["percentile_low"]), float(first["percentile_high"])) == (low, high)
    assert first["reported_estimate"] == "-1.45" and ZERO in first["remarks"]


@pytest.mark.parametrize(
    ("conditions", "settings", "is_zero"),
    [
        ({"a": {}, "b": TOLD}, {}, True),
        ({"a": {}, "b": {"stages": [{"vote": 3}]}}, {}, False),
        ({"a": {}, "b": {"simulated": {"accuracy": 0.9}}}, {}, False),
        ({"c": {"simulated": {"accuracy": 1}}, "a": {}, "b": TOLD}, {"fork": True}, False),
        ({"a": {}, "b": TOLD}, {"contrasts": [{"compare": "b - a", "metric": "tokens"}]}, False),
    ],
)
def test_the_truth_is_stated_only_where_it_is_known(conditions, settings, is_zero):
    run = on_items(conditions, 2, **{"contrasts": ["b - a"]} | settings)
    assert (ZERO in cli("analyze", run).stdout) == is_zero


def test_an_aid_has_no_effect_unless_it_is_heeded():
    def truth(heed):
        small = {"environment": small_rig(), "simulated.heed": heed}
        found = study("integrated-consequences", blocks=1, overrides=small, out=f"run-{heed}")
        return found.contrasts[0].true_effect

    assert (truth(0), truth(0.5)) == (0, None)


def test_win_rates_against_different_opponents_get_no_verdict():
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "preference": True}
    run = on_items({"a": {}, "b": TOLD, "c": {"simulated": {"accuracy": 1}}}, task=task)
    found = dcf.analyze(run, contrasts=["b - a (score)"])
    assert (found.contrasts[0].estimate, found.contrasts[0].true_effect) == (None, None)
    assert "unlike-opponents" in {notice.code for notice in found.notices}


def test_the_methods_tell_apart_long_instructions_and_orders_of_stages():
    long, vote = "Think. " * 50, {"vote": 3}
    conditions = {
        "old": {"instruction": long * 2, "stages": ["review"]},
        "new": {"instruction": f"{long}Doubt. {long}", "stages": ["review", "review"]},
        "last": {"stages": [vote, "review"]},
    }
    run = on_items(conditions, 2)
    methods = methods_paragraph(dcf.analyze(run), read_run(run).manifest)
    assert methods.count("[… hash") == 2 and "Every condition had" not in methods
    assert "a review of each draft, followed by a review" in methods
    assert "vote of 3 samples, followed by a review" in methods
