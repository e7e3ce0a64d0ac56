"""The HTML report, in a real browser."""

import os
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from browsing import ILLEGIBLE, PHONE, expect
from helpers import ROOT, cli, protocol, small_rig
from long_agents import HOSTILE, long_run
from loopback import Server, decision

import dcf

SHOWN = HOSTILE.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    report = tmp_path_factory.mktemp("recorded") / "report.html"
    cli("report", *sorted(ROOT.glob("runs/recorded/*/")), "--out", report)
    return report


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """Seven conditions, among them a debate."""
    folder = tmp_path_factory.mktemp("staged")
    run = dcf.run_study("equal-spend", blocks=1, out=folder / "run")
    cli("report", run, "--out", folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """Three conditions of 50 calls, which share their first 10 and their first 40."""
    with chdir(tmp_path_factory.mktemp("agents")), Server() as server:
        long_run(server, 2, 50, {"plain": 0, "early": 10, "late": 40}, share=True)
        server.shutdown()
        cli("report", "run")
        return Path("report.html").resolve()


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 664)])
@pytest.mark.slow
def test_the_first_screen_has_every_study(browse, recorded, width, height):
    page = browse(report=recorded)
    page.set_viewport_size({"width": width, "height": height})
    rows = page.locator(".overview a")
    expect(rows).to_have_count(6)
    expect(rows.last).to_be_in_viewport(ratio=0.99)
    expect(rows.last).to_contain_text("inconclusive +3.29 [-7.13, +13.55] points 2 caveats")
    expect(page.locator(".warning", has_text="replies were capped at 256 tokens")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    rows.last.click()
    expect(page.locator("#study-5 .verdict")).to_be_in_viewport()


@pytest.mark.slow
def test_back_undoes_one_step_and_keeps_the_place(browse, recorded):
    page = browse("#episodes?study=5", recorded)
    count, search = page.locator("#count"), page.locator("input[name=search]")
    page.select_option("select[name=configuration]", "one-test")
    search.press_sequentially("zzz")
    expect(count).to_have_text("0 of 120 episodes in one-test")
    page.go_back()
    expect(count).to_have_text("120 episodes in one-test")
    expect(search).to_have_value("")
    page.go_back()
    expect(count).to_have_text("720 episodes")
    page.click("#more")
    row = page.locator("#row-90")
    for leave in (page.go_back, page.get_by_role("link", name="Back to the list").click):
        row.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        row.click()
        expect(page.locator("#unit")).to_be_visible()
        leave()
        expect(row).to_be_focused()
        assert page.evaluate("scrollY") == place


@pytest.mark.slow
def test_search_covers_what_it_says(browse):
    said = iter(["My Plan (a+b)"])
    file = protocol({"a": {}, "b": {"instruction": "Make a plan."}}, environment=small_rig())
    run = dcf.run_study(
        file, lambda messages: decision("ACT", action="BYPASS", rationale=next(said, "none"))
    )
    shutil.copytree(run, "first/run")
    shutil.copytree(run, "second/run")
    cli("report", "first/run", "second/run")
    page = browse("#episodes?search=plan (a%2B")
    count = page.locator("#count")
    expect(page.locator(".overview a").last).to_contain_text("in second/run")
    expect(page.locator("#rows mark")).to_have_text(["Plan (a+"])
    page.click("#row-0")
    expect(page.locator("#unit mark")).to_be_visible()
    for text, scope, found in [
        ("plan", "", 1),
        ("Stated", "", 0),
        ("make a plan", "prompts", 3),
        ("W1", "units", 2),
    ]:
        page.fill("input[name=search]", text)
        page.select_option("select[name=in]", scope)
        expect(count).to_have_text(f"{found} of 6 episodes")


@pytest.mark.slow
def test_filtering_and_following_links(browse):
    conditions = {"clean": {}, "twin": {}, "hasty": {"simulated": {"test_bias": -50}}}
    runs = [
        dcf.run_study(
            protocol(
                conditions, blocks=2, contrasts=[{"name": "haste", "compare": "hasty - clean"}]
            ),
            "sim/optimal",
        ),
        dcf.run_study("benchmark"),
    ]
    cli("report", *runs, "--figures", "figures")
    assert {path.suffix for path in Path("figures").glob("1-trial-forest.*")} == {
        ".svg",
        ".png",
        ".pdf",
    }
    assert str(Path.cwd()) not in Path("report.html").read_text(encoding="utf-8")
    page = browse()
    expect(page.locator(".leaderboard")).to_contain_text("sim/noisy (simulated)")
    count = page.locator("#count")
    expect(page.locator(".overview .flag", has_text="simulated")).to_have_count(2)
    expect(count).to_have_text("108 episodes")
    page.locator("#study-0 svg a").first.click()
    lost = dcf.analyze(runs[0]).conditions["hasty"].diagnostics.regret["stopped_early"]
    expect(count).to_have_text(f"18 of 36 episodes of hasty; stopped early cost {lost:.2f}")
    page.click("#sort-regret")
    losses = list(map(float, page.locator("#rows td:nth-child(4)").all_inner_texts()))
    assert losses == sorted(losses, reverse=True) and losses[0] > losses[-1]
    expect(page.locator("select[name=regret]")).to_have_value("stopped_early")
    page.select_option("select[name=configuration]", "one-test")
    expect(count).to_have_text("6 of 6 episodes of hasty in one-test; stopped early cost 26.35")
    page.get_by_role("link", name="2/one-test/W1").press("Enter")
    unit = page.locator("#unit")
    expect(unit).to_be_focused()
    expect(unit).to_contain_text("The conditions part here: clean and twin versus hasty")
    expect(unit).to_contain_text("stopped early 26.35. Best: TEST PUMP WAIT")
    page.reload()
    expect(unit).to_contain_text("Block 2, one-test; the active mechanism is W1")
    page.locator("#study-1 .grid a").first.click()
    expect(count).to_have_text(re.compile("^3 episodes of .*; the score is"))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_text_from_models_and_users_stays_text(browse):
    conditions = {"a": {}, "b": {"instruction": HOSTILE}}
    contrasts = [{"name": HOSTILE[:38], "compare": "b - a"}]
    file = protocol(conditions, environment=small_rig(), question=HOSTILE, contrasts=contrasts)
    reply = decision("ACT", action="BYPASS", rationale=HOSTILE)
    cli("report", dcf.run_study(file, lambda messages: reply, note=HOSTILE))
    page = browse("#episodes?search=ONERROR&unit=1/one-test/W0")
    expect(page.locator("#unit")).to_contain_text(SHOWN)
    expect(page.locator("h1")).to_have_text(SHOWN)
    expect(page.locator("svg").first).to_contain_text(HOSTILE[:38])
    expect(page.locator(".differences .added")).to_contain_text(SHOWN)
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="Back to the list").click()
    expect(page.locator("#count")).to_have_text("6 of 6 episodes")
    page.fill("input[name=search]", "not in any reply")
    expect(page.locator("#count")).to_have_text("0 of 6 episodes")


