"""Sweeps, and comparisons of runs."""

import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import cli, cli_json, flat, lines, protocol, small_rig, write
from scipy import stats

import dcf
from dcf.notices import Notice
from dcf.protocol.loader import load_protocol
from dcf.report.figures.effects import comparison_figure, forest
from dcf.report.figures.style import save
from dcf.report.latex import latex
from dcf.report.page_parts import Line, Table

TWO = ("--model", "sim/noisy", "--model", "sim/random")
PAIR = {"plain": {}, "sloppy": {"simulated": {"wrong_action": 0.5}}}


def on_machine(**settings):
    return protocol(PAIR, **{"environment": small_rig(), "blocks": 3} | settings)


def on_items(conditions=None, **task):
    rows = [{"id": n, "q": f"{n} + 1?", "a": n + 1, "topic": n % 5} for n in range(30)]
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    task = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"} | task
    return protocol(conditions or {"plain": {}, "voted": {"stages": [{"vote": 3}]}}, task=task)


def manifests(out="s"):
    return {p.parent.name: json.loads(p.read_text()) for p in Path(out).glob("*/manifest.json")}


def seeds(out):
    return {name: each["protocol"]["seed"] for name, each in manifests(out).items()}


def differences(result):
    return [study["contrasts"][0]["differences"] for study in result["studies"]]


def words_of(drawing):
    save(drawing, Path("figure.svg"))
    return flat(" ".join(ElementTree.parse("figure.svg").getroot().itertext()))


def test_seeds_are_each_runs_own_whatever_the_order():
    file = on_machine(blocks=1)
    write("other.yaml", Path(file).read_text().replace("name: trial", "name: other"))
    cli("sweep", file, "other.yaml", *TWO, "--out", "a")
    cli("sweep", file, "--model", "sim/optimal", "--model", "sim/random", "--out", "b")
    assert len(set(seeds("a").values())) == 4
    assert seeds("a")["trial_sim-random"] == seeds("b")["trial_sim-random"]
    cli("verify", "a/trial_sim-random")


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [{}, {"cluster": "topic"}])
def test_runs_share_their_items_and_are_paired(cluster):
    file = on_items(sample=20, **cluster)
    result = cli_json("sweep", file, *TWO, "--out", "s")
    first, second = manifests().values()
    drawn = [item.id for item in load_protocol(file).materials.items]
    assert [i["id"] for i in first["items"]] == [i["id"] for i in second["items"]] == drawn
    (test,) = result["heterogeneity"]
    assert (test["method"], test["replicate"]) == ("paired", "cluster" if cluster else "item")
    assert test["method"] == "paired"
    assert test["p_value"] >= stats.ttest_rel(*differences(result)).pvalue


@pytest.mark.slow
def test_runs_share_their_fresh_environments():
    generate = {"mechanisms": 3, "operations": 2, "length": 2, "each_block": True}
    file = on_machine(environment={"generate": generate}, blocks=2)
    result = cli_json("sweep", file, *TWO, "--out", "s")
    first, second = manifests().values()
    assert first["environments"] == second["environments"]
    assert result["heterogeneity"][0]["method"] == "paired"


@pytest.mark.slow
def test_one_cap_on_calls_holds_over_runs_and_sittings():
    sweep = ("sweep", on_items(), "--out", "s")
    assert cli_json(*sweep, *TWO, "--dry-run")["total"]["typical"]["calls"] == 240
    assert not Path("s").exists()
    cli(*sweep, "--max-calls", 150)
    for _ in range(2):
        result = cli_json(*sweep, "--model", "sim/random", "--max-calls", 150, status=1)
        assert result["studies"][0]["spent"]["calls"] == 30
    assert "over all the sweep's runs" in result["failures"][str(Path("s/trial_sim-random"))]
    (test,) = dcf.compare("s").heterogeneity
    assert test.p_value is None
    assert list(test.left_out.values()) == ["it has not played every item"]
    result = cli_json(*sweep, *TWO, "--max-calls", 240)
    assert [study["spent"]["calls"] for study in result["studies"]] == [120, 120]


