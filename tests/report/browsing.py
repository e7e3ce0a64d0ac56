"""What the tests in a browser have in common."""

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