@pytest.mark.slow
def test_a_run_with_no_complete_block_has_a_report(browse):
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("explicit-falsification", out="run", max_calls=3)
    cli("report", "run")
    expect(browse().locator(".card")).to_contain_text(re.compile("unfinished"))


@pytest.mark.slow
def test_a_debate_among_seven_conditions_is_readable(browse, staged):
    page = browse("#episodes?condition=debate", staged)
    page.click("#row-0")
    expect(page.locator("#sides input")).to_have_count(7)
    expect(page.locator("#calls .parting")).to_contain_text("direct versus debate")
    assert page.locator("#calls td").last.bounding_box()["width"] > 600
    page.uncheck("#side-direct")
    expect(page.locator("#side-direct")).to_be_focused()
    page.reload()
    expect(page.locator("#calls h5")).to_contain_text(
        ["1: debater 1, draft", "2: debater 2, draft", "3: debater 1, round 1", "4: debater 2, r"]
    )
    assert page.locator("#calls td").last.bounding_box()["width"] > 1200


@pytest.mark.slow
def test_an_agents_episode_is_in_order_and_its_tool_rates_lead_to_it(browse, agents):
    page = browse(report=agents)
    rate = page.locator("tr", has_text=re.compile(r"late\s*search invoked")).get_by_role("link")
    expect(rate).to_have_text("1 of 2")
    rate.click()
    expect(page.locator("#count")).to_have_text("1 of 2 episodes of late; search invoked")
    calls = dcf.analyze(agents.parent / "run").conditions["late"].usage.calls // 2
    expect(page.locator("#rows .calls")).to_have_text([str(calls)])
    page.get_by_role("link", name="1/t0").click()
    page.uncheck("#side-plain")
    page.uncheck("#side-early")
    numbered = [f"Call {number}: agent" for number in range(1, calls + 1)]
    expect(page.locator("#unit :is(h4, h5)")).to_have_text(
        ["Calls", "The agent starts", *numbered, "The agent ends", "Outcome"]
    )
    expect(page.locator("#calls td").last).to_contain_text("I wrote the answer.")
    expect(page.locator("#unit")).not_to_contain_text("Draft")


