"""What a reader of the report sets out to do, in a real browser."""

import csv
import io
import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from browsing import expect, in_firefox
from helpers import cli, protocol, write
from judged_studies import JUDGE, judged, play, scripted

import dcf

pytestmark = pytest.mark.slow
TASK = {"items": "items.jsonl", "prompt": "{{ q }}", "target": "a", "scorer": "number"}
CONDITIONS = {
    "plain": {},
    "critique": {"stages": [{"review": {"instruction": "Check it.", "when": "q < 'Item 3'"}}]},
    "debate": {"stages": [{"debate": {"rounds": 2}}]},
    "vote": {"stages": [{"vote": 11}]},
}
CONTRASTS = [
    "critique - plain",
    {"compare": "debate", "at_equal": "calls", "against": ["plain", "vote"]},
]


def staged(**settings):
    write("items.jsonl", "\n".join(json.dumps({"q": f"Item {n}", "a": n}) for n in range(60)))
    planted = {"simulated": {"accuracy": 0.4, "mend": 0.9, "spoil": 0.3}}
    usual = {"task": TASK, "contrasts": CONTRASTS, "share": True, "defaults": planted}
    dcf.run_study(protocol(CONDITIONS, **usual | settings), out="run")
    cli("report", "run")
    return dcf.analyze("run")


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    """The report of four conditions that share their calls, and its study."""
    with chdir(tmp_path_factory.mktemp("four")):
        study = staged()
        return Path("report.html").resolve(), study


def test_the_methods_describe_the_conditions_the_controls_and_the_contrasts(browse, four):
    methods = browse(report=four[0]).locator(".methods").inner_text()
    for words in (
        "The condition plain had nothing added.",
        "critique had a review of each draft (instruction “Check it.”",
        "debate had a debate of 3 agents over 2 rounds",
        "vote had a plurality vote of 11 samples.",
        "primary contrast was the mean score of critique less that of plain.",
        "less that of its best rival among plain and vote at equal calls.",
    ):
        assert words in methods
    assert methods.count("interval from") == 1 and "The interval was" not in methods


def test_next_shows_the_episode_that_matched(browse, four):
    page = browse(report=four[0])
    page.select_option("select[name=in]", "prompts")
    page.fill("input[name=search]", "Check it.")
    page.click("#row-0")
    page.check("#side-vote")
    page.uncheck("#side-critique")
    page.click("#to-Next")
    expect(page.locator("#side-critique")).to_be_checked()
    expect(page.locator("#unit mark").first).to_be_attached()
    page.check("#side-debate")
    page.click("#to-Next")
    expect(page.locator("#side-debate")).to_be_checked()


def test_a_chosen_condition_parts_as_often_as_the_summary_says(browse, four):
    parted = four[1].contrasts[0].parting.parted
    assert 0 < parted < 60
    page = browse(report=four[0])
    expect(page.locator(".summary")).to_contain_text(f"parted in {parted} of 60")
    page.select_option("select[name=condition]", "critique")
    page.check("input[name=parted]")
    expect(page.locator("#count")).to_have_text(
        f"{parted} of 60 episodes of critique; parting from plain"
    )


@pytest.mark.parametrize("passes", [1, 2])
def test_the_items_won_and_lost_lead_to_those_items(browse, passes):
    contrast = staged(blocks=passes).contrasts[0]
    scores = dcf.episodes("run").pivot_table("utility", "item", "condition")
    page = browse()
    for outcome, count, sign in (("won", contrast.wins, 1), ("lost", contrast.losses, -1)):
        page.locator(".summary").get_by_role("link", name=f"{count} {outcome}").click()
        expect(page.locator("#count")).to_contain_text(f"{count} item")
        units = page.locator("#rows th").all_inner_texts()
        gains = sign * (scores.critique - scores.plain)
        assert count and {unit.split("/")[1] for unit in units} <= set(gains.index[gains > 0])
        assert len(units) == min(25, count * passes)


def test_a_move_is_found_as_it_is_shown(browse):
    cli("report", dcf.run_study("benchmark", "sim/optimal", out="run"))
    moves = dcf.decisions("run")
    chosen = moves[moves.operations.str.count(" ") == 1].operations.iloc[0]
    expected = moves[moves.operations.str.startswith(chosen, na=False)]
    page = browse(f"#episodes?search=TEST {chosen}")
    episodes = len(expected.drop_duplicates(["block", "configuration", "world"]))
    expect(page.locator("#count")).to_contain_text(f"{episodes} of ")
    page.click("#row-0")
    expect(page.locator("#outcome mark").first).to_have_text(f"TEST {chosen}")


