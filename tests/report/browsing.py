"""What the tests in a browser have in common."""

import asyncio
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import aiohttp
import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PHONE = {"width": 360, "height": 700}
ILLEGIBLE = """() => {
  const faults = [], range = new Range();
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement;
    if (parent.closest("svg") || !parent.checkVisibility() || !node.data.trim()) continue;
    const styles = [getComputedStyle(parent), getComputedStyle(parent, "::before")];
    if (styles.some((style) => parseFloat(style.fontSize) < 13)) faults.push("tiny: " + node.data);
    for (const word of node.data.matchAll(/(?<!\\S)[A-Za-z0-9.]{2,20}(?![A-Za-z0-9.])/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push("broken: " + word[0]);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  return faults;
}"""


def in_firefox(report, expression):
    """The expression's value on the page. Playwright cannot drive a stock Firefox."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("no Firefox was found on PATH")

    async def evaluated(address):
        async with aiohttp.ClientSession() as client, client.ws_connect(address) as socket:

            async def ask(method, **params):
                await socket.send_json({"id": 1, "method": method, "params": params})
                return (await socket.receive_json(timeout=60))["result"]

            await ask("session.new", capabilities={})
            tab = (await ask("browsingContext.create", type="tab"))["context"]
            await ask("browsingContext.navigate", context=tab, url=report.as_uri(), wait="complete")
            given = {"expression": expression, "target": {"context": tab}, "awaitPromise": True}
            return (await ask("script.evaluate", **given))["result"]["value"]

    with TemporaryDirectory() as profile, ThreadPoolExecutor() as beside_playwright:
        command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as firefox:
            try:
                address = next(line for line in firefox.stderr if "ws://" in line).split()[-1]
                return beside_playwright.submit(
                    asyncio.run, evaluated(f"{address}/session")
                ).result()
            finally:
                firefox.terminate()
