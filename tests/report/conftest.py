import shutil
from pathlib import Path

import pytest
from browsing import playwright


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        pytest.skip("no Chromium was found on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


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
