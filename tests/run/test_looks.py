"""Looks: where a run ends, at what level it is judged, and what it meets on the way."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, cli, cli_json, figures, flat, lines, protocol, run_on, small_rig, write
from loopback import DIRECT, Say
from result_files import by_the_rule
from scipy import stats

import dcf
from dcf.stats.looks import alphas_at_looks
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
    z = stats.norm.isf(np.array(alphas_at_looks([1, 2, 3, 4, 5])) / 2)
    assert z == pytest.approx([3.090, 2.714, 2.473, 2.280, 2.114], abs=5e-4)
    alphas = np.array(alphas_at_looks([11, 21]))
    link = np.sqrt(11 / 21)
    both = stats.multivariate_normal(cov=[[1, link], [link, 1]])
    z = stats.norm.isf(alphas / 2)
    assert alphas[0] == pytest.approx(0.05 * (11 / 21) ** 2, rel=1e-5)
    assert 1 - both.cdf(z, lower_limit=-z) == pytest.approx(0.05, abs=5e-5)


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
    alpha = alphas_at_looks([20, 40, 60])[study.looks.taken - 1]
    table = dcf.episodes("run").pivot(index="item", columns="condition", values="utility")

    def within(values, *ends, family=1):
        interval = by_the_rule(values, *ends, alpha=alpha / family).expected
        return pytest.approx(np.clip(interval, *ends))

    assert study.looks.ended_early and {each.alpha for each in study.contrasts} == {alpha}
    assert study.contrasts[1].intervals.calibrated == within(
        table.other - table.old, -1, 1, family=2
    )
    assert study.conditions["other"].interval == within(table.other, 0, 1)
    odd = (table.new - table.old)[[int(item[-1]) % 2 == 1 for item in table.index]]
    assert study.contrasts[0].by_field["odd"]["1"].calibrated == within(odd, -1, 1)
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
    size = 300 if primary.get("metric") == "tokens" else 45
    file = on_items(
        conditions, size, contrasts=[primary, "vote - old"], points_per_usd=1, margin=0.1
    )
    study = run(file)
    assert study.looks.ended_early and study.contrasts[0].verdict != "inconclusive"
    write("out.csv", cli("export", "run").stdout)
    again = dcf.analyze("out.csv")
    assert (again.looks, again.unfinished) == (study.looks, False)
    for own, read in zip(study.contrasts, again.contrasts, strict=True):
        assert (own.statement, own.p_value, own.alpha) == (read.statement, read.p_value, read.alpha)
    assert dcf.analyze("out.csv", utility_column="calls").looks == study.looks
    repriced = dcf.analyze("run", price="9000,9000")
    assert (repriced.looks, repriced.unfinished) == (study.looks, False)


@pytest.mark.slow
def test_the_machine_ends_on_equivalence():
    conditions = {name: {"simulated": {"noise": 3}} for name in ("old", "new")}
    settings = {"contrasts": ["new - old"], "blocks": 30, "looks": 3, "margin": 9}
    study = run(protocol(conditions, environment=small_rig(), **settings))
    (contrast,), alphas = study.contrasts, alphas_at_looks([10, 20, 30])
    assert (contrast.verdict, study.blocks, study.unfinished) == ("equivalent", 20, False)
    first, second = (
        by_the_rule(contrast.differences[:blocks], loss=study.rare_loss, alpha=alpha)
        for blocks, alpha in zip((10, 20), alphas, strict=False)
    )
    assert contrast.intervals.calibrated == second and max(map(abs, first.expected)) > 9
    assert not re.search("planned end|unfinished", str([contrast.caveats, study.warnings]))
    assert "95%" not in cli("analyze", "run").stdout
    write("out.csv", cli("export", "run").stdout)
    assert dcf.analyze("out.csv").contrasts[0].statement == contrast.statement
    cli("verify", "run")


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
    at_p = by_the_rule(gains[1] - gains[0], -2, 2, alpha=test["p_value"]).expected
    assert min(map(abs, at_p)) == pytest.approx(0, abs=1e-9)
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


@pytest.mark.slow
def test_the_report_and_its_methods_name_the_looks():
    run(on_items())
    stopped(on_items(), 5, "begun")
    cli("report", "run", "begun", "--out", "report.html")
    text = flat(Path("report.html").read_text())
    assert "played in 3 groups, in a seeded random order" in text
    assert "rest on a 99.44% Student" in text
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