@pytest.mark.slow
def test_one_cap_on_cost():
    sweep = ("sweep", on_items(), *TWO, "--price", "1000,0")
    whole = [each["spent"]["usd"] for each in cli_json(*sweep, "--out", "free")["studies"]]
    assert whole[0] == whole[1] > 0
    cap = 1.5 * whole[0]
    result = cli_json(*sweep, "--out", "s", "--max-cost", cap, status=1)
    assert 0.9 * cap < sum(each["spent"]["usd"] for each in result["studies"]) <= cap


def test_one_failure_does_not_lose_the_others():
    write("bad.py", "def agent(messages):\n    raise RuntimeError('down')\n")
    models = ("--model", "python:bad.py:agent", "--model", "sim/noisy")
    sweep = ("sweep", on_machine(), *models, "--allow-code", "--patience", 0, "--out", "s")
    result = cli_json(*sweep, status=1)
    assert len(result["failures"]) == 1
    assert len(lines("s/trial_sim-noisy/trajectories.jsonl")) == 18
    assert "no result" in cli("compare", "s", "--figure", "f.svg").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "sim/noisy", "--model", "sim/nosy"), "sim/nosy"),
        (("--vary", "stages.vote.n=3,0"), "--vary stages.vote.n"),
        (("--vary", "stages.vote.n=3,3"), "the same study"),
        (("--vary", "conditions.voted.stages.vot.n=3"), "Did you mean 'vote'"),
        (("--vary", "blocks=1,2", "--blocks", 3), "another flag"),
        (("--model", "sim/noisy", "--model", "openai/x", "--price", "1,2"), "which model"),
        (("--vary", "seed=1,2"), "its own already"),
        (("--vary", "blocks"), "write it like"),
    ],
)
def test_bad_input_stops_the_sweep_before_any_call(flags, message):
    assert message in cli("sweep", on_items(), *flags, "--out", "s", status=2).stderr
    assert not Path("s").exists()


@pytest.mark.parametrize(
    "key", ["stages.vote.n", "stages.vote", "stages.1.n", "conditions.voted.stages.1.vote.n"]
)
def test_a_setting_inside_a_stage_list_changes_nothing_else(key):
    stages = ["plan", {"vote": {"n": 3, "model": "sim/random"}}]
    file = on_items({"plain": {}, "voted": {"stages": stages}})
    plain, voted = load_protocol(file, {key: 5}).protocol.conditions.values()
    assert not plain.stages
    assert [each.name for each in voted.stages] == ["plan", "vote"]
    assert (voted.stages[1].vote.n, voted.stages[1].vote.model) == (5, ("sim/random",))


@pytest.mark.slow
def test_a_varied_number_is_one_design_and_a_curve():
    result = cli_json("sweep", on_items(), "--vary", "stages.vote.n=11,3", "--out", "s")
    assert [study["spent"]["calls"] for study in result["studies"]] == [360, 120]
    assert len(result["heterogeneity"][0]["sources"]) == 2
    table = cli("compare", "s", "--format", "csv").stdout
    varied = [row["varied"] for row in csv.DictReader(io.StringIO(table))]
    assert varied == ["stages.vote.n = 3", "stages.vote.n = 11"]
    name, figure = comparison_figure(dcf.compare("s"))
    assert name == "curve"
    assert "Simulated" in words_of(figure)
    assert "Deviation" not in words_of(figure)
    assert result["studies"][0]["deviations"][0].startswith(
        "conditions.voted.stages.0.vote.n is 11"
    )


