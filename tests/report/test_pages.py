"""What the HTML report says: prompts, several runs, files' items, methods, units and the key."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from agent_studies import agents, echo
from browsing import PHONE, expect
from helpers import ROOT, cli, cli_json, flat, protocol, small_rig, write
from long_agents import HOSTILE
from loopback import DIRECT
from result_files import table

import dcf
from dcf.report.pages.design import condition_differences
from dcf.store.folder import read_run

STAGES = {
    "direct": {},
    "reviewed": {"review": {"reviewer": "self", "instruction": "Think again."}},
    "vote-3": {"stages": [{"vote": 3}]},
    "best-4": {"stages": [{"best_of": 4}]},
    "vote-then-best": {"stages": [{"vote": 4}, {"best_of": 2}]},
    "debate": {"stages": [{"debate": {"agents": 3, "rounds": 2}}]},
    "planned": {"stages": ["plan", {"vote": 3}]},
}


def on_items(conditions, count=24, task=None, **settings):
    rows = (json.dumps({"q": f"Item {n}.", "a": n, "topic": n % 20}) for n in range(count))
    items = write("items.jsonl", "\n".join(rows))
    usual = {"items": items, "prompt": "{{ q }}", "target": "a", "scorer": "number"}
    return protocol(conditions, task=usual | (task or {}), **settings)


def differences(text):
    """What the command prints under each "How X differs", by X."""
    names, bodies = (re.split(r"How (\S+) differs from \S+", text)[n::2] for n in (1, 2))
    return dict(zip(names, map(flat, bodies), strict=True))


@pytest.mark.parametrize("is_machine", [True, False])
@pytest.mark.slow
def test_an_unmarked_difference_was_sent_to_that_condition_and_not_to_the_other(is_machine):
    file = protocol(STAGES, environment=small_rig()) if is_machine else on_items(STAGES, 4)
    noise = {"simulated.noise": 30} if is_machine else {"simulated.accuracy": 0.3}
    run = read_run(dcf.run_study(file, overrides=noise))
    sent = {name: set() for name in STAGES}
    for episode in run.trajectories:
        for place in episode.calls:
            for message in run.journal.request(place)["messages"]:
                sent[episode.condition].update(message["content"].split("\n"))
    added = {name: set() for name in STAGES}
    for line in condition_differences(run.manifest):
        assert line.style != "removed"  # A stage only adds to what is sent.
        if line.style == "heading":
            name = line.text.split()[1]
        elif line.style == "added" and not line.text.endswith("[made up]"):
            added[name].add(line.text[2:])
    assert [name for name in STAGES if not added[name]] == ["direct", "vote-3"]
    for name, lines in added.items():
        assert lines <= sent[name]
        assert not lines or lines - sent["direct"]
        assert not {"900001", "900002"} & lines  # The answers of a rehearsal.


def test_conditions_with_the_same_wording_differ_in_no_line():
    conditions = {f"best-{n}": {"stages": [{"best_of": n}]} for n in range(2, 8)}
    shown = differences(cli("validate", protocol(conditions)).stdout)
    assert len(shown) == 5
    for text in shown.values():
        assert "The same prompts, sampled" in text and "Candidate" not in text


@pytest.mark.parametrize("name", ["integrated-consequences", "evidence-ladder"])
def test_what_both_reviews_say_is_no_difference(name):
    shown = differences(cli("validate", name).stdout)
    assert "PUMP would give under each mechanism: [made up]" in next(iter(shown.values()))
    assert not re.search("provisional|Review it", " ".join(shown.values()))


def test_what_a_users_code_sends_is_not_made_up():
    shutil.copy(ROOT / "examples/own-stage/escalate.py", ".")
    conditions = {"direct": {}, "cascade": {"stages": [{"escalate": {"calls": 4}}]}}
    file = protocol(conditions, extensions={"escalate": "escalate.py:escalate"})
    text = differences(cli("validate", file).stdout)["cascade"]
    assert "escalate are not shown" in text and "sampled" not in text and "+" not in text


@pytest.mark.slow
def test_a_dry_run_shows_the_same_moves_for_every_condition_and_marks_them():
    prompts = cli_json("run-study", "equal-spend", "--dry-run")["dry_runs"][0]["prompts"]
    assert prompts["vote-3"] == prompts["vote-6"] == prompts["direct"]
    for text in prompts.values():
        (reading,) = re.findall("You ran .*", text)
        assert reading == "You ran PUMP. Reading: pressure = 1. Spent so far: 3."
    shown = cli("run-study", "equal-spend", "--dry-run").stdout
    assert shown.count(f"{reading} [made up]") == len(prompts)
    assert "Make your first decision.\n" in shown


@pytest.mark.slow
def test_a_vote_has_the_same_prompts(browse):
    cli("report", dcf.run_study("equal-spend", blocks=1))
    page = browse()
    shown = differences(page.locator(".differences").inner_text())
    assert shown["vote-3"].endswith(
        "The same prompts, sampled three times where direct samples once."
    )
    assert "Operator 1: TEST PUMP [made up]" in shown["debate"]
    expect(page.get_by_text("A line marked [made up] depends")).to_be_visible()


def first_cells(page, selector):
    return page.locator(f"{selector} tbody th").all_inner_texts()


@pytest.mark.slow
@pytest.mark.parametrize("command", [["benchmark"], ["sweep", "benchmark"]])
def test_a_folder_of_benchmarks_has_one_ranking(browse, command):
    cli(*command, "--model", "sim/random", "--model", "sim/optimal", "--out", "all")
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("benchmark", "sim/noisy", out="all/begun", max_calls=3)
    cli("report", "all")
    page = browse()
    expect(page.locator(".leaderboard")).to_have_count(1)
    ranked = [name for name in first_cells(page, ".leaderboard") if "baseline" not in name]
    assert ranked == ["sim/optimal (simulated)", "sim/random (simulated)"]
    expect(page.locator(".leaderboard")).to_contain_text("sim/noisy (simulated): not ranked")


@pytest.mark.slow
def test_only_runs_on_the_same_items_are_ranked_together(browse):
    file = on_items({"only": {}}, task={"sample": 12})
    cli("sweep", file, "--vary", "simulated.accuracy=0,1", "--out", "same")
    cli("sweep", file, "--vary", "task.seed=7,8", "--out", "drawn")
    cli("report", "same", "drawn")
    page = browse()
    assert first_cells(page, ".leaderboard") == [
        f"sim/noisy (simulated) simulated.accuracy = {share}" for share in (1, 0)
    ]
    expect(page.locator(".leaderboard")).not_to_contain_text("Deviation")


@pytest.mark.slow
def test_a_sweeps_effects_share_an_axis_and_are_those_of_compare(browse):
    conditions = {"a": {"simulated": {"accuracy": 0.4}}, "b": {"review": True}}
    file = on_items(conditions, contrasts=["b - a", {"compare": "b - a", "metric": "tokens"}])
    cli("sweep", file, "--vary", "simulated.mend=0,0.5,1", "--out", "all")
    dcf.run_study(file, out="all/other", overrides={"conditions.b.instruction": "Be brief."})
    comparison = dcf.compare("all")
    write("all/table.csv", cli("compare", "all", "--format", "csv", "--figures", "all/f").stdout)
    cli("report", "all", "--out", "all/report.html")
    told = cli("report", *sorted(Path("all").glob("[!.]*")), "--figures", "figures").stderr
    assert re.findall(r"Left out all/(\S+)\.", told) == ["f", "report.html", "table.csv"]
    assert Path("report.html").read_text() == Path("all/report.html").read_text()
    assert Path("figures/effects-1.png").exists()
    scores, tokens = browse().locator(".effects").all()
    expect(scores.locator("svg")).to_contain_text("Difference, in percentage points")
    expect(tokens.locator("svg")).to_contain_text("Difference, in tokens an episode")
    swept = [s for s, run in zip(comparison.studies, comparison.runs, strict=True) if run.varied]
    rows = scores.locator("tbody tr")
    expect(rows).to_have_count(3)
    for row, study in zip(rows.all(), sorted(swept, key=lambda s: s.source), strict=True):
        contrast = study.contrasts[0]
        low, high = (f"{100 * end:+.1f}" for end in contrast.intervals.calibrated)
        figures = [f"{100 * contrast.estimate:+.1f} pp", f"[{low} pp, {high} pp]"]
        assert row.locator("td").first.inner_text().split("\n")[:2] == figures
    test = comparison.heterogeneity[0]
    expect(scores.locator("svg")).to_contain_text(f"across runs: p = {test.p_value:.3f}, 3 runs")
    expect(rows.first).to_contain_text(f"p = {test.p_value:.3f} 3 runs")
    expect(scores).to_contain_text(test.statement)
    scores.page.set_viewport_size(PHONE)
    assert scores.locator(".scroll").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    expect(scores.locator("thead")).to_be_hidden()


def test_a_bad_file_that_was_named_on_purpose_is_still_refused():
    dcf.run_study(protocol(environment=small_rig()), out="run")
    assert "no column" in cli("report", "run", write("bad.csv", "a,b\n1,2"), status=2).stderr


def listed_items(page):
    return [flat(text) for text in page.locator(".file-items tbody tr").all_inner_texts()]


@pytest.mark.slow
def test_files_show_their_items_with_repeats_and_clusters(browse):
    scores = {"old": ["11", "00", "10", "11"], "new": ["01", "11", "01", "00"]}
    for name, own in scores.items():
        rows = [
            {"id": item, "epoch": n, "topic": f"t{k // 2}", "question": f"Q{k}?", "score": int(s)}
            for k, item in enumerate(["a", "b", "c", "<b>d</b>"])
            for n, s in enumerate(own[k])
        ]
        rows[0]["question"] = HOSTILE
        write(f"{name}.jsonl", "\n".join(map(json.dumps, rows[:: 1 if name == "old" else -1])))
    cli("report", "old.jsonl", "new.jsonl", "--cluster-column", "topic")
    page, question = browse(), HOSTILE.replace("\x1b", "\\x1b")
    expect(page.locator(".file-items [role=status]")).to_have_text("4 of 4 items")
    assert listed_items(page) == [
        "<b>d</b> t1 Q3? 1 (1, 1) 0 (0, 0) -1 lost",
        f"a t0 {question} 1 (1, 1) 0.5 (1, 0) -0.5 lost",
        "b t0 Q1? 0 (0, 0) 1 (1, 1) +1 won",
        "c t1 Q2? 0.5 (1, 0) 0.5 (1, 0) 0 tied",
    ]
    expect(page.locator("img")).to_have_count(0)
    cli("report", "old.jsonl", "new.jsonl", "--lower-is-better")
    page.reload()
    expect(page.locator(".file-items tbody tr")).to_have_count(4)
    page.get_by_role("link", name="1 lost").click()
    assert listed_items(page) == ["b Q1? 0 (0, 0) 1 (1, 1) +1 lost"]


@pytest.mark.slow
def test_an_item_is_found_among_30_000(browse):
    old, new = np.random.default_rng(0).integers(0, 2, (2, 30_000))
    files = [table("id,score", enumerate(own), f"{n}.csv") for n, own in enumerate((old, new))]
    cli("report", *files, dcf.run_study(protocol(environment=small_rig())))
    page, won = browse(), np.flatnonzero(new > old)
    status = page.locator(".file-items [role=status]")
    expect(status).to_have_text("30,000 of 30,000 items")
    page.get_by_role("link", name=f"{len(won):,} won").click()
    expect(status).to_have_text(f"{len(won):,} of 30,000 items")
    expect(status).to_be_in_viewport()
    page.locator(".file-items button").click()
    assert first_cells(page, ".file-items") == list(map(str, won[:50]))
    page.locator(".file-items").get_by_label("Search").fill(str(won[-1]))
    assert listed_items(page) == [f"{won[-1]} 0 1 +1 won"]


def at_equal_spend(server):
    return [dcf.run_study("equal-spend", blocks=2, overrides={"environment": small_rig()})]


def with_an_aid(server):
    return [dcf.run_study("integrated-consequences", "sim/optimal", blocks=2)]


def with_looks_and_clusters(server):
    conditions = {"a": {"simulated": {"accuracy": 0}}, "b": {"simulated": {"accuracy": 1}}}
    task = {"cluster": "topic"}
    return [dcf.run_study(on_items(conditions, task=task, looks=2, contrasts=["b - a"]))]


def with_agents_that_share_and_reuse(server):
    server.script = echo
    agent = {"agent": {"command": ["python", "-S", "agent.py"]}}
    file = agents("print(ask())", conditions={"once": agent, "twice": agent | {"review": True}})
    settings = {"share": True, "contrasts": ["twice - once"]}
    options = {"api_base": server.url, "allow_code": True, "price": "1,2", "overrides": settings}
    first = dcf.run_study(file, DIRECT, out="first", **options)
    return [dcf.run_study(file, DIRECT, out="second", reuse=first, **options)]


def in_workspaces(server):
    cli("init", "--workspace")
    write("tasks.jsonl", "\n".join(Path("tasks.jsonl").read_text().splitlines()[:2]))
    return [dcf.run_study("study.yaml", allow_code=True)]


def of_files(server):
    scores = {"old": [1, 2, 4, 3, 5, ""], "new": [2, 4, 4, 5, 5, 1], "third": [1, 1, 3, 3, 2, 2]}
    files = [table("id,score", enumerate(own), f"{name}.csv") for name, own in scores.items()]
    return [*files, "--drop-missing", "--range", "1,5"]


JARGON = (
    "aid|baseline|block|Bonferroni|bracket|break-even|calibrated|ceiling|cluster|contrast|delivery|"
    "draft|exploratory|forfeit|fragile|guarded|guessed|Holm|information gain|invocation|jackknife|"
    "McNemar|mixture|never-test|padding|percentile|pp|prior|protocol|provider fault|regret|"
    "resampling|reused|rival|scorer|score units|secondary|seed|served|sharing|sign-flip|spend|stage"
)
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].map((text) =>
    parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""
CUT_OFF_TEXT = """() => [...document.querySelectorAll("svg text")].filter((text) => {
    const [own, frame] = [text, text.ownerSVGElement].map((each) => each.getBoundingClientRect());
    return own.left < frame.left - 1 || own.right > frame.right + 1;
}).map((text) => text.textContent)"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "unit", "in_methods", "on_page"),
    [
        (at_equal_spend, "points", "vote-4, vote-5 and vote-6 shared", "Shared calls"),
        (
            with_an_aid,
            "points",
            "the number of blocks was 2",
            "with --set environment=hard-benchmark.",
        ),
        (with_looks_and_clusters, "pp]", "played in 2 groups", "the study ended"),
        (with_agents_that_share_and_reuse, "pp]", "from earlier runs", "units that parted"),
        (in_workspaces, "pp]", "the check was: python check.py", "Sharing saved"),
        (of_files, "score units", "old, new and third. ", "are not listed"),
    ],
)
def test_a_stranger_can_read_and_quote_it(browse, server, sources, unit, in_methods, on_page):
    cli("report", *sources(server))
    page = browse()
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    methods = page.locator(".methods").inner_text()
    assert in_methods in methods
    unquoted = re.sub("“.*?”", "", methods)
    assert not re.search(r"\b(Try|Give|Use|Consider|Check|Run|Add|Set)\b|--|\w_\w", unquoted)
    assert not re.search(r"\band [\w-]+ and [\w-]+ and\b", methods)
    assert unit in page.locator(".summary .interval").inner_text()
    assert not re.search(r"above [-+][\d.]+\.( |$)", page.locator(".grounds").inner_text())
    text = flat(" ".join(page.locator(".summary, article").all_inner_texts()))
    assert on_page in text and "`" not in text
    key = " ".join(page.locator("#terms dt").all_inner_texts()).lower()
    prompts = page.locator(".differences, article pre").all_inner_texts()
    for prompt in prompts:
        text = text.replace(flat(prompt), "")
    used = {term.lower() for term in re.findall(rf"\b({JARGON})s?\b", text, re.I)}
    assert len(used) > 4 and not {term for term in used if term not in key}
    assert page.evaluate(SMALLEST_TEXT) >= 12
    assert not page.evaluate(CUT_OFF_TEXT)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_dry_runs_json_holds_the_prompts_as_they_are_sent():
    assert "[made up]" in cli("run-study", "benchmark", "--dry-run").stdout
    assert "[made up]" not in json.dumps(cli_json("run-study", "benchmark", "--dry-run"))


@pytest.mark.slow
def test_back_keeps_the_focus_in_a_report_on_files(browse):
    rows = "".join(f"{n},a,{n % 2}\n{n},b,{n % 3 // 2}\n" for n in range(12))
    cli("report", write("scores.csv", f"item,condition,score\n{rows}"))
    page = browse()
    lost = page.locator(".summary").get_by_role("link", name="lost").first
    lost.press("Enter")
    page.go_back()
    expect(lost).to_be_focused()
