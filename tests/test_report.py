"""The HTML report, in a real browser."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import cli, protocol, small_rig
from loopback import decision

import dcf

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

HOSTILE = "</script><img src=x onerror=alert(1)> [bold]x[/] \x1b[2J $a_b$"


@pytest.fixture
def browse():
    """Opens report.html, and at the end checks that it stayed quiet and offline."""
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        pytest.skip("no Chromium was found on PATH")
    trouble = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on(
            "request", lambda request: "report.html" in request.url or trouble.append(request.url)
        )

        def visit(fragment=""):
            page.goto(Path("report.html").resolve().as_uri() + fragment)
            return page

        yield visit
    assert not trouble


def test_filtering_and_following_links(browse):
    conditions = {"clean": {}, "hasty": {"simulated": {"test_bias": -50}}}
    runs = [
        dcf.run_study(protocol(conditions, blocks=2), "sim/optimal"),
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
    expect(count).to_have_text("72 episodes")
    page.locator("#study-0 svg a").first.click()
    expect(count).to_have_text("18 episodes")
    expect(page.locator("select[name=regret]")).to_have_value("stopped_early")
    page.select_option("select[name=configuration]", "one-test")
    expect(count).to_have_text("6 episodes")
    page.get_by_role("link", name="2/one-test/W1").press("Enter")
    unit = page.locator("#unit")
    expect(unit).to_be_focused()
    expect(unit).to_contain_text("The conditions part here")
    expect(unit).to_contain_text("stopped early 26.35. Best: TEST PUMP WAIT")
    page.reload()
    expect(unit).to_contain_text("Block 2, one-test; the active mechanism is W1")
    page.locator("#study-1 .grid a").first.click()
    expect(count).to_have_text("3 episodes")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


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
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="Back to the list").click()
    expect(page.locator("#count")).to_have_text("6 episodes")
    page.fill("input[name=search]", "not in any reply")
    expect(page.locator("#count")).to_have_text("0 episodes")


def test_a_run_with_no_complete_block_has_a_report(browse):
    with pytest.raises(dcf.RunStopped):
        dcf.run_study("explicit-falsification", out="run", max_calls=3)
    cli("report", "run")
    expect(browse().locator(".card")).to_contain_text(re.compile("unfinished"))
