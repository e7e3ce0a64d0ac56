"""The HTML report, in a real browser."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, cli, protocol, small_rig
from loopback import decision

import dcf

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

HOSTILE = "</script><img src=x onerror=alert(1)> [bold]x[/] \x1b[2J $a_b$"


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        pytest.skip("no Chromium was found on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    report = tmp_path_factory.mktemp("recorded") / "report.html"
    cli("report", *sorted(ROOT.glob("runs/recorded/*/")), "--out", report)
    return report


@pytest.fixture
def browse(browser):
    """Opens a report, and at the end checks that it stayed quiet and offline."""
    trouble = []
    page = browser.new_page()
    page.set_default_timeout(10_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.message))
    page.on("request", lambda request: "report.html" in request.url or trouble.append(request.url))

    def visit(fragment="", report="report.html"):
        page.goto(Path(report).resolve().as_uri() + fragment)
        return page

    yield visit
    page.close()
    assert not trouble


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 664)])
@pytest.mark.slow
def test_the_first_screen_has_every_study(browse, recorded, width, height):
    page = browse(report=recorded)
    page.set_viewport_size({"width": width, "height": height})
    rows = page.locator(".overview a")
    expect(rows).to_have_count(6)
    expect(rows.last).to_be_in_viewport(ratio=0.99)
    expect(rows.last).to_contain_text("inconclusive +3.29 [-6.88, +13.47] points 2 caveats")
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
    shown = HOSTILE.replace("\x1b", "\\x1b")
    expect(page.locator("#unit")).to_contain_text(shown)
    expect(page.locator("h1")).to_have_text(shown)
    expect(page.locator("svg").first).to_contain_text(HOSTILE[:38])
    expect(page.locator(".differences .added")).to_contain_text(shown)
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="Back to the list").click()
    expect(page.locator("#count")).to_have_text("6 of 6 episodes")
    page.fill("input[name=search]", "not in any reply")
    expect(page.locator("#count")).to_have_text("0 of 6 episodes")


def test_a_run_with_no_complete_block_has_a_report(browse):
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("explicit-falsification", out="run", max_calls=3)
    cli("report", "run")
    expect(browse().locator(".card")).to_contain_text(re.compile("unfinished"))
