"""Looks: where a run ends, at what level it is judged, and what it meets on the way."""

import json
import re
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, cli, cli_json, figures, flat, lines, protocol, run_on, small_rig, write
from loopback import DIRECT, Say
from scipy import stats

import dcf
from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.sample import Sample, item_sample
from dcf.analysis.inference.verdicts import with_holm
from dcf.analysis.source import is_settled
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import ErrorRates, boundaries, rates_at_looks
from dcf.stats.power import Design
from dcf.store.folder import read_manifest, read_run, write_manifest

TASK = {"items": "items.jsonl", "prompt": "{{ question }}", "target": "answer", "scorer": "number"}
EARLY = "An early estimate tends to be too large."


def planted(**accuracies):
    return {name: {"simulated": {"accuracy": share}} for name, share in accuracies.items()}


def on_items(conditions=None, count=60, task=None, **settings):
    items = ({"id": f"q{n}", "topic": n // 2, "odd": n % 2} for n in range(count))
    rows = (item | {"question": f"Item {item['id']}?", "answer": 7} for item in items)
    write("items.jsonl", "\n".join(map(json.dumps, rows)))
    settings = {"looks": 3, "contrasts": ["new - old"]} | settings
    return protocol(conditions or planted(old=0, new=1), task=TASK | (task or {}), **settings)


def run(file, out="run", **options):
    return dcf.analyze(dcf.run_study(file, out=out, **options))


def stopped(file, calls, out="run", **options):
    with pytest.raises(dcf.RunStopped):
        dcf.run_study(file, out=out, max_calls=calls, **options)
    return dcf.analyze(out)


def groups_asked(folder="run"):
    groups = read_run(Path(folder)).manifest.groups()
    numbers = {case[0]: n for n, group in enumerate(groups, 1) for case in group.cases}
    sent = (line for line in lines(f"{folder}/journal.jsonl") if line["type"] == "attempt")
    return [numbers[line["place"].split("/")[1]] for line in sent]


def store_end(look):
    manifest = read_manifest(Path("run/manifest.json"))
    write_manifest(Path("run"), manifest.model_copy(update={"ended_at_look": look}).sealed())


def test_the_boundaries_spend_the_error_as_the_square_of_the_share():
    shares = (0.2, 0.4, 0.6, 0.8, 1.0)
    assert boundaries(shares, 0.05) == pytest.approx([3.090, 2.714, 2.473, 2.280, 2.114], abs=5e-4)
    first, second = rates_at_looks([11, 21])
    link = np.sqrt(11 / 21)
    both = stats.multivariate_normal(cov=[[1, link], [link, 1]])
    for *rates, total in zip(astuple(first), astuple(second), (0.05, 0.1, 0.01), strict=True):
        z = stats.norm.isf(np.array(rates) / 2)
        assert rates[0] == pytest.approx(total * (11 / 21) ** 2, rel=1e-5)
        assert 1 - both.cdf(z, lower_limit=-z) == pytest.approx(total, abs=5e-5)


@pytest.mark.slow
def test_an_early_end_is_a_finished_run():
    command = ("run-study", on_items(), "--out", "run", "--require", "better")
    done = cli(*command)
    assert EARLY in flat(done.stdout) and "99.44% interval" in flat(done.stdout)
    (study,) = cli_json("analyze", "run")["studies"]
    assert (study["looks"]["planned"], study["looks"]["taken"], study["items"]) == (3, 1, 20)
    assert (study["unfinished"], study["spent"]["calls"], study["left_out"]) == (False, 40, 0)
    before = {path: path.read_bytes() for path in Path("run").glob("*.json*")}
    assert "finished already" in cli(*command).stderr
    assert before == {path: path.read_bytes() for path in before}
    assert "40 of 40 episodes" in cli("verify", "run").stdout
    assert "with looks cannot change" in flat(cli(*command, "--blocks", 2, status=2).stderr)


@pytest.mark.slow
def test_groups_hold_whole_clusters_with_all_their_passes_and_wait_for_their_look():
    file = on_items(planted(old=0.5, new=0.5), 80, {"cluster": "topic", "sample": 70}, blocks=2)
    done = cli("run-study", file, "--out", "run", "--concurrency", 8)
    study, groups = dcf.analyze("run"), read_run(Path("run")).manifest.groups()
    assert (study.looks.taken, study.looks.ended_early, study.items) == (3, False, 70)
    topics = [{int(case[1:]) // 2 for (case,) in group.cases} for group in groups]
    assert sum(map(len, topics)) == study.clusters and np.ptp(list(map(len, topics))) <= 1
    assert max(topics[0]) > min(topics[2])
    assert groups_asked() == sorted(groups_asked()) and len(groups_asked()) == 280
    assert re.findall(r"Look (\d) of (\d)", done.stderr) == [("1", "3"), ("2", "3")]
    assert EARLY not in flat(done.stdout)
    write("out.csv", cli("export", "run").stdout)
    read, own = (each.contrasts[0].intervals for each in (dcf.analyze("out.csv"), study))
    assert read.calibrated == pytest.approx(own.calibrated)
    cli("verify", "run")


def test_every_interval_and_test_is_at_the_level_of_the_last_look():
    conditions = planted(old=0.1, new=0.9, other=0.5)
    study = run(on_items(conditions, contrasts=["new - old", "other - old", "new - other"]))
    alpha = rates_at_looks([20, 40, 60])[study.looks.taken - 1].alpha
    table = dcf.episodes("run").pivot(index="item", columns="condition", values="utility")

    def padded(values, *ends):
        values = np.append(values, ends)
        interval = stats.t.interval(1 - alpha, len(values) - 1, values.mean(), stats.sem(values))
        return pytest.approx(np.clip(interval, *ends))

    assert study.looks.ended_early and {each.alpha for each in study.contrasts} == {alpha}
    assert study.contrasts[1].intervals.calibrated == padded(table.other - table.old, -1, 1)
    assert study.conditions["other"].interval == padded(table.other, 0, 1)
    odd = (table.new - table.old)[[int(item[-1]) % 2 == 1 for item in table.index]]
    assert study.contrasts[0].by_field["odd"]["1"].calibrated == padded(odd, -1, 1)
    assert "95%" not in cli("analyze", "run").stdout


@pytest.mark.parametrize("calls", [25, 40, 55])
@pytest.mark.slow
def test_a_cap_changes_nothing_and_shows_nothing_between_looks(calls):
    file = on_items(planted(old=0.3, new=0.7), share=True)
    part = stopped(file, calls)
    assert (part.unfinished, part.looks.taken, part.items) == (True, calls // 40, calls // 40 * 20)
    assert len(part.contrasts) == calls // 40
    assert "unfinished" in cli("analyze", "run", "--require", "better", status=1).stderr
    cli("verify", "run")
    assert run(file).spent.calls == run(file, "whole").spent.calls == 80
    assert figures("run") == figures("whole")
    cli("verify", "run")


@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_group_changes_nothing(server):
    def answer(seen):
        if len(server.seen) == 55:
            process.kill()
        item = int(re.search(r"q(\d+)", str(seen.body))[1])
        return Say("7" if "Think." in str(seen.body) and item % 3 == 0 else "8")

    server.script, file = answer, on_items({"old": {}, "new": {"instruction": "Think."}})
    flags = ["--model", DIRECT, "--api-base", server.url, "--concurrency", "4"]
    with subprocess.Popen([COMMAND, "run-study", file, "--out", "run", *flags]) as process:
        assert process.wait(60) < 0
    assert dcf.analyze("run").looks.taken == 1
    assert figures(run_on(server, DIRECT, file)) == figures(run_on(server, DIRECT, file, out="all"))
    assert dcf.analyze("run").looks.taken == 2 and len(server.seen) <= 2 * 80 + 4
    cli("verify", "run")


def test_a_kill_just_before_the_look_or_a_lost_file_costs_no_call():
    whole = run(file := on_items())
    store_end(None)
    assert dcf.analyze("run").unfinished
    cli("verify", "run")
    assert run(file) == whole
    Path("run/trajectories.jsonl").unlink()
    assert run(file) == whole


@pytest.mark.parametrize(
    ("new", "ends", "stored", "said"),
    [
        (0, True, 1, "ended at look 1, but by its replies no look so far ends it"),
        (1, False, None, "Look 1 ends the study, but the run holds later episodes"),
        (1, False, 2, "ended at look 2, but by its replies look 1 ends it"),
    ],
)
@pytest.mark.slow
def test_verify_finds_an_end_that_came_too_soon_or_too_late(monkeypatch, new, ends, stored, said):
    monkeypatch.setattr("dcf.api.ends_the_study", lambda run: ends)
    run(on_items(planted(old=0, new=new)))
    store_end(stored)
    assert said in flat(cli("verify", "run", status=1).stderr)


def test_verify_finds_a_call_made_after_the_end(monkeypatch):
    monkeypatch.setattr("dcf.api.ends_the_study", lambda run: False)
    stopped(on_items(), 41)
    assert "though look 1 had ended the study" in flat(cli("verify", "run", status=1).stderr)


@pytest.mark.slow
def test_a_mended_scorer_takes_the_looks_again():
    conditions = {"old": {"simulated": {"accuracy": 0}}}
    conditions["new"] = {"simulated": {"accuracy": 1, "spoil": 0}, "review": True}
    write("score.py", "def score(reply, item):\n    return 0 * (reply == '7')")
    file = on_items(conditions, task={"scorer": "score.py:score"})
    assert stopped(file, 140, allow_code=True).looks.taken == 2
    write("score.py", "def score(reply, item):\n    return 1 * (reply == '7')")
    study = run(file, allow_code=True, allow_deviations=True)
    assert (study.looks.taken, study.unfinished, study.spent.calls) == (1, False, 140)
    assert study.contrasts == run(file, "whole", allow_code=True).contrasts
    cli("verify", "run")
    cli("repair", "run")
    assert figures("run") == figures("whole") and dcf.analyze("run").spent.calls == 140


@pytest.mark.slow
def test_a_repaired_run_takes_its_looks_again():
    whole = run(file := on_items(planted(old=0.3, new=0.7)))
    journal = Path("run/journal.jsonl")
    journal.write_text(journal.read_text().replace('{"type":"call"', '{"type":"lost"', 1))
    cli("repair", "run")
    assert dcf.analyze("run").unfinished
    cli("verify", "run")
    assert run(file).contrasts == whole.contrasts
    cli("verify", "run")


@pytest.mark.parametrize(
    "primary",
    [
        {"compare": "new - old", "metric": "net_score"},
        {"compare": "new - old", "metric": "tokens"},
        {"compare": "new", "at_equal": "calls", "against": ["old", "vote"]},
    ],
)
@pytest.mark.slow
def test_any_primary_ends_a_run_and_its_export_gives_the_same(primary):
    conditions = planted(old=0, new=1, vote=0)
    conditions["new"]["stages"], conditions["vote"]["stages"] = [{"vote": 2}], [{"vote": 3}]
    file = on_items(conditions, 30, contrasts=[primary, "vote - old"], points_per_usd=1, margin=0.1)
    study = run(file)
    assert study.looks.taken == 1 and study.contrasts[0].verdict != "inconclusive"
    write("out.csv", cli("export", "run").stdout)
    again = dcf.analyze("out.csv")
    assert (again.looks, again.unfinished) == (study.looks, False)
    for own, read in zip(study.contrasts, again.contrasts, strict=True):
        assert (own.statement, own.p_value, own.alpha) == (read.statement, read.p_value, read.alpha)
    assert dcf.analyze("out.csv", utility_column="calls").looks == study.looks
    repriced = dcf.analyze("run", price="9000,9000")
    assert (repriced.looks, repriced.unfinished) == (study.looks, False)


@pytest.mark.slow
def test_the_machine_ends_on_equivalence_under_its_guard():
    conditions = {name: {"simulated": {"noise": 3}} for name in ("old", "new")}
    settings = {"contrasts": ["new - old"], "blocks": 30, "looks": 3, "margin": 9}
    study = run(protocol(conditions, environment=small_rig(), **settings))
    (contrast,), rates = study.contrasts, rates_at_looks([10, 20, 30])
    assert (contrast.verdict, study.blocks, study.unfinished) == ("equivalent", 20, False)

    def reach(blocks, rate):
        values = np.array(contrast.differences[:blocks])
        error = np.hypot(stats.sem(values), study.rare_loss / blocks)
        return abs(values.mean()) + stats.t.isf(rate / 2, blocks - 1) * error

    assert reach(20, rates[1].guard) < 9 < reach(10, rates[0].guard)
    assert not re.search("planned end|unfinished", str([contrast.caveats, study.warnings]))
    assert "95%" not in cli("analyze", "run").stdout.split("Where losses")[0]
    write("out.csv", cli("export", "run").stdout)
    assert dcf.analyze("out.csv").contrasts[0].statement == contrast.statement
    cli("verify", "run")


def test_the_sign_flip_test_and_holm_are_held_to_the_level_of_the_look():
    def secondary(wins):
        scores = np.array([[0, 1]] * wins + [[0, 0]] * (12 - wins), float)
        sample = replace(item_sample("ab", {"score": scores}, (0, 1)), rates=ErrorRates(0.005))
        contrast = Contrast(name="b - a", weights={"a": -1, "b": 1})
        return contrast_result(sample, contrast, "secondary", Rules(None, None))

    eight, nine = with_holm([secondary(8), secondary(9)])
    assert (eight.p_value, eight.verdict) == (2**-7, "inconclusive")
    assert (nine.p_holm, nine.verdict, nine.survives_holm) == (2**-7, "better", False)
    assert "does not hold after Holm" in nine.caveats[0]


def test_a_fragile_verdict_ends_no_study():
    sample = Sample(("a", "b"), {"score": np.array([[0, 1.0], [0, 1.1]] * 5)})
    contrast = Contrast(name="b - a", weights={"a": -1, "b": 1})
    results = [contrast_result(sample, contrast, "primary", Rules(1, loss)) for loss in (1, 20)]
    assert [(r.verdict, is_settled(r)) for r in results] == [("better", True), ("better", False)]


def test_looks_that_cannot_hold_are_refused_before_any_call(server):
    def refusal(file, *flags):
        return flat(cli("run-study", file, "--out", "run", *flags, status=2).stderr)

    assert "Name it under `contrasts`" in refusal(on_items(contrasts=[]))
    assert "30 items, and there are 29" in refusal(on_items(count=29))
    assert "write `looks: 2`" in flat(cli("validate", on_items(count=29), status=2).stderr)
    assert "30 clusters, and there are 20" in refusal(on_items(None, 40, {"cluster": "topic"}))
    assert "20 blocks, and there are 10" in refusal("explicit-falsification", "--set", "looks=2")
    file = on_items(contrasts=[{"compare": "new - old", "metric": "usd"}])
    with pytest.raises(dcf.InputError, match="needs the price"):
        dcf.run_study(file, "openai/unpriced", api_base=server.url, out="run")
    assert not server.seen and not Path("run").exists()


@pytest.mark.slow
def test_runs_that_ended_at_different_looks_are_compared_on_their_first_groups():
    command = ("sweep", on_items(planted(old=0.2, new=0.2)), "--out", "sweep")
    command += ("--vary", "conditions.new.simulated.accuracy=0.2,1")
    result = cli_json(*command)
    assert [study["looks"]["taken"] for study in result["studies"]] == [3, 1]
    (test,), folders = result["heterogeneity"], sorted(Path("sweep").glob("*/"))
    first = read_run(folders[0]).manifest.groups()[0].cases
    tables = (dcf.episodes(each).set_index(["condition", "item"]).utility for each in folders)
    gains = [(t["new"] - t["old"])[[item for (item,) in first]] for t in tables]
    assert test["p_value"] == pytest.approx(stats.ttest_rel(*gains).pvalue)
    shown = flat(cli("compare", "sweep").stdout)
    assert "95%" not in shown and "At look 1 of 3" in shown and "At look 3 of 3" in shown


@pytest.mark.slow
def test_power_and_a_dry_run_give_the_largest_and_the_expected_cost():
    file = on_items(planted(old=0.3, new=0.7))
    (dry,) = cli_json("run-study", file, "--dry-run")["dry_runs"]
    assert (dry["looks"]["episodes"], dry["forecasts"]["typical"]["calls"]) == ([40, 80, 120], 120)
    run(file)
    command = ("power", "run", "--effect", 0.1, "--price", "1,1")
    (looked,), (fixed,) = (cli_json(*command, *more)["needs"] for more in ((), ("--looks", 1)))
    assert looked["expected_calls"] < fixed["calls"] < looked["calls"] == 2 * looked["items"]
    assert looked["expected_usd"] == pytest.approx(looked["usd"] * looked["expected_share"])
    assert "Expected, with 3 looks" in cli(*command).stdout and fixed["expected_usd"] is None
    (reach,) = cli_json("power", "run", "--items", looked["items"])["reaches"]
    assert reach["smallest_effect"] == pytest.approx(0.1, rel=0.02)
    assert cli_json("power", "--sd", 0.1, "--effect", 5, "--looks", 4)["needs"][0]["blocks"] == 40


def test_power_with_looks_is_that_of_the_boundaries():
    z, shares = np.array(boundaries((0.5, 1.0), 0.05)), np.array([0.5, 1])
    law = stats.multivariate_normal(2.5 * np.sqrt(shares), [[1, 0.5**0.5], [0.5**0.5, 1]])
    design = Design(100, None, None, looks=2)
    power, at_first = 1 - law.cdf(z), stats.norm.sf(z[0] - law.mean[0])
    assert design.power("detect", 2.5, 10_000) == pytest.approx(power, abs=0.01)
    assert design.share_played("detect", 2.5, 10_000) == pytest.approx(1 - at_first / 2, abs=0.01)


@pytest.mark.slow
def test_sharing_warns_where_few_units_part(server):
    conditions = {"old": {}, "new": {"review": {"when": "question == 'Item q0?'"}}}
    server.script = lambda seen: Say("8" if seen.replies_so_far else "7")
    for margin, is_warned in ((0.11, True), (0.2, False)):
        file = on_items(conditions, 40, looks=1, share=True, margin=margin)
        (contrast,) = dcf.analyze(run_on(server, DIRECT, file, out=f"run{margin}")).contrasts
        assert (contrast.parting.parted, contrast.verdict) == (1, "equivalent")
        assert any("exact bound" in text for text in contrast.caveats) == is_warned
    review = {"when": "kind == 'TEST' and operations | length == 1"}
    conditions = {"old": {}, "new": {"review": review}}
    settings = {"contrasts": ["new - old"], "blocks": 10, "share": True}
    file = protocol(conditions, environment=small_rig(), **settings)
    (contrast,) = run(file, overrides={"simulated.noise": 20}).contrasts
    assert any("Go by the guarded one" in text for text in contrast.caveats)


@pytest.mark.slow
def test_the_report_and_its_methods_name_the_looks():
    run(on_items())
    stopped(on_items(), 5, "begun")
    cli("report", "run", "begun", "--out", "report.html")
    text = flat(Path("report.html").read_text())
    assert "played in 3 groups, in a seeded random order" in text
    assert "rest on a 99.44% Student" in text and "p &lt; 0.00556" in text
    assert "At look 1 of 3, after 20 of 60 items" in text


@pytest.mark.slow
def test_an_agents_deferred_episodes_are_played_before_the_look():
    write(
        "agent.py",
        """
        import os, sys
        if not os.path.exists(mark := sys.argv[1] + ".began"):
            open(mark, "w").close()
            sys.exit(1)
        print(7 if sys.argv[1] == "new" else 8)
        """,
    )
    agents = {
        n: {"agent": {"command": [sys.executable, "-S", "agent.py", n]}} for n in ("old", "new")
    }
    study = run(on_items(agents, 30, looks=2), allow_code=True, concurrency=1)
    assert (study.looks.taken, study.trajectories, study.unfinished) == (1, 30, False)
    assert study.conditions["new"].traffic.failures.count == 1
    cli("verify", "run")