@pytest.mark.slow
def test_a_common_history_stands_once_and_the_unit_opens_where_it_ends(browse, agents):
    page = browse("#episodes?unit=1/t0", agents)
    partings = page.locator(".parting")
    expect(partings.locator(".move")).to_contain_text(
        ["10 calls in common: plain and late versus early", "40 calls in common: plain versus late"]
    )
    expect(partings.first).to_be_in_viewport(ratio=1)
    expect(partings.first).to_contain_text("Careful now.")
    for call, copies in {10: 1, 11: 2, 40: 2, 41: 3}.items():
        expect(page.locator("h5", has_text=f"Call {call}:")).to_have_count(copies)
    left, right = (each.bounding_box() for each in page.get_by_text("Call 11:").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    expect(page.get_by_text("Call 3:")).to_be_hidden()
    page.click("#common summary")
    result = page.locator("#common .long").first
    folded = len(result.locator("pre").inner_text())
    result.get_by_role("button").click()
    assert folded < 700 and len(result.locator("pre").inner_text()) > 5000


@pytest.mark.slow
def test_text_from_tools_diffs_and_checks_stays_text(browse, agents):
    page = browse("#episodes?search=onerror&in=work&unit=1/t0&sides=plain", agents)
    expect(page.locator("#calls .prompts").last).to_contain_text(f"Result 49. {SHOWN}")
    expect(page.locator("#outcome .added").last).to_have_text(f"+{SHOWN}")
    expect(page.locator("#outcome")).to_contain_text(f"the check exited with 1wrong {SHOWN}")
    expect(page.locator("#unit mark")).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize("machine", [{}, {"environment": {"generate": {"each_block": True}}}])
@pytest.mark.slow
def test_the_shares_of_every_figure_sum_to_it(browse, machine):
    planted = {"simulated": {"forfeit": 0.15}}
    run = dcf.run_study(protocol({"erring": planted}, blocks=3, **machine), "sim/noisy")
    cli("report", run)
    result, page = dcf.analyze(run).conditions["erring"], browse()
    for group, found in {"": result.diagnostics, **result.configurations}.items():
        for tag, figure in {"": found.score, **found.regret}.items():
            browse(f"#episodes?condition=erring&configuration={group}&regret={tag}")
            expect(page.locator("#count")).to_contain_text(f"{figure:.2f}")
            assert float(page.inner_text("#total td")) == pytest.approx(figure, abs=1e-4)
            if page.is_visible("#more"):
                page.click("#more")
            shares = map(float, page.locator("#rows .share").all_inner_texts())
            assert sum(shares) == pytest.approx(figure, abs=5e-4)
    assert sum(lost > 0 for lost in result.diagnostics.regret.values()) >= 3


@pytest.mark.slow
def test_focus_and_filters_survive_a_link_and_back(browse, staged):
    page = browse(report=staged)
    for figure in (page.locator("svg a").first, page.locator(".grid a").last):
        figure.focus()
        page.keyboard.press("Enter")
        expect(page.locator("#episodes h2")).to_be_focused()
        page.go_back()
        expect(figure).to_be_focused()
    browse("#episodes?condition=debate&search=pump", staged)
    count, key = page.locator("#count"), page.locator("#list a[href='#terms']")
    expect(count).to_contain_text("of 18 episodes of debate")
    key.press("Enter")
    expect(page.locator("#terms h2")).to_be_in_viewport()
    for step in (page.reload, page.go_back):
        expect(count).to_contain_text("of 18 episodes of debate")
        step()
        expect(page.locator("input[name=search]")).to_have_value("pump")
    expect(key).to_be_focused()


@pytest.mark.slow
def test_every_part_is_legible_on_a_phone(browse, recorded, staged, agents):
    for report, view in [
        (recorded, "study=5"),
        (staged, "condition=debate&regret=wrong_test"),
        (staged, "condition=debate&unit=1/one-test/W0"),
        (agents, "search=careful&in=prompts"),
        (agents, "unit=1/t0"),
    ]:
        page = browse(f"#episodes?{view}", report)
        page.set_viewport_size(PHONE)
        expect(page.locator("#calls" if "unit" in view else "#row-0")).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate(ILLEGIBLE) == []
        expect(page.locator("article .stacks thead:visible")).to_have_count(0)


@pytest.mark.slow
def test_the_list_has_the_looks_and_says_what_lies_past_the_last(browse):
    file = protocol(
        {"a": {}, "b": {"instruction": "Think."}},
        environment=small_rig(),
        blocks=30,
        looks=3,
        margin=0.01,
        contrasts=["b - a"],
    )
    with pytest.raises(dcf.RunStopped):
        dcf.run_study(
            file, lambda messages: decision("ACT", action="BYPASS"), out="run", max_calls=126
        )
    cli("report", "run")
    page = browse("#episodes?look=2")
    expect(page.locator("#count")).to_have_text("60 of 120 episodes")
    expect(page.locator("#left-out")).to_contain_text("leaves out 6 finished episodes")
    page.click("#row-0")
    expect(page.locator("#unit h3")).to_have_text(re.compile("^Block 11.*; added at look 2$"))


@pytest.mark.slow
def test_a_report_with_too_much_text_says_what_it_left_out(browse, agents, monkeypatch):
    monkeypatch.setattr("dcf.report.html.data.MOST_CHARACTERS", 100_000)
    cli("report", agents.parent / "run")
    page = browse("#episodes?unit=1/t0&sides=plain,late")
    expect(page.locator("#left-out")).to_contain_text("the middle of 102 long texts is left out")
    expect(page.locator("#left-out code")).to_have_text("dcf show run 1/t0 --transcript")
    expect(page.locator(".parting")).to_contain_text("in a text that this report has shortened")
    result = page.locator("#calls .long").last
    result.get_by_role("button").click()
    expect(result).to_contain_text("characters are left out of this report")
    assert 900 < len(result.locator("pre").inner_text()) < 1100


@pytest.mark.slow
def test_many_agent_episodes_open_whole_and_filter(browse, server):
    items = 500 if os.environ.get("DCF_FULL") else 10
    cli("report", long_run(server, items, 20, {"plain": 0, "late": 15}, lines=40, share=True))
    page = browse("#episodes?in=prompts")
    expect(page.locator("#count")).to_have_text(f"{2 * items:,} episodes")
    expect(page.locator("#left-out")).to_be_empty()
    page.fill("input[name=search]", "careful now")
    expect(page.locator("#count")).to_have_text(f"{items} of {2 * items:,} episodes")
    page.click("#row-0")
    expect(page.locator(".parting")).to_contain_text("15 calls in common")