@pytest.mark.parametrize("with_a_run", [False, True])
def test_the_filters_of_two_files_are_kept_in_the_address(browse, with_a_run):
    for name, step in (("one", 3), ("two", 4)):
        rows = (f"q{n},old,{n % 2}\nq{n},new,{int(n % step > 0)}\n" for n in range(24))
        write(f"{name}.csv", "id,condition,score\n" + "".join(rows))
    cli("report", "one.csv", "two.csv", *([dcf.run_study("benchmark")] * with_a_run))
    page = browse()
    one, two = page.locator(".file-items").all()
    page.locator(".summary", has_text="one.csv").get_by_role("link", name="4 lost").click()
    expect(one).to_be_in_viewport()
    two.locator("select[name=outcome]").select_option("won")
    two.locator("input").fill("q1")
    page.reload()
    expect(one.get_by_role("status")).to_have_text("4 of 24 items")
    expect(two.get_by_role("status")).to_have_text("3 of 24 items")
    expect(two.locator("input")).to_have_value("q1")


def test_at_equal_spend_the_headline_is_one_sentence(browse):
    staged(contrasts=CONTRASTS[::-1])
    expect(browse().locator(".verdict")).to_have_text(
        "debate is better than a mixture of plain and vote at equal calls on new tasks like these."
    )


def test_how_a_debate_differs_is_told_once_with_its_size(browse):
    cli("report", dcf.run_study("equal-spend", blocks=1))
    differences = browse().locator(".differences").inner_text()
    assert "debate (agents 2, rounds 1)" in differences
    assert differences.count("Weigh their decisions against yours") == 1


def test_a_leaderboard_leads_to_its_studies(browse):
    cli("benchmark", "--model", "sim/optimal", "--model", "sim/random", "--blocks", 1, "--out", "b")
    cli("report", "b")
    page = browse()
    board = page.locator(".leaderboard")
    assert "--" not in board.inner_text()
    board.get_by_role("link", name="sim/random").click()
    expect(page.locator("article", has_text="benchmark on sim/random")).to_be_in_viewport()


def test_the_reported_figures_stand_beside_ours(browse):
    names = ("explicit-falsification", "integrated-consequences")
    cli("sweep", *names, "--blocks", 2, "--out", "both")
    cli("report", "both")
    page = browse()
    expect(page.locator(".reported tbody tr")).to_contain_text(["-1.45", "delivery 170 of 180"])
    expect(page.locator(".summary").first).to_contain_text("The true effect is zero")


def test_outcomes_preferences_and_labels_are_shown(browse, server):
    server.script = scripted(
        lambda item, name, _: f"{name} {'good' if name == 'new' and item % 4 else 'poor'}: 7",
        lambda text: "good" in text,
        lambda one, two: 1 if "good" in one else 2 if "good" in two else "tie",
    )
    task = {"scorer": "number", "target": "a", "outcomes": {"kind": JUDGE}, "preference": True}
    contrasts = [{"compare": "new - old", "metric": each} for each in ("preference", "kind")]
    play(server, judged(task, contrasts))
    sheet = cli("export", "run", "--table", "labels", "--metric", "kind", "--sample", 20).stdout
    labels = (
        f"{r['id']},{int('good' in r['answer'])}\n" for r in csv.DictReader(io.StringIO(sheet))
    )
    cli("report", "run", "--labels", write("labels.csv", "id,label\n" + "".join(labels)))
    page = browse()
    expect(page.locator("table", has_text="Outcomes")).to_contain_text("kind, by the labels")
    expect(page.locator("main")).to_contain_text("agrees with 40 of 40 labels")
    expect(page.locator(".summary")).to_contain_text("The win rate of new is 87.5%")
    table = page.locator("table", has_text="Secondary contrast: new - old (kind)")
    table.locator("tr", has_text="items won").get_by_role("link", name="30").click()
    expect(page.locator("#count")).to_have_text("30 items, in 30 episodes of new")
    page.click("#row-0")
    expect(page.locator("#outcome")).to_contain_text("kind 1; beats old")


IN_FIREFOX = """(async () => {
  const shown = async (selector) => {
    while (!document.querySelector(selector)) await new Promise((go) => setTimeout(go, 20));
    return document.querySelector(selector);
  };
  await shown("#row-0");
  const count = (await shown("#count")).textContent;
  (await shown(".summary a")).click();
  (await shown("#row-0")).click();
  return `${count}: ${(await shown("#outcome")).textContent}`;
})()"""


def test_the_report_works_in_firefox(four):
    assert re.match(r"240 episodes: .*Stage review \(mended\)", in_firefox(four[0], IN_FIREFOX))