@pytest.mark.slow
def test_designs_shared_seeds_and_constant_runs():
    file = on_machine()
    dcf.run_study(file, out="a")
    dcf.run_study(file, "sim/random", out="b", blocks=4)
    dcf.run_study(file, out="other", overrides={"sampling.temperature": 0.5})
    result = cli_json("compare", "a", "b", "other", "./a")
    (test,) = result["heterogeneity"]
    assert (test["design"], test["sources"]) == ("trial (design 1)", ["a", "b"])
    assert test["method"] == "unpaired"
    assert test["p_value"] > stats.ttest_ind(*differences(result)[:2], equal_var=False).pvalue
    assert "share a seed" in test["warnings"][0]
    assert "share a seed" in flat(cli("compare", "a", "b").stdout)
    assert "do nothing to runs" in cli("compare", "a", "b", "--drop-missing", status=2).stderr
    assert "not both" in cli("compare", "a", file, status=2).stderr
    models = (*TWO, "--model", "sim/optimal")
    same = protocol({"x": {}, "y": {}}, environment=small_rig(), blocks=4)
    (test,) = cli_json("sweep", same, *models, "--out", "s")["heterogeneity"]
    assert (test["left_out"], len(test["sources"])) == ({}, 3)


def test_figures_carry_the_caveats_of_their_verdicts():
    comparison = dcf.compare(dcf.run_study(on_machine()))
    (study,) = comparison.studies
    caveat = Notice("extended", "caveat", "It was extended.")
    doubted = {"verdict": "better", "family": 2, "notices": (caveat,)}
    contrasts = (study.contrasts[0].model_copy(update=doubted),)
    warning = Notice("no-room", "warning", "At the ceiling.")
    study = study.model_copy(update={"contrasts": contrasts, "notices": (warning,)})
    together = comparison_figure(comparison.model_copy(update={"studies": (study,)}))[1]
    for text in map(words_of, (forest(study), together)):
        assert "better¹ ² ³ ⁴" in text
        for note in (
            "¹ Simulated",
            "² The interval allows for a family",
            "³ It was extended.",
            "⁴ At the ceiling.",
        ):
            assert note in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.slow
def test_latex_compiles_within_the_page():
    name = "\u03b1 ≥ 0.5 中文 é_" + "x" * 20
    file = on_machine(contrasts=[{"name": name, "compare": "sloppy - plain"}])
    compared = cli("sweep", file, *TWO, "--out", "s", "--format", "latex").stdout
    assert r"\alpha" in compared and "{[}U+4E2D{]}" in compared
    every = "".join(map(chr, range(0xA1, 0x2300)))
    big = Table(name, ["a"] * 12, [["long " * 12, *["[+10.00, +20.00]"] * 11]] * 40)
    body = [
        compared,
        cli("analyze", *Path("s").glob("trial*"), "--format", "latex").stdout,
        cli("benchmark", "--format", "latex").stdout,
        latex([*(Line(every[n : n + 500]) for n in range(0, len(every), 500)), big]),
        latex([Line("/a-long-path" * 30), *[Table("t", ["a"], [["b"]])] * 70]),
    ]
    packages = "".join(re.findall(r"\\usepackage\{\w+\}", compared.splitlines()[0]))
    document = [r"\documentclass{article}", packages, r"\begin{document}", *body, r"\end{document}"]
    Path("paper.tex").write_text("\n".join(document), encoding="ascii")
    arguments = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Overfull.*|Float too large.*", done.stdout)


def test_a_dry_run_warns_of_a_cap_that_the_folders_runs_have_used_up():
    sweep = ("sweep", on_items(), "--out", "s")
    cli(*sweep)
    more = (*sweep, "--model", "sim/random", "--dry-run", "--max-calls")
    taken, too_low = cli_json(*more, 239)["warnings"]
    assert "120 calls" in taken and "--max-calls 239 is below" in too_low
    assert too_low in flat(cli(*more, 239).stdout)
    assert cli_json(*more, 240)["warnings"] == [taken]


def test_a_sweep_of_one_condition_gives_its_scores():
    done = cli("sweep", "benchmark", "--model", "sim/optimal", "--out", "sweep")
    assert "score 48.94" in done.stdout and "--figure" not in done.stderr
